"""The notation `path|layername=NAME`, which names one layer of a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

_SEPARATOR = "|layername="


def split_layer_uri(uri: str | os.PathLike[str]) -> tuple[str, str]:
    """Return the path and the layer name of `uri`. The name is empty if `uri` has none."""
    path, _, layer_name = os.fspath(uri).partition(_SEPARATOR)
    return path, layer_name


def format_layer_uri(path: str | os.PathLike[str], layer_name: str) -> str:
    """Return `path`, followed by `layer_name` unless that is empty."""
    if not layer_name:
        return os.fspath(path)
    return f"{os.fspath(path)}{_SEPARATOR}{layer_name}"


def split_output_uris(
    uris: Mapping[str, str | os.PathLike[str]],
) -> tuple[dict[str, Path], dict[str, str]]:
    """Return the path of each output in `uris`, and the layer name of those that have one."""
    paths = {}
    layer_names = {}
    for name, uri in uris.items():
        path, layer_name = split_layer_uri(uri)
        paths[name] = Path(path)
        if layer_name:
            layer_names[name] = layer_name
    return paths, layer_names
