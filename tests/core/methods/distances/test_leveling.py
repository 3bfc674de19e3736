"""`methods.distances.leveling`: cancellation of the leveling kernel."""

import numpy as np

from bandfold.core.kernels.simd import LANE_COUNT
from bandfold.core.methods.distances import leveling


def create_serpentine_mask():
    """Return a path along which each sweep propagates the marker through only one column."""
    mask = np.zeros((9, 41), bool)
    mask[:, ::2] = True
    mask[-1, 1::4] = True
    mask[0, 3::4] = True
    return mask


def count_propagated_pixels(mask, *, is_cancelled):
    reference = np.full(mask.sum(), 60_000, np.uint16)
    markers = np.zeros((mask.sum(), LANE_COUNT), np.uint16)
    markers[0] = 60_000
    neighbours = leveling.create_neighbour_table(mask)
    output = np.empty_like(markers)
    stop_flag = np.array([is_cancelled], np.uint8)
    leveling.compute_leveling(reference, markers, neighbours, output, stop_flag)
    return np.count_nonzero(output[:, 0])


def test_leveling_without_stop_flag_converges():
    mask = create_serpentine_mask()
    assert count_propagated_pixels(mask, is_cancelled=False) == mask.sum()


def test_leveling_with_stop_flag_returns_early():
    mask = create_serpentine_mask()
    assert 2 < count_propagated_pixels(mask, is_cancelled=True) < mask.sum() / 3
