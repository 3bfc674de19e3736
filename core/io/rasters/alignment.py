"""Resampling of label and ancillary rasters to the grid of a scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.vrt import WarpedVRT

from ...engine.grid import Grid
from ...engine.scaling import NoDataRanges
from ...engine.scene import AncillaryRaster
from ...methods.validation.accuracy import divide_or_nan
from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from .files import check_raster_supported, open_dataset, resolve_data_path
from .scene import read_grid, read_nodata
from .undeclared_fill import CERTAIN_FILL_VALUES

_MAX_SUPERSAMPLING_FACTOR = 4  # samples of a finer raster along each side of a scene pixel
_MAX_VALUES_PER_READ = 2_000_000
_WARP_TOLERANCE_PIXELS = 0.01
_PLACEHOLDER_CRS = "EPSG:3857"  # as both source and target CRS, it disables reprojection


def check_alignable(name: str, source_grid: Grid, scene_grid: Grid) -> None:
    """Raise `BandfoldError` unless the raster `name` is on `scene_grid` or can be warped to it."""
    if scene_grid.is_aligned_with(source_grid):
        return
    if not scene_grid.is_georeferenced or not source_grid.is_georeferenced or scene_grid.gcps:
        raise BandfoldError(
            f"{name} is not on the scene's grid, and one of the two lacks the georeferencing to "
            "align them; give both the same grid."
        )


def read_aligned(
    dataset: Any, source_grid: Grid, target_grid: Grid, window: PixelWindow
) -> tuple[np.ndarray, np.ndarray]:
    """Resample `dataset` from `source_grid` to `window` of `target_grid`, by nearest neighbour.

    Return the stored values and a mask of the file's coverage, both (bands, rows, columns).
    The caller must still apply the NoData ranges.
    """
    if target_grid.is_aligned_with(source_grid):
        values = dataset.read(window=window.rasterio_ranges)
        if dataset.nodata is None:
            return values, dataset.read_masks(window=window.rasterio_ranges) > 0
        return values, np.ones(values.shape, bool)
    is_reprojectable = target_grid.has_transformable_crs and source_grid.has_transformable_crs
    with WarpedVRT(
        dataset,
        src_crs=source_grid.crs if is_reprojectable else _PLACEHOLDER_CRS,
        src_transform=None if source_grid.gcps else source_grid.transform,
        crs=target_grid.crs if is_reprojectable else _PLACEHOLDER_CRS,
        transform=target_grid.transform,
        width=target_grid.width,
        height=target_grid.height,
        dtype="float64",
        nodata=np.nan,
        tolerance=_WARP_TOLERANCE_PIXELS,
    ) as warped_dataset:
        values = warped_dataset.read(window=window.rasterio_ranges)
    is_valid = ~np.isnan(values)
    return np.where(is_valid, values, 0).astype(dataset.dtypes[0]), is_valid


@dataclass(frozen=True, kw_only=True)
class _AncillaryFileReader:
    source: RasterSource
    driver: str
    source_grid: Grid
    supersampled_grid: Grid  # the scene's grid, with `supersampling_factor` times the resolution
    supersampling_factor: int
    nodata_ranges: NoDataRanges
    fill_values: Sequence[float]

    def read_window(self, window: PixelWindow) -> np.ndarray:
        """Return the scaled mean of each pixel's valid samples, as float32 (pixels, bands)."""
        with open_dataset(self.source, self.driver) as dataset:
            values_per_row = window.shape[1] * self.supersampling_factor**2 * dataset.count
            strip_height = max(_MAX_VALUES_PER_READ // values_per_row, 1)
            strips = window.split_into_tiles(strip_height, window.right)
            means = np.vstack([self._read_pixel_means(dataset, strip) for strip in strips])
            return (means * dataset.scales + dataset.offsets).astype(np.float32)

    def _read_pixel_means(self, dataset: Any, window: PixelWindow) -> np.ndarray:
        factor = self.supersampling_factor
        supersampled_window = PixelWindow(
            top=window.top * factor,
            bottom=window.bottom * factor,
            left=window.left * factor,
            right=window.right * factor,
        )
        values, is_valid = read_aligned(
            dataset, self.source_grid, self.supersampled_grid, supersampled_window
        )
        band_count = len(values)
        nodata_mask = self.nodata_ranges.compute_nodata_mask(values.reshape(band_count, -1).T)
        if nodata_mask is not None:
            is_valid &= ~nodata_mask.T.reshape(values.shape)
        is_valid &= ~np.isin(values, self.fill_values)
        height, width = window.shape
        grouped_shape = (band_count, height, factor, width, factor)
        sums = np.where(is_valid, values, 0).reshape(grouped_shape).sum(axis=(2, 4), dtype=float)
        valid_counts = is_valid.reshape(grouped_shape).sum(axis=(2, 4))
        return divide_or_nan(sums, valid_counts).reshape(band_count, -1).T


def open_ancillary_raster(
    source: RasterSource, grid: Grid, fill_values: Sequence[float] = CERTAIN_FILL_VALUES
) -> tuple[AncillaryRaster, list[str]]:
    """Return `source` as an ancillary raster on the scene's `grid`, and the paths of its files.

    The stored `fill_values` are treated as NoData.
    """
    source = replace(source, path=resolve_data_path(source.path))
    name = Path(source.path).name
    with open_dataset(source) as dataset:
        check_raster_supported(dataset)
        source_grid = read_grid(dataset, source)
        check_alignable(name, source_grid, grid)
        factor = _compute_supersampling_factor(source_grid, grid)
        reader = _AncillaryFileReader(
            source=source,
            driver=dataset.driver,
            source_grid=source_grid,
            supersampled_grid=_supersample_grid(grid, factor),
            supersampling_factor=factor,
            nodata_ranges=read_nodata(dataset, source),
            fill_values=fill_values,
        )
        raster = AncillaryRaster(
            name=name, band_count=dataset.count, read_window=reader.read_window
        )
        return raster, dataset.files


def _supersample_grid(grid: Grid, factor: int) -> Grid:
    if factor == 1:
        return grid
    return Grid(
        height=grid.height * factor,
        width=grid.width * factor,
        transform=grid.transform * Affine.scale(1 / factor),
        crs=grid.crs,
    )


def _compute_supersampling_factor(source_grid: Grid, scene_grid: Grid) -> int:
    """Return the number of source pixels along one side of a scene pixel, rounded and clipped."""
    if scene_grid.is_aligned_with(source_grid):
        return 1
    scene_crs_wkt = scene_grid.crs.to_wkt() if scene_grid.crs else ""
    corners = source_grid.to_pixel_coordinates(scene_grid.corners, scene_crs_wkt)
    resolution_ratio = np.linalg.norm(corners[1] - corners[0]) / scene_grid.width
    return int(np.clip(np.nan_to_num(resolution_ratio).round(), 1, _MAX_SUPERSAMPLING_FACTOR))
