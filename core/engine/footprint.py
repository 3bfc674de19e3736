"""The pixels that a map was trained on, run-length encoded to fit in a tag of its raster."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from rasterio import Affine

from ..model.window import PixelWindow
from .grid import Grid

MAX_RUN_COUNT = 100_000

_TAG_NAME = "BANDFOLD_TRAINING"
_STORED_DTYPE = "<i4"
_BYTES_PER_RUN = 12
_TRANSLATION_TOLERANCE = 1e-4  # of each coefficient of a transform between pixel grids


def encode_mask_runs(window: PixelWindow, mask: np.ndarray) -> np.ndarray:
    """Return the (n, 3) row, first column and length of each run in the 2-D `mask` of `window`."""
    nonempty_rows = np.flatnonzero(mask.any(axis=1))
    # Along a row, the transitions alternate between a run's start and its end.
    transitions = np.diff(mask[nonempty_rows], axis=1, prepend=False, append=False)
    row_indices, columns = np.nonzero(transitions)
    rows = nonempty_rows[row_indices[::2]]
    starts = columns[::2]
    stops = columns[1::2]
    return np.column_stack([rows + window.top, starts + window.left, stops - starts])


@dataclass(frozen=True)
class TrainingFootprint:
    """A set of pixels, as runs along the rows."""

    runs: np.ndarray  # (n, 3): row, first column and length

    @classmethod
    def from_positions(cls, positions: np.ndarray) -> TrainingFootprint:
        """Return the footprint of `positions`, (n, 2) distinct rows and columns."""
        lengths = np.ones(len(positions), int)
        return cls(runs=np.column_stack([np.unique(positions, axis=0), lengths]))

    def read_mask(self, window: PixelWindow) -> np.ndarray:
        """Return the (rows, columns) mask of the pixels of `window` that are in the footprint."""
        height, width = window.shape
        is_in_rows = (self.runs[:, 0] >= window.top) & (self.runs[:, 0] < window.bottom)
        rows, starts, lengths = self.runs[is_in_rows].T
        transitions = np.zeros((height, width + 1), np.int32)
        for columns, increment in ((starts, 1), (starts + lengths, -1)):
            window_columns = np.clip(columns - window.left, 0, width)
            np.add.at(transitions, (rows - window.top, window_columns), increment)
        return transitions.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0

    def to_tags(self, grid: Grid) -> dict[str, str]:
        """Return the tag for a raster on `grid`, with the runs delta-encoded and compressed."""
        deltas = np.diff(self.runs, axis=0, prepend=0).T.astype(_STORED_DTYPE)
        encoded_runs = base64.b64encode(zlib.compress(deltas.tobytes())).decode()
        return {_TAG_NAME: json.dumps({"transform": tuple(grid.affine)[:6], "runs": encoded_runs})}

    @classmethod
    def from_tags(cls, tags: Mapping[str, str], grid: Grid) -> TrainingFootprint | None:
        """Return the footprint in the `tags` of a raster on `grid`, which may have been clipped.

        Return None if the tag is missing or malformed, or if the raster has been resampled.
        """
        try:
            document = json.loads(tags[_TAG_NAME])
            compressed_bytes = base64.b64decode(document["runs"])
            max_bytes = _BYTES_PER_RUN * MAX_RUN_COUNT
            delta_bytes = zlib.decompressobj().decompress(compressed_bytes, max_bytes)
            deltas = np.frombuffer(delta_bytes, _STORED_DTYPE).reshape(3, -1).T
            runs = deltas.cumsum(axis=0, dtype=np.int64)
            pixel_transform = ~grid.affine * Affine(*document["transform"])
        except (KeyError, TypeError, ValueError, zlib.error):
            return None
        column_offset, row_offset = np.round([pixel_transform.c, pixel_transform.f])
        translation = Affine.translation(column_offset, row_offset)
        if not pixel_transform.almost_equals(translation, _TRANSLATION_TOLERANCE):
            return None
        return cls(runs=runs + [int(row_offset), int(column_offset), 0])
