"""A streaming sieve filter, which enforces a minimum mapping unit.

The smallest clump (4-connected component) takes the class with which it shares the longest border,
and this repeats until no clump is below the minimum size.

The map is processed in strips. A small clump that may continue in the next strip is deferred, and
so is any later one that touches it. Only these and their neighbours are carried over, so memory
does not grow with the map's height, and the result equals that of sieving the whole map at once.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...kernels.simd import jit_kernel
from ...methods.connected_components import find_root, label_pixel_components

_HASH_MODULUS = 65521  # the largest prime below 2**16


@dataclass(frozen=True, kw_only=True)
class RegionAdjacencyGraph:
    """Clumps, and the borders of those below the minimum size."""

    class_indices: np.ndarray
    sizes: np.ndarray  # integers, so that the order of summation cannot change a tie
    first_pixel_indices: np.ndarray  # flat indices in the map, which order clumps of equal size
    edges: np.ndarray  # (n, 3): a small clump, its neighbour, and their border's length in pixels


@dataclass(frozen=True, kw_only=True)
class StripComponents:
    """The clumps of a strip, and the ids of those at its two ends; -1 is NoData."""

    graph: RegionAdjacencyGraph
    previous_row_ids: np.ndarray  # in the row above the strip
    last_row_ids: np.ndarray


@jit_kernel
def _measure_clumps(clump_ids: Any, clump_count: int, pixel_weights: Any, min_size: int) -> Any:
    """Return the sizes, and an edge of length 1 for each pixel side on a small clump's border.

    The first row of `clump_ids` belongs to the previous strip.
    """
    row_count, column_count = clump_ids.shape
    sizes = np.zeros(clump_count, np.int64)
    for row in range(1, row_count):
        for column in range(column_count):
            if clump_ids[row, column] >= 0:
                sizes[clump_ids[row, column]] += pixel_weights[row - 1, column]
    edges = np.empty((4 * clump_ids.size, 3), np.int32)
    edge_count = 0
    for row in range(1, row_count):
        for column in range(column_count):
            current = clump_ids[row, column]
            for adjacent in (clump_ids[row - 1, column], clump_ids[row, max(column - 1, 0)]):
                if current != adjacent and current >= 0 and adjacent >= 0:
                    for clump, neighbour in ((current, adjacent), (adjacent, current)):
                        if sizes[clump] < min_size:
                            edges[edge_count, 0] = clump
                            edges[edge_count, 1] = neighbour
                            edges[edge_count, 2] = 1
                            edge_count += 1
    return sizes, edges[:edge_count]


def find_strip_components(
    class_indices: np.ndarray, pixel_weights: np.ndarray, top: int, min_size: int
) -> StripComponents:
    """Return the clumps of the strip that starts at row `top`.

    `class_indices` is (rows + 1, columns), and starts with the row above the strip. A clump's size
    is the sum of its (rows, columns) integer `pixel_weights`, the unit of `min_size`.
    """
    clump_ids, first_pixel_indices = label_pixel_components(class_indices)
    sizes, edges = _measure_clumps(clump_ids, len(first_pixel_indices), pixel_weights, min_size)
    graph = RegionAdjacencyGraph(
        class_indices=class_indices.ravel()[first_pixel_indices].astype(np.int64),
        sizes=sizes,
        first_pixel_indices=first_pixel_indices + (top - 1) * class_indices.shape[1],
        edges=edges,
    )
    return StripComponents(
        graph=graph, previous_row_ids=clump_ids[0].copy(), last_row_ids=clump_ids[-1].copy()
    )


@jit_kernel
def _unite_sets(
    parents: Any, sizes: Any, first_pixel_indices: Any, next_members: Any, root: int, other: int
) -> int:
    """Attach the root `other` to `root` in the union-find forest `parents`, and return `root`.

    `next_members` is a circular linked list through the clumps of each set.
    """
    if root != other:
        parents[other] = root
        sizes[root] += sizes[other]
        first_pixel_indices[root] = min(first_pixel_indices[root], first_pixel_indices[other])
        successor = next_members[root]
        next_members[root] = next_members[other]
        next_members[other] = successor
    return root


@jit_kernel
def _merge_small_clumps(
    class_indices: Any,
    sizes: Any,
    first_pixel_indices: Any,
    edges: Any,
    identical_pairs: Any,
    open_ids: Any,
    min_size: int,
) -> Any:
    """Merge the clumps below `min_size` into their neighbours, smallest first.

    The first four arguments are a `RegionAdjacencyGraph`; `sizes` and `first_pixel_indices` are
    updated in place. The (n, 2) `identical_pairs` are parts of one clump in consecutive strips, and
    `open_ids` may continue in the next strip.

    Return each clump's root, whether each root is deferred, the number of clumps that changed
    class, and the number of small ones that have no neighbour.
    """
    clump_count = len(class_indices)
    parents = np.arange(clump_count)
    next_members = np.arange(clump_count)
    for pair in range(len(identical_pairs)):
        root = find_root(parents, identical_pairs[pair, 0])
        other = find_root(parents, identical_pairs[pair, 1])
        _unite_sets(parents, sizes, first_pixel_indices, next_members, root, other)

    # A counting sort turns `edges` into adjacency lists, in compressed sparse row form.
    edge_offsets = np.zeros(clump_count + 2, np.int32)
    for clump in edges[:, 0]:
        edge_offsets[clump + 2] += 1
    for clump in range(clump_count):
        edge_offsets[clump + 2] += edge_offsets[clump + 1]
    neighbours = np.empty(len(edges), np.int32)
    border_lengths = np.empty(len(edges), np.int32)
    for edge in range(len(edges)):
        position = edge_offsets[edges[edge, 0] + 1]
        neighbours[position] = edges[edge, 1]
        border_lengths[position] = edges[edge, 2]
        edge_offsets[edges[edge, 0] + 1] += 1

    is_open = np.zeros(clump_count, np.bool_)
    is_deferred = np.zeros(clump_count, np.bool_)
    for clump in open_ids:
        is_open[find_root(parents, clump)] = True
    queue = [
        (sizes[index], first_pixel_indices[index], index)
        for index in range(clump_count)
        if parents[index] == index and sizes[index] < min_size
    ]
    heapq.heapify(queue)
    class_count = class_indices.max() + 1
    class_border_lengths = np.zeros(class_count, np.int64)
    adjacent_roots = np.empty(len(edges), np.int32)
    changed_count = 0
    isolated_count = 0
    while queue:
        size, first_pixel_index, clump = heapq.heappop(queue)
        if parents[clump] != clump or sizes[clump] != size:
            continue  # the entry is stale: the clump has been merged since

        # Sum the border with each class, over all members of the set.
        must_defer = is_open[clump]
        adjacent_count = 0
        member = clump
        while True:
            for position in range(edge_offsets[member], edge_offsets[member + 1]):
                other = find_root(parents, neighbours[position])
                if other != clump:
                    must_defer |= is_deferred[other]
                    class_border_lengths[class_indices[other]] += border_lengths[position]
                    adjacent_roots[adjacent_count] = other
                    adjacent_count += 1
            member = next_members[member]
            if member == clump:
                break

        # The longest border wins. A hash breaks ties, so that no class or direction is favoured.
        best_score = -1
        best_class = -1
        for other in adjacent_roots[:adjacent_count]:
            class_index = class_indices[other]
            seed = (first_pixel_index % _HASH_MODULUS + 1) * (class_index + 1)
            tie_breaker = seed**2 % _HASH_MODULUS
            priority = class_border_lengths[class_index] * _HASH_MODULUS + tie_breaker
            score = priority * class_count + class_index
            if score > best_score:
                best_score = score
                best_class = class_index
        for other in adjacent_roots[:adjacent_count]:
            class_border_lengths[class_indices[other]] = 0

        is_deferred[clump] = must_defer
        if must_defer:
            continue
        if adjacent_count == 0:
            isolated_count += 1
            continue
        changed_count += 1
        for other in adjacent_roots[:adjacent_count]:
            if class_indices[other] == best_class:
                root = find_root(parents, other)
                is_open[root] |= is_open[clump]
                clump = _unite_sets(parents, sizes, first_pixel_indices, next_members, root, clump)
        if sizes[clump] < min_size:
            heapq.heappush(queue, (sizes[clump], first_pixel_indices[clump], clump))
    for clump in range(clump_count):
        parents[clump] = find_root(parents, clump)
    return parents, is_deferred, changed_count, isolated_count


def _concatenate_graphs(
    first: RegionAdjacencyGraph, second: RegionAdjacencyGraph
) -> RegionAdjacencyGraph:
    """Return the disjoint union, in which the clump ids of `second` follow those of `first`."""
    edges = np.concatenate([first.edges, second.edges])
    edges[len(first.edges) :, :2] += len(first.class_indices)
    return RegionAdjacencyGraph(
        class_indices=np.concatenate([first.class_indices, second.class_indices]),
        sizes=np.concatenate([first.sizes, second.sizes]),
        first_pixel_indices=np.concatenate([first.first_pixel_indices, second.first_pixel_indices]),
        edges=edges,
    )


def _sum_parallel_edges(endpoints: np.ndarray, lengths: np.ndarray, node_count: int) -> np.ndarray:
    """Return (m, 3) edges for the (2, n) `endpoints`, without duplicates and self-loops."""
    adjacency = sparse.coo_matrix((lengths, endpoints), shape=(node_count, node_count))
    adjacency = adjacency.tocsr().tocoo()  # sums the duplicates
    edges = np.column_stack([adjacency.row, adjacency.col, adjacency.data]).astype(np.int32)
    return edges[adjacency.row != adjacency.col]


class StreamingSieve:
    """A consumer of strips, in top-down order, that decides the class of each of their clumps."""

    def __init__(self, min_size: int) -> None:
        """Clumps of `min_size` or more, in the unit of the pixel weights, keep their class."""
        self.min_size = min_size
        self.changed_count = 0
        self.isolated_count = 0  # small clumps that border only NoData
        empty = np.empty(0, np.int64)
        self._carried = RegionAdjacencyGraph(
            class_indices=empty,
            sizes=empty,
            first_pixel_indices=empty,
            edges=np.empty((0, 3), np.int32),
        )
        self._last_row_ids = empty  # in `_carried`, of each valid pixel of the previous row

    def add_strip(self, strip: StripComponents, *, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the assignments of the clumps carried into `strip`, and those of its own clumps.

        An assignment is a class index or, if it is deferred, `~index` among the clumps that are
        carried into the next strip; see `resolve_deferred_classes`. If `is_last` is true, no strip
        continues below this one, and nothing is deferred.
        """
        carried_count = len(self._carried.class_indices)
        graph = _concatenate_graphs(self._carried, strip.graph)
        if not len(graph.class_indices):
            return graph.class_indices, graph.class_indices
        previous_row_ids = strip.previous_row_ids[strip.previous_row_ids >= 0] + carried_count
        identical_pairs = np.column_stack([self._last_row_ids, previous_row_ids])
        open_ids = strip.last_row_ids[strip.last_row_ids >= 0] + carried_count
        if is_last:
            open_ids = open_ids[:0]
        roots, is_deferred, changed_count, isolated_count = _merge_small_clumps(
            graph.class_indices,
            graph.sizes,
            graph.first_pixel_indices,
            graph.edges,
            identical_pairs,
            open_ids,
            self.min_size,
        )
        self.changed_count += changed_count
        self.isolated_count += isolated_count
        carried_indices = self._retain_unresolved_clumps(graph, roots, is_deferred, open_ids)
        assignments = np.where(is_deferred, ~carried_indices, graph.class_indices)[roots]
        return assignments[:carried_count], assignments[carried_count:]

    def _retain_unresolved_clumps(
        self,
        graph: RegionAdjacencyGraph,
        roots: np.ndarray,
        is_deferred: np.ndarray,
        open_ids: np.ndarray,
    ) -> np.ndarray:
        """Retain the open clumps, the deferred ones and their neighbours; return the new ids."""
        is_edge_deferred = is_deferred[roots][graph.edges[:, 0]]
        clumps, neighbours, border_lengths = graph.edges[is_edge_deferred].T
        endpoints = np.array([roots[clumps], roots[neighbours]])
        is_carried = np.zeros(len(roots), bool)
        is_carried[roots[open_ids]] = True
        is_carried[endpoints] = True
        carried_indices = is_carried.cumsum() - 1
        self._carried = RegionAdjacencyGraph(
            class_indices=graph.class_indices[is_carried],
            sizes=graph.sizes[is_carried],
            first_pixel_indices=graph.first_pixel_indices[is_carried],
            edges=_sum_parallel_edges(carried_indices[endpoints], border_lengths, len(roots)),
        )
        self._last_row_ids = carried_indices[roots[open_ids]]
        return carried_indices


def resolve_deferred_classes(assignments: np.ndarray, carried_classes: np.ndarray) -> np.ndarray:
    """Replace the deferred `assignments` of a strip by class indices, in place, and return them.

    `carried_classes` are the final classes of the clumps that were carried into the next strip.
    """
    is_deferred = assignments < 0
    assignments[is_deferred] = carried_classes[~assignments[is_deferred]]
    return assignments
