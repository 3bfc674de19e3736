"""Bulk loading of a GeoPackage's R-tree, by Sort-Tile-Recursive (STR) packing.

SQLite's R-tree module is not used for insertion, because it adds entries one at a time, which is
slow; GDAL bulk-loads its index for the same reason. The nodes are written directly to the index's
three shadow tables, whose format SQLite keeps stable.
"""

from __future__ import annotations

import math
import sqlite3

import numpy as np

from ...io.outputs.geopackage import quote_identifier

# The id is that of a feature in a leaf, and that of a child node elsewhere.
_ENTRY_DTYPE = np.dtype([("id", ">i8"), ("bounds", ">f4", 4)])
_NODE_HEADER_BYTES = 4  # the tree's depth (in the root only) and the entry count
_ROOT_NODE_ID = 1

# The columns of a bounds array: min x, max x, min y, max y.
_MIN_X = 0
_MIN_Y = 2
_MINIMA = slice(0, None, 2)
_MAXIMA = slice(1, None, 2)

# The suffixes of the shadow tables.
_NODE_TABLE = "node"  # node id to node blob
_ROWID_TABLE = "rowid"  # feature id to leaf id
_PARENT_TABLE = "parent"  # node id to parent id


class SpatialIndex:
    """A bulk loader that replaces the contents of the R-tree `index_name`."""

    def __init__(self, connection: sqlite3.Connection, index_name: str) -> None:
        self._connection = connection
        self._index_name = index_name
        self._next_node_id = _ROOT_NODE_ID + 1
        statement = f"SELECT length(data) FROM {self._quote_table(_NODE_TABLE)}"  # nosec
        ((self._node_bytes,),) = connection.execute(statement)
        self._node_capacity = (self._node_bytes - _NODE_HEADER_BYTES) // _ENTRY_DTYPE.itemsize
        self._leaf_entries: list[np.ndarray] = []
        for suffix in (_NODE_TABLE, _ROWID_TABLE, _PARENT_TABLE):
            connection.execute(f"DELETE FROM {self._quote_table(suffix)}")  # nosec

    def add_features(self, feature_ids: np.ndarray, bounds: np.ndarray) -> None:
        """Write the leaves for a batch of neighbouring features; one entry per leaf is retained.

        `feature_ids` is (n,), and `bounds` is (n, 4): min x, max x, min y, max y.
        """
        entries = np.empty(len(feature_ids), _ENTRY_DTYPE)
        entries["id"] = feature_ids
        # Round outwards, so that the float32 bounds contain the float64 ones.
        outward_directions = np.array([-np.inf, np.inf, -np.inf, np.inf], np.float32)
        entries["bounds"] = np.nextafter(bounds.astype(np.float32), outward_directions)
        self._leaf_entries.append(self._write_level(entries, _ROWID_TABLE))

    def finalize(self) -> None:
        """Write the levels above the leaves, up to the root."""
        entries = np.concatenate(self._leaf_entries, dtype=_ENTRY_DTYPE)
        depth = 1
        while len(entries) > self._node_capacity:
            entries = self._write_level(entries, _PARENT_TABLE)
            depth += 1
        self._insert_rows(_NODE_TABLE, [_ROOT_NODE_ID], [self._encode_node(entries, depth=depth)])
        self._insert_rows(_PARENT_TABLE, entries["id"].tolist(), [_ROOT_NODE_ID] * len(entries))

    def _write_level(self, entries: np.ndarray, mapping_table: str) -> np.ndarray:
        """Pack `entries` into new nodes, and return one entry for each node.

        The shadow table `mapping_table` receives the node id of each of `entries`.
        """
        node_offsets = np.arange(0, len(entries), self._node_capacity)
        node_count = len(node_offsets)
        order = self._compute_packing_order(entries["bounds"], node_count)
        sorted_entries = entries[order]
        sorted_bounds = sorted_entries["bounds"]

        nodes = np.empty(node_count, _ENTRY_DTYPE)
        nodes["id"] = self._next_node_id + np.arange(node_count)
        nodes["bounds"][:, _MINIMA] = np.minimum.reduceat(sorted_bounds[:, _MINIMA], node_offsets)
        nodes["bounds"][:, _MAXIMA] = np.maximum.reduceat(sorted_bounds[:, _MAXIMA], node_offsets)
        parent_ids = self._next_node_id + np.argsort(order) // self._node_capacity
        self._next_node_id += node_count

        blobs = [self._encode_node(group) for group in np.split(sorted_entries, node_offsets[1:])]
        self._insert_rows(_NODE_TABLE, nodes["id"].tolist(), blobs)
        self._insert_rows(mapping_table, entries["id"].tolist(), parent_ids.tolist())
        return nodes

    def _compute_packing_order(self, bounds: np.ndarray, node_count: int) -> np.ndarray:
        """Return the STR order: by x into about sqrt(`node_count`) slices, then by y in each."""
        x_order = np.argsort(bounds[:, _MIN_X])
        entries_per_slice = self._node_capacity * math.ceil(math.sqrt(node_count))
        slice_indices = np.arange(len(bounds)) // entries_per_slice
        return x_order[np.lexsort((bounds[x_order, _MIN_Y], slice_indices))]

    def _encode_node(self, entries: np.ndarray, *, depth: int = 0) -> bytes:
        header = np.array([depth, len(entries)], ">u2").tobytes()
        return (header + entries.tobytes()).ljust(self._node_bytes, b"\0")

    def _quote_table(self, suffix: str) -> str:
        return quote_identifier(f"{self._index_name}_{suffix}")

    def _insert_rows(self, suffix: str, keys: list[int], values: list[int] | list[bytes]) -> None:
        statement = f"INSERT INTO {self._quote_table(suffix)} VALUES (?, ?)"  # nosec
        self._connection.executemany(statement, zip(keys, values, strict=True))
