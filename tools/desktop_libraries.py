"""Run inside a QGIS desktop that lacks the libraries: install them and classify, with no restart.

This modifies that QGIS: the conda environment that BANDFOLD_BARE_QGIS names.
"""

import os
import time
from collections.abc import Callable

import pyplugin_installer
import qgis.utils
from desktop_steps import (
    IMAGE_DIRECTORY,
    check_condition,
    iface,
    save_screenshot,
    schedule_scenario,
    wait_until,
)
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QMessageBox, QPushButton

INSTALL_TIMEOUT_SECONDS = 500


def capture_modal_dialog(
    open_dialog: Callable[[], object],
    image_name: str,
    button: QMessageBox.StandardButton | None = None,
) -> None:
    """Call `open_dialog`, save a screenshot, and click `button` or else close the dialog."""

    def capture_and_close() -> None:
        dialog = QgsApplication.activeModalWidget()
        dialog.grab().save(str(IMAGE_DIRECTORY / f"{image_name}.png"))
        if button is None:
            dialog.close()
        else:
            dialog.button(button).click()

    QTimer.singleShot(0, capture_and_close)
    open_dialog()


def install_libraries() -> None:
    from bandfold.algorithms.requirements import get_installed_versions

    launcher = qgis.utils.plugins["bandfold"].launcher
    initial_versions = get_installed_versions()
    save_screenshot(iface.mainWindow(), "libraries-offer")
    execute_algorithm = qgis.utils.plugins["processing"].executeAlgorithm
    capture_modal_dialog(lambda: execute_algorithm("bandfold:classify", None), "libraries-refusal")
    launcher.install_prompt.findChild(QPushButton).click()
    installer = launcher.dock.widget()
    install_button = installer.install_button
    save_screenshot(launcher.dock, "libraries")
    capture_modal_dialog(install_button.click, "libraries-question", QMessageBox.StandardButton.No)
    check_condition(not installer.process.processId(), "No installs nothing")
    capture_modal_dialog(install_button.click, "libraries-question", QMessageBox.StandardButton.Yes)
    start_time = time.monotonic()
    save_screenshot(iface.mainWindow(), "libraries-installing")
    check_condition(installer.process.processId(), "QGIS repaints while the command runs")
    wait_until(
        lambda: launcher.controller or install_button.isVisible(), timeout=INSTALL_TIMEOUT_SECONDS
    )
    check_condition(
        launcher.controller, f"the panel opens, after {time.monotonic() - start_time:.0f} s"
    )
    check_condition(
        initial_versions.items() < get_installed_versions().items(), "no package was replaced"
    )
    save_screenshot(iface.mainWindow(), "libraries-installed")


def classify_sample() -> None:
    import processing

    sample = processing.run("bandfold:loadsample", {"SCENE": "s.tif", "TRAINING": "t.geojson"})
    inputs = {"INPUT": sample["SCENE"], "TRAINING": sample["TRAINING"]}
    outputs = {"CLASSES": "classes.tif", "REPORT": "report.html"}
    accuracy = processing.run("bandfold:reduceandclassify", inputs | outputs)["ACCURACY"]
    check_condition(accuracy > 0.6, f"Reduce and classify runs, with an accuracy of {accuracy:.3f}")


def run_scenario() -> None:
    iface.mainWindow().resize(1200, 700)
    pyplugin_installer.instance().installFromZipFile(os.environ["BANDFOLD_ZIP"])
    install_libraries()
    classify_sample()
    QTimer.singleShot(0, iface.actionExit().trigger)


schedule_scenario(run_scenario)
