"""`make zip`: build the installable plugin archive, which includes the sample scene."""

import sys
import tempfile
import zipfile
from pathlib import Path

from bandfold.core.io.sample_scene import write_sample_dataset
from bandfold.core.runtime.version import VERSION

from . import ROOT

_INCLUDED_PATTERNS = (
    "__init__.py",
    "plugin.py",
    "metadata.txt",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "algorithms/*.py",
    "panel/*.py",
    "core/**/*.py",
    "core/**/*.html",
    "icons/*.svg",
    "models/*.model3",
    "docs/*.md",
    "docs/images/*.png",
)


def make_zip(output_directory: Path) -> Path:
    """Write the plugin's ZIP file to `output_directory`, and return its path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    zip_path = output_directory / f"bandfold-{VERSION}.zip"
    with (
        tempfile.TemporaryDirectory() as sample_directory,
        zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for pattern in _INCLUDED_PATTERNS:
            for path in sorted(ROOT.glob(pattern)):
                archive.write(path, f"bandfold/{path.relative_to(ROOT).as_posix()}")
        write_sample_dataset(Path(sample_directory))
        for path in sorted(Path(sample_directory).iterdir()):
            archive.write(path, f"bandfold/sample/{path.name}")
    return zip_path


if __name__ == "__main__":
    print(make_zip(Path(sys.argv[1])))
