"""`fitting.training`: sampling of training pixels, their groups and their folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandfold import core
from bandfold.core.engine import executor
from bandfold.core.engine.labels import Labels
from bandfold.core.fitting import training
from bandfold.core.model.legend import create_numbered_legend
from bandfold.core.model.window import PixelWindow
from bandfold.core.runtime.execution import Runtime

from helpers import RecordingFeedback, assert_allclose_scaled, write_raster


def sample_training_set(labels):
    extent = PixelWindow(top=0, bottom=labels.shape[0], left=0, right=labels.shape[1])
    source = Labels(
        legend=create_numbered_legend(range(1, labels.max() + 1)),
        window=extent,
        read_window=lambda window: labels[window.to_slices(extent)].astype("i2") - 1,
    )
    return training.sample_training_pixels(
        source, lambda window, requested_mask, runtime: requested_mask, 0, Runtime.from_feedback()
    )


def sample_random_labels(seed, strip_pixel_count):
    """Return a random label raster, and its training pixels when it is read in strips."""
    labels = np.random.default_rng(seed).choice(4, (17, 13), p=[0.3, 0.4, 0.2, 0.1])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("bandfold.core.model.window._STRIP_PIXELS", strip_pixel_count)
        return labels, sample_training_set(labels).training_pixels


@pytest.fixture(scope="module")
def imbalanced_set():
    """Return the sample of a class with a huge and a 9-pixel region, and of two tiny classes."""
    labels = np.zeros((1500, 1500), np.uint8)
    labels[:1400] = 1
    labels[1450:1453, :3] = 1
    labels[1490, 7:9] = 2
    labels[1499, 1499] = 3
    return sample_training_set(labels)


@given(seed=st.integers(0, 999), strip_pixel_count=st.sampled_from([1, 60, 10_000]))
def test_training_groups_are_connected_components(seed, strip_pixel_count):
    labels, pixels = sample_random_labels(seed, strip_pixel_count)
    component_ids = sum(
        np.where(labels == value, 1000 * value, 0)
        + ndimage.label(labels == value, np.ones((3, 3)))[0]
        for value in (1, 2, 3)
    )
    id_pairs = np.unique([component_ids[tuple(pixels.positions.T)], pixels.group_ids], axis=1)
    assert len(pixels.labels) == np.count_nonzero(labels)
    assert id_pairs.shape[1] == len(set(id_pairs[0])) == len(set(id_pairs[1]))


@given(seed=st.integers(0, 999), strip_pixel_count=st.sampled_from([1, 60, 10_000]))
def test_training_folds_do_not_split_groups(seed, strip_pixel_count):
    _, pixels = sample_random_labels(seed, strip_pixel_count)
    for group_id in np.unique(pixels.group_ids[pixels.multi_group_mask]):
        assert len(set(pixels.group_folds[pixels.group_ids == group_id])) == 1


def test_training_sample_caps_large_class(imbalanced_set):
    assert imbalanced_set.labelled_pixel_counts.tolist() == [2_100_009, 2, 1]
    assert np.bincount(imbalanced_set.training_pixels.labels).tolist() == [2000, 2, 1]


def test_training_sample_retains_small_region_of_capped_class(imbalanced_set):
    pixels = imbalanced_set.training_pixels
    group_sizes = np.bincount(pixels.group_ids[pixels.labels == 0])
    assert group_sizes.tolist().count(9) == 1


def test_training_multi_group_mask_excludes_single_region_classes(imbalanced_set):
    pixels = imbalanced_set.training_pixels
    assert not pixels.multi_group_mask[pixels.labels > 0].any()


def test_training_single_pixel_class_has_no_fold(imbalanced_set):
    pixels = imbalanced_set.training_pixels
    assert pixels.group_folds[pixels.labels == 2] == [-1]


def test_training_excludes_nodata_with_and_without_memory_cache(farm, monkeypatch):
    cube = farm.cube.copy()
    cube[4:6, 4:8] = -1
    scene = write_raster("nodata.tif", cube, nodata=-1)
    cached_log = RecordingFeedback()
    cached = core.reduce_and_classify(scene, training=farm.polygons_path, feedback=cached_log)
    monkeypatch.setattr(executor, "_MEMORY_CACHE_FRACTION", 0)
    streamed_log = RecordingFeedback()
    streamed = core.reduce_and_classify(scene, training=farm.polygons_path, feedback=streamed_log)
    for log in (cached_log, streamed_log):
        assert "Training on 312 of 312" in log.info_text
        assert "over NoData: 8." in log.warning_text
    assert_allclose_scaled(streamed["confidence"], cached["confidence"])
