"""The QGIS project's datum transformations, applied to the layers that accompany a scene."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS

from ..engine.grid import Grid
from ..engine.scene import Scene
from ..parameters.inputs import PointTransform, PointTransformFactory, RasterSource, VectorFeatures
from .rasters.files import open_dataset, resolve_data_path
from .rasters.scene import read_grid

LayerT = TypeVar("LayerT", VectorFeatures, RasterSource, Scene)


def apply_datum_transform(
    layer: LayerT, grid: Grid, reprojection: PointTransformFactory | None
) -> LayerT:
    """Return `layer`, positioned on `grid` as the QGIS project displays it.

    Vector features are reprojected, and rasters are translated. If `reprojection` leaves the
    choice of transformation to PROJ, `layer` itself is returned.
    """
    if not reprojection or not grid.has_transformable_crs:
        return layer
    if isinstance(layer, VectorFeatures):
        return _reproject_features(layer, grid, reprojection)  # type: ignore[return-value]
    if isinstance(layer, RasterSource):
        return _shift_raster_source(layer, grid, reprojection)
    return _shift_scene(layer, grid, reprojection)


def _format_wkt(crs: CRS) -> str:
    return crs.to_wkt(version="WKT2_2019")


def _reproject_features(
    features: VectorFeatures, grid: Grid, reprojection: PointTransformFactory
) -> VectorFeatures:
    target_wkt = _format_wkt(grid.crs)
    transform_point = reprojection(features.crs, target_wkt)
    if not transform_point:
        return features
    geometries = [
        _transform_geometry(geometry, transform_point) for geometry in features.geometries
    ]
    return replace(features, geometries=geometries, crs=target_wkt)


def _transform_geometry(
    geometry: Mapping[str, Any] | None, transform_point: PointTransform
) -> Mapping[str, Any] | None:
    if not geometry:
        return None
    members = geometry.get("geometries", ())
    return {
        "type": geometry["type"],
        "coordinates": _transform_coordinates(geometry.get("coordinates"), transform_point),
        "geometries": [_transform_geometry(member, transform_point) for member in members],
    }


def _transform_coordinates(coordinates: Any, transform_point: PointTransform) -> Any:
    """Transform a GeoJSON position, or lists of positions nested to any depth."""
    if coordinates and isinstance(coordinates[0], int | float):
        return transform_point(*coordinates[:2])
    return [_transform_coordinates(part, transform_point) for part in coordinates or ()]


def _compute_datum_shift(
    source_crs: CRS | None,
    target_crs: CRS,
    reference_grid: Grid,
    reprojection: PointTransformFactory,
) -> tuple[float, float] | None:
    """Return the (x, y) offset in `source_crs` that makes PROJ agree with the project.

    rasterio always warps with PROJ's default transformation. Over one scene, two transformations
    differ only by a translation, which is measured at the centre of `reference_grid`.
    """
    if not source_crs:
        return None
    transform_point = reprojection(_format_wkt(source_crs), _format_wkt(target_crs))
    if not transform_point:
        return None
    centre_pixel = (reference_grid.width / 2, reference_grid.height / 2)
    centre_x, centre_y = reference_grid.affine * centre_pixel
    (x,), (y,) = warp.transform(reference_grid.crs, source_crs, [centre_x], [centre_y])
    target_x, target_y = transform_point(x, y)
    if not np.isfinite([target_x, target_y]).all():
        return None
    (shifted_x,), (shifted_y,) = warp.transform(target_crs, source_crs, [target_x], [target_y])
    return shifted_x - x, shifted_y - y


def _shift_raster_source(
    source: RasterSource, grid: Grid, reprojection: PointTransformFactory
) -> RasterSource:
    with open_dataset(replace(source, path=resolve_data_path(source.path))) as dataset:
        source_crs = read_grid(dataset, source).crs
    shift = _compute_datum_shift(source_crs, grid.crs, grid, reprojection)
    if shift is None:
        return source
    return replace(source, datum_shift=shift)


def _shift_scene(scene: Scene, grid: Grid, reprojection: PointTransformFactory) -> Scene:
    if not scene.grid.is_georeferenced:
        return scene
    # The shift is measured at the centre of `scene`, which may be far from `grid`.
    shift = _compute_datum_shift(scene.grid.crs, grid.crs, scene.grid, reprojection)
    if shift is None:
        return scene
    transform = Affine.translation(*shift) * scene.grid.transform
    return replace(scene, grid=replace(scene.grid, transform=transform))
