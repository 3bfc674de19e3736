"""The header and data rows of a library's text table, without titles, comments and rules."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...runtime.errors import BandfoldError
from ..number_parsing import (
    create_ambiguous_comma_error,
    detect_decimal_comma,
    has_ambiguous_comma,
    parse_number,
)
from ..tables import TableLayout, TableRow, open_table
from .format import create_no_spectra_error

_RULE_CHARACTERS = "-=:"  # of horizontal rules, as below a Markdown header


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """A rectangular table of text cells."""

    rows: list[list[str]]  # the header is first
    has_decimal_comma: bool | None  # None if undetermined; commas then separate thousands

    def parse_number(self, cell: str) -> float | None:
        """Return the number in `cell`, NaN for a missing-value marker, or None for other text.

        A percentage is returned as a fraction.
        """
        number = parse_number(cell, decimal_comma=bool(self.has_decimal_comma))
        if number and cell.endswith("%"):
            return number / 100
        return number

    def check_values_unambiguous(self, value_cells: Iterable[str], file_name: str) -> None:
        """Raise if the comma is undetermined and all numbers in `value_cells` are like `1,234`.

        Among numbers such as 987 or 3.5, a comma that always precedes three digits is taken for
        a thousands separator.
        """
        if self.has_decimal_comma is not None:
            return
        ambiguous_cells = []
        for cell in value_cells:
            number = self.parse_number(cell)
            if has_ambiguous_comma(cell):
                ambiguous_cells.append(cell)
            elif number is not None and not math.isnan(number):
                return
        if ambiguous_cells:
            raise create_ambiguous_comma_error(file_name, ambiguous_cells[0])


def _trim_cells(row: TableRow) -> list[str]:
    """Return the cells up to the last non-empty one; none for a blank row or a horizontal rule."""
    if not any(cell.strip(_RULE_CHARACTERS) for cell in row.cells):
        return []
    cells = list(row.cells)
    while not cells[-1]:
        cells.pop()
    return cells


_LAYOUT = TableLayout(
    delimiters="\t;,| ",
    is_matching_row=lambda row: len(_trim_cells(row)) > 1,
    sample_line_count=100,
    # Decimal commas and spaces in names also split lines, so the best score can be spurious.
    min_relative_score=0.5,
)


def _find_modal_column_count(rows: list[list[str]]) -> int:
    """Return the most frequent row length above 1, the largest in a tie, or 0 if there is none."""
    frequencies = Counter(len(row) for row in rows if len(row) > 1)
    return max(frequencies, key=lambda length: (frequencies[length], length), default=0)


def _find_header_index(rows: list[list[str]], column_count: int) -> int:
    def is_header(row: list[str]) -> bool:
        if row[0].startswith("#"):
            return len(row) == column_count  # NumPy writes the header as a comment
        return len(row) >= column_count

    return next(index for index, row in enumerate(rows) if is_header(row))


def _is_single_column(rows: list[list[str]], delimiter: str) -> bool:
    """Return whether no row has several cells, or the cells are only the words of names."""
    if all(len(row) == 1 for row in rows):
        return True
    return delimiter == " " and not any(parse_number(row[-1], decimal_comma=True) for row in rows)


def read_text_table(path: Path) -> TextTable:
    """Return the table in `path` from its header on, with short rows padded by empty cells."""
    rows = []
    delimiter = ""
    with open_table(path, _LAYOUT) as table_rows:
        for table_row in table_rows:
            delimiter = table_row.delimiter
            cells = _trim_cells(table_row)
            if cells:
                rows.append(cells)
    if not rows:
        raise create_no_spectra_error(path)
    if _is_single_column(rows, delimiter):
        return TextTable(rows=[[" ".join(row)] for row in rows], has_decimal_comma=False)

    header_index = _find_header_index(rows, _find_modal_column_count(rows))
    first_name, *other_names = rows[header_index]
    header = [first_name.lstrip("# "), *other_names]
    padded_rows = [header]
    for row in rows[header_index + 1 :]:
        if row == header or row[0].startswith("#"):
            continue
        if len(row) > len(header):
            raise BandfoldError(
                f"The row of {path.name} that starts with '{row[0]}' has more values than the "
                "header has names; name every column, and put quotes around values that contain "
                f"'{delimiter}'."
            )
        padded_rows.append(row + [""] * (len(header) - len(row)))

    comma_cells = [cell for row in padded_rows for cell in row if "," in cell]
    has_decimal_comma = detect_decimal_comma(comma_cells, delimiter)
    if has_decimal_comma is None and delimiter == ",":
        has_decimal_comma = False  # the delimiter of locales with a decimal point
    return TextTable(rows=padded_rows, has_decimal_comma=has_decimal_comma)
