"""Conversion of an API call's arguments to a `Request`, and of the job's outputs to arrays."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..io.rasters.arrays import create_raster_source, read_raster_array
from ..io.vectors.files import is_vector_file, read_vector_features
from ..parameters.inputs import (
    AREA_INPUTS,
    FILE_INPUTS,
    RASTER_LIST_INPUTS,
    LibraryFile,
    Request,
    VectorFeatures,
)
from ..parameters.layer_uri import split_output_uris
from ..parameters.outputs import OUTPUTS
from ..parameters.task_spec import TaskSpec
from ..runtime.errors import BandfoldError
from ..tasks.job import Job, TaskResults, run_job


def run_with_arguments(
    spec: TaskSpec, run_task: Callable[[Job], TaskResults], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Run a task with the `arguments` of its API function, and return its results by name.

    An argument of None takes its default. If none of `spec.primary_outputs` has a path, the raster
    outputs are written to a temporary directory and returned as arrays.
    """
    set_arguments = {name: value for name, value in arguments.items() if value is not None}
    parameter_values = {
        name: arguments[option.public_name] for name, option in spec.options.items()
    }
    output_uris = {name: set_arguments[name] for name in spec.outputs if name in set_arguments}
    output_paths, layer_names = split_output_uris(output_uris)
    has_primary_output = any(name in output_paths for name in spec.primary_outputs)
    array_output_names = [] if has_primary_output else spec.raster_outputs

    with tempfile.TemporaryDirectory() as directory_name:
        scratch_directory = Path(directory_name)
        for name in array_output_names:
            output_paths[name] = scratch_directory / f"{name}.tif"
        # A job requires an output file, even if the caller needs only its scalar results.
        has_placeholder_table = not output_paths and "table" in spec.outputs
        if has_placeholder_table:
            output_paths["table"] = scratch_directory / "table.csv"

        request = Request(
            scene=create_raster_source(arguments["scene"], scratch_directory / "array.tif"),
            parameters=spec.parameter_class(**parameter_values),
            outputs=output_paths,
            output_layer_names=layer_names,
            **_read_inputs(spec, set_arguments, scratch_directory),
        )
        results = run_job(spec, run_task, request, set_arguments.get("feedback"))

        if has_placeholder_table:
            del results["table"]
        for name in array_output_names:
            if name in results:
                results[name] = read_raster_array(
                    results[name], is_single_band=OUTPUTS[name].is_single_band
                )
        return results


def _read_inputs(
    spec: TaskSpec, arguments: Mapping[str, Any], scratch_directory: Path
) -> dict[str, Any]:
    return {
        input_name: _read_input(input_name, spec, arguments, scratch_directory)
        for input_name in spec.inputs
        if input_name in arguments
    }


def _read_input(
    input_name: str, spec: TaskSpec, arguments: Mapping[str, Any], scratch_directory: Path
) -> Any:
    """Return the `Request` field `input_name`. Arrays are written to `scratch_directory`."""
    argument = arguments[input_name]
    class_field = spec.get_field_to_read(input_name, arguments.get("class_field", ""))
    if input_name == "library":
        return _create_library_file(arguments)
    if input_name in FILE_INPUTS:
        return Path(argument)
    if input_name in RASTER_LIST_INPUTS:
        return [
            create_raster_source(raster, scratch_directory / f"{input_name}{number}.tif")
            for number, raster in enumerate(_to_sequence(argument), start=1)
        ]
    if input_name == "more_training":
        return [_read_features(input_name, item, class_field) for item in _to_sequence(argument)]
    if input_name in AREA_INPUTS or _is_vector_argument(argument):
        return _read_features(input_name, argument, class_field)
    return create_raster_source(argument, scratch_directory / f"{input_name}.tif")


def _to_sequence(argument: Any) -> Sequence[Any]:
    return argument if isinstance(argument, list | tuple) else [argument]


def _is_vector_argument(argument: object) -> bool:
    if isinstance(argument, str | os.PathLike):
        return is_vector_file(os.fspath(argument))
    return isinstance(argument, VectorFeatures)


def _read_features(input_name: str, argument: object, class_field: str | None) -> VectorFeatures:
    if isinstance(argument, VectorFeatures):
        return argument
    if isinstance(argument, str | os.PathLike):
        return read_vector_features(os.fspath(argument), class_field)
    message = f"{input_name} must be a vector file, not {type(argument).__name__}"
    if input_name == "mask":
        message += "; to mask an array, set its pixels to NaN"
    raise BandfoldError(f"{message}.")


def _create_library_file(arguments: Mapping[str, Any]) -> LibraryFile:
    library = arguments["library"]
    if not isinstance(library, str | os.PathLike):
        raise BandfoldError(
            f"library must be a file, not {type(library).__name__}; save its spectra as CSV, one "
            "in each row."
        )
    return LibraryFile.from_parameters(
        os.fspath(library),
        library_field=arguments.get("library_field", ""),
        class_field=arguments.get("class_field", ""),
        has_training_layer="training" in arguments,
    )
