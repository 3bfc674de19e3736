"""Confidence intervals from `methods.validation.stratified`."""

import numpy as np
import pytest
from scipy import stats

from bandfold.core.methods.validation.stratified import (
    StratifiedSample,
    compute_score_interval,
    compute_stratified_estimates,
)
from bandfold.core.tasks.validation.sampling_design import allocate_sample_sizes


@pytest.mark.parametrize(
    ("success_count", "trial_count"), [(0, 1), (1, 1), (17, 20), (20, 20), (3, 500)]
)
def test_score_interval_single_stratum_matches_wilson(success_count, trial_count):
    proportions = np.array([success_count / trial_count])
    actual = compute_score_interval(proportions, np.ones(1), np.array([trial_count]))
    expected = stats.binomtest(success_count, trial_count).proportion_ci(method="wilson")
    assert (actual.lower_bound, actual.upper_bound) == pytest.approx(expected, abs=1e-4)


def test_stratified_intervals_have_95_percent_coverage():
    # Area proportions by mapped and reference class. The last class is rare, and often omitted.
    population = np.array([[48, 8, 3, 1], [5, 19, 1, 1], [1, 2, 7, 0.5], [0.5, 0.5, 0.5, 2]]) / 100
    stratum_areas = population.sum(axis=1)
    class_areas = population.sum(axis=0)
    correct_areas = population.diagonal()
    true_values = np.r_[
        correct_areas.sum(), class_areas, correct_areas / stratum_areas, correct_areas / class_areas
    ]
    sample_sizes = allocate_sample_sizes(stratum_areas, np.full(4, 10**6), 300, 20)
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(500):
        strata = zip(sample_sizes, population, strict=True)
        counts = np.array([rng.multinomial(size, row / row.sum()) for size, row in strata])
        mapped, reference = np.nonzero(counts)
        sample = StratifiedSample(
            cells=np.column_stack([mapped, mapped, reference, counts[mapped, reference]]),
            stratum_areas=stratum_areas,
            effective_size_factors=np.ones(4),
        )
        estimates = compute_stratified_estimates(sample, 4)
        intervals = [
            estimates.overall_accuracy,
            estimates.area_proportions,
            estimates.users_accuracy,
            estimates.producers_accuracy,
        ]
        lower_bounds = np.hstack([interval.lower_bound for interval in intervals])
        upper_bounds = np.hstack([interval.upper_bound for interval in intervals])
        is_covered.append((lower_bounds <= true_values) & (true_values <= upper_bounds))
    assert np.mean(is_covered, axis=0) == pytest.approx(0.95, abs=0.03)
