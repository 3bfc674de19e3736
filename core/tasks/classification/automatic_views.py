"""The inputs of the Automatic classifier: the spectral view, the context view and the residual.

The statistics fitted here come from the local sample: about 40,000 pixels within 10 rows and
columns of the training data. The rest of the scene affects only what was fitted earlier: the input
features, the noise lag, and the scaled spectrum (t - low) / (high - low) of the spectrum t in true
units. CONTEXT, PASSES and STRENGTH are user parameters; see `ClassifierParameters`. Vectors are
rows, and N(v) = v / sqrt(sum of the variances of v's columns) has a total variance of 1.

1. Projection. If the input features are an affine map of the scaled spectrum, x is that spectrum
   and A is the map's weights (with an automatic feature count, the whole subspace from which the
   features were selected). Otherwise x is the input features, and A = I. If x is a spectrum that
   is scaled per band, and either the input features are x itself or their count is automatic, each
   row of A is divided by its band's local range, from the 0.5th to the 99.5th percentile.

2. Spectral shape, which is invariant to a gain and an offset common to all bands. With mean t
   taken over the bands, and D the diagonal matrix of the ranges high - low relative to their mean:

       u = ((t - mean t) / |t - mean t|) D⁻¹ A

   If x is not a spectrum (see `has_spectral_shape`), u = x A.

3. Base features (fewer if u or x A has a lower rank):

       channels               the first 32 minimum noise fraction (MNF) components of u
       guides                 the first 15 channels
       shape components       the first 10 principal components of u
       brightness components  the first 3 principal components of x A

4. Spectral view:  s = [N(guides), N(shape components), N(brightness components)].

5. Edge-avoiding à-trous smoothing of the channels (`SpatialContext`). Pass j = 0 … PASSES - 1
   replaces each pixel by a weighted mean of 3 by 3 pixels that lie 2^(j // 2) apart. The weight is
   1 at the centre, 1/2 at the sides and 1/4 at the corners, times exp(-|Δ guides|² / h_j), where

       h_j = 1.5 STRENGTH 0.8^j median(|Δ guides|² between neighbouring pixels, before smoothing)

   The median is over the non-zero values. Neighbours lie the noise lag (`Sample.lag`) apart.
   The result v has the channels at two scales: after PASSES // 2 passes, and after all of them.

6. Context view. Of the differences Δv between pixels that lie 3 apart in a row or a column,
   those up to the 80th percentile of the non-zero |Δv| are taken to lie within objects. With their
   scatter matrix mean(Δvᵀ Δv) = U diag(e) Uᵀ:

       c = [N(v U diag(e + 0.1 mean e)^(-1/2)), 0.6 N(the guides' columns of v)]

   c is stored in a basis with fewer columns, which leaves all distances unchanged.

7. Residual:  r = guides - (the guides' columns of v at the finer scale).

With CONTEXT = Off there is only s. Input features that are smoothed already are s, unchanged.
Ancillary bands are standardised and appended to s, and after smoothing to c, at 0.55 times the
view's total standard deviation; see `views.fit_decision_nodes`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...methods.embedding.bands import DEFAULT_FEATURE_COUNT
from ...methods.embedding.linear import (
    compute_scatter_matrix,
    compute_total_deviation,
    fit_mnf,
    fit_pca,
)
from ...methods.sample import Sample
from ...methods.spatial_context import SpatialContext, fit_spatial_context
from ...methods.spectral_shape import ShapeFeatures, has_spectral_shape
from ...model.graph import SPECTRA
from ...model.step import Affine
from ...parameters.choices import Scaling
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ..reduction.band_features import CONTEXT_STEP, FeatureNode
from .parameters import ClassifierParameters
from .views import Views, add_standardised_ancillary, is_context_allowed

# Node names, which are stored in model files.
SPECTRAL_VIEW = "spectral view"
CONTEXT_VIEW = "context view"
RESIDUAL = "residual"

_LOCAL_RADIUS_PIXELS = 10
_LOCAL_PIXEL_COUNT = 40_000
_RANGE_PERCENTILES = (0.5, 99.5)
_MAX_RANGE_PIXEL_COUNT = 5000  # from which those percentiles are computed

_CHANNEL_COUNT = 32  # more than the guides, since smoothing raises weak features above the noise
_SHAPE_COMPONENT_COUNT = 10
_BRIGHTNESS_COMPONENT_COUNT = 3

_STRENGTH_FACTOR = 1.5  # smoothing can be stronger, since the residual override keeps thin objects
_FILTER_SCALE_COUNT = 2
_PAIR_LAG_PIXELS = 3
_WITHIN_OBJECT_QUANTILE = 0.8  # the fraction of the pairs that is assumed not to cross an edge
_WHITENING_RIDGE = 0.1  # in mean eigenvalues
_SMOOTHED_GUIDE_WEIGHT = 0.6  # their total deviation; that of every other group is 1


@dataclass(frozen=True, kw_only=True)
class _BaseFeatures:
    """One node with three consecutive groups of columns, which all views are computed from."""

    node: NodeReference
    values: np.ndarray  # (pixels, features), on the local sample
    channels: slice  # MNF components, in order of signal-to-noise ratio
    shape_components: slice  # principal components of the brightness-normalised spectra
    brightness_components: slice  # principal components of the spectra as they are

    @property
    def channel_count(self) -> int:
        return self.channels.stop

    @property
    def guide_count(self) -> int:
        """How many of the first channels guide the edge-preserving filter."""
        return min(DEFAULT_FEATURE_COUNT, self.channel_count)


def add_automatic_views(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassifierParameters,
    get_training_positions: Callable[[], np.ndarray],
) -> Views:
    """Add the spectral view and, if context is allowed, the context view and the residual.

    `get_training_positions` returns the (n, 2) rows and columns of the training data.
    """
    ancillary = add_standardised_ancillary(builder)
    ancillary_nodes = [ancillary] if ancillary else []
    if CONTEXT_STEP in features.step_names:  # the input is smoothed already
        return Views.from_single_view(features.node, ancillary, [features.node, *ancillary_nodes])
    runtime = builder.context.runtime.start_phase(Phase.ORDERING_FEATURES)
    local_sample = builder.context.read_local_sample(
        get_training_positions(),
        radius=_LOCAL_RADIUS_PIXELS,
        pixel_count=_LOCAL_PIXEL_COUNT,
        runtime=runtime,
    )
    base = _add_base_features(builder, features, local_sample, runtime)

    # Two nodes are cached in place of `base`, because the filter takes a node of its own. The
    # ancillary bands follow the channels in it: they are smoothed too, and guide nothing.
    is_channel = np.arange(base.node.feature_count) < base.channel_count
    is_ancillary = np.ones(ancillary.feature_count if ancillary else 0, bool)
    filter_input = builder.select_columns(
        "filter input", np.r_[is_channel, is_ancillary], base.node, *ancillary_nodes
    )
    components = builder.select_columns("principal components", ~is_channel, base.node)
    spectral_view = _add_spectral_view(builder, base, filter_input, components)
    views = Views.from_single_view(
        spectral_view, ancillary, [filter_input, components, *ancillary_nodes]
    )
    if not is_context_allowed(features, parameters):
        return views

    # Step 5.
    channel_values = base.values[:, base.channels]
    smoothing = fit_spatial_context(
        local_sample.compute_differences(channel_values),
        base.guide_count,
        _STRENGTH_FACTOR * parameters.strength,
        parameters.passes,
    )
    smoothed = builder.add_node(
        CONTEXT_STEP, replace(smoothing, channel_count=filter_input.feature_count), filter_input
    )

    # Step 6. The filter gives all of its input's columns at each scale, the finer first.
    is_input_channel = np.arange(filter_input.feature_count) < base.channel_count
    is_smoothed_channel = np.tile(is_input_channel, _FILTER_SCALE_COUNT)
    select_channels = Affine.select_columns(smoothed.feature_count, is_smoothed_channel)
    projection = _fit_context_projection(local_sample, channel_values, smoothing, runtime)
    context_view = builder.add_node(CONTEXT_VIEW, select_channels.compose(projection), smoothed)

    # Step 7.
    guides = builder.select_columns("guides", slice(base.guide_count), filter_input)
    smoothed_guides = builder.select_columns("smoothed guides", slice(base.guide_count), smoothed)
    identity = np.eye(base.guide_count)
    subtraction = Affine.from_weights(np.vstack([identity, -identity]))
    residual = builder.add_node(RESIDUAL, subtraction, guides, smoothed_guides)

    ancillary_by_view = dict(views.ancillary_node_names)
    if ancillary:
        smoothed_ancillary = builder.select_columns(
            "smoothed ancillary", ~is_smoothed_channel, smoothed
        )
        ancillary_by_view[context_view.name] = smoothed_ancillary.name
    return Views(
        is_contextual_by_node={
            spectral_view.name: False,
            context_view.name: True,
            residual.name: True,
        },
        ancillary_node_names=ancillary_by_view,
        cached_node_names=views.cached_node_names,
        novelty_node_name=smoothed_guides.name,
    )


def _add_base_features(
    builder: GraphBuilder, features: FeatureNode, local_sample: Sample, runtime: Runtime
) -> _BaseFeatures:
    """Fit steps 1 to 3 on `local_sample`, and add them as one node."""
    context = builder.context
    source, axes = _get_source_and_axes(builder, features)
    source_values = builder.evaluate_on_sample(source, runtime, local_sample)  # x
    is_scene_spectrum = source.name == SPECTRA and not context.scene.provenance.step_names
    has_automatic_axes = features.candidate_features is not None or features.node.name == SPECTRA
    if is_scene_spectrum and has_automatic_axes and context.parameters.scaling is Scaling.PER_BAND:
        axes = axes / _compute_band_ranges(source_values)[:, None]
    projection = Affine.from_weights(axes)  # A

    brightness_pca, _ = runtime.call(fit_pca, projection(source_values))
    brightness = projection.compose(brightness_pca.truncate_outputs(_BRIGHTNESS_COMPONENT_COUNT))

    if is_scene_spectrum and has_spectral_shape(source_values, context.bands):
        shape_step = ShapeFeatures.from_axes(context.bands, axes)
        shape_values = shape_step(source_values)  # u
    else:
        shape_step = None
        shape_values = projection(source_values)
    mnf, _ = runtime.call(fit_mnf, shape_values, local_sample.compute_differences(shape_values))
    channels = mnf.truncate_outputs(_CHANNEL_COUNT)
    shape_pca, _ = fit_pca(shape_values)
    shape_groups = Affine.concatenate(channels, shape_pca.truncate_outputs(_SHAPE_COMPONENT_COUNT))

    step: ShapeFeatures | Affine
    if shape_step is None:
        step = Affine.concatenate(projection.compose(shape_groups), brightness)
    else:
        step = shape_step.compose(shape_groups, brightness)
    return _BaseFeatures(
        node=builder.add_node("base features", step, source),
        values=step(source_values),
        channels=slice(0, channels.output_count),
        shape_components=slice(channels.output_count, shape_groups.output_count),
        brightness_components=slice(shape_groups.output_count, step.output_count),
    )


def _get_source_and_axes(
    builder: GraphBuilder, features: FeatureNode
) -> tuple[NodeReference, np.ndarray]:
    """Return the node of x and the (features of x, axes) matrix A of step 1, before rescaling."""
    node = builder.graph.nodes.get(features.node.name)
    if node is None or not isinstance(node.step, Affine) or node.input_names != (SPECTRA,):
        return features.node, np.eye(features.node.feature_count)
    candidates = features.candidate_features
    if candidates is not None and candidates.subspace_projection is not None:
        return builder.spectra, candidates.subspace_projection.weights
    return builder.spectra, node.step.weights


def _compute_band_ranges(spectra: np.ndarray) -> np.ndarray:
    """Return each band's percentile range over (pixels, bands) `spectra`; 1 where it is 0."""
    stride = len(spectra) // _MAX_RANGE_PIXEL_COUNT + 1
    lows, highs = np.percentile(spectra[::stride], _RANGE_PERCENTILES, axis=0)
    return np.where(highs > lows, highs - lows, 1)


def _add_spectral_view(
    builder: GraphBuilder,
    base: _BaseFeatures,
    filter_input: NodeReference,
    components: NodeReference,
) -> NodeReference:
    """Add step 4: the guides and both groups of components, each at a total variance of 1."""
    groups = (slice(base.guide_count), base.shape_components, base.brightness_components)
    selections = [Affine.select_columns(base.node.feature_count, columns) for columns in groups]
    projection = Affine.concatenate(
        *(_normalise_total_variance(selection, base.values) for selection in selections)
    )
    is_base_column = np.ones(filter_input.feature_count + components.feature_count, bool)
    is_base_column[base.channel_count : filter_input.feature_count] = False  # the ancillary bands
    restore_base = Affine.select_columns(len(is_base_column), is_base_column)
    return builder.add_node(
        SPECTRAL_VIEW, restore_base.compose(projection), filter_input, components
    )


def _normalise_total_variance(projection: Affine, values: np.ndarray) -> Affine:
    """Return `projection`, scaled so that the variances of its outputs on `values` sum to 1."""
    return projection.scale_outputs(1 / compute_total_deviation(projection(values)))


def _fit_context_projection(
    local_sample: Sample, channel_values: np.ndarray, smoothing: SpatialContext, runtime: Runtime
) -> Affine:
    """Return the map of step 6, from the smoothed channels v to the context view c.

    The whitening amplifies faint features that are constant within a field and differ between
    fields. `channel_values` is (pixels, channels) on `local_sample`, before smoothing.
    """
    smoothed_values, differences = _smooth_and_difference(
        local_sample, channel_values, smoothing, runtime
    )
    squared_norms = np.square(differences).sum(axis=1)
    if squared_norms.any():
        edge_threshold = np.quantile(squared_norms[squared_norms > 0], _WITHIN_OBJECT_QUANTILE)
        differences = differences[squared_norms <= edge_threshold]
    eigenvalues, eigenvectors = np.linalg.eigh(compute_scatter_matrix(differences))
    ridge = (_WHITENING_RIDGE * eigenvalues.mean()) or 1
    whitening = Affine.from_weights(eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + ridge))

    channel_indices = np.arange(smoothing.output_count) % smoothing.channel_count
    is_guide = channel_indices < smoothing.guide_channel_count
    guides = Affine.select_columns(smoothing.output_count, is_guide)
    projection = Affine.concatenate(
        _normalise_total_variance(whitening, smoothed_values),
        _normalise_total_variance(guides, smoothed_values).scale_outputs(_SMOOTHED_GUIDE_WEIGHT),
    )
    # If Wᵀ = Q R, then |v W| = |v Rᵀ|: the same distances, with no more outputs than inputs.
    _, triangular_factor = np.linalg.qr(projection.weights.T.astype(float))
    return Affine.from_weights(triangular_factor.T)


def _smooth_and_difference(
    local_sample: Sample, channel_values: np.ndarray, smoothing: SpatialContext, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Return v on `local_sample`, (pixels, features), and the (pairs, features) differences Δv."""

    def smooth_window(pixel_indices: np.ndarray) -> np.ndarray:
        window = local_sample.create_masked_window(channel_values, pixel_indices)
        image = smoothing.transform_window(window.to_image(), window.valid_mask, np.s_[:, :])
        return image[window.valid_mask]

    windows = local_sample.select_window_indices(0)  # no limit on the pixel count
    smoothed_values = np.empty((len(channel_values), smoothing.output_count), np.float32)
    for values, pixel_indices in zip(runtime.map(smooth_window, windows), windows, strict=True):
        smoothed_values[pixel_indices] = values

    first_indices, second_indices = local_sample.find_pixel_pairs(_PAIR_LAG_PIXELS)
    if len(windows) > 1:  # they were smoothed separately, so a pair must not span two of them
        window_ids = local_sample.window_ids
        is_same_window = window_ids[first_indices] == window_ids[second_indices]
        first_indices = first_indices[is_same_window]
        second_indices = second_indices[is_same_window]
    return smoothed_values, smoothed_values[first_indices] - smoothed_values[second_indices]
