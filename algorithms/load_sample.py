"""The Processing algorithm `bandfold:loadsample`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.products.parameters import LOAD_SAMPLE
from .base import BandfoldAlgorithm, ToolboxGroup


class LoadSample(BandfoldAlgorithm):
    """Export of the Indian Pines sample scene and its training polygons."""

    spec = LOAD_SAMPLE
    toolbox_group = ToolboxGroup.OPEN
    title = "Load the sample scene"
    search_tags = ("demo", "tutorial", "example data", "indian pines", "aviris")
    help_text = """
        Adds a small hyperspectral scene and training polygons to the project, to try Bandfold. Then
        run Reduce and classify on them, or continue labelling in the Bandfold panel (Raster menu).

        The scene is Indian Pines (AVIRIS, 1992), by M. Baumgardner, L. Biehl and D. Landgrebe,
        Purdue University, CC BY 3.0. Its georeferencing is nominal, and the polygons are generated
        from its labels.
    """
    scene_input_text = None
    default_outputs = ("training",)

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.products.load_sample import run_task

        return run_task
