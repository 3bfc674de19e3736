"""Hiding and showing classification results in the project's layer tree."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import QgsPalettedRasterRenderer, QgsProject, QgsRasterLayer

from ..algorithms.layer_tree import get_output_name

_CLASSIFICATION_OUTPUT_NAMES = ("classes", "confidence", "probabilities")


def hide_class_maps(*, include_all_paletted: bool = False) -> list[str]:
    """Hide Bandfold's classification rasters, and return the ids of those that were visible.

    If `include_all_paletted` is true, also hide paletted rasters from any other source.
    """
    hidden_ids = []
    for node in QgsProject.instance().layerTreeRoot().findLayers():
        layer = node.layer()
        if not isinstance(layer, QgsRasterLayer) or not node.isVisible():
            continue
        is_bandfold_output = get_output_name(layer) in _CLASSIFICATION_OUTPUT_NAMES
        is_paletted = isinstance(layer.renderer(), QgsPalettedRasterRenderer)
        if is_bandfold_output or (include_all_paletted and is_paletted):
            node.setItemVisibilityChecked(False)
            hidden_ids.append(layer.id())
    return hidden_ids


def show_layers(layer_ids: Iterable[str]) -> None:
    """Show those of `layer_ids` that are still in the project."""
    for layer_id in layer_ids:
        node = QgsProject.instance().layerTreeRoot().findLayer(layer_id)
        if node is not None:
            node.setItemVisibilityChecked(True)
