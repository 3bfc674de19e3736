"""The preview's fast computations: refit on cached features, render, and select a query point."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from ..engine.executor import TileExecutor
from ..engine.pixel_cache import PixelValueCache, encode_positions
from ..engine.tile import NodeValues
from ..fitting.training import sample_training_pixels
from ..io.labels import open_mask
from ..methods.validation.folds import NO_FOLD, TrainingPixels
from ..model.columns import CLASS_COLUMN
from ..model.graph import SPECTRA, Node, evaluate_plan
from ..model.legend import Legend, LegendClass
from ..model.model import CONFIDENCE, DECISION, PROBABILITIES
from ..parameters.inputs import VectorFeatures
from ..runtime.errors import BandfoldError, Cancelled
from ..runtime.execution import Runtime
from ..runtime.feedback import Feedback
from ..tasks.active_learning.strategies import (
    DIVERSITY_REASON,
    NOVELTY_REASON,
    POOL_PIXEL_COUNT,
    UNCERTAINTY_REASON,
    CandidatePool,
    DiversityQueryStrategy,
    UncertaintyQueryStrategy,
)
from ..tasks.classification.classifiers import fit_classifier
from ..tasks.classification.parameters import ReduceAndClassifyParameters
from ..tasks.classification.views import Views
from .draft import DraftSampler, open_training_labels
from .feature_cache import PreviewTile, TileFeatureCache
from .geometry import Pixel, SceneGeometry
from .rendering import RenderedTile, render_tile
from .spectra import PlotSpectra, compute_plot_spectra

# More than one, since a draft fit does not know every labelled pixel and may select one.
_QUERY_BATCH_SIZE = 5
# The fraction of the pool, nearest in feature space, that is excluded with a skipped pixel.
_EXCLUDED_FRACTION = 0.005
_COLD_START_EXCLUDED_FRACTION = 0.05
_COLD_START_EXCLUDED_LABEL_COUNT = 12
# A query point lists the two most probable classes, and a third that is probable enough.
_MIN_LISTED_CLASS_COUNT = 2
_MAX_LISTED_CLASS_COUNT = 3
_MIN_LISTED_PROBABILITY = 0.1
# The panel's text for each value of the reason field, whose values are part of the PLACES format.
_DESCRIPTION_BY_REASON = {
    UNCERTAINTY_REASON: "The classifier is uncertain",
    NOVELTY_REASON: "Unlike all training samples",
    DIVERSITY_REASON: "Selected for spectral diversity",
}


@dataclass(frozen=True, kw_only=True)
class _FittedClassifier:
    legend: Legend
    nodes: list[Node]
    query_strategy: UncertaintyQueryStrategy


@dataclass(frozen=True, kw_only=True)
class QueryPoint:
    """A pixel that active learning suggests labelling."""

    pixel: Pixel
    reason: str
    # By the value of the class field as text, most probable first. Empty without a classifier.
    class_probabilities: dict[str, float]


class PreviewClassifier:
    """A scene's cached features, and a classifier that is refitted on them. Not thread-safe."""

    def __init__(
        self,
        executor: TileExecutor,
        views: Views,
        parameters: ReduceAndClassifyParameters,
        transform_datum: Callable[[VectorFeatures], VectorFeatures],
        runtime: Runtime,
    ) -> None:
        """Compute the overview. `executor` must have materialized the cached nodes of `views`."""
        self._executor = executor
        self._views = views
        self._parameters = parameters
        self._transform_datum = transform_datum
        self._geometry = SceneGeometry(executor.scene.grid)
        self.exit_stack = ExitStack()  # closing it deletes the scratch files
        self.feature_cache = TileFeatureCache(executor, views.node_names, runtime)
        self._candidate_pool: CandidatePool | None = None
        self._candidate_area: VectorFeatures | None = None  # from which that pool was sampled
        self._pixel_features = PixelValueCache(executor, views.node_names)
        self._pixel_spectra = PixelValueCache(executor, [SPECTRA])
        self._draft_sampler = DraftSampler(executor.scene.grid)
        self._labels = VectorFeatures(geometries=[])
        self._draft_sample = self._draft_sampler.sample_pixels(self._labels, runtime)
        self._fitted: _FittedClassifier | None = None

    @property
    def is_fitted(self) -> bool:
        """Whether a classifier has been fitted on the current labels."""
        return self._fitted is not None

    @property
    def can_fit(self) -> bool:
        """Whether the current labels have at least two classes on valid pixels."""
        return len(self._draft_sample.legend) > 1

    def discard_fit(self) -> None:
        """Forget the fitted classifier."""
        self._fitted = None

    def _create_runtime(self, feedback: Feedback) -> Runtime:
        runtime = Runtime.from_feedback(feedback, thread_count=self._parameters.threads)
        return runtime.without_progress()

    def warm_up(self, labels: VectorFeatures, feedback: Feedback) -> None:
        """Fill the caches with a draft fit on `labels`, so that the next fit is fast.

        Errors in `labels` are ignored here, since the next fit reports them.
        """
        try:
            self.set_labels(labels, feedback)
            self.fit_draft(feedback)
        except Cancelled:
            raise
        except BandfoldError:
            self.discard_fit()

    def set_labels(self, labels: VectorFeatures, feedback: Feedback) -> None:
        """Replace the training features with `labels`, and discard the fitted classifier."""
        runtime = self._create_runtime(feedback)
        self._labels = self._transform_datum(labels)
        self.discard_fit()
        sample = self._draft_sampler.sample_pixels(self._labels, runtime)
        node_values = self._pixel_features.evaluate_at_pixels(sample.positions, runtime)
        valid_mask = ~np.isnan(node_values[self._views.node_names[0]][:, 0])
        self._draft_sample = sample.select_pixels(valid_mask)

    def fit_draft(self, feedback: Feedback) -> None:
        """Fit on a few pixels of each label, which is fast however large the labelled area is."""
        if self.can_fit:
            training_pixels = self._draft_sample.to_training_pixels(self._parameters.seed)
            self._fit(self._draft_sample.legend, training_pixels, self._create_runtime(feedback))

    def fit_full(self, feedback: Feedback) -> None:
        """Fit on the same pixels that Reduce and classify would sample."""
        scene = self._executor.scene
        runtime = self._create_runtime(feedback)
        labels = open_training_labels(self._labels, scene.grid, runtime, scene.region)
        training_set = sample_training_pixels(
            labels, self._executor.read_valid_mask, self._parameters.seed, runtime
        )
        self._fit(training_set.legend, training_set.training_pixels, runtime)

    def _fit(self, legend: Legend, training_pixels: TrainingPixels, runtime: Runtime) -> None:
        # Only the report uses the random folds.
        no_folds = np.full(len(training_pixels.labels), NO_FOLD)
        training_pixels = replace(training_pixels, random_folds=no_folds)
        node_values = self._pixel_features.evaluate_at_pixels(training_pixels.positions, runtime)
        decision = fit_classifier(
            self._views, node_values, training_pixels, self._parameters, runtime
        )
        query_strategy = UncertaintyQueryStrategy(
            view_weights=decision.view_weights,
            node_values=node_values,
            training_pixels=TrainingPixels(**vars(training_pixels)),  # without a draft's limit
        )
        self._fitted = _FittedClassifier(
            legend=legend, nodes=decision.nodes, query_strategy=query_strategy
        )

    def render_tiles(
        self, tiles: Sequence[PreviewTile], feedback: Feedback
    ) -> Iterator[RenderedTile]:
        """Yield the images of the cached `tiles`, or nothing if no classifier is fitted."""
        fitted = self._fitted
        if fitted is None:
            return
        plan = [node for node in fitted.nodes if node.name != PROBABILITIES]

        def classify_tile(tile: PreviewTile) -> RenderedTile:
            valid_mask = self.feature_cache.valid_masks[tile]
            if valid_mask.any():
                node_values = _evaluate_nodes(plan, self.feature_cache.read_node_values(tile))
                class_indices = node_values[DECISION][:, CLASS_COLUMN]
                confidence = node_values[CONFIDENCE][:, 0]
            else:
                class_indices = np.empty(0)
                confidence = np.empty(0)
            return render_tile(
                tile,
                self._geometry,
                fitted.legend,
                valid_mask=valid_mask,
                class_indices=class_indices,
                confidence=confidence,
            )

        yield from self._create_runtime(feedback).map(classify_tile, tiles)

    def compute_tiles(
        self, tiles: Sequence[PreviewTile], feedback: Feedback
    ) -> Iterator[PreviewTile]:
        """Compute and cache the features of `tiles`, and yield each tile once it is cached."""
        return self.feature_cache.compute_tiles(tiles, self._create_runtime(feedback))

    def select_query_point(
        self,
        feedback: Feedback,
        *,
        skipped_pixels: Sequence[Pixel] = (),
        candidate_area: VectorFeatures | None = None,
    ) -> QueryPoint | None:
        """Return the most informative unlabelled pixel in `candidate_area`, or None.

        Pixels whose features are similar to those of `skipped_pixels` are excluded.
        """
        runtime = self._create_runtime(feedback)
        try:
            pool = self._get_candidate_pool(candidate_area, runtime)
        except Cancelled:
            raise
        except BandfoldError:  # no polygon of candidate_area is in the scene
            return None
        fitted = self._fitted
        node_name = self._views.novelty_node_name or self._views.node_names[0]
        strategy = fitted.query_strategy if fitted else DiversityQueryStrategy(node_name=node_name)
        eligible_mask = self._compute_eligible_mask(pool, node_name, skipped_pixels, runtime)
        while eligible_mask.any():
            features = {name: values[eligible_mask] for name, values in pool.node_values.items()}
            eligible_pool = CandidatePool(
                positions=pool.positions[eligible_mask],
                node_values=_evaluate_nodes(fitted.nodes if fitted else [], features),
            )
            batch_size = min(_QUERY_BATCH_SIZE, len(eligible_pool.positions))
            batch = runtime.call(
                strategy.select_query_points, eligible_pool, batch_size, self._parameters.seed
            )
            for (row, column), reason, probabilities in zip(
                batch.positions, batch.reasons, batch.probabilities, strict=True
            ):
                pixel = int(row), int(column)
                if not self._draft_sampler.is_labelled(pixel):
                    top_classes = _list_top_classes(fitted.legend, probabilities) if fitted else {}
                    return QueryPoint(
                        pixel=pixel,
                        reason=_DESCRIPTION_BY_REASON[reason],
                        class_probabilities=top_classes,
                    )
            eligible_mask &= ~_match_positions(pool.positions, batch.positions)
        return None

    def _get_candidate_pool(
        self, candidate_area: VectorFeatures | None, runtime: Runtime
    ) -> CandidatePool:
        if self._candidate_pool is None or candidate_area != self._candidate_area:
            mask = None
            if candidate_area is not None:
                grid = self._executor.scene.grid
                mask = open_mask(self._transform_datum(candidate_area), grid, runtime)
            self._candidate_pool = self.feature_cache.sample_candidate_pool(
                POOL_PIXEL_COUNT, mask, self._parameters.seed
            )
            self._candidate_area = candidate_area
        return self._candidate_pool

    def _compute_eligible_mask(
        self, pool: CandidatePool, node_name: str, skipped_pixels: Sequence[Pixel], runtime: Runtime
    ) -> np.ndarray:
        """Return which of `pool` are neither labelled nor, in `node_name`, like a skipped pixel."""
        excluded_positions = np.reshape(skipped_pixels, (-1, 2))
        if self._fitted is not None:
            training_positions = self._fitted.query_strategy.training_pixels.positions
            excluded_fraction = _EXCLUDED_FRACTION
        else:
            # The cold-start strategy ignores the labels, so it reaches a new class only if the
            # pixels that are similar to them are excluded.
            training_positions = self._draft_sample.positions
            excluded_positions = np.vstack(
                [excluded_positions, training_positions[:_COLD_START_EXCLUDED_LABEL_COUNT]]
            )
            excluded_fraction = _COLD_START_EXCLUDED_FRACTION
        eligible_mask = ~_match_positions(pool.positions, training_positions)
        if not eligible_mask.any():
            return eligible_mask
        excluded = self._pixel_features.evaluate_at_pixels(excluded_positions.astype(int), runtime)
        for features in excluded[node_name]:
            squared_distances = np.square(pool.node_values[node_name] - features).sum(axis=1)
            eligible_mask &= squared_distances > np.quantile(squared_distances, excluded_fraction)
        return eligible_mask

    def compute_spectra(self, pixel: Pixel | None, feedback: Feedback) -> PlotSpectra:
        """Return each class's mean spectrum and, unless it is None, the spectrum of `pixel`."""
        runtime = self._create_runtime(feedback)

        def read_spectra(positions: np.ndarray) -> np.ndarray:
            scaled_spectra = self._pixel_spectra.evaluate_at_pixels(positions, runtime)[SPECTRA]
            return self._executor.bands.unscale_spectra(scaled_spectra)

        legend = self._draft_sample.legend
        class_values = [_format_class_value(legend, entry) for entry in legend.classes]
        return compute_plot_spectra(
            self._executor, read_spectra, self._draft_sample, class_values, pixel
        )


def _format_class_value(legend: Legend, legend_class: LegendClass) -> str:
    """Return the value that `legend_class` has in the class field, as text."""
    return legend_class.name if legend.has_names else str(legend_class.value)


def _match_positions(positions: np.ndarray, other_positions: np.ndarray) -> np.ndarray:
    """Return which of the (n, 2) `positions` occur in `other_positions`."""
    return np.isin(encode_positions(positions), encode_positions(other_positions))


def _evaluate_nodes(plan: Sequence[Node], input_values: NodeValues) -> NodeValues:
    node_values = dict(input_values)
    evaluate_plan(plan, node_values)
    return node_values


def _list_top_classes(legend: Legend, probabilities: np.ndarray) -> dict[str, float]:
    top_classes = {}
    for rank, index in enumerate(np.argsort(-probabilities)[:_MAX_LISTED_CLASS_COUNT]):
        if rank < _MIN_LISTED_CLASS_COUNT or probabilities[index] >= _MIN_LISTED_PROBABILITY:
            class_value = _format_class_value(legend, legend.classes[index])
            top_classes[class_value] = float(probabilities[index])
    return top_classes
