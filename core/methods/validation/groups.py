"""Groups: the 8-connected components of each class, whose pixels are strongly correlated."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..connected_components import label_graph_components

_UNLABELLED = -1


def _label_components(labels: np.ndarray) -> np.ndarray:
    """Return each pixel's component id, numbered from 1 class by class; 0 where unlabelled."""
    component_ids = np.zeros(labels.shape, np.int64)
    component_count = 0
    for label, class_slices in enumerate(ndimage.find_objects(labels + 1)):
        if class_slices:
            class_mask = labels[class_slices] == label
            local_ids, local_count = ndimage.label(class_mask, structure=np.ones((3, 3)))
            component_ids[class_slices][class_mask] = local_ids[class_mask] + component_count
            component_count += local_count
    return component_ids


def compute_group_ids(labels: np.ndarray) -> np.ndarray:
    """Return the group id of each pixel of the (rows, columns) class indices `labels`.

    The id is meaningless where the label is negative (unlabelled).
    """
    group_ids = _label_components(labels)
    # Renumber in raster order, so that random sampling does not depend on the class indices.
    is_labelled = group_ids > 0
    _, first_indices, inverse = np.unique(
        group_ids[is_labelled], return_index=True, return_inverse=True
    )
    raster_ranks = np.argsort(np.argsort(first_indices))
    group_ids[is_labelled] = raster_ranks[inverse]
    return group_ids


class GroupSizeAccumulator:
    """Statistics of the group sizes in a raster that is read in strips, from top to bottom.

    Only the open groups are held individually: those that touch the last row, and may continue.
    """

    def __init__(self) -> None:
        self._closed_moments = np.zeros(3)  # see `_compute_size_moments`
        self._last_row: np.ndarray | None = None
        self._open_indices = np.empty(0, np.int64)  # the group of each labelled pixel in that row
        self._open_sizes = np.empty(0)

    def add_strip(self, labels: np.ndarray) -> None:
        """Add the next strip of (rows, columns) class indices. Negative means unlabelled."""
        previous_row = self._last_row
        if previous_row is None:
            previous_row = np.full(labels.shape[1], _UNLABELLED)
        extended_labels = np.vstack([previous_row, labels])
        last_row = extended_labels[-1]

        # The graph's nodes are the open groups, then this strip's components. Each labelled pixel
        # of the previous row is an edge between one of each.
        open_count = len(self._open_sizes)
        node_ids = _label_components(extended_labels) + open_count
        node_count = int(node_ids.max()) + 1
        group_by_node = label_graph_components(
            node_count, self._open_indices, node_ids[0, previous_row >= 0]
        )
        node_sizes = np.bincount(node_ids[1:][labels >= 0], minlength=node_count).astype(float)
        node_sizes[:open_count] += self._open_sizes
        group_sizes = np.bincount(group_by_node, weights=node_sizes)

        last_row_groups = group_by_node[node_ids[-1, last_row >= 0]]
        open_groups, self._open_indices = np.unique(last_row_groups, return_inverse=True)
        self._closed_moments += _compute_size_moments(np.delete(group_sizes, open_groups))
        self._last_row = last_row
        self._open_sizes = group_sizes[open_groups]

    def close_groups(self) -> None:
        """Close all open groups, because the next strip is not adjacent to the last."""
        self._closed_moments += _compute_size_moments(self._open_sizes)
        self._last_row = None
        self._open_indices = np.empty(0, np.int64)
        self._open_sizes = np.empty(0)

    @property
    def group_count(self) -> int:
        """The number of groups so far."""
        closed_count, _, _ = self._closed_moments
        return int(closed_count + len(self._open_sizes))

    @property
    def effective_sample_size(self) -> float:
        """Kish's (Σn)² / Σn² of the group sizes n: the pixels of a group count as identical."""
        moments = self._closed_moments + _compute_size_moments(self._open_sizes)
        _, pixel_count, squared_size_sum = moments
        return float(pixel_count**2 / max(squared_size_sum, 1))


def _compute_size_moments(sizes: np.ndarray) -> np.ndarray:
    """Return the number of non-empty groups, the sum of `sizes` and the sum of their squares."""
    return np.array([np.count_nonzero(sizes), sizes.sum(), np.square(sizes).sum()])
