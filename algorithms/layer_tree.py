"""Ordering of output layers in the layer tree: below the training layer, above earlier runs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import QgsRasterLayer, QgsSettings, QgsVectorLayer

from ..core.parameters.outputs import OUTPUTS
from .translation import tr

# Custom properties, which are stored in projects.
_OUTPUT_NAME_PROPERTY = "bandfold/output"
_EARLIER_RUNS_PROPERTY = "bandfold/earlier"

_RESULTS_GROUP_SETTING = "Processing/Configuration/RESULTS_GROUP_NAME"
# The values of `get_output_name` for the rasters that are inputs of further runs.
_INPUT_RASTER_OUTPUT_NAMES = ("", "scene", "cube")


@dataclass(frozen=True, kw_only=True)
class RunOutputs:
    """The outputs of one run. QGIS may load all of them before the first is positioned."""

    paths: set[Path]
    inserted_layer_ids: list[str]  # of the layers that `insert_output_layer` has processed


def get_output_name(layer: Any) -> str:
    """Return the name of the output that `layer` was loaded from, or else an empty string."""
    return layer.customProperty(_OUTPUT_NAME_PROPERTY, "") if layer else ""


def insert_output_layer(project: Any, layer: Any, output_name: str, run: RunOutputs) -> None:
    """Position `layer`, which QGIS has just loaded, and rename its predecessors of the same name.

    No layer is removed from `project`.
    """
    layer.setCustomProperty(_OUTPUT_NAME_PROPERTY, output_name)
    run.inserted_layer_ids.append(layer.id())
    root = project.layerTreeRoot()
    earlier_layers = [
        other_layer
        for other_layer in project.mapLayersByName(layer.name())
        if other_layer is not layer and get_output_name(other_layer) == output_name
    ]
    # Vector outputs are never moved, since points may hold the user's labels. If Processing is
    # configured to load results into a group, they stay in it.
    is_raster = isinstance(layer, QgsRasterLayer)
    is_movable = is_raster and not QgsSettings().value(_RESULTS_GROUP_SETTING)
    if is_movable:
        node = root.findLayer(layer)
        if node:
            _move_above_rasters(root, node, run)
    for earlier_layer in earlier_layers:
        earlier_layer.setName(_find_unused_name(project, layer.name()))
        # A raster with another extent does not cover the new one, so it stays visible.
        if is_movable and earlier_layer.extent() == layer.extent():
            _move_to_earlier_runs(root, earlier_layer, run)


def _find_unused_name(project: Any, base_name: str) -> str:
    number = 1
    while project.mapLayersByName(f"{base_name} ({number})"):
        number += 1
    return f"{base_name} ({number})"


def _move_node(node: Any, group: Any, index: int) -> Any:
    """Replace `node` with a clone at `index` in `group`, and return the clone."""
    moved_node = node.clone()
    group.insertChildNode(index, moved_node)
    node.parent().removeChildNode(node)
    return moved_node


def _move_to_earlier_runs(root: Any, layer: Any, run: RunOutputs) -> None:
    node = root.findLayer(layer)
    if node:
        moved_node = _move_node(node, _get_or_create_earlier_runs_group(root, run), index=0)
        moved_node.setExpanded(False)


def _get_or_create_earlier_runs_group(root: Any, run: RunOutputs) -> Any:
    """Return the group of earlier runs. A new one is collapsed, hidden, and above the inputs."""
    for group in root.findGroups():
        if group.customProperty(_EARLIER_RUNS_PROPERTY):
            return group
    group = root.insertGroup(_find_top_input_index(root, run), tr("Earlier runs"))
    group.setCustomProperty(_EARLIER_RUNS_PROPERTY, True)
    group.setItemVisibilityChecked(False)
    group.setExpanded(False)
    return group


def _find_top_input_index(root: Any, run: RunOutputs) -> int:
    """Return the index of the child of `root` that holds the topmost input raster, or else -1."""
    for node in root.findLayers():
        if _is_input_raster(node.layer(), run):
            top_level_node = node
            while top_level_node.parent() is not root:
                top_level_node = top_level_node.parent()
            return root.children().index(top_level_node)
    return -1


def _is_input_raster(layer: Any, run: RunOutputs) -> bool:
    return (
        isinstance(layer, QgsRasterLayer)
        and get_output_name(layer) in _INPUT_RASTER_OUTPUT_NAMES
        and Path(layer.source()) not in run.paths
    )


def _is_raster_to_cover(other_layer: Any, layer: Any, run: RunOutputs) -> bool:
    """Return whether `other_layer` is a raster that belongs below the output `layer`."""
    if not isinstance(other_layer, QgsRasterLayer):
        return False
    if other_layer.id() not in run.inserted_layer_ids:
        return Path(other_layer.source()) not in run.paths
    stacking_order = list(OUTPUTS)
    other_index = stacking_order.index(get_output_name(other_layer))
    return other_index < stacking_order.index(get_output_name(layer))


def _move_above_rasters(root: Any, node: Any, run: RunOutputs) -> None:
    """Move `node` directly above the topmost visible raster that belongs below it.

    It thus stays below the vector layers above that raster, and below its run's higher outputs.
    """
    vector_nodes_above: set[Any] = set()
    for other_node in root.findLayers():
        if other_node is node or not other_node.isVisible():
            continue
        if _is_raster_to_cover(other_node.layer(), node.layer(), run):
            _move_above_node(root, node, other_node, vector_nodes_above)
            return
        if isinstance(other_node.layer(), QgsVectorLayer):
            vector_nodes_above.add(other_node)


def _move_above_node(root: Any, node: Any, lower_node: Any, vector_nodes_above: set[Any]) -> None:
    """Move `node` above `lower_node`, but into a group only to stay below a vector layer in it."""
    group = lower_node.parent()
    while group is not root and vector_nodes_above.isdisjoint(group.findLayers()):
        lower_node = group
        group = lower_node.parent()
    _move_node(node, group, index=group.children().index(lower_node))
