"""Reading the measured values of a regression, from vector features or from a raster."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...engine.grid import Grid
from ...engine.label_status import LabelStatus, format_exclusion_messages, format_id_list
from ...engine.labels import UNLABELLED, create_no_overlap_error
from ...engine.scene import Scene
from ...io.number_parsing import has_decimal_commas, parse_number
from ...io.rasters.alignment import open_ancillary_raster
from ...io.rasters.undeclared_fill import (
    CERTAIN_FILL_VALUES,
    find_value_raster_fill,
    log_fill_values,
)
from ...io.vectors.point_tables import find_coordinate_columns
from ...io.vectors.rasterization import RasterizedFeatures
from ...methods.sample import compute_random_keys
from ...model.legend import normalise_class_name, sanitise_text
from ...model.window import PixelWindow
from ...parameters.inputs import RasterSource, VectorFeatures
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.logger import Logger
from .training import MAX_PLOT_COUNT, NO_FEATURE_ID, Measurements

_MAX_TOTAL_PIXEL_COUNT = 40_000  # read from all plots of a layer
_MAX_PLOT_PIXEL_COUNT = 400  # read from one plot
_MIN_FILL_MAGNITUDE = 1e30
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"-?[1-9]\d{0,2},\d{3}")  # 1,234 may be 1234 or 1.234
_DEFAULT_FIELD_NAME = "value"
_ID_FIELD_NAMES = ("fid", "id")
_MAX_VALIDITY_BAND_COUNT = 10  # scene bands that are read to find the valid pixels
_MAX_CONSTANT_FRACTION = 0.75  # a value that fills more of a raster may be undeclared NoData
# A table of candidate pixels has the columns random key, value, row and column.
_CANDIDATE_KEY = 0
_CANDIDATE_VALUE = 1
_CANDIDATE_POSITION = slice(2, 4)
_CANDIDATE_COLUMN_COUNT = 4


def read_plots(
    features: VectorFeatures, requested_field: str, grid: Grid, runtime: Runtime
) -> Measurements:
    """Return a plot on `grid` for each of `features`, and for each point of a multipoint.

    The values are those of `requested_field`. If that is empty, they are those of the field called
    "value", or of the only numeric field.
    """
    field_name = _resolve_value_field(features, requested_field)
    values = _parse_field_values(features, field_name)
    if not np.isfinite(values).any():
        raise BandfoldError(
            f"The field '{field_name}' has no values; check VALUE_FIELD, and the layer's filter "
            "and selection."
        )
    labels = np.where(np.isnan(values), UNLABELLED, 0).tolist()  # all plots are of one class
    rasterized = RasterizedFeatures(features, labels, grid, runtime)
    max_plot_count = min(len(values), MAX_PLOT_COUNT)
    max_pixel_count = min(_MAX_TOTAL_PIXEL_COUNT // max_plot_count, _MAX_PLOT_PIXEL_COUNT)
    positions_by_item = rasterized.sample_item_pixels(max_pixel_count, runtime)
    item_indices = sorted(positions_by_item)
    _warn_of_excluded_plots(rasterized, item_indices, runtime.logger)

    plot_positions = [positions_by_item[index] for index in item_indices]
    pixel_counts = [len(positions) for positions in plot_positions]
    return Measurements(
        name=field_name,
        values=values[rasterized.feature_indices][item_indices],
        feature_ids=rasterized.ids[item_indices],
        plot_indices=np.repeat(np.arange(len(item_indices)), pixel_counts),
        positions=np.vstack([np.empty((0, 2), int), *plot_positions]),
    )


def read_value_raster(
    source: RasterSource, scene: Scene, seed: int, runtime: Runtime
) -> tuple[Measurements, list[str]]:
    """Return random pixels of `source` as plots on the grid of `scene`, and the paths of its files.

    `source` has one band, and may be on any grid. Unlike in a label raster, 0 is a valid value.
    """
    raster, paths = open_ancillary_raster(source, scene.grid)
    if raster.band_count != 1:
        raise BandfoldError(
            f"{raster.name} has {raster.band_count} bands; a raster of values has one."
        )
    fill_values = find_value_raster_fill(source, runtime)
    log_fill_values(raster.name, fill_values, runtime)
    raster, _ = open_ancillary_raster(source, scene.grid, [*CERTAIN_FILL_VALUES, *fill_values])
    good_bands = np.flatnonzero(scene.spectral_band_mask & ~scene.bad_band_mask)
    validity_bands = good_bands[:: len(good_bands) // _MAX_VALIDITY_BAND_COUNT + 1]

    def sample_tile(window: PixelWindow) -> np.ndarray:
        """Return the table of the candidates in `window`."""
        tile_values = raster.read_window(window)[:, 0]
        is_valid = np.isfinite(tile_values)
        if is_valid.any() and len(validity_bands):
            with scene.open_reader(validity_bands) as reader:
                stored_values, valid_mask = reader.read_window(window)
            is_valid &= valid_mask & scene.compute_valid_mask(validity_bands, stored_values)
        positions = np.argwhere(is_valid.reshape(window.shape)) + [window.top, window.left]
        keys = compute_random_keys(positions, seed)
        return _select_smallest_keys(np.column_stack([keys, tile_values[is_valid], positions]))

    windows = scene.region.split_into_tiles(*scene.compute_tile_shape())
    candidates = np.empty((0, _CANDIDATE_COLUMN_COUNT))
    for tile_candidates in runtime.map(sample_tile, windows):
        candidates = _select_smallest_keys(np.vstack([candidates, tile_candidates]))

    values = candidates[:, _CANDIDATE_VALUE]
    plot_count = len(candidates)
    if plot_count > 1 and np.mean(values == np.median(values)) > _MAX_CONSTANT_FRACTION:
        runtime.logger.warn(
            f"Most of {raster.name} is {np.median(values):g}, which counts as a measured value. If "
            "it means 'not measured', make it the raster's NoData value, or NaN."
        )
    measurements = Measurements(
        name=Path(raster.name).stem,
        values=values,
        feature_ids=np.full(plot_count, NO_FEATURE_ID),
        plot_indices=np.arange(plot_count),
        positions=candidates[:, _CANDIDATE_POSITION].astype(int),
    )
    return measurements, paths


def concatenate_measurements(
    measurement_sets: Sequence[Measurements], seed: int, logger: Logger
) -> Measurements:
    """Return all plots of `measurement_sets`, or a random subset of `MAX_PLOT_COUNT` plots.

    The result has the name of the first set.
    """
    plot_count = 0
    offset_plot_indices = []
    for measurements in measurement_sets:
        offset_plot_indices.append(measurements.plot_indices + plot_count)
        plot_count += len(measurements.values)
    if not plot_count:
        raise create_no_overlap_error("training")
    if plot_count > MAX_PLOT_COUNT:
        logger.info(f"Of {plot_count:,} plots, {MAX_PLOT_COUNT:,} are drawn at random.")

    plot_indices = np.concatenate(offset_plot_indices)
    values = np.concatenate([measurements.values for measurements in measurement_sets])
    feature_ids = np.concatenate([measurements.feature_ids for measurements in measurement_sets])
    positions = np.vstack([measurements.positions for measurements in measurement_sets])
    selected_plots = np.sort(np.random.default_rng(seed).permutation(plot_count)[:MAX_PLOT_COUNT])
    is_pixel_selected = np.isin(plot_indices, selected_plots)
    return Measurements(
        name=measurement_sets[0].name,
        values=values[selected_plots],
        feature_ids=feature_ids[selected_plots],
        plot_indices=np.searchsorted(selected_plots, plot_indices[is_pixel_selected]),
        positions=positions[is_pixel_selected],
    )


def _select_smallest_keys(candidates: np.ndarray) -> np.ndarray:
    return candidates[np.argsort(candidates[:, _CANDIDATE_KEY])[:MAX_PLOT_COUNT]]


def _parse_field_values(features: VectorFeatures, field_name: str) -> np.ndarray:
    """Return the (features,) numbers in `field_name`, with NaN for empty cells and fill values."""
    cells = [sanitise_text(value) for value in features.attributes[field_name]]
    has_decimal_comma = has_decimal_commas(cells)
    is_ambiguous = any(cells) and all(
        _AMBIGUOUS_COMMA_PATTERN.fullmatch(cell) for cell in cells if cell
    )
    if is_ambiguous and not has_decimal_comma:
        raise BandfoldError(
            f"In the field '{field_name}', the comma of '{max(cells)}' may mark decimals or "
            "thousands; write the numbers with a decimal point."
        )
    values = []
    for index, cell in enumerate(cells):
        value = parse_number(cell, has_decimal_comma)
        if value is None:
            feature_id = features.feature_ids[index] if features.feature_ids else index
            raise BandfoldError(
                f"The field '{field_name}' holds '{cell}' (feature id {feature_id}), which is not "
                "a number; correct or empty it, or choose another VALUE_FIELD."
            )
        is_measured = abs(value) < _MIN_FILL_MAGNITUDE and value not in CERTAIN_FILL_VALUES
        values.append(value if is_measured else np.nan)
    return np.array(values, float)


def _resolve_value_field(features: VectorFeatures, requested_field: str) -> str:
    field_names = list(features.attributes)
    normalised_name = normalise_class_name(requested_field) or _DEFAULT_FIELD_NAME
    matching_names = [name for name in field_names if normalise_class_name(name) == normalised_name]
    if requested_field in matching_names:
        return requested_field
    if matching_names:
        return matching_names[0]

    numeric_names = [name for name in field_names if _is_measurement_field(features, name)]
    if not requested_field and len(numeric_names) == 1:
        return numeric_names[0]
    if requested_field:
        layer_name = Path(features.path).name or "The layer"
        problem = f"{layer_name} has no field '{requested_field}'"
    else:
        problem = "No field of values was chosen"
    choices = ", ".join(numeric_names or field_names) or "it has no fields"
    raise BandfoldError(f"{problem}; set VALUE_FIELD to one of: {choices}.")


def _is_measurement_field(features: VectorFeatures, field_name: str) -> bool:
    """Return whether `field_name` holds numbers that are neither ids nor coordinates."""
    if normalise_class_name(field_name) in _ID_FIELD_NAMES:
        return False
    try:
        if field_name in find_coordinate_columns(list(features.attributes)):
            return False
        return bool(np.isfinite(_parse_field_values(features, field_name)).any())
    except BandfoldError:
        return False


def _warn_of_excluded_plots(
    rasterized: RasterizedFeatures, used_item_indices: list[int], logger: Logger
) -> None:
    statuses = rasterized.get_initial_statuses()
    is_empty = statuses == LabelStatus.NO_CLASS
    empty_ids = rasterized.ids[is_empty]
    if len(empty_ids):
        logger.warn(
            "Plots left out because their value is empty, or fill such as -9999: "
            f"{len(empty_ids):,} of {len(statuses):,} (feature ids {format_id_list(empty_ids)})."
        )
    statuses[is_empty] = LabelStatus.USED  # so that they are not reported a second time
    statuses[used_item_indices] = LabelStatus.USED
    for message in format_exclusion_messages(rasterized, statuses, "training"):
        logger.warn(message)
