"""Training labels in an ordinary polygon layer. Each edit is saved at once, and can be undone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..algorithms.layers import (
    crs_to_wkt,
    get_renderer_categories,
    to_geojson_geometry,
    to_python_value,
)
from ..algorithms.translation import tr
from ..core.model.legend import check_class_count, normalise_class_name, sanitise_text
from ..core.parameters.inputs import VectorFeatures
from ..core.preview.session import FeatureLoader
from ..core.runtime.errors import BandfoldError
from .editing import create_read_only_error, edit_and_commit
from .label_classes import (
    apply_class_style,
    create_class_value,
    read_classes,
    select_unused_colour,
    to_class_key,
)
from .paths import get_layer_path, is_temporary_layer
from .state import LabelClass, LabelLayerStatus

DEFAULT_CLASS_FIELD = "class"
_PANEL_LAYER_PROPERTY = "bandfold/labels"  # stored in projects: the panel created this layer
_GEOMETRY_TOLERANCE_FRACTION = 0.05  # of a geometry's width
_LAYER_SIGNAL_NAMES = (
    "layerModified",
    "afterCommitChanges",
    "afterRollBack",
    "dataChanged",
    "subsetStringChanged",
    "rendererChanged",
    "styleChanged",
    "crsChanged",
    "updatedFields",
)


def open_label_file(path: Path) -> QgsVectorLayer:
    """Add the label file `path` to the project as its top layer, and return that."""
    layer = QgsVectorLayer(str(path), path.stem, "ogr")
    if not layer.isValid():
        raise BandfoldError(tr("{} cannot be opened; check the file.").format(path))
    layer.setCustomProperty(_PANEL_LAYER_PROPERTY, True)
    QgsProject.instance().addMapLayer(layer, addToLegend=False)
    QgsProject.instance().layerTreeRoot().insertLayer(0, layer)
    return layer


def create_label_file(path: Path, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """Write an empty GeoPackage for labels to `path`, add it to the project, and return it."""
    uri = f"MultiPolygon?field={DEFAULT_CLASS_FIELD}:string(0)"
    template = QgsVectorLayer(uri, "labels", "memory")
    template.setCrs(crs)
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    error_code, cause, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
        template, str(path), QgsProject.instance().transformContext(), options
    )
    if error_code != QgsVectorFileWriter.WriterError.NoError:
        message = tr("{} cannot be written; save the project in another directory. {}")
        raise BandfoldError(message.format(path, cause))
    layer = open_label_file(path)
    layer.setCrs(crs)  # a GeoPackage cannot record that it has no CRS
    return layer


def create_geometry_loader(layer: QgsVectorLayer) -> FeatureLoader:
    """Return a function, safe on any thread, that returns the current geometries of `layer`."""
    features = list(layer.getFeatures())
    crs = crs_to_wkt(layer.crs())

    def load_geometries() -> VectorFeatures:
        geometries = [to_geojson_geometry(feature) for feature in features]
        return VectorFeatures(geometries=geometries, crs=crs)

    return load_geometries


def _to_vector_features(
    features: Sequence[QgsFeature], class_field: str, crs: str, classes: Sequence[LabelClass]
) -> VectorFeatures:
    return VectorFeatures(
        geometries=[to_geojson_geometry(feature) for feature in features],
        class_values=[to_python_value(feature[class_field]) for feature in features],
        crs=crs,
        class_colours=[(label_class.value, label_class.colour) for label_class in classes],
    )


def is_same_geometry(first: QgsGeometry, second: QgsGeometry) -> bool:
    """Return whether `first` equals `second`, apart from a file format's rounding."""
    tolerance = _GEOMETRY_TOLERANCE_FRACTION * second.boundingBox().width()
    return first.boundingBoxIntersects(second) and 0 <= first.hausdorffDistance(second) <= tolerance


class LabelLayer(QObject):
    """A polygon `layer` with its `class_field`. It also tracks edits made elsewhere in QGIS."""

    changed = pyqtSignal()

    def __init__(self, layer: QgsVectorLayer, class_field: str) -> None:
        super().__init__()
        self.layer = layer
        self.class_field = class_field
        self.features: list[QgsFeature] = []
        self.classes: list[LabelClass] = []
        self._error_message = ""
        self._undo_stack: list[Callable[[], None]] = []
        self._reload_timer = QTimer(self, singleShot=True, timeout=self._reload_features)
        for signal_name in _LAYER_SIGNAL_NAMES:
            getattr(layer, signal_name).connect(self._schedule_reload)
        self._reload_features()

    def close(self) -> None:
        """Disconnect from the layer."""
        self._reload_timer.stop()
        for signal_name in _LAYER_SIGNAL_NAMES:
            getattr(self.layer, signal_name).disconnect(self._schedule_reload)

    def _schedule_reload(self, *_: object) -> None:
        self._reload_timer.start(0)  # coalesces the many signals of one edit

    def _reload_features(self) -> None:
        self._reload_timer.stop()
        try:
            if self.class_field not in self.layer.fields().names():
                raise BandfoldError(tr("Select the field that holds the classes."))
            self.features = list(self.layer.getFeatures())
            self._error_message = ""
            values = [self.get_class_value(feature) for feature in self.features]
            self.classes = read_classes(self.layer, self.class_field, values, self.classes)
        except BandfoldError as error:
            self.features = []
            self.classes = []
            self._error_message = str(error)
        self.changed.emit()

    def get_status(self) -> LabelLayerStatus:
        """Return the layer's part of the panel's state."""
        return LabelLayerStatus(
            classes=tuple(self.classes),
            error_message=self._error_message,
            has_unsaved_edits=self.layer.isModified(),
            is_temporary=is_temporary_layer(self.layer),
            can_undo=bool(self._undo_stack),
        )

    def create_loader(self) -> FeatureLoader:
        """Return a function, safe on any thread, that returns the labels as they are now."""
        crs = crs_to_wkt(self.layer.crs())
        return partial(_to_vector_features, self.features, self.class_field, crs, self.classes)

    def get_class_value(self, feature: QgsFeature) -> Any:
        """Return the value of `feature` in the class field."""
        return to_python_value(feature[self.class_field])

    def get_class_key(self, feature: QgsFeature) -> str:
        """Return the `to_class_key` of the class of `feature`."""
        return to_class_key(self.get_class_value(feature))

    def find_class_by_value(self, value: Any) -> LabelClass | None:
        """Return the class that has `value` in the class field, or None."""
        for label_class in self.classes:
            if to_class_key(label_class.value) == to_class_key(value):
                return label_class
        return None

    def _find_class_by_name(self, name: str) -> LabelClass | None:
        for label_class in self.classes:
            if normalise_class_name(label_class.name) == normalise_class_name(name):
                return label_class
        return None

    def find_intersecting_features(self, geometry: QgsGeometry) -> list[QgsFeature]:
        """Return the features that intersect `geometry` (in the layer's CRS), smallest first."""
        bounds = geometry.boundingBox()
        features = [
            feature
            for feature in self.features
            if feature.geometry().boundingBoxIntersects(bounds)
            and feature.geometry().intersects(geometry)
        ]
        return sorted(features, key=lambda feature: feature.geometry().area())

    def _find_class_features(self, label_class: LabelClass) -> list[QgsFeature]:
        key = to_class_key(label_class.value)
        return [feature for feature in self.features if self.get_class_key(feature) == key]

    def get_or_create_class(self, name: str) -> LabelClass:
        """Return the class called `name`, after adding it if there is none."""
        if self._error_message:
            raise BandfoldError(self._error_message)
        field = self.layer.fields().field(self.class_field)
        value = create_class_value(sanitise_text(name), field, self.classes)
        existing_class = self._find_class_by_name(name) or self.find_class_by_value(value)
        if existing_class is not None:
            return existing_class
        check_class_count(len(self.classes) + 1)
        colour = select_unused_colour(self.classes, name)
        new_class = LabelClass(value=value, name=sanitise_text(name), colour=colour)
        self._set_classes([*self.classes, new_class])
        return new_class

    def _set_classes(self, classes: Sequence[LabelClass]) -> None:
        """Store `classes` in the style, and in a .qml file if the panel created the layer."""
        self.classes = list(classes)
        apply_class_style(self.layer, self.class_field, classes)
        path = get_layer_path(self.layer)
        if self.layer.customProperty(_PANEL_LAYER_PROPERTY) and path is not None:
            self.layer.saveNamedStyle(str(path.with_suffix(".qml")))
        QgsProject.instance().setDirty(True)
        self._reload_features()

    def update_class(self, old_class: LabelClass, new_class: LabelClass) -> None:
        """Give `old_class` the name and colour of `new_class`."""
        field = self.layer.fields().field(self.class_field)
        if new_class.name != old_class.name and not field.isNumeric():
            value = create_class_value(new_class.name, field, self.classes)
            new_class = replace(new_class, value=value)
        conflict = self._find_class_by_name(new_class.name)
        if conflict is None:
            conflict = self.find_class_by_value(new_class.value)
        if conflict is not None and to_class_key(conflict.value) != to_class_key(old_class.value):
            raise BandfoldError(tr("There is already a class {}.").format(conflict.name))
        self._replace_class(old_class, new_class)
        self._undo_stack.append(partial(self._replace_class, new_class, old_class))

    def _replace_class(self, old_class: LabelClass, new_class: LabelClass) -> None:
        if new_class.value != old_class.value:
            self._write_class_value(self._find_class_features(old_class), new_class.value)
        old_key = to_class_key(old_class.value)
        self._set_classes(
            [new_class if to_class_key(entry.value) == old_key else entry for entry in self.classes]
        )

    def _write_class_value(self, features: Sequence[QgsFeature], value: Any) -> None:
        if not features:
            return
        field_index = self.layer.fields().indexOf(self.class_field)
        with edit_and_commit(self.layer):
            for feature in features:
                if not self.layer.changeAttributeValue(feature.id(), field_index, value):
                    raise create_read_only_error(self.layer)

    def remove_class(self, label_class: LabelClass) -> None:
        """Remove `label_class` and all its labels."""
        old_classes = self.classes
        features = self._find_class_features(label_class)
        if features:
            self._edit_features(removed=features)
        key = to_class_key(label_class.value)
        self._set_classes([entry for entry in old_classes if to_class_key(entry.value) != key])
        self._undo_stack.append(partial(self._restore_classes, old_classes, features))

    def _restore_classes(
        self, old_classes: Sequence[LabelClass], features: Sequence[QgsFeature]
    ) -> None:
        if features:
            self._edit_features(added=features)
        old_keys = {to_class_key(entry.value) for entry in old_classes}
        new_classes = [entry for entry in self.classes if to_class_key(entry.value) not in old_keys]
        self._set_classes([*old_classes, *new_classes])

    def add_label(
        self,
        geometry: QgsGeometry,
        label_class: LabelClass,
        replaced_features: Sequence[QgsFeature] = (),
    ) -> None:
        """Add `geometry` (in the layer's CRS) as `label_class`, and remove `replaced_features`."""
        attributes = {self.layer.fields().indexOf(self.class_field): label_class.value}
        features = [
            QgsVectorLayerUtils.createFeature(self.layer, part, attributes)
            for part in geometry.coerceToType(self.layer.wkbType())
        ]
        self._edit_features(removed=replaced_features, added=features)
        self._undo_stack.append(
            partial(self._edit_features, removed=features, added=replaced_features)
        )

    def remove_label(self, feature: QgsFeature) -> None:
        """Remove `feature` from the layer."""
        self._edit_features(removed=[feature])
        self._undo_stack.append(partial(self._edit_features, added=[feature]))

    @property
    def undo_depth(self) -> int:
        """The number of edits that can be undone."""
        return len(self._undo_stack)

    def undo_edit(self) -> None:
        """Undo the last edit that was made through this object."""
        if self._undo_stack:
            self._undo_stack[-1]()  # if this raises, the edit stays on the stack
            self._undo_stack.pop()

    def _edit_features(
        self, *, removed: Sequence[QgsFeature] = (), added: Sequence[QgsFeature] = ()
    ) -> None:
        if self._reload_timer.isActive():
            self._reload_features()
        removed_ids = self._find_feature_ids(removed)
        new_features = [self._copy_without_primary_key(feature) for feature in added]
        with edit_and_commit(self.layer):
            if removed_ids and not self.layer.deleteFeatures(removed_ids):
                raise create_read_only_error(self.layer)
            if new_features and not self.layer.addFeatures(new_features):
                raise create_read_only_error(self.layer)
        self._reload_features()
        categories = get_renderer_categories(self.layer, self.class_field)
        styled_keys = {to_class_key(value) for value, _, _ in categories}
        if any(to_class_key(entry.value) not in styled_keys for entry in self.classes):
            apply_class_style(self.layer, self.class_field, self.classes)

    def _copy_without_primary_key(self, feature: QgsFeature) -> QgsFeature:
        """Clear numeric keys, since the key of a restored feature may have been reused."""
        copy = QgsFeature(feature)
        for field_index in self.layer.primaryKeyAttributes():
            if self.layer.fields().at(field_index).isNumeric():
                copy.setAttribute(field_index, None)
        return copy

    def _find_feature_ids(self, features: Sequence[QgsFeature]) -> list[int]:
        """Return the current ids of `features`.

        Some formats renumber their features on saving, so a feature from before the last reload is
        matched by its geometry and class.
        """
        current_identities = {id(feature) for feature in self.features}
        feature_ids = []
        for feature in features:
            if id(feature) in current_identities:
                feature_ids.append(feature.id())
                continue
            key = self.get_class_key(feature)
            for candidate in reversed(self.features):
                if (
                    candidate.id() not in feature_ids
                    and is_same_geometry(candidate.geometry(), feature.geometry())
                    and self.get_class_key(candidate) == key
                ):
                    feature_ids.append(candidate.id())
                    break
        return feature_ids
