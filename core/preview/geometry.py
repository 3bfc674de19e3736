"""Conversions between a scene's pixels and map coordinates in its CRS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine.grid import Grid
from ..model.window import PixelWindow

Point = tuple[float, float]  # x and y in the scene's CRS
Pixel = tuple[int, int]  # row and column

_MAX_VIEWPORT_PIXEL_COUNT = 1_100_000  # so that a new label is rendered within about a second
_MAX_PIXEL_COORDINATE = 2**31
_SCENE_CRS = ""  # tells `Grid` that coordinates need no reprojection


@dataclass(frozen=True, kw_only=True)
class Viewport:
    """The visible `window` of the scene, of which every `step`-th row and column is rendered."""

    window: PixelWindow
    step: int


class SceneGeometry:
    """A scene's grid behind an interface of plain Python numbers, for the panel."""

    def __init__(self, grid: Grid) -> None:
        grid.check_not_raw_swath()
        self._grid = grid

    def find_pixel(self, point: Point) -> Pixel | None:
        """Return the pixel that contains `point`, or None if it is outside the scene."""
        column, row = self._grid.to_pixel_coordinates(np.array([point]), _SCENE_CRS)[0]
        if 0 <= row < self._grid.height and 0 <= column < self._grid.width:
            return int(row), int(column)
        return None

    def compute_corners(self, window: PixelWindow | None = None) -> list[Point]:
        """Return the corners of `window` (default: the scene), clockwise from the top left."""
        if window is None:
            window = self._grid.window
        top, bottom, left, right = window
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) - 0.5
        return [(x, y) for x, y in self._grid.compute_pixel_centres(corners).tolist()]

    def compute_pixel_corners(self, pixel: Pixel) -> list[Point]:
        """Return the corners of `pixel`, clockwise from the top left."""
        return self.compute_corners(create_pixel_window(pixel))

    def create_viewport(self, points: Sequence[Point], screen_pixel_size: float) -> Viewport:
        """Return the viewport that bounds `points`, no finer than `screen_pixel_size` CRS units."""
        coordinates = self._grid.to_pixel_coordinates(np.array(points), _SCENE_CRS)
        columns, rows = np.floor(coordinates.clip(-1, _MAX_PIXEL_COORDINATE)).T
        window = PixelWindow.from_pixels(rows, columns).intersect(self._grid.window)
        scene_pixel_size = abs(self._grid.affine.determinant) ** 0.5
        screen_step = round(screen_pixel_size / scene_pixel_size)
        min_step = compute_decimation_step(window.pixel_count, _MAX_VIEWPORT_PIXEL_COUNT)
        return Viewport(window=window, step=max(screen_step, min_step))


def create_pixel_window(pixel: Pixel) -> PixelWindow:
    """Return the 1 × 1 window of `pixel`."""
    row, column = pixel
    return PixelWindow(top=row, bottom=row + 1, left=column, right=column + 1)


def compute_decimation_step(pixel_count: int, max_pixel_count: int) -> int:
    """Return the smallest row and column step that reduces `pixel_count` to `max_pixel_count`."""
    return max(math.ceil((pixel_count / max_pixel_count) ** 0.5), 1)
