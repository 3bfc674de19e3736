"""The tutorial, run inside QGIS desktop by desktop.py, with real X server events.

xdotool moves the mouse and presses the keys. The labels come from the sample's reference data.
"""

import os
import subprocess
import threading
from pathlib import Path
from typing import Any

import pyplugin_installer
import qgis.utils
from desktop_steps import (
    WINDOW_GEOMETRY,
    check_condition,
    get_layers_by_name,
    iface,
    process_events,
    project,
    save_screenshot,
    schedule_scenario,
    wait_until,
)
from qgis.core import QgsGeometry
from qgis.PyQt.QtCore import QPoint, QTimer
from qgis.PyQt.QtWidgets import QDockWidget, QWidget

canvas = iface.mapCanvas()
window = iface.mainWindow()

LEFT_BUTTON = 1
RIGHT_BUTTON = 3
CLASS_BY_REFERENCE_NAME = {
    "Corn": "Corn",
    "Soybean": "Soybean",
    "Woods": "Woods",
    "Grass": "Grass",
    "Hay": "Grass",
}


def run_xdotool(*arguments: str | int) -> None:
    subprocess.run(["xdotool", *map(str, arguments)], check=True)
    process_events(duration=0.15)


def click_widget(
    widget: QWidget, position: QPoint | None = None, button: int = LEFT_BUTTON
) -> None:
    """Click `widget` at `position` (default: its centre)."""
    point = widget.mapToGlobal(widget.rect().center() if position is None else position)
    run_xdotool("mousemove", point.x(), point.y(), "click", button)


def enter_text(text: str) -> None:
    run_xdotool("type", text)
    run_xdotool("key", "Return")


def get_launcher() -> Any:
    return qgis.utils.plugins["bandfold"].launcher


def get_controller() -> Any:
    return get_launcher().controller


def pixel_to_canvas(row: int, column: int) -> QPoint:
    outline = get_controller().preview.create_pixel_outline((row, column)).geometry
    point = canvas.getCoordinateTransform().transform(outline.centroid().asPoint())
    return QPoint(round(point.x()), round(point.y()))


def move_to_pixel(row: int, column: int) -> None:
    point = canvas.viewport().mapToGlobal(pixel_to_canvas(row, column))
    run_xdotool("mousemove", point.x(), point.y())


def drag_over_pixels(*pixels: tuple[int, int]) -> None:
    move_to_pixel(*pixels[0])
    run_xdotool("mousedown", LEFT_BUTTON)
    for pixel in pixels[1:]:
        move_to_pixel(*pixel)
    run_xdotool("mouseup", LEFT_BUTTON)


def wait_for_convergence() -> None:
    wait_until(lambda: get_controller().preview.status.is_converged, repaint_delay=0.3)


def wait_for_target() -> QgsGeometry:
    overlay = get_controller().overlay
    wait_until(lambda: overlay.target, repaint_delay=0.1)
    return overlay.target.geometry


def get_label_counts() -> dict[str, int]:
    return {entry.name: entry.label_count for entry in get_controller().state.classes}


def count_labels() -> int:
    return sum(get_label_counts().values())


def read_reference_class() -> str:
    """Return the tutorial's class at the target or the cursor, or "" without reference data."""
    text = get_controller().view.demo_reference_label.text()
    _, _, reference_name = text.partition("Reference class: ")
    if not reference_name:
        return ""
    return CLASS_BY_REFERENCE_NAME.get(reference_name.split(",")[0], "Other")


def label_target(class_name: str) -> None:
    class_names = list(get_label_counts())
    if class_name in class_names:
        run_xdotool("key", class_names.index(class_name) + 1)
    else:
        run_xdotool("key", "plus")
        enter_text(class_name)


def open_sample() -> None:
    window.setGeometry(*WINDOW_GEOMETRY)
    pyplugin_installer.instance().installFromZipFile(os.environ["BANDFOLD_ZIP"])
    iface.messageBar().clearWidgets()
    window.findChild(QDockWidget, "Browser").hide()
    run_xdotool("windowfocus", int(window.winId()))  # there is no window manager to do it
    click_widget(iface.pluginToolBar().widgetForAction(get_launcher().action))
    process_events()
    controller = get_controller()
    check_condition(controller.view.dock.isVisible(), "the toolbar's button opens the panel")
    click_widget(controller.view.sample_button)
    wait_until(lambda: controller.preview.status.has_features)
    check_condition(
        controller.selection.scene is get_layers_by_name()["Sample scene"], "the sample is selected"
    )
    move_to_pixel(38, 50)
    check_condition(
        read_reference_class() == "Corn", "the reference class under the cursor is shown"
    )
    save_screenshot(window, "panel-open")


def label_three_classes() -> None:
    pixels_by_class = {
        "Corn": [(38, 50), (22, 12)],
        "Soybean": [(90, 40), (50, 85)],
        "Woods": [(125, 100)],
    }
    for class_name, pixels in pixels_by_class.items():
        click_widget(get_controller().view.class_name_edit)
        enter_text(class_name)
        for pixel in pixels:
            click_widget(canvas.viewport(), pixel_to_canvas(*pixel))
    drag_over_pixels((14, 122), (13, 129), (18, 133), (23, 130), (22, 123))
    click_widget(canvas.viewport(), pixel_to_canvas(18, 127), button=RIGHT_BUTTON)
    check_condition(get_label_counts()["Woods"] == 1, "a right click removes a polygon")
    drag_over_pixels((112, 96), (111, 104), (116, 108), (120, 104), (119, 97))
    wait_for_convergence()
    expected_counts = {"Corn": 2, "Soybean": 2, "Woods": 2}
    check_condition(get_label_counts() == expected_counts, "clicks and a drag add labels")
    check_condition(get_controller().overlay.has_tiles, "the preview is rendered")
    save_screenshot(window, "panel-click")


def label_ten_suggested_pixels() -> None:
    run_xdotool("key", "n")
    skipped_target = wait_for_target()
    run_xdotool("key", "n")
    check_condition(not wait_for_target().equals(skipped_target), "N skips a suggested pixel")
    for labelled_count in range(10):
        last_target = wait_for_target()
        class_name = read_reference_class()
        if labelled_count == 8:
            wait_for_convergence()
            save_screenshot(window, "panel-place")
        label_target(class_name)
    check_condition(count_labels() == 16, "ten suggested pixels are labelled")
    run_xdotool("key", "ctrl+z")
    check_condition(count_labels() == 15, "Ctrl+Z removes the last label")
    check_condition(
        get_controller().overlay.target.geometry.equals(last_target), "and suggests it again"
    )
    run_xdotool("key", "Escape", "m")
    wait_for_convergence()
    save_screenshot(window, "panel-confidence")


def classify_scene() -> None:
    click_widget(get_controller().view.classify_button)
    wait_until(lambda: "Classified map" in get_layers_by_name())
    names = [layer.name() for layer in project.layerTreeRoot().checkedLayers()]
    check_condition(
        names == ["indian_pines_labels", "Classified map", "Sample scene"], "the map is loaded"
    )
    iface.messageBar().clearWidgets()
    save_screenshot(window, "panel-map")


def reopen_project() -> None:
    controller = get_controller()
    expected_classes = controller.state.classes
    path = str(Path.cwd() / "pines.qgz")
    check_condition(project.write(path), "the project is saved")
    run_xdotool("key", "ctrl+n")
    wait_until(lambda: not project.count())
    is_empty = not controller.state.classes and not controller.overlay.has_tiles
    check_condition(is_empty, "closing it empties the panel")
    controller.view.dock.close()
    iface.addProject(path)
    wait_until(lambda: controller.overlay.has_tiles)
    check_condition(controller.view.dock.isVisible(), "reopening it opens the panel")
    check_condition(
        controller.state.classes == expected_classes, "with its classes, colours and labels"
    )


def validate_map() -> None:
    controller = get_controller()
    view = controller.view
    click_widget(view.tabs.tabBar(), view.tabs.tabBar().tabRect(1).center())
    click_widget(view.point_count_box)
    run_xdotool("key", "ctrl+a", "3", "0", "Tab")
    click_widget(view.validate_button)
    wait_until(lambda: controller.state.is_annotating)
    map_node = project.layerTreeRoot().findLayer(get_layers_by_name()["Classified map"])
    check_condition(not map_node.isVisible(), "validating hides the map")
    while controller.overlay.target:
        if count_labels() == 12:
            save_screenshot(window, "panel-validate")
        label_target(read_reference_class() or "Other")
    click_widget(view.assess_button)
    wait_until(lambda: controller.state.run_summary.report_path)
    check_condition(
        map_node.isVisible() and "Measured" in view.hint_label.text(), "the map is assessed"
    )


def unload_and_quit() -> None:
    check_condition(qgis.utils.unloadPlugin("bandfold"), "the plugin is disabled")
    process_events()
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("bandfold")]
    check_condition(
        not threads and not window.findChild(QDockWidget, "BandfoldPanel"), "and leaves nothing"
    )
    qgis.utils.loadPlugin("bandfold")
    qgis.utils.startPlugin("bandfold")
    get_launcher().show_panel()
    preview = get_controller().preview
    wait_until(lambda: preview.status.is_scene_open, repaint_delay=0)
    check_condition(
        not preview.status.has_features, "enabled again, it is computing while QGIS closes"
    )
    project.setDirty(False)
    QTimer.singleShot(0, iface.actionExit().trigger)


def run_tutorial() -> None:
    open_sample()
    label_three_classes()
    label_ten_suggested_pixels()
    classify_scene()
    reopen_project()
    validate_map()
    unload_and_quit()


schedule_scenario(run_tutorial)
