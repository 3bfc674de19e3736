"""Steps that occur only in model files of format 1. Their output must not change."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from scipy.special import expit

from ...kernels.pairwise import compute_kernel_sums, find_nearest_centres
from ...model.columns import CLASS_COLUMN, DECISION_COLUMN_COUNT, MARGIN_COLUMN
from ...model.step import Step, declare_array
from .base import ClassifierStep, compute_decisions
from .confidence import check_logistic_coefficients

_MIN_SCORE_NORM = 1e-3
_MAX_NOVELTY = 1e3


@dataclass(frozen=True, eq=False)
class LegacyKernelEnsemble(ClassifierStep):
    """Class scores summed over views, each an RBF kernel expansion on the same centres."""

    centres: Annotated[np.ndarray, declare_array("centres inputs")]
    # The exclusive end of each view's input columns.
    view_end_indices: Annotated[np.ndarray, declare_array("views", "int32")]
    bandwidths: Annotated[np.ndarray, declare_array("views")]
    dual_coefficients: Annotated[np.ndarray, declare_array("views centres classes")]
    labels: Annotated[np.ndarray, declare_array("centres", "int32")]

    def check_fields(self) -> None:
        feature_counts = np.diff(self.view_end_indices, prepend=0)
        if feature_counts.min() <= 0 or self.view_end_indices[-1] != self.input_count:
            raise ValueError(
                f"view_end_indices must increase strictly from 0 to {self.input_count}, "
                f"got {self.view_end_indices}."
            )
        self.check_class_axis()
        if self.bandwidths.min() <= 0:
            raise ValueError(f"bandwidths must be positive, got {self.bandwidths.min()}.")
        if self.labels.min() < 0 or self.labels.max() >= self.class_count:
            raise ValueError(
                f"labels must be between 0 and {self.class_count - 1}, "
                f"got {self.labels.min()} to {self.labels.max()}."
            )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(pixels), self.class_count), np.float32)
        for view_index, (start, end) in enumerate(pairwise([0, *self.view_end_indices])):
            scores += compute_kernel_sums(
                pixels[:, start:end],
                self.centres[:, start:end],
                self.dual_coefficients[view_index],
                float(self.bandwidths[view_index]),
            )
        output = compute_decisions(scores)
        # Far from every centre all scores vanish, and their order is meaningless. Such a pixel
        # takes the label of the nearest centre in the first view.
        is_remote = np.einsum("ij,ij->i", scores, scores) < _MIN_SCORE_NORM**2
        if is_remote.any():
            first_view_columns = slice(self.view_end_indices[0])
            nearest_indices, _ = find_nearest_centres(
                pixels[is_remote, first_view_columns], self.centres[:, first_view_columns]
            )
            output[is_remote, CLASS_COLUMN] = self.labels[nearest_indices[:, 0]]
            output[is_remote, MARGIN_COLUMN] = 0
        return output


@dataclass(frozen=True, eq=False)
class LegacyConfidence(Step):
    """The confidence σ(a + b m) / (1 + (d² / squared_distance_scale)⁴), with σ the logistic curve.

    The input columns are the class index, the margin m and the features, and d is the distance to
    the nearest reference point. The calibrated probability decays with d because cross-validation
    says nothing about classes that are absent from the training data.
    """

    logistic_coefficients: Annotated[np.ndarray, declare_array("coefficients")]  # a and b
    reference_points: Annotated[np.ndarray, declare_array("references features")]
    squared_distance_scale: float  # the squared distance at which the confidence halves

    def check_fields(self) -> None:
        check_logistic_coefficients(self.logistic_coefficients)
        if self.squared_distance_scale <= 0:
            raise ValueError(
                f"squared_distance_scale must be positive, got {self.squared_distance_scale}."
            )

    @property
    def input_count(self) -> int:
        return DECISION_COLUMN_COUNT + self.get_axis_size("features")

    @property
    def output_count(self) -> int:
        return 1

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        intercept, slope = self.logistic_coefficients
        margins = pixels[:, MARGIN_COLUMN, None]
        features = pixels[:, DECISION_COLUMN_COUNT:]
        _, squared_distances = find_nearest_centres(features, self.reference_points)
        novelty = np.minimum(
            squared_distances / np.float32(self.squared_distance_scale), _MAX_NOVELTY
        )
        return expit(intercept + slope * margins) / (1 + np.square(np.square(novelty)))
