"""Converting clicks and freehand polygons on the canvas to edits of the training layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas

from ..algorithms.translation import tr
from ..core.runtime.errors import BandfoldError
from .label_layer import LabelLayer, is_same_geometry
from .layer_selection import LayerSelection
from .preview_controller import PreviewController
from .state import LabelClass
from .transforms import ReferencedGeometry, get_canvas_crs

if TYPE_CHECKING:
    from ..core.preview.geometry import Pixel

_SEARCH_RADIUS_PIXELS = 6  # on the screen, around a right click
_BUFFER_SEGMENT_COUNT = 4


class Digitiser:
    """The edits that add and remove labels. Points and polygons are in the canvas's CRS."""

    def __init__(
        self, canvas: QgsMapCanvas, selection: LayerSelection, preview: PreviewController
    ) -> None:
        self._canvas = canvas
        self._selection = selection
        self._preview = preview

    def label_point(self, point: QgsPointXY, label_class: LabelClass) -> Pixel:
        """Label the pixel that contains `point` as `label_class`, and return that pixel."""
        pixel = self._preview.find_pixel(ReferencedGeometry.from_canvas_point(self._canvas, point))
        if pixel is None:
            raise BandfoldError(tr("That is outside the scene."))
        self.label_pixel(pixel, label_class)
        return pixel

    def label_pixel(self, pixel: Pixel, label_class: LabelClass) -> LabelLayer:
        """Label `pixel`, replacing any one-pixel label there, and return the training layer."""
        label_layer = self._selection.get_or_create_label_layer()
        outline = self._preview.create_pixel_outline(pixel).to_crs(label_layer.layer.crs())
        replaced_features = []
        for feature in label_layer.find_intersecting_features(outline.centroid()):
            if is_same_geometry(feature.geometry(), outline):
                replaced_features.append(feature)
                continue
            other_class = label_layer.find_class_by_value(label_layer.get_class_value(feature))
            if other_class is not None:
                message = tr("That pixel is in a label of {}; a right click removes it.")
                raise BandfoldError(message.format(other_class.name))
        label_layer.add_label(outline, label_class, replaced_features)
        return label_layer

    def label_polygon(self, polygon: QgsGeometry, label_class: LabelClass) -> None:
        """Add `polygon`, simplified to half a screen pixel, as a label of `label_class`."""
        label_layer = self._selection.get_or_create_label_layer()
        scene = self._preview.scene
        if polygon.isEmpty():
            raise BandfoldError(tr("Drag around an area, not along a line."))
        if not self._attach_canvas_crs(polygon).to_crs(scene.crs()).intersects(scene.extent()):
            raise BandfoldError(tr("That is outside the scene."))
        simplified = self._attach_canvas_crs(polygon.simplify(self._canvas.mapUnitsPerPixel() / 2))
        label_layer.add_label(simplified.to_crs(label_layer.layer.crs()), label_class)

    def remove_label_at(self, point: QgsPointXY) -> None:
        """Remove the smallest label near `point`, if there is one."""
        label_layer = self._selection.label_layer
        if label_layer is None:
            return
        radius = _SEARCH_RADIUS_PIXELS * self._canvas.mapUnitsPerPixel()
        circle = QgsGeometry.fromPointXY(point).buffer(radius, _BUFFER_SEGMENT_COUNT)
        search_area = self._attach_canvas_crs(circle).to_crs(label_layer.layer.crs())
        features = label_layer.find_intersecting_features(search_area)
        if features:
            label_layer.remove_label(features[0])

    def _attach_canvas_crs(self, geometry: QgsGeometry) -> ReferencedGeometry:
        return ReferencedGeometry(geometry=geometry, crs=get_canvas_crs(self._canvas))
