"""The panel on its own canvas, driven by Qt events, for the tests and the benchmark."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QEvent, QPoint, QPointF, Qt
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest

from bandfold.panel.controller import PanelController
from bandfold.panel.state import PanelState
from bandfold.panel.transforms import get_canvas_crs

LEFT_BUTTON = Qt.MouseButton.LeftButton
RIGHT_BUTTON = Qt.MouseButton.RightButton
_POLL_INTERVAL_SECONDS = 0.002


def wait_until(condition: Callable[[], object], timeout: float = 600) -> None:
    """Process Qt events until `condition` returns a true value, for at most `timeout` seconds."""
    deadline = time.monotonic() + timeout
    QgsApplication.processEvents()
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after timeout={timeout} s.")
        time.sleep(_POLL_INTERVAL_SECONDS)
        QgsApplication.processEvents()


class PanelDriver:
    """A user's actions on an open panel, whose canvas has `width` × `height` screen pixels."""

    def __init__(self, width: int = 600, height: int = 480) -> None:
        self.canvas = QgsMapCanvas()
        self.canvas.resize(width, height)
        self.canvas.show()
        self.controller = PanelController(self.canvas)
        self.view = self.controller.view
        self.preview = self.controller.preview
        self.view.dock.show()

    @property
    def state(self) -> PanelState:
        """The state that the panel rendered last."""
        return self.controller.state

    def close(self) -> None:
        """Close the panel and its canvas."""
        self.controller.close()
        self.view.dock.hide()
        self.canvas.hide()

    def select_layer(self, box: QgsMapLayerComboBox, layer: QgsMapLayer) -> None:
        """Add `layer` to the project, and select it in `box` as a user would."""
        QgsProject.instance().addMapLayer(layer)
        QgsApplication.processEvents()
        box.setLayer(layer)
        box.activated.emit(box.currentIndex())

    def open_scene(
        self, path: str | Path, canvas_crs: QgsCoordinateReferenceSystem | None = None
    ) -> QgsRasterLayer:
        """Show the whole raster at `path`, and wait until its pixels can be labelled."""
        scene = QgsRasterLayer(str(path), "scene")
        self.canvas.setDestinationCrs(canvas_crs or scene.crs())
        extent = self.canvas.mapSettings().layerExtentToOutputExtent(scene, scene.extent())
        self.canvas.setExtent(extent)
        self.select_layer(self.view.scene_box, scene)
        wait_until(lambda: self.preview.status.is_scene_open or self.preview.status.error_message)
        return scene

    def wait_until_idle(self) -> None:
        """Wait until the preview has converged or failed."""
        wait_until(lambda: self.preview.status.is_converged or self.preview.status.error_message)

    def wait_for_algorithm(self) -> None:
        """Wait until no algorithm is running."""
        wait_until(lambda: self.state.run_progress is None)

    def pixel_to_screen(self, row: int, column: int) -> QPoint:
        """Return the position on the canvas of a pixel's centre."""
        outline = self.preview.create_pixel_outline((row, column))
        centre = outline.to_crs(get_canvas_crs(self.canvas)).centroid().asPoint()
        point = self.canvas.getCoordinateTransform().transform(centre)
        return QPoint(int(point.x()), int(point.y()))

    def click_pixel(self, row: int, column: int, button: Qt.MouseButton = LEFT_BUTTON) -> None:
        """Click a pixel's centre with `button`."""
        QTest.mouseClick(self.canvas.viewport(), button, pos=self.pixel_to_screen(row, column))

    def drag_over_pixels(self, *pixels: tuple[int, int]) -> None:
        """Drag the mouse through `pixels`, each a row and a column."""
        viewport = self.canvas.viewport()
        points = [self.pixel_to_screen(*pixel) for pixel in pixels]
        modifiers = Qt.KeyboardModifier.NoModifier
        QTest.mousePress(viewport, LEFT_BUTTON, pos=points[0])
        for point in points[1:]:  # QTest.mouseMove needs a real screen
            event = QMouseEvent(
                QEvent.Type.MouseMove, QPointF(point), LEFT_BUTTON, LEFT_BUTTON, modifiers
            )
            QgsApplication.sendEvent(viewport, event)
        QTest.mouseRelease(viewport, LEFT_BUTTON, pos=points[-1])

    def press_keys(self, *keys: str | Qt.Key) -> None:
        """Press and release each of `keys` on the canvas."""
        for key in keys:
            QTest.keyClick(self.canvas, key)

    def add_class(self, name: str) -> None:
        """Enter `name` as a new class."""
        self.view.class_name_edit.setText(name)
        QTest.keyClick(self.view.class_name_edit, Qt.Key.Key_Return)

    def get_label_counts(self) -> dict[str, int]:
        """Return the count on each class's button, by class name."""
        classes = [button.label_class for button in self.view.class_buttons.buttons]
        return {label_class.name: label_class.label_count for label_class in classes}
