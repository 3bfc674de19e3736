"""The classifiers' outputs: confidence, probabilities, accuracy estimates and query points."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from qgis.core import QgsVectorLayer, edit
from sklearn.metrics import adjusted_rand_score

from bandfold.core.parameters.choices import Classifier

from helpers import (
    CLASS_NAMES,
    CRS,
    TRANSFORM,
    create_rectangle,
    create_synthetic_scene,
    read_raster,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    compute_confidence,
    run_algorithm,
)

UNCLASSIFIED_VALUE = 254


@pytest.fixture(scope="module", params=Classifier, ids=lambda classifier: classifier.key)
def classifier(request):
    return request.param


def test_outliers_have_low_confidence_and_are_unclassified(farm, classifier):
    cube = farm.cube.copy()
    cube[9:15, 9:15] = np.random.default_rng(0).normal(9000, 60, (6, 6, 24))
    scene_path = write_raster("cloudy.tif", cube)
    parameters = {"TRAINING": farm.polygons_path, "CLASSIFIER": classifier.position}
    confidence = compute_confidence(scene_path, **parameters)
    assert confidence[9:15, 9:15].max() < 0.02
    assert confidence[24:].mean() > 0.9
    class_map = compute_class_map(scene_path, MIN_CONFIDENCE=0.3, **parameters)
    assert ((class_map == UNCLASSIFIED_VALUE) == (confidence < 0.3)).all()


@pytest.mark.parametrize(
    ("field_size", "noise_std", "shuffle", "message"),
    [(12, 1500, False, "spatial context"), (1, 500, True, "the spectra alone")],
    ids=["noisy fields", "shuffled pixels"],
)
def test_automatic_context_follows_spatial_correlation(field_size, noise_std, shuffle, message):
    cube, ground_truth = create_synthetic_scene(field_size=field_size, noise_std=noise_std)
    order = np.random.default_rng(0).permutation(ground_truth.size).reshape(ground_truth.shape)
    if shuffle:
        cube = cube.reshape(-1, 24)[order]
        ground_truth = ground_truth.ravel()[order]
    labels_path = write_raster("labels.tif", np.where(order % 12 == 0, ground_truth, 0))
    log = RecordingQgisFeedback()
    class_map = compute_class_map(write_raster("scene.tif", cube), log, TRAINING_RASTER=labels_path)
    assert message in log.info_text
    assert np.mean(class_map == ground_truth) > 0.9


def test_accuracy_log_names_class_with_single_region(farm):
    labels = farm.training_labels.copy()
    labels[12:][labels[12:] == 2] = 0
    log = RecordingQgisFeedback()
    compute_class_map(farm.scene_path, log, TRAINING_RASTER=write_raster("labels.tif", labels))
    warning = "single training region: Class 2. Digitise at least two more polygons"
    assert warning in log.warning_text
    assert "is 100.0% in spatial cross-validation" in log.info_text
    assert re.search(
        r"The estimated overall accuracy is 9\d%, and likely between \d+% and", log.info_text
    )


@pytest.mark.parametrize(
    ("labelled_window", "log_attribute", "message"),
    [
        (np.s_[4:8, :48], "warning_text", "the accuracy estimate is unreliable"),
        (np.s_[5:6, 5:48:12], "info_text", "cannot be estimated"),
    ],
    ids=["one region per class", "one pixel per class"],
)
def test_minimal_training_data_classifies_with_caveat(
    farm, classifier, labelled_window, log_attribute, message
):
    labels = np.zeros_like(farm.training_labels)
    labels[labelled_window] = farm.training_labels[labelled_window]
    log = RecordingQgisFeedback()
    class_map = compute_class_map(
        farm.scene_path,
        log,
        TRAINING_RASTER=write_raster("labels.tif", labels),
        CLASSIFIER=classifier.position,
        REPORT="report.html",
    )
    assert np.mean(class_map == farm.ground_truth) > 0.35
    assert message in getattr(log, log_attribute)


@pytest.mark.parametrize("context", [0, 2], ids=["automatic", "on"])
def test_clustering_recovers_classes(context):
    cube, ground_truth = create_synthetic_scene(96, 96, field_size=48)
    result = run_algorithm(
        "classify",
        INPUT=write_raster("scene.tif", cube),
        CLUSTERS=4,
        CONTEXT=context,
        CLASSES="classes.tif",
        CONFIDENCE="confidence.tif",
    )
    assert adjusted_rand_score(ground_truth.ravel(), read_raster("classes.tif").ravel()) > 0.97
    assert 0.5 < read_raster("confidence.tif").mean() <= 1
    assert "ACCURACY" not in result


@pytest.fixture(scope="module")
def noisy_run_paths(farm, classifier, tmp_path_factory):
    """The input and output paths of a run on a noisy scene, by parameter name."""
    directory = tmp_path_factory.mktemp("noisy_run")
    cube, _ = create_synthetic_scene(noise_std=900)
    paths = {
        "INPUT": write_raster(directory / "noisy.tif", cube),
        "CLASSES": directory / "classes.tif",
        "CONFIDENCE": directory / "confidence.tif",
        "PROBABILITIES": directory / "probabilities.tif",
        "MODEL": directory / "model.bandfold",
    }
    run_algorithm(
        "reduceandclassify", TRAINING=farm.polygons_path, CLASSIFIER=classifier.position, **paths
    )
    return paths


@pytest.fixture
def probabilities(noisy_run_paths):
    return read_raster(noisy_run_paths["PROBABILITIES"])


def test_probability_bands_have_class_names(noisy_run_paths):
    with rasterio.open(noisy_run_paths["PROBABILITIES"]) as output:
        assert output.descriptions == CLASS_NAMES


def test_probabilities_are_normalised(probabilities):
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
    assert probabilities.min() >= 0


def test_probabilities_agree_with_class_map_and_confidence(noisy_run_paths, probabilities):
    assert (probabilities.argmax(axis=2) + 1 == read_raster(noisy_run_paths["CLASSES"])).all()
    assert (probabilities.max(axis=2) >= read_raster(noisy_run_paths["CONFIDENCE"]) - 1e-6).all()


def test_probabilities_are_calibrated(farm, noisy_run_paths, probabilities):
    accuracy = np.mean(read_raster(noisy_run_paths["CLASSES"]) == farm.ground_truth)
    assert abs(probabilities.max(axis=2).mean() - accuracy) < 0.1


def test_saved_model_reproduces_probabilities(noisy_run_paths, probabilities):
    run_algorithm(
        "applymodel",
        INPUT=noisy_run_paths["INPUT"],
        MODEL=noisy_run_paths["MODEL"],
        PROBABILITIES="applied.tif",
    )
    np.testing.assert_allclose(read_raster("applied.tif"), probabilities, atol=0.02)


def test_active_learning_round_trip_improves_accuracy(farm):
    training_path = write_geojson("initial.geojson", farm.training_features[:3], field="cover")
    candidate_area_path = write_geojson("area.geojson", [(create_rectangle(0, 0, 24, 60), 1)])
    parameters = {"TRAINING": training_path, "CLASS_FIELD": "cover"}
    initial_map = compute_class_map(
        farm.scene_path, PLACES="queries.gpkg", COUNT=8, REACHABLE=candidate_area_path, **parameters
    )
    assert np.mean(initial_map == farm.ground_truth) < 0.8

    query_layer = QgsVectorLayer("queries.gpkg", "queries")
    class_field_index = query_layer.fields().indexOf("class")
    assert query_layer.crs().authid() == CRS
    assert query_layer.featureCount() == 8
    assert query_layer.labelsEnabled()
    assert query_layer.editorWidgetSetup(class_field_index).config() == {"Editable": True}
    with edit(query_layer):
        for feature in query_layer.getFeatures():
            column, row = map(int, ~TRANSFORM * tuple(feature.geometry().asPoint()))
            assert row < 24
            class_name = CLASS_NAMES[farm.ground_truth[row, column] - 1]
            query_layer.changeAttributeValue(feature.id(), class_field_index, class_name)

    retrained_map = compute_class_map(
        farm.scene_path, MORE_TRAINING=[training_path, query_layer], REPORT="r.html", **parameters
    )
    assert np.mean(retrained_map == farm.ground_truth) > 0.95
    assert "MORE_TRAINING=" in Path("r.html").read_text("utf-8")

    # Labelled query points must not be overwritten.
    assert_algorithm_fails(
        "classify", "has answers", INPUT=farm.scene_path, CLASSES="c.tif", PLACES="queries.gpkg"
    )
