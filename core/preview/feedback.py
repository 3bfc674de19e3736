"""The `Feedback` through which a preview session cancels and observes its own computations."""

from __future__ import annotations

from collections.abc import Callable

from ..runtime.feedback import Feedback


class CancellableFeedback(Feedback):
    """Feedback that polls `is_cancelled`, forwards progress to `on_progress` and keeps warnings."""

    def __init__(
        self,
        is_cancelled: Callable[[], bool],
        on_progress: Callable[[float, str], None] | None = None,
    ) -> None:
        self._is_cancelled = is_cancelled
        self._on_progress = on_progress
        self.warnings: list[str] = []

    def info(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def progress(self, fraction: float, phase: str) -> None:
        if self._on_progress is not None:
            self._on_progress(fraction, phase)

    def cancelled(self) -> bool:
        return self._is_cancelled()
