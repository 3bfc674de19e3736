"""The level sets of a whole scene in bounded memory.

Hausdorff distances depend on distant pixels, so they cannot be estimated from small windows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...kernels.simd import jit_kernel
from ...model.window import PixelWindow
from ...runtime.execution import Runtime
from .hausdorff import compute_window_hausdorff_matrix
from .masked_window import UINT16_MAX, MaskedWindow

# In pixels.
BLUR_HALO = 16
LEVELING_HALO = 16

_TARGET_BLOCK_COUNT = 65_536
_TAIL_BIN_COUNT = 8192  # in each of the two tail histograms
_TAIL_HALF_WIDTH = 0.125  # they cover 0 and 1 plus or minus this, in scaled values
_RANGE_QUANTILES = (0.005, 0.995)


@jit_kernel
def _accumulate_tail_counts(spectra: Any, counts: Any) -> None:
    for pixel in range(len(spectra)):
        for band in range(spectra.shape[1]):
            is_upper_tail = spectra[pixel, band] > 0.5  # as a number, the centre of that tail
            offset = spectra[pixel, band] - is_upper_tail + _TAIL_HALF_WIDTH
            bin_position = offset * (_TAIL_BIN_COUNT / (2 * _TAIL_HALF_WIDTH)) + 0.5
            bin_index = int(min(max(bin_position, 0), _TAIL_BIN_COUNT - 1))
            counts[band, is_upper_tail * _TAIL_BIN_COUNT + bin_index] += 1


def compute_tail_histograms(spectra: np.ndarray) -> np.ndarray:
    """Return (bands, bins) counts of the scaled (pixels, bands) `spectra` near 0, then near 1.

    Other values count in the nearest bin. The histograms of several tiles can be summed.
    """
    counts = np.zeros((spectra.shape[1], 2 * _TAIL_BIN_COUNT), np.uint32)
    _accumulate_tail_counts(spectra, counts)
    return counts


def compute_percentile_range(tail_histograms: np.ndarray) -> np.ndarray:
    """Return the (2, bands) scaled values at the 0.5th and 99.5th percentiles of the scene.

    A sample's percentiles would give level sets with different farthest pixels. A band whose two
    percentiles are equal gets the range 0 to 1.
    """
    ranks = np.array(_RANGE_QUANTILES) * tail_histograms[0].sum()
    band_bins = [np.searchsorted(histogram.cumsum(), ranks) for histogram in tail_histograms]
    tail_centres, bin_indices = np.divmod(np.transpose(band_bins), _TAIL_BIN_COUNT)
    bin_width = 2 * _TAIL_HALF_WIDTH / _TAIL_BIN_COUNT
    lows, highs = tail_centres - _TAIL_HALF_WIDTH + bin_indices * bin_width
    return np.where(lows < highs, (lows, highs), [[0], [1]]).astype(np.float32)


class BlockMaxima:
    """Each band max-pooled in square blocks, which preserves every level set to within a block."""

    def __init__(self, extent: PixelWindow, band_count: int) -> None:
        self.block_size = math.ceil((extent.pixel_count / _TARGET_BLOCK_COUNT) ** 0.5)
        self._block_extent = self._to_block_window(extent)
        # The last channel is 1 where a block has a valid pixel.
        self._maxima = np.zeros((*self._block_extent.shape, band_count + 1), np.uint16)

    def _to_block_window(self, window: PixelWindow) -> PixelWindow:
        """Return the blocks that `window` overlaps, in block coordinates."""
        block_rows = np.array([window.top, window.bottom - 1]) // self.block_size
        block_columns = np.array([window.left, window.right - 1]) // self.block_size
        return PixelWindow.from_pixels(block_rows, block_columns)

    def compute_window_maxima(
        self, window: PixelWindow, image: np.ndarray, valid_mask: np.ndarray
    ) -> np.ndarray:
        """Return the block maxima of `window`, for `add_window_maxima`.

        `image` is its uint16 (rows, columns, bands) values, and `valid_mask` is (rows, columns).
        """
        pooled = np.dstack([image, valid_mask])
        # Each pass pools the first axis and swaps it with the second: rows, then columns.
        for origin in (window.top, window.left):
            block_starts = range(-(origin % self.block_size), len(pooled), self.block_size)
            blocks = [slice(max(start, 0), start + self.block_size) for start in block_starts]
            pooled = np.stack([pooled[block].max(axis=0) for block in blocks], axis=1)
        return pooled

    def add_window_maxima(self, window: PixelWindow, window_maxima: np.ndarray) -> None:
        """Merge the `window_maxima` of `window`. Windows may share blocks and come in any order."""
        maxima = self._maxima[self._to_block_window(window).to_slices(self._block_extent)]
        np.maximum(maxima, window_maxima, out=maxima)

    def compute_distances(self, runtime: Runtime) -> np.ndarray:
        """Return the (bands, bands) Hausdorff distances, in pixels of the scene."""
        valid_mask = self._maxima[..., -1] > 0
        window = MaskedWindow(
            values=self._maxima[valid_mask][:, :-1] / np.float32(UINT16_MAX), valid_mask=valid_mask
        )
        return self.block_size * compute_window_hausdorff_matrix(window, scale=0, runtime=runtime)
