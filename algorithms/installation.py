"""The command that installs missing dependencies without changing the installed packages."""

from __future__ import annotations

import os
import shutil
import site
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.runtime.shell import format_command_line
from .requirements import (
    PythonLibrary,
    find_missing_libraries,
    get_installed_version,
    get_version_error,
)


@dataclass(frozen=True)
class PythonEnvironment:
    """The Python installation of this QGIS. `sys.executable` is QGIS itself, so it is not used."""

    platform: str = sys.platform
    prefix: Path = Path(sys.prefix)
    has_user_site: bool = bool(site.ENABLE_USER_SITE)  # a virtual environment has none
    is_flatpak: bool = Path("/.flatpak-info").exists()
    is_debian: bool = Path("/etc/debian_version").exists()

    @property
    def python_executable(self) -> Path:
        """The interpreter with which to run pip."""
        if self.platform == "win32":
            return self.prefix / "python.exe"
        launcher = self.prefix.parent / "MacOS" / "python"  # it sets the bundle's PYTHONHOME
        return launcher if launcher.exists() else self.prefix / "bin" / "python3"


@dataclass(frozen=True)
class InstallCommand:
    """A command line that installs packages."""

    arguments: list[str]
    can_run: (
        bool  # by QGIS itself: it needs no administrator rights, and no access beyond a sandbox
    )
    note: str = ""  # additional instructions for the user
    is_windows: bool = False

    @property
    def is_pip(self) -> bool:
        """Whether the command is `python -m pip`."""
        return self.arguments[1:3] == ["-m", "pip"]

    @property
    def shell_name(self) -> str:
        """The shell in which the user should run the command."""
        return "the OSGeo4W Shell" if self.is_windows and self.is_pip else "a terminal"

    def __str__(self) -> str:
        return format_command_line(self.arguments, is_windows=self.is_windows)


def create_install_command(
    libraries: list[PythonLibrary], environment: PythonEnvironment
) -> InstallCommand:
    """Return the command that installs `libraries` with the package manager of `environment`."""
    if (environment.prefix / "conda-meta").is_dir():
        command = _create_conda_command(libraries, environment.prefix)
    elif environment.is_flatpak:
        command = _create_flatpak_command(libraries)
    elif environment.is_debian and environment.prefix == Path("/usr"):
        command = _create_apt_command(libraries)
    else:
        command = _create_pip_command(libraries, environment)
    return replace(command, is_windows=environment.platform == "win32")


def _create_conda_command(libraries: list[PythonLibrary], prefix: Path) -> InstallCommand:
    candidates = [os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE")]
    candidates += [shutil.which(name) for name in ("micromamba", "mamba", "conda")]
    executable = next((path for path in candidates if path), None)
    arguments = [executable or "conda", "install", "--yes", "--freeze-installed"]
    arguments += ["--prefix", str(prefix), "--override-channels", "-c", "conda-forge"]
    arguments += [library.conda_package for library in libraries]
    can_run = bool(executable) and os.access(prefix, os.W_OK)
    return InstallCommand(arguments=arguments, can_run=can_run)


def _create_flatpak_command(libraries: list[PythonLibrary]) -> InstallCommand:
    arguments = ["flatpak", "run", "--devel", "--command=pip3", "org.qgis.qgis"]
    arguments += _create_pip_arguments(libraries, use_user_site=True)
    return InstallCommand(
        arguments=arguments,
        can_run=False,
        note="Flatpak has pip only in its SDK: if it says that org.kde.Sdk is not installed, "
        "add that version with flatpak install.",
    )


def _create_apt_command(libraries: list[PythonLibrary]) -> InstallCommand:
    arguments = ["sudo", "apt-get", "install", "--no-upgrade"]
    arguments += [library.debian_package for library in libraries]
    return InstallCommand(arguments=arguments, can_run=False)


def _create_pip_command(
    libraries: list[PythonLibrary], environment: PythonEnvironment
) -> InstallCommand:
    arguments = [str(environment.python_executable), "-m", "pip"]
    arguments += _create_pip_arguments(libraries, use_user_site=environment.has_user_site)
    can_run = environment.has_user_site or os.access(environment.prefix, os.W_OK)
    note = ""
    if environment.platform == "win32" and any(library.name == "rasterio" for library in libraries):
        note = (
            "pip's rasterio bundles its own GDAL, which lacks some formats of QGIS's GDAL. To use "
            "QGIS's, first install python3-rasterio in OSGeo4W Setup, which may need "
            "administrator rights."
        )
    return InstallCommand(arguments=arguments, can_run=can_run, note=note)


def _create_pip_arguments(libraries: list[PythonLibrary], *, use_user_site: bool) -> list[str]:
    """Return pip's arguments, which allow wheels only, so that nothing is compiled."""
    arguments = ["install"]
    if use_user_site:
        arguments.append("--user")
    arguments.append("--only-binary=:all:")
    arguments += [library.name for library in libraries]
    # QGIS is built against its NumPy and SciPy, so their versions are pinned.
    for package_name in ("numpy", "scipy"):
        version = get_installed_version(package_name)
        if version:
            arguments.append(f"{package_name}=={version}")
    return arguments


def format_missing_libraries(libraries: list[PythonLibrary]) -> str:
    """Return a sentence that lists the missing `libraries`."""
    names = ", ".join(library.name for library in libraries)
    return f"Bandfold needs Python libraries that this QGIS lacks: {names}."


def get_dependency_error() -> str:
    """Return the cause and remedy if a dependency is outdated or missing, else an empty string."""
    version_error = get_version_error()
    if version_error:
        return version_error
    missing_libraries = find_missing_libraries()
    if not missing_libraries:
        return ""
    command = create_install_command(missing_libraries, PythonEnvironment())
    sentences = [format_missing_libraries(missing_libraries)]
    if command.note:
        sentences.append(command.note)
    if command.can_run:
        sentences.append("In the desktop, Raster › Bandfold has a button that installs them.")
        sentences.append(f"Or run this in {command.shell_name}, then restart QGIS:")
    else:
        sentences.append(f"Run this in {command.shell_name}, then restart QGIS:")
    # The command comes last, because QGIS's message box removes line breaks.
    return f"{' '.join(sentences)}\n\n{command}"
