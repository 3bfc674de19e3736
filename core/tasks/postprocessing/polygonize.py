"""Streaming polygonization of a class map: one polygon for each clump (4-connected component).

The map is read strip by strip, and only the vertices of incomplete clumps stay in memory.
`rasterio.features.shapes` is not used, because it cannot continue a polygon in the next strip, and
tracing with it, dissolving the pieces and writing them through OGR is 3 to 10 times slower.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.simd import jit_kernel
from ...methods.connected_components import label_graph_components, label_pixel_components
from ...model.window import PixelWindow

MAX_PENDING_VERTICES = 2_000_000  # of all incomplete clumps together
_SPLIT_LABEL_OFFSET = 10_000  # added to a class index, it gives a label that no other pixel has
_NODATA_LABEL = -1

# The columns of a vertex table. Each vertex joins one horizontal and one vertical edge.
_CLUMP = 0
_ROW = 1
_COLUMN = 2
_IS_DOWNWARD = 3  # whether the vertical edge lies below the vertex
_VERTEX_FIELD_COUNT = 4

# The rows of an attribute table, which has one column for each clump.
_LABEL = 0
_PIXEL_COUNT = 1
_AREA = 2
_ATTRIBUTE_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class PolygonBatch:
    """Polygons as ragged arrays. Each has an exterior ring, followed by its holes.

    Rings are closed. They may touch at a vertex, but never cross.
    """

    labels: np.ndarray  # (polygons,) class indices
    pixel_counts: np.ndarray  # (polygons,)
    areas: np.ndarray  # (polygons,)
    ring_offsets: np.ndarray  # (polygons + 1,) each polygon's first ring, then the ring count
    vertex_offsets: np.ndarray  # (rings + 1,) each ring's first vertex, then the vertex count
    vertices: np.ndarray  # (vertices, 2) rows and columns of pixel corners


@jit_kernel
def _find_vertices(labels: Any, clump_ids: Any, top: int, left: int) -> Any:
    """Return the (n, 4) vertex table of the strip that starts at `top`, `left`, in row-major order.

    `labels` and `clump_ids` include the row above the strip, and a NoData column on either side.
    """
    vertices = np.empty((4 * labels.size, _VERTEX_FIELD_COUNT), np.int32)
    vertex_count = 0
    for row in range(labels.shape[0] - 1):
        for column in range(labels.shape[1] - 1):
            upper_left = labels[row, column]
            upper_right = labels[row, column + 1]
            lower_left = labels[row + 1, column]
            lower_right = labels[row + 1, column + 1]
            if (upper_left == upper_right and lower_left == lower_right) or (
                upper_left == lower_left and upper_right == lower_right
            ):
                continue  # no boundary turns at the centre of these 2 x 2 pixels
            for dx in range(2):
                for dy in range(2):
                    label = labels[row + dy, column + dx]
                    # Which of the other three pixels have the same label. The corner is convex if
                    # neither edge neighbour has it, and concave if only the diagonal one lacks it.
                    is_row_equal = labels[row + dy, column + 1 - dx] == label
                    is_column_equal = labels[row + 1 - dy, column + dx] == label
                    is_diagonal_equal = labels[row + 1 - dy, column + 1 - dx] == label
                    if (
                        label >= 0
                        and is_row_equal == is_column_equal
                        and not (is_row_equal and is_diagonal_equal)
                    ):
                        vertices[vertex_count, _CLUMP] = clump_ids[row + dy, column + dx]
                        vertices[vertex_count, _ROW] = top + row
                        vertices[vertex_count, _COLUMN] = left + column
                        vertices[vertex_count, _IS_DOWNWARD] = dy ^ is_row_equal
                        vertex_count += 1
    return vertices[:vertex_count]


@jit_kernel
def _trace_rings(
    vertices: Any, clump_count: int, left: int, width: int, is_anticlockwise: bool
) -> Any:
    """Return `ring_offsets`, `vertex_offsets` and `vertices` of a `PolygonBatch`.

    `vertices` is the vertex table of `clump_count` complete clumps, which lie in the `width` pixel
    columns from `left`.
    """
    # Group the vertices by clump. A counting sort is stable, so each group stays in row-major
    # order, in which vertices 0 and 1 share a horizontal edge, then 2 and 3, and so on.
    clump_offsets = np.zeros(clump_count + 2, np.int64)
    for clump in vertices[:, _CLUMP]:
        clump_offsets[clump + 2] += 1
    for clump in range(clump_count):
        clump_offsets[clump + 2] += clump_offsets[clump + 1]
    vertex_count = len(vertices)
    rows = np.empty(vertex_count, np.int32)
    columns = np.empty(vertex_count, np.int32)
    is_downward = np.empty(vertex_count, np.bool_)
    for vertex in range(vertex_count):
        sorted_index = clump_offsets[vertices[vertex, _CLUMP] + 1]
        rows[sorted_index] = vertices[vertex, _ROW]
        columns[sorted_index] = vertices[vertex, _COLUMN]
        is_downward[sorted_index] = vertices[vertex, _IS_DOWNWARD]
        clump_offsets[vertices[vertex, _CLUMP] + 1] += 1

    vertical_neighbours = np.empty(vertex_count, np.int32)
    open_edge_tops = np.empty(width + 1, np.int32)  # by column: upper vertex of an unpaired edge
    max_ring_count = vertex_count // 4  # a ring has at least 4 vertices, and repeats its first
    ring_vertices = np.empty((vertex_count + max_ring_count, 2), np.int32)
    is_visited = np.zeros(vertex_count, np.bool_)
    ring_offsets = np.zeros(clump_count + 1, np.int64)
    vertex_offsets = np.zeros(max_ring_count + 1, np.int64)
    ring_count = 0
    output_count = 0
    for clump in range(clump_count):
        # Pair the two vertices of each vertical edge.
        vertex = clump_offsets[clump]
        stop = clump_offsets[clump + 1]
        while vertex < stop:
            column = columns[vertex] - left
            successor = min(vertex + 1, stop - 1)
            if (
                successor > vertex
                and rows[successor] == rows[vertex]
                and columns[successor] == columns[vertex]
            ):
                # The clump touches itself at a point. Exchanging the two vertical edges makes the
                # rings turn around the pixels outside the clump, so that neither self-intersects.
                edge_bottom = vertex if is_downward[vertex] else successor
                next_edge_top = successor if is_downward[vertex] else vertex
                vertical_neighbours[edge_bottom] = open_edge_tops[column]
                vertical_neighbours[open_edge_tops[column]] = edge_bottom
                open_edge_tops[column] = next_edge_top
                vertex += 1
            elif is_downward[vertex]:
                open_edge_tops[column] = vertex
            else:
                vertical_neighbours[vertex] = open_edge_tops[column]
                vertical_neighbours[open_edge_tops[column]] = vertex
            vertex += 1

        # Follow horizontal and vertical edges alternately, until each ring closes.
        for first_vertex in range(clump_offsets[clump], stop):
            if is_visited[first_vertex]:
                continue
            vertex = first_vertex
            is_exterior = first_vertex == clump_offsets[clump]
            is_horizontal = is_exterior != is_anticlockwise  # holes have the opposite orientation
            while True:
                ring_vertices[output_count, 0] = rows[vertex]
                ring_vertices[output_count, 1] = columns[vertex]
                output_count += 1
                if is_visited[vertex]:
                    break
                is_visited[vertex] = True
                vertex = vertex ^ 1 if is_horizontal else vertical_neighbours[vertex]
                is_horizontal = not is_horizontal
            ring_count += 1
            vertex_offsets[ring_count] = output_count
        ring_offsets[clump + 1] = ring_count
    return ring_offsets, vertex_offsets[: ring_count + 1], ring_vertices[:output_count]


class Polygonizer:
    """A converter from the strips of a class map to polygons, each emitted once it is complete.

    The strips of each part of the map must arrive from top to bottom. A clump is pending while it
    has pixels in the last row that was added.
    """

    def __init__(self, *, is_anticlockwise: bool) -> None:
        """`is_anticlockwise` is the orientation of exterior rings, with row 0 at the top."""
        self.split_count = 0  # of clumps that were split to stay within MAX_PENDING_VERTICES
        self._is_anticlockwise = is_anticlockwise
        self._last_strip = PixelWindow(top=0, bottom=0, left=0, right=0)
        self._last_row_labels = np.empty(0, np.int16)
        self._last_row_clump_ids = np.empty(0, np.int64)  # of its valid pixels only
        self._pending_vertices = np.empty((0, _VERTEX_FIELD_COUNT), np.int32)
        self._pending_attributes = np.empty((_ATTRIBUTE_COUNT, 0))

    def add_strip(
        self, strip: PixelWindow, labels: np.ndarray, pixel_areas: np.ndarray
    ) -> Iterator[PolygonBatch]:
        """Yield the polygons that `strip` completes.

        `labels` holds class indices, or -1 for NoData. It and `pixel_areas` have the strip's shape.
        """
        if not strip.is_directly_below(self._last_strip):
            yield self.flush()
            self._last_row_labels = np.full(strip.shape[1], _NODATA_LABEL, np.int16)
        yield self._process_strip(strip, labels, pixel_areas)

    def flush(self) -> PolygonBatch:
        """Return the polygons of all pending clumps, by adding a row of NoData."""
        bottom = self._last_strip.bottom
        next_row = self._last_strip._replace(top=bottom, bottom=bottom + 1)
        labels = np.full(next_row.shape, _NODATA_LABEL, np.int16)
        return self._process_strip(next_row, labels, np.zeros(next_row.shape))

    def _process_strip(
        self, strip: PixelWindow, labels: np.ndarray, pixel_areas: np.ndarray
    ) -> PolygonBatch:
        # Label the connected components of the strip, together with the row above it.
        padded_labels = np.pad(
            np.vstack([self._last_row_labels, labels]),
            ((0, 0), (1, 1)),
            constant_values=_NODATA_LABEL,
        )
        padded_component_ids, first_pixels = label_pixel_components(padded_labels)
        component_ids = padded_component_ids[:, 1:-1]

        # Merge them with the pending clumps, in a graph whose nodes are the pending clumps followed
        # by the components. Each valid pixel of the shared row is an edge.
        pending_count = self._pending_attributes.shape[1]
        clump_by_node = label_graph_components(
            pending_count + len(first_pixels),
            self._last_row_clump_ids,
            component_ids[0, self._last_row_labels >= 0] + pending_count,
        )
        clump_by_component = clump_by_node[pending_count:]
        is_valid = labels >= 0
        attributes = self._accumulate_attributes(
            clump_by_node,
            component_labels=padded_labels.ravel()[first_pixels] % _SPLIT_LABEL_OFFSET,
            pixel_clump_ids=clump_by_component[component_ids[1:][is_valid]],
            pixel_areas=pixel_areas[is_valid],
        )

        new_vertices = _find_vertices(padded_labels, padded_component_ids, strip.top, strip.left)
        new_vertices[:, _CLUMP] += pending_count
        vertices = np.vstack([self._pending_vertices, new_vertices])
        vertices[:, _CLUMP] = clump_by_node[vertices[:, _CLUMP]]

        self._last_strip = strip
        self._last_row_labels = labels[-1]
        last_row_clump_ids = clump_by_component[component_ids[-1, is_valid[-1]]]
        batch = self._extract_complete_clumps(vertices, attributes, last_row_clump_ids)
        if len(self._pending_vertices) > MAX_PENDING_VERTICES:
            self._split_largest_clumps()
        return batch

    def _accumulate_attributes(
        self,
        clump_by_node: np.ndarray,
        *,
        component_labels: np.ndarray,
        pixel_clump_ids: np.ndarray,
        pixel_areas: np.ndarray,
    ) -> np.ndarray:
        """Return the attribute table of the pending clumps plus the strip's valid pixels."""
        pending_count = self._pending_attributes.shape[1]
        clump_count = int(clump_by_node.max(initial=-1)) + 1
        attributes = np.zeros((_ATTRIBUTE_COUNT, clump_count))
        attributes[_LABEL, clump_by_node[pending_count:]] = component_labels
        for attribute, weights in ((_PIXEL_COUNT, None), (_AREA, pixel_areas)):
            attributes[attribute] = np.bincount(pixel_clump_ids, weights, minlength=clump_count)
            attributes[attribute] += np.bincount(
                clump_by_node[:pending_count],
                self._pending_attributes[attribute],
                minlength=clump_count,
            )
        return attributes

    def _extract_complete_clumps(
        self, vertices: np.ndarray, attributes: np.ndarray, last_row_clump_ids: np.ndarray
    ) -> PolygonBatch:
        """Store the clumps in `last_row_clump_ids` as pending, and return the others' polygons."""
        is_pending = np.bincount(last_row_clump_ids, minlength=attributes.shape[1]) > 0
        is_vertex_pending = is_pending[vertices[:, _CLUMP]]
        # The pending and the complete clumps are each renumbered from 0.
        new_clump_ids = np.where(is_pending, is_pending.cumsum(), (~is_pending).cumsum()) - 1
        vertices[:, _CLUMP] = new_clump_ids[vertices[:, _CLUMP]]
        self._pending_vertices = vertices.compress(is_vertex_pending, axis=0)
        self._pending_attributes = attributes[:, is_pending]
        self._last_row_clump_ids = new_clump_ids[last_row_clump_ids]

        complete_attributes = attributes[:, ~is_pending]
        ring_offsets, vertex_offsets, ring_vertices = _trace_rings(
            vertices.compress(~is_vertex_pending, axis=0),
            complete_attributes.shape[1],
            self._last_strip.left,
            self._last_strip.shape[1],
            self._is_anticlockwise,
        )
        return PolygonBatch(
            labels=complete_attributes[_LABEL].astype(int),
            pixel_counts=complete_attributes[_PIXEL_COUNT].astype(int),
            areas=complete_attributes[_AREA],
            ring_offsets=ring_offsets,
            vertex_offsets=vertex_offsets,
            vertices=ring_vertices,
        )

    def _split_largest_clumps(self) -> None:
        """End the clumps with the most vertices at the last row; pixels below form new clumps."""
        vertex_counts = np.bincount(self._pending_vertices[:, _CLUMP])
        order = np.argsort(vertex_counts)
        split_clump_ids = order[vertex_counts[order].cumsum() > MAX_PENDING_VERTICES // 2]
        valid_columns = np.flatnonzero(self._last_row_labels >= 0)
        split_columns = valid_columns[np.isin(self._last_row_clump_ids, split_clump_ids)]
        self._last_row_labels = self._last_row_labels.copy()  # it is a view of the caller's array
        self._last_row_labels[split_columns] += _SPLIT_LABEL_OFFSET
        self.split_count += len(split_clump_ids)
