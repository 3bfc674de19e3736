"""The thread pools of a run. The plugin imports this module, so it needs no library."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

MAX_THREADS = 8  # each thread holds tiles, and above this count the single writer is the bottleneck

_abandoned_pools: list[Executor] = []


def resolve_thread_count(requested_count: int) -> int:
    """Return `requested_count`, or the number of usable cores if it is 0; at most MAX_THREADS."""
    if requested_count > 0:
        thread_count = requested_count
    elif hasattr(os, "sched_getaffinity"):
        thread_count = len(os.sched_getaffinity(0))
    else:
        thread_count = os.cpu_count() or 1
    return min(thread_count, MAX_THREADS)


@contextmanager
def open_thread_pool(thread_count: int) -> Iterator[Executor]:
    """Yield a pool of `thread_count` threads.

    After an exception it does not wait for running tasks, since a library call cannot be
    interrupted.
    """
    pool = ThreadPoolExecutor(thread_count, thread_name_prefix="bandfold")
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        _abandoned_pools.append(pool)
        raise
    pool.shutdown()


def finish_abandoned_tasks() -> None:
    """Wait for the tasks that a cancelled or failed run left running.

    QGIS exits without joining Python's threads, and would crash if one were still running.
    """
    while _abandoned_pools:
        _abandoned_pools.pop().shutdown()
