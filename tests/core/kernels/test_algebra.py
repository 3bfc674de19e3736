"""`kernels.algebra`: affine maps of pixels."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core.kernels.algebra import apply_affine


@st.composite
def generate_affine_arguments(draw):
    pixel_count = draw(st.integers(1, 40))
    input_count = draw(st.integers(1, 70))
    output_count = draw(st.integers(1, 70))
    rng = np.random.default_rng(pixel_count)
    pixels = rng.normal(size=(pixel_count, input_count)).astype("f4")
    weights = rng.normal(size=(input_count, output_count)).astype("f4")
    offset = rng.normal(size=output_count).astype("f4")
    return pixels, weights, offset


@given(generate_affine_arguments())
def test_apply_affine_matches_matrix_product(arguments):
    pixels, weights, offset = arguments
    expected = pixels.astype(float) @ weights + offset
    np.testing.assert_allclose(apply_affine(pixels, weights, offset), expected, atol=1e-4)


@given(generate_affine_arguments())
def test_apply_affine_is_independent_of_tile_offset(arguments):
    pixels, weights, offset = arguments
    expected = apply_affine(pixels, weights, offset)[1:]
    np.testing.assert_array_equal(apply_affine(pixels[1:], weights, offset), expected)
