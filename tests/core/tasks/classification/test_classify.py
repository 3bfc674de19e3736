"""The task `classify` states no accuracy and no scene coverage that its inputs cannot support."""

from pathlib import Path

import numpy as np
import pytest

from bandfold import core
from bandfold.core.cli import main
from bandfold.core.parameters.choices import Classifier

from helpers import RecordingFeedback, create_synthetic_scene, write_raster
from spectral_libraries import write_row_csv

CUBE, GROUND_TRUTH = create_synthetic_scene(96, 120, noise_std=600)


def write_class_mean_library():
    class_values = range(1, 5)
    spectra = [CUBE[value == GROUND_TRUTH].mean(axis=0) for value in class_values]
    return write_row_csv("library.csv", spectra, 500 + 10 * np.arange(24), class_values)


def test_classify_one_spectrum_per_class_gives_no_accuracy():
    log = RecordingFeedback()
    result = core.classify(
        CUBE,
        library=write_class_mean_library(),
        classifier="spectral-angle",
        report="report.html",
        feedback=log,
    )
    assert result["accuracy"] is None
    assert result["accuracy_low"] is None
    assert result["accuracy_high"] is None
    assert "cannot be estimated" in log.info_text
    assert "The estimated overall accuracy" not in log.text
    report = Path("report.html").read_text("utf-8")
    assert "cannot be estimated" in report
    assert "The estimated overall accuracy" not in report


def test_classify_command_without_estimate_prints_no_accuracy(capsys):
    arguments = ["--library", write_class_mean_library(), "--classes", "c.tif"]
    assert main(["classify", write_raster("scene.tif", CUBE), *arguments]) == 0
    assert "accuracy:" not in capsys.readouterr().out


@pytest.mark.parametrize("classifier", list(Classifier)[1:])
def test_classify_one_pixel_per_class_gives_confidence_without_accuracy(classifier):
    labels = np.zeros_like(GROUND_TRUTH)
    labels[5, 5:48:12] = GROUND_TRUTH[5, 5:48:12]
    result = core.classify(CUBE, training=labels, classifier=classifier, context="off")
    is_correct = result["classes"] == GROUND_TRUTH
    confidence = result["confidence"]
    assert confidence[is_correct].mean() > confidence[~is_correct].mean() + 0.02
    assert result["accuracy"] is None


def test_classify_hidden_scene_is_logged_with_its_directory():
    Path("june").mkdir()
    Path("july").mkdir()
    june_path = write_raster("june/cube.tif", CUBE[:, :119])
    july_path = write_raster("july/cube.tif", CUBE)
    log = RecordingFeedback()
    core.classify(june_path, more_scenes=[july_path], classes="c.tif", feedback=log)
    assert "About 99% of july/cube.tif is hidden" in log.warning_text
    assert "shows 1 of the 2 scenes" in log.info_text
    assert "mapped as one" not in log.text
