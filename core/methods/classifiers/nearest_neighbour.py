"""The nearest-neighbour classifier, and k-means, which predicts by the nearest cluster centre."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ...kernels.pairwise import find_nearest_centres
from ...model.columns import MARGIN_COLUMN
from ...model.step import declare_array
from ...parameters.common import SeedParameters
from ...runtime.execution import Runtime
from ..validation.folds import TrainingPixels
from .base import (
    ClassifierStep,
    FeatureView,
    FittedClassifier,
    compute_distance_decisions,
    fit_with_grid_search,
)

_KMEANS_INITIALISATION_COUNT = 3


@dataclass(frozen=True, eq=False)
class NearestNeighbour(ClassifierStep):
    """A 1-NN classifier: the distance to a class is the Euclidean distance to its nearest point."""

    points: Annotated[np.ndarray, declare_array("points inputs")]
    labels: Annotated[np.ndarray, declare_array("points", "int32")]

    def check_fields(self) -> None:
        distinct_labels = np.unique(self.labels)
        if not np.array_equal(distinct_labels, np.arange(self.class_count)):
            raise ValueError(
                f"labels must take exactly the values 0 to {self.class_count - 1}, "
                f"got {distinct_labels}."
            )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self.class_count == 1:
            output = np.zeros((len(pixels), self.output_count), np.float32)
            output[:, MARGIN_COLUMN] = 1
            return output
        return compute_distance_decisions(np.sqrt(self._compute_squared_class_distances(pixels)))

    def _compute_squared_class_distances(self, pixels: np.ndarray) -> np.ndarray:
        pixels = np.ascontiguousarray(pixels)
        columns = []
        for label in range(self.class_count):
            _, squared_distances = find_nearest_centres(pixels, self.points[self.labels == label])
            columns.append(squared_distances)
        return np.hstack(columns)


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: SeedParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return the 1-NN classifier on the best of `views`; see `fit_with_grid_search`."""

    def fit_step(features: np.ndarray, subset: TrainingPixels, _: None) -> ClassifierStep:
        return NearestNeighbour(
            class_count=subset.class_count, points=features, labels=subset.labels
        )

    grid = [None]  # no hyperparameters
    return fit_with_grid_search(
        fit_step, grid, views, training_pixels, validate=validate, runtime=runtime
    )


def fit_kmeans(features: np.ndarray, max_cluster_count: int, seed: int) -> NearestNeighbour:
    """Return the k-means clusters of (pixels, d) `features` as classes, the largest first."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    cluster_count = min(max_cluster_count, len(np.unique(features, axis=0)))
    kmeans = KMeans(cluster_count, n_init=_KMEANS_INITIALISATION_COUNT, random_state=seed)
    # The order of a multithreaded sum varies, and the centres would vary with it.
    with threadpool_limits(limits=1, user_api="openmp"):
        kmeans.fit(features.astype(float))
    cluster_sizes = np.bincount(kmeans.labels_, minlength=cluster_count)
    size_order = np.argsort(-cluster_sizes, kind="stable")
    return NearestNeighbour(
        class_count=cluster_count,
        points=kmeans.cluster_centers_[size_order],
        labels=np.arange(cluster_count),
    )
