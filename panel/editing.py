"""Edits to a vector layer that are committed to disk immediately."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qgis.core import QgsVectorLayer

from ..algorithms.translation import tr
from ..core.runtime.errors import BandfoldError


@contextmanager
def edit_and_commit(layer: QgsVectorLayer) -> Iterator[None]:
    """Commit the block's changes to `layer`, unless it already has the user's unsaved edits."""
    owns_edit_session = not layer.isEditable()
    if owns_edit_session and not layer.startEditing():
        raise create_read_only_error(layer)
    has_unsaved_edits = layer.isModified()
    layer.beginEditCommand("Bandfold")
    try:
        yield
    except BandfoldError:
        layer.destroyEditCommand()
        if owns_edit_session:
            layer.rollBack()
        raise
    layer.endEditCommand()
    if not has_unsaved_edits and not layer.commitChanges(stopEditing=owns_edit_session):
        cause = " ".join(" ".join(layer.commitErrors()).split())
        layer.rollBack(deleteBuffer=owns_edit_session)
        message = tr("{} could not be saved; check that no other program has its file open. {}")
        raise BandfoldError(message.format(layer.name(), cause))


def create_read_only_error(layer: QgsVectorLayer) -> BandfoldError:
    """Return the error for a `layer` that rejects edits."""
    message = tr("{} cannot be edited; export it to a GeoPackage, and select that.")
    return BandfoldError(message.format(layer.name()))
