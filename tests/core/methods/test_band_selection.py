"""The criterion and the search in `methods.band_selection`, against log-determinants."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.methods.band_selection import BandCriterion, rank_bands, select_bands_greedily
from bandfold.core.runtime.execution import Runtime

SEEDS = st.integers(0, 999)


def create_random_criterion(seed):
    factors = np.random.default_rng(seed).normal(size=(2, 8, 12))
    signal, noise = (factor @ factor.T for factor in factors)
    return BandCriterion(total_covariance=signal + noise, noise_covariance=noise)


def compute_reference_score(criterion, bands):
    submatrix = np.ix_(bands, bands)
    total_determinant = np.linalg.det(criterion.total_covariance[submatrix])
    return np.log(total_determinant / np.linalg.det(criterion.noise_covariance[submatrix]))


def select_three_bands(criterion):
    return select_bands_greedily([criterion], np.arange(8), 3, Runtime.from_feedback())


@given(SEEDS)
def test_compute_gains_matches_determinants(seed):
    criterion = create_random_criterion(seed)
    scores = np.array([compute_reference_score(criterion, [5, 6, band]) for band in range(5)])
    expected = scores - compute_reference_score(criterion, [5, 6])
    np.testing.assert_allclose(criterion.compute_gains([5, 6])[:5], expected)


@given(SEEDS)
def test_select_bands_greedily_is_optimal_under_single_exchange(seed):
    criterion = create_random_criterion(seed)
    selected_bands = select_three_bands(criterion)
    for retained_bands in combinations(selected_bands, 2):
        best_score = max(
            compute_reference_score(criterion, [*retained_bands, band])
            for band in range(8)
            if band not in retained_bands
        )
        assert compute_reference_score(criterion, selected_bands) >= best_score - 1e-9


@given(SEEDS)
def test_rank_bands_puts_selected_bands_first(seed):
    criterion = create_random_criterion(seed)
    selected_bands = select_three_bands(criterion)
    assert set(rank_bands([criterion], selected_bands, 8)[:3]) == set(selected_bands)


@given(SEEDS)
def test_retained_fractions_match_determinants(seed):
    criterion = create_random_criterion(seed)
    ranking = rank_bands([criterion], select_three_bands(criterion), 8)
    scores = [compute_reference_score(criterion, ranking[:count]) for count in range(1, 9)]
    expected = np.array(scores) / compute_reference_score(criterion, ranking)
    np.testing.assert_allclose(criterion.compute_retained_fractions(ranking), expected)
