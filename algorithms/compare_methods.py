"""The Processing algorithm `bandfold:comparemethods`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.validation.parameters import COMPARE_METHODS
from .base import BandfoldAlgorithm, ToolboxGroup


class CompareMethods(BandfoldAlgorithm):
    """Comparison of methods on the same train/test splits."""

    spec = COMPARE_METHODS
    toolbox_group = ToolboxGroup.CHECK
    title = "Compare methods"
    search_tags = (
        "spatial cross-validation",
        "benchmark",
        "model selection",
        "robustness",
        "noise",
        "misregistration",
    )
    help_text = """
        Evaluates several band distances and embeddings on your scene and labels. It recommends one,
        or reports that they do not differ significantly. The baseline is always Classify, on all
        bands.

        Each repeat trains on a few pixels of each class and tests on others. Keep the split at
        Disjoint patches (spatial cross-validation) to estimate accuracy away from the training
        samples. Add simulated noise or misregistration to measure each method's robustness.

        Every method runs exactly as in Reduce and classify. Set Spatial context to Off to compare
        the features alone, because context hides most of their differences.

        Run time grows with the number of combinations; the log gives an estimate.
    """
    primary_inputs = ("training",)
    basic_options = ("distances", "embeddings", "dimension_list", "split", "context", "damage")
    input_labels = {"training": "Labelled samples (ROIs)"}

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.validation.compare_methods import run_task

        return run_task
