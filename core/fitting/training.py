"""Sampling training pixels, in memory that does not grow with the labelled area."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..engine.footprint import MAX_RUN_COUNT, TrainingFootprint, encode_mask_runs
from ..engine.label_status import LabelExclusionCounter, LabelStatus, format_id_list
from ..engine.labels import CLASS_CONFLICT, UNLABELLED, Labels, create_no_overlap_error
from ..methods.connected_components import label_graph_components
from ..methods.validation.folds import TrainingPixels, assign_folds, rank_within_groups
from ..methods.validation.groups import compute_group_ids
from ..model.legend import Legend
from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.logger import Logger
from .continuous_labels import check_labels_are_categorical

MAX_PIXELS_PER_CLASS = 2000
MAX_TRAINING_PIXEL_COUNT = 20_000

# A candidate array has a row for each pixel: (class index, priority, group id, row, column).
_CLASS_COLUMN = 0
_PRIORITY_COLUMN = 1
_CANDIDATE_COLUMN_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """The sampled training pixels, and the labels that they were sampled from."""

    legend: Legend  # of the classes that have pixels
    training_pixels: TrainingPixels
    labelled_pixel_counts: np.ndarray  # (classes,) before subsampling
    empty_class_names: list[str]  # the classes without a valid labelled pixel
    footprint: TrainingFootprint  # all labelled pixels; the sampled ones above MAX_RUN_COUNT runs
    source_labels: Labels | None  # None if a spectral library is the only training data

    @property
    def has_vector_features(self) -> bool:
        """Whether the labels come from a vector layer."""
        return bool(self.source_labels and self.source_labels.features)

    def format_feature_ids(self, position: np.ndarray) -> str:
        """Return the ids of the vector features in the training region that contains `position`.

        `position` is the (row, column) of a sampled pixel. Raster labels give an empty string.
        """
        labels = self.source_labels
        if not (labels and labels.features):
            return ""
        pixels = self.training_pixels
        pixel_index = np.flatnonzero((pixels.positions == position).all(axis=1))[0]
        class_value = self.legend.values[pixels.labels[pixel_index]]
        class_index = labels.legend.values.index(class_value)
        group_positions = pixels.positions[pixels.group_ids == pixels.group_ids[pixel_index]]
        descriptions = []
        for layer_name, features in (("", labels.features), *labels.additional_features):
            feature_ids = features.find_ids_at(group_positions, class_index)
            if not feature_ids:
                continue
            description = format_id_list(feature_ids)
            if layer_name:
                description += f" in {layer_name}"
            descriptions.append(description)
        return " and ".join(descriptions)


def sample_training_pixels(
    labels: Labels,
    read_valid_mask: Callable[[PixelWindow, np.ndarray, Runtime], np.ndarray],
    seed: int,
    runtime: Runtime,
) -> TrainingSet:
    """Return up to `MAX_PIXELS_PER_CLASS` pixels per class, round-robin over its training regions.

    The limit is lowered until the total is at most `MAX_TRAINING_PIXEL_COUNT`.
    `read_valid_mask(window, is_labelled, runtime)` returns which labelled pixels have data.
    """
    rng = np.random.default_rng(seed)
    pixel_counts = np.zeros(len(labels.legend), np.int64)
    exclusion_counter = LabelExclusionCounter(labels.features, "training")
    additional_counters = {
        layer_name: LabelExclusionCounter(features, "training")
        for layer_name, features in labels.additional_features
    }
    runs = np.empty((0, 3), np.int64)
    candidates = np.empty((0, _CANDIDATE_COLUMN_COUNT))
    grouper = _StripGrouper()
    strips = labels.region.split_into_strips()
    for index, class_indices in enumerate(runtime.map(labels.read_window, strips)):
        strip = strips[index]
        if not strip.is_directly_below(strips[index - 1]):
            grouper.clear_previous_row()
        if (class_indices == UNLABELLED).all():
            grouper.clear_previous_row()
            continue
        statuses = (class_indices == CLASS_CONFLICT) * np.int8(LabelStatus.CLASS_CONFLICT)
        statuses[~read_valid_mask(strip, class_indices != UNLABELLED, runtime)] = (
            LabelStatus.NO_DATA
        )
        for counter in (exclusion_counter, *additional_counters.values()):
            counter.add_window(strip, statuses, class_indices != UNLABELLED)
        class_indices[statuses == LabelStatus.NO_DATA] = UNLABELLED
        if len(runs) <= MAX_RUN_COUNT:
            runs = np.vstack([runs, encode_mask_runs(strip, class_indices >= 0)])
        pixel_counts += np.bincount(class_indices[class_indices >= 0], minlength=len(pixel_counts))
        group_ids = grouper.label_strip(class_indices)
        candidates = np.vstack([candidates, _sample_strip(strip, class_indices, group_ids, rng)])
        candidates = _limit_per_class(candidates, MAX_PIXELS_PER_CLASS)

    present_classes = np.flatnonzero(pixel_counts)
    legend = labels.legend.select_classes(present_classes)
    empty_class_names = [
        name for name, count in zip(labels.legend.names, pixel_counts, strict=True) if not count
    ]
    for layer_name, counter in additional_counters.items():
        for message in counter.format_feature_messages():
            runtime.logger.warn(f"In {layer_name}: {message}")
    _report_exclusions(legend, empty_class_names, exclusion_counter, runtime.logger)

    candidates = _limit_per_class(candidates, _compute_class_limit(pixel_counts))
    class_indices, _, group_ids, rows, columns = candidates.astype(np.int64).T
    training_pixels = assign_folds(
        np.searchsorted(present_classes, class_indices),
        grouper.merge_group_ids(group_ids),
        np.column_stack([rows, columns]),
        np.random.default_rng(seed),
    )
    check_labels_are_categorical(
        legend, training_pixels, pixel_counts[present_classes], runtime.logger
    )
    if len(runs) <= MAX_RUN_COUNT:
        footprint = TrainingFootprint(runs=runs)
    else:
        footprint = TrainingFootprint.from_positions(training_pixels.positions)
    return TrainingSet(
        legend=legend,
        training_pixels=training_pixels,
        labelled_pixel_counts=pixel_counts[present_classes],
        empty_class_names=empty_class_names,
        footprint=footprint,
        source_labels=labels,
    )


def require_two_classes(legend: Legend) -> None:
    """Raise `BandfoldError` if the training data has a single class."""
    if len(legend) < 2:
        raise BandfoldError(
            f"The training data has only one class in the scene ({legend.names[0]}); digitise at "
            "least two, or leave it out to get clusters."
        )


class _StripGrouper:
    """Connected-component labelling of a class raster that is read in horizontal strips."""

    def __init__(self) -> None:
        self._previous_row: tuple[np.ndarray, np.ndarray] | None = None  # classes and group ids
        self._next_group_id = 0
        self._equivalent_ids = [np.empty((2, 0), np.int64)]  # pairs that meet at a strip boundary

    def clear_previous_row(self) -> None:
        """Treat the next strip as not adjacent to the previous one."""
        self._previous_row = None

    def label_strip(self, class_indices: np.ndarray) -> np.ndarray:
        """Return provisional group ids for the next strip's (rows, columns) `class_indices`."""
        if self._previous_row is None:
            group_ids = compute_group_ids(class_indices) + self._next_group_id
            self._next_group_id = int(group_ids.max()) + 1
        else:
            previous_classes, previous_ids = self._previous_row
            group_ids = (
                compute_group_ids(np.vstack([previous_classes, class_indices]))
                + self._next_group_id
            )
            self._next_group_id = int(group_ids.max()) + 1
            id_pairs = np.array([previous_ids, group_ids[0]])[:, previous_classes >= 0]
            self._equivalent_ids.append(np.unique(id_pairs, axis=1))
            group_ids = group_ids[1:]
        self._previous_row = (class_indices[-1], group_ids[-1])
        return group_ids

    def merge_group_ids(self, group_ids: np.ndarray) -> np.ndarray:
        """Return the final ids for the provisional `group_ids`, (n,), merged across strips."""
        id_pairs = np.hstack(self._equivalent_ids)
        unique_ids = np.unique(np.concatenate([group_ids, id_pairs.ravel()]))
        components = label_graph_components(len(unique_ids), *np.searchsorted(unique_ids, id_pairs))
        merged_ids = components[np.searchsorted(unique_ids, group_ids)]
        # Number by first occurrence, so that the ids do not depend on the strip boundaries.
        _, first_indices, inverse = np.unique(merged_ids, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first_indices))[inverse]


def _sample_strip(
    strip: PixelWindow, class_indices: np.ndarray, group_ids: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the candidate array of `strip`. A pixel's priority is its random rank in its group."""
    rows, columns = np.nonzero(class_indices >= 0)
    pixel_classes = class_indices[rows, columns]
    pixel_groups = group_ids[rows, columns]
    random_keys = rng.random(len(rows))
    # Most pixels of a very large group cannot be selected; dropping them first avoids sorting them.
    _, group_indices, group_sizes = np.unique(pixel_groups, return_inverse=True, return_counts=True)
    is_candidate = random_keys * group_sizes[group_indices] < 2 * MAX_PIXELS_PER_CLASS
    ranks = rank_within_groups(pixel_groups[is_candidate], random_keys[is_candidate])
    priorities = ranks + rng.random(is_candidate.sum())
    return np.column_stack(
        [
            pixel_classes[is_candidate],
            priorities,
            pixel_groups[is_candidate],
            rows[is_candidate] + strip.top,
            columns[is_candidate] + strip.left,
        ]
    )


def _limit_per_class(candidates: np.ndarray, max_count: int) -> np.ndarray:
    """Return the `max_count` candidates of each class with the lowest priority values."""
    ranks = rank_within_groups(candidates[:, _CLASS_COLUMN], candidates[:, _PRIORITY_COLUMN])
    return candidates[ranks < max_count]


def _compute_class_limit(pixel_counts: np.ndarray) -> int:
    """Return the largest limit per class whose total is at most `MAX_TRAINING_PIXEL_COUNT`."""
    limits = np.arange(MAX_PIXELS_PER_CLASS + 1)
    totals = np.minimum(pixel_counts[:, None], limits).sum(axis=0)
    return int(limits[totals <= MAX_TRAINING_PIXEL_COUNT].max())


def _report_exclusions(
    legend: Legend, empty_class_names: list[str], counter: LabelExclusionCounter, logger: Logger
) -> None:
    """Warn about excluded labels, and raise `BandfoldError` if `legend` has no class left."""
    for message in counter.format_messages():
        logger.warn(message)
    if not legend:
        if not counter.pixel_counts[LabelStatus.CLASS_CONFLICT]:
            raise create_no_overlap_error("training")
        raise BandfoldError(
            "Every training pixel is claimed by two classes or more; remove the overlaps."
        )
    if empty_class_names:
        logger.warn(
            "Not mapped, because their training data lies outside the scene, over no-data or "
            f"under another class: {', '.join(empty_class_names)}."
        )
