"""Fill values that a raster of labels or measurements uses without declaring them as NoData."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource
from ...runtime.execution import Runtime
from .files import open_dataset, resolve_data_path
from .scene import read_nodata

_OVERVIEW_SIDE_PIXELS = 256
# These are never a class or a measurement.
CERTAIN_FILL_VALUES = (-999, -9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
# These can be a class or a measurement.
_POSSIBLE_FILL_VALUES = (255, 65535, 32767, 127, -128, -1, -99, 99, 999, 9999, 2**31 - 1, 2**32 - 1)


def find_dominant_fill(
    source: RasterSource, values: Iterable[float], runtime: Runtime
) -> list[float]:
    """Return the one of the stored `values`, if any, that is a single-band raster's background.

    That is a common fill value that covers most of a raster in which neither 0 nor NoData occurs.
    """
    candidates = np.intersect1d(list(values), _POSSIBLE_FILL_VALUES)
    if not len(candidates):
        return []
    source = replace(source, path=resolve_data_path(source.path))
    with open_dataset(source) as dataset:
        driver = dataset.driver
        nodata_ranges = read_nodata(dataset, source)
        raster_window = PixelWindow(top=0, bottom=dataset.height, left=0, right=dataset.width)

    def count_candidates(strip: PixelWindow) -> np.ndarray | None:
        """Return each candidate's pixel count; None if `strip` has 0, NoData or masked pixels."""
        with open_dataset(source, driver) as dataset:
            stored_values = dataset.read(1, window=strip.rasterio_ranges).reshape(-1, 1)
            is_masked = (
                dataset.nodata is None
                and not dataset.read_masks(1, window=strip.rasterio_ranges).all()
            )
        nodata_mask = nodata_ranges.compute_nodata_mask(stored_values)
        has_nodata = nodata_mask is not None and nodata_mask.any()
        if is_masked or has_nodata or not stored_values.all():
            return None
        return np.array([np.count_nonzero(stored_values == float(value)) for value in candidates])

    total_counts = np.zeros(len(candidates), np.int64)
    for counts in runtime.without_progress().map(
        count_candidates, raster_window.split_into_strips()
    ):
        if counts is None:
            return []
        total_counts += counts
    return candidates[2 * total_counts > raster_window.pixel_count].tolist()


def log_fill_values(name: str, fill_values: Iterable[float], runtime: Runtime) -> None:
    """Log that `fill_values` of the raster `name` are unlabelled."""
    for value in fill_values:
        runtime.logger.info(
            f"In {name}, {value:.0f} is undeclared fill; its pixels are unlabelled."
        )


def find_value_raster_fill(source: RasterSource, runtime: Runtime) -> list[float]:
    """Return the undeclared fill values in an overview of a single-band raster of measurements."""
    with open_dataset(replace(source, path=resolve_data_path(source.path))) as dataset:
        overview_shape = tuple(min(side, _OVERVIEW_SIDE_PIXELS) for side in dataset.shape)
        values = np.unique(dataset.read(1, out_shape=overview_shape, masked=True).compressed())
    fill_values = np.intersect1d(values, CERTAIN_FILL_VALUES).tolist()
    return fill_values or find_dominant_fill(source, values, runtime)
