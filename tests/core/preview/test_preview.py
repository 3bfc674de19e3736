"""The preview's back end, without QGIS."""

import queue
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from bandfold import core
from bandfold.core.engine.executor import Workspace
from bandfold.core.engine.tile_store import DiskCache
from bandfold.core.model.legend import encode_class_values
from bandfold.core.model.window import PixelWindow
from bandfold.core.parameters.inputs import RasterSource, VectorFeatures
from bandfold.core.preview import feature_cache
from bandfold.core.preview.events import (
    ActiveTilesChanged,
    PreviewConverged,
    PreviewFailed,
    TileRendered,
)
from bandfold.core.preview.geometry import Viewport
from bandfold.core.preview.scene import PreviewScene
from bandfold.core.preview.session import PreviewSession

from helpers import (
    CRS,
    create_rectangle,
    create_synthetic_scene,
    load_small_indian_pines,
    write_raster,
)

FEEDBACK = core.Feedback()
WATER_VALUE = 4
SOIL_VALUE = 3


def create_labels(features):
    """Return `VectorFeatures` from pairs of a geometry and a class value."""
    return VectorFeatures(
        geometries=[geometry for geometry, _ in features],
        class_values=[class_value for _, class_value in features],
        crs=CRS,
    )


def decode_class_map(rendered_tiles, shape, labels):
    """Return the class values that `rendered_tiles` show, and 0 where they are transparent."""
    legend, _ = encode_class_values(labels.class_values)
    class_map = np.zeros(shape, int)
    for rendered_tile in rendered_tiles:
        window = rendered_tile.tile.window
        colours = np.frombuffer(rendered_tile.class_image, ">u4").reshape(window.shape)
        tile_classes = class_map[window.top : window.bottom, window.left : window.right]
        for legend_class in legend.classes:
            tile_classes[colours == int(f"{legend_class.colour[1:]}ff", 16)] += legend_class.value
    return class_map


def receive_events_until(events, is_last):
    """Return the events from the queue `events`, up to the first for which `is_last` is true."""
    received = []
    while not received or not is_last(received[-1]):
        received.append(events.get(timeout=120))
        assert not isinstance(received[-1], PreviewFailed), received[-1]
    return received


@pytest.fixture
def prepare_classifier():
    with ExitStack() as exit_stack:

        def prepare_from_path(path, labels):
            workspace = Workspace(scratch_directory=Path(), exit_stack=exit_stack)
            scene = PreviewScene(RasterSource(path=path), workspace, FEEDBACK)
            classifier = scene.prepare_classifier(labels, FEEDBACK)
            exit_stack.push(classifier.exit_stack)
            return classifier

        yield prepare_from_path


@pytest.fixture
def classifier_without_water(prepare_classifier, farm):
    features = [(geometry, name) for geometry, name in farm.training_features if name != "water"]
    return prepare_classifier(farm.scene_path, create_labels(features))


def test_session_converges_to_reduce_and_classify_and_releases_resources():
    cube, ground_truth, label_raster = load_small_indian_pines()
    path = write_raster("pines.tif", cube)
    labels = create_labels(
        [
            (create_rectangle(row, column, 1), int(ground_truth[row, column]))
            for row, column in np.argwhere(label_raster).tolist()[::4]
        ]
    )
    events = queue.Queue()
    session = PreviewSession(RasterSource(path=path), Path(), events.put)
    session.set_viewport(Viewport(window=PixelWindow(top=0, bottom=145, left=0, right=145), step=1))
    session.start()
    # The first features are fitted without labels, so convergence requires recomputing them.
    receive_events_until(events, lambda event: isinstance(event, ActiveTilesChanged))

    converged = PreviewConverged(labels_version=session.set_labels(lambda: labels))
    newest_tiles = {}
    for event in receive_events_until(events, lambda event: event == converged):
        if isinstance(event, TileRendered):
            newest_tiles[event.rendered_tile.tile] = event.rendered_tile
    session.stop()

    assert session.join(timeout=60)
    assert not [thread for thread in threading.enumerate() if "bandfold-" in thread.name]
    assert [entry.name for entry in Path().iterdir()] == ["pines.tif"]
    expected = core.reduce_and_classify(path, training=labels)["classes"]
    actual = decode_class_map(newest_tiles.values(), expected.shape, labels)
    assert np.mean(actual == expected) > 0.99


def test_render_tiles_decimates_map_and_leaves_nodata_transparent(
    prepare_classifier, farm, monkeypatch
):
    monkeypatch.setattr(feature_cache, "_MAX_OVERVIEW_PIXEL_COUNT", 2000)
    cube, ground_truth = create_synthetic_scene(150, 140)
    cube[130:, :] = -1
    cube[:10, 100:] = -1
    labels = create_labels(farm.training_features)
    classifier = prepare_classifier(write_raster("nodata.tif", cube, nodata=-1), labels)
    cache = classifier.feature_cache
    full_resolution_map = np.where(cube[..., 0] == -1, 0, ground_truth)
    window = PixelWindow(top=0, bottom=150, left=0, right=140)
    for step in (1, 3, cache.overview_step):
        tiles = cache.set_viewport(Viewport(window=window, step=step))
        uncached_tiles = [tile for tile in tiles if not cache.is_cached(tile)]
        list(classifier.compute_tiles(uncached_tiles, FEEDBACK))
        expected = full_resolution_map[::step, ::step]
        actual = decode_class_map(classifier.render_tiles(tiles, FEEDBACK), expected.shape, labels)
        np.testing.assert_array_equal(actual == 0, expected == 0)
        assert np.mean(actual == expected) > 0.99
    assert set(cache.valid_masks) == set(cache.overview_tiles)


def test_draft_landmarks_include_newest_label(prepare_classifier, farm):
    features = [
        (create_rectangle(row, column, 1), int(farm.ground_truth[row, column]) % 2)
        for row in range(0, 48, 3)
        for column in range(0, 60, 3)
    ]
    classifier = prepare_classifier(farm.scene_path, create_labels(features))
    classifier.set_labels(create_labels([(create_rectangle(7, 7, 1), 0), *features]), FEEDBACK)
    assert classifier.can_fit
    training_pixels = classifier._draft_sample.to_training_pixels(seed=0)
    landmarks = training_pixels.positions[training_pixels.select_stratified_indices(600)].tolist()
    assert [7, 7] in landmarks
    assert len(landmarks) < len(features) / 3


def test_query_point_finds_class_absent_from_training(classifier_without_water, farm):
    query_point = classifier_without_water.select_query_point(FEEDBACK)
    assert farm.ground_truth[query_point.pixel] == WATER_VALUE
    assert "Unlike" in query_point.reason


def test_query_point_excludes_skipped_pixel(classifier_without_water):
    first = classifier_without_water.select_query_point(FEEDBACK)
    second = classifier_without_water.select_query_point(FEEDBACK, skipped_pixels=[first.pixel])
    assert second.pixel != first.pixel


def test_query_point_follows_changing_candidate_area(classifier_without_water):
    def select_within(rectangle):
        area = VectorFeatures(geometries=[rectangle], crs=CRS)
        return classifier_without_water.select_query_point(FEEDBACK, candidate_area=area)

    assert classifier_without_water.select_query_point(FEEDBACK) is not None
    row, column = select_within(create_rectangle(0, 0, 3)).pixel
    assert row < 3
    assert column < 3
    assert select_within(create_rectangle(4, 4, 4)) is None  # fully labelled
    assert select_within(create_rectangle(500, 500, 4)) is None  # outside the scene


def test_spectra_match_pixel_and_class_mean(classifier_without_water, farm):
    pixel = classifier_without_water.select_query_point(FEEDBACK).pixel
    spectra = classifier_without_water.compute_spectra(pixel, FEEDBACK)
    np.testing.assert_allclose(spectra.pixel_spectrum, farm.cube[pixel], atol=1)
    expected_mean = farm.cube[farm.ground_truth == SOIL_VALUE].mean(axis=0)
    np.testing.assert_allclose(spectra.class_means["soil"], expected_mean, rtol=0.05)


def test_query_point_without_classifier_finds_second_class(prepare_classifier, farm):
    classifier = prepare_classifier(farm.scene_path, VectorFeatures(geometries=[]))
    first = classifier.select_query_point(FEEDBACK)
    assert first.class_probabilities == {}
    classifier.set_labels(create_labels([(create_rectangle(*first.pixel, 1), "one")]), FEEDBACK)
    assert not classifier.can_fit
    second = classifier.select_query_point(FEEDBACK)
    assert farm.ground_truth[second.pixel] != farm.ground_truth[first.pixel]


def test_disk_cache_reuses_evicted_slots():
    slot_bytes = 400
    cache = DiskCache(slot_bytes, Path())
    arrays = np.random.default_rng(0).random((9, 100), np.float32)
    for key, values in enumerate(arrays):
        cache.retain_keys({0, key - 1})
        cache.put(key, values[: 100 - key])
    for key in (0, 7, 8):
        np.testing.assert_array_equal(cache.get(key), arrays[key, : 100 - key])
    assert cache._file.seek(0, 2) <= 3 * slot_bytes
    cache.close()
