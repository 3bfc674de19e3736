"""A disk cache of the classifier's input features, for the tiles that the preview shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..engine.executor import TileExecutor
from ..engine.labels import UNLABELLED, Labels
from ..engine.region import Region
from ..engine.tile import NodeValues
from ..engine.tile_store import DiskCache
from ..model.window import PixelWindow
from ..runtime.execution import Runtime
from ..tasks.active_learning.strategies import CandidatePool
from .geometry import Viewport, compute_decimation_step

_TILE_SIZE_PIXELS = 128  # after decimation
_MAX_OVERVIEW_PIXEL_COUNT = 250_000
_FLOAT32_BYTES = 4
_TILES_PER_THREAD = 2  # in one batch, so that no thread is idle


@dataclass(frozen=True, kw_only=True)
class PreviewTile:
    """A tile of the scene after decimation to every `step`-th row and column."""

    window: PixelWindow  # in decimated rows and columns
    step: int

    @property
    def scene_window(self) -> PixelWindow:
        """The tile's window in the scene's rows and columns."""
        return PixelWindow(*(edge * self.step for edge in self.window))

    def to_scene_positions(self, tile_positions: np.ndarray) -> np.ndarray:
        """Convert (n, 2) rows and columns within the tile to those of the scene."""
        return (tile_positions + (self.window.top, self.window.left)) * self.step


def _split_into_tiles(region: Region, step: int) -> list[PreviewTile]:
    windows = region.decimate(step).split_into_tiles(_TILE_SIZE_PIXELS, _TILE_SIZE_PIXELS)
    return [PreviewTile(window=window, step=step) for window in windows]


def _select_visible_tiles(
    tiles: Sequence[PreviewTile], scene_window: PixelWindow, step: int
) -> list[PreviewTile]:
    """Return the `tiles` that intersect `scene_window`, ordered from its centre outward."""
    if not scene_window.pixel_count:
        return []
    decimated_window = scene_window.pad(step - 1).decimate(step)[0]

    def compute_centre_distance(tile: PreviewTile) -> int:
        top, bottom, left, right = np.subtract(tile.window, decimated_window)
        return abs(top + bottom) + abs(left + right)

    visible_tiles = [tile for tile in tiles if tile.window.intersect(decimated_window).pixel_count]
    return sorted(visible_tiles, key=compute_centre_distance)


class TileFeatureCache:
    """The values of `node_names` for an overview of the whole scene and for one viewport."""

    def __init__(self, executor: TileExecutor, node_names: Sequence[str], runtime: Runtime) -> None:
        """Compute the overview's tiles."""
        self._executor = executor
        self._node_names = node_names
        self._feature_counts = [executor.graph.feature_counts[name] for name in node_names]
        max_tile_bytes = _FLOAT32_BYTES * _TILE_SIZE_PIXELS**2 * sum(self._feature_counts)
        self._disk_cache = DiskCache(max_tile_bytes, executor.workspace.scratch_directory)
        executor.workspace.exit_stack.callback(self._disk_cache.close)
        region = executor.scene.region
        self.overview_step = compute_decimation_step(region.pixel_count, _MAX_OVERVIEW_PIXEL_COUNT)
        self.overview_tiles = _split_into_tiles(region, self.overview_step)
        self.valid_masks: dict[PreviewTile, np.ndarray] = {}  # its keys are the cached tiles
        for _ in self.compute_tiles(self.overview_tiles, runtime):
            pass

    def is_cached(self, tile: PreviewTile) -> bool:
        """Return whether the features of `tile` have been computed and not evicted."""
        return tile in self.valid_masks

    def set_viewport(self, viewport: Viewport | None) -> list[PreviewTile]:
        """Return the tiles of `viewport`, centre first, and evict those of other viewports."""
        if viewport is None:
            tiles = []
        elif viewport.step < self.overview_step:
            padded_region = Region([viewport.window.pad(viewport.step - 1)])
            visible_region = self._executor.scene.region.intersect(padded_region)
            tiles = _split_into_tiles(visible_region, viewport.step)
            tiles = _select_visible_tiles(tiles, viewport.window, viewport.step)
        else:
            tiles = self.select_overview_tiles(viewport)
        retained_tiles = filter(self.is_cached, [*self.overview_tiles, *tiles])
        self.valid_masks = {tile: self.valid_masks[tile] for tile in retained_tiles}
        self._disk_cache.retain_keys(self.valid_masks)
        return tiles

    def select_overview_tiles(self, viewport: Viewport) -> list[PreviewTile]:
        """Return the overview's tiles that intersect `viewport`, centre first."""
        return _select_visible_tiles(self.overview_tiles, viewport.window, self.overview_step)

    def compute_tiles(
        self, tiles: Sequence[PreviewTile], runtime: Runtime
    ) -> Iterator[PreviewTile]:
        """Compute and cache the features of `tiles`, and yield each tile once it is cached."""
        batch_size = _TILES_PER_THREAD * runtime.thread_count
        batches = [tiles[start : start + batch_size] for start in range(0, len(tiles), batch_size)]
        for batch, batch_runtime in runtime.iterate(batches):
            positions = np.vstack([_list_scene_positions(tile) for tile in batch])
            values = self._executor.evaluate_at_pixels(self._node_names, positions, batch_runtime)
            start = 0
            for tile in batch:
                stop = start + tile.window.pixel_count
                self._store_tile(tile, [values[name][start:stop] for name in self._node_names])
                start = stop
                yield tile

    def _store_tile(self, tile: PreviewTile, feature_arrays: Sequence[np.ndarray]) -> None:
        valid_mask = ~np.isnan(feature_arrays[0][:, 0])
        flat_values = np.concatenate([array[valid_mask].ravel() for array in feature_arrays])
        self._disk_cache.put(tile, flat_values)
        self.valid_masks[tile] = valid_mask.reshape(tile.window.shape)

    def read_node_values(self, tile: PreviewTile) -> NodeValues:
        """Return each node's features at the valid pixels of the cached `tile`. Thread-safe."""
        pixel_count = np.count_nonzero(self.valid_masks[tile])
        offsets = np.cumsum(self._feature_counts[:-1]) * pixel_count
        flat_arrays = np.split(self._disk_cache.get(tile), offsets)
        node_values = {}
        for name, flat_array, feature_count in zip(
            self._node_names, flat_arrays, self._feature_counts, strict=True
        ):
            node_values[name] = flat_array.reshape(pixel_count, feature_count)
        return node_values

    def sample_candidate_pool(
        self, expected_count: int, candidate_area: Labels | None, seed: int
    ) -> CandidatePool:
        """Return a random sample of about `expected_count` overview pixels in `candidate_area`."""
        rng = np.random.default_rng(seed)
        candidate_masks = {
            tile: self._compute_candidate_mask(tile, candidate_area) for tile in self.overview_tiles
        }
        candidate_count = sum(map(np.count_nonzero, candidate_masks.values()))
        probability = expected_count / max(candidate_count, 1)
        position_blocks = []
        value_blocks: dict[str, list[np.ndarray]] = {name: [] for name in self._node_names}
        for tile, candidate_mask in candidate_masks.items():
            sample_mask = candidate_mask & (rng.random(len(candidate_mask)) < probability)
            tile_positions = np.argwhere(self.valid_masks[tile])[sample_mask]
            position_blocks.append(tile.to_scene_positions(tile_positions))
            for name, values in self.read_node_values(tile).items():
                value_blocks[name].append(values[sample_mask])
        return CandidatePool(
            positions=np.vstack(position_blocks),
            node_values={name: np.vstack(blocks) for name, blocks in value_blocks.items()},
        )

    def _compute_candidate_mask(
        self, tile: PreviewTile, candidate_area: Labels | None
    ) -> np.ndarray:
        """Return, for each valid pixel of `tile`, whether it is in `candidate_area`."""
        valid_mask = self.valid_masks[tile]
        if candidate_area is None:
            return valid_mask[valid_mask]
        area_labels = candidate_area.read_window(tile.scene_window)[:: tile.step, :: tile.step]
        return (area_labels != UNLABELLED)[valid_mask]


def _list_scene_positions(tile: PreviewTile) -> np.ndarray:
    return tile.to_scene_positions(np.argwhere(np.ones(tile.window.shape, bool)))
