"""The declaration of one parameter, and parsing its value from a dialog, a command or a script."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .choices import Choice

OPTION_METADATA_KEY = "option"
# Labels of choices contain spaces, so whitespace separates items only after a digit.
_ITEM_SEPARATOR = re.compile(r"[,;]|(?<=\d)\s")


@dataclass(frozen=True, kw_only=True)
class Option:
    """The type, range and documentation of one parameter."""

    default: Any
    value_type: Any  # of each item, if the parameter takes a list
    label: str
    help: str
    minimum: float = 0
    maximum: float = math.inf
    public_name: str = ""  # in lower case; by default the name of the dataclass field
    is_range_list: bool = False  # a string of ranges; repeated arguments are concatenated
    allows_empty: bool = False  # an empty list, or the word 'none', does not mean the default
    affects_result: bool = True  # if so, models and raster tags record its value
    is_reported: bool = True  # false for what describes the user's machine or network
    is_reported_if_unset: bool = True

    @property
    def is_list(self) -> bool:
        """Whether the parameter takes a list of values."""
        return isinstance(self.default, tuple)

    def format_help(self) -> str:
        """Return the label, the help text and, for a choice, the keys that it accepts."""
        text = f"{self.label}. {self.help}"
        if issubclass(self.value_type, Choice):
            text += f" One of: {', '.join(member.key for member in self.value_type)}."
        return text

    def parse_value(self, value: Any) -> Any:
        """Return the typed value for `value`; None gives the default.

        Raises ValueError, whose message says what the parameter accepts.
        """
        if value is None:
            return self.default
        if isinstance(value, list) and self.is_range_list:
            value = ", ".join(map(str, value))
        if not self.is_list:
            return self._parse_item(value)
        items = _split_items(value)
        if self.allows_empty and _is_empty_selection(items):
            return ()
        distinct_values = tuple(dict.fromkeys(self._parse_item(item) for item in items))
        return distinct_values or self.default

    def _parse_item(self, value: Any) -> Any:
        if issubclass(self.value_type, Choice):
            return self.value_type.parse(value)
        if self.value_type is str:
            return str(value).strip()
        if self.value_type is bool:
            if value not in (True, False):
                raise ValueError("true or false")
            return bool(value)
        return self._parse_number(value)

    def _parse_number(self, value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        is_integer_type = self.value_type is int
        is_in_range = math.isfinite(number) and self.minimum <= number <= self.maximum
        if not is_in_range or (is_integer_type and not number.is_integer()):
            raise ValueError(self._format_valid_range())
        return int(number) if is_integer_type else number

    def _format_valid_range(self) -> str:
        type_name = "an integer" if self.value_type is int else "a number"
        if math.isfinite(self.maximum):
            return f"{type_name} from {self.minimum:g} to {self.maximum:,.10g}"
        return f"{type_name} of at least {self.minimum:g}"


def _is_empty_selection(items: list[Any]) -> bool:
    return [str(item).casefold() for item in items] in ([], ["none"])


def _split_items(value: Any) -> list[Any]:
    """Return the items of a list parameter, whose strings may each hold several."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    unsplit_items = value if is_collection else [value]
    items: list[Any] = []
    for item in unsplit_items:
        if isinstance(item, str):
            parts = _ITEM_SEPARATOR.split(item)
            items.extend(part.strip() for part in parts if part.strip())
        else:
            items.append(item)
    return items


def define_parameter(*, default: Any, value_type: Any = None, **attributes: Any) -> Any:
    """Return a dataclass field of a `ParameterGroup`. `attributes` are those of its `Option`.

    `value_type` is needed only if `default` is None or empty.
    """
    if value_type is None:
        value_type = type(default[0] if isinstance(default, tuple) else default)
    option = Option(default=default, value_type=value_type, **attributes)
    return field(default=default, metadata={OPTION_METADATA_KEY: option})
