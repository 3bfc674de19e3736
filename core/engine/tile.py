"""The computation of one tile. A task is self-contained, so a thread or Dask worker can run it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..model.graph import ANCILLARY, POSITION, SPECTRA, Node, evaluate_plan, find_plan_inputs
from ..model.window import PixelWindow
from ..runtime.errors import Cancelled
from .scaling import SpectrumScaler
from .scene import Scene

VALID_MASK_KEY = "valid"  # in place of a node name, it refers to the validity mask
UNMASKED_STATUS = "unmasked"  # a key of `Tile.pixel_counts`, beside the statuses in scaling.py
FEATURE_BYTES = 4  # node values are float32

# A chunk of pixels passes through the whole plan at once, so that it stays in the CPU cache.
_CHUNK_VALUE_COUNT = 1_000_000
_MIN_CHUNK_PIXELS = 256
_MAX_STRIP_VALUE_COUNT = 4_000_000

NodeValues = dict[str, np.ndarray]
# For each chunk: the ascending indices of its valid pixels among the request's, and their inputs.
ChunkIterator = Iterator[tuple[np.ndarray, NodeValues]]


@dataclass(frozen=True, kw_only=True)
class Tile:
    """The node values that were computed for a `TileRequest`."""

    window: PixelWindow
    valid_mask: np.ndarray  # (rows, columns), or (n,) if the request has positions
    node_values: dict[str, np.ndarray]  # (*valid_mask.shape, features), NaN where invalid
    pixel_counts: Counter[str]  # by status: unmasked, NoData, fill or imputed

    def get_array(self, name: str) -> np.ndarray:
        """Return the values of node `name`, or the validity mask for `VALID_MASK_KEY`."""
        return self.valid_mask if name == VALID_MASK_KEY else self.node_values[name]


@dataclass(frozen=True, kw_only=True)
class TileRequest:
    """A window to compute, with the cached node values that it needs."""

    window: PixelWindow
    positions: np.ndarray | None = None  # (n, 2) rows and columns, to compute only these pixels
    padded_window: PixelWindow | None = None  # `window` with its halo
    cached_tiles: Sequence[Tile] = ()  # they cover every valid pixel of `padded_window`
    # If set, only its pixels add to `Tile.pixel_counts`; another request counts those of a halo.
    statistics_window: PixelWindow | None = None


def _to_slice_if_contiguous(indices: np.ndarray) -> slice | np.ndarray:
    """Return the ascending `indices` as a slice if possible, so that indexing makes no copy."""
    if indices[-1] - indices[0] < len(indices):
        return slice(indices[0], indices[-1] + 1)
    return indices


def _assemble_window(tiles: Sequence[Tile], name: str, window: PixelWindow) -> np.ndarray:
    """Return `window` of the array `name` of `tiles`, with zeros where there is no tile."""
    first_tile = tiles[0]
    first_array = first_tile.get_array(name)
    if len(tiles) == 1 and first_tile.window.intersect(window) == window:
        return first_array[window.to_slices(first_tile.window)]
    result = np.zeros((*window.shape, *first_array.shape[2:]), first_array.dtype)
    for tile in tiles:
        overlap = tile.window.intersect(window)
        if overlap.pixel_count:
            result[overlap.to_slices(window)] = tile.get_array(name)[overlap.to_slices(tile.window)]
    return result


def _compute_statistics_mask(request: TileRequest, flat_indices: np.ndarray) -> np.ndarray:
    """Return which of the pixels at `flat_indices` lie in the request's statistics window."""
    window = request.window
    mask = np.zeros(window.shape, bool)
    overlap = window.intersect(request.statistics_window or window)
    if overlap.pixel_count:
        mask[overlap.to_slices(window)] = True
    return mask.ravel()[flat_indices]


def _read_ancillary_bands(scene: Scene, window: PixelWindow) -> np.ndarray:
    return np.hstack([raster.read_window(window) for raster in scene.ancillary_rasters])


@dataclass(frozen=True)
class TileTask:
    """A function from a `TileRequest` to its `Tile`. It reads the scene or cached node values."""

    plan: Sequence[Node]
    output_feature_counts: dict[str, int]  # by the name of each node to return
    input_count: int  # the total number of features that the plan reads per pixel
    max_feature_count: int  # over the plan's inputs and nodes
    cancel_flag: np.ndarray
    scene: Scene | None  # None if all inputs are cached
    band_indices: np.ndarray
    scaler: SpectrumScaler

    @property
    def halo(self) -> int:
        """The margin around a request's window that the plan reads, in pixels."""
        return max((node.step.halo for node in self.plan), default=0)

    @property
    def _chunk_pixel_count(self) -> int:
        return max(_CHUNK_VALUE_COUNT // self.max_feature_count, _MIN_CHUNK_PIXELS)

    def __call__(self, request: TileRequest) -> Tile:
        window = request.window
        output_shape: tuple[int, ...]
        if request.positions is None:
            output_shape = window.shape
            flat_indices = np.arange(window.pixel_count)
        else:
            output_shape = (len(request.positions),)
            flat_indices = (request.positions - [window.top, window.left]) @ [window.shape[1], 1]

        pixel_counts = Counter[str]()
        if self.scene is None:
            chunks = self._iterate_cached_chunks(request, flat_indices)
        else:
            chunks = self._iterate_scene_chunks(self.scene, request, flat_indices, pixel_counts)
        outputs, valid_mask = self._evaluate_chunks(chunks, window, flat_indices)
        node_values = {name: values.reshape(*output_shape, -1) for name, values in outputs.items()}
        return Tile(
            window=window,
            valid_mask=valid_mask.reshape(output_shape),
            node_values=node_values,
            pixel_counts=pixel_counts,
        )

    def _evaluate_chunks(
        self, chunks: ChunkIterator, window: PixelWindow, flat_indices: np.ndarray
    ) -> tuple[NodeValues, np.ndarray]:
        """Return the outputs and the validity mask of the pixels at `flat_indices` of `window`."""
        outputs = {
            name: np.empty((len(flat_indices), feature_count), np.float32)
            for name, feature_count in self.output_feature_counts.items()
        }
        valid_mask = np.zeros(len(flat_indices), bool)
        # The chunks already contain the values of the nodes with a halo.
        pixelwise_plan = [node for node in self.plan if not node.step.halo]
        uses_position = any(POSITION in node.input_names for node in pixelwise_plan)
        for chunk_indices, chunk_values in chunks:
            if self.cancel_flag[0]:
                raise Cancelled
            if not len(chunk_indices):
                continue
            if uses_position:
                offsets = np.column_stack(np.divmod(flat_indices[chunk_indices], window.shape[1]))
                chunk_values[POSITION] = (offsets + [window.top, window.left]).astype(np.float32)
            evaluate_plan(pixelwise_plan, chunk_values)
            selection = _to_slice_if_contiguous(chunk_indices)
            valid_mask[selection] = True
            for name, output in outputs.items():
                output[selection] = chunk_values[name]
        for output in outputs.values():
            output[~valid_mask] = np.nan
        return outputs, valid_mask

    def _split_into_chunks(self, mask: np.ndarray) -> list[np.ndarray]:
        indices = np.flatnonzero(mask)
        size = self._chunk_pixel_count
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def _iterate_scene_chunks(
        self,
        scene: Scene,
        request: TileRequest,
        flat_indices: np.ndarray,
        pixel_counts: Counter[str],
    ) -> ChunkIterator:
        """Yield chunks of scaled spectra and ancillary bands, and update `pixel_counts`."""
        window = request.window
        with scene.open_reader(self.band_indices) as reader:
            if request.positions is None:
                stored_values, is_unmasked = reader.read_window(window)
            else:
                stored_values, is_unmasked = reader.read_points(request.positions)
        ancillary_values = None
        input_names = find_plan_inputs(self.plan, self.output_feature_counts)
        if ANCILLARY in input_names and is_unmasked.any():
            ancillary_values = _read_ancillary_bands(scene, window)[flat_indices]
        is_counted = _compute_statistics_mask(request, flat_indices)
        pixel_counts[UNMASKED_STATUS] += int(np.count_nonzero(is_counted & is_unmasked))

        for chunk_indices in self._split_into_chunks(is_unmasked):
            columns = window.left + flat_indices[chunk_indices] % window.shape[1]
            scaled = self.scaler(stored_values[_to_slice_if_contiguous(chunk_indices)], columns)
            for status, has_status in scaled.status_masks.items():
                pixel_counts[status] += int(
                    np.count_nonzero(has_status & is_counted[chunk_indices])
                )
            valid_indices = chunk_indices[scaled.valid_mask]
            chunk_values = {SPECTRA: scaled.spectra}
            if ancillary_values is not None:
                chunk_values[ANCILLARY] = ancillary_values[valid_indices]
            yield valid_indices, chunk_values

    def _iterate_cached_chunks(
        self, request: TileRequest, flat_indices: np.ndarray
    ) -> ChunkIterator:
        """Yield chunks of the cached nodes and of the nodes with a halo, strip by strip."""
        window = request.window
        padded_window = request.padded_window or window
        tiles = request.cached_tiles
        if not tiles:
            return
        padded_valid_mask = _assemble_window(tiles, VALID_MASK_KEY, padded_window)
        output_slices = window.to_slices(padded_window)
        is_valid = padded_valid_mask[output_slices].ravel()[flat_indices]
        if not is_valid.any():
            return

        height, width = window.shape
        strip_height = self._compute_strip_height(window, len(flat_indices))
        halo_strips = {}
        for node in self.plan:
            if node.step.halo:
                halo_strips[node.name] = node.step.transform_strips(
                    _assemble_window(tiles, node.input_names[0], padded_window),
                    padded_valid_mask,
                    output_slices,
                    strip_height,
                )
        cached_names = self._find_pixelwise_inputs() & set(tiles[0].node_values)

        for first_row in range(0, height, strip_height):
            top = window.top + first_row
            strip = window._replace(top=top, bottom=min(top + strip_height, window.bottom))
            strip_tiles = [tile for tile in tiles if tile.window.intersect(strip).pixel_count]
            images = {name: next(strips) for name, strips in halo_strips.items()}
            for name in cached_names:
                images[name] = _assemble_window(strip_tiles or tiles, name, strip)
            strip_values = {
                name: image.reshape(strip.pixel_count, -1) for name, image in images.items()
            }
            strip_offset = first_row * width
            flat_range = [strip_offset, strip_offset + strip_height * width]
            start, stop = np.searchsorted(flat_indices, flat_range)
            for relative_indices in self._split_into_chunks(is_valid[start:stop]):
                chunk_indices = start + relative_indices
                selection = _to_slice_if_contiguous(flat_indices[chunk_indices] - strip_offset)
                yield (
                    chunk_indices,
                    {name: values[selection] for name, values in strip_values.items()},
                )

    def _compute_strip_height(self, window: PixelWindow, requested_pixel_count: int) -> int:
        """Return the row count that holds about one chunk of requested pixels, within a limit."""
        width = window.shape[1]
        chunk_rows = self._chunk_pixel_count * window.pixel_count // (requested_pixel_count * width)
        max_rows = _MAX_STRIP_VALUE_COUNT // (self.max_feature_count * width)
        return max(min(chunk_rows, max_rows), 1)

    def _find_pixelwise_inputs(self) -> set[str]:
        """Return the names that are outputs of the task, or inputs of a node without a halo."""
        names = set(self.output_feature_counts)
        for node in self.plan:
            if not node.step.halo:
                names.update(node.input_names)
        return names
