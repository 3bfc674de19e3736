"""The predictors that regression and spectral unmixing share: PCA views and ancillary data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...engine.tile import NodeValues
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...methods.classifiers.ancillary import Standardisation
from ...methods.classifiers.spectral_angle import UnitNormalisation
from ...methods.embedding.linear import fit_pca
from ...methods.regression import MissingDataFallback
from ...model.bands import ScaledBands
from ...model.graph import ANCILLARY, SPECTRA, Node, evaluate_plan
from ...model.step import Affine
from ...runtime.feedback import Phase

_MAX_COMPONENT_COUNT = 20
_UNIT_SPECTRA_NODE_NAME = "direction"


def read_inputs_at_pixels(builder: GraphBuilder, positions: np.ndarray) -> NodeValues:
    """Return SPECTRA, then ANCILLARY if there is any, at `positions`, (n, 2) rows and columns."""
    node_names = [name for name in (SPECTRA, ANCILLARY) if name in builder.graph.feature_counts]
    runtime = builder.context.runtime.start_phase(Phase.READING)
    return builder.executor.evaluate_at_pixels(node_names, positions, runtime)


def evaluate_last_node(nodes: Sequence[Node], input_values: NodeValues) -> np.ndarray:
    """Return the (n, features) output of the last of `nodes`, which need not be in a graph."""
    node_values = dict(input_values)
    evaluate_plan(nodes, node_values)
    return node_values[nodes[-1].name]


def fit_pca_view(
    name: str,
    spectra: np.ndarray,
    bands: ScaledBands,
    *,
    is_unit_length: bool,
    whitening_power: float = 0,
) -> list[Node]:
    """Return nodes, the last called `name`, that project SPECTRA onto its principal components.

    The PCA is fitted on the (n, bands) scaled `spectra`, which are first normalised to length 1 if
    `is_unit_length`. Each component is divided by its standard deviation to the power of
    `whitening_power`, and all are scaled so that their variances sum to 1.
    """
    # The geometric mean of physical units, in which dark bands have no influence, and of equal
    # ranges, which amplify noise.
    band_weights = (bands.highs - bands.lows) ** -0.5
    weighted_bands = ScaledBands(
        indices=bands.indices, lows=bands.lows * band_weights, highs=bands.highs * band_weights
    )
    normalisation = UnitNormalisation.from_bands(weighted_bands)
    nodes = []
    if is_unit_length:
        nodes.append(Node(name=_UNIT_SPECTRA_NODE_NAME, input_names=(SPECTRA,), step=normalisation))
        input_name = _UNIT_SPECTRA_NODE_NAME
        band_scales = np.ones(len(band_weights))
        projection, variances = fit_pca(normalisation(spectra))
    else:
        input_name = SPECTRA
        band_scales = normalisation.band_ranges / normalisation.band_ranges.max()
        projection, variances = fit_pca(spectra * band_scales)

    projection = projection.truncate_outputs(_MAX_COMPONENT_COUNT)
    variances = variances[:_MAX_COMPONENT_COUNT]
    total_deviation = np.sqrt(np.sum(variances ** (1 - whitening_power)))
    component_scales = variances ** (-whitening_power / 2) / total_deviation
    step = Affine(
        weights=band_scales[:, None] * projection.weights * component_scales,
        offset=projection.offset * component_scales,
    )
    nodes.append(Node(name=name, input_names=(input_name,), step=step))
    return nodes


def fit_ancillary_view(ancillary_values: np.ndarray) -> Node:
    """Return a node that standardises ANCILLARY to a total variance of 1.

    The means and variances are those of the (n, bands) `ancillary_values`.
    """
    band_count = ancillary_values.shape[1]
    divisors = ancillary_values.std(axis=0, dtype=float) * band_count**0.5
    scale_factors = np.divide(1, divisors, out=np.zeros(band_count), where=divisors > 0)
    return Node(
        name="standard extra",
        input_names=(ANCILLARY,),
        step=Standardisation(means=ancillary_values.mean(axis=0), scale_factors=scale_factors),
    )


def add_missing_data_fallback(
    builder: GraphBuilder, *, primary: NodeReference, fallback: NodeReference
) -> NodeReference:
    """Add a node that equals `primary` where ANCILLARY has data, and `fallback` elsewhere."""
    ancillary = builder.get_node(ANCILLARY)
    step = MissingDataFallback(
        value_count=fallback.feature_count, ancillary_band_count=ancillary.feature_count
    )
    return builder.add_node(f"{primary.name} or not", step, primary, fallback, ancillary)
