"""Storage of computed values between passes, so that the scene is read only once."""

from __future__ import annotations

import io
import tempfile
import threading
from collections.abc import Collection, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..model.window import PixelWindow
from .io_errors import translate_write_errors
from .region import Region


class TileStore:
    """A sparse (rows, columns, *pixel_shape) raster, in memory or in an anonymous temporary file.

    A killed process leaves no anonymous file behind. Windows are appended in the order in which
    they are written, so the file has no holes, which Windows and exFAT would fill. It is not
    memory-mapped: mapped pages would count as the process's memory, and a full disk would crash
    the process. The store is not thread-safe; only the job's own thread uses it.
    """

    def __init__(
        self, pixel_shape: tuple[int, ...], dtype: DTypeLike, directory: Path | None
    ) -> None:
        """Create an empty store with a file in `directory`, or in memory if that is None."""
        self._pixel_shape = pixel_shape
        self._dtype = np.dtype(dtype)
        self._directory = directory
        self._pixel_bytes = self._dtype.itemsize * int(np.prod(pixel_shape))
        # For each written window, its array (in memory) or its byte offset (in the file).
        self._entries: dict[PixelWindow, Any] = {}
        self._written_region: Region | None = None  # an index of `_entries`, built on demand
        self._file: Any = None
        if directory:
            with translate_write_errors(directory):
                self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115  # see close

    def write_window(self, window: PixelWindow, values: np.ndarray) -> None:
        """Store the (rows, columns, *pixel_shape) `values` of `window`, which overlaps no other."""
        self._written_region = None
        if not self._directory:
            self._entries[window] = values
            return
        with translate_write_errors(self._directory):
            self._entries[window] = self._file.seek(0, io.SEEK_END)
            self._file.write(np.ascontiguousarray(values, self._dtype).data)
            self._file.flush()

    def read_window(self, window: PixelWindow) -> np.ndarray:
        """Return a copy of the values of `window`, with zeros where nothing was written."""
        if self._written_region is None:
            self._written_region = Region(self._entries)
        values = np.zeros((*window.shape, *self._pixel_shape), self._dtype)
        for index in self._written_region.find_overlapping_indices(window):
            stored_window = self._written_region.windows[index]
            overlap = stored_window.intersect(window)
            target = values[overlap.to_slices(window)]
            if not self._directory:
                target[:] = self._entries[stored_window][overlap.to_slices(stored_window)]
                continue
            stored_width = stored_window.shape[1]
            first_row = overlap.top - stored_window.top
            first_column = overlap.left - stored_window.left
            # Full rows are contiguous both in the file and in `values`, so one read suffices.
            is_contiguous = overlap.shape[1] == stored_width == window.shape[1]
            buffers = [target] if is_contiguous else target
            for row, buffer in enumerate(buffers, start=first_row):
                pixel_offset = row * stored_width + first_column
                self._file.seek(self._entries[stored_window] + pixel_offset * self._pixel_bytes)
                self._file.readinto(buffer.data)
        return values

    def close(self) -> None:
        """Release the store's memory or disk space."""
        self._entries = {}
        self._written_region = None
        if self._directory:
            with suppress(OSError):  # closing flushes the data of a failed write again
                self._file.close()


class DiskCache:
    """A thread-safe cache of float32 arrays, in fixed-size slots of an anonymous temporary file.

    Unlike a `TileStore`, it reuses the space of evicted arrays.
    """

    def __init__(self, slot_bytes: int, directory: Path) -> None:
        """Create an empty cache in `directory`, for arrays of at most `slot_bytes` each."""
        self._slot_bytes = slot_bytes
        self._directory = directory
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[int, tuple[int, ...]]] = {}  # slot index and shape
        with translate_write_errors(directory):
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115  # see close

    def put(self, key: Hashable, values: np.ndarray) -> None:
        """Store `values` as float32 under `key`, in the first free slot."""
        with self._lock, translate_write_errors(self._directory):
            used_slots = {slot for slot, _ in self._entries.values()}
            free_slot = min(set(range(len(used_slots) + 1)) - used_slots)
            self._file.seek(free_slot * self._slot_bytes)
            self._file.write(np.ascontiguousarray(values, np.float32).ravel().data)
            self._file.flush()
            self._entries[key] = (free_slot, values.shape)

    def get(self, key: Hashable) -> np.ndarray:
        """Return a copy of the array under `key`."""
        with self._lock:
            slot, shape = self._entries[key]
            values = np.empty(shape, np.float32)
            self._file.seek(slot * self._slot_bytes)
            self._file.readinto(values.ravel().data)
        return values

    def retain_keys(self, keys: Collection[Hashable]) -> None:
        """Evict every array whose key is not in `keys`."""
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if key in keys}

    def close(self) -> None:
        """Release the cache's disk space."""
        with self._lock, suppress(OSError):
            self._file.close()
