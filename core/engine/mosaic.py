"""A virtual mosaic of scenes, in physical units. Each pixel is from the first scene with data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..model.window import PixelWindow
from ..parameters.limits import MAX_GRID_PIXELS
from ..runtime.errors import BandfoldError
from ..runtime.logger import AppliedCorrection
from .grid import Grid
from .grid_mapping import GridMapping, create_window_grid, project_windows
from .io_errors import GDAL_ERRORS
from .region import Region, compute_tile_keys
from .scaling import NO_FILL, NoDataRanges
from .scene import MosaicPart, Scene, SceneReader, StorageLayout, WindowData, WindowReader

_MAX_OPEN_FILE_COUNT = 8  # per tile
_WARPED_BLOCK_SHAPE = (128, 128)


@dataclass(frozen=True)
class MosaicMember:
    """A scene in a mosaic. It has the same bands as the first scene."""

    scene: Scene
    grid_mapping: GridMapping
    gain: float = 1.0  # radiometric gain relative to the first scene

    def read_window(
        self,
        reader: SceneReader,
        band_indices: np.ndarray,
        window: PixelWindow,
        is_requested: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the valid pixels among those of `window` in the (pixels,) mask `is_requested`.

        `window` is on the mosaic's grid. The results are the (n, bands) physical values, with NaN
        for NoData, and the (n,) ascending flat indices of those pixels in `window`.
        """
        if self.grid_mapping.pixel_offset:
            source_window = window.translate(*self.grid_mapping.pixel_offset)
            stored_values, is_unmasked = reader.read_window(source_window)
            window_columns = np.arange(source_window.left, source_window.right)
            columns = np.tile(window_columns, source_window.shape[0])
            values, is_valid = self._convert_to_physical(
                band_indices, stored_values, is_unmasked & is_requested, columns
            )
            return values, np.flatnonzero(is_valid)

        positions = self.grid_mapping.compute_source_positions(window)
        is_inside = ((positions >= 0) & (positions < self.scene.grid.window.shape)).all(axis=1)
        flat_indices = np.flatnonzero(is_requested & is_inside)
        stored_values = np.empty((len(flat_indices), len(band_indices)), self.scene.layout.dtype)
        is_unmasked = np.empty(len(flat_indices), bool)
        # Read tile by tile: a finer or rotated scene has far more pixels under the window.
        tile_keys = compute_tile_keys(positions[flat_indices], self.scene.compute_tile_shape())
        for tile_key in np.unique(tile_keys):
            is_in_tile = tile_keys == tile_key
            tile_positions = positions[flat_indices[is_in_tile]]
            stored_values[is_in_tile], is_unmasked[is_in_tile] = reader.read_points(tile_positions)
        values, is_valid = self._convert_to_physical(
            band_indices, stored_values, is_unmasked, positions[flat_indices, 1]
        )
        return values, flat_indices[is_valid]

    def _convert_to_physical(
        self,
        band_indices: np.ndarray,
        stored_values: np.ndarray,
        is_unmasked: np.ndarray,
        columns: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the valid pixels' destriped values divided by `gain`, and the validity mask."""
        scene = self.scene
        if not is_unmasked.any():
            return np.empty((0, len(band_indices)), np.float32), is_unmasked
        nodata_ranges = scene.nodata_ranges.select_bands(band_indices)
        nodata_mask = nodata_ranges.compute_nodata_mask(stored_values)
        is_valid = is_unmasked & scene.compute_valid_mask(band_indices, stored_values, nodata_mask)
        selection = np.s_[:] if is_valid.all() else is_valid  # a slice avoids a copy
        with np.errstate(over="ignore", invalid="ignore"):
            scales = (scene.scales[band_indices] / self.gain).astype(np.float32)
            values = stored_values[selection] * scales
            if scene.offsets.any():
                values += (scene.offsets[band_indices] / self.gain).astype(np.float32)
            if scene.stripes:
                column_gains = scene.stripes.gains[:, band_indices].astype(np.float32)
                column_offsets = scene.stripes.offsets[:, band_indices].astype(np.float32)
                values *= column_gains[columns[selection]]
                values += (column_offsets / self.gain)[columns[selection]]
            values = values.astype(np.float32, copy=False)
        if nodata_mask is not None:
            values[nodata_mask[selection]] = np.nan
        return values, is_valid


@contextmanager
def _open_members(
    members: Sequence[MosaicMember], band_indices: np.ndarray
) -> Iterator[WindowReader]:
    """Yield a reader of the mosaic, which opens each of `members` on first use."""
    with ExitStack() as open_files:
        readers: dict[int, SceneReader] = {}

        def get_reader(member_index: int) -> SceneReader:
            if member_index not in readers:
                if len(readers) == _MAX_OPEN_FILE_COUNT:
                    open_files.close()
                    readers.clear()
                scene = members[member_index].scene
                readers[member_index] = open_files.enter_context(scene.open_reader(band_indices))
            return readers[member_index]

        yield partial(_read_mosaic_window, members, get_reader, band_indices)


def _read_mosaic_window(
    members: Sequence[MosaicMember],
    get_reader: Callable[[int], SceneReader],
    band_indices: np.ndarray,
    window: PixelWindow,
) -> WindowData:
    values = np.zeros((window.pixel_count, len(band_indices)), np.float32)
    has_data = np.zeros(window.pixel_count, bool)
    for member_index, member in enumerate(members):
        region = member.grid_mapping.region
        if not region.bounding_window.intersect(window).pixel_count:
            continue
        overlap = region.intersect(Region([window])).bounding_window
        if not overlap.pixel_count:
            continue
        overlap_slices = overlap.to_slices(window)
        overlap_indices = (
            np.arange(window.pixel_count).reshape(window.shape)[overlap_slices].ravel()
        )
        is_missing = ~has_data[overlap_indices]
        if not is_missing.any():
            continue
        member_values, valid_indices = member.read_window(
            get_reader(member_index), band_indices, overlap, is_missing
        )
        if len(valid_indices) == window.pixel_count:  # this member covers the whole window
            return member_values, np.ones(window.pixel_count, bool)
        values[overlap_indices[valid_indices]] = member_values
        has_data[overlap_indices[valid_indices]] = True
    return values, has_data


def create_grid_mappings(scenes: Sequence[Scene]) -> list[GridMapping]:
    """Return the mapping of each of `scenes` to the first one's grid, extended to cover all."""
    first_grid = scenes[0].grid
    extents = []
    for scene in scenes:
        if not scene.grid.is_georeferenced or scene.grid.gcps:
            raise BandfoldError(
                f"{scene.name} has no geotransform, so it cannot be mosaicked with the other "
                "scenes; georeference or warp it first, or map it by itself with a saved model."
            )
        extents.append(_project_extent(scene, first_grid))
    grid = create_window_grid(first_grid, PixelWindow.from_windows(extents))
    if grid.window.pixel_count > MAX_GRID_PIXELS:
        raise BandfoldError(
            f"The scenes lie too far apart for one raster of {grid.width:,} × {grid.height:,} "
            "pixels; check each one's CRS, or save a model and apply it to the distant ones."
        )
    return [GridMapping.from_grids(scene.grid, scene.region.windows, grid) for scene in scenes]


def _project_extent(scene: Scene, target_grid: Grid) -> PixelWindow:
    try:
        extent = project_windows(scene.grid, [scene.grid.window], target_grid).bounding_window
    except GDAL_ERRORS:
        extent = PixelWindow(top=0, bottom=0, left=0, right=0)
    if not extent.pixel_count:
        raise BandfoldError(
            f"{scene.name} cannot be reprojected to the CRS of INPUT; check the CRS of both."
        )
    return extent


def _create_mosaic_layout(members: Sequence[MosaicMember]) -> StorageLayout:
    first_scene = members[0].scene
    is_translation_only = all(member.grid_mapping.pixel_offset for member in members)
    block_shape = _WARPED_BLOCK_SHAPE
    if is_translation_only:
        block_height, block_width = first_scene.layout.block_shape
        if block_width >= first_scene.grid.width:  # strips span the mosaic too
            block_width = members[0].grid_mapping.target_grid.width
        block_shape = (block_height, block_width)
    return StorageLayout(
        dtype=np.dtype(np.float32),
        block_shape=block_shape,
        is_raw=is_translation_only and all(member.scene.layout.is_raw for member in members),
        is_pixel_interleaved=False,
    )


def create_mosaic(members: Sequence[MosaicMember]) -> Scene:
    """Return the mosaic of `members` as one scene, in the physical units of the first."""
    first_scene = members[0].scene
    corrections: list[AppliedCorrection] = []
    data_windows = []
    parts = []
    for member in members:
        corrections.extend(member.scene.applied_corrections)
        data_windows.extend(member.grid_mapping.region.windows)
        parts.append(
            MosaicPart(
                name=member.scene.name,
                gain=member.gain,
                region=member.grid_mapping.region,
                open_bands=partial(_open_members, [member]),
            )
        )
    empty_ranges = np.empty((0, first_scene.band_count))
    return replace(
        first_scene,
        name="the mosaic",
        grid=members[0].grid_mapping.target_grid,
        layout=_create_mosaic_layout(members),
        open_bands=partial(_open_members, tuple(members)),
        bad_band_mask=np.any([member.scene.bad_band_mask for member in members], axis=0),
        scales=np.ones(first_scene.band_count),
        offsets=np.zeros(first_scene.band_count),
        nodata_ranges=NoDataRanges(lows=empty_ranges, highs=empty_ranges),
        stripes=None,
        fill_rule=NO_FILL,  # each member applies its own rule
        applied_corrections=tuple(corrections),
        data_region=Region(data_windows),
        mosaic_parts=tuple(parts),
    )
