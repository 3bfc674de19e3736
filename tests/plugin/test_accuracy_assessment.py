"""The `samplepoints` and `assessaccuracy` algorithms, for each sampling design."""

import html
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import processing
import pytest
import rasterio
from osgeo import gdal
from qgis.core import NULL, QgsProject, QgsVectorLayer, edit

from bandfold import core
from bandfold.core import cli

from helpers import (
    CLASS_NAMES,
    TRANSFORM,
    create_rectangle,
    pixel_to_coordinates,
    read_csv_rows,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    run_algorithm,
)

# 80 ha of class 1, of which half is class 2 in the ground truth, and 20 ha of correct class 2.
CLASS_MAP = np.repeat([1, 2], [80, 20])[:, None].repeat(100, axis=1).astype("u1")
GROUND_TRUTH = np.where(np.arange(100) < 50, CLASS_MAP, 2).astype("u1")

# Values of SAMPLING.
RANDOM_SAMPLING = 1
PURPOSIVE_SAMPLING = 2

EXCLUSION_MESSAGES = [
    "they lie outside the {raster}: 2 of 28 (feature ids 20, 24).",
    "they lie over NoData: 2 of 28 (feature ids 21, 24).",
    "another class overlaps them: 2 of 28 (feature ids 22, 23).",
    "another point already labels their pixel: 1 of 28 (feature id 25).",
]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The outputs of one run of `assessaccuracy`."""

    accuracy: float
    lower_bound: float
    upper_bound: float
    log: RecordingQgisFeedback
    report: str
    table_rows: list[dict[str, str]]

    def get_column(self, name):
        return [float(row[name]) if row[name] else None for row in self.table_rows]


def read_report():
    return html.unescape(Path("report.html").read_text("utf-8"))


def assess_map(map_path, **parameters):
    log = RecordingQgisFeedback()
    results = run_algorithm(
        "assessaccuracy", log, INPUT=map_path, REPORT="report.html", TABLE="table.csv", **parameters
    )
    return Assessment(
        accuracy=results["ACCURACY"],
        lower_bound=results["ACCURACY_LOW"],
        upper_bound=results["ACCURACY_HIGH"],
        log=log,
        report=read_report(),
        table_rows=read_csv_rows("table.csv"),
    )


def assert_assessment_fails(cause, map_path, **parameters):
    assert_algorithm_fails(
        "assessaccuracy", cause, INPUT=map_path, REPORT="report.html", **parameters
    )


def create_point(row, column):
    return {"type": "Point", "coordinates": pixel_to_coordinates(row + 0.5, column + 0.5)}


def create_row_points(row, labels):
    """Return a (point, label) pair for each of `labels`, in every second column of `row`."""
    return [(create_point(row, 2 * index), label) for index, label in enumerate(labels)]


def get_pixel(feature, transform=TRANSFORM):
    column, row = ~transform * tuple(feature.geometry().asPoint())
    return int(row), int(column)


def label_points(points_path, get_label):
    """Set the field `class` of each feature to `get_label(feature)`."""
    layer = QgsVectorLayer(points_path)
    with edit(layer):
        for feature in layer.getFeatures():
            feature["class"] = get_label(feature)
            layer.updateFeature(feature)


def write_labelled_sample(map_path, points_path, **parameters):
    """Sample points from the map, and label them from `GROUND_TRUTH`."""
    run_algorithm("samplepoints", INPUT=map_path, POINTS=points_path, **parameters)
    label_points(points_path, lambda feature: str(GROUND_TRUTH[get_pixel(feature)]))
    return points_path


def write_labelled_farm_sample(farm, map_path, **parameters):
    """Sample points from the map, and label them from the ground truth of `farm`."""
    run_algorithm("samplepoints", INPUT=map_path, POINTS="points.gpkg", **parameters)
    label_points(
        "points.gpkg", lambda feature: CLASS_NAMES[farm.ground_truth[get_pixel(feature)] - 1]
    )
    return "points.gpkg"


@pytest.fixture
def map_path():
    return write_raster("map.tif", CLASS_MAP)


@pytest.fixture(scope="module")
def farm_map_path(farm, tmp_path_factory):
    """Return the path of a class map that was trained on the polygons of `farm`."""
    classes_path = tmp_path_factory.mktemp("map") / "classes.tif"
    run_algorithm(
        "reduceandclassify",
        INPUT=farm.scene_path,
        TRAINING=farm.polygons_path,
        CLASSES=classes_path,
    )
    return str(classes_path)


@pytest.fixture
def loaded_sample(farm, farm_map_path):
    """Sample points into the project; return the results, the LOG and the LAYER."""
    parameters = {
        "INPUT": farm_map_path,
        "TRAINING": farm.polygons_path,
        "POINTS": "TEMPORARY_OUTPUT",
    }
    log = RecordingQgisFeedback()
    results = processing.runAndLoadResults("bandfold:samplepoints", parameters, log)
    (layer,) = QgsProject.instance().mapLayers().values()
    return results | {"LOG": log, "LAYER": layer}


@pytest.fixture(params=["with-osgeo", "without-osgeo"])
def optional_osgeo(request, monkeypatch):
    if request.param == "without-osgeo":
        monkeypatch.setitem(sys.modules, "osgeo", None)


@pytest.fixture
def two_layer_geopackage(farm):
    gdal.VectorTranslate("other.gpkg", farm.polygons_path, options="-nln points").FlushCache()
    gdal.VectorTranslate("other.gpkg", farm.polygons_path, options="-update -nln b").FlushCache()
    return "other.gpkg"


@pytest.fixture
def user_points_path():
    """Write ten points in each class of `CLASS_MAP`, of which 9 and 8 agree with it."""
    features = create_row_points(0, [1] * 9 + [2]) + create_row_points(99, [2] * 8 + [1] * 2)
    return write_geojson("points.geojson", features)


@pytest.fixture
def reference_polygons_path():
    features = [
        (create_rectangle(0, 0, 10), 1),
        (create_rectangle(0, 60, 10), 2),
        (create_rectangle(85, 0, 10, 20), 2),
    ]
    return write_geojson("reference.geojson", features)


def test_sample_points_temporary_output_warns(loaded_sample):
    assert loaded_sample["POINTS"].endswith(".gpkg")
    assert "temporary file" in loaded_sample["LOG"].warning_text


def test_sample_points_layer_is_unlabelled(loaded_sample):
    layer = loaded_sample["LAYER"]
    features = list(layer.getFeatures())
    assert layer.crs().authid() == "EPSG:32633"
    assert len(features) == 300
    assert all(feature["class"] == NULL for feature in features)
    assert layer.fields().field("class").typeName() == "String"


def test_sample_points_style_hides_mapped_class(loaded_sample):
    layer = loaded_sample["LAYER"]
    columns = layer.attributeTableConfig().columns()
    visible_names = {column.name for column in columns if not column.hidden}
    assert visible_names - {"", "fid"} == {"class"}
    widgets = [field.editorWidgetSetup() for field in layer.fields()]
    assert [widget.type() for widget in widgets[1:]] == ["ValueMap", "Hidden", "Hidden", "Hidden"]
    choice_labels = [next(iter(entry)) for entry in widgets[1].config()["map"]]
    assert choice_labels[1:] == [*CLASS_NAMES, "Other"]
    categories = layer.renderer().categories()
    assert [category.label() for category in categories] == ["To label", "Labelled"]


def test_sample_points_are_shuffled_and_exclude_training(farm, loaded_sample):
    pixels = [get_pixel(feature) for feature in loaded_sample["LAYER"].getFeatures()]
    rows, columns = np.transpose(pixels)
    assert not farm.training_labels[rows, columns].any()
    assert np.mean(np.diff(farm.ground_truth[rows, columns]) == 0) < 0.4
    assert abs(np.corrcoef(rows, np.arange(300))[0, 1]) < 0.2


def test_sample_points_replaces_unlabelled_points(map_path, optional_osgeo):
    core.sample_points(map_path, points="points.gpkg", count=50, seed=1)
    core.sample_points(map_path, points="points.gpkg", count=100, seed=2)
    layer = QgsVectorLayer("points.gpkg")
    assert layer.featureCount() == 100
    assert layer.fields().field("class").typeName() == "String"
    assert layer.crs().authid() == "EPSG:32633"


def test_sample_points_onto_labelled_points_fails(map_path, optional_osgeo):
    points_path = write_labelled_sample(map_path, "labelled.gpkg")
    assert_algorithm_fails("samplepoints", "has answers", INPUT=map_path, POINTS=points_path)


def test_sample_points_onto_user_layer_fails(map_path, two_layer_geopackage, optional_osgeo):
    assert_algorithm_fails(
        "samplepoints", "has answers", INPUT=map_path, POINTS=two_layer_geopackage
    )


def test_sample_points_onto_corrupt_geopackage_fails(map_path, optional_osgeo):
    Path("corrupt.gpkg").write_text("not a database")
    assert_algorithm_fails("samplepoints", "not a database", INPUT=map_path, POINTS="corrupt.gpkg")


def test_sample_points_onto_open_geopackage_fails(map_path, optional_osgeo):
    Path("open.gpkg-wal").touch()
    assert_algorithm_fails("samplepoints", "is open", INPUT=map_path, POINTS="open.gpkg")


@pytest.mark.parametrize(
    "profile",
    [
        {"crs": None, "transform": None},
        {"crs": "+proj=laea +lat_0=50 +lon_0=7 +ellps=GRS80"},
        {"transform": TRANSFORM * rasterio.Affine.rotation(30)},
    ],
    ids=["not-georeferenced", "custom-crs", "rotated"],
)
def test_sample_points_round_trip_to_same_pixels(profile):
    classes = np.arange(1, 13, dtype="u1").reshape(3, 4).repeat(2, 0).repeat(2, 1)
    map_path = write_raster("map.tif", classes, **profile)
    run_algorithm("samplepoints", INPUT=map_path, POINTS="points.gpkg", COUNT=1, MINIMUM=1)
    transform = profile.get("transform", TRANSFORM) or rasterio.Affine.scale(1, -1)
    label_points("points.gpkg", lambda feature: str(classes[get_pixel(feature, transform)]))
    assessment = assess_map(map_path, REFERENCE="points.gpkg")
    assert assessment.accuracy == pytest.approx(1)
    assert assessment.lower_bound < 0.9  # one point per stratum gives a wide interval
    assert core.assess_accuracy(map_path, reference="points.gpkg")["accuracy"] == pytest.approx(1)


def test_cli_samples_and_assesses(map_path, capsys):
    assert cli.main(["sample", map_path, "--points", "points.gpkg", "--count", "50"]) == 0
    label_points("points.gpkg", lambda feature: "Class 2" if get_pixel(feature)[0] >= 80 else "1")
    assert cli.main(["assess", map_path, "--reference", "points.gpkg"]) == 0
    assert "accuracy: 1.0\naccuracy_low: 0.9" in capsys.readouterr().out


@pytest.mark.parametrize("points_path", ["points.gpkg", "points.geojson"])
def test_assess_stratified_sample_estimates_accuracy_and_areas(map_path, points_path):
    write_labelled_sample(map_path, points_path, COUNT=200, MINIMUM=100)
    assessment = assess_map(map_path, REFERENCE=points_path)
    accuracy = assessment.accuracy
    assert accuracy == pytest.approx(0.6, abs=0.08)  # the unweighted agreement is 0.75
    assert assessment.lower_bound < 0.6 < assessment.upper_bound < assessment.lower_bound + 0.17
    assert assessment.get_column("estimated_area_low_ha")[0] < 40
    assert assessment.get_column("estimated_area_high_ha")[0] > 40
    assert assessment.get_column("estimated_area_ha")[0] == pytest.approx(100 * accuracy - 20)
    assert f"estimated at {accuracy:.1%}" in assessment.log.info_text
    assert "unlabelled" not in assessment.log.text
    assert f"estimated at {accuracy:.1%}" in assessment.report.split("For your report")[1]
    api_results = core.assess_accuracy(map_path, reference=points_path)
    assert api_results["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("points_path", ["points.gpkg", "points.geojson"])
def test_assess_sample_of_other_map_keeps_stratum_weights(map_path, points_path):
    write_labelled_sample(map_path, points_path, COUNT=200, MINIMUM=100)
    uniform_map_path = write_raster("uniform.tif", np.full_like(CLASS_MAP, 2))
    assessment = assess_map(uniform_map_path, REFERENCE=points_path)
    assert assessment.lower_bound < 0.6 < assessment.upper_bound < 0.72


def test_assess_edited_sample_counts_unlabelled_deleted_and_added_points(map_path):
    points_path = write_labelled_sample(map_path, "points.gpkg", COUNT=100)
    label_points(points_path, lambda feature: NULL if feature.id() <= 7 else feature["class"])
    layer = QgsVectorLayer(points_path)
    with edit(layer):
        layer.deleteFeatures([20, 21, 22])
        added_feature = layer.getFeature(30)
        added_feature.setAttributes([NULL, "1", NULL, NULL, NULL])
        layer.addFeature(added_feature)
    assessment = assess_map(map_path, REFERENCE=points_path)
    for message in ("10 of the 100 sample points are unlabelled", "biased", "drawn sample: 1 "):
        assert message in assessment.log.warning_text
        assert message in assessment.report


def test_assess_unlabelled_sample_fails(map_path):
    run_algorithm("samplepoints", INPUT=map_path, POINTS="points.gpkg")
    assert_assessment_fails("with a class", map_path, REFERENCE="points.gpkg")


def test_assess_user_points_default_design_weights_without_areas(map_path, user_points_path):
    assessment = assess_map(map_path, REFERENCE=user_points_path)
    assert assessment.accuracy == pytest.approx(0.88)
    assert "if those were placed at random" in assessment.log.info_text
    assert assessment.get_column("estimated_area_ha") == [None, None]
    assert "Estimated" not in assessment.report


def test_assess_user_points_random_design_estimates_areas(map_path, user_points_path):
    expected_accuracy = assess_map(map_path, REFERENCE=user_points_path).accuracy
    assessment = assess_map(map_path, REFERENCE=user_points_path, SAMPLING=RANDOM_SAMPLING)
    assert assessment.accuracy == expected_accuracy
    assert assessment.get_column("estimated_area_ha") == pytest.approx([80 * 0.9 + 20 * 0.2, 24])
    assert assessment.get_column("producers_accuracy") == pytest.approx([72 / 76, 16 / 24])


def test_assess_user_points_purposive_design_is_unweighted(map_path, user_points_path):
    assessment = assess_map(map_path, REFERENCE=user_points_path, SAMPLING=PURPOSIVE_SAMPLING)
    assert assessment.accuracy == pytest.approx(0.85)


def test_assess_unsampled_class_widens_interval(map_path):
    points_path = write_geojson("points.geojson", create_row_points(99, [2] * 8 + [1] * 2))
    assessment = assess_map(map_path, REFERENCE=points_path)
    assert assessment.lower_bound < 0.2
    assert assessment.upper_bound > 0.98
    assert "80.0% of the map" in assessment.log.warning_text


def test_assess_polygons_default_design_is_unweighted(map_path, reference_polygons_path):
    assessment = assess_map(map_path, REFERENCE=reference_polygons_path)
    assert assessment.accuracy == 0.75
    assert assessment.lower_bound < 0.4
    assert "3 regions chosen by hand" in assessment.log.info_text
    assert assessment.get_column("estimated_area_ha") == [None, None]


def test_assess_polygons_random_design_counts_regions(map_path, reference_polygons_path):
    assessment = assess_map(map_path, REFERENCE=reference_polygons_path, SAMPLING=RANDOM_SAMPLING)
    assert assessment.lower_bound < 0.3
    assert "only 3 connected regions" in assessment.log.warning_text


def test_assess_complete_reference_is_exact(map_path):
    assessment = assess_map(map_path, REFERENCE_RASTER=write_raster("reference.tif", GROUND_TRUTH))
    assert assessment.accuracy == pytest.approx(0.6)
    assert assessment.lower_bound == pytest.approx(0.6)
    assert assessment.upper_bound == pytest.approx(0.6)
    assert "Exact." in assessment.report
    assert assessment.get_column("estimated_area_ha") == pytest.approx([40, 60])


def test_assess_nearly_complete_reference_bounds_unlabelled_pixels(map_path):
    reference = GROUND_TRUTH.copy()
    reference[:, 98:] = 0
    assessment = assess_map(map_path, REFERENCE_RASTER=write_raster("reference.tif", reference))
    assert assessment.lower_bound == pytest.approx(0.596)
    assert assessment.upper_bound == pytest.approx(0.616)


@pytest.mark.parametrize(
    ("crs", "transform", "expected_hectares"),
    [
        ("EPSG:4326", rasterio.Affine(2, 0, -180, 0, -1, 90), 5.10065622e10),
        ("EPSG:3857", rasterio.Affine(10, 0, 0, 0, -10, 8_400_638), 180**2 / 100 * 0.25084),
        ("EPSG:2263", rasterio.Affine(10, 0, 1e6, 0, -10, 2e5), 180**2 / 100 * 0.3048**2),
    ],
    ids=["whole-ellipsoid", "mercator-60-north", "feet"],
)
def test_assess_mapped_area_is_ground_area(crs, transform, expected_hectares):
    map_path = write_raster("map.tif", np.ones((180, 180), "u1"), crs=crs, transform=transform)
    core.assess_accuracy(map_path, reference=map_path, table="table.csv")
    actual_hectares = float(read_csv_rows("table.csv")[0]["mapped_area_ha"])
    assert actual_hectares == pytest.approx(expected_hectares, rel=2e-4)


def test_assess_matches_names_and_excludes_training_and_nodata(farm):
    cube = farm.cube.copy()
    cube[:2, :2] = 0
    compute_class_map(write_raster("scene.tif", cube), TRAINING=farm.polygons_path)
    features = [(create_rectangle(0, 0, 12), " FOREST"), (create_rectangle(0, 12, 12), "apples")]
    reference_path = write_geojson("reference.geojson", features)
    assessment = assess_map("classes.tif", REFERENCE=reference_path, TRAINING=farm.polygons_path)
    assert assessment.accuracy == pytest.approx(124 / 252)
    for message in ("used for training: 32.", "NoData: 4.", "not on the map: apples."):
        assert message in assessment.log.warning_text
        assert message in assessment.report
    assert "without reference: grass, soil, water." in assessment.log.info_text
    assert "without reference: grass, soil, water." in assessment.report


def test_assess_named_reference_on_unnamed_map_fails(farm):
    assert_assessment_fails("no class names", farm.labels_path, REFERENCE=farm.polygons_path)


def test_assess_reference_equal_to_training_fails(farm, farm_map_path):
    assert_assessment_fails(
        "used for training",
        farm_map_path,
        TRAINING=farm.polygons_path,
        REFERENCE=farm.polygons_path,
    )


def test_assess_without_reference_fails(farm_map_path):
    assert_assessment_fails("REFERENCE or REFERENCE_RASTER", farm_map_path)


def test_assess_mismatched_vector_codes_matches_by_name(farm, farm_map_path):
    features = [
        (create_rectangle(row, column, 3), CLASS_NAMES[farm.ground_truth[row, column] - 1])
        for row in (0, 12)
        for column in (0, 12, 24)
    ]
    reference_path = Path(write_geojson("reference.geojson", features, field="name"))
    collection = json.loads(reference_path.read_text())
    for feature in collection["features"]:
        feature["properties"]["code"] = 4 - CLASS_NAMES.index(feature["properties"]["name"])
    reference_path.write_text(json.dumps(collection))
    assessment = assess_map(farm_map_path, REFERENCE=reference_path, CLASS_FIELD="code")
    assert assessment.accuracy == 1
    assert "water is 1 in the reference and 4 on the map" in assessment.log.warning_text


def test_assess_mismatched_raster_codes_warns(farm, farm_map_path):
    reference_path = write_raster("reference.tif", 5 - farm.ground_truth)
    assessment = assess_map(farm_map_path, REFERENCE_RASTER=reference_path)
    assert "would agree on 100%" in assessment.log.warning_text
    assert "No accuracy can be stated" in assessment.report


def test_assess_matching_raster_codes_does_not_warn(farm, farm_map_path):
    reference_path = write_raster("reference.tif", farm.ground_truth)
    assert "codes" not in assess_map(farm_map_path, REFERENCE_RASTER=reference_path).log.text


@pytest.fixture
def copied_map_path(farm_map_path):
    """Copy the class map without its sidecar files."""
    return shutil.copy(farm_map_path, "copy.tif")


def test_assess_reference_within_recorded_training_warns(farm, copied_map_path):
    assessment = assess_map(copied_map_path, REFERENCE=farm.polygons_path)
    assert "trained on all of this reference" in assessment.log.warning_text
    assert "not the map's accuracy" in assessment.report


def test_assess_polygons_exclude_recorded_training(copied_map_path):
    reference_path = write_geojson("reference.geojson", [(create_rectangle(0, 0, 12), "forest")])
    assessment = assess_map(copied_map_path, REFERENCE=reference_path)
    assert "trained on 16 of the 144" in assessment.log.info_text
    assert assessment.get_column("reference_pixels")[0] == 128


@pytest.mark.parametrize(
    ("exclude_training", "expected_message"),
    [(False, "They count"), (True, "outside its training")],
)
def test_assess_sample_of_trained_map_counts_every_point(
    farm, copied_map_path, exclude_training, expected_message
):
    training_path = farm.polygons_path if exclude_training else None
    points_path = write_labelled_farm_sample(farm, copied_map_path, TRAINING=training_path)
    assessment = assess_map(copied_map_path, REFERENCE=points_path)
    assert expected_message in assessment.log.info_text
    assert sum(assessment.get_column("reference_pixels")) == 300
    assert sum(assessment.get_column("estimated_area_ha")) == pytest.approx(28.8)


def test_assess_sample_reused_for_training_is_reported(farm, copied_map_path):
    points_path = write_labelled_farm_sample(farm, copied_map_path, TRAINING=farm.polygons_path)
    reused_features = [
        (create_point(*get_pixel(feature)), feature["class"])
        for feature in list(QgsVectorLayer(points_path).getFeatures())[:100]
    ]
    training_path = write_geojson("training.geojson", farm.training_features + reused_features)
    compute_class_map(farm.scene_path, TRAINING=training_path)
    assessment = assess_map("classes.tif", REFERENCE=points_path)
    assert "trained on 100 of the 300" in assessment.log.info_text


def test_excluded_features_are_counted_by_reason(farm):
    cube = farm.cube.copy()
    cube[:3, :3] = 0
    multipoint = {
        "type": "MultiPoint",
        "coordinates": [pixel_to_coordinates(*pixel) for pixel in ((-5, 0), (1, 1), (9, 9))],
    }
    features = [
        *farm.training_features,
        (create_rectangle(500, 0, 2), "soil"),
        (create_rectangle(0, 0, 2), "forest"),
        (create_rectangle(4, 4, 2), "water"),
        (create_rectangle(4.1, 16.1, 0.2), "water"),
        (multipoint, "forest"),
        (create_point(9, 9), "forest"),
    ]
    training_path = write_geojson("training.geojson", features)
    log = RecordingQgisFeedback()
    classes = compute_class_map(
        write_raster("scene.tif", cube), log, TRAINING=training_path, REPORT="report.html"
    )
    for message in EXCLUSION_MESSAGES:
        assert message.format(raster="scene") in log.warning_text
        assert message.format(raster="scene") in read_report()

    coded_features = [(geometry, CLASS_NAMES.index(name) + 1) for geometry, name in features]
    reference_path = write_geojson("reference.geojson", coded_features)
    assessment = assess_map(write_raster("map.tif", classes, nodata=0), REFERENCE=reference_path)
    for message in EXCLUSION_MESSAGES:
        assert message.format(raster="map") in assessment.log.warning_text
        assert message.format(raster="map") in assessment.report
