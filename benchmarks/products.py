"""Time to open each sensor's product of 1.2 million pixels, against a raw read of its cube."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from bandfold import core
from tools.stand_ins import PRODUCT_WRITERS, SyntheticScene

from .timing import print_header, print_row, time_commands

_OPEN_PRODUCT_CODE = "open_product(product, cube=product.with_name('cube.vrt'))"
_RAW_READ_CODE = """
def read_cube(name, node):
    if getattr(node, "ndim", 0) == 3:
        node[()]
for path in product.iterdir():
    if h5py.is_hdf5(path):
        h5py.File(path).visititems(read_cube)
    elif path.suffix.lower() == ".tif":
        rasterio.open(path).read()
"""
_TIMING_SCRIPT = """
import pathlib, sys, time, h5py, rasterio, tools
from bandfold.core.api import open_product
product = pathlib.Path(sys.argv[1])
start = time.perf_counter()
exec(sys.argv[2])
product.with_name("seconds").write_text(f"{time.perf_counter() - start:.1f} s")
"""


def _time_code(code: str, product_directory: Path) -> tuple[str, str]:
    """Run `code` in a new process; return its time without start-up and peak memory, as text."""
    command = [sys.executable, "-c", _TIMING_SCRIPT, product_directory, code]
    timing = time_commands(os.environ, command)
    return product_directory.with_name("seconds").read_text(), f"{timing.peak_megabytes:,.0f} MB"


def benchmark_opening() -> None:
    """Print one table row for each sensor."""
    scene = SyntheticScene(np.tile(core.indian_pines()[0][:120, :100], (10, 10, 1)))
    print_header("Product", "Opening", "Memory", "Raw read")
    for sensor, write_product in PRODUCT_WRITERS.items():
        with tempfile.TemporaryDirectory() as directory:
            product_directory = Path(directory, "product")
            product_directory.mkdir()
            write_product(product_directory, scene)
            open_time, open_memory = _time_code(_OPEN_PRODUCT_CODE, product_directory)
            read_time, _ = _time_code(_RAW_READ_CODE, product_directory)
            print_row(sensor, open_time, open_memory, read_time)
