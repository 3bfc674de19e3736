"""Simplex projection and kernel regression in `methods.regression`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.methods.regression import (
    KernelRegression,
    SimplexProjection,
    compute_kernel_matrix,
)

from helpers import assert_allclose_scaled
from oracles import compute_constrained_abundances


@given(st.integers(2, 6), st.integers(0, 1000))
def test_simplex_projection_matches_exhaustive_search(class_count, seed):
    values = np.random.default_rng(seed).normal(0.3, 0.6, (4, class_count)).astype("f4")
    actual = SimplexProjection(class_count=class_count)(values)
    expected = [compute_constrained_abundances(np.eye(class_count), row) for row in values]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("power", [1, 2])
def test_kernel_regression_matches_matrix_product(power):
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=(70, 5)).astype("f4")
    centres = rng.normal(size=(131, 5)).astype("f4")
    weights = rng.normal(size=(131, 5)).astype("f4")
    step = KernelRegression(
        scales=np.arange(5) / 3,
        centres=centres,
        weights=weights,
        offset=np.ones(5),
        bandwidth=2.5,
        power=power,
    )
    distances = np.linalg.norm(pixels[:, None] * step.scales - centres, axis=2)
    expected_kernel = np.exp(-(distances**power) / 2.5)
    actual_kernel = compute_kernel_matrix(pixels * step.scales, centres, 2.5, power)
    assert_allclose_scaled(actual_kernel, expected_kernel)
    assert_allclose_scaled(step(pixels), expected_kernel @ weights + 1, 1e-4)
