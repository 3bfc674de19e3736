"""Reading a sample of a scene from evenly distributed windows."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from scipy import ndimage

from ..engine.labels import UNLABELLED, Labels
from ..engine.region import Region
from ..engine.scaling import FillRule, NoDataRanges, SpectrumScaler, detect_undeclared_fill
from ..engine.scene import NoValidPixelError, Scene, WindowData
from ..kernels.interleave import to_pixel_interleaved
from ..methods.sample import Sample
from ..model.window import PixelWindow
from ..runtime.execution import Runtime

_WINDOW_SIDE_PIXELS = 40
_WINDOW_PIXEL_COUNT = _WINDOW_SIDE_PIXELS**2
# A component whose bounds exceed its area by this ratio is sampled in tiles.
_MAX_BOUNDS_AREA_RATIO = 8
_SPARSE_TILE_SIDE_PIXELS = 12 * _WINDOW_SIDE_PIXELS
_R2_INCREMENTS = (0.7548776662466927, 0.5698402909980532)  # of Roberts' low-discrepancy sequence
_R2_POINTS_PER_CELL = 4
_R2_BATCH_SIZE = 4096
_BATCH_VALUE_COUNT = 50_000_000  # pixels × bands that are read in one batch
_SCALING_CHUNK_VALUE_COUNT = 1_000_000
_OVERSAMPLING_FACTOR = 1.2  # compensates for pixels without data
_MAX_FULL_SAMPLE_BAND_COUNT = 500


@dataclass(frozen=True, kw_only=True)
class RawSample:
    """Sampled pixels with data in at least one band, as stored in the file."""

    values: np.ndarray  # (pixels, bands)
    rows: np.ndarray
    columns: np.ndarray
    window_ids: np.ndarray
    is_whole_scene: bool
    is_adjacent_to_black: np.ndarray  # a 4-neighbour of the pixel was dropped as black fill
    black_fill_count: int  # of the pixels that were dropped from the windows
    constant_fill_count: int

    def restrict_to_sample(self, sample: Sample) -> RawSample:
        """Return the pixels that are also in `sample`."""
        is_selected = np.isin(_encode_positions(self), _encode_positions(sample))
        return replace(
            self,
            values=self.values[is_selected],
            rows=self.rows[is_selected],
            columns=self.columns[is_selected],
            window_ids=self.window_ids[is_selected],
            is_adjacent_to_black=self.is_adjacent_to_black[is_selected],
        )

    def to_scaled_sample(
        self, band_columns: np.ndarray, scaler: SpectrumScaler, runtime: Runtime
    ) -> Sample:
        """Return the valid pixels in row-major order, with `band_columns` of `values` scaled."""
        order = np.lexsort((self.columns, self.rows))
        chunks = np.array_split(order, -(-self.values.size // _SCALING_CHUNK_VALUE_COUNT))
        spectra = np.empty((len(order), len(band_columns)), np.float32)
        valid_indices = []
        valid_count = 0

        def scale_chunk(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = to_pixel_interleaved(self.values[chunk], band_columns)
            scaled = scaler(values, self.columns[chunk])
            return scaled.spectra, scaled.valid_mask

        results = runtime.map(scale_chunk, chunks)
        for (chunk_spectra, is_valid), chunk in zip(results, chunks, strict=True):
            spectra[valid_count : valid_count + len(chunk_spectra)] = chunk_spectra
            valid_count += len(chunk_spectra)
            valid_indices.append(chunk[is_valid])
        if not valid_count:
            raise NoValidPixelError(has_mask=False)
        order = np.concatenate(valid_indices)
        return Sample(
            spectra=spectra[:valid_count],
            rows=self.rows[order],
            columns=self.columns[order],
            window_ids=self.window_ids[order],
            is_whole_scene=self.is_whole_scene,
        )


@dataclass(frozen=True, kw_only=True)
class _WindowPart:
    """The pixels with data in the part of a window that lies in one tile."""

    window_id: int
    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    is_adjacent_to_black: np.ndarray
    black_fill_count: int
    constant_fill_count: int


def limit_pixel_count(pixel_count: int, band_count: int) -> int:
    """Return `pixel_count`, reduced in proportion above 500 bands to bound a sample's memory."""
    return pixel_count * _MAX_FULL_SAMPLE_BAND_COUNT // max(band_count, _MAX_FULL_SAMPLE_BAND_COUNT)


def iterate_quasirandom_windows(bounds: PixelWindow, seed: int) -> Iterator[PixelWindow]:
    """Yield windows that tile `bounds`, in an order of which every prefix is evenly distributed."""
    height, width = bounds.shape
    row_count = max(round(height / max(_WINDOW_SIDE_PIXELS, _WINDOW_PIXEL_COUNT / width)), 1)
    column_count = max(round(width / max(_WINDOW_SIDE_PIXELS, _WINDOW_PIXEL_COUNT / height)), 1)
    origin = np.random.default_rng(seed).random(2)
    is_visited = np.zeros(row_count * column_count, bool)

    def iterate_cell_indices() -> Iterator[int]:
        """Yield the cells of Roberts' low-discrepancy sequence, and then those that it missed."""
        point_count = _R2_POINTS_PER_CELL * len(is_visited)
        for start in range(0, point_count, _R2_BATCH_SIZE):
            point_indices = np.arange(start, min(start + _R2_BATCH_SIZE, point_count))
            points = (origin + point_indices[:, None] * _R2_INCREMENTS) % 1
            cells = (points * [row_count, column_count]).astype(int)
            yield from (cells @ [column_count, 1]).tolist()
        yield from np.flatnonzero(~is_visited).tolist()

    for cell_index in iterate_cell_indices():
        if is_visited[cell_index]:
            continue
        is_visited[cell_index] = True
        row, column = divmod(cell_index, column_count)
        window = PixelWindow(
            top=row * height // row_count,
            bottom=(row + 1) * height // row_count,
            left=column * width // column_count,
            right=(column + 1) * width // column_count,
        )
        yield window.translate(bounds.top, bounds.left)


def iterate_region_windows(region: Region, seed: int) -> Iterator[PixelWindow]:
    """Return quasirandom windows over `region`, stratified by the area of its components."""
    strata = []
    for bounds in region.component_bounds:
        component = region.intersect(Region([bounds]))
        if bounds.pixel_count > _MAX_BOUNDS_AREA_RATIO * component.pixel_count:
            strata += component.split_into_tiles(_SPARSE_TILE_SIDE_PIXELS, _SPARSE_TILE_SIDE_PIXELS)
        else:
            strata.append(bounds)

    def iterate_with_sort_keys(
        stratum: PixelWindow, offset: float
    ) -> Iterator[tuple[float, PixelWindow]]:
        for index, window in enumerate(iterate_quasirandom_windows(stratum, seed)):
            yield (index + offset) / max(stratum.pixel_count, _WINDOW_PIXEL_COUNT), window

    offsets = np.random.default_rng(seed).random(len(strata))
    keyed_windows = heapq.merge(*map(iterate_with_sort_keys, strata, offsets))
    return (window for _, window in keyed_windows if region.find_overlapping_indices(window))


def read_sample(
    scene: Scene,
    bands: np.ndarray,
    pixel_count: int,
    seed: int,
    runtime: Runtime,
    is_mask_sparse: bool = False,
) -> RawSample:
    """Read `bands` in quasirandom windows, until these hold more than `pixel_count` valid pixels.

    Set `is_mask_sparse` if the scene's mask excludes most windows and is cheap to read.
    """
    windows = iterate_region_windows(scene.region, seed)
    min_window_count = 0
    if scene.mask and is_mask_sparse:
        windows, min_window_count = _filter_masked_windows(windows, scene.mask, pixel_count)
    parts: list[_WindowPart] = []
    window_count = 0
    valid_count = 0
    while valid_count <= pixel_count:
        batch_size = _estimate_batch_size(pixel_count, valid_count, window_count, len(bands))
        batch_size = max(batch_size, min_window_count - window_count)
        batch = list(islice(windows, batch_size))
        if not batch:
            break
        parts += _read_windows(scene, bands, batch, window_count, runtime)
        window_count += batch_size
        valid_count = sum(len(part.rows) for part in parts)
    if not valid_count:
        raise NoValidPixelError(has_mask=scene.mask is not None)

    # Drop the surplus windows, so that the sample does not depend on the batch sizes.
    window_ids = [part.window_id for part in parts]
    window_sizes = np.bincount(window_ids, weights=[len(part.rows) for part in parts])
    last_window_id = np.searchsorted(np.cumsum(window_sizes), pixel_count, side="right")
    parts = [part for part in parts if part.window_id <= last_window_id]
    rows = np.concatenate([part.rows for part in parts])
    return RawSample(
        values=np.concatenate([part.values for part in parts]),
        rows=rows,
        columns=np.concatenate([part.columns for part in parts]),
        window_ids=np.concatenate([np.full(len(part.rows), part.window_id) for part in parts]),
        is_whole_scene=len(rows) == valid_count and next(windows, None) is None,
        is_adjacent_to_black=np.concatenate([part.is_adjacent_to_black for part in parts]),
        black_fill_count=sum(part.black_fill_count for part in parts),
        constant_fill_count=sum(part.constant_fill_count for part in parts),
    )


def _encode_positions(sample: RawSample | Sample) -> np.ndarray:
    return sample.rows.astype(np.int64) * 2**32 + sample.columns


def _estimate_batch_size(
    target_count: int, valid_count: int, window_count: int, band_count: int
) -> int:
    """Return how many windows to read next, after `window_count` gave `valid_count` pixels."""
    if window_count:
        missing_count = _OVERSAMPLING_FACTOR * (target_count - valid_count)
        estimate = missing_count * window_count / max(valid_count, _WINDOW_PIXEL_COUNT)
    else:
        estimate = target_count / _WINDOW_PIXEL_COUNT
    memory_limit = _BATCH_VALUE_COUNT // (_WINDOW_PIXEL_COUNT * band_count + 1)
    return min(int(estimate) + 2, max(3 * window_count, memory_limit))


def _filter_masked_windows(
    windows: Iterator[PixelWindow], mask: Labels, pixel_count: int
) -> tuple[Iterator[PixelWindow], int]:
    """Return the `windows` that overlap `mask`, and how many of them supply `pixel_count` pixels.

    That many are read in one batch, since each batch may decompress the whole file.
    """

    def iterate_unmasked_counts() -> Iterator[tuple[PixelWindow, int]]:
        for window in windows:
            unmasked_count = int(np.sum(mask.read_window(window) != UNLABELLED))
            if unmasked_count:
                yield window, unmasked_count

    counted_windows = iterate_unmasked_counts()
    first_batch = []
    total_count = 0
    for window, unmasked_count in counted_windows:
        first_batch.append(window)
        total_count += unmasked_count
        if total_count > _OVERSAMPLING_FACTOR * pixel_count:
            break
    remaining_windows = (window for window, _ in counted_windows)
    return chain(first_batch, remaining_windows), len(first_batch)


def _read_windows(
    scene: Scene,
    bands: np.ndarray,
    windows: Sequence[PixelWindow],
    first_window_id: int,
    runtime: Runtime,
) -> list[_WindowPart]:
    """Read `windows`, numbered from `first_window_id`, with one task for each tile."""
    tile_height, tile_width = scene.compute_read_cell_shape()
    nodata_ranges = scene.nodata_ranges.select_bands(bands)
    requests_by_tile = defaultdict(list)
    for window_id, window in enumerate(windows, first_window_id):
        for subwindow in window.split_into_tiles(tile_height, tile_width):
            tile_key = (subwindow.top // tile_height, subwindow.left // tile_width)
            requests_by_tile[tile_key].append((window_id, subwindow))

    def read_tile(requests: list[tuple[int, PixelWindow]]) -> list[_WindowPart]:
        parts = []
        with scene.open_reader(bands) as reader:
            contents = reader.read_windows([window for _, window in requests])
            for (window_id, window), data in zip(requests, contents, strict=True):
                parts.append(
                    _extract_valid_pixels(window_id, window, data, nodata_ranges, scene.fill_rule)
                )
        return parts

    return list(chain.from_iterable(runtime.map(read_tile, list(requests_by_tile.values()))))


def _extract_valid_pixels(
    window_id: int,
    window: PixelWindow,
    data: WindowData,
    nodata_ranges: NoDataRanges,
    fill_rule: FillRule,
) -> _WindowPart:
    values, is_valid = data
    nodata_mask = nodata_ranges.compute_nodata_mask(values)
    if nodata_mask is not None:
        is_valid &= ~nodata_mask.all(axis=1)
    is_fill = is_valid & detect_undeclared_fill(values, nodata_mask, fill_rule)
    is_black = is_fill.copy()
    is_black[is_fill] = (values[is_fill] == 0).any(axis=1)
    is_near_black = is_black
    if is_black.any():
        is_near_black = ndimage.binary_dilation(is_black.reshape(window.shape)).ravel()
    is_valid &= ~is_fill
    rows, columns = np.nonzero(is_valid.reshape(window.shape))
    return _WindowPart(
        window_id=window_id,
        values=values[is_valid],
        rows=rows + window.top,
        columns=columns + window.left,
        is_adjacent_to_black=is_near_black[is_valid],
        black_fill_count=int(is_black.sum()),
        constant_fill_count=int(is_fill.sum() - is_black.sum()),
    )
