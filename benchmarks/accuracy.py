"""Accuracy of Bandfold and the baselines, on a scene and a label raster (0 = unlabelled).

Each repeat samples training pixels with its own seed, and tests on all other labelled pixels.
"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from bandfold import core
from bandfold.core.engine.resources import process_resource_limits
from bandfold.core.io.rasters.files import open_dataset
from bandfold.core.parameters.inputs import RasterSource

from .peers import BASELINES, apply_majority_filter, classify_with_baseline
from .timing import print_header, print_row

_PIXELS_PER_CLASS = 20
_SQUARES_PER_CLASS = 5
_SQUARE_RADIUS_PIXELS = 2


def _sample_pixels(class_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of 20 pixels of the class, or of half of a smaller class."""
    class_indices = np.flatnonzero(class_mask)
    sample_size = min(len(class_indices) // 2, _PIXELS_PER_CLASS)
    training_mask = np.zeros(class_mask.size, bool)
    training_mask[rng.choice(class_indices, sample_size, replace=False)] = True
    return training_mask.reshape(class_mask.shape)


def _sample_squares(class_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of one to five 5 × 5 squares: as many as cover at most half of the class."""
    rows, columns = np.indices(class_mask.shape)
    square_masks = []
    for centre_row, centre_column in rng.permutation(np.argwhere(class_mask))[:_SQUARES_PER_CLASS]:
        distances = np.maximum(abs(rows - centre_row), abs(columns - centre_column))
        square_masks.append(class_mask & (distances <= _SQUARE_RADIUS_PIXELS))
    cumulative_masks = np.logical_or.accumulate(square_masks)
    square_count = np.sum(2 * cumulative_masks.sum(axis=(1, 2)) <= class_mask.sum())
    return cumulative_masks[max(square_count - 1, 0)]


def _sample_fields(class_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of half of the class's 8-connected components, rounded up."""
    field_ids, field_count = ndimage.label(class_mask, ndimage.generate_binary_structure(2, 2))
    training_fields = rng.permutation(field_count)[: field_count - field_count // 2]
    return np.isin(field_ids - 1, training_fields)


SPLITS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "pixels": _sample_pixels,
    "patches": _sample_squares,
    "fields": _sample_fields,
}


def sample_training_labels(split: str, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return the (rows, columns) `labels`, with 0 outside the sample that `SPLITS[split]` takes."""
    rng = np.random.default_rng(seed)
    training_masks = [SPLITS[split](labels == value, rng) for value in np.unique(labels) if value]
    return labels * np.any(training_masks, axis=0).astype(labels.dtype)


def sample_pixels_per_class(
    labels: np.ndarray, pixel_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the (rows, columns) `labels`, with 0 in all but `pixel_count` pixels of each class."""
    training = np.zeros_like(labels)
    for class_value in np.unique(labels[labels > 0]):
        shuffled_indices = rng.permutation(np.flatnonzero(labels == class_value))
        training.flat[shuffled_indices[:pixel_count]] = class_value
    return training


def read_cube(path: str) -> np.ndarray:
    """Return the raster at `path` as (rows, columns, bands), with NaN as NoData."""
    with open_dataset(RasterSource(path=path)) as dataset:
        return np.moveaxis(dataset.read(masked=True).astype(float).filled(np.nan), 0, 2)


def read_labels(path: str) -> np.ndarray:
    """Return the first band of the raster at `path` as integers, with 0 as NoData."""
    return np.nan_to_num(read_cube(path)[..., 0]).astype(np.int32)


def _evaluate_split(
    training: np.ndarray,
    *,
    scene_path: str,
    cube: np.ndarray,
    labels: np.ndarray,
    baseline_names: Sequence[str],
    settings: Mapping[str, Any],
) -> list[float]:
    """Return the values for one `training` raster, in the order of the table's columns."""
    test_mask = (labels > 0) & (training == 0)
    result = core.reduce_and_classify(scene_path, training=training, **settings)
    class_maps = [classify_with_baseline(name, cube, training) for name in baseline_names]
    if class_maps:
        class_maps.append(apply_majority_filter(class_maps[-1]))
    class_maps.append(result["classes"])
    accuracies = [np.mean(class_map[test_mask] == labels[test_mask]) for class_map in class_maps]
    bandfold_accuracy = accuracies[-1]

    # The reported interval is for the whole map; centre it on the estimate for the test pixels.
    estimate = np.nanmean(result["confidence"][test_mask])
    lower_bound = estimate + result["accuracy_low"] - result["accuracy"]
    upper_bound = estimate + result["accuracy_high"] - result["accuracy"]
    is_covered = lower_bound <= bandfold_accuracy <= upper_bound
    return [
        *accuracies,
        estimate,
        abs(estimate - bandfold_accuracy),
        is_covered,
        result["accuracy"],
    ]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("labels")
    parser.add_argument("split", help=f"{', '.join(SPLITS)}, or a raster of training labels")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="seed of the first repeat")
    parser.add_argument("--no-peers", action="store_true", help="skip the baselines")
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    cube = read_cube(arguments.scene)
    cube = cube[..., ~np.isnan(cube).all(axis=(0, 1))]
    labels = read_labels(arguments.labels)
    baseline_names = [] if arguments.no_peers else list(BASELINES)
    if arguments.split in SPLITS:
        seeds = range(arguments.seed, arguments.seed + arguments.repeats)
        training_rasters = [sample_training_labels(arguments.split, labels, seed) for seed in seeds]
    else:
        training_rasters = [read_labels(arguments.split)]

    evaluate_split = partial(
        _evaluate_split,
        scene_path=arguments.scene,
        cube=cube,
        labels=labels,
        baseline_names=baseline_names,
        settings=dict(setting.split("=") for setting in arguments.set),
    )
    with process_resource_limits(), ThreadPoolExecutor(max_workers=2) as pool:
        means = np.mean(list(pool.map(evaluate_split, training_rasters)), axis=0)

    baseline_columns = list(baseline_names)
    if baseline_names:
        baseline_columns.append(f"{baseline_names[-1]} + majority")
    print_header(
        *baseline_columns,
        "Bandfold",
        "Estimate for the test pixels",
        "Mean absolute error",
        "Interval coverage",
        "Reported ACCURACY",
    )
    print_row(*(f"{100 * mean:.1f}" for mean in means))


if __name__ == "__main__":
    main()
