"""ENVI ASCII plot files: a title, a line that names each column, and then the numbers."""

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

_SIGNATURE_WORDS = ["ENVI", "ASCII", "Plot"]
_MAX_SIGNATURE_CHARACTER_COUNT = 100
_COLUMN_PATTERN = re.compile(r"\s*Column\s\d+:\s*(?P<name>.*?)(?P<plot_colour>~~.*)?\s*")
# Of the statistics of an ROI, only the mean is a spectrum.
_OTHER_STATISTIC_PATTERN = re.compile(
    r"(Min|Max|[-+]?\s*Std\s*Dev|Mean\s*[-+]\s*\w+)\s*:", re.IGNORECASE
)


def _can_read(path: Path) -> bool:
    words = read_text(path, max_length=_MAX_SIGNATURE_CHARACTER_COUNT).split()
    return words[: len(_SIGNATURE_WORDS)] == _SIGNATURE_WORDS


def _read_library(path: Path) -> LibraryContents:
    _title, *lines = (line for line in read_text(path).splitlines() if line.strip())
    column_names = [match["name"] for match in map(_COLUMN_PATTERN.fullmatch, lines) if match]
    axis_name, *spectrum_names = column_names
    rows = [line.split() for line in lines[len(column_names) :]]
    axis_values, *spectra = np.array(rows, float).T
    unit = re.sub(r"(?i)wavelength|[()]", "", axis_name)
    wavelengths = convert_to_nanometres(axis_values, unit)
    records = []
    for name, values in zip(spectrum_names, spectra, strict=True):
        if _OTHER_STATISTIC_PATTERN.match(name):
            continue
        records.append(
            SpectrumRecord(
                wavelengths=wavelengths,
                values=replace_missing_with_nan(values),
                attributes={NAME_FIELD: name.removeprefix("Mean:").strip()},
            )
        )
    return LibraryContents(records=records)


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
