"""CSV formatting, with user-supplied text escaped against formula injection."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def _escape_formula(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would start to evaluate `text` as a formula."""
    # In some locales the semicolon is the delimiter, so a cell can also start after one.
    for prefix in _FORMULA_PREFIXES:
        text = text.replace(f";{prefix}", f";'{prefix}")
    if text.startswith((*_FORMULA_PREFIXES, "\t", "\r")):
        return f"'{text}"
    return text


def _format_cell(value: object) -> object:
    if isinstance(value, str):
        return _escape_formula(value)
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value + 0:.10g}"  # adding 0 turns -0.0 into 0.0
    return value


def to_csv(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Return `header` and `rows` as CSV text. NaN becomes an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in (header, *rows):
        writer.writerow([_format_cell(value) for value in row])
    return buffer.getvalue()


def format_matrix_csv(band_numbers: np.ndarray, matrix: np.ndarray) -> str:
    """Return the (bands, bands) `matrix` as CSV, with `band_numbers` as row and column labels."""
    rows = ([number, *row] for number, row in zip(band_numbers, matrix, strict=True))
    return to_csv(["band", *band_numbers], rows)
