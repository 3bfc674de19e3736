"""Sessions that lead the user from point to point: active learning, and a validation sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from qgis.core import QgsGeometry, QgsVectorLayer

from ..algorithms.layers import to_python_value
from ..algorithms.translation import tr
from ..core.model.legend import encode_class_values, normalise_class_name, sanitise_text
from ..core.parameters.inputs import LABEL_FIELD
from ..core.preview.events import QueryPointSelected
from ..core.runtime.errors import BandfoldError
from .digitiser import Digitiser
from .editing import create_read_only_error, edit_and_commit
from .label_classes import select_unused_colour, to_class_key
from .label_layer import create_geometry_loader
from .layer_selection import LayerSelection
from .layer_visibility import hide_class_maps, show_layers
from .preview_controller import PreviewController
from .project_entries import LayerRole, read_project_layer
from .state import LabelClass, QueryStatus, ValidationStatus
from .transforms import ReferencedGeometry

if TYPE_CHECKING:
    from ..core.preview.classifier import QueryPoint
    from ..core.preview.geometry import Pixel

# Shows the user the point to be labelled; None means that there is none.
TargetHandler = Callable[[ReferencedGeometry | None], None]


class AnnotationSession(Protocol):
    """A sequence of points, each of which the user labels with a class's key or button."""

    def get_classes(self) -> Sequence[LabelClass]:
        """Return the classes that a point can be labelled as."""

    def get_or_create_class(self, name: str) -> LabelClass:
        """Return the class called `name`, after adding it if there is none."""

    def show_next_point(self) -> None:
        """Make the next point the target."""

    def label_point(self, label_class: LabelClass) -> None:
        """Label the target as `label_class`, and show the next point."""

    def skip_point(self) -> None:
        """Show the next point, without labelling the target."""

    def undo_label(self) -> None:
        """Undo the last label, and make its point the target again."""

    def stop(self) -> None:
        """Clear the target, and restore what the session changed in the project."""


class ActiveLearningSession:
    """An `AnnotationSession` whose labels train the classifier that selects the next pixel."""

    def __init__(
        self,
        selection: LayerSelection,
        preview: PreviewController,
        digitiser: Digitiser,
        show_target: TargetHandler,
    ) -> None:
        self._selection = selection
        self._preview = preview
        self._digitiser = digitiser
        self._show_target = show_target
        self._query_point: QueryPoint | None = None
        self._skipped_pixels: list[Pixel] = []
        self._labelled_points: dict[int, QueryPoint] = {}  # by the undo depth after their label
        self._request_id = 0  # incrementing it discards any pending response
        self._is_exhausted = False

    def get_status(self) -> QueryStatus:
        """Return the session's part of the panel's state."""
        if self._query_point is None:
            return QueryStatus(is_exhausted=self._is_exhausted)
        indices_by_key = {
            to_class_key(label_class.value): index
            for index, label_class in enumerate(self.get_classes())
        }
        probabilities = {}
        for class_value, probability in self._query_point.class_probabilities.items():
            key = to_class_key(class_value)
            if key in indices_by_key:
                probabilities[indices_by_key[key]] = probability
        return QueryStatus(
            has_point=True,
            reason=self._query_point.reason,
            class_probabilities=tuple(probabilities.items()),
        )

    def clear_skipped_pixels(self) -> None:
        """Allow the skipped pixels to be suggested again."""
        self._skipped_pixels.clear()

    def clear_undo_history(self) -> None:
        """Forget which edits of the training layer labelled a query point."""
        self._labelled_points.clear()

    def get_classes(self) -> Sequence[LabelClass]:
        label_layer = self._selection.label_layer
        return [] if label_layer is None else label_layer.classes

    def get_or_create_class(self, name: str) -> LabelClass:
        return self._selection.get_or_create_label_layer().get_or_create_class(name)

    def show_next_point(self) -> None:
        """Request a query point, which arrives in `handle_query_point`."""
        self._request_id += 1
        self._set_query_point(None)
        if self._preview.session is None:
            return
        area_layer = read_project_layer(LayerRole.CANDIDATE_AREA)
        load_area = None if area_layer is None else create_geometry_loader(area_layer)
        self._preview.session.request_query_point(self._request_id, self._skipped_pixels, load_area)

    def handle_query_point(self, event: QueryPointSelected) -> None:
        """Show the query point of `event`, unless its request has been superseded."""
        if event.request_id == self._request_id:
            self._set_query_point(event.query_point)
            self._is_exhausted = event.query_point is None

    def _set_query_point(self, query_point: QueryPoint | None) -> None:
        self._query_point = query_point
        self._is_exhausted = False
        if query_point is None:
            self._show_target(None)
        else:
            self._show_target(self._preview.create_pixel_outline(query_point.pixel))

    def label_point(self, label_class: LabelClass) -> None:
        query_point = self._query_point
        if query_point is not None:
            label_layer = self._digitiser.label_pixel(query_point.pixel, label_class)
            self._labelled_points[label_layer.undo_depth] = query_point
            self.show_next_point()

    def skip_point(self) -> None:
        if self._query_point is not None:
            self._skipped_pixels.append(self._query_point.pixel)
            self.show_next_point()

    def undo_label(self) -> None:
        label_layer = self._selection.label_layer
        if label_layer is None:
            return
        undo_depth = label_layer.undo_depth
        label_layer.undo_edit()
        query_point = self._labelled_points.pop(undo_depth, None)
        if query_point is not None:
            self._request_id += 1
            self._set_query_point(query_point)

    def stop(self) -> None:
        self._request_id += 1
        self.clear_undo_history()
        self._set_query_point(None)


class ValidationSession:
    """An `AnnotationSession` that writes to the point `layer`, and never trains the classifier."""

    def __init__(
        self,
        layer: QgsVectorLayer,
        training_classes: Sequence[LabelClass],
        show_target: TargetHandler,
    ) -> None:
        """Hide the class maps, which would bias the labels, until `stop` is called."""
        self.layer = layer
        self._show_target = show_target
        self._field_index = layer.fields().lookupField(LABEL_FIELD)
        if self._field_index < 0 or layer.fields().at(self._field_index).isNumeric():
            message = tr("{} has no text field 'class' for the reference labels; add one.")
            raise BandfoldError(message.format(layer.name()))
        features = [feature for feature in layer.getFeatures() if feature.hasGeometry()]
        self._geometries = {feature.id(): QgsGeometry(feature.geometry()) for feature in features}
        self._labels = {
            feature.id(): sanitise_text(to_python_value(feature[self._field_index]))
            for feature in features
        }
        self._pending_ids = [feature_id for feature_id, label in self._labels.items() if not label]
        self._labelled_ids: list[int] = []

        # The training classes keep their keys, and take the names that they have in the map.
        legend, class_indices = encode_class_values([entry.value for entry in training_classes])
        self._classes = [
            replace(label_class, value=legend.names[class_index])
            for label_class, class_index in zip(training_classes, class_indices, strict=True)
        ]
        for name in [*self._read_value_map_names(), *self._labels.values()]:
            if name:
                self.get_or_create_class(name)
        self._hidden_layer_ids = hide_class_maps(include_all_paletted=True)

    def _read_value_map_names(self) -> list[str]:
        """Return the class names that the field's drop-down list in QGIS offers."""
        value_map = self.layer.editorWidgetSetup(self._field_index).config().get("map") or []
        entries = value_map if isinstance(value_map, list) else [value_map]
        names = []
        for entry in entries:
            names += [name for name, value in entry.items() if name == value]
        return names

    def get_status(self) -> ValidationStatus:
        """Return the session's part of the panel's state."""
        return ValidationStatus(
            classes=tuple(self.get_classes()),
            point_count=len(self._geometries),
            remaining_count=len(self._pending_ids),
        )

    def get_classes(self) -> Sequence[LabelClass]:
        label_counts = Counter(map(normalise_class_name, self._labels.values()))
        return [
            replace(label_class, label_count=label_counts[normalise_class_name(label_class.value)])
            for label_class in self._classes
        ]

    def get_or_create_class(self, name: str) -> LabelClass:
        key = normalise_class_name(name)
        for entry in self._classes:
            if key in (normalise_class_name(entry.value), normalise_class_name(entry.name)):
                return entry
        name = sanitise_text(name)
        new_class = LabelClass(value=name, name=name, colour=select_unused_colour(self._classes))
        self._classes.append(new_class)
        return new_class

    def show_next_point(self) -> None:
        if self._pending_ids:
            geometry = self._geometries[self._pending_ids[0]]
            self._show_target(ReferencedGeometry(geometry=geometry, crs=self.layer.crs()))
        else:
            self._show_target(None)

    def _write_label(self, feature_id: int, label: str) -> None:
        with edit_and_commit(self.layer):
            if not self.layer.changeAttributeValue(feature_id, self._field_index, label or None):
                raise create_read_only_error(self.layer)
        self._labels[feature_id] = label

    def label_point(self, label_class: LabelClass) -> None:
        if self._pending_ids:
            self._write_label(self._pending_ids[0], label_class.value)
            self._labelled_ids.append(self._pending_ids.pop(0))
            self.show_next_point()

    def skip_point(self) -> None:
        self._pending_ids = self._pending_ids[1:] + self._pending_ids[:1]
        self.show_next_point()

    def undo_label(self) -> None:
        if self._labelled_ids:
            self._write_label(self._labelled_ids[-1], label="")
            self._pending_ids.insert(0, self._labelled_ids.pop())
            self.show_next_point()

    def stop(self) -> None:
        show_layers(self._hidden_layer_ids)
        self._show_target(None)
