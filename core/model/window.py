"""A rectangular window of pixels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_STRIP_PIXELS = 1_000_000


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class PixelWindow(NamedTuple):
    """The rows from `top` to `bottom` and the columns from `left` to `right`, ends excluded."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def from_pixels(cls, rows: np.ndarray, columns: np.ndarray) -> PixelWindow:
        """Return the bounding window of the pixels at the (n,) `rows` and `columns`."""
        return cls(
            top=int(rows.min()),
            bottom=int(rows.max()) + 1,
            left=int(columns.min()),
            right=int(columns.max()) + 1,
        )

    @classmethod
    def from_windows(cls, windows: Sequence[PixelWindow]) -> PixelWindow:
        """Return the bounding window of `windows`, or an empty window if there are none."""
        if not windows:
            return cls(top=0, bottom=0, left=0, right=0)
        tops, bottoms, lefts, rights = zip(*windows, strict=True)
        return cls(top=min(tops), bottom=max(bottoms), left=min(lefts), right=max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count, which are never negative."""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def pixel_count(self) -> int:
        """The number of pixels in the window."""
        height, width = self.shape
        return height * width

    @property
    def rasterio_ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The row range and the column range, for rasterio's `window` argument."""
        return (self.top, self.bottom), (self.left, self.right)

    def pad(self, margin: int) -> PixelWindow:
        """Return the window extended by `margin` pixels on every side."""
        return PixelWindow(
            top=self.top - margin,
            bottom=self.bottom + margin,
            left=self.left - margin,
            right=self.right + margin,
        )

    def translate(self, row_offset: int, column_offset: int) -> PixelWindow:
        """Return the window moved down by `row_offset` and right by `column_offset`."""
        return PixelWindow(
            top=self.top + row_offset,
            bottom=self.bottom + row_offset,
            left=self.left + column_offset,
            right=self.right + column_offset,
        )

    def is_directly_below(self, other: PixelWindow) -> bool:
        """Return whether the window starts where `other` ends, and has the same columns."""
        return self.top == other.bottom and self.left == other.left and self.right == other.right

    def contains(self, positions: np.ndarray) -> np.ndarray:
        """Return the (n,) mask of the `positions`, (n, 2) rows and columns, in the window."""
        rows, columns = positions.T
        is_in_rows = (self.top <= rows) & (rows < self.bottom)
        is_in_columns = (self.left <= columns) & (columns < self.right)
        return is_in_rows & is_in_columns

    def intersect(self, other: PixelWindow) -> PixelWindow:
        """Return the intersection with `other`, which may be empty."""
        return PixelWindow(
            top=max(self.top, other.top),
            bottom=min(self.bottom, other.bottom),
            left=max(self.left, other.left),
            right=min(self.right, other.right),
        )

    def to_slices(self, outer: PixelWindow) -> tuple[slice, slice]:
        """Return the row and column slices of this window in an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def split_into_tiles(self, tile_height: int, tile_width: int) -> Iterator[PixelWindow]:
        """Yield the intersections with a tile grid that starts at (0, 0), in row-major order."""
        first_top = self.top - self.top % tile_height
        first_left = self.left - self.left % tile_width
        for top in range(first_top, self.bottom, tile_height):
            for left in range(first_left, self.right, tile_width):
                tile = PixelWindow(
                    top=top, bottom=top + tile_height, left=left, right=left + tile_width
                )
                yield tile.intersect(self)

    def decimate(self, step: int) -> tuple[PixelWindow, tuple[slice, slice]]:
        """Return the window in the raster of every `step`-th row and column, and two slices.

        The slices select those rows and columns from an array that covers this window.
        """
        decimated_window = PixelWindow(
            top=_divide_rounding_up(self.top, step),
            bottom=_divide_rounding_up(self.bottom, step),
            left=_divide_rounding_up(self.left, step),
            right=_divide_rounding_up(self.right, step),
        )
        return decimated_window, np.s_[-self.top % step :: step, -self.left % step :: step]

    def split_into_strips(self) -> list[PixelWindow]:
        """Return full-width strips of about `_STRIP_PIXELS` pixels each, from top to bottom."""
        width = max(self.shape[1], 1)
        strip_height = max(_STRIP_PIXELS // width, 1)
        return list(self.split_into_tiles(strip_height, tile_width=max(self.right, 1)))
