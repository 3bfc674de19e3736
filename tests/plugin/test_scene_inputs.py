"""The INPUT scene: each variant yields the baseline result, or an error that names the cause."""

import gzip
import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer, QgsRasterRange
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from bandfold import core

from helpers import (
    CRS,
    TRANSFORM,
    assert_allclose_scaled,
    create_rectangle,
    create_synthetic_scene,
    pixel_to_coordinates,
    snapshot_directory,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    compute_features,
    run_algorithm,
)

CREATION_OPTIONS = {
    "tiled.tif": {"driver": "GTiff", "tiled": True, "blockxsize": 16, "blockysize": 16},
    "bands.tif": {"driver": "GTiff", "interleave": "band", "endianness": "big"},
    "compressed.tif": {"driver": "GTiff", "compress": "deflate", "predictor": 2},
    "cog.tif": {"driver": "COG"},
    "scene.vrt": {"driver": "VRT"},
    "scene.jp2": {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100},
    "erdas.img": {"driver": "HFA"},
    "scene.bsq": {"driver": "ENVI", "interleave": "bsq"},
    "scene.bil": {"driver": "ENVI", "interleave": "bil"},
    "no extension": {"driver": "ENVI", "interleave": "bip"},
    "сцена #1 (50%) & more!.tif": {"driver": "GTiff"},
}


def copy_scene(farm, file_name, **creation_options):
    Path("in").mkdir(exist_ok=True)
    rasterio.shutil.copy(farm.scene_path, f"in/{file_name}", **creation_options)
    return Path("in", file_name).absolute()


def write_gzipped_envi(farm):
    path = copy_scene(farm, "scene.bsq", driver="ENVI")
    path.write_bytes(gzip.compress(path.read_bytes()))
    with path.with_suffix(".hdr").open("a") as header:
        header.write("file compression = 1\n")
    return path


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])


def assert_embedding_fails(scene, message, **parameters):
    assert_algorithm_fails("embedbands", message, INPUT=scene, FEATURES="f.tif", **parameters)


@pytest.mark.parametrize("file_name", CREATION_OPTIONS)
def test_file_format_is_read_without_modification(farm, file_name):
    path = copy_scene(farm, file_name, **CREATION_OPTIONS[file_name])
    snapshot = snapshot_directory("in")
    assert_allclose_scaled(compute_features(path), farm.features)
    assert snapshot_directory("in") == snapshot


def test_gzipped_envi_opens_by_header_path(farm):
    header_path = write_gzipped_envi(farm).with_suffix(".hdr")
    snapshot = snapshot_directory("in")
    assert_allclose_scaled(compute_features(header_path), farm.features)
    assert snapshot_directory("in") == snapshot


def test_envi_header_with_two_data_files_fails(farm):
    header_path = write_gzipped_envi(farm).with_suffix(".hdr")
    shutil.copy("in/scene.bsq", "in/scene.bil")
    assert_embedding_fails(header_path, "scene.bil and scene.bsq")


@pytest.mark.parametrize(
    ("file_name", "message"),
    [
        ("striped.tif", "complete"),
        ("tiled.tif", "complete"),
        ("bands.tif", "complete"),
        ("compressed.tif", "complete"),
        ("scene.bil", "truncated"),
    ],
)
def test_truncated_file_fails(farm, file_name, message):
    path = copy_scene(farm, file_name, **CREATION_OPTIONS.get(file_name, {"driver": "GTiff"}))
    truncate_file(path)
    assert_embedding_fails(path, message)


def test_truncated_gzipped_envi_fails(farm):
    path = write_gzipped_envi(farm)
    truncate_file(path)
    assert_embedding_fails(path, "truncated")


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("uint16", 0), ("int32", 0), ("uint32", 3e9), ("float32", 0), ("float64", 1e9)],
)
def test_data_type_does_not_change_features(farm, dtype, offset):
    path = write_raster("scene.tif", (farm.cube + offset).astype(dtype))
    assert_allclose_scaled(compute_features(path), farm.features)


def test_scale_and_offset_are_applied(farm):
    gains = np.tile([1, -2, 3], 8)
    path = write_raster("scene.tif", ((farm.cube - 1000) * gains).astype("i2"))
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = 1 / gains
        dataset.offsets = [1000] * 24
    actual = compute_features("scene.tif", SCALING=1)
    assert_allclose_scaled(actual, compute_features(farm.scene_path, SCALING=1))


def test_mixed_band_data_types_do_not_change_features(farm):
    band_paths = [
        write_raster(f"{index}.tif", farm.cube[..., index].astype(dtype))
        for index, dtype in enumerate(["i2", "f4"] * 12)
    ]
    gdal.BuildVRT("stack.vrt", band_paths, separate=True).FlushCache()
    assert_allclose_scaled(compute_features("stack.vrt"), farm.features)


def pad_cube(farm, fill_value, dtype="i2"):
    """Return the cube with 3 rows of `fill_value` on top, and 7 columns on the right."""
    return np.pad(farm.cube.astype(dtype), ((3, 0), (0, 7), (0, 0)), constant_values=fill_value)


def assert_padding_is_nodata(farm, scene, log=None):
    features = compute_features(scene, log)
    assert_allclose_scaled(features[3:, :60], farm.features)
    assert np.isnan(features[:3]).all()
    assert np.isnan(features[:, 60:]).all()


@pytest.mark.parametrize(
    ("fill_value", "dtype", "nodata"),
    [
        (-99, "i2", -99),
        (0.1, "f4", 0.1),
        (np.nan, "f4", None),
        (np.inf, "f4", None),
        (-3.4e38, "f4", None),
        (-9999, "i2", None),
        (0, "u2", None),
        (65535, "u2", None),
        (0, "i2", -9999),
    ],
)
def test_declared_or_undeclared_fill_is_nodata(farm, fill_value, dtype, nodata):
    log = RecordingQgisFeedback()
    path = write_raster("scene.tif", pad_cube(farm, fill_value, dtype), nodata=nodata)
    assert_padding_is_nodata(farm, path, log)
    assert ": 537." in log.info_text


@pytest.fixture
def three_band_cube():
    """A cube whose first three pixels are 0, -9999 and 500 in all bands."""
    cube, _ = create_synthetic_scene(band_count=3)
    cube[0, :3] = [[0], [-9999], [500]]
    return cube


def test_three_band_scene_treats_only_common_fill_values_as_nodata(three_band_cube):
    features = compute_features(write_raster("int16.tif", three_band_cube))
    assert np.isnan(features[0, :3, 0]).tolist() == [True, True, False]


def test_three_band_uint8_scene_keeps_zero_pixels(three_band_cube):
    path = write_raster("uint8.tif", (three_band_cube.clip(0) // 20).astype("u1"))
    assert not np.isnan(compute_features(path)).any()


@pytest.fixture
def masked_cube(farm):
    """Return a cube whose padding does not resemble a fill value, and its mask of 0 and 255."""
    padded_cube = pad_cube(farm, 0)
    is_valid = padded_cube[..., 0] != 0
    cube = np.where(is_valid[..., None], padded_cube, np.arange(24)).astype("u2")
    return cube, np.where(is_valid, 255, 0).astype("u1")


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_mask_band_defines_nodata(farm, masked_cube, interleave):
    cube, mask = masked_cube
    with rasterio.open(write_raster("masked.tif", cube, interleave=interleave), "r+") as dataset:
        dataset.write_mask(mask)
    assert_padding_is_nodata(farm, "masked.tif")


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_alpha_band_defines_nodata(farm, masked_cube, interleave):
    cube, mask = masked_cube
    path = write_raster("alpha.tif", np.dstack([cube, mask]), interleave=interleave)
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:24], ColorInterp.alpha]
    assert_padding_is_nodata(farm, "alpha.tif")


def test_layer_nodata_and_crs_override_file(farm):
    cube = pad_cube(farm, 0)
    cube[cube == 0] = np.resize([7, 8, 9], np.sum(cube == 0))
    layer = QgsRasterLayer(write_raster("scene.tif", cube, crs=None, nodata=farm.cube[0, 0, 0]))
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:25833"))
    for band in range(1, 25):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(7, 9)])
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    assert_padding_is_nodata(farm, layer)
    with rasterio.open("features.tif") as output:
        assert output.crs.to_epsg() == 25833


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (0.3, -100)])
def test_layer_nodata_applies_after_scale_and_offset(farm, scale, offset):
    cube = farm.cube.copy()
    cube[:3] = np.resize([7, 8, 9], cube[:3].shape)
    with rasterio.open(write_raster("scene.tif", cube), "r+") as dataset:
        dataset.scales = [scale] * 24
        dataset.offsets = [offset] * 24
    layer = QgsRasterLayer("scene.tif")
    provider = layer.dataProvider()
    displayed_value = provider.block(1, layer.extent(), 60, 48).value(0, 0)
    nodata_ranges = [
        QgsRasterRange(displayed_value, displayed_value),
        QgsRasterRange(8 * scale + offset, 9 * scale + offset),
    ]
    for band in range(1, 25):
        provider.setUserNoDataValue(band, nodata_ranges)
    assert provider.block(1, layer.extent(), 60, 48).isNoData(0, 0)
    is_nodata = np.isnan(compute_features(layer)[..., 0])
    assert is_nodata[:3].all()
    assert not is_nodata[3:].any()


def test_flagged_constant_and_empty_bands_are_excluded(farm):
    noise_band = np.random.default_rng(0).normal(size=(48, 60))
    constant_band = np.full((48, 60), 5)
    sparse_band = np.where(noise_band > 1, noise_band, np.nan)
    cube = np.dstack([noise_band, farm.cube, constant_band, sparse_band])
    bad_band_list = "{0.0, " + ", ".join(["1.0"] * 26) + "}"
    path = write_raster("scene.tif", cube, tags={"ENVI": {"bbl": bad_band_list}})
    log = RecordingQgisFeedback()
    assert_allclose_scaled(compute_features(path, log), farm.features)
    assert "flagged: 1 (1)" in log.info_text
    assert "constant: 1 (26)" in log.info_text
    assert "empty: 1 (27)" in log.info_text


def test_missing_values_use_nearest_band_unless_half_are_missing(farm):
    run_algorithm(
        "embedbands", INPUT=farm.scene_path, FEATURES="f.tif", MODEL="m.bandfold", SCALING=1
    )
    incomplete_cube = farm.cube.astype("f4")
    incomplete_cube[0, 0, [0, 5, 6]] = np.nan
    incomplete_cube[0, 1, :12] = np.nan
    imputed_cube = farm.cube.astype("f4")
    imputed_cube[0, 0, [0, 5, 6]] = imputed_cube[0, 0, [1, 4, 7]]
    imputed_cube[0, 1] = np.nan
    actual = core.apply_model(incomplete_cube, model="m.bandfold")["features"]
    expected = core.apply_model(imputed_cube, model="m.bandfold")["features"]
    assert_allclose_scaled(actual, expected, tolerance=1e-5)


def create_duplicate_band_scene():
    cube, ground_truth = create_synthetic_scene()
    return cube[..., np.arange(48) // 4], ground_truth


def create_upsampled_scene():
    arrays = create_synthetic_scene(24, 24, field_size=6)
    return tuple(array.repeat(3, axis=0).repeat(3, axis=1) for array in arrays)


def create_noiseless_scene():
    _, ground_truth = create_synthetic_scene(class_count=2)
    spectra = np.array([[100, 900, 300], [700, 200, 800]], "i2").repeat(9, axis=1)
    return spectra[ground_truth - 1], ground_truth


DEGENERATE_SCENE_FACTORIES = {
    "2 bands": lambda: create_synthetic_scene(band_count=2),
    "1000 bands": lambda: create_synthetic_scene(12, 24, band_count=1000, class_count=2),
    "10 x 10": lambda: create_synthetic_scene(10, 10, field_size=5),
    "1 row": lambda: create_synthetic_scene(1, 96),
    "1 column": lambda: create_synthetic_scene(96, 1),
    "duplicate bands": create_duplicate_band_scene,
    "upsampled": create_upsampled_scene,
    "noiseless": create_noiseless_scene,
}


@pytest.fixture(params=DEGENERATE_SCENE_FACTORIES)
def degenerate_scene(request):
    return DEGENERATE_SCENE_FACTORIES[request.param]()


@pytest.mark.parametrize(
    "settings",
    [{}, {"embed": 2, "landmarks": 100, "embedding": "isomap"}],
    ids=["default", "isomap"],
)
def test_degenerate_scene_classification_is_finite(degenerate_scene, settings):
    cube, ground_truth = degenerate_scene
    labels = np.where(np.random.default_rng(0).random(ground_truth.shape) < 0.3, ground_truth, 0)
    result = core.reduce_and_classify(cube, training=labels, **settings)
    assert np.mean(result["classes"] == ground_truth) > 0.85
    assert np.isfinite(result["features"]).all()
    assert np.isfinite(result["confidence"]).all()


def test_degenerate_scene_clustering_is_finite(degenerate_scene):
    cube, _ = degenerate_scene
    assert np.isfinite(core.reduce_and_classify(cube, report="r.html")["confidence"]).all()


def test_degenerate_scene_has_positive_dimension(degenerate_scene):
    cube, _ = degenerate_scene
    assert core.explore_bands(cube, report="r.html")["dimension"] >= 1


@pytest.mark.parametrize("distance", [0, 2])
def test_narrow_diagonal_flight_line_is_classified(distance):
    cube, ground_truth = create_synthetic_scene(700, 700, band_count=4, field_size=50)
    rows, columns = np.indices(ground_truth.shape)
    is_valid = np.abs(rows - columns) < 3
    cube[~is_valid] = -9999
    labels = np.where(rows % 50 < 9, ground_truth, 0)
    class_map = core.reduce_and_classify(cube, training=labels, distance=distance)["classes"]
    assert np.mean(class_map[is_valid] == ground_truth[is_valid]) > 0.99
    assert not class_map[~is_valid].any()


GEOREFERENCING_PROFILES = {
    "none": {"crs": None, "transform": None},
    "no crs": {"crs": None},
    "rotated": {"transform": TRANSFORM * rasterio.Affine.rotation(30)},
    "geographic": {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-4, 0, 13, 0, -1e-4, 52)},
    "control points": {
        "transform": None,
        "gcps": [
            GroundControlPoint(row, column, *pixel_to_coordinates(row, column), 0)
            for row in (0, 48)
            for column in (0, 60)
        ],
    },
}


def move_polygon_to_grid(polygon, transform):
    """Return the polygon that covers the same pixels under `transform` as under TRANSFORM."""
    ring = [transform * (~TRANSFORM * point) for point in polygon["coordinates"][0]]
    return {"type": "Polygon", "coordinates": [ring]}


def get_control_points(dataset):
    points, crs = dataset.gcps
    return [(point.row, point.col, point.x, point.y) for point in points], crs


@pytest.mark.parametrize("georeferencing", GEOREFERENCING_PROFILES)
def test_georeferencing_aligns_polygons_and_is_preserved(farm, georeferencing):
    profile = GEOREFERENCING_PROFILES[georeferencing]
    if georeferencing == "none":  # QGIS displays such a raster below the x axis
        transform = rasterio.Affine.scale(1, -1)
    else:
        transform = profile.get("transform") or TRANSFORM
    features = [
        (move_polygon_to_grid(polygon, transform), name) for polygon, name in farm.training_features
    ]
    training_path = write_geojson("training.geojson", features, profile.get("crs") or CRS)
    scene_path = write_raster("scene.tif", farm.cube, **profile)
    log = RecordingQgisFeedback()
    class_map = compute_class_map(scene_path, log, TRAINING=training_path, REPORT="r.html")
    assert (class_map == farm.ground_truth).all()
    assert "320 labelled pixels, in 20 training regions" in log.info_text
    with rasterio.open(scene_path) as source, rasterio.open("classes.tif") as output:
        assert output.crs == source.crs
        assert output.transform == source.transform
        assert get_control_points(output) == get_control_points(source)


def write_netcdf(path, **arrays):
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(path)
    root = dataset.GetRootGroup()
    data_type = gdal.ExtendedDataType.Create(gdal.GDT_Int16)
    for name, values in arrays.items():
        dimensions = [
            root.CreateDimension(f"{name}{axis}", None, None, size)
            for axis, size in enumerate(values.shape)
        ]
        variable = root.CreateMDArray(name, dimensions, data_type)
        variable.Write(np.ascontiguousarray(values).tobytes())


@pytest.fixture
def netcdf_name(farm):
    """A relative path that is unique to the test, in case GDAL caches the file by name."""
    cube = (farm.cube + 200 * np.arange(24)).astype("i2")
    file_name = f"{Path.cwd().name}.nc"
    write_netcdf(file_name, bsq=cube.transpose(2, 0, 1), bip=cube)
    return file_name


def test_netcdf_container_error_lists_subdatasets(netcdf_name):
    assert_embedding_fails(netcdf_name, f'NETCDF:"{netcdf_name}":bsq')


def test_netcdf_transposed_subdataset_fails(netcdf_name):
    assert_embedding_fails(f'NETCDF:"{netcdf_name}":bip', "along the rows or columns")


def test_netcdf_subdataset_is_read(farm, netcdf_name):
    features = compute_features(f'NETCDF:"{netcdf_name}":bsq')
    # GDAL may reverse the row order of a variable without coordinates.
    actual = min(features, features[::-1], key=lambda image: np.abs(image - farm.features).sum())
    assert_allclose_scaled(actual, farm.features)


@pytest.fixture(params=[np.s_[:20], np.s_[:, 20:45]], ids=["rows", "columns"])
def cloudy_netcdf_path(farm, request):
    """A scene with a bright cloud across its full width or height, in three axis orders."""
    cube = (farm.cube + 20 * np.arange(24)).astype("i2")
    cube[request.param] += 9000
    path = str(Path("cloud.nc").absolute())
    write_netcdf(path, bsq=cube.transpose(2, 0, 1), bip=cube, bil=cube.transpose(0, 2, 1))
    return path


def test_axis_order_check_with_cloud_accepts_bsq(cloudy_netcdf_path):
    assert np.isfinite(compute_features(f'NETCDF:"{cloudy_netcdf_path}":bsq')).all()


@pytest.mark.parametrize("variable", ["bip", "bil"])
def test_axis_order_check_with_cloud_rejects_transposed_cube(cloudy_netcdf_path, variable):
    assert_embedding_fails(f'NETCDF:"{cloudy_netcdf_path}":{variable}', "along the rows")


@pytest.mark.parametrize(
    ("create_cube", "nodata", "message"),
    [
        (lambda farm: farm.ground_truth, None, "only one usable band"),
        (lambda _: np.full((9, 9, 3), -1, "i2"), -1, "no valid pixel"),
        (lambda farm: farm.cube.astype("complex64"), None, "complex numbers"),
        (lambda _: np.ones((2, 2, 2001), "u1"), None, "the limit is 2,000"),
        (lambda _: np.tile(np.arange(1, 5, dtype="i2"), (9, 9, 1)), None, "4 constant"),
    ],
)
def test_unusable_raster_fails(farm, create_cube, nodata, message):
    path = write_raster("scene.tif", create_cube(farm), nodata=nodata)
    assert_algorithm_fails("reduceandclassify", message, INPUT=path, CLASSES="c.tif")


def test_text_file_fails():
    Path("text.tif").write_text("not a raster")
    assert_algorithm_fails(
        "reduceandclassify", "cannot be read as a raster", INPUT="text.tif", CLASSES="c.tif"
    )


@pytest.fixture
def reserved_address():
    """A loopback host:port that the test has bound, and that accepts no connection."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved_socket.getsockname()[1]}"


def test_web_layer_fails(reserved_address):
    uri = f"type=xyz&url=http://{reserved_address}/{{z}}/{{x}}/{{y}}.png"
    layer = QgsRasterLayer(uri, "Basemap", "wms")
    assert_algorithm_fails("reduceandclassify", "Basemap is a web", INPUT=layer, CLASSES="c.tif")


def test_url_error_omits_credentials(reserved_address):
    expected = re.escape(f"http://{reserved_address}/a.tif is a web layer")
    with pytest.raises(core.BandfoldError, match=f"^{expected}"):
        core.classify(f"http://user:secret@{reserved_address}/a.tif?token=secret")


@pytest.mark.parametrize(
    ("geometry", "message"),
    [(create_rectangle(100, 100, 5), "inside MASK"), (None, "MASK has no polygon")],
)
def test_mask_without_scene_pixels_fails(farm, geometry, message):
    mask_path = write_geojson("mask.geojson", [(geometry, "")])
    assert_embedding_fails(farm.scene_path, message, MASK=mask_path)


def test_oversized_sample_fails_before_reading():
    rasterio.open(
        "sparse.tif",
        "w",
        driver="GTiff",
        height=50_000,
        width=50_000,
        count=200,
        dtype="int16",
        sparse_ok=True,
        tiled=True,
    ).close()
    assert_embedding_fails("sparse.tif", "use at most 1,280,000", SAMPLE_PIXELS=0)
