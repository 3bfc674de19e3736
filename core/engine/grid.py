"""A raster's pixel grid: its size and its georeferencing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer, from_gcps

from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from .io_errors import GDAL_ERRORS, NO_CRS_OPERATION_ERROR
from .proj_data import configure_proj_data_path

configure_proj_data_path()  # before any CRS is created

_ALIGNMENT_STEPS_PER_PIXEL = 100  # the corners of aligned grids differ by less than one step


@dataclass(frozen=True)
class Grid:
    """A raster's size, and its georeferencing by a geotransform or ground control points (GCPs)."""

    height: int
    width: int
    transform: Affine
    crs: CRS | None
    gcps: tuple[Any, ...] = ()
    rpcs: Any = None
    has_geolocation_arrays: bool = False  # the file has arrays of longitude and latitude

    @property
    def window(self) -> PixelWindow:
        """The window of the whole grid."""
        return PixelWindow(top=0, bottom=self.height, left=0, right=self.width)

    @property
    def is_georeferenced(self) -> bool:
        """Whether the grid has GCPs, or a geotransform other than the identity."""
        return bool(self.gcps) or not self.transform.is_identity

    @property
    def affine(self) -> Affine:
        """The transform from (column, row) to map coordinates; for GCPs, the best fit."""
        return from_gcps(self.gcps) if self.gcps else self.transform

    @property
    def has_transformable_crs(self) -> bool:
        """Whether the CRS is geographic or projected, and so can be transformed to others."""
        return _is_transformable(self.crs)

    @property
    def corners(self) -> np.ndarray:
        """The (3, 2) map coordinates of the top left, top right and bottom left corners."""
        pixel_corners = ((0, 0), (self.width, 0), (0, self.height))
        return np.array([self.affine * corner for corner in pixel_corners])

    def to_profile(self) -> dict[str, Any]:
        """Return the rasterio profile entries that give a new raster this grid."""
        profile = {"height": self.height, "width": self.width, "crs": self.crs, "rpcs": self.rpcs}
        if self.gcps:
            return profile | {"gcps": list(self.gcps), "crs": self.crs or CRS()}
        if self.is_georeferenced:
            return profile | {"transform": self.transform}
        return profile

    def is_aligned_with(self, other: Grid) -> bool:
        """Return whether `other` has the same pixels; without georeferencing, the same size."""
        if (self.height, self.width) != (other.height, other.width):
            return False
        if not (self.is_georeferenced and other.is_georeferenced):
            return True
        pixel_size = abs(self.affine.determinant) ** 0.5
        max_corner_offset = np.abs(self.corners - other.corners).max()
        has_same_corners = bool(max_corner_offset < pixel_size / _ALIGNMENT_STEPS_PER_PIXEL)
        return has_same_corners and not self.requires_reprojection(other.crs)

    def requires_reprojection(self, crs: CRS | None) -> bool:
        """Return whether `crs` differs from the grid's CRS, and both are transformable."""
        return self.has_transformable_crs and _is_transformable(crs) and self.crs != crs

    def check_not_raw_swath(self) -> None:
        """Raise `BandfoldError` for an unrectified swath, whose pixels only warping can locate."""
        if not self.is_georeferenced and (self.rpcs or self.has_geolocation_arrays):
            method = "RPCs" if self.rpcs else "geolocation arrays"
            raise BandfoldError(
                f"The raster is georeferenced only by {method}, so vector layers cannot be "
                "aligned with its pixels; warp the scene first (Raster > Projections > Warp), or "
                "give labels as a raster of the same rows and columns."
            )

    def compute_pixel_centres(self, positions: np.ndarray) -> np.ndarray:
        """Return the (n, 2) x and y at which QGIS displays `positions`, (n, 2) rows and columns."""
        rows, columns = positions.T
        if self.gcps:
            with GCPTransformer(list(self.gcps)) as transformer:
                return np.column_stack(transformer.xy(rows, columns))
        x, y = self.transform * (columns + 0.5, rows + 0.5)
        return np.column_stack([x, y if self.is_georeferenced else -y])

    def to_pixel_coordinates(self, points: np.ndarray, crs: str) -> np.ndarray:
        """Return the (n, 2) fractional columns and rows of `points`, (n, 2) x and y in `crs`.

        An empty `crs` means the grid's own. Points that cannot be transformed are NaN.
        """
        x, y = self._transform_to_grid_crs(points, crs).T
        if self.gcps:
            with GCPTransformer(list(self.gcps)) as transformer:
                rows, columns = transformer.rowcol(x, y, op=float)
                return np.column_stack([columns, rows])
        if not self.is_georeferenced and np.median(y) < 0:
            y = -y  # QGIS displays an image without georeferencing below the x axis
        return np.column_stack(~self.transform * (x, y))

    def _transform_to_grid_crs(self, points: np.ndarray, crs: str) -> np.ndarray:
        source_crs = CRS.from_user_input(crs) if crs else None
        if not source_crs:
            return points
        if self.requires_reprojection(source_crs):
            transformed_points = _transform_points(points, source_crs, self.crs)
            if not np.isfinite(transformed_points[:, 0]).any():
                raise BandfoldError(
                    "A vector layer's coordinates cannot be transformed to the raster's CRS; check "
                    "the CRS that is set for that layer."
                )
            return transformed_points
        if source_crs.is_geographic and not self.is_georeferenced:
            # Pixel coordinates would span more than one unit, so these are real degrees.
            extent = np.ptp(points, axis=0).max()
            if 0 < extent < 1:
                raise BandfoldError(
                    "A vector layer is in degrees, but the raster has no georeferencing; "
                    "georeference it, or digitise the layer on the raster as QGIS shows it."
                )
        return points


def _is_transformable(crs: CRS | None) -> bool:
    return bool(crs and (crs.is_geographic or crs.is_projected))


def _transform_points(points: np.ndarray, source_crs: CRS, target_crs: CRS | None) -> np.ndarray:
    """Return the (n, 2) `points` in `target_crs`, with NaN for those that PROJ rejects.

    One invalid point makes the whole call fail, so it is isolated by bisection.
    """
    try:
        transformed_points = np.column_stack(warp.transform(source_crs, target_crs, *points.T))
    except GDAL_ERRORS as error:
        if len(points) == 1 or isinstance(error, NO_CRS_OPERATION_ERROR):
            return np.full(points.shape, np.nan)
        halves = np.array_split(points, 2)
        return np.vstack([_transform_points(half, source_crs, target_crs) for half in halves])
    return np.where(np.isfinite(transformed_points), transformed_points, np.nan)
