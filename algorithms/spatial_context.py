"""The Processing algorithm `bandfold:spatialcontext`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.reduction.parameters import SPATIAL_CONTEXT
from .base import BandfoldAlgorithm, ToolboxGroup
from .parameters import ParameterText


class SpatialContext(BandfoldAlgorithm):
    """Edge-preserving smoothing of features."""

    spec = SPATIAL_CONTEXT
    toolbox_group = ToolboxGroup.EXPLORE
    title = "Spatial context"
    search_tags = (
        "spectral-spatial",
        "edge-preserving filter",
        "bilateral filter",
        "smoothing",
        "denoise",
        "neighbourhood",
    )
    help_text = """
        Smooths features within fields and objects, and preserves their edges. The output contains
        the features at two levels of smoothing, as input for any classifier.

        It improves accuracy most on farmland and other large, homogeneous areas, and can reduce it
        where objects are one or two pixels wide. Reduce and classify already evaluates it
        automatically; run this algorithm to view the result, or to use it in other software.
    """
    basic_options = ("strength",)
    scene_input_text = ParameterText(
        label="Scene or features",
        help="A feature raster from Dimensionality reduction, or any scene.",
    )

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.reduction.spatial_context import run_task

        return run_task
