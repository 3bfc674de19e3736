"""`RasterizedFeatures`: which pixels a geometry labels."""

import rasterio

from bandfold.core.engine.grid import Grid
from bandfold.core.engine.labels import CLASS_CONFLICT
from bandfold.core.io.vectors.rasterization import RasterizedFeatures
from bandfold.core.parameters.inputs import VectorFeatures
from bandfold.core.runtime.execution import Runtime

from helpers import CRS, TRANSFORM, create_rectangle, pixel_to_coordinates

LABEL_SYMBOLS = {-1: ".", CLASS_CONFLICT: "x"}


def rasterize_to_text(*labelled_geometries):
    """Return the rows of a 6 x 6 label raster; "." is unlabelled and "x" a class conflict."""
    features = VectorFeatures(geometries=[geometry for geometry, _ in labelled_geometries], crs=CRS)
    labels = [label for _, label in labelled_geometries]
    grid = Grid(height=6, width=6, transform=TRANSFORM, crs=rasterio.CRS.from_string(CRS))
    raster = RasterizedFeatures(features, labels, grid, Runtime.from_feedback()).read(grid.window)
    return " ".join(
        "".join(LABEL_SYMBOLS.get(label, str(label)) for label in row) for row in raster.tolist()
    )


def create_geometry(geometry_type, *pixel_positions):
    coordinates = [pixel_to_coordinates(*position) for position in pixel_positions]
    if geometry_type == "Polygon":
        coordinates = [coordinates]
    return {"type": geometry_type, "coordinates": coordinates}


def test_overlapping_polygons_conflict_only_between_classes():
    actual = rasterize_to_text(
        (create_rectangle(-3, -3, 4.6), 0),
        (create_rectangle(1, 1, 2), 1),
        (create_rectangle(2, 2, 2), 1),
    )
    assert actual == "00.... 0x1... .111.. ..11.. ...... ......"


def test_lines_and_points_label_touched_pixels():
    actual = rasterize_to_text(
        (create_geometry("LineString", (0.2, 0.2), (1.9, 2.2)), 0),
        (create_geometry("MultiPoint", (5.9, 0.1), (9, 9)), 1),
    )
    assert actual == "00.... .00... ...... ...... ...... 1....."


def test_subpixel_polygon_labels_pixel_unless_larger_polygon_covers_it():
    actual = rasterize_to_text(
        (create_rectangle(0.1, 0.1, 0.2), 0),
        (create_rectangle(2.1, 2.1, 0.2), 0),
        (create_rectangle(4.1, 4.1, 0.2), 0),
        (create_rectangle(4.7, 4.7, 0.2), 1),
        (create_rectangle(2, 2, 1), 1),
    )
    assert actual == "0..... ...... ..1... ...... ....x. ......"


def test_self_intersecting_polygon_labels_both_parts():
    polygon = create_geometry("Polygon", (-0.2, 0), (4.2, 4), (-0.2, 4), (4.2, 0), (-0.2, 0))
    assert rasterize_to_text((polygon, 0)) == "0..0.. 0000.. 0000.. 0..0.. ...... ......"


def test_polygon_hole_is_unlabelled():
    exterior_ring = create_rectangle(0, 0, 3)["coordinates"][0]
    interior_ring = create_rectangle(1, 1, 1)["coordinates"][0]
    polygon = {"type": "Polygon", "coordinates": [exterior_ring, interior_ring]}
    assert rasterize_to_text((polygon, 0)) == "000... 0.0... 000... ...... ...... ......"
