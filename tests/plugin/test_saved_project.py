"""A project that release 0.2.0 saved opens in the current panel with all its selections.

The fixture was made with that release's panel in QGIS 3.22: label pixels, select a candidate area,
make the map, and label 5 of 12 validation points. The user name was then removed from project.qgs,
and the GeoPackages were compacted. Never save it again with a later release.
"""

import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from qgis.core import QgsProject
from qgis.gui import QgsMapCanvas

from bandfold.algorithms.layer_tree import get_output_name
from bandfold.panel.launcher import Launcher
from bandfold.panel.paths import get_layer_path
from bandfold.panel.project_entries import LayerRole, read_class_field, read_project_layer
from bandfold.panel.state import PanelMode, PanelTab
from tools.panel_driver import PanelDriver, wait_until

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "projects" / "0.2.0"
EXPECTED_CLASSES = [  # name, colour and label count, in the order of their keys
    ("water", "#3b7dd8", 4),
    ("forest", "#2e8b57", 3),
    ("R&D <plot>", "#e6b422", 2),
    ("soil", "#8a5a35", 0),  # stored only in the layer's style
]


@pytest.fixture(autouse=True)
def fail_on_slot_error(monkeypatch):
    slot_errors = []  # by default, PyQt aborts the process on an exception in a slot
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _trace: slot_errors.append(error))
    yield
    if slot_errors:
        raise slot_errors[0]


@pytest.fixture
def project_path(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "copy") / "project.qgs"


@pytest.fixture
def driver(project_path):
    """An open panel, after the project has been read."""
    panel_driver = PanelDriver()
    try:
        assert QgsProject.instance().read(str(project_path))
        wait_until(lambda: panel_driver.preview.status.is_scene_open, timeout=60)
        scene = panel_driver.controller.selection.scene
        panel_driver.canvas.setDestinationCrs(scene.crs())
        panel_driver.canvas.setExtent(scene.extent())
        yield panel_driver
    finally:
        panel_driver.close()


def describe_classes(state):
    return [(entry.name, entry.colour, entry.label_count) for entry in state.classes]


def test_layers_and_classes_are_restored(driver, project_path):
    view = driver.view
    assert all(layer.isValid() for layer in QgsProject.instance().mapLayers().values())
    layers_by_file_name = {
        # The project also has other_scene.tif, so the scene cannot be selected automatically.
        "scene.tif": view.scene_box.currentLayer(),
        "scene_labels.gpkg": view.labels_box.currentLayer(),
        "candidate_area.geojson": view.candidate_area_box.currentLayer(),
        "scene_map_points.gpkg": view.validation_points_box.currentLayer(),
        "scene_map.tif": read_project_layer(LayerRole.CLASS_MAP),
    }
    for file_name, layer in layers_by_file_name.items():
        assert get_layer_path(layer).samefile(project_path.with_name(file_name))
    assert get_output_name(layers_by_file_name["scene_map.tif"]) == "classes"
    assert read_class_field() == view.class_field_box.currentField() == "class"
    assert describe_classes(driver.state) == EXPECTED_CLASSES


def test_labelling_continues(driver, project_path):
    driver.add_class("grass")
    driver.click_pixel(8, 12)
    driver.wait_until_idle()
    assert not driver.preview.status.error_message
    assert driver.controller.overlay.has_tiles
    assert describe_classes(driver.state)[:-1] == EXPECTED_CLASSES
    assert driver.get_label_counts()["grass"] == 1
    # The panel writes a style file only for a layer that it recognises as its own.
    assert "grass" in project_path.with_name("scene_labels.qml").read_text("utf-8")


def test_validation_continues(driver):
    driver.view.tabs.setCurrentIndex(PanelTab.VALIDATE.value)
    driver.view.validate_button.click()
    assert driver.state.mode is PanelMode.VALIDATING
    assert driver.view.hint_label.text().startswith("Point 6 of 12.")
    for _ in range(driver.state.validation.remaining_count):
        driver.press_keys("1")
    driver.view.assess_button.click()
    driver.wait_for_algorithm()
    assert "overall accuracy of “Classified map”" in driver.view.hint_label.text()


def test_project_opens_panel(project_path):
    iface = Mock()
    iface.mainWindow.return_value = None
    iface.mapCanvas.return_value = QgsMapCanvas()
    iface.messageBar.return_value.items.return_value = []
    launcher = Launcher(iface)
    try:
        assert QgsProject.instance().read(str(project_path))
        assert launcher.action.isChecked()
        assert describe_classes(launcher.controller.state) == EXPECTED_CLASSES
    finally:
        launcher.close()
