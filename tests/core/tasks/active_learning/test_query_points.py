"""Suggested training points (the output `places`) from `tasks.active_learning`."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bandfold import core

from helpers import (
    TRANSFORM,
    RecordingFeedback,
    create_rectangle,
    create_synthetic_scene,
    load_small_indian_pines,
    read_csv_rows,
    write_geojson,
    write_raster,
)


def query_points(scene_path, output_directory=Path(), **options):
    """Return the (rows, columns) of the suggested points, and their attributes."""
    points_path = output_directory / "points.geojson"
    map_path = output_directory / "map.tif"
    core.reduce_and_classify(scene_path, places=points_path, classes=map_path, **options)
    features = json.loads(points_path.read_text("utf-8"))["features"]
    positions = [~TRANSFORM * feature["geometry"]["coordinates"] for feature in features]
    columns, rows = np.array(positions).astype(int).T
    return (rows, columns), [feature["properties"] for feature in features]


@pytest.fixture(scope="module")
def novel_class_query(farm, tmp_path_factory):
    """The result of `query_points` when class 4 has no training pixels."""
    directory = tmp_path_factory.mktemp("novel_class")
    labels = np.where(farm.training_labels == 4, 0, farm.training_labels)
    labels_path = write_raster(directory / "labels.tif", labels)
    return query_points(farm.scene_path, directory, training=labels_path, count=6)


def test_query_ranks_novel_class_first(farm, novel_class_query):
    pixels, attributes = novel_class_query
    assert farm.ground_truth[pixels][0] == 4
    assert attributes[0]["reason"] == "Unlike anything drawn"


def test_query_points_have_rank_empty_class_and_two_predictions(novel_class_query):
    _, attributes = novel_class_query
    assert [point["rank"] for point in attributes] == [1, 2, 3, 4, 5, 6]
    for point in attributes:
        assert point["class"] is None
        assert point["likeliest"] != point["second"]
        assert point["p_likeliest"] >= point["p_second"]


@pytest.fixture(scope="module")
def reachable_query(farm, tmp_path_factory):
    """A query for more points than the 8 × 8 pixels of `reachable` contain."""
    directory = tmp_path_factory.mktemp("reachable")
    area_path = write_geojson(directory / "area.geojson", [(create_rectangle(2, 2, 8), 1)])
    options = {"training": farm.polygons_path, "reachable": area_path, "count": 100}
    pixels, attributes = query_points(farm.scene_path, directory, **options)
    return SimpleNamespace(options=options, pixels=pixels, attributes=attributes)


def test_query_returns_each_unlabelled_reachable_pixel_once(farm, reachable_query):
    pixels = reachable_query.pixels
    expected_count = 8 * 8 - 4 * 4
    assert len(reachable_query.attributes) == expected_count
    assert len(set(zip(*pixels, strict=True))) == expected_count
    assert np.min(pixels) == 2
    assert np.max(pixels) == 9
    assert not farm.training_labels[pixels].any()


def test_query_is_independent_of_thread_count(farm, reachable_query):
    _, attributes = query_points(farm.scene_path, threads=1, **reachable_query.options)
    assert attributes == reachable_query.attributes


def test_query_finds_outliers_in_last_tile():
    cube, ground_truth = create_synthetic_scene(600, 600, 4, field_size=50)
    cube[560:, 560:] //= 2
    labels = np.zeros_like(ground_truth)
    labels[10:100:20, 10:200:20] = ground_truth[10:100:20, 10:200:20]
    scene_path = write_raster("scene.tif", cube)
    pixels, _ = query_points(scene_path, training=write_raster("labels.tif", labels), count=10)
    assert (np.min(pixels, axis=0) >= 560).any()


def test_query_without_training_covers_every_class(farm):
    pixels, attributes = query_points(farm.scene_path, count=5)
    assert set(farm.ground_truth[pixels]) == {1, 2, 3, 4}
    assert "likeliest" not in attributes[0]


def evaluate_training_labels(scene_path, labels, ground_truth):
    log = RecordingFeedback()
    result = core.reduce_and_classify(
        scene_path,
        training=write_raster("labels.tif", labels),
        table="table.csv",
        distance="euclidean",
        feedback=log,
    )
    return SimpleNamespace(
        result=result,
        true_accuracy=np.mean((result["classes"] == ground_truth)[ground_truth > 0]),
        log=log,
        has_users_accuracy=any(row["users_accuracy"] for row in read_csv_rows("table.csv")),
    )


def test_active_learning_beats_random_sampling_in_true_and_estimated_accuracy():
    cube, ground_truth, candidate_labels = load_small_indian_pines()
    scene_path = write_raster("pines.tif", np.where(ground_truth[..., None], cube, np.nan))
    rng = np.random.default_rng(0)
    initial_labels = np.zeros_like(ground_truth)
    for value in range(1, 17):
        flat_indices = rng.choice(np.flatnonzero(candidate_labels == value), 2, replace=False)
        initial_labels.flat[flat_indices] = value

    active_labels = initial_labels.copy()
    for _ in range(3):
        labels_path = write_raster("labels.tif", active_labels)
        pixels, _ = query_points(scene_path, training=labels_path, count=24, distance="euclidean")
        active_labels[pixels] = ground_truth[pixels]
    random_labels = initial_labels.copy()
    flat_indices = rng.choice(np.flatnonzero(ground_truth), 72, replace=False)
    random_labels.flat[flat_indices] = ground_truth.flat[flat_indices]

    active_run = evaluate_training_labels(scene_path, active_labels, ground_truth)
    random_run = evaluate_training_labels(scene_path, random_labels, ground_truth)
    assert active_run.true_accuracy > random_run.true_accuracy + 0.03
    assert active_run.result["accuracy"] > random_run.result["accuracy"]
    for run in (active_run, random_run):
        assert run.result["accuracy_low"] < run.true_accuracy < run.result["accuracy_high"]
    # Cross-validation on actively selected labels is pessimistic, so it is not reported.
    assert "in spatial cross-validation" not in active_run.log.text
    assert not active_run.has_users_accuracy
    assert "in spatial cross-validation" in random_run.log.info_text
    assert random_run.has_users_accuracy


def test_query_overwrites_points_only_while_unlabelled(farm):
    query_points(farm.scene_path, training=farm.polygons_path, count=2)
    query_points(farm.scene_path, training=farm.polygons_path, count=2)
    points_path = Path("points.geojson")
    labelled_text = points_path.read_text("utf-8").replace('"class": null', '"class": "soil"', 1)
    points_path.write_text(labelled_text, "utf-8")
    with pytest.raises(core.BandfoldError, match="has answers"):
        query_points(farm.scene_path, training=farm.polygons_path)


def test_query_geojson_with_custom_crs_raises_before_processing(farm):
    scene_path = write_raster("local.tif", farm.cube, crs="+proj=tmerc +lon_0=14.2 +ellps=GRS80")
    log = RecordingFeedback()
    with pytest.raises(core.BandfoldError, match="GeoJSON cannot hold this CRS"):
        core.classify(scene_path, places="points.geojson", feedback=log)
    assert not log.text


def test_query_reachable_outside_scene_raises(farm):
    area_path = write_geojson("outside.geojson", [(create_rectangle(200, 200, 8), 1)])
    with pytest.raises(core.BandfoldError, match="REACHABLE lies outside the scene"):
        query_points(farm.scene_path, reachable=area_path)


def test_query_fully_labelled_reachable_warns_without_output(farm):
    log = RecordingFeedback()
    result = core.classify(
        farm.scene_path,
        training=farm.polygons_path,
        reachable=farm.polygons_path,
        places="points.gpkg",
        feedback=log,
    )
    assert "places" not in result
    assert "No pixel with data inside REACHABLE is unlabelled" in log.warning_text
