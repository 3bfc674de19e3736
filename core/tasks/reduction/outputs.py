"""The outputs of the tasks that give features and no classes."""

from __future__ import annotations

from ...fitting.fitted_graph import FittedGraph
from ..job import Job
from ..model_outputs import create_model, write_continuous_outputs
from .band_features import FeatureNode


def write_feature_outputs(job: Job, fitted_graph: FittedGraph, features: FeatureNode) -> None:
    """Write FEATURES and MODEL, if they were requested."""
    rasters = {"features": features.to_raster()}
    model = create_model(job, fitted_graph, rasters, step_names=features.step_names)
    write_continuous_outputs(job, fitted_graph, model)
