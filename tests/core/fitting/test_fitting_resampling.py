"""`fitting.resampling`: band centres that differ from those of a model or of the first scene."""

import numpy as np
import pytest
from rasterio import Affine

from bandfold import core

from helpers import TRANSFORM, RecordingFeedback, load_small_indian_pines, write_envi, write_raster

BAND_CENTRES = np.arange(3, 196, 3.0)  # as band indices of Indian Pines


def simulate_sensor(centres):
    """Convolve a subset of Indian Pines with overlapping Gaussian responses at `centres`."""
    responses = np.exp(-0.5 * ((np.arange(200)[:, None] - centres) / 1.4) ** 2)
    return core.indian_pines()[0][:80, :70] @ (responses / responses.sum(axis=0))


def write_scene(cube, centres, path="new.img"):
    return write_envi(path, cube.astype("f4"), wavelengths=400 + 10 * centres)


def write_mosaic_scene(path, centres, left):
    return write_raster(
        path,
        simulate_sensor(centres).astype("f4"),
        band_tags=[(None, {"wavelength": 400 + 10 * centre}) for centre in centres],
        transform=TRANSFORM * Affine.translation(left, 0),
    )


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """Return the result of training on `BAND_CENTRES`, with the saved model."""
    directory = tmp_path_factory.mktemp("model")
    scene = write_scene(simulate_sensor(BAND_CENTRES), BAND_CENTRES, directory / "scene.img")
    labels = load_small_indian_pines()[2][:80, :70]
    return core.reduce_and_classify(scene, training=labels, model=directory / "m.bandfold")


def compute_agreement(baseline, scene, log=None):
    classes = core.apply_model(scene, model=baseline["model"], feedback=log)["classes"]
    return np.mean((classes == baseline["classes"])[classes > 0])


@pytest.mark.parametrize(("shift", "min_agreement"), [(0.15, 0.96), (-0.9, 0.88), (1.5, 0.85)])
def test_resampling_shifted_bands_preserves_classes(baseline, shift, min_agreement):
    centres = BAND_CENTRES + shift
    scene = write_scene(simulate_sensor(centres), centres)
    log = RecordingFeedback()
    assert compute_agreement(baseline, scene, log) > min_agreement
    assert f"up to {abs(10 * shift):.1f} nm from the model's" in log.info_text
    assert "poor" not in log.text


def test_resampling_interpolated_bands_preserves_classes(baseline):
    original = simulate_sensor(BAND_CENTRES)
    cube = 0.7 * original[..., :-1] + 0.3 * original[..., 1:]
    centres = 0.7 * BAND_CENTRES[:-1] + 0.3 * BAND_CENTRES[1:]
    assert compute_agreement(baseline, write_scene(cube, centres)) > 0.9


def test_resampling_descending_bands_with_gain_and_nodata_preserves_classes(baseline):
    centres = BAND_CENTRES[::-1] + 0.5
    cube = 0.7 * simulate_sensor(centres)
    cube[:5] = 0
    cube[9, :, 30] = np.nan
    classes = core.apply_model(write_scene(cube, centres), model=baseline["model"])["classes"]
    assert not classes[:5].any()
    assert classes[5:].all()
    assert np.mean(classes[5:] == baseline["classes"][5:]) > 0.88


def test_resampling_different_class_proportions_preserves_classes(baseline):
    centres = BAND_CENTRES + 0.9
    cube = simulate_sensor(centres)
    cube[~np.isin(baseline["classes"], [5, 6, 14, 15])] = np.nan
    assert compute_agreement(baseline, write_scene(cube, centres)) > 0.88


def test_resampling_missing_band_range_raises(baseline):
    centres = BAND_CENTRES + 0.9
    cube = simulate_sensor(centres)
    cube[..., 20:24] = np.nan
    with pytest.raises(core.BandfoldError, match="lacks bands"):
        core.apply_model(write_scene(cube, centres), model=baseline["model"])


def test_resampling_additional_scene_matches_first_scene():
    first_scene = write_mosaic_scene("0.tif", BAND_CENTRES, left=0)
    shifted_scene = write_mosaic_scene("1.tif", BAND_CENTRES + 1.2, left=200)
    labels = write_raster("labels.tif", load_small_indian_pines()[2][:80, :70])
    log = RecordingFeedback()
    classes = core.reduce_and_classify(
        first_scene, more_scenes=[shifted_scene], training=labels, feedback=log
    )["classes"]
    assert np.mean(classes[:, :70] == classes[:, 200:]) > 0.8
    assert "1.tif lie up to 12.0 nm" in log.info_text
