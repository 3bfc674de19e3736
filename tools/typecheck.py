"""Run mypy on the source, through symbolic links in a package directory named bandfold."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import ROOT


def run_mypy() -> int:
    """Return mypy's exit status."""
    with tempfile.TemporaryDirectory() as directory:
        package_directory = Path(directory) / "bandfold"
        package_directory.mkdir()
        for name in ("__init__.py", "plugin.py", "algorithms", "panel", "core"):
            (package_directory / name).symlink_to(ROOT / name)
        for name in ("tools", "benchmarks"):
            (Path(directory) / name).symlink_to(ROOT / name)
        command = [sys.executable, "-m", "mypy"]
        command += ["--config-file", str(ROOT / "pyproject.toml")]
        command += ["--cache-dir", str(ROOT / ".mypy_cache")]
        command += ["bandfold", "tools", "benchmarks"]
        return subprocess.call(command, cwd=directory, env=os.environ | {"PYTHONPATH": ""})


if __name__ == "__main__":
    sys.exit(run_mypy())
