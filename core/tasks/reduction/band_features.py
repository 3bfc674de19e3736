"""Fitting band embeddings (weighted sums of bands), their MNF ordering and spatial context."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...fitting.context import FitContext
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...fitting.scene_statistics import get_distance_pixel_count
from ...methods.distances.registry import DISTANCES
from ...methods.embedding.axes import EmbeddingAxes
from ...methods.embedding.bands import (
    DEFAULT_FEATURE_COUNT,
    MIN_SUBSPACE_DIMENSION,
    RETAINED_VARIANCE_FRACTION,
    BandFeatures,
    compute_band_axes,
    fit_features_from_axes,
    fit_linear_features,
    fit_sample_mnf,
)
from ...methods.spatial_context import fit_spatial_context
from ...model.model import RasterOutput
from ...parameters.choices import Embedding
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ...runtime.logger import Logger
from .hausdorff_pass import WHOLE_SCENE_DISTANCES, compute_whole_scene_distances
from .parameters import (
    BandAxesParameters,
    BandDistanceParameters,
    BandEmbeddingParameters,
    SmoothingParameters,
)

# The names of the processing steps and of their nodes, which are stored in models and raster tags.
BAND_EMBEDDING_STEP = "bands"
PIXEL_EMBEDDING_STEP = "pixels"
SNR_ORDERING_STEP = "ordered"
CONTEXT_STEP = "context"


@dataclass(frozen=True, kw_only=True)
class FeatureNode:
    """A graph node of features, and the processing steps that produced them."""

    node: NodeReference
    step_names: tuple[str, ...]  # in order, including those applied to the input raster earlier
    band_name_prefix: str = "Feature"
    # If the feature count is automatic, all the ordered features of which these are the first.
    candidate_features: BandFeatures | None = None

    def to_raster(self) -> RasterOutput:
        """Return the description of the FEATURES raster, with a name for each band."""
        numbers = range(1, self.node.feature_count + 1)
        return RasterOutput(
            node_name=self.node.name,
            band_names=tuple(f"{self.band_name_prefix} {number}" for number in numbers),
        )

    @property
    def is_snr_ordered(self) -> bool:
        """Whether the features are in descending order of signal-to-noise ratio."""
        return self.step_names[-1:] == (SNR_ORDERING_STEP,)


def get_input_features(builder: GraphBuilder) -> FeatureNode:
    """Return the scene's own bands, which may be features from an earlier run."""
    return FeatureNode(node=builder.spectra, step_names=builder.context.scene.provenance.step_names)


def is_step_applied(features: FeatureNode, step_name: str, logger: Logger) -> bool:
    """Return whether `features` have passed the step `step_name` already, and log it if so.

    No step is applied twice, so a sequence of algorithms gives the same result as Reduce and
    classify. The band embedding is the first step, so it is skipped after any other.
    """
    if step_name == BAND_EMBEDDING_STEP:
        is_applied = bool(features.step_names)
    else:
        is_applied = step_name in features.step_names
    if is_applied:
        logger.info(
            f"The input already holds Bandfold's features ({', '.join(features.step_names)}); the "
            f"'{step_name}' step is not repeated."
        )
    return is_applied


def _compute_band_distances(
    parameters: BandDistanceParameters, *, context: FitContext
) -> np.ndarray:
    runtime = context.runtime.start_phase(Phase.COMPARING_BANDS, parameters.distance)
    sample = context.sample
    pixel_count = get_distance_pixel_count(parameters, len(context.bands.indices))
    windows = runtime.call(sample.create_masked_windows, pixel_count)
    is_scene_covered = (
        sample.is_whole_scene and len(windows) == 1 and len(windows[0].values) == len(sample.rows)
    )
    if parameters.distance in WHOLE_SCENE_DISTANCES and not is_scene_covered:
        return compute_whole_scene_distances(context, parameters.distance, runtime)
    return DISTANCES[parameters.distance](windows, runtime)


def get_band_distances(context: FitContext, parameters: BandDistanceParameters) -> np.ndarray:
    """Return the (bands, bands) matrix of `parameters.distance`, which is computed only once."""
    return context.cache.get_or_compute(
        _compute_band_distances, BandDistanceParameters.from_parameters(parameters), context=context
    )


def _compute_band_axes(parameters: BandAxesParameters, *, context: FitContext) -> EmbeddingAxes:
    runtime = context.runtime.without_progress()
    distances = get_band_distances(context, parameters)
    return compute_band_axes(distances, parameters.embedding, parameters.neighbours, runtime)


def get_band_axes(context: FitContext, parameters: BandAxesParameters) -> EmbeddingAxes:
    """Return the axes of `parameters.embedding` of the band distances, computed only once."""
    return context.cache.get_or_compute(
        _compute_band_axes, BandAxesParameters.from_parameters(parameters), context=context
    )


def _compute_linear_features(
    embedding: Embedding, component_count: int, *, context: FitContext
) -> BandFeatures:
    seed = context.parameters.seed
    return context.runtime.call(
        fit_linear_features, context.sample, embedding, component_count, seed
    )


def fit_band_embedding(context: FitContext, parameters: BandEmbeddingParameters) -> BandFeatures:
    """Return the band features of `parameters.embedding`. Every task gets them from here.

    PCA, MNF and ICA are fitted on the sample's spectra. The other embeddings compute distances
    between bands, embed the bands, and project the spectra on the resulting axes. With `denoise`,
    those projections are then ordered by signal-to-noise ratio.
    """
    runtime = context.runtime.without_progress()
    if parameters.embedding.is_linear:
        # The components of PCA and MNF do not depend on how many are requested.
        component_count = parameters.dimensions if parameters.embedding is Embedding.ICA else 0
        return context.cache.get_or_compute(
            _compute_linear_features, parameters.embedding, component_count, context=context
        )
    axes = get_band_axes(context, parameters)
    if parameters.denoise and len(axes.eigenvectors) <= MIN_SUBSPACE_DIMENSION:
        runtime.logger.info(
            f"With {MIN_SUBSPACE_DIMENSION} bands or fewer every axis is kept, so the distance "
            "cannot change the features."
        )
    elif axes.has_variance:
        axis_count = axes.count_axes_for_variance(RETAINED_VARIANCE_FRACTION)
        runtime.logger.info(
            f"{axis_count} band axes hold {RETAINED_VARIANCE_FRACTION:.0%} of the variance."
        )
    return runtime.call(
        fit_features_from_axes, context.sample, axes, parameters.denoise, parameters.dimensions
    )


def add_band_embedding(builder: GraphBuilder, parameters: BandEmbeddingParameters) -> FeatureNode:
    """Add the first `parameters.dimensions` band features to the graph; 0 means automatic."""
    logger = builder.context.runtime.logger
    input_features = get_input_features(builder)
    if is_step_applied(input_features, BAND_EMBEDDING_STEP, logger):
        return input_features
    if parameters.embedding.is_linear:
        logger.info(
            f"{parameters.embedding} works on the scaled spectra; DISTANCE, DENOISE, EMBED and "
            "PROXIMITY do not apply."
        )
    band_features = fit_band_embedding(builder.context, parameters)
    projection = band_features.select_leading_features(parameters.dimensions)
    log_feature_count(projection.output_count, parameters.dimensions, logger)
    step_names = [BAND_EMBEDDING_STEP]
    is_snr_ordered = band_features.subspace_projection is not None
    if is_snr_ordered:
        step_names.append(SNR_ORDERING_STEP)
    is_count_automatic = not parameters.dimensions
    return FeatureNode(
        node=builder.add_node(BAND_EMBEDDING_STEP, projection, builder.spectra),
        step_names=tuple(step_names),
        band_name_prefix=parameters.embedding.label,
        candidate_features=band_features if is_snr_ordered and is_count_automatic else None,
    )


def log_feature_count(feature_count: int, requested_count: int, logger: Logger) -> None:
    """Log `feature_count`, and the reason if it is below `requested_count`."""
    message = f"Made {feature_count} features"
    if feature_count < requested_count:
        message += f", not {requested_count}: the data has no more independent directions"
    logger.info(f"{message}.")


def add_snr_ordering(
    builder: GraphBuilder, features: FeatureNode, runtime: Runtime
) -> NodeReference:
    """Add the first `DEFAULT_FEATURE_COUNT` minimum noise fraction (MNF) components of `features`.

    Features that are ordered by signal-to-noise ratio already are returned whole.
    """
    if features.is_snr_ordered:
        return features.node
    values = builder.evaluate_on_sample(features.node, runtime)
    rotation = runtime.call(fit_sample_mnf, builder.context.sample, values)
    return builder.add_affine_node(
        f"{SNR_ORDERING_STEP} {features.node.name}",
        rotation.truncate_outputs(DEFAULT_FEATURE_COUNT),
        features.node,
    )


def add_spatial_context(
    builder: GraphBuilder, features: FeatureNode, parameters: SmoothingParameters
) -> FeatureNode:
    """Add the ordered `features` after edge-preserving smoothing: the context features."""
    runtime = builder.context.runtime.start_phase(Phase.ORDERING_FEATURES)
    ordered = add_snr_ordering(builder, features, runtime)
    differences = builder.context.sample.compute_differences(
        builder.evaluate_on_sample(ordered, runtime)
    )
    guide_count = differences.shape[1]  # every feature guides the filter
    step = fit_spatial_context(differences, guide_count, parameters.strength, parameters.passes)
    return FeatureNode(
        node=builder.add_node(CONTEXT_STEP, step, ordered),
        step_names=(*features.step_names, CONTEXT_STEP),
        band_name_prefix="Context",
    )
