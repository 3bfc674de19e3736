"""Connected components of a graph, and of a class map with 4-connectivity."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..kernels.simd import jit_inline, jit_kernel


@jit_inline
def find_root(parents: Any, item: Any) -> Any:
    """Return the root of `item` in the union-find forest `parents`, with path halving."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@jit_kernel
def label_pixel_components(labels: Any) -> Any:
    """Return each pixel's component id, and the flat index of each component's first pixel.

    `labels` is (rows, columns), and a negative label gets the id -1. Components are numbered in the
    order of their first pixels.
    """
    row_count, column_count = labels.shape
    component_ids = np.empty((row_count, column_count), np.int32)
    parents = np.empty(labels.size, np.int32)
    first_pixels = np.empty(labels.size, np.int64)
    provisional_count = 0
    for row in range(row_count):
        for column in range(column_count):
            label = labels[row, column]
            component = -1
            if label >= 0:
                if column and labels[row, column - 1] == label:
                    component = component_ids[row, column - 1]
                if row and labels[row - 1, column] == label:
                    component_above = component_ids[row - 1, column]
                    if component >= 0 and component != component_above:
                        left_root = find_root(parents, component)
                        upper_root = find_root(parents, component_above)
                        parents[max(left_root, upper_root)] = min(left_root, upper_root)
                    component = component_above
                if component < 0:
                    component = provisional_count
                    parents[provisional_count] = provisional_count
                    first_pixels[provisional_count] = row * column_count + column
                    provisional_count += 1
            component_ids[row, column] = component
    # Replace each parent by the final id. A parent precedes its child, so it has its id already.
    component_count = 0
    for component in range(provisional_count):
        if parents[component] == component:
            parents[component] = component_count
            first_pixels[component_count] = first_pixels[component]
            component_count += 1
        else:
            parents[component] = parents[parents[component]]
    for row in range(row_count):
        for column in range(column_count):
            if component_ids[row, column] >= 0:
                component_ids[row, column] = parents[component_ids[row, column]]
    return component_ids, first_pixels[:component_count].copy()


def label_graph_components(node_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each node's component id, given undirected edges from `sources[i]` to `targets[i]`."""
    edge_weights = np.ones(len(sources), bool)
    graph = sparse.coo_matrix((edge_weights, (sources, targets)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]
