"""Bandfold: hyperspectral band and pixel embeddings, and classified maps, for QGIS."""

import signal
import sys
from typing import Any

# When QGIS disables or upgrades a plugin, it unloads only the modules whose import it recorded.
# A stale module would keep references to old classes, which do not match the reloaded ones.
for _module_name in list(sys.modules):
    if _module_name.startswith(f"{__name__}."):
        del sys.modules[_module_name]


class _UnsupportedPythonPlugin:
    """A stub that reports a Python version too old to import the rest of the package."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._error_message = (
            "Bandfold needs Python 3.10 or later, but this QGIS has "
            f"{sys.version_info[0]}.{sys.version_info[1]}; install a newer QGIS."
        )

    def initProcessing(self) -> None:
        if self._iface is None:  # qgis_process
            print(self._error_message, file=sys.stderr)

    def initGui(self) -> None:
        self._iface.messageBar().pushCritical("", self._error_message)

    def unload(self) -> None:
        pass


def classFactory(iface: Any) -> Any:
    """Return the plugin object; this is QGIS's entry point.

    QGIS is imported lazily, so that the package can also be imported without it.
    """
    if sys.version_info < (3, 10):  # noqa: UP036  # QGIS does not read pyproject.toml
        return _UnsupportedPythonPlugin(iface)
    from qgis.core import QgsApplication

    if QgsApplication.platform() == "qgis_process":
        # Until a run starts, Ctrl+C raises KeyboardInterrupt, which QGIS suppresses. The default
        # handler terminates the process instead. qgis_process installs its own for the run.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from .plugin import BandfoldPlugin

    return BandfoldPlugin(iface)
