"""A check that a job's files will fit on disk, made before the pass that writes them."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..model.window import PixelWindow
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .region import Region
from .scene import Scene

_COMPRESSED_FLOAT_BYTES = 3  # measured float32 values compress poorly
_SAMPLE_PIXEL_COUNT = 200
_MAX_SAMPLE_BAND_COUNT = 10


class DiskSpaceEstimator:
    """A lower bound on the size of a job's outputs, so that no job that fits is rejected."""

    def __init__(self, output_paths: Mapping[str, Path]) -> None:
        self._output_paths = output_paths
        self._band_counts: dict[str, int] = {}

    def register_output(self, output_name: str, band_count: int) -> None:
        """Record that `output_name`, if requested, is a float raster with `band_count` bands."""
        self._band_counts[output_name] = band_count

    def check_disk_space(
        self, scene: Scene, scratch_directory: Path, scratch_bytes_per_pixel: int, runtime: Runtime
    ) -> None:
        """Raise `BandfoldError` unless the outputs and the scratch files of `scene` fit on disk."""
        requirements = [(scratch_directory, scratch_bytes_per_pixel)]
        for name, band_count in self._band_counts.items():
            if name in self._output_paths:
                output_directory = self._output_paths[name].parent
                requirements.append((output_directory, _COMPRESSED_FLOAT_BYTES * band_count))

        for directory, bytes_per_pixel in _sum_by_device(requirements).items():
            max_bytes = bytes_per_pixel * scene.region.pixel_count
            usage = shutil.disk_usage(directory)
            if max_bytes <= usage.free or not usage.total:  # some network drives report no size
                continue
            required_bytes = max_bytes * _estimate_valid_fraction(scene, runtime)
            if required_bytes > usage.free:
                raise BandfoldError(
                    f"This job needs at least {_format_size(required_bytes)} in {directory}, and "
                    f"only {_format_size(usage.free)} is free; free some disk space, choose "
                    "another folder, or map a smaller area with MASK."
                )


def _sum_by_device(requirements: list[tuple[Path, int]]) -> dict[Path, int]:
    """Return the total of the (directory, size) pairs on each device, by its first directory."""
    directories_by_device: dict[int, Path] = {}
    totals: dict[Path, int] = {}
    for directory, size in requirements:
        first_directory = directories_by_device.setdefault(directory.stat().st_dev, directory)
        totals[first_directory] = totals.get(first_directory, 0) + size
    return totals


def _format_size(byte_count: float) -> str:
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:,.1f} GB"
    return f"{byte_count / 1e6:,.1f} MB"


def _sample_pixel_windows(region: Region) -> list[PixelWindow]:
    """Return single-pixel windows at random positions in `region`, in row-major order."""
    rng = np.random.default_rng(0)
    pixel_counts = np.array([window.pixel_count for window in region.windows], float)
    probabilities = pixel_counts / pixel_counts.sum()
    pixel_windows = []
    for index in rng.choice(len(region.windows), _SAMPLE_PIXEL_COUNT, p=probabilities):
        window = region.windows[index]
        row = int(rng.integers(window.top, window.bottom))
        column = int(rng.integers(window.left, window.right))
        pixel_windows.append(PixelWindow(top=row, bottom=row + 1, left=column, right=column + 1))
    return sorted(pixel_windows)


def _estimate_valid_fraction(scene: Scene, runtime: Runtime) -> float:
    """Return the valid fraction of a random sample of `scene.region`, minus two standard errors."""
    usable_indices = np.flatnonzero(scene.spectral_band_mask & ~scene.bad_band_mask)
    band_indices = usable_indices[:: len(usable_indices) // _MAX_SAMPLE_BAND_COUNT + 1]
    pixel_windows = _sample_pixel_windows(scene.region)
    if not len(band_indices):
        return 0.0

    def is_valid_pixel(window: PixelWindow) -> bool:
        with scene.open_reader(band_indices) as reader:
            values, is_unmasked = reader.read_window(window)
        return bool(scene.compute_valid_mask(band_indices, values)[0] and is_unmasked[0])

    fraction = np.mean(list(runtime.without_progress().map(is_valid_pixel, pixel_windows)))
    standard_error = (fraction * (1 - fraction) / _SAMPLE_PIXEL_COUNT) ** 0.5
    return float(fraction - 2 * standard_error)
