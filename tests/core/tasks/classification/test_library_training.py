"""Training on a spectral library, in `tasks.classification.library_training`."""

import numpy as np
import pytest

from bandfold import core
from bandfold.core.parameters.choices import Classifier

from helpers import (
    CLASS_NAMES,
    RecordingFeedback,
    compute_indian_pines_accuracy,
    load_small_indian_pines,
    read_csv_rows,
    write_geojson,
)
from spectral_libraries import SPECTRA, WAVELENGTHS, write_row_csv


def write_pixel_library(farm, pixel_mask):
    class_names = [CLASS_NAMES[value - 1] for value in farm.ground_truth[pixel_mask]]
    spectra = farm.cube[pixel_mask] / 10_000
    return write_row_csv("library.csv", spectra, farm.wavelengths, class_names)


@pytest.mark.parametrize("classifier", Classifier, ids=lambda classifier: classifier.key)
def test_library_without_training_gives_map_but_no_accuracy(farm, classifier):
    pixel_mask = np.zeros(farm.ground_truth.shape, bool)
    pixel_mask[5::12, 5::6] = True
    log = RecordingFeedback()
    result = core.classify(
        farm.scene_path,
        library=write_pixel_library(farm, pixel_mask),
        classifier=classifier.key,
        report="report.html",
        feedback=log,
    )
    assert np.mean(result["classes"] == farm.ground_truth) > 0.95
    assert "cannot be estimated" in log.info_text


def test_library_classes_are_appended_to_single_training_class(farm):
    soil_features = [feature for feature in farm.training_features if feature[1] == "soil"]
    pixel_mask = np.zeros(farm.ground_truth.shape, bool)
    pixel_mask[5::12, 5::12] = True
    result = core.reduce_and_classify(
        farm.scene_path,
        training=write_geojson("soil.geojson", soil_features),
        library=write_pixel_library(farm, pixel_mask),
        report="report.html",
        table="table.csv",
        places="points.gpkg",
    )
    names_by_value = {int(row["value"]): row["class"] for row in read_csv_rows("table.csv")}
    assert names_by_value == {1: "soil", 2: "forest", 3: "grass", 4: "water"}
    actual = np.array(["", *names_by_value.values()])[result["classes"]]
    expected = np.array(["", *CLASS_NAMES])[farm.ground_truth]
    assert np.mean(actual == expected) > 0.95


def evaluate_miscalibrated_library(gain_error):
    """Return the accuracy on Indian Pines, with a relative `gain_error` that varies by band."""
    cube, _, labels = load_small_indian_pines()
    spectra = cube[labels > 0] * (1 + gain_error * np.sin(np.linspace(0, 9, 50)))
    wavelengths = 400 + 40 * np.arange(50)
    library_path = write_row_csv("library.csv", spectra, wavelengths, labels[labels > 0])
    result = core.reduce_and_classify(cube, library=library_path, distance="euclidean")
    return compute_indian_pines_accuracy(result["classes"])


def test_library_training_tolerates_small_calibration_error():
    min_accuracy = evaluate_miscalibrated_library(gain_error=0) - 0.04
    assert min_accuracy > 0.6
    assert evaluate_miscalibrated_library(gain_error=0.03) > min_accuracy


def test_library_with_spatial_pixel_embedding_raises(farm):
    library_path = write_pixel_library(farm, farm.training_labels > 0)
    with pytest.raises(core.BandfoldError, match="have no position"):
        core.reduce_and_classify(
            farm.scene_path, library=library_path, embed="spatial-pixels", gain=1, landmarks=50
        )


def test_library_training_assigns_mixed_pixel_to_dominant_class():
    rng = np.random.default_rng(0)
    dark_spectrum = SPECTRA[3]
    bright_spectrum = SPECTRA[0]
    bright_fraction = rng.random((40, 40, 1))
    cube = bright_fraction * bright_spectrum + (1 - bright_fraction) * dark_spectrum
    cube += rng.normal(0, 0.001, cube.shape)
    spectra = np.repeat([dark_spectrum, bright_spectrum], 6, axis=0) * rng.normal(1, 0.02, (12, 1))
    library_path = write_row_csv("library.csv", spectra, WAVELENGTHS, [1] * 6 + [2] * 6)
    class_map = core.classify(cube.astype("f4"), library=library_path)["classes"]
    assert np.mean((class_map == 2) == (bright_fraction[..., 0] > 0.5)) > 0.9
