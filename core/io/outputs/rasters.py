"""Writing tiled, compressed GeoTIFFs and their overviews from windows of any shape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.enums import Resampling
from rasterio.io import DatasetReader

from ...engine.grid import Grid
from ...engine.io_errors import GDAL_ERRORS, translate_write_errors
from ...engine.region import Region
from ...model.window import PixelWindow
from ...parameters.choices import Codec
from ...runtime.version import VERSION
from ..rasters.files import get_block_end_offset
from .staging import StagedOutputs

_MAX_BLOCK_SIDE_PIXELS = 256
_MIN_BLOCK_SIDE_PIXELS = 16  # TIFF requires a multiple of it
_MAX_PENDING_BYTES = 64_000_000  # of one row of incomplete blocks
_MAX_SIDE_WITHOUT_OVERVIEWS_PIXELS = 512
_OVERVIEW_FILE_FACTOR = 4  # the decimation from each file to the next
_MAX_INTERNAL_OVERVIEW_COUNT = 19
_MIN_SPARSE_PIXELS = 4_000_000
_MIN_SPARSE_RATIO = 8  # of the raster's pixel count to that of the region with data
# The fastest settings: noisy floats hardly shrink at higher levels, or with a predictor.
_CODEC_OPTIONS: dict[Codec, dict[str, Any]] = {
    Codec.DEFLATE: {"compress": "deflate", "zlevel": 1},
    Codec.ZSTANDARD: {"compress": "zstd", "zstd_level": 1},
    Codec.NONE: {},
}


@dataclass(frozen=True, kw_only=True)
class RasterSpec:
    """The data type, metadata and compression of a new raster."""

    dtype: str
    nodata: float
    band_names: Sequence[str]
    tags: Mapping[str, str] = field(default_factory=dict)
    colour_table: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # RGBA by value
    codec: Codec = Codec.DEFLATE
    thread_count: int = 1  # for compression, so that the writing thread is not the bottleneck
    band_tags: Sequence[Mapping[str, str]] = ()


@dataclass(kw_only=True)
class _PendingBlock:
    values: np.ndarray  # (bands, rows, columns)
    missing_pixel_count: int


def _is_sparse(extent: PixelWindow, region: Region) -> bool:
    """Return whether to omit empty blocks. Not all programs read such files, so few are."""
    return extent.pixel_count > max(_MIN_SPARSE_PIXELS, _MIN_SPARSE_RATIO * region.pixel_count)


def _round_up_block_side(pixel_count: int) -> int:
    return math.ceil(pixel_count / _MIN_BLOCK_SIDE_PIXELS) * _MIN_BLOCK_SIDE_PIXELS


def _select_block_shape(grid: Grid, spec: RasterSpec, region: Region) -> tuple[int, int]:
    """Return the largest rows and columns for which a row of blocks fits `_MAX_PENDING_BYTES`."""
    if _is_sparse(grid.window, region):
        pixels_per_row = region.pixel_count // max(region.bounding_window.shape[0], 1)
    else:
        pixels_per_row = grid.width
    row_bytes = pixels_per_row * len(spec.band_names) * np.dtype(spec.dtype).itemsize
    row_count = _MAX_BLOCK_SIDE_PIXELS
    while row_count > _MIN_BLOCK_SIDE_PIXELS and row_count * row_bytes > _MAX_PENDING_BYTES:
        row_count //= 2
    return (
        min(row_count, _round_up_block_side(grid.height)),
        min(_MAX_BLOCK_SIDE_PIXELS, _round_up_block_side(grid.width)),
    )


class _BlockWriter:
    """One GeoTIFF. GDAL receives whole blocks only, so each is compressed and written once."""

    def __init__(self, path: Path, grid: Grid, spec: RasterSpec, region: Region) -> None:
        self._path = path
        self._extent = grid.window
        self._spec = spec
        self._region = region
        self._is_sparse = _is_sparse(grid.window, region)
        self._block_height, self._block_width = _select_block_shape(grid, spec, region)
        self._pending_blocks: dict[PixelWindow, _PendingBlock] = {}
        self._written_blocks: list[PixelWindow] = []
        with translate_write_errors(path), rasterio.Env(GDAL_PAM_ENABLED="NO"):
            self.dataset = rasterio.open(
                path,
                "w",
                driver="GTiff",
                count=len(spec.band_names),
                dtype=spec.dtype,
                nodata=spec.nodata,
                tiled=True,
                blockysize=self._block_height,
                blockxsize=self._block_width,
                # Pixel interleaving needs one table of block offsets, not one for each band.
                interleave="pixel" if self._is_sparse else "band",
                bigtiff="if_safer",
                sparse_ok=self._is_sparse,
                num_threads=spec.thread_count,
                **_CODEC_OPTIONS[spec.codec],
                **grid.to_profile(),
            )
        self.dataset.descriptions = tuple(spec.band_names)
        self.dataset.update_tags(**spec.tags)
        for band_number, tags in enumerate(spec.band_tags, start=1):
            self.dataset.update_tags(band_number, **tags)
        if spec.colour_table:
            self.dataset.write_colormap(1, spec.colour_table)

    def write(self, window: PixelWindow, values: np.ndarray) -> None:
        for part in window.split_into_tiles(self._block_height, self._block_width):
            pixel_count = self._region.count_pixels_in(part)
            if not pixel_count:
                continue
            block = self._find_enclosing_block(part)
            if block not in self._pending_blocks:
                shape = (values.shape[2], *block.shape)
                self._pending_blocks[block] = _PendingBlock(
                    values=np.full(shape, self._spec.nodata, self._spec.dtype),
                    missing_pixel_count=self._region.count_pixels_in(block),
                )
            pending = self._pending_blocks[block]
            rows, columns = part.to_slices(block)
            pending.values[:, rows, columns] = values[part.to_slices(window)].transpose(2, 0, 1)
            pending.missing_pixel_count -= pixel_count
            if pending.missing_pixel_count <= 0:
                del self._pending_blocks[block]
                self._write_block(block, pending.values)

    def _find_enclosing_block(self, part: PixelWindow) -> PixelWindow:
        top = part.top - part.top % self._block_height
        left = part.left - part.left % self._block_width
        block = PixelWindow(
            top=top, bottom=top + self._block_height, left=left, right=left + self._block_width
        )
        return block.intersect(self._extent)

    def _write_block(self, block: PixelWindow, values: np.ndarray) -> None:
        if self._is_sparse and ((values == self._spec.nodata) | np.isnan(values)).all():
            return
        self._written_blocks.append(block)
        with translate_write_errors(self._path):
            self.dataset.write(values, window=block.rasterio_ranges)

    def finalize(self, overview_factors: Sequence[int] = ()) -> None:
        with translate_write_errors(self._path):
            if overview_factors:
                self.dataset.build_overviews(overview_factors, Resampling.nearest)
            self.dataset.close()
            # GDAL reports no error if the disk fills up while it closes a file.
            self._check_complete()
            for level in range(len(overview_factors)):
                self._check_complete(overview_level=level)

    def _check_complete(self, **open_options: int) -> None:
        file_bytes = self._path.stat().st_size
        with rasterio.open(self._path, **open_options) as dataset:
            end_offsets = self._read_block_end_offsets(dataset)
        if self._pending_blocks or not all(0 < offset <= file_bytes for offset in end_offsets):
            raise OSError("the file is incomplete")

    def _read_block_end_offsets(self, dataset: DatasetReader) -> list[int]:
        """Return the byte offset at which each required block of each band ends."""
        if self._is_sparse:
            block_indices = [
                (block.top // self._block_height, block.left // self._block_width)
                for block in self._written_blocks
            ]
        else:
            block_indices = [block_index for block_index, _ in dataset.block_windows(1)]
        return [
            get_block_end_offset(dataset, band_number, block_row, block_column)
            for band_number in dataset.indexes
            for block_row, block_column in block_indices
        ]


def count_overview_files(grid: Grid, region: Region) -> int:
    """Return the number of overview files: `.ovr`, and for a sparse raster `.ovr.ovr` and so on.

    GDAL reads a file's whole extent to add levels to it, so the last file must not be sparse.
    """
    file_count = 1 if max(grid.height, grid.width) > _MAX_SIDE_WITHOUT_OVERVIEWS_PIXELS else 0
    extent = grid.window
    while True:
        extent, _ = extent.decimate(_OVERVIEW_FILE_FACTOR)
        region = region.decimate(_OVERVIEW_FILE_FACTOR)
        if not _is_sparse(extent, region):
            return file_count
        file_count += 1


class RasterWriter:
    """A writer of a GeoTIFF that decimates each window into the overview files as well.

    Building overviews afterwards would read everything again, in a call that cannot be cancelled.
    """

    def __init__(
        self,
        path: Path,
        overview_paths: Sequence[Path],
        grid: Grid,
        spec: RasterSpec,
        region: Region,
    ) -> None:
        """Create the files. The written windows must cover `region`; the rest is NoData."""
        self._levels = [_BlockWriter(path, grid, spec, region)]
        overview_spec = replace(spec, tags={}, colour_table={}, band_tags=())
        for overview_path in overview_paths:
            extent, _ = grid.window.decimate(_OVERVIEW_FILE_FACTOR)
            height, width = extent.shape
            grid = Grid(height=height, width=width, transform=Affine.identity(), crs=None)
            region = region.decimate(_OVERVIEW_FILE_FACTOR)
            self._levels.append(_BlockWriter(overview_path, grid, overview_spec, region))

    def write(self, window: PixelWindow, values: np.ndarray) -> None:
        """Write the (rows, columns, bands) `values` of `window`."""
        for level in self._levels:
            if window.pixel_count:
                level.write(window, values)
            window, decimation_slices = window.decimate(_OVERVIEW_FILE_FACTOR)
            values = values[decimation_slices]

    def finalize(self) -> None:
        """Add the coarser levels to the last overview file, close all files and verify them."""
        *finer_levels, coarsest_level = self._levels
        for level in finer_levels:
            level.finalize()
        overview_factors = []
        if finer_levels:
            longest_side = max(coarsest_level.dataset.shape)
            for exponent in range(1, _MAX_INTERNAL_OVERVIEW_COUNT + 1):
                if longest_side // 2**exponent >= _MAX_BLOCK_SIDE_PIXELS:
                    overview_factors.append(2**exponent)
        coarsest_level.finalize(overview_factors)

    def abort(self) -> None:
        """Close the files, complete or not, and ignore GDAL's errors."""
        for level in self._levels:
            with suppress(*GDAL_ERRORS):
                level.dataset.close()


def open_raster_writer(
    outputs: StagedOutputs,
    name: str,
    grid: Grid,
    spec: RasterSpec,
    region: Region,
    exit_stack: ExitStack,
) -> RasterWriter:
    """Return a writer of the staged output `name`. `exit_stack` closes it if it is still open."""
    levels = range(1, count_overview_files(grid, region) + 1)
    overview_paths = [outputs.get_staged_sidecar_path(name, ".ovr" * level) for level in levels]
    spec = replace(spec, tags={"BANDFOLD_VERSION": VERSION, **spec.tags})
    writer = RasterWriter(outputs.get_staged_path(name), overview_paths, grid, spec, region)
    exit_stack.callback(writer.abort)
    return writer
