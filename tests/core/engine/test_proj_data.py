"""The PROJ search path that `engine.proj_data` sets for rasterio's wheel."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio

from helpers import CRS, read_raster


@pytest.mark.skipif(
    not Path(rasterio.__file__).with_name("proj_data").is_dir(), reason="rasterio is not from pip"
)
def test_proj_data_with_outdated_database_is_overridden(farm, tmp_path):
    with closing(sqlite3.connect("proj.db")) as database:
        database.executescript(
            "CREATE TABLE metadata (key, value); INSERT INTO metadata VALUES "
            "('DATABASE.LAYOUT.VERSION.MAJOR', '1'), ('DATABASE.LAYOUT.VERSION.MINOR', '0')"
        )
    arguments = ["map", farm.scene_path, "--training", farm.polygons_path, "--classes", "c.tif"]
    subprocess.run(
        [sys.executable, "-m", "bandfold.core.cli", *arguments],
        env=os.environ | {"PROJ_DATA": str(tmp_path)},
        check=True,
    )
    np.testing.assert_array_equal(read_raster("c.tif"), farm.ground_truth)
    with rasterio.open("c.tif") as dataset:
        assert dataset.crs.to_string() == CRS
