"""`methods.gain_adjustment`: gains between flight lines that have cross-track gradients."""

import re

import numpy as np
import pytest
from rasterio import Affine

from bandfold import core

from helpers import TRANSFORM, RecordingFeedback, create_synthetic_scene, read_raster, write_raster

LINE_COUNT = 8
LINE_WIDTH = 60
LINE_SPACING = 48
CUBE, TRUTH = create_synthetic_scene(48, LINE_SPACING * LINE_COUNT + 12)


def write_lines(gains, gradients):
    paths = []
    for index, (gain, gradient) in enumerate(zip(gains, gradients, strict=True)):
        left = index * LINE_SPACING
        illumination = gain * np.linspace(1 - gradient, 1 + gradient, LINE_WIDTH)[:, None]
        line = CUBE[:, left : left + LINE_WIDTH] * illumination
        transform = TRANSFORM * Affine.translation(left, 0)
        paths.append(write_raster(f"line{index}.tif", line.astype("int16"), transform=transform))
    return paths


def estimate_gains(paths, **settings):
    log = RecordingFeedback()
    core.classify(paths[0], more_scenes=paths[1:], classes="map.tif", feedback=log, **settings)
    gains = np.ones(LINE_COUNT)
    for index, gain in re.findall(r"line(\d)\.tif\W.* ([\d.]+) times", log.info_text):
        gains[int(index)] = float(gain)
    return gains


@pytest.mark.parametrize(
    "gradients",
    [
        [0.05] * 8,
        [-0.1] * 8,
        [0.02, 0.07, 0.04, 0.08, 0.03, 0.05, 0.06, 0.02],
        [0.05] * 4 + [0] * 4,
    ],
)
def test_gains_cross_track_gradient_gives_unity(gradients):
    training = write_raster("labels.tif", TRUTH[:, :LINE_SPACING])
    gains = estimate_gains(write_lines(np.ones(8), gradients), training=training)
    np.testing.assert_array_equal(gains, 1)
    assert np.mean(read_raster("map.tif") == TRUTH) > 0.99


@pytest.mark.parametrize(("gradient", "tolerance"), [(0, 0.005), (0.05, 0.04)])
def test_gains_match_simulated_values(gradient, tolerance):
    expected = [1, 0.8, 1, 1.2, 1.2, 0.7, 1, 0.85]
    gains = estimate_gains(write_lines(expected, [gradient] * 8))
    np.testing.assert_allclose(gains, expected, rtol=tolerance)


def test_gains_monotonic_trend_is_recovered():
    expected = 0.92 ** np.arange(8)
    np.testing.assert_allclose(estimate_gains(write_lines(expected, [0] * 8)), expected, rtol=0.01)


def test_gains_do_not_depend_on_line_order():
    expected = [1, 0.8, 1, 1.2, 1.2, 0.7, 1, 0.85]
    paths = write_lines(expected, [0] * 8)
    gains = estimate_gains(paths[::2] + paths[1::2])
    np.testing.assert_allclose(gains, expected, rtol=0.005)


def test_gains_disabled_correction_gives_unity():
    paths = write_lines([1, 0.7] * 4, [0] * 8)
    np.testing.assert_array_equal(estimate_gains(paths, corrections="destriping"), 1)
