"""`fitting.ancillary`: matching ancillary rasters to those of a saved model."""

import numpy as np
import pytest

from bandfold import core

from helpers import RecordingFeedback, create_synthetic_scene, label_field_centres, write_raster

CUBE, TRUTH = create_synthetic_scene(noise_std=3000)
HEIGHT = (5.0 * TRUTH + np.random.default_rng(0).normal(0, 0.3, TRUTH.shape)).astype("float32")
SLOPE = np.random.default_rng(1).uniform(0, 25, TRUTH.shape).astype("float32")


def fit_model(*ancillary):
    return core.classify(
        CUBE,
        training=label_field_centres(TRUTH),
        extra=list(ancillary),
        context="off",
        model="m.bandfold",
    )["classes"]


def apply_model(*ancillary, **arguments):
    return core.apply_model(CUBE, model="m.bandfold", extra=list(ancillary), **arguments)["classes"]


@pytest.mark.parametrize(
    ("height_name", "slope_name"),
    [
        ("a_height.tif", "a_slope.tif"),
        ("A_Height.TIFF", "other.tif"),
        ("height_b_2027.tif", "slope_b_2027.tif"),
    ],
)
def test_ancillary_swapped_rasters_match_by_name(height_name, slope_name):
    expected = fit_model(write_raster("a_height.tif", HEIGHT), write_raster("a_slope.tif", SLOPE))
    log = RecordingFeedback()
    actual = apply_model(
        write_raster(slope_name, SLOPE), write_raster(height_name, HEIGHT), feedback=log
    )
    np.testing.assert_array_equal(actual, expected)
    assert "EXTRA is matched by name" in log.info_text


def test_ancillary_swapped_multiband_rasters_match_by_name():
    terrain = write_raster("terrain.tif", np.dstack([SLOPE, -SLOPE]))
    expected = fit_model(terrain, write_raster("height.tif", HEIGHT))
    np.testing.assert_array_equal(apply_model("height.tif", terrain), expected)


def test_ancillary_unknown_names_match_by_position():
    expected = fit_model(write_raster("height.tif", HEIGHT), write_raster("slope.tif", SLOPE))
    actual = apply_model(write_raster("x.tif", HEIGHT), write_raster("y.tif", SLOPE))
    np.testing.assert_array_equal(actual, expected)


def test_ancillary_swapped_unnamed_arrays_raise():
    fit_model(HEIGHT, SLOPE + 500)
    with pytest.raises(core.BandfoldError, match="Give EXTRA in the model's order"):
        apply_model(SLOPE + 500, HEIGHT)


def test_ancillary_unit_mismatch_is_treated_as_no_data():
    fit_model(HEIGHT)
    np.testing.assert_array_equal(apply_model(HEIGHT * 100), apply_model(HEIGHT * np.nan))
