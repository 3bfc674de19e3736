"""The Processing provider: its algorithm definitions, the modeler and qgis_process."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import processing
import pytest
import rasterio
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QTranslator

from bandfold.core.parameters.choices import Classifier
from tools import ROOT, headless

from helpers import create_rectangle, read_raster, snapshot_directory, write_geojson
from processing_helpers import RecordingQgisFeedback, compute_class_map, run_algorithm

EXAMPLE_MODEL_GROUP = "Example models"
ALGORITHM_NAMES = [
    "applymodel",
    "assessaccuracy",
    "classify",
    "comparemethods",
    "coverfractions",
    "embedbands",
    "embedpixels",
    "explorebands",
    "finishmap",
    "loadsample",
    "mapquantity",
    "openproduct",
    "reduceandclassify",
    "samplepoints",
    "selectbands",
    "spatialcontext",
]
# Scripts pass the index of a choice, so new choices may only be appended.
CHOICE_LABELS = {
    "DISTANCE": (
        "Principal leveling|Total leveling|Hausdorff|Euclidean|Manhattan|Kullback–Leibler|"
        "Bhattacharyya|Chi-squared|Multi-scale Hausdorff (sum)|Multi-scale Hausdorff (max)"
    ),
    "EMBEDDING": "Kernel PCA|Isomap|MDS|Laplacian eigenmaps|LLE|Diffusion maps|PCA|MNF",
    "EMBED": "Bands|Pixels|Pixels with spatial proximity",
    "CLASSIFIER": "Automatic|Support vector machine|Nearest neighbour|Random forest",
    "CONTEXT": "Automatic|Off|On",
    "SCALING": "Per band|Shared",
}


def get_provider():
    return QgsApplication.processingRegistry().providerById("bandfold")


def get_builtin_algorithms():
    return [item for item in get_provider().algorithms() if item.group() != EXAMPLE_MODEL_GROUP]


def get_example_models():
    return [item for item in get_provider().algorithms() if item.group() == EXAMPLE_MODEL_GROUP]


def read_settings_tag(path):
    with rasterio.open(path) as dataset:
        return json.loads(dataset.tags()["BANDFOLD_SETTINGS"])


def create_child_algorithm(name, **parameter_sources):
    child = QgsProcessingModelChildAlgorithm(f"bandfold:{name}")
    child.setChildId(name)
    for parameter_name, source in parameter_sources.items():
        child.addParameterSources(parameter_name, [source])
    return child


def test_provider_algorithm_names():
    assert {algorithm.name() for algorithm in get_builtin_algorithms()} == set(ALGORITHM_NAMES)


def test_provider_group_names():
    groups = sorted({algorithm.group() for algorithm in get_builtin_algorithms()})
    assert groups == ["1. Open", "2. Explore", "3. Map", "4. Validate", "5. Post-process"]


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_algorithm_has_icon_and_help(name):
    algorithm = get_provider().algorithm(name)
    assert Path(algorithm.svgIconPath()).is_file()
    assert len(algorithm.shortHelpString()) > 200
    assert all(parameter.help() for parameter in algorithm.parameterDefinitions())


@pytest.mark.parametrize("parameter_name", CHOICE_LABELS)
def test_choice_order_and_default_are_stable(parameter_name):
    parameter = get_provider().algorithm("reduceandclassify").parameterDefinition(parameter_name)
    assert "|".join(parameter.options()).startswith(CHOICE_LABELS[parameter_name])
    assert parameter.defaultValue() == 0


def test_dialog_texts_use_qt_translator():
    class UppercaseTranslator(QTranslator):
        def isEmpty(self):
            return False

        def translate(self, context, text, *args):
            return text.upper() if context == "Bandfold" else None

    translator = UppercaseTranslator()
    QgsApplication.installTranslator(translator)
    try:
        algorithm = get_provider().algorithm("classify").create()
        parameter = algorithm.parameterDefinition("CLASSIFIER")
        texts = [algorithm.displayName(), algorithm.group(), algorithm.shortHelpString()]
        texts += [parameter.description(), parameter.help(), *parameter.options()]
    finally:
        QgsApplication.removeTranslator(translator)
    assert all(text.isupper() for text in texts)


def test_modeler_chains_algorithms_through_temporary_outputs(farm):
    source_type = QgsProcessingModelChildParameterSource
    embedding_child = create_child_algorithm(
        "embedbands",
        INPUT=source_type.fromStaticValue(farm.scene_path),
        DISTANCE=source_type.fromStaticValue(2),
        DIMENSIONS=source_type.fromStaticValue(6),
    )
    classification_child = create_child_algorithm(
        "classify",
        INPUT=source_type.fromChildOutput("embedbands", "FEATURES"),
        TRAINING=source_type.fromStaticValue(farm.polygons_path),
        CLASSIFIER=source_type.fromStaticValue(Classifier.SVM.position),
    )
    output = QgsProcessingModelOutput("result", "result")
    output.setChildOutputName("CLASSES")
    classification_child.setModelOutputs({"result": output})
    model = QgsProcessingModelAlgorithm("chain", "tests")
    model.addChildAlgorithm(embedding_child)
    model.addChildAlgorithm(classification_child)
    model.updateDestinationParameters()
    (output_name,) = (parameter.name() for parameter in model.destinationParameterDefinitions())

    output_path = processing.run(model, {output_name: "TEMPORARY_OUTPUT"})[output_name]

    assert (read_raster(output_path) == farm.ground_truth).all()
    assert read_settings_tag(output_path)["classifier"] == 1


def test_provider_lists_all_example_models():
    model_paths = list((ROOT / "models").glob("*.model3"))
    assert len(get_example_models()) == len(model_paths) >= 3


def test_example_models_classify_scene(farm):
    reference_path = write_geojson(
        "reference.geojson",
        [(create_rectangle(0, 0, 12), "forest"), (create_rectangle(0, 12, 12), "grass")],
    )
    for model in get_example_models():
        output_names = {
            parameter.description(): parameter.name()
            for parameter in model.destinationParameterDefinitions()
        }
        if "Map" not in output_names:  # not a classification model; tested with its algorithms
            continue
        result = run_algorithm(
            model.id(),
            INPUT=farm.scene_path,
            TRAINING=farm.polygons_path,
            CLASS_FIELD="class",
            REFERENCE=reference_path,
            **dict.fromkeys(output_names.values(), "TEMPORARY_OUTPUT"),
        )
        assert np.mean(read_raster(result[output_names["Map"]]) == farm.ground_truth) > 0.99
        if "Assessment" in output_names:
            report = Path(result[output_names["Assessment"]]).read_text("utf-8")
            assert "100.0% of the 256 reference pixels" in report


def test_qgis_process_writes_only_requested_outputs(farm):
    input_snapshot = snapshot_directory(farm.directory)
    result = headless.run_qgis_process(
        os.environ,
        "reduceandclassify",
        INPUT=farm.scene_path,
        TRAINING=farm.polygons_path,
        BANDS=[1, 5, 9, 20],
        CLASSES="c.tif",
    )
    assert set(result) == {"ACCURACY", "ACCURACY_LOW", "ACCURACY_HIGH", "CLASSES"}
    assert result["CLASSES"] == "c.tif"
    assert snapshot_directory(farm.directory) == input_snapshot
    assert sorted(os.listdir()) == ["c.qml", "c.tif", "c.tif.aux.xml"]
    assert read_settings_tag("c.tif")["bands"] == [1, 5, 9, 20]


def test_qgis_process_reports_error_without_traceback(farm):
    with pytest.raises(RuntimeError, match="at least two") as error:
        headless.run_qgis_process(
            os.environ, "embedbands", INPUT=farm.labels_path, FEATURES="f.tif"
        )
    assert "Traceback" not in str(error.value)


def test_concurrent_runs_succeed_and_restore_gdal_cache_size(farm):
    def classify_scene(output_path):
        algorithm = get_provider().algorithm("reduceandclassify").create()
        context = QgsProcessingContext()
        parameters = {
            "INPUT": farm.scene_path,
            "TRAINING": farm.polygons_path,
            "CLASSES": output_path,
        }
        _, succeeded = algorithm.run(parameters, context, RecordingQgisFeedback())
        return succeeded

    cache_size = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(classify_scene, ["a.tif", "b.tif"]))
    assert (read_raster("a.tif") == farm.ground_truth).all()
    assert (read_raster("b.tif") == farm.ground_truth).all()
    assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == cache_size


def test_load_sample_outputs_are_styled_and_classifiable():
    sample = run_algorithm("loadsample", SCENE="TEMPORARY_OUTPUT", TRAINING="TEMPORARY_OUTPUT")
    assert QgsRasterLayer(sample["SCENE"]).renderer().redBand() == 50
    class_map = compute_class_map(sample["SCENE"], TRAINING=sample["TRAINING"], DISTANCE=3)
    assert len(np.unique(class_map)) == 16
