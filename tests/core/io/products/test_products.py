"""Opening the products of each supported sensor, with synthetic files in the delivered layout."""

import pickle
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio

from bandfold import core
from bandfold.core.cli import main
from bandfold.core.io.products import geotiff_export, scenes
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource
from tools.stand_ins import PRODUCT_WRITERS, TRANSFORM, SyntheticScene, write_neon

from helpers import create_synthetic_scene, read_raster, write_raster

CUBE, GROUND_TRUTH = create_synthetic_scene()
SCENE = SyntheticScene(CUBE)
TRAINING_LABELS = np.where(np.indices(GROUND_TRUTH.shape).sum(axis=0) % 5 == 0, GROUND_TRUTH, 0)
HDF_SENSORS = ("emit", "prisma", "neon", "tanager")
CLOUD_MASK_SENSORS = ("emit", "enmap", "tanager", "desis")
REFLECTANCE_SENSORS = [sensor for sensor in PRODUCT_WRITERS if sensor != "hyperion"]


@dataclass(frozen=True, kw_only=True)
class Cube:
    values: np.ndarray  # (rows, columns, bands) in physical units, with NaN for NoData
    band_tags: list[dict[str, str]]


def write_product(sensor, scene=SCENE):
    """Write a product to the directory `sensor`, and return the path of its main file."""
    Path(sensor).mkdir()
    return PRODUCT_WRITERS[sensor](Path(sensor), scene)


def find_product_file(sensor, name_fragment):
    return next(Path(sensor).glob(f"*{name_fragment}*"))


def read_cube(path):
    """Read the raster at `path`, and assert that it has the georeferencing of `SCENE`."""
    with rasterio.open(path) as dataset:
        assert dataset.transform.almost_equals(TRANSFORM)
        assert dataset.crs.to_epsg() == 32633
        values = dataset.read(masked=True).transpose(1, 2, 0) * dataset.scales + dataset.offsets
        band_tags = [dataset.tags(band_number) for band_number in dataset.indexes]
    return Cube(values=values.filled(np.nan), band_tags=band_tags)


def open_cube(product_path, output_path="out/cube.vrt", **options):
    return read_cube(core.open_product(product_path, cube=output_path, **options)["cube"])


def get_expected_nodata_mask(sensor, *, mask_clouds=True):
    if mask_clouds and sensor in CLOUD_MASK_SENSORS:
        return SCENE.nodata_mask | SCENE.cloud_mask
    return SCENE.nodata_mask


def assert_reflectance_matches_scene(sensor, cube, *, mask_clouds=True):
    assert not SCENE.good_band_mask.all()
    good_band_mask = SCENE.good_band_mask
    if sensor == "desis":  # has no bad band list
        good_band_mask = np.ones_like(good_band_mask)
    assert [tags["bbl"] == "1" for tags in cube.band_tags] == good_band_mask.tolist()
    assert [float(tags["wavelength"]) for tags in cube.band_tags] == SCENE.wavelengths.tolist()
    assert {tags["fwhm"] for tags in cube.band_tags} == {"8.5"}
    nodata_mask = get_expected_nodata_mask(sensor, mask_clouds=mask_clouds)
    expected = np.where(nodata_mask[..., None], np.nan, CUBE / 10_000)
    np.testing.assert_allclose(
        cube.values[..., good_band_mask], expected[..., good_band_mask], atol=1e-5
    )


@pytest.mark.parametrize("options", [{}, {"mask_clouds": False}], ids=["default", "with clouds"])
@pytest.mark.parametrize("suffix", ["vrt", "tif"])
@pytest.mark.parametrize("sensor", REFLECTANCE_SENSORS)
def test_open_product_writes_reflectance(sensor, suffix, options):
    cube = open_cube(write_product(sensor), f"out/cube.{suffix}", **options)
    assert_reflectance_matches_scene(sensor, cube, **options)
    needs_geotiff_copy = suffix == "vrt" and sensor in ("emit", "prisma", "neon")
    assert Path("out/cube.vrt.tif").exists() == needs_geotiff_copy


@pytest.mark.parametrize("sensor", HDF_SENSORS)
def test_hdf_product_without_h5py_opens_with_gdal(sensor, monkeypatch):
    pytest.importorskip("osgeo")
    path = write_product(sensor)
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert_reflectance_matches_scene(sensor, open_cube(path))


@pytest.mark.parametrize("sensor", HDF_SENSORS)
def test_truncated_hdf_product_is_rejected_by_gdal(sensor, monkeypatch):
    pytest.importorskip("osgeo")
    path = write_product(sensor)
    path.write_bytes(path.read_bytes()[:5000])
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(core.BandfoldError, match="truncated or damaged"):
        open_cube(path)


@pytest.mark.parametrize("sensor", HDF_SENSORS)
def test_hdf_product_without_h5py_or_gdal_requests_h5py(sensor, monkeypatch):
    path = write_product(sensor)
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setitem(sys.modules, "osgeo", None)
    with pytest.raises(core.BandfoldError, match="install the Python package h5py"):
        open_cube(path)


@pytest.fixture(scope="module")
def hyperion_cube(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hyperion")
    path = PRODUCT_WRITERS["hyperion"](directory, SCENE)
    return open_cube(path, directory / "out" / "cube.vrt")


def test_hyperion_has_calibrated_bands_in_wavelength_order(hyperion_cube):
    wavelengths = [float(tags["wavelength"]) for tags in hyperion_cube.band_tags]
    assert len(wavelengths) == 198
    assert wavelengths == sorted(wavelengths)


@pytest.mark.parametrize(
    ("band_number", "wavelength", "divisor"), [(8, 426.82, 40), (57, 925.41, 40), (77, 912.45, 80)]
)
def test_hyperion_band_is_scaled_to_radiance(hyperion_cube, band_number, wavelength, divisor):
    wavelengths = [float(tags["wavelength"]) for tags in hyperion_cube.band_tags]
    band_index = np.abs(np.subtract(wavelengths, wavelength)).argmin()
    assert wavelengths[band_index] == pytest.approx(wavelength, abs=0.1)
    expected = np.where(SCENE.nodata_mask, np.nan, CUBE[..., (band_number - 1) % 24] / divisor)
    np.testing.assert_allclose(hyperion_cube.values[..., band_index], expected)


@dataclass(frozen=True, kw_only=True)
class ProductDownload:
    """One product in `directory`: in a subdirectory `sensor`, in downloads/, and in product.zip."""

    sensor: str
    directory: Path
    main_path: Path  # relative to `directory`
    cube: Cube


@pytest.fixture(scope="module", params=PRODUCT_WRITERS)
def shared_download(request, tmp_path_factory):
    sensor = request.param
    directory = tmp_path_factory.mktemp(sensor)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        main_path = write_product(sensor)
        cube = open_cube(main_path)
        shutil.copytree(sensor, "downloads/order & 'é'/product")
        shutil.make_archive("product", "zip", "downloads")
    return ProductDownload(sensor=sensor, directory=directory, main_path=main_path, cube=cube)


@pytest.fixture
def download(shared_download, monkeypatch):
    """`shared_download`, with its directory as the working directory."""
    monkeypatch.chdir(shared_download.directory)
    return shared_download


def test_product_and_opened_cube_give_same_classes(download):
    result = core.classify(download.main_path, training=TRAINING_LABELS, model="m.bandfold")
    expected = np.where(get_expected_nodata_mask(download.sensor), 0, GROUND_TRUTH)
    assert (result["classes"] == expected).all()
    assert main(["open", str(download.main_path), "--cube", "cube.vrt"]) == 0
    assert (core.apply_model("cube.vrt", model="m.bandfold")["classes"] == result["classes"]).all()


def test_product_scene_is_picklable_for_cluster_workers(download):
    product_scene, _ = read_scene(RasterSource(path=str(download.main_path)))
    cube_scene, _ = read_scene(RasterSource(path="out/cube.vrt"))
    unpickled_scene = pickle.loads(pickle.dumps(product_scene))
    assert (unpickled_scene.wavelengths == cube_scene.wavelengths).all()


def assert_opens_to_cube(source_path, expected):
    actual = open_cube(source_path, "reopened/cube.vrt")
    first_good_band = SCENE.good_band_mask.argmax()
    np.testing.assert_array_equal(actual.values[..., first_good_band], expected.values[..., 0])
    assert actual.band_tags == expected.band_tags
    assert not list(Path("reopened").glob("*.partial"))


def test_product_opens_from_any_of_its_files(download):
    for path in sorted(Path(download.sensor).iterdir())[:3]:
        assert_opens_to_cube(path, download.cube)


@pytest.mark.parametrize("container", ["{sensor}", "downloads", "product.zip"])
def test_product_opens_from_directory_or_archive(download, container):
    assert_opens_to_cube(container.format(sensor=download.sensor), download.cube)


@pytest.mark.usefixtures("download")
def test_product_archive_is_accepted_as_scene():
    assert core.embed_bands("product.zip")["features"].shape[:2] == GROUND_TRUTH.shape


def test_vrt_in_product_directory_is_relocatable():
    core.open_product(write_product("enmap"), cube="enmap/cube.vrt")
    Path("enmap").rename("moved")
    assert_reflectance_matches_scene("enmap", read_cube("moved/cube.vrt"))


@pytest.mark.parametrize(
    "convert_name",
    [
        pytest.param(str.lower, id="lower case"),
        pytest.param(lambda name: name.rpartition("-")[2], id="no prefix"),
        pytest.param(lambda name: name.replace(".TIF", "_COG.tiff"), id="COG"),
    ],
)
def test_enmap_opens_with_alternative_file_names(convert_name):
    for path in list(write_product("enmap").parent.iterdir()):
        path.rename(path.with_name(convert_name(path.name)))
    assert_reflectance_matches_scene("enmap", open_cube("enmap"))


def test_emit_opens_without_good_wavelengths_dataset():
    path = write_product("emit")
    with h5py.File(path, "r+") as file:
        del file["sensor_band_parameters/good_wavelengths"]
    assert_reflectance_matches_scene("emit", open_cube(path))


def test_prisma_zero_in_single_band_is_valid():
    values = CUBE.copy()
    values[10, 10, 0] = 0
    assert open_cube(write_product("prisma", SyntheticScene(values))).values[10, 10, 0] == 0


def test_prisma_maximum_digital_number_is_valid():
    path = write_product("prisma")
    original_spectrum = open_cube(path).values[10, 10]
    with h5py.File(path, "r+") as file:
        file["HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/VNIR_Cube"][10, :, 10] = 65535
        max_reflectance = file.attrs["L2ScaleVnirMax"]
    spectrum = open_cube(path).values[10, 10]
    assert spectrum[0] == pytest.approx(max_reflectance, abs=1e-4)
    assert spectrum[-1] == original_spectrum[-1]


@pytest.fixture
def block_chunked_neon_path(monkeypatch):
    """A NEON product in small HDF5 chunks, which is exported in slabs of the minimum size."""
    monkeypatch.setattr(geotiff_export, "_SLAB_BYTES", 1)
    return write_neon(Path(), SCENE, (13, 27, 5))


def test_neon_with_block_chunks_opens(block_chunked_neon_path):
    assert_reflectance_matches_scene("neon", open_cube(block_chunked_neon_path))


def test_neon_with_oversized_band_chunks_gives_same_features(block_chunked_neon_path, monkeypatch):
    expected = core.embed_bands(block_chunked_neon_path)["features"]
    monkeypatch.setattr(scenes, "_MAX_CHUNK_BYTES", 1000)
    actual = core.embed_bands(write_product("neon"))["features"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("source_type", ["file", "directory"])
@pytest.mark.parametrize(
    ("sensor", "missing_fragment", "source_fragment"),
    [
        ("emit", "RFL", "MASK"),
        ("enmap", "METADATA", "IMAGE"),
        ("enmap", "IMAGE", "METADATA"),
        ("desis", "METADATA", "QUALITY"),
        ("hyperion", "MTL", "B030"),
        ("hyperion", "B030", "MTL"),
    ],
)
def test_incomplete_product_error_names_missing_file(
    sensor, missing_fragment, source_fragment, source_type
):
    write_product(sensor)
    missing_path = find_product_file(sensor, missing_fragment)
    missing_path.unlink()
    source_path = find_product_file(sensor, source_fragment) if source_type == "file" else sensor
    with pytest.raises(core.BandfoldError, match=f"(?i)put {missing_path.name} beside it"):
        open_cube(source_path)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("sensor", "supported_key", "unsupported_key", "expected_name"),
    [
        ("emit", "reflectance", "radiance", "EMIT_L2A_RFL"),
        ("prisma", "HDFEOS/SWATHS/PRS_L2D_HCO", "HDFEOS/SWATHS/PRS_L1_HCO", "PRS_L2D_STD"),
        ("neon", "HARV/Reflectance", "HARV/Radiance", "reflectance.h5"),
        ("tanager", "HDFEOS/GRIDS", "HDFEOS/SWATHS", "ortho_sr"),
    ],
)
def test_unsupported_level_error_names_supported_product(
    sensor, supported_key, unsupported_key, expected_name
):
    path = write_product(sensor)
    with h5py.File(path, "r+") as file:
        file.move(supported_key, unsupported_key)
    with pytest.raises(core.BandfoldError, match=f"give the .*{expected_name}"):
        core.embed_bands(path)


def write_desis_l1c_product():
    metadata_path = write_product("desis")
    metadata_path.write_text(metadata_path.read_text().replace("L2A", "L1C"))
    return metadata_path


def test_desis_unsupported_level_is_rejected():
    metadata_path = write_desis_l1c_product()
    with pytest.raises(core.BandfoldError, match=r"level L1C.*give the L2A"):
        open_cube(metadata_path)


def test_image_of_unsupported_level_is_read_as_raster(caplog):
    write_desis_l1c_product()
    features = core.embed_bands(find_product_file("desis", "IMAGE"))["features"]
    assert np.isfinite(features[SCENE.cloud_mask]).all()
    assert "read as a plain raster" in caplog.text


@pytest.mark.parametrize("name", ["spectral_image.tif", "LAND_HISTORY.tif", "metadata.tif"])
def test_raster_with_product_like_name_is_read_without_messages(name):
    scene, _ = read_scene(RasterSource(path=write_raster(name, CUBE)))
    assert scene.band_count == 24
    assert scene.info_messages == ()
    assert scene.warnings == ()


def test_product_discovery_skips_other_levels():
    with h5py.File(write_product("emit").with_name("EMIT_L1B_OBS_001.nc"), "w") as file:
        file["location/glt_y"] = GROUND_TRUTH
    assert_reflectance_matches_scene("emit", open_cube("emit"))


def test_legacy_read_mode_ignores_product_metadata():
    write_product("enmap")
    image_path = find_product_file("enmap", "IMAGE")
    scene, _ = read_scene(RasterSource(path=str(image_path), is_legacy_read_mode=True))
    assert scene.wavelengths is None
    assert (scene.scales == 1).all()


def test_missing_cloud_mask_logs_warning(caplog):
    metadata_path = write_product("enmap")
    cloud_mask_path = find_product_file("enmap", "CLOUD")
    cloud_mask_path.unlink()
    assert_reflectance_matches_scene("enmap", open_cube(metadata_path), mask_clouds=False)
    assert f"put {cloud_mask_path.name} beside" in caplog.text


@pytest.mark.parametrize(
    ("source_path", "message"),
    [
        (".", "holds 2 products"),
        ("absent.h5", "no file or folder"),
        ("broken.zip", "cannot be unpacked"),
        ("other.zip", "not a product of EMIT"),
        ("plain.tif", "not a product of EMIT"),
    ],
)
def test_source_without_exactly_one_product_is_rejected(source_path, message):
    write_product("enmap")
    write_product("neon")
    Path("broken.zip").write_bytes(b"PK")
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    write_raster("plain.tif", CUBE)
    with pytest.raises(core.BandfoldError, match=message):
        open_cube(source_path)


def test_open_product_does_not_overwrite_product_file():
    metadata_path = write_product("enmap")
    image_path = find_product_file("enmap", "IMAGE")
    with pytest.raises(core.BandfoldError, match="would overwrite the input"):
        open_cube(metadata_path, output_path=image_path)
    assert (read_raster(image_path)[10:, :, 0] == CUBE[10:, :, 0]).all()


@pytest.mark.parametrize("read_product", [open_cube, core.embed_bands])
def test_product_with_truncated_image_is_rejected(read_product):
    metadata_path = write_product("enmap")
    image_path = find_product_file("enmap", "IMAGE")
    image_path.write_bytes(image_path.read_bytes()[:50_000])
    with pytest.raises(core.BandfoldError, match=r"METADATA\.XML is truncated or damaged"):
        read_product(metadata_path)


@pytest.mark.parametrize(
    "corrupt_xml",
    [
        pytest.param(lambda xml: xml[:-40], id="truncated"),
        pytest.param(lambda xml: '<!DOCTYPE a [<!ENTITY b "c">]>' + xml.split("?>")[-1], id="DTD"),
    ],
)
def test_product_with_invalid_metadata_is_rejected(corrupt_xml):
    metadata_path = write_product("enmap")
    metadata_path.write_text(corrupt_xml(metadata_path.read_text()))
    with pytest.raises(core.BandfoldError, match="not as EnMAP products are delivered"):
        open_cube(metadata_path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows paths cannot contain double quotes")
@pytest.mark.parametrize("hdf_package", ["h5py", "osgeo"])
@pytest.mark.parametrize("sensor", REFLECTANCE_SENSORS)
def test_product_opens_from_path_with_double_quote(sensor, hdf_package, monkeypatch):
    pytest.importorskip(hdf_package)
    write_product(sensor)
    directory = Path(sensor).rename('5" disk: a&b?')
    if hdf_package == "osgeo":
        monkeypatch.setitem(sys.modules, "h5py", None)
    assert_reflectance_matches_scene(sensor, open_cube(directory))
