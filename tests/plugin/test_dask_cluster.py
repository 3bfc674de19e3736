"""The SCHEDULER parameter, with a real Dask cluster in other processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from rasterio import Affine
from rasterio.io import MemoryFile

from bandfold import core
from bandfold.core.engine import cluster, scene, scheduling
from bandfold.core.runtime.errors import Cancelled

from helpers import TRANSFORM, assert_allclose_scaled, write_raster
from processing_helpers import RecordingQgisFeedback, assert_algorithm_fails, compute_confidence

LOOPBACK_OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
OUTPUT_PHASE = "Computing the outputs"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_OPTIONS) as local_cluster,
        Client(local_cluster, set_as_default=False) as dask_client,
    ):
        yield dask_client


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr(scheduling, "DEFAULT_TILE_SHAPE", (16, 32))
    monkeypatch.setattr(scheduling, "_BATCH_SHAPE", (16, 32))
    monkeypatch.setattr(scene, "_TILE_BYTES", 60_000)


def assert_cluster_run_fails(scene_path, address, message):
    assert_algorithm_fails(
        "embedbands", message, INPUT=scene_path, FEATURES="f.tif", SCHEDULER=address
    )


def test_cluster_result_matches_local_result(farm, client):
    parameters = {"TRAINING": farm.polygons_path, "CONTEXT": 2}
    expected = compute_confidence(farm.scene_path, **parameters)
    log = RecordingQgisFeedback()
    actual = compute_confidence(
        farm.scene_path, log, SCHEDULER=client.scheduler.address, **parameters
    )
    np.testing.assert_array_equal(actual, expected)
    assert "with 2 threads" in log.info_text
    task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(task_counts.values())


def test_workers_read_mosaic(farm, client):
    rotated_transform = TRANSFORM * Affine.translation(90, 0) * Affine.rotation(20)
    parameters = {
        "TRAINING": farm.polygons_path,
        "MORE_SCENES": [write_raster("b.tif", farm.cube, transform=rotated_transform)],
    }
    actual = compute_confidence(farm.scene_path, SCHEDULER=client.scheduler.address, **parameters)
    np.testing.assert_array_equal(actual, compute_confidence(farm.scene_path, **parameters))


def test_workers_resample_bands_and_exclude_black_border(farm, client):
    cube = (farm.cube[..., :8] // 20).astype("u1")
    cube[:3] = 0

    def write_scene(first_wavelength):
        tags = {"ENVI": {"wavelength": str(list(range(first_wavelength, 660, 20)))}}
        return write_raster(f"{first_wavelength}.tif", cube, tags)

    core.embed_bands(write_scene(500), model="m.bandfold")
    shifted_path = write_scene(503)
    expected = core.apply_model(shifted_path, model="m.bandfold")
    actual = core.apply_model(shifted_path, model="m.bandfold", scheduler=client.scheduler.address)
    assert np.isnan(actual["features"][:3]).all()
    assert_allclose_scaled(actual["features"], expected["features"])


def test_tasks_of_killed_worker_are_retried(farm, client):
    pids_to_kill = [next(iter(client.run(os.getpid).values()))]

    class WorkerKillingFeedback(core.Feedback):
        def progress(self, fraction, phase):
            if phase == OUTPUT_PHASE and fraction > 0.65 and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

    result = core.reduce_and_classify(
        farm.scene_path,
        training=farm.labels_path,
        scheduler=client.scheduler.address,
        feedback=WorkerKillingFeedback(),
    )
    assert not pids_to_kill
    assert (result["classes"] == farm.ground_truth).all()
    client.wait_for_workers(2)


def test_cancellation_leaves_no_output(farm, client):
    class CancellingFeedback(core.Feedback):
        phase = ""

        def progress(self, fraction, phase):
            self.phase = phase

        def cancelled(self):
            return self.phase == OUTPUT_PHASE

    with pytest.raises(Cancelled):
        core.embed_bands(
            farm.scene_path,
            features="f.tif",
            scheduler=client.scheduler.address,
            feedback=CancellingFeedback(),
        )
    assert not os.listdir()


def test_worker_version_mismatch_fails(farm, client):
    def set_version(version):
        import bandfold.core.engine.cluster

        bandfold.core.engine.cluster.VERSION = version

    client.run(set_version, "0.0.1")
    try:
        assert_cluster_run_fails(farm.scene_path, client.scheduler.address, "has Bandfold 0.0.1")
    finally:
        client.run(set_version, core.VERSION)


def test_scene_unreadable_by_workers_fails(farm, client):
    with MemoryFile(Path(farm.scene_path).read_bytes(), ext="tif") as memory_file:
        assert_cluster_run_fails(memory_file.name, client.scheduler.address, "cannot read")


def test_unreachable_scheduler_fails(farm, monkeypatch):
    monkeypatch.setattr(cluster, "_TIMEOUT_SECONDS", 1)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        assert_cluster_run_fails(farm.scene_path, address, "cannot be reached")


def test_cluster_without_workers_fails(farm, monkeypatch):
    monkeypatch.setattr(cluster, "_TIMEOUT_SECONDS", 30)
    with LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as empty_cluster:
        assert_cluster_run_fails(farm.scene_path, empty_cluster.scheduler_address, "no workers")


def test_default_run_imports_no_optional_library(farm):
    script = f"""
import sys
import bandfold.core as core
core.reduce_and_classify({farm.scene_path!r}, training={farm.labels_path!r})
libraries = ("dask", "distributed", "qgis", "PyQt5", "sklearn", "matplotlib")
print([name for name in libraries if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_loss_of_last_worker_fails(farm, monkeypatch):
    monkeypatch.setattr(cluster, "_NO_WORKER_TIMEOUT_SECONDS", 0.5)
    with LocalCluster(
        n_workers=1, threads_per_worker=1, protocol="tcp", processes=False, **LOOPBACK_OPTIONS
    ) as local_cluster:

        class WorkerRemovingFeedback(core.Feedback):
            def progress(self, fraction, phase):
                if phase == "Comparing bands (Principal leveling)" and local_cluster.workers:
                    local_cluster.scale(0)
                    while local_cluster.scheduler.workers:
                        time.sleep(0.01)

        with pytest.raises(core.BandfoldError, match="lost its last worker"):
            core.embed_bands(
                farm.scene_path,
                features="f.tif",
                scheduler=local_cluster.scheduler_address,
                feedback=WorkerRemovingFeedback(),
            )
    assert not os.listdir()


def test_scheduler_without_bandfold_fails(farm, monkeypatch):
    monkeypatch.setattr(cluster, "_TIMEOUT_SECONDS", 60)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        port = reserved_socket.getsockname()[1]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dashboard-address", "127.0.0.1:0"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as scheduler:
        try:
            assert_cluster_run_fails(
                farm.scene_path, f"tcp://127.0.0.1:{port}", "scheduler cannot load Bandfold"
            )
        finally:
            scheduler.kill()
