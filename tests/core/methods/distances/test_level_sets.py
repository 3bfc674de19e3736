"""`methods.distances.level_sets`: Hausdorff distances on a scene larger than the sample."""

import numpy as np
import pytest

from bandfold import core

from helpers import load_small_indian_pines


def compute_band_distances(distance, sample_pixels):
    cube = load_small_indian_pines()[0][..., ::2].copy()
    cube[:40, :30] = np.nan
    estimator = core.BandEmbedding(distance, sample_pixels=sample_pixels).fit(cube)
    return estimator.distances_[np.triu_indices(25, 1)]


@pytest.mark.parametrize("distance", ["hausdorff", "multiscale-sum", "multiscale-max"])
def test_block_maxima_approximate_full_resolution_distances(monkeypatch, distance):
    monkeypatch.setattr("bandfold.core.methods.distances.level_sets._TARGET_BLOCK_COUNT", 2500)
    monkeypatch.setattr(
        "bandfold.core.tasks.reduction.hausdorff_pass._MAX_TILE_VALUE_COUNT", 25 * 50**2
    )
    monkeypatch.setattr("bandfold.core.engine.scene._TILE_BYTES", 300_000)
    expected = compute_band_distances(distance, sample_pixels=0)
    actual = compute_band_distances(distance, sample_pixels=3000)
    assert np.corrcoef(expected, actual)[0, 1] > 0.95
    assert np.median(np.abs(actual - expected)) < 3 * 2**0.5  # a block's diagonal
