"""Grouping the work of a pass: points into tile requests, and requests into batches.

A pass is one traversal of a scene. A `TileRequest` asks for the values in one window of it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..model.window import PixelWindow
from .region import compute_tile_keys
from .tile import TileRequest

_MIN_SPLIT_GAP_PIXELS = 16
_TASK_OVERHEAD_PIXELS = 4000  # one more task costs about as much as this many pixels


def group_requests_by_cell(
    requests: Sequence[TileRequest], cell_shape: tuple[int, int]
) -> list[list[TileRequest]]:
    """Return `requests` grouped by the grid cell, of `cell_shape`, that their window starts in.

    The groups, and the requests within each, are in row-major order.
    """
    cell_height, cell_width = cell_shape
    requests_by_cell = defaultdict(list)
    for request in requests:
        cell = (request.window.top // cell_height, request.window.left // cell_width)
        requests_by_cell[cell].append(request)
    return [
        sorted(requests_by_cell[cell], key=lambda request: request.window)
        for cell in sorted(requests_by_cell)
    ]


def group_points_by_tile(
    positions: np.ndarray, tile_shape: tuple[int, int], halo: int, split_clusters: bool
) -> list[np.ndarray]:
    """Return the indices of `positions`, (n, 2) rows and columns, grouped by tile.

    If `split_clusters` is true, distant clusters within a tile become separate groups where that
    reduces the pixels to compute, including a margin of `halo` pixels.
    """
    if not len(positions):
        return []
    tile_keys = compute_tile_keys(positions, tile_shape)
    order = np.argsort(tile_keys, kind="stable")
    group_starts = np.flatnonzero(np.diff(tile_keys[order])) + 1
    tile_groups = np.split(order, group_starts)
    if not split_clusters:
        return tile_groups
    cluster_groups = []
    for point_indices in tile_groups:
        cluster_groups.extend(_split_at_gaps(positions, point_indices, halo))
    return cluster_groups


def _estimate_cost(positions: np.ndarray, groups: Sequence[np.ndarray], halo: int) -> int:
    """Return the cost, in pixels, of computing each of `groups` in a task of its own."""
    cost = 0
    for point_indices in groups:
        padded_window = PixelWindow.from_pixels(*positions[point_indices].T).pad(halo)
        cost += padded_window.pixel_count + _TASK_OVERHEAD_PIXELS
    return cost


def _split_at_gaps(positions: np.ndarray, point_indices: np.ndarray, halo: int) -> list[np.ndarray]:
    """Split `point_indices` recursively at the widest gap, wherever that lowers the cost."""
    widest_gap = max(halo // 2, _MIN_SPLIT_GAP_PIXELS)  # only a wider gap is a candidate
    is_before_gap = None
    for coordinates in positions[point_indices].T:
        distinct_coordinates = np.unique(coordinates)
        gaps = np.diff(distinct_coordinates)
        if len(gaps) and gaps.max() > widest_gap:
            widest_gap = gaps.max()
            is_before_gap = coordinates <= distinct_coordinates[gaps.argmax()]
    if is_before_gap is None:
        return [point_indices]
    groups = [
        *_split_at_gaps(positions, point_indices[is_before_gap], halo),
        *_split_at_gaps(positions, point_indices[~is_before_gap], halo),
    ]
    if _estimate_cost(positions, groups, halo) < _estimate_cost(positions, [point_indices], halo):
        return groups
    return [point_indices]
