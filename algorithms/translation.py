"""Translation of the strings that QGIS displays."""

from __future__ import annotations

from qgis.PyQt.QtCore import QCoreApplication


def tr(text: str) -> str:
    """Return `text` in the user's language, or unchanged if no translation is installed."""
    return QCoreApplication.translate("Bandfold", text)
