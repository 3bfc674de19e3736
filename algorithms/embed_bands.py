"""The Processing algorithm `bandfold:embedbands`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.reduction.parameters import EMBED_BANDS
from .base import BandfoldAlgorithm, ToolboxGroup


class EmbedBands(BandfoldAlgorithm):
    """Dimensionality reduction by an embedding of the bands."""

    spec = EMBED_BANDS
    toolbox_group = ToolboxGroup.EXPLORE
    title = "Dimensionality reduction (embed bands)"
    search_tags = (
        "hyperspectral",
        "feature extraction",
        "principal components",
        "minimum noise fraction",
        "mnf",
        "ica",
        "kernel pca",
        "isomap",
        "lle",
        "mds",
        "leveling",
        "hausdorff",
    )
    help_text = """
        Reduces hundreds of bands to a few features, each a linear combination of bands. Use it to
        visualise a scene, or to prepare the input of another classifier.

        The defaults give low-noise features in order of signal-to-noise ratio. Choose PCA or MNF to
        match other software. The histogram distances (Kullback–Leibler, Bhattacharyya, Chi-squared)
        are the fastest, and Total leveling is the slowest.

        A large scene is fitted on a sample, and then processed tile by tile.
    """
    basic_options = ("distance", "embedding", "dimensions")

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.reduction.embed_bands import run_task

        return run_task
