"""The parameters, inputs and outputs of opening sensor products and the sample scene."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters.common import TaskParameters
from ...parameters.option import define_parameter
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase


@dataclass(frozen=True, kw_only=True)
class OpenProductParameters(TaskParameters):
    """The parameters of `open_product`."""

    mask_clouds: bool = define_parameter(
        default=True,
        label="Mask clouds",
        help="Pixels that the product flags as cloud are set to NoData.",
    )


OPEN_PRODUCT = TaskSpec(
    name="open_product",
    parameter_class=OpenProductParameters,
    outputs=("cube",),
    phases=(Phase.READING,),
)


LOAD_SAMPLE = TaskSpec(
    name="load_sample", parameter_class=TaskParameters, outputs=("scene", "training")
)
