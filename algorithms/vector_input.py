"""Reading of a feature source parameter into `VectorFeatures`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QUrl, QUrlQuery

from ..core.io.vectors import point_tables
from ..core.parameters.inputs import AREA_INPUTS, VectorFeatures, resolve_class_field
from ..core.runtime.errors import BandfoldError, Cancelled
from .layers import crs_to_wkt, get_renderer_categories, to_geojson_geometry, to_python_value

_DELIMITED_TEXT_PROVIDER = "delimitedtext"
_FILE_PROVIDERS = ("ogr", _DELIMITED_TEXT_PROVIDER)
# The query keys of a delimited text URI that define its geometry.
_GEOMETRY_KEYS = ("xField", "yField", "zField", "mField", "wktField", "geomType", "spatialIndex")


@dataclass(frozen=True, kw_only=True)
class _LayerLocation:
    """Where a layer is stored, as in the fields of `VectorFeatures` with the same names."""

    path: str = ""
    layer_name: str = ""
    layer_source: str = ""


class VectorInput:
    """The feature source parameter `name`, and its class field.

    Construct it on the main thread, which owns the layer, and call `read_features` on the
    algorithm's thread. A `field_name` of None reads geometries only.
    """

    def __init__(
        self, algorithm: Any, parameters: Any, name: str, field_name: str | None, context: Any
    ) -> None:
        value = parameters[name]
        self._feature_source = algorithm.parameterAsSource(parameters, name, context)
        if self._feature_source is None:
            raise BandfoldError(f"{name} cannot be loaded as a vector layer; check its path.")
        is_subset = False
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            is_subset = _is_subset(value)
            value = value.source
        layer = algorithm.parameterAsVectorLayer({name: value}, name, context)
        is_unfiltered = bool(layer) and not is_subset and not layer.subsetString()

        self._discarded_rows = []
        if is_unfiltered and layer.providerType() == _DELIMITED_TEXT_PROVIDER:
            self._discarded_rows = _read_discarded_rows(layer)
        self._location = _get_layer_location(layer, is_subset=is_subset)
        path = Path(self._location.path)
        self._is_text_file = path.suffix.lower() in point_tables.TABLE_SUFFIXES

        # A table without geometry is read as points, which cannot define an area.
        is_table = bool(layer) and layer.wkbType() == QgsWkbTypes.Type.NoGeometry
        self._is_point_table = is_table and name.lower() not in AREA_INPUTS
        self._table_features = None
        if self._is_point_table and is_unfiltered:
            # Unlike QGIS, this reader finds a header row below a title.
            self._table_features = point_tables.read_point_table(self._location.path, field_name)
        if self._table_features:
            return

        field_names = self._feature_source.fields().names()
        if self._is_point_table and not point_tables.find_coordinate_columns(field_names):
            raise point_tables.create_no_coordinates_error(path.name or layer.name())
        self._class_field = ""
        if field_name is not None:
            self._class_field = resolve_class_field(field_names, field_name)
        self._class_colours = []
        if layer and self._class_field:
            self._class_colours = _read_class_colours(layer, self._class_field, context)

    def read_features(self, feedback: Any) -> VectorFeatures:
        """Return the geometries and class values. Raises `Cancelled` if `feedback` is cancelled."""
        crs = self._feature_source.sourceCrs()
        if self._table_features:
            return replace(self._table_features, crs=self._table_features.crs or crs_to_wkt(crs))
        features = self._read_feature_source(crs_to_wkt(crs), feedback)
        if self._is_point_table:
            return point_tables.create_point_features(features, features.attributes)
        # Unless the user sets a CRS, QGIS gives a text layer the project's CRS, or none.
        may_have_wrong_crs = self._is_text_file and not crs.isGeographic()
        if may_have_wrong_crs and point_tables.has_lon_lat_points(features):
            return replace(features, crs=point_tables.WGS_84)
        return features

    def _read_feature_source(self, crs_wkt: str, feedback: Any) -> VectorFeatures:
        geometries = []
        feature_ids = []
        attributes: dict[str, list[Any]] = {}
        if self._class_field or self._is_point_table:
            attributes = {name: [] for name in self._feature_source.fields().names()}
        flags = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        source_features = self._feature_source.getFeatures(QgsFeatureRequest(), flags)
        for feature in chain(source_features, self._discarded_rows):
            if feedback.isCanceled():
                raise Cancelled
            geometries.append(to_geojson_geometry(feature))
            feature_ids.append(feature.id())
            for name, values in attributes.items():
                values.append(to_python_value(feature[name]))
        return VectorFeatures(
            geometries=geometries,
            class_values=attributes.get(self._class_field, ()),
            crs=crs_wkt,
            class_colours=self._class_colours,
            path=self._location.path,
            layer_source=self._location.layer_source,
            class_field=self._class_field,
            feature_ids=feature_ids,
            attributes=attributes,
            layer_name=self._location.layer_name,
        )


def _is_subset(source_definition: Any) -> bool:
    """Return whether a selection, a feature limit or a filter expression restricts the source."""
    return bool(
        source_definition.selectedFeaturesOnly
        or source_definition.featureLimit >= 0
        or getattr(source_definition, "filterExpression", "")  # older versions of QGIS lack it
    )


def _get_layer_location(layer: Any, *, is_subset: bool) -> _LayerLocation:
    # The sources of other providers can contain passwords, which must not appear in a report.
    if not layer or layer.providerType() not in _FILE_PROVIDERS:
        return _LayerLocation()
    uri_parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = uri_parts.get("path")
    layer_name = uri_parts.get("layerName") or ""
    if not path or not os.path.exists(path):
        return _LayerLocation(layer_name=layer_name)
    if is_subset:
        return _LayerLocation(path=path, layer_name=layer_name)
    layer_source = layer.source()
    if layer.providerType() == _DELIMITED_TEXT_PROVIDER:
        layer_source = f"{_DELIMITED_TEXT_PROVIDER}://{layer_source}"
    return _LayerLocation(path=path, layer_name=layer_name, layer_source=layer_source)


def _read_class_colours(layer: Any, field_name: str, context: Any) -> list[tuple[Any, str]]:
    # Processing loads a layer from a path without its style.
    if context.temporaryLayerStore().mapLayer(layer.id()):
        layer.loadDefaultStyle()
    return [(value, colour) for value, _, colour in get_renderer_categories(layer, field_name)]


def _read_discarded_rows(layer: Any) -> list[Any]:
    """Return the rows that a delimited text `layer` silently omits for non-numeric coordinates."""
    url = QUrl.fromEncoded(layer.source().encode())
    query = QUrlQuery(url)
    for key in _GEOMETRY_KEYS:
        query.removeAllQueryItems(key)
    query.addQueryItem("geomType", "none")
    url.setQuery(query)
    table_layer = QgsVectorLayer(bytes(url.toEncoded()).decode(), "rows", _DELIMITED_TEXT_PROVIDER)
    # allFeatureIds() may include the omitted rows.
    loaded_ids = {feature.id() for feature in layer.getFeatures()}
    return [row for row in table_layer.getFeatures() if row.id() not in loaded_ids]
