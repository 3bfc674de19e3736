"""The steps of regression models, which predict cover fractions or a measured variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..kernels.pairwise import compute_squared_distances
from ..kernels.radial import compute_radial_kernel_sums
from ..model.step import Step, declare_array

# The exponent of the distance in a radial kernel.
EXPONENTIAL_POWER = 1
GAUSSIAN_POWER = 2


def compute_kernel_matrix(
    points: np.ndarray, centres: np.ndarray, bandwidth: float, power: int
) -> np.ndarray:
    """Return the (points, centres) float64 matrix exp(-distance ** power / bandwidth)."""
    values = compute_squared_distances(points, centres).astype(float)
    if power == EXPONENTIAL_POWER:
        np.sqrt(values, out=values)
    values /= -bandwidth
    return np.exp(values, out=values)


@dataclass(frozen=True, eq=False)
class KernelRegression(Step):
    """Kernel regression: K(pixels * scales, centres) @ weights + offset."""

    scales: Annotated[np.ndarray, declare_array("inputs")]
    centres: Annotated[np.ndarray, declare_array("centres inputs")]
    weights: Annotated[np.ndarray, declare_array("centres outputs")]
    offset: Annotated[np.ndarray, declare_array("outputs")]
    bandwidth: float
    power: int

    def check_fields(self) -> None:
        if self.power not in (EXPONENTIAL_POWER, GAUSSIAN_POWER):
            raise ValueError(
                f"power must be {EXPONENTIAL_POWER} or {GAUSSIAN_POWER}, got {self.power}."
            )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        is_exponential = self.power == EXPONENTIAL_POWER
        kernel_sums = compute_radial_kernel_sums(
            pixels * self.scales,
            self.centres,
            self.weights,
            self.bandwidth,
            is_exponential=is_exponential,
        )
        return kernel_sums + self.offset


@dataclass(frozen=True, eq=False)
class SimplexProjection(Step):
    """Euclidean projection onto the simplex: the nearest non-negative values that sum to 1."""

    class_count: int

    @property
    def input_count(self) -> int:
        return self.class_count

    @property
    def output_count(self) -> int:
        return self.class_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        cumulative_sums = np.sort(pixels, axis=1)[:, ::-1].cumsum(axis=1)
        thresholds = (cumulative_sums - 1) / np.arange(1, self.class_count + 1, dtype=np.float32)
        return (pixels - thresholds.max(axis=1, keepdims=True)).clip(0, 1)


@dataclass(frozen=True, eq=False)
class ClippedWeightedSum(Step):
    """A weighted sum, clipped to the range from `lower_bound` to `upper_bound`."""

    weights: Annotated[np.ndarray, declare_array("inputs")]
    lower_bound: Annotated[np.ndarray, declare_array("outputs")]
    upper_bound: Annotated[np.ndarray, declare_array("outputs")]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        sums = (pixels * self.weights).sum(axis=1, keepdims=True)
        return sums.clip(self.lower_bound, self.upper_bound)


@dataclass(frozen=True, eq=False)
class MissingDataFallback(Step):
    """The primary prediction, or the fallback where any ancillary band is NaN.

    The inputs are the primary values, the fallback values and the ancillary bands, in that order.
    """

    value_count: int
    ancillary_band_count: int

    @property
    def input_count(self) -> int:
        return 2 * self.value_count + self.ancillary_band_count

    @property
    def output_count(self) -> int:
        return self.value_count

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        primary, fallback, ancillary = np.split(
            pixels, [self.value_count, 2 * self.value_count], axis=1
        )
        return np.where(np.isnan(ancillary).any(axis=1, keepdims=True), fallback, primary)
