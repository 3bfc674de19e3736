"""The Processing algorithm `bandfold:finishmap`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.postprocessing.parameters import FINISH_MAP
from .base import CLASS_MAP_INPUT_TEXT, BandfoldAlgorithm, ToolboxGroup


class FinishMap(BandfoldAlgorithm):
    """Post-classification processing: reclassification, sieving and polygonization."""

    spec = FINISH_MAP
    toolbox_group = ToolboxGroup.FINISH
    title = "Post-process a classification (reclassify, sieve, polygonize)"
    search_tags = (
        "post-classification",
        "merge classes",
        "minimum mapping unit",
        "mmu",
        "clump",
        "generalise",
        "vectorise",
        "raster to vector",
    )
    help_text = """
        Reclassifies, sieves and polygonizes any classified map. The polygons have their class's
        name and colour, and their area.

        The reclassification table has rows such as Oak,Forest, with class names or values. Classes
        are merged first. Then each clump (connected pixels of one class) below the minimum mapping
        unit, the smallest first, takes the class with which it shares the longest boundary. NoData
        pixels are unchanged.

        Both steps change the map's accuracy and its class areas, so assess the post-processed map.
    """
    primary_inputs = ("merge",)
    scene_input_text = CLASS_MAP_INPUT_TEXT
    basic_options = ("min_area",)
    default_outputs = ("classes", "report")
    is_first_output_required = False

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.postprocessing.finish_map import run_task

        return run_task
