"""The Processing algorithm `bandfold:embedpixels`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.reduction.parameters import EMBED_PIXELS
from .base import BandfoldAlgorithm, ToolboxGroup


class EmbedPixels(BandfoldAlgorithm):
    """Manifold learning: a non-linear embedding of the pixels."""

    spec = EMBED_PIXELS
    toolbox_group = ToolboxGroup.EXPLORE
    title = "Manifold learning (embed pixels)"
    search_tags = (
        "non-linear dimensionality reduction",
        "kernel pca",
        "isomap",
        "lle",
        "locally linear embedding",
        "laplacian eigenmaps",
        "diffusion maps",
        "spatial proximity",
    )
    help_text = """
        Computes a non-linear embedding of the pixels of a scene. Use it if linear features do not
        separate your classes, or to study manifold learning methods.

        With spatial proximity, spectrally similar pixels that are near each other are embedded
        closer together. That improves accuracy in fields that contain a training pixel, but not in
        other fields. Given training samples, Bandfold tunes the kernel, and disables proximity if
        it does not improve accuracy.

        On a large scene, proximity captures only broad trends; use Spatial context instead. Kernel
        PCA and diffusion maps are faster than Isomap and LLE.
    """
    primary_inputs = ("training",)
    basic_options = ("embedding", "dimensions", "proximity")
    input_labels = {"training": "Training samples, to tune the kernel"}

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.reduction.embed_pixels import run_task

        return run_task
