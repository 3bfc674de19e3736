"""A support vector machine with an RBF kernel: scikit-learn fits it, and numba code predicts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from ...kernels.pairwise import compute_kernel_sums
from ...kernels.simd import jit_kernel
from ...model.columns import CLASS_COLUMN, DECISION_COLUMN_COUNT, MARGIN_COLUMN
from ...model.step import declare_array
from ...parameters.common import SeedParameters
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels
from .base import ClassifierStep, FeatureView, FittedClassifier, fit_with_grid_search

if TYPE_CHECKING:
    from sklearn.svm import SVC

_MAX_BATCH_VALUE_COUNT = 2_000_000
_MIN_BATCH_PIXEL_COUNT = 32


@dataclass(frozen=True, kw_only=True)
class _SvmHyperparameters:
    cost: float  # scikit-learn's C
    relative_gamma: float  # γ times the total variance of the features


_COSTS = (100, 10, 1000, 1)
_RELATIVE_GAMMAS = (1, 0.25, 4)
_HYPERPARAMETER_GRID = [
    _SvmHyperparameters(cost=cost, relative_gamma=relative_gamma)
    for cost, relative_gamma in product(_COSTS, _RELATIVE_GAMMAS)
]


@jit_kernel
def _vote_one_vs_one(kernel_sums: Any, intercepts: Any, output: Any) -> None:
    """Fill `output` from the (classes, pixels, classes - 1) `kernel_sums`.

    `kernel_sums[a, pixel, j]` is the contribution of class a's support vectors to the decision
    function between a and the j-th other class. A positive decision favours the lower class index.
    """
    class_count = len(kernel_sums)
    votes = np.empty(class_count, np.int32)
    for pixel in range(kernel_sums.shape[1]):
        votes[:] = 0
        for first in range(class_count):
            for second in range(first + 1, class_count):
                decision = (
                    kernel_sums[first, pixel, second - 1]
                    + kernel_sums[second, pixel, first]
                    + intercepts[first, second]
                )
                is_first_preferred = decision > 0
                votes[first] += is_first_preferred
                votes[second] += not is_first_preferred
        best_label = int(votes.argmax())
        margin = np.inf
        for other_label in range(class_count):
            if other_label != best_label:
                first = min(best_label, other_label)
                second = max(best_label, other_label)
                decision = (
                    kernel_sums[first, pixel, second - 1]
                    + kernel_sums[second, pixel, first]
                    + intercepts[first, second]
                )
                pair_margin = decision if first == best_label else -decision
                margin = min(margin, pair_margin)
                output[pixel, DECISION_COLUMN_COUNT + other_label] = -pair_margin
        output[pixel, CLASS_COLUMN] = best_label
        output[pixel, MARGIN_COLUMN] = margin
        output[pixel, DECISION_COLUMN_COUNT + best_label] = 0


@dataclass(frozen=True, eq=False)
class SupportVectorMachine(ClassifierStep):
    """A one-vs-one SVM with the kernel exp(-d² / bandwidth). The class with most votes wins.

    That class scores 0, and each other class scores minus the winner's decision value against it.
    The margin is the smallest of those decision values.
    """

    support_vectors: Annotated[np.ndarray, declare_array("vectors inputs")]  # sorted by class
    class_end_indices: Annotated[np.ndarray, declare_array("classes", "int32")]
    dual_coefficients: Annotated[np.ndarray, declare_array("vectors other_classes")]
    intercepts: Annotated[np.ndarray, declare_array("classes classes")]  # the upper triangle
    bandwidth: float

    def check_fields(self) -> None:
        self.check_class_axis()
        other_class_count = self.get_axis_size("other_classes")
        if other_class_count != self.class_count - 1:
            raise ValueError(
                f"dual_coefficients must have {self.class_count - 1} columns, "
                f"got {other_class_count}."
            )
        vector_count = len(self.support_vectors)
        class_sizes = np.diff(self.class_end_indices, prepend=0)
        if class_sizes.min() < 0 or self.class_end_indices[-1] != vector_count:
            raise ValueError(
                f"class_end_indices must be non-negative, sorted and end at {vector_count}, "
                f"got {self.class_end_indices}."
            )
        if self.bandwidth <= 0:
            raise ValueError(f"bandwidth must be positive, got {self.bandwidth}.")

    @classmethod
    def from_sklearn(cls, svc: SVC) -> SupportVectorMachine:
        """Return the step that predicts as the fitted `svc` does. Its gamma must be numeric."""
        class_count = len(svc.classes_)
        sign = -1 if class_count == 2 else 1  # scikit-learn negates a binary decision function
        intercepts = np.zeros((class_count, class_count))
        intercepts[np.triu_indices(class_count, k=1)] = sign * svc.intercept_
        return cls(
            class_count=class_count,
            support_vectors=svc.support_vectors_,
            class_end_indices=np.cumsum(svc.n_support_),
            dual_coefficients=sign * svc.dual_coef_.T,
            intercepts=intercepts,
            bandwidth=1 / svc.gamma,
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        output = np.empty((len(pixels), self.output_count), np.float32)
        batch_size = max(_MAX_BATCH_VALUE_COUNT // self.class_count**2, _MIN_BATCH_PIXEL_COUNT)
        class_slices = [slice(start, end) for start, end in pairwise([0, *self.class_end_indices])]
        for batch_start in range(0, len(pixels), batch_size):
            batch_rows = slice(batch_start, batch_start + batch_size)
            batch = np.ascontiguousarray(pixels[batch_rows])
            kernel_sums = [
                compute_kernel_sums(
                    batch, self.support_vectors[rows], self.dual_coefficients[rows], self.bandwidth
                )
                for rows in class_slices
            ]
            _vote_one_vs_one(np.array(kernel_sums), self.intercepts, output[batch_rows])
        return output


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: SeedParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return the SVM with the best view, C and gamma; see `fit_with_grid_search`."""
    from sklearn.svm import SVC

    def fit_step(
        features: np.ndarray, subset: TrainingPixels, hyperparameters: _SvmHyperparameters
    ) -> ClassifierStep:
        total_variance = features.var(axis=0, dtype=float).sum() or 1
        gamma = hyperparameters.relative_gamma / total_variance
        svc = SVC(C=hyperparameters.cost, gamma=gamma, random_state=parameters.seed)
        svc.fit(features, subset.labels, sample_weight=subset.sample_weights)
        return SupportVectorMachine.from_sklearn(svc)

    return fit_with_grid_search(
        fit_step, _HYPERPARAMETER_GRID, views, training_pixels, validate=validate, runtime=runtime
    )
