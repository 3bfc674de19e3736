"""Post-processors that style and position output layers; Processing ignores their .qml files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingLayerPostProcessorInterface

from ..core.parameters.layer_uri import split_layer_uri
from ..core.parameters.outputs import OUTPUTS, OutputKind
from .destinations import redirect_layer_to_load
from .layer_tree import RunOutputs, insert_output_layer


class _OutputPostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, output_name: str, run: RunOutputs) -> None:
        super().__init__()
        self._output_name = output_name
        self._run = run

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        # The style has this path if another layer's style already has the default one.
        alternative_style_path = f"{layer.source()}.qml"
        if os.path.isfile(alternative_style_path):
            layer.loadNamedStyle(alternative_style_path)
        else:
            layer.loadDefaultStyle()
        layer.triggerRepaint()
        if context.project():
            insert_output_layer(context.project(), layer, self._output_name, self._run)
        _PENDING_POST_PROCESSORS.discard(self)


# QGIS owns a post-processor, but only a Python reference keeps its Python wrapper alive.
_PENDING_POST_PROCESSORS: set[_OutputPostProcessor] = set()


def register_post_processors(
    context: Any, destinations: Mapping[str, str], results: Mapping[str, Any]
) -> None:
    """Attach a post-processor to each output layer that QGIS will load.

    `destinations` and `results` are keyed by output name. An output that is missing from `results`
    was not written, so it is not loaded.
    """
    run = RunOutputs(
        paths={Path(results[name]) for name in destinations if name in results},
        inserted_layer_ids=[],
    )
    for name, destination in destinations.items():
        kind = OUTPUTS[name].kind
        if not context.willLoadLayerOnCompletion(destination) or kind is OutputKind.FILE:
            continue
        if name not in results:
            redirect_layer_to_load(context, destination, source=None)
            continue
        source = results[name] if kind is OutputKind.VECTOR else destination
        if source != destination:
            redirect_layer_to_load(context, destination, source)
        details = context.layerToLoadOnCompletionDetails(source)
        _, layer_name = split_layer_uri(source)
        if layer_name:
            details.name = layer_name
            details.forceName = True
        post_processor = _OutputPostProcessor(name, run)
        _PENDING_POST_PROCESSORS.add(post_processor)
        details.setPostProcessor(post_processor)
        details.layerSortKey = list(OUTPUTS).index(name)
