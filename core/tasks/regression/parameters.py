"""The parameters, inputs and outputs of regression."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters.common import SceneParameters, SchedulerParameters, TaskParameters
from ...parameters.option import define_parameter
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase


@dataclass(frozen=True, kw_only=True)
class MapQuantityParameters(SceneParameters, SchedulerParameters, TaskParameters):
    """The parameters of `map_quantity`."""

    value_field: str = define_parameter(
        default="",
        label="Field of measured values",
        help="A numeric field, in any unit. If empty, the field called 'value' is used, or the "
        "only numeric field.",
        is_reported_if_unset=False,
    )


MAP_QUANTITY = TaskSpec(
    name="map_quantity",
    parameter_class=MapQuantityParameters,
    inputs=("training", "more_training", "mask", "extra", "more_scenes"),
    outputs=("quantity", "uncertainty", "report", "model"),
    scalar_outputs=("rmse", "r2"),
    phases=(
        Phase.SAMPLING_SCENE,
        Phase.READING,
        Phase.FITTING,
        Phase.WRITING_OUTPUTS,
        Phase.REPORTING,
    ),
    reads_classes=False,
    reads_values=True,
)
