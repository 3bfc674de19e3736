"""Class legends: the raster value, name and colour of each class."""

from __future__ import annotations

import colorsys
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..parameters.limits import MAX_CLASSES
from ..runtime.errors import BandfoldError

UNCLASSIFIED = "Unclassified"
UNCLASSIFIED_COLOUR = "#3c3c3c"
MAX_CLASS_VALUE = 2**31 - 3  # the two values above it are reserved for NoData and Unclassified
REGRESSION_HINT = "To map a measured value, use Regression."

_MAX_LISTED_NAME_COUNT = 8
_REMOVED_UNICODE_CATEGORIES = ("Cc", "Cs")  # control characters and surrogates
_REMOVED_CHARACTERS = "\u200b\ufeff\ufffe\uffff"  # zero-width spaces and noncharacters
# Colours beyond the palette advance in hue by the golden angle, and cycle through these levels.
_GOLDEN_ANGLE_TURNS = 0.381966
_SATURATIONS = (0.5, 0.85)
_BRIGHTNESSES = (0.95, 0.6, 0.8)
_PALETTE = [
    "#e6b422",
    "#2e8b57",
    "#d1495b",
    "#3b7dd8",
    "#9b5de5",
    "#f07f2e",
    "#4cc9c0",
    "#8a5a35",
    "#f29fc5",
    "#a3c940",
    "#1d3f7a",
    "#7a1f3d",
    "#b8b8b8",
    "#0f5257",
    "#f3e3a2",
    "#a9c7f5",
    "#6b6b1f",
    "#c724b1",
    "#9be3a8",
    "#5c4a72",
]


@dataclass(frozen=True, kw_only=True)
class LegendClass:
    """A class: its raster value, its name, and its colour as #rrggbb."""

    value: int
    name: str
    colour: str

    @property
    def rgba(self) -> tuple[int, ...]:
        """The red, green, blue and alpha components, each from 0 to 255."""
        return (*bytes.fromhex(self.colour[1:]), 255)


@dataclass(frozen=True)
class Legend:
    """The classes of a map, ordered by class index."""

    classes: tuple[LegendClass, ...]
    has_names: bool  # the names come from the user, and are not generated from the values

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def values(self) -> list[int]:
        """The raster value of each class."""
        return [legend_class.value for legend_class in self.classes]

    @property
    def names(self) -> list[str]:
        """The name of each class."""
        return [legend_class.name for legend_class in self.classes]

    def select_classes(self, indices: Iterable[int]) -> Legend:
        """Return the legend of the classes at `indices`."""
        classes = tuple(self.classes[index] for index in indices)
        return Legend(classes=classes, has_names=self.has_names)

    def merge_classes(self, other: Legend) -> tuple[Legend, list[int]]:
        """Return the union with `other`, and the index in it of each class of `other`.

        A class is matched by name, or by value if it is a number. Unmatched classes are appended,
        and a new name gets the next unused value.
        """
        other_numbers: list[int | None]
        if other.has_names:
            other_numbers = [_parse_integer(name) for name in other.names]
        else:
            other_numbers = list(other.values)
        max_value = max(value for value in (*self.values, *other_numbers, 0) if value is not None)
        classes = list(self.classes)
        merged_indices = []
        for other_class, number in zip(other.classes, other_numbers, strict=True):
            normalised_names = [normalise_class_name(merged.name) for merged in classes]
            values = [merged.value for merged in classes]
            other_name = normalise_class_name(other_class.name)
            if other.has_names and other_name in normalised_names:
                merged_indices.append(normalised_names.index(other_name))
                continue
            if number in values:
                merged_indices.append(values.index(number))
                continue
            colour = _select_unused_colour(other_class.colour, classes)
            if number is None:
                max_value += 1
                new_class = LegendClass(value=max_value, name=other_class.name, colour=colour)
            else:
                new_class = replace(create_numbered_legend([number]).classes[0], colour=colour)
            merged_indices.append(len(classes))
            classes.append(new_class)
        check_class_count(len(classes))
        has_names = self.has_names or None in other_numbers
        return Legend(classes=tuple(classes), has_names=has_names), merged_indices


def _select_unused_colour(preferred_colour: str, classes: Sequence[LegendClass]) -> str:
    """Return `preferred_colour`, or an unused default colour if one of `classes` has it."""
    used_colours = {legend_class.colour for legend_class in classes}
    if preferred_colour in used_colours:
        for index in range(2 * len(classes) + 1):
            colour = get_default_colour(index)
            if colour not in used_colours:
                return colour
    return preferred_colour


def is_hex_colour(text: str) -> bool:
    """Return whether `text` has the form #rrggbb."""
    return bool(re.fullmatch("#[0-9a-fA-F]{6}", text))


def format_hex_colour(components: Iterable[int]) -> str:
    """Return the red, green and blue `components`, each from 0 to 255, as #rrggbb."""
    return "#" + "".join(f"{component:02x}" for component in components)


def get_default_colour(index: int) -> str:
    """Return the colour of class `index`, which contrasts with those of lower indices."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    hue = index * _GOLDEN_ANGLE_TURNS % 1
    saturation = _SATURATIONS[index % len(_SATURATIONS)]
    brightness = _BRIGHTNESSES[index % len(_BRIGHTNESSES)]
    components = colorsys.hsv_to_rgb(hue, saturation, brightness)
    return format_hex_colour(round(255 * component) for component in components)


def create_numbered_legend(values: Sequence[int], prefix: str = "Class") -> Legend:
    """Return a legend with a class named "`prefix` value" for each of `values`."""
    check_class_count(len(values))
    if values and max(map(abs, values)) > MAX_CLASS_VALUE:
        raise BandfoldError(
            f"Class {max(values, key=abs)} is too large for a raster; use numbers up to "
            f"{MAX_CLASS_VALUE:,}, or names."
        )
    classes = tuple(
        LegendClass(value=value, name=f"{prefix} {value}", colour=get_default_colour(index))
        for index, value in enumerate(values)
    )
    return Legend(classes=classes, has_names=False)


def check_class_count(class_count: int) -> None:
    """Raise `BandfoldError` if `class_count` exceeds `MAX_CLASSES`."""
    if class_count > MAX_CLASSES:
        raise BandfoldError(
            f"There are more than {MAX_CLASSES} different classes; select the field or raster "
            f"that holds classes, not ids or measurements. {REGRESSION_HINT}"
        )


def _is_removed_character(character: str) -> bool:
    category = unicodedata.category(character)
    return category in _REMOVED_UNICODE_CATEGORIES or character in _REMOVED_CHARACTERS


def sanitise_text(value: Any) -> str:
    """Return `value` as NFC text, with whitespace collapsed and invisible characters removed.

    None and NaN, which represent NULL, become the empty string.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return "".join(character for character in text if not _is_removed_character(character)).strip()


def normalise_class_name(name: Any) -> str:
    """Return a key for `name` that ignores case, extra whitespace and invisible characters."""
    return sanitise_text(name).casefold()


def escape_legend_label(name: str) -> str:
    """Return `name` for a layer's legend, where QGIS would evaluate text between [% and %]."""
    return name.replace("[%", "[\u2060%")


def _parse_integer(text: str) -> int | None:
    """Return the integer that `text` represents, such as "3" or "3.0", or None."""
    if "_" in text:  # `float` would accept it as a digit separator
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def _select_most_common_spelling(spelling_counts: Counter[str]) -> str:
    """Return the most frequent spelling; in a tie, the first in sort order."""
    return min(spelling_counts, key=lambda spelling: (-spelling_counts[spelling], spelling))


def _create_named_legend(texts: Sequence[str]) -> tuple[Legend, list[str]]:
    """Return the legend of the non-empty `texts`, and the normalised name of each class."""
    spelling_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        if text:
            spelling_counts[normalise_class_name(text)][text] += 1
    normalised_names = sorted(spelling_counts)
    check_class_count(len(normalised_names))
    classes = []
    for index, normalised_name in enumerate(normalised_names):
        name = _select_most_common_spelling(spelling_counts[normalised_name])
        classes.append(LegendClass(value=index + 1, name=name, colour=get_default_colour(index)))
    return Legend(classes=tuple(classes), has_names=True), normalised_names


def encode_class_values(
    values: Sequence[Any], colours: Iterable[tuple[Any, str]] = ()
) -> tuple[Legend, list[int]]:
    """Return the legend of a class field's `values`, and each value's class index (-1 if empty).

    Integers keep their values. Names are numbered from 1 in alphabetical order, so the same names
    always get the same codes. `colours` has (value, #rrggbb) pairs that override the defaults.
    """
    texts = [sanitise_text(value) for value in values]
    numbers_by_text = {text: _parse_integer(text) for text in set(texts) if text}
    for value, text in zip(values, texts, strict=True):
        if isinstance(value, float) and text and numbers_by_text[text] is None:
            raise BandfoldError(
                f"The class field holds {value}, which is not a whole number; select a field of "
                f"whole numbers or names. {REGRESSION_HINT}"
            )

    class_keys: list[Any]
    get_class_key: Callable[[str], Any]
    if None in numbers_by_text.values():
        legend, class_keys = _create_named_legend(texts)
        get_class_key = normalise_class_name
    else:
        numbers = sorted({number for number in numbers_by_text.values() if number is not None})
        legend = create_numbered_legend(numbers)
        class_keys = numbers
        get_class_key = _parse_integer

    colours_by_key: dict[Any, str] = {
        get_class_key(sanitise_text(value)): colour for value, colour in colours
    }
    classes = tuple(
        replace(legend_class, colour=colours_by_key.get(key, legend_class.colour))
        for legend_class, key in zip(legend.classes, class_keys, strict=True)
    )
    indices_by_key = {key: index for index, key in enumerate(class_keys)}
    class_indices = [indices_by_key[get_class_key(text)] if text else -1 for text in texts]
    return Legend(classes=classes, has_names=legend.has_names), class_indices


def format_name_list(names: Sequence[str]) -> str:
    """Return the first few `names`, separated by semicolons since a name may contain commas."""
    text = "; ".join(names[:_MAX_LISTED_NAME_COUNT])
    omitted_count = len(names) - _MAX_LISTED_NAME_COUNT
    if omitted_count > 0:
        text += f" and {omitted_count:,} more"
    return text
