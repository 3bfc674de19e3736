"""Ellipsoidal areas of pixels, in any CRS."""

from __future__ import annotations

import numpy as np
from rasterio import warp

from ..model.window import PixelWindow
from .grid import Grid
from .io_errors import GDAL_ERRORS

# A projection with a lower relative area distortion, such as UTM, keeps its nominal pixel area.
_MAX_AREA_DISTORTION = 0.005
_MAX_KNOT_ROW_COUNT = 257
_MAX_KNOT_COLUMN_COUNT = 33
_DIFFERENCE_STEP_PIXELS = 0.05
_SQUARE_METRES_PER_HECTARE = 1e4
_GEOCENTRIC_CRS = "EPSG:4978"


def _create_knots(pixel_count: int, max_knot_count: int) -> np.ndarray:
    """Return evenly spaced coordinates from the first pixel centre of an axis to the last."""
    return np.linspace(0.5, pixel_count - 0.5, min(pixel_count, max_knot_count))


def _compute_interpolation_weights(knots: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the (pixels, knots) linear interpolation weights for `range(start, stop)`."""
    pixel_centres = np.arange(start, stop) + 0.5
    weights = [np.interp(pixel_centres, knots, unit_vector) for unit_vector in np.eye(len(knots))]
    return np.array(weights).T


class PixelAreas:
    """The pixel areas of a grid: in hectares on the ellipsoid, or in pixels without a usable CRS.

    Areas that vary across the grid are computed at knots, and interpolated bilinearly.
    """

    def __init__(self, grid: Grid) -> None:
        self.unit = "pixels"
        self._uniform_area = 1.0
        self._knot_areas: np.ndarray | None = None
        if not (grid.has_transformable_crs and grid.is_georeferenced and grid.crs):
            return
        self._knot_rows = _create_knots(grid.height, _MAX_KNOT_ROW_COUNT)
        self._knot_columns = _create_knots(grid.width, _MAX_KNOT_COLUMN_COUNT)
        try:
            knot_areas = self._compute_knot_areas(grid)
        except GDAL_ERRORS:  # a CRS of another planet, or corners outside the globe
            knot_areas = np.full((1, 1), np.nan)
        has_knot_areas = np.isfinite(knot_areas).all()
        if grid.crs.is_projected:
            metres_per_unit = grid.crs.linear_units_factor[1]
            square_metres = abs(grid.affine.determinant) * metres_per_unit**2
            nominal_area = square_metres / _SQUARE_METRES_PER_HECTARE
            if (
                not has_knot_areas
                or np.abs(knot_areas / nominal_area - 1).max() < _MAX_AREA_DISTORTION
            ):
                self.unit = "ha"
                self._uniform_area = nominal_area
                return
        if has_knot_areas:
            self.unit = "ha"
            self._knot_areas = knot_areas

    def _compute_knot_areas(self, grid: Grid) -> np.ndarray:
        """Return the pixel area at each knot in hectares, from geocentric central differences."""
        column_grid, row_grid = np.meshgrid(self._knot_columns, self._knot_rows)
        columns = column_grid.ravel()
        rows = row_grid.ravel()

        def to_geocentric(column_offset: float = 0, row_offset: float = 0) -> np.ndarray:
            x, y = grid.affine * (columns + column_offset, rows + row_offset)
            return np.transpose(warp.transform(grid.crs, _GEOCENTRIC_CRS, x, y, np.zeros_like(x)))

        step = _DIFFERENCE_STEP_PIXELS
        column_tangents = to_geocentric(column_offset=step) - to_geocentric(column_offset=-step)
        row_tangents = to_geocentric(row_offset=step) - to_geocentric(row_offset=-step)
        normals = np.cross(column_tangents, row_tangents)
        square_metres = np.linalg.norm(normals, axis=1) / (2 * step) ** 2
        return square_metres.reshape(len(self._knot_rows), -1) / _SQUARE_METRES_PER_HECTARE

    def compute_pixel_areas(self, window: PixelWindow) -> np.ndarray:
        """Return the (rows, columns) areas of the pixels in `window`, in `unit`."""
        if self._knot_areas is None:
            return np.broadcast_to(self._uniform_area, window.shape)
        row_weights = _compute_interpolation_weights(self._knot_rows, window.top, window.bottom)
        column_weights = _compute_interpolation_weights(
            self._knot_columns, window.left, window.right
        )
        return row_weights @ self._knot_areas @ column_weights.T

    def compute_class_areas(
        self, window: PixelWindow, class_indices: np.ndarray, class_count: int
    ) -> np.ndarray:
        """Return the (class_count,) area of each class in `window`, in `unit`.

        `class_indices` is (rows, columns), and negative where a pixel has no class.
        """
        has_class = class_indices >= 0
        if self._knot_areas is None:
            return np.bincount(class_indices[has_class], minlength=class_count) * self._uniform_area
        pixel_areas = self.compute_pixel_areas(window)[has_class]
        return np.bincount(class_indices[has_class], weights=pixel_areas, minlength=class_count)
