"""GDAL's exception types, and the translation of write failures into messages for the user."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# rasterio propagates GDAL's own errors, and gives their classes no public name.
from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError
from rasterio.errors import RasterioError, RasterioIOError

from ..runtime.errors import BandfoldError

GDAL_ERRORS = (RasterioError, RasterioIOError, CPLE_BaseError)
NO_CRS_OPERATION_ERROR = CPLE_NotSupportedError  # PROJ has no operation between two CRSs

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TEST_WRITE_BYTES = 2**20


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise a write failure as a `BandfoldError` that names the directory and the root cause.

    `path` is a directory, or a staged file that is discarded on failure.
    """
    try:
        yield
    except (OSError, *GDAL_ERRORS) as error:
        cause = error
        if not getattr(error, "errno", None):
            cause = _reproduce_write_error(path) or error
        if getattr(cause, "errno", None) in _DISK_FULL_ERRNOS:
            advice = "free some disk space or choose another folder"
        else:
            advice = "check the drive and your write permission, or choose another folder"
        directory = path if path.is_dir() else path.parent
        description = getattr(cause, "strerror", None) or cause.__cause__ or cause
        raise BandfoldError(f"Writing to {directory} failed ({description}); {advice}.") from error


def _reproduce_write_error(path: Path) -> OSError | None:
    """Return the error from appending to `path`, if any. GDAL discards the original errno."""
    try:
        with path.open("ab") as file:
            file.write(os.urandom(_TEST_WRITE_BYTES))
    except OSError as error:
        return error
    return None
