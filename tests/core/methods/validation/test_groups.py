"""Connected-component sizes from `methods.validation.groups`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandfold.core.methods.validation.groups import GroupSizeAccumulator


@given(st.integers(0, 999), st.integers(1, 17))
def test_group_size_accumulator_matches_scipy_for_any_strip_height(seed, strip_height):
    labels = np.random.default_rng(seed).choice([-1, 0, 1], (17, 13), p=[0.45, 0.4, 0.15])
    accumulator = GroupSizeAccumulator()
    for top in range(0, 17, strip_height):
        accumulator.add_strip(labels[top : top + strip_height])
    group_id_maps = [ndimage.label(labels == value, np.ones((3, 3)))[0] for value in (0, 1)]
    sizes = np.concatenate([np.bincount(group_ids.ravel())[1:] for group_ids in group_id_maps])
    assert accumulator.group_count == len(sizes)
    assert accumulator.effective_sample_size == pytest.approx(sizes.sum() ** 2 / (sizes @ sizes))
