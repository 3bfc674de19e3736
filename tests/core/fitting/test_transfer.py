"""`fitting.transfer`: applying a saved model to another flight line."""

import numpy as np
import pytest

from bandfold import core

from helpers import RecordingFeedback, load_small_indian_pines


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """Return the result of training on Indian Pines, with the saved model."""
    cube, _, labels = load_small_indian_pines()
    model_path = tmp_path_factory.mktemp("model") / "m.bandfold"
    return core.reduce_and_classify(cube, training=labels, model=model_path)


@pytest.mark.parametrize("gain", [0.4, 0.7, 1.3])
def test_transfer_corrects_radiometric_gain(baseline, gain):
    cube = gain * load_small_indian_pines()[0]
    log = RecordingFeedback()
    result = core.apply_model(cube, model=baseline["model"], feedback=log)
    assert np.mean(result["classes"] == baseline["classes"]) > 0.98
    assert f"{gain:.2f} times that of the model's training scene" in log.info_text
    assert "may be poor" not in log.text


@pytest.mark.parametrize("class_value", [2, 11, 14])
def test_transfer_single_class_scene_has_no_gain_correction(baseline, class_value):
    class_mask = baseline["classes"] == class_value
    cube = np.where(class_mask[..., None], load_small_indian_pines()[0], np.nan)
    log = RecordingFeedback()
    result = core.apply_model(cube, model=baseline["model"], feedback=log)
    # Masking changes the spatial context, so some pixels change class.
    assert np.mean(result["classes"][class_mask] == class_value) > 0.85
    assert "radiometric gain" not in log.text


def test_transfer_additive_haze_warns_and_lowers_confidence(baseline):
    cube = load_small_indian_pines()[0]
    haze = 0.3 * cube.mean() * np.exp(-np.linspace(0, 4, cube.shape[2]))
    log = RecordingFeedback()
    result = core.apply_model(cube + haze, model=baseline["model"], feedback=log)
    assert "the map may be poor" in log.warning_text
    agreement = np.mean(result["classes"] == baseline["classes"])
    assert result["confidence"].mean() < agreement + 0.05
