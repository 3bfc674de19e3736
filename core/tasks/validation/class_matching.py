"""Matching the classes of the reference to those of the map, by name or by value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...engine.labels import CLASS_CONFLICT, UNLABELLED, Labels
from ...methods.validation.accuracy import ConfusionMatrix
from ...model.legend import (
    Legend,
    LegendClass,
    get_default_colour,
    normalise_class_name,
    sanitise_text,
)
from ...runtime.errors import BandfoldError
from ..postprocessing.merging import ClassKey, MergedLegend, MergeTable, parse_class_key

# The codes count as mismatched if another assignment raises the agreement by both of these.
_MIN_MISMATCH_GAIN_FRACTION = 0.15
_MIN_MISMATCH_GAIN_PIXELS = 10
_NO_VALUE = 2**63  # outside the range of class values
_MAX_LISTED_CLASS_COUNT = 8
# The last two entries of a lookup table, so that the indices -2 and -1 map to themselves.
_NEGATIVE_LABELS = (CLASS_CONFLICT, UNLABELLED)


@dataclass(frozen=True, kw_only=True)
class ClassMatching:
    """The union of the map's and the reference's classes, with the map's first."""

    classes: list[LegendClass]
    # Lookup tables from an index in either legend to an index in `classes`. CLASS_CONFLICT and
    # UNLABELLED map to themselves.
    map_class_indices: np.ndarray
    reference_class_indices: np.ndarray
    is_matched_by_name: bool
    warnings: list[str]

    def describe_code_mismatch(self, confusion: ConfusionMatrix) -> str:
        """Return a warning if another assignment of the codes agrees much better, or else ""."""
        counts = confusion.counts
        map_indices, reference_indices = linear_sum_assignment(counts, maximize=True)
        assigned_counts = counts[map_indices, reference_indices]
        gains = assigned_counts - counts[reference_indices, reference_indices]
        min_gain = max(_MIN_MISMATCH_GAIN_FRACTION * counts.sum(), _MIN_MISMATCH_GAIN_PIXELS)
        if self.is_matched_by_name or gains.sum() < min_gain:
            return ""
        map_class = self.classes[map_indices[gains.argmax()]]
        reference_class = self.classes[reference_indices[gains.argmax()]]
        return (
            "The reference's codes do not seem to match the map's: paired in another way, they "
            f"would agree on {assigned_counts.sum() / counts.sum():.0%} of the pixels, not "
            f"{confusion.overall_accuracy:.0%}. Its code {reference_class.value} lies mostly on "
            f"the map's {map_class.value} ({map_class.name}). Pick a class field with the map's "
            "names, or recode."
        )


def match_classes(map_legend: Legend, reference: Labels) -> ClassMatching:
    """Match the classes of `reference` to `map_legend`: by name if it has names, else by value."""
    reference_legend, warnings = _resolve_reference_legend(map_legend, reference)
    # In a field of names, a bare number denotes the map's class of that value.
    canonical_names = {
        str(map_class.value): normalise_class_name(map_class.name)
        for map_class in map_legend.classes
    }
    map_names = [normalise_class_name(name) for name in map_legend.names]
    canonical_names.update({name: name for name in map_names})
    reference_names = [normalise_class_name(name) for name in reference_legend.names]
    has_common_name = any(name in canonical_names for name in reference_names)
    # A raster's values are meaningful even if it has names, so it can fall back on them.
    is_vector = reference.features is not None
    is_matched_by_name = reference_legend.has_names and (has_common_name or is_vector)
    if is_matched_by_name and not has_common_name:
        raise _create_no_common_name_error(map_legend, reference_legend)

    map_keys: list[ClassKey]
    reference_keys: list[ClassKey]
    if is_matched_by_name:
        map_keys = list(map_names)
        reference_keys = [canonical_names.get(name, name) for name in reference_names]
    else:
        map_keys = list(map_legend.values)
        reference_keys = list(reference_legend.values)

    classes_by_key: dict[ClassKey, LegendClass] = {}
    for key, map_class in zip(map_keys, map_legend.classes, strict=True):
        classes_by_key.setdefault(key, map_class)
    has_only_reference_names = reference_legend.has_names and not map_legend.has_names
    for key, reference_class in zip(reference_keys, reference_legend.classes, strict=True):
        if key not in classes_by_key:
            value = reference_class.value
            if is_matched_by_name:
                value = max(legend_class.value for legend_class in classes_by_key.values()) + 1
            colour = get_default_colour(len(classes_by_key))
            classes_by_key[key] = LegendClass(value=value, name=reference_class.name, colour=colour)
        if has_only_reference_names and not is_matched_by_name:
            classes_by_key[key] = replace(classes_by_key[key], name=reference_class.name)

    class_keys = list(classes_by_key)
    return ClassMatching(
        classes=list(classes_by_key.values()),
        map_class_indices=_create_lookup_table(map_keys, class_keys),
        reference_class_indices=_create_lookup_table(reference_keys, class_keys),
        is_matched_by_name=is_matched_by_name,
        warnings=warnings,
    )


def match_merged_classes(map_legend: Legend, reference: Labels, table: MergeTable) -> ClassMatching:
    """Match as `match_classes` does, but among the parent classes of `table`.

    The map, the reference or both may have been merged already.
    """
    reference_legend, warnings = _resolve_reference_legend(map_legend, reference)
    # The map's legend supplies the name of a reference code, and the value of a reference name.
    map_indices: dict[ClassKey, int] = {
        map_class.value: index for index, map_class in enumerate(map_legend.classes)
    }
    for index, name in enumerate(map_legend.names):
        map_indices[parse_class_key(name)] = index
    has_recognised_name = any(
        parse_class_key(name) in map_indices or table.has_name(name)
        for name in reference_legend.names
    )
    is_matched_by_name = reference_legend.has_names and bool(
        reference.features or has_recognised_name
    )
    source_classes = _list_source_classes(reference_legend, use_names=is_matched_by_name)
    is_map_merged = table.is_already_applied(map_legend.classes)
    is_reference_merged = table.is_already_applied(source_classes)
    if is_map_merged:
        merged_map = MergedLegend(legend=map_legend, parent_indices=np.arange(len(map_legend)))
    else:
        merged_map = table.merge_legend(map_legend)

    def find_parent_name(source_class: LegendClass) -> str:
        map_index = map_indices.get(parse_class_key(source_class.name))
        if is_reference_merged and table.is_parent(source_class):
            return source_class.name
        if map_index is not None and not is_map_merged:
            return merged_map.legend.names[merged_map.parent_indices[map_index]]
        parent_name = table.get_parent(source_class)
        if parent_name:
            return parent_name
        has_value = source_class.value != _NO_VALUE
        if map_index is None and has_value and not table.is_parent(source_class):
            # The map does not use this value, so a new parent class may have been assigned it.
            return f"Class {source_class.value}"
        return source_class.name

    if is_map_merged and any(map(table.is_renumbered, map_legend.classes)):
        warnings.append(_describe_assumed_merge("map", table))
    if is_reference_merged and any(map(table.is_renumbered, source_classes)):
        warnings.append(_describe_assumed_merge("reference", table))
    if not is_map_merged:
        warnings += table.collect_warnings(map_legend.classes, source_classes)

    parent_classes = tuple(
        replace(legend_class, name=find_parent_name(source_class))
        for legend_class, source_class in zip(reference_legend.classes, source_classes, strict=True)
    )
    merged_reference = replace(reference, legend=Legend(classes=parent_classes, has_names=True))
    parent_matching = match_classes(merged_map.legend, merged_reference)
    parent_indices = [*merged_map.parent_indices, *_NEGATIVE_LABELS]
    return replace(
        parent_matching,
        map_class_indices=parent_matching.map_class_indices[parent_indices],
        is_matched_by_name=is_matched_by_name,
        warnings=warnings,
    )


def _create_lookup_table(keys: list[ClassKey], class_keys: list[ClassKey]) -> np.ndarray:
    indices = [class_keys.index(key) for key in keys]
    return np.array([*indices, *_NEGATIVE_LABELS])


def _create_no_common_name_error(map_legend: Legend, reference_legend: Legend) -> BandfoldError:
    map_classes = "no class names"
    if map_legend.has_names:
        map_classes = f"only {', '.join(map_legend.names[:_MAX_LISTED_CLASS_COUNT])}"
    return BandfoldError(
        f"The reference has classes such as {reference_legend.names[0]}, but the map has "
        f"{map_classes}; pick a class field that holds the map's values, or name the map's "
        "classes in its style."
    )


def _describe_assumed_merge(role: str, table: MergeTable) -> str:
    return (
        f"The {role} has no class that {table.file_name} does not also call a parent, so it is "
        "taken as merged already."
    )


def _resolve_reference_legend(map_legend: Legend, reference: Labels) -> tuple[Legend, list[str]]:
    """Return the legend of `reference`, and warnings.

    If its class field has codes, and a text field shows that those differ from the map's codes,
    the classes take their names from that text field.
    """
    legend = reference.legend
    features = reference.features
    if legend.has_names or not map_legend.has_names or features is None:
        return legend, []
    map_values = {
        normalise_class_name(map_class.name): map_class.value for map_class in map_legend.classes
    }
    for field_name, field_values in features.attributes.items():
        names_by_label = _find_label_names(features.labels.tolist(), field_values)
        if names_by_label is None:
            continue
        named_classes = [
            replace(legend_class, name=sanitise_text(names_by_label[label]))
            for label, legend_class in enumerate(legend.classes)
        ]
        example_class = _find_recoded_class(named_classes, map_values)
        if example_class is not None:
            map_value = map_values[normalise_class_name(example_class.name)]
            warning = (
                f"The reference's codes do not match the map's: {example_class.name} is "
                f"{example_class.value} in the reference and {map_value} on the map. Classes were "
                f"matched by the names in the field '{field_name}' instead."
            )
            return Legend(classes=tuple(named_classes), has_names=True), [warning]
    return legend, []


def _find_label_names(labels: list[int], field_values: Sequence[object]) -> dict[int, str] | None:
    """Return each label's text in `field_values`; None unless every label has exactly one text."""
    names_by_label: dict[int, str] = {}
    for label, field_value in zip(labels, field_values, strict=True):
        if label < 0:
            continue
        if not isinstance(field_value, str):
            return None
        first_name = names_by_label.setdefault(label, field_value)
        if normalise_class_name(first_name) != normalise_class_name(field_value):
            return None
    return names_by_label


def _find_recoded_class(
    classes: list[LegendClass], map_values: dict[str, int]
) -> LegendClass | None:
    """Return the first of `classes` whose value differs from that of its name in `map_values`.

    Return None unless the names are distinct, and most of them are names of the map.
    """
    names = [normalise_class_name(legend_class.name) for legend_class in classes]
    # A field of parent classes also has one name for each code, but repeats the names.
    if len(set(names)) < len(names):
        return None
    common_name_count = sum(name in map_values for name in names)
    if 2 * common_name_count <= len(names):
        return None
    for name, legend_class in zip(names, classes, strict=True):
        if name in map_values and map_values[name] != legend_class.value:
            return legend_class
    return None


def _list_source_classes(legend: Legend, *, use_names: bool) -> list[LegendClass]:
    """Return the classes as the reference's file identifies them: by name, or else by code.

    The legend value of a name is only its ordinal, so a name that is no number gets `_NO_VALUE`.
    """
    source_classes = []
    for legend_class in legend.classes:
        name = legend_class.name if use_names else str(legend_class.value)
        key = parse_class_key(name)
        value = key if isinstance(key, int) else _NO_VALUE
        source_classes.append(LegendClass(value=value, name=name, colour=""))
    return source_classes
