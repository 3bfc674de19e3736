"""The registry of supervised classifiers, and fitting one with its novelty and its confidence."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...fitting.graph_builder import GraphBuilder
from ...methods.classifiers import (
    forest,
    maximum_likelihood,
    nearest_neighbour,
    spectral_angle,
    svm,
)
from ...methods.classifiers.confidence import (
    CalibrationPrior,
    ClassProbabilities,
    create_weak_prior,
    fit_calibration,
)
from ...methods.classifiers.novelty import fit_novelty
from ...methods.embedding.linear import fit_pca
from ...methods.validation.folds import TrainingPixels
from ...model.graph import ANCILLARY, Node
from ...model.model import CONFIDENCE, DECISION, NOVELTY, PROBABILITIES, SCORES
from ...parameters.choices import Classifier, ContextMode
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ..reduction.band_features import CONTEXT_STEP, FeatureNode, add_spatial_context
from . import automatic
from .automatic_views import RESIDUAL, add_automatic_views
from .parameters import ClassifierParameters
from .views import (
    ClassifierFitFunction,
    DecisionFit,
    Views,
    add_standardised_ancillary,
    fit_decision_nodes,
    is_context_allowed,
)

# Spectral angle detects novelty on principal components of the unit spectra.
_NOVELTY_COMPONENT_COUNT = 8
_MAX_PCA_PIXEL_COUNT = 5000


@dataclass(frozen=True, kw_only=True)
class ClassifierSpec:
    """A classifier: how its views are added to the graph, and how it is fitted on them."""

    # The last argument returns the (n, 2) rows and columns of the training data.
    add_views: Callable[
        [GraphBuilder, FeatureNode, ClassifierParameters, Callable[[], np.ndarray]], Views
    ]
    fit: ClassifierFitFunction
    calibration_prior: CalibrationPrior
    is_library_unmodified: bool = False  # otherwise it is recalibrated, and mixtures are added


def _add_feature_views(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassifierParameters,
    get_training_positions: Callable[[], np.ndarray],
) -> Views:
    """Return as views `features`, their spatial context, or both for a grid search to select."""
    is_contextual_by_node = {}
    cached_node_names = []
    uses_context = is_context_allowed(features, parameters)
    if not uses_context or parameters.context is not ContextMode.ON:
        is_contextual_by_node[features.node.name] = False
        cached_node_names.append(features.node.name)
    if uses_context:
        context_features = add_spatial_context(builder, features, parameters)
        is_contextual_by_node[context_features.node.name] = True
        cached_node_names.extend(builder.graph.nodes[CONTEXT_STEP].input_names)
    novelty_node_name = cached_node_names[-1]

    ancillary = add_standardised_ancillary(builder)
    ancillary_node_names = {}
    if ancillary is not None:
        ancillary_node_names = dict.fromkeys(is_contextual_by_node, ancillary.name)
        cached_node_names.append(ancillary.name)
    return Views(
        is_contextual_by_node=is_contextual_by_node,
        ancillary_node_names=ancillary_node_names,
        cached_node_names=cached_node_names,
        novelty_node_name=novelty_node_name,
    )


def _add_unit_spectra_view(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassifierParameters,
    get_training_positions: Callable[[], np.ndarray],
) -> Views:
    """Add the input's spectra at unit length. An angle between `features` would have no meaning."""
    normalisation = spectral_angle.UnitNormalisation.from_bands(builder.context.bands)
    if ANCILLARY in builder.graph.feature_counts or parameters.context is ContextMode.ON:
        raise BandfoldError(
            "Spectral angle compares spectra alone; leave out EXTRA and set CONTEXT to Automatic, "
            "or choose another classifier."
        )
    unit_spectra = builder.add_node("unit spectra", normalisation, builder.spectra)
    spectra = builder.context.sample.spectra
    stride = len(spectra) // _MAX_PCA_PIXEL_COUNT + 1
    pca, _ = fit_pca(normalisation(spectra[::stride]))
    components = builder.add_node(
        "unit components", pca.truncate_outputs(_NOVELTY_COMPONENT_COUNT), unit_spectra
    )
    return Views(
        is_contextual_by_node={unit_spectra.name: False},
        ancillary_node_names={},
        cached_node_names=[],
        novelty_node_name=components.name,
    )


# The calibration priors are logistic fits on eight public scenes, with one training pixel a class.
CLASSIFIERS = {
    Classifier.AUTOMATIC: ClassifierSpec(
        add_views=add_automatic_views,
        fit=automatic.fit,
        calibration_prior=automatic.CALIBRATION_PRIOR,
    ),
    Classifier.SVM: ClassifierSpec(
        add_views=_add_feature_views,
        fit=svm.fit,
        calibration_prior=create_weak_prior(intercept=-0.7, slope=4.4),
    ),
    Classifier.NEAREST_NEIGHBOUR: ClassifierSpec(
        add_views=_add_feature_views,
        fit=nearest_neighbour.fit,
        calibration_prior=create_weak_prior(intercept=-0.8, slope=10.8),
    ),
    Classifier.RANDOM_FOREST: ClassifierSpec(
        add_views=_add_feature_views,
        fit=forest.fit,
        calibration_prior=create_weak_prior(intercept=-1.2, slope=10.2),
    ),
    Classifier.SPECTRAL_ANGLE: ClassifierSpec(
        add_views=_add_unit_spectra_view,
        fit=spectral_angle.fit,
        calibration_prior=create_weak_prior(intercept=-1.4, slope=7.2),
        is_library_unmodified=True,
    ),
    Classifier.MAXIMUM_LIKELIHOOD: ClassifierSpec(
        add_views=_add_feature_views,
        fit=maximum_likelihood.fit,
        calibration_prior=create_weak_prior(intercept=-5.9, slope=0.56),
    ),
}


def fit_classifier(
    views: Views,
    node_values: Mapping[str, np.ndarray],
    training_pixels: TrainingPixels,
    parameters: ClassifierParameters,
    runtime: Runtime,
) -> DecisionFit:
    """Fit and cross-validate `parameters.classifier`, with its novelty and its calibration.

    `node_values` has the (pixels, features) values of `views.node_names` at `training_pixels`. The
    result's nodes end with DECISION, NOVELTY, CONFIDENCE and PROBABILITIES.
    """
    spec = CLASSIFIERS[parameters.classifier]
    decision_fit = fit_decision_nodes(
        spec.fit, views, node_values, training_pixels, parameters, validate=True, runtime=runtime
    )
    novelty_input_name = views.novelty_node_name or next(iter(decision_fit.view_weights))
    novelty = runtime.call(
        fit_novelty,
        node_values[novelty_input_name],
        training_pixels,
        spec.calibration_prior.margin_coefficient,
        node_values.get(RESIDUAL),
    )
    calibration = runtime.call(
        fit_calibration, decision_fit.group_fold_decisions, training_pixels, spec.calibration_prior
    )
    probabilities = ClassProbabilities(
        class_count=training_pixels.class_count,
        logistic_coefficients=calibration.logistic_coefficients,
    )
    nodes = [
        *decision_fit.nodes,
        Node(name=NOVELTY, input_names=(DECISION, novelty_input_name), step=novelty),
        Node(name=CONFIDENCE, input_names=(DECISION, NOVELTY), step=calibration),
        Node(name=PROBABILITIES, input_names=(SCORES,), step=probabilities),
    ]
    return replace(decision_fit, nodes=nodes)
