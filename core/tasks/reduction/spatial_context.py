"""The Spatial context task: a feature raster after edge-preserving smoothing."""

from __future__ import annotations

from ...fitting.graph_builder import GraphBuilder
from ..inputs import create_fit_context, open_scene
from ..job import Job, TaskResults
from ..model_outputs import finish_graph
from .band_features import CONTEXT_STEP, add_spatial_context, get_input_features, is_step_applied
from .outputs import write_feature_outputs
from .parameters import SpatialContextParameters


def run_task(job: Job) -> TaskResults:
    """Fit the spatial context filter on the scene, and write the filtered features."""
    builder = GraphBuilder(create_fit_context(job, open_scene(job)))
    features = get_input_features(builder)
    if not is_step_applied(features, CONTEXT_STEP, job.runtime.logger):
        features = add_spatial_context(
            builder, features, job.get_parameters(SpatialContextParameters)
        )
    fitted_graph = finish_graph(job, builder)
    del builder  # releases the sample's memory for the output pass
    write_feature_outputs(job, fitted_graph, features)
    return {}
