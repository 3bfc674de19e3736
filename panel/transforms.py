"""Transforms between the CRSs of the canvas and the layers, with the project's datum settings."""

from __future__ import annotations

from dataclasses import dataclass

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas

from ..algorithms.translation import tr
from ..core.runtime.errors import BandfoldError

# The width of a scene's pixel in screen pixels: the smallest that needs no zoom, and after zooming.
_MIN_VISIBLE_WIDTH_PIXELS = 3
_ZOOMED_WIDTH_PIXELS = 6
_INNER_EXTENT_SCALE = 0.97  # a point nearer to the canvas's edge counts as out of view


@dataclass(frozen=True, kw_only=True)
class ReferencedGeometry:
    """A geometry with its CRS."""

    geometry: QgsGeometry
    crs: QgsCoordinateReferenceSystem

    @classmethod
    def from_canvas_point(cls, canvas: QgsMapCanvas, point: QgsPointXY) -> ReferencedGeometry:
        """Return `point`, which is in the CRS of `canvas`."""
        return cls(geometry=QgsGeometry.fromPointXY(point), crs=get_canvas_crs(canvas))

    def to_crs(self, target_crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
        """Return a copy of the geometry in `target_crs`."""
        geometry = QgsGeometry(self.geometry)
        try:
            geometry.transform(create_transform(self.crs, target_crs))
        except QgsCsException:
            message = tr("That location cannot be transformed to {}; check the layers' CRSs.")
            raise BandfoldError(message.format(target_crs.description())) from None
        return geometry


def create_transform(
    source_crs: QgsCoordinateReferenceSystem, target_crs: QgsCoordinateReferenceSystem
) -> QgsCoordinateTransform:
    """Return the project's transform, which is the identity if either CRS is invalid."""
    return QgsCoordinateTransform(source_crs, target_crs, QgsProject.instance())


def get_canvas_crs(canvas: QgsMapCanvas) -> QgsCoordinateReferenceSystem:
    """Return the CRS of `canvas`, which is normally the project's."""
    return canvas.mapSettings().destinationCrs()


def ensure_visible(canvas: QgsMapCanvas, bounds: QgsRectangle) -> None:
    """Zoom or pan `canvas` to the `bounds` of a pixel or a point, unless they are visible."""
    screen_width = bounds.width() / canvas.mapUnitsPerPixel()
    inner_extent = canvas.extent()
    inner_extent.scale(_INNER_EXTENT_SCALE)
    if 0 < screen_width < _MIN_VISIBLE_WIDTH_PIXELS:
        canvas.zoomByFactor(screen_width / _ZOOMED_WIDTH_PIXELS, bounds.center())
    elif not inner_extent.contains(bounds.center()):
        canvas.setCenter(bounds.center())
        canvas.refresh()
