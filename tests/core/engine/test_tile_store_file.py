"""The temporary file of `engine.tile_store.TileStore`."""

import os
from pathlib import Path

import numpy as np

from bandfold.core.engine.tile_store import TileStore
from bandfold.core.model.window import PixelWindow


def test_tile_store_file_contains_only_written_windows():
    """Windows would fill a gap in the file with zeros, which cannot be cancelled."""
    store = TileStore((3,), np.float32, Path())
    window = PixelWindow(top=90_000, bottom=90_002, left=90_000, right=90_005)
    store.write_window(window, np.ones((2, 5, 3)))
    assert os.fstat(store._file.fileno()).st_size == 2 * 5 * 3 * 4
    assert store.read_window(window).all()
    store.close()
    assert not os.listdir()
