"""Unsupervised classification with k-means, for a run without training data."""

from __future__ import annotations

import numpy as np

from ...fitting.graph_builder import GraphBuilder
from ...methods.classifiers.base import ClassAndMargin
from ...methods.classifiers.nearest_neighbour import fit_kmeans
from ...model.columns import CLASS_COLUMN, MARGIN_COLUMN
from ...model.legend import create_numbered_legend
from ...model.model import CONFIDENCE, DECISION, SCORES
from ...parameters.choices import ContextMode
from ...runtime.feedback import Phase
from ..active_learning.strategies import DiversityQueryStrategy
from ..reduction.band_features import CONTEXT_STEP, FeatureNode, add_spatial_context
from .classification_fit import ClassificationFit
from .parameters import ClassificationParameters
from .views import (
    Views,
    add_standardised_ancillary,
    cache_classifier_inputs,
    fit_ancillary_weights,
    is_context_allowed,
)

_MAX_KMEANS_PIXEL_COUNT = 20_000


def add_clustering_nodes(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassificationParameters,
    *,
    writes_features: bool,
) -> ClassificationFit:
    """Fit k-means on `features`, and add SCORES, DECISION and CONFIDENCE (the margin) to the graph.

    The features are smoothed only if CONTEXT is On. `writes_features` is whether FEATURES is an
    output.
    """
    sample = builder.context.sample
    view = features.node
    ancillary = add_standardised_ancillary(builder)
    if parameters.context is ContextMode.ON and is_context_allowed(features, parameters):
        view = add_spatial_context(builder, features, parameters).node
        cached_node_names = list(builder.graph.nodes[CONTEXT_STEP].input_names)
        if ancillary:
            cached_node_names.append(ancillary.name)
        views = Views(
            is_contextual_by_node={view.name: True},
            ancillary_node_names={},
            cached_node_names=cached_node_names,
        )
        cache_classifier_inputs(builder, views, features, writes_features=writes_features)

    runtime = builder.context.runtime.start_phase(Phase.CLUSTERING)
    rng = np.random.default_rng(parameters.seed)
    sample_indices = np.sort(rng.permutation(len(sample.rows))[:_MAX_KMEANS_PIXEL_COUNT])
    positions = sample.positions[sample_indices]
    if view.name == CONTEXT_STEP:
        values = builder.evaluate_at_pixels(view, positions, runtime)
    else:
        values = builder.evaluate_on_sample(view, runtime)[sample_indices]
    inputs = [view]
    if ancillary:
        ancillary_values = builder.evaluate_at_pixels(ancillary, positions, runtime)
        weighting = fit_ancillary_weights(values, ancillary_values)
        inputs.append(builder.add_node("weighted extra", weighting, ancillary))
        values = np.hstack([values, weighting(ancillary_values)])

    kmeans = runtime.call(fit_kmeans, values, parameters.clusters, parameters.seed)
    scores = builder.add_node(SCORES, kmeans, *inputs)
    decision = builder.add_node(DECISION, ClassAndMargin(class_count=kmeans.class_count), scores)
    builder.select_columns(CONFIDENCE, [MARGIN_COLUMN], decision)
    runtime.logger.info(
        f"No training data was given, so the map shows {kmeans.class_count} clusters, and has no "
        "accuracy."
    )
    return ClassificationFit(
        legend=create_numbered_legend(range(1, kmeans.class_count + 1), "Cluster"),
        positions=positions,
        labels=kmeans(values)[:, CLASS_COLUMN].astype(int),
        query_strategy=DiversityQueryStrategy(node_name=view.name),
    )
