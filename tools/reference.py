"""`make reference`: generate the algorithm reference from the algorithms' definitions."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from bandfold.core.parameters.task_spec import TaskSpec

from . import headless


def _format_default(parameter: Any) -> str:
    value = parameter.defaultValue()
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if parameter.flags() & parameter.Flag.FlagOptional:
        return "optional" if value is None else str(value)
    return "required" if value is None else str(value).lower()


def _format_table_row(parameter: Any) -> str:
    text = f"**{parameter.description()}.** {parameter.help()}"
    if parameter.type() == "enum":
        choices = [f"{index} = {label}" for index, label in enumerate(parameter.options())]
        text += f" {'; '.join(choices)}."
    return f"| `{parameter.name()}` | {_format_default(parameter)} | {text} |"


def _format_scalar_outputs(spec: TaskSpec) -> list[str]:
    """Return the lines that list the numbers that the task returns, if any."""
    names = [f"`{name.upper()}`" for name in spec.scalar_outputs]
    if not names:
        return []
    if len(names) == 1:
        return ["", f"It also returns {names[0]}."]
    return ["", f"It also returns {', '.join(names[:-1])} and {names[-1]}."]


def generate_reference() -> str:
    """Return the reference as Markdown. QGIS must be running."""
    from bandfold.algorithms.provider import ALGORITHMS

    lines = [
        "# Algorithm reference",
        "",
        "`make reference` writes this page from the algorithms' definitions. A parameter that "
        "several algorithms share is explained where it first appears.",
    ]
    documented_rows: set[str] = set()
    for algorithm_class in ALGORITHMS:
        algorithm = algorithm_class().create()
        lines += ["", f"## {algorithm.displayName()}", "", f"`bandfold:{algorithm.name()}`", ""]
        lines += [algorithm.shortHelpString().replace("\n", "\n\n"), ""]
        lines += ["| Parameter | Default | Meaning |", "|---|---|---|"]
        shared_names = []
        for parameter in algorithm.parameterDefinitions():
            row = _format_table_row(parameter)
            if row in documented_rows:
                shared_names.append(f"`{parameter.name()}`")
            else:
                lines.append(row)
                documented_rows.add(row)
        if shared_names:
            lines += ["", f"As above: {', '.join(shared_names)}."]
        lines += _format_scalar_outputs(algorithm.spec)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as profile_directory:
        os.environ.update(headless.create_profile(Path(profile_directory)))
        qgis_objects = headless.start_qgis()  # the reference keeps QGIS running
        Path(sys.argv[1]).write_text(generate_reference(), "utf-8")
