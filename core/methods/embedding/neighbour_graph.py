"""The k-nearest-neighbour graph of Isomap, Laplacian eigenmaps and LLE."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...runtime.execution import Runtime
from ...runtime.logger import Logger
from .axes import Dissimilarities


def find_nearest_neighbours(dissimilarities: Dissimilarities) -> np.ndarray:
    """Return the (n, k) indices of each item's nearest other items, the nearest first."""
    item_count = len(dissimilarities.squared_distances)
    neighbour_count = min(dissimilarities.neighbour_count, item_count - 1)
    neighbour_indices = np.empty((item_count, neighbour_count), np.intp)
    for item, squared_distances in enumerate(dissimilarities.squared_distances):
        threshold = np.partition(squared_distances, neighbour_count)[neighbour_count]
        candidates = np.flatnonzero(squared_distances <= threshold)
        candidates = candidates[candidates != item]
        order = np.argsort(squared_distances[candidates], kind="stable")
        neighbour_indices[item] = candidates[order[:neighbour_count]]
    return neighbour_indices


def _create_symmetric_adjacency(neighbour_indices: np.ndarray) -> np.ndarray:
    item_count = len(neighbour_indices)
    adjacency = np.zeros((item_count, item_count), bool)
    np.put_along_axis(adjacency, neighbour_indices, values=True, axis=1)
    return adjacency | adjacency.T


def find_bridge_edges(
    dissimilarities: Dissimilarities, neighbour_indices: np.ndarray, logger: Logger
) -> np.ndarray:
    """Return the (m, 2) edges of the minimum spanning tree between the connected components.

    The components are those of the graph with the (n, k) `neighbour_indices`.
    """
    component_count, component_ids = csgraph.connected_components(
        sparse.csr_matrix(_create_symmetric_adjacency(neighbour_indices)), directed=False
    )
    if component_count == 1:
        return np.empty((0, 2), np.intp)
    logger.info(
        f"The neighbourhood graph has {component_count} connected components, which were joined "
        "by their shortest edges."
    )
    # Prim's algorithm, one component at a time. SciPy's reads a length of 0 as a missing edge.
    squared_distances = dissimilarities.squared_distances
    item_count = len(component_ids)
    is_in_tree = np.zeros(item_count, bool)
    squared_distances_to_tree = np.full(item_count, np.inf)
    nearest_tree_items = np.zeros(item_count, np.intp)
    newest_item = 0
    edges = []
    for _ in range(component_count - 1):
        members = np.flatnonzero(component_ids == component_ids[newest_item])
        is_in_tree[members] = True
        nearest_members = members[squared_distances[members].argmin(axis=0)]
        squared_distances_to_members = squared_distances[nearest_members, np.arange(item_count)]
        is_nearer = squared_distances_to_members < squared_distances_to_tree
        nearest_tree_items = np.where(is_nearer, nearest_members, nearest_tree_items)
        squared_distances_to_tree = np.minimum(
            squared_distances_to_members, squared_distances_to_tree
        )
        newest_item = int(np.where(is_in_tree, np.inf, squared_distances_to_tree).argmin())
        edges.append((nearest_tree_items[newest_item], newest_item))
    return np.array(edges)


def create_connected_adjacency(dissimilarities: Dissimilarities, runtime: Runtime) -> np.ndarray:
    """Return the (n, n) boolean adjacency of the symmetrised k-NN graph and its bridge edges."""
    neighbour_indices = runtime.call(find_nearest_neighbours, dissimilarities)
    adjacency = _create_symmetric_adjacency(neighbour_indices)
    sources, targets = find_bridge_edges(dissimilarities, neighbour_indices, runtime.logger).T
    adjacency[sources, targets] = True
    adjacency[targets, sources] = True
    return adjacency
