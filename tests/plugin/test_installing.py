"""The plugin in a QGIS whose libraries are missing or too old."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QLabel, QMessageBox

from bandfold.algorithms import requirements
from bandfold.algorithms.installation import (
    InstallCommand,
    PythonEnvironment,
    create_install_command,
)
from bandfold.algorithms.requirements import LIBRARIES, PythonLibrary
from bandfold.panel.installer import Installer
from bandfold.panel.launcher import create_panel_dock
from tools import ROOT
from tools.panel_driver import wait_until

from processing_helpers import assert_algorithm_fails

MISSING_LIBRARIES = [
    library for library in LIBRARIES if library.name in ("scikit-learn", "rasterio")
]
PIP_ARGUMENTS = (
    f"install --user --only-binary=:all: scikit-learn rasterio numpy=={np.__version__} scipy=="
)
YES = QMessageBox.StandardButton.Yes
NO = QMessageBox.StandardButton.No


def create_command(platform, prefix, *, has_user_site=True, is_flatpak=False):
    environment = PythonEnvironment(
        platform=platform,
        prefix=Path(prefix),
        has_user_site=has_user_site,
        is_flatpak=is_flatpak,
        is_debian=True,
    )
    return create_install_command(MISSING_LIBRARIES, environment)


def format_metadata(name, version, *dependencies):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {dependency}" for dependency in dependencies]
    return "\n".join(lines)


def write_wheel(name, version, *dependencies):
    with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", "")
        dist_info = f"{name}-{version}.dist-info"
        archive.writestr(f"{dist_info}/METADATA", format_metadata(name, version, *dependencies))
        archive.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{dist_info}/RECORD", "")


def simulate_numba_version(version, monkeypatch):
    Path("numba-1.dist-info").mkdir()
    Path("numba-1.dist-info/METADATA").write_text(format_metadata("numba", version))
    monkeypatch.syspath_prepend(Path.cwd())


def get_classify_algorithm():
    return QgsApplication.processingRegistry().algorithmById("bandfold:classify")


def click_install(installer, answer):
    QTimer.singleShot(0, lambda: QgsApplication.activeModalWidget().button(answer).click())
    installer.install_button.click()


def test_plugin_without_libraries_loads_and_lists_them():
    script = """if True:
        import os, sys
        sys.modules.update(dict.fromkeys(["scipy", "sklearn", "rasterio", "numba", "matplotlib"]))
        from tools import headless
        qgis_objects = headless.start_qgis()
        from bandfold.panel.launcher import create_panel_dock
        algorithm = qgis_objects[0].processingRegistry().algorithmById("bandfold:classify")
        dock, controller = create_panel_dock(canvas=None, parent=None)
        print(algorithm.canExecute(), controller, dock.widget().message_label.text(), flush=True)
        os._exit(0)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert output.startswith("(False, ")
    assert " install " in output
    assert output.count("lacks: scipy, scikit-learn, rasterio, numba, matplotlib.") == 2


def test_install_command_on_windows_uses_bundled_python():
    prefix = "C:/Program Files/QGIS/apps/Python312"
    command = create_command("win32", prefix)
    assert str(command).startswith(f'"{prefix}/python.exe" -m pip {PIP_ARGUMENTS}')
    assert command.can_run
    assert command.shell_name == "the OSGeo4W Shell"
    assert "python3-rasterio" in command.note


def test_install_command_on_macos_uses_bundle_launcher(tmp_path):
    launcher = tmp_path / "QGIS.app/Contents/MacOS/python"
    launcher.parent.mkdir(parents=True)
    launcher.touch()
    command = create_command("darwin", tmp_path / "QGIS.app/Contents/Frameworks")
    assert str(command).startswith(f"{launcher} -m pip {PIP_ARGUMENTS}")
    assert command.can_run


def test_install_command_in_flatpak_is_manual():
    command = create_command("linux", "/usr", is_flatpak=True)
    expected = f"flatpak run --devel --command=pip3 org.qgis.qgis {PIP_ARGUMENTS}"
    assert str(command).startswith(expected)
    assert not command.can_run


def test_install_command_on_debian_is_manual():
    command = create_command("linux", "/usr")
    assert str(command) == "sudo apt-get install --no-upgrade python3-sklearn python3-rasterio"
    assert not command.can_run


def test_install_command_without_user_site_omits_user_flag(tmp_path):
    assert "--user" not in create_command("linux", tmp_path, has_user_site=False).arguments


def test_install_command_in_conda_freezes_installed_packages(tmp_path, monkeypatch):
    (tmp_path / "conda-meta").mkdir()
    monkeypatch.setenv("MAMBA_EXE", "/opt/mamba")
    command = create_command("darwin", tmp_path)
    expected = f"/opt/mamba install --yes --freeze-installed --prefix {tmp_path} "
    assert str(command).startswith(expected)
    assert command.can_run


def test_minimum_versions_match_pyproject():
    pyproject = (ROOT / "pyproject.toml").read_text("utf-8")
    for library in LIBRARIES:
        assert f'"{library.name}>={library.min_version}"' in pyproject


@pytest.mark.parametrize("version", ["0.55.2", "0.9"])
def test_version_check_rejects_old_library(farm, monkeypatch, version):
    simulate_numba_version(version, monkeypatch)
    can_execute, message = get_classify_algorithm().canExecute()
    assert not can_execute
    assert message.startswith(f"Bandfold needs at least numba 0.56, but this QGIS has {version};")
    assert_algorithm_fails("classify", "at least numba", INPUT=farm.scene_path, CLASSES="c.tif")
    dock, _ = create_panel_dock(canvas=None, parent=None)
    assert dock.findChild(QLabel).text() == message


@pytest.mark.parametrize("version", ["0.100", "0.0.0", "0+unknown", "1.0rc1"])
def test_version_check_accepts_new_or_unknown_version(monkeypatch, version):
    simulate_numba_version(version, monkeypatch)
    can_execute, _ = get_classify_algorithm().canExecute()
    assert can_execute


def test_plugin_on_old_python_reports_version_and_imports_nothing():
    script = """if True:
        import sys
        sys.version_info = (3, 9, 5)
        import bandfold
        plugin = bandfold.classFactory(None)
        plugin.initProcessing()
        plugin.unload()
        print([name for name in sys.modules if name.startswith("bandfold")])
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "['bandfold']\n"
    assert result.stderr.startswith("Bandfold needs Python 3.10 or later, but this QGIS has 3.9;")


def test_installer_confirms_first_and_replaces_no_package(tmp_path, monkeypatch):
    """Run real pip in a virtual environment, on wheels that the test writes."""
    venv.create("env", symlinks=True)
    site_packages = next(Path("env").absolute().glob("lib/*/site-packages"))
    (site_packages / "outer.pth").write_text("\n".join(sys.path))  # pip, and QGIS's packages
    monkeypatch.syspath_prepend(site_packages)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    library = PythonLibrary(
        module_name="bandfold_toy",
        name="bandfold_toy",
        min_version="1",
        debian_package="",
        conda_package="",
    )
    monkeypatch.setattr(requirements, "LIBRARIES", [library])
    environment = PythonEnvironment(platform="linux", prefix=tmp_path / "env", has_user_site=False)
    installer = Installer(create_install_command([library], environment))
    successes = []
    installer.succeeded.connect(lambda: successes.append(True))
    click_install(installer, NO)
    assert not installer.process.processId()

    write_wheel("jinja2", "99")
    write_wheel("bandfold_toy", "2", "jinja2>=99")
    click_install(installer, YES)
    assert installer.install_button.isHidden()
    wait_until(installer.stop_button.isHidden)
    assert "failed" in installer.status_label.text()
    assert "jinja2>=99" in installer.log_view.toPlainText()

    write_wheel("bandfold_toy", "1", "jinja2")
    click_install(installer, YES)
    wait_until(lambda: successes or installer.stop_button.isHidden())
    assert successes
    assert [path.name for path in site_packages.glob("*.py")] == ["bandfold_toy.py"]


def test_installer_stop_kills_process():
    arguments = [sys.executable, "-c", "import time; time.sleep(99)"]
    installer = Installer(InstallCommand(arguments=arguments, can_run=True))
    click_install(installer, YES)
    process_id = installer.process.processId()
    installer.stop_button.click()
    assert installer.status_label.text() == "Stopped."
    assert not installer.install_button.isHidden()
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


def test_installer_with_missing_program_reports_failure():
    installer = Installer(InstallCommand(arguments=["./no-such-program"], can_run=True))
    click_install(installer, YES)
    wait_until(installer.stop_button.isHidden)
    assert "failed" in installer.status_label.text()


def test_installer_with_manual_command_hides_install_button():
    installer = Installer(InstallCommand(arguments=["sudo"], can_run=False))
    assert installer.install_button.isHidden()
