"""`methods.distances`: properties of every band distance in the registry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from bandfold.core.methods.distances.masked_window import MaskedWindow
from bandfold.core.methods.distances.registry import DISTANCES
from bandfold.core.parameters.choices import Distance
from bandfold.core.runtime.execution import Runtime

import oracles

BAND_PAIRS = [(0, 1), (0, 34), (33, 2), (31, 32), (3, 4), (3, 20), (10, 11)]
CUBE_SHAPES = st.tuples(st.integers(1, 9), st.integers(2, 9), st.integers(2, 40))

parametrize_distances = pytest.mark.parametrize(
    "distance", Distance, ids=lambda distance: distance.key
)


def create_cube(seed, shape):
    rng = np.random.default_rng(seed)
    smooth = gaussian_filter(rng.normal(size=shape), (1.5, 1.5, 0.7))
    values = 0.5 + smooth / smooth.std() / 4 + rng.normal(0, 0.04, shape)
    return (np.clip(values, 0, 1) * rng.uniform(0.5, 1, shape[2])).astype(np.float32)


def compute_distance_matrix(distance, *cubes, thread_count=2):
    windows = []
    for cube in cubes:
        valid_mask = ~np.isnan(cube[..., 0])
        windows.append(MaskedWindow(values=cube[valid_mask], valid_mask=valid_mask))
    return DISTANCES[distance](windows, Runtime.from_feedback(thread_count=thread_count))


@parametrize_distances
@pytest.mark.parametrize("has_nodata", [False, True])
def test_distance_matches_oracle(distance, has_nodata):
    cube = create_cube(1, (19, 23, 35))  # more bands than SIMD lanes
    # All level sets of bands 3 and 4 are empty.
    cube[..., 3] = 0
    cube[..., 4] = 0.01
    if has_nodata:
        cube[5:9, 4:15] = np.nan
        cube[:3, :2] = np.nan
        cube[:, 18] = np.nan
    actual = compute_distance_matrix(distance, cube)
    bands = cube.astype(float).transpose(2, 0, 1)
    for first, second in BAND_PAIRS:
        expected = oracles.DISTANCES[distance.key](bands[first], bands[second])
        assert actual[first, second] == pytest.approx(expected, rel=0.01, abs=1e-7)


@parametrize_distances
@given(seed=st.integers(0, 999), shape=CUBE_SHAPES)
def test_distance_matrix_is_finite_and_symmetric_with_zero_diagonal(distance, seed, shape):
    matrix = compute_distance_matrix(distance, create_cube(seed, shape))
    assert np.isfinite(matrix).all()
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert not matrix.diagonal().any()


@parametrize_distances
@given(seed=st.integers(0, 999), shape=CUBE_SHAPES)
def test_distance_is_independent_of_band_order_and_thread_count(distance, seed, shape):
    cube = create_cube(seed, shape)
    order = np.random.default_rng(seed).permutation(shape[2])
    expected = compute_distance_matrix(distance, cube)[np.ix_(order, order)]
    actual = compute_distance_matrix(distance, cube[..., order], thread_count=1)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_leveling_distance_pools_pixels_across_windows():
    first = create_cube(1, (10, 10, 4))
    second = create_cube(2, (10, 20, 4))
    joined = np.hstack([first, np.full((10, 1, 4), np.nan, "f4"), second])
    actual = compute_distance_matrix(Distance.PRINCIPAL_LEVELING, first, second)
    expected = compute_distance_matrix(Distance.PRINCIPAL_LEVELING, joined)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_hausdorff_distance_averages_across_windows():
    cubes = [create_cube(1, (10, 10, 4)), create_cube(2, (10, 20, 4))]
    matrices = [compute_distance_matrix(Distance.HAUSDORFF, cube) for cube in cubes]
    actual = compute_distance_matrix(Distance.HAUSDORFF, *cubes)
    np.testing.assert_allclose(actual, np.mean(matrices, axis=0))
