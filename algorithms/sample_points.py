"""The Processing algorithm `bandfold:samplepoints`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingUtils

from ..core.tasks.validation.parameters import SAMPLE_POINTS
from .base import CLASS_MAP_INPUT_TEXT, BandfoldAlgorithm, ToolboxGroup


class SamplePoints(BandfoldAlgorithm):
    """A stratified random sample of a classified map, for accuracy assessment."""

    spec = SAMPLE_POINTS
    toolbox_group = ToolboxGroup.CHECK
    title = "Stratified random sampling (validation points)"
    search_tags = (
        "accuracy assessment",
        "sampling design",
        "reference data",
        "ground truth",
        "olofsson",
    )
    help_text = """
        Generates random validation points within each class of any map, for an unbiased accuracy
        assessment. The points do not show the mapped class, so that it cannot bias your
        interpretation.

        Enter each point's reference class in the field 'class', from a field visit or from
        higher-resolution imagery. Do not skip or move any point. Then run Assess accuracy with the
        points as the reference data; it reads their sampling weights.

        Save the points to a permanent file, because QGIS deletes temporary files when it closes. A
        file that already contains labels is never overwritten.
    """
    scene_input_text = CLASS_MAP_INPUT_TEXT
    input_labels = {"training": "Training samples to exclude"}
    basic_options = ("point_count", "minimum")

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.validation.sample_points import run_task

        return run_task

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, Any]:
        results = super().processAlgorithm(parameters, context, feedback)
        if Path(results["POINTS"]).is_relative_to(QgsProcessingUtils.tempFolder()):
            feedback.pushWarning(
                "The points are in a temporary file, which QGIS deletes when it closes. Before you "
                "label them, run this again with a file name: the same seed gives the same points."
            )
        return results
