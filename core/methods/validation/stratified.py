"""Accuracies and area proportions from a stratified random sample, with 95% intervals.

The estimators are those of Olofsson et al. (2014), and the strata need not be the map's classes.
Their usual intervals, ± 1.96 standard errors, assign zero variance to a stratum whose points all
agree. Score intervals do not, so they also hold for rare classes and for single-point strata.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .accuracy import ConfusionMatrix, divide_or_nan

Z_95 = 1.96
_BISECTION_STEP_COUNT = 45
_MAX_LOG_MULTIPLIER = 25.0  # the Lagrange multiplier is sought between exp(-25) and exp(25)
_MIN_DIVISOR = 1e-12


@dataclass(frozen=True, kw_only=True)
class IntervalEstimate:
    """Point estimates and the bounds of their confidence intervals; NaN where undefined."""

    value: np.ndarray
    lower_bound: np.ndarray
    upper_bound: np.ndarray

    @classmethod
    def from_value(cls, value: np.ndarray) -> IntervalEstimate:
        """Return the estimate `value` with NaN bounds."""
        return cls(value=value, lower_bound=value * np.nan, upper_bound=value * np.nan)


@dataclass(frozen=True, kw_only=True)
class StratifiedSample:
    """The validation points of a stratified random sample. Every stratum has at least one."""

    cells: np.ndarray  # (n, 4): stratum, mapped class, reference class and point count
    stratum_areas: np.ndarray  # (strata,), in any unit
    effective_size_factors: np.ndarray  # (strata,): independent observations per point


@dataclass(frozen=True, kw_only=True)
class StratifiedEstimates:
    """The estimates from a `StratifiedSample`, as proportions of the sampled area or of a class."""

    confusion_matrix: ConfusionMatrix
    overall_accuracy: IntervalEstimate
    users_accuracy: IntervalEstimate
    producers_accuracy: IntervalEstimate
    area_proportions: IntervalEstimate


def _find_roots_by_bisection(
    is_below_root: Callable[[np.ndarray], np.ndarray], lower_bounds: np.ndarray, width: float
) -> np.ndarray:
    """Return the root in [lower bound, lower bound + `width`], for all entries at once."""
    for step in range(1, _BISECTION_STEP_COUNT + 1):
        midpoints = lower_bounds + width / 2**step
        lower_bounds = np.where(is_below_root(midpoints), midpoints, lower_bounds)
    return lower_bounds


def _compute_lower_score_bound(
    proportions: np.ndarray, weights: np.ndarray, sample_sizes: np.ndarray
) -> np.ndarray:
    """Return the smallest weighted sum of proportions that the score test does not reject."""

    def compute_constrained_proportions(log_multiplier: np.ndarray) -> np.ndarray:
        """Return the maximum likelihood proportions under a constraint on their weighted sum."""
        multiplier = np.exp(log_multiplier)[..., None]
        penalty = multiplier * weights / np.maximum(sample_sizes, _MIN_DIVISOR)
        discriminant = (1 - penalty) ** 2 + 4 * penalty * (1 - proportions)
        return 2 * proportions / (1 + penalty + np.sqrt(discriminant))

    def is_accepted(log_multiplier: np.ndarray) -> np.ndarray:
        differences = proportions - compute_constrained_proportions(log_multiplier)
        score_statistic = np.exp(log_multiplier) * (weights * differences).sum(axis=-1)
        return score_statistic < Z_95**2

    log_multiplier = _find_roots_by_bisection(
        is_accepted,
        lower_bounds=np.full(proportions.shape[:-1], -_MAX_LOG_MULTIPLIER),
        width=2 * _MAX_LOG_MULTIPLIER,
    )
    return (weights * compute_constrained_proportions(log_multiplier)).sum(axis=-1)


def compute_score_interval(
    proportions: np.ndarray, weights: np.ndarray, sample_sizes: np.ndarray
) -> IntervalEstimate:
    """Return the weighted sum of binomial `proportions`, with its 95% score interval.

    The last axis of all three arrays is the stratum. With one stratum, this is Wilson's interval.
    """
    proportions = np.clip(proportions, 0, 1)
    value = (weights * proportions).sum(axis=-1)
    lower_bound = _compute_lower_score_bound(proportions, weights, sample_sizes)
    complement_lower_bound = _compute_lower_score_bound(1 - proportions, weights, sample_sizes)
    upper_bound = weights.sum(axis=-1) - complement_lower_bound
    return IntervalEstimate(
        value=value,
        lower_bound=np.clip(lower_bound, 0, value),
        upper_bound=np.maximum(upper_bound, value),
    )


def _compute_lower_ratio_bound(part: IntervalEstimate, rest: IntervalEstimate) -> np.ndarray:
    def is_rejected(ratio: np.ndarray) -> np.ndarray:
        margin_of_error = np.hypot(
            (1 - ratio) * (part.value - part.lower_bound),
            ratio * (rest.upper_bound - rest.value),
        )
        return (1 - ratio) * part.value - ratio * rest.value > margin_of_error

    return _find_roots_by_bisection(is_rejected, lower_bounds=np.zeros_like(part.value), width=1)


def _compute_ratio_interval(part: IntervalEstimate, rest: IntervalEstimate) -> IntervalEstimate:
    """Return part / (part + rest), by Fieller's method on the bounds of the two intervals."""
    value = divide_or_nan(part.value, part.value + rest.value)
    nan_where_undefined = 0 * value
    return IntervalEstimate(
        value=value,
        lower_bound=_compute_lower_ratio_bound(part, rest) + nan_where_undefined,
        upper_bound=1 - _compute_lower_ratio_bound(rest, part) + nan_where_undefined,
    )


def _divide_estimate(estimate: IntervalEstimate, divisor: np.ndarray) -> IntervalEstimate:
    return IntervalEstimate(
        value=divide_or_nan(estimate.value, divisor),
        lower_bound=divide_or_nan(estimate.lower_bound, divisor),
        upper_bound=divide_or_nan(estimate.upper_bound, divisor),
    )


def compute_stratified_estimates(sample: StratifiedSample, class_count: int) -> StratifiedEstimates:
    """Return the estimates from `sample`, with each point weighted by the area it represents."""
    strata, mapped_labels, reference_labels, point_counts = sample.cells.T
    stratum_point_counts = np.bincount(strata, weights=point_counts)
    stratum_weights = sample.stratum_areas / sample.stratum_areas.sum()
    sample_sizes = stratum_point_counts * sample.effective_size_factors

    def compute_proportions(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the (classes, strata) sums of `counts`, relative to each stratum's points."""
        table = np.zeros((class_count, len(stratum_point_counts)))
        np.add.at(table, (labels, strata), counts)
        return table / stratum_point_counts

    correct_counts = np.where(mapped_labels == reference_labels, point_counts, 0)
    mapped = compute_proportions(mapped_labels, point_counts)
    correct = compute_proportions(mapped_labels, correct_counts)
    omitted = compute_proportions(reference_labels, point_counts - correct_counts)

    area_matrix = np.zeros((class_count, class_count))
    point_weights = (stratum_weights / stratum_point_counts)[strata]
    np.add.at(area_matrix, (mapped_labels, reference_labels), point_counts * point_weights)

    # For user's accuracy, the sample of a class is the points that are mapped as that class.
    correct_area_given_mapped = compute_score_interval(
        np.nan_to_num(divide_or_nan(correct, mapped)),
        stratum_weights * mapped,
        sample_sizes * mapped,
    )
    # A class can be correct only in strata where it is mapped, and omitted only where others are.
    correct_area = compute_score_interval(correct, stratum_weights * (mapped > 0), sample_sizes)
    omitted_area = compute_score_interval(omitted, stratum_weights * (mapped < 1), sample_sizes)
    return StratifiedEstimates(
        confusion_matrix=ConfusionMatrix(counts=area_matrix),
        overall_accuracy=compute_score_interval(correct.sum(axis=0), stratum_weights, sample_sizes),
        users_accuracy=_divide_estimate(correct_area_given_mapped, mapped @ stratum_weights),
        producers_accuracy=_compute_ratio_interval(correct_area, omitted_area),
        area_proportions=compute_score_interval(correct + omitted, stratum_weights, sample_sizes),
    )


def compute_effective_size_factors(
    point_counts: np.ndarray, pixel_counts: np.ndarray
) -> np.ndarray:
    """Return 1 / (1 - n / N) for n `point_counts` in strata of N `pixel_counts`.

    This is the finite population correction, for sampling without replacement.
    """
    return 1 / np.maximum(1 - point_counts / pixel_counts, _MIN_DIVISOR)
