"""The adapter from the `Feedback` of `core` to QgsProcessingFeedback."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication

from ..core.runtime.feedback import Feedback
from .translation import tr


class QgisFeedback(Feedback):
    """Forwards the log and the progress to `feedback`, and polls it for cancellation."""

    def __init__(self, feedback: Any) -> None:
        self._feedback = feedback
        self._phase = ""
        self._reported_fraction = 0.0

    def info(self, message: str) -> None:
        self._feedback.pushInfo(message)

    def warn(self, message: str) -> None:
        self._feedback.pushWarning(message)

    def progress(self, fraction: float, phase: str) -> None:
        if phase and phase != self._phase:
            self._phase = phase
            self._feedback.setProgressText(f"{tr(phase)}…")
        if fraction > self._reported_fraction:
            self._reported_fraction = fraction
            self._feedback.setProgress(100 * fraction)

    def cancelled(self) -> bool:
        if QgsApplication.platform() == "qgis_process":
            QgsApplication.processEvents()  # qgis_process receives Ctrl+C through its event loop
        return self._feedback.isCanceled()
