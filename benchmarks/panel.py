"""The latency from a click to the painted preview: `python -m benchmarks.panel [sample] [large]`.

Each case runs in its own process, with QGIS and an offscreen canvas.
"""

from __future__ import annotations

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import rasterio

from tools import headless

from . import scenes
from .timing import print_header, print_row

if TYPE_CHECKING:  # QGIS is imported only in the process of a case
    from qgis.core import QgsVectorLayer

    from tools.panel_driver import PanelDriver

_INITIAL_CLICK_COUNT = 100
_TIMED_CLICK_COUNT = 9
_CLICK_INTERVAL_SECONDS = 0.7  # a fast user's pause after each repaint
_CANVAS_SIZE_PIXELS = 1000
_CANVAS_FRAME_PIXELS = 2
_EDGE_MARGIN_PIXELS = 2  # no click is nearer to the canvas's edge
_PIXEL_SIZE_METRES = 20
_SCENE_FACTORIES = {"sample": scenes.get_small_scene, "large": scenes.get_ten_million_pixel_scene}


def _reduce_to_clicks(layer: QgsVectorLayer) -> None:
    """Replace the polygons of `layer` with one pixel from each of a random subset of them."""
    features = list(layer.getFeatures())
    shuffled = [features[index] for index in np.random.default_rng(0).permutation(len(features))]
    provider = layer.dataProvider()
    provider.deleteFeatures([feature.id() for feature in shuffled[_INITIAL_CLICK_COUNT:]])
    for feature in shuffled[:_INITIAL_CLICK_COUNT]:
        geometry = feature.geometry().pointOnSurface().buffer(_PIXEL_SIZE_METRES / 4, 1)
        provider.changeGeometryValues({feature.id(): geometry})


def _open_case(driver: PanelDriver, scene: scenes.Scene, label_kind: str, directory: Path) -> None:
    """Open `scene` and its labels, with at most one of its pixels per screen pixel."""
    from qgis.core import QgsProject, QgsRectangle, QgsVectorFileWriter, QgsVectorLayer

    project = QgsProject.instance()
    project.setPresetHomePath(str(directory))
    polygons = QgsVectorLayer(str(scene.polygons_path))
    options = QgsVectorFileWriter.SaveVectorOptions()
    path = str(directory / "labels.gpkg")
    QgsVectorFileWriter.writeAsVectorFormatV3(polygons, path, project.transformContext(), options)
    layer = QgsVectorLayer(path, "labels")
    if label_kind == "clicks":
        _reduce_to_clicks(layer)
    driver.select_layer(driver.view.labels_box, layer)
    extent = driver.open_scene(scene.path).extent()
    max_size = _PIXEL_SIZE_METRES * _CANVAS_SIZE_PIXELS
    if extent.width() > max_size:
        driver.canvas.setExtent(QgsRectangle.fromCenterAndSize(extent.center(), max_size, max_size))


def _find_unlabelled_pixels(scene: scenes.Scene) -> np.ndarray:
    """Return the (n, 2) rows and columns of the unlabelled pixels that the canvas shows."""
    size = _CANVAS_SIZE_PIXELS - 2 * _EDGE_MARGIN_PIXELS
    with rasterio.open(scene.labels_path) as dataset:
        top = max(dataset.height - _CANVAS_SIZE_PIXELS, 0) // 2 + _EDGE_MARGIN_PIXELS
        left = max(dataset.width - _CANVAS_SIZE_PIXELS, 0) // 2 + _EDGE_MARGIN_PIXELS
        labels = dataset.read(1, window=((top, top + size), (left, left + size)))
    return np.argwhere(labels == 0) + [top, left]


def _time_click(driver: PanelDriver, pixel: np.ndarray) -> tuple[float, float]:
    """Return the wall-clock and processor seconds from a click on `pixel` to the repaint."""
    from tools.panel_driver import wait_until

    previous_version = driver.preview.status.labels_version
    start_time = time.perf_counter()
    start_processor_time = time.process_time()
    driver.click_pixel(*pixel)
    wait_until(lambda: driver.preview.status.rendered_version > previous_version)
    driver.canvas.viewport().repaint()
    end_time = time.perf_counter()
    processor_seconds = time.process_time() - start_processor_time
    wait_until(lambda: time.perf_counter() > end_time + _CLICK_INTERVAL_SECONDS)
    return end_time - start_time, processor_seconds


def measure_case(scene_name: str, label_kind: str, directory: Path) -> None:
    """Print the table's row for `scene_name` with "clicks" or "polygons", and end the process."""
    application = headless.start_qgis()
    from tools.panel_driver import PanelDriver

    scene = _SCENE_FACTORIES[scene_name]()
    widget_size = _CANVAS_SIZE_PIXELS + _CANVAS_FRAME_PIXELS
    driver = PanelDriver(width=widget_size, height=widget_size)
    start_time = time.perf_counter()
    _open_case(driver, scene, label_kind, directory)
    driver.wait_until_idle()
    first_view_seconds = time.perf_counter() - start_time

    pixels = np.random.default_rng(0).choice(_find_unlabelled_pixels(scene), _TIMED_CLICK_COUNT)
    driver.view.class_buttons.buttons[0].click()
    timings = [_time_click(driver, pixel) for pixel in pixels]
    wall_seconds, processor_seconds = zip(*timings, strict=True)
    start_time = time.perf_counter()
    driver.wait_until_idle()
    convergence_seconds = time.perf_counter() - start_time
    driver.close()

    label_count = len(driver.view.labels_box.currentLayer()) - _TIMED_CLICK_COUNT
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print_row(
        f"{scene_name}, {label_count} {label_kind}",
        f"{statistics.median(wall_seconds):.2f} s",
        f"{max(wall_seconds):.2f} s",
        f"{statistics.median(processor_seconds):.2f} s",
        f"{first_view_seconds:.1f} s",
        f"{convergence_seconds:.1f} s",
        f"{peak_megabytes:,.0f} MB",
    )
    del application
    os._exit(0)  # a normal exit would destroy QGIS's objects in an arbitrary order


def main(scene_names: list[str]) -> None:
    """Print the table, with two cases for each of `scene_names`."""
    print_header(
        "Scene and labels",
        "Click to view: median",
        "Slowest",
        "Processor time",
        "First view",
        "Settled after the last click",
        "Peak memory",
    )
    sys.stdout.flush()
    for scene_name in scene_names:
        _SCENE_FACTORIES[scene_name]()  # writes its files before any case is timed
        for label_kind in ("clicks", "polygons"):
            with tempfile.TemporaryDirectory() as directory:
                command = [sys.executable, "-m", "benchmarks.panel", "--case"]
                command += [scene_name, label_kind, directory]
                subprocess.run(command, env=headless.create_profile(Path(directory)), check=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        measure_case(scene_name=sys.argv[2], label_kind=sys.argv[3], directory=Path(sys.argv[4]))
    else:
        main(sys.argv[1:] or list(_SCENE_FACTORIES))
