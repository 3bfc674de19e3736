"""The pixels that steps are fitted on: a whole small scene, or windows across a large one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .distances.masked_window import MaskedWindow

_CHUNK_PAIR_COUNT = 8192
_MAX_SPARSITY = 16  # bounding-box area per pixel of the limit; a sparser scene is split in windows
_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # shift and multiplier


@dataclass(frozen=True)
class Sample:
    """The spectra and positions of some valid pixels of a scene."""

    spectra: np.ndarray  # (pixels, bands), scaled; in row-major order
    rows: np.ndarray  # (pixels,)
    columns: np.ndarray  # (pixels,)
    window_ids: np.ndarray  # (pixels,); the first n windows are spread over the scene, for any n
    is_whole_scene: bool  # sampled from all valid pixels
    lag: int = 1  # in pixels; see `texture.estimate_noise_lag`

    def find_pixel_pairs(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and second indices of the pixels `lag` apart in a row or a column."""
        stride = int(self.columns.max()) + 1 + lag
        keys = self.rows.astype(np.int64) * stride + self.columns
        neighbour_keys = np.concatenate([keys + lag, keys + lag * stride])
        neighbour_indices = np.minimum(np.searchsorted(keys, neighbour_keys), len(keys) - 1)
        matches = np.flatnonzero(keys[neighbour_indices] == neighbour_keys)
        return matches % len(keys), neighbour_indices[matches]

    @cached_property
    def neighbour_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the closest pixel pairs whose noise is independent."""
        return self.find_pixel_pairs(self.lag)

    def select_pixels(self, mask: np.ndarray) -> Sample:
        """Return the sample of the pixels where the (pixels,) `mask` is true."""
        return replace(
            self,
            spectra=self.spectra[mask],
            rows=self.rows[mask],
            columns=self.columns[mask],
            window_ids=self.window_ids[mask],
        )

    @property
    def positions(self) -> np.ndarray:
        """The (pixels, 2) rows and columns."""
        return np.column_stack([self.rows, self.columns])

    def compute_differences(self, values: np.ndarray, max_pair_count: int = 0) -> np.ndarray:
        """Return the (pairs, n) differences of the (pixels, n) `values` over `neighbour_pairs`.

        The pairs are subsampled to at most `max_pair_count`, unless that is 0.
        """
        first_indices, second_indices = self.neighbour_pairs
        if max_pair_count:
            stride = len(first_indices) // max_pair_count + 1
            first_indices = first_indices[::stride]
            second_indices = second_indices[::stride]
        differences = values[first_indices]
        # Subtract in chunks, because a second full copy would set the run's peak memory.
        for start in range(0, len(first_indices), _CHUNK_PAIR_COUNT):
            chunk = slice(start, start + _CHUNK_PAIR_COUNT)
            differences[chunk] -= values[second_indices[chunk]]
        return differences

    def split_by_window(self) -> list[np.ndarray]:
        """Return the pixel indices of each window."""
        order = np.argsort(self.window_ids, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.window_ids[order])) + 1)

    def select_window_indices(self, pixel_limit: int) -> list[np.ndarray]:
        """Return the pixel indices of just enough windows to reach `pixel_limit` (0: no limit).

        A whole scene within the limit is returned as one window, unless it is sparse.
        """
        pixel_count = len(self.rows)
        pixel_limit = pixel_limit or _MAX_SPARSITY * pixel_count
        bounding_area = (int(np.ptp(self.rows)) + 1) * (int(np.ptp(self.columns)) + 1)
        is_dense = bounding_area <= _MAX_SPARSITY * pixel_limit
        if self.is_whole_scene and pixel_count <= pixel_limit and is_dense:
            return [np.arange(pixel_count)]
        window_indices = self.split_by_window()
        sizes = np.array([len(indices) for indices in window_indices])
        # Partial windows at the footprint's edge show little spatial structure, so they come last.
        is_partial = 2 * sizes < sizes.max()
        order = np.argsort(is_partial, kind="stable")
        window_count = np.searchsorted(np.cumsum(sizes[order]), pixel_limit) + 1
        return [window_indices[window] for window in order[:window_count]]

    def create_masked_windows(self, pixel_limit: int) -> list[MaskedWindow]:
        """Return the spectra of each window of `select_window_indices(pixel_limit)`."""
        return [
            self.create_masked_window(self.spectra, indices)
            for indices in self.select_window_indices(pixel_limit)
        ]

    def create_masked_window(self, values: np.ndarray, indices: np.ndarray) -> MaskedWindow:
        """Return the (pixels, n) `values` at `indices`, in the bounding window of those pixels."""
        rows = self.rows[indices]
        columns = self.columns[indices]
        valid_mask = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1), bool)
        valid_mask[rows - rows.min(), columns - columns.min()] = True
        return MaskedWindow(values=values[indices], valid_mask=valid_mask)


def compute_random_keys(positions: np.ndarray, seed: int) -> np.ndarray:
    """Return a number in [0, 1) for each row and column of the (pixels, 2) `positions`.

    It is a SplitMix64 hash of the position and `seed`, and so is independent of the tiling.
    """
    seed_offset = np.uint64(_SPLITMIX_INCREMENT * (seed + 1) % 2**64)
    hashes = (positions @ [2**32, 1]).astype(np.uint64) + seed_offset
    for shift, multiplier in _SPLITMIX_ROUNDS:
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(multiplier)
    return hashes / 2.0**64
