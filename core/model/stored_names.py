"""The mapping between a step's Python names and the names in a model file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .references import ReferenceSpectra
from .step import Step


@dataclass(frozen=True, kw_only=True)
class StoredStep:
    """The stored names of one type of step."""

    kind: str
    step_type: type[Step]
    field_names: tuple[str, ...]  # in the order of the dataclass's fields

    def _get_python_names(self) -> dict[str, str]:
        python_names = [field.name for field in fields(self.step_type)]
        return dict(zip(self.field_names, python_names, strict=True))

    def get_field_values(self, step: Step) -> dict[str, Any]:
        """Return the values of `step`'s fields by their stored names."""
        return {
            stored_name: getattr(step, python_name)
            for stored_name, python_name in self._get_python_names().items()
        }

    def create_step(self, field_values: Mapping[str, Any]) -> Any:
        """Return the step that has `field_values`, which are keyed by their stored names."""
        python_names = self._get_python_names()
        return self.step_type(**{python_names[name]: value for name, value in field_values.items()})


STORED_REFERENCES = StoredStep(
    kind="references",
    step_type=ReferenceSpectra,
    field_names=("weights", "known", "angle", "mean", "axes"),
)
