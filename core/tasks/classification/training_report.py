"""The report sections on the training data: confused class pairs, and misclassified regions."""

from __future__ import annotations

import numpy as np

from ...engine.grid import Grid
from ...methods.validation.accuracy import divide_or_nan
from ...reporting.page import Section, Table, format_percent
from .cross_validation import CrossValidationResult
from .report_figures import FigureData

_MIN_PAIR_CONFUSION_RATE = 0.2  # the mean of the rates at which each is mapped as the other
_MAX_LISTED_PAIR_COUNT = 16
_MAX_LISTED_GROUP_COUNT = 8
_LOGGED_ERROR_RATE_THRESHOLD = 0.5


def _format_spectral_angle(first: np.ndarray, second: np.ndarray) -> str:
    cosine = divide_or_nan(first @ second, np.sqrt((first @ first) * (second @ second)))
    if np.isnan(cosine):
        return "–"
    return f"{np.degrees(np.arccos(np.clip(cosine, -1, 1))):.1f}°"


def create_confused_pairs_section(
    validation: CrossValidationResult, figure_data: FigureData
) -> Section:
    """Return a section on the class pairs that are most confused in spatial cross-validation."""
    counts = validation.confusion.counts
    rates = divide_or_nan(counts, counts.sum(axis=0))  # [mapped class, labelled class]
    pair_rates = np.triu(np.nan_to_num(rates) + np.nan_to_num(rates.T), k=1) / 2
    pairs = [tuple(pair) for pair in np.argwhere(pair_rates >= _MIN_PAIR_CONFUSION_RATE)]
    pairs.sort(key=lambda pair: -pair_rates[pair])
    heading = "Classes that cannot be told apart"
    criterion = f"{_MIN_PAIR_CONFUSION_RATE:.0%} of their held-out pixels or more, on average"
    if not pairs:
        return Section(heading=heading, parts=[f"No two classes are confused in {criterion}."])

    classes = validation.training_set.legend.classes
    mean_spectra, _, _ = figure_data.class_spectra
    rows = [
        [
            classes[first],
            classes[second],
            format_percent(rates[second, first]),
            format_percent(rates[first, second]),
            _format_spectral_angle(mean_spectra[first], mean_spectra[second]),
        ]
        for first, second in pairs[:_MAX_LISTED_PAIR_COUNT]
    ]
    text = (
        f"These pairs are confused in {criterion}. Digitise more training regions of both, or "
        "merge them. The smaller the angle between their mean spectra, the more similar they are."
    )
    if len(pairs) > len(rows):
        text += f" These are the worst {len(rows)} of {len(pairs)}."
    header = ["First", "Second", "First mapped as second", "Second mapped as first", "Angle"]
    return Section(
        heading=heading, parts=[text, Table(header=header, rows=rows, text_column_count=2)]
    )


def format_misclassified_groups(validation: CrossValidationResult) -> str:
    """Return a log line with the vector features that were mostly misclassified; "" if none."""
    training_set = validation.training_set
    if not training_set.has_vector_features:
        return ""
    class_names = training_set.legend.names
    descriptions = []
    for group in validation.find_misclassified_groups(_MAX_LISTED_GROUP_COUNT):
        if group.error_rate > _LOGGED_ERROR_RATE_THRESHOLD:
            description = (
                f"{training_set.format_feature_ids(group.position)} ({class_names[group.label]}, "
                f"mapped as {class_names[group.predicted_label]})"
            )
            if description not in descriptions:
                descriptions.append(description)
    if not descriptions:
        return ""
    return f"Training features to check, by id: {'; '.join(descriptions)}."


def create_misclassified_section(validation: CrossValidationResult, grid: Grid) -> Section:
    """Return a section on the misclassified training regions, with coordinates and feature ids."""
    heading = "Training regions to check"
    groups = validation.find_misclassified_groups(_MAX_LISTED_GROUP_COUNT)
    if not groups:
        return Section(heading=heading, parts=["No training region disagrees with the rest."])

    training_set = validation.training_set
    classes = training_set.legend.classes
    has_feature_ids = training_set.has_vector_features
    rows = []
    for group in groups:
        x, y = grid.compute_pixel_centres(group.position[None])[0]
        row = [classes[group.label], classes[group.predicted_label], f"{x:.8g}, {y:.8g}"]
        if has_feature_ids:
            row.append(training_set.format_feature_ids(group.position))
        rows.append([*row, f"{group.pixel_count:,}", format_percent(group.error_rate)])

    text_columns = ["Labelled as", "Mapped as", "Coordinates (x, y)"]
    instruction = "Paste the coordinates into QGIS's status bar"
    if has_feature_ids:
        text_columns.append("Feature ids")
        instruction += ", or select a feature with an expression such as $id = 7"
    text = (
        "While they were held out, these training regions were most confidently mapped as another "
        f"class. {instruction}. The polygon may have the wrong label, or show a variant of its "
        "class that needs more examples."
    )
    table = Table(
        header=[*text_columns, "Pixels", "Misclassified"],
        rows=rows,
        text_column_count=len(text_columns),
    )
    return Section(heading=heading, parts=[text, table])
