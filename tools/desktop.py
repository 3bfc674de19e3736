"""`make desktop`: run a new user's workflows in QGIS desktop under Xvfb, and save screenshots.

python -m tools.desktop IMAGE_DIRECTORY [panel] [dialogs] [libraries]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bandfold.core.io.sample_scene import indian_pines

from .make_zip import make_zip
from .stand_ins import SyntheticScene, write_enmap

_TOOLS_DIRECTORY = Path(__file__).parent
_DEFAULT_SCRIPT_NAMES = ("panel", "dialogs")
_SCRIPT_TIMEOUT_SECONDS = 600
_XVFB_COMMAND = ("xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24 -dpi 96")


def _prepare_environment(working_directory: Path, image_directory: Path) -> dict[str, str]:
    """Write the scripts' input files to `working_directory`, and return QGIS's environment."""
    # With the default TMPDIR, QGIS would treat every file in `working_directory` as temporary.
    temporary_directory = working_directory / "tmp"
    temporary_directory.mkdir()
    cube, _ = indian_pines()
    return os.environ | {
        "TMPDIR": str(temporary_directory),
        "QT_QPA_PLATFORM": "xcb",
        "PYTHONPATH": os.pathsep.join([str(_TOOLS_DIRECTORY), os.environ.get("PYTHONPATH", "")]),
        "BANDFOLD_ZIP": str(make_zip(working_directory)),
        "BANDFOLD_PRODUCT": str(write_enmap(working_directory, SyntheticScene(cube))),
        "BANDFOLD_IMAGES": str(image_directory),
    }


def run_script(script_name: str, image_directory: Path) -> int:
    """Run desktop_<script_name>.py in QGIS with a new profile, and return QGIS's exit status."""
    with tempfile.TemporaryDirectory(prefix="qgis-") as directory_name:
        working_directory = Path(directory_name)
        environment = _prepare_environment(working_directory, image_directory)
        command = list(_XVFB_COMMAND)
        if script_name == "libraries":
            # This script installs the libraries, so it needs another conda environment, which
            # must not load this one's Python packages or Qt plugins.
            command += [str(_TOOLS_DIRECTORY / "in-env"), os.environ["BANDFOLD_BARE_QGIS"]]
            environment |= {"PYTHONPATH": str(_TOOLS_DIRECTORY), "QT_PLUGIN_PATH": ""}
        command += ["qgis", "--nologo", "--noversioncheck"]
        command += ["--profiles-path", str(working_directory / "profile")]
        command += ["--code", str(_TOOLS_DIRECTORY / f"desktop_{script_name}.py")]
        return subprocess.call(
            command, env=environment, cwd=working_directory, timeout=_SCRIPT_TIMEOUT_SECONDS
        )


def run_scripts(script_names: Sequence[str], image_directory: Path) -> int:
    """Run `script_names` in order, and return 1 at the first failure, or else 0."""
    image_directory.mkdir(parents=True, exist_ok=True)
    for script_name in script_names:
        if run_script(script_name, image_directory) != 0:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(run_scripts(sys.argv[2:] or _DEFAULT_SCRIPT_NAMES, Path(sys.argv[1]).resolve()))
