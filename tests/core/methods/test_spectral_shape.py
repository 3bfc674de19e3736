"""`methods.spectral_shape`: features that are invariant to a spectrum's gain and offset."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.methods.embedding.linear import fit_pca
from bandfold.core.methods.spectral_shape import ShapeFeatures, has_spectral_shape
from bandfold.core.model.bands import ScaledBands
from bandfold.core.model.step import Affine

from helpers import create_synthetic_scene, label_field_centres, load_small_indian_pines


def create_unit_bands(band_count):
    return ScaledBands(
        indices=np.arange(band_count), lows=np.zeros(band_count), highs=np.ones(band_count)
    )


def create_random_bands(rng, band_count):
    lows = rng.uniform(-100, 3000, band_count)
    spans = rng.uniform(50, 4000, band_count)
    return ScaledBands(indices=np.arange(band_count), lows=lows, highs=lows + spans)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.5, 300)])
@given(seed=st.integers(0, 999), band_count=st.integers(8, 100))
def test_shape_features_project_centred_unit_spectrum(gain, offset, seed, band_count):
    rng = np.random.default_rng(seed)
    bands = create_random_bands(rng, band_count)
    spectra = bands.unscale_spectra(rng.random((9, band_count), "f4"))
    axes = rng.normal(size=(band_count, 4))
    spans = bands.highs - bands.lows
    centred = spectra - spectra.mean(axis=1, keepdims=True)
    unit_spectra = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    expected = unit_spectra / spans @ axes * spans.mean()
    scaled_spectra = ((gain * spectra + offset - bands.lows) / spans).astype("f4")
    actual = ShapeFeatures.from_axes(bands, axes)(scaled_spectra)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@given(seed=st.integers(0, 999), band_count=st.integers(8, 100))
def test_shape_features_compose_matches_separate_steps(seed, band_count):
    rng = np.random.default_rng(seed)
    bands = create_random_bands(rng, band_count)
    scaled_spectra = rng.random((9, band_count), "f4")
    axes = rng.normal(size=(band_count, 4))
    step = ShapeFeatures.from_axes(bands, axes)
    shape_projection = Affine(weights=rng.normal(size=(4, 2)), offset=np.ones(2))
    band_projection = Affine(weights=axes, offset=np.ones(4))
    expected = np.hstack([shape_projection(step(scaled_spectra)), band_projection(scaled_spectra)])
    actual = step.compose(shape_projection, band_projection)(scaled_spectra)
    np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-3)


def test_shape_features_constant_spectrum_is_bounded():
    step = ShapeFeatures.from_axes(create_unit_bands(9), np.eye(9))
    assert np.abs(step(np.full((1, 9), 0.3, "f4"))).max() < 1


def test_has_spectral_shape_accepts_spectra():
    spectra = load_small_indian_pines()[0].reshape(-1, 50)
    assert has_spectral_shape(spectra, create_unit_bands(50))


def test_has_spectral_shape_rejects_principal_components():
    spectra = load_small_indian_pines()[0].reshape(-1, 50)
    projection, _ = fit_pca(spectra)
    assert not has_spectral_shape(projection(spectra), create_unit_bands(50))


def test_classify_uses_spectral_index_stacked_on_bands():
    truth = create_synthetic_scene()[1]
    spectral_index = 0.2 * truth + np.random.default_rng(0).normal(0, 0.02, truth.shape)
    stack = np.dstack([create_synthetic_scene(band_count=10, class_count=1)[0], spectral_index])
    classes = core.classify(stack, training=label_field_centres(truth))["classes"]
    assert np.mean(classes == truth) > 0.97
