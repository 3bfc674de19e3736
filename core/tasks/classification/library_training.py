"""A spectral library as training data, alone or in addition to the scene's labelled pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...engine.footprint import TrainingFootprint
from ...fitting.context import FitContext
from ...fitting.library import LibrarySpectra, record_library_correction
from ...fitting.training import TrainingSet, require_two_classes
from ...kernels.pairwise import find_nearest_centres
from ...methods.mixtures import sample_balanced_indices
from ...methods.validation.folds import NO_POSITION, assign_folds
from ...model.graph import (
    ANCILLARY,
    POSITION,
    SPECTRA,
    ComputationGraph,
    evaluate_plan,
    find_plan_inputs,
)
from ...model.step import Step
from ...parameters.choices import Correction
from ...runtime.errors import BandfoldError

_MAX_COMPARED_PIXEL_COUNT = 5000
_MAX_COMPARED_SPECTRUM_COUNT = 1000
_GAIN_ITERATION_COUNT = 3
_NEIGHBOUR_COUNT = 5
_MATCHED_QUANTILE = 0.75  # the fraction of the spectra that is assumed to occur in the scene
_MAX_GAIN = 1.25
_MIN_SUM_OF_SQUARES = 1e-30  # avoids a division by zero

_MAX_MIXTURES_PER_SPECTRUM = 12
_MAX_MIXTURE_COUNT = 5000
_MIN_DOMINANT_PROPORTION = 0.5


def recalibrate_library(library: LibrarySpectra, context: FitContext) -> LibrarySpectra:
    """Return `library` with a gain for each band that brings it closer to the scene's pixels.

    Each iteration matches every spectrum s to the mean p of its nearest pixels, and sets a band's
    gain to the least squares solution Σ s p / Σ s² over the best-matched spectra.

    A library and a scene never have the same calibration. Features ordered by signal-to-noise ratio
    would amplify a difference of a few per cent, until no pixel resembled any spectrum.
    """
    if Correction.RADIOMETRIC_NORMALISATION not in context.parameters.corrections:
        return library
    bands = context.bands
    pixels = _subsample_rows(context.sample.spectra, _MAX_COMPARED_PIXEL_COUNT)
    true_spectra = bands.unscale_spectra(library.spectra)
    compared_spectra = _subsample_rows(true_spectra, _MAX_COMPARED_SPECTRUM_COUNT)
    neighbour_count = min(_NEIGHBOUR_COUNT, len(pixels))
    gains = np.ones(len(bands.lows))
    for _ in range(_GAIN_ITERATION_COUNT):
        neighbour_indices, squared_distances = find_nearest_centres(
            bands.scale_spectra(gains * compared_spectra), pixels, neighbour_count
        )
        nearest_distances = squared_distances[:, 0]
        is_matched = nearest_distances <= np.quantile(nearest_distances, _MATCHED_QUANTILE)
        matched_spectra = compared_spectra[is_matched]
        neighbour_means = bands.unscale_spectra(pixels[neighbour_indices[is_matched]].mean(axis=1))
        sums_of_squares = np.maximum(np.square(matched_spectra).sum(axis=0), _MIN_SUM_OF_SQUARES)
        gains = (matched_spectra * neighbour_means).sum(axis=0) / sums_of_squares
        gains = gains.clip(1 / _MAX_GAIN, _MAX_GAIN)
    record_library_correction(
        "To match the scene's calibration, the library's bands are multiplied by "
        f"{gains.min():.2f} to {gains.max():.2f}.",
        context.runtime,
    )
    return replace(library, spectra=bands.scale_spectra(gains * true_spectra))


def _subsample_rows(values: np.ndarray, max_count: int) -> np.ndarray:
    return values[:: len(values) // max_count + 1]


def augment_with_mixtures(library: LibrarySpectra, seed: int) -> LibrarySpectra:
    """Return `library` followed by random linear mixtures of two of its spectra.

    A mixture has the label of its dominant spectrum. A library is pure and most pixels are not:
    without mixtures, the brighter of two classes would win a pixel far below a proportion of 50%.
    """
    rng = np.random.default_rng(seed)
    spectra = library.spectra
    mixtures_per_spectrum = min(_MAX_MIXTURES_PER_SPECTRUM, _MAX_MIXTURE_COUNT // len(spectra))
    dominant_indices = np.tile(np.arange(len(spectra)), mixtures_per_spectrum)
    mixture_count = len(dominant_indices)
    minor_indices = sample_balanced_indices(library.labels, mixture_count, rng)
    proportions = rng.uniform(_MIN_DOMINANT_PROPORTION, 1, (mixture_count, 1)).astype(np.float32)
    mixtures = proportions * spectra[dominant_indices] + (1 - proportions) * spectra[minor_indices]
    return LibrarySpectra(
        spectra=np.vstack([spectra, mixtures]),
        labels=np.r_[library.labels, library.labels[dominant_indices]],
        legend=library.legend,
        mixture_count=mixture_count,
    )


def add_library_to_training_set(
    scene_training: TrainingSet | None, library: LibrarySpectra, seed: int
) -> TrainingSet:
    """Return `scene_training`, if any, followed by the spectra of `library`, with new folds.

    Each spectrum forms one group with the mixtures that it dominates, and lies at `NO_POSITION`.
    """
    if scene_training is None:
        legend = library.legend
        labels = library.labels
    else:
        legend, labels = library.merge_into_legend(scene_training.legend)
    require_two_classes(legend)
    pure_count = len(labels) - library.mixture_count
    labelled_counts = np.bincount(labels[:pure_count], minlength=len(legend))
    group_ids = np.arange(len(labels)) % pure_count
    positions = np.full((len(labels), 2), NO_POSITION)
    if scene_training is not None:
        scene_pixels = scene_training.training_pixels
        scene_counts = scene_training.labelled_pixel_counts
        labelled_counts[: len(scene_counts)] += scene_counts
        labels = np.r_[scene_pixels.labels, labels]
        positions = np.vstack([scene_pixels.positions, positions])
        group_ids = np.r_[scene_pixels.group_ids, scene_pixels.group_ids.max() + 1 + group_ids]
    training_pixels = assign_folds(labels, group_ids, positions, np.random.default_rng(seed))
    if scene_training is not None:
        return replace(
            scene_training,
            legend=legend,
            training_pixels=training_pixels,
            labelled_pixel_counts=labelled_counts,
        )
    return TrainingSet(
        legend=legend,
        training_pixels=training_pixels,
        labelled_pixel_counts=labelled_counts,
        empty_class_names=[],
        footprint=TrainingFootprint(runs=np.empty((0, 3), int)),
        source_labels=None,
    )


def evaluate_library_nodes(
    graph: ComputationGraph, node_names: Sequence[str], spectra: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the (n, features) values of `node_names` for the (n, bands) scaled `spectra`.

    Each spectrum is treated as a uniform area in which the ancillary bands are NoData.
    """
    plan = graph.create_plan(node_names)
    if POSITION in find_plan_inputs(plan, node_names):
        raise BandfoldError(
            "A library's spectra have no position, so they have no spatial proximity; set EMBED to "
            "Bands or Pixels."
        )
    ancillary_shape = (len(spectra), graph.feature_counts.get(ANCILLARY, 0))
    node_values = {SPECTRA: spectra, ANCILLARY: np.full(ancillary_shape, np.nan, np.float32)}
    for node in plan:
        if node.step.halo:
            input_values = node_values[node.input_names[0]]
            node_values[node.name] = _transform_isolated_pixels(node.step, input_values)
        else:
            evaluate_plan([node], node_values)
    return {name: node_values[name] for name in node_names}


def _transform_isolated_pixels(step: Step, values: np.ndarray) -> np.ndarray:
    """Apply the spatial `step` to each row of (n, features) `values` as an image of one pixel."""
    valid_mask = np.ones((1, 1), bool)
    images = values[:, None, None]
    return np.array(
        [step.transform_window(image, valid_mask, np.s_[:, :])[0, 0] for image in images]
    )
