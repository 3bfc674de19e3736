"""`methods.classifiers.spectral_angle`: the spectral angle mapper."""

import numpy as np
import pytest

from bandfold import core

from helpers import create_synthetic_scene, label_field_centres
from spectral_libraries import write_row_csv


def normalise_spectra(spectra):
    return spectra / np.linalg.norm(spectra, axis=-1, keepdims=True)


@pytest.mark.parametrize("run_task", [core.classify, core.reduce_and_classify])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_spectral_angle_selects_smallest_angle_in_unscaled_units(run_task, scale):
    cube, truth = create_synthetic_scene(noise_std=900)
    cube = cube * np.random.default_rng(0).uniform(0.3, 1, (*truth.shape, 1)) * scale
    labels = label_field_centres(truth)
    unit_cube = normalise_spectra(cube)
    class_means = np.array([unit_cube[labels == value].mean(axis=0) for value in range(1, 5)])
    expected = np.arccos(unit_cube @ normalise_spectra(class_means).T).argmin(axis=2) + 1
    assert np.mean(expected == truth) < 0.99
    actual = run_task(cube.astype("f4"), training=labels, classifier="spectral-angle")["classes"]
    assert np.mean(actual == expected) > 0.999


def test_spectral_angle_uses_each_library_spectrum_as_reference():
    cube, truth = create_synthetic_scene(noise_std=900)
    spectra = cube[::9, 5::30].reshape(-1, 24).astype(float)
    class_values = truth[::9, 5::30].ravel()
    library = write_row_csv("library.csv", spectra, np.linspace(450, 910, 24), class_values)
    cosines = normalise_spectra(cube.astype(float)) @ normalise_spectra(spectra).T
    actual = core.classify(cube, library=library, classifier="spectral-angle")["classes"]
    assert np.mean(actual == class_values[cosines.argmax(axis=2)]) > 0.999


def test_spectral_angle_with_spatial_context_raises(farm):
    with pytest.raises(core.BandfoldError, match="compares spectra alone"):
        core.classify(
            farm.scene_path, training=farm.polygons_path, classifier="spectral-angle", context="on"
        )
