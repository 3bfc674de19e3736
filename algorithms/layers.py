"""Conversion of QGIS's parameter values, layers and features to the plain inputs of `core`."""

from __future__ import annotations

import json
import math
import os
from typing import Any

from qgis.core import QgsCategorizedSymbolRenderer, QgsPalettedRasterRenderer, QgsProcessingUtils
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QVariant

from ..core.parameters.inputs import RasterSource
from ..core.runtime.errors import BandfoldError


def has_value(value: Any) -> bool:
    """Return whether `value` is neither None, NULL nor an empty string."""
    is_null = isinstance(value, QVariant) and value.isNull()
    return not (value is None or is_null or value == "")


def to_value_list(value: Any) -> list[Any]:
    """Return the non-empty items of a parameter `value` that is one item or a list."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if has_value(item)]


def is_standalone_file(value: Any, context: Any) -> bool:
    """Return whether `value` is a file with no layer and no style, which needs no QGIS to read."""
    return (
        isinstance(value, str)
        and os.path.isfile(value)
        and not os.path.exists(f"{os.path.splitext(value)[0]}.qml")
        and QgsProcessingUtils.mapLayerFromString(value, context, allowLoadingNewLayers=False)
        is None
    )


def crs_to_wkt(crs: Any) -> str:
    """Return the WKT of `crs`, or an empty string if it is invalid."""
    return crs.toWkt(type(crs).WktVariant.WKT_PREFERRED) if crs.isValid() else ""


def read_raster_parameter(
    algorithm: Any, parameters: Any, name: str, context: Any
) -> RasterSource | None:
    """Return the raster parameter `name` with its layer's properties, or None if it is not set."""
    value = parameters.get(name)
    if not has_value(value):
        return None
    if is_standalone_file(value, context):
        return RasterSource(path=value)
    layer = algorithm.parameterAsRasterLayer(parameters, name, context)
    if layer is not None:
        return create_raster_source(layer)
    if isinstance(value, str):
        # `core` also opens header files and containers, and reports the cause if it cannot.
        return RasterSource(path=value)
    raise BandfoldError(f"{name} cannot be loaded as a raster; check its path.")


def create_raster_source(layer: Any) -> RasterSource:
    """Return the file of the raster `layer`, with the properties that the user set on the layer."""
    if layer.providerType() != "gdal":
        raise BandfoldError(
            f"{layer.name()} is a web or virtual layer ({layer.providerType()}), with no source "
            "file; export the area that you need to a GeoTIFF and use that."
        )
    provider = layer.dataProvider()
    band_numbers = range(1, layer.bandCount() + 1)
    path, *option_texts = layer.source().split("|option:")
    return RasterSource(
        path=path,
        crs=crs_to_wkt(layer.crs()) if layer.crs() != provider.crs() else "",
        nodata_ranges=_get_user_nodata_ranges(provider, band_numbers),
        ignored_nodata_bands=frozenset(
            number
            for number in band_numbers
            if provider.sourceHasNoDataValue(number) and not provider.useSourceNoDataValue(number)
        ),
        open_options=_parse_open_options(option_texts),
        legend=_get_palette_legend(layer),
    )


def _get_user_nodata_ranges(
    provider: Any, band_numbers: range
) -> dict[int, list[tuple[float, float]]]:
    ranges_by_band = {}
    for number in band_numbers:
        raster_ranges = provider.userNoDataValues(number)
        if raster_ranges:
            ranges_by_band[number] = [_get_bounds(raster_range) for raster_range in raster_ranges]
    return ranges_by_band


def _get_bounds(raster_range: Any) -> tuple[float, float]:
    """Return the (minimum, maximum) of a QgsRasterRange, in which NaN means unbounded."""
    minimum = -math.inf if math.isnan(raster_range.min()) else raster_range.min()
    maximum = math.inf if math.isnan(raster_range.max()) else raster_range.max()
    return minimum, maximum


def _parse_open_options(option_texts: list[str]) -> dict[str, str]:
    open_options = {}
    for text in option_texts:
        key, _, value = text.partition("=")
        open_options[key] = value
    return open_options


def _get_palette_legend(layer: Any) -> dict[int, tuple[str, str]]:
    renderer = layer.renderer()
    if not isinstance(renderer, QgsPalettedRasterRenderer):
        return {}
    return {int(entry.value): (entry.label, entry.color.name()) for entry in renderer.classes()}


def to_geojson_geometry(feature: Any) -> dict[str, Any] | None:
    """Return the GeoJSON geometry of `feature` with curves segmentised, or None if it is empty."""
    geometry = feature.geometry()
    geometry.convertToStraightSegment()
    return None if geometry.isEmpty() else json.loads(geometry.asJson())


def to_python_value(value: Any) -> Any:
    """Return the attribute `value` without Qt types, or None if it is NULL or empty."""
    if not has_value(value):
        return None
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODate)
    return value


def is_categorised(layer: Any, field_name: str) -> bool:
    """Return whether `layer` has a categorised renderer on the field `field_name`."""
    renderer = layer.renderer()
    return (
        isinstance(renderer, QgsCategorizedSymbolRenderer)
        and renderer.classAttribute().strip('"') == field_name
    )


def get_renderer_categories(layer: Any, field_name: str) -> list[tuple[Any, str, str]]:
    """Return (value, label, colour) for each value of `field_name` with a symbol in `layer`."""
    if not is_categorised(layer, field_name):
        return []
    categories = []
    for category in layer.renderer().categories():
        if not category.symbol():
            continue
        colour = category.symbol().color().name()
        # A merged category has a list of values.
        values = category.value() if isinstance(category.value(), list) else [category.value()]
        for value in values:
            categories.append((to_python_value(value), category.label(), colour))
    return categories
