"""The toolbar button and menu entry, which create the panel when it is first opened."""

from __future__ import annotations

from qgis.core import Qgis, QgsProject
from qgis.gui import QgisInterface, QgsDockWidget, QgsMapCanvas, QgsMessageBarItem
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QPushButton, QWidget
from qgis.PyQt.QtXml import QDomDocument

from ..algorithms.base import ICON_DIRECTORY
from ..algorithms.installation import (
    PythonEnvironment,
    create_install_command,
    format_missing_libraries,
)
from ..algorithms.requirements import find_missing_libraries, get_version_error
from ..algorithms.translation import tr
from .controller import PanelController
from .installer import Installer
from .widget_factory import WARNING_RGB, create_column, create_dock, create_label

_PANEL_OPEN_ELEMENT = "bandfold-panel"  # in the XML of a project saved with the panel open


def create_panel_dock(
    canvas: QgsMapCanvas, parent: QWidget | None
) -> tuple[QgsDockWidget, PanelController | None]:
    """Return the panel's dock and its controller.

    If a library is too old or missing, the dock shows the error or the installer instead, and the
    controller is None.
    """
    version_error = get_version_error()
    missing_libraries = find_missing_libraries()
    if not version_error and not missing_libraries:
        controller = PanelController(canvas, parent)
        return controller.view.dock, controller
    dock = create_dock(parent)
    if version_error:
        label = create_label(WARNING_RGB)
        label.setText(version_error)
        dock.setWidget(create_column(label))
        dock.widget().layout().addStretch()
    else:
        dock.setWidget(Installer(create_install_command(missing_libraries, PythonEnvironment())))
    return dock, None


class Launcher:
    """The action that toggles the panel. A project saved with the panel open reopens it."""

    def __init__(self, iface: QgisInterface) -> None:
        self._iface = iface
        self.dock: QgsDockWidget = None
        self.controller: PanelController | None = None
        self.install_prompt: QgsMessageBarItem = None
        icon = QIcon(str(ICON_DIRECTORY / "bandfold.svg"))
        self.action = QAction(icon, tr("Bandfold panel"), iface.mainWindow(), checkable=True)
        self.action.setToolTip(tr("Bandfold: label a hyperspectral scene, and see its map"))
        self.action.triggered.connect(self.show_panel)
        iface.addToolBarIcon(self.action)
        iface.addPluginToRasterMenu(tr("Bandfold"), self.action)
        QgsProject.instance().readProject.connect(self._restore_open_state)
        QgsProject.instance().writeProject.connect(self._save_open_state)
        missing_libraries = find_missing_libraries()
        if missing_libraries and not get_version_error():
            self._show_install_prompt(format_missing_libraries(missing_libraries))

    def _show_install_prompt(self, text: str) -> None:
        """Use the message bar, since an algorithm's error message cannot contain a button."""
        message_bar = self._iface.messageBar()
        self.install_prompt = message_bar.createMessage(text)
        button = QPushButton(tr("Get them…"))
        button.clicked.connect(lambda: self.show_panel())
        self.install_prompt.layout().addWidget(button)
        message_bar.pushWidget(self.install_prompt, Qgis.MessageLevel.Warning, duration=0)

    def _remove_install_prompt(self) -> None:
        if self.install_prompt in self._iface.messageBar().items():
            self._iface.messageBar().popWidget(self.install_prompt)

    def show_panel(self, is_visible: bool = True) -> None:
        """Open the panel, or close it if `is_visible` is false."""
        if self.dock is None:
            self._add_dock()
        self._remove_install_prompt()
        self.dock.setUserVisible(is_visible)
        self.action.setChecked(is_visible)

    def _add_dock(self) -> None:
        iface = self._iface
        self.dock, self.controller = create_panel_dock(iface.mapCanvas(), iface.mainWindow())
        # Tabbed with any other dock there, since the panel needs the full height.
        iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        self.dock.openedStateChanged.connect(self.action.setChecked)
        if isinstance(self.dock.widget(), Installer):
            self.dock.widget().succeeded.connect(self._replace_installer)

    def _replace_installer(self) -> None:
        self._remove_dock()
        self.show_panel()
        self._iface.messageBar().pushSuccess("Bandfold", tr("The libraries are installed."))

    def _remove_dock(self) -> None:
        if self.controller is not None:
            self.controller.close()
        if self.dock is not None:
            if isinstance(self.dock.widget(), Installer):
                self.dock.widget().cancel()
            self._iface.removeDockWidget(self.dock)
            self.dock.setParent(None)  # frees its object name at once, for the next dock
            self.dock.deleteLater()
        self.dock = None
        self.controller = None

    def _save_open_state(self, document: QDomDocument) -> None:
        if self.action.isChecked():
            document.documentElement().appendChild(document.createElement(_PANEL_OPEN_ELEMENT))

    def _restore_open_state(self, document: QDomDocument) -> None:
        if not document.documentElement().firstChildElement(_PANEL_OPEN_ELEMENT).isNull():
            self.show_panel()

    def close(self) -> None:
        """Remove the action, the dock and the install prompt from QGIS."""
        QgsProject.instance().readProject.disconnect(self._restore_open_state)
        QgsProject.instance().writeProject.disconnect(self._save_open_state)
        self._remove_install_prompt()
        self._remove_dock()
        self._iface.removeToolBarIcon(self.action)
        self._iface.removePluginRasterMenu(tr("Bandfold"), self.action)
        self.action.deleteLater()
