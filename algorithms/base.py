"""The base class of all algorithms, which runs a task of `core` as a Processing algorithm."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingParameterFileDestination,
    QgsProperty,
)
from qgis.PyQt.QtGui import QIcon

from ..core.parameters.common import TaskParameters
from ..core.parameters.inputs import (
    FILE_INPUTS,
    RASTER_LIST_INPUTS,
    LibraryFile,
    RasterSource,
    Request,
)
from ..core.parameters.layer_uri import split_output_uris
from ..core.parameters.option import Option
from ..core.parameters.outputs import OUTPUTS, OutputKind
from ..core.parameters.task_spec import TaskSpec
from ..core.runtime.errors import BandfoldError
from ..core.runtime.threads import finish_abandoned_tasks
from .datum import create_transform_factory
from .destinations import resolve_vector_destination
from .installation import get_dependency_error
from .layers import has_value, read_raster_parameter, to_value_list
from .parameters import (
    ParameterText,
    create_input_parameters,
    create_option_parameter,
    create_output_parameter,
    create_scalar_output,
    create_scene_parameter,
    read_option_value,
)
from .styling import register_post_processors
from .translation import tr
from .vector_input import VectorInput

ICON_DIRECTORY = Path(__file__).parent.parent / "icons"
CLASS_MAP_INPUT_TEXT = ParameterText(
    label="Classified map", help="A single-band raster of class values, from any software."
)

# Under Advanced, the options on the input data precede those of the method, and the options on
# execution follow them.
_DATA_OPTIONS = ("zero_is_class", "bands", "skip", "corrections", "scaling")
_EXECUTION_OPTIONS = ("seed", "codec", "scheduler")


class ToolboxGroup(Enum):
    """The toolbox's groups. QGIS sorts them by label, so numbers keep them in workflow order.

    A member's name, in lower case, is the group ID.
    """

    OPEN = "1. Open"
    EXPLORE = "2. Explore"
    MAP = "3. Map"
    CHECK = "4. Validate"
    FINISH = "5. Post-process"


class BandfoldAlgorithm(QgsProcessingAlgorithm):
    """A Processing algorithm that runs the task `spec`. Subclasses declare its dialog.

    A dialog shows the scene, the `primary_inputs`, the `basic_options`, the other inputs, the
    advanced options and the outputs, in that order.
    """

    spec: ClassVar[TaskSpec]
    toolbox_group: ClassVar[ToolboxGroup]
    title: ClassVar[str]
    # Its first sentence is the short description, which the toolbox's search also matches.
    help_text: ClassVar[str]
    search_tags: ClassVar[tuple[str, ...]]
    # The text of the parameter INPUT; None if the algorithm has no such parameter.
    scene_input_text: ClassVar[ParameterText | None] = ParameterText(
        label="Hyperspectral scene",
        help="A raster file with at least two bands, or any sensor product that Open a product "
        "supports.",
    )
    input_labels: ClassVar[dict[str, str]] = {"training": "Training samples (ROIs)"}
    primary_inputs: ClassVar[tuple[str, ...]] = ()  # a subset of `spec.inputs`
    basic_options: ClassVar[tuple[str, ...]] = ()  # the options that are not under Advanced
    default_outputs: ClassVar[tuple[str, ...]] = ("features", "confidence", "report")
    is_first_output_required: ClassVar[bool] = True

    def import_task(self) -> Callable[..., Any]:
        """Return the task's `run_task`, imported lazily because it needs the dependencies."""
        raise NotImplementedError

    def createInstance(self) -> BandfoldAlgorithm:
        return type(self)()

    def name(self) -> str:
        return self.spec.algorithm_id

    def displayName(self) -> str:
        return tr(self.title)

    def group(self) -> str:
        return tr(self.toolbox_group.value)

    def groupId(self) -> str:
        return self.toolbox_group.name.lower()

    def shortHelpString(self) -> str:
        # QGIS renders each line as a paragraph.
        paragraphs = [" ".join(paragraph.split()) for paragraph in self.help_text.split("\n\n")]
        return "\n".join(map(tr, paragraphs))

    def shortDescription(self) -> str:
        return self.shortHelpString().split(". ")[0] + "."

    def tags(self) -> list[str]:
        return [tr(tag) for tag in self.search_tags]

    def svgIconPath(self) -> str:
        return str(ICON_DIRECTORY / f"{self.name()}.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def canExecute(self) -> tuple[bool, str]:
        error_message = get_dependency_error()
        return not error_message, error_message

    def create_scene_parameter(self, text: ParameterText) -> Any:
        """Return the definition of the parameter INPUT."""
        return create_scene_parameter(text)

    def read_scene_source(self, parameters: Any, context: Any) -> RasterSource | None:
        """Return the value of the parameter INPUT."""
        return read_raster_parameter(self, parameters, "INPUT", context)

    def create_input_parameters(self, input_name: str) -> list[Any]:
        """Return the parameter definitions for `input_name`, which is one of `spec.inputs`."""
        return create_input_parameters(
            input_name,
            label=self.input_labels.get(input_name, ""),
            has_class_field=self.spec.has_classes(input_name),
        )

    def initAlgorithm(self, config: Any = None) -> None:
        options = self._get_dialog_options()
        if self.scene_input_text:
            self.addParameter(self.create_scene_parameter(self.scene_input_text))
        for input_name in self.primary_inputs:
            self._add_input(input_name)
        for name in self.basic_options:
            self.addParameter(create_option_parameter(options[name], is_advanced=False))
        for input_name in self.spec.inputs:
            if input_name not in self.primary_inputs:
                self._add_input(input_name)
        self._add_advanced_options(options)
        self._add_outputs()

    def _add_input(self, input_name: str) -> None:
        for definition in self.create_input_parameters(input_name):
            self.addParameter(definition)

    def _add_advanced_options(self, options: dict[str, Option]) -> None:
        """Add the `options` that have no parameter yet. An input may define one, as VALUE_FIELD."""
        defined_names = {definition.name() for definition in self.parameterDefinitions()}
        method_names = [name for name in options if name not in _DATA_OPTIONS + _EXECUTION_OPTIONS]
        for name in (*_DATA_OPTIONS, *method_names, *_EXECUTION_OPTIONS):
            if name in options and options[name].public_name.upper() not in defined_names:
                self.addParameter(create_option_parameter(options[name], is_advanced=True))

    def _add_outputs(self) -> None:
        for name in self.spec.outputs:
            definition = create_output_parameter(
                name,
                self.spec.get_output(name),
                is_required=self.is_first_output_required and name == self.spec.outputs[0],
                is_created_by_default=name in self.default_outputs,
            )
            self.addParameter(definition)
        for name in self.spec.scalar_outputs:
            self.addOutput(create_scalar_output(name))

    def _get_dialog_options(self) -> dict[str, Option]:
        """Return the task's options without the thread count, which is a setting of QGIS."""
        return {name: option for name, option in self.spec.options.items() if name != "threads"}

    def _read_task_parameters(self, parameters: Any, context: Any) -> TaskParameters:
        values = {
            name: read_option_value(self, parameters, option, context)
            for name, option in self._get_dialog_options().items()
        }
        # Before QGIS 3.32, the Processing context has no thread limit of its own.
        get_thread_count = getattr(context, "maximumThreads", QgsApplication.maxThreads)
        return self.spec.parameter_class(**values, threads=max(get_thread_count(), 0))

    def checkParameterValues(self, parameters: Any, context: Any) -> tuple[bool, str]:
        """Validate as QGIS does, except that `core` validates the options, with its messages."""
        try:
            self._read_task_parameters(parameters, context)
        except BandfoldError as error:
            return False, str(error)
        options = self._get_dialog_options().values()
        option_names = {option.public_name.upper() for option in options}
        for definition in self.parameterDefinitions():
            name = definition.name()
            value = parameters.get(name)
            if name in option_names or definition.checkValueIsAcceptable(value, context):
                continue
            label = definition.description()
            if not has_value(value):
                return False, f"{label} ({name}) is required; choose one."
            return False, f"{name} cannot be loaded as '{label}'; check its path and its data type."
        return True, ""

    def prepareAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> bool:
        """Access the layers on the main thread. An error is deferred to `processAlgorithm`."""
        self._inputs: dict[str, Any] = {
            "reprojection": create_transform_factory(context),
            "scene": None,
        }
        self._deferred_error = None
        try:
            if self.scene_input_text:
                self._inputs["scene"] = self.read_scene_source(parameters, context)
            for input_name in self.spec.inputs:
                self._inputs[input_name] = self._prepare_input(input_name, parameters, context)
        except BandfoldError as error:
            self._deferred_error = error
        return True

    def _prepare_input(self, input_name: str, parameters: Any, context: Any) -> Any:
        """Return the `Request` field `input_name`, with a `VectorInput` for each vector layer."""
        name = input_name.upper()
        if input_name in FILE_INPUTS:
            path = self.parameterAsFile(parameters, name, context)
            return Path(path) if path else None
        if input_name == "library":
            return self._prepare_library(parameters, context)
        if input_name in RASTER_LIST_INPUTS:
            values = _read_list_parameter(parameters, name, context)
            return [read_raster_parameter(self, {name: value}, name, context) for value in values]
        return self._prepare_vector_or_raster(input_name, parameters, context)

    def _prepare_vector_or_raster(
        self, input_name: str, parameters: Any, context: Any
    ) -> list[VectorInput] | VectorInput | RasterSource | None:
        name = input_name.upper()
        class_field = ""
        if self.spec.has_classes(input_name):
            class_field = self.parameterAsString(parameters, "CLASS_FIELD", context)
        field_name = self.spec.get_field_to_read(input_name, class_field)
        if input_name == "more_training":
            values = _read_list_parameter(parameters, name, context)
            return [VectorInput(self, {name: value}, name, field_name, context) for value in values]

        raster = read_raster_parameter(self, parameters, f"{name}_RASTER", context)
        if has_value(parameters.get(name)):
            if raster:
                raise BandfoldError(f"Both {name} and {name}_RASTER are given; keep one of them.")
            return VectorInput(self, parameters, name, field_name, context)
        if class_field and not raster and not _has_other_training_data(parameters, context):
            raise BandfoldError(f"CLASS_FIELD is set, but there is no {name} layer; choose one.")
        return raster

    def _prepare_library(self, parameters: Any, context: Any) -> LibraryFile | None:
        path = self.parameterAsString(parameters, "LIBRARY", context)
        if not path:
            return None
        return LibraryFile.from_parameters(
            path,
            library_field=self.parameterAsString(parameters, "LIBRARY_FIELD", context),
            class_field=self.parameterAsString(parameters, "CLASS_FIELD", context),
            has_training_layer=has_value(parameters.get("TRAINING")),
        )

    def _read_destinations(self, parameters: Any, context: Any) -> dict[str, str]:
        """Return the destination of each requested output, by output name."""
        destinations = {}
        for output_name in self.spec.outputs:
            name = output_name.upper()
            if not has_value(parameters.get(name)):
                continue
            if isinstance(self.parameterDefinition(name), QgsProcessingParameterFileDestination):
                destination = self.parameterAsFileOutput(parameters, name, context)
            else:
                destination = self.parameterAsOutputLayer(parameters, name, context)
            if destination:
                destinations[output_name] = destination
        return destinations

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, Any]:
        dependency_error = get_dependency_error()
        if dependency_error:
            raise QgsProcessingException(dependency_error)
        try:
            from ..core.tasks.job import run_job
            from .feedback import QgisFeedback

            run_task = self.import_task()
        except ImportError as error:
            raise QgsProcessingException(
                f"A library that Bandfold needs does not load; install it again ({error})."
            ) from None
        try:
            if self._deferred_error:
                raise self._deferred_error
            inputs = {name: _read_features(value, feedback) for name, value in self._inputs.items()}
            destinations = self._read_destinations(parameters, context)
            output_paths, layer_names = split_output_uris(_resolve_output_uris(destinations))
            request = Request(
                parameters=self._read_task_parameters(parameters, context),
                outputs=output_paths,
                output_layer_names=layer_names,
                **inputs,
            )
            results = run_job(self.spec, run_task, request, QgisFeedback(feedback))
        except BandfoldError as error:
            raise QgsProcessingException(str(error)) from None
        finally:
            if QgsApplication.platform() == "qgis_process":  # the process is about to exit
                finish_abandoned_tasks()
        register_post_processors(context, destinations, results)
        return {name.upper(): value for name, value in results.items()}


def _read_list_parameter(parameters: Any, name: str, context: Any) -> list[Any]:
    """Return the items of the parameter `name`, evaluated if it is data-defined."""
    value = parameters.get(name)
    if isinstance(value, QgsProperty):
        value, _ = value.value(context.expressionContext())
    return to_value_list(value)


def _has_other_training_data(parameters: Any, context: Any) -> bool:
    names = ("MORE_TRAINING", "LIBRARY")
    return any(_read_list_parameter(parameters, name, context) for name in names)


def _read_features(prepared_input: Any, feedback: Any) -> Any:
    """Return `prepared_input` with each `VectorInput` in it replaced by its features."""
    if isinstance(prepared_input, list):
        return [_read_features(item, feedback) for item in prepared_input]
    if isinstance(prepared_input, VectorInput):
        return prepared_input.read_features(feedback)
    return prepared_input


def _resolve_output_uris(destinations: dict[str, str]) -> dict[str, str]:
    uris = dict(destinations)
    for name, destination in destinations.items():
        if OUTPUTS[name].kind is OutputKind.VECTOR:
            uris[name] = resolve_vector_destination(name, destination)
    return uris
