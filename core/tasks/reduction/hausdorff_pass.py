"""Hausdorff distances between the bands of a large scene, computed tile by tile.

These distances span more than a sample window, so the whole scene is read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...engine.executor import TileExecutor
from ...engine.region import Region
from ...fitting.context import FitContext
from ...kernels.simd import LANE_COUNT
from ...methods.distances.hausdorff import LEVELING_SCALES, level_from_gaussian_marker
from ...methods.distances.level_sets import (
    BLUR_HALO,
    LEVELING_HALO,
    BlockMaxima,
    compute_percentile_range,
    compute_tail_histograms,
)
from ...methods.distances.masked_window import MaskedWindow
from ...model.graph import SPECTRA
from ...model.window import PixelWindow
from ...parameters.choices import Distance, Scaling
from ...runtime.execution import Runtime

_MAX_TILE_VALUE_COUNT = 8_000_000  # pixels times bands, in a tile that is levelled
_FLOAT32_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class _MultiscaleSpec:
    """The leveling scales of a distance, and the reduction of the matrices over them."""

    scales: Sequence[int]  # 0 means no leveling
    reduce: Callable[..., np.ndarray]


WHOLE_SCENE_DISTANCES = {
    Distance.HAUSDORFF: _MultiscaleSpec(scales=[0], reduce=np.sum),
    Distance.MULTISCALE_SUM: _MultiscaleSpec(scales=LEVELING_SCALES, reduce=np.sum),
    Distance.MULTISCALE_MAX: _MultiscaleSpec(scales=LEVELING_SCALES, reduce=np.max),
}


def compute_whole_scene_distances(
    context: FitContext, distance: Distance, runtime: Runtime
) -> np.ndarray:
    """Return the (bands, bands) matrix of `distance`, a key of `WHOLE_SCENE_DISTANCES`.

    With per-band scaling, a first pass finds each band's exact percentile range. A second pass
    levels each tile at every scale, and max-pools it into blocks, on whose level sets the distances
    are measured.
    """
    executor = context.create_executor()
    spec = WHOLE_SCENE_DISTANCES[distance]
    scene = executor.scene
    band_count = len(executor.bands.indices)
    range_runtime, pooling_runtime, distance_runtime = runtime.split(3)
    tile_shape = scene.compute_tile_shape(_FLOAT32_BYTES * band_count)
    if context.parameters.scaling is Scaling.PER_BAND and not scene.provenance.step_names:
        lows, highs = _compute_band_ranges(executor, tile_shape, range_runtime)
    else:
        lows = np.zeros(band_count, np.float32)
        highs = np.ones(band_count, np.float32)

    halo = 0
    if any(spec.scales):
        halo = BLUR_HALO + LEVELING_HALO
        tile_size = int((_MAX_TILE_VALUE_COUNT / band_count) ** 0.5)
        tile_shape = (tile_size, tile_size)
    packed_bounds, packed_windows = _pack_tiles(scene.region, tile_shape)
    maxima_by_scale = [BlockMaxima(packed_bounds, band_count) for _ in spec.scales]

    def pool_tile(window: PixelWindow) -> list[np.ndarray]:
        """Return the block maxima of `window` at each scale; none if it has no valid pixel."""
        read_window = window.pad(halo).intersect(scene.bounding_window)
        tile = executor.read_spectra(read_window, pooling_runtime)
        valid_mask = tile.valid_mask[window.to_slices(read_window)]
        if not valid_mask.any():
            return []
        values = (tile.node_values[SPECTRA][tile.valid_mask] - lows) / (highs - lows)
        band_batches = [
            MaskedWindow(values=values[:, start : start + LANE_COUNT], valid_mask=tile.valid_mask)
            for start in range(0, band_count, LANE_COUNT)
        ]
        # The blur is wrong near the halo's edge, and the leveling would propagate that error.
        leveling_window = window.pad(min(halo, LEVELING_HALO)).intersect(read_window)
        leveling_slices = leveling_window.to_slices(read_window)
        tile_maxima = []
        for scale, maxima in zip(spec.scales, maxima_by_scale, strict=True):
            images = [
                level_from_gaussian_marker(
                    batch, scale, pooling_runtime, leveling_slices
                ).to_image()
                for batch in band_batches
            ]
            image = np.dstack(images)[window.to_slices(leveling_window)]
            tile_maxima.append(
                maxima.compute_window_maxima(packed_windows[window], image, valid_mask)
            )
        return tile_maxima

    windows = list(packed_windows)
    for tile_maxima, window in zip(pooling_runtime.map(pool_tile, windows), windows, strict=True):
        for maxima, window_maxima in zip(maxima_by_scale, tile_maxima, strict=False):
            maxima.add_window_maxima(packed_windows[window], window_maxima)
    distances_by_scale = [
        maxima.compute_distances(scale_runtime)
        for maxima, scale_runtime in distance_runtime.iterate(maxima_by_scale)
    ]
    return spec.reduce(distances_by_scale, axis=0)


def _compute_band_ranges(
    executor: TileExecutor, tile_shape: tuple[int, int], runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and the high percentile of each scaled band, over the whole scene."""

    def compute_histograms(window: PixelWindow) -> np.ndarray:
        tile = executor.read_spectra(window, runtime)
        return compute_tail_histograms(tile.node_values[SPECTRA][tile.valid_mask])

    windows = executor.scene.region.split_into_tiles(*tile_shape)
    histograms = sum(runtime.map(compute_histograms, windows), start=np.zeros(1, np.int64))
    lows, highs = compute_percentile_range(histograms)
    return lows, highs


def _pack_tiles(
    region: Region, tile_shape: tuple[int, int]
) -> tuple[PixelWindow, dict[PixelWindow, PixelWindow]]:
    """Return the bounds of `region` with its components packed, and each tile's window in them.

    Without packing, the blocks would be so large that each distant component fell into one.
    """
    packing = region.pack_components()
    packed_windows = {}
    for component, offset in zip(packing.components.windows, packing.offsets.tolist(), strict=True):
        for window in region.intersect(Region([component])).split_into_tiles(*tile_shape):
            packed_windows[window] = window.translate(*offset)
    return packing.window, packed_windows
