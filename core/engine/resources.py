"""Process-wide limits on BLAS threads and on GDAL's block cache, in force while any job runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  # its BLAS can only be limited once it is loaded
from rasterio.env import get_gdal_config, set_gdal_config
from threadpoolctl import threadpool_limits

_GDAL_CACHE_BYTES = 64 * 2**20
_GDAL_CACHE_OPTION = "GDAL_CACHEMAX"


class _ProcessResourceLimits:
    """One BLAS thread, since Bandfold's own threads use all cores, and a small GDAL cache.

    Jobs can overlap in one QGIS process, so the limits are reference-counted: the first job
    applies them, and the last restores the previous values.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._restore_stack = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Apply the limits for the duration of the context."""
        with self._lock:
            if self._reference_count == 0:
                self._apply_limits()
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if self._reference_count == 0:
                    self._restore_stack.close()

    @contextmanager
    def reserve_gdal_cache(self, byte_count: int) -> Iterator[None]:
        """Enlarge GDAL's cache by `byte_count` for the duration of the context, for one reader."""
        with self():
            self._resize_gdal_cache(byte_count)
            try:
                yield
            finally:
                self._resize_gdal_cache(-byte_count)

    def _apply_limits(self) -> None:
        self._restore_stack.enter_context(threadpool_limits(limits=1, user_api="blas"))
        previous_bytes = get_gdal_config(_GDAL_CACHE_OPTION)
        self._restore_stack.callback(set_gdal_config, _GDAL_CACHE_OPTION, previous_bytes)
        set_gdal_config(_GDAL_CACHE_OPTION, _GDAL_CACHE_BYTES)

    def _resize_gdal_cache(self, added_bytes: int) -> None:
        with self._lock:
            set_gdal_config(_GDAL_CACHE_OPTION, get_gdal_config(_GDAL_CACHE_OPTION) + added_bytes)


process_resource_limits = _ProcessResourceLimits()
