"""The run record of every report: corrections, settings, and the command that repeats the run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..parameters.group import RunSummary
from ..parameters.inputs import (
    LABEL_FIELD,
    RASTER_LIST_INPUTS,
    LibraryFile,
    RasterSource,
    Request,
    VectorFeatures,
)
from ..parameters.layer_uri import format_layer_uri
from ..parameters.task_spec import TaskSpec
from ..runtime.logger import AppliedCorrection
from ..runtime.shell import format_command_line
from .page import CodeBlock, Page, Section, Table, render_page


@dataclass(frozen=True, kw_only=True)
class _InputArguments:
    """The command-line arguments that name the inputs of a run."""

    arguments: list[tuple[str, object]] = field(default_factory=list)  # (name, value)
    # The inputs with a selection or with layer settings that a path cannot express.
    unrepeatable_names: list[str] = field(default_factory=list)
    class_fields: list[str] = field(default_factory=list)  # of the vector inputs

    def add_raster(self, name: str, source: RasterSource) -> None:
        argument_name = name if name == "INPUT" else f"{name}_RASTER"
        self.arguments.append((argument_name, _to_absolute_path(source.path)))
        if _has_layer_overrides(source):
            self.unrepeatable_names.append(name)

    def add_raster_list(self, name: str, sources: Sequence[RasterSource]) -> None:
        for source in sources:
            self.arguments.append((name, _to_absolute_path(source.path)))
        if any(_has_layer_overrides(source) for source in sources):
            self.unrepeatable_names.append(name)

    def add_library(self, name: str, library: LibraryFile) -> None:
        self.arguments.append((name, _to_absolute_path(library.path)))
        if library.field and not library.is_field_optional:
            self.arguments.append(("LIBRARY_FIELD", library.field))

    def add_vector(self, role: str, features: VectorFeatures, *, has_classes: bool) -> None:
        name = role.upper()
        placeholder_path = f"{role}.gpkg"
        self.arguments.append((name, _to_absolute_path(features.layer_source) or placeholder_path))
        if not features.layer_source and name not in self.unrepeatable_names:
            self.unrepeatable_names.append(name)
        if has_classes and features.class_field:
            self.class_fields.append(features.class_field)

    def add_class_field(self) -> None:
        """Add CLASS_FIELD, if any vector input has a class field."""
        if not self.class_fields:
            return
        # Labelled query points always use LABEL_FIELD, so any other field takes precedence.
        other_fields = (name for name in self.class_fields if name != LABEL_FIELD)
        self.arguments.append(("CLASS_FIELD", next(other_fields, LABEL_FIELD)))


def _to_absolute_path(source: str) -> str:
    """Make `source` absolute if it names a local file, with or without `|` layer options."""
    file_path = source.split("|")[0]
    return os.path.abspath(source) if os.path.exists(file_path) else source


def _has_layer_overrides(source: RasterSource) -> bool:
    return bool(
        source.crs or source.nodata_ranges or source.ignored_nodata_bands or source.open_options
    )


def _collect_input_arguments(spec: TaskSpec, request: Request) -> _InputArguments:
    inputs = _InputArguments()
    for role in ("scene", *spec.inputs):
        value = getattr(request, role)
        name = "INPUT" if role == "scene" else role.upper()
        if isinstance(value, RasterSource):
            inputs.add_raster(name, value)
        elif role in RASTER_LIST_INPUTS:
            inputs.add_raster_list(name, value)
        elif isinstance(value, Path):
            inputs.arguments.append((name, os.path.abspath(value)))
        elif isinstance(value, LibraryFile):
            inputs.add_library(name, value)
        elif isinstance(value, VectorFeatures | list):
            vector_layers = value if isinstance(value, list) else [value]
            for features in vector_layers:
                inputs.add_vector(role, features, has_classes=spec.has_classes(role))
    inputs.add_class_field()
    return inputs


def _iterate_parameter_arguments(spec: TaskSpec, request: Request) -> Iterator[tuple[str, object]]:
    """Yield (name, value) for each non-default parameter, and for a list one per element."""
    parameters = spec.parameter_class.from_parameters(request.parameters)
    options = spec.options
    non_default_names = [
        name
        for name, option in options.items()
        if option.is_reported and getattr(parameters, name) != option.default
    ]
    for name, value in parameters.to_json(non_default_names).items():
        argument_name = options[name].public_name.upper()
        if name == "dimension_list":
            value = ",".join(map(str, value))
        if value == []:
            value = "none"
        elements = value if isinstance(value, list) else [value]
        for element in elements:
            if isinstance(element, bool):
                yield argument_name, str(element).lower()
            else:
                yield argument_name, element


def _iterate_output_arguments(request: Request) -> Iterator[tuple[str, object]]:
    for name, path in request.outputs.items():
        layer_name = request.output_layer_names.get(name, "")
        yield name.upper(), format_layer_uri(os.path.abspath(path), layer_name)


def _format_command(
    spec: TaskSpec, request: Request, inputs: _InputArguments, *, needs_project: bool
) -> str:
    """Return the `qgis_process` command line that repeats `request`."""
    arguments = [
        *inputs.arguments,
        *_iterate_parameter_arguments(spec, request),
        *_iterate_output_arguments(request),
    ]
    tokens = ["qgis_process", "run", f"bandfold:{spec.algorithm_id}"]
    if needs_project:
        tokens.append("--project_path=project.qgz")
    tokens.append("--")
    tokens.extend(f"{name}={value}" for name, value in arguments)
    return format_command_line(tokens)


def _format_parameter_value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "automatic" if value is None else str(value)


def _list_used_parameters(spec: TaskSpec, request: Request) -> list[list[str]]:
    """Return the label, the name and the value of each parameter that affected the run."""
    parameters = spec.parameter_class.from_parameters(request.parameters)
    label_inputs = (request.training, request.reference)
    run = RunSummary(
        has_training_data=request.has_training_data,
        has_label_raster=any(isinstance(label_input, RasterSource) for label_input in label_inputs),
        output_names=request.outputs,
    )
    unused_names = parameters.get_unused_names(run)
    return [
        [
            option.label,
            option.public_name.upper(),
            _format_parameter_value(getattr(parameters, name)),
        ]
        for name, option in spec.options.items()
        if option.is_reported and name not in unused_names
    ]


def create_corrections_section(corrections: Sequence[AppliedCorrection]) -> Section:
    """Return the table of the automatic `corrections` that ran."""
    rows = [
        [str(correction.kind), correction.source_name, correction.description]
        for correction in corrections
    ]
    table = Table(header=["Correction", "Input", "Size"], rows=rows, text_column_count=3)
    return Section(heading="Automatic corrections", parts=[table if rows else "None ran."])


def _create_settings_section(spec: TaskSpec, request: Request, *, needs_project: bool) -> Section:
    inputs = _collect_input_arguments(spec, request)
    command = _format_command(spec, request, inputs, needs_project=needs_project)
    parts: list[object] = ["This command repeats the run:", CodeBlock(text=command)]
    if inputs.unrepeatable_names:
        parts.append(
            f"{' and '.join(inputs.unrepeatable_names)} came with a selection or settings that are "
            "not in a file. Export that layer first, and put its path in the command."
        )
    if needs_project:
        parts.append(
            "A layer was reprojected with a datum transformation of the QGIS project. Save the "
            "project first, and put its path in the command."
        )
    rows = _list_used_parameters(spec, request)
    if rows:
        parts.append(
            Table(header=["Setting", "Parameter", "Value"], rows=rows, text_column_count=3)
        )
    return Section(heading="Settings", parts=parts)


def render_report(
    page: Page, spec: TaskSpec, request: Request, warnings: Sequence[str], needs_project: bool
) -> str:
    """Append the settings of `request` to `page`, and return it as HTML with the `warnings`.

    `needs_project` is true if the run used a datum transformation of the QGIS project.
    """
    page.sections.append(_create_settings_section(spec, request, needs_project=needs_project))
    subject = Path(request.scene.path).name if request.scene else ""
    return render_page(page, subject, warnings)
