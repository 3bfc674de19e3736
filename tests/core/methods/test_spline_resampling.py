"""`methods.resampling`: spline interpolation between wavelengths."""

import numpy as np

from bandfold.core.methods.resampling import compute_spline_weights


def test_spline_weights_do_not_cross_detector_boundary_or_spectral_gap():
    source_wavelengths = np.concatenate(
        [np.arange(900, 1000, 10.0), np.arange(961, 1100, 10), np.arange(1400, 1500, 10)]
    )
    spectrum = np.repeat([1, 2, 3], [10, 14, 10])
    weights = compute_spline_weights(source_wavelengths, np.array([895, 955, 995, 1095, 1396]))
    np.testing.assert_allclose(spectrum @ weights, [1, 1, 2, 2, 3])
