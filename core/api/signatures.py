"""The argument types of the API functions, and the generated part of their docstrings."""

from __future__ import annotations

import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..parameters.choices import Correction
from ..parameters.task_spec import TaskSpec

FilePath = str | os.PathLike[str]
RasterLike = FilePath | np.ndarray  # (rows, columns, bands) or, for classes, (rows, columns)
ChoiceLike = str | int  # a choice's key, label or position
ChoicesLike = ChoiceLike | Sequence[ChoiceLike]
IntegersLike = int | str | Sequence[int]
ALL_CORRECTIONS = tuple(correction.key for correction in Correction)
_DOCSTRING_WIDTH = 96
_Function = TypeVar("_Function", bound=Callable[..., Any])


def append_parameter_help(spec: TaskSpec) -> Callable[[_Function], _Function]:
    """Return a decorator that appends the help on the outputs and parameters to a docstring."""
    entries = [f"{name}: {spec.get_output(name).help}" for name in spec.outputs]
    entries += [f"{option.public_name}: {option.format_help()}" for option in spec.options.values()]
    wrapped_entries = [
        textwrap.fill(entry, width=_DOCSTRING_WIDTH, subsequent_indent="    ") for entry in entries
    ]

    def extend_docstring(function: _Function) -> _Function:
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *wrapped_entries])
        return function

    return extend_docstring
