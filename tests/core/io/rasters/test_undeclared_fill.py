"""Detecting undeclared fill values in training and reference rasters."""

import numpy as np
import pytest
from rasterio import Affine

from bandfold import core

from helpers import TRANSFORM, RecordingFeedback, write_raster

FILL_CASES = [(-9999, "int16"), (-999, "float32"), (255, "uint8"), (65535, "uint16"), (-1, "int16")]


def fill_background(labels, value, dtype):
    return np.where(labels > 0, labels.astype(int), value).astype(dtype)


@pytest.mark.parametrize(("value", "dtype"), FILL_CASES)
def test_training_fill_is_unlabelled(farm, value, dtype):
    log = RecordingFeedback()
    training = write_raster("t.tif", fill_background(farm.training_labels, value, dtype))
    actual = core.reduce_and_classify(farm.scene_path, training=training, feedback=log)
    np.testing.assert_array_equal(actual["confidence"], farm.confidence)
    assert f"In t.tif, {value} is undeclared fill" in log.info_text


@pytest.mark.parametrize(("value", "dtype"), FILL_CASES)
def test_reference_fill_is_unlabelled(farm, value, dtype):
    reference = fill_background(farm.training_labels, value, dtype)
    assert core.assess_accuracy(farm.ground_truth, reference=reference)["accuracy"] == 1


def test_fill_is_detected_on_different_grid(farm):
    labels = fill_background(farm.training_labels, 255, "uint8")[:36].repeat(2, 0).repeat(2, 1)
    training = write_raster("t.tif", labels, transform=TRANSFORM * Affine.scale(0.5))
    actual = core.classify(farm.scene_path, training=training)["classes"]
    np.testing.assert_array_equal(actual, farm.ground_truth)


def test_binary_mask_of_0_and_255_has_no_fill(farm):
    mask = np.where(farm.ground_truth == 1, 0, 255).astype("uint8")
    actual = core.classify(farm.scene_path, training=mask, zero_is_class=True)["classes"]
    np.testing.assert_array_equal(actual, mask)


@pytest.mark.parametrize("background", [0, 7])
def test_255_is_class_if_raster_has_zero_or_nodata(farm, background):
    labels = np.where(farm.ground_truth == 1, 1, 255).astype("uint8")
    labels[0] = background
    training = write_raster("t.tif", labels, nodata=7)
    actual = core.classify(farm.scene_path, training=training)["classes"]
    np.testing.assert_array_equal(actual[1:], labels[1:])


def test_255_is_class_on_minority_of_pixels(farm):
    labels = np.where(farm.ground_truth == 1, 255, farm.ground_truth).astype("uint8")
    actual = core.classify(farm.scene_path, training=labels)["classes"]
    np.testing.assert_array_equal(actual, labels)


@pytest.mark.parametrize(("value", "dtype"), FILL_CASES)
def test_value_raster_fill_is_excluded_from_regression(farm, value, dtype):
    log = RecordingFeedback()
    training = write_raster("v.tif", fill_background(farm.training_labels * 10, value, dtype))
    quantity = core.map_quantity(farm.scene_path, training=training, feedback=log)["quantity"]
    assert np.abs(quantity - 10.0 * farm.ground_truth).mean() < 1
    assert f"In v.tif, {value} is undeclared fill" in log.info_text
