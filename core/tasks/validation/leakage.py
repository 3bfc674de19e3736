"""Detecting that a map was trained on points of its own validation sample.

Users add the misclassified points to the training data. The remaining points are then not a random
sample, and overstate the accuracy. A few points also fall on training data by chance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

_SIGNIFICANCE_LEVEL = 0.001
# Rows of the count arrays.
_ALL = 0
_TRAINED = 1
_TRAINED_AND_ISOLATED = slice(1, 3)


@dataclass(frozen=True, kw_only=True)
class TrainingOverlap:
    """Counts of all, of trained and of isolated trained pixels by mapped class, as (3, classes).

    An isolated pixel has no trained neighbour in its row, as when a point was trained on.
    """

    map_counts: np.ndarray
    reference_counts: np.ndarray

    @classmethod
    def from_window(
        cls, classes: np.ndarray, is_trained: np.ndarray, is_reference: np.ndarray, class_count: int
    ) -> TrainingOverlap:
        """Return the counts of one window. All three arrays are (rows, columns).

        `classes` holds the mapped class indices, which are negative for NoData.
        """
        is_isolated = is_trained.copy()
        is_isolated[:, 1:] &= ~is_trained[:, :-1]
        is_isolated[:, :-1] &= ~is_trained[:, 1:]
        is_valid = classes >= 0
        masks = (is_valid, is_valid & is_trained, is_valid & is_isolated)
        map_counts = [np.bincount(classes[mask], minlength=class_count) for mask in masks]
        reference_counts = [
            np.bincount(classes[mask & is_reference], minlength=class_count) for mask in masks
        ]
        return cls(map_counts=np.array(map_counts), reference_counts=np.array(reference_counts))

    def __add__(self, other: TrainingOverlap) -> TrainingOverlap:
        return TrainingOverlap(
            map_counts=self.map_counts + other.map_counts,
            reference_counts=self.reference_counts + other.reference_counts,
        )

    @property
    def exceeds_chance(self) -> bool:
        """Whether a Poisson test finds more trained points than random sampling would give."""
        sampling_rates = self.reference_counts[_ALL] / np.maximum(self.map_counts[_ALL], 1)
        expected_counts = self.map_counts[_TRAINED_AND_ISOLATED] @ sampling_rates
        observed_counts = self.reference_counts[_TRAINED_AND_ISOLATED].sum(axis=1)
        # P(X >= k) for X ~ Poisson(mean) is the regularised lower incomplete gamma P(k, mean).
        tail_probabilities = gammainc(np.maximum(observed_counts, 1), expected_counts)
        return bool(np.any((observed_counts > 0) & (tail_probabilities < _SIGNIFICANCE_LEVEL)))

    @property
    def trained_fraction(self) -> float:
        """The fraction of the map that the trained reference points represent."""
        class_fractions = self.map_counts[_ALL] / self.map_counts[_ALL].sum()
        point_counts = np.maximum(self.reference_counts[_ALL], 1)
        return float(class_fractions @ (self.reference_counts[_TRAINED] / point_counts))
