"""The panel's controller, which owns its state and handles every click and key.

The target is the point that an annotation session currently asks the user to label.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from qgis.core import QgsGeometry, QgsPointXY, QgsProject
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QTimer, QUrl
from qgis.PyQt.QtGui import QColor, QDesktopServices
from qgis.PyQt.QtWidgets import QWidget

from ..algorithms.translation import tr
from ..core.model.legend import sanitise_text
from ..core.preview.events import SpectraComputed
from ..core.runtime.errors import BandfoldError
from .algorithm_runner import AlgorithmRunner
from .annotation import ActiveLearningSession, AnnotationSession, ValidationSession
from .class_menu import show_class_menu
from .demo_reference import describe_reference_class
from .digitiser import Digitiser
from .label_classes import to_class_key
from .layer_selection import LayerSelection
from .layer_visibility import hide_class_maps
from .map_tool import LabelMapTool
from .overlay import CanvasOverlay
from .preview_controller import PreviewController
from .project_entries import LayerRole, read_project_layer
from .result_controller import ResultController
from .shortcuts import CLASS_KEYS, ESCAPE_KEY, UNDO_KEY, Action, ShortcutFilter
from .state import (
    LabelClass,
    LabelLayerStatus,
    OverlayMode,
    PanelMode,
    PanelState,
    PanelTab,
    ValidationStatus,
    build_view_state,
)
from .transforms import ReferencedGeometry, ensure_visible, get_canvas_crs
from .view import PanelView

if TYPE_CHECKING:
    from ..core.preview.geometry import Pixel


class PanelController:
    """The panel on `canvas`. It computes a preview only while its dock is open.

    Handlers replace the user's fields of `state`. `refresh` then adds the status of each component,
    and renders the result.
    """

    def __init__(self, canvas: QgsMapCanvas, parent: QWidget | None = None) -> None:
        self.state = PanelState()
        self.view = PanelView(parent)
        self.overlay = CanvasOverlay(canvas)
        self.preview = PreviewController(canvas, self.overlay)
        self.selection = LayerSelection()
        self._canvas = canvas
        self._map_tool = LabelMapTool(canvas)
        self._runner = AlgorithmRunner()
        self._results = ResultController(self._runner, self.selection)
        self._digitiser = Digitiser(canvas, self.selection, self.preview)
        self._active_learning = ActiveLearningSession(
            self.selection, self.preview, self._digitiser, self.show_target
        )
        self._annotation: AnnotationSession | None = None  # the session in progress
        self._shortcut_filter = ShortcutFilter(self._find_shortcut_action)
        self._plotted_pixel: Pixel | None = None
        self._cursor_location: ReferencedGeometry | None = None
        self._connect_view()
        self._connect_components()
        self.selection.synchronise()

    def _create_slot(
        self, action: Callable[..., None], *, argument_count: int = 0
    ) -> Callable[..., None]:
        """Return a slot that calls `action`, shows any `BandfoldError`, and refreshes the panel.

        `action` receives the first `argument_count` arguments of the signal.
        """

        def run_action(*arguments: object) -> None:
            self.state = replace(self.state, error_message="")
            try:
                action(*arguments[:argument_count])
            except BandfoldError as error:
                self.state = replace(self.state, error_message=str(error))
            self.overlay.update()
            self.refresh()

        return run_action

    def _connect_view(self) -> None:
        view = self.view
        button_actions: dict[QWidget, Action] = {
            view.sample_button: partial(self._results.load_sample, self._zoom_to_scene),
            view.resume_button: self.selection.resume_previous_labels,
            view.suggest_button: self._suggest_or_skip,
            view.undo_button: self._undo_label,
            view.classify_button: self._classify_scene,
            view.validate_button: self._toggle_validation,
            view.assess_button: self._assess_accuracy,
            view.cancel_button: self._cancel_computation,
            view.restart_button: self._restart_preview,
            view.report_button: self._open_report,
        }
        for overlay_mode, button in view.overlay_buttons.items():
            button_actions[button] = partial(self._select_overlay_mode, overlay_mode)
        for button, action in button_actions.items():
            button.clicked.connect(self._create_slot(action))
        for signal, handler in (
            (view.class_buttons.class_clicked, self._select_class),
            (view.class_name_entered, self._add_class),
            (view.opacity_slider.valueChanged, self._set_opacity),
            (view.tabs.currentChanged, self._select_tab),
            (view.dock.openedStateChanged, self._set_open),
        ):
            signal.connect(self._create_slot(handler, argument_count=1))
        view.class_buttons.menu_requested.connect(self._show_class_menu)
        view.point_count_box.valueChanged.connect(self._set_validation_point_count)
        view.layer_selected.connect(self.selection.select_layer)
        view.class_field_selected.connect(self.selection.select_class_field)
        view.validation_points_box.activated.connect(self._create_slot(self._stop_annotation))
        view.candidate_area_box.activated.connect(self._create_slot(self._stop_annotation))
        view.dock.installEventFilter(self._shortcut_filter)

    def _connect_components(self) -> None:
        for signal, handler in (
            (self._map_tool.clicked, self._label_point),
            (self._map_tool.polygon_digitised, self._label_polygon),
            (self._map_tool.right_clicked, self._remove_label),
            (self._runner.finished, self._load_results),
        ):
            signal.connect(self._create_slot(handler, argument_count=1))
        self.selection.scene_changed.connect(self._create_slot(self._restart_preview))
        self.selection.label_layer_changed.connect(self._create_slot(self._connect_label_layer))
        self.selection.synchronised.connect(self.view.render_layer_inputs)
        self.selection.synchronised.connect(self.refresh)
        self.preview.query_point_selected.connect(self._active_learning.handle_query_point)
        self.preview.spectra_computed.connect(self._handle_spectra)
        self.preview.status_changed.connect(self.refresh)
        self._runner.progress_changed.connect(self.refresh)
        self._canvas.mapToolSet.connect(self.refresh)
        self._canvas.xyCoordinates.connect(self._handle_cursor_move)
        self._canvas.installEventFilter(self._shortcut_filter)
        QgsProject.instance().layersWillBeRemoved["QStringList"].connect(self._release_layers)

    def close(self) -> None:
        """Disconnect from QGIS, remove the canvas items, and wait for all threads to end."""
        self.view.dock.openedStateChanged.disconnect()
        self.selection.scene_changed.disconnect()
        self._set_open(is_open=False)
        self._canvas.mapToolSet.disconnect(self.refresh)
        self._canvas.xyCoordinates.disconnect(self._handle_cursor_move)
        QgsProject.instance().layersWillBeRemoved["QStringList"].disconnect(self._release_layers)
        self._canvas.removeEventFilter(self._shortcut_filter)
        self._runner.close()
        self.selection.close()
        self.preview.close()
        self._canvas.scene().removeItem(self.overlay)
        self._map_tool.deleteLater()

    # State

    def refresh(self, *_: object) -> None:
        """Update `state` from the components, and render it to the widgets and the canvas."""
        self.state = self._collect_state()
        view_state = build_view_state(self.state, tr)
        self.view.render(view_state)
        label_layer = self.selection.label_layer if view_state.has_label_markers else None
        self.overlay.set_appearance(
            view_state.overlay_mode, view_state.overlay_opacity, label_layer
        )
        if view_state.digitising_colour is not None:
            self._map_tool.fill_colour = QColor(view_state.digitising_colour)

    def _collect_state(self) -> PanelState:
        label_layer = self.selection.label_layer
        validation = ValidationStatus()
        if isinstance(self._annotation, ValidationSession):
            validation = self._annotation.get_status()
        reference_location = self.overlay.target or self._cursor_location
        return replace(
            self.state,
            mode=self._get_mode(),
            has_scene=self.selection.scene is not None,
            has_validation_points=read_project_layer(LayerRole.VALIDATION_POINTS) is not None,
            has_preview_tiles=self.overlay.has_tiles,
            previous_labels_path=str(self.selection.find_previous_labels() or ""),
            demo_reference_text=describe_reference_class(reference_location),
            labels=LabelLayerStatus() if label_layer is None else label_layer.get_status(),
            preview=self.preview.status,
            query=self._active_learning.get_status(),
            validation=validation,
            run_progress=self._runner.progress,
            run_summary=self._results.summary,
        )

    def _get_mode(self) -> PanelMode:
        """Return the current mode. Within a handler, `state.mode` is that of the last refresh."""
        if isinstance(self._annotation, ValidationSession):
            return PanelMode.VALIDATING
        if self._annotation is not None:
            return PanelMode.ACTIVE_LEARNING
        if self._canvas.mapTool() is self._map_tool:
            return PanelMode.DIGITISING
        return PanelMode.IDLE

    def _get_class_source(self) -> AnnotationSession:
        """Return the session in progress, or else the one that edits the training layer."""
        return self._annotation or self._active_learning

    def _get_classes(self) -> Sequence[LabelClass]:
        return self._get_class_source().get_classes()

    def _set_opacity(self, percent: int) -> None:
        self.state = replace(self.state, opacity_percent=percent)

    def _set_validation_point_count(self, point_count: int) -> None:
        self.state = replace(self.state, validation_point_count=point_count)

    def _set_overlay_mode(self, overlay_mode: OverlayMode) -> None:
        self.state = replace(self.state, overlay_mode=overlay_mode)

    def _select_overlay_mode(self, overlay_mode: OverlayMode) -> None:
        self._set_overlay_mode(overlay_mode)
        self._focus_canvas()

    def _cycle_overlay_mode(self) -> None:
        modes = list(OverlayMode)
        self._set_overlay_mode(modes[(modes.index(self.state.overlay_mode) + 1) % len(modes)])

    def _select_tab(self, tab_index: int) -> None:
        self.state = replace(self.state, tab=PanelTab(tab_index))
        self._stop_annotation()
        self._results.clear_headline()

    # The canvas and the keyboard

    def _focus_canvas(self) -> None:
        self.view.class_name_edit.clearFocus()  # a floating dock is a window with its own focus
        self._canvas.setFocus()

    def _zoom_to_scene(self) -> None:
        # Deferred, since QGIS sets a new project's CRS from its first layer asynchronously.
        QTimer.singleShot(0, self._canvas.zoomToFullExtent)

    def _handle_cursor_move(self, point: QgsPointXY) -> None:
        if self.state.demo_reference_text and self.view.dock.isVisible():
            self._cursor_location = ReferencedGeometry.from_canvas_point(self._canvas, point)
            self.refresh()

    def _find_shortcut_action(self, key_name: str) -> Action | None:
        """Return the action for `key_name`, or None to leave the key to QGIS."""
        class_name_edit = self.view.class_name_edit
        if class_name_edit.hasFocus():
            return self._focus_canvas if key_name == ESCAPE_KEY else None
        if self._get_mode() is PanelMode.IDLE:
            return None
        actions: dict[str, Action] = {
            UNDO_KEY: self._undo_label,
            ESCAPE_KEY: self._stop_annotation,
            "N": self._suggest_or_skip,
            "M": self._cycle_overlay_mode,
            "+": class_name_edit.setFocus,
            "=": class_name_edit.setFocus,  # the + key without Shift
        }
        for class_index, class_key in enumerate(CLASS_KEYS[: len(self._get_classes())]):
            actions[class_key] = partial(self._select_class, class_index)
        return self._create_slot(actions[key_name]) if key_name in actions else None

    # The preview

    def _set_open(self, is_open: bool) -> None:
        self.overlay.setVisible(is_open)
        if not is_open:
            self._stop_preview()
            self._canvas.unsetMapTool(self._map_tool)
        elif self.preview.session is None:
            self._restart_preview()

    def _stop_preview(self) -> None:
        self._stop_annotation()
        self.preview.stop()
        self._plotted_pixel = None
        self.state = replace(self.state, spectra=None)

    def _restart_preview(self) -> None:
        self._stop_preview()
        self._results.clear_summary()
        if self.selection.scene is not None and not self.view.dock.isHidden():
            self._active_learning.clear_skipped_pixels()
            self.preview.start(self.selection.scene, self.selection.label_layer)
            self._request_spectra(pixel=None)

    def _connect_label_layer(self) -> None:
        self._active_learning.clear_undo_history()
        if self.selection.label_layer is not None:
            self.selection.label_layer.changed.connect(self._handle_labels_changed)
        self._handle_labels_changed()

    def _handle_labels_changed(self) -> None:
        class_index = self.state.current_class_index
        if class_index is not None and class_index >= len(self._active_learning.get_classes()):
            self.state = replace(self.state, current_class_index=None)
        self.preview.submit_labels(self.selection.label_layer)
        self._request_spectra(self._plotted_pixel)
        self.overlay.invalidate_markers()
        self.refresh()

    def _request_spectra(self, pixel: Pixel | None) -> None:
        spectra = self.state.spectra
        if pixel != self._plotted_pixel and spectra is not None:
            self.state = replace(self.state, spectra=replace(spectra, pixel_spectrum=[]))
        self._plotted_pixel = pixel
        if self.preview.session is not None:
            self.preview.session.request_spectra(pixel)

    def _handle_spectra(self, event: SpectraComputed) -> None:
        if event.pixel == self._plotted_pixel:
            self.state = replace(self.state, spectra=event.spectra)

    # Classes and digitising

    def _activate_map_tool(self) -> None:
        """Start digitising, and hide finished maps, which cover the scene and ignore new labels."""
        self.state = replace(self.state, tab=PanelTab.MAP)
        self._results.clear_summary()
        hidden_layer_ids = hide_class_maps()
        if hidden_layer_ids and self.state.overlay_mode is OverlayMode.HIDDEN:
            self._set_overlay_mode(OverlayMode.CLASSES)
        self._canvas.setMapTool(self._map_tool)
        self._focus_canvas()

    def _select_class(self, class_index: int) -> None:
        """Label the target with this class if there is a session, or else start digitising it."""
        self._focus_canvas()
        if self._annotation is not None:
            self._annotation.label_point(self._get_classes()[class_index])
        elif self.selection.scene is not None:
            self._activate_map_tool()
        if self._get_mode() is not PanelMode.VALIDATING:
            self.state = replace(self.state, current_class_index=class_index)

    def _add_class(self, text: str) -> None:
        name = sanitise_text(text)
        if not name:
            return
        label_class = self._get_class_source().get_or_create_class(name)
        self.view.class_name_edit.clear()
        class_keys = [to_class_key(entry.value) for entry in self._get_classes()]
        self._select_class(class_keys.index(to_class_key(label_class.value)))

    def _show_class_menu(self, class_index: int) -> None:
        label_layer = self.selection.label_layer
        if label_layer is not None and self._get_mode() is not PanelMode.VALIDATING:
            label_class = self._get_classes()[class_index]
            show_class_menu(self.view.dock, label_layer, label_class, self._create_slot)

    def _begin_label(self) -> LabelClass:
        """Switch to DIGITISING mode and return the current class, or raise `BandfoldError`."""
        if self._get_mode() is PanelMode.VALIDATING:
            raise BandfoldError(tr("Press Esc to stop validating, before you add labels."))
        class_index = self.state.current_class_index
        if class_index is None:
            raise BandfoldError(tr("Select a class first, or name a new one."))
        self.preview.check_scene_open()
        self._stop_annotation()
        self._activate_map_tool()
        return self._get_classes()[class_index]

    def _label_point(self, point: QgsPointXY) -> None:
        pixel = self._digitiser.label_point(point, self._begin_label())
        self._request_spectra(pixel)

    def _label_polygon(self, polygon: QgsGeometry) -> None:
        self._digitiser.label_polygon(polygon, self._begin_label())

    def _remove_label(self, point: QgsPointXY) -> None:
        if self._get_mode() is not PanelMode.VALIDATING:
            self._digitiser.remove_label_at(point)

    def _undo_label(self) -> None:
        self._get_class_source().undo_label()

    # Active learning and validation

    def _suggest_or_skip(self) -> None:
        if self._annotation is not None:
            self._annotation.skip_point()
        elif self.preview.session is not None:
            self._activate_map_tool()
            self._annotation = self._active_learning
            self._annotation.show_next_point()

    def _toggle_validation(self) -> None:
        """Stop validating, or else start, after sampling points if none are selected."""
        was_validating = self._get_mode() is PanelMode.VALIDATING
        points = read_project_layer(LayerRole.VALIDATION_POINTS)
        self._stop_annotation()
        self._results.clear_summary()
        if points is None:
            self._results.sample_validation_points(
                self.state.validation_point_count, on_success=self._toggle_validation
            )
        elif not was_validating:
            self._annotation = ValidationSession(points, self._get_classes(), self.show_target)
            self._annotation.show_next_point()
            self._focus_canvas()

    def _stop_annotation(self) -> None:
        self._map_tool.cancel_drag()
        session = self._annotation
        self._annotation = None
        if session is not None:
            session.stop()

    def _release_layers(self, layer_ids: list[str]) -> None:
        session = self._annotation
        if isinstance(session, ValidationSession) and session.layer.id() in layer_ids:
            self._stop_annotation()

    def show_target(self, target: ReferencedGeometry | None) -> None:
        """Put the crosshair on `target`, bring it into view, and plot its pixel's spectrum."""
        self.overlay.set_target(target)
        if target is None:
            self._request_spectra(pixel=None)
            return
        pixel = self.preview.find_pixel(target)
        self._request_spectra(pixel)
        outline = target if pixel is None else self.preview.create_pixel_outline(pixel)
        ensure_visible(self._canvas, outline.to_crs(get_canvas_crs(self._canvas)).boundingBox())

    # Algorithms

    def _classify_scene(self) -> None:
        """Run Reduce and classify, whose map then replaces the preview."""
        self._stop_annotation()
        self._results.classify_scene(on_success=partial(self._set_overlay_mode, OverlayMode.HIDDEN))

    def _assess_accuracy(self) -> None:
        self._stop_annotation()
        self._results.assess_accuracy(read_project_layer(LayerRole.VALIDATION_POINTS))

    def _load_results(self, load_results: Action) -> None:
        load_results()

    def _cancel_computation(self) -> None:
        if self._runner.progress is not None:
            self._runner.cancel()
        else:
            self._stop_preview()

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self.state.run_summary.report_path))
