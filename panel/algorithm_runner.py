"""Running Bandfold's Processing algorithms as background tasks, as their dialogs do."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgorithm,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEventLoop, QObject, pyqtSignal

from ..algorithms.translation import tr
from ..core.runtime.errors import BandfoldError
from .state import Progress

ProcessingValues = dict[str, Any]  # an algorithm's parameters or results, by name
SuccessHandler = Callable[[ProcessingValues, list[str]], None]  # receives results and warnings

_POLL_INTERVAL_SECONDS = 0.01


def create_layer_output(path: Path) -> QgsProcessingOutputLayerDefinition:
    """Return an output parameter that writes to `path` and is then added to the project."""
    return QgsProcessingOutputLayerDefinition(str(path), QgsProject.instance())


class _RecordingFeedback(QgsProcessingFeedback):
    def __init__(self) -> None:
        super().__init__(logFeedback=False)
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def reportError(self, error: str, fatal: bool = False) -> None:
        self.errors.append(error)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)


@dataclass(frozen=True, kw_only=True)
class _AlgorithmRun:
    """References to the objects that a task uses, which QGIS does not keep alive."""

    algorithm: QgsProcessingAlgorithm
    context: QgsProcessingContext
    feedback: _RecordingFeedback
    on_success: SuccessHandler

    def load_results(self, results: ProcessingValues, *, is_successful: bool) -> None:
        """Load the output layers and call `on_success`, or raise the algorithm's error."""
        from processing.gui.Postprocessing import handleAlgorithmResults

        if self.feedback.isCanceled():
            return
        if not is_successful:
            raise BandfoldError(" ".join(self.feedback.errors) or tr("The algorithm failed."))
        for path in self.context.layersToLoadOnCompletion():
            # Use the output's label as the layer's name, whatever the user's QGIS settings are.
            self.context.layerToLoadOnCompletionDetails(path).forceName = True
        handleAlgorithmResults(self.algorithm, self.context, self.feedback)
        self.on_success(results, self.feedback.warnings)


class AlgorithmRunner(QObject):
    """A runner of one algorithm at a time. `progress` is None while it is idle."""

    progress_changed = pyqtSignal()
    finished = pyqtSignal(object)  # a function that loads the results, or raises BandfoldError

    def __init__(self) -> None:
        super().__init__()
        self.progress: Progress | None = None
        self._task: QgsProcessingAlgRunnerTask = None
        self._run: _AlgorithmRun | None = None

    def start(
        self,
        description: str,
        algorithm_name: str,
        parameters: ProcessingValues,
        on_success: SuccessHandler,
    ) -> None:
        """Start "bandfold:`algorithm_name`". `on_success` is called once its layers are loaded."""
        from processing.tools.dataobjects import createContext

        if self.progress is not None:
            message = tr("{} is still in progress; wait, or cancel it.")
            raise BandfoldError(message.format(self.progress.description))
        registry = QgsApplication.processingRegistry()
        algorithm = registry.createAlgorithmById(f"bandfold:{algorithm_name}")
        feedback = _RecordingFeedback()
        context = createContext(feedback)
        self._task = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback)
        self._run = _AlgorithmRun(
            algorithm=algorithm, context=context, feedback=feedback, on_success=on_success
        )
        self.progress = Progress(description=description, fraction=0)
        self._task.progressChanged.connect(self._update_progress)
        self._task.executed.connect(self._finish_run)
        # Otherwise the results would be added to the next project.
        QgsProject.instance().cleared.connect(self.cancel)
        QgsApplication.taskManager().addTask(self._task)

    def _update_progress(self, percent: float) -> None:
        if self.progress is not None:
            self.progress = replace(self.progress, fraction=percent / 100)
        self.progress_changed.emit()

    def _finish_run(self, is_successful: bool, results: ProcessingValues) -> None:
        QgsProject.instance().cleared.disconnect(self.cancel)
        self._task = None
        self.progress = None
        if self._run is not None:
            self.finished.emit(
                partial(self._run.load_results, results, is_successful=is_successful)
            )

    def _has_task(self) -> bool:
        return self._task is not None and not sip.isdeleted(self._task)

    def cancel(self) -> None:
        """Cancel the running algorithm, which then leaves its output files unchanged."""
        if self._has_task():
            self._task.cancel()

    def close(self) -> None:
        """Cancel and wait, since the task needs its context and the plugin's code until it ends."""
        self.cancel()
        while self._has_task():
            QgsApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            time.sleep(_POLL_INTERVAL_SECONDS)
