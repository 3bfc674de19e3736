"""Cooperative cancellation of one run, from Python code and from compiled kernels."""

from __future__ import annotations

import numpy as np

from .errors import Cancelled


class CancellationToken:
    """A flag that all threads of a run share."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.uint8)  # an array, so that numba kernels can poll it

    def cancel(self) -> None:
        """Set the flag. Running tasks end at their next check."""
        self.flag[0] = 1

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the flag is set."""
        if self.flag[0]:
            raise Cancelled
