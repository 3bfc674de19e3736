"""Distinguishing a class field that holds measurements from one with many numeric codes."""

from __future__ import annotations

import numpy as np

from ..methods.validation.folds import TrainingPixels
from ..model.legend import REGRESSION_HINT, Legend
from ..runtime.errors import BandfoldError
from ..runtime.logger import Logger

_MIN_CHECKED_CLASS_COUNT = 20
_MIN_REJECTED_CLASS_COUNT = 45  # CORINE has 44 classes
_MIN_SINGLETON_FRACTION = 0.5  # of the classes
_MIN_PERCENTAGE_SINGLETON_FRACTION = 0.1  # the same, if the values look like percentages
_MIN_HIGHEST_PERCENTAGE = 60
_MIN_PERCENTAGE_DENSITY = 0.3  # of the integers from the lowest value to the highest


def check_labels_are_categorical(
    legend: Legend, training_pixels: TrainingPixels, pixel_counts: np.ndarray, logger: Logger
) -> None:
    """Warn if the classes look like measurements; raise if they are also too sparse to learn.

    `pixel_counts` is the (classes,) number of labelled pixels. Measurements are irregularly spaced,
    and many occur only once. Codes are consecutive or widely spaced, and have several pixels each.
    """
    values = _parse_numeric_classes(legend)
    if values is None or len(values) < _MIN_CHECKED_CLASS_COUNT:
        return
    density = len(values) / (np.ptp(values) + 1)
    spans_all_percentages = values.min() <= 1 and values.max() == 100
    if density == 1 and not spans_all_percentages:
        return
    is_percentage = (
        values.min() >= 0
        and _MIN_HIGHEST_PERCENTAGE <= values.max() <= 100
        and density >= _MIN_PERCENTAGE_DENSITY
    )
    message = (
        f"The training data has {len(values)} classes that are numbers from {values.min():g} to "
        f"{values.max():g}, which may be measurements. {REGRESSION_HINT}"
    )
    min_fraction = _MIN_PERCENTAGE_SINGLETON_FRACTION if is_percentage else _MIN_SINGLETON_FRACTION
    has_single_pixel_classes = np.mean(pixel_counts == 1) >= min_fraction
    if has_single_pixel_classes and len(values) >= _MIN_REJECTED_CLASS_COUNT:
        raise BandfoldError(f"{message} If they are classes, give each more pixels, or a name.")
    group_counts = training_pixels.group_counts
    has_single_group_classes = (
        np.mean(group_counts == 1) >= _MIN_SINGLETON_FRACTION and group_counts.max() > 1
    )
    if has_single_pixel_classes or is_percentage or has_single_group_classes:
        logger.warn(message)


def _parse_numeric_classes(legend: Legend) -> np.ndarray | None:
    """Return the classes as numbers, or None if they have non-numeric names.

    The names are parsed first, because decimals in a text field are read as class names.
    """
    try:
        values = [float(name.replace(",", ".").removesuffix("%")) for name in legend.names]
    except ValueError:
        return None if legend.has_names else np.array(legend.values, float)
    return np.array(values)
