"""Distances between the normalised histograms p and q of two bands, pooled over all windows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...runtime.execution import Runtime
from .masked_window import MaskedWindow, concatenate_clipped_pixels

_BIN_COUNT = 64
_PSEUDOCOUNT = 0.5  # in every bin, which keeps logarithms finite


def _count_values_per_bin(band: np.ndarray) -> np.ndarray:
    bin_indices = np.minimum(band * _BIN_COUNT, _BIN_COUNT - 1).astype(np.intp)
    return np.bincount(bin_indices, minlength=_BIN_COUNT)


def _compute_histograms(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bins) histograms, each of which sums to 1."""
    bands = list(concatenate_clipped_pixels(windows).T)
    counts = np.array(list(runtime.map(_count_values_per_bin, bands))) + _PSEUDOCOUNT
    return counts / counts.sum(axis=1, keepdims=True)


def compute_kl_distances(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bands) symmetrised Kullback–Leibler distances √(½ Σ (p - q) ln(p / q))."""
    histograms = _compute_histograms(windows, runtime)
    rows = []
    for histogram in histograms:
        terms = (histogram - histograms) * np.log(histogram / histograms)
        rows.append(terms.sum(axis=1) / 2)
    return np.sqrt(rows)


def compute_bhattacharyya_distances(
    windows: Sequence[MaskedWindow], runtime: Runtime
) -> np.ndarray:
    """Return the (bands, bands) Bhattacharyya distances √(-ln Σ √(p q))."""
    sqrt_histograms = np.sqrt(_compute_histograms(windows, runtime))
    rows = []
    for sqrt_histogram in sqrt_histograms:
        # Σ √(p q) = 1 - ‖√p - √q‖² / 2, and this form is exactly 1 for equal histograms.
        squared_norms = ((sqrt_histogram - sqrt_histograms) ** 2).sum(axis=1)
        rows.append(-np.log1p(-squared_norms / 2))
    return np.sqrt(rows)


def compute_chi_squared_distances(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bands) symmetric chi-squared distances √(½ Σ (p - q)² / (p + q))."""
    histograms = _compute_histograms(windows, runtime)
    rows = []
    for histogram in histograms:
        terms = (histogram - histograms) ** 2 / (histogram + histograms)
        rows.append(terms.sum(axis=1) / 2)
    return np.sqrt(rows)
