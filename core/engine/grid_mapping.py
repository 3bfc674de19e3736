"""Nearest-neighbour mappings between pixel grids of any resolution, rotation and CRS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio import Affine, warp
from scipy import ndimage

from ..model.window import PixelWindow
from .grid import Grid
from .region import Region

_KNOT_SPACING_PIXELS = 32  # between the points that are projected exactly
_PROJECTION_TILE_SIZE_PIXELS = 512
_TOLERANCE_PIXELS = 0.01
_ROUNDING_EPSILON_PIXELS = 1e-6
_MAX_COORDINATE_PIXELS = 2**31


def _project_coordinates(
    source_grid: Grid, target_grid: Grid, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the fractional `rows` and `columns` of `source_grid` on `target_grid`, as (2, n)."""
    x, y = source_grid.transform * (columns, rows)
    if source_grid.requires_reprojection(target_grid.crs):
        x, y = np.array(warp.transform(source_grid.crs, target_grid.crs, x, y))
    target_columns, target_rows = ~target_grid.transform * (x, y)
    return np.array([target_rows, target_columns])


def project_windows(source_grid: Grid, windows: Sequence[PixelWindow], target_grid: Grid) -> Region:
    """Return the region of `target_grid` that covers the `windows` of `source_grid`.

    The windows are projected in tiles, so that the region of a rotated flight line stays narrow.
    The region is empty if a corner cannot be projected.
    """
    tiles: list[PixelWindow] = []
    for window in windows:
        tiles.extend(
            window.split_into_tiles(_PROJECTION_TILE_SIZE_PIXELS, _PROJECTION_TILE_SIZE_PIXELS)
        )
    edges = np.array(tiles, float)  # (tiles, 4): top, bottom, left and right
    corner_rows = edges[:, [0, 0, 1, 1]].ravel()
    corner_columns = edges[:, [2, 3, 2, 3]].ravel()
    corners = _project_coordinates(source_grid, target_grid, corner_rows, corner_columns)
    corners = corners.reshape(2, -1, 4)
    if not np.isfinite(corners).all():
        return Region([])
    tops, lefts = np.floor(corners.min(axis=2) + _TOLERANCE_PIXELS)
    bottoms, rights = np.ceil(corners.max(axis=2) - _TOLERANCE_PIXELS)
    return Region(
        PixelWindow(top=int(top), bottom=int(bottom), left=int(left), right=int(right))
        for top, bottom, left, right in zip(tops, bottoms, lefts, rights, strict=True)
    )


def create_window_grid(grid: Grid, window: PixelWindow) -> Grid:
    """Return the grid of `window`, which is in the pixels of `grid` and may extend beyond it."""
    height, width = window.shape
    transform = grid.transform * Affine.translation(window.left, window.top)
    return Grid(height=height, width=width, transform=transform, crs=grid.crs)


@dataclass(frozen=True)
class GridMapping:
    """A scene's grid mapped to a mosaic's, by nearest neighbour so that spectra are never mixed."""

    source_grid: Grid
    target_grid: Grid
    region: Region  # the scene's data, on `target_grid`
    # If the mapping is a translation: the rows and columns to add to a target position.
    pixel_offset: tuple[int, int] | None

    @classmethod
    def from_grids(
        cls, source_grid: Grid, data_windows: Sequence[PixelWindow], target_grid: Grid
    ) -> GridMapping:
        """Return the mapping for a scene whose data lies in `data_windows` of `source_grid`."""
        height = source_grid.height
        width = source_grid.width
        corners = np.array([[0, 0, height, height], [0, width, 0, width]], float)
        corner_offsets = corners - _project_coordinates(source_grid, target_grid, *corners)
        row_offset, column_offset = np.round(corner_offsets[:, 0]).astype(int).tolist()
        max_deviation = np.abs(corner_offsets - [[row_offset], [column_offset]]).max()
        if max_deviation < 0.5 - _TOLERANCE_PIXELS:
            pixel_offset = (row_offset, column_offset)
            region = Region(
                window.translate(-row_offset, -column_offset) for window in data_windows
            )
        else:
            pixel_offset = None
            region = project_windows(source_grid, data_windows, target_grid)
        return cls(
            source_grid=source_grid,
            target_grid=target_grid,
            region=region.intersect(Region([target_grid.window])),
            pixel_offset=pixel_offset,
        )

    def compute_source_positions(self, window: PixelWindow) -> np.ndarray:
        """Return the (pixels, 2) source row and column of each pixel of the target's `window`.

        Positions may lie outside the source grid. They are interpolated bilinearly between knots.
        """
        coordinates = np.indices(window.shape).reshape(2, -1) + [[window.top], [window.left]]
        if self.pixel_offset:
            return coordinates.T + self.pixel_offset
        # The knots are fixed to the grid, so that a pixel has the same source in every window.
        first_knot = coordinates[:, :1] // _KNOT_SPACING_PIXELS
        knot_shape = (coordinates[:, -1] // _KNOT_SPACING_PIXELS - first_knot[:, 0] + 2).tolist()
        knot_indices = np.indices(knot_shape).reshape(2, -1) + first_knot
        knot_centres = knot_indices * _KNOT_SPACING_PIXELS + 0.5
        source_knots = _project_coordinates(self.target_grid, self.source_grid, *knot_centres)
        interpolated = [
            ndimage.map_coordinates(
                axis_values.reshape(knot_shape),
                coordinates / _KNOT_SPACING_PIXELS - first_knot,
                order=1,
            )
            for axis_values in source_knots
        ]
        source_coordinates = np.nan_to_num(interpolated, nan=-1).clip(-1, _MAX_COORDINATE_PIXELS)
        source_coordinates += _ROUNDING_EPSILON_PIXELS
        return np.floor(source_coordinates).astype(np.int64).T
