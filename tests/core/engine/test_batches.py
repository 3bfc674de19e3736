"""`group_points_by_tile`."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.engine.batches import group_points_by_tile
from bandfold.core.model.window import PixelWindow

SEEDS = st.integers(0, 1000)
HALOS = st.sampled_from([0, 1, 46])


def group_random_points(seed, halo):
    """Return up to 60 distinct positions, and the indices of each group."""
    points = np.unique(np.random.default_rng(seed).integers(0, 700, (60, 2)), axis=0)
    return points, group_points_by_tile(points, (256, 512), halo, split_clusters=halo > 0)


@given(SEEDS, HALOS)
def test_point_groups_contain_each_point_once(seed, halo):
    points, groups = group_random_points(seed, halo)
    assert sorted(np.concatenate(groups)) == list(range(len(points)))


@given(SEEDS, HALOS)
def test_point_group_bounds_exclude_other_groups(seed, halo):
    points, groups = group_random_points(seed, halo)
    for indices in groups:
        bounds = PixelWindow.from_pixels(*points[indices].T)
        assert np.flatnonzero(bounds.contains(points)).tolist() == list(indices)
