"""The declaration of a task, from which its dialog, function, command and reference are built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..runtime.feedback import Phase
from .common import TaskParameters
from .inputs import ALL_FIELDS, LABEL_INPUTS, TRAINING_INPUTS
from .option import Option
from .outputs import OUTPUTS, OutputKind, OutputSpec, OutputText


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """A task's parameters, the names of its inputs and results, and its usual phases."""

    name: str  # of its module in `tasks`, and of its Python function
    parameter_class: type[TaskParameters]
    inputs: tuple[str, ...] = ()  # fields of `Request`, besides the scene
    outputs: tuple[str, ...]
    scalar_outputs: tuple[str, ...] = ()  # the results that are not files
    phases: tuple[Phase, ...] = ()
    reads_classes: bool = True  # its training or reference data holds class labels
    reads_values: bool = False  # its training data holds measurements
    primary_file_outputs: tuple[str, ...] = ()  # the `primary_outputs` that are not rasters
    # The label and the help text of an output, where they differ from those in OUTPUTS.
    output_texts: Mapping[str, OutputText] = field(default_factory=dict)

    @property
    def algorithm_id(self) -> str:
        """The Processing algorithm's name, as in `bandfold:reduceandclassify`."""
        return self.name.replace("_", "")

    @property
    def options(self) -> Mapping[str, Option]:
        """The declarations of its parameters, by field name."""
        return self.parameter_class.get_options()

    @property
    def raster_outputs(self) -> list[str]:
        """The names of its outputs that are rasters."""
        return [name for name in self.outputs if OUTPUTS[name].kind is OutputKind.RASTER]

    @property
    def primary_outputs(self) -> Sequence[str]:
        """The main outputs. If none is given a path, the API returns the rasters as arrays."""
        return (*self.raster_outputs, *self.primary_file_outputs)

    def has_classes(self, input_name: str) -> bool:
        """Return whether the input `input_name` has a class field besides its geometries."""
        is_label_input = input_name == self.inputs[0] and input_name in LABEL_INPUTS
        return self.reads_classes and (is_label_input or input_name == "more_training")

    def get_field_to_read(self, input_name: str, class_field: str) -> str | None:
        """Return the field to read from a vector input, or None to read geometries only."""
        if self.reads_values and input_name in TRAINING_INPUTS:
            return ALL_FIELDS
        return class_field if self.has_classes(input_name) else None

    def get_output(self, name: str) -> OutputSpec:
        """Return the declaration of the output `name`, with this task's label and help text."""
        if name not in self.output_texts:
            return OUTPUTS[name]
        text = self.output_texts[name]
        return replace(OUTPUTS[name], label=text.label, help=text.help)
