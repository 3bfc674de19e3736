"""A two-stage pass with a rolling buffer, for a graph that has steps with a halo.

The first stage reads the scene in tiles that match the file's blocks. The second stage reads the
first one's outputs with a halo, in tiles of its own shape. The pass runs from top to bottom, and
releases each buffered tile once no later request needs it.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from ..model.window import PixelWindow
from .region import Region
from .tile import Tile, TileRequest, TileTask

# Like the built-in `map`: it applies a task to requests lazily, and in order.
TileMapper = Callable[[TileTask, Sequence[TileRequest]], Iterable[Tile]]


@dataclass(frozen=True)
class LazyTileRequests(Sequence[TileRequest]):
    """Requests whose cached tiles are loaded on access. They must be accessed in order."""

    requests: Sequence[TileRequest]
    load_request: Callable[[int], TileRequest]

    def __len__(self) -> int:
        return len(self.requests)

    def __getitem__(self, index: Any) -> Any:
        return self.load_request(index)


@dataclass(frozen=True)
class StreamingHaloTask:
    """Two tile tasks in series. It is self-contained, so a Dask worker can run it on a batch."""

    first_stage: TileTask  # reads the scene
    second_stage: TileTask  # reads the outputs of `first_stage`
    region: Region
    grid_window: PixelWindow
    first_stage_tile_shape: tuple[int, int]

    def __call__(self, requests: Sequence[TileRequest]) -> list[Tile]:
        return list(self.compute_tiles(requests, map))

    def compute_tiles(
        self, requests: Sequence[TileRequest], map_tiles: TileMapper
    ) -> Iterator[Tile]:
        """Yield the tiles of `requests`, which must be ordered from top to bottom.

        `map_tiles` runs the tasks of both stages.
        """
        padded_windows = [
            request.window.pad(self.second_stage.halo).intersect(self.grid_window)
            for request in requests
        ]
        # For each request, the first row that it or any later request reads.
        reversed_tops = [window.top for window in reversed(padded_windows)]
        first_needed_rows = list(accumulate(reversed_tops, min))[::-1]

        first_stage_requests = self._create_first_stage_requests(requests, padded_windows)
        first_stage_tiles = iter(map_tiles(self.first_stage, first_stage_requests))
        unread_windows = deque(request.window for request in first_stage_requests)
        buffer: list[Tile] = []
        unreported_counts = Counter[str]()

        def load_request(index: int) -> TileRequest:
            padded_window = padded_windows[index]
            buffer[:] = [tile for tile in buffer if tile.window.bottom > first_needed_rows[index]]
            while unread_windows and unread_windows[0].top < padded_window.bottom:
                unread_windows.popleft()
                buffer.append(next(first_stage_tiles))
                unreported_counts.update(buffer[-1].pixel_counts)
            tiles = [tile for tile in buffer if tile.window.intersect(padded_window).pixel_count]
            return replace(requests[index], padded_window=padded_window, cached_tiles=tiles)

        lazy_requests = LazyTileRequests(requests=requests, load_request=load_request)
        for tile in map_tiles(self.second_stage, lazy_requests):
            yield replace(tile, pixel_counts=unreported_counts.copy())
            unreported_counts.clear()

    def _create_first_stage_requests(
        self, requests: Sequence[TileRequest], padded_windows: Sequence[PixelWindow]
    ) -> list[TileRequest]:
        """Return requests that cover `padded_windows` within the region, from top to bottom."""
        statistics_window = PixelWindow.from_windows([request.window for request in requests])
        input_region = self.region.intersect(Region(padded_windows))
        windows = sorted(input_region.split_into_tiles(*self.first_stage_tile_shape))
        return [
            TileRequest(window=window, statistics_window=statistics_window) for window in windows
        ]
