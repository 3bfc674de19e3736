"""The Reduce and classify task: features from the scene, and a classified map from them."""

from __future__ import annotations

from functools import partial

from ...fitting.graph_builder import GraphBuilder
from ..active_learning.query_points import open_candidate_area
from ..inputs import open_scene, open_training_labels
from ..job import Job, TaskResults
from ..library import create_context_with_library
from ..model_outputs import finish_graph
from ..reduction.features import add_reduced_features
from ..reduction.pixel_features import release_landmark_matrices
from .dispatch import add_classification
from .outputs import write_outputs
from .parameters import ReduceAndClassifyParameters


def run_task(job: Job) -> TaskResults:
    """Fit the features and a classifier or a clustering, and write the requested outputs."""
    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    candidate_area = open_candidate_area(job, scene)
    parameters = job.get_parameters(ReduceAndClassifyParameters)
    context, library = create_context_with_library(job, scene)
    builder = GraphBuilder(context)
    features = add_reduced_features(
        builder, parameters, partial(builder.sample_training, labels) if labels else None
    )
    release_landmark_matrices(context)
    context.workspace.disk_space_estimator.register_output("features", features.node.feature_count)
    classification = add_classification(
        builder,
        features,
        parameters,
        labels=labels,
        library=library,
        writes_features="features" in job.outputs,
    )
    fitted_graph = finish_graph(job, builder)
    del builder, context  # releases the sample's memory for the output pass
    return write_outputs(
        job, fitted_graph, classification, features=features, candidate_area=candidate_area
    )
