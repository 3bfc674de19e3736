"""The classes of a training layer, whose order and colours are stored in the layer's style."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsExpression,
    QgsField,
    QgsFillSymbol,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..algorithms.layers import get_renderer_categories, is_categorised
from ..algorithms.translation import tr
from ..core.model.legend import (
    encode_class_values,
    escape_legend_label,
    get_default_colour,
    normalise_class_name,
    sanitise_text,
)
from ..core.runtime.errors import BandfoldError
from .state import LabelClass

_PALETTE_SIZE = 20
# The conventional colours of land-cover classes, by their index in the default palette.
_KEYWORDS_BY_COLOUR_INDEX = {
    3: {"water", "lake", "river", "sea", "pond"},  # blue
    1: {"forest", "wood", "woods", "woodland", "tree", "trees"},  # dark green
    9: {"grass", "grassland", "meadow", "pasture"},  # light green
    7: {"soil", "bare"},  # brown
    12: {"road", "roads", "asphalt", "concrete", "urban"},  # grey
}


def to_class_key(value: Any) -> str:
    """Return a key that is equal for field values of the same class, and empty for no class."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return normalise_class_name(value)


def select_unused_colour(classes: Sequence[LabelClass], class_name: str = "") -> str:
    """Return a colour that none of `classes` has, preferably the usual one for `class_name`."""
    used_colours = {label_class.colour for label_class in classes}
    words = set(re.findall(r"\w+", class_name.casefold()))
    matching = [index for index, keywords in _KEYWORDS_BY_COLOUR_INDEX.items() if words & keywords]
    # Other names get the conventional colours last, so that those stay available.
    unreserved = [index for index in range(_PALETTE_SIZE) if index not in _KEYWORDS_BY_COLOUR_INDEX]
    colours = map(get_default_colour, itertools.chain(matching, unreserved, itertools.count()))
    return next(colour for colour in colours if colour not in used_colours)


def read_classes(
    layer: QgsVectorLayer,
    class_field: str,
    feature_values: Sequence[Any],
    previous_classes: Sequence[LabelClass],
) -> list[LabelClass]:
    """Return the classes in the style of `layer`, then any others among `feature_values`.

    `previous_classes` takes precedence over a style in which the panel cannot store classes.
    """
    # This rejects a field of ids or measurements.
    legend, class_indices = encode_class_values(feature_values)
    is_style_authoritative = is_categorised(layer, class_field) and _can_restyle(layer, class_field)
    if is_style_authoritative or not previous_classes:
        listed_classes: Sequence[LabelClass] = _read_style_classes(layer, class_field)
    else:
        listed_classes = previous_classes
    classes_by_key = {to_class_key(entry.value): entry for entry in listed_classes}

    values_by_index = dict(zip(class_indices, feature_values, strict=True))
    for class_index, value in sorted(values_by_index.items()):
        key = to_class_key(value)
        if class_index < 0 or key in classes_by_key:
            continue
        name = legend.names[class_index] if legend.has_names else key
        colour = legend.classes[class_index].colour  # as in the map of Reduce and classify
        if any(entry.colour == colour for entry in classes_by_key.values()):
            colour = select_unused_colour(list(classes_by_key.values()))
        classes_by_key[key] = LabelClass(value=value, name=name, colour=colour)

    label_counts = Counter(map(to_class_key, feature_values))
    return [replace(entry, label_count=label_counts[key]) for key, entry in classes_by_key.items()]


def _read_style_classes(layer: QgsVectorLayer, class_field: str) -> list[LabelClass]:
    return [
        LabelClass(value=value, name=sanitise_text(label) or sanitise_text(value), colour=colour)
        for value, label, colour in get_renderer_categories(layer, class_field)
        if to_class_key(value)
    ]


def create_class_value(name: str, field: QgsField, classes: Sequence[LabelClass]) -> str | int:
    """Return the value in `field` for a new class: `name`, or a number if `field` is numeric."""
    if field.isNumeric():
        used_numbers = [int(float(label_class.value)) for label_class in classes]
        return int(name) if name.isdecimal() else max(used_numbers, default=0) + 1
    if 0 < field.length() < len(name.encode()):
        message = tr("The field '{}' holds only {} characters; use a shorter name.")
        raise BandfoldError(message.format(field.name(), field.length()))
    return name


def _can_restyle(layer: QgsVectorLayer, class_field: str) -> bool:
    """Return False for a user's style that is based on anything else, or has merged categories."""
    if is_categorised(layer, class_field):
        categories = layer.renderer().categories()
        return not any(isinstance(category.value(), list) for category in categories)
    return isinstance(layer.renderer(), QgsSingleSymbolRenderer)


def apply_class_style(
    layer: QgsVectorLayer, class_field: str, classes: Sequence[LabelClass]
) -> None:
    """Categorise `layer` by `classes`, unless that would overwrite a user's own style."""
    if not _can_restyle(layer, class_field):
        return
    old_categories = layer.renderer().categories() if is_categorised(layer, class_field) else []
    old_symbols = {to_class_key(category.value()): category.symbol() for category in old_categories}
    categories = []
    for label_class in classes:
        old_symbol = old_symbols.get(to_class_key(label_class.value))
        if old_symbol:
            symbol = old_symbol.clone()
        else:
            symbol = QgsFillSymbol.createSimple({"outline_color": "white"})
        if symbol.color().name() != label_class.colour:
            symbol.setColor(QColor(label_class.colour))
        label = escape_legend_label(label_class.name)
        categories.append(QgsRendererCategory(label_class.value, symbol, label))
    for category in old_categories:
        if not category.value() and category.value() != 0:  # QGIS's "all other values"
            categories.append(category)
    expression = class_field
    if not class_field.isidentifier():
        expression = QgsExpression.quotedColumnRef(class_field)
    layer.setRenderer(QgsCategorizedSymbolRenderer(expression, categories))
    layer.triggerRepaint()
