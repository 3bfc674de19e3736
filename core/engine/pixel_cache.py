"""A cache of node values at individual pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..runtime.execution import Runtime
from .executor import TileExecutor
from .region import ROW_KEY_STRIDE
from .tile import NodeValues

_EVICTION_THRESHOLD_PIXELS = 40_000  # a cache this full keeps only the pixels of the request


def encode_positions(positions: np.ndarray) -> np.ndarray:
    """Return a unique int64 key for each of `positions`, (n, 2) rows and columns."""
    return positions.astype(np.int64) @ [ROW_KEY_STRIDE, 1]


class PixelValueCache:
    """The values of the nodes `node_names` at the pixels that were requested so far."""

    def __init__(self, executor: TileExecutor, node_names: Sequence[str]) -> None:
        self._executor = executor
        self._keys = np.empty(0, np.int64)
        self._node_values = {
            name: np.empty((0, executor.graph.feature_counts[name]), np.float32)
            for name in node_names
        }

    def evaluate_at_pixels(self, positions: np.ndarray, runtime: Runtime) -> NodeValues:
        """Return each node's (n, features) values at `positions`, (n, 2) rows and columns.

        Only uncached pixels are computed. Invalid pixels are NaN.
        """
        requested_keys = encode_positions(positions)
        new_positions = np.unique(positions[~np.isin(requested_keys, self._keys)], axis=0)
        if len(new_positions):
            new_values = self._executor.evaluate_at_pixels(
                list(self._node_values), new_positions, runtime
            )
            has_capacity = len(self._keys) < _EVICTION_THRESHOLD_PIXELS
            is_retained = np.isin(self._keys, requested_keys) | has_capacity
            self._keys = np.concatenate([self._keys[is_retained], encode_positions(new_positions)])
            self._node_values = {
                name: np.vstack([values[is_retained], new_values[name]])
                for name, values in self._node_values.items()
            }
        order = np.argsort(self._keys)
        cache_indices = order[np.searchsorted(self._keys, requested_keys, sorter=order)]
        return {name: values[cache_indices] for name, values in self._node_values.items()}
