"""Supervised classification: reading the training data, and adding the classifier to the graph."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...engine.labels import Labels, sample_labelled_positions
from ...engine.pixel_cache import PixelValueCache
from ...fitting.graph_builder import GraphBuilder
from ...fitting.library import LibrarySpectra
from ...fitting.training import TrainingSet, require_two_classes
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ...runtime.logger import Logger
from ..active_learning.strategies import UncertaintyQueryStrategy
from ..reduction.band_features import CONTEXT_STEP, FeatureNode
from .classification_fit import ClassificationFit
from .classifiers import CLASSIFIERS, fit_classifier
from .cross_validation import score_cross_validation
from .leave_one_scene_out import RefitInputs
from .library_training import (
    add_library_to_training_set,
    augment_with_mixtures,
    evaluate_library_nodes,
    recalibrate_library,
)
from .parameters import ClassifierParameters
from .views import Views, cache_classifier_inputs, fit_decision_nodes

# `sample_labelled_positions` subsamples only above this count, so fewer positions are all labels.
_MAX_PREFETCHED_PIXEL_COUNT = 10_000


def add_classifier_nodes(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassifierParameters,
    *,
    labels: Labels | None,
    library: LibrarySpectra | None,
    writes_features: bool,
) -> ClassificationFit:
    """Fit and cross-validate `parameters.classifier` on `features`, and add it to the graph.

    It needs `labels`, `library` or both. `writes_features` is whether FEATURES is an output.
    """
    context = builder.context
    spec = CLASSIFIERS[parameters.classifier]
    if library is not None and not spec.is_library_unmodified:
        library = augment_with_mixtures(recalibrate_library(library, context), parameters.seed)
    if labels is None:
        labelled_positions = np.empty((0, 2))
    else:
        labelled_positions = sample_labelled_positions(labels, context.runtime.without_progress())
    views = spec.add_views(builder, features, parameters, lambda: labelled_positions)
    cache_classifier_inputs(builder, views, features, writes_features=writes_features)

    read_runtime, fit_runtime = context.runtime.start_phase(Phase.TRAINING).split(2)
    training_set, node_values = _read_training_data(
        builder, views, labels, labelled_positions, library, read_runtime
    )
    training_pixels = training_set.training_pixels
    decision_fit = fit_classifier(views, node_values, training_pixels, parameters, fit_runtime)
    builder.add_nodes(decision_fit.nodes)

    is_input_smoothed = CONTEXT_STEP in features.step_names
    validation = fit_runtime.call(
        score_cross_validation,
        training_set,
        group_fold_decisions=decision_fit.group_fold_decisions,
        random_fold_decisions=decision_fit.random_fold_decisions,
        context_weight=1 if is_input_smoothed else decision_fit.context_weight,
    )
    for warning in validation.format_warnings():
        fit_runtime.logger.warn(warning)

    refit_inputs = None
    if context.scene.mosaic_parts and training_set.source_labels:
        refit_inputs = RefitInputs(
            fit=partial(fit_decision_nodes, spec.fit, views), node_values=node_values
        )
    return ClassificationFit(
        legend=training_set.legend,
        positions=training_pixels.positions,
        labels=training_pixels.labels,
        query_strategy=UncertaintyQueryStrategy(
            view_weights=decision_fit.view_weights,
            node_values=node_values,
            training_pixels=training_pixels,
        ),
        validation=validation,
        refit_inputs=refit_inputs,
        library=library,
    )


def _read_training_data(
    builder: GraphBuilder,
    views: Views,
    labels: Labels | None,
    labelled_positions: np.ndarray,
    library: LibrarySpectra | None,
    runtime: Runtime,
) -> tuple[TrainingSet, dict[str, np.ndarray]]:
    """Return the training set, and the (pixels, features) values of `views.node_names` in it.

    The scene's pixels come first, and then the spectra of `library`.
    """
    training_set = None
    value_parts = []
    if labels is not None:
        pixel_cache = PixelValueCache(builder.executor, views.node_names)
        if len(labelled_positions) < _MAX_PREFETCHED_PIXEL_COUNT:
            # This read also yields the validity mask, so sampling does not read the scene again.
            pixel_cache.evaluate_at_pixels(labelled_positions, runtime)
        training_set = builder.sample_training(labels)
        if library is None:
            require_two_classes(training_set.legend)
        _log_training_size(training_set, runtime.logger)
        positions = training_set.training_pixels.positions
        value_parts.append(pixel_cache.evaluate_at_pixels(positions, runtime))
    if library is not None:
        scene_class_count = len(training_set.legend.names) if training_set else 0
        seed = builder.context.parameters.seed
        training_set = add_library_to_training_set(training_set, library, seed)
        added_class_names = training_set.legend.names[scene_class_count:]
        if scene_class_count > 0 and added_class_names:
            runtime.logger.info(f"LIBRARY adds classes of its own: {', '.join(added_class_names)}.")
        value_parts.append(
            runtime.call(evaluate_library_nodes, builder.graph, views.node_names, library.spectra)
        )
    if training_set is None:
        raise ValueError("A classifier requires `labels` or `library`, but both are None.")
    node_values = {}
    for name in views.node_names:
        node_values[name] = np.vstack([part[name] for part in value_parts])
    return training_set, node_values


def _log_training_size(training_set: TrainingSet, logger: Logger) -> None:
    pixels = training_set.training_pixels
    labelled_count = training_set.labelled_pixel_counts.sum()
    region_count = pixels.group_ids.max() + 1
    logger.info(
        f"Training on {len(pixels.labels):,} of {labelled_count:,} labelled pixels, in "
        f"{region_count:,} training regions and {pixels.class_count} classes."
    )
