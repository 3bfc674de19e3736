"""Detection of missing and outdated dependencies, without importing them."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
from dataclasses import dataclass

_VERSION_PATTERN = re.compile(r"\d+(\.\d+)*(\.?(a|b|rc|post|dev)\d+)*(\+[\w.]+)?")


@dataclass(frozen=True, kw_only=True)
class PythonLibrary:
    """A dependency, with its package names and its minimum version as in pyproject.toml."""

    module_name: str
    name: str  # on PyPI
    min_version: str
    debian_package: str
    conda_package: str


LIBRARIES = (
    PythonLibrary(
        module_name="numpy",
        name="numpy",
        min_version="1.21",
        debian_package="python3-numpy",
        conda_package="numpy",
    ),
    PythonLibrary(
        module_name="scipy",
        name="scipy",
        min_version="1.8",
        debian_package="python3-scipy",
        conda_package="scipy",
    ),
    PythonLibrary(
        module_name="sklearn",
        name="scikit-learn",
        min_version="1.2",
        debian_package="python3-sklearn",
        conda_package="scikit-learn",
    ),
    PythonLibrary(
        module_name="rasterio",
        name="rasterio",
        min_version="1.3",
        debian_package="python3-rasterio",
        conda_package="rasterio",
    ),
    PythonLibrary(
        module_name="numba",
        name="numba",
        min_version="0.56",
        debian_package="python3-numba",
        conda_package="numba",
    ),
    PythonLibrary(
        module_name="threadpoolctl",
        name="threadpoolctl",
        min_version="3",
        debian_package="python3-threadpoolctl",
        conda_package="threadpoolctl",
    ),
    PythonLibrary(
        module_name="matplotlib",
        name="matplotlib",
        min_version="3.5",
        debian_package="python3-matplotlib",
        conda_package="matplotlib-base",
    ),
    PythonLibrary(
        module_name="jinja2",
        name="jinja2",
        min_version="3",
        debian_package="python3-jinja2",
        conda_package="jinja2",
    ),
)


def find_missing_libraries() -> list[PythonLibrary]:
    """Return the items of `LIBRARIES` that are not installed."""
    return [
        library for library in LIBRARIES if importlib.util.find_spec(library.module_name) is None
    ]


def get_installed_version(package_name: str) -> str:
    """Return the package's version; empty if it is not installed or has no valid version."""
    try:
        version = importlib.metadata.version(package_name)
    except importlib.metadata.PackageNotFoundError:
        return ""
    return version if _is_valid_version(version) else ""


def get_installed_versions() -> dict[str, str]:
    """Return the version of every installed package that has a valid one, by package name."""
    distributions = importlib.metadata.distributions()
    package_names = {distribution.name for distribution in distributions if distribution.name}
    versions = {name: get_installed_version(name) for name in sorted(package_names)}
    return {name: version for name, version in versions.items() if version}


def _is_valid_version(version: str | None) -> bool:
    """Return False for a missing version, and for placeholders such as 0.0.0 and 0+unknown."""
    if not version or not _VERSION_PATTERN.fullmatch(version):
        return False
    return any(_parse_version(version))


def _parse_version(version: str) -> list[int]:
    public_version, _, _ = version.partition("+")
    return [int(digits) for digits in re.findall(r"\d+", public_version)]


def get_version_error() -> str:
    """Return an error message if any dependency is older than its minimum, else an empty string.

    Bandfold never upgrades a dependency, because QGIS may be built against the installed version.
    """
    requirements = []
    outdated_versions = []
    for library in LIBRARIES:
        version = get_installed_version(library.name)
        if version and _parse_version(version) < _parse_version(library.min_version):
            requirements.append(f"{library.name} {library.min_version}")
            outdated_versions.append(version)
    if not requirements:
        return ""
    return (
        f"Bandfold needs at least {' and '.join(requirements)}, but this QGIS has "
        f"{' and '.join(outdated_versions)}; install a newer QGIS, or on Linux one from "
        "conda-forge."
    )
