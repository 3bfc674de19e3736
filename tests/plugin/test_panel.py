"""The panel on a real canvas, driven by mouse and key events."""

import sqlite3
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import processing
import pytest
import rasterio
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from bandfold.panel.state import OverlayMode, PanelMode, PanelTab
from tools.panel_driver import RIGHT_BUTTON, PanelDriver, wait_until

from helpers import (
    CLASS_NAMES,
    TRANSFORM,
    create_rectangle,
    read_raster,
    write_geojson,
    write_raster,
)

UNDO = Qt.Key.Key_Backspace
ESCAPE = Qt.Key.Key_Escape
PIXEL_BY_CLASS = {"forest": (5, 5), "grass": (5, 17), "soil": (5, 29), "water": (5, 41)}


@pytest.fixture
def driver(monkeypatch):
    slot_errors = []  # by default, PyQt aborts the process on an exception in a slot
    monkeypatch.setattr(sys, "excepthook", lambda _type, error, _trace: slot_errors.append(error))
    QgsProject.instance().setPresetHomePath(str(Path.cwd()))
    panel_driver = PanelDriver()
    yield panel_driver
    panel_driver.close()
    if slot_errors:
        raise slot_errors[0]
    assert not [thread for thread in threading.enumerate() if "bandfold-" in thread.name]


@pytest.fixture
def scene(driver, farm):
    return driver.open_scene(farm.scene_path)


@pytest.fixture
def label_layer(driver, scene):
    """The training layer, with one labelled pixel of each class."""
    label_every_class(driver)
    return driver.controller.selection.label_layer


@pytest.fixture
def user_layer(driver, scene, farm):
    """A user's GeoPackage of 20 polygons, selected for labelling its first class."""
    layer = export_layer(QgsVectorLayer(farm.polygons_path), "user.gpkg", "GPKG")
    driver.select_layer(driver.view.labels_box, layer)
    driver.view.class_buttons.buttons[0].click()
    return layer


def label_every_class(driver):
    for name, pixel in PIXEL_BY_CLASS.items():
        driver.add_class(name)
        driver.click_pixel(*pixel)


def count_labels(driver):
    return sum(driver.get_label_counts().values())


def measure_painted_accuracy(driver, ground_truth):
    """Return the fraction of the fields' centres that are painted in their class's colour."""
    driver.view.opacity_slider.setValue(100)
    driver.wait_until_idle()
    image = driver.canvas.viewport().grab().toImage()
    colours = {label_class.name: label_class.colour for label_class in driver.state.classes}
    matches = []
    for row in range(9, 48, 12):
        for column in range(9, 60, 12):
            actual = QColor(image.pixel(driver.pixel_to_screen(row, column))).name()
            matches.append(actual == colours[CLASS_NAMES[ground_truth[row, column] - 1]])
    return np.mean(matches)


def wait_for_target_pixel(driver):
    overlay = driver.controller.overlay
    wait_until(lambda: overlay.target)
    return driver.preview.find_pixel(overlay.target)


def export_layer(layer, path, format_name):
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = format_name
    context = QgsProject.instance().transformContext()
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, path, context, options)
    return QgsVectorLayer(str(Path(path).absolute()), "user")


def get_checked_layers():
    return QgsProject.instance().layerTreeRoot().checkedLayers()


def check_digitising(driver, farm):
    driver.add_class("forest")
    driver.click_pixel(5, 5)
    assert "second class" in driver.view.hint_label.text()
    assert not driver.view.classify_button.isEnabled()
    label_every_class(driver)  # repeating a name and a pixel adds nothing
    driver.press_keys("2")
    driver.drag_over_pixels((14, 38), (14, 43), (19, 43), (19, 38))
    assert driver.get_label_counts() == {"forest": 1, "grass": 2, "soil": 1, "water": 1}
    with closing(sqlite3.connect("scene_labels.gpkg")) as connection:  # as after a crash
        assert connection.execute("select count(*) from scene_labels").fetchone() == (5,)
    first_label = driver.controller.selection.label_layer.features[0]
    assert first_label.geometry().area() == pytest.approx(100)
    assert measure_painted_accuracy(driver, farm.ground_truth) == 1


def check_active_learning(driver, farm):
    plot = driver.view.spectrum_plot
    driver.press_keys("n")
    skipped_pixel = wait_for_target_pixel(driver)
    driver.press_keys("n")
    pixel = wait_for_target_pixel(driver)
    assert pixel != skipped_pixel
    assert "Which class is this pixel?" in driver.view.hint_label.text()
    wait_until(lambda: plot.spectra and plot.spectra.pixel_spectrum)
    assert plot.spectra.pixel_spectrum == pytest.approx(farm.cube[pixel].tolist(), abs=1)
    assert not driver.view.dock.grab().isNull()
    driver.press_keys("+")
    driver.add_class("R&D <b>")
    assert driver.get_label_counts()["R&D <b>"] == 1
    assert wait_for_target_pixel(driver) != pixel
    driver.press_keys(UNDO)
    assert driver.get_label_counts()["R&D <b>"] == 0
    assert wait_for_target_pixel(driver) == pixel
    driver.press_keys(str(farm.ground_truth[pixel]), ESCAPE)
    assert count_labels(driver) == 6


def check_classification(driver, farm, scene):
    driver.view.classify_button.click()
    driver.wait_for_algorithm()
    assert np.mean(read_raster("scene_map.tif") == farm.ground_truth) > 0.97
    assert "The map is finished" in driver.view.hint_label.text()
    (class_map,) = QgsProject.instance().mapLayersByName("Classified map")
    training_layer = driver.controller.selection.label_layer.layer
    assert get_checked_layers() == [training_layer, class_map, scene]
    colours = [entry.color.name() for entry in class_map.renderer().classes()]
    assert colours == [label_class.colour for label_class in driver.state.classes[:4]]


def check_validation(driver, farm):
    view = driver.view
    (class_map,) = QgsProject.instance().mapLayersByName("Classified map")
    view.tabs.setCurrentIndex(PanelTab.VALIDATE.value)
    view.point_count_box.setValue(12)
    view.validate_button.click()
    wait_until(lambda: driver.state.mode is PanelMode.VALIDATING)
    assert class_map not in get_checked_layers()
    assert driver.controller.overlay.mode is OverlayMode.HIDDEN
    first_pixel = wait_for_target_pixel(driver)
    driver.press_keys("5", UNDO)
    assert wait_for_target_pixel(driver) == first_pixel
    driver.press_keys("n")
    while driver.controller.overlay.target:
        last_pixel = wait_for_target_pixel(driver)
        driver.press_keys(str(farm.ground_truth[last_pixel]))
    assert last_pixel == first_pixel
    assert len(driver.controller.selection.label_layer.features) == 6
    view.assess_button.click()
    driver.wait_for_algorithm()
    assert "“Classified map” is 100%" in view.hint_label.text()
    assert Path(driver.state.run_summary.report_path).is_file()
    assert class_map in get_checked_layers()


def check_project_round_trip(driver):
    project = QgsProject.instance()
    classes = driver.state.classes
    assert project.write("farm.qgz")
    project.clear()
    wait_until(lambda: not driver.get_label_counts() and driver.preview.session is None)
    assert project.read("farm.qgz")
    wait_until(lambda: driver.preview.status.is_scene_open)
    assert driver.state.classes == classes
    assert driver.view.validation_points_box.currentLayer()


def test_workflow_from_clicks_to_assessed_map(driver, farm, scene):
    """Each stage needs the result of the one before, so they share one test."""
    check_digitising(driver, farm)
    check_active_learning(driver, farm)
    check_classification(driver, farm, scene)
    check_validation(driver, farm)
    check_project_round_trip(driver)


def test_project_keys_of_release_0_2_0_select_layers(driver, farm):
    project = QgsProject.instance()
    boxes_and_layers = {
        "scene": (driver.view.scene_box, QgsRasterLayer(farm.scene_path, "scene")),
        "labels": (driver.view.labels_box, QgsVectorLayer(farm.polygons_path, "labels")),
        "reachable": (driver.view.candidate_area_box, QgsVectorLayer("Polygon", "area", "memory")),
        "points": (driver.view.validation_points_box, QgsVectorLayer("Point", "points", "memory")),
    }
    for key, (_, layer) in boxes_and_layers.items():
        project.addMapLayer(layer)
        project.writeEntry("Bandfold", key, layer.id())
    wait_until(lambda: driver.state.has_scene)
    for box, layer in boxes_and_layers.values():
        assert box.currentLayer() is layer


@pytest.mark.parametrize("georeferencing", ["rotated and reprojected", "none"])
def test_clicks_and_preview_align_with_pixels(driver, farm, georeferencing):
    if georeferencing == "none":
        driver.open_scene(write_raster("plain.tif", farm.cube, crs=None, transform=None))
    else:
        transform = TRANSFORM * rasterio.Affine.rotation(30)
        path = write_raster("rotated.tif", farm.cube, transform=transform)
        driver.open_scene(path, QgsCoordinateReferenceSystem("EPSG:3035"))
        driver.canvas.setRotation(-20)
    label_every_class(driver)
    assert measure_painted_accuracy(driver, farm.ground_truth) == 1
    assert driver.view.warning_label.text() == ""
    driver.view.classify_button.click()
    driver.wait_for_algorithm()
    assert np.mean(read_raster(next(Path().glob("*_map.tif"))) == farm.ground_truth) > 0.95


@pytest.mark.parametrize(
    "path, format_name", [("user.shp", "ESRI Shapefile"), ("user.geojson", "GeoJSON")]
)
def test_user_layer_with_numeric_classes_in_geographic_crs(driver, scene, path, format_name):
    view = driver.view
    source = QgsVectorLayer("Polygon?crs=EPSG:4326&field=note:string&field=code:int", "", "memory")
    for code in range(10, 130, 10):
        feature = QgsFeature(source.fields())
        feature.setAttributes(["original", code])
        feature.setGeometry(QgsGeometry.fromWkt(f"Polygon(({code} 0, {code} 1, 0 1, {code} 0))"))
        source.dataProvider().addFeature(feature)
    layer = export_layer(source, path, format_name)
    driver.select_layer(view.labels_box, layer)
    assert "field" in view.warning_label.text()
    assert view.class_field_box.isVisible()

    view.class_field_box.setField("code")
    view.class_field_box.activated.emit(0)
    driver.add_class("Water")
    for key, pixel in (("d", (5, 5)), ("b", (5, 17)), ("1", (5, 29))):
        driver.press_keys(key)
        driver.click_pixel(*pixel)
    driver.click_pixel(5, 5, RIGHT_BUTTON)  # saving renumbers the other features
    driver.press_keys(UNDO, UNDO)

    saved_layer = QgsVectorLayer(path)
    added = [feature for feature in saved_layer.getFeatures() if feature["note"] != "original"]
    assert sorted(feature["code"] for feature in added) == [110, 121]
    assert driver.get_label_counts()["Water"] == 1
    assert not layer.isEditable()
    driver.wait_until_idle()
    assert "outside the scene" in view.warning_label.text()


def test_click_on_read_only_layer_is_rejected(driver, user_layer):
    user_layer.setReadOnly(True)
    driver.click_pixel(1, 1)
    assert "cannot be edited" in driver.view.warning_label.text()
    assert len(user_layer) == 20


def test_click_in_edit_session_commits_unless_edits_are_unsaved(driver, user_layer):
    user_layer.startEditing()
    driver.click_pixel(1, 1)
    assert user_layer.isEditable()
    assert not user_layer.isModified()
    assert len(user_layer) == 21
    user_layer.deleteFeature(2)
    driver.click_pixel(2, 2)
    assert "unsaved" in driver.view.warning_label.text()
    assert count_labels(driver) == 21
    user_layer.rollBack()
    driver.press_keys(UNDO, UNDO)
    assert len(user_layer) == count_labels(driver) == 20


def test_click_inside_existing_label_is_rejected(driver, user_layer):
    driver.click_pixel(5, 17)
    assert "in a label of grass" in driver.view.warning_label.text()
    assert len(user_layer) == 20


def test_class_rename_and_removal_can_be_undone(driver, label_layer):
    classes = driver.state.classes
    label_layer.update_class(classes[0], replace(classes[0], name="[% 1 %]", colour="#123456"))
    label_layer.remove_class(classes[1])
    saved_values = sorted(feature["class"] for feature in label_layer.layer.getFeatures())
    assert saved_values == ["[% 1 %]", "soil", "water"]
    driver.press_keys(UNDO, UNDO)
    assert driver.state.classes == classes


def test_resume_restores_classes_without_saved_project(driver, farm, label_layer):
    driver.add_class("without labels")
    classes = driver.state.classes
    QgsProject.instance().clear()
    driver.open_scene(farm.scene_path)
    driver.view.resume_button.click()
    assert driver.state.classes == classes


def test_cancelled_classification_writes_nothing(driver, label_layer):
    driver.view.classify_button.click()
    driver.view.cancel_button.click()
    driver.wait_for_algorithm()
    assert not list(Path().glob("*map*"))
    assert driver.view.warning_label.text() == ""


def test_removing_training_layer_clears_preview_and_classes(driver, label_layer):
    driver.press_keys("n")
    wait_for_target_pixel(driver)
    QgsProject.instance().removeMapLayer(label_layer.layer)
    wait_until(lambda: not driver.controller.overlay.has_tiles)
    driver.press_keys("1", UNDO, ESCAPE)
    driver.click_pixel(5, 5)
    assert "Select a class" in driver.view.warning_label.text()


def test_closing_dock_stops_preview_and_map_tool(driver, label_layer):
    driver.view.dock.close()
    assert driver.preview.session is None
    assert driver.canvas.mapTool() is None
    driver.view.dock.show()
    assert driver.preview.session is not None


def test_restart_resumes_cancelled_preview(driver, scene):
    driver.view.cancel_button.click()
    assert driver.preview.session is None
    driver.view.restart_button.click()
    assert driver.preview.session is not None


def test_removing_scene_stops_preview(driver, scene):
    QgsProject.instance().removeMapLayer(scene)
    assert driver.preview.session is None
    assert driver.view.sample_button.isVisible()


def test_scene_without_valid_pixels_shows_error(driver):
    driver.open_scene(write_raster("empty.tif", np.zeros((9, 9, 6), "int16"), nodata=0))
    wait_until(lambda: driver.preview.status.error_message)
    assert "no valid pixel" in driver.view.warning_label.text()
    assert driver.view.restart_button.isVisible()


def test_sample_scene_shows_reference_class(driver):
    driver.view.sample_button.click()
    wait_until(lambda: driver.preview.status.is_scene_open)
    driver.controller.show_target(driver.preview.create_pixel_outline((125, 100)))
    driver.controller.refresh()
    assert driver.view.demo_reference_label.text() == "Reference class: Woods"
    assert driver.view.candidate_area_box.currentLayer().name() == "Surveyed fields"


def test_close_during_algorithm_ends_all_threads(driver, label_layer):
    driver.view.classify_button.click()
    # The driver fixture now closes the panel, and checks the threads.
    assert driver.state.run_progress is not None


def test_repeated_runs_are_grouped_below_training_layer(farm):
    project = QgsProject.instance()
    root = project.layerTreeRoot()
    scene = project.addMapLayer(QgsRasterLayer(farm.scene_path, "scene"))
    polygons_path = write_geojson(
        "two.geojson", [(create_rectangle(4, 4, 3), "a"), (create_rectangle(4, 16, 3), "b")]
    )
    training_layer = QgsVectorLayer(polygons_path, "training")
    root.insertLayer(0, project.addMapLayer(training_layer, addToLegend=False))
    for _ in range(3):
        outputs = dict.fromkeys(["CLASSES", "CONFIDENCE"], "TEMPORARY_OUTPUT")
        inputs = {"INPUT": scene, "TRAINING": polygons_path, "CLASSIFIER": 2}
        processing.runAndLoadResults("bandfold:classify", inputs | outputs)
    names = [node.name() for node in root.children()]
    assert names == ["training", "Classified map", "Confidence", "Earlier runs", "scene"]
    earlier_nodes = root.findGroup("Earlier runs").findLayers()
    assert len({node.name() for node in earlier_nodes}) == 4
    assert project.count() == 8
    assert not any(node.isVisible() for node in earlier_nodes)
