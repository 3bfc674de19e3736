"""The scheduling of a pass over a scene: tile shapes, execution order and concurrency.

A halo is the margin, in pixels, that a step reads around a tile. A streaming task has two stages:
the first reads the scene, and the second reads the first one's outputs with a halo. A column band
is a range of columns over the scene's full height, not a spectral band.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from ..runtime.execution import Runtime
from ..runtime.threads import open_thread_pool
from .batches import group_requests_by_cell
from .cluster import Cluster
from .scene import Scene
from .streaming import StreamingHaloTask
from .tile import FEATURE_BYTES, Tile, TileRequest, TileTask

MAX_BUFFER_BYTES = 250_000_000  # of the first-stage values that a streaming task holds in memory
DEFAULT_TILE_SHAPE = (256, 512)  # (height, width) in pixels, of a task that does not read the scene

_MAX_TILE_VALUE_COUNT = 4_000_000  # pixels times features, of a task that does not read the scene
_COLUMN_BAND_ALIGNMENT = 1024  # in pixels: the width under one block of an output's overview
_BATCH_SHAPE = (1024, 1024)  # in pixels: the tiles of one Dask task, which share their halos
_MAX_IN_FLIGHT_BYTES = 220_000_000  # of the stored values of the tiles that threads read at once


def compute_task_tile_shape(task: TileTask | StreamingHaloTask, scene: Scene) -> tuple[int, int]:
    """Return the (height, width) of the output tiles of `task` on `scene`.

    The shape depends on the file's layout and on the feature counts, not on the thread count.
    """
    if isinstance(task, StreamingHaloTask):
        task = task.second_stage
    output_count = sum(task.output_feature_counts.values())
    if task.scene is not None:
        return scene.compute_tile_shape(FEATURE_BYTES * (output_count + scene.ancillary_band_count))

    height, width = DEFAULT_TILE_SHAPE
    # Both the inputs and the outputs are held in memory for the whole tile.
    values_per_pixel = max(output_count, task.input_count / 2)
    while height * width * values_per_pixel > _MAX_TILE_VALUE_COUNT:
        if height >= width:
            height //= 2
        else:
            width //= 2
    # A narrow scene gets longer tiles, so that the overhead per task stays small.
    scene_height, scene_width = scene.grid.window.shape
    return height * max(width // scene_width, 1), width * max(height // scene_height, 1)


def run_tile_tasks(
    task: TileTask, requests: Sequence[TileRequest], cluster: Cluster | None, runtime: Runtime
) -> Iterator[Tile]:
    """Return the tiles of `requests` in order, computed on `cluster` or on a new thread pool."""
    executor = cluster.executor if cluster else None
    thread_count = cluster.thread_count if cluster else runtime.thread_count
    scene = task.scene
    if scene is None:
        return runtime.map(task, requests, executor, in_flight=thread_count + 1)

    in_flight_count = 2 * thread_count
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        # A file with very large blocks forces very large tiles, so fewer fit in local memory.
        tile_pixel_count = math.prod(compute_task_tile_shape(task, scene))
        tile_bytes = tile_pixel_count * scene.band_count * scene.layout.dtype.itemsize
        max_tile_count = max(_MAX_IN_FLIGHT_BYTES // tile_bytes, 1)
        if max_tile_count < thread_count:
            in_flight_count = max_tile_count
    return runtime.map(task, requests, executor, in_flight=in_flight_count)


def run_streaming_task(
    task: StreamingHaloTask,
    requests: Sequence[TileRequest],
    scene: Scene,
    cluster: Cluster | None,
    runtime: Runtime,
) -> Iterator[Tile]:
    """Yield the tiles of `requests`, not necessarily in order.

    The scene is processed in column bands, each from top to bottom. On a cluster, and for sparse
    requests on a file with fast random access, it is processed in independent batches instead.
    """
    halo = task.second_stage.halo
    padded_pixel_count = sum(request.window.pad(halo).pixel_count for request in requests)
    if cluster:
        batches = group_requests_by_cell(requests, _compute_batch_shape(task, scene))
        yield from _run_batches(task, batches, scene, cluster, runtime)
    elif scene.layout.has_fast_random_access and 2 * padded_pixel_count < scene.region.pixel_count:
        batches = [[request] for request in requests]
        yield from _run_batches(task, batches, scene, cluster=None, runtime=runtime)
    else:
        yield from _run_column_bands(task, requests, scene, runtime)


def _compute_column_band_width(task: StreamingHaloTask, scene: Scene) -> int:
    """Return the largest width for which the buffered rows fit in `MAX_BUFFER_BYTES`."""
    tile_height = compute_task_tile_shape(task, scene)[0]
    margin = task.second_stage.halo + task.first_stage_tile_shape[0]
    buffered_row_count = tile_height + 2 * margin
    feature_count = sum(task.first_stage.output_feature_counts.values())
    max_width = MAX_BUFFER_BYTES // (buffered_row_count * FEATURE_BYTES * feature_count)
    if max_width >= scene.bounding_window.shape[1]:
        return scene.grid.width
    return max(max_width // _COLUMN_BAND_ALIGNMENT, 1) * _COLUMN_BAND_ALIGNMENT


def _compute_batch_shape(task: StreamingHaloTask, scene: Scene) -> tuple[int, int]:
    """Return the (height, width): as wide as a column band if the file has compressed strips."""
    layout = scene.layout
    has_compressed_strips = layout.block_shape[1] >= scene.grid.width and not layout.is_raw
    if has_compressed_strips:
        return _BATCH_SHAPE[0], _compute_column_band_width(task, scene)
    return _BATCH_SHAPE


def _run_batches(
    task: StreamingHaloTask,
    batches: Sequence[Sequence[TileRequest]],
    scene: Scene,
    cluster: Cluster | None,
    runtime: Runtime,
) -> Iterator[Tile]:
    executor = cluster.executor if cluster else None
    thread_count = cluster.thread_count if cluster else runtime.thread_count
    batch_task = replace(task, first_stage_tile_shape=scene.compute_read_cell_shape())
    for tiles in runtime.map(batch_task, batches, executor, in_flight=2 * thread_count):
        yield from tiles


def _run_column_bands(
    task: StreamingHaloTask, requests: Sequence[TileRequest], scene: Scene, runtime: Runtime
) -> Iterator[Tile]:
    column_band_shape = (scene.grid.height, _compute_column_band_width(task, scene))
    column_bands = group_requests_by_cell(requests, column_band_shape)
    with open_thread_pool(runtime.thread_count) as pool:
        local_cluster = Cluster(executor=pool, thread_count=runtime.thread_count)

        def run_stage(
            column_runtime: Runtime, stage: TileTask, stage_requests: Sequence[TileRequest]
        ) -> Iterator[Tile]:
            # The two stages are interleaved, so only the second one reports progress.
            if stage is not task.second_stage:
                column_runtime = column_runtime.without_progress()
            return run_tile_tasks(stage, stage_requests, local_cluster, column_runtime)

        for column_requests, column_runtime in runtime.iterate(column_bands):
            yield from task.compute_tiles(column_requests, partial(run_stage, column_runtime))
