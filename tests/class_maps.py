"""Synthetic class maps, and readers of polygon outputs, for the post-processing tests."""

import numpy as np
import pyogrio
import shapely
from rasterio import features
from scipy import ndimage

from helpers import TRANSFORM

PIXEL_AREA = 100  # square metres, under TRANSFORM

# Class 1, with a clump of 4 pixels of class 2 and a clump of 9 pixels of class 3.
TWO_CLUMP_MAP = np.ones((12, 12), "u1")
TWO_CLUMP_MAP[1:3, 1:3] = 2
TWO_CLUMP_MAP[6:9, 6:9] = 3
SIEVED_TWO_CLUMP_MAP = np.where(TWO_CLUMP_MAP == 2, 1, TWO_CLUMP_MAP)


def create_random_map(seed, *, shape=(19, 17), class_count=4, sigma=0.7, nodata_fraction=0.04):
    """Return class values from 1, and 0 for NoData. `sigma` is the smoothing in pixels."""
    rng = np.random.default_rng(seed)
    scores = ndimage.gaussian_filter(rng.normal(size=(class_count, *shape)), (0, sigma, sigma))
    is_valid = rng.random(shape) >= nodata_fraction
    return np.where(is_valid, scores.argmax(axis=0) + 1, 0).astype("u1")


def iter_clump_masks(class_map):
    for value in np.unique(class_map[class_map > 0]):
        clump_ids, clump_count = ndimage.label(class_map == value)
        for clump_id in range(1, clump_count + 1):
            yield clump_ids == clump_id


def set_strip_pixel_count(monkeypatch, pixel_count):
    monkeypatch.setattr("bandfold.core.model.window._STRIP_PIXELS", pixel_count)


def read_polygons(path):
    """Return the shapely geometries, and the values by field."""
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    return shapely.from_wkb(geometries), dict(zip(metadata["fields"], columns, strict=True))


def rasterize_polygons(polygons, values, shape, transform=TRANSFORM):
    pairs = zip(polygons, values.tolist(), strict=True)
    return features.rasterize(pairs, shape, transform=transform)
