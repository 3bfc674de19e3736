"""Buttons, labels and layouts in the style that the panel and the installer share."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QLayout, QPushButton, QVBoxLayout, QWidget

from ..algorithms.translation import tr

HINT_RGB = "43, 108, 176"
WARNING_RGB = "224, 138, 0"
REFERENCE_RGB = "46, 139, 87"
_CALLOUT_STYLE = "border-left: 3px solid rgb({0}); background: rgba({0}, 36); padding: 3px 4px;"


def create_button(text: str, tooltip: str = "", icon_name: str = "") -> QPushButton:
    """Return a button, with the icon `icon_name` of QGIS's theme unless that is empty."""
    button = QPushButton(text)
    if icon_name:
        button.setIcon(QgsApplication.getThemeIcon(icon_name))
    button.setToolTip(tooltip)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the focus on the canvas
    return button


def create_label(callout_rgb: str = "") -> QLabel:
    """Return a wrapping plain-text label, in a box coloured `callout_rgb` unless that is empty."""
    label = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setMinimumWidth(1)  # a long path must not widen the panel
    if callout_rgb:
        label.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        label.setStyleSheet(f"QLabel {{ {_CALLOUT_STYLE.format(callout_rgb)} }}")
    else:
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return label


def create_row(*widgets: QWidget) -> QHBoxLayout:
    """Return a horizontal layout of `widgets`."""
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def create_column(*items: QWidget | QLayout, container: QWidget | None = None) -> QWidget:
    """Lay out `items` vertically in `container` (default: a new widget), and return that."""
    if container is None:
        container = QWidget()
    layout = QVBoxLayout(container)
    layout.setContentsMargins(6, 6, 6, 6)
    layout.setSpacing(5)
    for item in items:
        if isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    return container


def create_dock(parent: QWidget | None) -> QgsDockWidget:
    """Return an empty dock, with the object name under which QGIS saves its position."""
    dock = QgsDockWidget(tr("Bandfold"), parent)
    dock.setObjectName("BandfoldPanel")
    return dock
