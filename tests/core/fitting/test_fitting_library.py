"""Converting a spectral library to the bands, units and legend of a scene."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from bandfold.core.fitting.library import LibrarySpectra
from bandfold.core.model.legend import encode_class_values
from bandfold.core.parameters.inputs import LibraryFile, RasterSource, Request
from bandfold.core.runtime.errors import BandfoldError
from bandfold.core.tasks.classification.parameters import CLASSIFY
from bandfold.core.tasks.inputs import open_scene
from bandfold.core.tasks.job import run_job
from bandfold.core.tasks.library import create_context_with_library

from helpers import RecordingFeedback, write_envi
from spectral_libraries import (
    SPECTRA,
    SPECTRUM_CLASSES,
    WAVELENGTHS,
    compute_reflectance,
    write_row_csv,
)

SCENE_WAVELENGTHS = np.arange(455, 2300, 15.0)
SCENE_ENDMEMBERS = compute_reflectance(SCENE_WAVELENGTHS)


@dataclass(frozen=True, kw_only=True)
class ConvertedLibrary:
    spectra: np.ndarray  # in the scene's units
    band_indices: np.ndarray
    log: RecordingFeedback


def convert_library(library_path, scene_scale=1, transmittance=1, wavelengths=SCENE_WAVELENGTHS):
    """Convert the library to a scene of random mixtures of `SCENE_ENDMEMBERS`."""
    abundances = np.random.default_rng(0).dirichlet([0.3] * 4, (20, 20))
    cube = (abundances @ SCENE_ENDMEMBERS * scene_scale * transmittance).astype("f4")
    request = Request(
        scene=RasterSource(path=write_envi("scene.bsq", cube, wavelengths=wavelengths)),
        outputs={"table": Path("t.csv")},
        library=LibraryFile(path=library_path),
    )
    log = RecordingFeedback()

    def run_conversion(job):
        context, library = create_context_with_library(job, open_scene(job))
        job.outputs.write_text("table", "")
        spectra = context.bands.unscale_spectra(library.spectra)
        converted = ConvertedLibrary(spectra=spectra, band_indices=context.bands.indices, log=log)
        return {"library": converted}

    return run_job(CLASSIFY, run_conversion, request, log)["library"]


@pytest.mark.parametrize(
    ("library_scale", "scene_scale", "message"),
    [
        (1, 10_000, "multiplied by 10,000"),
        (100, 1, "divided by 100"),
        (1, 1000, "by 1,000"),
        (10_000, 10_000, "in the scene's units"),
    ],
)
def test_library_is_converted_to_scene_bands_and_units(library_scale, scene_scale, message):
    wavelengths = np.arange(350, 2000.0)
    path = write_row_csv("a.csv", library_scale * compute_reflectance(wavelengths), wavelengths)
    actual = convert_library(path, scene_scale)
    np.testing.assert_equal(actual.band_indices, np.flatnonzero(SCENE_WAVELENGTHS < 2005))
    expected = compute_reflectance(SCENE_WAVELENGTHS[actual.band_indices])
    np.testing.assert_allclose(actual.spectra / scene_scale, expected, atol=2e-3)
    assert message in actual.log.info_text
    assert "resampled from 1,650" in actual.log.info_text
    assert "library lacks them: 19 (" in actual.log.info_text


@pytest.mark.parametrize(
    ("library_scale", "scene_scale"),
    [(1, 4096), (1, 255), (1, 65535), (2**14, 1), (0.5, 1), (1e7, 1)],
)
def test_library_with_unusual_scale_is_normalised_to_scene(library_scale, scene_scale):
    path = write_row_csv("a.csv", library_scale * SCENE_ENDMEMBERS, SCENE_WAVELENGTHS)
    actual = convert_library(path, scene_scale)
    np.testing.assert_allclose(actual.spectra / scene_scale, SCENE_ENDMEMBERS, rtol=0.02, atol=1e-3)
    assert "Automatic correction of the library" in actual.log.info_text


def test_short_spectrum_is_excluded_and_bands_are_retained():
    spectra = SCENE_ENDMEMBERS.copy()
    spectra[1, 30:] = np.nan
    actual = convert_library(write_row_csv("a.csv", spectra, SCENE_WAVELENGTHS))
    assert actual.spectra.shape == (3, len(SCENE_WAVELENGTHS))
    assert "lack most bands: spectrum 2" in actual.log.warning_text


def test_library_outside_scene_wavelength_range_is_rejected():
    path = write_row_csv(wavelengths=WAVELENGTHS + 8000)
    with pytest.raises(BandfoldError, match=r"8,400 to 10,350 nm\).*455 to 2,285"):
        convert_library(path)


def test_reflectance_library_with_radiance_scene_is_rejected():
    path = write_row_csv("a.csv", SCENE_ENDMEMBERS, SCENE_WAVELENGTHS)
    absorption_centres = [[762], [940], [1130]]
    absorption_widths = [[6], [25], [25]]
    absorption = np.exp(-(((SCENE_WAVELENGTHS - absorption_centres) / absorption_widths) ** 2))
    with pytest.raises(BandfoldError, match="scene seems to be radiance"):
        convert_library(path, transmittance=1 - 0.6 * absorption.sum(axis=0))


def test_scene_without_wavelengths_is_paired_by_band_index():
    path = write_row_csv("a.csv", SCENE_ENDMEMBERS, SCENE_WAVELENGTHS)
    assert "band by band" in convert_library(path, wavelengths=None).log.info_text


def test_scene_without_wavelengths_rejects_different_band_count():
    path = write_row_csv()
    with pytest.raises(BandfoldError, match=r"scene.bsq has no wavelengths"):
        convert_library(path, wavelengths=None)


def test_library_classes_merge_into_training_legend():
    library_legend, library_labels = encode_class_values(SPECTRUM_CLASSES)
    library = LibrarySpectra(
        spectra=SPECTRA, labels=np.array(library_labels), legend=library_legend
    )
    training_legend, _ = encode_class_values(["Tree", "roof"])
    legend, labels = library.merge_into_legend(training_legend)
    assert [legend.names[label] for label in labels] == ["Tree", "Tree", "soil", "water"]
    assert legend.values == [1, 2, 3, 4]
    assert len({legend_class.colour for legend_class in legend.classes}) == 4
