"""The algorithms behind the panel's buttons: load the sample, classify, sample points, assess."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from qgis.core import QgsPalettedRasterRenderer, QgsProject, QgsRasterLayer, QgsVectorLayer

from ..algorithms.layer_tree import get_output_name
from ..algorithms.translation import tr
from ..core.parameters.inputs import LABEL_FIELD
from ..core.parameters.outputs import OUTPUTS
from ..core.runtime.errors import BandfoldError
from ..core.tasks.validation.parameters import SamplePointsParameters
from .algorithm_runner import AlgorithmRunner, ProcessingValues, create_layer_output
from .demo_reference import add_reference_layer
from .layer_selection import LayerSelection
from .layer_visibility import hide_class_maps, show_layers
from .paths import find_layer_by_path, find_unused_paths, get_profile_directory
from .project_entries import LayerRole, read_project_layer, write_project_layer
from .state import RunSummary

_MIN_POINTS_PER_CLASS = 2


class ResultController:
    """The panel's algorithm runs, and the `summary` of the last one."""

    def __init__(self, runner: AlgorithmRunner, selection: LayerSelection) -> None:
        self._runner = runner
        self._selection = selection
        self.summary = RunSummary()

    def clear_summary(self) -> None:
        """Discard the last run's headline, report and warnings."""
        self.summary = RunSummary()

    def clear_headline(self) -> None:
        """Discard the last run's headline only."""
        self.summary = replace(self.summary, headline="")

    def load_sample(self, on_success: Callable[[], None]) -> None:
        """Load and select the sample scene, from a permanent file that a saved project can find."""
        path = get_profile_directory() / "indian_pines.tif"

        def select_sample(*_: object) -> None:
            self._selection.select_layer(LayerRole.SCENE, find_layer_by_path(path))
            self._selection.select_layer(LayerRole.CANDIDATE_AREA, add_reference_layer())
            on_success()

        if path.is_file():
            layer = QgsRasterLayer(str(path), tr(OUTPUTS["scene"].label))
            if layer.isValid():
                if find_layer_by_path(path) is None:
                    QgsProject.instance().addMapLayer(layer)
                select_sample()
                return
        parameters = {"SCENE": create_layer_output(path)}
        self._runner.start(tr("Loading the sample"), "loadsample", parameters, select_sample)

    def _get_training_parameters(self) -> ProcessingValues:
        label_layer = self._selection.label_layer
        if label_layer is None:
            return {}
        return {"TRAINING": label_layer.layer.id(), "CLASS_FIELD": label_layer.class_field}

    def classify_scene(self, on_success: Callable[[], None]) -> None:
        """Run Reduce and classify with its defaults, writing to new files."""
        scene = self._selection.scene
        map_path, confidence_path, report_path = find_unused_paths(
            scene, "map.tif", "confidence.tif", "report.html"
        )

        def show_map(results: ProcessingValues, warnings: list[str]) -> None:
            hide_class_maps()
            class_map = find_layer_by_path(results["CLASSES"])
            show_layers([class_map.id()])
            write_project_layer(LayerRole.CLASS_MAP, class_map)
            template = tr("Estimated from the labels, its overall accuracy is {accuracy}.")
            sentences = [
                tr("The map is finished."),
                _describe_accuracy(results, template),
                tr("Validate measures it independently."),
            ]
            self._set_summary(" ".join(sentences), results, warnings)
            on_success()

        write_project_layer(LayerRole.SCENE, scene)
        parameters = {
            "INPUT": scene.id(),
            **self._get_training_parameters(),
            "CLASSES": create_layer_output(map_path),
            "CONFIDENCE": create_layer_output(confidence_path),
            "REPORT": str(report_path),
        }
        self._runner.start(tr("Classifying the scene"), "reduceandclassify", parameters, show_map)

    def sample_validation_points(self, point_count: int, on_success: Callable[[], None]) -> None:
        """Sample `point_count` stratified random points of the map, outside the training labels."""
        class_map = _find_class_map()
        (path,) = find_unused_paths(class_map, "points.gpkg")
        renderer = class_map.renderer()
        class_count = 1
        if isinstance(renderer, QgsPalettedRasterRenderer):
            class_count = max(len(renderer.classes()), 1)
        # The per-class minimums should take no more than half of the sample.
        min_per_class = max(point_count // (2 * class_count), _MIN_POINTS_PER_CLASS)

        def select_points(results: ProcessingValues, _warnings: list[str]) -> None:
            layer = find_layer_by_path(results["POINTS"])
            self._selection.select_layer(LayerRole.VALIDATION_POINTS, layer)
            on_success()

        parameters = {
            "INPUT": class_map.id(),
            "COUNT": point_count,
            "MINIMUM": min(min_per_class, SamplePointsParameters().minimum),
            "POINTS": create_layer_output(path),
            **self._get_training_parameters(),
        }
        self._runner.start(tr("Sampling the points"), "samplepoints", parameters, select_points)

    def assess_accuracy(self, reference_points: QgsVectorLayer) -> None:
        """Assess the map at `reference_points`. The map itself records its training pixels."""
        class_map = _find_class_map()
        map_name = class_map.name()
        (report_path,) = find_unused_paths(class_map, "assessment.html")

        def show_accuracy(results: ProcessingValues, warnings: list[str]) -> None:
            template = tr("Measured at the points, the overall accuracy of “{name}” is {accuracy}.")
            self._set_summary(_describe_accuracy(results, template, map_name), results, warnings)

        parameters = {
            "INPUT": class_map.id(),
            "REFERENCE": reference_points.id(),
            "CLASS_FIELD": LABEL_FIELD,
            "REPORT": str(report_path),
        }
        self._runner.start(tr("Assessing the map"), "assessaccuracy", parameters, show_accuracy)

    def _set_summary(self, headline: str, results: ProcessingValues, warnings: list[str]) -> None:
        self.summary = RunSummary(
            headline=headline, report_path=results["REPORT"], warnings=tuple(warnings)
        )


def _describe_accuracy(results: ProcessingValues, template: str, map_name: str = "") -> str:
    """Fill `template` with `map_name`, and the accuracy and its interval from `results`."""
    values = [results.get(key) for key in ("ACCURACY", "ACCURACY_LOW", "ACCURACY_HIGH")]
    if not all(isinstance(value, float) and value >= 0 for value in values):
        return tr("No accuracy can be stated; the report says why.")
    accuracy = tr("{:.0%} ({:.0%} to {:.0%})").format(*values)
    return template.format(accuracy=accuracy, name=map_name)


def _find_class_map() -> QgsRasterLayer:
    """Return the panel's last map, or else the topmost one from any of Bandfold's algorithms."""
    class_map = read_project_layer(LayerRole.CLASS_MAP)
    if class_map is not None:
        return class_map
    for layer in QgsProject.instance().layerTreeRoot().layerOrder():
        if get_output_name(layer) == "classes":
            return layer
    raise BandfoldError(tr("There is no map yet; make one first, on the Map tab."))
