"""The `selectbands` algorithm, and the example model that starts with it."""

from pathlib import Path

import numpy as np
from qgis.core import QgsApplication, QgsVectorLayer

from helpers import read_raster
from processing_helpers import RecordingQgisFeedback, run_algorithm


def test_select_bands_without_file_output_returns_band_list(farm):
    results = run_algorithm("selectbands", INPUT=farm.scene_path, COUNT=3)
    assert len(results["SELECTED"].split(", ")) == 3


def test_example_model_classifies_selected_bands(farm):
    algorithms = QgsApplication.processingRegistry().providerById("bandfold").algorithms()
    model = next(
        algorithm for algorithm in algorithms if algorithm.name().startswith("Select bands,")
    )
    output_names = {
        output.description(): output.name() for output in model.destinationParameterDefinitions()
    }
    Path("merge.csv").write_text("grass,forest\n")
    log = RecordingQgisFeedback()
    results = run_algorithm(
        model.id(),
        log,
        INPUT=farm.scene_path,
        TRAINING=farm.polygons_path,
        CLASS_FIELD="class",
        MERGE=Path("merge.csv").absolute(),
        **dict.fromkeys(output_names.values(), "TEMPORARY_OUTPUT"),
    )
    assert "Using 15 of 24 bands" in log.info_text
    expected_classes = np.array([0, 1, 1, 3, 4])[farm.ground_truth]
    assert np.mean(read_raster(results[output_names["Map"]]) == expected_classes) > 0.99
    layer = QgsVectorLayer(results[output_names["Polygons"]])
    assert {feature["class"] for feature in layer.getFeatures()} == {"forest", "soil", "water"}
