"""Helpers for the scripts that run inside QGIS desktop. A failed step exits QGIS with status 1."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

import qgis.utils
from qgis.core import QgsApplication, QgsMapLayer, QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QMessageBox, QWidget

IMAGE_DIRECTORY = Path(os.environ["BANDFOLD_IMAGES"])
WINDOW_GEOMETRY = (0, 0, 1400, 860)  # x, y, width and height, in screen pixels
_POLL_INTERVAL_SECONDS = 0.01
_MESSAGE_BOX_POLL_INTERVAL_MILLISECONDS = 1000
_STARTUP_DELAY_MILLISECONDS = 1000

iface = qgis.utils.iface
project = QgsProject.instance()


def check_condition(condition: object, description: str) -> None:
    """Print `description` if `condition` is true, or else raise `RuntimeError`."""
    if not condition:
        raise RuntimeError(f"Failed: {description}")
    print(f"ok: {description}", file=sys.__stdout__, flush=True)


def process_events(duration: float = 1) -> None:
    """Run Qt's event loop for `duration` seconds."""
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        QgsApplication.processEvents()
        time.sleep(_POLL_INTERVAL_SECONDS)


def wait_until(
    condition: Callable[[], object], *, timeout: float = 120, repaint_delay: float = 1
) -> None:
    """Process events until `condition` returns a true value, and for `repaint_delay` seconds more.

    Raise `TimeoutError` if it is still false after `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    process_events(_POLL_INTERVAL_SECONDS)
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after timeout={timeout} s.")
        process_events(_POLL_INTERVAL_SECONDS)
    process_events(repaint_delay)


def save_screenshot(widget: QWidget, image_name: str) -> None:
    """Save `widget` as <image_name>.png, once the canvas has finished rendering."""
    wait_until(lambda: not iface.mapCanvas().isDrawing())
    widget.grab().save(str(IMAGE_DIRECTORY / f"{image_name}.png"))


def get_layers_by_name() -> dict[str, QgsMapLayer]:
    """Return the project's layers by name."""
    return {layer.name(): layer for layer in project.mapLayers().values()}


def _exit_on_message_box() -> None:
    """Exit if a message box is open, since it would block the script indefinitely."""
    modal_widget = QgsApplication.activeModalWidget()
    if isinstance(modal_widget, QMessageBox):
        print(f"Failed: unexpected message: {modal_widget.text()}", file=sys.__stderr__, flush=True)
        os._exit(1)


def _exit_on_exception(
    error_type: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    traceback.print_exception(error_type, error, trace, file=sys.__stderr__)
    iface.mainWindow().grab().save(str(IMAGE_DIRECTORY / "failure.png"))
    os._exit(1)


def _run_scenario(scenario: Callable[[], None]) -> None:
    message_box_timer = QTimer(timeout=_exit_on_message_box)
    message_box_timer.start(_MESSAGE_BOX_POLL_INTERVAL_MILLISECONDS)
    sys.excepthook = _exit_on_exception  # QGIS would only log an exception in a slot
    try:
        scenario()
    except Exception as error:
        _exit_on_exception(type(error), error, error.__traceback__)


def schedule_scenario(scenario: Callable[[], None]) -> None:
    """Call `scenario` once QGIS has started."""
    QTimer.singleShot(_STARTUP_DELAY_MILLISECONDS, lambda: _run_scenario(scenario))
