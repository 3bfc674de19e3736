"""The task `select_bands`, and its output raster as an input scene."""

from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bandfold import core
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource

from helpers import (
    RecordingFeedback,
    compute_indian_pines_accuracy,
    create_rectangle,
    load_small_indian_pines,
    read_csv_rows,
    read_raster,
    write_envi,
    write_geojson,
    write_raster,
)


def select_band_numbers(scene, **options):
    return [int(number) for number in core.select_bands(scene, **options)["selected"].split(", ")]


def create_three_pattern_scene():
    """Return a cube and its 3 spatial patterns, each of which fills 8 bands.

    Bands 3, 11 and 19 have the least noise. Band 25 is only noise.
    """
    rng = np.random.default_rng(0)
    patterns = ndimage.gaussian_filter(rng.normal(size=(40, 40, 3)), (3, 3, 0)) * 10
    noise_stds = np.tile([0.2, 0.2, 0.03, 0.2, 0.2, 0.2, 0.2, 0.2], 3)
    cube = patterns.repeat(8, axis=2) + noise_stds * rng.normal(size=(40, 40, 24))
    return np.dstack([cube, rng.normal(size=(40, 40))]).astype("f4"), patterns


@pytest.mark.parametrize("method", ["automatic", "band-distance"])
def test_select_bands_finds_least_noisy_band_of_each_pattern(method):
    cube, _ = create_three_pattern_scene()
    actual = select_band_numbers(cube, count=3, method=method, distance="euclidean", table="t.csv")
    assert sorted(actual) == [3, 11, 19]
    rows = read_csv_rows("t.csv")
    assert [int(row["band"]) for row in rows] == actual
    if method == "band-distance":
        assert {row["group"] for row in rows} == {"1-8", "9-16", "17-24"}


@pytest.mark.parametrize(("pattern_index", "expected_band"), [(0, 3), (1, 11), (2, 19)])
def test_select_bands_with_training_prefers_discriminative_pattern(pattern_index, expected_band):
    cube, patterns = create_three_pattern_scene()
    labels = np.where(patterns[..., pattern_index] > 0, 1, 2).astype("u1")
    labels[np.random.default_rng(0).random(labels.shape) > 0.03] = 0
    assert select_band_numbers(cube, training=labels, count=1) == [expected_band]


def test_select_bands_prefers_weak_class_signal_only_with_training():
    cube, patterns = create_three_pattern_scene()
    ground_truth = np.where(np.indices((40, 40))[0] // 5 % 2, 1, 2).astype("u1")
    cube[..., 24] += 4 * ground_truth
    labels = np.where(patterns[..., 0] > 0, ground_truth, 0)
    assert 25 not in select_band_numbers(cube, count=3)
    assert select_band_numbers(cube, training=labels, count=3)[0] == 25


def test_select_bands_without_spatial_correlation_finds_class_signal():
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 3, (30, 30)).astype("u1")
    cube = rng.normal(size=(30, 30, 60))
    cube[..., 40:43] += 4 * labels[..., None]
    assert select_band_numbers(cube, training=labels, count=1)[0] in (41, 42, 43)


def test_selected_bands_classify_better_than_evenly_spaced_bands():
    cube, _, labels = load_small_indian_pines()

    def compute_accuracy(band_indices):
        pixels = cube[..., band_indices].reshape(labels.size, -1)
        classifier = LinearDiscriminantAnalysis().fit(pixels[labels.flat > 0], labels[labels > 0])
        return compute_indian_pines_accuracy(classifier.predict(pixels).reshape(labels.shape))

    selected_indices = np.subtract(select_band_numbers(cube, training=labels), 1)
    evenly_spaced_indices = np.linspace(0, 49, 12)[1:-1].astype(int)
    assert compute_accuracy(selected_indices) > compute_accuracy(evenly_spaced_indices) + 0.02


@pytest.fixture
def redundant_cube():
    """A cube in which band 1 is constant, and band 26 duplicates band 4."""
    cube, _ = create_three_pattern_scene()
    return np.dstack([np.ones((40, 40)), cube[..., :24], cube[..., 2]])


def test_select_bands_excludes_constant_skipped_and_duplicate_bands(redundant_cube):
    band_numbers = set(select_band_numbers(redundant_cube, count=4, skip="12"))
    assert not {1, 12} & band_numbers
    assert len({4, 26} & band_numbers) == 1


@pytest.mark.parametrize("method", ["automatic", "band-distance"])
def test_select_bands_count_above_usable_bands_selects_all(redundant_cube, method):
    log = RecordingFeedback()
    actual = select_band_numbers(
        redundant_cube, bands=[2, 9, 20], method=method, report="report.html", feedback=log
    )
    assert sorted(actual) == [2, 9, 20]
    assert "COUNT is 10, but only 3 bands are usable" in log.warning_text


@pytest.fixture(scope="module")
def subset(farm, tmp_path_factory):
    """4 selected bands of a scaled ENVI scene with NoData, undeclared fill and a mask."""
    directory = tmp_path_factory.mktemp("band_subset")
    cube = farm.cube.copy()
    cube[:3] = -9999
    cube[10, 10] = 32767  # undeclared fill
    header_lines = "reflectance scale factor = 10000\ndata ignore value = -9999"
    scene_path = write_envi(directory / "scene.img", cube, header_lines, farm.wavelengths / 1000)
    mask_path = write_geojson(directory / "mask.geojson", [(create_rectangle(0, 0, 48, 50), 1)])
    path = str(directory / "subset.tif")
    band_numbers = select_band_numbers(scene_path, count=4, mask=mask_path, features=path)
    return SimpleNamespace(path=path, scene_path=scene_path, band_indices=np.sort(band_numbers) - 1)


def test_subset_contains_reflectance_with_nan_at_invalid_pixels(farm, subset):
    expected = (farm.cube[..., subset.band_indices] / 10_000).astype("f4")
    expected[:3] = np.nan
    expected[10, 10] = np.nan
    expected[:, 50:] = np.nan
    np.testing.assert_allclose(read_raster(subset.path), expected, rtol=1e-6)


def test_subset_reads_as_unprocessed_scene_with_wavelengths(farm, subset):
    scene, _ = read_scene(RasterSource(path=subset.path))
    np.testing.assert_allclose(scene.wavelengths, farm.wavelengths[subset.band_indices])
    assert not scene.provenance.step_names


def test_subset_band_description_has_source_number_and_wavelength(subset):
    band_index = subset.band_indices[0]
    with rasterio.open(subset.path) as dataset:
        assert dataset.descriptions[0] == f"Band {band_index + 1} ({450 + 20 * band_index}.00 nm)"


def test_model_trained_on_subset_applies_to_full_scene(farm, subset):
    core.reduce_and_classify(subset.path, training=farm.polygons_path, model="model.bandfold")
    class_map = core.apply_model(subset.scene_path, model="model.bandfold")["classes"]
    assert np.mean(class_map[3:] == farm.ground_truth[3:]) > 0.98


def test_selected_output_is_valid_bands_argument(farm):
    result = core.select_bands(farm.scene_path, count=5)
    actual = core.embed_bands(farm.scene_path, bands=result["selected"])["features"]
    expected = core.embed_bands(write_raster("subset.tif", result["features"]))["features"]
    np.testing.assert_allclose(actual, expected, atol=0.02)
