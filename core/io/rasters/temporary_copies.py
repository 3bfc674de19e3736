"""Temporary copies of files that are compressed, or slow to read in tiles."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from ...engine.io_errors import translate_write_errors
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime

_TEMPORARY_SUFFIX = ".partial"
_COPY_BUFFER_BYTES = 1 << 24

# Writes an uncompressed copy into a directory, and returns the path of the copy.
CopyWriter = Callable[[Path, Runtime], str]
# Calls a `CopyWriter` with a new temporary directory, and returns its result.
Unpacker = Callable[[CopyWriter], str]


def create_unpacker(parent_directory: Path, exit_stack: ExitStack, runtime: Runtime) -> Unpacker:
    """Return an unpacker whose copies exist under `parent_directory` until `exit_stack` closes."""

    def unpack(write_copy: CopyWriter) -> str:
        with translate_write_errors(parent_directory):
            temporary_directory = tempfile.TemporaryDirectory(
                suffix=_TEMPORARY_SUFFIX, dir=parent_directory, ignore_cleanup_errors=True
            )
            return write_copy(Path(exit_stack.enter_context(temporary_directory)), runtime)

    return unpack


def copy_stream(source: IO[bytes] | BufferedIOBase, target: IO[bytes], runtime: Runtime) -> None:
    """Copy `source` to `target`, and check for cancellation after each chunk."""
    while True:
        chunk = source.read(_COPY_BUFFER_BYTES)
        if not chunk:
            return
        target.write(chunk)
        runtime.report_progress()


def check_disk_space_for_copy(file_name: str, required_bytes: int, directory: Path) -> None:
    """Raise `BandfoldError` before `file_name` is copied if `directory` lacks `required_bytes`."""
    usage = shutil.disk_usage(directory)
    if usage.total and required_bytes > usage.free:  # some network drives report a total of 0
        reported_directory = (
            directory.parent if directory.suffix == _TEMPORARY_SUFFIX else directory
        )
        raise BandfoldError(
            f"{file_name} must be copied to be read. That needs at least "
            f"{required_bytes / 1e6:,.0f} MB in {reported_directory}, and only "
            f"{usage.free / 1e6:,.0f} MB is free; free some disk space, or choose another "
            "directory."
        )
