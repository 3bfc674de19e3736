"""The files behind layers, and the directories in which the panel creates files."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsProcessingUtils,
    QgsProject,
    QgsProviderRegistry,
)


def get_layer_path(layer: QgsMapLayer) -> Path | None:
    """Return the file behind `layer`, or None if it has none."""
    uri_parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = Path(uri_parts.get("path") or "")
    return path if path.is_file() else None


def find_layer_by_path(path: str | Path) -> QgsMapLayer:
    """Return a layer of the project whose file is `path`, or None."""
    layers = QgsProject.instance().mapLayers().values()
    return next((layer for layer in layers if get_layer_path(layer) == Path(path)), None)


def is_temporary_layer(layer: QgsMapLayer) -> bool:
    """Return whether the data of `layer` is deleted when QGIS closes."""
    if layer.providerType() == "memory":
        return True
    path = get_layer_path(layer)
    return path is not None and path.is_relative_to(QgsProcessingUtils.tempFolder())


def get_profile_directory() -> Path:
    """Return Bandfold's directory in the QGIS user profile, creating it if possible."""
    directory = Path(QgsApplication.qgisSettingsDirPath()) / "bandfold"
    with suppress(OSError):  # the caller's write then fails, and reports the cause
        directory.mkdir(parents=True, exist_ok=True)
    return directory


def _find_output_directory(layer: QgsMapLayer) -> Path:
    """Return the first writable one of the project's, `layer`'s and the profile's directories."""
    directories = []
    project_directory = QgsProject.instance().homePath()
    if project_directory:
        directories.append(Path(project_directory))
    layer_path = get_layer_path(layer)
    if layer_path is not None and not is_temporary_layer(layer):
        directories.append(layer_path.parent)
    for directory in directories:
        # Test by writing, since os.access ignores permissions on Windows.
        with suppress(OSError), tempfile.TemporaryFile(dir=directory):
            return directory
    return get_profile_directory()


def find_unused_paths(layer: QgsMapLayer, *suffixes: str) -> list[Path]:
    """Return a path "<stem of layer's file>_<suffix>" for each of `suffixes`.

    If any of them exists, the same number is appended to the stems of all.
    """
    directory = _find_output_directory(layer)
    layer_path = get_layer_path(layer)
    stem = "bandfold" if layer_path is None else layer_path.stem
    base_paths = [directory / f"{stem}_{suffix}" for suffix in suffixes]
    paths = base_paths
    number = 1
    while any(path.exists() for path in paths):
        number += 1
        paths = [path.with_stem(f"{path.stem}_{number}") for path in base_paths]
    return paths
