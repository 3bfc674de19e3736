"""Speed of Post-process a classification, against gdal_sieve and gdal_polygonize."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from bandfold import core

from .interfaces import time_qgis_process
from .timing import print_header, print_row, time_commands

_PATTERN_SIDE_PIXELS = 1000
_MAP_SIDES_PIXELS = (145, 3000, 10_000)
_PIXEL_SIZE_METRES = 10
_MIN_CLUMP_PIXELS = 25
_MIN_AREA_SQUARE_METRES = _MIN_CLUMP_PIXELS * _PIXEL_SIZE_METRES**2
_CLASS_COUNT = 17  # Indian Pines' 16 and its background
_NOISE_PROPORTION = 1 / 40
_TRANSFORM = rasterio.Affine(_PIXEL_SIZE_METRES, 0, 5e5, 0, -_PIXEL_SIZE_METRES, 4.5e6)


def _write_repeated_pattern(
    path: Path, pattern: np.ndarray, side: int, **creation_options: Any
) -> None:
    """Write a raster of `side` × `side` pixels that repeats the (bands, rows, columns) pattern."""
    band_count, pattern_height, pattern_width = pattern.shape
    full_strip = np.tile(pattern, math.ceil(side / pattern_width))[..., :side]
    with rasterio.open(
        path,
        "w",
        height=side,
        width=side,
        count=band_count,
        dtype=pattern.dtype,
        crs="EPSG:32616",
        transform=_TRANSFORM,
        **creation_options,
    ) as dataset:
        for top in range(0, side, pattern_height):
            strip = full_strip[:, : side - top]
            dataset.write(strip, window=((top, top + strip.shape[1]), (0, side)))


def _create_noisy_pattern() -> np.ndarray:
    """Return Indian Pines' labels at twice their size, with one pixel in 40 in a random class."""
    rng = np.random.default_rng(0)
    _, truth = core.indian_pines()
    enlarged = truth.repeat(2, axis=0).repeat(2, axis=1) + 1
    class_map = np.tile(enlarged, (4, 4))[:_PATTERN_SIDE_PIXELS, :_PATTERN_SIDE_PIXELS]
    random_classes = rng.integers(1, _CLASS_COUNT + 1, class_map.shape)
    noise_mask = rng.random(class_map.shape) < _NOISE_PROPORTION
    return np.where(noise_mask, random_classes, class_map).astype(np.uint8)[None]


def benchmark_postprocessing(environment: Mapping[str, str], output_directory: Path) -> None:
    """Time whole processes, on maps with about one clump per 40 pixels."""
    pattern = _create_noisy_pattern()
    map_path = output_directory / "map.tif"
    classes_path = output_directory / "classes.tif"
    polygons_path = output_directory / "polygons.gpkg"
    sieve = shutil.which("gdal_sieve.py")
    polygonize = shutil.which("gdal_polygonize.py")
    # Each case has Bandfold's arguments and the equivalent GDAL command.
    cases: dict[str, tuple[dict[str, object], list[object]]] = {
        f"sieve of {_MIN_CLUMP_PIXELS} pixels": (
            {"min_area": _MIN_AREA_SQUARE_METRES},
            [sieve, "-q", "-st", _MIN_CLUMP_PIXELS, map_path, classes_path],
        ),
        "polygons": (
            {"polygons": polygons_path},
            [polygonize, "-q", map_path, "-f", "GPKG", polygons_path],
        ),
    }

    # A warm-up run compiles the kernels.
    _write_repeated_pattern(map_path, pattern, side=100)
    core.finish_map(map_path, min_area=_MIN_AREA_SQUARE_METRES, polygons=polygons_path)

    print_header("Post-process a classification", "qgis_process", "GDAL")
    for side in _MAP_SIDES_PIXELS:
        _write_repeated_pattern(map_path, pattern, side, tiled=True, compress="deflate")
        for case_name, (arguments, gdal_command) in cases.items():
            timing = time_qgis_process(
                environment, "finish_map", map_path, classes=classes_path, **arguments
            )
            polygons_path.unlink(missing_ok=True)
            gdal_timing = time_commands(environment, gdal_command)
            print_row(f"{side:,} × {side:,}, {case_name}", timing, gdal_timing)
