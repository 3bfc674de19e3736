"""Band diagnostics: bad bands, distances between bands, and the intrinsic dimension."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...fitting.context import FitContext
from ...fitting.graph_builder import GraphBuilder
from ...methods.band_quality import measure_band_quality
from ...methods.band_selection import MIN_SIGNAL_VARIANCE
from ...methods.embedding.axes import EmbeddingAxes
from ...model.bands import format_band_ranges
from ...parameters.choices import Distance, Embedding
from ...runtime.feedback import Phase
from .band_features import fit_band_embedding, get_band_axes, get_band_distances
from .parameters import BandAxesParameters, BandEmbeddingParameters

OK_STATUS = "ok"  # every other status marks a bad band
_THUMBNAIL_FEATURE_COUNT = 6


@dataclass(frozen=True, kw_only=True)
class BandRow:
    """One band in the table of Explore bands. An excluded band has no measurements."""

    band: int  # its number in the file, from 1
    wavelength: float | None  # in nanometres
    status: str  # "ok", "noisy", "shifted", or the reason for its exclusion
    snr: float | None = None
    shift_x: float | None = None  # in pixels, to the right
    shift_y: float | None = None  # in pixels, downwards


@dataclass(frozen=True, kw_only=True)
class BandDiagnostics:
    """The result of Explore bands."""

    band_rows: list[BandRow]  # in the file's order, including the excluded bands
    band_numbers: np.ndarray  # of the bands in use
    wavelengths: np.ndarray | None  # likewise, in nanometres
    distance: Distance
    embedding: Embedding  # the one that gave `axes`
    distance_matrix: np.ndarray  # (bands, bands)
    axes: EmbeddingAxes
    feature_variances: np.ndarray  # of the MNF-ordered features, in units of the noise variance
    thumbnail_node_name: str  # the node of the first features

    @property
    def intrinsic_dimension(self) -> int:
        """The number of ordered features whose signal exceeds the noise; at least 1."""
        return max(int(np.sum(self.feature_variances > MIN_SIGNAL_VARIANCE)), 1)

    @property
    def bad_band_ranges(self) -> str:
        """The numbers of the bad bands, in the syntax of the parameter SKIP."""
        return format_band_ranges([row.band for row in self.band_rows if row.status != OK_STATUS])


def compute_band_diagnostics(
    builder: GraphBuilder, parameters: BandAxesParameters
) -> BandDiagnostics:
    """Embed the bands as Dimensionality reduction would, and measure each band's quality."""
    context = builder.context
    embedding_parameters = BandEmbeddingParameters.from_parameters(parameters)
    if embedding_parameters.embedding.is_linear:
        # It has no band axes and no order by signal-to-noise ratio: kernel PCA and MNF give them.
        axes_parameters = replace(embedding_parameters, embedding=Embedding.KERNEL_PCA)
        mnf_parameters = replace(embedding_parameters, embedding=Embedding.MNF)
        axes = get_band_axes(context, axes_parameters)
        ordered_projection = fit_band_embedding(context, mnf_parameters).full_projection
        thumbnail_projection = fit_band_embedding(context, embedding_parameters).full_projection
    else:
        axes_parameters = embedding_parameters
        axes = get_band_axes(context, axes_parameters)
        ordered_projection = fit_band_embedding(context, embedding_parameters).full_projection
        thumbnail_projection = ordered_projection
    thumbnail_node = builder.add_node(
        "thumbnail features",
        thumbnail_projection.truncate_outputs(_THUMBNAIL_FEATURE_COUNT),
        builder.spectra,
    )
    return BandDiagnostics(
        band_rows=_create_band_rows(context),
        band_numbers=context.bands.indices + 1,
        wavelengths=context.wavelengths,
        distance=parameters.distance,
        embedding=axes_parameters.embedding,
        distance_matrix=get_band_distances(context, parameters),
        axes=axes,
        feature_variances=ordered_projection(context.sample.spectra).var(axis=0, dtype=float),
        thumbnail_node_name=thumbnail_node.name,
    )


def _create_band_rows(context: FitContext) -> list[BandRow]:
    runtime = context.runtime.start_phase(Phase.INSPECTING_BANDS)
    quality = measure_band_quality(context.sample, runtime)

    def get_wavelength(band_index: int) -> float | None:
        wavelengths = context.scene.wavelengths
        return None if wavelengths is None else wavelengths[band_index]

    rows_by_index = {
        band_index: BandRow(
            band=band_index + 1, wavelength=get_wavelength(band_index), status=reason
        )
        for band_index, reason in context.excluded_bands.items()
    }
    for band_index, status, snr, (shift_y, shift_x) in zip(
        context.bands.indices, quality.statuses, quality.snr, quality.shifts, strict=True
    ):
        rows_by_index[band_index] = BandRow(
            band=band_index + 1,
            wavelength=get_wavelength(band_index),
            status=str(status),
            snr=snr,
            shift_x=shift_x,
            shift_y=shift_y,
        )
    return [rows_by_index[band_index] for band_index in sorted(rows_by_index)]
