"""QGIS layer styles (QML) and GDAL category names (.aux.xml), as XML text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from ...model.legend import LegendClass, escape_legend_label
from ..safe_xml import Element, SubElement, indent, tostring

STYLE_MARKER = "Bandfold style"  # identifies the styles that Bandfold may replace
RAMP_COLOURS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")  # viridis
_VALUE_MAP_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # NULL in a QGIS value map
_RGB_CHANNELS = ("red", "green", "blue")
_YELLOW_RGBA = "255,230,0,255"
_GREY_RGBA = "150,150,150,255"
_BLACK_RGBA = "0,0,0,255"
_TRANSPARENT_RGBA = "0,0,0,0"


def _format_xml(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _create_style_root() -> Element:
    return Element("qgis", version="3.22.0", styleCategories="Symbology", generator=STYLE_MARKER)


def _add_raster_renderer(root: Element, renderer_type: str, **attributes: str) -> Element:
    pipe = SubElement(root, "pipe")
    return SubElement(
        pipe, "rasterrenderer", attributes, type=renderer_type, opacity="1", alphaBand="-1"
    )


def create_class_style(classes: Sequence[LegendClass]) -> str:
    """Return a paletted raster style with the colour and name of each of `classes`."""
    root = _create_style_root()
    renderer = _add_raster_renderer(root, "paletted", band="1")
    palette = SubElement(renderer, "colorPalette")
    for legend_class in classes:
        SubElement(
            palette,
            "paletteEntry",
            value=str(legend_class.value),
            label=escape_legend_label(legend_class.name),
            color=legend_class.colour,
            alpha="255",
        )
    return _format_xml(root)


def create_composite_style(
    ranges: np.ndarray, bands: Sequence[int] = (1, 2, 3), alpha_band: int = -1
) -> str:
    """Return an RGB style of the one-based `bands`, stretched over the (bands, 2) `ranges`.

    With fewer than three ranges, the first band is shown in grey. QGIS exposes a raster's mask as
    an additional band, which hides nothing unless `alpha_band` is its number.
    """
    root = _create_style_root()
    if len(ranges) < len(_RGB_CHANNELS):
        renderer = _add_raster_renderer(
            root, "singlebandgray", grayBand="1", gradient="BlackToWhite"
        )
        stretch_tags = ["contrastEnhancement"]
    else:
        red, green, blue = map(str, bands)
        renderer = _add_raster_renderer(
            root, "multibandcolor", redBand=red, greenBand=green, blueBand=blue
        )
        stretch_tags = [f"{channel}ContrastEnhancement" for channel in _RGB_CHANNELS]
    renderer.set("alphaBand", str(alpha_band))
    for tag, (low, high) in zip(stretch_tags, ranges, strict=False):
        stretch = SubElement(renderer, tag)
        SubElement(stretch, "minValue").text = f"{low:.6g}"
        SubElement(stretch, "maxValue").text = f"{high:.6g}"
        SubElement(stretch, "algorithm").text = "StretchToMinimumMaximum"
    return _format_xml(root)


def create_ramp_style(low: float, high: float, label_format: str = ".5g") -> str:
    """Return a style of the first band, from purple at `low` to yellow at `high`.

    `label_format` is the format specification of the legend's values.
    """
    if not high > low:
        high = low + 1
    # Three significant digits of the range give a readable legend.
    decimal_count = 2 - int(np.floor(np.log10(high - low)))
    low, high = np.round([low, high], decimal_count)
    low_text = f"{low:.7g}"
    high_text = f"{high:.7g}"
    root = _create_style_root()
    renderer = _add_raster_renderer(
        root,
        "singlebandpseudocolor",
        band="1",
        classificationMin=low_text,
        classificationMax=high_text,
    )
    shader = SubElement(
        SubElement(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        minimumValue=low_text,
        maximumValue=high_text,
    )
    for value, colour in zip(np.linspace(low, high, len(RAMP_COLOURS)), RAMP_COLOURS, strict=True):
        label = format(value, label_format)
        SubElement(shader, "item", value=f"{value:.7g}", label=label, color=colour, alpha="255")
    return _format_xml(root)


def create_fraction_style() -> str:
    """Return a style of one band from 0 to 1, labelled in per cent."""
    return create_ramp_style(0, 1, label_format=".0%")


def create_class_fractions_style(class_totals: np.ndarray, colours: Sequence[str]) -> str:
    """Return an RGB style of the three commonest classes of a raster with a band for each class.

    They have the largest of the (classes,) `class_totals`. Each is assigned to the channel that is
    most like its entry in `colours` (#rrggbb).
    """
    chroma = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], float)
    chroma -= chroma.mean(axis=1, keepdims=True)
    channel_indices = list(range(len(_RGB_CHANNELS)))
    commonest_indices = np.argsort(-class_totals, kind="stable")[: len(_RGB_CHANNELS)].tolist()
    band_indices = max(
        permutations(commonest_indices), key=lambda order: chroma[order, channel_indices].sum()
    )
    ranges = np.tile([0, 1], (len(_RGB_CHANNELS), 1))
    return create_composite_style(ranges, [index + 1 for index in band_indices])


def _add_symbol_layer(symbol: Element, layer_class: str, properties: Mapping[str, str]) -> None:
    symbol_layer = SubElement(symbol, "layer", {"class": layer_class})
    options = SubElement(symbol_layer, "Option", type="Map")
    for name, value in properties.items():
        SubElement(options, "Option", name=name, value=value, type="QString")


def create_polygon_style(
    field: str, classes: Sequence[LegendClass], outline_colour: str = ""
) -> str:
    """Return a style that fills polygons by the class name in `field`.

    `outline_colour` defaults to the fill colour, since any other outline hides small polygons.
    """
    root = _create_style_root()
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=field)
    categories = SubElement(renderer, "categories")
    symbols = SubElement(renderer, "symbols")
    for legend_class in classes:
        symbol_name = str(legend_class.value)
        SubElement(
            categories,
            "category",
            value=legend_class.name,
            label=escape_legend_label(legend_class.name),
            symbol=symbol_name,
            render="true",
        )
        symbol = SubElement(symbols, "symbol", name=symbol_name, type="fill", alpha="1")
        properties = {
            "color": legend_class.colour,
            "outline_color": outline_colour or legend_class.colour,
        }
        _add_symbol_layer(symbol, "SimpleFill", properties)
    return _format_xml(root)


def _create_point_style_root(label_field: str) -> Element:
    """Return a style whose markers show only whether `label_field` is filled in."""
    root = _create_style_root()
    root.set("styleCategories", "Symbology|Labeling|Fields|Forms|AttributeTable")
    expression = f"""if(trim(coalesce("{label_field}", '')) = '', 'To label', 'Labelled')"""
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=expression)
    categories = SubElement(renderer, "categories")
    symbols = SubElement(renderer, "symbols")
    for name, colour in (("To label", _YELLOW_RGBA), ("Labelled", _GREY_RGBA)):
        SubElement(categories, "category", value=name, label=name, symbol=name, render="true")
        symbol = SubElement(symbols, "symbol", name=name, type="marker", alpha="1")
        properties = {
            "color": _TRANSPARENT_RGBA,  # so that the pixel under the marker stays visible
            "outline_color": colour,
            "outline_width": "0.6",
            "size": "3.5",
        }
        _add_symbol_layer(symbol, "SimpleMarker", properties)
    return root


def _add_edit_widget(field_configuration: Element, field: str, widget_type: str) -> Element:
    field_element = SubElement(field_configuration, "field", name=field)
    return SubElement(field_element, "editWidget", type=widget_type)


def create_query_point_style(label_field: str, rank_field: str) -> str:
    """Return the style of active-learning points, which are numbered by `rank_field`.

    `label_field` accepts any text, since a point may belong to a new class.
    """
    root = _create_point_style_root(label_field)
    root.set("labelsEnabled", "1")
    label_settings = SubElement(SubElement(root, "labeling", type="simple"), "settings")
    text_style = SubElement(
        label_settings, "text-style", fieldName=rank_field, fontSize="9", textColor=_BLACK_RGBA
    )
    SubElement(
        text_style, "text-buffer", bufferDraw="1", bufferSize="0.8", bufferColor=_YELLOW_RGBA
    )
    SubElement(label_settings, "placement", placement="0", dist="2", distUnits="MM")
    widget = _add_edit_widget(SubElement(root, "fieldConfiguration"), label_field, "UniqueValues")
    options = SubElement(SubElement(widget, "config"), "Option", type="Map")
    SubElement(options, "Option", name="Editable", value="true", type="bool")
    return _format_xml(root)


def create_validation_point_style(
    label_field: str, class_names: Sequence[str], hidden_fields: Sequence[str]
) -> str:
    """Return the style of validation points, whose `label_field` is a list of `class_names`.

    `hidden_fields` appear neither in the form nor in the attribute table.
    """
    root = _create_point_style_root(label_field)
    field_configuration = SubElement(root, "fieldConfiguration")
    columns = SubElement(SubElement(root, "attributetableconfig"), "columns")
    SubElement(columns, "column", type="field", name=label_field, hidden="0", width="220")
    for field in hidden_fields:
        _add_edit_widget(field_configuration, field, "Hidden")
        SubElement(columns, "column", type="field", name=field, hidden="1", width="-1")
    widget = _add_edit_widget(field_configuration, label_field, "ValueMap")
    options = SubElement(SubElement(widget, "config"), "Option", type="Map")
    entries = SubElement(options, "Option", name="map", type="List")
    # NULL comes first, so that merely opening the form does not assign a class.
    values_by_label = {"": _VALUE_MAP_NULL}
    for name in (*class_names, "Other"):
        values_by_label[name] = name
    for label, value in values_by_label.items():
        entry = SubElement(entries, "Option", type="Map")
        SubElement(entry, "Option", name=label or "(not labelled)", value=value, type="QString")
    return _format_xml(root)


def format_category_names_xml(classes: Sequence[LegendClass]) -> str:
    """Return a GDAL .aux.xml document, which lists a category name for every value from 0."""
    root = Element("PAMDataset")
    categories = SubElement(SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    names_by_value = {legend_class.value: legend_class.name for legend_class in classes}
    for value in range(max(names_by_value) + 1):
        SubElement(categories, "Category").text = names_by_value.get(value, "")
    return _format_xml(root)
