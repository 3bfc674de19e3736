"""Running a task: its request, its staged outputs, and the translation of its errors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..engine.grid import Grid
from ..engine.io_errors import GDAL_ERRORS
from ..engine.resources import process_resource_limits
from ..io.datum_transform import LayerT, apply_datum_transform
from ..io.outputs.staging import StagedOutputs
from ..io.rasters.dependencies import list_source_files
from ..parameters.group import Group
from ..parameters.inputs import RasterSource, Request, VectorFeatures
from ..parameters.layer_uri import format_layer_uri
from ..parameters.task_spec import TaskSpec
from ..reporting.page import Page
from ..reporting.run_record import create_corrections_section, render_report
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.feedback import Feedback, Phase

TaskResults = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run of an algorithm. `exit_stack` is closed when the run ends."""

    spec: TaskSpec
    request: Request
    outputs: StagedOutputs
    runtime: Runtime
    exit_stack: ExitStack
    _file_signatures: dict[Path, tuple[int, int]] = field(default_factory=dict)
    # The input layers that a datum transformation of the QGIS project has changed.
    _transformed_layers: list[object] = field(default_factory=list)

    def get_parameters(self, group: type[Group]) -> Group:
        """Return the request's values of `group`, with defaults for those the task lacks."""
        return group.from_parameters(self.request.parameters)

    def register_input_files(self, files: Iterable[str | Path | None]) -> None:
        """Protect `files` from being overwritten, and record them for `check_inputs_unchanged`."""
        paths = list_source_files(file for file in files if file)
        self.outputs.protect_input_files(paths)
        for path in paths:
            if path.is_file() and path.suffix != ".xml":  # QGIS can rewrite .aux.xml at any time
                self._file_signatures[path] = _read_file_signature(path)

    def apply_datum_transform(self, layer: LayerT, grid: Grid) -> LayerT:
        """Return `layer` with the QGIS project's datum transformation to the CRS of `grid`."""
        transformed_layer = apply_datum_transform(layer, grid, self.request.reprojection)
        if transformed_layer is not layer:
            self._transformed_layers.append(layer)
        return transformed_layer

    def check_inputs_unchanged(self) -> None:
        """Raise `BandfoldError` if a registered input file has changed or no longer exists."""
        for path, signature in self._file_signatures.items():
            if not path.is_file() or _read_file_signature(path) != signature:
                raise BandfoldError(f"{path.name} changed or vanished during the run; run again.")

    def write_report(self, create_page: Callable[..., Page], *arguments: Any) -> None:
        """Render `create_page(*arguments)` and stage it as the REPORT output."""
        page = self.runtime.start_phase(Phase.REPORTING).call(create_page, *arguments)
        if "corrections" in self.spec.options:
            page.sections.append(create_corrections_section(self.runtime.logger.corrections))
        needs_project = bool(self._transformed_layers)
        text = render_report(
            page, self.spec, self.request, self.runtime.logger.warnings, needs_project=needs_project
        )
        self.outputs.write_text("report", text)


def _read_file_signature(path: Path) -> tuple[int, int]:
    """Return the size of `path` in bytes, and its modification time in nanoseconds."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _protect_inputs(request: Request, outputs: StagedOutputs) -> None:
    """Reject an output that would replace a raster or vector input, or one of its sources."""
    layers = (
        request.scene,
        request.training,
        request.reference,
        request.mask,
        *request.extra,
        *request.more_scenes,
        *request.more_training,
        request.reachable,
    )
    for layer in layers:
        if isinstance(layer, RasterSource) and layer.path:
            outputs.protect_input_files(list_source_files([layer.path]))
        elif isinstance(layer, VectorFeatures) and layer.path:
            file, *vrt_sources = list_source_files([layer.path])
            outputs.protect_input_layer(file, layer.layer_name)
            for vrt_source in vrt_sources:
                outputs.protect_input_layer(vrt_source, layer_name="")


def run_job(
    spec: TaskSpec,
    run_task: Callable[[Job], TaskResults],
    request: Request,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Call `run_task` on a new job, and return its output paths and scalar results by name.

    Outputs are staged and committed last, so a failure leaves existing files unchanged.
    """
    if not request.outputs:
        raise BandfoldError(f"No output was chosen; give at least {spec.outputs[0].upper()}.")
    runtime = Runtime.from_feedback(
        feedback, thread_count=request.parameters.threads, expected_phases=spec.phases
    )
    outputs = StagedOutputs(request.outputs, request.output_layer_names)
    try:
        with process_resource_limits(), ExitStack() as exit_stack:
            # Stop the worker tasks that are still running after a failure.
            exit_stack.callback(runtime.cancellation.cancel)
            exit_stack.callback(outputs.discard)
            job = Job(
                spec=spec, request=request, outputs=outputs, runtime=runtime, exit_stack=exit_stack
            )
            _protect_inputs(request, outputs)
            job.register_input_files([request.model, request.merge])
            outputs.prepare()
            scalar_results = run_task(job)
            for message in outputs.log_messages:
                runtime.logger.info(message)
            job.check_inputs_unchanged()
            outputs.commit(partial(runtime.report_progress, 1))
    except (OSError, *GDAL_ERRORS) as error:  # failures to write have their own messages
        raise BandfoldError(
            f"A file cannot be used ({error}); check that it is there, and that you may read it."
        ) from error
    except MemoryError as error:
        raise BandfoldError(
            "The computer ran out of memory; lower SAMPLE_PIXELS, LANDMARKS or PATCH."
        ) from error
    uris = {
        name: format_layer_uri(request.outputs[name], outputs.layer_names.get(name, ""))
        for name in outputs.paths
    }
    return uris | scalar_results
