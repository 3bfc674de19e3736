"""The map tool that digitises labels."""

from __future__ import annotations

from qgis.core import QgsGeometry, QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor

_DRAG_THRESHOLD_PIXELS = 8  # a shorter movement counts as a click
_FILL_ALPHA = 140


class LabelMapTool(QgsMapTool):
    """A tool that emits clicks and freehand polygons, in the canvas's CRS."""

    clicked = pyqtSignal(object)  # QgsPointXY
    right_clicked = pyqtSignal(object)  # QgsPointXY
    polygon_digitised = pyqtSignal(object)  # QgsGeometry

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.fill_colour = QColor("white")
        self._press_position = QPoint()
        self._vertices: list[QgsPointXY] = []
        self._rubber_band: QgsRubberBand | None = None

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        self.cancel_drag()
        if event.button() == Qt.MouseButton.LeftButton:
            self._press_position = event.pos()
            self._vertices = [event.mapPoint()]

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if not self._vertices:
            return
        self._vertices.append(event.mapPoint())
        distance = (event.pos() - self._press_position).manhattanLength()
        if self._rubber_band is None and distance > _DRAG_THRESHOLD_PIXELS:
            self._rubber_band = self._create_rubber_band()
        if self._rubber_band is not None:
            self._rubber_band.setToGeometry(QgsGeometry.fromPolygonXY([self._vertices]), None)

    def _create_rubber_band(self) -> QgsRubberBand:
        rubber_band = QgsRubberBand(self.canvas(), QgsWkbTypes.GeometryType.PolygonGeometry)
        fill_colour = QColor(self.fill_colour)
        fill_colour.setAlpha(_FILL_ALPHA)
        rubber_band.setFillColor(fill_colour)
        rubber_band.setStrokeColor(QColor("white"))
        rubber_band.setWidth(2)
        return rubber_band

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        vertices = self._vertices
        is_drag = self._rubber_band is not None
        self.cancel_drag()
        if event.button() == Qt.MouseButton.RightButton:
            self.right_clicked.emit(event.mapPoint())
        elif is_drag:
            # A freehand ring may intersect itself. The zero buffer drops the line parts that
            # makeValid leaves.
            polygon = QgsGeometry.fromPolygonXY([vertices]).makeValid().buffer(0, 1)
            self.polygon_digitised.emit(polygon)
        elif vertices:
            self.clicked.emit(vertices[0])

    def deactivate(self) -> None:
        self.cancel_drag()
        super().deactivate()

    def cancel_drag(self) -> None:
        """Discard the polygon that is being digitised."""
        if self._rubber_band is not None:
            self.canvas().scene().removeItem(self._rubber_band)
        self._vertices = []
        self._rubber_band = None
