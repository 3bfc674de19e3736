"""Resolution of a feature sink's destination to a file and a layer name."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsDataSourceUri, QgsProcessingUtils

from ..core.parameters.layer_uri import format_layer_uri
from ..core.runtime.errors import BandfoldError

_OGR_PREFIX = "ogr:"
_DATABASE_PREFIXES = ("postgis:", "postgres:")


def resolve_vector_destination(name: str, destination: str) -> str:
    """Return the path or layer URI for the `destination` of the vector output `name`.

    A temporary layer becomes a temporary GeoPackage, since `core` writes files.
    """
    if destination.startswith("memory:"):
        return QgsProcessingUtils.generateTempFilename(f"{name.upper()}.gpkg")
    if destination.startswith(f"{_OGR_PREFIX}//"):  # Save to Database Table
        return destination.removeprefix(f"{_OGR_PREFIX}//")
    if destination.startswith(_OGR_PREFIX):  # Save to GeoPackage
        uri = QgsDataSourceUri(destination.removeprefix(_OGR_PREFIX))
        return format_layer_uri(uri.database(), uri.table())
    if "://" in destination or destination.startswith(_DATABASE_PREFIXES):
        raise BandfoldError(
            f"{name.upper()} cannot be written to a database server; save it as GeoPackage or "
            "GeoJSON, and import that."
        )
    return destination


def redirect_layer_to_load(context: Any, destination: str, source: str | None) -> None:
    """Make QGIS load `source` in place of `destination`, or nothing if `source` is None."""
    layers = context.layersToLoadOnCompletion()
    details = layers.pop(destination)
    if source is not None:
        layers[source] = details
    context.setLayersToLoadOnCompletion(layers)
