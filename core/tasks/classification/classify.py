"""The Classify task: a classified map from a scene or a feature raster, without reduction."""

from __future__ import annotations

from ...fitting.graph_builder import GraphBuilder
from ..active_learning.query_points import open_candidate_area
from ..inputs import open_scene, open_training_labels
from ..job import Job, TaskResults
from ..library import create_context_with_library
from ..model_outputs import finish_graph
from ..reduction.band_features import get_input_features
from .dispatch import add_classification
from .outputs import write_outputs
from .parameters import ClassifyParameters


def run_task(job: Job) -> TaskResults:
    """Fit a classifier or a clustering on the input's bands, and write the requested outputs."""
    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    candidate_area = open_candidate_area(job, scene)
    context, library = create_context_with_library(job, scene)
    builder = GraphBuilder(context)
    classification = add_classification(
        builder,
        get_input_features(builder),
        job.get_parameters(ClassifyParameters),
        labels=labels,
        library=library,
        writes_features=False,
    )
    fitted_graph = finish_graph(job, builder)
    del builder, context  # releases the sample's memory for the output pass
    return write_outputs(
        job, fitted_graph, classification, features=None, candidate_area=candidate_area
    )
