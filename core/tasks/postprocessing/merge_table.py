"""The reader of MERGE, a text table that assigns classes to parent classes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ...io.tables import TableLayout, TableRow, open_table
from ...model.legend import (
    LegendClass,
    format_name_list,
    is_hex_colour,
    normalise_class_name,
    sanitise_text,
)
from ...runtime.errors import BandfoldError
from .merging import MergeRule, MergeTable, parse_class_key

_MAX_FILE_BYTES = 1_000_000
_MAX_REJOINED_CELL_COUNT = 12  # of a class name and its parent's, when split at their commas
_DELIMITERS = "\t;|,"  # the comma is last, as it is the most likely to be part of a name
_PARENT_HEADER_PATTERN = re.compile(r"parent([ _]?class)?")
_FORMULA_ESCAPE_PATTERN = re.compile(r"(?:^|(?<=;))'(?=[=+\-@])")
_SPREADSHEET_ERROR_PATTERN = re.compile(r"#[A-Z/0]+[!?]|#N/?[AV]")
_GROUPED_NUMBER_PATTERN = re.compile(r"\d{1,3}([., ']\d{3})+")  # 2.000 is either 2 or 2000

CellsByLine = dict[int, list[str]]  # the keys are 1-based line numbers


@dataclass(frozen=True, kw_only=True)
class _Columns:
    header_line_number: int  # 0 if no header names the columns
    child_index: int
    parent_index: int


def _rejoin_class_names(cells: list[str], class_names: Collection[str]) -> list[str]:
    """Rejoin a child's or a parent's name that was split because its commas were not quoted."""
    for start in (0, 1):
        for stop in range(min(len(cells), _MAX_REJOINED_CELL_COUNT), start + 1, -1):
            name = ", ".join(cells[start:stop])
            is_whole_row = start == 0 and stop == len(cells)
            if normalise_class_name(name) in class_names and not is_whole_row:
                cells = [*cells[:start], name, *cells[stop:]]
                break
    return cells


def _unescape_formula(cell: str, class_names: Collection[str]) -> str:
    """Remove the apostrophes with which the output TABLE escapes cells that resemble formulas."""
    if normalise_class_name(cell) in class_names:
        return cell
    return _FORMULA_ESCAPE_PATTERN.sub("", cell)


def _count_values(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell)


def _read_lines(path: Path, class_names: Collection[str]) -> CellsByLine:
    """Return the rows with two or more values, which excludes titles and parentless classes."""

    def clean_cells(row: TableRow) -> list[str]:
        cells = [_unescape_formula(sanitise_text(cell), class_names) for cell in row.cells]
        return _rejoin_class_names(cells, class_names)

    def has_several_values(row: TableRow) -> bool:
        return _count_values(clean_cells(row)) > 1

    layout = TableLayout(
        delimiters=_DELIMITERS, is_matching_row=has_several_values, decoding_errors="strict"
    )
    with open_table(path, layout) as rows:
        return {row.line_number: clean_cells(row) for row in rows if has_several_values(row)}


def _pad_lines(lines: CellsByLine) -> CellsByLine:
    column_count = max(map(len, lines.values()), default=0)
    return {number: cells + [""] * (column_count - len(cells)) for number, cells in lines.items()}


def _find_columns(lines: CellsByLine) -> _Columns:
    """Return the columns that a header names, or else the first two non-empty columns."""
    for line_number, cells in lines.items():
        names = [normalise_class_name(cell) for cell in cells]
        for parent_index, name in enumerate(names):
            if not _PARENT_HEADER_PATTERN.fullmatch(name):
                continue
            if "class" in names:
                child_index = names.index("class")
            else:
                named_indices = [index for index, other_name in enumerate(names) if other_name]
                named_indices.remove(parent_index)
                child_index = named_indices[0]
            return _Columns(
                header_line_number=line_number, child_index=child_index, parent_index=parent_index
            )
    columns = zip(*lines.values(), strict=True)
    child_index, parent_index, *_ = (index for index, cells in enumerate(columns) if any(cells))
    return _Columns(header_line_number=0, child_index=child_index, parent_index=parent_index)


def _parse_rules(lines: CellsByLine, file_name: str) -> list[MergeRule]:
    """Return a rule for each of `lines`, all of equal length, that has a class and a parent."""
    if not lines:
        return []
    columns = _find_columns(lines)
    header = lines.get(columns.header_line_number)
    rules = []
    overlong_line_numbers = []
    for line_number, cells in lines.items():
        child = cells[columns.child_index]
        parent = cells[columns.parent_index]
        if line_number <= columns.header_line_number or cells == header or not (child and parent):
            continue
        colour = next(filter(is_hex_colour, cells[columns.parent_index + 1 :]), "")
        rules.append(
            MergeRule(line_number=line_number, child=child, parent=parent, colour=colour.lower())
        )
        expected_value_count = 3 if colour else 2
        if _count_values(cells) > expected_value_count:
            overlong_line_numbers.append(line_number)

    # In a table of value, name and parent, the first two columns would only rename the classes.
    if overlong_line_numbers and header is None:
        parent_keys = {parse_class_key(rule.parent) for rule in rules}
        if len(parent_keys) == len(rules):
            raise BandfoldError(
                f"Line {overlong_line_numbers[0]} of {file_name} has more than two values; give "
                "the table a header that calls the right columns 'class' and 'parent'."
            )
    return rules


def _drop_header_rules(rules: list[MergeRule], classes: Sequence[LegendClass]) -> list[MergeRule]:
    """Return `rules` without a header in any language, and without its repetitions.

    A header is a leading line of names that are not classes and occur in no other rule.
    """
    key_counts = Counter(parse_class_key(legend_class.name) for legend_class in classes)
    for child, parent in {(rule.child, rule.parent) for rule in rules}:
        key_counts.update([parse_class_key(child), parse_class_key(parent)])

    def is_header(rule: MergeRule) -> bool:
        keys = (parse_class_key(rule.child), parse_class_key(rule.parent))
        return all(isinstance(key, str) and key_counts[key] == 1 for key in keys)

    headers = {(rule.child, rule.parent) for rule in takewhile(is_header, rules)}
    return [rule for rule in rules if (rule.child, rule.parent) not in headers]


def _check_rule_cells(rule: MergeRule, class_names: Collection[str], file_name: str) -> None:
    for cell in (rule.child, rule.parent):
        if normalise_class_name(cell) in class_names:
            continue
        if _SPREADSHEET_ERROR_PATTERN.fullmatch(cell):
            cause = "which is a spreadsheet error"
        elif _GROUPED_NUMBER_PATTERN.fullmatch(cell):
            cause = "whose separator may mark decimals or thousands"
        else:
            continue
        raise BandfoldError(
            f"Line {rule.line_number} of {file_name} has '{cell}', {cause}; write a name there, "
            "or a whole number in digits alone."
        )


def read_merge_table(path: Path, classes: Sequence[LegendClass]) -> MergeTable:
    """Return the rules in `path`, which must refer to at least one of `classes`.

    The header is optional, and the delimiter is a tab, semicolon, vertical bar or comma.
    """
    if not path.is_file():
        raise BandfoldError(f"There is no file '{path}'; check the path of MERGE.")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise BandfoldError(
            f"{path.name} is over {_MAX_FILE_BYTES / 1e6:g} MB; MERGE takes a table with a line "
            "for each class."
        )
    class_names = {normalise_class_name(legend_class.name) for legend_class in classes}
    rules = _parse_rules(_pad_lines(_read_lines(path, class_names)), path.name)
    if not rules:
        raise BandfoldError(
            f"{path.name} has no line with a class and its parent; write lines such as Oak,Forest."
        )
    rules = _drop_header_rules(rules, classes)
    for rule in rules:
        _check_rule_cells(rule, class_names, path.name)

    table = MergeTable(path.name, rules)
    for legend_class in classes:
        if table.has_name(legend_class.name) or table.get_parent(legend_class):
            return table
    unique_names = list(dict.fromkeys(legend_class.name for legend_class in classes))
    raise BandfoldError(
        f"The first column of {path.name} names none of the classes, which are "
        f"{format_name_list(unique_names)}; put a class's name or value first, and its parent "
        "second."
    )
