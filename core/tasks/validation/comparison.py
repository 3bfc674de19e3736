"""Evaluating many methods on the same train/test splits, fitted as in Reduce and classify."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...engine.labels import Labels, create_buffer_mask
from ...fitting.context import FitContext
from ...fitting.graph_builder import GraphBuilder
from ...fitting.training import TrainingSet, require_two_classes
from ...methods.validation.folds import TrainingPixels, assign_folds, split_class_into_groups
from ...model.columns import CLASS_COLUMN
from ...model.graph import evaluate_plan
from ...model.model import DECISION
from ...parameters.choices import Classifier, EmbeddingTarget, Perturbation, SplitStrategy
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ..classification.classifiers import CLASSIFIERS
from ..classification.parameters import ClassifierParameters, ReduceAndClassifyParameters
from ..classification.views import Views, fit_decision_nodes
from ..reduction.band_features import get_input_features
from ..reduction.features import add_reduced_features
from .parameters import CompareMethodsParameters
from .perturbation import create_perturbed_scene
from .ranking import PERTURBATION_LEVELS, CandidateMethod, MethodResult

_CONTEXT_BUFFER_PIXELS = 64  # exceeds the radius of the default spatial context passes


@dataclass(frozen=True, kw_only=True)
class TrainTestSplit:
    """One repeat's split of the labelled pixels."""

    train_indices: np.ndarray  # into the labelled pixels
    training_pixels: TrainingPixels  # the pixels of `train_indices`, with their own inner folds
    test_mask: np.ndarray  # (labelled pixels,)


@dataclass(frozen=True, kw_only=True)
class _SceneRun:
    """One version of the scene, clean or perturbed, and the splits that are evaluated on it."""

    perturbation_level: float
    repeat_index: int
    splits: list[TrainTestSplit]


@dataclass(frozen=True, kw_only=True)
class _Variant:
    """The settings that vary within one candidate method."""

    requested_dimensions: int
    classifier: Classifier


@dataclass(frozen=True, kw_only=True)
class _ClassifierInputs:
    """A classifier's views, and their values at all labelled pixels."""

    feature_count: int
    views: Views
    node_values: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class _TrialResult:
    """The test accuracy of one variant on one split."""

    variant: _Variant
    feature_count: int
    accuracy: float


def create_train_test_split(
    labelled_pixels: TrainingPixels, parameters: CompareMethodsParameters, repeat_index: int
) -> TrainTestSplit:
    """Return the split of `labelled_pixels` for the repeat `repeat_index`.

    Each class trains on at most `parameters.samples` pixels. A disjoint split samples those from
    half of the class's training regions, and tests on the other half.
    """
    rng = np.random.default_rng([parameters.seed, repeat_index])
    is_disjoint = parameters.split is SplitStrategy.DISJOINT
    train_indices_by_class = []
    test_mask = np.zeros(len(labelled_pixels.labels), bool)
    for label in range(labelled_pixels.class_count):
        class_indices = rng.permutation(np.flatnonzero(labelled_pixels.labels == label))
        if is_disjoint:
            group_indices = split_class_into_groups(
                labelled_pixels.group_ids[class_indices], labelled_pixels.positions[class_indices]
            )
            group_count = group_indices.max() + 1
            train_groups = rng.permutation(group_count)[: (group_count + 1) // 2]
            train_pool = class_indices[np.isin(group_indices, train_groups)]
        else:
            pool_size = max(min(parameters.samples, len(class_indices) // 2), 1)
            train_pool = class_indices[:pool_size]
        train_indices_by_class.append(train_pool[: parameters.samples])
        test_mask[np.setdiff1d(class_indices, train_pool)] = True
    train_indices = np.concatenate(train_indices_by_class)

    # Hyperparameters are selected on inner folds of the same kind as the outer split.
    if is_disjoint:
        test_mask &= labelled_pixels.evaluation_mask
        group_ids = labelled_pixels.group_ids[train_indices]
    else:
        group_ids = np.arange(len(train_indices))
    training_pixels = assign_folds(
        labelled_pixels.labels[train_indices],
        group_ids,
        labelled_pixels.positions[train_indices],
        rng,
    )
    return TrainTestSplit(
        train_indices=train_indices, training_pixels=training_pixels, test_mask=test_mask
    )


def list_candidates(parameters: CompareMethodsParameters) -> list[CandidateMethod]:
    """Return the baseline, and every distinct combination of the methods in `parameters`."""
    candidates = [CandidateMethod()]
    combinations = product(parameters.embed_list, parameters.embeddings, parameters.distances)
    for target, embedding, distance in combinations:
        if embedding.is_linear:
            candidate = CandidateMethod(embedding=embedding)
        elif target is EmbeddingTarget.BANDS or parameters.denoise:
            candidate = CandidateMethod(embedding=embedding, distance=distance, embed=target)
        else:
            candidate = CandidateMethod(embedding=embedding, embed=target)
        candidates.append(candidate)
    return list(dict.fromkeys(candidates))


def evaluate_methods(
    context: FitContext, labels: Labels, parameters: CompareMethodsParameters
) -> list[MethodResult]:
    """Return the test accuracies of each method in `parameters`, at each perturbation level."""
    training = GraphBuilder(context).sample_training(labels)
    require_two_classes(training.legend)
    splits = [
        create_train_test_split(training.training_pixels, parameters, repeat_index)
        for repeat_index in range(parameters.repeats)
    ]
    if not all(split.test_mask.any() for split in splits):
        raise BandfoldError(
            "Every class has a single labelled pixel, so none is left to test on; digitise more."
        )
    if not training.training_pixels.multi_group_mask.any():
        context.runtime.logger.warn(
            "Every class has a single training region, so test pixels lie beside training pixels, "
            "and every method's accuracy is optimistically biased."
        )

    trials_by_key: dict[tuple[CandidateMethod, _Variant, float], list[_TrialResult]]
    trials_by_key = defaultdict(list)
    runs = _list_scene_runs(splits, parameters.damage)
    for run, run_runtime in context.runtime.start_phase(Phase.COMPARING_METHODS).iterate(runs):
        run_context = context  # releases the previous perturbed sample before the next is read
        if run.perturbation_level:
            run_context = _create_perturbed_context(context, parameters.damage, run, run_runtime)
        for candidate, candidate_runtime in run_runtime.iterate(list_candidates(parameters)):
            for trial in _run_trials(
                run_context, parameters, candidate, training, run.splits, candidate_runtime
            ):
                trials_by_key[candidate, trial.variant, run.perturbation_level].append(trial)

    return [
        MethodResult(
            candidate=candidate,
            classifier=variant.classifier,
            requested_dimensions=variant.requested_dimensions,
            perturbation_level=level,
            feature_count=round(np.mean([trial.feature_count for trial in trials])),
            accuracies=np.array([trial.accuracy for trial in trials]),
        )
        for (candidate, variant, level), trials in trials_by_key.items()
    ]


def _list_scene_runs(splits: list[TrainTestSplit], perturbation: Perturbation) -> list[_SceneRun]:
    """Return one run on the clean scene for all repeats, and one for each level and repeat."""
    runs = [_SceneRun(perturbation_level=0.0, repeat_index=0, splits=splits)]
    for level in PERTURBATION_LEVELS[perturbation][1:]:
        for index, split in enumerate(splits):
            runs.append(_SceneRun(perturbation_level=level, repeat_index=index, splits=[split]))
    return runs


def _create_perturbed_context(
    context: FitContext, perturbation: Perturbation, run: _SceneRun, runtime: Runtime
) -> FitContext:
    return FitContext.from_scene(
        create_perturbed_scene(context, perturbation, run.perturbation_level, run.repeat_index),
        parameters=context.parameters,
        workspace=context.workspace,
        runtime=runtime.without_progress().without_logging(),
    )


def _run_trials(
    context: FitContext,
    parameters: CompareMethodsParameters,
    candidate: CandidateMethod,
    training: TrainingSet,
    splits: list[TrainTestSplit],
    runtime: Runtime,
) -> Iterator[_TrialResult]:
    """Yield the result of each variant of `candidate` on each of `splits`."""
    classifier_parameters = ClassifierParameters.from_parameters(parameters)
    dimension_list = parameters.dimension_list if candidate.embedding else (0,)
    variants = [
        _Variant(requested_dimensions=dimensions, classifier=classifier)
        for dimensions, classifier in product(dimension_list, parameters.classifier_list)
    ]
    inputs_by_variant: dict[_Variant, _ClassifierInputs] = {}

    def run_trial(split: TrainTestSplit, variant: _Variant) -> _TrialResult:
        inputs = inputs_by_variant[variant]
        train_values = _select_rows(inputs.node_values, split.train_indices)
        test_values = _select_rows(inputs.node_values, split.test_mask)
        decision_nodes = fit_decision_nodes(
            CLASSIFIERS[variant.classifier].fit,
            inputs.views,
            train_values,
            split.training_pixels,
            classifier_parameters,
            validate=False,
            runtime=runtime.create_worker_runtime(),
        ).nodes
        evaluate_plan(decision_nodes, test_values)
        predicted_labels = test_values[DECISION][:, CLASS_COLUMN]
        true_labels = training.training_pixels.labels[split.test_mask]
        accuracy = float(np.mean(predicted_labels == true_labels))
        return _TrialResult(variant=variant, feature_count=inputs.feature_count, accuracy=accuracy)

    # Only the kernel of a pixel embedding is tuned on the labels, and so depends on the split.
    is_split_dependent = candidate.embed is not EmbeddingTarget.BANDS
    for split, split_runtime in runtime.iterate(splits):
        if is_split_dependent or not inputs_by_variant:
            for variant in variants:
                inputs_by_variant[variant] = _compute_classifier_inputs(
                    context,
                    _create_method_parameters(parameters, candidate, variant),
                    candidate,
                    training,
                    split,
                    split_runtime.without_progress(),
                )
        yield from split_runtime.map(partial(run_trial, split), variants)


def _select_rows(node_values: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in node_values.items()}


def _create_method_parameters(
    parameters: CompareMethodsParameters, candidate: CandidateMethod, variant: _Variant
) -> ReduceAndClassifyParameters:
    overrides: dict[str, Any] = {"embed": candidate.embed}
    if candidate.embedding:
        overrides["embedding"] = candidate.embedding
    if candidate.distance:
        overrides["distance"] = candidate.distance
    return ReduceAndClassifyParameters.from_parameters(
        parameters,
        **overrides,
        dimensions=variant.requested_dimensions,
        classifier=variant.classifier,
    )


def _compute_classifier_inputs(
    context: FitContext,
    parameters: ReduceAndClassifyParameters,
    candidate: CandidateMethod,
    training: TrainingSet,
    split: TrainTestSplit,
    runtime: Runtime,
) -> _ClassifierInputs:
    """Fit the features of `candidate`, and evaluate the classifier's views at all of `training`."""
    scene = context.scene
    positions = training.training_pixels.positions
    # A pixel embedding takes its landmarks from the whole scene, which therefore stays unmasked.
    if candidate.embed is EmbeddingTarget.BANDS:
        mask = create_buffer_mask(positions, _CONTEXT_BUFFER_PIXELS, scene.grid, scene.mask)
        scene = replace(scene, mask=mask)
    runtime = runtime.without_logging()
    with ExitStack() as exit_stack:
        workspace = replace(context.workspace, exit_stack=exit_stack)
        builder = GraphBuilder(replace(context, scene=scene, workspace=workspace, runtime=runtime))
        features = get_input_features(builder)
        if candidate.embedding:
            split_training = replace(training, training_pixels=split.training_pixels)
            features = add_reduced_features(builder, parameters, lambda: split_training)
        # The views may depend on the positions of the test pixels, but not on their labels.
        add_views = CLASSIFIERS[parameters.classifier].add_views
        views = add_views(builder, features, parameters, lambda: positions)
        return _ClassifierInputs(
            feature_count=features.node.feature_count,
            views=views,
            node_values=builder.executor.evaluate_at_pixels(views.node_names, positions, runtime),
        )
