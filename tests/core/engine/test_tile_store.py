"""`TileStore`, in memory and in a temporary file."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from bandfold.core.engine.region import Region
from bandfold.core.engine.tile_store import TileStore

from pixel_windows import EXTENT, count_covering_windows, create_random_windows

TILES = Region(create_random_windows(seed=0)).split_into_tiles(64, 100)


@pytest.fixture
def image():
    return np.random.default_rng(0).random((*EXTENT.shape, 2), "f4")


def create_filled_store(image, directory):
    store = TileStore((2,), "f4", directory)
    for tile in TILES:
        store.write_window(tile, image[tile.to_slices(EXTENT)])
    return store


@pytest.mark.parametrize("directory", [None, Path()], ids=["memory", "file"])
def test_tile_store_reads_any_window_with_zeros_where_unwritten(image, directory):
    expected = image.copy()
    expected[count_covering_windows(TILES) == 0] = 0
    with closing(create_filled_store(image, directory)) as store:
        for window in [EXTENT, TILES[3], *create_random_windows(seed=1)]:
            assert (store.read_window(window) == expected[window.to_slices(EXTENT)]).all()


def test_tile_store_file_contains_only_written_pixels(image):
    bytes_per_pixel = 8
    with closing(create_filled_store(image, Path())) as store:
        file_size = store._file.seek(0, 2)
    assert file_size == bytes_per_pixel * count_covering_windows(TILES).sum()
