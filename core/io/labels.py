"""Labels on a scene's grid, from vector features or from a raster of class values."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.footprint import TrainingFootprint
from ..engine.grid import Grid
from ..engine.labels import MAX_SINGLE_READ_PIXEL_COUNT, UNLABELLED, Labels
from ..engine.region import Region
from ..model.legend import (
    REGRESSION_HINT,
    UNCLASSIFIED,
    Legend,
    LegendClass,
    check_class_count,
    create_numbered_legend,
    encode_class_values,
    format_hex_colour,
    is_hex_colour,
    sanitise_text,
)
from ..model.window import PixelWindow
from ..parameters.inputs import RasterSource, VectorFeatures
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .rasters.alignment import check_alignable, read_aligned
from .rasters.extent import read_extent
from .rasters.files import (
    check_raster_supported,
    open_dataset,
    read_vrt_description,
    resolve_data_path,
)
from .rasters.scene import read_grid, read_nodata
from .rasters.undeclared_fill import CERTAIN_FILL_VALUES, find_dominant_fill, log_fill_values
from .vectors.rasterization import RasterizedFeatures

CLASSES_TAG = "BANDFOLD_CLASSES"  # JSON: a [value, name, colour] list for each class


def open_labels(
    source: VectorFeatures | RasterSource,
    role: str,
    grid: Grid,
    zero_is_class: bool,
    runtime: Runtime,
    extent: Region | None = None,
) -> Labels:
    """Return the labels of `source` on `grid`.

    `role` is "training" or "reference", for messages. `zero_is_class` applies to rasters only.
    Labels outside `extent` are not needed, and may be skipped.
    """
    if isinstance(source, RasterSource):
        labels = ClassRaster(source, grid, zero_is_class=zero_is_class).read_labels(runtime, extent)
        if zero_is_class:
            runtime.logger.info(f"In the {role} raster, no-data is unlabelled.")
        else:
            runtime.logger.info(
                f"In the {role} raster, 0 and no-data are unlabelled (see ZERO_IS_CLASS)."
            )
    else:
        labels = _open_vector_labels(source, role, grid, runtime)
    if extent:
        return labels.restrict_to_region(extent)
    return labels


def create_no_class_error(role: str) -> BandfoldError:
    """Return the error for a training or reference layer in which no feature has a class."""
    return BandfoldError(
        f"The {role} layer has no feature with a class; check its class field, filter and "
        "selection."
    )


def _open_vector_labels(
    features: VectorFeatures, role: str, grid: Grid, runtime: Runtime
) -> Labels:
    class_values = features.class_values or [1] * len(features.geometries)
    legend, class_indices = encode_class_values(class_values, features.class_colours)
    if not legend:
        raise create_no_class_error(role)
    rasterized = RasterizedFeatures(features, class_indices, grid, runtime)
    if not rasterized.has_geometry:
        raise BandfoldError(
            f"The {role} layer has no readable geometry; for a text file, check that its "
            "coordinates are numbers."
        )
    return Labels(
        legend=legend, window=rasterized.window, read_window=rasterized.read, features=rasterized
    )


class ClassRaster:
    """A single-band raster of class values.

    Training or reference data is resampled to `grid` by nearest neighbour. If `grid` is None, the
    raster is a classification map, and is read on its native grid.
    """

    def __init__(self, source: RasterSource, grid: Grid | None, zero_is_class: bool) -> None:
        source = replace(source, path=resolve_data_path(source.path))
        self._source = source
        self._zero_is_class = zero_is_class
        self._file_name = Path(source.path).name
        with open_dataset(source) as dataset:
            check_raster_supported(dataset)
            if dataset.count != 1:
                raise BandfoldError(
                    f"{self._file_name} has {dataset.count} bands; a raster of classes has just "
                    "one."
                )
            self._native_grid = read_grid(dataset, source)
            self._driver = dataset.driver
            self._nodata = read_nodata(dataset, source)
            self._file_paths = tuple(dataset.files)
            self._class_styles = _read_class_styles(dataset) | dict(source.legend)
            # The pixels that a Bandfold map was trained on, if its tags record them.
            self.training_footprint = TrainingFootprint.from_tags(dataset.tags(), self._native_grid)
            # The part of a sparse classification map that holds data; None means all of it.
            self.extent = None if grid else read_extent(dataset)
        self.grid = grid or self._native_grid
        self._is_classification_map = grid is None
        check_alignable(self._file_name, self._native_grid, self.grid)

    def read_labels(self, runtime: Runtime, extent: Region | None = None) -> Labels:
        """Return the labels, after one pass that finds the classes and the labelled rows.

        On a large grid, the pass is limited to `extent`.
        """
        if not extent or self.grid.window.pixel_count <= MAX_SINGLE_READ_PIXEL_COUNT:
            extent = self.extent
        strips = (extent or self.grid.window).split_into_strips()
        unique_values, values_by_strip = self._scan_unique_values(strips, runtime)
        fill_values = self._find_fill_values(unique_values, runtime)
        log_fill_values(self._file_name, fill_values, runtime)
        is_fill = np.isin(unique_values, fill_values)
        class_indices = np.where(is_fill, UNLABELLED, np.cumsum(~is_fill) - 1)

        def read_window(window: PixelWindow) -> np.ndarray:
            values, is_labelled = self._read_labelled_values(window)
            labels = np.full(window.shape, UNLABELLED, np.int16)
            labels[is_labelled] = class_indices[np.searchsorted(unique_values, values)]
            return labels

        labelled_strips = [
            strip
            for strip, values in zip(strips, values_by_strip, strict=True)
            if len(np.setdiff1d(values, fill_values))
        ]
        class_values = [int(value) for value in np.setdiff1d(unique_values, fill_values)]
        return Labels(
            legend=self._create_legend(class_values),
            window=PixelWindow.from_windows(labelled_strips),
            read_window=read_window,
            file_paths=self._file_paths,
            data_region=extent,
        )

    def _read_labelled_values(self, window: PixelWindow) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) values of the labelled pixels, and their (rows, columns) mask."""
        with open_dataset(self._source, self._driver) as dataset:
            (values,), (is_labelled,) = read_aligned(dataset, self._native_grid, self.grid, window)
        nodata_mask = self._nodata.compute_nodata_mask(values.reshape(-1, 1))
        if nodata_mask is not None:
            is_labelled &= ~nodata_mask.reshape(window.shape)
        if not self._zero_is_class:
            is_labelled &= values != 0
        return values[is_labelled], is_labelled

    def _scan_unique_values(
        self, strips: list[PixelWindow], runtime: Runtime
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the sorted unique values of all `strips` together, and those of each strip."""

        def read_unique_values(strip: PixelWindow) -> np.ndarray:
            values, _ = self._read_labelled_values(strip)
            return np.unique(values)

        unique_values = np.zeros(0)
        values_by_strip = []
        for strip_values in runtime.map(read_unique_values, strips):
            unique_values = np.union1d(unique_values, strip_values)
            values_by_strip.append(strip_values)
            fractional_parts = unique_values % 1
            if fractional_parts.any():
                raise BandfoldError(
                    f"{self._file_name} holds {unique_values[fractional_parts > 0][0]:g}, which is "
                    f"not a whole number; pick a raster of classes. {REGRESSION_HINT}"
                )
            check_class_count(len(unique_values))
        return unique_values, values_by_strip

    def _find_fill_values(self, unique_values: np.ndarray, runtime: Runtime) -> list[float]:
        """Return those of `unique_values` that are undeclared NoData, such as -9999."""
        fill_values = np.intersect1d(unique_values, CERTAIN_FILL_VALUES).tolist()
        if fill_values or self._is_classification_map:
            return fill_values
        return find_dominant_fill(self._source, unique_values, runtime)

    def _create_legend(self, class_values: list[int]) -> Legend:
        classes = []
        has_names = False
        for default in create_numbered_legend(class_values).classes:
            name, colour = self._class_styles.get(default.value, ("", ""))
            name = sanitise_text(name)
            if name in (str(default.value), default.name):
                name = ""
            if name not in ("", UNCLASSIFIED):
                has_names = True
            if not is_hex_colour(colour):
                colour = default.colour
            classes.append(
                LegendClass(value=default.value, name=name or default.name, colour=colour)
            )
        return Legend(classes=tuple(classes), has_names=has_names)


def _read_class_styles(dataset: Any) -> dict[int, tuple[str, str]]:
    """Return the name and the colour of each class value; either is empty if the file lacks it."""
    with suppress(KeyError, TypeError, ValueError):  # the tag is absent or malformed
        entries = json.loads(dataset.tags()[CLASSES_TAG])
        return {int(value): (str(name), str(colour)) for value, name, colour in entries}
    description = read_vrt_description(dataset)  # rasterio has no API for category names
    names = dict(enumerate(category.text or "" for category in description.iter("Category")))
    colours = {
        value: format_hex_colour(int(entry.attrib[channel]) for channel in ("c1", "c2", "c3"))
        for value, entry in enumerate(description.iter("Entry"))
    }
    return {value: (names.get(value, ""), colours.get(value, "")) for value in names | colours}


def open_mask(features: VectorFeatures, grid: Grid, runtime: Runtime, name: str = "MASK") -> Labels:
    """Return the area that `features` cover, as labels with one class.

    The window is empty if they lie outside `grid`. `name` is the parameter that errors name.
    """
    rasterized = RasterizedFeatures(features, [0] * len(features.geometries), grid, runtime)
    if not rasterized.has_polygons:
        raise BandfoldError(f"{name} has no polygon; check the layer, its filter and selection.")
    return Labels(
        legend=create_numbered_legend([1]),
        window=rasterized.window,
        read_window=rasterized.read,
        data_region=rasterized.compute_extent(),
    )
