"""Fully constrained linear unmixing in `methods.unmixing`, against reference solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from bandfold import core
from bandfold.core.methods.unmixing import MAX_ENDMEMBER_COUNT, LinearUnmixing, fit_unmixing

from oracles import compute_constrained_abundances


@pytest.fixture(scope="module")
def similar_spectra():
    """130 random pixels of Indian Pines."""
    cube, _ = core.indian_pines()
    return (np.random.default_rng(0).permutation(cube.reshape(-1, 200))[:130] / 5000).astype("f4")


@given(st.integers(1, 6), st.integers(2, 9), st.integers(0, 1000), st.booleans())
def test_unmixing_matches_exhaustive_search(endmember_count, band_count, seed, has_duplicate):
    rng = np.random.default_rng(seed)
    endmembers = rng.random((endmember_count, band_count), "f4")
    band_ranges = rng.uniform(0.2, 1, band_count).astype("f4")
    if has_duplicate:
        endmembers[-1] = endmembers[0]
    pixels = np.vstack([endmembers, rng.normal(0.5, 0.4, (6, band_count))]).astype("f4")
    unmixing = LinearUnmixing(
        endmembers=endmembers, band_ranges=band_ranges, labels=np.arange(endmember_count)
    )
    actual = unmixing(pixels)
    spectra = endmembers.astype(float) * band_ranges
    expected = np.array(
        [compute_constrained_abundances(spectra, pixel * band_ranges) for pixel in pixels]
    )
    assert actual.min() >= 0
    assert np.allclose(actual.sum(axis=1), 1)
    np.testing.assert_allclose(actual @ spectra, expected @ spectra, atol=1e-5)
    if endmember_count <= band_count and not has_duplicate:  # otherwise the solution is not unique
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_unmixing_many_similar_endmembers_matches_nnls(similar_spectra):
    endmembers = similar_spectra[:100]
    pixels = similar_spectra[100:]
    labels = np.arange(100) % 7
    actual = fit_unmixing(endmembers, labels, np.ones(200))(pixels)
    design_matrix = np.vstack([endmembers.T, np.full(100, 1e4)])
    abundances = [nnls(design_matrix, np.append(pixel, 1e4), maxiter=9999)[0] for pixel in pixels]
    np.testing.assert_allclose(actual, abundances @ np.eye(7)[labels], atol=1e-4)


def test_fit_unmixing_limits_endmember_count(similar_spectra):
    unmixing = fit_unmixing(similar_spectra, np.arange(130) % 2, np.ones(200))
    assert 120 < len(unmixing.labels) <= MAX_ENDMEMBER_COUNT
    assert unmixing.output_count == 2
