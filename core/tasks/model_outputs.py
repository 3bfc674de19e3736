"""The model of a fitted graph, and the outputs that all fitting tasks write from it."""

from __future__ import annotations

from collections.abc import Mapping

from ..engine.io_errors import translate_write_errors
from ..fitting.fitted_graph import FittedGraph
from ..fitting.graph_builder import GraphBuilder
from ..io.outputs.sinks import TileConsumer, write_rasters
from ..methods.steps import STORED_STEPS
from ..model.file import save_model
from ..model.model import Model, RasterOutput
from ..parameters.common import CompressionParameters
from ..runtime.feedback import Phase
from .job import Job


def finish_graph(job: Job, builder: GraphBuilder) -> FittedGraph:
    """Return the graph of `builder`. Drop the builder afterwards: its sample is large."""
    return FittedGraph.from_builder(builder, will_be_saved="model" in job.outputs)


def create_model(
    job: Job,
    fitted: FittedGraph,
    rasters: Mapping[str, RasterOutput],
    *,
    step_names: tuple[str, ...] = (),
) -> Model:
    """Return the model that gives `rasters`, by output name; `step_names` made its features."""
    recorded_names = [name for name, option in job.spec.options.items() if option.affects_result]
    parameters = job.get_parameters(job.spec.parameter_class).to_json(recorded_names)
    return Model(
        graph=fitted.executor.graph,
        bands=fitted.executor.bands,
        training_scene=fitted.metadata,
        parameters={"algorithm": job.spec.algorithm_id} | parameters,
        raster_outputs=rasters,
        step_names=step_names,
    )


def write_model(job: Job, model: Model) -> None:
    """Stage `model` as the MODEL output, if that was requested."""
    if "model" in job.outputs:
        with translate_write_errors(job.outputs.get_staged_path("model")):
            save_model(model, job.outputs.get_staged_path("model"), STORED_STEPS)


def write_continuous_outputs(
    job: Job, fitted: FittedGraph, model: Model, tile_consumer: TileConsumer | None = None
) -> None:
    """Write the requested rasters of a `model` without classes, and the model itself."""
    write_rasters(
        model,
        fitted.executor,
        job.outputs,
        collect_statistics=False,
        runtime=job.runtime.start_phase(Phase.WRITING_OUTPUTS),
        tile_consumers=[tile_consumer] if tile_consumer else [],
        codec=job.get_parameters(CompressionParameters).codec,
    )
    write_model(job, model)
