"""`compute_response_weights`: resampling a spectrum to other wavelengths."""

import numpy as np
import pytest

from bandfold.core.methods.resampling import compute_response_weights

TARGET_WAVELENGTHS = np.arange(500, 2600, 20.0)


def test_response_weights_average_finer_source():
    source_wavelengths = np.arange(2500, 399, -1.0)
    weights, is_covered = compute_response_weights(source_wavelengths, TARGET_WAVELENGTHS)
    np.testing.assert_equal(is_covered, TARGET_WAVELENGTHS <= 2500)
    np.testing.assert_allclose((source_wavelengths @ weights)[:95], TARGET_WAVELENGTHS[:95])
    gaussian_peak = 0.94 / 19  # for a full width at half maximum of 19 nm
    assert weights[source_wavelengths == 1000, 25] == pytest.approx(gaussian_peak, rel=0.01)


def test_response_weights_interpolate_coarse_source():
    source_wavelengths = np.delete(np.arange(400, 1500, 15.0), np.s_[30:40])
    values = np.sin(source_wavelengths)
    weights, is_covered = compute_response_weights(source_wavelengths, TARGET_WAVELENGTHS)
    expected = np.interp(TARGET_WAVELENGTHS, source_wavelengths, values)
    np.testing.assert_allclose(values @ weights, expected)
    is_before_gap = TARGET_WAVELENGTHS < 845
    is_after_gap = (TARGET_WAVELENGTHS > 990) & (TARGET_WAVELENGTHS < 1505)
    np.testing.assert_equal(is_covered, is_before_gap | is_after_gap)
