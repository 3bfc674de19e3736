"""The Processing algorithm `bandfold:classify`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.classification.parameters import CLASSIFY
from .base import BandfoldAlgorithm, ToolboxGroup
from .parameters import ParameterText

CLASSIFICATION_TAGS = (
    "supervised classification",
    "unsupervised classification",
    "k-means",
    "clustering",
    "svm",
    "support vector machine",
    "random forest",
    "nearest neighbour",
    "maximum likelihood",
    "spectral angle mapper",
    "sam",
    "spectral library",
    "roi",
    "active learning",
    "land cover",
)


class Classify(BandfoldAlgorithm):
    """Supervised or unsupervised classification of a scene or a feature raster."""

    spec = CLASSIFY
    toolbox_group = ToolboxGroup.MAP
    title = "Classify"
    search_tags = (
        "multispectral",
        *CLASSIFICATION_TAGS,
    )
    help_text = """
        Computes a classified map from a feature raster, or from a scene's original bands. Use it
        after Dimensionality reduction, Manifold learning or Spatial context, or on multispectral
        images.

        Automatic is usually the most accurate classifier, and the fastest. Choose the support
        vector machine (SVM), nearest neighbour, random forest, spectral angle (SAM) or maximum
        likelihood to match another workflow. Without training data, it runs an unsupervised
        classification (k-means).

        The log gives an estimate of the map's overall accuracy. For a figure to publish, run
        Stratified random sampling and then Assess accuracy.
    """
    primary_inputs = ("training",)
    basic_options = ("classifier", "context")
    scene_input_text = ParameterText(
        label="Features or scene",
        help="A feature raster from Dimensionality reduction or Manifold learning, or any scene.",
    )

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.classification.classify import run_task

        return run_task
