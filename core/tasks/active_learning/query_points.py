"""The output PLACES: sampling candidates during the output pass, and writing the query points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engine.footprint import TrainingFootprint
from ...engine.grid import Grid
from ...engine.labels import UNLABELLED, Labels
from ...engine.scene import Scene
from ...engine.tile import Tile
from ...io.labels import open_mask
from ...io.outputs.points import check_points_writable, write_points
from ...io.outputs.styles import create_query_point_style
from ...methods.sample import compute_random_keys
from ...parameters.inputs import LABEL_FIELD, QUERY_POINT_FIELDS
from ...runtime.errors import BandfoldError
from ..job import Job
from .parameters import QueryParameters
from .strategies import POOL_PIXEL_COUNT, CandidatePool, QueryPoints, QueryStrategy

_FIELD_NAMES = (*QUERY_POINT_FIELDS, "likeliest", "p_likeliest", "second", "p_second")
_LISTED_CLASS_COUNT = 2  # the most probable classes that have fields
_PROBABILITY_DECIMALS = 2
_MAX_BUFFERED_PIXEL_COUNT = 2 * POOL_PIXEL_COUNT


def open_candidate_area(job: Job, scene: Scene) -> Labels | None:
    """Return the mask of REACHABLE, or None unless both it and PLACES were given.

    This also checks that PLACES can be written, so that a run fails before any long step.
    """
    if "places" not in job.outputs:
        return None
    check_points_writable(job.outputs, "places", _FIELD_NAMES, scene.grid)
    if job.request.reachable is None:
        return None
    polygons = job.apply_datum_transform(job.request.reachable, scene.grid)
    area = open_mask(polygons, scene.grid, job.runtime.without_progress(), "REACHABLE")
    if area.window.pixel_count == 0:
        raise BandfoldError(
            "REACHABLE lies outside the scene; check that the two overlap and that each has the "
            "right CRS."
        )
    return area


@dataclass(frozen=True, kw_only=True)
class _CandidateBatch:
    """Candidate pixels with their random keys."""

    keys: np.ndarray  # (pixels,), in [0, 1)
    positions: np.ndarray  # (pixels, 2): row and column
    node_values: dict[str, np.ndarray]  # by node name, (pixels, features)


class QueryPointSelector:
    """A tile consumer that samples the unlabelled pixels in `candidate_area`, and queries them.

    It retains the `POOL_PIXEL_COUNT` pixels with the lowest random keys. A key depends only on the
    position and the seed, so the sample is uniform and does not depend on the order of the tiles.
    """

    def __init__(
        self,
        job: Job,
        *,
        strategy: QueryStrategy,
        class_names: Sequence[str],
        training_footprint: TrainingFootprint | None,
        candidate_area: Labels | None,
    ) -> None:
        self.node_names = strategy.node_names
        self._job = job
        self._parameters = job.get_parameters(QueryParameters)
        self._strategy = strategy
        self._class_names = class_names
        self._training_footprint = training_footprint
        self._candidate_area = candidate_area
        self._batches: list[_CandidateBatch] = []
        self._key_threshold = 1.0  # a pixel with a higher key cannot enter the sample

    def add(self, tile: Tile) -> None:
        """Add the eligible pixels of `tile` to the sample."""
        is_eligible = tile.valid_mask.copy()
        if self._training_footprint is not None:
            is_eligible &= ~self._training_footprint.read_mask(tile.window)
        if self._candidate_area is not None and is_eligible.any():
            is_eligible &= self._candidate_area.read_window(tile.window) != UNLABELLED
        tile_positions = np.argwhere(is_eligible)
        positions = tile_positions + [tile.window.top, tile.window.left]
        keys = compute_random_keys(positions, self._parameters.seed)
        is_sampled = keys < self._key_threshold
        rows, columns = tile_positions[is_sampled].T
        node_values = {name: tile.node_values[name][rows, columns] for name in self.node_names}
        self._batches.append(
            _CandidateBatch(
                keys=keys[is_sampled], positions=positions[is_sampled], node_values=node_values
            )
        )
        if sum(len(batch.keys) for batch in self._batches) > _MAX_BUFFERED_PIXEL_COUNT:
            self._key_threshold = self._compact_batches().keys[-1]

    def write_query_points(self, grid: Grid) -> None:
        """Select the query points from the sample, and stage them as PLACES on `grid`."""
        job = self._job
        candidates = self._compact_batches()
        if len(candidates.positions) == 0:
            area_text = "" if self._candidate_area is None else " inside REACHABLE"
            job.runtime.logger.warn(
                f"No pixel with data{area_text} is unlabelled, so PLACES is not written."
            )
            job.outputs.discard_output("places")
            return
        points = job.runtime.without_progress().call(
            self._strategy.select_query_points,
            CandidatePool(positions=candidates.positions, node_values=candidates.node_values),
            count=self._parameters.place_count,
            seed=self._parameters.seed,
        )
        fields = _create_fields(points, self._class_names)
        style = create_query_point_style(LABEL_FIELD, "rank")
        write_points(job.outputs, "places", grid, points.positions, fields, style)
        job.runtime.logger.info(
            f"Suggested {len(points.reasons):,} training points, the most informative first. Type "
            f"each one's class into the field '{LABEL_FIELD}', skip those that you cannot "
            "identify, and give the file to the next run as MORE_TRAINING."
        )

    def _compact_batches(self) -> _CandidateBatch:
        """Replace the batches by one with the lowest keys in ascending order, and return it."""
        keys = np.concatenate([batch.keys for batch in self._batches])
        positions = np.concatenate([batch.positions for batch in self._batches])
        indices = np.argsort(keys)[:POOL_PIXEL_COUNT]
        node_values = {}
        for name in self.node_names:
            values = np.concatenate([batch.node_values[name] for batch in self._batches])
            node_values[name] = values[indices]
        compacted = _CandidateBatch(
            keys=keys[indices], positions=positions[indices], node_values=node_values
        )
        self._batches = [compacted]
        return compacted


def _create_fields(points: QueryPoints, class_names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the points' attributes: rank, reason, and the most probable classes, if any."""
    point_indices = np.arange(len(points.reasons))
    columns = [point_indices + 1, np.array(points.reasons)]
    labels_by_probability = np.argsort(-points.probabilities, axis=1)
    for labels in labels_by_probability.T[:_LISTED_CLASS_COUNT]:
        probabilities = points.probabilities[point_indices, labels]
        columns.append(np.array(class_names)[labels])
        columns.append(probabilities.astype(float).round(_PROBABILITY_DECIMALS))
    return dict(zip(_FIELD_NAMES, columns, strict=False))
