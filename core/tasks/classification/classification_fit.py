"""The result of fitting a classifier or a clustering, as far as the outputs need it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...engine.executor import TileExecutor
from ...fitting.library import LibrarySpectra
from ...methods.validation.folds import NO_POSITION, rank_within_groups
from ...model.graph import SPECTRA
from ...model.legend import Legend
from ...runtime.execution import Runtime
from ..active_learning.strategies import QueryStrategy
from .cross_validation import CrossValidationResult
from .leave_one_scene_out import RefitInputs

MAX_SPECTRA_PER_CLASS = 100  # for the report's plots; each pixel may cost a read of the scene
_SPECTRUM_PERCENTILES = (10, 90)


@dataclass(frozen=True, kw_only=True)
class ClassificationFit:
    """The classes of a fitted classifier or clustering, its training pixels and its validation."""

    legend: Legend
    positions: np.ndarray  # (pixels, 2): rows and columns of the pixels that it was fitted on
    labels: np.ndarray  # (pixels,): their class indices
    query_strategy: QueryStrategy  # selects the suggested training points
    validation: CrossValidationResult | None = None  # None for a clustering
    refit_inputs: RefitInputs | None = None  # only for a mosaic with labels
    library: LibrarySpectra | None = None  # its spectra are the last rows of `labels`

    def compute_class_spectra(
        self, executor: TileExecutor, seed: int, runtime: Runtime
    ) -> np.ndarray:
        """Return (3, classes, bands) in true units: the mean, the 10th and the 90th percentile.

        They are of at most `MAX_SPECTRA_PER_CLASS` random pixels, without synthetic mixtures.
        """
        random_keys = np.random.default_rng(seed).random(len(self.labels))
        if self.library is not None:
            random_keys[len(random_keys) - self.library.mixture_count :] = np.inf
        is_selected = rank_within_groups(self.labels, random_keys) < MAX_SPECTRA_PER_CLASS
        is_selected &= np.isfinite(random_keys)
        is_in_scene = self.positions[:, 0] != NO_POSITION

        spectra_parts = []
        positions = self.positions[is_selected & is_in_scene]
        if len(positions) > 0:
            node_values = executor.evaluate_at_pixels([SPECTRA], positions, runtime)
            spectra_parts.append(node_values[SPECTRA])
        if self.library is not None:
            spectra_parts.append(self.library.spectra[is_selected[~is_in_scene]])
        spectra = np.vstack(spectra_parts)

        statistics = np.full((3, len(self.legend), spectra.shape[1]), np.nan)
        for label in np.unique(self.labels):
            class_spectra = spectra[self.labels[is_selected] == label]
            lows, highs = np.percentile(class_spectra, _SPECTRUM_PERCENTILES, axis=0)
            statistics[:, label] = [class_spectra.mean(axis=0), lows, highs]
        return executor.bands.unscale_spectra(statistics)
