"""Spectral unmixing of a million pixels, against a scikit-learn forest and SciPy's nnls.

Everything runs on one thread. Predictions are timed on pixels in memory, and the baselines' times
are extrapolated from a sample. The whole task also includes fitting, reading and writing.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from scipy.optimize import nnls
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

from bandfold.core.methods.mixtures import create_synthetic_mixtures
from bandfold.core.methods.steps import STORED_STEPS
from bandfold.core.model.file import load_model

from . import scenes
from .timing import print_header, print_row, time_commands

_MIXTURE_COUNT = 6000  # 1,000 per class; one forest predicts all classes
_CHUNK_PIXELS = 5000
_WARM_UP_PIXELS = 10
_SUM_TO_ONE_WEIGHT = 1000  # relative to the largest value of the endmembers
_TASK_SCRIPT = """
import pathlib, sys, time, tools
from bandfold.core.api import cover_fractions
scene, library, method = sys.argv[1:]
library = pathlib.Path(library)
wall_start = time.perf_counter()
cpu_start = time.process_time()
outputs = {"fractions": library.with_suffix(".tif"), "model": library.with_suffix(".bandfold")}
cover_fractions(scene, library=library, method=method, threads=1, **outputs)
wall_seconds = time.perf_counter() - wall_start
cpu_seconds = time.process_time() - cpu_start
library.with_name("seconds").write_text(f"{cpu_seconds} {wall_seconds}")
"""


@dataclass(frozen=True, kw_only=True)
class _Duration:
    cpu_seconds: float
    wall_seconds: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} s ({self.wall_seconds:.1f} s)"


def _time_task(scene_path: Path, library_path: Path, method: str) -> tuple[_Duration, float]:
    """Return the whole task's duration without start-up, and its peak memory in megabytes."""
    command = [sys.executable, "-c", _TASK_SCRIPT, scene_path, library_path, method]
    timing = time_commands(os.environ, command)
    cpu_seconds, wall_seconds = np.loadtxt(library_path.with_name("seconds"))
    return _Duration(cpu_seconds=cpu_seconds, wall_seconds=wall_seconds), timing.peak_megabytes


def _time_prediction(
    predict: Callable[[np.ndarray], object],
    scene_path: Path,
    *,
    row_count: int,
    chunk_size: int = _CHUNK_PIXELS,
) -> _Duration:
    """Return the duration for the whole scene, extrapolated from `row_count` evenly spaced rows."""
    with rasterio.open(scene_path) as dataset:
        height = dataset.height
        strips = []
        for top in np.linspace(0, height - 1, row_count).astype(int):
            strip = dataset.read(window=((top, top + 1), (0, dataset.width)))
            strips.append(strip[:, 0].T)
    pixels = np.ascontiguousarray(np.vstack(strips))
    predict(pixels[:_WARM_UP_PIXELS])
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    for start in range(0, len(pixels), chunk_size):
        predict(pixels[start : start + chunk_size])
    return _Duration(
        cpu_seconds=(time.process_time() - cpu_start) * height / row_count,
        wall_seconds=(time.perf_counter() - wall_start) * height / row_count,
    )


def _compare_with_baseline(
    title: str, scene_path: Path, library_path: Path, method: str, baseline: _Duration
) -> None:
    task_duration, peak_megabytes = _time_task(scene_path, library_path, method)
    model = load_model(library_path.with_suffix(".bandfold"), STORED_STEPS)
    band_offsets = np.float32(model.bands.lows)
    band_ranges = np.float32(model.bands.highs - model.bands.lows)
    node_name = model.raster_outputs["fractions"].node_name

    def predict(pixels: np.ndarray) -> np.ndarray:
        return model.graph.evaluate_node(node_name, (pixels - band_offsets) / band_ranges)

    duration = _time_prediction(predict, scene_path, row_count=1000)
    speedup = f"{baseline.cpu_seconds / duration.cpu_seconds:.1f}×"
    print_row(title, duration, baseline, speedup, task_duration, f"{peak_megabytes:,.0f} MB")


def _benchmark_regression(scene_path: Path, library_path: Path) -> None:
    spectra, labels = scenes.write_library(library_path, spectra_per_class=12)
    mixtures, fractions = create_synthetic_mixtures(
        spectra, labels, _MIXTURE_COUNT, 0, np.random.default_rng(0)
    )
    forest = RandomForestRegressor(max_features="sqrt", random_state=0).fit(mixtures, fractions)
    durations = [
        _time_prediction(forest.predict, scene_path, row_count=50, chunk_size=chunk_size)
        for chunk_size in (_CHUNK_PIXELS, 10 * _CHUNK_PIXELS)
    ]
    baseline = min(durations, key=lambda duration: min(duration.cpu_seconds, duration.wall_seconds))
    title = "Automatic, against 100 trees"
    _compare_with_baseline(title, scene_path, library_path, "automatic", baseline)


def _benchmark_unmixing(scene_path: Path, library_path: Path, spectra_per_class: int) -> None:
    spectra, _ = scenes.write_library(library_path, spectra_per_class)
    # One more equation, with a large weight, makes the abundances sum to 1.
    weight = _SUM_TO_ONE_WEIGHT * spectra.max()
    design_matrix = np.vstack([spectra.T, np.full(len(spectra), weight)])

    def unmix(pixels: np.ndarray) -> list[np.ndarray]:
        return [nnls(design_matrix, np.append(pixel, weight), maxiter=9999)[0] for pixel in pixels]

    baseline = _time_prediction(unmix, scene_path, row_count=48 // spectra_per_class)
    title = f"Unmixing {len(spectra)} spectra, against nnls"
    _compare_with_baseline(title, scene_path, library_path, "linear-unmixing", baseline)


def main() -> None:
    scene_path = scenes.get_million_pixel_scene().path
    print_header("Task", "Prediction: CPU (wall)", "Baseline", "Speed-up", "Whole task", "Memory")
    with tempfile.TemporaryDirectory(dir=scenes.CACHE_DIRECTORY) as directory, threadpool_limits(1):
        library_path = Path(directory, "library.csv")
        scenes.write_library(library_path, spectra_per_class=2)
        for method in ("automatic", "linear-unmixing"):  # compiles the kernels
            _time_task(scenes.get_small_scene().path, library_path, method)
        _benchmark_regression(scene_path, library_path)
        _benchmark_unmixing(scene_path, library_path, spectra_per_class=12)
        _benchmark_unmixing(scene_path, library_path, spectra_per_class=1)


if __name__ == "__main__":
    main()
