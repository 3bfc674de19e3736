"""Sample allocation and stratified random sampling in `tasks.validation.sampling_design`."""

import numpy as np
import pytest
from rasterio import Affine
from rasterio.crs import CRS

from bandfold import core
from bandfold.core.engine.grid import Grid
from bandfold.core.engine.labels import Labels
from bandfold.core.model.legend import create_numbered_legend
from bandfold.core.runtime.execution import Runtime
from bandfold.core.tasks.validation.sampling_design import (
    allocate_sample_sizes,
    sample_stratified_points,
)

from helpers import TRANSFORM

CLASS_INDICES = np.random.default_rng(0).choice([-1, 0, 1, 2], (90, 70), p=[0.2, 0.7, 0.09, 0.01])


def sample_class_map(class_indices, point_count, *, transform=TRANSFORM, crs=None):
    height, width = class_indices.shape
    grid = Grid(height=height, width=width, transform=transform, crs=crs)
    labels = Labels(
        legend=create_numbered_legend(range(class_indices.max() + 1)),
        window=grid.window,
        read_window=lambda window: class_indices[window.to_slices(grid.window)],
    )
    return sample_stratified_points(
        map_labels=labels,
        training=None,
        grid=grid,
        point_count=point_count,
        min_points_per_class=5,
        seed=0,
        runtime=Runtime.from_feedback(),
    )


@pytest.mark.parametrize(
    ("point_count", "expected"),
    [(103, [60, 20, 20, 3, 0]), (10, [20, 20, 20, 3, 0]), (10**5, [6000, 2000, 50, 3, 0])],
)
def test_allocate_sample_sizes_is_proportional_within_bounds(point_count, expected):
    pixel_counts = np.array([6000, 2000, 50, 3, 0])
    actual = allocate_sample_sizes(pixel_counts.astype(float), pixel_counts, point_count, 20)
    assert actual.tolist() == expected


def test_sample_is_independent_of_strip_height(monkeypatch):
    expected = sample_class_map(CLASS_INDICES, 60).positions
    monkeypatch.setattr("bandfold.core.model.window._STRIP_PIXELS", 200)
    np.testing.assert_array_equal(sample_class_map(CLASS_INDICES, 60).positions, expected)


def test_sample_positions_are_distinct():
    assert len(np.unique(sample_class_map(CLASS_INDICES, 60).positions, axis=0)) == 60


def test_sample_weights_sum_to_class_pixel_counts():
    sample = sample_class_map(CLASS_INDICES, 60)
    actual = np.bincount(CLASS_INDICES[tuple(sample.positions.T)], sample.design.weight)
    assert actual == pytest.approx(np.bincount(CLASS_INDICES[CLASS_INDICES >= 0]))


def test_sample_in_geographic_crs_is_proportional_to_pixel_area():
    sample = sample_class_map(
        np.zeros((360, 360), int),
        2000,
        transform=Affine(0.25, 0, 0, 0, -0.25, 90),
        crs=CRS.from_epsg(4326),
    )
    # Half of a hemisphere's area is above latitude 30°, which is row 240.
    assert np.mean(sample.positions[:, 0] < 240) == pytest.approx(0.5, abs=0.04)


def test_sample_points_minimum_exceeding_point_limit_raises():
    class_map = (np.arange(400 * 400).reshape(400, 400) % 120 + 1).astype("uint8")
    with pytest.raises(core.BandfoldError, match=r"120,000 points.*at most 833"):
        core.sample_points(class_map, points="points.gpkg", minimum=1000)
