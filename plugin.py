"""The plugin's shell: it registers the Processing provider and, in the desktop, the panel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsApplication

from .algorithms.provider import BandfoldProvider
from .core.runtime.threads import finish_abandoned_tasks

if TYPE_CHECKING:
    from .panel.launcher import Launcher


class BandfoldPlugin:
    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self.provider: BandfoldProvider | None = None
        self.launcher: Launcher | None = None

    def initProcessing(self) -> None:
        """qgis_process calls this alone; the desktop may call it besides initGui."""
        if self.provider is None:
            self.provider = BandfoldProvider()
            QgsApplication.processingRegistry().addProvider(self.provider)
            self.provider.refreshAlgorithms()  # now the example models load too

    def initGui(self) -> None:
        from .panel.launcher import Launcher  # qgis_process has no use for widgets

        self.initProcessing()
        if self._iface is not None:  # a script may start the plugin without a desktop
            self.launcher = Launcher(self._iface)

    def unload(self) -> None:
        if self.launcher is not None:
            self.launcher.close()
            self.launcher = None
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider("bandfold")
            self.provider = None
        finish_abandoned_tasks()
