"""A classifier's views, and fitting a classifier on them with or without ancillary data (EXTRA).

A view is a graph node with one set of features of a pixel, as in multi-view learning.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...fitting.ancillary import get_ancillary_bands
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...methods.classifiers.ancillary import ClassifierFallback, Standardisation
from ...methods.classifiers.base import ClassAndMargin, FeatureView, FittedClassifier
from ...methods.embedding.linear import compute_total_deviation
from ...methods.validation.folds import TrainingPixels
from ...model.graph import ANCILLARY, SPECTRA, Node
from ...model.model import DECISION, SCORES
from ...model.step import Affine
from ...parameters.choices import ContextMode
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ..reduction.band_features import CONTEXT_STEP, FeatureNode
from .parameters import ClassifierParameters

# Node names, which are stored in model files.
STANDARDISED_ANCILLARY = "standard extra"
_SCORES_WITHOUT_ANCILLARY = "plain scores"
_SCORES_WITH_ANCILLARY = "full scores"

_STANDARDISED_RANGE = 4  # an ancillary band's usual range becomes -2 to 2
_ANCILLARY_WEIGHT = 0.55  # their total deviation, relative to that of the view that they join
_OVERALL_MEAN_WEIGHT = 1e-6  # in pixels; it gives a mean to a class without ancillary data


@dataclass(frozen=True, kw_only=True)
class Views:
    """The graph nodes that a classifier takes as input."""

    # Whether each view uses spatial context. The view without context is first, if there is one.
    is_contextual_by_node: dict[str, bool]
    # For each view that ancillary bands join, the node of those bands.
    ancillary_node_names: dict[str, str]
    # The nodes to cache, from which the views can be computed without reading the scene again.
    cached_node_names: list[str]
    # The node on which novelty is detected. If empty, the first view that the classifier uses.
    novelty_node_name: str = ""

    @classmethod
    def from_single_view(
        cls,
        view: NodeReference,
        ancillary: NodeReference | None,
        cached_nodes: Sequence[NodeReference],
    ) -> Views:
        """Return one `view` without context, which `ancillary` joins."""
        return cls(
            is_contextual_by_node={view.name: False},
            ancillary_node_names={view.name: ancillary.name} if ancillary else {},
            cached_node_names=[node.name for node in cached_nodes],
        )

    @property
    def node_names(self) -> list[str]:
        """The nodes whose values at the training pixels a fit needs, without duplicates."""
        names = list(self.is_contextual_by_node)
        if self.novelty_node_name:
            names.append(self.novelty_node_name)
        if self.ancillary_node_names:
            names.extend(self.ancillary_node_names.values())
            names.append(ANCILLARY)
        return list(dict.fromkeys(names))


@dataclass(frozen=True, kw_only=True)
class DecisionFit:
    """The fitted nodes from the views to DECISION, and their out-of-fold decisions."""

    nodes: list[Node]  # in evaluation order
    view_weights: dict[str, float]  # by node name, in the classifier without ancillary data
    context_weight: float  # the total weight of the contextual views, from 0 to 1
    group_fold_decisions: np.ndarray  # (pixels, 2) class and margin; no rows unless validated
    random_fold_decisions: np.ndarray  # likewise, in random folds instead of whole regions


# Takes the views, the training pixels, the parameters, `validate` and the runtime.
ClassifierFitFunction = Callable[
    [Mapping[str, FeatureView], TrainingPixels, ClassifierParameters, bool, Runtime],
    FittedClassifier,
]


def is_context_allowed(features: FeatureNode, parameters: ClassifierParameters) -> bool:
    """Return whether CONTEXT is not Off, and `features` are not smoothed already."""
    return parameters.context is not ContextMode.OFF and CONTEXT_STEP not in features.step_names


def cache_classifier_inputs(
    builder: GraphBuilder, views: Views, features: FeatureNode, *, writes_features: bool
) -> None:
    """Cache the input nodes of `views` in one pass, if they fit in memory.

    If `writes_features` is true, also cache `features`, which the output pass reads.
    """
    node_names = list(views.cached_node_names)
    if writes_features:
        node_names.append(features.node.name)
    if views.ancillary_node_names:
        node_names.append(ANCILLARY)
    node_names = [name for name in node_names if name != SPECTRA]
    if node_names:
        runtime = builder.context.runtime.start_phase(Phase.READING)
        builder.executor.cache_in_memory(node_names, runtime)


def add_standardised_ancillary(builder: GraphBuilder) -> NodeReference | None:
    """Add a node with the ancillary bands on a common scale; return it, or None without EXTRA."""
    bands = get_ancillary_bands(builder.context)
    if not bands:
        return None
    for band in bands:
        if band.low == band.high:
            raise BandfoldError(
                f"{band.name} in EXTRA has no data inside the scene, or a single value; check that "
                "the two overlap, and its NoData value."
            )
    lows, highs = np.array([(band.low, band.high) for band in bands]).T
    step = Standardisation(
        means=(lows + highs) / 2, scale_factors=_STANDARDISED_RANGE / (highs - lows)
    )
    return builder.add_node(STANDARDISED_ANCILLARY, step, builder.get_node(ANCILLARY))


def fit_ancillary_weights(view_values: np.ndarray, ancillary_values: np.ndarray) -> Affine:
    """Return the scaling of (pixels, bands) `ancillary_values` that are appended to a view.

    The scaled bands have equal variances, and together `_ANCILLARY_WEIGHT` times the total
    deviation of the (pixels, features) `view_values`.
    """
    band_count = ancillary_values.shape[1]
    deviations = np.array([compute_total_deviation(band[:, None]) for band in ancillary_values.T])
    target_deviation = _ANCILLARY_WEIGHT * compute_total_deviation(view_values)
    return Affine.from_weights(np.diag(target_deviation / (deviations * band_count**0.5)))


def fit_decision_nodes(
    fit: ClassifierFitFunction,
    views: Views,
    node_values: Mapping[str, np.ndarray],
    training_pixels: TrainingPixels,
    parameters: ClassifierParameters,
    validate: bool,
    runtime: Runtime,
) -> DecisionFit:
    """Fit a classifier with `fit`, and return the nodes from `views` to DECISION.

    `node_values` has the (pixels, features) values of `views.node_names` at `training_pixels`. With
    ancillary data, a second classifier is fitted on the views with those bands appended. The first
    then decides only where an ancillary band is NoData.
    """
    class_count = training_pixels.class_count
    feature_views = {
        name: FeatureView(values=node_values[name], is_contextual=is_contextual)
        for name, is_contextual in views.is_contextual_by_node.items()
    }
    classifier = fit(feature_views, training_pixels, parameters, validate, runtime)
    scores_name = _SCORES_WITHOUT_ANCILLARY if views.ancillary_node_names else SCORES
    view_weights = classifier.view_weights
    nodes = [Node(name=scores_name, input_names=tuple(view_weights), step=classifier.step)]
    group_fold_decisions = classifier.group_fold_decisions
    random_fold_decisions = classifier.random_fold_decisions

    if views.ancillary_node_names:
        has_ancillary = ~np.isnan(node_values[ANCILLARY]).any(axis=1)
        if not has_ancillary.any():
            raise BandfoldError(
                "EXTRA has no data at any training pixel; check that the two overlap."
            )
        weighting_nodes: dict[str, Node] = {}
        for view_name, ancillary_name in views.ancillary_node_names.items():
            ancillary_values = _impute_class_means(
                node_values[ancillary_name], has_ancillary, training_pixels
            )
            weighting = fit_ancillary_weights(node_values[view_name], ancillary_values)
            weighting_nodes[view_name] = Node(
                name=f"extra for {view_name}", input_names=(ancillary_name,), step=weighting
            )
            feature_views[view_name] = FeatureView(
                values=np.hstack([node_values[view_name], weighting(ancillary_values)]),
                is_contextual=views.is_contextual_by_node[view_name],
            )
        classifier = fit(feature_views, training_pixels, parameters, validate, runtime)
        fallback = ClassifierFallback(
            class_count=class_count, ancillary_band_count=node_values[ANCILLARY].shape[1]
        )
        nodes.extend(_create_ancillary_nodes(classifier, weighting_nodes, fallback))
        if validate:
            group_fold_decisions = np.where(
                has_ancillary[:, None], classifier.group_fold_decisions, group_fold_decisions
            )
            random_fold_decisions = np.where(
                has_ancillary[:, None], classifier.random_fold_decisions, random_fold_decisions
            )

    decision_step = ClassAndMargin(class_count=class_count)
    nodes.append(Node(name=DECISION, input_names=(SCORES,), step=decision_step))
    context_weight = sum(
        weight
        for name, weight in classifier.view_weights.items()
        if views.is_contextual_by_node[name]
    )
    return DecisionFit(
        nodes=nodes,
        view_weights=view_weights,
        context_weight=context_weight,
        group_fold_decisions=group_fold_decisions,
        random_fold_decisions=random_fold_decisions,
    )


def _create_ancillary_nodes(
    classifier: FittedClassifier, weighting_nodes: Mapping[str, Node], fallback: ClassifierFallback
) -> list[Node]:
    """Return the nodes up to SCORES for `classifier`, which was fitted with ancillary data.

    `weighting_nodes` maps a view's name to the node of the scaled ancillary bands that follow it.
    """
    input_names = []
    for view_name in classifier.view_weights:
        input_names.append(view_name)
        if view_name in weighting_nodes:
            input_names.append(weighting_nodes[view_name].name)
    fallback_inputs = (_SCORES_WITH_ANCILLARY, _SCORES_WITHOUT_ANCILLARY, ANCILLARY)
    return [
        *weighting_nodes.values(),
        Node(name=_SCORES_WITH_ANCILLARY, input_names=tuple(input_names), step=classifier.step),
        Node(name=SCORES, input_names=fallback_inputs, step=fallback),
    ]


def _impute_class_means(
    ancillary_values: np.ndarray, is_valid: np.ndarray, training_pixels: TrainingPixels
) -> np.ndarray:
    """Replace the rows that are not valid by their class's mean, which does not bias the fit."""
    one_hot_labels = np.eye(training_pixels.class_count)[training_pixels.labels[is_valid]]
    overall_mean = ancillary_values[is_valid].mean(axis=0)
    sums = one_hot_labels.T @ ancillary_values[is_valid] + _OVERALL_MEAN_WEIGHT * overall_mean
    class_means = sums / (one_hot_labels.sum(axis=0)[:, None] + _OVERALL_MEAN_WEIGHT)
    imputed = np.where(is_valid[:, None], ancillary_values, class_means[training_pixels.labels])
    return imputed.astype(np.float32)
