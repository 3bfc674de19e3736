"""Posterior covariance and batch selection in `methods.active_learning`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.methods.active_learning import (
    _NOISE_VARIANCE,
    QueryView,
    compute_posterior_covariance,
    select_query_batch,
)


@given(st.integers(0, 1000))
def test_select_query_batch_matches_greedy_full_refit(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(30, 3)).astype("f4")
    uncertainty = rng.random(30)
    view = QueryView(candidate_features=features, training_features=features[:0])
    prior = compute_posterior_covariance([view])

    def compute_weighted_variance(labelled_indices):
        noise = _NOISE_VARIANCE * np.eye(len(labelled_indices))
        covariance = prior[np.ix_(labelled_indices, labelled_indices)] + noise
        weights = np.linalg.solve(covariance, prior[labelled_indices])
        return uncertainty @ (prior - prior[:, labelled_indices] @ weights).diagonal()

    expected = []
    for _ in range(4):
        variance = compute_weighted_variance(expected)
        gains = {
            index: uncertainty[index] * (variance - compute_weighted_variance([*expected, index]))
            for index in range(30)
            if index not in expected
        }
        expected.append(max(gains, key=gains.get))
    assert select_query_batch(prior, uncertainty, 4).tolist() == expected


def test_posterior_variance_vanishes_only_at_training_pixels():
    features = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")
    view = QueryView(candidate_features=features, training_features=features[:5])
    variances = compute_posterior_covariance([view]).diagonal()
    assert variances[:5].max() < 0.01
    assert variances[5:].min() > 0.01
