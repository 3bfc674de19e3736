"""Replacing one layer of an existing GeoPackage, in a single SQLite transaction.

The file is changed in place, since QGIS may have its other layers open. pyogrio cannot do this: it
commits the deletion of the old layer before it writes the new one.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...runtime.errors import BandfoldError
from .styles import STYLE_MARKER

LAYER_DESCRIPTION = "Written by Bandfold"
STYLE_TABLE = "layer_styles"
_LOCK_TIMEOUT_SECONDS = 3
_LAYER_METADATA_TABLES = (
    "gpkg_contents",
    "gpkg_geometry_columns",
    "gpkg_extensions",
    "gpkg_ogr_contents",
    "gpkg_data_columns",
    "gpkg_metadata_reference",
)
_SRS_ID_BYTES = slice(4, 8)  # in the header of a geometry blob
_SRS_COLUMNS = "srs_name, organization, organization_coordsys_id, definition, description"
_STYLE_COLUMNS = """
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
"""


@dataclass(frozen=True, kw_only=True)
class LayerStatus:
    """The state of one layer name in a GeoPackage."""

    data_type: str  # such as "features" or "tiles"; empty if the name is unused
    is_written_by_bandfold: bool
    has_other_layers: bool


def quote_identifier(name: str) -> str:
    """Return `name` as an SQL identifier."""
    escaped_name = name.replace('"', '""')
    return f'"{escaped_name}"'


def is_existing_geopackage(path: Path) -> bool:
    """Return whether `path` is a non-empty file with the GeoPackage suffix."""
    return path.suffix.lower() == ".gpkg" and path.is_file() and path.stat().st_size > 0


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Closing the connection rolls back a transaction that was not committed."""
    try:
        connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
        with closing(connection):
            yield connection
    except sqlite3.Error as error:
        raise BandfoldError(
            f"{path.name} cannot be updated as a GeoPackage ({error}), so no output was changed; "
            "close it in other programs, or choose another file."
        ) from error


def read_layer_status(path: Path, layer_name: str) -> LayerStatus:
    """Return the status of `layer_name`, in any letter case, in the GeoPackage at `path`."""
    if not is_existing_geopackage(path):
        return LayerStatus(data_type="", is_written_by_bandfold=False, has_other_layers=False)
    with _connect(path) as connection:
        content_row = connection.execute(
            "SELECT data_type, description FROM gpkg_contents WHERE table_name = ? COLLATE NOCASE",
            [layer_name],
        ).fetchone()
        other_row = connection.execute(
            "SELECT 1 FROM gpkg_contents WHERE table_name COLLATE NOCASE NOT IN (?, ?)",
            [layer_name, STYLE_TABLE],
        ).fetchone()
        object_type = _get_object_type(connection, "main", layer_name)
    data_type, description = content_row or (object_type, "")
    return LayerStatus(
        data_type="view" if object_type == "view" else data_type,
        is_written_by_bandfold=description == LAYER_DESCRIPTION,
        has_other_layers=other_row is not None,
    )


@contextmanager
def replace_layer(path: Path, *, staged_path: Path, layer_name: str) -> Iterator[None]:
    """Copy `layer_name` and its style from `staged_path` into `path`; commit on a normal exit."""
    with _connect(path) as connection:
        connection.execute("ATTACH DATABASE ? AS staged", [str(staged_path)])
        connection.execute("BEGIN IMMEDIATE")
        _drop_layer(connection, layer_name)
        _copy_layer(connection, layer_name)
        if _get_object_type(connection, "staged", STYLE_TABLE):
            (style,) = connection.execute("SELECT styleQML FROM staged.layer_styles").fetchone()
            _insert_style(connection, layer_name, style)
        yield
        connection.execute("COMMIT")


def store_style(path: Path, *, layer_name: str, style: str) -> None:
    """Store the QML text `style` in the GeoPackage at `path`, where QGIS finds a default style."""
    with _connect(path) as connection:
        _insert_style(connection, layer_name, style)


def _get_object_type(connection: sqlite3.Connection, schema: str, name: str) -> str:
    statement = f"SELECT type FROM {schema}.sqlite_master WHERE name = ? COLLATE NOCASE"  # nosec
    row = connection.execute(statement, [name]).fetchone()
    return row[0] if row else ""


def _list_columns(connection: sqlite3.Connection, schema: str, table: str) -> list[str]:
    rows = connection.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])
    return [name for (name,) in rows]


def _drop_layer(connection: sqlite3.Connection, layer_name: str) -> None:
    if not _get_object_type(connection, "main", layer_name):
        return
    (geometry_column,) = connection.execute(
        "SELECT column_name FROM main.gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE",
        [layer_name],
    ).fetchone()
    for table in (layer_name, f"rtree_{layer_name}_{geometry_column}"):
        connection.execute(f"DROP TABLE IF EXISTS main.{quote_identifier(table)}")
    for table in _LAYER_METADATA_TABLES:
        if _get_object_type(connection, "main", table):
            statement = f"DELETE FROM main.{table} WHERE table_name = ? COLLATE NOCASE"  # nosec
            connection.execute(statement, [layer_name])


def _create_like_staged(connection: sqlite3.Connection, table: str, object_type: str) -> None:
    """Create the objects of `object_type` that the staged file defines on `table`."""
    rows = connection.execute(
        "SELECT sql FROM staged.sqlite_master WHERE tbl_name = ? AND type = ?", [table, object_type]
    )
    for (statement,) in rows.fetchall():
        connection.execute(statement)


def _copy_layer(connection: sqlite3.Connection, layer_name: str) -> None:
    geometry_column, staged_srs_id = connection.execute(
        "SELECT column_name, srs_id FROM staged.gpkg_geometry_columns"
    ).fetchone()
    srs_id = _register_srs(connection, staged_srs_id)
    _copy_features(connection, layer_name, geometry_column, srs_id)
    _copy_spatial_index(connection, f"rtree_{layer_name}_{geometry_column}")
    for table in _LAYER_METADATA_TABLES:
        columns = _list_columns(connection, "staged", table)
        if not columns:
            continue
        if not _get_object_type(connection, "main", table):
            _create_like_staged(connection, table, "table")
        values = [str(srs_id) if column == "srs_id" else column for column in columns]
        connection.execute(
            f"INSERT INTO main.{table} ({', '.join(columns)}) "  # nosec
            f"SELECT {', '.join(values)} FROM staged.{table} WHERE table_name = ?",
            [layer_name],
        )
    # The triggers call functions that only GDAL defines, so they are created after the rows.
    _create_like_staged(connection, layer_name, "trigger")


def _copy_features(
    connection: sqlite3.Connection, layer_name: str, geometry_column: str, srs_id: int
) -> None:
    def replace_srs_id(geometry: bytes | None) -> bytes | None:
        if geometry is None:
            return None
        header_flags = geometry[3]
        is_little_endian = header_flags & 1
        encoded_id = srs_id.to_bytes(4, "little" if is_little_endian else "big", signed=True)
        return geometry[: _SRS_ID_BYTES.start] + encoded_id + geometry[_SRS_ID_BYTES.stop :]

    connection.create_function("replace_srs_id", 1, replace_srs_id)
    values = []
    for column in _list_columns(connection, "staged", layer_name):
        value = quote_identifier(column)
        values.append(f"replace_srs_id({value})" if column == geometry_column else value)
    table = quote_identifier(layer_name)
    _create_like_staged(connection, layer_name, "table")
    statement = f"INSERT INTO main.{table} SELECT {', '.join(values)} FROM staged.{table}"  # nosec
    connection.execute(statement)


def _copy_spatial_index(connection: sqlite3.Connection, index_name: str) -> None:
    """Copy the R-tree's shadow tables, which is much faster than inserting each entry."""
    _create_like_staged(connection, index_name, "table")
    for suffix in ("node", "rowid", "parent"):
        table = quote_identifier(f"{index_name}_{suffix}")
        statement = f"INSERT OR REPLACE INTO main.{table} SELECT * FROM staged.{table}"  # nosec
        connection.execute(statement)


def _register_srs(connection: sqlite3.Connection, staged_srs_id: int) -> int:
    """Return the id of the staged CRS in the main file. Custom CRSs have file-specific ids."""
    row = connection.execute(
        "SELECT target.srs_id FROM main.gpkg_spatial_ref_sys AS target "
        "JOIN staged.gpkg_spatial_ref_sys AS source USING (organization_coordsys_id) "
        "WHERE source.srs_id = ?1 AND upper(source.organization) = 'EPSG' "
        "AND upper(target.organization) = 'EPSG' "
        "UNION ALL SELECT target.srs_id FROM main.gpkg_spatial_ref_sys AS target "
        "JOIN staged.gpkg_spatial_ref_sys AS source USING (srs_name, definition) "
        "WHERE source.srs_id = ?1",
        [staged_srs_id],
    ).fetchone()
    if row:
        return row[0]
    id_rows = connection.execute("SELECT srs_id FROM main.gpkg_spatial_ref_sys")
    used_ids = {used_id for (used_id,) in id_rows}
    srs_id = max(used_ids) + 1 if staged_srs_id in used_ids else staged_srs_id
    columns = _SRS_COLUMNS
    values = _SRS_COLUMNS
    wkt2_column = "definition_12_063"  # of an extension, and NOT NULL where it exists
    if wkt2_column in _list_columns(connection, "main", "gpkg_spatial_ref_sys"):
        has_wkt2 = wkt2_column in _list_columns(connection, "staged", "gpkg_spatial_ref_sys")
        columns += f", {wkt2_column}"
        values += f", {wkt2_column}" if has_wkt2 else ", 'undefined'"
    connection.execute(
        f"INSERT INTO main.gpkg_spatial_ref_sys (srs_id, {columns}) "  # nosec
        f"SELECT ?, {values} FROM staged.gpkg_spatial_ref_sys WHERE srs_id = ?",
        [srs_id, staged_srs_id],
    )
    return srs_id


def _insert_style(connection: sqlite3.Connection, layer_name: str, style: str) -> None:
    """Replace Bandfold's earlier style. A default style that the user saved stays the default."""
    if not _get_object_type(connection, "main", STYLE_TABLE):
        connection.execute(f"CREATE TABLE main.layer_styles ({_STYLE_COLUMNS})")
        connection.execute(
            "INSERT INTO main.gpkg_contents (table_name, data_type, identifier, srs_id) "
            "VALUES ('layer_styles', 'attributes', 'layer_styles', 0)"
        )
    parameters = {"layer": layer_name, "name": STYLE_MARKER, "style": style}
    connection.execute(
        "DELETE FROM main.layer_styles WHERE f_table_name = :layer AND styleName = :name",
        parameters,
    )
    connection.execute(
        "INSERT INTO main.layer_styles (f_table_catalog, f_table_schema, f_table_name, "
        "f_geometry_column, styleName, styleQML, styleSLD, useAsDefault, description, owner) "
        "SELECT '', '', table_name, column_name, :name, :style, '', NOT EXISTS "
        "(SELECT 1 FROM main.layer_styles WHERE f_table_name = :layer AND useAsDefault), '', '' "
        "FROM main.gpkg_geometry_columns WHERE table_name = :layer",
        parameters,
    )
