"""What the panel paints on the canvas: the preview, label markers, and a crosshair on the target.

It is a canvas item and not a layer, so it is not saved in the project, and repainting it does not
make QGIS render the layers again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsPointXY,
)
from qgis.gui import QgsMapCanvas, QgsMapCanvasItem
from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from ..core.preview.events import TileRendered
from .label_classes import to_class_key
from .label_layer import LabelLayer
from .state import OverlayMode
from .transforms import ReferencedGeometry, create_transform, get_canvas_crs

if TYPE_CHECKING:
    from ..core.preview.feature_cache import PreviewTile
    from ..core.preview.rendering import RenderedTile

_DOT_RADIUS_PIXELS = 4.5  # of the marker for a label that is too small to see
_MIN_CROSSHAIR_RADIUS_PIXELS = 38
_TICK_INSIDE_PIXELS = 22  # how far the crosshair's ticks extend from its circle
_TICK_OUTSIDE_PIXELS = 8
_CROSSHAIR_COLOUR = "#ffe600"
# More markers than these would hide the map.
_MAX_DOT_COUNT = 800
_MAX_LABEL_COUNT = 3000


class CanvasOverlay(QgsMapCanvasItem):
    """A canvas item that caches one image of the tiles and one of the label markers."""

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self._bounds = QRectF()
        self._tile_image: QImage | None = None
        self._marker_image: QImage | None = None
        self._tiles: dict[PreviewTile, TileRendered] = {}
        self._tile_opacity = 1.0
        self._label_layer: LabelLayer | None = None
        self.tile_crs = QgsCoordinateReferenceSystem()
        self.mode = OverlayMode.CLASSES
        self.target: ReferencedGeometry | None = None  # the pixel or point to be labelled
        self.updatePosition()

    @property
    def has_tiles(self) -> bool:
        """Whether there is a preview to paint."""
        return bool(self._tiles)

    def set_appearance(
        self, mode: OverlayMode, tile_opacity: float, label_layer: LabelLayer | None
    ) -> None:
        """Show the tiles' `mode` image at `tile_opacity`, under markers for `label_layer`."""
        self._tile_opacity = tile_opacity
        if mode is not self.mode or label_layer is not self._label_layer:
            self.mode = mode
            self._label_layer = label_layer
            self.invalidate_tiles()
            self.invalidate_markers()

    def set_target(self, target: ReferencedGeometry | None) -> None:
        """Put the crosshair on `target`; None removes it."""
        self.target = target
        self.update()

    def add_tile(self, event: TileRendered) -> None:
        """Store the tile of `event`. It appears after `invalidate_tiles`."""
        self._tiles[event.rendered_tile.tile] = event

    def retain_tiles(self, tiles: Collection[PreviewTile]) -> None:
        """Discard all stored tiles except `tiles`."""
        if self._tiles.keys() - tiles:
            self._tiles = {tile: event for tile, event in self._tiles.items() if tile in tiles}
            self.invalidate_tiles()

    def invalidate_tiles(self) -> None:
        """Schedule a repaint of the tiles."""
        self._tile_image = None
        self.update()

    def invalidate_markers(self) -> None:
        """Schedule a repaint of the label markers."""
        self._marker_image = None
        self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def updatePosition(self) -> None:
        self.prepareGeometryChange()
        size = self._canvas.mapSettings().outputSize()
        self._bounds = QRectF(0, 0, size.width(), size.height())
        self.invalidate_tiles()
        self.invalidate_markers()

    def paint(self, painter: QPainter, *_: object) -> None:
        target_outline = self._project_target()
        if self.mode is not OverlayMode.HIDDEN and self._tiles:
            if self._tile_image is None:
                self._tile_image = self._render_image(self._paint_tiles)
            painter.save()
            if target_outline:  # leave a hole, so that the user sees the scene around the target
                radius = _compute_crosshair_radius(target_outline)
                clip_path = QPainterPath()
                clip_path.addRect(self._bounds)
                clip_path.addEllipse(target_outline.boundingRect().center(), radius, radius)
                painter.setClipPath(clip_path)
            painter.setOpacity(self._tile_opacity)
            painter.drawImage(QPointF(), self._tile_image)
            painter.restore()
        if self._label_layer is not None:
            if self._marker_image is None:
                self._marker_image = self._render_image(self._paint_markers)
            painter.drawImage(QPointF(), self._marker_image)
        if target_outline:
            _paint_crosshair(painter, target_outline)

    def _render_image(self, paint_content: Callable[[QPainter], None]) -> QImage:
        pixel_ratio = self._canvas.devicePixelRatioF()
        size = (self._bounds.size() * pixel_ratio).toSize()
        image = QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
        image.setDevicePixelRatio(pixel_ratio)
        image.fill(0)
        painter = QPainter(image)
        with suppress(QgsCsException):  # the canvas's extent exceeds the domain of a layer's CRS
            paint_content(painter)
        painter.end()
        return image

    def _create_canvas_transform(self, crs: QgsCoordinateReferenceSystem) -> QgsCoordinateTransform:
        return create_transform(crs, get_canvas_crs(self._canvas))

    def _project_points(
        self, points: Sequence[QgsPointXY], transform: QgsCoordinateTransform
    ) -> QPolygonF:
        """Return `points` in screen coordinates. `transform` maps them to the canvas's CRS."""
        map_to_screen = self._canvas.getCoordinateTransform()
        map_points = [transform.transform(point) for point in points]
        return QPolygonF([map_to_screen.transform(point).toQPointF() for point in map_points])

    def _project_geometry(
        self, geometry: QgsGeometry, transform: QgsCoordinateTransform
    ) -> list[QPolygonF]:
        """Return the outline of each part of `geometry`, in screen coordinates."""
        projected = QgsGeometry(geometry)
        projected.convertToStraightSegment()
        projected.transform(transform)
        projected.mapToPixel(self._canvas.getCoordinateTransform())
        return [part.asQPolygonF() for part in projected.asGeometryCollection()]

    def _project_target(self) -> QPolygonF | None:
        if self.target is None:
            return None
        vertices = [QgsPointXY(vertex) for vertex in self.target.geometry.vertices()]
        try:
            return self._project_points(vertices, self._create_canvas_transform(self.target.crs))
        except QgsCsException:
            return None

    def _paint_tiles(self, painter: QPainter) -> None:
        transform = self._create_canvas_transform(self.tile_crs)
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
        for event in sorted(self._tiles.values(), key=_get_paint_order):
            self._paint_tile(painter, event.rendered_tile, transform)

    def _paint_tile(
        self, painter: QPainter, rendered_tile: RenderedTile, transform: QgsCoordinateTransform
    ) -> None:
        """Warp the tile onto its own corners, which follows any rotation and projection."""
        map_corners = [QgsPointXY(x, y) for x, y in rendered_tile.corners]
        screen_corners = self._project_points(map_corners, transform)
        if not screen_corners.boundingRect().intersects(self._bounds):
            return
        height, width = rendered_tile.tile.window.shape
        image_corners = QPolygonF(QRectF(0, 0, width, height))
        image_corners.remove(4)  # the closing vertex, which quadToQuad rejects
        image_to_screen = QTransform()
        if not QTransform.quadToQuad(image_corners, screen_corners, image_to_screen):
            return
        if self.mode is OverlayMode.CLASSES:
            rgba_bytes = rendered_tile.class_image
        else:
            rgba_bytes = rendered_tile.confidence_image
        image = QImage(rgba_bytes, width, height, QImage.Format.Format_RGBA8888)
        # Crop to the visible part, since Qt's coordinates overflow far outside the screen.
        screen_to_image, _ = image_to_screen.inverted()
        visible_rectangle = screen_to_image.mapRect(self._bounds).toAlignedRect() & image.rect()
        painter.setTransform(image_to_screen)
        painter.drawImage(visible_rectangle.topLeft(), image.copy(visible_rectangle))

    def _project_labels(self, label_layer: LabelLayer) -> list[tuple[QPolygonF, QColor]]:
        """Return the screen outline and the class colour of each visible label."""
        layer = label_layer.layer
        transform = self._create_canvas_transform(layer.crs())
        extent = self._canvas.mapSettings().mapToLayerCoordinates(layer, self._canvas.extent())
        colours = {to_class_key(entry.value): QColor(entry.colour) for entry in label_layer.classes}
        visible_features = (
            feature
            for feature in label_layer.features
            if feature.geometry().boundingBoxIntersects(extent)
        )
        markers = []
        for feature in islice(visible_features, _MAX_LABEL_COUNT):
            colour = colours.get(label_layer.get_class_key(feature))
            if colour is not None:
                for outline in self._project_geometry(feature.geometry(), transform):
                    markers.append((outline, colour))
        return markers

    def _paint_markers(self, painter: QPainter) -> None:
        if self._label_layer is None:
            return
        markers = self._project_labels(self._label_layer)
        is_sparse = len(markers) <= _MAX_DOT_COUNT
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor("white"), 1.5 if is_sparse else 0.5))
        for outline, colour in markers:
            bounds = outline.boundingRect()
            if is_sparse and max(bounds.width(), bounds.height()) < 2 * _DOT_RADIUS_PIXELS:
                painter.setBrush(colour)
                painter.drawEllipse(bounds.center(), _DOT_RADIUS_PIXELS, _DOT_RADIUS_PIXELS)
            else:
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawPolygon(outline)


def _get_paint_order(event: TileRendered) -> tuple[int, int]:
    """Return a sort key that paints newer tiles, and then finer ones, on top."""
    return event.labels_version, -event.rendered_tile.tile.step


def _compute_crosshair_radius(target_outline: QPolygonF) -> float:
    return max(target_outline.boundingRect().width(), _MIN_CROSSHAIR_RADIUS_PIXELS)


def _paint_crosshair(painter: QPainter, target_outline: QPolygonF) -> None:
    """Paint a circle with four ticks, which leaves the target itself uncovered."""
    centre = target_outline.boundingRect().center()
    radius = _compute_crosshair_radius(target_outline)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for colour, line_width in (("black", 4.5), (_CROSSHAIR_COLOUR, 2)):
        painter.setPen(QPen(QColor(colour), line_width))
        painter.drawEllipse(centre, radius, radius)
        for direction in (QPointF(1, 0), QPointF(0, 1), QPointF(-1, 0), QPointF(0, -1)):
            painter.drawLine(
                centre + direction * (radius - _TICK_INSIDE_PIXELS),
                centre + direction * (radius + _TICK_OUTSIDE_PIXELS),
            )
    painter.setPen(QPen(QColor(_CROSSHAIR_COLOUR), 1.2))
    painter.drawPolygon(target_outline)
