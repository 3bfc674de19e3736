"""The table reader and the number parser, alone and through each kind of table."""

import csv
import math
from dataclasses import replace
from pathlib import Path

import pytest

from bandfold.core.io.libraries.library import read_library_contents
from bandfold.core.io.number_parsing import parse_number
from bandfold.core.io.tables import TableLayout, open_table
from bandfold.core.io.vectors.point_tables import read_point_table
from bandfold.core.model.legend import create_numbered_legend
from bandfold.core.runtime.errors import BandfoldError
from bandfold.core.tasks.postprocessing.merge_table import read_merge_table

LAYOUT = TableLayout(delimiters="\t;,", is_matching_row=lambda row: len(row.cells) > 1)
HEADER_LAYOUT = replace(
    LAYOUT, is_matching_row=lambda row: "id" in row.cells, starts_at_first_match=True
)
AMBIGUITY_MESSAGE = "table.csv.*'1,234'.*decimals or thousands"


def write_text(text, encoding="utf-8"):
    path = Path("table.csv")
    path.write_bytes(text.encode(encoding))
    return path


def write_rows(rows, delimiter):
    path = Path("table.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def read_cells_by_line(path, layout=LAYOUT):
    with open_table(path, layout) as rows:
        return {row.line_number: row.cells for row in rows}


def read_spectrum(cells, delimiter):
    path = write_rows([["class", "450", "550"], ["soil", *cells]], delimiter)
    return read_library_contents(path).records[0].values.tolist()


def read_point(cells, delimiter, fields=("x", "y")):
    path = write_rows([fields, cells], delimiter)
    return list(read_point_table(str(path), class_field=None).geometries[0]["coordinates"])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", LAYOUT.delimiters)
def test_open_table_splits_and_strips_cells(delimiter, newline):
    path = write_text(f'\ufeffa {delimiter} "b{delimiter}c"{newline}Grün{delimiter}2')
    assert read_cells_by_line(path) == {1: ["a", f"b{delimiter}c"], 2: ["Grün", "2"]}


def test_open_table_prefers_earlier_delimiter_above_min_relative_score():
    path = write_text("Plots, June\na;1,5\n")
    assert read_cells_by_line(path)[2] == ["a;1", "5"]
    assert read_cells_by_line(path, replace(LAYOUT, min_relative_score=0.5))[2] == ["a", "1,5"]


def test_open_table_discards_title_with_unbalanced_quote():
    path = write_text('"Plots, June\n\nid;name\n1;"two\nlines"\n')
    assert read_cells_by_line(path, HEADER_LAYOUT) == {3: ["id", "name"], 5: ["1", "two\nlines"]}


def test_open_table_without_header_in_sample_yields_no_rows():
    path = write_text("title\nid,name\n")
    assert read_cells_by_line(path, replace(HEADER_LAYOUT, sample_line_count=1)) == {}


def test_open_table_replaces_or_refuses_invalid_utf8():
    path = write_text("Grün,1\n", encoding="cp1252")
    assert read_cells_by_line(path) == {1: ["Gr\ufffdn", "1"]}
    with pytest.raises(BandfoldError, match="save it as CSV in UTF-8"):
        read_cells_by_line(path, replace(LAYOUT, decoding_errors="strict"))


def test_point_table_with_long_wkt_cell_is_left_to_gdal():
    path = write_rows([["WKT", "x", "y"], ["0" * (csv.field_size_limit() + 1), 1, 2]], ",")
    assert read_point_table(str(path), class_field=None) is None


@pytest.mark.parametrize("decimal_comma", [False, True])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1.234", 1.234),
        ("−1,5", -1.5),
        ("0,234", 0.234),
        ("1,234e2", 123.4),
        ("1,234.5", 1234.5),
        ("1.234,567", 1234.567),
        ("1\u00a0234,567", 1234.567),
        ("1,234,567", 1234567),
        ("12,34,567", 1234567),
        ("600'000", 600000),
        ("12,5 %", 12.5),
        ("N/A", math.nan),
        ("1,2,3", None),
        ("1_2", None),
        ("soil", None),
    ],
)
def test_parse_number_unambiguous_cell_ignores_decimal_comma(cell, expected, decimal_comma):
    assert parse_number(cell, decimal_comma) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("read_values", [read_spectrum, read_point])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("other_cell", "expected"),
    [
        ("2,5", [1.234, 2.5]),
        ("2.345,678", [1.234, 2345.678]),
        ("2,345.5", [1234, 2345.5]),
        ("5,800,000", [1234, 5800000]),
    ],
)
def test_ambiguous_comma_follows_other_cells(read_values, delimiter, other_cell, expected):
    assert read_values(["1,234", other_cell], delimiter) == expected


@pytest.mark.parametrize("read_values", [read_spectrum, read_point])
def test_ambiguous_comma_with_semicolon_delimiter_is_decimal(read_values):
    assert read_values(["1,234", "2,345"], ";") == [1.234, 2.345]


@pytest.mark.parametrize("read_values", [read_spectrum, read_point])
def test_ambiguous_comma_with_tab_delimiter_is_refused(read_values):
    with pytest.raises(BandfoldError, match=AMBIGUITY_MESSAGE):
        read_values(["1,234", "2,345"], "\t")


def test_library_ambiguous_comma_with_comma_delimiter_separates_thousands():
    assert read_spectrum(["1,234", "2,345"], ",") == [1234, 2345]


@pytest.mark.parametrize("other_cell", ["987", "3.5"])
def test_library_ambiguous_comma_among_plain_numbers_separates_thousands(other_cell):
    assert read_spectrum(["1,234", other_cell], "\t") == [1234, float(other_cell)]


@pytest.mark.parametrize("delimiter", ",;\t| ")
def test_point_table_ambiguous_comma_in_degrees_is_decimal(delimiter):
    assert read_point(["13,405", "52,520"], delimiter, fields=("lon", "lat")) == [13.405, 52.52]


@pytest.mark.parametrize("delimiter", ",| ")
def test_point_table_ambiguous_comma_in_map_units_is_refused(delimiter):
    with pytest.raises(BandfoldError, match=AMBIGUITY_MESSAGE):
        read_point(["1,234", "2,345"], delimiter)


def test_point_table_ambiguous_comma_follows_attribute_column():
    point = read_point(["1,234", "2,345", "0,5"], "\t", fields=("x", "y", "height"))
    assert point == [1.234, 2.345]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_merge_table_ambiguous_comma_is_refused(delimiter):
    path = write_rows([["1", "1,234"]], delimiter)
    with pytest.raises(BandfoldError, match=AMBIGUITY_MESSAGE):
        read_merge_table(path, create_numbered_legend([1, 2]).classes)
