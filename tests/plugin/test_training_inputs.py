"""Training data: each variant yields the baseline result, or an error that names the cause."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from osgeo import gdal
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFeature,
    QgsFeatureRequest,
    QgsFillSymbol,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsVectorLayer,
)
from rasterio import warp

from bandfold import core

from helpers import (
    CLASS_NAMES,
    CRS,
    TRANSFORM,
    assert_allclose_scaled,
    create_rectangle,
    pixel_to_coordinates,
    read_raster,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    compute_confidence,
)


def assert_algorithm_matches_baseline(farm, log=None, **parameters):
    actual = compute_confidence(farm.scene_path, log, **parameters)
    assert_allclose_scaled(actual, farm.confidence, tolerance=1e-5)


def assert_api_matches_baseline(farm, training_path):
    actual = core.reduce_and_classify(farm.scene_path, training=training_path)["confidence"]
    assert_allclose_scaled(actual, farm.confidence, tolerance=1e-5)


def assert_training_fails(farm, message, **parameters):
    assert_algorithm_fails(
        "reduceandclassify", message, INPUT=farm.scene_path, CLASSES="c.tif", **parameters
    )


def read_legend_entries():
    layer = QgsRasterLayer("classes.tif")
    return layer.renderer().classes()


def format_training_points(farm, crs, delimiter=","):
    """Return a CSV line of x, y and class name for the centre of each training pixel."""
    rows, columns = np.nonzero(farm.training_labels)
    xs, ys = warp.transform(CRS, crs, *pixel_to_coordinates(rows + 0.5, columns + 0.5))
    names = np.array(CLASS_NAMES)[farm.training_labels[rows, columns] - 1]
    points = zip(xs, ys, names, strict=True)
    return "".join(f"{x}{delimiter}{y}{delimiter}{name}\n" for x, y, name in points)


@pytest.mark.parametrize("file_name", ["t.shp", "t.gpkg", "t.geojson"])
@pytest.mark.parametrize(
    "options", ["-t_srs EPSG:4326", "-t_srs EPSG:3035 -dim XYZ -nlt MULTIPOLYGON25D"]
)
def test_vector_file_in_other_crs_is_reprojected(farm, file_name, options):
    gdal.VectorTranslate(file_name, farm.polygons_path, options=options).FlushCache()
    assert_algorithm_matches_baseline(farm, TRAINING=file_name, CLASS_FIELD="CLASS")
    assert_api_matches_baseline(farm, file_name)


@pytest.fixture
def xy_csv_path(farm):
    """The 320 training points, two rows without coordinates, and a point outside the scene."""
    points = format_training_points(farm, CRS, delimiter=";")
    Path("t.csv").write_text(f"x;y;class\n{points}n/a;n/a;soil\n;;soil\n5;5;soil\n")
    return "t.csv"


def test_delimited_text_layer_excludes_invalid_points(farm, xy_csv_path):
    log = RecordingQgisFeedback()
    uri = f"{Path(xy_csv_path).absolute().as_uri()}?delimiter=;&xField=x&yField=y&crs={CRS}"
    layer = QgsVectorLayer(uri, "points", "delimitedtext")
    assert_algorithm_matches_baseline(farm, log, TRAINING=layer)
    assert "unreadable: 2 of 323 (feature ids 322, 323)" in log.warning_text
    assert "scene: 1 of 323" in log.warning_text


def test_xy_csv_path_in_algorithm(farm, xy_csv_path):
    assert_algorithm_matches_baseline(farm, TRAINING=xy_csv_path)


def test_xy_csv_path_in_api(farm, xy_csv_path):
    assert_api_matches_baseline(farm, xy_csv_path)


def test_lon_lat_csv_path_in_api(farm):
    Path("gps.csv").write_text("Lon,Lat,class\n" + format_training_points(farm, "EPSG:4326"))
    assert_api_matches_baseline(farm, "gps.csv")


def write_lon_lat_csv(farm, preamble=""):
    """Write the 320 training points, one outside the scene, and one without coordinates."""
    points = format_training_points(farm, "EPSG:4326")
    Path("gps.csv").write_text(f"{preamble}lon,lat,class\n{points}105,0,soil\nn/a,n/a,soil\n")
    return "gps.csv"


def assert_lon_lat_are_degrees(farm, training):
    log = RecordingQgisFeedback()
    actual = compute_confidence(farm.scene_path, log, TRAINING=training)
    assert_allclose_scaled(actual, farm.confidence)
    assert "unreadable: 1 of 322" in log.warning_text
    assert "outside the scene: 1 of 322" in log.warning_text


@pytest.mark.parametrize("preamble", ["", "Field survey\n\n"], ids=["no title", "title"])
def test_lon_lat_csv_path_is_in_degrees(farm, preamble):
    assert_lon_lat_are_degrees(farm, write_lon_lat_csv(farm, preamble))


@pytest.mark.parametrize("subset", ["", "class != 'other'"], ids=["unfiltered", "filtered"])
def test_lon_lat_table_layer_is_in_degrees(farm, subset):
    layer = QgsVectorLayer(write_lon_lat_csv(farm))
    layer.setSubsetString(subset)
    assert_lon_lat_are_degrees(farm, layer)


@pytest.mark.parametrize("crs_query", ["", f"&crs={CRS}"], ids=["no CRS", "wrong CRS"])
def test_lon_lat_delimited_text_layer_is_in_degrees(farm, crs_query):
    file_uri = Path(write_lon_lat_csv(farm)).absolute().as_uri()
    layer = QgsVectorLayer(f"{file_uri}?xField=lon&yField=lat{crs_query}", "gps", "delimitedtext")
    assert_lon_lat_are_degrees(farm, layer)


def test_csv_without_coordinates_fails(farm):
    Path("t.csv").write_text("plot,class\n1,soil\n")
    assert_algorithm_fails(
        "classify", "lon and lat", INPUT=farm.scene_path, TRAINING="t.csv", CLASSES="c.tif"
    )


@pytest.fixture
def layer_with_wrong_feature(farm):
    features = [*farm.training_features, (create_rectangle(0, 0, 3), "wrong")]
    return QgsVectorLayer(write_geojson("t.geojson", features), "training")


def test_layer_filter_is_applied(farm, layer_with_wrong_feature):
    layer_with_wrong_feature.setSubsetString("class != 'wrong'")
    assert_algorithm_matches_baseline(farm, TRAINING=layer_with_wrong_feature)


def test_memory_layer_selection_is_applied(farm, layer_with_wrong_feature):
    memory_layer = layer_with_wrong_feature.materialize(QgsFeatureRequest())
    QgsProject.instance().addMapLayer(memory_layer)
    memory_layer.selectByExpression("class != 'wrong'")
    selection = QgsProcessingFeatureSourceDefinition(memory_layer.id(), selectedFeaturesOnly=True)
    assert_algorithm_matches_baseline(farm, TRAINING=selection, REPORT="r.html")
    assert "Export that layer first" in Path("r.html").read_text("utf-8")


def test_class_names_are_normalised_and_empty_features_excluded(farm):
    name_formatters = [str, str, str, str.upper, lambda name: f" {name.title()}\u00a0 "]
    features = [
        (geometry, name_formatters[index % 5](name))
        for index, (geometry, name) in enumerate(farm.training_features)
    ]
    features += [
        (create_rectangle(0, 0, 3), None),
        (create_rectangle(0, 12, 3), " "),
        (None, "soil"),
        ({"type": "Polygon", "coordinates": []}, "soil"),
    ]
    training_path = write_geojson("t.geojson", features[::-1])
    log = RecordingQgisFeedback()
    assert_algorithm_matches_baseline(farm, log, TRAINING=training_path)
    legend = [(entry.value, entry.label) for entry in read_legend_entries()]
    assert legend == list(enumerate(CLASS_NAMES, 1))
    assert "class is empty: 2" in log.warning_text
    assert "empty or unreadable: 2" in log.warning_text


@pytest.mark.parametrize(
    "field_values",
    [
        (0, 1, 2, 3),
        (7, 254, 255, 1000),
        (-5, 0, 70_000, 70_001),
        (1.0, 2.0, 30.0, 40.0),
        ("2", "10", " 11", "12.0"),
    ],
)
def test_numeric_class_values_are_preserved(farm, field_values):
    features = [
        (geometry, field_values[CLASS_NAMES.index(name)])
        for geometry, name in farm.training_features
    ]
    assert_algorithm_matches_baseline(farm, TRAINING=write_geojson("t.geojson", features))
    class_values = np.array(field_values, float)
    assert (read_raster("classes.tif") == class_values[farm.ground_truth - 1]).all()
    assert [entry.value for entry in read_legend_entries()] == class_values.tolist()
    with rasterio.open("classes.tif") as output:
        assert output.nodata not in class_values


def test_category_colours_are_preserved(farm):
    layer = QgsVectorLayer(farm.polygons_path)
    colours = ["#010203", "#040506", "#070809", "#0a0b0c"]
    categories = [
        QgsRendererCategory(name, QgsFillSymbol.createSimple({"color": colour}), name)
        for name, colour in zip(CLASS_NAMES, colours, strict=True)
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    compute_class_map(farm.scene_path, TRAINING=layer)
    assert [entry.color.name() for entry in read_legend_entries()] == colours
    with rasterio.open("classes.tif") as output:
        assert output.colormap(1)[2][:3] == (4, 5, 6)


def test_curved_and_self_intersecting_polygons_are_rasterized(farm):
    x, y = pixel_to_coordinates(2, 2)
    circle = f"CurvePolygon(CircularString({x} {y}, {x + 60} {y - 60}, {x} {y}))"
    x, y = pixel_to_coordinates(2, 14)
    bow_tie = f"Polygon(({x} {y}, {x + 80} {y - 80}, {x + 80} {y}, {x} {y - 80}, {x} {y}))"
    layer = QgsVectorLayer(f"CurvePolygon?crs={CRS}&field=kind:string", "training", "memory")
    for wkt, class_name in [(circle, "forest"), (bow_tie, "grass")]:
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromWkt(wkt))
        feature["kind"] = class_name
        layer.dataProvider().addFeature(feature)
    class_map = compute_class_map(farm.scene_path, TRAINING=layer)
    assert (class_map[:12, :24] == farm.ground_truth[:12, :24]).all()


def test_overlaps_and_classes_without_pixels_are_reported(farm):
    cube = farm.cube.copy()
    cube[:2, :2] = 0
    excluded_features = [
        (create_rectangle(4, 4, 2), "water"),  # overlaps another class
        (create_rectangle(0, 0, 2), "cloud"),  # over NoData
        (create_rectangle(500, 0, 2), "sea"),  # outside the scene
    ]
    log = RecordingQgisFeedback()
    class_map = compute_class_map(
        write_raster("s.tif", cube),
        log,
        TRAINING=write_geojson("t.geojson", farm.training_features + excluded_features),
        REPORT="r.html",
    )
    assert "overlap there: 4." in log.warning_text
    assert "316 labelled pixels" in log.info_text
    assert "another class: cloud, sea." in log.warning_text
    assert "cloud, sea" in Path("r.html").read_text("utf-8")
    assert np.unique(class_map).tolist() == [0, 2, 3, 5, 6]


def test_label_raster_zero_is_unlabelled(farm):
    log = RecordingQgisFeedback()
    assert_algorithm_matches_baseline(farm, log, TRAINING_RASTER=farm.labels_path)
    assert "0 and no-data are unlabelled" in log.info_text


def test_label_raster_nan_is_unlabelled(farm):
    labels = np.where(farm.training_labels, farm.training_labels, np.nan)
    assert_algorithm_matches_baseline(farm, TRAINING_RASTER=write_raster("nan.tif", labels))


def test_label_raster_with_smaller_extent_is_aligned(farm):
    transform = TRANSFORM * rasterio.Affine.translation(3, 2)
    path = write_raster("cropped.tif", farm.training_labels[2:, 3:], transform=transform)
    assert_algorithm_matches_baseline(farm, TRAINING_RASTER=path)


def test_label_raster_in_other_crs_is_reprojected(farm):
    options = "-t_srs EPSG:3035 -tr 2 2 -dstnodata 255"
    gdal.Warp("warped.tif", farm.labels_path, options=options).FlushCache()
    assert_algorithm_matches_baseline(farm, TRAINING_RASTER="warped.tif")


def test_label_raster_with_zero_is_class_keeps_class_zero(farm):
    path = write_raster("zero.tif", farm.training_labels - 1, nodata=255)
    assert_algorithm_matches_baseline(farm, TRAINING_RASTER=path, ZERO_IS_CLASS=True)
    assert (read_raster("classes.tif") == farm.ground_truth - 1).all()


def test_label_raster_names_and_colours_are_preserved(farm):
    write_raster("labels.img", farm.training_labels, driver="ENVI")
    with open("labels.hdr", "a") as header:
        header.write("classes = 5\n")
        header.write(f"class names = {{none, {', '.join(CLASS_NAMES)}}}\n")
        header.write(f"class lookup = {{{', '.join(map(str, range(15)))}}}\n")
    compute_class_map(farm.scene_path, TRAINING_RASTER="labels.img")
    entry = read_legend_entries()[1]
    assert (entry.value, entry.label, entry.color.name()) == (2, "grass", "#060708")


@pytest.mark.parametrize(
    ("squares", "message"),
    [
        ([(0, 0, "a"), (9, 9, "A")], "only one class"),
        ([(0, 0, "a"), (90, 9, "b")], "only one class in the scene (a)"),
        ([(900, 0, "a"), (900, 9, "b")], "outside the scene"),
        ([(0, 0, "a"), (0, 0, "b")], "remove the overlaps"),
        ([(0, 0, None)], "no feature with a class"),
        ([(0, 0, 1.5), (9, 9, 2.0)], "1.5, which is not a whole number"),
        ([(0, 0, value) for value in range(501)], "more than 500"),
        ([(0, 0, 1), (9, 9, 2**40)], "too large"),
    ],
)
def test_unusable_polygons_fail(farm, squares, message):
    features = [(create_rectangle(top, left, 4), value) for top, left, value in squares]
    assert_training_fails(farm, message, TRAINING=write_geojson("t.geojson", features))


def test_polygons_with_wrong_crs_fail(farm):
    path = write_geojson("t.geojson", farm.training_features, crs="EPSG:4326")
    assert_training_fails(farm, "CRS", TRAINING=path)


def test_missing_class_field_fails(farm):
    message = "no class field 'cover'; set CLASS_FIELD to one of: class"
    assert_training_fails(farm, message, TRAINING=farm.polygons_path, CLASS_FIELD="cover")


def test_ambiguous_class_field_fails(farm):
    geojson = Path(farm.polygons_path).read_text()
    Path("two_fields.geojson").write_text(geojson.replace('"class"', '"a": 1, "b"'))
    assert_training_fails(farm, "one of: a, b", TRAINING="two_fields.geojson")


@pytest.mark.parametrize(
    ("create_labels", "message"),
    [
        (lambda farm: farm.cube[..., 0], "more than 500"),
        (lambda farm: farm.ground_truth / 8, "not a whole number"),
        (lambda farm: np.zeros_like(farm.ground_truth), "labels no valid pixel"),
    ],
)
def test_label_raster_with_unusable_values_fails(farm, create_labels, message):
    path = write_raster("labels.tif", create_labels(farm))
    assert_training_fails(farm, message, TRAINING_RASTER=path)


def test_multiband_label_raster_fails(farm):
    assert_training_fails(farm, "has 24 bands", TRAINING_RASTER=farm.scene_path)


def test_ungeoreferenced_label_raster_of_other_shape_fails(farm):
    path = write_raster("labels.tif", farm.ground_truth[1:], crs=None, transform=None)
    assert_training_fails(farm, "lacks the georeferencing", TRAINING_RASTER=path)
