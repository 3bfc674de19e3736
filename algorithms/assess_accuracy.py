"""The Processing algorithm `bandfold:assessaccuracy`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.validation.parameters import ASSESS_ACCURACY
from .base import CLASS_MAP_INPUT_TEXT, BandfoldAlgorithm, ToolboxGroup


class AssessAccuracy(BandfoldAlgorithm):
    """Accuracy assessment of a classified map against reference data."""

    spec = ASSESS_ACCURACY
    toolbox_group = ToolboxGroup.CHECK
    title = "Assess accuracy"
    search_tags = (
        "accuracy assessment",
        "confusion matrix",
        "error matrix",
        "kappa",
        "validation",
        "ground truth",
        "producer's accuracy",
        "user's accuracy",
        "area estimation",
    )
    help_text = """
        Assesses any classified map against independent reference data. It reports the confusion
        matrix, overall accuracy with its confidence interval, each class's accuracy, and a
        paragraph for your own report.

        A random sample, such as the points from Stratified random sampling, gives estimates for the
        whole map, and class areas corrected for classification error. A complete reference map
        gives exact figures. Polygons chosen by hand give only the unweighted agreement.

        Classes are matched by name if the reference has names, and otherwise by value. A map from
        Bandfold records its training pixels, which are excluded. For any other map, give the
        training samples to exclude.

        With a reclassification table, a detailed map is assessed at the level of the parent
        classes.
    """
    primary_inputs = ("reference",)
    scene_input_text = CLASS_MAP_INPUT_TEXT
    input_labels = {"reference": "Reference data", "training": "Training samples to exclude"}
    basic_options = ("sampling",)

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.validation.assess_accuracy import run_task

        return run_task
