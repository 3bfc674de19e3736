"""The parameters, inputs and outputs of spectral unmixing."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters.choices import UnmixingMethod
from ...parameters.common import (
    LabelParameters,
    SceneParameters,
    SchedulerParameters,
    TaskParameters,
)
from ...parameters.option import define_parameter
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase


@dataclass(frozen=True, kw_only=True)
class CoverFractionsParameters(
    LabelParameters, SceneParameters, SchedulerParameters, TaskParameters
):
    """The parameters of `cover_fractions`."""

    fraction_method: UnmixingMethod = define_parameter(
        default=UnmixingMethod.AUTOMATIC,
        label="Method",
        help="Automatic fits a regression to synthetic mixtures of the endmembers, and is usually "
        "more accurate. Linear unmixing is fully constrained least squares on the endmembers.",
        public_name="method",
    )


COVER_FRACTIONS = TaskSpec(
    name="cover_fractions",
    parameter_class=CoverFractionsParameters,
    inputs=("training", "library", "more_training", "mask", "extra", "more_scenes"),
    outputs=("fractions", "report", "model"),
    phases=(
        Phase.SAMPLING_SCENE,
        Phase.READING,
        Phase.FITTING,
        Phase.WRITING_OUTPUTS,
        Phase.REPORTING,
    ),
)
