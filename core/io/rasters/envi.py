"""ENVI header entries that GDAL neither validates nor applies, and gzipped ENVI data."""

from __future__ import annotations

import gzip
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import Interleaving

from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from .temporary_copies import copy_stream

_MAX_PADDING_BYTES = 1024  # trailing bytes that are always accepted
_MAX_PLAUSIBLE_REFLECTANCE = 2
_REFLECTANCE_PERCENTILE = 90
_MAX_SAMPLED_COLUMNS = 10_000
_BYTE_ORDERS = {"0": "<", "1": ">"}
_SCALAR_KEYS = (
    "byte_order",
    "header_offset",
    "interleave",
    "file_compression",
    "data_ignore_value",
)


def compute_data_byte_count(dataset: Any) -> int:
    """Return the uncompressed size of all values of `dataset`, in bytes."""
    return dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize


def is_gzipped(dataset: Any) -> bool:
    """Return whether `dataset` is an ENVI file with gzip-compressed data."""
    return dataset.driver == "ENVI" and _get_header_value(dataset, "file_compression") == "1"


def _get_header_value(dataset: Any, key: str) -> str:
    entries = {name.lower(): value for name, value in dataset.tags(ns="ENVI").items()}
    return entries.get(key, "").strip("{} \t")


def read_offset_and_byte_order(dataset: Any) -> tuple[int, str] | None:
    """Return the data offset in bytes and the NumPy byte order ("<" or ">").

    Return None if either is invalid, or if the header declares major frame offsets.
    """
    offset_text = _get_header_value(dataset, "header_offset") or "0"
    byte_order = _BYTE_ORDERS.get(_get_header_value(dataset, "byte_order"))
    if not offset_text.isdecimal() or byte_order is None or _has_frame_offsets(dataset):
        return None
    return int(offset_text), byte_order


def _has_frame_offsets(dataset: Any) -> bool:
    return bool(_get_header_value(dataset, "major_frame_offsets"))


def check_header_keys(dataset: Any) -> None:
    """Raise `BandfoldError` for a header line that GDAL would silently ignore or read as 0."""
    name = Path(dataset.name).name
    for key, value in dataset.tags(ns="ENVI").items():
        unbraced_value = value.strip("{} \t")
        header_key = key.replace("_", " ")
        if key.lower() in _SCALAR_KEYS and "{" in value and unbraced_value != "0":
            raise BandfoldError(
                f"The header of {name} has '{header_key} = {value}', which GDAL and "
                f"QGIS misread; write '{header_key} = {unbraced_value}', without braces."
            )
        if "\N{NO-BREAK SPACE}" in key:
            raise BandfoldError(
                f"The header of {name} has no-break spaces in its line "
                f"'{' '.join(header_key.split())}'; type that line again."
            )


def check_data_length(dataset: Any, file_bytes: int) -> None:
    """Raise `BandfoldError` if the data file's size, `file_bytes`, contradicts the header.

    GDAL would pad the data with zeros, or read it with the wrong strides.
    """
    name = Path(dataset.name).name
    data_bytes = compute_data_byte_count(dataset)
    offset_match = re.match(r"\d+", _get_header_value(dataset, "header_offset"))
    header_offset = int(offset_match[0]) if offset_match else 0
    expected_bytes = data_bytes + header_offset
    if file_bytes < expected_bytes:
        raise BandfoldError(
            f"{name} is truncated: it holds {file_bytes:,} of the {expected_bytes:,} bytes that "
            "its header describes; copy or download it again, or correct the header's size and "
            "data type."
        )
    excess_bytes = file_bytes - expected_bytes
    if excess_bytes <= _MAX_PADDING_BYTES or _has_frame_offsets(dataset):
        return
    if excess_bytes >= data_bytes:
        raise BandfoldError(
            f"{name} is {1 + excess_bytes / data_bytes:.3g} times as long as its header says, so "
            f"the data type ({dataset.dtypes[0]}) or the size is wrong; correct them in the .hdr "
            "file."
        )
    sizes = {"samples": dataset.width, "lines": dataset.height, "bands": dataset.count}
    # The axes along which the excess is a whole number of slices.
    matching_axes = [
        axis for axis, size in sizes.items() if excess_bytes % (data_bytes // size) == 0
    ]
    # Excess along the outermost axis, as after an interrupted recording, is harmless.
    outermost_axis = "bands" if dataset.interleaving is Interleaving.band else "lines"
    if matching_axes and outermost_axis not in matching_axes:
        axis = matching_axes[0]
        implied_size = sizes[axis] * (data_bytes + excess_bytes) // data_bytes
        raise BandfoldError(
            f"{name} is longer than its header says, as if it had {implied_size:,} {axis} and not "
            f"{sizes[axis]:,}; correct the size in the .hdr file."
        )


def read_reflectance_scale_factor(dataset: Any) -> float:
    """Return the header's reflectance scale factor; 1 if absent, invalid or already applied."""
    try:
        factor = float(_get_header_value(dataset, "reflectance_scale_factor"))
    except ValueError:
        return 1
    if not 0 < factor < np.inf:
        return 1
    # Programs that divide by the factor often copy the old header.
    is_floating_point = np.dtype(dataset.dtypes[0]).kind == "f"
    if is_floating_point and factor > 1 and _has_unscaled_reflectance(dataset):
        return 1
    return factor


def _has_unscaled_reflectance(dataset: Any) -> bool:
    """Return whether the values of the middle row are already in the range of reflectance."""
    middle_row = dataset.height // 2
    column_count = min(dataset.width, _MAX_SAMPLED_COLUMNS)
    values = dataset.read(window=((middle_row, middle_row + 1), (0, column_count)))
    positive_values = values[(values > 0) & (values != dataset.nodata)]
    if len(positive_values) == 0:
        return False
    return bool(
        np.percentile(positive_values, _REFLECTANCE_PERCENTILE) < _MAX_PLAUSIBLE_REFLECTANCE
    )


def decompress_gzip(dataset: Any, directory: Path, runtime: Runtime) -> str:
    """Decompress a gzipped ENVI `dataset` into `directory`, and return the data file's path.

    Each seek in the compressed file would decompress much of it.
    """
    copy_path = directory / "scene"
    try:
        with gzip.open(dataset.name) as source_file, copy_path.open("wb") as copy_file:
            copy_stream(source_file, copy_file, runtime)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BandfoldError(
            f"{Path(dataset.name).name} is truncated or damaged; copy or download it again."
        ) from error
    check_data_length(dataset, copy_path.stat().st_size)
    header_path = next(Path(name) for name in dataset.files if name.lower().endswith(".hdr"))
    header = header_path.read_bytes()
    header = re.sub(rb"(?i)file compression\s*=\s*1", b"file compression = 0", header)
    copy_path.with_suffix(".hdr").write_bytes(header)
    return str(copy_path)
