"""The public functions in `core.api`: array inputs, argument errors and signatures."""

import inspect

import numpy as np
import pytest

from bandfold import core
from bandfold.core.tasks.registry import TASKS

from helpers import assert_allclose_scaled

API_TASKS = [task for task in TASKS if task.name != "load_sample"]
parametrize_tasks = pytest.mark.parametrize("task", API_TASKS, ids=lambda task: task.name)


def test_embed_bands_array_matches_file(farm):
    assert_allclose_scaled(core.embed_bands(farm.cube)["features"], farm.features)


def test_classify_masked_big_endian_array_gives_nodata_under_mask(farm):
    nodata_mask = farm.ground_truth == 4
    cube = np.ma.masked_array(
        farm.cube.astype(">i8"), np.broadcast_to(nodata_mask[..., None], farm.cube.shape)
    )
    actual = core.classify(cube, training=farm.training_labels.astype(int))["classes"]
    np.testing.assert_array_equal(actual, np.where(nodata_mask, 0, farm.ground_truth))


def test_assess_accuracy_arrays_return_metrics(farm):
    result = core.assess_accuracy(farm.ground_truth, reference=farm.training_labels)
    assert set(result) == {"accuracy", "accuracy_low", "accuracy_high", "kappa"}
    assert result["accuracy"] == 1
    assert result["kappa"] == 1


def test_embed_bands_unknown_keyword_raises_type_error(farm):
    with pytest.raises(TypeError, match="distanse"):
        core.embed_bands(farm.cube, distanse=1)


def test_embed_bands_flat_list_raises():
    with pytest.raises(core.BandfoldError, match="must hold numbers"):
        core.embed_bands([1, 2, 3])


@parametrize_tasks
def test_signature_names_match_declared_parameters(task):
    expected = {"scene", *task.inputs, *task.outputs, "feedback"}
    expected.update(option.public_name for option in task.options.values())
    if any(map(task.has_classes, task.inputs)):
        expected.add("class_field")
    if "library" in task.inputs:
        expected.add("library_field")
    assert set(inspect.signature(getattr(core, task.name)).parameters) == expected


@parametrize_tasks
def test_signature_defaults_match_declared_defaults(task):
    parameters = inspect.signature(getattr(core, task.name)).parameters
    for option in task.options.values():
        assert option.parse_value(parameters[option.public_name].default) == option.default


@parametrize_tasks
def test_docstring_describes_every_option(task):
    docstring = getattr(core, task.name).__doc__
    for option in task.options.values():
        assert f"\n{option.public_name}: " in docstring
