"""The confusion matrix and the accuracy measures that derive from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, with NaN where `denominator` is not positive."""
    numerator, denominator = np.broadcast_arrays(numerator, denominator)
    quotient = np.full(numerator.shape, np.nan)
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)


@dataclass(frozen=True)
class ConfusionMatrix:
    """Pixel counts or areas. Rows are mapped classes and columns are reference classes.

    This is the transpose of scikit-learn's convention. An undefined measure is NaN.
    """

    counts: np.ndarray

    @classmethod
    def from_labels(
        cls, mapped_labels: np.ndarray, reference_labels: np.ndarray, class_count: int
    ) -> ConfusionMatrix:
        """Return the matrix of two (pixels,) arrays of class indices below `class_count`."""
        cell_indices = mapped_labels.astype(np.int64) * class_count + reference_labels
        counts = np.bincount(cell_indices, minlength=class_count**2)
        return cls(counts=counts.reshape(class_count, class_count))

    @property
    def overall_accuracy(self) -> float:
        """The proportion of pixels whose mapped class is the reference class."""
        return float(divide_or_nan(self.counts.trace(), self.counts.sum()))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: (overall accuracy - chance agreement) / (1 - chance agreement)."""
        proportions = divide_or_nan(self.counts, self.counts.sum())
        chance_agreement = proportions.sum(axis=0) @ proportions.sum(axis=1)
        excess_agreement = np.asarray(self.overall_accuracy - chance_agreement)
        return float(divide_or_nan(excess_agreement, 1 - chance_agreement))

    @property
    def users_accuracy(self) -> np.ndarray:
        """Each class's user's accuracy (precision)."""
        return divide_or_nan(self.counts.diagonal(), self.counts.sum(axis=1))

    @property
    def producers_accuracy(self) -> np.ndarray:
        """Each class's producer's accuracy (recall)."""
        return divide_or_nan(self.counts.diagonal(), self.counts.sum(axis=0))

    @property
    def f1_scores(self) -> np.ndarray:
        """Each class's harmonic mean of user's and producer's accuracy."""
        return divide_or_nan(
            2 * self.counts.diagonal(), self.counts.sum(axis=0) + self.counts.sum(axis=1)
        )

    def find_most_confused_pairs(self, max_count: int) -> list[tuple[int, int]]:
        """Return up to `max_count` (reference class, mapped class), the largest confusion first."""
        errors = self.counts - np.diag(self.counts.diagonal())
        flat_indices = np.argsort(-errors, axis=None, kind="stable")[:max_count]
        mapped_labels, reference_labels = np.unravel_index(flat_indices, errors.shape)
        pairs = []
        for mapped_label, reference_label in zip(mapped_labels, reference_labels, strict=True):
            if errors[mapped_label, reference_label]:
                pairs.append((int(reference_label), int(mapped_label)))
        return pairs
