"""`fitting.scene_statistics`: sample sizes that bound memory use at any band count."""

import pytest

from bandfold.core.fitting.scene_statistics import get_distance_pixel_count, get_fit_pixel_count
from bandfold.core.parameters.common import SampleParameters


@pytest.mark.parametrize(("band_count", "expected"), [(426, 100_000), (2000, 25_000)])
def test_fit_pixel_count_decreases_with_band_count(band_count, expected):
    assert get_fit_pixel_count(band_count) == expected


@pytest.mark.parametrize(("band_count", "expected"), [(426, 25_000), (2000, 6250)])
def test_distance_pixel_count_default_decreases_with_band_count(band_count, expected):
    assert get_distance_pixel_count(SampleParameters(), band_count) == expected


@pytest.mark.parametrize("sample_pixels", [0, 9000])
def test_distance_pixel_count_explicit_value_is_unchanged(sample_pixels):
    parameters = SampleParameters(sample_pixels=sample_pixels)
    assert get_distance_pixel_count(parameters, 2000) == sample_pixels
