"""The panel's keyboard shortcuts."""

from __future__ import annotations

from collections.abc import Callable

from qgis.PyQt.QtCore import QEvent, QObject, Qt
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence

CLASS_KEYS = "123456789ABCDEFGHIJKLOPQRSTUVWXYZ"  # M and N are other shortcuts
UNDO_KEY = "undo"
ESCAPE_KEY = "escape"

Action = Callable[[], None]


class ShortcutFilter(QObject):
    """An event filter that handles the panel's keys before QGIS's own shortcuts do."""

    def __init__(self, find_action: Callable[[str], Action | None]) -> None:
        """`find_action` receives an upper-case character, `UNDO_KEY` or `ESCAPE_KEY`."""
        super().__init__()
        self._find_action = find_action

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        action = self._find_action(_get_key_name(event))
        if action is None:
            return False
        event.accept()
        # A key that is held down must not label one point after another.
        if event.type() == QEvent.Type.KeyPress and not event.isAutoRepeat():
            action()
        return True


def _get_key_name(event: QKeyEvent) -> str:
    if event.matches(QKeySequence.StandardKey.Undo) or event.key() == Qt.Key.Key_Backspace:
        return UNDO_KEY
    if event.key() == Qt.Key.Key_Escape:
        return ESCAPE_KEY
    modifier = Qt.KeyboardModifier
    command_modifiers = modifier.ControlModifier | modifier.AltModifier | modifier.MetaModifier
    return "" if event.modifiers() & command_modifiers else event.text().upper()
