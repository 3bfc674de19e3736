"""The base class of parameter groups, from which each task composes its parameters."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, TypeVar

from ..runtime.errors import BandfoldError
from .choices import Choice
from .option import OPTION_METADATA_KEY, Option

Group = TypeVar("Group", bound="ParameterGroup")


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The facts about a run's inputs and outputs that can leave a parameter without effect."""

    has_training_data: bool
    has_label_raster: bool
    output_names: Collection[str]


@dataclass(frozen=True, kw_only=True)
class ParameterGroup:
    """Parameters that are parsed and validated on construction. None means the default.

    Field names are stored in models and raster tags, so they must not change.
    """

    def __post_init__(self) -> None:
        for name, option in self.get_options().items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, option.parse_value(value))
            except ValueError as error:
                message = f"{option.public_name.upper()} is {value!r}, but takes {error}."
                if name == "bands":
                    message += " In qgis_process, write BANDS=1 BANDS=3."
                raise BandfoldError(message) from None

    @classmethod
    @cache
    def get_options(cls) -> Mapping[str, Option]:
        """Return the declarations by field name: the class's own, then its bases' in order."""
        fields_by_name = {group_field.name: group_field for group_field in fields(cls)}
        options = {}
        for name in inspect.get_annotations(cls):
            option = fields_by_name[name].metadata[OPTION_METADATA_KEY]
            options[name] = replace(option, public_name=option.public_name or name)
        for base in cls.__bases__:
            if issubclass(base, ParameterGroup):
                options.update(base.get_options())
        return options

    @classmethod
    def from_parameters(cls: type[Group], source: ParameterGroup, **overrides: Any) -> Group:
        """Return this group with the values of `source`. Fields that it lacks take the default."""
        names = [group_field.name for group_field in fields(cls)]
        values = {name: getattr(source, name, None) for name in names}
        return cls(**(values | overrides))

    def to_json(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the fields `names` as JSON values, with choices as their positions."""
        return {name: _convert_to_json(getattr(self, name)) for name in names}

    def get_unused_names(self, run: RunSummary) -> set[str]:
        """Return the names of the fields that have no effect on `run`, which its report omits."""
        return {
            name
            for name, option in self.get_options().items()
            if not option.is_reported_if_unset and getattr(self, name) == option.default
        }


def reuse_parameter(group: type[ParameterGroup], name: str) -> Any:
    """Return a field declared as the field `name` of `group`, for a task that takes only it."""
    option = group.get_options()[name]
    return field(default=option.default, metadata={OPTION_METADATA_KEY: option})


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, Choice):
        return value.position
    return value
