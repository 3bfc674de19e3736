"""Opening a sensor product or a GDAL raster as a `Scene`, with its grid and NoData ranges."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.enums import ColorInterp

from ...engine.grid import Grid
from ...engine.scaling import NO_FILL, FillRule, NoDataRanges
from ...engine.scene import Scene
from ...model.bands import Provenance
from ...parameters.inputs import RasterSource
from ...parameters.limits import MAX_BANDS
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ..products.cubes import CubeStack
from ..products.discovery import find_product
from ..products.dlr import is_spectral_image
from ..products.geotiff_export import write_product_geotiff
from ..products.product import Product
from ..products.scenes import attach_product_metadata, create_cube_scene, has_oversized_chunks
from ..products.vrt import format_vrt
from . import metadata
from .decompression import is_slow_to_decode, write_decompressed_copy
from .envi import read_reflectance_scale_factor
from .extent import read_extent
from .files import (
    check_raster_supported,
    open_dataset,
    resolve_data_path,
)
from .orientation import check_orientation
from .temporary_copies import Unpacker
from .window_reading import RasterFileReader

_DISPLAY_RELATIVE_TOLERANCE = 2e-7  # QGIS displays scaled values as float32
_STORED_ABSOLUTE_TOLERANCE = 1e-9


def read_scene(source: RasterSource, unpack: Unpacker | None = None) -> tuple[Scene, list[str]]:
    """Return the scene of `source`, and the paths of the files that it reads.

    `unpack` makes a temporary copy of a file that is slow to read in tiles.
    """
    if source.is_legacy_read_mode and is_spectral_image(Path(source.path)):
        return _read_raster_scene(source, unpack)
    try:
        product = find_product(source.path, unpack)
    except BandfoldError as product_error:
        # The image of an unsupported processing level, for example, is still a valid raster.
        with suppress(BandfoldError):
            scene, file_paths = _read_raster_scene(source, unpack)
            if scene.band_count > 1:
                warning = f"{product_error} It is read as a plain raster instead."
                return replace(scene, warnings=(warning,)), file_paths
        raise
    if product is None:
        return _read_raster_scene(source, unpack)
    scene = create_product_scene(product, source)
    if has_oversized_chunks(product):
        scene = _redirect_to_geotiff_copy(product, scene, unpack)
    return scene, [str(path) for path in product.files]


def _redirect_to_geotiff_copy(product: Product, scene: Scene, unpack: Unpacker | None) -> Scene:
    """Return `scene` with its pixels read from a temporary GeoTIFF copy of `product`."""
    if unpack is None:
        raise BandfoldError(
            f"{scene.name} stores whole bands, so it cannot be read in tiles; run Open a "
            "product on it, and give the result."
        )

    def write_copy(directory: Path, runtime: Runtime) -> str:
        copy_path = directory / "scene.tif"
        write_product_geotiff(product, scene, copy_path, runtime)
        return str(copy_path)

    copied_scene, _ = _read_raster_scene(RasterSource(path=unpack(write_copy)), unpack=None)
    return replace(scene, layout=copied_scene.layout, open_bands=copied_scene.open_bands)


def create_product_scene(product: Product, source: RasterSource) -> Scene:
    """Return a scene that reads `product` in place, with the layer settings of `source`."""
    pixel_source = product.pixel_source
    if isinstance(pixel_source, CubeStack):
        scene = create_cube_scene(product, pixel_source)
    else:
        vrt_source = replace(source, path=format_vrt(product, pixel_source))
        scene, _ = _read_raster_scene(vrt_source, unpack=None)
        scene = replace(scene, layout=replace(scene.layout, block_shape=pixel_source.block_shape))
    return attach_product_metadata(scene, product)


def _read_raster_scene(source: RasterSource, unpack: Unpacker | None) -> tuple[Scene, list[str]]:
    source = replace(source, path=resolve_data_path(source.path))
    with open_dataset(source) as dataset:
        check_raster_supported(dataset)
        if dataset.count > MAX_BANDS:
            raise BandfoldError(
                f"The scene has {dataset.count:,} bands and the limit is {MAX_BANDS:,}; make a "
                "copy or a VRT with fewer."
            )
        tags = metadata.BandTags.from_dataset(dataset)
        wavelengths = metadata.parse_wavelengths(tags)
        if wavelengths is None:
            check_orientation(dataset)
        is_spectral = np.array([colour is not ColorInterp.alpha for colour in dataset.colorinterp])
        reader = _create_file_reader(dataset, source, np.flatnonzero(~is_spectral), unpack)
        scales = _read_scales(dataset)
        if not source.is_legacy_read_mode and (scales == 1).all():
            scales /= read_reflectance_scale_factor(dataset)
        scene = Scene(
            name=Path(source.path).name,
            grid=read_grid(dataset, source),
            layout=reader.layout,
            open_bands=reader.open,
            spectral_band_mask=is_spectral,
            bad_band_mask=metadata.parse_bad_band_mask(tags),
            wavelengths=wavelengths,
            scales=scales,
            offsets=np.array(dataset.offsets, float),
            nodata_ranges=read_nodata(dataset, source),
            provenance=Provenance.from_tags(dataset.tags()),
            data_region=read_extent(dataset),
        )
        # A user who disables a NoData value of 0 intends all-zero pixels to be valid.
        is_zero_valid = any(
            dataset.nodatavals[band_number - 1] == 0 for band_number in source.ignored_nodata_bands
        )
        if scene.provenance.step_names:
            fill_rule = NO_FILL
        else:
            fill_rule = FillRule(is_black_fill=not is_zero_valid, is_constant_fill=True)
        return replace(scene, fill_rule=fill_rule), dataset.files


def _create_file_reader(
    dataset: Any, source: RasterSource, alpha_indices: np.ndarray, unpack: Unpacker | None
) -> RasterFileReader:
    """Return a reader of `dataset`, or of a decompressed copy if it is slow to decode."""
    reader = RasterFileReader.from_dataset(dataset, source, alpha_indices)
    if unpack is None or not is_slow_to_decode(dataset) or reader.has_mask:
        return reader
    copy_source = RasterSource(path=unpack(partial(write_decompressed_copy, dataset)))
    with open_dataset(copy_source) as copy_dataset:
        return RasterFileReader.from_dataset(copy_dataset, copy_source, alpha_indices)


def _read_scales(dataset: Any) -> np.ndarray:
    return np.array([scale or 1 for scale in dataset.scales], float)


def _unscale_ranges(display_ranges: ArrayLike, scale: float, offset: float) -> np.ndarray:
    """Convert (n, 2) ranges of the scaled values that QGIS displays to ranges of stored values."""
    bounds = np.array(display_ranges, float).reshape(-1, 2)
    if scale == 1 and offset == 0:
        return bounds
    magnitudes = np.abs(np.where(np.isfinite(bounds), bounds, 0))
    tolerances = _DISPLAY_RELATIVE_TOLERANCE * magnitudes + _STORED_ABSOLUTE_TOLERANCE * abs(scale)
    stored_bounds = (bounds + tolerances * [-1, 1] - offset) / scale
    return stored_bounds if scale > 0 else stored_bounds[:, ::-1]


def _round_ranges_to_dtype(bounds: np.ndarray, dtype: str) -> np.ndarray:
    """Round the (n, 2) `bounds` to values of `dtype`, and drop ranges that contain none."""
    if np.dtype(dtype).kind == "f":  # 0.1 in float32 differs from 0.1 in float64
        with np.errstate(over="ignore"):
            bounds = bounds.astype(dtype).astype(float)
    else:
        limits = np.iinfo(dtype)
        bounds = np.column_stack([np.ceil(bounds[:, 0]), np.floor(bounds[:, 1])])
        bounds = bounds[(bounds[:, 0] <= limits.max) & (bounds[:, 1] >= limits.min)]
    return bounds[bounds[:, 0] <= bounds[:, 1]]


def read_nodata(dataset: Any, source: RasterSource) -> NoDataRanges:
    """Return the NoData values of `dataset` and the layer's ranges in `source`, in stored units."""
    bounds_by_band = []
    for band_number, dtype, nodata, scale, offset in zip(
        dataset.indexes,
        dataset.dtypes,
        dataset.nodatavals,
        _read_scales(dataset),
        dataset.offsets,
        strict=True,
    ):
        file_ranges = []
        if nodata is not None and band_number not in source.ignored_nodata_bands:
            file_ranges.append((nodata, nodata))
        layer_ranges = _unscale_ranges(source.nodata_ranges.get(band_number, ()), scale, offset)
        bounds = np.array([*file_ranges, *layer_ranges], float).reshape(-1, 2)
        bounds_by_band.append(_round_ranges_to_dtype(bounds, dtype))
    max_range_count = max(len(bounds) for bounds in bounds_by_band)
    padded_bounds = np.full((max_range_count, len(bounds_by_band), 2), np.nan)
    for band_index, bounds in enumerate(bounds_by_band):
        padded_bounds[: len(bounds), band_index] = bounds
    return NoDataRanges(lows=padded_bounds[..., 0], highs=padded_bounds[..., 1])


def read_grid(dataset: Any, source: RasterSource) -> Grid:
    """Return the grid of `dataset`, with the CRS override and datum shift of `source`, if any."""
    transform = dataset.transform
    gcps = ()
    gcp_crs = None
    if transform.is_identity:
        gcps, gcp_crs = dataset.gcps
    crs = CRS.from_wkt(source.crs) if source.crs else (gcp_crs or dataset.crs)
    if any(source.datum_shift) and not transform.is_identity:
        transform = Affine.translation(*source.datum_shift) * transform
    return Grid(
        height=dataset.height,
        width=dataset.width,
        transform=transform,
        crs=crs or None,
        gcps=tuple(gcps),
        rpcs=dataset.rpcs,
        has_geolocation_arrays=bool(dataset.tags(ns="GEOLOCATION")),
    )
