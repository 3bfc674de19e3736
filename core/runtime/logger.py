"""The log of one run, with the warnings and corrections that its report repeats."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from .feedback import Feedback


@dataclass(frozen=True, kw_only=True)
class AppliedCorrection:
    """An automatic correction that ran on the input `source_name`."""

    kind: Enum  # a `Correction`
    source_name: str
    description: str  # a sentence that gives its size


class Logger:
    """Sends log messages to `feedback`. Without one, it discards them."""

    def __init__(self, feedback: Feedback | None = None) -> None:
        self._feedback = feedback
        self.warnings: list[str] = []
        self.corrections: list[AppliedCorrection] = []

    def info(self, message: str) -> None:
        """Log an informational `message`."""
        if self._feedback is not None:
            self._feedback.info(message)

    def warn(self, message: str) -> None:
        """Log `message` as a warning, and retain it for the report."""
        if self._feedback is not None:
            self.warnings.append(message)
            self._feedback.warn(message)

    def record_corrections(self, corrections: Iterable[AppliedCorrection]) -> None:
        """Log `corrections`, and retain them for the report."""
        for correction in corrections:
            self.corrections.append(correction)
            self.info(
                f"Automatic correction of {correction.source_name}: {correction.kind}. "
                f"{correction.description}"
            )
