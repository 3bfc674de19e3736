"""Fitting the estimator of fractional cover to endmembers.

The estimator is either fully constrained linear unmixing, or kernel ridge regression on synthetic
mixtures (Okujeni et al., 2013). Its error is cross-validated on mixtures of held-out endmembers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...engine.labels import Labels
from ...engine.tile import NodeValues
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...fitting.library import LibrarySpectra
from ...methods.embedding.linear import compute_total_deviation
from ...methods.mixtures import (
    create_synthetic_mixtures,
    fit_fraction_regression,
    fit_within_class_whitening,
)
from ...methods.regression import SimplexProjection
from ...methods.unmixing import MAX_ENDMEMBER_COUNT, fit_unmixing
from ...methods.validation.folds import NO_FOLD, create_held_out_masks
from ...model.bands import ScaledBands
from ...model.graph import ANCILLARY, SPECTRA, Node
from ...model.legend import Legend
from ...model.step import Affine
from ...parameters.choices import UnmixingMethod
from ...parameters.limits import MAX_REGRESSED_CLASSES
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ..regression.predictors import (
    add_missing_data_fallback,
    evaluate_last_node,
    fit_ancillary_view,
    fit_pca_view,
)
from .endmembers import Endmembers, collect_endmembers
from .parameters import CoverFractionsParameters

_FINAL_MIXTURE_COUNT = 16_000
_FOLD_TRAINING_MIXTURE_COUNT = 2000
_FOLD_TEST_MIXTURE_COUNT = 500
# The within-class scatter that is added to the mixtures, as a multiple of that of the endmembers.
_TRAINING_VARIATION = 0.3
_TEST_VARIATION = 0
# The Nyström centres of the kernel ridge regression. The minimum per class takes precedence.
_MAX_CENTRE_COUNT = 400
_MIN_MIXTURES_PER_CENTRE = 10
_MIN_CENTRES_PER_CLASS = 20
_ANCILLARY_WEIGHTS = (0.3, 1)  # relative to the spectral features

# Takes endmembers, a random generator and the number of mixtures that it may synthesise. Returns
# nodes, the last of which gives the fractions.
_FitFunction = Callable[[Endmembers, np.random.Generator, int], list[Node]]


@dataclass(frozen=True, kw_only=True)
class UnmixingResult:
    """The output node of a fitted unmixing, with its endmembers and cross-validated errors."""

    node_name: str
    legend: Legend
    endmember_spectra: np.ndarray  # (n, bands), in the scene's units
    endmember_labels: np.ndarray  # (n,) class indices
    mean_absolute_errors: np.ndarray  # (classes,); NaN for a class that cannot be held out
    method_description: str  # a sentence for the log and the report


@dataclass(frozen=True, kw_only=True)
class _SelectedModel:
    """The candidate with the smallest cross-validated error, refitted on all endmembers."""

    node: NodeReference
    candidate_index: int
    mean_absolute_errors: np.ndarray  # (classes,)


def fit_fractions(
    builder: GraphBuilder,
    labels: Labels | None,
    library: LibrarySpectra | None,
    parameters: CoverFractionsParameters,
) -> UnmixingResult:
    """Add to `builder` the nodes that estimate each class's fraction of a pixel.

    The endmembers are the pixels of `labels`, the spectra of `library`, or both. With a library or
    with linear unmixing, the scene must have no ancillary data.
    """
    legend, endmembers = collect_endmembers(builder, labels, library)
    bands = builder.context.bands
    runtime = builder.context.runtime.start_phase(Phase.FITTING)
    if parameters.fraction_method is UnmixingMethod.LINEAR_UNMIXING:
        model, description = _add_linear_unmixing(builder, endmembers, legend, runtime)
    else:
        model, description = _add_mixture_regression(builder, endmembers, legend, runtime)
    return UnmixingResult(
        node_name=model.node.name,
        legend=legend,
        endmember_spectra=bands.unscale_spectra(_split_inputs(endmembers.values, bands)[SPECTRA]),
        endmember_labels=endmembers.labels,
        mean_absolute_errors=model.mean_absolute_errors,
        method_description=description,
    )


def _split_inputs(values: np.ndarray, bands: ScaledBands) -> NodeValues:
    """Split the columns of `values` into SPECTRA and ANCILLARY; the latter may have no columns."""
    spectra, ancillary_values = np.hsplit(values, [len(bands.indices)])
    return {SPECTRA: spectra, ANCILLARY: ancillary_values}


def _add_linear_unmixing(
    builder: GraphBuilder, endmembers: Endmembers, legend: Legend, runtime: Runtime
) -> tuple[_SelectedModel, str]:
    """Add fully constrained linear unmixing; return the model and a sentence that describes it."""
    candidates = [partial(_fit_linear_unmixing, bands=builder.context.bands)]
    model = _add_best_model(builder, candidates, endmembers, runtime)
    endmember_count = len(endmembers.labels)
    description = f"Fully constrained linear unmixing, on {endmember_count:,} endmembers."
    if endmember_count > max(MAX_ENDMEMBER_COUNT, len(legend)):
        description += " Similar ones of a class were averaged."
    return model, description


def _add_mixture_regression(
    builder: GraphBuilder, endmembers: Endmembers, legend: Legend, runtime: Runtime
) -> tuple[_SelectedModel, str]:
    """Add a regression on synthetic mixtures; return the model and a sentence that describes it.

    With ancillary data, a second regression uses that too, and the first applies only where it is
    missing.
    """
    if len(legend) > MAX_REGRESSED_CLASSES:
        raise BandfoldError(
            f"There are {len(legend)} classes, and Automatic takes {MAX_REGRESSED_CLASSES}; choose "
            "a field with fewer, or Linear unmixing as METHOD."
        )
    bands = builder.context.bands
    runtimes = runtime.split(2 if ANCILLARY in builder.graph.feature_counts else 1)
    inputs = _split_inputs(endmembers.values, bands)
    fit = partial(_fit_mixture_regression, bands=bands)

    unit_length_options = (False, True)
    candidates = [
        partial(fit, is_unit_length=option, ancillary_weight=0) for option in unit_length_options
    ]
    spectral_endmembers = replace(endmembers, values=inputs[SPECTRA])
    model = _add_best_model(builder, candidates, spectral_endmembers, runtimes[0])
    is_unit_length = unit_length_options[model.candidate_index]

    if inputs[ANCILLARY].size:
        has_ancillary = ~np.isnan(inputs[ANCILLARY].sum(axis=1))
        _check_ancillary_coverage(endmembers.labels, has_ancillary, legend)
        candidates = [
            partial(fit, is_unit_length=is_unit_length, ancillary_weight=weight)
            for weight in _ANCILLARY_WEIGHTS
        ]
        ancillary_model = _add_best_model(
            builder, candidates, endmembers.select_subset(has_ancillary), runtimes[1]
        )
        node = add_missing_data_fallback(builder, primary=ancillary_model.node, fallback=model.node)
        model = replace(ancillary_model, node=node)

    predictors = "the spectra's shape alone" if is_unit_length else "shape and brightness"
    description = (
        f"Regression on synthetic mixtures of {len(endmembers.labels):,} endmembers, "
        f"by {predictors}."
    )
    return model, description


def _check_ancillary_coverage(
    labels: np.ndarray, has_ancillary: np.ndarray, legend: Legend
) -> None:
    uncovered_names = legend.select_classes(np.setdiff1d(labels, labels[has_ancillary])).names
    if uncovered_names:
        raise BandfoldError(
            f"EXTRA has no data under the training samples of {', '.join(uncovered_names)}; "
            "digitise some where it has, or leave EXTRA out."
        )


def _add_best_model(
    builder: GraphBuilder,
    candidates: Sequence[_FitFunction],
    endmembers: Endmembers,
    runtime: Runtime,
) -> _SelectedModel:
    """Cross-validate `candidates`, and add the best one to `builder`."""
    seed = builder.context.parameters.seed
    bands = builder.context.bands
    # A class that lies in a single fold cannot be held out.
    class_fold_pairs = np.unique([endmembers.labels, endmembers.folds], axis=1)
    fold_counts = np.bincount(class_fold_pairs[0])
    has_single_fold = fold_counts[endmembers.labels] == 1
    endmembers = replace(endmembers, folds=np.where(has_single_fold, NO_FOLD, endmembers.folds))

    candidate_errors = [
        _cross_validate(fit, endmembers, bands, seed, candidate_runtime)
        for fit, candidate_runtime in runtime.iterate(candidates)
    ]
    best_index = int(np.argmin(np.mean(candidate_errors, axis=1)))
    rng = np.random.default_rng(seed)
    nodes = runtime.call(candidates[best_index], endmembers, rng, _FINAL_MIXTURE_COUNT)
    errors = candidate_errors[best_index]
    errors[endmembers.labels[has_single_fold]] = np.nan
    return _SelectedModel(
        node=builder.add_nodes(nodes), candidate_index=best_index, mean_absolute_errors=errors
    )


def _cross_validate(
    fit: _FitFunction, endmembers: Endmembers, bands: ScaledBands, seed: int, runtime: Runtime
) -> np.ndarray:
    """Return the (classes,) mean absolute errors of `fit`, on mixtures of held-out endmembers."""

    def evaluate_fold(is_held_out: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(seed)
        # A class without held-out endmembers enters the test mixtures with its training ones.
        is_class_held_out = np.isin(endmembers.labels, endmembers.labels[is_held_out])
        test_set = endmembers.select_subset(is_held_out | ~is_class_held_out)
        mixtures, true_fractions = create_synthetic_mixtures(
            test_set.values, test_set.labels, _FOLD_TEST_MIXTURE_COUNT, _TEST_VARIATION, rng
        )
        nodes = fit(endmembers.select_subset(~is_held_out), rng, _FOLD_TRAINING_MIXTURE_COUNT)
        predicted_fractions = evaluate_last_node(nodes, _split_inputs(mixtures, bands))
        return np.abs(predicted_fractions - true_fractions).mean(axis=0)

    fold_errors = list(runtime.map(evaluate_fold, create_held_out_masks(endmembers.folds)))
    if not fold_errors:
        return np.zeros(endmembers.labels.max() + 1)
    return np.mean(fold_errors, axis=0)


def _fit_linear_unmixing(
    endmembers: Endmembers, _rng: np.random.Generator, _mixture_count: int, *, bands: ScaledBands
) -> list[Node]:
    step = fit_unmixing(endmembers.values, endmembers.labels, bands.highs - bands.lows)
    return [Node(name="fractions", input_names=(SPECTRA,), step=step)]


def _fit_mixture_regression(
    endmembers: Endmembers,
    rng: np.random.Generator,
    mixture_count: int,
    *,
    bands: ScaledBands,
    is_unit_length: bool,
    ancillary_weight: float,
) -> list[Node]:
    """Return the nodes of a PCA view, a kernel ridge regression and a projection onto the simplex.

    The view is of spectra of length 1 if `is_unit_length`, and else is whitened within the classes.
    An `ancillary_weight` of 0 omits the ancillary bands.
    """
    class_count = int(endmembers.labels.max()) + 1
    name = "fractions with extra" if ancillary_weight else "fractions"
    mixtures, true_fractions = create_synthetic_mixtures(
        endmembers.values, endmembers.labels, mixture_count, _TRAINING_VARIATION, rng
    )
    mixture_inputs = _split_inputs(mixtures, bands)
    endmember_inputs = _split_inputs(endmembers.values, bands)

    nodes = fit_pca_view(
        f"view for {name}", mixture_inputs[SPECTRA], bands, is_unit_length=is_unit_length
    )
    projection = nodes[-1].step
    if not is_unit_length and isinstance(projection, Affine):
        endmember_features = evaluate_last_node(nodes, endmember_inputs)
        whitening = fit_within_class_whitening(endmember_features, endmembers.labels)
        nodes[-1] = replace(nodes[-1], step=projection.compose(whitening))
    features = evaluate_last_node(nodes, mixture_inputs)
    feature_scales = np.full(features.shape[1], 1 / compute_total_deviation(features))
    input_names = [nodes[-1].name]

    if ancillary_weight:
        ancillary_view = fit_ancillary_view(endmember_inputs[ANCILLARY])
        nodes.append(ancillary_view)
        input_names.append(ancillary_view.name)
        features = np.hstack([features, evaluate_last_node([ancillary_view], mixture_inputs)])
        ancillary_scales = np.full(mixture_inputs[ANCILLARY].shape[1], ancillary_weight)
        feature_scales = np.append(feature_scales, ancillary_scales)

    centre_count = min(_MAX_CENTRE_COUNT, mixture_count // _MIN_MIXTURES_PER_CENTRE)
    centre_count = max(centre_count, _MIN_CENTRES_PER_CLASS * class_count)
    regression = fit_fraction_regression(features, feature_scales, true_fractions, centre_count)
    regression_node = Node(name=f"raw {name}", input_names=tuple(input_names), step=regression)
    simplex_node = Node(
        name=name,
        input_names=(regression_node.name,),
        step=SimplexProjection(class_count=class_count),
    )
    return [*nodes, regression_node, simplex_node]
