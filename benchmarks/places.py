"""Active learning against random sampling, with a label raster (0 = unlabelled) as the oracle.

Both start from two pixels of each class, and add 16 pixels in each of four rounds.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.features import shapes

from bandfold import core
from bandfold.core.parameters.inputs import VectorFeatures

from .accuracy import read_labels, sample_pixels_per_class
from .timing import print_header, print_row

_INITIAL_PIXELS_PER_CLASS = 2
_ROUND_COUNT = 4
_BATCH_SIZE = 16


def _query_pixels(
    scene_path: str, training: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns that Bandfold suggests, among the pixels with `labels`."""
    with rasterio.open(scene_path) as dataset, tempfile.TemporaryDirectory() as directory:
        labelled_mask = (labels > 0).astype(np.uint8)
        polygons = shapes(labelled_mask, mask=labelled_mask, transform=dataset.transform)
        # The API accepts VectorFeatures, but its annotation lists only the public types.
        candidate_area: Any = VectorFeatures(geometries=[geometry for geometry, _ in polygons])
        points_path = Path(directory, "places.gpkg")
        core.reduce_and_classify(
            scene_path,
            training=training,
            places=points_path,
            count=_BATCH_SIZE,
            reachable=candidate_area,
        )
        _, _, wkb_geometries, _ = pyogrio.raw.read(points_path)
        coordinates = shapely.get_coordinates(shapely.from_wkb(wkb_geometries))
        columns, rows = np.array(~dataset.transform * tuple(coordinates.T), int)
        return rows, columns


def _simulate_labelling(
    scene_path: str, labels: np.ndarray, seed: int, *, use_active_learning: bool
) -> tuple[float, float]:
    """Return the final map's overall accuracy and its mean confidence, on the test pixels."""
    rng = np.random.default_rng(seed)
    training = sample_pixels_per_class(labels, _INITIAL_PIXELS_PER_CLASS, rng)
    for _ in range(_ROUND_COUNT):
        candidates = rng.permutation(np.argwhere((labels > 0) & (training == 0)))
        if use_active_learning:
            rows, columns = _query_pixels(scene_path, training, labels)
        else:
            rows, columns = candidates[:_BATCH_SIZE].T
        training[rows, columns] = labels[rows, columns]
    result = core.reduce_and_classify(scene_path, training=training)
    test_mask = (labels > 0) & (training == 0) & (result["classes"] > 0)
    accuracy = np.mean((result["classes"] == labels)[test_mask])
    return accuracy, result["confidence"][test_mask].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("labels")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="seed of the first repeat")
    arguments = parser.parse_args()
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    labels = read_labels(arguments.labels)
    seeds = range(arguments.seed, arguments.seed + arguments.repeats)
    means: list[float] = []
    for use_active_learning in (False, True):
        scores = [
            _simulate_labelling(
                arguments.scene, labels, seed, use_active_learning=use_active_learning
            )
            for seed in seeds
        ]
        means.extend(np.mean(scores, axis=0))
    class_count = len(np.unique(labels[labels > 0]))
    label_count = _INITIAL_PIXELS_PER_CLASS * class_count + _ROUND_COUNT * _BATCH_SIZE
    print_header("Labels", "Random", "Its estimate", "Active learning", "Its estimate")
    print_row(label_count, *(f"{100 * mean:.1f}" for mean in means))


if __name__ == "__main__":
    main()
