"""Point features from the coordinate columns of a table.

Only the standard library is imported, so that the QGIS side can use this module too.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...parameters.inputs import VectorFeatures, resolve_class_field
from ...runtime.errors import BandfoldError
from ..number_parsing import (
    create_ambiguous_comma_error,
    detect_decimal_comma,
    has_ambiguous_comma,
    has_decimal_commas,
    normalise_separators,
    parse_number,
)
from ..tables import REPLACEMENT_CHARACTER, TABLE_SUFFIXES, TableLayout, TableRow, open_table

WGS_84 = "EPSG:4326"

Columns = Mapping[str, Sequence[object]]  # the cells of each field

# The accepted field names of the x axis and of the y axis.
_GEOGRAPHIC_AXIS_NAMES = (("lon", "long", "lng", "longitude"), ("lat", "latitude"))
_MAP_AXIS_NAMES = (("x", "easting"), ("y", "northing"))
_MAX_HEADER_LINE_NUMBER = 50
_MAX_SPACE_DELIMITED_FIELD_COUNT = 4
_MAX_LONGITUDE_DEGREES = 360
_MAX_LATITUDE_DEGREES = 90
_UNIT_PATTERN = re.compile(r"[(\[]?(°|dd|m|ft|feet|(dec|deg|met)\D*)[)\]]?", re.IGNORECASE)
_ANGLE_PATTERN = re.compile(
    r"""(?P<prefix>[-+NSEW]?)
    (?P<degrees>\d+(?:\.\d*)?)[°º]?
    (?: (?P<minutes>\d+(?:\.\d*)?)['′’]
        (?: (?P<seconds>\d+(?:\.\d*)?)(?:["″”]|'')? )?
    )?
    (?P<suffix>[NSEW]?)""",
    re.VERBOSE,
)


def create_no_coordinates_error(name: str) -> BandfoldError:
    """Return the error for the table `name`, which has neither geometries nor coordinates."""
    return BandfoldError(
        f"{name} has no coordinates that can be found; save it as CSV in UTF-8, with a header row "
        "that names them lon and lat (degrees), or x and y (in the raster's CRS)."
    )


def _find_axis_fields(fields: Iterable[str], axis_names: Sequence[Sequence[str]]) -> list[str]:
    """Return the x and the y field, or neither. Case, padding and a bracketed unit are ignored."""
    fields_by_key = {re.sub(r"[(\[].*", "", field).strip().casefold(): field for field in fields}
    axis_fields = []
    for names in axis_names:
        matching_fields = [fields_by_key[name] for name in names if name in fields_by_key]
        if not matching_fields:
            return []
        axis_fields.append(matching_fields[0])
    return axis_fields


def find_coordinate_columns(fields: Sequence[str]) -> list[str]:
    """Return those of `fields` that are coordinates: x and y, then longitude and latitude.

    Either pair may be absent.
    """
    map_fields = _find_axis_fields(fields, _MAP_AXIS_NAMES)
    return map_fields + _find_axis_fields(fields, _GEOGRAPHIC_AXIS_NAMES)


def _parse_coordinate(cell: str, *, decimal_comma: bool) -> float:
    """Return the value of a number, or of an angle such as 13°30'W in degrees; otherwise NaN."""
    number = parse_number(cell, decimal_comma)
    if number is not None:
        return number
    text = re.sub(r"\s", "", cell).replace("−", "-").upper()
    angle = _ANGLE_PATTERN.fullmatch(normalise_separators(text, decimal_comma=decimal_comma))
    if angle is None:
        return math.nan
    parts = angle.group("degrees", "minutes", "seconds")
    degrees = sum(float(part or 0) / 60**exponent for exponent, part in enumerate(parts))
    is_negative = angle["prefix"] in ("-", "S", "W") or angle["suffix"] in ("S", "W")
    return -degrees if is_negative else degrees


def _collect_comma_cells(columns: Columns, fields: Iterable[str]) -> list[str]:
    cells = (str(cell).strip() for field in fields for cell in columns[field])
    return [cell for cell in cells if "," in cell]


def _parse_points(
    columns: Columns, axis_fields: Sequence[str], *, decimal_comma: bool
) -> list[tuple[float, float]]:
    x_field, y_field = axis_fields
    points = []
    for x_cell, y_cell in zip(columns[x_field], columns[y_field], strict=True):
        x = _parse_coordinate(str(x_cell), decimal_comma=decimal_comma)
        y = _parse_coordinate(str(y_cell), decimal_comma=decimal_comma)
        points.append((x, y))
    return points


def _parse_geographic_points(columns: Columns) -> list[tuple[float, float]]:
    """Return the points in the longitude and latitude fields; none if there are no such fields."""
    axis_fields = _find_axis_fields(columns, _GEOGRAPHIC_AXIS_NAMES)
    if not axis_fields:
        return []
    decimal_comma = detect_decimal_comma(_collect_comma_cells(columns, axis_fields), delimiter=None)
    if decimal_comma is None:
        decimal_comma = True  # degrees never reach 1000
    return _parse_points(columns, axis_fields, decimal_comma=decimal_comma)


def _parse_map_points(
    columns: Columns, table_name: str, delimiter: str | None
) -> list[tuple[float, float]]:
    """Return the points in the x and y fields. Their unit is unknown, so `1,234` may be refused."""
    axis_fields = _find_axis_fields(columns, _MAP_AXIS_NAMES)
    comma_cells = _collect_comma_cells(columns, axis_fields)
    decimal_comma = detect_decimal_comma(comma_cells, delimiter)
    ambiguous_cell = next(filter(has_ambiguous_comma, comma_cells), None)
    if decimal_comma is None and ambiguous_cell is not None:
        decimal_comma = has_decimal_commas(_collect_comma_cells(columns, fields=columns))
        if not decimal_comma:
            raise create_ambiguous_comma_error(table_name, ambiguous_cell)
    return _parse_points(columns, axis_fields, decimal_comma=bool(decimal_comma))


def _are_mostly_degrees(points: Iterable[tuple[float, float]]) -> bool:
    # The longitude bound applies to both axes: the test only separates degrees from metres.
    is_in_range = [
        max(abs(x), abs(y)) <= _MAX_LONGITUDE_DEGREES for x, y in points if math.isfinite(x + y)
    ]
    return 2 * sum(is_in_range) > len(is_in_range)


def has_lon_lat_points(features: VectorFeatures) -> bool:
    """Return whether the points of `features` were created from longitude and latitude fields."""
    if not _are_mostly_degrees(_parse_geographic_points(features.attributes)):
        return False
    for geometry in features.geometries:
        if geometry and geometry["type"] == "Point":
            x, y = geometry["coordinates"][:2]
            return abs(x) + abs(y) < _MAX_LONGITUDE_DEGREES + _MAX_LATITUDE_DEGREES
    return False


def create_point_features(
    features: VectorFeatures, columns: Columns, *, delimiter: str | None = None
) -> VectorFeatures:
    """Return `features` with a point for each row of `columns`, or None for invalid coordinates.

    Longitude and latitude take precedence over x and y, because they imply the CRS. `delimiter`
    is that of the text file, if it is known.
    """
    points = _parse_geographic_points(columns)
    crs = features.crs
    if _are_mostly_degrees(points):
        crs = WGS_84
    elif _find_axis_fields(columns, _MAP_AXIS_NAMES):
        table_name = Path(features.path).name or "the table"
        points = _parse_map_points(columns, table_name, delimiter)
    geometries: list[dict[str, Any] | None] = []
    for point in points:
        if math.isfinite(sum(point)):
            geometries.append({"type": "Point", "coordinates": point})
        else:
            geometries.append(None)
    return replace(features, geometries=geometries, crs=crs)


def _is_header(row: TableRow) -> bool:
    # Split at spaces, a title such as "Plots by lon and lat" would be mistaken for a header.
    may_be_title = row.line_number > 1 or len(row.cells) > _MAX_SPACE_DELIMITED_FIELD_COUNT
    if row.delimiter == " " and may_be_title:
        return False
    return bool(find_coordinate_columns(row.cells))


_LAYOUT = TableLayout(
    delimiters=",;\t| ",
    is_matching_row=_is_header,
    sample_line_count=_MAX_HEADER_LINE_NUMBER,
    starts_at_first_match=True,
)


def _collect_columns(
    fields: list[str], rows: Iterable[TableRow], file_name: str
) -> dict[str, list[str]]:
    """Return the cells of each named field, without blank rows, repeated headers and units."""
    data_rows = []
    for row in rows:
        if any(row.cells[len(fields) :]):
            raise BandfoldError(
                f"Line {row.line_number} of {file_name} has more values than its header has "
                f"names; put quotes around values that contain '{row.delimiter}'."
            )
        is_blank = not any(cell.strip("-") for cell in row.cells)
        if not is_blank and row.cells != fields:
            data_rows.append(row.cells + [""] * (len(fields) - len(row.cells)))

    x_index = fields.index(find_coordinate_columns(fields)[0])
    if data_rows and _UNIT_PATTERN.fullmatch(data_rows[0][x_index]):
        # A dash or 'name' in the row of units would become a class, and renumber the others.
        del data_rows[0]

    columns = {}
    for field in filter(None, fields):
        column_index = fields.index(field)
        columns[field] = [cells[column_index] for cells in data_rows]
    return columns


def _create_attribute_features(
    path: str, columns: dict[str, list[str]], class_field: str | None
) -> VectorFeatures:
    """Return the rows of `columns` as features that have no geometries yet."""
    coordinate_fields = find_coordinate_columns(list(columns))
    attributes = {}
    resolved_field = ""
    if class_field is not None:
        attributes = {
            field: cells for field, cells in columns.items() if field not in coordinate_fields
        }
        resolved_field = resolve_class_field(list(attributes), class_field)
    class_values = attributes.get(resolved_field, [])
    for value in class_values:
        if REPLACEMENT_CHARACTER in value:
            raise BandfoldError(
                f"{Path(path).name} is not in UTF-8, so the class '{value}' cannot be read; save "
                "it as CSV in UTF-8."
            )
    row_count = len(columns[coordinate_fields[0]])
    return VectorFeatures(
        geometries=(),
        class_values=class_values,
        path=path,
        layer_source=path,
        class_field=resolved_field,
        feature_ids=range(1, row_count + 1),  # 1-based, as in GDAL's CSV driver
        attributes=attributes,
    )


def read_point_table(path: str, class_field: str | None) -> VectorFeatures | None:
    """Return the points in the text file `path`; without attributes if `class_field` is None.

    Return None if `path` is not a text table, has no coordinate columns, or has a WKT column,
    which GDAL reads.
    """
    file_path = Path(path)
    if file_path.suffix.lower() not in TABLE_SUFFIXES or not file_path.is_file():
        return None
    with open_table(file_path, _LAYOUT) as rows:
        header = next(rows, None)
        if header is None or "WKT" in map(str.upper, header.cells):
            return None
        columns = _collect_columns(header.cells, rows, file_path.name)
    features = _create_attribute_features(path, columns, class_field)
    features = create_point_features(features, columns, delimiter=header.delimiter)
    projection_path = file_path.with_suffix(".prj")
    if projection_path.is_file() and not features.crs:
        return replace(features, crs=projection_path.read_text("utf-8", errors="replace"))
    return features
