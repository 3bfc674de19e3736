"""Temporary disk use and cluster network traffic of Reduce and classify."""

from __future__ import annotations

import shutil
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from bandfold import core

from . import scenes
from .timing import print_header, print_row, time_call

_POLL_INTERVAL_SECONDS = 0.1


def measure_temporary_disk_bytes(run_task: Callable[[], object], directory: Path) -> float:
    """Return the peak use of `directory`'s file system during `run_task`, minus the final use."""
    used_bytes = [0]
    finished = threading.Event()

    def poll_disk_usage() -> None:
        while not finished.wait(_POLL_INTERVAL_SECONDS):
            used_bytes.append(shutil.disk_usage(directory).used)

    polling_thread = threading.Thread(target=poll_disk_usage)
    polling_thread.start()
    try:
        run_task()
    finally:
        finished.set()
        polling_thread.join()
    return max(max(used_bytes) - shutil.disk_usage(directory).used, 0)


def benchmark_cluster(environment: Mapping[str, str], output_directory: Path) -> None:
    """Compare two threads with two Dask workers on the loopback interface.

    The traffic includes that between the scheduler and the workers.
    """
    import psutil
    import rasterio
    from distributed import LocalCluster

    scene = scenes.get_ten_million_pixel_scene()
    threads_path = output_directory / "threads.tif"
    cluster_path = output_directory / "cluster.tif"
    classify = partial(core.reduce_and_classify, scene.path, training=scene.polygons_path)
    sys.path.append(environment["QGIS_PLUGINPATH"])  # so that the workers can import bandfold
    threads_timing = time_call(partial(classify, classes=threads_path))
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        initial_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        cluster_timing = time_call(
            partial(classify, classes=cluster_path, scheduler=cluster.scheduler_address)
        )
        sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - initial_bytes
    with rasterio.open(threads_path) as threads_map, rasterio.open(cluster_path) as cluster_map:
        is_equal = threads_map.read() == cluster_map.read()
    print_header(
        "Reduce and classify in Python", "Two threads", "Two workers", "Network", "Equal pixels"
    )
    traffic = f"{sent_bytes / is_equal.size:.1f} bytes per pixel"
    print_row("10 million", threads_timing, cluster_timing, traffic, f"{np.mean(is_equal):.4%}")
