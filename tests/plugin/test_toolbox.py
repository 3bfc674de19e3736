"""Searching the Processing toolbox, and the order of the parameters in the dialogs."""

import pytest
from qgis.core import QgsApplication, QgsProcessingParameterDefinition
from qgis.gui import QgsProcessingToolboxProxyModel
from qgis.PyQt.QtCore import QModelIndex

from bandfold.core.tasks.registry import TASKS

ALGORITHM_NAMES = [spec.algorithm_id for spec in TASKS]
CLASSIFIERS = {"reduceandclassify", "classify"}
BAND_EMBEDDINGS = {"reduceandclassify", "embedbands"}
EXPECTED_ALGORITHMS_BY_TERM = {
    "PCA": BAND_EMBEDDINGS,
    "MNF": BAND_EMBEDDINGS,
    "ICA": BAND_EMBEDDINGS,
    "kernel PCA": BAND_EMBEDDINGS | {"embedpixels"},
    "Isomap": {"embedbands", "embedpixels"},
    "LLE": {"embedbands", "embedpixels"},
    "manifold learning": {"embedpixels"},
    "dimensionality reduction": BAND_EMBEDDINGS | {"embedpixels"},
    "leveling": BAND_EMBEDDINGS | {"explorebands"},
    "Hausdorff": BAND_EMBEDDINGS | {"explorebands"},
    "supervised": CLASSIFIERS,
    "unsupervised": CLASSIFIERS,
    "k-means": CLASSIFIERS,
    "clustering": CLASSIFIERS,
    "SVM": CLASSIFIERS,
    "random forest": CLASSIFIERS,
    "maximum likelihood": CLASSIFIERS,
    "spectral angle": CLASSIFIERS,
    "SAM": CLASSIFIERS,
    "spectral library": CLASSIFIERS | {"coverfractions"},
    "ROI": CLASSIFIERS,
    "active learning": CLASSIFIERS,
    "unmixing": {"coverfractions"},
    "regression": {"mapquantity"},
    "bad bands": {"explorebands"},
    "band selection": {"selectbands"},
    "stratified": {"samplepoints"},
    "confusion matrix": {"assessaccuracy"},
    "kappa": {"assessaccuracy"},
    "accuracy assessment": {"assessaccuracy", "samplepoints"},
    "cross-validation": {"comparemethods"},
    "sieve": {"finishmap"},
    "polygonize": {"finishmap"},
    "reclassify": {"finishmap"},
    "EMIT": {"openproduct"},
    "EnMAP": {"openproduct"},
}
# The bound on Bandfold's other matches, including its example models. It is not 0 because QGIS
# matches each word as a substring of the ID, the title, the group, the tags and the short
# description: "ICA" matches "classification", and "SAM" matches "sample".
MAX_UNEXPECTED_MATCH_COUNT = 2

EXPECTED_LEADING_PARAMETERS = {
    "reduceandclassify": "INPUT TRAINING CLASS_FIELD DISTANCE EMBEDDING CLASSIFIER",
    "classify": "INPUT TRAINING CLASS_FIELD CLASSIFIER CONTEXT",
    "coverfractions": "INPUT TRAINING CLASS_FIELD LIBRARY LIBRARY_FIELD METHOD",
    "mapquantity": "INPUT TRAINING VALUE_FIELD",
    "applymodel": "INPUT MODEL",
    "explorebands": "INPUT DISTANCE EMBEDDING",
    "selectbands": "INPUT TRAINING CLASS_FIELD COUNT METHOD",
    "embedbands": "INPUT DISTANCE EMBEDDING DIMENSIONS",
    "embedpixels": "INPUT TRAINING CLASS_FIELD EMBEDDING DIMENSIONS PROXIMITY",
    "spatialcontext": "INPUT STRENGTH",
    "comparemethods": "INPUT TRAINING CLASS_FIELD DISTANCES EMBEDDINGS",
    "samplepoints": "INPUT COUNT MINIMUM",
    "assessaccuracy": "INPUT REFERENCE CLASS_FIELD SAMPLING",
    "finishmap": "INPUT MERGE MIN_AREA",
    "openproduct": "INPUT MASK_CLOUDS",
}


@pytest.fixture(scope="module")
def toolbox():
    return QgsProcessingToolboxProxyModel(None, QgsApplication.processingRegistry())


def get_algorithm(name):
    return QgsApplication.processingRegistry().algorithmById(f"bandfold:{name}")


def iterate_visible_algorithms(toolbox, parent_index):
    for row in range(toolbox.rowCount(parent_index)):
        index = toolbox.index(row, 0, parent_index)
        algorithm = toolbox.toolboxModel().algorithmForIndex(toolbox.mapToSource(index))
        if algorithm is None:
            yield from iterate_visible_algorithms(toolbox, index)
        else:
            yield algorithm


def search_toolbox(toolbox, term):
    """Return the names of Bandfold's algorithms and example models that match `term`."""
    toolbox.setFilterString(term)
    algorithms = iterate_visible_algorithms(toolbox, QModelIndex())
    return {algorithm.name() for algorithm in algorithms if algorithm.provider().id() == "bandfold"}


def list_input_parameters(algorithm_name, *, is_advanced):
    """Return the parameter names of a dialog's main section or its Advanced section, in order."""
    advanced_flag = QgsProcessingParameterDefinition.Flag.FlagAdvanced
    return [
        definition.name()
        for definition in get_algorithm(algorithm_name).parameterDefinitions()
        if not definition.isDestination()
        and bool(definition.flags() & advanced_flag) == is_advanced
    ]


@pytest.mark.parametrize("term", EXPECTED_ALGORITHMS_BY_TERM)
def test_search_finds_expected_algorithms_and_few_others(toolbox, term):
    expected_names = EXPECTED_ALGORITHMS_BY_TERM[term]
    actual_names = search_toolbox(toolbox, term)
    assert expected_names <= actual_names
    assert len(actual_names - expected_names) <= MAX_UNEXPECTED_MATCH_COUNT


def test_tags_are_specific_to_each_algorithm():
    tag_sets = [frozenset(get_algorithm(name).tags()) for name in ALGORITHM_NAMES]
    assert all(tag_sets)
    assert len(set(tag_sets)) == len(tag_sets)
    assert not frozenset.intersection(*tag_sets)


@pytest.mark.parametrize("algorithm_name", EXPECTED_LEADING_PARAMETERS)
def test_dialog_starts_with_primary_inputs_and_method(algorithm_name):
    expected_names = EXPECTED_LEADING_PARAMETERS[algorithm_name].split()
    actual_names = list_input_parameters(algorithm_name, is_advanced=False)
    assert actual_names[: len(expected_names)] == expected_names


@pytest.mark.parametrize("algorithm_name", sorted(CLASSIFIERS))
def test_classification_dialog_ends_with_other_inputs(algorithm_name):
    expected_names = ["MORE_TRAINING", "LIBRARY", "LIBRARY_FIELD", "EXTRA", "MORE_SCENES"]
    actual_names = list_input_parameters(algorithm_name, is_advanced=False)
    assert actual_names[-len(expected_names) :] == expected_names


def test_advanced_parameters_start_with_data_and_end_with_execution():
    data_names = ["TRAINING_RASTER", "MASK", "REACHABLE", "ZERO_IS_CLASS", "BANDS", "SKIP"]
    execution_names = ["SEED", "CODEC", "SCHEDULER"]
    actual_names = list_input_parameters("reduceandclassify", is_advanced=True)
    assert actual_names[: len(data_names)] == data_names
    assert actual_names[-len(execution_names) :] == execution_names
