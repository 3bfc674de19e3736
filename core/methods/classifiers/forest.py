"""A random forest: scikit-learn fits it, and a SIMD kernel predicts blocks of pixels.

The kernel traverses the trees with groups of pixels, because adjacent pixels mostly take the same
branches. A group is a uint64: a node index in the upper 32 bits, and in the lower 32 a mask of the
lanes (the pixels of the block) that are at this node.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from ...kernels.simd import (
    LANE_COUNT,
    allocate_aligned_zeros,
    broadcast_masked,
    compute_greater_bitmask,
    copy_lanes_to_rows,
    copy_rows_to_lanes,
    jit_kernel,
    load_vector,
    store_vector,
)
from ...model.step import declare_array
from ...parameters.common import SeedParameters
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels
from .base import (
    ClassifierStep,
    FeatureView,
    FittedClassifier,
    compute_decisions,
    fit_with_grid_search,
)

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

_TREE_COUNT = 100
_MAX_TREE_COUNT = 10 * _TREE_COUNT  # in a model file
_LANE_MASK_BITS = np.uint64(32)

# The columns of `RandomForest.nodes`.
_FEATURE_COLUMN = 0
_LEFT_CHILD_COLUMN = 1
_RIGHT_CHILD_COLUMN = 2
_NODE_COLUMN_COUNT = 3


@jit_kernel
def _descend_one_level(
    block: Any, nodes: Any, thresholds: Any, groups: Any, next_groups: Any, leaf_groups: Any
) -> Any:
    """Split `groups` into `next_groups`, or copy them to `leaf_groups`; return both counts.

    Branches would be mispredicted half of the time. So every entry is written unconditionally,
    and a count advances only if the entry is valid.
    """
    next_count = np.uint64(0)
    leaf_count = np.uint64(0)
    for group in groups:
        node = np.uint32(group >> _LANE_MASK_BITS)
        lane_mask = np.uint32(group)
        feature_values = load_vector(block, (nodes[node, _FEATURE_COLUMN], 0))
        greater_mask = np.uint64(compute_greater_bitmask(feature_values, thresholds[node]))
        left_child = np.uint64(nodes[node, _LEFT_CHILD_COLUMN])
        right_child = np.uint64(nodes[node, _RIGHT_CHILD_COLUMN])
        is_internal = np.uint64(left_child != node)
        leaf_groups[leaf_count] = group
        leaf_count += np.uint64(1) - is_internal
        active_mask = np.uint64(lane_mask) * is_internal
        left_mask = active_mask & ~greater_mask
        next_groups[next_count] = left_child << _LANE_MASK_BITS | left_mask
        next_count += np.uint64(left_mask != 0)
        right_mask = active_mask & greater_mask
        next_groups[next_count] = right_child << _LANE_MASK_BITS | right_mask
        next_count += np.uint64(right_mask != 0)
    return np.int64(next_count), np.int64(leaf_count)


@jit_kernel
def _sum_tree_votes(
    pixels: Any,
    root_indices: Any,
    nodes: Any,
    thresholds: Any,
    leaf_arrays: Any,
    lane_buffers: Any,
    vote_sums: Any,
) -> None:
    """Fill the (pixels, classes) `vote_sums` with the leaf probabilities, summed over the trees."""
    leaf_offsets, leaf_labels, leaf_probabilities = leaf_arrays
    block, block_votes = lane_buffers
    # The groups of one tree never share a pixel, which bounds their number.
    group_buffers = np.empty((3, len(root_indices) * LANE_COUNT + 1), np.uint64)
    groups = group_buffers[0]
    next_groups = group_buffers[1]
    leaf_groups = group_buffers[2]
    for block_start in range(0, len(pixels), LANE_COUNT):
        copy_rows_to_lanes(pixels, block_start, block)
        for tree, root in enumerate(root_indices):
            groups[tree] = np.uint64(root) << _LANE_MASK_BITS | np.uint64(2**LANE_COUNT - 1)
        group_count = len(root_indices)
        leaf_count = 0
        while group_count:
            free_leaf_groups = leaf_groups[leaf_count:]
            group_count, new_leaf_count = _descend_one_level(
                block, nodes, thresholds, groups[:group_count], next_groups, free_leaf_groups
            )
            leaf_count += new_leaf_count
            consumed_groups = groups
            groups = next_groups
            next_groups = consumed_groups
        block_votes[:] = 0
        for group in leaf_groups[:leaf_count]:
            leaf = np.uint32(group >> _LANE_MASK_BITS)
            for entry in range(leaf_offsets[leaf], leaf_offsets[leaf + np.uint32(1)]):
                vote_index = (leaf_labels[entry], 0)
                votes = broadcast_masked(np.uint32(group), leaf_probabilities[entry])
                store_vector(block_votes, vote_index, load_vector(block_votes, vote_index) + votes)
        copy_lanes_to_rows(block_votes, block_start, vote_sums)


@dataclass(frozen=True, eq=False)
class RandomForest(ClassifierStep):
    """The nodes of all trees in flat arrays. The scores equal scikit-learn's `predict_proba`."""

    feature_count: int
    root_indices: Annotated[np.ndarray, declare_array("trees", "uint32")]
    # The feature index, the left child and the right child. A leaf is both of its own children.
    nodes: Annotated[np.ndarray, declare_array("nodes node_columns", "uint32")]
    thresholds: Annotated[np.ndarray, declare_array("nodes")]
    # The (nodes, classes) leaf probabilities in CSR format: `indptr`, `indices` and `data`.
    leaf_offsets: Annotated[np.ndarray, declare_array("offsets", "uint32")]
    leaf_labels: Annotated[np.ndarray, declare_array("entries", "uint32")]
    leaf_probabilities: Annotated[np.ndarray, declare_array("entries")]

    def check_fields(self) -> None:
        if LANE_COUNT != _LANE_MASK_BITS:
            raise ValueError(
                f"A group's mask must hold a bit for each lane, but it has {_LANE_MASK_BITS} bits "
                f"and LANE_COUNT is {LANE_COUNT}."
            )
        self._check_trees()
        self._check_leaves()
        self.check_multiple_classes()

    def _check_trees(self) -> None:
        node_count, column_count = self.nodes.shape
        if column_count != _NODE_COLUMN_COUNT:
            raise ValueError(f"nodes must have {_NODE_COLUMN_COUNT} columns, got {column_count}.")
        node_indices = np.arange(node_count)[:, None]
        children = self.nodes[:, _LEFT_CHILD_COLUMN:]
        # Children come after their parent, so that every traversal terminates.
        is_internal = (children > node_indices).all(axis=1)
        is_leaf = (children == node_indices).all(axis=1)
        is_valid = is_internal | is_leaf
        if not is_valid.all():
            invalid_index = is_valid.argmin()
            raise ValueError(
                f"The children of a tree node must follow it, but node {invalid_index} has "
                f"the children {children[invalid_index]}."
            )
        max_node_index = max(children.max(), self.root_indices.max())
        if max_node_index >= node_count:
            raise ValueError(f"Node indices must be below {node_count}, got {max_node_index}.")
        max_feature_index = self.nodes[:, _FEATURE_COLUMN].max()
        if max_feature_index >= self.feature_count:
            raise ValueError(
                f"Feature indices must be below feature_count={self.feature_count}, "
                f"got {max_feature_index}."
            )
        if len(self.root_indices) > _MAX_TREE_COUNT:
            raise ValueError(
                f"root_indices must have at most {_MAX_TREE_COUNT} entries, "
                f"got {len(self.root_indices)}."
            )

    def _check_leaves(self) -> None:
        offset_count = len(self.nodes) + 1
        if len(self.leaf_offsets) != offset_count:
            raise ValueError(
                f"leaf_offsets must have {offset_count} entries, got {len(self.leaf_offsets)}."
            )
        is_sorted = (self.leaf_offsets[1:] >= self.leaf_offsets[:-1]).all()
        if not is_sorted or self.leaf_offsets[-1] > len(self.leaf_labels):
            raise ValueError(
                f"leaf_offsets must be sorted and at most {len(self.leaf_labels)}, "
                f"got {self.leaf_offsets}."
            )
        if self.leaf_labels.max() >= self.class_count:
            raise ValueError(
                f"leaf_labels must be below class_count={self.class_count}, "
                f"got {self.leaf_labels.max()}."
            )

    @property
    def input_count(self) -> int:
        return self.feature_count

    @classmethod
    def from_sklearn(cls, forest: RandomForestClassifier) -> RandomForest:
        """Return the step that predicts as the fitted `forest` does."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        tree_offsets = np.cumsum([0] + [tree.node_count for tree in trees])
        root_indices = tree_offsets[:-1]
        node_tables = []
        entry_nodes = []
        entry_labels = []
        entry_probabilities = []
        for root_index, tree in zip(root_indices, trees, strict=True):
            is_leaf = tree.children_left < 0
            node_indices = np.arange(tree.node_count)
            left_children = root_index + np.where(is_leaf, node_indices, tree.children_left)
            right_children = root_index + np.where(is_leaf, node_indices, tree.children_right)
            feature_indices = np.maximum(tree.feature, 0)  # negative at a leaf
            node_tables.append(np.column_stack([feature_indices, left_children, right_children]))

            class_weights = tree.value[:, 0]
            leaves, labels = np.nonzero(class_weights * is_leaf[:, None])
            leaf_weights = class_weights.sum(axis=1)[leaves]
            entry_nodes.append(root_index + leaves)
            entry_labels.append(labels)
            entry_probabilities.append(class_weights[leaves, labels] / leaf_weights)
        node_count = tree_offsets[-1]
        return cls(
            class_count=forest.n_classes_,
            feature_count=forest.n_features_in_,
            root_indices=root_indices,
            nodes=np.vstack(node_tables),
            thresholds=_round_down_to_float32(np.concatenate([tree.threshold for tree in trees])),
            leaf_offsets=np.searchsorted(np.concatenate(entry_nodes), np.arange(node_count + 1)),
            leaf_labels=np.concatenate(entry_labels),
            leaf_probabilities=np.concatenate(entry_probabilities),
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[1] != self.feature_count:
            raise ValueError(
                f"pixels must have {self.feature_count} features, got {pixels.shape[1]}."
            )
        vote_sums = np.empty((len(pixels), self.class_count), np.float32)
        lane_buffers = (
            allocate_aligned_zeros((self.feature_count, LANE_COUNT), np.float32),
            allocate_aligned_zeros((self.class_count, LANE_COUNT), np.float32),
        )
        leaf_arrays = (self.leaf_offsets, self.leaf_labels, self.leaf_probabilities)
        _sum_tree_votes(
            np.require(pixels, np.float32, ["C", "W"]),
            self.root_indices,
            self.nodes,
            self.thresholds,
            leaf_arrays,
            lane_buffers,
            vote_sums,
        )
        return compute_decisions(vote_sums / len(self.root_indices))


def _round_down_to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Round down, so that every float32 value takes the same branch as with float64 thresholds."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: SeedParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return a forest of 100 trees on the best of `views`; see `fit_with_grid_search`."""
    from sklearn.ensemble import RandomForestClassifier

    def fit_step(features: np.ndarray, subset: TrainingPixels, _: None) -> ClassifierStep:
        forest = RandomForestClassifier(n_estimators=_TREE_COUNT, random_state=parameters.seed)
        # Pixels of rare classes are repeated: the bootstrap of older scikit-learn ignores weights.
        repeat_counts = np.rint(subset.sample_weights).astype(int)
        rows = np.repeat(np.arange(len(features)), repeat_counts)
        return RandomForest.from_sklearn(forest.fit(features[rows], subset.labels[rows]))

    grid = [None]  # no hyperparameters
    return fit_with_grid_search(
        fit_step, grid, views, training_pixels, validate=validate, runtime=runtime
    )
