"""Masking the black border of a scene in which black pixels can also be data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..engine.region import Region
from ..engine.scene import Scene, WindowData, WindowReader
from ..methods.black_regions import find_abrupt_regions, find_border, find_clipped_pixels
from ..model.window import PixelWindow
from ..parameters.choices import Correction
from ..runtime.execution import Runtime

_PROBE_LENGTH_PIXELS = 8
_PROBES_PER_EDGE = 9
_MAX_OVERVIEW_PIXELS = 500_000
_DILATION_SIDE_CELLS = 5
_JPEG_NOISE_LEVEL = 24  # of 255: lossy compression leaves such values along a border


@dataclass(frozen=True, kw_only=True)
class _Overview:
    """Every `step`-th pixel of a window, as (rows, columns) arrays."""

    step: int
    peaks: np.ndarray  # the largest absolute value of any band; NaN without data
    is_clipped: np.ndarray


@dataclass(frozen=True, kw_only=True)
class _BorderMask:
    """The cells of `window`'s overview in which black pixels are no-data."""

    window: PixelWindow
    step: int
    cells: np.ndarray

    def mark_pixels(self, mask: np.ndarray, mask_window: PixelWindow) -> None:
        """Set the pixels of `mask`, which covers `mask_window`, that lie in these cells."""
        overlap = mask_window.intersect(self.window)
        if not overlap.pixel_count:
            return
        origin, _ = self.window.decimate(self.step)
        rows = np.arange(overlap.top, overlap.bottom) // self.step - origin.top
        columns = np.arange(overlap.left, overlap.right) // self.step - origin.left
        mask[overlap.to_slices(mask_window)] = self.cells[np.ix_(rows.clip(0), columns.clip(0))]


def mask_black_border(
    scene: Scene, bands: np.ndarray, *, mask_abrupt_regions: bool, runtime: Runtime
) -> Scene:
    """Return `scene` with its black border masked; the same scene if it has none.

    A pixel is black if it is 0 in all `bands`. With `mask_abrupt_regions`, every black region
    whose neighbours are not clipped at 0 is masked too, such as a cloud that was set to 0.
    """
    masks = []
    masked_pixel_count = 0
    for window in scene.region.component_bounds:
        if not (mask_abrupt_regions or runtime.call(_has_black_edge, scene, bands, window)):
            continue
        overview = _read_overview(scene, bands, window, runtime)
        cells = runtime.call(_find_masked_cells, scene, overview, mask_abrupt_regions)
        if not cells.any():
            continue
        masked_pixel_count += int(np.sum(cells & (overview.peaks == 0))) * overview.step**2
        if overview.step > 1:
            # The border's edge, and thin strips along the frame, lie between the overview's pixels.
            cells = ndimage.maximum_filter(cells, size=_DILATION_SIDE_CELLS)
            cells[[0, -1]] = True
            cells[:, [0, -1]] = True
        masks.append(_BorderMask(window=window, step=overview.step, cells=cells))
    if not masks:
        return scene
    fraction = masked_pixel_count / sum(
        window.pixel_count for window in scene.region.component_bounds
    )
    return replace(
        scene, open_bands=partial(_open_masked, scene.open_bands, masks)
    ).with_correction(
        Correction.BLACK_BORDER, f"Black pixels on {fraction:.1%} of the scene are no-data."
    )


def _iterate_edge_probes(window: PixelWindow) -> Iterator[PixelWindow]:
    for left in np.linspace(window.left, window.right - _PROBE_LENGTH_PIXELS, _PROBES_PER_EDGE):
        for row in (window.top, window.bottom - 1):
            yield PixelWindow(
                top=row, bottom=row + 1, left=int(left), right=int(left) + _PROBE_LENGTH_PIXELS
            )
    for top in np.linspace(window.top, window.bottom - _PROBE_LENGTH_PIXELS, _PROBES_PER_EDGE):
        for column in (window.left, window.right - 1):
            yield PixelWindow(
                top=int(top), bottom=int(top) + _PROBE_LENGTH_PIXELS, left=column, right=column + 1
            )


def _has_black_edge(scene: Scene, bands: np.ndarray, window: PixelWindow) -> bool:
    if min(window.shape) < _PROBE_LENGTH_PIXELS:
        return False
    with scene.open_bands(bands) as read_window:
        for probe in _iterate_edge_probes(window):
            values, is_unmasked = read_window(probe)
            if (
                is_unmasked.all()
                and not values.any()
                and scene.compute_valid_mask(bands, values).all()
            ):
                return True
    return False


def _read_overview(
    scene: Scene, bands: np.ndarray, window: PixelWindow, runtime: Runtime
) -> _Overview:
    step = min(math.ceil((window.pixel_count / _MAX_OVERVIEW_PIXELS) ** 0.5), *window.shape)
    overview_window, _ = window.decimate(step)
    peaks = np.zeros(overview_window.shape, np.float32)  # a gap between a VRT's sources is black
    is_clipped = np.zeros(overview_window.shape, bool)

    def read_tile(tile: PixelWindow) -> None:
        cell_window, slices = tile.decimate(step)
        if not cell_window.pixel_count:
            return
        with scene.open_bands(bands) as read_window:
            values, is_unmasked = read_window(tile)
        indices = np.arange(tile.pixel_count).reshape(tile.shape)[slices].ravel()
        values = values[indices]
        is_valid = is_unmasked[indices] & scene.compute_valid_mask(bands, values)
        tile_peaks = np.where(is_valid, np.abs(values, dtype=float).max(axis=1), np.nan)
        target = cell_window.to_slices(overview_window)
        peaks[target] = tile_peaks.reshape(cell_window.shape)
        is_clipped[target] = find_clipped_pixels(values).reshape(cell_window.shape)

    region = Region([window])
    if scene.data_region:
        region = scene.data_region.intersect(region)
    list(runtime.map(read_tile, region.split_into_tiles(*scene.compute_tile_shape())))
    return _Overview(step=step, peaks=peaks, is_clipped=is_clipped)


def _find_masked_cells(scene: Scene, overview: _Overview, mask_abrupt_regions: bool) -> np.ndarray:
    peaks = overview.peaks
    cells = find_border(peaks == 0, peaks > 0, overview.is_clipped)
    if not cells.any() and scene.layout.dtype.itemsize == 1:
        # Clipping cannot identify a shoreline at this threshold, so only straight edges count.
        is_bright = peaks > _JPEG_NOISE_LEVEL
        if is_bright.any():
            cells = find_border(peaks <= _JPEG_NOISE_LEVEL, is_bright, is_clipped=is_bright)
    if mask_abrupt_regions:
        cells = cells | find_abrupt_regions(peaks == 0, peaks > 0, overview.is_clipped)
    return cells


@contextmanager
def _open_masked(
    open_bands: Callable[[np.ndarray], AbstractContextManager[WindowReader]],
    masks: Sequence[_BorderMask],
    bands: np.ndarray,
) -> Iterator[WindowReader]:
    with open_bands(bands) as read_window:

        def read_masked(window: PixelWindow) -> WindowData:
            values, is_unmasked = read_window(window)
            is_border = np.zeros(window.shape, bool)
            for mask in masks:
                mask.mark_pixels(is_border, window)
            is_fill = is_border.ravel()
            is_fill[is_fill] = ~values[is_fill].any(axis=1)
            return values, is_unmasked & ~is_fill

        yield read_masked
