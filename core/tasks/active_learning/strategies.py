"""Query strategies of active learning: by a classifier's uncertainty, or by diversity alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...methods.active_learning import (
    QueryView,
    compute_margin_uncertainty,
    compute_posterior_covariance,
    select_query_batch,
)
from ...methods.validation.folds import TrainingPixels
from ...model.columns import MARGIN_COLUMN
from ...model.model import DECISION, NOVELTY, PROBABILITIES

POOL_PIXEL_COUNT = 20_000

# The values of a query point's reason field, which are stored in PLACES.
UNCERTAINTY_REASON = "Doubt between classes"
NOVELTY_REASON = "Unlike anything drawn"
DIVERSITY_REASON = "A material of the scene"

_NOVELTY_THRESHOLD = 1  # above this, a pixel is unlike all training data
_MIN_NOVEL_UNCERTAINTY = 0.3  # the uncertainty of such a pixel is raised to this
_MIN_CANDIDATE_COUNT = 1000  # sampled from the pool, for the covariance matrix
_CANDIDATES_PER_QUERY = 2
_MAX_TRAINING_PIXEL_COUNT = 1000  # on which the Gaussian process is conditioned
_WEIGHT_EPSILON = 1e-12


@dataclass(frozen=True, kw_only=True)
class CandidatePool:
    """A uniform sample of at most about `POOL_PIXEL_COUNT` pixels that may be queried."""

    positions: np.ndarray  # (pixels, 2): row and column
    node_values: Mapping[str, np.ndarray]  # by node name, (pixels, features)


@dataclass(frozen=True, kw_only=True)
class QueryPoints:
    """The pixels to label, the most informative first."""

    positions: np.ndarray  # (points, 2): row and column
    reasons: list[str]
    probabilities: np.ndarray  # (points, classes); without a classifier it has no columns


@dataclass(frozen=True, kw_only=True)
class UncertaintyQueryStrategy:
    """A strategy that queries the pixels whose labels would most reduce a classifier's uncertainty.

    A Gaussian process on each of the classifier's views is conditioned on its training pixels.
    Points are selected greedily by their reduction of the variance, weighted by the uncertainty.
    """

    view_weights: Mapping[str, float]  # of the classifier's views, by node name
    node_values: Mapping[str, np.ndarray]  # those nodes at `training_pixels`, (pixels, features)
    training_pixels: TrainingPixels

    @property
    def node_names(self) -> list[str]:
        """The nodes whose values `select_query_points` needs in its pool."""
        view_names = [name for name, weight in self.view_weights.items() if weight]
        return [DECISION, NOVELTY, PROBABILITIES, *view_names]

    def select_query_points(self, pool: CandidatePool, count: int, seed: int) -> QueryPoints:
        """Return up to `count` pixels of `pool` that have a small margin or are novel."""
        is_novel = pool.node_values[NOVELTY][:, 0] > _NOVELTY_THRESHOLD
        margins = pool.node_values[DECISION][:, MARGIN_COLUMN]
        uncertainty = np.maximum(
            compute_margin_uncertainty(margins), _MIN_NOVEL_UNCERTAINTY * is_novel
        )
        candidate_indices = _sample_candidates(uncertainty, count, seed)
        training_indices = self.training_pixels.select_stratified_indices(_MAX_TRAINING_PIXEL_COUNT)
        views = [
            QueryView(
                candidate_features=pool.node_values[name][candidate_indices],
                training_features=self.node_values[name][training_indices],
                weight=weight,
            )
            for name, weight in self.view_weights.items()
            if weight
        ]
        covariance = compute_posterior_covariance(views)
        batch_indices = select_query_batch(covariance, uncertainty[candidate_indices], count)
        query_indices = candidate_indices[batch_indices]
        reasons = [
            NOVELTY_REASON if is_novel[index] else UNCERTAINTY_REASON for index in query_indices
        ]
        return QueryPoints(
            positions=pool.positions[query_indices],
            reasons=reasons,
            probabilities=pool.node_values[PROBABILITIES][query_indices],
        )


@dataclass(frozen=True, kw_only=True)
class DiversityQueryStrategy:
    """The cold-start strategy: variance reduction with no training data and uniform uncertainty."""

    node_name: str  # the features in which the scene's materials differ

    @property
    def node_names(self) -> list[str]:
        """The nodes whose values `select_query_points` needs in its pool."""
        return [self.node_name]

    def select_query_points(self, pool: CandidatePool, count: int, seed: int) -> QueryPoints:
        """Return up to `count` pixels of `pool` that span its materials, the commonest first."""
        values = pool.node_values[self.node_name]
        candidate_indices = _sample_candidates(np.ones(len(values)), count, seed)
        view = QueryView(candidate_features=values[candidate_indices], training_features=values[:0])
        covariance = compute_posterior_covariance([view])
        batch_indices = select_query_batch(covariance, np.ones(len(candidate_indices)), count)
        query_indices = candidate_indices[batch_indices]
        return QueryPoints(
            positions=pool.positions[query_indices],
            reasons=[DIVERSITY_REASON] * len(query_indices),
            probabilities=np.empty((len(query_indices), 0)),
        )


QueryStrategy = UncertaintyQueryStrategy | DiversityQueryStrategy


def _sample_candidates(weights: np.ndarray, query_count: int, seed: int) -> np.ndarray:
    """Return indices that are sampled without replacement, in proportion to `weights`."""
    rng = np.random.default_rng(seed)
    keys = rng.exponential(size=len(weights)) / (weights + _WEIGHT_EPSILON)
    candidate_count = max(_MIN_CANDIDATE_COUNT, _CANDIDATES_PER_QUERY * query_count)
    return np.argsort(keys)[:candidate_count]
