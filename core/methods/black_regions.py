"""Distinguishing a black border (collar) from black water, by the shape of the black regions.

A border has straight edges, or encloses the footprint and meets ordinary pixels abruptly. Water is
black because its values were clipped at 0, so the pixels on its irregular shore are partly 0 too.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from rasterio.features import geometry_mask
from rasterio.transform import IDENTITY
from scipy import ndimage
from scipy.spatial import ConvexHull

MIN_CLIPPED_FRACTION = 0.2  # of a boundary, for the black region behind it to be data
_MIN_BOUNDARY_LENGTH = 8
_MAX_BOUNDARY_POINTS = 2000
_MAX_REGION_COUNT = 100
_MAX_LINE_COUNT = 8
_LINE_TOLERANCE = 1.25  # the width of the strip that a line's pixels lie in
_MIN_STRAIGHT_FRACTION = 0.6
_MIN_STRAIGHT_FRACTION_IF_CLIPPED = 0.9  # a shore can be partly straight by chance
_MIN_LINE_DENSITY = 0.7  # points per pixel of length, for a line to be unbroken
_MIN_ENCLOSING_CORNERS = 3
_CORNERS = ([0, 0, -1, -1], [0, -1, 0, -1])


def find_clipped_pixels(values: np.ndarray) -> np.ndarray:
    """Return which of the (pixels, bands) `values` are 0 in at least a third of the bands."""
    return 3 * np.count_nonzero(values == 0, axis=1) >= values.shape[1]


def _find_longest_line(points: np.ndarray, extent: float) -> np.ndarray:
    """Return a mask of the most (n, 2) `points` that lie on one line, by a Hough transform."""
    best_mask = np.zeros(len(points), bool)
    for angle in np.linspace(0, np.pi, 4 * int(np.clip(2 * extent, 90, 500)), endpoint=False):
        distances = points @ [np.cos(angle), np.sin(angle)]
        ordered = np.sort(distances)
        counts = np.searchsorted(ordered, ordered + _LINE_TOLERANCE) - np.arange(len(ordered))
        if counts.max() > best_mask.sum():
            start = ordered[counts.argmax()]
            best_mask = (distances >= start) & (distances < start + _LINE_TOLERANCE)
    return best_mask


def _is_straight(points: np.ndarray, min_fraction: float) -> bool:
    """Return whether `min_fraction` of the (n, 2) `points` lie on a few long, unbroken lines."""
    if len(points) < _MIN_BOUNDARY_LENGTH:
        return False
    stride = -(-len(points) // _MAX_BOUNDARY_POINTS)
    points = points[::stride]
    extent = float(np.linalg.norm(np.ptp(points, axis=0)))
    # An arc of this extent stays within the tolerance for about 3 √extent pixels.
    min_length = min(4 * extent**0.5, 0.9 * extent)
    remaining = points
    for _ in range(_MAX_LINE_COUNT):
        is_on_line = _find_longest_line(remaining, extent)
        span = np.ptp(remaining[is_on_line], axis=0)
        is_broken = stride * is_on_line.sum() < _MIN_LINE_DENSITY * span.max()
        if np.linalg.norm(span) < min_length or is_broken:
            return False
        remaining = remaining[~is_on_line]
        if len(remaining) <= (1 - min_fraction) * len(points):
            return True
    return False


def _fill_convex_hull(mask: np.ndarray) -> np.ndarray:
    centres = np.argwhere(mask & ~ndimage.binary_erosion(mask))[:, ::-1] + 0.5
    corners = np.vstack([centres + offset for offset in ([0.1, 0], [-0.1, 0], [0, 0.1])])
    ring = corners[ConvexHull(corners).vertices].tolist()
    polygon = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return geometry_mask([polygon], mask.shape, IDENTITY, invert=True)


def _iterate_regions(
    mask: np.ndarray, is_data: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each of the largest connected regions of `mask`, and the data pixels that bound it."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())[1:]
    for label in np.argsort(-sizes)[:_MAX_REGION_COUNT] + 1:
        region = labels == label
        yield region, ndimage.binary_dilation(region) & is_data


def _is_abrupt(boundary: np.ndarray, is_clipped: np.ndarray) -> bool:
    return bool(is_clipped[boundary].sum() < MIN_CLIPPED_FRACTION * boundary.sum())


def find_abrupt_regions(
    is_black: np.ndarray, is_data: np.ndarray, is_clipped: np.ndarray
) -> np.ndarray:
    """Return the black regions that have no clipped shore. For the masks, see `find_border`."""
    is_abrupt = np.zeros_like(is_black)
    for region, boundary in _iterate_regions(is_black, is_data):
        if _is_abrupt(boundary, is_clipped):
            is_abrupt |= region
    return is_abrupt


def find_border(is_black: np.ndarray, is_data: np.ndarray, is_clipped: np.ndarray) -> np.ndarray:
    """Return the mask of the black border. All arguments are (rows, columns) masks of an image.

    `is_data` marks the valid pixels that are not black, and `is_clipped` those of them that
    `find_clipped_pixels` selects.
    """
    if not is_data.any():
        return is_black
    is_frame_edge = ~ndimage.binary_erosion(np.ones_like(is_black))
    is_outer = ndimage.binary_propagation(is_black & is_frame_edge, mask=is_black)
    is_enclosing = is_black[_CORNERS].sum() >= _MIN_ENCLOSING_CORNERS
    # Water that touches the border lies inside the footprint's hull, and is judged by itself.
    is_inside = ndimage.binary_erosion(_fill_convex_hull(is_data), iterations=1)
    is_border = np.zeros_like(is_black)
    for mask in (is_outer & ~is_inside, is_outer & is_inside):
        for region, boundary in _iterate_regions(mask, is_data):
            is_abrupt = _is_abrupt(boundary, is_clipped)
            min_fraction = (
                _MIN_STRAIGHT_FRACTION if is_abrupt else _MIN_STRAIGHT_FRACTION_IF_CLIPPED
            )
            if (is_enclosing and is_abrupt) or _is_straight(np.argwhere(boundary), min_fraction):
                is_border |= region
    if not is_border.any():
        return is_border
    # A border reaches the frame, and includes corners that are too small to be judged.
    seeds = is_border.copy()
    seeds[_CORNERS] = True
    is_connected = ndimage.binary_propagation(seeds & is_outer, mask=is_outer)
    return is_border | (is_connected & ~is_inside)
