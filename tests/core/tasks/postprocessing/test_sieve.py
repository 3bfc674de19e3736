"""The minimum mapping unit of `finish_map`, against a plain reference implementation."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from bandfold import core

from class_maps import (
    PIXEL_AREA,
    TWO_CLUMP_MAP,
    create_random_map,
    iter_clump_masks,
    set_strip_pixel_count,
)
from helpers import RecordingFeedback, write_raster


def count_border_lengths(class_map, clump_mask):
    """Return the number of pixel sides that the clump shares with each class value."""
    padded = np.pad(np.where(clump_mask, 0, class_map), 1)
    border_lengths = Counter()
    for neighbours in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
        border_lengths.update(neighbours[clump_mask & (neighbours > 0)].tolist())
    return border_lengths


def select_new_value(border_lengths, first_pixel_index, class_values):
    def compute_priority(value):
        tie_breaker = ((first_pixel_index + 1) * (class_values.index(value) + 1)) ** 2 % 65521
        return border_lengths[value], tie_breaker, value

    return max(border_lengths, key=compute_priority)


def compute_reference_sieve(class_map, min_pixel_count):
    """Merge one clump at a time, and label the whole map again after each."""
    class_map = class_map.copy()
    class_values = np.unique(class_map[class_map > 0]).tolist()
    while True:
        small_masks = [mask for mask in iter_clump_masks(class_map) if mask.sum() < min_pixel_count]
        for mask in sorted(small_masks, key=lambda mask: (mask.sum(), mask.argmax())):
            border_lengths = count_border_lengths(class_map, mask)
            if border_lengths:
                class_map[mask] = select_new_value(border_lengths, mask.argmax(), class_values)
                break
        else:
            return class_map


@given(
    seed=st.integers(0, 999),
    min_pixel_count=st.integers(2, 30),
    strip_height=st.integers(1, 20),
    sigma=st.sampled_from([0, 0.7, 1.5]),
)
def test_sieve_matches_reference_for_any_strip_height(
    monkeypatch, seed, min_pixel_count, strip_height, sigma
):
    class_map = create_random_map(seed, sigma=sigma)
    set_strip_pixel_count(monkeypatch, class_map.shape[1] * strip_height)
    path = write_raster("map.tif", class_map, nodata=0)
    actual = core.finish_map(path, min_area=PIXEL_AREA * min_pixel_count)["classes"]
    np.testing.assert_array_equal(actual, compute_reference_sieve(class_map, min_pixel_count))


def test_sieve_keeps_clump_of_exactly_min_area():
    write_raster("map.tif", TWO_CLUMP_MAP, transform=Affine(0.7, 0, 400_000, 0, -0.7, 5_800_000))
    actual = core.finish_map("map.tif", min_area=4.41)["classes"]
    assert set(actual.flat) == {1, 3}


def test_sieve_without_crs_uses_map_units():
    path = write_raster("map.tif", TWO_CLUMP_MAP, crs=None)
    actual = core.finish_map(path, min_area=500)["classes"]
    assert set(actual.flat) == {1, 3}


def test_sieve_without_crs_logs_pixel_area():
    feedback = RecordingFeedback()
    core.finish_map(TWO_CLUMP_MAP, min_area=5, feedback=feedback)
    assert "a pixel's area is 1." in feedback.warning_text


@pytest.fixture
def isolated_pixel_map():
    """A map in which NoData surrounds one pixel of class 3."""
    class_map = np.where(TWO_CLUMP_MAP == 3, 0, TWO_CLUMP_MAP)
    class_map[7, 7] = 3
    return class_map


def test_sieve_keeps_isolated_clump_and_nodata(isolated_pixel_map):
    path = write_raster("map.tif", isolated_pixel_map, nodata=0)
    actual = core.finish_map(path, min_area=2000)["classes"]
    expected = np.where(isolated_pixel_map == 2, 1, isolated_pixel_map)
    np.testing.assert_array_equal(actual, expected)


def test_sieve_logs_isolated_clump_count(isolated_pixel_map):
    feedback = RecordingFeedback()
    path = write_raster("map.tif", isolated_pixel_map, nodata=0)
    core.finish_map(path, min_area=2000, feedback=feedback)
    assert "only NoData borders them: 1." in feedback.warning_text
