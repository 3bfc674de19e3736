"""The Processing algorithm `bandfold:reduceandclassify`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.classification.parameters import REDUCE_AND_CLASSIFY
from .base import BandfoldAlgorithm, ToolboxGroup
from .classify import CLASSIFICATION_TAGS


class ReduceAndClassify(BandfoldAlgorithm):
    """Dimensionality reduction followed by classification."""

    spec = REDUCE_AND_CLASSIFY
    toolbox_group = ToolboxGroup.MAP
    title = "Reduce and classify"
    search_tags = (
        "hyperspectral",
        *CLASSIFICATION_TAGS,
        "dimensionality reduction",
        "kernel pca",
        "mnf",
        "ica",
        "leveling",
        "hausdorff",
    )
    help_text = """
        Computes a classified map and a compact feature raster from a hyperspectral scene. Start
        here: select the scene and your training samples, and keep the other defaults.

        Digitise at least three polygons for each class, in different parts of the scene. Bandfold
        estimates the map's overall accuracy with spatial cross-validation, which holds out whole
        polygons. Without training data, it runs an unsupervised classification (k-means).

        Bands are compared by their spatial structure, reduced to a few low-noise features, and
        classified together with each pixel's spatial context where that improves accuracy. With the
        defaults, the band distance and the embedding have little effect; Compare methods measures
        them on your scene.

        Confidence is low where the class is uncertain, or where a pixel differs from all training
        samples. Save the Model output to classify other scenes from the same sensor.
    """
    primary_inputs = ("training",)
    basic_options = ("distance", "embedding", "classifier", "dimensions")

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.classification.reduce_and_classify import run_task

        return run_task
