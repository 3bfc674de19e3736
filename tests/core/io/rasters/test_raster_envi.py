"""Reading ENVI rasters: header variants, and headers that contradict the data file."""

from pathlib import Path

import numpy as np
import pytest

from bandfold import core
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource

from helpers import assert_allclose_scaled, write_envi

SCALE_FACTOR_ENTRY = "Reflectance Scale Factor = 10000.0"


def read_envi_scene(path, **source_options):
    scene, _ = read_scene(RasterSource(path=path, **source_options))
    return scene


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "cp850"])
@pytest.mark.parametrize("wavelength_entry", ["wavelength", "band names"])
def test_envi_header_is_read_in_any_encoding(farm, encoding, wavelength_entry):
    wavelengths_um = farm.wavelengths / 1000
    if wavelength_entry == "band names":
        band_names = ", ".join(f"Grün {wavelength} µm" for wavelength in wavelengths_um)
        header_text = f"band names = {{{band_names}}}"
        path = write_envi("scene.img", farm.cube, header_text, encoding=encoding)
    else:
        header_text = "description = {20 °C}\nwavelength units = µm"
        path = write_envi("scene.img", farm.cube, header_text, wavelengths_um, encoding)
    np.testing.assert_allclose(read_envi_scene(path).wavelengths, farm.wavelengths)
    assert_allclose_scaled(core.embed_bands(path)["features"], farm.features)


@pytest.mark.parametrize("data_name", ["line.hyspex", "line.cue", "line.RAW"])
def test_envi_header_resolves_to_data_file_with_any_suffix(farm, data_name):
    write_envi(data_name, farm.cube)
    Path("line.log").write_text("exposure 12 ms\n" * 100)
    assert read_envi_scene("line.hdr").name == data_name


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"data_type": 2}, "2 times as long"),
        ({"data_type": 1}, "4 times as long"),
        ({"data_type": 5}, "truncated"),
        ({"data\xa0ignore\xa0value": 0}, "no-break spaces in its line 'data ignore value'"),
        ({"samples": 59}, "60 samples and not 59"),
        ({"lines": 47}, "48 lines and not 47"),
        ({"bands": 23, "interleave": "bil"}, "24 bands and not 23"),
    ],
)
def test_envi_header_inconsistent_with_data_is_rejected(farm, entries, message):
    path = write_envi("scene.img", farm.cube.astype("f4"), **entries)
    with pytest.raises(core.BandfoldError, match=message):
        read_envi_scene(path)


@pytest.mark.parametrize("byte_count", [1, 512, 4099, 48 * 60 * 2])
def test_envi_trailing_bytes_are_ignored(farm, byte_count):
    with open(write_envi("scene.img", farm.cube), "ab") as file:
        file.write(bytes(byte_count))
    assert_allclose_scaled(core.embed_bands("scene.img")["features"], farm.features)


@pytest.fixture(scope="module")
def scaled_scene_fit(farm, tmp_path_factory):
    """The model path and the features of an int16 scene with a reflectance scale factor."""
    directory = tmp_path_factory.mktemp("scaled_scene")
    scene_path = write_envi(directory / "scaled.img", farm.cube, SCALE_FACTOR_ENTRY)
    model_path = directory / "m.bandfold"
    return model_path, core.embed_bands(scene_path, model=model_path)["features"]


@pytest.mark.parametrize(
    ("dtype", "divisor", "header_text"),
    [
        pytest.param("int16", 1, SCALE_FACTOR_ENTRY, id="scaled integers"),
        pytest.param("float32", 1, SCALE_FACTOR_ENTRY, id="scaled floats"),
        pytest.param("float32", 1e4, "", id="reflectance"),
        pytest.param("float32", 1e4, SCALE_FACTOR_ENTRY, id="reflectance with stale factor"),
    ],
)
def test_model_transfers_between_reflectance_scales(
    farm, scaled_scene_fit, dtype, divisor, header_text
):
    model_path, expected = scaled_scene_fit
    scene_path = write_envi("scene.img", (farm.cube / divisor).astype(dtype), header_text)
    assert_allclose_scaled(core.apply_model(scene_path, model=model_path)["features"], expected)


def test_legacy_read_mode_ignores_reflectance_scale_factor(farm):
    path = write_envi("scaled.img", farm.cube, SCALE_FACTOR_ENTRY)
    assert (read_envi_scene(path, is_legacy_read_mode=True).scales == 1).all()


@pytest.mark.parametrize(
    "entry", [{"byte_order": "{1}"}, {"header_offset": "{8}"}, {"data_ignore_value": "{-9999}"}]
)
@pytest.mark.parametrize("interleave", ["bsq", "bip"])
def test_envi_header_number_in_braces_is_rejected(farm, entry, interleave):
    path = write_envi("scene.img", farm.cube, interleave=interleave, **entry)
    with pytest.raises(core.BandfoldError, match="without braces"):
        core.embed_bands(path)


def test_envi_header_zero_in_braces_is_accepted(farm):
    path = write_envi("scene.img", farm.cube, byte_order="{0}")
    assert_allclose_scaled(core.embed_bands(path)["features"], farm.features)
