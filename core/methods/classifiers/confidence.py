"""Probability calibration: a logistic function of the margin, as in Platt scaling.

The margin m is a pixel's best class score minus its second best. The probability that the
predicted class is correct is modelled as σ(a + b m), with σ(z) = 1 / (1 + exp(-z)).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import expit

from ...model.columns import CLASS_COLUMN, DECISION_COLUMN_COUNT, MARGIN_COLUMN, SCORE_COLUMNS
from ...model.step import Step, declare_array
from ..validation.folds import TrainingPixels
from .base import ClassifierStep

_NOVELTY_EXPONENT = 16  # sets how steeply the confidence falls to 0 as the novelty passes 1
_MIN_NOVELTY = 0.01  # the two bounds keep that power within the range of float32
_MAX_NOVELTY = 10
_MIN_PROBABILITY_FACTOR = 1.001  # on the probability at which the two best classes would tie

# Both are exponents of a training region's pixel count.
_PIXEL_WEIGHT_EXPONENT = -0.25
_EFFECTIVE_SIZE_EXPONENT = 0.25
# Validating on the other half of a training region says little about other locations.
_SPLIT_GROUP_WEIGHT = 0.1
_ITERATION_COUNT = 200
_WEAK_PRIOR_PRECISION = (0.3, 0.01)


@dataclass(frozen=True, kw_only=True)
class CalibrationPrior:
    """One classifier's independent Gaussian priors on the intercept a and the slope b."""

    coefficients: tuple[float, float]  # the means of a and b
    precision: tuple[float, float]  # their inverse variances
    margin_coefficient: float = 0  # see `NoveltyScore`
    fallback_coefficients: tuple[float, float] | None = None  # a and b without cross-validation


def create_weak_prior(*, intercept: float, slope: float) -> CalibrationPrior:
    """Return a weak zero-mean prior. `intercept` and `slope` apply without cross-validation."""
    return CalibrationPrior(
        coefficients=(0, 0),
        precision=_WEAK_PRIOR_PRECISION,
        fallback_coefficients=(intercept, slope),
    )


def check_logistic_coefficients(logistic_coefficients: np.ndarray) -> None:
    """Raise ValueError unless `logistic_coefficients` holds exactly an intercept and a slope."""
    if len(logistic_coefficients) != 2:
        raise ValueError(
            f"logistic_coefficients must have 2 entries, got {len(logistic_coefficients)}."
        )


@dataclass(frozen=True, eq=False)
class ConfidenceCalibration(Step):
    """The confidence in the predicted class: σ(a + b m) / (1 + novelty¹⁶).

    The input columns are the class index, the margin m and the `NoveltyScore`.
    """

    logistic_coefficients: Annotated[np.ndarray, declare_array("coefficients")]  # a and b

    def check_fields(self) -> None:
        check_logistic_coefficients(self.logistic_coefficients)

    @property
    def input_count(self) -> int:
        return DECISION_COLUMN_COUNT + 1

    @property
    def output_count(self) -> int:
        return 1

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        intercept, slope = self.logistic_coefficients
        margins = pixels[:, MARGIN_COLUMN, None]
        novelty = pixels[:, DECISION_COLUMN_COUNT:]
        probabilities = expit(intercept + slope * margins)
        return probabilities / (1 + novelty.clip(_MIN_NOVELTY, _MAX_NOVELTY) ** _NOVELTY_EXPONENT)


@dataclass(frozen=True, eq=False)
class ClassProbabilities(ClassifierStep):
    """Class probabilities that sum to 1, from a classifier's class index, margin m and scores s.

    Let q be the softmax of b s over all classes but the predicted one. Then

        p = max(σ(a + b m), 1.001 max(q) / (1 + max(q)))    for the predicted class
        (1 - p) qₖ                                          for every other class k

    The second argument of the maximum keeps the predicted class the most probable.
    """

    logistic_coefficients: Annotated[np.ndarray, declare_array("coefficients")]  # a and b

    def check_fields(self) -> None:
        check_logistic_coefficients(self.logistic_coefficients)
        self.check_multiple_classes()

    @property
    def input_count(self) -> int:
        return DECISION_COLUMN_COUNT + self.class_count

    @property
    def output_count(self) -> int:
        return self.class_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        intercept, slope = self.logistic_coefficients
        margins = pixels[:, MARGIN_COLUMN, None]
        predicted_labels = pixels[:, CLASS_COLUMN, None].clip(0, self.class_count - 1).round()
        is_predicted = np.arange(self.class_count) == predicted_labels

        # The softmax is q = other_odds / odds_sum. The largest of other_odds is 1.
        other_odds = np.where(is_predicted, -np.inf, slope * pixels[:, SCORE_COLUMNS])
        other_odds = np.exp(other_odds - other_odds.max(axis=1, keepdims=True))
        odds_sum = other_odds.sum(axis=1, keepdims=True)

        min_probability = _MIN_PROBABILITY_FACTOR / (1 + odds_sum)
        probability = np.maximum(expit(intercept + slope * margins), min_probability)
        return np.where(is_predicted, probability, other_odds * ((1 - probability) / odds_sum))


def fit_calibration(
    decisions: np.ndarray, training_pixels: TrainingPixels, prior: CalibrationPrior
) -> ConfidenceCalibration:
    """Return the logistic regression of held-out correctness on the margin, under `prior`.

    `decisions` is (pixels, 2): each training pixel's held-out class index and margin mᵢ. Let yᵢ be
    1 where that class is correct, else 0, and pᵢ = σ(a + b mᵢ). Then θ = (a, b) maximises

        Σᵢ wᵢ (yᵢ log pᵢ + (1 - yᵢ) log(1 - pᵢ)) - (θ - θ₀)ᵀ Λ (θ - θ₀) / 2

    where θ₀ is `prior.coefficients`, Λ is diag(`prior.precision`), and the sum and the weights w
    are those of `_compute_calibration_weights`. A negative slope is then replaced by 0.
    """
    if prior.fallback_coefficients and not training_pixels.can_cross_validate:
        return ConfidenceCalibration(logistic_coefficients=np.array(prior.fallback_coefficients))
    evaluation_mask = training_pixels.evaluation_mask
    is_correct = decisions[:, CLASS_COLUMN] == training_pixels.labels
    intercept, slope = _fit_logistic_regression(
        margins=decisions[evaluation_mask, MARGIN_COLUMN],
        is_correct=is_correct[evaluation_mask],
        weights=_compute_calibration_weights(training_pixels),
        prior=prior,
    )
    return ConfidenceCalibration(logistic_coefficients=np.array([intercept, max(slope, 0)]))


def _compute_calibration_weights(training_pixels: TrainingPixels) -> np.ndarray:
    """Return the weight of each pixel in `training_pixels.evaluation_mask`.

    The pixels of one training region are strongly correlated, so n of them count as only n^(1/4)
    observations. With nᵢ the size of pixel i's region, wᵢ is proportional to nᵢ^(-1/4), and
    Σᵢ wᵢ = Σᵢ nᵢ^(1/4) / nᵢ. If no class has two regions, all weights are multiplied by 0.1.
    """
    group_ids = training_pixels.group_ids
    group_sizes = np.bincount(group_ids)[group_ids][training_pixels.evaluation_mask].astype(float)
    effective_sample_size = np.sum(group_sizes ** (_EFFECTIVE_SIZE_EXPONENT - 1))
    weights = group_sizes**_PIXEL_WEIGHT_EXPONENT
    weights *= effective_sample_size / (weights.sum() or 1)
    if not training_pixels.multi_group_mask.any():
        weights *= _SPLIT_GROUP_WEIGHT
    return weights


def _fit_logistic_regression(
    *, margins: np.ndarray, is_correct: np.ndarray, weights: np.ndarray, prior: CalibrationPrior
) -> np.ndarray:
    """Return the maximum a posteriori intercept and slope."""
    design = np.column_stack([np.ones(len(margins)), margins])
    coefficients = np.array(prior.coefficients, float)
    precision = np.diag(prior.precision)
    # Newton's method can overshoot, so the Hessian is replaced by its bound from p (1 - p) ≤ 1/4.
    inverse_hessian_bound = np.linalg.inv((design.T * weights) @ design / 4 + precision)
    for _ in range(_ITERATION_COUNT):
        weighted_residuals = weights * (is_correct - expit(design @ coefficients))
        gradient = design.T @ weighted_residuals - precision @ (coefficients - prior.coefficients)
        coefficients += inverse_hessian_bound @ gradient
    return coefficients
