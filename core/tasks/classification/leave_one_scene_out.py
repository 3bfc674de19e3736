"""Leave-one-scene-out cross-validation: each mosaic scene's accuracy, trained on the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...engine.executor import TileExecutor
from ...engine.scene import MosaicPart, SceneReader
from ...methods.validation.folds import TrainingPixels, assign_folds
from ...model.columns import CLASS_COLUMN
from ...model.graph import evaluate_plan
from ...model.model import DECISION
from ...runtime.execution import Runtime
from .parameters import ClassifierParameters
from .views import DecisionFit

MAX_SCENE_FOLD_COUNT = 10  # with more scenes than this, several are held out at a time
_TILE_ID_STRIDES = (2**32, 1)  # encode a tile's row and column as one integer


@dataclass(frozen=True, kw_only=True)
class RefitInputs:
    """What is needed to fit a classifier again on a subset of its training pixels."""

    fit: Callable[..., DecisionFit]  # `fit_decision_nodes`, with `fit` and `views` bound
    node_values: Mapping[str, np.ndarray]  # by node name, (training pixels, features)


@dataclass(frozen=True, kw_only=True)
class SceneScore:
    """How one scene's training pixels were classified while it was held out."""

    name: str
    gain: float  # the radiometric gain that the scene was divided by
    training_pixel_count: int
    evaluated_count: int  # the pixels of classes that the other scenes have too
    correct_count: int


def score_scenes(
    executor: TileExecutor,
    refit_inputs: RefitInputs,
    training_pixels: TrainingPixels,
    parameters: ClassifierParameters,
    runtime: Runtime,
) -> list[SceneScore]:
    """Return a score for each scene of the executor's mosaic. Library spectra are not held out."""
    labels = training_pixels.labels
    scene_indices = _find_scene_indices(executor, training_pixels.positions, runtime)
    folds = _renumber_consecutively(scene_indices) % MAX_SCENE_FOLD_COUNT
    is_evaluated = np.zeros(len(labels), bool)
    is_correct = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        is_held_out = (folds == fold) & training_pixels.in_scene_mask
        is_train = ~is_held_out
        train_classes, train_labels = np.unique(labels[is_train], return_inverse=True)
        is_test = is_held_out & np.isin(labels, train_classes)
        if len(train_classes) < 2 or not is_test.any():
            continue
        train_pixels = assign_folds(
            train_labels,
            _renumber_consecutively(training_pixels.group_ids[is_train]),
            training_pixels.positions[is_train],
            np.random.default_rng(parameters.seed),
        )
        train_values = _select_rows(refit_inputs.node_values, is_train)
        test_values = _select_rows(refit_inputs.node_values, is_test)
        decision_fit = refit_inputs.fit(
            train_values,
            train_pixels,
            parameters,
            validate=False,
            runtime=runtime.without_logging(),
        )
        evaluate_plan(decision_fit.nodes, test_values)
        del decision_fit  # before the next fold's is fitted
        predicted_labels = train_classes[test_values[DECISION][:, CLASS_COLUMN].astype(int)]
        is_evaluated[is_test] = True
        is_correct[is_test] = predicted_labels == labels[is_test]

    scores = []
    for scene_index, part in enumerate(executor.scene.mosaic_parts):
        is_in_scene = (scene_indices == scene_index) & training_pixels.in_scene_mask
        scores.append(
            SceneScore(
                name=part.name,
                gain=part.gain,
                training_pixel_count=int(np.sum(is_in_scene)),
                evaluated_count=int(np.sum(is_in_scene & is_evaluated)),
                correct_count=int(np.sum(is_in_scene & is_correct)),
            )
        )
    return scores


def _renumber_consecutively(ids: np.ndarray) -> np.ndarray:
    _, consecutive_ids = np.unique(ids, return_inverse=True)
    return consecutive_ids


def _select_rows(node_values: Mapping[str, np.ndarray], mask: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[mask] for name, values in node_values.items()}


def _find_scene_indices(
    executor: TileExecutor, positions: np.ndarray, runtime: Runtime
) -> np.ndarray:
    """Return, for each of the (n, 2) `positions`, the first mosaic part that has data there."""
    scene = executor.scene
    band_indices = executor.bands.indices
    is_covered = np.zeros((len(scene.mosaic_parts), len(positions)), bool)
    for part_index, part in enumerate(scene.mosaic_parts):
        for window in part.region.windows:
            is_covered[part_index] |= window.contains(positions)
    tile_ids = (positions // scene.compute_tile_shape()) @ _TILE_ID_STRIDES

    def read_valid_mask(part: MosaicPart, position_mask: np.ndarray) -> np.ndarray:
        with part.open_bands(band_indices) as read_window:
            reader = SceneReader(
                scene=scene, read_unmasked_window=read_window, band_count=len(band_indices)
            )
            _, is_valid = reader.read_points(positions[position_mask])
            return is_valid

    # A part is read only where it is the first candidate, and a later part could replace it.
    for part_index, part in enumerate(scene.mosaic_parts):
        is_covered_earlier = is_covered[:part_index].any(axis=0)
        is_covered_later = is_covered[part_index + 1 :].any(axis=0)
        is_ambiguous = is_covered[part_index] & is_covered_later & ~is_covered_earlier
        tile_masks = [
            is_ambiguous & (tile_ids == tile_id) for tile_id in np.unique(tile_ids[is_ambiguous])
        ]
        valid_masks = runtime.map(partial(read_valid_mask, part), tile_masks)
        for is_valid, tile_mask in zip(valid_masks, tile_masks, strict=True):
            is_covered[part_index, tile_mask] = is_valid
    return is_covered.argmax(axis=0)
