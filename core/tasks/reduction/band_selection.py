"""Band selection: the best bands of a scene, and the information that each one adds."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...engine.labels import Labels
from ...fitting.context import FitContext
from ...fitting.graph_builder import GraphBuilder
from ...fitting.training import require_two_classes
from ...methods.band_quality import MIN_SNR, estimate_snr
from ...methods.band_selection import (
    LOW_SIGNAL_WEIGHT,
    cluster_bands,
    create_class_criterion,
    create_signal_criterion,
    rank_bands,
    select_bands_greedily,
    select_discriminative_bands,
)
from ...model.legend import LegendClass
from ...parameters.choices import BandSelectionMethod
from ...runtime.feedback import Phase
from .band_features import get_band_distances
from .parameters import SelectBandsParameters

_RUNNER_UP_COUNT = 10  # the bands that the report shows beyond the selected ones
_MIN_CLUSTERED_BAND_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class BandSelection:
    """The result of Select bands. Indices refer to the bands in use, not to those of the file."""

    ranked_indices: list[int]  # the selected bands, the best first, and then the runners-up
    selected_count: int
    signal_fractions: np.ndarray  # the cumulative fraction of the signal, along `ranked_indices`
    contrast_fractions: np.ndarray | None  # likewise of the class contrast; None without labels
    cluster_ids: np.ndarray | None  # (bands,), if they were clustered; -1 for a noisy band
    band_numbers: np.ndarray  # (bands,): their numbers in the file, from 1
    wavelengths: np.ndarray | None  # (bands,), in nanometres
    classes: tuple[LegendClass, ...]
    mean_spectra: np.ndarray  # (classes, bands) in true units; without classes, the scene's mean

    @property
    def selected_indices(self) -> list[int]:
        """The indices of the selected bands, the best first."""
        return self.ranked_indices[: self.selected_count]

    @property
    def selected_band_numbers(self) -> np.ndarray:
        """The selected bands' numbers in the file, the best first."""
        return self.band_numbers[self.selected_indices]

    @property
    def selected_bands_text(self) -> str:
        """The selected bands' numbers, in the syntax of the parameter BANDS."""
        return ", ".join(map(str, self.selected_band_numbers))


def _cluster_usable_bands(
    context: FitContext, parameters: SelectBandsParameters, cluster_count: int
) -> np.ndarray:
    """Return each band's cluster id, or -1 for a noisy band, which would form a cluster alone."""
    distances = get_band_distances(context, parameters)
    snr = context.runtime.call(estimate_snr, context.sample)
    # The threshold is lowered so that half of the bands, and one for each cluster, remain.
    min_usable_count = max(cluster_count, _MIN_CLUSTERED_BAND_COUNT)
    snr_threshold = min(MIN_SNR, np.median(snr), np.sort(snr)[-min_usable_count])
    return context.runtime.call(cluster_bands, distances, snr >= snr_threshold, cluster_count)


def compute_band_selection(
    builder: GraphBuilder, labels: Labels | None, parameters: SelectBandsParameters
) -> BandSelection:
    """Select `parameters.band_count` bands with `parameters.band_method`.

    The bands retain the most signal or, with `labels`, the most contrast between the classes.
    """
    context = builder.context
    sample = context.sample
    executor = builder.executor
    band_count = len(executor.bands.indices)
    selected_count = parameters.band_count
    if selected_count > band_count:
        context.runtime.logger.warn(
            f"COUNT is {selected_count}, but only {band_count} bands are usable; all are kept."
        )
        selected_count = band_count

    cluster_ids = None
    is_distance_method = parameters.band_method is BandSelectionMethod.BAND_DISTANCE
    if is_distance_method and band_count >= _MIN_CLUSTERED_BAND_COUNT:
        cluster_ids = _cluster_usable_bands(context, parameters, selected_count)
    # At most one band of each group is selected.
    group_ids = np.arange(band_count) if cluster_ids is None else cluster_ids

    runtime = context.runtime.start_phase(Phase.SELECTING_BANDS)
    signal_criterion = runtime.call(create_signal_criterion, sample)
    classes: tuple[LegendClass, ...] = ()
    if labels is None:
        criteria = [signal_criterion]
        mean_spectra = sample.spectra.mean(axis=0, dtype=float)[None]
        selected_indices = select_bands_greedily(criteria, group_ids, selected_count, runtime)
    else:
        training_set = builder.sample_training(labels)
        require_two_classes(training_set.legend)
        classes = training_set.legend.classes
        pixels = training_set.training_pixels
        spectra = builder.evaluate_at_pixels(builder.spectra, pixels.positions, runtime)
        class_criterion = runtime.call(
            create_class_criterion, sample, signal_criterion, spectra, pixels.labels
        )
        criteria = [replace(signal_criterion, weight=LOW_SIGNAL_WEIGHT), class_criterion]
        mean_spectra = np.array(
            [spectra[pixels.labels == label].mean(axis=0) for label in range(len(classes))]
        )
        selected_indices = select_discriminative_bands(
            signal_criterion, class_criterion, group_ids, selected_count, runtime
        )

    ranked_count = min(selected_count + _RUNNER_UP_COUNT, band_count)
    ranked_indices = runtime.call(rank_bands, criteria, selected_indices, ranked_count)
    retained_fractions = [
        runtime.call(criterion.compute_retained_fractions, ranked_indices) for criterion in criteria
    ]
    return BandSelection(
        ranked_indices=ranked_indices,
        selected_count=selected_count,
        signal_fractions=retained_fractions[0],
        contrast_fractions=None if labels is None else retained_fractions[1],
        cluster_ids=cluster_ids,
        band_numbers=executor.bands.indices + 1,
        wavelengths=executor.wavelengths,
        classes=classes,
        mean_spectra=executor.bands.unscale_spectra(mean_spectra),
    )
