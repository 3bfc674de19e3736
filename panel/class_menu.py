"""The context menu of a class's button."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from qgis.gui import QgsColorDialog
from qgis.PyQt.QtGui import QColor, QCursor
from qgis.PyQt.QtWidgets import QInputDialog, QMenu, QWidget

from ..algorithms.translation import tr
from ..core.model.legend import sanitise_text
from .label_layer import LabelLayer
from .shortcuts import Action
from .state import LabelClass


def show_class_menu(
    parent: QWidget,
    label_layer: LabelLayer,
    label_class: LabelClass,
    create_slot: Callable[[Action], Action],
) -> None:
    """Open the menu for `label_class`. `create_slot` adds error handling to an action.

    Every action can be undone, so none asks for confirmation.
    """

    def rename_class() -> None:
        text, is_accepted = QInputDialog.getText(
            parent, tr("Rename"), tr("Name"), text=label_class.name
        )
        name = sanitise_text(text)
        if is_accepted and name:
            label_layer.update_class(label_class, replace(label_class, name=name))

    def change_colour() -> None:
        colour = QgsColorDialog.getColor(QColor(label_class.colour), parent)
        if colour.isValid():
            label_layer.update_class(label_class, replace(label_class, colour=colour.name()))

    def remove_class() -> None:
        label_layer.remove_class(label_class)

    menu = QMenu(parent)
    menu.addAction(tr("Rename…"), create_slot(rename_class))
    menu.addAction(tr("Change the colour…"), create_slot(change_colour))
    menu.addAction(tr("Remove, with its labels"), create_slot(remove_class))
    menu.aboutToHide.connect(menu.deleteLater)
    menu.popup(QCursor.pos())
