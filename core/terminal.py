"""The command's log and progress bar, both on standard error."""

from __future__ import annotations

import sys
from types import FrameType

from tqdm import tqdm

from .runtime.feedback import Feedback

_BAR_FORMAT = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"


class TerminalFeedback(Feedback):
    """Feedback for the command. The progress bar is shown only if stderr is a terminal."""

    def __init__(self) -> None:
        self._bar = tqdm(total=1, leave=False, disable=None, bar_format=_BAR_FORMAT, miniters=0)
        self._is_interrupted = False

    def info(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def warn(self, message: str) -> None:
        self.info(f"Warning: {message}")

    def progress(self, fraction: float, phase: str) -> None:
        self._bar.set_description_str(phase, refresh=False)
        increment = min(fraction, 1) - self._bar.n
        self._bar.update(max(increment, 0))

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        """Request cancellation of the job. This is the handler of SIGINT and SIGTERM."""
        self._is_interrupted = True

    def cancelled(self) -> bool:
        return self._is_interrupted

    def close(self) -> None:
        """Remove the progress bar."""
        self._bar.close()
