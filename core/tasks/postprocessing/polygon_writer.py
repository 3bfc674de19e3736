"""Streaming output of a class map's polygons, as GeoPackage or GeoJSON.

GDAL creates the layer, with its CRS and fields. It is not used for the features, because `osgeo`
needs several Python objects for each one and pyogrio has no streaming writer, which makes both
slower than encoding the features here.
"""

from __future__ import annotations

import json
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.grid import Grid
from ...engine.io_errors import translate_write_errors
from ...io.outputs.geopackage import quote_identifier
from ...io.outputs.staging import StagedOutputs
from ...io.outputs.styles import create_polygon_style
from ...io.outputs.vector_checks import check_vector_writable
from ...io.outputs.vectors import write_features
from ...kernels.simd import jit_kernel
from ...model.legend import LegendClass
from ...runtime.execution import Runtime
from .polygonize import PolygonBatch
from .spatial_index import SpatialIndex

_OUTPUT_NAME = "polygons"
_POLYGONS_PER_CHUNK = 20_000

# A geometry blob starts with the GeoPackage header, followed by the header of a WKB polygon.
_BLOB_HEADER_DTYPE = np.dtype(
    [
        ("signature", "S4"),
        ("srs_id", "<i4"),
        ("envelope", "<f8", 4),  # min x, max x, min y, max y
        ("wkb_prefix", "S5"),
        ("ring_count", "<u4"),
    ]
)
_BLOB_SIGNATURE = b"GP\0\3"  # magic, version, and flags: little-endian, with an XY envelope
_WKB_POLYGON_PREFIX = struct.pack("<BI", 1, 3)  # little-endian, geometry type Polygon
_RING_HEADER_BYTES = 4  # the vertex count, as uint32
_VERTEX_BYTES = 16  # x and y, as float64


@dataclass(frozen=True, kw_only=True)
class _FeatureChunk:
    """Polygons in map coordinates, with their field values. Offsets are as in `PolygonBatch`."""

    ring_offsets: np.ndarray
    vertex_offsets: np.ndarray
    coordinates: np.ndarray  # (vertices, 2) x and y
    field_columns: list[list[Any]]  # for each field, the value of each polygon


@jit_kernel
def _concatenate_blobs(
    header_bytes: Any, ring_offsets: Any, vertex_offsets: Any, coordinate_bytes: Any
) -> Any:
    """Return each polygon's row of `header_bytes` followed by its WKB rings, in one uint8 array."""
    byte_count = (
        header_bytes.size + _RING_HEADER_BYTES * len(vertex_offsets) + len(coordinate_bytes)
    )
    buffer = np.empty(byte_count, np.uint8)
    offset = 0
    for polygon in range(len(header_bytes)):
        for byte in header_bytes[polygon]:
            buffer[offset] = byte
            offset += 1
        for ring in range(ring_offsets[polygon], ring_offsets[polygon + 1]):
            start = vertex_offsets[ring]
            stop = vertex_offsets[ring + 1]
            for shift in (0, 8, 16, 24):  # the vertex count, least significant byte first
                buffer[offset] = ((stop - start) >> shift) & 0xFF
                offset += 1
            for byte in coordinate_bytes[_VERTEX_BYTES * start : _VERTEX_BYTES * stop]:
                buffer[offset] = byte
                offset += 1
    return buffer


def _encode_geometries(
    chunk: _FeatureChunk, envelopes: np.ndarray, srs_id: int
) -> Iterator[bytearray]:
    """Return an iterator over the GeoPackage geometry blobs of `chunk`."""
    headers = np.zeros(len(envelopes), _BLOB_HEADER_DTYPE)
    headers["signature"] = _BLOB_SIGNATURE
    headers["srs_id"] = srs_id
    headers["envelope"] = envelopes
    headers["wkb_prefix"] = _WKB_POLYGON_PREFIX
    headers["ring_count"] = np.diff(chunk.ring_offsets)
    header_bytes = headers.view(np.uint8).reshape(len(headers), -1)
    coordinate_bytes = np.ascontiguousarray(chunk.coordinates, "<f8").view(np.uint8).ravel()
    # Of the binary types, sqlite3 binds a bytearray fastest.
    buffer = bytearray(
        _concatenate_blobs(header_bytes, chunk.ring_offsets, chunk.vertex_offsets, coordinate_bytes)
    )
    blob_offsets = (
        _BLOB_HEADER_DTYPE.itemsize * np.arange(len(chunk.ring_offsets))
        + _RING_HEADER_BYTES * chunk.ring_offsets
        + _VERTEX_BYTES * chunk.vertex_offsets[chunk.ring_offsets]
    )
    return (buffer[start:stop] for start, stop in pairwise(blob_offsets.tolist()))


class _GeoPackageWriter:
    """A writer that replaces the features of the only layer in the GeoPackage at `path`."""

    def __init__(self, path: Path, field_names: Sequence[str]) -> None:
        self._connection = sqlite3.connect(path)
        self._feature_count = 0
        self._min_xy = np.full(2, np.inf)
        self._max_xy = np.full(2, -np.inf)
        # The file is staged and is discarded on failure, so it needs no journal.
        self._connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        ((layer_name, geometry_column, self._srs_id),) = self._connection.execute(
            "SELECT table_name, column_name, srs_id FROM gpkg_geometry_columns"
        )
        self._trigger_statements = self._drop_triggers(layer_name)
        table = quote_identifier(layer_name)
        self._connection.execute(f"DELETE FROM {table}")  # nosec
        index_name = f"rtree_{layer_name}_{geometry_column}"
        self._spatial_index = SpatialIndex(self._connection, index_name)
        columns = ["fid", geometry_column, *field_names]
        placeholders = ", ".join(["?"] * len(columns))
        self._insert_statement = (
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders})"  # nosec
        )

    def _drop_triggers(self, layer_name: str) -> list[str]:
        """Drop the layer's triggers, and return the statements that recreate them.

        They maintain the R-tree and the feature count, with SQL functions that only GDAL defines.
        """
        triggers = self._connection.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?",
            [layer_name],
        ).fetchall()
        for name, _ in triggers:
            self._connection.execute(f"DROP TRIGGER {quote_identifier(name)}")
        return [statement for _, statement in triggers]

    def write(self, chunk: _FeatureChunk) -> None:
        first_vertices = chunk.vertex_offsets[chunk.ring_offsets[:-1]]
        min_xy = np.minimum.reduceat(chunk.coordinates, first_vertices)
        max_xy = np.maximum.reduceat(chunk.coordinates, first_vertices)
        envelopes = np.dstack([min_xy, max_xy]).reshape(-1, 4)
        blobs = _encode_geometries(chunk, envelopes, self._srs_id)
        first_id = self._feature_count + 1
        stop_id = first_id + len(envelopes)
        rows = zip(range(first_id, stop_id), blobs, *chunk.field_columns, strict=True)
        self._connection.executemany(self._insert_statement, rows)
        self._spatial_index.add_features(np.arange(first_id, stop_id), envelopes)
        self._feature_count += len(envelopes)
        self._min_xy = np.minimum(self._min_xy, min_xy.min(axis=0))
        self._max_xy = np.maximum(self._max_xy, max_xy.max(axis=0))

    def finalize(self) -> None:
        self._spatial_index.finalize()
        self._connection.execute(
            "UPDATE gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?",
            self._min_xy.tolist() + self._max_xy.tolist(),
        )
        self._connection.execute(
            "UPDATE gpkg_ogr_contents SET feature_count = ?", [self._feature_count]
        )
        for statement in self._trigger_statements:
            self._connection.execute(statement)
        self._connection.commit()
        self.close()

    def close(self) -> None:
        self._connection.close()


class _GeoJsonWriter:
    """A writer that replaces the features of the GeoJSON file at `path`."""

    def __init__(self, path: Path, field_names: Sequence[str]) -> None:
        collection = json.loads(path.read_bytes())
        del collection["features"]
        self._field_names = field_names
        self._separator = "\n"
        self._file = path.open("w", encoding="utf-8")
        unclosed_collection = json.dumps(collection).removesuffix("}")
        self._file.write(f'{unclosed_collection}, "features": [')

    def write(self, chunk: _FeatureChunk) -> None:
        ring_ranges = pairwise(chunk.ring_offsets.tolist())
        for (first_ring, stop_ring), *values in zip(ring_ranges, *chunk.field_columns, strict=True):
            properties = json.dumps(dict(zip(self._field_names, values, strict=True)))
            vertex_ranges = pairwise(chunk.vertex_offsets[first_ring : stop_ring + 1])
            rings = (str(chunk.coordinates[start:stop].tolist()) for start, stop in vertex_ranges)
            self._file.write(
                f'{self._separator}{{"type": "Feature", "properties": {properties}, "geometry": '
                f'{{"type": "Polygon", "coordinates": [{", ".join(rings)}]}}}}'
            )
            self._separator = ",\n"

    def finalize(self) -> None:
        self._file.write("\n]}\n")
        self._file.close()

    def close(self) -> None:
        with suppress(OSError):  # the data of a failed write is still buffered, and fails again
            self._file.close()


class PolygonWriter:
    """The writer of the output POLYGONS: each clump with its class and size, in the map's CRS.

    Attributes:
        polygon_counts: (classes,) the number of polygons written for each class.
        preserves_orientation: Whether a ring that is anticlockwise in the image, with row 0 at the
            top, is also anticlockwise in map coordinates, as GeoJSON requires of exterior rings.
    """

    def __init__(
        self,
        outputs: StagedOutputs,
        classes: Sequence[LegendClass],
        grid: Grid,
        area_field: str,
        exit_stack: ExitStack,
    ) -> None:
        """Stage a layer whose areas are in the field `area_field`; `exit_stack` closes the file."""
        grid.check_not_raw_swath()
        check_vector_writable(outputs, _OUTPUT_NAME, grid.crs)
        self._outputs = outputs
        self._classes = classes
        self._grid = grid
        self.polygon_counts = np.zeros(len(classes), np.int64)

        anticlockwise_ring = self._to_map_coordinates(np.array([[0, 0], [1, 0], [1, 1], [0, 0]]))
        first_edge, second_edge = np.diff(anticlockwise_ring[:3], axis=0)
        # The sign of the cross product is the orientation.
        self.preserves_orientation = bool(
            first_edge[0] * second_edge[1] > first_edge[1] * second_edge[0]
        )

        field_names = self._create_layer(anticlockwise_ring, area_field)
        is_geopackage = outputs.paths[_OUTPUT_NAME].suffix.lower() == ".gpkg"
        writer_type = _GeoPackageWriter if is_geopackage else _GeoJsonWriter
        self._format_writer: _GeoPackageWriter | _GeoJsonWriter
        with self._translate_errors():
            self._format_writer = writer_type(outputs.get_staged_path(_OUTPUT_NAME), field_names)
        exit_stack.callback(self._format_writer.close)

    def _create_layer(self, ring: np.ndarray, area_field: str) -> list[str]:
        """Stage a layer with one placeholder feature, and return its field names.

        GDAL infers the field types from that feature, which the format writer then removes.
        """
        properties = {
            "class": "name",
            "value": 1,
            "colour": "name",
            "pixels": 2**40,  # forces a 64-bit integer field
            area_field: 0.5,
        }
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        feature = {"type": "Feature", "properties": properties, "geometry": geometry}
        collection = {"type": "FeatureCollection", "features": [feature]}
        write_features(self._outputs, _OUTPUT_NAME, collection, self._grid.crs)
        return list(properties)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with translate_write_errors(self._outputs.get_staged_path(_OUTPUT_NAME)):
            try:
                yield
            except sqlite3.Error as error:
                raise OSError(str(error)) from error

    def _to_map_coordinates(self, pixel_corners: np.ndarray) -> np.ndarray:
        return self._grid.compute_pixel_centres(pixel_corners - 0.5)

    def write(self, batch: PolygonBatch, runtime: Runtime) -> None:
        """Append `batch` in chunks, between which `runtime` checks for cancellation."""
        self.polygon_counts += np.bincount(batch.labels, minlength=len(self.polygon_counts))
        for start in range(0, len(batch.labels), _POLYGONS_PER_CHUNK):
            chunk = self._create_chunk(batch, start)
            with self._translate_errors():
                self._format_writer.write(chunk)
            del chunk  # release its field values before the next chunk is created
            runtime.report_progress()

    def _create_chunk(self, batch: PolygonBatch, start: int) -> _FeatureChunk:
        stop = start + _POLYGONS_PER_CHUNK
        ring_offsets = batch.ring_offsets[start : stop + 1]
        vertex_offsets = batch.vertex_offsets[ring_offsets[0] : ring_offsets[-1] + 1]
        vertices = batch.vertices[vertex_offsets[0] : vertex_offsets[-1]]
        labels = batch.labels[start:stop]
        names = np.array([entry.name for entry in self._classes], object)
        values = np.array([entry.value for entry in self._classes], object)
        colours = np.array([entry.colour for entry in self._classes], object)
        return _FeatureChunk(
            ring_offsets=ring_offsets - ring_offsets[0],
            vertex_offsets=vertex_offsets - vertex_offsets[0],
            coordinates=self._to_map_coordinates(vertices),
            field_columns=[  # in the field order of `_create_layer`
                names[labels].tolist(),
                values[labels].tolist(),
                colours[labels].tolist(),
                batch.pixel_counts[start:stop].tolist(),
                batch.areas[start:stop].tolist(),
            ],
        )

    def finalize(self) -> None:
        """Complete and close the file, and stage its style."""
        with self._translate_errors():
            self._format_writer.finalize()
        # The destination may have changed since the check in `__init__`.
        check_vector_writable(self._outputs, _OUTPUT_NAME, self._grid.crs)
        self._outputs.write_style(_OUTPUT_NAME, create_polygon_style("class", self._classes))
