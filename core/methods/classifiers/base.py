"""What all classifiers share: the base step, decisions from scores, and the grid search."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Generic, TypeVar

import numpy as np

from ...kernels.simd import jit_kernel
from ...model.columns import CLASS_COLUMN, DECISION_COLUMN_COUNT, DECISION_COLUMNS, MARGIN_COLUMN
from ...model.step import Step
from ...parameters.limits import MAX_CLASSES
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels, create_held_out_masks

_MAX_TUNING_PIXEL_COUNT = 1200
_MIN_DISTANCE_SUM = 1e-30  # avoids 0 / 0


@dataclass(frozen=True, eq=False)
class ClassifierStep(Step):
    """A step from features to the predicted class index, its margin and each class's score."""

    class_count: int

    def __post_init__(self) -> None:
        if not 0 < self.class_count <= MAX_CLASSES:
            raise ValueError(
                f"class_count must be between 1 and {MAX_CLASSES}, got {self.class_count}."
            )
        super().__post_init__()

    @property
    def output_count(self) -> int:
        return DECISION_COLUMN_COUNT + self.class_count

    def check_multiple_classes(self) -> None:
        """Raise ValueError unless `class_count` is at least 2."""
        if self.class_count < 2:
            raise ValueError(f"class_count must be at least 2, got {self.class_count}.")

    def check_class_axis(self) -> None:
        """Raise ValueError unless `class_count` is at least 2, and the size of axis "classes"."""
        self.check_multiple_classes()
        axis_size = self.get_axis_size("classes")
        if self.class_count != axis_size:
            raise ValueError(
                f"class_count is {self.class_count}, but the arrays have {axis_size} classes."
            )


@dataclass(frozen=True, eq=False)
class ClassAndMargin(ClassifierStep):
    """The decision in a classifier's output: the class index and the margin, without the scores."""

    @property
    def input_count(self) -> int:
        return DECISION_COLUMN_COUNT + self.class_count

    @property
    def output_count(self) -> int:
        return DECISION_COLUMN_COUNT

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        decisions = np.nan_to_num(pixels[:, DECISION_COLUMNS])
        # A model file can connect this step to any node, so the index may be out of range.
        decisions[:, CLASS_COLUMN] = decisions[:, CLASS_COLUMN].clip(0, self.class_count - 1)
        return decisions


@dataclass(frozen=True, kw_only=True)
class FeatureView:
    """One set of features at the training pixels."""

    values: np.ndarray  # (pixels, features)
    is_contextual: bool  # whether they depend on neighbouring pixels


@dataclass(frozen=True, kw_only=True)
class FittedClassifier:
    """A classifier's step, and its cross-validated decisions.

    The decisions are (pixels, 2) class indices and margins, and have no rows without validation.
    """

    step: ClassifierStep
    view_weights: dict[str, float]  # by view name, in the order of the step's inputs
    group_fold_decisions: np.ndarray  # from spatial cross-validation
    random_fold_decisions: np.ndarray  # from random folds


Hyperparameters = TypeVar("Hyperparameters")
# Fits a step to (pixels, features) values and their training pixels, at one point of a grid.
FitFunction = Callable[[np.ndarray, TrainingPixels, Hyperparameters], ClassifierStep]


@jit_kernel
def _write_decisions(scores: Any, output: Any) -> None:
    for pixel in range(len(scores)):
        best_label = 0
        best_score = -np.inf
        second_score = -np.inf
        for label in range(scores.shape[1]):
            score = scores[pixel, label]
            output[pixel, DECISION_COLUMN_COUNT + label] = score
            best_label = label if score > best_score else best_label
            second_score = max(second_score, min(best_score, score))
            best_score = max(best_score, score)
        output[pixel, CLASS_COLUMN] = best_label
        output[pixel, MARGIN_COLUMN] = best_score - second_score


def compute_decisions(scores: np.ndarray) -> np.ndarray:
    """Return a classifier's (pixels, 2 + classes) output for its (pixels, classes) `scores`.

    The columns are the argmax, the best score minus the second best, and then `scores`.
    """
    output = np.empty((len(scores), DECISION_COLUMN_COUNT + scores.shape[1]), np.float32)
    _write_decisions(np.require(scores, np.float32, ["C", "W"]), output)
    return output


def compute_distance_decisions(distances: np.ndarray) -> np.ndarray:
    """Return the output of `compute_decisions` for (pixels, classes) `distances`.

    With a the smallest distance, a class at distance d scores (a - d) / (a + d). So the margin is
    relative: (b - a) / (b + a), with b the second smallest distance.
    """
    min_distances = distances.min(axis=1, keepdims=True)
    scores = (min_distances - distances) / np.maximum(min_distances + distances, _MIN_DISTANCE_SUM)
    return compute_decisions(scores)


@dataclass(frozen=True, kw_only=True)
class _Trial(Generic[Hyperparameters]):
    """One configuration to cross-validate."""

    features: np.ndarray  # (pixels, features)
    hyperparameters: Hyperparameters
    folds: np.ndarray  # (pixels,)


def _cross_validate(
    fit_step: FitFunction[Hyperparameters],
    trials: Sequence[_Trial[Hyperparameters]],
    training_pixels: TrainingPixels,
    runtime: Runtime,
) -> list[np.ndarray]:
    """Return the (pixels, 2) held-out decisions of each of `trials`."""
    tasks = []
    for trial_index, trial in enumerate(trials):
        for held_out_mask in create_held_out_masks(trial.folds):
            tasks.append((trial_index, held_out_mask))

    def predict_fold(task: tuple[int, np.ndarray]) -> np.ndarray:
        trial_index, held_out_mask = task
        trial = trials[trial_index]
        step = fit_step(
            trial.features[~held_out_mask],
            training_pixels.select_pixels(~held_out_mask),
            trial.hyperparameters,
        )
        return step(trial.features[held_out_mask])[:, DECISION_COLUMNS]

    decision_shape = (len(training_pixels.labels), DECISION_COLUMN_COUNT)
    trial_decisions = [np.zeros(decision_shape, np.float32) for _ in trials]
    fold_decisions = runtime.map(predict_fold, tasks)
    for decisions, (trial_index, held_out_mask) in zip(fold_decisions, tasks, strict=True):
        trial_decisions[trial_index][held_out_mask] = decisions
    return trial_decisions


def _search_grid(
    fit_step: FitFunction[Hyperparameters],
    grid: Sequence[Hyperparameters],
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    runtime: Runtime,
) -> tuple[str, Hyperparameters]:
    """Return the most accurate view name and hyperparameters, on a subset of the pixels."""
    candidates = list(product(views, grid))
    if len(candidates) == 1:
        return candidates[0]
    subset_indices = training_pixels.select_stratified_indices(_MAX_TUNING_PIXEL_COUNT)
    subset = training_pixels.select_pixels(subset_indices)
    trials = [
        _Trial(
            features=views[view_name].values[subset_indices],
            hyperparameters=hyperparameters,
            folds=subset.group_folds,
        )
        for view_name, hyperparameters in candidates
    ]
    trial_decisions = _cross_validate(fit_step, trials, subset, runtime.without_progress())
    accuracies = [
        subset.compute_accuracy(decisions[:, CLASS_COLUMN]) for decisions in trial_decisions
    ]
    return candidates[np.argmax(accuracies)]


def fit_with_grid_search(
    fit_step: FitFunction[Hyperparameters],
    grid: Sequence[Hyperparameters],
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return the classifier that `fit_step` fits on the best of `views` and the best of `grid`.

    Both are selected by spatial cross-validation, and the first candidate wins a tie. If
    `validate` is true, the result includes held-out decisions for all of `training_pixels`.
    """
    view_name, hyperparameters = _search_grid(fit_step, grid, views, training_pixels, runtime)
    features = views[view_name].values
    if validate:
        trials = [
            _Trial(features=features, hyperparameters=hyperparameters, folds=folds)
            for folds in (training_pixels.group_folds, training_pixels.random_folds)
        ]
        group_fold_decisions, random_fold_decisions = _cross_validate(
            fit_step, trials, training_pixels, runtime
        )
    else:
        group_fold_decisions = np.empty((0, DECISION_COLUMN_COUNT), np.float32)
        random_fold_decisions = group_fold_decisions
    return FittedClassifier(
        step=runtime.call(fit_step, features, training_pixels, hyperparameters),
        view_weights={view_name: 1},
        group_fold_decisions=group_fold_decisions,
        random_fold_decisions=random_fold_decisions,
    )
