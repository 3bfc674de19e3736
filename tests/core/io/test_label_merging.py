"""`io.label_merging`: merging the layers of MORE_TRAINING with the primary training data."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.warp import transform_geom

from bandfold import core

from helpers import (
    CLASS_NAMES,
    CRS,
    RecordingFeedback,
    assert_allclose_scaled,
    pixel_to_coordinates,
    write_geojson,
    write_raster,
)


def create_point(row, column):
    return {"type": "Point", "coordinates": pixel_to_coordinates(row + 0.5, column + 0.5)}


def classify_scene(farm, **options):
    core.classify(farm.scene_path, classes="map.tif", context="off", **options)


def read_class_names():
    with rasterio.open("map.tif") as source:
        return {value: name for value, name, _ in json.loads(source.tags()["BANDFOLD_CLASSES"])}


@pytest.mark.parametrize("has_primary_layer", [True, False])
def test_more_training_in_different_crs_equals_single_layer(farm, has_primary_layer):
    projected_features = [
        (geometry, name) for geometry, name in farm.training_features if name != "grass"
    ]
    geographic_features = [
        (transform_geom(CRS, "EPSG:4326", geometry), " Grass")
        for geometry, name in farm.training_features
        if name == "grass"
    ]
    first = write_geojson("first.geojson", projected_features)
    second = write_geojson("more.geojson", geographic_features, "urn:ogc:def:crs:OGC:1.3:CRS84")
    if has_primary_layer:
        result = core.reduce_and_classify(farm.scene_path, training=first, more_training=second)
    else:
        result = core.reduce_and_classify(farm.scene_path, more_training=[first, second])
    assert_allclose_scaled(result["confidence"], farm.confidence)


def test_more_training_accepts_labelled_query_points_with_different_class_field(farm):
    primary = write_geojson("first.geojson", farm.training_features, field="cover")
    query_path = Path("places.geojson")
    core.classify(farm.scene_path, training=primary, places=query_path.name, count=3, context="off")
    geojson = query_path.read_text("utf-8")
    query_path.write_text(geojson.replace('"class": null', '"class": "road"', 1), "utf-8")
    log = RecordingFeedback()
    classify_scene(
        farm, training=primary, class_field="cover", more_training=query_path.name, feedback=log
    )
    assert list(read_class_names().values()) == sorted([*CLASS_NAMES, "road"])
    assert "MORE_TRAINING adds classes of its own: road." in log.info_text
    assert (
        "In places.geojson: Training points excluded because their class is empty: 2 of 3"
        in log.warning_text
    )


@pytest.mark.parametrize("primary_format", ["raster", "vector"])
def test_more_training_preserves_numeric_class_values(farm, primary_format):
    if primary_format == "raster":
        primary = write_raster("tens.tif", 10 * farm.training_labels)
    else:
        features = [
            (geometry, 10 * (1 + CLASS_NAMES.index(name)))
            for geometry, name in farm.training_features
        ]
        primary = write_geojson("tens.geojson", features)
    points = [
        (create_point(0, 0), "10"),
        (create_point(1, 13), "class 20"),
        (create_point(0, 25), "road"),
        (create_point(0, 38), "41"),
    ]
    classify_scene(farm, training=primary, more_training=[write_geojson("more.geojson", points)])
    expected = {value: f"Class {value}" for value in (10, 20, 30, 40, 41)} | {42: "road"}
    assert read_class_names() == expected


def test_more_training_numeric_classes_with_named_primary_classes_raise(farm):
    additional = write_geojson("codes.geojson", [(create_point(0, 0), 1)])
    with pytest.raises(core.BandfoldError, match=r"classes of codes\.geojson are numbers"):
        classify_scene(farm, training=farm.polygons_path, more_training=additional)


def test_more_training_excludes_pixel_with_conflicting_classes(farm):
    additional = write_geojson("more.geojson", [(create_point(5, 5), "water")])
    log = RecordingFeedback()
    classify_scene(farm, training=farm.polygons_path, more_training=additional, feedback=log)
    assert f"Training on {np.count_nonzero(farm.training_labels) - 1} of" in log.info_text
    assert (
        "In more.geojson: Training points excluded because another class overlaps them"
        in log.warning_text
    )


def test_more_training_mislabelled_polygon_is_logged_with_layer_name(farm):
    primary = write_geojson("first.geojson", farm.training_features[1:])
    additional = write_geojson("more.geojson", [(farm.training_features[0][0], "water")])
    log = RecordingFeedback()
    classify_scene(farm, training=primary, more_training=additional, feedback=log)
    assert "by id: 0 in more.geojson (water, mapped as forest)" in log.info_text
