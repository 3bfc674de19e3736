"""The panel's entries in the QGIS project. Saved projects contain these keys: never change one."""

from __future__ import annotations

from enum import Enum

from qgis.core import QgsMapLayer, QgsProject

_SCOPE = "Bandfold"
_CLASS_FIELD_KEY = "field"


class LayerRole(Enum):
    """What the panel uses a layer for. Each value is the key under which its id is stored."""

    SCENE = "scene"
    LABELS = "labels"
    CANDIDATE_AREA = "reachable"
    VALIDATION_POINTS = "points"
    CLASS_MAP = "map"


def read_project_layer(role: LayerRole) -> QgsMapLayer | None:
    """Return the layer that is stored for `role`, or None if it is missing or invalid."""
    layer = QgsProject.instance().mapLayer(_read_entry(role.value))
    return layer if layer is not None and layer.isValid() else None


def write_project_layer(role: LayerRole, layer: QgsMapLayer | None) -> None:
    """Store `layer` for `role`; None clears the entry."""
    _write_entry(role.value, get_layer_id(layer))


def read_class_field() -> str:
    """Return the name of the training layer's class field, or "" if none was selected."""
    return _read_entry(_CLASS_FIELD_KEY)


def write_class_field(field_name: str) -> None:
    """Store `field_name` as the training layer's class field."""
    _write_entry(_CLASS_FIELD_KEY, field_name)


def get_layer_id(layer: QgsMapLayer | None) -> str:
    """Return the id of `layer`, or "" for None."""
    return "" if layer is None else layer.id()


def _read_entry(key: str) -> str:
    text, _ = QgsProject.instance().readEntry(_SCOPE, key)
    return text


def _write_entry(key: str, text: str) -> None:
    if _read_entry(key) != text:  # any write marks the project as modified
        QgsProject.instance().writeEntry(_SCOPE, key, text)
