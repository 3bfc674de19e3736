"""Fitting a pixel embedding: landmark pixels, a kernel, and an out-of-sample extension."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...fitting.context import FitContext
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...fitting.training import TrainingSet, require_two_classes
from ...kernels.pairwise import find_nearest_centres
from ...methods.embedding.axes import Dissimilarities, EmbeddingAxes
from ...methods.embedding.pixels import (
    DEFAULT_PIXEL_FEATURE_COUNT,
    PatchFeatures,
    compute_landmark_axes,
    select_farthest_points,
    select_landmarks,
)
from ...methods.embedding.proximity import Landmarks
from ...methods.embedding.registry import EMBEDDINGS
from ...methods.embedding.tuning import (
    KernelParameters,
    create_kernel_candidates,
    create_landmarks,
    tune_kernel_parameters,
)
from ...methods.sample import compute_random_keys
from ...methods.validation.folds import rank_within_groups
from ...model.graph import POSITION
from ...parameters.limits import MAX_BANDS
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from .band_features import PIXEL_EMBEDDING_STEP, FeatureNode, is_step_applied, log_feature_count
from .parameters import EmbeddingParameters, PixelEmbeddingParameters

_PROTOTYPE_COUNT = 64
_MAX_PROTOTYPE_SAMPLE_COUNT = 10_000  # the pixels from which the prototypes are selected
_RANDOM_CANDIDATES_PER_LANDMARK = 4
_OUTLIERS_PER_PROTOTYPE = 32
_MAX_LOCAL_RADIUS_PIXELS = 50  # a kernel with a larger radius cannot separate adjacent fields

# The columns of a table of landmark candidates. Within a group, the lowest keys are retained.
_GROUP_COLUMN = 0
_KEY_COLUMN = 1
_POSITION_COLUMNS = slice(2, 4)
_CANDIDATE_COLUMN_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class LandmarkLayout:
    """The positions of the landmark pixels."""

    positions: np.ndarray  # (landmarks, 2): row and column
    mean_spacing: float  # in pixels: sqrt(valid pixels / landmarks)


def add_pixel_embedding(
    builder: GraphBuilder,
    source: FeatureNode,
    parameters: PixelEmbeddingParameters,
    *,
    uses_proximity: bool,
    sample_training: Callable[[], TrainingSet] | None,
) -> FeatureNode:
    """Fit `parameters.embedding` on landmark pixels of `source`, and add it to the graph.

    If `uses_proximity` is true, the kernel has a spatial term. If `sample_training` is given, the
    kernel is tuned on the training set that it returns.
    """
    context = builder.context
    if is_step_applied(source, PIXEL_EMBEDDING_STEP, context.runtime.logger):
        return source
    node = source.node
    if node.feature_count * parameters.patch**2 > MAX_BANDS:
        raise BandfoldError(
            f"PATCH {parameters.patch} on {node.feature_count} bands makes more than "
            f"{MAX_BANDS:,} values for each pixel; lower it, or switch DENOISE on."
        )
    builder.cache_in_memory([node], context.runtime.start_phase(Phase.READING))
    training_pixels = None
    if sample_training is not None:
        training_set = sample_training()
        require_two_classes(training_set.legend)
        training_pixels = training_set.training_pixels
    runtime = context.runtime.start_phase(Phase.EMBEDDING_PIXELS, parameters.embedding)
    landmark_runtime, tuning_runtime, fit_runtime = runtime.split(3)

    # The landmarks.
    layout = context.cache.get_or_replace(
        _select_landmark_layout,
        node,
        parameters.landmarks,
        builder=builder,
        runtime=landmark_runtime,
    )
    if parameters.patch > 1:
        patch_step = PatchFeatures(patch_size=parameters.patch, channel_count=node.feature_count)
        node = builder.add_node("patches", patch_step, node)
    landmark_values = builder.evaluate_at_pixels(node, layout.positions, landmark_runtime)

    # The kernel.
    gain = parameters.gain if uses_proximity else 0
    kernel_candidates = create_kernel_candidates(
        landmark_values, layout.mean_spacing, gain, parameters.radius
    )
    kernel = kernel_candidates[0]
    if training_pixels is not None:
        training_values = builder.evaluate_at_pixels(
            node, training_pixels.positions, tuning_runtime.without_progress()
        )
        kernel = context.cache.get_or_replace(
            tune_kernel_parameters,
            kernel_candidates,
            training_values,
            training_pixels,
            runtime=tuning_runtime,
        )
    _log_kernel(
        context,
        kernel,
        landmark_count=len(landmark_values),
        is_tuned=training_pixels is not None,
        is_gain_automatic=uses_proximity and parameters.gain is None,
    )

    # The embedding of the landmarks, and its extension to all other pixels.
    landmarks = create_landmarks(landmark_values, layout.positions, kernel)
    dissimilarities, axes = context.cache.get_or_replace(
        _fit_landmark_axes,
        landmarks,
        EmbeddingParameters.from_parameters(parameters),
        max(parameters.dimensions, DEFAULT_PIXEL_FEATURE_COUNT),
        runtime=fit_runtime,
    )
    axes = axes.select_leading_axes(parameters.dimensions or DEFAULT_PIXEL_FEATURE_COUNT)
    create_extension = EMBEDDINGS[parameters.embedding].create_extension
    extension = fit_runtime.call(create_extension, landmarks, dissimilarities, axes)
    log_feature_count(extension.output_count, parameters.dimensions, fit_runtime.logger)
    inputs = [node, builder.get_node(POSITION)] if kernel.gain else [node]
    return FeatureNode(
        node=builder.add_node(PIXEL_EMBEDDING_STEP, extension, *inputs),
        step_names=(*source.step_names, PIXEL_EMBEDDING_STEP),
        band_name_prefix=f"Pixel {parameters.embedding}",
    )


def release_landmark_matrices(context: FitContext) -> None:
    """Evict the landmarks' cached matrices, which can take gigabytes."""
    context.cache.evict_results(_fit_landmark_axes)


def _fit_landmark_axes(
    landmarks: Landmarks, parameters: EmbeddingParameters, axis_count: int, *, runtime: Runtime
) -> tuple[Dissimilarities, EmbeddingAxes]:
    return compute_landmark_axes(
        landmarks, parameters.embedding, axis_count, parameters.neighbours, runtime
    )


def _select_landmark_layout(
    node: NodeReference, landmark_count: int, *, builder: GraphBuilder, runtime: Runtime
) -> LandmarkLayout:
    """Select landmarks among candidates that one pass over `node` collects.

    The candidates are a uniform random sample and, for each prototype, the farthest of the pixels
    that are nearest to it. These outliers represent rare materials.
    """
    prototypes = _select_prototypes(node, builder, runtime)
    random_candidates = np.empty((0, _CANDIDATE_COLUMN_COUNT))
    outlier_candidates = np.empty((0, _CANDIDATE_COLUMN_COUNT))
    valid_pixel_count = 0
    for tile in builder.executor.compute_tiles([node.name], runtime):
        tile_positions = np.argwhere(tile.valid_mask) + [tile.window.top, tile.window.left]
        valid_pixel_count += len(tile_positions)
        random_keys = compute_random_keys(tile_positions, builder.context.parameters.seed)
        random_candidates = _merge_candidates(
            random_candidates,
            np.column_stack([np.zeros(len(tile_positions)), random_keys, tile_positions]),
            count_per_group=_RANDOM_CANDIDATES_PER_LANDMARK * landmark_count,
            group_count=1,
        )
        prototype_indices, squared_distances = find_nearest_centres(
            tile.node_values[node.name][tile.valid_mask], prototypes
        )
        outlier_candidates = _merge_candidates(
            outlier_candidates,
            np.column_stack([prototype_indices, -squared_distances, tile_positions]),
            count_per_group=_OUTLIERS_PER_PROTOTYPE,
            group_count=len(prototypes),
        )

    candidates = np.vstack([random_candidates, outlier_candidates])
    positions = candidates[:, _POSITION_COLUMNS].astype(np.int64)
    _, first_indices = np.unique(positions, axis=0, return_index=True)
    positions = positions[np.sort(first_indices)]  # without duplicates, the random ones first
    values = builder.evaluate_at_pixels(node, positions, runtime)
    landmark_indices = runtime.call(
        select_landmarks, values, len(random_candidates), landmark_count
    )
    return LandmarkLayout(
        positions=positions[landmark_indices],
        mean_spacing=(valid_pixel_count / len(landmark_indices)) ** 0.5,
    )


def _select_prototypes(node: NodeReference, builder: GraphBuilder, runtime: Runtime) -> np.ndarray:
    """Return (prototypes, features) values of `node`, by farthest-point sampling of the sample."""
    stride = math.ceil(len(builder.context.sample.rows) / _MAX_PROTOTYPE_SAMPLE_COUNT)
    values = builder.evaluate_on_sample(node, runtime)[::stride]
    initial_distances = np.full(len(values), np.inf)
    prototype_count = min(_PROTOTYPE_COUNT, len(values))
    return values[select_farthest_points(values, initial_distances, prototype_count)]


def _merge_candidates(
    candidates: np.ndarray, new_candidates: np.ndarray, *, count_per_group: int, group_count: int
) -> np.ndarray:
    """Return, sorted, each group's `count_per_group` rows with the lowest keys in both tables."""
    # A new row cannot enter a full group if its key exceeds that group's largest.
    max_keys = np.full(group_count, np.inf)
    last_rows = candidates[_rank_candidates(candidates) == count_per_group - 1]
    max_keys[last_rows[:, _GROUP_COLUMN].astype(int)] = last_rows[:, _KEY_COLUMN]
    new_groups = new_candidates[:, _GROUP_COLUMN].astype(int)
    is_eligible = new_candidates[:, _KEY_COLUMN] <= max_keys[new_groups]

    merged = np.vstack([candidates, new_candidates[is_eligible]])
    merged = merged[np.lexsort(merged.T[::-1])]  # by group, key, row and column
    return merged[_rank_candidates(merged) < count_per_group]


def _rank_candidates(candidates: np.ndarray) -> np.ndarray:
    return rank_within_groups(candidates[:, _GROUP_COLUMN], candidates[:, _KEY_COLUMN])


def _log_kernel(
    context: FitContext,
    kernel: KernelParameters,
    *,
    landmark_count: int,
    is_tuned: bool,
    is_gain_automatic: bool,
) -> None:
    origin = "Tuned" if is_tuned else "Default"
    message = (
        f"{origin} kernel on {landmark_count:,} landmarks: width {kernel.bandwidth:.3g}, "
        f"gain {kernel.gain:g}"
    )
    if kernel.gain:
        pixel_size = abs(context.scene.grid.affine.determinant) ** 0.5
        radius_map_units = kernel.radius * pixel_size
        message += f", radius {kernel.radius:.1f} pixels ({radius_map_units:.4g} map units)"
        if kernel.radius > _MAX_LOCAL_RADIUS_PIXELS:
            message += (
                ". At this radius it follows broad trends only; for fields and objects, use "
                "spatial context"
            )
    elif is_gain_automatic:
        message += (
            ". Proximity did not raise the accuracy in spatial cross-validation, so it is left out"
        )
    context.runtime.logger.info(f"{message}.")
