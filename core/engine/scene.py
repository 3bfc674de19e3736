"""`Scene`, the result of every raster reader: band metadata, and a way to read any window.

Stored values are those in the file. Physical values are stored values × scale + offset.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..methods.stripes import StripeCorrection
from ..model.bands import Provenance, ScaledBands
from ..model.window import PixelWindow
from ..parameters.choices import Correction
from ..runtime.errors import BandfoldError
from ..runtime.logger import AppliedCorrection
from .grid import Grid
from .labels import UNLABELLED, Labels
from .region import Region
from .scaling import ANY_FILL, FillRule, NoDataRanges, SpectrumScaler, detect_undeclared_fill

_TILE_BYTES = 24_000_000
_MIN_BYTES_PER_PIXEL = 100  # limits the pixel count of a tile with few bands
_TILE_WIDTH_STEP_PIXELS = 1024  # a multiple of the common block widths
_MAX_SPLIT_BLOCK_ROW_COUNT = 64  # when an oversized raw block is read in parts
_READ_OVERHEAD_PIXELS = 1500  # one read call costs about as much as this many pixels

# A window's (pixels, bands) stored values in any memory order, and its (pixels,) unmasked flags.
WindowData = tuple[np.ndarray, np.ndarray]
WindowReader = Callable[[PixelWindow], WindowData]
# Opens a reader for the given zero-based band indices.
BandOpener = Callable[[np.ndarray], AbstractContextManager[WindowReader]]


@dataclass(frozen=True, kw_only=True)
class StorageLayout:
    """How a file stores its pixels, which determines the cost of reading a window."""

    dtype: np.dtype
    block_shape: tuple[int, int]
    is_raw: bool  # uncompressed and contiguous
    is_pixel_interleaved: bool  # the bands of a pixel are adjacent

    @property
    def has_fast_random_access(self) -> bool:
        """Whether reading a narrow window costs little more than its own pixels."""
        return self.is_raw and self.is_pixel_interleaved

    def estimate_read_cost(self, window: PixelWindow) -> int:
        """Return the cost of reading `window`, in pixels. Blocks are decompressed whole."""
        block_height, block_width = (1, 1) if self.is_raw else self.block_shape
        block_row_count = (window.bottom - 1) // block_height - window.top // block_height + 1
        block_column_count = (window.right - 1) // block_width - window.left // block_width + 1
        block_count = block_row_count * block_column_count
        return block_count * block_height * block_width + _READ_OVERHEAD_PIXELS


@dataclass(frozen=True, kw_only=True)
class AncillaryRaster:
    """A non-spectral raster, such as a DEM, on the scene's grid."""

    name: str
    band_count: int
    # Returns (pixels, bands) physical values, with NaN for NoData.
    read_window: Callable[[PixelWindow], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class MosaicPart:
    """One of the scenes of a mosaic."""

    name: str
    gain: float  # the radiometric gain of its file relative to the first scene
    region: Region
    open_bands: BandOpener  # reads this scene alone, on the mosaic's grid


@dataclass(frozen=True)
class Scene:
    """A multiband raster. It holds no open file, so each thread or worker can open its own."""

    name: str
    grid: Grid
    layout: StorageLayout
    open_bands: BandOpener
    spectral_band_mask: np.ndarray  # (bands,): false for an alpha band
    bad_band_mask: np.ndarray
    wavelengths: np.ndarray | None  # (bands,) in nanometres
    scales: np.ndarray
    offsets: np.ndarray
    nodata_ranges: NoDataRanges
    provenance: Provenance
    mask: Labels | None = None
    ancillary_rasters: tuple[AncillaryRaster, ...] = ()
    stripes: StripeCorrection | None = None  # applies to physical values
    data_region: Region | None = None  # where there may be data; None means the whole grid
    mosaic_parts: tuple[MosaicPart, ...] = ()  # empty unless the scene is a mosaic
    info_messages: tuple[str, ...] = ()  # from the reader, for the log
    warnings: tuple[str, ...] = ()
    fill_rule: FillRule = ANY_FILL
    applied_corrections: tuple[AppliedCorrection, ...] = ()

    def with_correction(self, kind: Correction, description: str) -> Scene:
        """Return the scene with the record of a correction; `description` gives its size."""
        correction = AppliedCorrection(kind=kind, source_name=self.name, description=description)
        return replace(self, applied_corrections=(*self.applied_corrections, correction))

    def without_correction(self, kind: Correction) -> Scene:
        """Return the scene without the records of a correction that the caller undoes."""
        corrections = tuple(
            correction for correction in self.applied_corrections if correction.kind is not kind
        )
        return replace(self, applied_corrections=corrections)

    @property
    def band_count(self) -> int:
        """The number of bands, including unused ones."""
        return len(self.spectral_band_mask)

    @cached_property
    def region(self) -> Region:
        """The region outside which every pixel is masked or NoData."""
        data_region = self.data_region or Region([self.grid.window])
        return data_region.intersect(self.mask.region) if self.mask else data_region

    @property
    def bounding_window(self) -> PixelWindow:
        """The bounding window of `region`."""
        return self.region.bounding_window

    @property
    def ancillary_band_count(self) -> int:
        """The total number of bands of the ancillary rasters."""
        return sum(raster.band_count for raster in self.ancillary_rasters)

    def get_wavelengths(self, bands: ScaledBands) -> np.ndarray | None:
        """Return the wavelengths of `bands` in nanometres, or None if the scene has none."""
        if self.wavelengths is None:
            return None
        return self.wavelengths[bands.indices]

    def compute_tile_shape(self, extra_bytes_per_pixel: int = 0) -> tuple[int, int]:
        """Return the (height, width) of tiles of whole blocks, so that none is decompressed twice.

        A tile's stored values and `extra_bytes_per_pixel` take about `_TILE_BYTES`.
        """
        layout = self.layout
        bytes_per_pixel = self.band_count * layout.dtype.itemsize + extra_bytes_per_pixel
        target_pixel_count = _TILE_BYTES // max(bytes_per_pixel, _MIN_BYTES_PER_PIXEL)
        max_width = self.grid.width
        block_height, block_width = layout.block_shape
        if self.data_region:
            # Tiles are clipped to the data, so a wide grid need not reduce their height.
            data_width = max(bounds.shape[1] for bounds in self.data_region.component_bounds)
            step_count = math.ceil(data_width / _TILE_WIDTH_STEP_PIXELS)
            max_width = min(max_width, step_count * _TILE_WIDTH_STEP_PIXELS)
            block_width = min(block_width, max_width)
        if layout.is_raw:  # part of a block can be read without the rest
            is_block_oversized = block_height * block_width > 2 * target_pixel_count
            if block_width >= max_width:
                block_height = 1
                block_width = min(max_width, target_pixel_count)
            elif is_block_oversized and not layout.is_pixel_interleaved:
                block_height = math.gcd(block_height, _MAX_SPLIT_BLOCK_ROW_COUNT)
        block_column_count = max(target_pixel_count // (block_height * block_width), 1)
        tile_width = min(block_width * block_column_count, max_width)
        block_row_count = max(target_pixel_count // (block_height * tile_width), 1)
        return block_height * block_row_count, tile_width

    def compute_read_cell_shape(self) -> tuple[int, int]:
        """Return the (height, width) of the cells by which scattered reads are grouped.

        This is the tile shape or, with fast random access, a square of the same area.
        """
        tile_shape = self.compute_tile_shape()
        if not self.layout.has_fast_random_access:
            return tile_shape
        side_length = math.isqrt(math.prod(tile_shape))
        return side_length, side_length

    def compute_valid_mask(
        self,
        band_indices: np.ndarray,
        stored_values: np.ndarray,
        nodata_mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the (pixels,) mask of pixels that have data in most bands and are not fill.

        `stored_values` is (pixels, bands), for `band_indices`. Its `nodata_mask` is computed
        unless it is given.
        """
        if nodata_mask is None:
            nodata_ranges = self.nodata_ranges.select_bands(band_indices)
            nodata_mask = nodata_ranges.compute_nodata_mask(stored_values)
        has_data = np.ones(len(stored_values), bool)
        if nodata_mask is not None:
            has_data = 2 * np.count_nonzero(nodata_mask, axis=1) < len(band_indices)
        return has_data & ~detect_undeclared_fill(stored_values, nodata_mask, self.fill_rule)

    def create_scaler(self, bands: ScaledBands) -> SpectrumScaler:
        """Return the scaler that converts the stored values of `bands` to scaled spectra."""
        scales = self.scales[bands.indices]
        offsets = self.offsets[bands.indices]
        value_ranges = bands.highs - bands.lows
        scaled_stripes = None
        if self.stripes:
            column_gains = self.stripes.gains[:, bands.indices]
            column_offsets = self.stripes.offsets[:, bands.indices]
            scaled_offsets = (bands.lows * (column_gains - 1) + column_offsets) / value_ranges
            scaled_stripes = StripeCorrection(
                gains=column_gains.astype(np.float32), offsets=scaled_offsets.astype(np.float32)
            )
        return SpectrumScaler(
            nodata_ranges=self.nodata_ranges.select_bands(bands.indices),
            zero_points=(bands.lows - offsets) / scales,
            scale_factors=scales / value_ranges,
            fill_rule=self.fill_rule,
            stripes=scaled_stripes,
        )

    @contextmanager
    def open_reader(self, band_indices: np.ndarray) -> Iterator[SceneReader]:
        """Yield a reader of the bands at the zero-based `band_indices`."""
        with self.open_bands(band_indices) as read_window:
            yield SceneReader(
                scene=self, read_unmasked_window=read_window, band_count=len(band_indices)
            )


@dataclass(frozen=True)
class SceneReader:
    """A reader of an open scene, which applies the scene's mask."""

    scene: Scene
    read_unmasked_window: WindowReader
    band_count: int

    def read_window(self, window: PixelWindow) -> WindowData:
        """Return the data of `window`. The file is not read if the whole window is masked."""
        if self.scene.mask is None:
            return self.read_unmasked_window(window)
        is_in_mask = self.scene.mask.read_window(window).ravel() != UNLABELLED
        if not is_in_mask.any():
            values = np.zeros((window.pixel_count, self.band_count), self.scene.layout.dtype)
            return values, is_in_mask
        values, is_unmasked = self.read_unmasked_window(window)
        return values, is_unmasked & is_in_mask

    def read_windows(self, windows: Sequence[PixelWindow]) -> Iterator[WindowData]:
        """Yield the data of `windows`, which lie in one tile; in one read if that is cheaper."""
        bounds = PixelWindow.from_windows(windows)
        layout = self.scene.layout
        separate_cost = sum(layout.estimate_read_cost(window) for window in windows)
        if separate_cost < layout.estimate_read_cost(bounds):
            yield from map(self.read_window, windows)
            return
        values, is_unmasked = self.read_window(bounds)
        index_image = np.arange(bounds.pixel_count).reshape(bounds.shape)
        for window in windows:
            flat_indices = index_image[window.to_slices(bounds)].ravel()
            yield values[flat_indices], is_unmasked[flat_indices]

    def read_points(self, positions: np.ndarray) -> WindowData:
        """Return the data at `positions`, (n, 2) rows and columns that lie in one tile."""
        bounds = PixelWindow.from_pixels(*positions.T)
        separate_cost = len(positions) * _READ_OVERHEAD_PIXELS
        if self.scene.layout.is_raw and separate_cost < bounds.pixel_count:
            pixel_values = []
            pixel_masks = []
            for row, column in positions.tolist():
                window = PixelWindow(top=row, bottom=row + 1, left=column, right=column + 1)
                values, is_unmasked = self.read_window(window)
                pixel_values.append(values)
                pixel_masks.append(is_unmasked)
            return np.concatenate(pixel_values), np.concatenate(pixel_masks)
        values, is_unmasked = self.read_window(bounds)
        flat_indices = (positions - [bounds.top, bounds.left]) @ [bounds.shape[1], 1]
        return values[flat_indices], is_unmasked[flat_indices]


class NoValidPixelError(BandfoldError):
    """The error for a scene with no valid pixel, or none inside its mask."""

    def __init__(self, has_mask: bool) -> None:
        if has_mask:
            message = "The scene has no valid pixel inside MASK; check that the two overlap."
        else:
            message = (
                "The scene has no valid pixel: all are NoData or fill; check the file and its "
                "NoData value."
            )
        super().__init__(message)
