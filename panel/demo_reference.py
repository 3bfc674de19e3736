"""The sample scene's reference data, which lets a user label it without field knowledge."""

from __future__ import annotations

import shutil
from pathlib import Path

from qgis.core import QgsFeatureRequest, QgsFillSymbol, QgsProject, QgsVectorLayer

from ..algorithms.translation import tr
from ..core.runtime.errors import BandfoldError
from .label_layer import DEFAULT_CLASS_FIELD
from .paths import get_profile_directory
from .transforms import ReferencedGeometry

_REFERENCE_LAYER_PROPERTY = "bandfold/survey"  # stored in projects
_SEARCH_MARGIN_MAP_UNITS = 0.01


def _find_reference_layer() -> QgsVectorLayer | None:
    for layer in QgsProject.instance().mapLayers().values():
        if layer.customProperty(_REFERENCE_LAYER_PROPERTY):
            return layer
    return None


def add_reference_layer() -> QgsVectorLayer:
    """Return the reference polygons, after adding them to the project if they are missing.

    The layer is hidden, and read-only so that no label is added to it by mistake.
    """
    layer = _find_reference_layer()
    if layer is not None:
        return layer
    path = get_profile_directory() / "indian_pines_survey.geojson"
    if not path.is_file():
        _copy_reference_file(path)
    layer = QgsVectorLayer(str(path), tr("Surveyed fields"), "ogr")
    outline_symbol = QgsFillSymbol.createSimple({"style": "no", "outline_color": "white"})
    layer.renderer().setSymbol(outline_symbol)
    layer.setCustomProperty(_REFERENCE_LAYER_PROPERTY, True)
    layer.setReadOnly(True)
    project = QgsProject.instance()
    project.addMapLayer(layer, addToLegend=False)
    project.layerTreeRoot().insertLayer(0, layer).setItemVisibilityChecked(False)
    return layer


def _copy_reference_file(destination: Path) -> None:
    from ..core.io.sample_scene import open_sample_directory  # imports the numerical libraries

    try:
        with open_sample_directory() as directory:
            shutil.copyfile(directory / "reference.geojson", destination)
    except OSError as error:
        raise BandfoldError(tr("The sample cannot be copied ({}).").format(error)) from None


def describe_reference_class(location: ReferencedGeometry | None) -> str:
    """Return a sentence on the reference class at `location`, or "" without the sample."""
    layer = _find_reference_layer()
    if layer is None:
        return ""
    if location is None:
        return tr("Point at a field to see its reference class.")
    try:
        point = location.to_crs(layer.crs()).centroid()
    except BandfoldError:  # outside the domain of the sample's CRS
        return ""
    request = QgsFeatureRequest(point.boundingBox().buffered(_SEARCH_MARGIN_MAP_UNITS))
    for feature in list(layer.getFeatures(request)):
        if feature.geometry().intersects(point):
            return tr("Reference class: {}").format(feature[DEFAULT_CLASS_FIELD])
    return tr("There is no reference data here.")
