"""Spectral libraries in delimited text, with a spectrum in each row or in each column."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...runtime.errors import BandfoldError
from ..tables import TABLE_SUFFIXES
from .format import (
    NAME_FIELD,
    LibraryContents,
    LibraryFormat,
    SpectrumRecord,
    convert_to_nanometres,
    create_no_spectra_error,
    replace_missing_with_nan,
)
from .text_table import TextTable, read_text_table

_UNIT_REGEX = r"nm|nanomet\w*|[uμµ\ufffd]m|micro\w*"  # U+FFFD is a µ that was not in UTF-8
_AXIS_NAME_PATTERN = re.compile(
    rf"(wave\s?(len|num).*|wellenl.*|w[vl]l?|lambda|λ|{_UNIT_REGEX})(\W.*|_.*)?", re.IGNORECASE
)
# Matches 450, 450 nm, X450 (as R writes it) and Band 3 (450 nm).
_BAND_LABEL_PATTERN = re.compile(
    rf"(?P<prefix>.*\(|[^\d]*?)(?P<number>\d[\d.,\s]*(?:e[-+]?\d+)?)[\s_]*({_UNIT_REGEX})?\)?",
    re.IGNORECASE,
)
_AXIS_UNIT_PATTERN = re.compile(rf"wavenumber|\b({_UNIT_REGEX})\b", re.IGNORECASE)
_UNIT_ROW_PATTERN = re.compile(rf"units?|[(\[]?({_UNIT_REGEX})[)\]]?", re.IGNORECASE)
_BAND_METADATA_PATTERN = re.compile(r"(fwhm|bbl|band|channel|index)\b(?!\s*\d).*", re.IGNORECASE)
_WAVELENGTH_RANGE_MICROMETRES = (0.2, 30)
_WAVELENGTH_RANGE_NANOMETRES = (200, 30_000)
_MAX_FIRST_BAND_NUMBER = 200  # consecutive numbers that start here or above are wavelengths in nm
_MIN_MONOTONICITY = 0.6  # the absolute mean sign of the differences between wavelengths


def _parse_band_labels(table: TextTable, cells: Sequence[str]) -> dict[int, float]:
    """Return the wavelengths or band numbers in `cells`, by cell index.

    Only the cells with the most frequent prefix count, which excludes a field such as `level_2`.
    """
    numbers_by_prefix: dict[str, dict[int, float]] = {}
    for index, cell in enumerate(cells):
        match = _BAND_LABEL_PATTERN.fullmatch(cell)
        if match is None:
            continue
        number = table.parse_number(match["number"])
        if number is not None:
            prefix = re.sub(r"\d", "", match["prefix"])
            numbers_by_prefix.setdefault(prefix, {})[index] = number
    return max(numbers_by_prefix.values(), key=len, default={})


def _are_wavelengths(band_labels: dict[int, float]) -> bool:
    """Return whether the numbers are mostly monotonic, in a sensor's range, and not a counter."""
    numbers = np.array(list(band_labels.values()))
    if len(numbers) < 2:
        return False
    differences = np.diff(numbers)
    if numbers[0] < _MAX_FIRST_BAND_NUMBER and (differences == 1).all():
        return False
    is_in_range = any(
        lower <= numbers.min() and numbers.max() <= upper
        for lower, upper in (_WAVELENGTH_RANGE_MICROMETRES, _WAVELENGTH_RANGE_NANOMETRES)
    )
    return is_in_range and abs(np.sign(differences).mean()) > _MIN_MONOTONICITY


def _find_axis_column(table: TextTable) -> int | None:
    """Return the index of the column of wavelengths or band numbers; None if spectra are rows."""
    header, *rows = table.rows
    named_indices = [
        index for index, cell in enumerate(header) if _AXIS_NAME_PATTERN.fullmatch(cell)
    ]
    axis_index = named_indices[0] if named_indices else 0
    cells = [row[axis_index] for row in rows]
    is_mostly_numeric = 2 * sum(cell[:1].isdigit() for cell in cells) > len(cells)
    if not is_mostly_numeric:
        return None
    if named_indices or header[0].casefold() in ("band", "channel"):
        return axis_index
    if _are_wavelengths(_parse_band_labels(table, header[1:])):
        return None
    if _are_wavelengths(_parse_band_labels(table, cells)):
        return axis_index
    return None


def has_spectra(path: Path) -> bool:
    """Return whether the table in `path` contains spectra, rather than only attributes."""
    table = read_text_table(path)
    if _find_axis_column(table) is not None:
        return True
    return _are_wavelengths(_parse_band_labels(table, table.rows[0]))


def _transpose_to_rows(table: TextTable, axis_index: int, file_name: str) -> list[list[str]]:
    """Return a header of wavelengths, and a row for each column of `table` that is a spectrum."""
    header, *rows = table.rows
    if header[axis_index][:1].isdigit():
        raise BandfoldError(f"{file_name} has no header; add a first row that names the spectra.")
    rows = [
        row for row in rows if row[axis_index] and not _UNIT_ROW_PATTERN.fullmatch(row[axis_index])
    ]
    if 2 * len({row[axis_index] for row in rows}) <= len(rows):
        raise BandfoldError(
            f"{file_name} repeats its wavelengths; give each spectrum a column or a row of its own."
        )
    # A footnote has no values in the other columns.
    rows = [row for row in rows if any(row[:axis_index] + row[axis_index + 1 :])]
    transposed_rows = [[NAME_FIELD, *(row[axis_index] for row in rows)]]
    for index, name in enumerate(header):
        if index != axis_index and name and not _BAND_METADATA_PATTERN.fullmatch(name):
            transposed_rows.append([name, *(row[index] for row in rows)])
    return transposed_rows


def _convert_band_labels(band_labels: dict[int, float], unit_text: str) -> np.ndarray | None:
    """Return the wavelengths in nm, or None for band numbers. `unit_text` may name the unit."""
    unit_match = _AXIS_UNIT_PATTERN.search(unit_text)
    unit = unit_match[0] if unit_match else ""
    wavelengths = convert_to_nanometres(list(band_labels.values()), unit)
    if not unit and not _are_wavelengths(band_labels):
        return None  # band numbers that are not consecutive
    return wavelengths


def _parse_spectrum(
    table: TextTable, header: list[str], row: list[str], band_indices: list[int], file_name: str
) -> np.ndarray | None:
    """Return the (bands,) values of `row`, or None if it is a note, a row of units or a total."""
    values = [table.parse_number(row[index]) for index in band_indices]
    if all(value is None or math.isnan(value) for value in values):
        return None
    if row[0].casefold().rstrip(":") in ("total", "sum"):
        return None
    if None in values:
        index = band_indices[values.index(None)]
        raise BandfoldError(
            f"{file_name} has '{row[index]}' for '{row[0]}' at {header[index]}; write a number "
            "there, or leave it empty."
        )
    return replace_missing_with_nan(np.array(values, float))


def _can_read(path: Path) -> bool:
    return path.suffix.lower() in (*TABLE_SUFFIXES, ".dat")


def _read_library(path: Path) -> LibraryContents:
    table = read_text_table(path)
    axis_index = _find_axis_column(table)
    if axis_index is None:
        axis_title = ""
        header, *rows = table.rows
    else:
        axis_title = table.rows[0][axis_index]
        header, *rows = _transpose_to_rows(table, axis_index, path.name)

    band_labels = _parse_band_labels(table, header)
    if len(band_labels) < 2:
        raise create_no_spectra_error(path)
    band_indices = list(band_labels)
    wavelengths = _convert_band_labels(band_labels, f"{axis_title} {header[band_indices[0]]}")
    value_cells = (row[index] for row in rows for index in band_indices)
    table.check_values_unambiguous(value_cells, path.name)

    attribute_indices = [index for index in range(len(header)) if index not in band_labels]
    records = []
    for row in rows:
        values = _parse_spectrum(table, header, row, band_indices, path.name)
        if values is None:
            continue
        attributes = {header[index] or NAME_FIELD: row[index] for index in attribute_indices}
        records.append(
            SpectrumRecord(wavelengths=wavelengths, values=values, attributes=attributes)
        )
    return LibraryContents(records=records)


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
