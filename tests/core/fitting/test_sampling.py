"""`fitting.sampling`: the number of reads that a sample of windows needs."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from bandfold.core.engine.labels import create_buffer_mask
from bandfold.core.fitting.sampling import read_sample
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.model.window import PixelWindow
from bandfold.core.parameters.inputs import RasterSource
from bandfold.core.runtime.execution import Runtime

from helpers import write_raster

CUBE = np.random.default_rng(0).integers(1, 9000, (400, 400, 3)).astype(np.int16)
BANDS = np.arange(3)
LAYOUTS = {
    "uncompressed": {},
    "strips": {"compress": "deflate"},
    "small blocks": {"compress": "deflate", "tiled": True, "blockxsize": 16, "blockysize": 16},
}


def create_recording_scene(layout):
    """Return a scene in the file `layout`, and a list that records each window read from it."""
    path = write_raster("scene.tif", CUBE, **LAYOUTS[layout])
    scene = read_scene(RasterSource(path=path))[0]
    recorded_windows = []

    @contextmanager
    def open_bands(bands):
        with scene.open_bands(bands) as read_window:

            def record_and_read(window):
                recorded_windows.append(window)
                return read_window(window)

            yield record_and_read

    return replace(scene, open_bands=open_bands), recorded_windows


@pytest.mark.parametrize(
    ("layout", "read_count"), [("uncompressed", 2), ("strips", 1), ("small blocks", 2)]
)
def test_read_windows_merges_only_reads_of_shared_blocks(layout, read_count):
    scene, recorded_windows = create_recording_scene(layout)
    windows = [
        PixelWindow(top=5, bottom=45, left=3, right=43),
        PixelWindow(top=10, bottom=50, left=350, right=390),
    ]
    with scene.open_reader(BANDS) as reader:
        for window, (values, _) in zip(windows, reader.read_windows(windows), strict=True):
            assert np.array_equal(values, CUBE[window.to_slices(scene.grid.window)].reshape(-1, 3))
    assert len(recorded_windows) == read_count


def test_read_sample_sparse_mask_decompresses_file_once():
    scene, recorded_windows = create_recording_scene("strips")
    positions = np.random.default_rng(1).integers(0, 400, (80, 2))
    masked_scene = replace(scene, mask=create_buffer_mask(positions, 5, scene.grid, None))
    sample = read_sample(masked_scene, BANDS, 4000, 0, Runtime.from_feedback(), is_mask_sparse=True)
    assert len(recorded_windows) == 1
    assert 4000 < len(sample.values) < 4000 + 40 * 40
    assert np.array_equal(sample.values, CUBE[sample.rows, sample.columns])
