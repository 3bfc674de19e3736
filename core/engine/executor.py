"""The tile executor, which evaluates graph nodes over a scene, on threads or on a cluster.

A step with a halo never reads the scene itself. Its input comes from the first stage of a
`StreamingHaloTask`, or from cached nodes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..model.bands import ScaledBands
from ..model.graph import POSITION, SPECTRA, ComputationGraph, Node, find_plan_inputs
from ..model.window import PixelWindow
from ..runtime.execution import Runtime
from ..runtime.logger import Logger
from . import scheduling
from .batches import group_points_by_tile
from .cluster import Cluster
from .disk_space import DiskSpaceEstimator
from .scaling import FILL_STATUS, IMPUTED_STATUS, NODATA_STATUS
from .scene import Scene
from .scheduling import compute_task_tile_shape, run_streaming_task, run_tile_tasks
from .streaming import LazyTileRequests, StreamingHaloTask
from .tile import (
    FEATURE_BYTES,
    UNMASKED_STATUS,
    VALID_MASK_KEY,
    NodeValues,
    Tile,
    TileRequest,
    TileTask,
)
from .tile_store import TileStore

# Of `scheduling.MAX_BUFFER_BYTES`. It is below 1 since the fit's samples are in memory too.
_MEMORY_CACHE_FRACTION = 0.75
_VALID_MASK_BYTES = 1  # per pixel
_MASKED_STATUS = "masked"
_PIXEL_STATUS_LABELS = {
    _MASKED_STATUS: "Masked pixels",
    NODATA_STATUS: "NoData pixels",
    FILL_STATUS: "Pixels with an undeclared fill value, treated as NoData",
    IMPUTED_STATUS: "Pixels with NoData values in some bands, filled from the nearest band",
}


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """The resources of a `TileExecutor`."""

    scratch_directory: Path
    exit_stack: ExitStack  # closing it releases the cached nodes
    cluster: Cluster | None = None  # None to compute on local threads
    disk_space_estimator: DiskSpaceEstimator = DiskSpaceEstimator({})


class TileExecutor:
    """An evaluator of graph nodes, with a cache. Nodes may be added to the graph between calls."""

    def __init__(
        self, scene: Scene, bands: ScaledBands, graph: ComputationGraph, workspace: Workspace
    ) -> None:
        self.scene = scene
        self.bands = bands
        self.graph = graph
        self.workspace = workspace
        self._cache: dict[str, TileStore] = {}  # by node name, or VALID_MASK_KEY
        self._memory_cache_bytes = 0
        self._has_logged_pixel_counts = False
        # The pixels of the last `evaluate_at_pixels`, which `read_valid_mask` need not read again.
        self._last_positions = np.empty((0, 2), int)
        self._last_valid_mask = np.empty(0, bool)

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The wavelengths of the bands in use, in nanometres, or None if the scene has none."""
        return self.scene.get_wavelengths(self.bands)

    def read_valid_mask(
        self, window: PixelWindow, is_requested: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        """Return the (rows, columns) mask of the pixels of `window` that have data.

        Outside the (rows, columns) mask `is_requested`, a valid pixel may be reported as invalid.
        """
        if VALID_MASK_KEY in self._cache:
            return self._cache[VALID_MASK_KEY].read_window(window)
        origin = [window.top, window.left]
        valid_mask = np.zeros(window.shape, bool)
        is_unread = is_requested.copy()

        is_in_window = window.contains(self._last_positions)
        rows, columns = (self._last_positions[is_in_window] - origin).T
        valid_mask[rows, columns] = self._last_valid_mask[is_in_window]
        is_unread[rows, columns] = False

        positions = np.argwhere(is_unread) + origin
        task = self._create_task([], runtime)
        for tile, point_indices in self._run_at_pixels(task, positions, runtime):
            rows, columns = (positions[point_indices] - origin).T
            valid_mask[rows, columns] = tile.valid_mask
        return valid_mask

    def check_disk_space(self, scratch_bytes_per_pixel: int, runtime: Runtime) -> None:
        """Raise `BandfoldError` unless the outputs and `scratch_bytes_per_pixel` fit on disk."""
        self.workspace.disk_space_estimator.check_disk_space(
            self.scene, self.workspace.scratch_directory, scratch_bytes_per_pixel, runtime
        )

    def cache_in_memory(self, node_names: Sequence[str], runtime: Runtime) -> None:
        """Cache `node_names` if they fit in memory and no cluster is used; otherwise do nothing."""
        if not self.workspace.cluster and self._fits_in_memory(node_names):
            self.materialize(node_names, runtime)

    def materialize(self, node_names: Sequence[str], runtime: Runtime) -> None:
        """Cache `node_names` and the validity mask: in memory if they fit, otherwise on disk."""
        new_names = [name for name in dict.fromkeys(node_names) if name not in self._cache]
        if not new_names:
            return
        stores = self._create_stores(new_names, runtime)
        for tile in self.compute_tiles(new_names, runtime):
            if not tile.valid_mask.any():
                continue  # an unwritten window takes no space, and reads back as invalid
            for name, store in stores.items():
                store.write_window(tile.window, tile.get_array(name))
        self._cache |= stores

    def compute_tiles(self, node_names: Sequence[str], runtime: Runtime) -> Iterator[Tile]:
        """Yield tiles with the values of `node_names`, which together cover the scene's region."""
        runtime = self._materialize_first_stages(node_names, runtime)
        task = self._create_task(node_names, runtime)
        tile_shape = compute_task_tile_shape(task, self.scene)
        windows = self.scene.region.split_into_tiles(*tile_shape)
        requests = [TileRequest(window=window) for window in windows]
        pixel_counts = Counter[str]()
        for tile in self._run_task(task, requests, runtime):
            pixel_counts.update(tile.pixel_counts)
            yield tile
        reads_scene = isinstance(task, StreamingHaloTask) or task.scene is not None
        if reads_scene and not self._has_logged_pixel_counts:
            self._has_logged_pixel_counts = True
            self._log_pixel_counts(pixel_counts, runtime.logger)

    def evaluate_at_pixels(
        self, node_names: Sequence[str], positions: np.ndarray, runtime: Runtime
    ) -> NodeValues:
        """Return the (n, features) values of `node_names` at `positions`, (n, 2) rows and columns.

        The pixels are computed tile by tile. Invalid pixels are NaN.
        """
        # Separate passes, so that no node is materialized only because another one is cached.
        names_by_cache_use: dict[bool, list[str]] = {}
        for name in node_names:
            names_by_cache_use.setdefault(self._reads_cache([name]), []).append(name)

        unique_positions, inverse_indices = np.unique(positions, axis=0, return_inverse=True)
        node_values = {
            name: np.empty((len(unique_positions), self.graph.feature_counts[name]), np.float32)
            for name in node_names
        }
        valid_mask = np.zeros(len(unique_positions), bool)
        for pass_names, pass_runtime in runtime.iterate(list(names_by_cache_use.values())):
            pass_runtime = self._materialize_first_stages(pass_names, pass_runtime)
            task = self._create_task(pass_names, pass_runtime)
            for tile, point_indices in self._run_at_pixels(task, unique_positions, pass_runtime):
                valid_mask[point_indices] = tile.valid_mask
                for name in pass_names:
                    node_values[name][point_indices] = tile.node_values[name]
        self._last_positions = unique_positions
        self._last_valid_mask = valid_mask
        return {name: values[inverse_indices.ravel()] for name, values in node_values.items()}

    def read_spectra(self, window: PixelWindow, runtime: Runtime) -> Tile:
        """Return the tile of SPECTRA for `window`. Only this method may be called from a task."""
        task = self._create_tile_task([], [SPECTRA], runtime, reads_scene=True)
        return task(TileRequest(window=window))

    def _compute_cache_bytes_per_pixel(self, node_names: Sequence[str]) -> int:
        """Return the size of a validity mask and of those of `node_names` that are not cached."""
        new_names = set(node_names) - set(self._cache)
        feature_count = sum(self.graph.feature_counts[name] for name in new_names)
        return FEATURE_BYTES * feature_count + _VALID_MASK_BYTES

    def _fits_in_memory(self, node_names: Sequence[str]) -> bool:
        new_bytes = self._compute_cache_bytes_per_pixel(node_names) * self.scene.region.pixel_count
        max_bytes = _MEMORY_CACHE_FRACTION * scheduling.MAX_BUFFER_BYTES
        return self._memory_cache_bytes + new_bytes <= max_bytes

    def _create_stores(self, node_names: Sequence[str], runtime: Runtime) -> dict[str, TileStore]:
        """Return empty stores for `node_names`, and for the validity mask unless it is cached."""
        bytes_per_pixel = self._compute_cache_bytes_per_pixel(node_names)
        if self._fits_in_memory(node_names):
            directory = None
            self.check_disk_space(scratch_bytes_per_pixel=0, runtime=runtime)
            self._memory_cache_bytes += bytes_per_pixel * self.scene.region.pixel_count
        else:
            directory = self.workspace.scratch_directory
            self.check_disk_space(bytes_per_pixel, runtime)
        stores = {
            name: TileStore((self.graph.feature_counts[name],), np.float32, directory)
            for name in node_names
        }
        if VALID_MASK_KEY not in self._cache:
            stores[VALID_MASK_KEY] = TileStore(pixel_shape=(), dtype=bool, directory=directory)
        for store in stores.values():
            self.workspace.exit_stack.callback(store.close)
        return stores

    def _log_pixel_counts(self, pixel_counts: Counter[str], logger: Logger) -> None:
        if not self.scene.data_region:  # the empty area around a data region is not worth logging
            total_count = self.scene.grid.window.pixel_count
            pixel_counts[_MASKED_STATUS] = total_count - pixel_counts[UNMASKED_STATUS]
        for status, label in _PIXEL_STATUS_LABELS.items():
            if pixel_counts[status]:
                logger.info(f"{label}: {pixel_counts[status]:,}.")

    def _reads_cache(self, node_names: Sequence[str]) -> bool:
        """Return whether the evaluation of `node_names` starts from any cached node."""
        plan = self.graph.create_plan(node_names, self._cache)
        return not find_plan_inputs(plan, node_names).isdisjoint(self._cache)

    def _materialize_first_stages(self, node_names: Sequence[str], runtime: Runtime) -> Runtime:
        """Cache the stages that cannot be streamed; return `runtime` on the remaining range.

        A `StreamingHaloTask` has only two stages, and its first stage reads the scene.
        """
        while True:
            first_stage_names = self.graph.find_first_stage_nodes(node_names, self._cache)
            if not first_stage_names:
                return runtime
            has_more_stages = bool(self.graph.find_first_stage_nodes(node_names, first_stage_names))
            if not has_more_stages and not self._reads_cache(node_names):
                return runtime
            stage_runtime, runtime = runtime.split(2)
            self.materialize(first_stage_names, stage_runtime)

    def _create_task(
        self, node_names: Sequence[str], runtime: Runtime
    ) -> TileTask | StreamingHaloTask:
        """Return the task for `node_names`. Call `_materialize_first_stages` first."""
        first_stage_names = self.graph.find_first_stage_nodes(node_names, self._cache)
        if not first_stage_names:
            plan = self.graph.create_plan(node_names, self._cache)
            reads_scene = not self._reads_cache(node_names)
            return self._create_tile_task(plan, node_names, runtime, reads_scene=reads_scene)
        first_plan = self.graph.create_plan(first_stage_names)
        second_plan = self.graph.create_plan(node_names, cached_names=first_stage_names)
        first_stage = self._create_tile_task(
            first_plan, first_stage_names, runtime, reads_scene=True
        )
        second_stage = self._create_tile_task(second_plan, node_names, runtime, reads_scene=False)
        return StreamingHaloTask(
            first_stage=first_stage,
            second_stage=second_stage,
            region=self.scene.region,
            grid_window=self.scene.grid.window,
            first_stage_tile_shape=compute_task_tile_shape(first_stage, self.scene),
        )

    def _create_tile_task(
        self,
        plan: Sequence[Node],
        output_names: Sequence[str],
        runtime: Runtime,
        *,
        reads_scene: bool,
    ) -> TileTask:
        feature_counts = self.graph.feature_counts
        input_names = find_plan_inputs(plan, output_names)
        used_names = input_names | {node.name for node in plan}
        return TileTask(
            plan=plan,
            output_feature_counts={name: feature_counts[name] for name in output_names},
            input_count=sum(feature_counts[name] for name in input_names),
            max_feature_count=max(feature_counts[name] for name in used_names or [SPECTRA]),
            cancel_flag=runtime.cancellation.flag,
            scene=self.scene if reads_scene else None,
            band_indices=self.bands.indices,
            scaler=self.scene.create_scaler(self.bands),
        )

    def _run_at_pixels(
        self, task: TileTask | StreamingHaloTask, positions: np.ndarray, runtime: Runtime
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        """Yield tiles of `positions`, which are in row-major order, each with its indices."""
        halo = task.second_stage.halo if isinstance(task, StreamingHaloTask) else task.halo
        if isinstance(task, TileTask) and task.scene:
            tile_shape = self.scene.compute_read_cell_shape()
            split_clusters = halo > 0 or self.scene.layout.has_fast_random_access
        else:
            tile_shape = compute_task_tile_shape(task, self.scene)
            split_clusters = halo > 0
        requests = []
        indices_by_window = {}
        for point_indices in group_points_by_tile(
            positions, tile_shape, halo, split_clusters=split_clusters
        ):
            tile_positions = positions[point_indices]
            window = PixelWindow.from_pixels(*tile_positions.T)
            requests.append(TileRequest(window=window, positions=tile_positions))
            indices_by_window[window] = point_indices
        for tile in self._run_task(task, requests, runtime):
            yield tile, indices_by_window[tile.window]

    def _run_task(
        self, task: TileTask | StreamingHaloTask, requests: Sequence[TileRequest], runtime: Runtime
    ) -> Iterator[Tile]:
        cluster = self.workspace.cluster
        if isinstance(task, StreamingHaloTask):
            return run_streaming_task(task, requests, self.scene, cluster, runtime)
        if task.scene:
            return run_tile_tasks(task, requests, cluster, runtime)
        input_names = find_plan_inputs(task.plan, task.output_feature_counts) - {POSITION}

        def load_request(index: int) -> TileRequest:
            padded_window = requests[index].window.pad(task.halo).intersect(self.scene.grid.window)
            node_values = {
                name: self._cache[name].read_window(padded_window) for name in input_names
            }
            cached_tile = Tile(
                window=padded_window,
                valid_mask=self._cache[VALID_MASK_KEY].read_window(padded_window),
                node_values=node_values,
                pixel_counts=Counter(),
            )
            return replace(requests[index], padded_window=padded_window, cached_tiles=[cached_tile])

        lazy_requests = LazyTileRequests(requests=requests, load_request=load_request)
        return run_tile_tasks(task, lazy_requests, cluster, runtime)
