"""MIN_AREA and the field area_m2 are in square metres in any CRS."""

import numpy as np
import pytest
from rasterio import Affine

from bandfold import core

from class_maps import SIEVED_TWO_CLUMP_MAP, TWO_CLUMP_MAP, rasterize_polygons, read_polygons
from helpers import TRANSFORM, read_raster, write_raster

US_FEET_CRS = "+proj=utm +zone=17 +datum=WGS84 +units=us-ft"

pytestmark = pytest.mark.parametrize(
    ("crs", "transform", "pixel_area"),
    [
        pytest.param("EPSG:32633", TRANSFORM * Affine.rotation(31), 100, id="rotated"),
        pytest.param("EPSG:32633", Affine(0.1, 0, 400_000, 0, 0.1, 5_800_000), 0.01, id="south-up"),
        pytest.param(US_FEET_CRS, Affine(100, 0, 2e6, 0, -100, 1e7), 929.034, id="feet"),
        pytest.param("EPSG:4326", Affine(1e-3, 0, 10, 0, -1e-3, 60), 6218, id="geographic"),
        pytest.param("EPSG:3857", Affine(20, 0, 0, 0, -20, 8_399_738), 100.33, id="mercator"),
    ],
)


def test_min_area_is_in_square_metres(crs, transform, pixel_area):
    write_raster("map.tif", TWO_CLUMP_MAP, crs=crs, transform=transform)
    core.finish_map("map.tif", min_area=8.9 * pixel_area, classes="classes.tif")
    np.testing.assert_array_equal(read_raster("classes.tif"), SIEVED_TWO_CLUMP_MAP)
    assert (core.finish_map("map.tif", min_area=9.1 * pixel_area)["classes"] == 1).all()


@pytest.fixture
def polygon_layer(crs, transform, pixel_area):
    write_raster("map.tif", TWO_CLUMP_MAP, crs=crs, transform=transform)
    core.finish_map("map.tif", min_area=8.9 * pixel_area, polygons="polygons.gpkg")
    return read_polygons("polygons.gpkg")


def test_polygon_area_is_in_square_metres(polygon_layer, pixel_area):
    _, fields = polygon_layer
    np.testing.assert_allclose(fields["area_m2"], pixel_area * fields["pixels"], rtol=1e-3)


def test_polygons_align_with_raster(polygon_layer, transform):
    polygons, fields = polygon_layer
    rasterized = rasterize_polygons(polygons, fields["value"], TWO_CLUMP_MAP.shape, transform)
    np.testing.assert_array_equal(rasterized, SIEVED_TWO_CLUMP_MAP)


def test_polygon_exteriors_are_anticlockwise(polygon_layer):
    polygons, _ = polygon_layer
    assert all(polygon.exterior.is_ccw for polygon in polygons)
