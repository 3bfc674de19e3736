"""The connection to a Dask cluster for tile tasks. Dask is imported only when it is used."""

from __future__ import annotations

import ctypes
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread
from typing import TYPE_CHECKING

from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.version import VERSION

if TYPE_CHECKING:
    from distributed import Client

_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.5
_NO_WORKER_TIMEOUT_SECONDS = 20

# Parameter numbers of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MMAP_THRESHOLD_BYTES = 32 * 2**20  # the maximum of glibc's dynamic threshold


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """An executor for tile tasks, with its total number of threads."""

    executor: Executor
    thread_count: int


def _get_version() -> str:
    return VERSION


def _get_worker_state(describe_scene: Callable[[], object]) -> tuple[str, object]:
    return VERSION, describe_scene()


def _configure_allocator() -> None:
    """Make glibc reuse freed arrays. Dask has it release them at once, and page faults are slow."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _MMAP_THRESHOLD_BYTES)


def _create_client(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError as error:
        raise BandfoldError(
            "SCHEDULER needs Dask; install the Python package 'distributed'."
        ) from error
    try:
        return Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BandfoldError(
            f"The Dask scheduler at {address} cannot be reached; start it, correct the address, "
            "or leave SCHEDULER empty."
        ) from error


def _check_scheduler(client: Client) -> None:
    """Check the scheduler's Bandfold version. It unpickles every task, so it needs Bandfold too."""
    try:
        version = client.run_on_scheduler(_get_version)
    except Exception as error:  # importing an unknown Bandfold version can raise anything
        raise BandfoldError(
            f"The Dask scheduler cannot load Bandfold {VERSION}; install it there as on the "
            f"workers ({error})."
        ) from error
    if version != VERSION:
        raise BandfoldError(
            f"The Dask scheduler has Bandfold {version}; install version {VERSION} there."
        )


def _monitor_workers(client: Client, job_finished: Event, workers_lost: Event) -> None:
    """Set `workers_lost` and close `client` if there is no worker for longer than the timeout.

    Dask would wait indefinitely for a new worker. The timeout allows for a worker's restart.
    """
    last_seen_time = time.monotonic()
    with suppress(OSError, RuntimeError, CancelledError):  # a lost scheduler ends the job anyway
        while not job_finished.wait(_POLL_INTERVAL_SECONDS):
            if client.nthreads():
                last_seen_time = time.monotonic()
            elif time.monotonic() - last_seen_time > _NO_WORKER_TIMEOUT_SECONDS:
                workers_lost.set()
                client.close()
                return


def _check_workers(client: Client, scene_path: str, describe_scene: Callable[[], object]) -> int:
    """Check each worker's version and access to the scene; return the total thread count."""
    thread_count = sum(client.nthreads().values())
    if not thread_count:
        raise BandfoldError("The Dask scheduler has no workers; start some, then run again.")
    try:
        worker_states = client.run(_get_worker_state, describe_scene)
    except Exception as error:  # importing an unknown Bandfold version can raise anything
        raise BandfoldError(
            f"A Dask worker cannot load Bandfold {VERSION}; install it on every worker ({error})."
        ) from error
    expected_description = describe_scene()
    for worker, (version, description) in worker_states.items():
        if version != VERSION:
            raise BandfoldError(
                f"The Dask worker {worker} has Bandfold {version}; install version {VERSION} there."
            )
        if description != expected_description:
            raise BandfoldError(
                f"The Dask worker {worker} cannot read {scene_path}; put the scene on storage "
                "that every worker mounts at that same path."
            )
    return thread_count


@contextmanager
def connect_to_cluster(
    address: str, scene_path: str, describe_scene: Callable[[], object], runtime: Runtime
) -> Iterator[Cluster]:
    """Yield the cluster of the Dask scheduler at `address`, after checking its setup.

    `describe_scene` returns a description of the file at `scene_path`, which must be equal on this
    machine and on every worker.
    """
    if __package__ != "bandfold.core.engine":
        raise BandfoldError(
            "SCHEDULER needs the plugin's folder to be named 'bandfold'; rename it."
        )
    client = runtime.call(_create_client, address)
    from distributed import KilledWorker

    # The steps are sent with every task on purpose: scattered data is lost with its worker.
    warnings.filterwarnings("ignore", "Sending large graph|Large object of size")

    job_finished = Event()
    workers_lost = Event()
    try:
        runtime.call(_check_scheduler, client)
        thread_count = runtime.call(_check_workers, client, scene_path, describe_scene)
        runtime.call(client.run, _configure_allocator)
        runtime.logger.info(f"Tiles are computed on the Dask cluster, with {thread_count} threads.")
        Thread(
            target=_monitor_workers, args=(client, job_finished, workers_lost), daemon=True
        ).start()
        executor = client.get_executor(pure=False, retries=1)
        yield Cluster(executor=executor, thread_count=thread_count)
    except Exception as error:
        if workers_lost.is_set():
            raise BandfoldError(
                "The Dask cluster lost its last worker; start some, then run again."
            ) from error
        if isinstance(error, CancelledError | KilledWorker):
            raise BandfoldError(
                "The Dask cluster lost its scheduler or kept losing workers; see its log, then "
                "run again."
            ) from error
        raise
    finally:
        job_finished.set()
        client.close()
