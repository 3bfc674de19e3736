"""Band selection and conversion to pixel-interleaved order, several times faster than NumPy's."""

from __future__ import annotations

import numpy as np

from .simd import jit_kernel

_PIXELS_PER_BLOCK = 64  # whole cache lines of each band


@jit_kernel
def _gather_bands(values: np.ndarray, band_indices: np.ndarray, out: np.ndarray) -> None:
    """Write `values[:, band_indices]` to `out`, in a loop order that suits the input's strides."""
    if values.strides[1] < values.strides[0]:  # already pixel-interleaved
        for pixel in range(len(values)):
            for column in range(len(band_indices)):
                out[pixel, column] = values[pixel, band_indices[column]]
        return
    for start in range(0, len(values), _PIXELS_PER_BLOCK):
        for column in range(len(band_indices)):
            stop = min(start + _PIXELS_PER_BLOCK, len(values))
            # Unsigned indices avoid numba's check for negative ones.
            for pixel in range(np.uint64(start), np.uint64(stop)):
                out[pixel, column] = values[pixel, band_indices[column]]


def to_pixel_interleaved(values: np.ndarray, bands: np.ndarray | None = None) -> np.ndarray:
    """Return the columns `bands` (default: all) of the (pixels, bands) `values`, in C order.

    `values` may have any memory order. It is returned itself if no copy is necessary.
    """
    all_indices = np.arange(values.shape[1], dtype=np.uint64)
    band_indices = all_indices if bands is None else all_indices[bands]
    if values.flags.c_contiguous and np.array_equal(band_indices, all_indices):
        return values
    out = np.empty((len(values), len(band_indices)), values.dtype)
    unsigned_dtype = f"u{values.itemsize}"  # one compiled kernel serves all dtypes of a size
    _gather_bands(values.view(unsigned_dtype), band_indices, out.view(unsigned_dtype))
    return out
