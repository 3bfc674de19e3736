"""The task Regression: a predicted value for every pixel, with its prediction interval."""

from __future__ import annotations

from ...engine.scene import Scene
from ...fitting.graph_builder import GraphBuilder
from ...io.outputs.accumulators import ValueAccumulator
from ...model.legend import sanitise_text
from ...model.model import RasterOutput
from ...parameters.inputs import RasterSource, VectorFeatures
from ...runtime.errors import BandfoldError
from ...runtime.feedback import Phase
from ..inputs import create_fit_context, get_additional_training, open_scene
from ..job import Job, TaskResults
from ..model_outputs import create_model, finish_graph, write_continuous_outputs
from .measurements import concatenate_measurements, read_plots, read_value_raster
from .parameters import MapQuantityParameters
from .report import create_regression_page, format_error_summary
from .training import Measurements, fit_regression

_MIN_USEFUL_R2 = 0.25


def run_task(job: Job) -> TaskResults:
    """Fit the regression of `job` and write its outputs; return the cross-validated RMSE and R²."""
    if not job.request.has_training_data:
        raise BandfoldError("No measurements were given; choose points or polygons as TRAINING.")
    scene = open_scene(job)
    measurements = _read_measurements(job, scene)
    builder = GraphBuilder(create_fit_context(job, scene))
    result = fit_regression(builder, measurements)
    fitted_graph = finish_graph(job, builder)
    del builder  # frees the scene sample before the tiles are computed

    job.runtime.logger.info(format_error_summary(result))
    if result.r2 < _MIN_USEFUL_R2:
        job.runtime.logger.warn(
            f"The spectra explain little of the variance of {result.name}, so the map is hardly "
            "better than the plots' mean. Check their locations and values, or add more plots."
        )

    band_name = sanitise_text(result.name)
    rasters = {
        "quantity": RasterOutput(node_name=result.prediction_node_name, band_names=(band_name,)),
        "uncertainty": RasterOutput(
            node_name=result.uncertainty_node_name,
            band_names=(f"{band_name}, half of the 90% interval",),
        ),
    }
    accumulator = None
    if "report" in job.outputs:
        node_names = [result.prediction_node_name, result.uncertainty_node_name]
        thumbnail_band_count = len(node_names)
        accumulator = ValueAccumulator(
            fitted_graph.executor.scene, node_names, thumbnail_band_count
        )
    model = create_model(job, fitted_graph, rasters)
    write_continuous_outputs(job, fitted_graph, model, accumulator)
    if accumulator:
        job.write_report(create_regression_page, result, accumulator)
    return {"rmse": result.rmse, "r2": result.r2}


def _read_measurements(job: Job, scene: Scene) -> Measurements:
    """Return the plots of all training inputs of `job`, on the grid of `scene`."""
    parameters = job.get_parameters(MapQuantityParameters)
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS, "training")
    measurement_sets = []
    if isinstance(job.request.training, RasterSource):
        raster_source = job.apply_datum_transform(job.request.training, scene.grid)
        measurements, paths = read_value_raster(raster_source, scene, parameters.seed, runtime)
        measurement_sets.append(measurements)
        job.register_input_files(paths)

    field_name = parameters.value_field
    for source in (job.request.training, *get_additional_training(job)):
        if isinstance(source, VectorFeatures):
            features = job.apply_datum_transform(source, scene.grid)
            measurements = read_plots(features, field_name, scene.grid, runtime)
            measurement_sets.append(measurements)
            field_name = measurements.name  # later layers must have the same field
    return concatenate_measurements(measurement_sets, parameters.seed, runtime.logger)
