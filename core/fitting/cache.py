"""Memoisation of intermediate fits, for tasks that fit several methods on one scene."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")


class FitCache:
    """Results of functions, keyed by the function and the values of its positional arguments.

    Keyword arguments are not part of the key. They are for resources such as the runtime, and for
    the scene and sample, which are the same for all users of one cache.
    """

    def __init__(self) -> None:
        self._entries: dict[Callable[..., Any], list[tuple[Any, Any]]] = {}

    def get_or_compute(
        self, function: Callable[..., Value], /, *parameters: Any, **resources: Any
    ) -> Value:
        """Return `function(*parameters, **resources)`, computed once for equal `parameters`."""
        key = _create_key(parameters)
        entries = self._entries.setdefault(function, [])
        for stored_key, result in entries:
            if stored_key == key:
                return result
        result = function(*parameters, **resources)
        entries.append((key, result))
        return result

    def get_or_replace(
        self, function: Callable[..., Value], /, *parameters: Any, **resources: Any
    ) -> Value:
        """As `get_or_compute`, but retain only the latest result of `function`, which is large."""
        key = _create_key(parameters)
        entries = self._entries.setdefault(function, [])
        if not entries or entries[-1][0] != key:
            entries.clear()  # releases the previous result before the next is computed
            entries.append((key, function(*parameters, **resources)))
        return entries[-1][1]

    def evict_results(self, function: Callable[..., Any]) -> None:
        """Release the results of `function`."""
        self._entries.pop(function, None)


def _create_key(value: Any) -> Any:
    """Return a form of `value` in which arrays, also inside records, compare by content."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if is_dataclass(value):
        return type(value), [_create_key(getattr(value, item.name)) for item in fields(value)]
    if isinstance(value, tuple | list):
        return [_create_key(item) for item in value]
    return value
