"""The `mapquantity` and `coverfractions` algorithms, and the example model that chains them."""

from pathlib import Path

import numpy as np
import processing
import pytest
from qgis.core import QgsApplication, QgsProject

from helpers import CLASS_NAMES, assert_allclose_scaled, read_raster, write_envi, write_geojson
from processing_helpers import RecordingQgisFeedback, assert_algorithm_fails, run_algorithm
from spectral_libraries import write_row_csv

TEMPORARY_OUTPUT = "TEMPORARY_OUTPUT"
VALUE_STEP = 2.5  # the difference in the measured value between consecutive classes


def run_and_load_results(algorithm, **parameters):
    return processing.runAndLoadResults(
        f"bandfold:{algorithm}", parameters, feedback=RecordingQgisFeedback()
    )


def get_project_renderers():
    return [layer.renderer() for layer in QgsProject.instance().mapLayers().values()]


def compute_class_means(farm):
    return [farm.cube[farm.ground_truth == value].mean(axis=0) for value in (1, 2, 3, 4)]


def assert_largest_fraction_matches_class(fractions_path, ground_truth):
    assert (read_raster(fractions_path).argmax(axis=2) + 1 == ground_truth).all()


def assert_prediction_matches_values(prediction_path, ground_truth):
    expected = VALUE_STEP * (ground_truth - 1)
    assert np.abs(read_raster(prediction_path) - expected).mean() < 0.5


@pytest.fixture
def unmixing_inputs(farm):
    reflectances = [mean / 10_000 for mean in compute_class_means(farm)]
    return {
        "INPUT": write_envi("scene.bsq", farm.cube, wavelengths=farm.wavelengths),
        "LIBRARY": write_row_csv("library.csv", reflectances, farm.wavelengths, CLASS_NAMES),
    }


@pytest.fixture
def regression_inputs(farm):
    plots = [
        (geometry, VALUE_STEP * CLASS_NAMES.index(name))
        for geometry, name in farm.training_features
    ]
    return {
        "INPUT": farm.scene_path,
        "TRAINING": write_geojson("plots.geojson", plots, field="lai"),
    }


@pytest.fixture
def regression_results(regression_inputs):
    """Run `mapquantity`, load its rasters into the project, and return its results."""
    return run_and_load_results(
        "mapquantity",
        **regression_inputs,
        VALUE_FIELD="lai",
        QUANTITY=TEMPORARY_OUTPUT,
        UNCERTAINTY=TEMPORARY_OUTPUT,
        MODEL=str(Path("model.bandfold").absolute()),
        REPORT=str(Path("report.html").absolute()),
    )


def test_cover_fractions_library_loads_colour_composite(farm, unmixing_inputs):
    results = run_and_load_results(
        "coverfractions",
        **unmixing_inputs,
        CLASS_FIELD="Class",
        METHOD=1,
        FRACTIONS=TEMPORARY_OUTPUT,
    )
    assert_largest_fraction_matches_class(results["FRACTIONS"], farm.ground_truth)
    (renderer,) = get_project_renderers()
    assert renderer.type() == "multibandcolor"
    assert renderer.redContrastEnhancement().maximumValue() == 1


def test_cover_fractions_unknown_library_field_fails(unmixing_inputs):
    assert_algorithm_fails(
        "coverfractions",
        "set LIBRARY_FIELD",
        **unmixing_inputs,
        LIBRARY_FIELD="x",
        FRACTIONS="fractions.tif",
    )


def test_map_quantity_predicts_and_reports_value_field(farm, regression_results):
    assert_prediction_matches_values(regression_results["QUANTITY"], farm.ground_truth)
    assert regression_results["R2"] > 0.95
    assert regression_results["RMSE"] < 0.5
    assert "VALUE_FIELD=lai" in Path("report.html").read_text("utf-8")


def test_map_quantity_outputs_load_with_colour_ramps(regression_results):
    renderers = get_project_renderers()
    assert [renderer.type() for renderer in renderers] == ["singlebandpseudocolor"] * 2
    assert 7 < max(renderer.classificationMax() for renderer in renderers) <= 7.5


def test_map_quantity_saved_model_reproduces_uncertainty(farm, regression_results):
    results = run_algorithm(
        "applymodel",
        INPUT=farm.scene_path,
        MODEL=Path("model.bandfold").absolute(),
        CLASSES=TEMPORARY_OUTPUT,
        QUANTITY=TEMPORARY_OUTPUT,
        UNCERTAINTY=TEMPORARY_OUTPUT,
    )
    assert set(results) == {"QUANTITY", "UNCERTAINTY"}
    expected = read_raster(regression_results["UNCERTAINTY"])
    assert_allclose_scaled(read_raster(results["UNCERTAINTY"]), expected)


def test_map_quantity_without_training_fails(farm):
    assert_algorithm_fails(
        "mapquantity", "No measurements", INPUT=farm.scene_path, QUANTITY="quantity.tif"
    )


def test_classify_continuous_labels_suggests_regression(regression_inputs):
    assert_algorithm_fails("classify", "use Regression", **regression_inputs, CLASSES="classes.tif")


def test_example_model_unmixes_then_predicts(farm, regression_inputs):
    algorithms = QgsApplication.processingRegistry().providerById("bandfold").algorithms()
    models_by_name = {algorithm.name(): algorithm for algorithm in algorithms}
    model = models_by_name["Cover fractions, then a quantity"]
    output_names = {
        output.description(): output.name() for output in model.destinationParameterDefinitions()
    }
    class_means = compute_class_means(farm)
    library_path = write_row_csv("library.csv", class_means, farm.wavelengths, CLASS_NAMES)
    results = run_algorithm(
        model.id(),
        **regression_inputs,
        LIBRARY=Path(library_path).absolute(),
        VALUE_FIELD="lai",
        **dict.fromkeys(output_names.values(), TEMPORARY_OUTPUT),
    )
    assert_largest_fraction_matches_class(results[output_names["Fractions"]], farm.ground_truth)
    assert_prediction_matches_values(results[output_names["Quantity"]], farm.ground_truth)
