"""`engine.footprint.TrainingFootprint`, and its round trip through raster tags."""

import numpy as np
import pytest
from rasterio import Affine

from bandfold.core.engine.footprint import TrainingFootprint, encode_mask_runs
from bandfold.core.engine.grid import Grid

from helpers import TRANSFORM

GRID = Grid(height=20, width=30, transform=TRANSFORM, crs=None)
MASK = np.random.default_rng(0).random((20, 30)) < 0.4


@pytest.fixture
def tags():
    return TrainingFootprint(runs=encode_mask_runs(GRID.window, MASK)).to_tags(GRID)


def test_footprint_from_positions_restores_mask():
    footprint = TrainingFootprint.from_positions(np.argwhere(MASK))
    np.testing.assert_array_equal(footprint.read_mask(GRID.window), MASK)


def test_footprint_from_tags_follows_clipped_grid(tags):
    grid = Grid(height=10, width=12, transform=TRANSFORM * Affine.translation(7, 3), crs=None)
    footprint = TrainingFootprint.from_tags(tags, grid)
    np.testing.assert_array_equal(footprint.read_mask(grid.window), MASK[3:13, 7:19])


def test_footprint_from_tags_ignores_resampled_grid(tags):
    grid = Grid(height=10, width=15, transform=TRANSFORM * Affine.scale(2), crs=None)
    assert not TrainingFootprint.from_tags(tags, grid)


def test_footprint_from_tags_ignores_malformed_tags(tags):
    assert not TrainingFootprint.from_tags(dict.fromkeys(tags, '{"runs": "AAAA"}'), GRID)
