"""`Grid`."""

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS

from bandfold.core.engine.grid import Grid


def test_to_pixel_coordinates_returns_nan_only_for_unprojectable_points():
    grid = Grid(
        height=9,
        width=9,
        transform=Affine(10, 0, 400_000, 0, -10, 5_800_000),
        crs=CRS.from_epsg(32633),
    )
    valid_point = np.ravel(warp.transform(grid.crs, "EPSG:4326", [400_025], [5_799_985]))
    points = np.array([valid_point, [13, 520], [105, 0], valid_point])
    actual = grid.to_pixel_coordinates(points, "EPSG:4326")
    np.testing.assert_allclose(actual, [[2.5, 1.5], [np.nan] * 2, [np.nan] * 2, [2.5, 1.5]])
