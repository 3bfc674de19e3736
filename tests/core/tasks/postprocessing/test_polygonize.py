"""The POLYGONS output of `finish_map`, through `osgeo` and through pyogrio."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.tasks.postprocessing import polygon_writer, polygonize

from class_maps import (
    PIXEL_AREA,
    TWO_CLUMP_MAP,
    create_random_map,
    iter_clump_masks,
    rasterize_polygons,
    read_polygons,
    set_strip_pixel_count,
)
from helpers import RecordingFeedback, write_raster


@pytest.fixture(autouse=True, params=["osgeo", "pyogrio"])
def vector_backend(request, monkeypatch):
    if request.param == "osgeo":
        pytest.importorskip("osgeo")
    else:
        monkeypatch.setitem(sys.modules, "osgeo", None)


@given(
    seed=st.integers(0, 999),
    strip_height=st.integers(1, 20),
    polygons_per_chunk=st.sampled_from([1, 7, 20_000]),
    class_count=st.integers(2, 4),
    sigma=st.sampled_from([0, 0.7]),
    path=st.sampled_from(["polygons.gpkg", "polygons.geojson"]),
)
def test_polygonize_gives_one_valid_polygon_per_clump(
    monkeypatch, seed, strip_height, polygons_per_chunk, class_count, sigma, path
):
    class_map = create_random_map(seed, class_count=class_count, sigma=sigma)
    set_strip_pixel_count(monkeypatch, class_map.shape[1] * strip_height)
    monkeypatch.setattr(polygon_writer, "_POLYGONS_PER_CHUNK", polygons_per_chunk)
    core.finish_map(write_raster("map.tif", class_map, nodata=0), polygons=path)
    polygons, fields = read_polygons(path)
    assert shapely.is_valid(polygons).all()
    assert sorted(fields["pixels"]) == sorted(mask.sum() for mask in iter_clump_masks(class_map))
    rasterized = rasterize_polygons(polygons, fields["value"], class_map.shape)
    np.testing.assert_array_equal(rasterized, class_map)
    np.testing.assert_allclose(fields["area_m2"], shapely.area(polygons))
    for polygon in polygons:
        assert polygon.exterior.is_ccw
        assert not any(hole.is_ccw for hole in polygon.interiors)


def test_polygonize_leaves_no_vertices_at_strip_borders(monkeypatch):
    set_strip_pixel_count(monkeypatch, TWO_CLUMP_MAP.shape[1])
    core.finish_map(write_raster("map.tif", TWO_CLUMP_MAP), polygons="polygons.gpkg")
    polygons, _ = read_polygons("polygons.gpkg")
    assert sorted(shapely.get_num_coordinates(polygons)) == [5, 5, 15]


def test_polygonize_splits_clump_beyond_vertex_limit(monkeypatch):
    class_map = create_random_map(0, shape=(60, 40), class_count=2, sigma=0, nodata_fraction=0.01)
    class_map[::2] = 1
    class_map[:, ::3] = 1
    set_strip_pixel_count(monkeypatch, 200)
    monkeypatch.setattr(polygonize, "MAX_PENDING_VERTICES", 300)
    feedback = RecordingFeedback()
    path = write_raster("map.tif", class_map, nodata=0)
    core.finish_map(path, polygons="polygons.gpkg", feedback=feedback)
    polygons, fields = read_polygons("polygons.gpkg")
    assert shapely.is_valid(polygons).all()
    assert shapely.get_num_coordinates(polygons).max() < 700
    expected_area = PIXEL_AREA * np.count_nonzero(class_map)
    assert shapely.area(polygons).sum() == fields["area_m2"].sum() == expected_area
    rasterized = rasterize_polygons(polygons, fields["value"], class_map.shape)
    np.testing.assert_array_equal(rasterized, class_map)
    assert "were split" in feedback.warning_text


def test_polygonize_without_georeferencing_uses_pixel_units():
    result = core.finish_map(TWO_CLUMP_MAP, min_area=5, polygons="polygons.gpkg")
    assert set(result) == {"polygons"}
    polygons, fields = read_polygons("polygons.gpkg")
    assert sorted(fields["area"]) == [9, 135]
    assert shapely.total_bounds(polygons).tolist() == [0, -12, 12, 0]  # as QGIS displays the raster


@pytest.fixture(params=[16, 90])
def geopackage_polygons(request, monkeypatch):
    """Write polygons.gpkg from a map of one strip or of several, and return its geometries."""
    set_strip_pixel_count(monkeypatch, 2000)
    shape = (request.param, request.param)
    class_map = create_random_map(0, shape=shape, class_count=6, sigma=0, nodata_fraction=0)
    core.finish_map(write_raster("map.tif", class_map), polygons="polygons.gpkg")
    polygons, _ = read_polygons("polygons.gpkg")
    return polygons


def query_geopackage(statement):
    with closing(sqlite3.connect("polygons.gpkg")) as connection:
        return connection.execute(statement).fetchall()


def test_geopackage_metadata_matches_features(geopackage_polygons):
    layer_info = pyogrio.read_info("polygons.gpkg")
    assert layer_info["features"] == len(geopackage_polygons)
    assert layer_info["crs"] == "EPSG:32633"
    assert layer_info["total_bounds"] == tuple(shapely.total_bounds(geopackage_polygons))


def test_geopackage_spatial_filter_finds_intersecting_features(geopackage_polygons):
    bounds = (400_031, 5_799_901, 400_069, 5_799_949)
    expected_count = shapely.intersects(geopackage_polygons, shapely.box(*bounds)).sum()
    _, _, geometries, _ = pyogrio.raw.read("polygons.gpkg", bbox=bounds)
    assert len(geometries) == expected_count < len(geopackage_polygons)


def test_geopackage_spatial_index_is_complete(geopackage_polygons):
    assert query_geopackage("SELECT rtreecheck('rtree_polygons_geom')") == [("ok",)]
    expected_count = len(geopackage_polygons)
    assert query_geopackage("SELECT count(*) FROM rtree_polygons_geom") == [(expected_count,)]
    # This trigger keeps the index up to date when the user edits the layer.
    assert ("rtree_polygons_geom_insert",) in query_geopackage("SELECT name FROM sqlite_master")
