"""`BandEmbedding` in `core.estimator`, as a scikit-learn transformer."""

import numpy as np
import pytest
from sklearn.base import clone

from bandfold import core

from helpers import assert_allclose_scaled


@pytest.fixture
def embedding(farm):
    return clone(core.BandEmbedding()).fit(farm.cube)


def test_fit_transform_matches_embed_bands(farm):
    actual = clone(core.BandEmbedding()).fit_transform(farm.cube)
    assert_allclose_scaled(actual, farm.features)


def test_fit_stores_band_distance_matrix(embedding):
    assert embedding.distances_.shape == (24, 24)


def test_transform_accepts_pixel_matrix(farm, embedding):
    assert_allclose_scaled(embedding.transform(farm.cube[3]), farm.features[3])


def test_transform_propagates_nan(embedding):
    assert np.isnan(embedding.transform(np.full((1, 24), np.nan))).all()


def test_transform_wrong_band_count_raises(farm, embedding):
    with pytest.raises(core.BandfoldError, match="24 bands"):
        embedding.transform(farm.cube[..., :5])


def test_set_params_applies_to_next_fit(farm, embedding):
    features = embedding.set_params(embedding="pca", dimensions=2).fit_transform(farm.cube)
    assert features.shape == (48, 60, 2)
