"""The Processing algorithm `bandfold:applymodel`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.classification.parameters import APPLY_MODEL
from .base import BandfoldAlgorithm, ToolboxGroup


class ApplyModel(BandfoldAlgorithm):
    """Prediction on a scene with a saved model."""

    spec = APPLY_MODEL
    toolbox_group = ToolboxGroup.MAP
    title = "Apply a saved model"
    search_tags = ("predict", "inference", "transfer", "trained classifier", "flight line")
    help_text = """
        Applies a saved model to a scene, without retraining. Use it for neighbouring flight lines,
        or for other scenes from the same sensor in the same units. It writes the outputs that the
        model computes: classes, features, cover fractions or predicted values.

        Bands are matched by wavelength if both the scene and the model have wavelengths. A
        difference in radiometric gain is corrected, a scene in other units is rejected, and a scene
        with very different spectra causes a warning. The accuracy estimated in training does not
        apply to another scene: check Confidence, and run Assess accuracy.
    """
    primary_inputs = ("model",)
    default_outputs = ("classes", "features", "confidence", "fractions", "quantity", "uncertainty")
    is_first_output_required = False

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.classification.apply_model import run_task

        return run_task
