"""The link between a `PreviewSession` and the canvas: viewports and labels in, events out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import (
    QgsApplication,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QObject, Qt, QTimer, pyqtSignal

from ..algorithms.datum import create_transform_factory
from ..algorithms.layers import create_raster_source
from ..algorithms.translation import tr
from ..core.preview import events
from ..core.preview.session import PreviewSession, load_no_features
from ..core.runtime.errors import BandfoldError
from .label_layer import LabelLayer
from .overlay import CanvasOverlay
from .state import PreviewStatus, Progress
from .transforms import ReferencedGeometry

if TYPE_CHECKING:
    from ..core.preview.geometry import Pixel, Point, SceneGeometry

_REPAINT_INTERVAL_MILLISECONDS = 200  # while tiles arrive
_FALLBACK_WIDTH_PIXELS = 100  # the scene's assumed width on screen, if it cannot be computed


def _create_polygon(points: Sequence[Point]) -> QgsGeometry:
    return QgsGeometry.fromPolygonXY([[QgsPointXY(x, y) for x, y in points]])


class PreviewController(QObject):
    """The owner of the current `session`, whose events it handles on the GUI thread."""

    status_changed = pyqtSignal()
    query_point_selected = pyqtSignal(object)  # QueryPointSelected
    spectra_computed = pyqtSignal(object)  # SpectraComputed
    _event_emitted = pyqtSignal(object, object)  # a session and its event, from its threads

    def __init__(self, canvas: QgsMapCanvas, overlay: CanvasOverlay) -> None:
        super().__init__()
        self._canvas = canvas
        self._overlay = overlay
        self.session: PreviewSession | None = None
        self.scene: QgsRasterLayer = None
        self.status = PreviewStatus()
        self._geometry: SceneGeometry | None = None
        self._stopping_sessions: list[PreviewSession] = []
        self._repaint_timer = QTimer(self, singleShot=True, timeout=overlay.invalidate_tiles)
        self._event_emitted.connect(self._handle_event, Qt.ConnectionType.QueuedConnection)
        canvas.extentsChanged.connect(self._update_viewport)
        canvas.destinationCrsChanged.connect(self._update_viewport)

    def start(self, scene: QgsRasterLayer, label_layer: LabelLayer | None) -> None:
        """Start a session on `scene`, after stopping any other."""
        self.stop()
        self.scene = scene
        self._overlay.tile_crs = scene.crs()
        context = QgsProcessingContext()
        context.setProject(QgsProject.instance())
        session: PreviewSession = PreviewSession(
            create_raster_source(scene),
            Path(QgsProcessingUtils.tempFolder()),
            lambda event: self._event_emitted.emit(session, event),
            thread_count=max(QgsApplication.maxThreads(), 0),
            transform_factory=create_transform_factory(context),
        )
        self.session = session
        preparation = Progress(description=tr("Opening the scene"), fraction=0)
        self.status = PreviewStatus(is_running=True, preparation=preparation)
        self.submit_labels(label_layer)
        session.start()

    def stop(self) -> None:
        """Stop the session, without waiting for its threads."""
        self._stopping_sessions = [
            session for session in self._stopping_sessions if not session.join(timeout=0)
        ]
        if self.session is not None:
            self.session.stop()
            self._stopping_sessions.append(self.session)
        self.session = None
        self.scene = None
        self._geometry = None
        self.status = PreviewStatus()
        self._overlay.retain_tiles(frozenset())

    def close(self) -> None:
        """Stop the session and join all threads, since QGIS crashes if it exits while one runs."""
        self.stop()
        self._repaint_timer.stop()
        self._canvas.extentsChanged.disconnect(self._update_viewport)
        self._canvas.destinationCrsChanged.disconnect(self._update_viewport)
        while self._stopping_sessions:
            self._stopping_sessions.pop().join()

    def submit_labels(self, label_layer: LabelLayer | None) -> None:
        """Request a refit on the current features of `label_layer`."""
        if self.session is not None:
            load_labels = load_no_features if label_layer is None else label_layer.create_loader()
            self.status = replace(self.status, labels_version=self.session.set_labels(load_labels))

    def _update_viewport(self) -> None:
        if self.session is None or self._geometry is None:
            return
        canvas = self._canvas
        extent = canvas.mapSettings().mapToLayerCoordinates(self.scene, canvas.extent())
        screen_pixel_size = (extent.area() / max(canvas.width() * canvas.height(), 1)) ** 0.5
        if not extent.isFinite() or extent.isEmpty():  # it exceeds the domain of the scene's CRS
            extent = self.scene.extent()
            screen_pixel_size = extent.width() / _FALLBACK_WIDTH_PIXELS
        extent = extent.intersect(self.scene.extent())
        viewport = None
        if not extent.isEmpty():
            ring = QgsGeometry.fromRect(extent).asPolygon()[0]
            corners = [(point.x(), point.y()) for point in ring]
            viewport = self._geometry.create_viewport(corners, screen_pixel_size)
        self.session.set_viewport(viewport)

    def find_pixel(self, location: ReferencedGeometry) -> Pixel | None:
        """Return the pixel at the centroid of `location`, or None outside an open scene."""
        if self._geometry is None:
            return None
        point = location.to_crs(self.scene.crs()).centroid().asPoint()
        if not self.scene.extent().contains(point):
            return None
        return self._geometry.find_pixel((point.x(), point.y()))

    def create_pixel_outline(self, pixel: Pixel) -> ReferencedGeometry:
        """Return the polygon of `pixel`, which is empty until the scene is open."""
        corners = [] if self._geometry is None else self._geometry.compute_pixel_corners(pixel)
        return ReferencedGeometry(geometry=_create_polygon(corners), crs=self.scene.crs())

    def check_scene_open(self) -> None:
        """Raise `BandfoldError` unless the scene's grid is known, which labelling requires."""
        if self.session is None:
            raise BandfoldError(tr("The preview has stopped; press Restart."))
        if self._geometry is None:
            raise BandfoldError(tr("The scene is still opening; try again in a moment."))

    def _handle_event(self, session: PreviewSession, event: events.PreviewEvent) -> None:
        if session is not self.session:
            return
        match event:
            case events.TileRendered():
                self._overlay.add_tile(event)
                if not self._repaint_timer.isActive():
                    self._repaint_timer.start(_REPAINT_INTERVAL_MILLISECONDS)
                return  # tiles are too frequent to refresh the widgets for each
            case events.ActiveTilesChanged():
                self._overlay.retain_tiles(event.tiles)
                self.status = replace(self.status, has_features=True)
            case events.SceneOpened():
                self._set_geometry(event.geometry)
            case events.PreparationProgressed():
                preparation = Progress(description=event.phase, fraction=event.fraction)
                self.status = replace(self.status, preparation=preparation)
            case events.PreparationFinished():
                self.status = replace(self.status, preparation=None)
            case events.ViewportRendered():
                self.status = replace(self.status, rendered_version=event.labels_version)
                if self._repaint_timer.isActive():
                    self._repaint_timer.stop()
                    self._overlay.invalidate_tiles()
            case events.PreviewConverged():
                self.status = replace(self.status, converged_version=event.labels_version)
            case events.LabelWarningsChanged():
                self.status = replace(self.status, warnings=event.warnings)
            case events.QueryPointSelected():
                self.query_point_selected.emit(event)
            case events.SpectraComputed():
                self.spectra_computed.emit(event)
            case events.PreviewFailed():
                self._stop_with_error(event.message)
        self.status_changed.emit()

    def _set_geometry(self, geometry: SceneGeometry) -> None:
        if not _create_polygon(geometry.compute_corners()).intersects(self.scene.extent()):
            message = tr(
                "QGIS does not show {} at its georeferenced position; run Open a product on its "
                "file, and select that layer."
            )
            self._stop_with_error(message.format(self.scene.name()))
            return
        self._geometry = geometry
        self.status = replace(self.status, is_scene_open=True)
        self._update_viewport()

    def _stop_with_error(self, message: str) -> None:
        self.stop()
        self.status = PreviewStatus(error_message=message)
