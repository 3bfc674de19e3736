"""`methods.sentinel_values`: detection of undeclared fill and saturation values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.methods.sentinel_values import find_sentinel_values

from helpers import RecordingFeedback, assert_allclose_scaled, create_synthetic_scene


def compute_sentinel_mask(cube):
    pixels = cube.reshape(-1, cube.shape[2]).astype(float)
    return (pixels[:, None] == find_sentinel_values(pixels)).any(axis=1).reshape(cube.shape)


@given(
    seed=st.integers(0, 999),
    sentinel=st.sampled_from([65535, 32767, 16383, -32768, -9999, -1000, 0]),
)
def test_sentinel_detection_finds_exactly_injected_values(seed, sentinel):
    cube = create_synthetic_scene(seed=seed)[0].astype(int)
    is_injected = np.random.default_rng(seed).random(cube.shape) < 1 / 2000
    cube[is_injected] = sentinel
    assert (compute_sentinel_mask(cube) == is_injected).all()


def test_sentinel_detection_ignores_bright_roof_and_dark_water():
    cube = create_synthetic_scene()[0].astype(int)
    rng = np.random.default_rng(0)
    cube[:2, :3] = rng.normal(25_000, 100, (2, 3, 24))
    cube[30:, :, 12:] = rng.normal(0, 30, (18, 60, 12)).clip(0)
    assert not compute_sentinel_mask(cube).any()


@pytest.mark.parametrize(("dtype", "sentinel"), [("u2", 65535), ("i2", -32768), ("f4", 65535)])
def test_sentinel_values_are_equivalent_to_nan(farm, dtype, sentinel):
    is_injected = np.random.default_rng(0).random(farm.cube.shape) < 1 / 500
    is_injected[:, 7, 3] = True  # a dead detector element
    is_injected[:, -2:, 16:] = True  # a detector with a narrower swath
    cube = np.where(is_injected, sentinel, farm.cube.astype(int)).astype(dtype)
    log = RecordingFeedback()
    actual = core.embed_bands(cube, model="m.bandfold", feedback=log)["features"]
    expected = core.embed_bands(np.where(is_injected, np.nan, farm.cube))["features"]
    assert_allclose_scaled(actual, expected)
    assert f"fill values ({sentinel}), treated as NoData" in log.info_text
    np.testing.assert_array_equal(core.apply_model(cube, model="m.bandfold")["features"], actual)
