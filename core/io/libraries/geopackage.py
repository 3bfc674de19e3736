"""EnMAP-Box spectral libraries in GeoPackages, with class colours from their QGIS styles."""

from __future__ import annotations

import html
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from ...model.legend import format_hex_colour
from ...runtime.errors import BandfoldError
from .format import ClassColours, LibraryContents, LibraryFormat
from .profiles import parse_profile_records

_STYLE_TABLE_NAME = "layer_styles"
_MAX_CHANNEL_VALUE = 255

Row = dict[str, Any]  # SQLite values, by column name


def _read_rows(database: sqlite3.Connection, table_name: str) -> list[Row]:
    escaped_name = table_name.replace('"', '""')
    return [dict(row) for row in database.execute(f'SELECT * FROM "{escaped_name}"')]  # nosec B608


def _read_tables(path: Path) -> dict[str, list[Row]]:
    """Return the rows of each feature table and attribute table, by table name."""
    # Opening as immutable creates no sidecar files, which the directory may not permit. It would
    # ignore the write-ahead log, which holds QGIS's pending edits.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    uri = path.absolute().as_uri()
    if path.drive.startswith("\\"):  # a UNC path; SQLite accepts no host in a URI
        uri = uri.replace("file://", "file:////", 1)
    with closing(sqlite3.connect(f"{uri}?{mode}", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return {
            row["table_name"]: _read_rows(database, row["table_name"])
            for row in _read_rows(database, "gpkg_contents")
            if row["data_type"] in ("features", "attributes")
        }


def _find_tag_attributes(xml: str, tag_pattern: str) -> list[dict[str, str]]:
    """Return the attributes of each start tag in `xml` whose name matches `tag_pattern`."""
    tags = []
    for attribute_text in re.findall(rf'<{tag_pattern}((?:\s+[\w-]+="[^"]*")*)', xml):
        pairs = re.findall(r'([\w-]+)="([^"]*)"', attribute_text)
        tags.append({name: html.unescape(value) for name, value in pairs})
    return tags


def _parse_symbol_colours(renderer_xml: str) -> dict[str | None, str]:
    """Return the #rrggbb colour of each symbol, by symbol name."""
    colours = {}
    for symbol_xml in re.split(r"(?=<symbol )", renderer_xml)[1:]:
        # A property is either <Option name= value=> or, in older styles, <prop k= v=>.
        for option in _find_tag_attributes(symbol_xml, "(?:Option|prop)"):
            name = option.get("name", option.get("k"))
            value = option.get("value", option.get("v", ""))
            rgb_match = re.match(r"(\d+),(\d+),(\d+)", value)
            if name == "color" and rgb_match:
                channels = [min(int(text), _MAX_CHANNEL_VALUE) for text in rgb_match.groups()]
                symbol_name = _find_tag_attributes(symbol_xml, "symbol")[0].get("name")
                colours[symbol_name] = format_hex_colour(channels)
    return colours


def _parse_category_colours(qml: str) -> dict[str, ClassColours]:
    """Return the class colours of the categorised renderer in `qml`, keyed by its field."""
    renderer_xml = qml[qml.find("<renderer-v2") :].partition("</symbols>")[0]
    symbol_colours = _parse_symbol_colours(renderer_xml)
    class_colours = [
        (category.get("value"), symbol_colours[category["symbol"]])
        for category in _find_tag_attributes(renderer_xml, "category")
        if category.get("symbol") in symbol_colours
    ]
    renderers = _find_tag_attributes(renderer_xml, "renderer-v2")
    return {renderer.get("attr", "").strip('"'): class_colours for renderer in renderers}


def _can_read(path: Path) -> bool:
    return path.suffix.lower() == ".gpkg"


def _read_library(path: Path) -> LibraryContents:
    tables = _read_tables(path)
    records_by_table = {}
    for table_name, rows in tables.items():
        records = parse_profile_records(rows)
        if records:
            records_by_table[table_name] = records
    if len(records_by_table) > 1:
        raise BandfoldError(
            f"{path.name} holds several libraries ({', '.join(records_by_table)}); export the one "
            "that you need to a file of its own."
        )
    # The default style is last, so that it overrides the others.
    styles = sorted(tables.get(_STYLE_TABLE_NAME, ()), key=lambda row: bool(row["useAsDefault"]))
    colours_by_field: dict[str, ClassColours] = {}
    for style in styles:
        if style["f_table_name"] in records_by_table:
            colours_by_field |= _parse_category_colours(style["styleQML"] or "")
    records = next(iter(records_by_table.values()), [])
    return LibraryContents(records=records, colours_by_field=colours_by_field)


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
