"""Reclassification: merging classes into parent classes, by a table of names or values."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...engine.labels import CLASS_CONFLICT, UNLABELLED, Labels
from ...model.legend import (
    MAX_CLASS_VALUE,
    UNCLASSIFIED,
    Legend,
    LegendClass,
    format_name_list,
    normalise_class_name,
)
from ...model.window import PixelWindow
from ...runtime.errors import BandfoldError

_MAX_JOINED_NAME_COUNT = 3  # in a parent's name that is composed of its members' names

ClassKey = int | str  # a class's value, or its name after `normalise_class_name`


def parse_class_key(text: str) -> ClassKey:
    """Return the class value or normalised class name in the table cell `text`.

    A spreadsheet may write the value 30 as 30.0, 30,00 or 3E+01.
    """
    if re.fullmatch(r"[-+]?\d{1,20}([.,]\d*)?([eE]\+\d\d)?", text):
        number = float(text.replace(",", "."))
        if number.is_integer():
            return int(number)
    return normalise_class_name(text)


@dataclass(frozen=True, kw_only=True)
class MergeRule:
    """One line of a merge table."""

    line_number: int
    child: str
    parent: str
    colour: str = ""  # of the parent, as #rrggbb


@dataclass(frozen=True, kw_only=True)
class MergedLegend:
    """A legend after merging, and the mapping from the original legend to it."""

    legend: Legend
    parent_indices: np.ndarray  # for each original class, the index of its parent in `legend`

    def reclassify_labels(self, labels: Labels) -> Labels:
        """Return a view of `labels` in which each class is replaced by its parent."""
        # The two negative codes index the end of the table, and so map to themselves.
        lookup_table = np.array([*self.parent_indices, CLASS_CONFLICT, UNLABELLED], np.int16)

        def read_window(window: PixelWindow) -> np.ndarray:
            return lookup_table.take(labels.read_window(window))

        return replace(labels, legend=self.legend, read_window=read_window)


class MergeTable:
    """The rules of the table MERGE.

    A parent that is a name may have a parent itself. A parent that is a number is a new class
    value, and is final.
    """

    def __init__(self, file_name: str, rules: Sequence[MergeRule]) -> None:
        self.file_name = file_name
        self._rules: dict[ClassKey, MergeRule] = {}  # by child
        for rule in rules:
            first_rule = self._rules.setdefault(parse_class_key(rule.child), rule)
            self._check_same_parent(first_rule, rule)
        self._final_rules: dict[ClassKey, MergeRule] = {}  # by child: names its last ancestor
        for key in self._rules:
            self._resolve_final_rule(key)
        # Reversed, so that the first spelling and the first colour take precedence.
        self._parent_names = {
            parse_class_key(rule.parent): rule.parent
            for rule in reversed(self._final_rules.values())
        }
        self._parent_colours = {
            parse_class_key(rule.parent): rule.colour for rule in reversed(rules) if rule.colour
        }

    def _check_same_parent(self, first: MergeRule, second: MergeRule) -> None:
        if parse_class_key(first.parent) != parse_class_key(second.parent):
            raise BandfoldError(
                f"In {self.file_name}, line {first.line_number} maps '{first.child}' to "
                f"'{first.parent}', but line {second.line_number} maps it to '{second.parent}'; "
                "put a class in the first column, and its one parent in the second."
            )

    def _resolve_final_rule(self, key: ClassKey) -> None:
        """Follow the parents of `key`, and record the final rule of every class on the path."""
        visited_rules: dict[ClassKey, MergeRule] = {}
        while key not in self._final_rules:
            rule = self._rules[key]
            if key in visited_rules:
                path_names = [visited.child for visited in visited_rules.values()]
                cycle_names = path_names[list(visited_rules).index(key) :]
                raise BandfoldError(
                    f"In {self.file_name}, these classes are each other's parents: "
                    f"{format_name_list(cycle_names)}; remove one of their lines, such as line "
                    f"{rule.line_number}."
                )
            visited_rules[key] = rule
            parent_key = parse_class_key(rule.parent)
            if isinstance(parent_key, int) or parent_key == key or parent_key not in self._rules:
                self._final_rules[key] = rule
            else:
                key = parent_key
        self._final_rules.update(dict.fromkeys(visited_rules, self._final_rules[key]))

    def _find_rule_keys(self, legend_class: LegendClass) -> list[ClassKey]:
        """A listed name that is a number, such as a CORINE code, overrides the class's value."""
        name_key = parse_class_key(legend_class.name)
        if isinstance(name_key, int) and name_key in self._rules:
            return [name_key]
        return [key for key in (name_key, legend_class.value) if key in self._rules]

    def get_parent(self, legend_class: LegendClass) -> str:
        """Return the final parent of `legend_class` as the table spells it; empty if unlisted."""
        keys = self._find_rule_keys(legend_class)
        if not keys:
            return ""
        rule = self._final_rules[keys[0]]
        self._check_same_parent(rule, self._final_rules[keys[-1]])
        return rule.parent

    def is_parent(self, legend_class: LegendClass) -> bool:
        """Return whether merging could have produced `legend_class`."""
        name_key = parse_class_key(legend_class.name)
        return name_key in self._parent_names or legend_class.value in self._parent_names

    def has_name(self, name: str) -> bool:
        """Return whether `name` is in either column."""
        key = parse_class_key(name)
        return key in self._rules or key in self._parent_names

    def is_renumbered(self, legend_class: LegendClass) -> bool:
        """Return whether the value of `legend_class` is that of a parent other than its own."""
        parent = self.get_parent(legend_class)
        has_other_parent = bool(parent) and parse_class_key(parent) != legend_class.value
        return legend_class.value in self._parent_names and has_other_parent

    def is_already_applied(self, classes: Sequence[LegendClass]) -> bool:
        """Return whether `classes` are all parents or unlisted, though the table has children."""
        is_final = all(self.is_parent(entry) or not self.get_parent(entry) for entry in classes)
        return is_final and bool(self._rules.keys() - self._parent_names.keys())

    def collect_warnings(
        self, classes: Sequence[LegendClass], other_classes: Sequence[LegendClass] = ()
    ) -> list[str]:
        """Return warnings about probable mistakes in the table, when it is applied to `classes`.

        A rule that matches one of `other_classes` is not reported as unused.
        """
        return [
            *self._find_misspelt_children(classes, other_classes),
            *self._find_similar_parents(),
            *self._find_chained_values(classes),
        ]

    def _find_misspelt_children(
        self, classes: Sequence[LegendClass], other_classes: Sequence[LegendClass]
    ) -> list[str]:
        used_keys = {parse_class_key(rule.parent) for rule in self._rules.values()}
        for legend_class in (*classes, *other_classes):
            used_keys.update(self._find_rule_keys(legend_class))
        unused_names = [rule.child for key, rule in self._rules.items() if key not in used_keys]
        unlisted_names = [
            entry.name
            for entry in classes
            if not (self.get_parent(entry) or self.is_parent(entry) or entry.name == UNCLASSIFIED)
        ]
        # Either alone is common, but both together suggest a typing error.
        if not (unused_names and unlisted_names):
            return []
        return [
            f"{self.file_name} lists {format_name_list(unused_names)}, which no class is called, "
            f"and leaves out {format_name_list(unlisted_names)}. Check the spelling."
        ]

    def _find_similar_parents(self) -> list[str]:
        warnings = []
        first_spellings: dict[str, str] = {}
        for key, name in self._parent_names.items():
            if not isinstance(key, str):
                continue
            folded_name = unicodedata.normalize("NFKC", name).casefold()
            first_name = first_spellings.setdefault(re.sub(r"[\s._-]", "", folded_name), name)
            if first_name != name:
                warnings.append(
                    f"In {self.file_name}, '{first_name}' and '{name}' are two parents. Check both."
                )
        return warnings

    def _find_chained_values(self, classes: Sequence[LegendClass]) -> list[str]:
        renumbered_values = [entry.value for entry in classes if self.is_renumbered(entry)]
        if not renumbered_values:
            return []
        if all(self.get_parent(entry) or entry.name == UNCLASSIFIED for entry in classes):
            return []
        return [
            f"In {self.file_name}, {renumbered_values[0]} is a parent and has another itself. "
            "Numbers are taken as new values, so each line applies once; to follow a chain, use "
            "names."
        ]

    def merge_legend(self, legend: Legend) -> MergedLegend:
        """Return `legend` with its classes merged into their parents.

        Unlisted classes keep their values. New names take the unused values, alphabetically.
        """
        parents = [self.get_parent(legend_class) for legend_class in legend.classes]
        retained_classes = [
            legend_class
            for legend_class, parent in zip(legend.classes, parents, strict=True)
            if not parent or normalise_class_name(parent) == normalise_class_name(legend_class.name)
        ]
        parent_values = self._assign_parent_values(retained_classes)
        new_values = []
        members_by_value = defaultdict(list)
        for legend_class, parent in zip(legend.classes, parents, strict=True):
            value = parent_values[parse_class_key(parent)] if parent else legend_class.value
            new_values.append(value)
            members_by_value[value].append(legend_class)
        largest_value = max(new_values, key=abs)
        if abs(largest_value) > MAX_CLASS_VALUE:
            raise BandfoldError(
                f"The parent {largest_value} in {self.file_name} is too large for a raster; use a "
                "name."
            )
        sorted_values = sorted(members_by_value)
        merged_classes = tuple(
            self._create_parent_class(
                value, members_by_value[value], retained_classes, has_names=legend.has_names
            )
            for value in sorted_values
        )
        has_named_parent = any(
            isinstance(parse_class_key(parent), str) for parent in parents if parent
        )
        return MergedLegend(
            legend=Legend(classes=merged_classes, has_names=legend.has_names or has_named_parent),
            parent_indices=np.searchsorted(sorted_values, new_values),
        )

    def _assign_parent_values(self, retained_classes: list[LegendClass]) -> dict[ClassKey, int]:
        values: dict[ClassKey, int] = {
            normalise_class_name(entry.name): entry.value for entry in retained_classes
        }
        values |= {key: key for key in self._parent_names if isinstance(key, int)}
        used_values = set(values.values())
        unused_values = (value for value in itertools.count(1) if value not in used_values)
        for key in sorted(self._parent_names.keys() - values.keys()):
            values[key] = next(unused_values)
        return values

    def _create_parent_class(
        self,
        value: int,
        members: list[LegendClass],
        retained_classes: list[LegendClass],
        *,
        has_names: bool,
    ) -> LegendClass:
        """Return the member that the others join, or else a new class in the first one's colour."""
        parents = (self.get_parent(member) for member in members)
        first_parent = next((parent for parent in parents if parent), "")
        parent_key = parse_class_key(first_parent)
        retained_members = [member for member in members if member in retained_classes]
        if retained_members:
            name = retained_members[0].name
        elif isinstance(parent_key, str):
            name = self._parent_names[parent_key]
        elif has_names:
            name = " + ".join(member.name for member in members[:_MAX_JOINED_NAME_COUNT])
            if len(members) > _MAX_JOINED_NAME_COUNT:
                name += " + others"
        else:
            name = f"Class {value}"
        default_colour = (retained_members or members)[0].colour
        colour = self._parent_colours.get(parent_key, default_colour)
        return LegendClass(value=value, name=name, colour=colour)
