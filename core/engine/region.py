"""The parts of a grid that may have data, so that work scales with them and not with the grid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..model.window import PixelWindow

ROW_KEY_STRIDE = 2**32  # row × stride + column is a unique key that sorts in row-major order

_COUNTING_TILE_SIZE_PIXELS = 2048
_PACKING_GAP_PIXELS = 4
# Columns of an (n, 4) array of window edges. The opposite edge is in the next column.
_TOP_EDGE_COLUMN = 0
_LEFT_EDGE_COLUMN = 2


def compute_tile_keys(positions: np.ndarray, tile_shape: tuple[int, int]) -> np.ndarray:
    """Return the key of the tile that contains each of `positions`, (n, 2) rows and columns."""
    return (positions // tile_shape) @ [ROW_KEY_STRIDE, 1]


@dataclass(frozen=True, kw_only=True)
class PackedLayout:
    """An arrangement of a region's components without the empty space between them."""

    window: PixelWindow  # the bounds of the arrangement
    components: Region  # one window per component, at its original position
    offsets: np.ndarray  # (components, 2): the translation of each, in rows and columns


class Region:
    """The union of some pixel windows, which may overlap."""

    def __init__(self, windows: Iterable[PixelWindow]) -> None:
        self.windows = [window for window in dict.fromkeys(windows) if window.pixel_count]
        self.bounding_window = PixelWindow.from_windows(self.windows)
        self._edges = np.array(self.windows, np.int64).reshape(-1, 4)

    @classmethod
    def from_cell_mask(
        cls, cell_mask: np.ndarray, cell_height: int, cell_width: int, bounds: PixelWindow
    ) -> Region:
        """Return the region of the true cells of the 2-D `cell_mask`, clipped to `bounds`.

        The cells are `cell_height` by `cell_width` pixels, and start at the corner of `bounds`.
        """
        # Along a row of cells, the transitions alternate between a run's start and its end.
        rows, columns = np.nonzero(np.diff(cell_mask, axis=1, prepend=False, append=False))
        runs = np.column_stack([rows[::2], columns[::2], columns[1::2]])
        windows = []
        for row, start_column, stop_column in runs.tolist():
            window = PixelWindow(
                top=bounds.top + row * cell_height,
                bottom=bounds.top + (row + 1) * cell_height,
                left=bounds.left + start_column * cell_width,
                right=bounds.left + stop_column * cell_width,
            )
            windows.append(window.intersect(bounds))
        return cls(windows)

    @cached_property
    def pixel_count(self) -> int:
        """The number of distinct pixels in the region."""
        if len(self.windows) == 1:
            return self.bounding_window.pixel_count
        tiles = self.split_into_tiles(_COUNTING_TILE_SIZE_PIXELS, _COUNTING_TILE_SIZE_PIXELS)
        return sum(self.count_pixels_in(tile) for tile in tiles)

    def find_overlapping_indices(self, window: PixelWindow) -> list[int]:
        """Return the indices of those of `windows` that overlap `window`."""
        tops, bottoms, lefts, rights = self._edges.T
        overlaps_rows = (tops < window.bottom) & (bottoms > window.top)
        overlaps_columns = (lefts < window.right) & (rights > window.left)
        return np.flatnonzero(overlaps_rows & overlaps_columns).tolist()

    def _clip_windows(self, bounds: PixelWindow) -> list[PixelWindow]:
        indices = self.find_overlapping_indices(bounds)
        return [self.windows[index].intersect(bounds) for index in indices]

    def count_pixels_in(self, window: PixelWindow) -> int:
        """Return the number of pixels of `window` that are in the region."""
        overlaps = self._clip_windows(window)
        if len(overlaps) < 2:
            return sum(overlap.pixel_count for overlap in overlaps)
        is_covered = np.zeros(window.shape, bool)
        for overlap in overlaps:
            is_covered[overlap.to_slices(window)] = True
        return int(np.count_nonzero(is_covered))

    def intersect(self, other: Region) -> Region:
        """Return the intersection with `other`."""
        overlaps = []
        for window in other.windows:
            overlaps.extend(self._clip_windows(window))
        return Region(overlaps)

    def decimate(self, step: int) -> Region:
        """Return the region in the raster of every `step`-th row and column."""
        return Region(window.decimate(step)[0] for window in self.windows)

    def split_into_tiles(self, tile_height: int, tile_width: int) -> list[PixelWindow]:
        """Return the bounding window of the region within each tile that it overlaps.

        The tile grid starts at (0, 0), and the windows are in row-major order of their tiles.
        """
        overlaps_by_tile = defaultdict(list)
        for window in self.windows:
            for overlap in window.split_into_tiles(tile_height, tile_width):
                tile = (overlap.top // tile_height, overlap.left // tile_width)
                overlaps_by_tile[tile].append(overlap)
        return [
            PixelWindow.from_windows(overlaps_by_tile[tile]) for tile in sorted(overlaps_by_tile)
        ]

    @cached_property
    def component_bounds(self) -> list[PixelWindow]:
        """Non-adjacent windows that cover the region, from cuts along empty rows and columns."""
        if not self.windows:
            return []
        bounds = []
        pending_groups = [self._edges]
        while pending_groups:
            edges = pending_groups.pop()
            row_groups = _split_at_gaps(edges, _TOP_EDGE_COLUMN)
            column_groups = _split_at_gaps(edges, _LEFT_EDGE_COLUMN)
            groups = max(row_groups, column_groups, key=len)
            if len(groups) > 1:
                pending_groups.extend(groups)
            else:
                windows = [PixelWindow(*window_edges) for window_edges in edges.tolist()]
                bounds.append(PixelWindow.from_windows(windows))
        return sorted(bounds)

    def split_into_strips(self) -> list[PixelWindow]:
        """Return the strips of each of `component_bounds` in turn, from top to bottom."""
        strips = []
        for component in self.component_bounds:
            strips.extend(component.split_into_strips())
        return strips

    def pack_components(self) -> PackedLayout:
        """Return the components packed in rows, to about a square. A compact region is unmoved."""
        padded_area = sum(
            component.pad(_PACKING_GAP_PIXELS // 2).pixel_count
            for component in self.component_bounds
        )
        if self.bounding_window.pixel_count <= 2 * padded_area:
            return PackedLayout(
                window=self.bounding_window,
                components=Region([self.bounding_window]),
                offsets=np.zeros((1, 2), int),
            )
        target_width = padded_area**0.5
        offsets = []
        next_top = 0
        next_left = 0
        packed_height = 0
        packed_width = 0
        for component in self.component_bounds:
            if next_left > target_width:
                next_top = packed_height + _PACKING_GAP_PIXELS
                next_left = 0
            offsets.append((next_top - component.top, next_left - component.left))
            height, width = component.shape
            packed_height = max(packed_height, next_top + height)
            packed_width = max(packed_width, next_left + width)
            next_left += width + _PACKING_GAP_PIXELS
        return PackedLayout(
            window=PixelWindow(top=0, bottom=packed_height, left=0, right=packed_width),
            components=Region(self.component_bounds),
            offsets=np.array(offsets),
        )


def _split_at_gaps(edges: np.ndarray, start_column: int) -> list[np.ndarray]:
    """Return the (n, 4) window `edges` in groups, split at gaps along `start_column`'s axis."""
    sorted_edges = edges[np.argsort(edges[:, start_column], kind="stable")]
    max_stops = np.maximum.accumulate(sorted_edges[:, start_column + 1])
    follows_gap = sorted_edges[1:, start_column] > max_stops[:-1]
    return np.split(sorted_edges, np.flatnonzero(follows_gap) + 1)
