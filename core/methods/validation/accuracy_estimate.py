"""A map's overall accuracy, estimated as its mean confidence, with an empirical interval."""

from __future__ import annotations

from dataclasses import dataclass

# The factors of the interval are empirical. docs/accuracy.md says how they were checked.
_BASE_ERROR_FACTOR = 0.15
_SAMPLING_ERROR_FACTOR = 0.75
_MAX_OUTLIER_ACCURACY = 0.15
_MIN_BERNOULLI_VARIANCE = 0.01

MIN_REPORTED_NOVEL_FRACTION = 0.05
NO_ESTIMATE_MESSAGE = (
    "The accuracy of this map cannot be estimated from its training data. Its confidence values "
    "only rank the pixels, and are not calibrated probabilities."
)


@dataclass(frozen=True, kw_only=True)
class AccuracyEstimate:
    """An estimate of overall accuracy. All fields are proportions between 0 and 1."""

    accuracy: float
    lower_bound: float
    upper_bound: float
    novel_fraction: float  # of the map, whose pixels are outliers from the training data
    inlier_accuracy: float  # the estimate for the rest of the map

    @classmethod
    def from_confidence(
        cls, accuracy: float, novel_fraction: float, inlier_accuracy: float, group_count: int
    ) -> AccuracyEstimate:
        """Return the estimate for a confidence calibrated on `group_count` training regions.

        With p = `inlier_accuracy`, the interval is `accuracy` ± √(p (1 - p)) (0.15 + 0.75 /
        √group_count). Its upper bound is 0.15 `novel_fraction` higher, since some outliers are
        classified correctly.
        """
        variance = max(inlier_accuracy * (1 - inlier_accuracy), _MIN_BERNOULLI_VARIANCE)
        error_factor = _BASE_ERROR_FACTOR + _SAMPLING_ERROR_FACTOR / max(group_count, 1) ** 0.5
        half_width = variance**0.5 * error_factor
        upper_bound = accuracy + half_width + _MAX_OUTLIER_ACCURACY * novel_fraction
        return cls(
            accuracy=accuracy,
            lower_bound=max(accuracy - half_width, 0),
            upper_bound=min(upper_bound, 1),
            novel_fraction=novel_fraction,
            inlier_accuracy=inlier_accuracy,
        )

    @property
    def summary_message(self) -> str:
        """A sentence for the log and the report."""
        return (
            f"The estimated overall accuracy is {self.accuracy:.0%}, and likely between "
            f"{self.lower_bound:.0%} and {self.upper_bound:.0%}."
        )

    @property
    def novelty_message(self) -> str:
        """Sentences on the outliers; empty if their proportion is too small to report."""
        if self.novel_fraction >= MIN_REPORTED_NOVEL_FRACTION:
            return (
                f"{self.novel_fraction:.0%} of the map is unlike all training data (outliers), and "
                "is counted as misclassified. The estimated overall accuracy of the rest is "
                f"{self.inlier_accuracy:.0%}."
            )
        return ""
