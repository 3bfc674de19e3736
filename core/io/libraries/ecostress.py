"""The ECOSTRESS (formerly ASTER) spectral library, which has a text file for each spectrum."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from .format import (
    NAME_FIELD,
    LibraryContents,
    LibraryFormat,
    SpectrumRecord,
    convert_to_nanometres,
    read_text,
    replace_missing_with_nan,
)

_DATA_LINE_PATTERN = re.compile(r"^[ \t]*([\d.]+)[ \t]+([-+\d.eE]+)[ \t]*$", re.MULTILINE)
_ATTRIBUTE_FIELDS = (NAME_FIELD, "type", "class", "subclass", "genus", "species", "particle size")
_MAX_HEADER_CHARACTER_COUNT = 10_000


def _can_read(path: Path) -> bool:
    header_text = read_text(path, max_length=_MAX_HEADER_CHARACTER_COUNT).casefold()
    return header_text.lstrip().startswith("name:") and "x units:" in header_text


def _parse_header(text: str) -> dict[str, str]:
    """Return the entries of the lines `Key: value`, with lower-case keys."""
    header = {}
    for line in text.splitlines():
        key, colon, value = line.partition(":")
        if colon:
            header[key.strip().casefold()] = value.strip()
    return header


def _read_library(path: Path) -> LibraryContents:
    text = read_text(path)
    header = _parse_header(text)
    axis_values, values = np.array(_DATA_LINE_PATTERN.findall(text), float).reshape(-1, 2).T
    declared_count = int(header.get("number of x values") or 1)
    if len(values) < declared_count - 1:
        raise ValueError(f"only {len(values)} of its values can be read")
    unit = re.sub(r"(?i)wavelength|[()]", "", header["x units"])
    is_percentage = re.search("percent|%", header.get("y units", ""), re.IGNORECASE)
    divisor = 100 if is_percentage else 1
    record = SpectrumRecord(
        wavelengths=convert_to_nanometres(axis_values, unit),
        values=replace_missing_with_nan(values) / divisor,
        attributes={field: header[field] for field in _ATTRIBUTE_FIELDS if field in header},
    )
    return LibraryContents(records=[record])


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
