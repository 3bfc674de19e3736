"""Loading model files: backward compatibility and corrupt files.

The saved models are never regenerated, because every later release must load them.
"""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.methods.steps import STORED_STEPS
from bandfold.core.model.file import load_model

from helpers import assert_allclose_scaled
from saved_models import (
    FORMAT_1_DIRECTORY,
    MODEL_PARAMETERS,
    SAVED_MODEL_PATHS,
    read_archive_members,
    serialise_array,
    write_model_archive,
)

FORMAT_2_DIRECTORY = FORMAT_1_DIRECTORY.with_name("format-2")
FORMAT_3_DIRECTORY = FORMAT_1_DIRECTORY.with_name("format-3")
TRUNCATE = 256  # in place of a byte value: truncate the file at the offset


def read_model_inputs(saved_path):
    """Return the scene and the ancillary raster, or None, for the model at `saved_path`."""
    with np.load(saved_path.with_name("expected.npz")) as arrays:
        ancillary = arrays["height"] if "extra" in saved_path.stem else None
        return arrays["scene"], ancillary


def apply_saved_model(path):
    scene, ancillary = read_model_inputs(path)
    return core.apply_model(scene, model=path, extra=ancillary)


def assert_classifier_reproduces_rasters(directory, name):
    actual = apply_saved_model(directory / f"{name}.bandfold")
    with np.load(directory / "expected.npz") as expected:
        assert np.mean(actual["classes"] == expected[f"{name} classes"]) > 0.99
        assert_allclose_scaled(actual["features"], expected[f"{name} features"], 0.01)
        assert_allclose_scaled(actual["confidence"], expected[f"{name} confidence"], 0.02)


@pytest.mark.parametrize("name", MODEL_PARAMETERS)
def test_format_1_classifier_reproduces_rasters(name):
    assert_classifier_reproduces_rasters(FORMAT_1_DIRECTORY, name)


@pytest.mark.parametrize("name", ["automatic", "automatic-alone", "extra", "angle", "likelihood"])
def test_format_2_classifier_reproduces_rasters(name):
    assert_classifier_reproduces_rasters(FORMAT_2_DIRECTORY, name)


@pytest.mark.parametrize("name", ["fractions-extra", "unmixing", "quantity-extra"])
def test_format_2_regressor_reproduces_rasters(name):
    actual = apply_saved_model(FORMAT_2_DIRECTORY / f"{name}.bandfold")
    with np.load(FORMAT_2_DIRECTORY / "expected-values.npz") as expected:
        expected_keys = {key for key in expected if name in key}
        assert {f"{name} {output_name}" for output_name in actual} == expected_keys
        for output_name, values in actual.items():
            assert_allclose_scaled(values, expected[f"{name} {output_name}"], 0.01)


def test_format_3_classifier_reproduces_classes():
    actual = apply_saved_model(FORMAT_3_DIRECTORY / "uncorrected.bandfold")
    assert actual["classes"].all()  # including the zero-valued border
    with np.load(FORMAT_3_DIRECTORY / "expected.npz") as expected:
        assert np.mean(actual["classes"] == expected["uncorrected classes"]) > 0.99


def test_saved_models_cover_every_step_type():
    actual = {
        type(node.step)
        for path in SAVED_MODEL_PATHS
        for node in load_model(path, STORED_STEPS).nodes
    }
    assert actual == {stored_step.step_type for stored_step in STORED_STEPS}


def assert_model_applies_or_is_rejected(corrupt_path, original_path):
    scene, ancillary = read_model_inputs(original_path)
    try:
        outputs = core.apply_model(scene, model=corrupt_path, extra=ancillary)
    except core.BandfoldError as error:
        assert str(error).endswith(".")
    else:
        assert all(raster.shape[:2] == scene.shape[:2] for raster in outputs.values())


@settings(max_examples=100)
@given(st.sampled_from(SAVED_MODEL_PATHS), st.floats(0, 0.999), st.integers(0, TRUNCATE))
def test_model_with_corrupt_bytes_applies_or_is_rejected(original_path, fraction, byte_value):
    content = bytearray(original_path.read_bytes())
    offset = int(fraction**0.3 * len(content))  # biased towards the ZIP central directory
    if byte_value == TRUNCATE:
        del content[offset:]
    else:
        content[offset] = byte_value
    corrupt_path = Path("altered.bandfold")
    corrupt_path.write_bytes(content)
    assert_model_applies_or_is_rejected(corrupt_path, original_path)


def replace_random_json_value(members, value, rng):
    """Set a random element of the member model.json to `value`, favouring the graph's nodes."""
    document = json.loads(members["model.json"])
    element = document
    while isinstance(element, dict | list) and element:
        is_root = element is document
        if not is_root and rng.random() >= 0.9:
            break
        if is_root and rng.random() < 0.5:
            key = "links"
        else:
            keys = list(element) if isinstance(element, dict) else range(len(element))
            key = keys[rng.integers(len(keys))]
        parent = element
        element = parent[key]
    parent[key] = value
    members["model.json"] = json.dumps(document)


def replace_random_array_value(members, value, rng, *, drop_last_row):
    """Set a random element of a random .npy member to `value`."""
    name = rng.choice([name for name in members if name.endswith(".npy")])
    array = np.load(io.BytesIO(members[name]))
    array.flat[rng.integers(array.size)] = np.array(value).astype(array.dtype)
    members[name] = serialise_array(array[:-1] if drop_last_row else array)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=120)
@example(next(path for path in SAVED_MODEL_PATHS if path.stem == "lle"), 294, 1e38)
@given(
    st.sampled_from(SAVED_MODEL_PATHS),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1, 3, 2**31, 1e38, 0.5, "x", "", [], {}, "spectra", "position"]),
)
def test_model_with_corrupt_value_applies_or_is_rejected(original_path, seed, value):
    rng = np.random.default_rng(seed)
    members = read_archive_members(original_path)
    if seed % 2 or not isinstance(value, int | float):
        replace_random_json_value(members, value, rng)
    else:
        replace_random_array_value(members, value, rng, drop_last_row=seed % 10 == 0)
    assert_model_applies_or_is_rejected(write_model_archive(members), original_path)
