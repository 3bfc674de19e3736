"""Minkowski distances between bands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...runtime.execution import Runtime
from .masked_window import MaskedWindow, concatenate_clipped_pixels

_CHUNK_PIXEL_COUNT = 1024  # gives short tasks, whose bands stay in the CPU cache


def _compute_mean_distances(
    windows: Sequence[MaskedWindow], metric: str, runtime: Runtime
) -> np.ndarray:
    """Return SciPy's `metric`, which must be a sum over pixels, divided by the pixel count."""
    from scipy.spatial.distance import pdist, squareform

    pixels = concatenate_clipped_pixels(windows)

    def compute_chunk_sums(start: int) -> np.ndarray:
        chunk = pixels[start : start + _CHUNK_PIXEL_COUNT]
        return pdist(np.ascontiguousarray(chunk.T, dtype=float), metric)

    chunk_starts = range(0, len(pixels), _CHUNK_PIXEL_COUNT)
    sums = sum(runtime.map(compute_chunk_sums, chunk_starts))
    return squareform(sums / len(pixels))


def compute_euclidean_distances(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bands) root mean square differences over the pixels of `windows`."""
    return np.sqrt(_compute_mean_distances(windows, "sqeuclidean", runtime))


def compute_manhattan_distances(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the (bands, bands) mean absolute differences over the pixels of `windows`."""
    return _compute_mean_distances(windows, "cityblock", runtime)
