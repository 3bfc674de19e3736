"""Random pixel windows, for the tests of regions and tile stores."""

import numpy as np

from bandfold.core.model.window import PixelWindow

EXTENT = PixelWindow(top=0, bottom=700, left=0, right=700)


def create_random_windows(seed):
    """Return 12 windows within `EXTENT`, which may overlap."""
    rng = np.random.default_rng(seed)
    corners_and_shapes = rng.integers([[0], [1]], [[600], [90]], (12, 2, 2))
    return [
        PixelWindow(top=top, bottom=top + height, left=left, right=left + width)
        for (top, left), (height, width) in corners_and_shapes.tolist()
    ]


def count_covering_windows(windows):
    """Return, for each pixel of `EXTENT`, the number of `windows` that contain it."""
    counts = np.zeros(EXTENT.shape, int)
    for window in windows:
        counts[window.to_slices(EXTENT)] += 1
    return counts
