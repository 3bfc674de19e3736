"""Collecting the endmembers of spectral unmixing, from training pixels and spectral libraries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...engine.labels import Labels
from ...fitting.graph_builder import GraphBuilder
from ...fitting.library import LibrarySpectra
from ...methods.validation.folds import FOLD_COUNT, TrainingPixels, rank_within_groups
from ...model.legend import Legend
from ...runtime.errors import BandfoldError
from ..regression.predictors import read_inputs_at_pixels

_MAX_TRAINING_PIXEL_COUNT = 2000


@dataclass(frozen=True, kw_only=True)
class Endmembers:
    """Spectra of one class each, with their cross-validation folds."""

    values: np.ndarray  # (n, columns): the scaled spectrum, followed by any ancillary bands
    labels: np.ndarray  # (n,) class indices
    folds: np.ndarray  # (n,); the pixels of one training region have the same fold

    def select_subset(self, mask: np.ndarray) -> Endmembers:
        """Return the endmembers at which the (n,) `mask` is true."""
        return Endmembers(
            values=self.values[mask], labels=self.labels[mask], folds=self.folds[mask]
        )


def collect_endmembers(
    builder: GraphBuilder, labels: Labels | None, library: LibrarySpectra | None
) -> tuple[Legend, Endmembers]:
    """Return the joint legend and the endmembers of the training `labels` and of `library`."""
    legend = Legend(classes=(), has_names=False)
    subsets = []
    if labels:
        training = builder.sample_training(labels)
        legend = training.legend
        subsets.append(_read_image_endmembers(builder, training.training_pixels))
    if library:
        if labels:
            legend, library_labels = library.merge_into_legend(legend)
        else:
            legend = library.legend
            library_labels = library.labels
        rng = np.random.default_rng(builder.context.parameters.seed)
        random_keys = rng.random(len(library_labels))
        folds = rank_within_groups(library_labels, random_keys) % FOLD_COUNT
        subsets.append(Endmembers(values=library.spectra, labels=library_labels, folds=folds))
    if len(legend) < 2:
        raise BandfoldError(
            f"There is only one class ({legend.names[0]}); fractions need at least two. Add the "
            "other land-cover classes of the scene, or choose another field as LIBRARY_FIELD."
        )
    endmembers = Endmembers(
        values=np.concatenate([subset.values for subset in subsets]),
        labels=np.concatenate([subset.labels for subset in subsets]),
        folds=np.concatenate([subset.folds for subset in subsets]),
    )
    return legend, endmembers


def _read_image_endmembers(builder: GraphBuilder, training_pixels: TrainingPixels) -> Endmembers:
    indices = training_pixels.select_stratified_indices(_MAX_TRAINING_PIXEL_COUNT)
    pixels = training_pixels.select_pixels(indices)
    node_values = read_inputs_at_pixels(builder, pixels.positions)
    return Endmembers(
        values=np.hstack(list(node_values.values())),
        labels=pixels.labels,
        folds=pixels.group_folds,
    )
