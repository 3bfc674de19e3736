"""The Processing algorithm `bandfold:mapquantity`."""

from collections.abc import Callable
from typing import Any

from ..core.parameters.inputs import TRAINING_INPUTS
from ..core.tasks.regression.parameters import MAP_QUANTITY
from .base import BandfoldAlgorithm, ToolboxGroup
from .parameters import create_measurement_parameters


class MapQuantity(BandfoldAlgorithm):
    """Regression of a continuous variable on the spectra."""

    spec = MAP_QUANTITY
    toolbox_group = ToolboxGroup.MAP
    title = "Regression (map a quantity)"
    search_tags = (
        "gaussian process",
        "biomass",
        "chlorophyll",
        "trait",
        "retrieval",
        "prediction interval",
    )
    help_text = """
        Predicts a continuous variable, such as biomass or chlorophyll, from measured points or
        polygons. Each feature is one plot, and a polygon is represented by its mean spectrum. At
        least ten plots are required; 50 or more that cover the range of values give a useful map.

        The predicted value ± its uncertainty is a 90% prediction interval. Predictions stay within
        the range of the measurements.

        RMSE and R² come from spatial cross-validation, which holds out blocks of plots, so that no
        plot is predicted from its neighbours.
    """
    primary_inputs = ("training",)
    default_outputs = ("uncertainty", "report")

    def create_input_parameters(self, input_name: str) -> list[Any]:
        if input_name in TRAINING_INPUTS:
            return create_measurement_parameters(input_name)
        return super().create_input_parameters(input_name)

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.regression.map_quantity import run_task

        return run_task
