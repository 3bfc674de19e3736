"""Destriping a scene: reading the rows that show its stripes, and attaching the correction."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..engine.scene import Scene
from ..methods.sample import Sample
from ..methods.stripes import (
    MIN_IMAGE_SIDE,
    StripeCorrection,
    estimate_stripe_correction,
    has_stripes,
)
from ..model.bands import ScaledBands
from ..model.window import PixelWindow
from ..parameters.choices import Correction
from ..runtime.execution import Runtime

_SAMPLED_ROW_COUNT = 64
_SCREENING_COLUMN_COUNT = 160
_SCREENING_BAND_COUNT = 32
_MAX_VALUE_COUNT = 64_000_000  # in the sampled rows; no detector is wider, so more is a mosaic
_MEAN_PIXEL_STRIDE = 8


def fit_destriping(scene: Scene, bands: ScaledBands, sample: Sample, runtime: Runtime) -> Scene:
    """Return `scene` with a gain and an offset per column and band; `scene` itself without stripes.

    Whole rows are read only if `sample` indicates stripes, since that can cost a pass.
    """
    bounds = scene.bounding_window
    is_too_wide = bounds.shape[1] * len(bands.indices) * _SAMPLED_ROW_COUNT > _MAX_VALUE_COUNT
    # The parts of a mosaic are already destriped.
    if scene.provenance.step_names or scene.mosaic_parts or is_too_wide:
        return scene
    if not runtime.call(_screen_for_stripes, sample, bands):
        return scene
    estimate = runtime.call(
        estimate_stripe_correction, _read_sampled_rows(scene, bands, sample, runtime)
    )
    if estimate is None:
        return scene
    gains = np.ones((scene.grid.width, scene.band_count))
    offsets = np.zeros((scene.grid.width, scene.band_count))
    gains[bounds.left : bounds.right, bands.indices] = estimate.gains
    offsets[bounds.left : bounds.right, bands.indices] = estimate.offsets
    scaled_means = sample.spectra[::_MEAN_PIXEL_STRIDE].mean(axis=0)
    band_means = np.abs(bands.unscale_spectra(scaled_means)) + 1e-30
    rms_errors = np.sqrt(np.square(estimate.gains - 1 + estimate.offsets / band_means).mean(axis=0))
    return replace(scene, stripes=StripeCorrection(gains=gains, offsets=offsets)).with_correction(
        Correction.DESTRIPING,
        f"Removed stripes along the columns of {100 * np.median(rms_errors):.2g}% in the median "
        "band (root mean square).",
    )


def _screen_for_stripes(sample: Sample, bands: ScaledBands) -> bool:
    """Test a subset of the bands for stripes, in the first windows of `sample` side by side."""
    band_stride = -(-len(bands.indices) // _SCREENING_BAND_COUNT)
    band_slice = np.s_[::band_stride]
    max_pixel_count = 0 if sample.is_whole_scene else _SCREENING_COLUMN_COUNT * _SAMPLED_ROW_COUNT
    images = []
    for pixel_indices in sample.select_window_indices(max_pixel_count):
        window = sample.create_masked_window(sample.spectra[:, band_slice], pixel_indices)
        image = bands.select_bands(band_slice).unscale_spectra(window.to_image(np.nan))
        images.append(image.astype(np.float32))
    height = min(int(np.median([len(image) for image in images])), _SAMPLED_ROW_COUNT)
    padded_images = []
    for image in images:
        if len(image) >= height:
            cropped = image[_select_spaced_indices(len(image), height), :_SCREENING_COLUMN_COUNT]
            # A column of NaN separates adjacent windows.
            padded_images.append(np.pad(cropped, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan))
    return height >= MIN_IMAGE_SIDE and has_stripes(np.hstack(padded_images))


def _select_spaced_indices(length: int, max_count: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, max_count).round().astype(int))


def _read_sampled_rows(
    scene: Scene, bands: ScaledBands, sample: Sample, runtime: Runtime
) -> np.ndarray:
    """Return (rows, columns, bands) physical values of rows evenly spaced over the scene's data."""
    bounds = scene.bounding_window
    scaler = scene.create_scaler(bands)
    rows = sample.rows.min() + _select_spaced_indices(np.ptp(sample.rows) + 1, _SAMPLED_ROW_COUNT)
    image = np.full((len(rows), bounds.shape[1], len(bands.indices)), np.nan, np.float32)

    def read_tile(tile: PixelWindow) -> None:
        row_indices = np.flatnonzero((rows >= tile.top) & (rows < tile.bottom))
        if not len(row_indices):
            return
        windows = [
            PixelWindow(top=row, bottom=row + 1, left=tile.left, right=tile.right)
            for row in rows[row_indices].tolist()
        ]
        with scene.open_reader(bands.indices) as reader:
            contents = reader.read_windows(windows)
            for row_index, (values, is_unmasked) in zip(row_indices, contents, strict=True):
                if is_unmasked.any():
                    scaled = scaler(values[is_unmasked])
                    columns = (
                        np.flatnonzero(is_unmasked)[scaled.valid_mask] + tile.left - bounds.left
                    )
                    image[row_index, columns] = bands.unscale_spectra(scaled.spectra)

    list(runtime.map(read_tile, scene.region.split_into_tiles(*scene.compute_tile_shape())))
    return image
