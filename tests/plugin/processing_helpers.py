"""Helpers that run algorithms through QGIS Processing."""

from pathlib import Path

import processing
import pytest
from qgis.core import QgsProcessingException, QgsProcessingFeedback

from helpers import RecordedLog, read_raster, snapshot_directory


class RecordingQgisFeedback(QgsProcessingFeedback, RecordedLog):
    """Records the log and the progress values of a Processing algorithm."""

    def __init__(self):
        super().__init__(False)
        self.messages = []
        self.progress_values = []
        self.progressChanged.connect(self.progress_values.append)

    def pushInfo(self, text):
        self.record_info(text)
        self.messages.append(text)

    def pushWarning(self, text):
        self.record_warning(text)
        self.messages.append(text)

    def reportError(self, text, fatal=False):
        self.record_warning(text)
        self.messages.append(text)


def run_algorithm(algorithm, log=None, **parameters):
    """Run `algorithm` and return its results. An id without a provider refers to Bandfold's."""
    algorithm_id = algorithm if ":" in algorithm else f"bandfold:{algorithm}"
    qgis_parameters = {
        name: str(value) if isinstance(value, Path) else value for name, value in parameters.items()
    }
    return processing.run(algorithm_id, qgis_parameters, feedback=log or RecordingQgisFeedback())


def compute_features(scene, log=None, **parameters):
    """Run `embedbands` on `scene`, and return the array that it writes to features.tif."""
    results = run_algorithm("embedbands", log, INPUT=scene, FEATURES="features.tif", **parameters)
    return read_raster(results["FEATURES"])


def compute_class_map(scene, log=None, **parameters):
    """Run `reduceandclassify` on `scene`, and return the array that it writes to classes.tif."""
    results = run_algorithm(
        "reduceandclassify", log, INPUT=scene, CLASSES="classes.tif", **parameters
    )
    return read_raster(results["CLASSES"])


def compute_confidence(scene, log=None, **parameters):
    """Run `reduceandclassify` on `scene`, and return the array that it writes to confidence.tif."""
    compute_class_map(scene, log, CONFIDENCE="confidence.tif", **parameters)
    return read_raster("confidence.tif")


def assert_algorithm_fails(algorithm, cause, **parameters):
    """Assert that `algorithm` fails with `cause` in its error or log, and without a traceback.

    The working directory must be unchanged afterwards.
    """
    expected_snapshot = snapshot_directory()
    log = RecordingQgisFeedback()
    with pytest.raises(QgsProcessingException) as exception_info:
        run_algorithm(algorithm, log, **parameters)
    message = "\n".join([str(exception_info.value), *log.messages])
    assert cause in message
    assert "Traceback" not in message
    assert snapshot_directory() == expected_snapshot
