"""The Dimensionality reduction task: a feature raster from an embedding of the bands."""

from __future__ import annotations

from ...fitting.graph_builder import GraphBuilder
from ...reporting.tables import format_matrix_csv
from ..inputs import create_fit_context, open_scene
from ..job import Job, TaskResults
from ..model_outputs import finish_graph
from .band_features import add_band_embedding, get_band_distances
from .outputs import write_feature_outputs
from .parameters import EmbedBandsParameters


def run_task(job: Job) -> TaskResults:
    """Fit a band embedding on the scene, and write the requested outputs."""
    parameters = job.get_parameters(EmbedBandsParameters)
    builder = GraphBuilder(create_fit_context(job, open_scene(job)))
    features = add_band_embedding(builder, parameters)
    if "matrix" in job.outputs:
        distances = get_band_distances(builder.context, parameters)
        band_numbers = builder.context.bands.indices + 1
        job.outputs.write_text("matrix", format_matrix_csv(band_numbers, distances))
    fitted_graph = finish_graph(job, builder)
    del builder  # releases the sample's memory for the output pass
    write_feature_outputs(job, fitted_graph, features)
    return {}
