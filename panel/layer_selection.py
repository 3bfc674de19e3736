"""The selected scene, training layer and class field, kept in step with the project's entries."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..algorithms.layer_tree import get_output_name
from ..algorithms.layers import create_raster_source
from ..core.parameters.inputs import RasterSource, resolve_class_field
from ..core.runtime.errors import BandfoldError
from .label_layer import LabelLayer, create_label_file, open_label_file
from .paths import find_layer_by_path, find_unused_paths
from .project_entries import (
    LayerRole,
    get_layer_id,
    read_class_field,
    read_project_layer,
    write_class_field,
    write_project_layer,
)
from .state import LayerInputs

_SCENE_SIGNAL_NAMES = ("crsChanged", "dataSourceChanged", "repaintRequested")
_MAX_BASEMAP_BAND_COUNT = 4  # an RGB or RGBA raster is not selected automatically


def _is_usable_scene(layer: QgsRasterLayer) -> bool:
    return layer.isValid() and layer.providerType() == "gdal" and layer.bandCount() > 1


def _is_likely_scene(layer: QgsRasterLayer) -> bool:
    return layer.bandCount() > _MAX_BASEMAP_BAND_COUNT and get_output_name(layer) != "features"


class LayerSelection(QObject):
    """The current `scene` and `label_layer`. The project's entries are the source of truth."""

    scene_changed = pyqtSignal()
    label_layer_changed = pyqtSignal()  # to another layer or class field
    synchronised = pyqtSignal(object)  # LayerInputs

    def __init__(self) -> None:
        super().__init__()
        self.scene: QgsRasterLayer = None
        self.label_layer: LabelLayer | None = None
        self._scene_source: RasterSource | None = None
        self._is_scene_deselected = False  # by the user, so none is selected automatically
        self._synchronise_timer = QTimer(self, singleShot=True, timeout=self.synchronise)
        project = QgsProject.instance()
        self._project_signals = (project.layersAdded, project.layersRemoved, project.readProject)
        for signal in self._project_signals:
            signal.connect(self._schedule_synchronise)
        project.layersWillBeRemoved["QStringList"].connect(self._release_layers)

    def close(self) -> None:
        """Disconnect from the project and its layers."""
        self._synchronise_timer.stop()
        for signal in self._project_signals:
            signal.disconnect(self._schedule_synchronise)
        QgsProject.instance().layersWillBeRemoved["QStringList"].disconnect(self._release_layers)
        self._set_label_layer(layer=None)
        self._set_scene(scene=None)

    def _schedule_synchronise(self, *_: object) -> None:
        self._synchronise_timer.start(0)  # deferred, since a project may still be loading

    def _release_layers(self, layer_ids: list[str]) -> None:
        if self.label_layer is not None and self.label_layer.layer.id() in layer_ids:
            self._set_label_layer(layer=None)
        if self.scene is not None and self.scene.id() in layer_ids:
            self._set_scene(scene=None)

    def select_layer(self, role: LayerRole, layer: QgsMapLayer | None) -> None:
        """Use `layer` for `role`, and store that in the project."""
        write_project_layer(role, layer)
        if role is LayerRole.LABELS:
            write_class_field("")
        if role is LayerRole.SCENE:
            self._is_scene_deselected = layer is None
            if layer is not self.scene:
                write_project_layer(LayerRole.CLASS_MAP, layer=None)
                self._set_scene(layer)
        self.synchronise()

    def select_class_field(self, field_name: str) -> None:
        """Use `field_name` as the class field, and store that in the project."""
        write_class_field(field_name)
        self.synchronise()

    def synchronise(self) -> None:
        """Update `scene` and `label_layer` from the project's entries, and emit `synchronised`."""
        layers = QgsProject.instance().mapLayers().values()
        rasters = [layer for layer in layers if isinstance(layer, QgsRasterLayer)]
        scene = self._resolve_scene([raster for raster in rasters if _is_usable_scene(raster)])
        unusable_raster_ids = [raster.id() for raster in rasters if not _is_usable_scene(raster)]

        training_layer = read_project_layer(LayerRole.LABELS)
        field_names = [] if training_layer is None else training_layer.fields().names()
        class_field = read_class_field()
        with suppress(BandfoldError):  # the panel then asks the user for the field
            class_field = resolve_class_field(field_names, class_field)
        is_field_ambiguous = class_field not in field_names or len(set(field_names) - {"fid"}) > 1

        if not self._is_current_label_layer(training_layer, class_field):
            self._set_label_layer(training_layer, class_field)
        if scene is not self.scene:
            self._set_scene(scene)
        inputs = LayerInputs(
            scene_id=get_layer_id(scene),
            labels_id=get_layer_id(training_layer),
            candidate_area_id=get_layer_id(read_project_layer(LayerRole.CANDIDATE_AREA)),
            validation_points_id=get_layer_id(read_project_layer(LayerRole.VALIDATION_POINTS)),
            unusable_raster_ids=tuple(unusable_raster_ids),
            class_field=class_field,
            is_class_field_visible=training_layer is not None and is_field_ambiguous,
        )
        self.synchronised.emit(inputs)

    def _resolve_scene(self, usable_rasters: Sequence[QgsRasterLayer]) -> QgsRasterLayer | None:
        """Return the stored scene, or else the current one, or else the only likely one."""
        stored_scene = read_project_layer(LayerRole.SCENE)
        if any(raster is stored_scene for raster in usable_rasters):
            return stored_scene
        if self.scene is not None or self._is_scene_deselected:
            return self.scene
        likely_scenes = [raster for raster in usable_rasters if _is_likely_scene(raster)]
        return likely_scenes[0] if len(likely_scenes) == 1 else None

    def _is_current_label_layer(self, layer: QgsVectorLayer | None, class_field: str) -> bool:
        if self.label_layer is None:
            return layer is None and not class_field
        return layer is self.label_layer.layer and class_field == self.label_layer.class_field

    def _set_scene(self, scene: QgsRasterLayer | None) -> None:
        for signal_name in _SCENE_SIGNAL_NAMES:
            if self.scene is not None:
                getattr(self.scene, signal_name).disconnect(self._check_scene_source)
            if scene is not None:
                getattr(scene, signal_name).connect(self._check_scene_source)
        self._scene_source = None if scene is None else create_raster_source(scene)
        self.scene = scene
        self.scene_changed.emit()

    def _check_scene_source(self, *_: object) -> None:
        """Reopen the scene if its file, CRS or NoData values were changed in its properties."""
        if not _is_usable_scene(self.scene):
            self._set_scene(scene=None)
        elif create_raster_source(self.scene) != self._scene_source:
            self._set_scene(self.scene)

    def _set_label_layer(self, layer: QgsVectorLayer | None, class_field: str = "") -> None:
        if self.label_layer is not None:
            self.label_layer.close()
        self.label_layer = None if layer is None else LabelLayer(layer, class_field)
        self.label_layer_changed.emit()

    def get_or_create_label_layer(self) -> LabelLayer:
        """Return the training layer, after creating a GeoPackage for it if there is none."""
        write_project_layer(LayerRole.SCENE, self.scene)
        if self.label_layer is None:
            (path,) = find_unused_paths(self.scene, "labels.gpkg")
            self.select_layer(LayerRole.LABELS, create_label_file(path, self.scene.crs()))
            QgsSettings().setValue(self._get_settings_key(), str(path))
        return cast(LabelLayer, self.label_layer)

    def _get_settings_key(self) -> str:
        digest = hashlib.sha256(self.scene.source().encode()).hexdigest()
        return f"bandfold/labels/{digest[:16]}"

    def find_previous_labels(self) -> Path | None:
        """Return the label file last created for the scene, unless a training layer is selected.

        Its path is in the user's settings, so it survives a project that was never saved.
        """
        if self.label_layer is not None or self.scene is None:
            return None
        path = Path(QgsSettings().value(self._get_settings_key(), ""))
        return path if path.is_file() else None

    def resume_previous_labels(self) -> None:
        """Select the file from `find_previous_labels` as the training layer."""
        path = self.find_previous_labels()
        if path is None:
            return
        layer = find_layer_by_path(path)
        if layer is None:
            layer = open_label_file(path)
        self.select_layer(LayerRole.LABELS, layer)
