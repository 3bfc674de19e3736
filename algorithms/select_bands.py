"""The Processing algorithm `bandfold:selectbands`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.reduction.parameters import SELECT_BANDS
from .base import BandfoldAlgorithm, ToolboxGroup
from .layers import has_value


class SelectBands(BandfoldAlgorithm):
    """Selection of the most informative of a scene's original bands."""

    spec = SELECT_BANDS
    toolbox_group = ToolboxGroup.EXPLORE
    title = "Select bands"
    search_tags = (
        "band selection",
        "feature selection",
        "wavelengths",
        "spectral subset",
        "separability",
    )
    help_text = """
        Selects the most informative of a scene's original bands, and reports the gain from each
        additional band. Use it to choose filters for a camera, to find the wavelengths that
        separate your classes, or to export a small raster to other software.

        With training samples, the bands are selected for class separability. Without them, they
        retain as much of the scene's signal as possible. The method Band distance instead clusters
        similar bands, and selects one from each cluster.

        The output raster has the selected bands with their original values and wavelengths. In the
        model designer, connect the selected bands to another algorithm's 'Bands to use'.
    """
    primary_inputs = ("training",)
    basic_options = ("band_count", "band_method")
    is_first_output_required = False

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.reduction.select_bands import run_task

        return run_task

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, Any]:
        # A model may need only SELECTED, but a job's scratch files require an output's directory.
        if not any(has_value(parameters.get(name.upper())) for name in self.spec.outputs):
            parameters = {**parameters, "TABLE": "TEMPORARY_OUTPUT"}
        return super().processAlgorithm(parameters, context, feedback)
