"""`methods.spatial_context`: the iterated edge-preserving filter."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.methods import spatial_context
from bandfold.core.methods.spatial_context import fit_spatial_context
from bandfold.core.parameters.limits import MAX_CONTEXT_PASSES

import oracles


@given(
    row_count=st.integers(1, 70),
    column_count=st.integers(1, 70),
    pass_count=st.sampled_from([2, 5, 9, MAX_CONTEXT_PASSES]),
    nodata_fraction=st.sampled_from([0, 0.2]),
)
def test_spatial_context_matches_oracle(row_count, column_count, pass_count, nodata_fraction):
    rng = np.random.default_rng(row_count)
    step_edge = np.where(np.arange(column_count) > 20, 6, 0)[:, None]
    image = (rng.normal(size=(row_count, column_count, 3)) + step_edge).astype("f4")
    valid_mask = rng.random((row_count, column_count)) > nodata_fraction
    image[~valid_mask] = np.nan
    step = fit_spatial_context(np.full((1, 3), 1.5), 3, 4, pass_count)
    actual = step.transform_window(image, valid_mask, np.s_[:, :])
    expected = oracles.compute_spatial_context(image.astype(float), width=27, passes=pass_count)
    np.testing.assert_allclose(actual[valid_mask], expected[valid_mask], atol=2e-4)


def test_spatial_context_padding_covers_max_dilation():
    step = fit_spatial_context(np.ones((1, 1)), 1, 4, MAX_CONTEXT_PASSES)
    assert max(step.dilations) <= spatial_context._PADDING_COLUMNS
