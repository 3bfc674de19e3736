"""The parameters, inputs and outputs of post-classification processing."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters.common import TaskParameters
from ...parameters.option import define_parameter
from ...parameters.outputs import OutputText
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase


@dataclass(frozen=True, kw_only=True)
class FinishMapParameters(TaskParameters):
    """The parameters of `finish_map`."""

    min_area: float = define_parameter(
        default=0.0,
        label="Minimum mapping unit in square metres",
        help="The sieve threshold: smaller clumps (connected pixels of one class) are merged into "
        "a neighbouring class. A hectare is 10,000, and 0 disables the sieve.",
    )


FINISH_MAP = TaskSpec(
    name="finish_map",
    parameter_class=FinishMapParameters,
    inputs=("merge",),
    outputs=("classes", "polygons", "report"),
    phases=(Phase.READING, Phase.POSTPROCESSING, Phase.POLYGONIZING, Phase.REPORTING),
    primary_file_outputs=("polygons", "report"),
    output_texts={
        "classes": OutputText(
            label="Post-processed map", help="The map after reclassification and sieving."
        ),
    },
)
