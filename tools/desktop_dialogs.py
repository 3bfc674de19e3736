"""The algorithm dialogs, the model designer and batch mode, run in QGIS desktop by desktop.py."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import processing
import pyplugin_installer
import qgis.utils
from desktop_steps import (
    IMAGE_DIRECTORY,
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
from processing.core.ProcessingResults import resultsList
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.modeler.ModelerDialog import ModelerDialog
from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProcessingAlgorithm,
)
from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QImage, QPainter
from qgis.PyQt.QtWidgets import QDialog, QDockWidget, QLineEdit

REDUCE_AND_CLASSIFY_ID = "bandfold:reduceandclassify"
SAMPLE_RED_BAND_NUMBER = 50
DIALOG_SIZE = QSize(980, 740)
MODEL_DESIGNER_SIZE = QSize(1300, 800)
TOOLBOX_WIDTH_PIXELS = 450  # fits the longest algorithm title
MAP_SIZE_PIXELS = 435
MAP_GAP_PIXELS = 12
BATCH_DISTANCE_INDICES = (2, 3)  # among the choices of DISTANCE; one batch row for each
SCREENSHOT_DOCK_NAMES = ("Layers", "ProcessingToolbox", "ResultsDock")


def get_algorithms() -> list[QgsProcessingAlgorithm]:
    """Return Bandfold's algorithms and models, or an empty list while the plugin is disabled."""
    provider = QgsApplication.processingRegistry().providerById("bandfold")
    return provider.algorithms() if provider else []


def run_dialog(
    algorithm: str | QgsProcessingAlgorithm, parameters: Mapping[str, object], image_name: str = ""
) -> QDialog:
    """Run `algorithm` from its dialog, after saving a screenshot if `image_name` is given."""
    dialog = processing.createAlgorithmDialog(algorithm, parameters)
    dialog.resize(DIALOG_SIZE)
    dialog.show()
    if image_name:
        save_screenshot(dialog, image_name)
    dialog.runButton().click()
    wait_until(dialog.wasExecuted)
    check_condition(dialog.results(), f"{dialog.algorithm().displayName()} ran")
    dialog.hide()
    return dialog


def install_plugin() -> None:
    """Install the ZIP file into the new profile."""
    check_condition(not get_algorithms(), "the profile is new")
    pyplugin_installer.instance().installFromZipFile(os.environ["BANDFOLD_ZIP"])
    provider_module = sys.modules["bandfold.algorithms.provider"]
    model_paths = list((get_plugin_directory() / "models").iterdir())
    expected_count = len(provider_module.ALGORITHMS) + len(model_paths)
    check_condition(
        len(get_algorithms()) == expected_count, "the ZIP installs the algorithms and models"
    )


def get_plugin_directory() -> Path:
    """Return the directory of the installed plugin."""
    return Path(sys.modules["bandfold"].__path__[0])


def load_sample() -> dict[str, str]:
    """Load the sample scene, and return the input parameters that classify it."""
    run_dialog("bandfold:loadsample", parameters={})
    scene = get_layers_by_name()["Sample scene"]
    training_layer = get_layers_by_name()["Sample training"]
    check_condition(
        scene.renderer().redBand() == SAMPLE_RED_BAND_NUMBER, "the sample opens in false colour"
    )
    check_condition(
        training_layer.renderer().type() == "categorizedSymbol",
        "the training polygons are coloured by class",
    )
    iface.mapCanvas().setExtent(scene.extent())
    process_events()
    return {"INPUT": scene.id(), "TRAINING": training_layer.id(), "CLASS_FIELD": "class"}


def classify_sample(inputs: dict[str, str]) -> None:
    """Run Reduce and classify with its defaults, and check the layers that it loads."""
    initial_image = iface.mapCanvas().grab().toImage()
    dialog = run_dialog(REDUCE_AND_CLASSIFY_ID, inputs, image_name="main-dialog")
    layers = get_layers_by_name()
    class_map = layers["Classified map"]
    renderer = class_map.renderer()
    check_condition(
        renderer.type() == "paletted" and renderer.classes()[0].label == "Alfalfa",
        "the map is styled",
    )
    check_condition(
        layers["Features"].renderer().redContrastEnhancement(), "the features are stretched"
    )
    layer_names = [layer.name() for layer in project.layerTreeRoot().layerOrder()]
    check_condition(
        layer_names[:2] == ["Sample training", "Classified map"],
        "the map is below its training layer",
    )
    report_paths = [result.filename for result in resultsList.getResults()]
    check_condition(dialog.results()["REPORT"] in report_paths, "the report is listed")
    save_desktop_screenshot(class_map)
    check_condition(iface.mapCanvas().grab().toImage() != initial_image, "the canvas shows the map")
    save_scene_and_map([layers["Sample training"], layers["Sample scene"]], [class_map])


def save_desktop_screenshot(class_map: QgsMapLayer) -> None:
    """Save the main window, with the legend of `class_map` and Bandfold's part of the toolbox."""
    for dock in iface.mainWindow().findChildren(QDockWidget):
        dock.setVisible(dock.objectName() in SCREENSHOT_DOCK_NAMES)
        if dock.objectName() == "ProcessingToolbox":
            dock.findChild(QLineEdit).setText("bandfold")
            dock.setMinimumWidth(TOOLBOX_WIDTH_PIXELS)
    project.layerTreeRoot().findLayer(class_map).setExpanded(True)
    iface.messageBar().clearWidgets()
    process_events()
    iface.mapCanvas().zoomToFullExtent()
    save_screenshot(iface.mainWindow(), "desktop")


def render_layers(layers: Sequence[QgsMapLayer]) -> QImage:
    """Return an image of `layers`, listed from top to bottom, over the bottom layer's extent."""
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setOutputSize(QSize(MAP_SIZE_PIXELS, MAP_SIZE_PIXELS))
    settings.setExtent(layers[-1].extent())
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage()


def save_scene_and_map(
    left_layers: Sequence[QgsMapLayer], right_layers: Sequence[QgsMapLayer]
) -> None:
    """Save the README's image, of `left_layers` beside `right_layers`."""
    right_offset = MAP_SIZE_PIXELS + MAP_GAP_PIXELS
    image = QImage(right_offset + MAP_SIZE_PIXELS, MAP_SIZE_PIXELS, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    painter = QPainter(image)
    painter.drawImage(0, 0, render_layers(left_layers))
    painter.drawImage(right_offset, 0, render_layers(right_layers))
    painter.end()
    image.save(str(IMAGE_DIRECTORY / "scene-and-map.png"))


def save_to_geopackage(inputs: dict[str, str]) -> None:
    """Add a layer to a GeoPackage while one of its layers is open in the project."""
    path = Path.cwd() / "project.gpkg"
    training_layer = project.mapLayer(inputs["TRAINING"])
    processing.run("native:package", {"LAYERS": [training_layer], "OUTPUT": str(path)})
    open_layer = iface.addVectorLayer(f"{path}|layername={training_layer.name()}", "Survey", "ogr")
    parameters = {
        "INPUT": get_layers_by_name()["Classified map"].id(),
        "CLASSES": None,
        # This is the destination that the dialog's "Save to GeoPackage" produces.
        "POLYGONS": f"ogr:dbname='{path}' table=\"land cover\" (geom)",
    }
    run_dialog("bandfold:finishmap", parameters)
    new_layer = get_layers_by_name()["land cover"]
    check_condition(new_layer.renderer().type() == "categorizedSymbol", "the new layer is styled")
    open_layer.reload()
    check_condition(
        open_layer.featureCount() == training_layer.featureCount(), "the open layer is intact"
    )
    project.removeMapLayers([open_layer.id(), new_layer.id()])


def run_example_model(inputs: dict[str, str]) -> None:
    """Open the first example model in the model designer, and run it."""
    model = next(entry for entry in get_algorithms() if entry.name().startswith("Explore,"))
    designer = ModelerDialog.create(model.create())
    designer.resize(MODEL_DESIGNER_SIZE)
    designer.show()
    save_screenshot(designer, "modeler")
    is_valid, _ = designer.model().validate()
    check_condition(is_valid, "the example model is valid")
    reference_path = get_plugin_directory() / "sample" / "reference.geojson"
    run_dialog(designer.model().create(), inputs | {"REFERENCE": str(reference_path)})
    renderer = get_layers_by_name()["Map"].renderer()
    check_condition(renderer.type() == "paletted", "the model's map is styled")
    designer.hide()


def find_layers_by_paths(paths: Sequence[Path]) -> list[QgsMapLayer]:
    """Return the project's layers whose source is one of `paths`."""
    return [layer for layer in project.mapLayers().values() if Path(layer.source()) in paths]


def run_batch(inputs: dict[str, str]) -> None:
    """Run Reduce and classify in batch mode, with two band distances."""
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(REDUCE_AND_CLASSIFY_ID)
    dialog = BatchAlgorithmDialog(algorithm, parent=iface.mainWindow())
    dialog.show()
    batch_panel = dialog.mainWidget()
    batch_panel.checkLoadLayersOnCompletion.setChecked(True)
    output_paths = [Path.cwd() / f"batch-{index}.tif" for index in BATCH_DISTANCE_INDICES]
    rows = [
        {
            batch_panel.PARAMETERS: inputs | {"DISTANCE": distance_index},
            batch_panel.OUTPUTS: {"CLASSES": str(path)},
        }
        for distance_index, path in zip(BATCH_DISTANCE_INDICES, output_paths, strict=True)
    ]
    batch_panel.load_batch_file_3_40_version({batch_panel.ROWS: rows})
    dialog.runButton().click()
    wait_until(lambda: find_layers_by_paths(output_paths[-1:]))
    renderer_types = [layer.renderer().type() for layer in find_layers_by_paths(output_paths)]
    check_condition(renderer_types == ["paletted", "paletted"], "batch mode loads two styled maps")
    dialog.hide()


def open_product() -> None:
    """Open the synthetic EnMAP product."""
    product_path = Path(os.environ["BANDFOLD_PRODUCT"])
    dialog = run_dialog("bandfold:openproduct", {"INPUT": str(product_path)})
    check_condition(dialog.results()["CUBE"].endswith(".vrt"), "a product opens as a VRT")
    cube = get_layers_by_name()[product_path.stem]
    check_condition(cube.renderer().alphaBand() == cube.bandCount(), "its clouds are masked")


def reload_plugin() -> None:
    """Disable the plugin, and enable it again."""
    expected_count = len(get_algorithms())
    is_unloaded = qgis.utils.unloadPlugin("bandfold")
    check_condition(is_unloaded and not get_algorithms(), "the plugin is disabled")
    qgis.utils.loadPlugin("bandfold")
    is_started = qgis.utils.startPlugin("bandfold")
    check_condition(
        is_started and len(get_algorithms()) == expected_count, "the plugin is enabled again"
    )


def repeat_classification(inputs: dict[str, str]) -> None:
    """Run Reduce and classify twice more, and check the order and names of the layers."""
    for _ in range(2):
        run_dialog(REDUCE_AND_CLASSIFY_ID, inputs)
    layer_names = [layer.name() for layer in project.layerTreeRoot().checkedLayers()]
    check_condition(
        layer_names[:2] == ["Sample training", "Classified map"],
        "the newest map is below its training layer",
    )
    check_condition(len(get_layers_by_name()) == project.count(), "layer names are unique")


def run_scenario() -> None:
    """Run every step, and exit QGIS."""
    iface.mainWindow().setGeometry(*WINDOW_GEOMETRY)
    install_plugin()
    inputs = load_sample()
    classify_sample(inputs)
    save_to_geopackage(inputs)
    run_example_model(inputs)
    run_batch(inputs)
    open_product()
    reload_plugin()
    repeat_classification(inputs)
    os._exit(0)


schedule_scenario(run_scenario)
