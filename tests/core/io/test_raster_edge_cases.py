"""`io.rasters` with black collars, JPEG 2000, raw swaths, float16 and the legacy read mode."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.rpc import RPC

from bandfold import core
from bandfold.core.engine import resources
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource

from helpers import (
    assert_allclose_scaled,
    create_synthetic_scene,
    read_raster,
    write_envi,
    write_raster,
)
from saved_models import FORMAT_1_DIRECTORY


def create_rgb_cube():
    cube, _ = create_synthetic_scene(band_count=3)
    return (cube // 20).astype("u1")


def compute_nodata_mask(cube):
    features = core.embed_bands(write_raster("scene.tif", cube))["features"]
    return np.isnan(features[..., 0])


@pytest.mark.parametrize("side", ["corner", "right"])
def test_black_collar_is_nodata(side):
    cube = create_rgb_cube()
    rows, columns = np.indices(cube.shape[:2])
    collar_masks = {"corner": rows + columns < 15, "right": (columns > 57) & (abs(rows - 24) < 12)}
    cube[collar_masks[side]] = 0
    np.testing.assert_array_equal(compute_nodata_mask(cube), collar_masks[side])


def test_black_shadow_without_collar_is_valid():
    cube = create_rgb_cube()
    cube[20:30, 20:30] = 0
    assert not compute_nodata_mask(cube).any()


def test_format_1_model_ignores_reflectance_scale_factor():
    with np.load(FORMAT_1_DIRECTORY / "expected.npz") as arrays:
        cube = arrays["scene"].astype("f4")
        expected = arrays["svm classes"]
    scene_path = write_envi("scaled.img", cube, "reflectance scale factor = 10000")
    actual = core.apply_model(scene_path, model=FORMAT_1_DIRECTORY / "svm.bandfold")["classes"]
    assert np.mean(actual == expected) > 0.99


def test_legacy_read_mode_keeps_black_collar_valid():
    cube = create_rgb_cube()
    cube[:9] = 0
    source = RasterSource(path=write_raster("collar.tif", cube), is_legacy_read_mode=True)
    scene, _ = read_scene(source)
    with scene.open_reader(np.arange(3)) as reader:
        _, valid_mask = reader.read_window(scene.grid.window)
    assert valid_mask.all()


@pytest.mark.parametrize("scene_path", ["scene.jp2", "scene.vrt"])
def test_jpeg_2000_blocks_exceeding_cache_are_read_without_side_effects(
    farm, monkeypatch, scene_path
):
    monkeypatch.setattr(resources, "_GDAL_CACHE_BYTES", 100_001)
    options = {"reversible": "YES", "quality": 100, "blockxsize": 32, "blockysize": 32}
    rasterio.shutil.copy(farm.scene_path, "scene.jp2", driver="JP2OpenJPEG", **options)
    rasterio.shutil.copy("scene.jp2", "scene.vrt", driver="VRT")
    initial_cache_size = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    core.embed_bands(scene_path, features="features.tif")
    assert_allclose_scaled(read_raster("features.tif"), farm.features)
    assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == initial_cache_size
    assert not [path for path in Path().iterdir() if path.suffix == ".partial"]


def write_swath(cube, georeferencing):
    if georeferencing == "geolocation arrays":
        tags = {"GEOLOCATION": {"X_DATASET": "lon.tif", "Y_DATASET": "lat.tif"}}
        return write_raster("swath.tif", cube, tags, crs=None, transform=None)
    terms = np.eye(20).tolist()
    rpcs = RPC(0, 1, 52, 0.01, terms[0], terms[2], 24, 24, 13, 0.01, terms[0], terms[1], 30, 30)
    return write_raster("swath.tif", cube, crs=None, transform=None, rpcs=rpcs)


@pytest.mark.parametrize("parameter", ["training", "mask"])
@pytest.mark.parametrize("georeferencing", ["RPCs", "geolocation arrays"])
def test_raw_swath_rejects_vector_input(farm, georeferencing, parameter):
    scene_path = write_swath(farm.cube, georeferencing)
    with pytest.raises(core.BandfoldError, match=f"georeferenced only by {georeferencing}"):
        core.reduce_and_classify(scene_path, **{parameter: farm.polygons_path})


@pytest.mark.parametrize("georeferencing", ["RPCs", "geolocation arrays"])
def test_raw_swath_accepts_label_raster(farm, georeferencing):
    scene_path = write_swath(farm.cube, georeferencing)
    actual = core.reduce_and_classify(scene_path, training=farm.training_labels)["classes"]
    np.testing.assert_array_equal(actual, farm.ground_truth)


def test_scene_without_georeferencing_rejects_points_in_degrees(farm):
    Path("gps.csv").write_text("lon,lat,class\n13.001,40.001,soil\n13.002,40.003,grass\n")
    with pytest.raises(core.BandfoldError, match="in degrees, but the raster has no georef"):
        core.reduce_and_classify(farm.cube, training="gps.csv")


def convert_to_float16(path):
    rasterio.shutil.copy(path, "float16.tif", nbits=16)
    return "float16.tif"


def test_float16_scene_matches_float32_scene(farm):
    cube = (farm.cube / 10_000).astype("float16").astype("float32")
    cube[:4] = -1
    band_tags = [(None, {"wavelength": str(wavelength)}) for wavelength in farm.wavelengths]
    float32_path = write_raster("float32.tif", cube, band_tags=band_tags, nodata=-1)
    expected = core.embed_bands(float32_path, skip="450nm")["features"]
    actual = core.embed_bands(convert_to_float16(float32_path), skip="450nm")["features"]
    np.testing.assert_array_equal(actual, expected)


def test_float16_label_raster_is_read(farm):
    float32_path = write_raster("labels.tif", farm.training_labels.astype("float32"))
    actual = core.classify(farm.scene_path, training=convert_to_float16(float32_path))["classes"]
    np.testing.assert_array_equal(actual, farm.ground_truth)
