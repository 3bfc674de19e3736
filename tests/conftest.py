"""Shared pytest configuration. The tests in core/ need no QGIS; those in plugin/ start it."""

import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Loaded by path: with the root on sys.path, its packages would be importable under two names.
_tools_spec = importlib.util.spec_from_file_location(
    "tools", Path(__file__).parent.parent / "tools" / "__init__.py"
)
sys.modules["tools"] = importlib.util.module_from_spec(_tools_spec)
_tools_spec.loader.exec_module(sys.modules["tools"])

from tools import ROOT, headless  # noqa: E402

_PROFILE_DIRECTORY = Path(tempfile.mkdtemp(prefix="bandfold-profile-"))
if os.name == "nt":
    # A symbolic link needs administrator rights, so a stub module sets `__path__` to the checkout.
    (_PROFILE_DIRECTORY / "bandfold.py").write_text(f"__path__ = [{str(ROOT)!r}]", "utf-8")
    os.environ["PYTHONPATH"] = f"{_PROFILE_DIRECTORY};{os.environ.get('PYTHONPATH', '')}"
else:
    os.environ.update(headless.create_profile(_PROFILE_DIRECTORY))
    sys.path.append(os.environ["QGIS_PLUGINPATH"])  # spawned Dask workers inherit this

pytest.register_assert_rewrite("helpers")
settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_unconfigure():
    shutil.rmtree(_PROFILE_DIRECTORY, ignore_errors=True)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    """Run each test in an empty working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """Return the shared `SyntheticDataset`."""
    from helpers import SyntheticDataset

    return SyntheticDataset(tmp_path_factory.mktemp("farm"))


@pytest.fixture(scope="session")
def pines(tmp_path_factory):
    """Return the directory that contains the Indian Pines sample dataset."""
    from bandfold.core.io.sample_scene import write_sample_dataset

    directory = tmp_path_factory.mktemp("pines")
    write_sample_dataset(directory)
    return directory
