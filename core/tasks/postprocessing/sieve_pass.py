"""Running the sieve filter over a class map, and reading the sieved map back in strips."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...engine.areas import PixelAreas
from ...engine.executor import Workspace
from ...engine.grid import Grid
from ...engine.labels import Labels
from ...engine.tile_store import TileStore
from ...methods.connected_components import label_pixel_components
from ...model.window import PixelWindow
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from .sieve import StreamingSieve, StripComponents, find_strip_components, resolve_deferred_classes

_CENTRE_PIXEL_WEIGHT = 2**16  # the sieve's sizes are fixed-point multiples of that pixel's area
_AREA_TOLERANCE = 1e-12  # relative; so that a clump of exactly MIN_AREA remains
_SQUARE_METRES_PER_HECTARE = 1e4


class GroundAreas:
    """Pixel areas in the unit of MIN_AREA: square metres if `is_metric`, or else map units."""

    def __init__(self, grid: Grid) -> None:
        self.pixel_areas = PixelAreas(grid)
        self.is_metric = self.pixel_areas.unit == "ha"
        if self.is_metric:
            self.unit_factor = _SQUARE_METRES_PER_HECTARE
        else:
            self.unit_factor = abs(grid.affine.determinant)
        row = grid.height // 2
        column = grid.width // 2
        centre_pixel = PixelWindow(top=row, bottom=row + 1, left=column, right=column + 1)
        self.centre_pixel_area = float(self.compute_pixel_areas(centre_pixel)[0, 0])

    def compute_pixel_areas(self, window: PixelWindow) -> np.ndarray:
        """Return the (rows, columns) areas of the pixels of `window`."""
        return self.pixel_areas.compute_pixel_areas(window) * self.unit_factor


@dataclass(frozen=True, kw_only=True)
class SieveResult:
    """The changes that a minimum mapping unit makes to a map."""

    class_store: TileStore  # a row for each strip, with the new class index of each of its clumps
    changed_count: int  # clumps that changed class
    isolated_count: int  # small clumps that remain, because they border only NoData


def _is_last_of_component(strips: list[PixelWindow], index: int) -> bool:
    """Return whether no strip lies directly below `strips[index]`."""
    return index + 1 == len(strips) or not strips[index + 1].is_directly_below(strips[index])


def _read_with_row_above(class_map: Labels, strips: list[PixelWindow], index: int) -> np.ndarray:
    strip = strips[index]
    if index > 0 and not _is_last_of_component(strips, index - 1):
        return class_map.read_window(strip._replace(top=strip.top - 1))
    return np.pad(class_map.read_window(strip), ((1, 0), (0, 0)), constant_values=-1)


def _create_row_window(row: int, length: int) -> PixelWindow:
    return PixelWindow(top=row, bottom=row + 1, left=0, right=length)


def _compute_min_size(min_area: float, ground_areas: GroundAreas, map_pixel_count: int) -> int:
    """Return `min_area` in the unit of the pixel weights."""
    min_pixel_count = min_area / ground_areas.centre_pixel_area
    if min_pixel_count > map_pixel_count:
        map_area = map_pixel_count * ground_areas.centre_pixel_area
        raise BandfoldError(
            f"MIN_AREA is {min_area:,.10g}, but the whole map covers only about {map_area:,.6g}; "
            "lower it, or check the map's CRS."
        )
    return math.ceil(min_pixel_count * _CENTRE_PIXEL_WEIGHT * (1 - _AREA_TOLERANCE))


def _open_store(dtype: type[np.integer], workspace: Workspace) -> TileStore:
    store = TileStore((), dtype, workspace.scratch_directory)
    workspace.exit_stack.callback(store.close)
    return store


def sieve_map(
    class_map: Labels,
    ground_areas: GroundAreas,
    min_area: float,
    workspace: Workspace,
    runtime: Runtime,
) -> SieveResult:
    """Return the new class of every clump of `class_map`; `min_area` is in `ground_areas`' unit.

    A forward pass over the strips stores the assignments. A backward pass over those resolves the
    deferred ones.
    """
    strips = class_map.region.split_into_strips()
    sieve = StreamingSieve(_compute_min_size(min_area, ground_areas, class_map.region.pixel_count))
    weight_per_area = _CENTRE_PIXEL_WEIGHT / ground_areas.centre_pixel_area

    def find_components(index: int) -> StripComponents:
        strip = strips[index]
        weights = np.rint(ground_areas.compute_pixel_areas(strip) * weight_per_area).astype(
            np.int64
        )
        class_indices = _read_with_row_above(class_map, strips, index)
        return find_strip_components(class_indices, weights, strip.top, sieve.min_size)

    assignment_store = _open_store(np.int32, workspace)
    class_store = _open_store(np.int16, workspace)
    clump_counts = []  # of each strip: those carried into it, and its own
    # The sieve is sequential, so more strips in flight would only take memory.
    strip_components = runtime.map(find_components, range(len(strips)), in_flight=2)
    for index, components in enumerate(strip_components):
        carried_assignments, strip_assignments = sieve.add_strip(
            components, is_last=_is_last_of_component(strips, index)
        )
        assignments = np.concatenate([carried_assignments, strip_assignments])
        assignment_store.write_window(
            _create_row_window(index, len(assignments)), assignments[None]
        )
        clump_counts.append((len(carried_assignments), len(strip_assignments)))

    carried_classes = np.empty(0, np.int32)
    for index in reversed(range(len(strips))):
        carried_count, clump_count = clump_counts[index]
        row_window = _create_row_window(index, carried_count + clump_count)
        assignments = assignment_store.read_window(row_window)[0]
        classes = resolve_deferred_classes(assignments, carried_classes)
        carried_classes = classes[:carried_count]
        class_store.write_window(
            _create_row_window(index, clump_count), classes[None, carried_count:]
        )
        runtime.report_progress()
    assignment_store.close()
    return SieveResult(
        class_store=class_store,
        changed_count=sieve.changed_count,
        isolated_count=sieve.isolated_count,
    )


def iter_sieved_strips(
    class_map: Labels, sieve_result: SieveResult | None, runtime: Runtime
) -> Iterator[tuple[PixelWindow, np.ndarray, np.ndarray]]:
    """Yield each strip with its (rows, columns) class indices before and after sieving.

    -1 is NoData. If `sieve_result` is None, the two arrays are the same.
    """
    strips = class_map.region.split_into_strips()

    def read_strip(index: int) -> tuple[np.ndarray, np.ndarray | None, int]:
        """Return the class indices, and if they are needed the clump ids and their count."""
        class_indices = _read_with_row_above(class_map, strips, index)
        if not sieve_result:
            return class_indices[1:], None, 0
        clump_ids, first_pixel_indices = label_pixel_components(class_indices)
        return class_indices[1:], clump_ids[1:], len(first_pixel_indices)

    labelled_strips = runtime.map(read_strip, range(len(strips)), in_flight=3)
    for index, (before, clump_ids, clump_count) in enumerate(labelled_strips):
        after = before
        if sieve_result:
            # The additional entry maps the clump id -1 to NoData.
            row_window = _create_row_window(index, clump_count + 1)
            clump_classes = sieve_result.class_store.read_window(row_window)[0]
            clump_classes[-1] = -1
            after = clump_classes[clump_ids]
        yield strips[index], before, after
