"""Writing a subset of a scene's bands as a raster."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from ...engine.executor import TileExecutor
from ...engine.scene import Scene
from ...io.outputs.rasters import RasterSpec, open_raster_writer
from ...io.outputs.staging import StagedOutputs
from ...io.outputs.styles import create_composite_style
from ...io.outputs.thumbnail import Thumbnail, select_composite_bands
from ...io.products.product import ProductBand
from ...model.window import PixelWindow
from ...parameters.choices import Codec
from ...runtime.execution import Runtime

# About so many more bands are read, since a fill value is detected by being equal in many bands.
_FILL_DETECTION_BAND_COUNT = 12
_RGB_BAND_COUNT = 3


def write_band_subset(
    executor: TileExecutor,
    band_indices: np.ndarray,
    outputs: StagedOutputs,
    codec: Codec,
    runtime: Runtime,
) -> None:
    """Write the bands `band_indices` as FEATURES, in true units and with their wavelengths.

    `band_indices` are ascending indices into the file's bands. Invalid values become NaN.
    """
    scene = executor.scene
    executor.workspace.disk_space_estimator.register_output("features", len(band_indices))
    executor.check_disk_space(0, runtime)  # no scratch space is needed
    usable_indices = executor.bands.indices
    stride = max(len(usable_indices) // _FILL_DETECTION_BAND_COUNT, 1)
    read_indices = np.union1d(band_indices, usable_indices[::stride])
    output_columns = np.searchsorted(read_indices, band_indices)
    scales = scene.scales[band_indices]
    offsets = scene.offsets[band_indices]

    def read_tile(window: PixelWindow) -> np.ndarray:
        with scene.open_reader(read_indices) as reader:
            stored_values, is_unmasked = reader.read_window(window)
        is_nodata = scene.nodata_ranges.select_bands(read_indices).compute_nodata_mask(
            stored_values
        )
        with np.errstate(over="ignore", invalid="ignore"):
            values = (stored_values[:, output_columns] * scales + offsets).astype(np.float32)
        is_valid = is_unmasked & scene.compute_valid_mask(read_indices, stored_values, is_nodata)
        values[~is_valid] = np.nan
        if is_nodata is not None:
            values[is_nodata[:, output_columns]] = np.nan
        return values.reshape(*window.shape, -1)

    spec = _create_raster_spec(scene, band_indices, codec, runtime.thread_count)
    display_indices = _select_display_bands(scene, band_indices)
    thumbnail = Thumbnail(scene.region, len(display_indices))
    windows = scene.region.split_into_tiles(*scene.compute_tile_shape())
    with ExitStack() as exit_stack:
        writer = open_raster_writer(outputs, "features", scene.grid, spec, scene.region, exit_stack)
        for values, window in zip(runtime.map(read_tile, windows), windows, strict=True):
            writer.write(window, values)
            display_values = values[..., display_indices]
            is_incomplete = np.isnan(display_values).any(axis=2, keepdims=True)
            thumbnail.add(window, np.where(is_incomplete, np.nan, display_values))
        writer.finalize()
    display_numbers = (display_indices + 1).tolist()
    style = create_composite_style(thumbnail.compute_stretch_ranges(), display_numbers)
    outputs.write_style("features", style)


def _create_raster_spec(
    scene: Scene, band_indices: np.ndarray, codec: Codec, thread_count: int
) -> RasterSpec:
    band_names = []
    band_tags = []
    for band_index in band_indices:
        name = f"Band {band_index + 1}"
        if scene.wavelengths is not None:
            band = ProductBand(wavelength=scene.wavelengths[band_index], fwhm=None)
            name += f" ({band.name})"
            band_tags.append(band.to_tags())
        band_names.append(name)
    return RasterSpec(
        dtype="float32",
        nodata=np.nan,
        band_names=band_names,
        tags={},
        colour_table={},
        codec=codec,
        thread_count=thread_count,
        band_tags=band_tags,
    )


def _select_display_bands(scene: Scene, band_indices: np.ndarray) -> np.ndarray:
    """Return the output's bands to display as red, green and blue, or one band for greyscale."""
    wavelengths = None if scene.wavelengths is None else scene.wavelengths[band_indices]
    display_indices = select_composite_bands(
        len(band_indices), wavelengths, is_feature_raster=False
    )
    if len(band_indices) < _RGB_BAND_COUNT:
        return display_indices[:1]
    if len(band_indices) == _RGB_BAND_COUNT:
        return display_indices[::-1]  # the last band, normally the longest wavelength, is red
    return display_indices
