"""Headless QGIS, in a temporary profile that has the plugin enabled."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import ROOT

# Debian's launcher is broken; the binary that it wraps works.
QGIS_PROCESS = shutil.which("qgis_process.bin") if sys.base_prefix == "/usr" else "qgis_process"


def create_profile(directory: Path, plugin_directory: Path = ROOT) -> dict[str, str]:
    """Create a QGIS profile in `directory`, and return the environment variables that select it.

    Any Python process with that environment imports `plugin_directory` as `bandfold`.
    """
    settings_directory = directory / "profiles" / "default" / "QGIS"
    settings_directory.mkdir(parents=True)
    for name in ("QGIS3.ini", "QGIS4.ini"):
        (settings_directory / name).write_text("[PythonPlugins]\nbandfold=true\n")
    plugin_search_path = directory / "plugins"
    plugin_search_path.mkdir()
    (plugin_search_path / "bandfold").symlink_to(plugin_directory, target_is_directory=True)
    runtime_directory = directory / "runtime"
    runtime_directory.mkdir(mode=0o700)
    inherited_paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return os.environ | {
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_CUSTOM_CONFIG_PATH": str(directory),
        "QGIS_PLUGINPATH": str(plugin_search_path),
        "XDG_RUNTIME_DIR": str(runtime_directory),
        "PYTHONPATH": os.pathsep.join([str(plugin_search_path), *inherited_paths]),
    }


def build_command(algorithm: str, **parameters: object) -> list[str]:
    """Return the qgis_process command that runs `algorithm`, whose default provider is Bandfold.

    A parameter whose value is a list is repeated for each item.
    """
    algorithm_id = algorithm if ":" in algorithm else f"bandfold:{algorithm}"
    command = [str(QGIS_PROCESS), "--json", "run", algorithm_id, "--"]
    for name, value in parameters.items():
        items = value if isinstance(value, list) else [value]
        command += [f"{name}={item}" for item in items]
    return command


def run_qgis_process(
    environment: dict[str, str], algorithm: str, **parameters: object
) -> dict[str, Any]:
    """Run `algorithm` and return its results. Raise RuntimeError with stderr if it fails."""
    completed = subprocess.run(
        build_command(algorithm, **parameters), env=environment, capture_output=True, text=True
    )
    if completed.returncode:
        raise RuntimeError(completed.stderr)
    return json.loads(completed.stdout)["results"]


def start_qgis() -> Any:
    """Start QGIS, Processing and the plugin in this process; return (application, plugin).

    The caller must keep a reference to the result, or both are garbage-collected.
    """
    from qgis.core import QgsApplication

    import bandfold

    application = QgsApplication([], False, os.environ["QGIS_CUSTOM_CONFIG_PATH"])
    application.initQgis()
    sys.path.append(str(Path(QgsApplication.pkgDataPath()) / "python" / "plugins"))
    from processing.core.Processing import Processing

    Processing.initialize()
    plugin = bandfold.classFactory(None)
    plugin.initProcessing()
    return application, plugin
