"""Training pixels and their cross-validation folds.

Neighbouring pixels are strongly correlated, so a random split is optimistically biased. Model
selection and the reported accuracy therefore use spatial cross-validation, whose folds keep each
group whole. A group is a training region: a connected set of pixels with the same label.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ...kernels.pairwise import find_nearest_centres

FOLD_COUNT = 5
NO_FOLD = -1  # of a pixel that is never held out
NO_POSITION = -1  # the row and column of a library spectrum
_MIN_CLASS_WEIGHT_FRACTION = 0.1  # of the mean class size: the minimum total weight of a class


def rank_within_groups(group_ids: np.ndarray, sort_keys: np.ndarray) -> np.ndarray:
    """Return each item's rank by `sort_keys`, from 0, among those with equal `group_ids`."""
    order = np.lexsort((sort_keys, group_ids))
    sorted_ids = group_ids[order]
    ranks = np.empty(len(group_ids), np.intp)
    ranks[order] = np.arange(len(group_ids)) - np.searchsorted(sorted_ids, sorted_ids)
    return ranks


@dataclass(frozen=True)
class TrainingPixels:
    """The labels, groups and folds of the training pixels. Every field has one entry per pixel."""

    labels: np.ndarray  # 0 to class_count - 1
    group_ids: np.ndarray
    positions: np.ndarray  # (pixels, 2): row and column
    group_folds: np.ndarray  # of spatial cross-validation
    random_folds: np.ndarray  # stratified by class, regardless of groups
    multi_group_mask: np.ndarray  # whether the pixel's class has two groups or more
    # Ascending order is round-robin over the classes, and within a class over its groups.
    sampling_priority: np.ndarray

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return int(self.labels.max()) + 1

    @property
    def group_counts(self) -> np.ndarray:
        """The number of groups in each class."""
        group_labels, _ = np.unique([self.labels, self.group_ids], axis=1)
        return np.bincount(group_labels)

    @property
    def in_scene_mask(self) -> np.ndarray:
        """True for pixels of the scene, and false for library spectra."""
        return self.positions[:, 0] != NO_POSITION

    @property
    def evaluation_mask(self) -> np.ndarray:
        """The pixels that are scored. Split groups count only if no class has several groups."""
        if self.multi_group_mask.any():
            return self.multi_group_mask
        return self.group_folds != NO_FOLD

    @property
    def can_cross_validate(self) -> bool:
        """Whether most classes have pixels to hold out, which takes two pixels or spectra."""
        held_out_class_count = len(np.unique(self.labels[self.group_folds != NO_FOLD]))
        return 2 * held_out_class_count > self.class_count

    @property
    def sample_weights(self) -> np.ndarray:
        """The weights for fitting: 1, or more in a class below a tenth of the mean class size."""
        class_sizes = np.bincount(self.labels)
        min_class_weight = _MIN_CLASS_WEIGHT_FRACTION * class_sizes.mean()
        return np.maximum(min_class_weight / class_sizes[self.labels], 1)

    def select_pixels(self, selection: np.ndarray) -> TrainingPixels:
        """Return the pixels in `selection`, which is a mask or an array of indices."""
        arrays = {field.name: getattr(self, field.name)[selection] for field in fields(self)}
        return TrainingPixels(**arrays)

    def select_stratified_indices(self, max_count: int) -> np.ndarray:
        """Return up to `max_count` sorted pixel indices, balanced over classes and their groups.

        A `max_count` below the number of classes is raised to it.
        """
        order = np.argsort(self.sampling_priority, kind="stable")
        return np.sort(order[: max(max_count, self.class_count)])

    def compute_subset_size(self, min_size: int, max_size: int) -> int:
        """Return the size of a representative subset: 1.25 pixels per group, within the bounds."""
        group_count = len(np.unique(self.group_ids))
        return min(max(group_count * 5 // 4, min_size), max_size)

    def compute_accuracy(self, predicted_labels: np.ndarray) -> float:
        """Return the accuracy of (pixels,) `predicted_labels` in `evaluation_mask`; 0 if empty."""
        mask = self.evaluation_mask
        if not mask.any():
            return 0.0
        return float(np.mean(predicted_labels[mask] == self.labels[mask]))

    def compute_held_out_distance(self) -> float:
        """Return the median distance in pixels from a held-out pixel to the other folds."""
        squared_distances = np.full(len(self.labels), np.inf)
        for held_out_mask in create_held_out_masks(self.group_folds):
            training_positions = self.positions[~held_out_mask & self.in_scene_mask]
            if len(training_positions):
                _, nearest_squared_distances = find_nearest_centres(
                    self.positions[held_out_mask], training_positions
                )
                squared_distances[held_out_mask] = nearest_squared_distances[:, 0]
        mask = self.evaluation_mask & self.in_scene_mask
        if not mask.any():
            return np.inf
        return float(np.sqrt(np.median(squared_distances[mask])))


def create_held_out_masks(folds: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each distinct value of the (pixels,) `folds`, except `NO_FOLD`."""
    return [folds == fold for fold in np.unique(folds[folds != NO_FOLD])]


def split_class_into_groups(group_ids: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the `group_ids` of one class's pixels, renumbered from 0.

    A single group is split into two halves along the longer axis of its (pixels, 2) `positions`.
    """
    _, group_indices = np.unique(group_ids, return_inverse=True)
    if group_indices.any():
        return group_indices
    longer_axis = np.ptp(positions, axis=0).argmax()
    ranks = rank_within_groups(group_indices, positions[:, longer_axis])
    return 2 * ranks // len(ranks)


def assign_folds(
    labels: np.ndarray, group_ids: np.ndarray, positions: np.ndarray, rng: np.random.Generator
) -> TrainingPixels:
    """Return the training pixels with their spatial and random folds.

    `labels` and `group_ids` are (pixels,), and `positions` is (pixels, 2). The spatial folds
    resemble scikit-learn's `StratifiedGroupKFold`. A class of one pixel is never held out.
    """
    group_folds = np.full(len(labels), NO_FOLD)
    multi_group_mask = np.zeros(len(labels), bool)
    total_fold_sizes = np.zeros(FOLD_COUNT)
    for label in np.unique(labels):
        class_rows = np.flatnonzero(labels == label)
        if len(class_rows) == 1:
            continue
        multi_group_mask[class_rows] = np.ptp(group_ids[class_rows]) > 0
        group_indices = split_class_into_groups(group_ids[class_rows], positions[class_rows])
        fold_by_group = _assign_groups_to_folds(np.bincount(group_indices), total_fold_sizes, rng)
        group_folds[class_rows] = fold_by_group[group_indices]

    random_keys = rng.random(len(labels))
    random_folds = (rank_within_groups(labels, random_keys) + labels) % FOLD_COUNT
    # The keys are below 1, so adding them to a rank only breaks ties.
    priority_in_class = rank_within_groups(group_ids, random_keys) + random_keys
    sampling_priority = rank_within_groups(labels, priority_in_class) + random_keys
    return TrainingPixels(
        labels=labels,
        group_ids=group_ids,
        positions=positions,
        group_folds=group_folds,
        random_folds=np.where(group_folds == NO_FOLD, group_folds, random_folds),
        multi_group_mask=multi_group_mask,
        sampling_priority=sampling_priority,
    )


def _assign_groups_to_folds(
    group_sizes: np.ndarray, total_fold_sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the fold of each group of one class, and add the groups to `total_fold_sizes`.

    From the largest down, each goes to the fold with the fewest pixels of this class, and among
    those to the one with the fewest in total.
    """
    class_fold_sizes = np.zeros(FOLD_COUNT)
    fold_by_group = np.empty(len(group_sizes), np.intp)
    tie_breakers = rng.random(len(group_sizes))
    for group_index in np.lexsort((tie_breakers, -group_sizes)):
        fold = np.lexsort((total_fold_sizes, class_fold_sizes))[0]
        fold_by_group[group_index] = fold
        class_fold_sizes[fold] += group_sizes[group_index]
        total_fold_sizes[fold] += group_sizes[group_index]
    return fold_by_group
