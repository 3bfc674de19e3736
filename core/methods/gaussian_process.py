"""Gaussian process regression of one variable, with spatial cross-validation and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.step import Step
from .embedding.linear import compute_total_deviation
from .regression import EXPONENTIAL_POWER, GAUSSIAN_POWER, KernelRegression, compute_kernel_matrix
from .validation.folds import create_held_out_masks

INTERVAL_COVERAGE = 0.9
_BANDWIDTHS = {EXPONENTIAL_POWER: (4,), GAUSSIAN_POWER: (2, 8, 32)}  # for features of variance 1
_PENALTIES = 10 ** np.arange(-4, 1.1, 0.5)  # a smaller one would exceed the precision of float32
_MAX_TUNING_PLOT_COUNT = 400
_BLOCK_COUNTS = (10, 20, 40, 80)
_MAX_BLOCK_FRACTION = 0.25  # of the plots
_ENSEMBLE_PENALTY = 0.1  # shrinks the weights towards equality
_MAX_ENSEMBLE_SIZE = 4
_ERROR_BANDWIDTH = 0.5  # of the kernel that averages the errors of similar plots
# Both are sums of kernel values, to which an identical plot contributes 1.
_MEAN_ERROR_SIMILARITY = 3  # the weight of the mean error in the local error
_PRIOR_DECAY_SIMILARITY = 0.02  # the decay length of the prior error's weight


@dataclass(frozen=True, kw_only=True)
class FittedGaussianProcess:
    """A fitted regression, and its prediction for each plot when that plot's block is held out."""

    step: KernelRegression
    held_out_predictions: np.ndarray


def assign_spatial_blocks(positions: np.ndarray) -> np.ndarray:
    """Return each plot's block id, from 0, by Ward clustering of the (plots, 2) `positions`."""
    from scipy.cluster.hierarchy import fcluster, ward

    tree = ward(positions.astype(float))
    for block_count in _BLOCK_COUNTS:
        block_ids = fcluster(tree, block_count, "maxclust") - 1
        if np.bincount(block_ids).max() <= _MAX_BLOCK_FRACTION * len(block_ids):
            break
    return block_ids


def _tune_hyperparameters(
    points: np.ndarray, targets: np.ndarray, power: int
) -> tuple[float, float]:
    """Return the bandwidth and the penalty that maximise the marginal likelihood."""
    candidates = []
    for bandwidth in _BANDWIDTHS[power]:
        eigenvalues, axes = np.linalg.eigh(compute_kernel_matrix(points, points, bandwidth, power))
        variances = eigenvalues.clip(0) + _PENALTIES[:, None]
        quadratic_forms = (np.square(targets @ axes) / variances).sum(axis=1) + 1e-300
        deviances = len(targets) * np.log(quadratic_forms) + np.log(variances).sum(axis=1)
        candidates.append((deviances.min(), bandwidth, _PENALTIES[deviances.argmin()]))
    _, best_bandwidth, best_penalty = min(candidates)
    return best_bandwidth, best_penalty


def fit_gaussian_process(
    features: np.ndarray, scales: np.ndarray, targets: np.ndarray, block_ids: np.ndarray, power: int
) -> FittedGaussianProcess:
    """Fit the (plots,) `targets` on the (plots, features) `features`, multiplied by `scales`.

    `power` selects the kernel. The predictions with each of `block_ids` held out follow in closed
    form from the inverse kernel matrix, without refitting.
    """
    points = features * scales
    mean = targets.mean()
    stride = len(targets) // _MAX_TUNING_PLOT_COUNT + 1
    bandwidth, penalty = _tune_hyperparameters(points[::stride], targets[::stride] - mean, power)
    kernel = compute_kernel_matrix(points, points, bandwidth, power)
    kernel[np.diag_indices(len(kernel))] += penalty
    inverse = np.linalg.inv(kernel)
    weights = inverse @ (targets - mean)
    predictions = np.empty(len(targets))
    for is_held_out in create_held_out_masks(block_ids):
        residuals = np.linalg.solve(inverse[np.ix_(is_held_out, is_held_out)], weights[is_held_out])
        predictions[is_held_out] = targets[is_held_out] - residuals
    step = KernelRegression(
        scales=scales,
        centres=points,
        weights=weights[:, None],
        offset=np.array([mean]),
        bandwidth=bandwidth,
        power=power,
    )
    return FittedGaussianProcess(step=step, held_out_predictions=predictions)


def fit_ensemble_weights(
    processes: Sequence[FittedGaussianProcess], targets: np.ndarray
) -> np.ndarray:
    """Return non-negative stacking weights for `processes`, which sum to 1.

    They minimise the held-out error against `targets`, with shrinkage towards equal weights. At
    most `_MAX_ENSEMBLE_SIZE` are positive.
    """
    from scipy.optimize import nnls

    errors = np.column_stack([process.held_out_predictions - targets for process in processes])
    errors /= np.linalg.norm(errors, axis=0).min() or 1

    def solve_weights(member_indices: np.ndarray) -> np.ndarray:
        # The error is proportional to the weights, so they stay optimal when normalised.
        penalty_rows = _ENSEMBLE_PENALTY**0.5 * np.eye(len(member_indices))
        sum_row = np.ones((1, len(member_indices)))
        design = np.vstack([errors[:, member_indices], penalty_rows, sum_row])
        weights = np.zeros(len(processes))
        weights[member_indices] = nnls(design, np.append(np.zeros(len(design) - 1), 1))[0]
        return weights / weights.sum()

    initial_weights = solve_weights(np.arange(len(processes)))
    return solve_weights(np.argsort(-initial_weights)[:_MAX_ENSEMBLE_SIZE])


@dataclass(frozen=True, eq=False)
class PredictionInterval(Step):
    """The half-width of a pixel's prediction interval.

    The inputs are the sum of its similarities to the plots, and the sum of each similarity times
    that plot's absolute error.
    """

    mean_error: float  # applies where few plots are similar
    prior_error: float  # the error of predicting the mean; applies where no plot is similar
    conformal_factor: float

    @property
    def input_count(self) -> int:
        return 2

    @property
    def output_count(self) -> int:
        return 1

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        similarity_sums, error_sums = np.split(pixels.clip(0), 2, axis=1)
        total_weights = similarity_sums + _MEAN_ERROR_SIMILARITY
        local_errors = (error_sums + _MEAN_ERROR_SIMILARITY * self.mean_error) / total_weights
        prior_weights = np.exp(similarity_sums / -_PRIOR_DECAY_SIMILARITY)
        excess_errors = (self.prior_error - local_errors).clip(0)
        return self.conformal_factor * (local_errors + prior_weights * excess_errors)


def fit_prediction_intervals(
    features: np.ndarray, targets: np.ndarray, predictions: np.ndarray, block_ids: np.ndarray
) -> tuple[KernelRegression, PredictionInterval]:
    """Fit normalised conformal intervals to the (plots,) held-out `predictions` of `targets`.

    Return two consecutive steps: from `features` to kernel sums, and from those to the half-width.
    """
    errors = np.abs(predictions - targets)
    scales = np.full(features.shape[1], 1 / compute_total_deviation(features))
    points = features * scales
    weights = np.column_stack([np.ones(len(errors)), errors])
    similarities = compute_kernel_matrix(points, points, _ERROR_BANDWIDTH, GAUSSIAN_POWER)
    similarities *= block_ids != block_ids[:, None]  # a plot's own block is held out
    mean_error = errors.mean()
    prior_error = np.abs(targets - targets.mean()).mean()
    uncalibrated_interval = PredictionInterval(
        mean_error=mean_error, prior_error=prior_error, conformal_factor=1
    )
    conformal_scores = errors / (uncalibrated_interval(similarities @ weights)[:, 0] + 1e-30)
    rank = min(int(np.ceil(INTERVAL_COVERAGE * (len(errors) + 1))), len(errors))
    kernel_sums = KernelRegression(
        scales=scales,
        centres=points,
        weights=weights,
        offset=np.zeros(2),
        bandwidth=_ERROR_BANDWIDTH,
        power=GAUSSIAN_POWER,
    )
    interval = PredictionInterval(
        mean_error=mean_error,
        prior_error=prior_error,
        conformal_factor=np.sort(conformal_scores)[rank - 1],
    )
    return kernel_sums, interval
