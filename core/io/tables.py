"""The reader of delimited text: decoding, delimiter detection and splitting into cells.

Spectral libraries, point tables and merge tables each describe their files with a `TableLayout`.
Cells stay text; `number_parsing` converts them. Only the standard library is imported, because
QGIS reads point tables before NumPy is available.
"""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from ..runtime.errors import BandfoldError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
TEXT_ENCODING = "utf-8-sig"  # UTF-8, with or without the byte order mark that Excel writes
REPLACEMENT_CHARACTER = "\ufffd"  # is decoded from bytes that are not UTF-8


@dataclass(frozen=True, kw_only=True)
class TableRow:
    """One record of a table. The cells have no leading or trailing whitespace."""

    line_number: int  # 1-based; of the last line, if a quoted cell spans several
    cells: list[str]
    delimiter: str


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """The criteria by which the delimiter of one kind of table is detected.

    Each of `delimiters` is scored by the number of rows that satisfy `is_matching_row` in the
    first `sample_line_count` lines (None means all). The first delimiter that reaches
    `min_relative_score` times the best score is selected.

    If `starts_at_first_match` is true, `is_matching_row` identifies the header. The lines are then
    tested one at a time, and those above the header are discarded.
    """

    delimiters: str  # in order of preference
    is_matching_row: Callable[[TableRow], bool]
    sample_line_count: int | None = None
    min_relative_score: float = 1
    starts_at_first_match: bool = False
    decoding_errors: str = "replace"  # the `errors` argument of `open`


@contextmanager
def open_table(path: Path, layout: TableLayout) -> Iterator[Iterator[TableRow]]:
    """Yield a lazy iterator over the rows of `path`, which is valid inside the `with` block.

    It is empty if `layout.starts_at_first_match` is true and no line matches. Decoding and CSV
    syntax errors are raised as `BandfoldError`.
    """
    try:
        with path.open(encoding=TEXT_ENCODING, errors=layout.decoding_errors, newline="") as file:
            if layout.starts_at_first_match:
                yield _iterate_rows_from_header(file, layout)
            else:
                yield _iterate_all_rows(file, layout)
    except (UnicodeDecodeError, csv.Error) as error:
        raise BandfoldError(
            f"{path.name} cannot be read as a table; save it as CSV in UTF-8 ({error})."
        ) from error


def _iterate_all_rows(lines: Iterator[str], layout: TableLayout) -> Iterator[TableRow]:
    sample_lines = list(islice(lines, layout.sample_line_count))
    # Any delimiter serves for a table with a single column.
    delimiter = _detect_delimiter(sample_lines, layout) or layout.delimiters[0]
    yield from _split_lines(chain(sample_lines, lines), delimiter)


def _iterate_rows_from_header(lines: Iterator[str], layout: TableLayout) -> Iterator[TableRow]:
    for line_offset, line in enumerate(islice(lines, layout.sample_line_count)):
        delimiter = _detect_delimiter([line], layout, line_offset=line_offset)
        if delimiter is not None:
            yield from _split_lines([line], delimiter, line_offset=line_offset)
            yield from _split_lines(lines, delimiter, line_offset=line_offset + 1)
            return


def _detect_delimiter(
    lines: Sequence[str], layout: TableLayout, *, line_offset: int = 0
) -> str | None:
    """Return the delimiter that `layout` selects for `lines`, or None if no row matches."""
    scores = {}
    for delimiter in layout.delimiters:
        rows = _split_lines(lines, delimiter, line_offset=line_offset)
        scores[delimiter] = sum(layout.is_matching_row(row) for row in rows)
    best_score = max(scores.values())
    if best_score == 0:
        return None
    min_score = layout.min_relative_score * best_score
    return next(delimiter for delimiter, score in scores.items() if score >= min_score)


def _split_lines(
    lines: Iterable[str], delimiter: str, *, line_offset: int = 0
) -> Iterator[TableRow]:
    """Yield the rows of `lines`, which follow `line_offset` earlier lines of the file."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield TableRow(
            line_number=line_offset + reader.line_num,
            cells=[cell.strip() for cell in cells],
            delimiter=delimiter,
        )
