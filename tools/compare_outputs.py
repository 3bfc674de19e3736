"""`make compare-outputs`: checks that the checkout gives bit for bit the outputs of a commit.

Floating-point results depend on the processor and the libraries, so the commit's outputs are
recorded on this machine, once, into build/reference_outputs. Usage: compare_outputs.py COMMIT
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import ROOT

_RECORDS_DIRECTORY = ROOT / "build" / "reference_outputs"


def record_checkout(checkout: Path, digest_path: Path) -> None:
    """Record the outputs of the package in `checkout` into `digest_path`."""
    with tempfile.TemporaryDirectory() as package_directory:
        Path(package_directory, "bandfold").symlink_to(checkout)
        subprocess.run(
            [sys.executable, "-P", ROOT / "tools" / "record_outputs.py", digest_path],
            env=os.environ | {"PYTHONPATH": package_directory},
            check=True,
        )


def record_commit(revision: str) -> Path:
    """Return the path of the digests of `revision`, which are recorded if they do not exist."""
    commit = subprocess.check_output(["git", "rev-parse", revision], cwd=ROOT, text=True).strip()
    digest_path = _RECORDS_DIRECTORY / f"{commit}.json"
    if not digest_path.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tempfile.TemporaryDirectory() as checkout:
            subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
            record_checkout(Path(checkout), digest_path)
    return digest_path


def compare_outputs(revision: str) -> bool:
    """Print the outputs that differ from those of `revision`; return whether all are identical."""
    _RECORDS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    expected = json.loads(record_commit(revision).read_text("utf-8"))
    actual_path = _RECORDS_DIRECTORY / "checkout.json"
    record_checkout(ROOT, actual_path)
    actual = json.loads(actual_path.read_text("utf-8"))
    names = expected.keys() | actual.keys()
    different_names = sorted(name for name in names if expected.get(name) != actual.get(name))
    for name in different_names:
        print(f"Differs: {name}")
    print(f"{len(names) - len(different_names)} of {len(names)} outputs are identical.")
    return not different_names


if __name__ == "__main__":
    sys.exit(0 if compare_outputs(sys.argv[1]) else 1)
