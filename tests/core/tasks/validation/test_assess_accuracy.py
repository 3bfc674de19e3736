"""The task `assess_accuracy` when validation points overlap the training pixels."""

from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely

from bandfold import core

from helpers import (
    TRANSFORM,
    create_synthetic_scene,
    label_field_centres,
    read_raster,
    write_raster,
)

CUBE, GROUND_TRUTH = create_synthetic_scene(96, 120, noise_std=600)


def create_training_labels():
    labels = label_field_centres(GROUND_TRUTH)
    labels[24:] = 0
    return labels


def write_class_map(training_labels):
    """Classify CUBE into map.tif, and return the class values."""
    scene_path = write_raster("scene.tif", CUBE)
    core.classify(
        scene_path, training=training_labels, classifier="spectral-angle", classes="map.tif"
    )
    return read_raster("map.tif")


def write_labelled_sample(**options):
    """Write a labelled sample of map.tif to points.geojson, and return its rows and columns."""
    core.sample_points("map.tif", points="unlabelled.gpkg", **options)
    metadata, _, geometries, field_values = pyogrio.raw.read("unlabelled.gpkg")
    coordinates = shapely.get_coordinates(shapely.from_wkb(geometries))
    columns, rows = np.array(~TRANSFORM * coordinates.T).astype(int)
    field_values[0] = GROUND_TRUTH[rows, columns].astype(str).astype(object)
    pyogrio.raw.write(
        "points.geojson",
        geometries,
        field_values,
        metadata["fields"],
        geometry_type="Point",
        crs=metadata["crs"],
    )
    return rows, columns


@pytest.mark.parametrize("passes_training", [False, True])
@pytest.mark.parametrize("leaked_point_count", [4, 300])
def test_assess_accuracy_after_training_on_validation_points_gives_bounds_only(
    passes_training, leaked_point_count
):
    training_labels = create_training_labels()
    initial_map = write_class_map(training_labels)
    rows, columns = write_labelled_sample()
    error_indices = np.flatnonzero(initial_map[rows, columns] != GROUND_TRUTH[rows, columns])
    leaked_indices = error_indices[:leaked_point_count]
    leaked_pixels = (rows[leaked_indices], columns[leaked_indices])
    training_labels[leaked_pixels] = GROUND_TRUTH[leaked_pixels]
    true_accuracy = np.mean(write_class_map(training_labels) == GROUND_TRUTH)

    result = core.assess_accuracy(
        "map.tif",
        reference="points.geojson",
        training=training_labels if passes_training else None,
        report="report.html",
    )
    assert result["accuracy"] is None
    assert result["accuracy_low"] < true_accuracy < result["accuracy_high"]
    report = Path("report.html").read_text("utf-8")
    assert "no longer a random sample" in report
    assert "is a random sample" not in report


@pytest.mark.parametrize("passes_training", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_assess_accuracy_with_chance_overlap_keeps_estimate(seed, passes_training):
    training_labels = create_training_labels()
    true_accuracy = np.mean(write_class_map(training_labels) == GROUND_TRUTH)
    rows, columns = write_labelled_sample(seed=seed)
    assert training_labels[rows, columns].any()
    result = core.assess_accuracy(
        "map.tif", reference="points.geojson", training=training_labels if passes_training else None
    )
    assert result["accuracy"] == pytest.approx(true_accuracy, abs=0.06)
