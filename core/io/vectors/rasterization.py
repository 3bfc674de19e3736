"""Rasterization of vector features, one window at a time.

A polygon labels the pixels whose centres it contains, a line every pixel that it touches, and a
point the pixel that contains it. A subpixel feature, which contains no pixel centre, labels the
pixel at one of its interior points.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.features import rasterize

from ...engine.grid import Grid
from ...engine.label_status import LabelStatus
from ...engine.labels import UNLABELLED, assign_labels
from ...engine.region import Region
from ...methods.sample import compute_random_keys
from ...model.window import PixelWindow
from ...parameters.inputs import VectorFeatures
from ...runtime.execution import Runtime

_MIN_VERTEX_COUNTS = {"Point": 1, "LineString": 2, "Polygon": 3}
_MAX_PIXEL_COORDINATE = 2**31
_CELL_SIZE_PIXELS = 256  # of the coarse grid on which the extent is computed
_MIN_EXTENT_PIXEL_COUNT = (4 * _CELL_SIZE_PIXELS) ** 2
_MAX_EXTENT_CELL_FRACTION = 0.5
_SAMPLING_SEED = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class _Part:
    """A single point, line or polygon of an item; see `RasterizedFeatures` for items."""

    item_index: int
    geometry_type: str
    rings: list[np.ndarray]  # each (n, 2): x and y, or column and row once on a grid

    def to_geojson(self) -> dict[str, Any]:
        """Return a line or a polygon as a GeoJSON geometry."""
        rings = [ring.tolist() for ring in self.rings]
        if self.geometry_type == "Polygon":
            closed_rings = [[*ring, ring[0]] for ring in rings]
            return {"type": self.geometry_type, "coordinates": closed_rings}
        return {"type": self.geometry_type, "coordinates": rings[0]}

    def find_interior_point(self) -> np.ndarray:
        """Return the width, centre column and row of the widest span of the middle scanline.

        A line or a polygon without height gives a width of 0, and its first vertex.
        """
        exterior = self.rings[0]
        row = (exterior[:, 1].min() + exterior[:, 1].max()) / 2
        edge_starts = np.vstack(self.rings)
        edge_ends = np.vstack([np.roll(ring, -1, axis=0) for ring in self.rings])
        is_crossing = (edge_starts[:, 1] > row) != (edge_ends[:, 1] > row)
        if self.geometry_type != "Polygon" or not is_crossing.any():
            return np.array([0, *exterior[0]])
        x0, y0 = edge_starts[is_crossing].T
        x1, y1 = edge_ends[is_crossing].T
        spans = np.sort(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).reshape(-1, 2)
        left, right = spans[np.argmax(spans[:, 1] - spans[:, 0])]
        return np.array([right - left, (left + right) / 2, row])


def _convert_to_finite_vertices(positions: Sequence[Sequence[float]]) -> np.ndarray:
    """Return the (n, 2) x and y of those GeoJSON `positions` in which both are finite."""
    pairs = [position[:2] for position in positions if len(position) > 1]
    vertices = np.array(pairs, float).reshape(-1, 2)
    return vertices[np.isfinite(vertices).all(axis=1)]


def _explode_geometry(geometry: Mapping[str, Any] | None) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield the type and the 2D rings of each non-empty single part of a GeoJSON `geometry`."""
    if not geometry:
        return
    for member in geometry.get("geometries") or ():
        yield from _explode_geometry(member)
    geometry_type = geometry["type"].removeprefix("Multi")
    if geometry_type not in _MIN_VERTEX_COUNTS:
        return
    min_vertex_count = _MIN_VERTEX_COUNTS[geometry_type]
    coordinates = geometry.get("coordinates") or ()
    is_multipart = geometry_type != geometry["type"]
    parts = coordinates if is_multipart else [coordinates]
    for part in parts:
        position_lists = {"Point": [[part]], "LineString": [part], "Polygon": part}[geometry_type]
        rings = [_convert_to_finite_vertices(positions) for positions in position_lists]
        if not rings or len(rings[0]) == 0:
            continue
        if len(rings[0]) >= min_vertex_count:
            yield geometry_type, [ring for ring in rings if len(ring) >= min_vertex_count]
        else:  # a degenerate line or polygon
            yield "Point", [rings[0][:1]]


def _split_into_items(
    geometries: Sequence[Mapping[str, Any] | None], class_indices: Sequence[int]
) -> tuple[list[_Part], np.ndarray]:
    """Return all parts, and (items, 3) rows of feature index, point flag and initial status."""
    parts: list[_Part] = []
    items: list[tuple[int, bool, LabelStatus]] = []
    for feature_index, geometry in enumerate(geometries):
        if class_indices[feature_index] < 0:
            items.append((feature_index, False, LabelStatus.NO_CLASS))
            continue
        single_geometries = list(_explode_geometry(geometry))
        if not single_geometries:
            items.append((feature_index, False, LabelStatus.NO_GEOMETRY))
            continue
        is_point = all(geometry_type == "Point" for geometry_type, _ in single_geometries)
        for part_index, (geometry_type, rings) in enumerate(single_geometries):
            if is_point or part_index == 0:
                items.append((feature_index, is_point, LabelStatus.OUTSIDE_RASTER))
            parts.append(_Part(item_index=len(items) - 1, geometry_type=geometry_type, rings=rings))
    return parts, np.array(items, int).reshape(-1, 3)


def _transform_to_pixels(parts: Sequence[_Part], crs: str, grid: Grid) -> Iterator[_Part]:
    """Yield `parts` in the pixel coordinates of `grid`, except those that cannot be projected."""
    rings = [ring for part in parts for ring in part.rings]
    if not rings:
        return
    grid.check_not_raw_swath()
    vertices = grid.to_pixel_coordinates(np.vstack(rings), crs)
    pixel_rings = iter(np.split(vertices, np.cumsum([len(ring) for ring in rings])))
    for part in parts:
        part_rings = [next(pixel_rings) for _ in part.rings]
        if all(np.isfinite(ring).all() for ring in part_rings):
            yield replace(part, rings=part_rings)


def _rasterize_parts(parts: Sequence[_Part], window: PixelWindow) -> np.ndarray:
    """Return the boolean mask of the pixels in `window` that `parts` cover."""
    mask = np.zeros(window.shape, np.uint8)
    for geometry_type in ("Polygon", "LineString"):
        geometries = [part.to_geojson() for part in parts if part.geometry_type == geometry_type]
        if geometries:
            rasterize(
                geometries,
                out=mask,
                transform=Affine.translation(window.left, window.top),
                all_touched=geometry_type == "LineString",
            )
    for part in parts:
        if part.geometry_type == "Point":
            column, row = np.floor(part.rings[0][0]).astype(int)
            mask[row - window.top, column - window.left] = 1
    return mask.view(bool)


class RasterizedFeatures:
    """Vector features on a grid; it implements the protocol of this name in `engine.label_status`.

    The arrays are indexed by item. An item is a feature, except that each point of a multipoint
    is a separate item. `labels` gives the class index of each feature; those with a negative
    index are not rasterized.
    """

    def __init__(
        self, features: VectorFeatures, labels: Sequence[int], grid: Grid, runtime: Runtime
    ) -> None:
        parts, items = _split_into_items(features.geometries, labels)
        feature_indices, point_flags, self._initial_statuses = items.T
        self.feature_indices = feature_indices.tolist()
        self.labels = np.array(labels, int)[feature_indices]
        self.is_point = point_flags > 0
        self.ids = feature_indices
        if features.feature_ids:
            self.ids = np.array(features.feature_ids, int)[feature_indices]
        self.positions = np.full((len(items), 2), -1)  # row and column of the points on the grid
        self.has_geometry = bool(parts)
        self.has_polygons = any(part.geometry_type == "Polygon" for part in parts)
        self._feature_attributes = features.attributes
        self._grid_window = grid.window

        self._parts: list[_Part] = []  # those that intersect the grid
        part_windows = []
        for part in _transform_to_pixels(parts, features.crs, grid):
            columns, rows = np.floor(np.vstack(part.rings).clip(-1, _MAX_PIXEL_COORDINATE)).T
            window = PixelWindow.from_pixels(rows, columns).intersect(grid.window)
            if not window.pixel_count:
                continue
            self._parts.append(part)
            part_windows.append(window)
            if self.is_point[part.item_index]:
                self.positions[part.item_index] = (window.top, window.left)
        self._part_bounds = np.array(part_windows, int).reshape(-1, 4)  # top, bottom, left, right
        self.window = PixelWindow.from_windows(part_windows)
        self._subpixel_items = self._find_subpixel_items(part_windows, runtime)

    def _find_subpixel_items(
        self, part_windows: Sequence[PixelWindow], runtime: Runtime
    ) -> np.ndarray:
        """Return (n, 4) row, column, class index and index of the items that cover no pixel."""
        covering_items = {part.item_index for part in self._parts if part.geometry_type == "Point"}
        widest_spans: dict[int, list[float]] = {}
        with rasterio.Env():
            for index, (part, window) in enumerate(zip(self._parts, part_windows, strict=True)):
                if part.item_index in covering_items:
                    continue
                runtime.report_progress(index / len(part_windows))
                strips = window.split_into_strips()
                if any(_rasterize_parts([part], strip).any() for strip in strips):
                    covering_items.add(part.item_index)
                else:
                    span = part.find_interior_point().tolist()  # lists compare by width first
                    widest_spans[part.item_index] = max(span, widest_spans.get(part.item_index, []))
        subpixel_items = [
            (row // 1, column // 1, self.labels[item_index], item_index)
            for item_index, (_, column, row) in widest_spans.items()
            if item_index not in covering_items
        ]
        return np.array(subpixel_items, int).reshape(-1, 4)

    def compute_extent(self) -> Region | None:
        """Return the coarse cells that the features touch; None if `window` is small or dense."""
        if self.window.pixel_count < _MIN_EXTENT_PIXEL_COUNT:
            return None
        cell_mask = self._rasterize_cells()
        if cell_mask.mean() > _MAX_EXTENT_CELL_FRACTION:
            return None
        cell_region = Region.from_cell_mask(
            cell_mask > 0, _CELL_SIZE_PIXELS, _CELL_SIZE_PIXELS, self.window
        )
        part_region = Region(map(PixelWindow._make, self._part_bounds.tolist()))
        return cell_region.intersect(Region(part_region.component_bounds))

    def _rasterize_cells(self) -> np.ndarray:
        """Return a uint8 mask of the coarse cells of `window` that any part touches."""
        shape = [-(-length // _CELL_SIZE_PIXELS) for length in self.window.shape]  # rounded up
        cell_mask = np.zeros(shape, np.uint8)
        geometries = [part.to_geojson() for part in self._parts if part.geometry_type != "Point"]
        if geometries:
            translation = Affine.translation(self.window.left, self.window.top)
            transform = translation * Affine.scale(_CELL_SIZE_PIXELS)
            rasterize(geometries, out=cell_mask, transform=transform, all_touched=True)

        # Points, and parts too small for GDAL to rasterize reliably, mark their bounding boxes.
        inclusive_bounds = self._part_bounds - [0, 1, 0, 1]
        origin = np.repeat([self.window.top, self.window.left], 2)
        cell_bounds = (inclusive_bounds - origin) // _CELL_SIZE_PIXELS
        is_small = (cell_bounds[:, 1::2] - cell_bounds[:, ::2] < 2).all(axis=1)
        for top, bottom, left, right in cell_bounds[is_small]:
            cell_mask[top : bottom + 1, left : right + 1] = 1
        return cell_mask

    def _get_part_window(self, part_index: int) -> PixelWindow:
        return PixelWindow._make(self._part_bounds[part_index].tolist())

    def _find_intersecting_parts(self, window: PixelWindow) -> np.ndarray:
        """Return the indices of the parts whose bounding boxes intersect `window`."""
        top, bottom, left, right = self._part_bounds.T
        overlaps_rows = (top < window.bottom) & (bottom > window.top)
        overlaps_columns = (left < window.right) & (right > window.left)
        return np.flatnonzero(overlaps_rows & overlaps_columns)

    def _select_subpixel_items(self, window: PixelWindow) -> np.ndarray:
        """Return the rows of `_subpixel_items` inside `window`, relative to its corner."""
        is_inside = window.contains(self._subpixel_items[:, :2])
        return self._subpixel_items[is_inside] - [window.top, window.left, 0, 0]

    def _read_without_subpixel_items(self, window: PixelWindow) -> np.ndarray:
        labels = np.full(window.shape, UNLABELLED, np.int16)
        parts_by_label: dict[int, list[_Part]] = {}
        for part_index in self._find_intersecting_parts(window):
            part = self._parts[part_index]
            parts_by_label.setdefault(self.labels[part.item_index], []).append(part)
        for label, parts in parts_by_label.items():
            assign_labels(labels, _rasterize_parts(parts, window), label)
        return labels

    def read(self, window: PixelWindow) -> np.ndarray:
        """Return the (rows, columns) class indices in `window`; `CLASS_CONFLICT` at overlaps.

        A subpixel feature labels its pixel only if no larger feature does.
        """
        labels = self._read_without_subpixel_items(window)
        subpixel_items = self._select_subpixel_items(window)
        is_unlabelled = labels[subpixel_items[:, 0], subpixel_items[:, 1]] == UNLABELLED
        rows, columns, item_labels, _ = subpixel_items[is_unlabelled].T
        for label in np.unique(item_labels):
            has_label = item_labels == label
            assign_labels(labels, (rows[has_label], columns[has_label]), label)
        return labels

    @property
    def attributes(self) -> dict[str, list[Any]]:
        """The attribute values of the items, by field."""
        return {
            field: [values[index] for index in self.feature_indices]
            for field, values in self._feature_attributes.items()
        }

    def get_initial_statuses(self) -> np.ndarray:
        """Return a new (items,) array with each item's `LabelStatus` before any pixel is read."""
        return self._initial_statuses.astype(np.int8)

    def update_statuses(
        self, statuses: np.ndarray, window: PixelWindow, pixel_statuses: np.ndarray
    ) -> None:
        """Lower each of the (items,) `statuses` in place to the minimum over the item's pixels.

        `pixel_statuses` is the (rows, columns) `LabelStatus` of the pixels in `window`.
        """
        with rasterio.Env():
            for part_index in self._find_intersecting_parts(window):
                part = self._parts[part_index]
                overlap = self._get_part_window(part_index).intersect(window)
                part_statuses = pixel_statuses[overlap.to_slices(window)]
                if part_statuses.min() >= statuses[part.item_index]:
                    continue
                if part.geometry_type != "Point":
                    part_statuses = part_statuses[_rasterize_parts([part], overlap)]
                statuses[part.item_index] = part_statuses.min(initial=statuses[part.item_index])

        rows, columns, item_labels, item_indices = self._select_subpixel_items(window).T
        if len(item_indices):
            pixel_labels = self._read_without_subpixel_items(window)[rows, columns]
            has_conflict = (pixel_labels != UNLABELLED) & (pixel_labels != item_labels)
            min_statuses = np.where(has_conflict, LabelStatus.CLASS_CONFLICT, LabelStatus.USED)
            statuses[item_indices] = np.maximum(pixel_statuses[rows, columns], min_statuses)

    def sample_item_pixels(self, max_count: int, runtime: Runtime) -> dict[int, np.ndarray]:
        """Return, by item index, the (n, 2) rows and columns of up to `max_count` random pixels.

        Items without a pixel on the grid are omitted.
        """
        samples = {int(item[3]): item[np.newaxis, :2] for item in self._subpixel_items}
        with rasterio.Env():
            for part_index, part in enumerate(self._parts):
                runtime.report_progress()
                for strip in self._get_part_window(part_index).split_into_strips():
                    positions = np.argwhere(_rasterize_parts([part], strip))
                    positions += [strip.top, strip.left]
                    if part.item_index in samples:
                        positions = np.vstack([samples[part.item_index], positions])
                    order = np.argsort(compute_random_keys(positions, _SAMPLING_SEED))
                    samples[part.item_index] = positions[order[:max_count]]
        samples_on_grid = {}
        for item_index, positions in samples.items():
            is_on_grid = self._grid_window.contains(positions)
            if is_on_grid.any():
                samples_on_grid[item_index] = positions[is_on_grid]
        return samples_on_grid

    def find_ids_at(self, positions: np.ndarray, label: int) -> list[int]:
        """Return the sorted ids of the features of class `label` that cover any of `positions`.

        `positions` is (n, 2): rows and columns.
        """
        position_set = set(map(tuple, positions.tolist()))
        item_indices = set()
        for row, column, item_label, item_index in self._subpixel_items.tolist():
            if item_label == label and (row, column) in position_set:
                item_indices.add(item_index)
        window = PixelWindow.from_pixels(*positions.T)
        with rasterio.Env():
            for part_index in self._find_intersecting_parts(window):
                part = self._parts[part_index]
                if self.labels[part.item_index] != label or part.item_index in item_indices:
                    continue
                overlap = self._get_part_window(part_index).intersect(window)
                for strip in overlap.split_into_strips():
                    offsets = positions[strip.contains(positions)] - [strip.top, strip.left]
                    if len(offsets) and _rasterize_parts([part], strip)[tuple(offsets.T)].any():
                        item_indices.add(part.item_index)
        return sorted(set(self.ids[list(item_indices)].tolist()))
