"""Merging the training data of several layers into one set of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..engine.grid import Grid
from ..engine.labels import UNLABELLED, Labels, assign_labels
from ..model.legend import Legend, encode_class_values
from ..model.window import PixelWindow
from ..parameters.inputs import VectorFeatures
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from .labels import create_no_class_error
from .vectors.rasterization import RasterizedFeatures


@dataclass(frozen=True, kw_only=True)
class _MergedClasses:
    primary_legend: Legend
    legend: Legend  # of all layers
    class_indices: list[int]  # into `legend`, for the features of all vector layers in order


def _extend_legend(legend: Legend, class_values: Sequence[object]) -> tuple[Legend, list[int]]:
    """Return `legend` with the new classes of `class_values`, and the class index of each value.

    The existing classes keep their values, as a numeric field or a raster requires.
    """
    added_legend, added_indices = encode_class_values(class_values)
    merged_legend, merged_indices = legend.merge_classes(added_legend)
    class_indices = [merged_indices[index] if index >= 0 else UNLABELLED for index in added_indices]
    return merged_legend, class_indices


def _format_layer_name(features: VectorFeatures, layer_number: int) -> str:
    return Path(features.path).name or f"layer {layer_number} of MORE_TRAINING"


def _check_layers_use_names(
    primary_legend: Legend, additional_layers: Sequence[VectorFeatures]
) -> None:
    """Raise if a layer's classes are numbers, none of which is a name in `primary_legend`."""
    for layer_number, features in enumerate(additional_layers, start=1):
        legend, _ = encode_class_values(features.class_values)
        if not primary_legend or not legend or legend.has_names:
            continue
        if set(primary_legend.names).isdisjoint(map(str, legend.values)):
            raise BandfoldError(
                f"The classes of {_format_layer_name(features, layer_number)} are numbers, and "
                f"those of the training samples are names, such as '{primary_legend.names[0]}'; "
                "give both the same names."
            )


def _merge_classes(
    primary: VectorFeatures | Labels, additional_layers: Sequence[VectorFeatures]
) -> _MergedClasses:
    additional_values = [value for layer in additional_layers for value in layer.class_values]
    if isinstance(primary, Labels):
        primary_legend = primary.legend
        legend, class_indices = _extend_legend(primary_legend, additional_values)
    else:
        primary_legend, primary_indices = encode_class_values(
            primary.class_values, primary.class_colours
        )
        if primary_legend and not primary_legend.has_names:
            legend, additional_indices = _extend_legend(primary_legend, additional_values)
            class_indices = primary_indices + additional_indices
        else:
            _check_layers_use_names(primary_legend, additional_layers)
            layers = [*additional_layers, primary]
            colours = [colour for layer in layers for colour in layer.class_colours]
            class_values = [*primary.class_values, *additional_values]
            legend, class_indices = encode_class_values(class_values, colours)
    return _MergedClasses(primary_legend=primary_legend, legend=legend, class_indices=class_indices)


def _rasterize_layers(
    layers: Sequence[VectorFeatures], class_indices: list[int], grid: Grid, runtime: Runtime
) -> list[RasterizedFeatures]:
    """Rasterize `layers`, given the concatenated `class_indices` of their features."""
    rasterized_layers = []
    start = 0
    for features in layers:
        stop = start + len(features.class_values)
        layer_indices = class_indices[start:stop]
        rasterized_layers.append(RasterizedFeatures(features, layer_indices, grid, runtime))
        start = stop
    return rasterized_layers


def merge_labels(
    primary: VectorFeatures | Labels,
    additional_layers: Sequence[VectorFeatures],
    grid: Grid,
    runtime: Runtime,
) -> Labels:
    """Return the labels of `primary` and `additional_layers` on `grid`, with a common legend.

    `primary` is a vector layer, or the labels of a raster. A pixel to which the layers assign
    different classes becomes `CLASS_CONFLICT`.
    """
    classes = _merge_classes(primary, additional_layers)
    legend = classes.legend
    if not legend:
        raise create_no_class_error("training")
    new_names = [name for name in legend.names if name not in classes.primary_legend.names]
    if classes.primary_legend and new_names:
        runtime.logger.info(f"MORE_TRAINING adds classes of its own: {', '.join(new_names)}.")

    if isinstance(primary, VectorFeatures):
        primary_features, *overlays = _rasterize_layers(
            [primary, *additional_layers], classes.class_indices, grid, runtime
        )
        primary_labels = Labels(
            legend=legend,
            window=primary_features.window,
            read_window=primary_features.read,
            features=primary_features,
        )
    else:
        overlays = _rasterize_layers(additional_layers, classes.class_indices, grid, runtime)
        primary_labels = primary
    read_primary_window = primary_labels.read_window

    def read_window(window: PixelWindow) -> np.ndarray:
        labels = read_primary_window(window)
        for overlay in overlays:
            if overlay.window.intersect(window).pixel_count:
                overlay_labels = overlay.read(window)
                is_labelled = overlay_labels != UNLABELLED
                assign_labels(labels, is_labelled, overlay_labels[is_labelled])
        return labels

    windows = [primary_labels.window, *(overlay.window for overlay in overlays)]
    layer_names = [
        _format_layer_name(features, layer_number)
        for layer_number, features in enumerate(additional_layers, start=1)
    ]
    return replace(
        primary_labels,
        legend=legend,
        window=PixelWindow.from_windows([window for window in windows if window.pixel_count]),
        read_window=read_window,
        additional_features=tuple(zip(layer_names, overlays, strict=True)),
    )
