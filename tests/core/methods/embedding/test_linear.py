"""`methods.embedding.linear`: minimum noise fraction and independent components."""

import numpy as np
import pytest

from bandfold import core
from bandfold.core.methods.embedding.linear import fit_mnf


@pytest.fixture
def pixels():
    """Return 5 bands of rank 3, which mix random walks with white noise."""
    rng = np.random.default_rng(0)
    signal = np.cumsum(rng.normal(size=(4000, 3)) * [0.3, 0.02, 0], axis=0)
    sources = signal + rng.normal(size=(4000, 3))
    return (sources @ rng.normal(size=(3, 5))).astype(np.float32)


def test_mnf_drops_zero_variance_directions(pixels):
    projection, _ = fit_mnf(pixels, np.diff(pixels, axis=0))
    assert projection(pixels).shape[1] == 3


def test_mnf_whitens_noise(pixels):
    projection, _ = fit_mnf(pixels, np.diff(pixels, axis=0))
    noise_covariance = np.cov(np.diff(projection(pixels), axis=0).T) / 2
    np.testing.assert_allclose(noise_covariance, np.eye(3), atol=0.01)


def test_mnf_returns_component_variances_in_descending_order(pixels):
    projection, variances = fit_mnf(pixels, np.diff(pixels, axis=0))
    np.testing.assert_allclose(projection(pixels).var(axis=0), variances, rtol=0.01)
    assert (np.diff(variances) < 0).all()


def test_ica_recovers_mixed_sources():
    rng = np.random.default_rng(0)
    sources = np.column_stack(
        [rng.laplace(size=6400), rng.random(6400), rng.exponential(size=6400)]
    )
    cube = sources @ rng.normal(size=(3, 12)) + rng.normal(0, 0.003, (6400, 12))
    result = core.embed_bands(cube.reshape(80, 80, 12).astype("f4"), embedding="ica", dimensions=3)
    correlations = np.corrcoef(result["features"].reshape(-1, 3).T, sources.T)
    assert np.abs(correlations[:3, 3:]).max(axis=0).min() > 0.99
    np.testing.assert_allclose(correlations[:3, :3], np.eye(3), atol=0.01)
