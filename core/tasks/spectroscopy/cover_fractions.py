"""The task Spectral unmixing: the fractional cover of each class in every pixel."""

from __future__ import annotations

from ...fitting.graph_builder import GraphBuilder
from ...io.outputs.accumulators import ValueAccumulator
from ...model.model import RasterOutput
from ...parameters.choices import UnmixingMethod
from ...runtime.errors import BandfoldError
from ..inputs import open_scene, open_training_labels
from ..job import Job, TaskResults
from ..library import create_context_with_library
from ..model_outputs import create_model, finish_graph, write_continuous_outputs
from .fractions import fit_fractions
from .fractions_report import MAX_DISPLAYED_CLASSES, create_fractions_page, format_error_summary
from .parameters import CoverFractionsParameters


def run_task(job: Job) -> TaskResults:
    """Fit the unmixing to the library or the training samples of `job`, and write its outputs."""
    parameters = job.get_parameters(CoverFractionsParameters)
    _check_inputs(job, parameters.fraction_method)
    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    context, library = create_context_with_library(job, scene)
    builder = GraphBuilder(context)
    result = fit_fractions(builder, labels, library, parameters)
    fitted_graph = finish_graph(job, builder)
    del builder, context  # frees the scene sample before the tiles are computed
    job.runtime.logger.info(f"{result.method_description} {format_error_summary(result)}")

    rasters = {"fractions": RasterOutput.from_legend(result.node_name, result.legend)}
    executor = fitted_graph.executor
    accumulator = None
    if "report" in job.outputs:
        thumbnail_band_count = min(len(result.legend), MAX_DISPLAYED_CLASSES)
        accumulator = ValueAccumulator(executor.scene, [result.node_name], thumbnail_band_count)
    model = create_model(job, fitted_graph, rasters)
    write_continuous_outputs(job, fitted_graph, model, accumulator)
    if accumulator:
        band_numbers = executor.bands.indices + 1
        job.write_report(
            create_fractions_page, result, accumulator, band_numbers, executor.wavelengths
        )
    return {}


def _check_inputs(job: Job, method: UnmixingMethod) -> None:
    request = job.request
    if not request.has_training_data:
        raise BandfoldError(
            "Spectral unmixing needs endmembers of each class; give a LIBRARY, or TRAINING samples "
            "that each contain one land-cover class."
        )
    if request.extra and request.library:
        raise BandfoldError("A library has no values for EXTRA; leave out one of the two.")
    if request.extra and method is UnmixingMethod.LINEAR_UNMIXING:
        raise BandfoldError(
            "Linear unmixing takes spectra only; leave EXTRA out, or use Automatic."
        )
