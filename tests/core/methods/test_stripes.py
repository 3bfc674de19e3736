"""`methods.stripes`: detection and correction of column stripes, alone and in a classification."""

from types import SimpleNamespace

import numpy as np
import pytest

from bandfold import core
from bandfold.core.methods.stripes import estimate_stripe_correction, has_stripes

from helpers import RecordingFeedback, compute_indian_pines_accuracy, load_small_indian_pines


def add_stripes(cube, kind="gain"):
    errors = 0.02 * np.random.default_rng(0).normal(size=cube.shape[1:]).astype("f4")
    if kind == "gain":
        return cube * (1 + errors)
    return cube + errors * np.nanmean(cube, axis=(0, 1))


def remove_stripes(cube):
    correction = estimate_stripe_correction(cube)
    return cube * correction.gains + correction.offsets


def create_column_mixture(crop_fractions):
    """Mix two classes' real pixels, with one of the (columns,) `crop_fractions` in each column."""
    cube, truth, _ = load_small_indian_pines()
    rng = np.random.default_rng(0)
    crop = rng.choice(cube[truth == 14], (64, len(crop_fractions)))
    soil = rng.choice(cube[truth == 2], (64, len(crop_fractions)))
    return (crop_fractions[:, None] * crop + (1 - crop_fractions[:, None]) * soil).astype("f4")


@pytest.fixture
def clean_cube():
    cube = load_small_indian_pines()[0][::2].copy()
    cube[:30, :20] = np.nan
    return cube


@pytest.fixture(scope="module")
def striped_run(tmp_path_factory):
    cube, _, labels = load_small_indian_pines()
    striped = add_stripes(cube)
    model_path = tmp_path_factory.mktemp("stripes") / "m.bandfold"
    log = RecordingFeedback()
    result = core.reduce_and_classify(striped, training=labels, model=model_path, feedback=log)
    return SimpleNamespace(cube=striped, classes=result["classes"], model_path=model_path, log=log)


@pytest.mark.parametrize("kind", ["gain", "offset"])
def test_has_stripes_detects_stripes(clean_cube, kind):
    assert has_stripes(add_stripes(clean_cube, kind))


def test_has_stripes_clean_scene_is_false(clean_cube):
    assert not has_stripes(clean_cube)


def test_stripe_correction_clean_scene_is_none(clean_cube):
    assert estimate_stripe_correction(clean_cube) is None


@pytest.mark.parametrize("kind", ["gain", "offset"])
def test_stripe_correction_halves_error(clean_cube, kind):
    striped = add_stripes(clean_cube, kind)
    initial_error = np.nanstd(np.diff(striped - clean_cube, axis=1))
    residual_error = np.nanstd(np.diff(remove_stripes(striped) - clean_cube, axis=1))
    assert residual_error < initial_error / 2


@pytest.mark.parametrize("period", [2, 5, 7.3])
@pytest.mark.parametrize("contrast", [1, 0.3])
def test_stripe_correction_ignores_crop_rows(period, contrast):
    cube = create_column_mixture(0.5 + contrast / 2 * np.cos(2 * np.pi * np.arange(150) / period))
    assert estimate_stripe_correction(cube) is None


@pytest.mark.parametrize("period", [4, 25])
def test_stripe_correction_preserves_roads_along_columns(period):
    is_road = np.arange(150) % period == 3
    clean = create_column_mixture(1.0 - is_road)
    relative_errors = remove_stripes(add_stripes(clean)) / clean - 1
    assert relative_errors.std() < 0.013
    assert np.abs(relative_errors[:, is_road].mean(axis=(0, 1))).max() < 0.03


def test_stripe_correction_reduces_band_independent_stripes():
    clean = load_small_indian_pines()[0][::2]
    striped = clean * np.random.default_rng(0).normal(1, 0.03, (145, 1)).astype("f4")
    assert np.std(remove_stripes(striped) / clean) < 0.7 * np.std(striped / clean)


def test_destriping_is_logged(striped_run):
    assert "stripes along the columns" in striped_run.log.info_text


def test_destriping_accuracy_is_close_to_uncorrected_clean_scene(striped_run):
    cube, _, labels = load_small_indian_pines()
    log = RecordingFeedback()
    clean_classes = core.reduce_and_classify(cube, training=labels, feedback=log)["classes"]
    assert "Automatic correction" not in log.text
    clean_accuracy = compute_indian_pines_accuracy(clean_classes)
    assert compute_indian_pines_accuracy(striped_run.classes) > clean_accuracy - 0.03


def test_destriping_saved_model_with_small_tiles_reproduces_classes(striped_run, monkeypatch):
    monkeypatch.setattr("bandfold.core.engine.scene._TILE_BYTES", 20_000)
    classes = core.apply_model(striped_run.cube, model=striped_run.model_path)["classes"]
    assert np.mean(classes == striped_run.classes) > 0.999


def test_destriping_is_not_stored_in_model(striped_run, monkeypatch):
    monkeypatch.setattr("bandfold.core.engine.scene._TILE_BYTES", 20_000)
    clean = load_small_indian_pines()[0]
    log = RecordingFeedback()
    classes = core.apply_model(clean, model=striped_run.model_path, feedback=log)["classes"]
    assert compute_indian_pines_accuracy(classes) > 0.88
    assert "stripes" not in log.text


def test_destriping_detects_stripes_in_subsampled_scene():
    cube = np.pad(load_small_indian_pines()[0][..., :20], ((0, 250), (0, 250), (0, 0)), "reflect")
    log = RecordingFeedback()
    core.embed_bands(add_stripes(cube), embedding="pca", dimensions=1, feedback=log)
    assert "stripes along the columns" in log.info_text
