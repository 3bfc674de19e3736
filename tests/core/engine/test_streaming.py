"""Streaming execution, for scenes that exceed the memory budget."""

import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.engine import scene, scheduling, tile_store
from bandfold.core.engine.tile import TileTask
from bandfold.core.methods.spatial_context import fit_spatial_context

from helpers import RecordingFeedback, create_synthetic_scene, write_raster

CREATION_OPTIONS = {
    "uncompressed": {},
    "striped": {"compress": "deflate", "blockysize": 4},
    "tiled": {"compress": "deflate", "tiled": True, "blockxsize": 64, "blockysize": 64},
}


def force_streaming(monkeypatch):
    """Lower the memory limits, so that a small scene is streamed in several column bands."""
    monkeypatch.setattr(scheduling, "MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr(scheduling, "DEFAULT_TILE_SHAPE", (64, 64))
    monkeypatch.setattr(scheduling, "_COLUMN_BAND_ALIGNMENT", 128)
    monkeypatch.setattr(scene, "_TILE_BYTES", 1_000_000)
    monkeypatch.delattr(tile_store, "tempfile")  # streaming must not create a temporary file


def write_scene_with_nodata(creation_options):
    """Return a scene path and labels. 1,200 pixels are NoData in all bands, and 132 in one."""
    cube, ground_truth = create_synthetic_scene(300, 330, 12, field_size=30, noise_std=900)
    cube = cube.clip(1)  # 0 would also count as a missing value
    cube[100:140, 110:140] = -9999
    cube[120:131, 250:262, 3] = -9999
    labels = np.zeros_like(ground_truth)
    for top, left in ((10, 10), (10, 40), (40, 10), (40, 40), (280, 310)):
        labels[top : top + 5, left : left + 5] = ground_truth[top, left]
    return write_raster("scene.tif", cube, nodata=-9999, **creation_options), labels


@pytest.mark.parametrize("layout", CREATION_OPTIONS)
def test_streaming_matches_in_memory_outputs_and_pixel_counts(layout, monkeypatch):
    path, labels = write_scene_with_nodata(CREATION_OPTIONS[layout])
    in_memory_log = RecordingFeedback()
    expected = core.reduce_and_classify(path, training=labels, feedback=in_memory_log)

    force_streaming(monkeypatch)
    streaming_log = RecordingFeedback()
    actual = core.reduce_and_classify(path, training=labels, feedback=streaming_log)

    for name in ("classes", "confidence", "features"):
        np.testing.assert_array_equal(actual[name], expected[name])
    for log in (in_memory_log, streaming_log):
        assert "NoData pixels: 1,200." in log.info_text
        assert "filled from the nearest band: 132." in log.info_text


def test_streaming_task_releases_consumed_rows(monkeypatch):
    computed_tiles = []  # the row count of each tile, and a weak reference to its mask
    retained_row_counts = []
    compute_tile = TileTask.__call__

    def compute_and_record_tile(task, request):
        tile = compute_tile(task, request)
        if task.scene is not None:
            computed_tiles.append((tile.window.shape[0], weakref.ref(tile.valid_mask)))
            retained_row_counts.append(
                sum(count for count, mask_ref in computed_tiles if mask_ref() is not None)
            )
        return tile

    force_streaming(monkeypatch)
    monkeypatch.setattr(scene, "_TILE_BYTES", 100_000)
    monkeypatch.setattr(TileTask, "__call__", compute_and_record_tile)
    cube, _ = create_synthetic_scene(3000, 64, 4)
    core.spatial_context(cube, threads=1)
    assert sum(row_count for row_count, _ in computed_tiles) == 3000
    assert max(retained_row_counts) < 400


@given(st.integers(1, 40), st.integers(0, 50), st.integers(0, 50))
def test_streamed_strips_match_whole_window_transform(strip_height, top, left):
    rng = np.random.default_rng(strip_height)
    image = rng.normal(size=(120, 90, 3)).astype("f4")
    valid_mask = rng.random((120, 90)) > 0.1
    step = fit_spatial_context(np.ones((1, 3)), 2, 4, 9)
    interior = np.s_[top : top + 37, left : left + 33]
    actual = np.vstack(list(step.transform_strips(image, valid_mask, interior, strip_height)))
    expected = step.transform_window(image, valid_mask, np.s_[:, :])[interior]
    np.testing.assert_array_equal(actual, expected)
