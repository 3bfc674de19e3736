"""The panel's widgets: their layout, and how a `ViewState` sets their properties."""

from __future__ import annotations

import html
from functools import partial

from qgis.core import QgsMapLayerProxyModel, QgsProject
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QObject, QSignalBlocker, Qt, pyqtSignal
from qgis.PyQt.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QFormLayout,
    QFrame,
    QLabel,
    QLineEdit,
    QProgressBar,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QTabWidget,
    QWidget,
)

from ..algorithms.translation import tr
from .class_buttons import ClassButtonGrid
from .project_entries import LayerRole
from .spectrum_plot import SpectrumPlot
from .state import (
    DEFAULT_OPACITY_PERCENT,
    DEFAULT_VALIDATION_POINT_COUNT,
    LayerInputs,
    OverlayMode,
    ViewState,
)
from .widget_factory import (
    HINT_RGB,
    REFERENCE_RGB,
    WARNING_RGB,
    create_button,
    create_column,
    create_dock,
    create_label,
    create_row,
)

_HINT_LINE_COUNT = 4
_MIN_WIDTH_CHARACTERS = 44
_RUN_ICON = "/mActionStart.svg"
_LayerFilter = QgsMapLayerProxyModel.Filter


class PanelView(QObject):
    """The `dock` and its widgets. Signals carry the user's input; `render` shows the state."""

    layer_selected = pyqtSignal(object, object)  # a LayerRole, and a layer or None
    class_field_selected = pyqtSignal(str)
    class_name_entered = pyqtSignal(str)

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__()
        self.dock = create_dock(parent)
        scroll_area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        body = self._create_body()
        scroll_area.setWidget(body)
        scroll_area.setMinimumWidth(_MIN_WIDTH_CHARACTERS * body.fontMetrics().averageCharWidth())
        # On a small screen the body scrolls, and the footer stays visible.
        content = create_column(scroll_area, self._create_footer())
        content.layout().setContentsMargins(0, 0, 0, 0)
        content.layout().setSpacing(0)
        self.dock.setWidget(content)

    def _create_body(self) -> QWidget:
        self.hint_label = create_label(HINT_RGB)
        # A constant height keeps the buttons below from moving under the cursor.
        line_spacing = self.hint_label.fontMetrics().lineSpacing()
        self.hint_label.setMinimumHeight(_HINT_LINE_COUNT * line_spacing + 10)
        self.demo_reference_label = create_label(REFERENCE_RGB)
        self.warning_label = create_label(WARNING_RGB)
        self.sample_button = create_button(
            tr("Try the sample scene"), tr("Indian Pines, with 200 bands")
        )
        self.resume_button = create_button(tr("Resume your previous labels"))
        self.class_buttons = ClassButtonGrid()
        self.class_name_edit = QLineEdit(placeholderText=tr("Name of a new class"))
        self.class_name_edit.returnPressed.connect(self._emit_class_name)
        self.add_class_button = create_button(
            tr("Add"), tr("On the canvas, + starts a new class, and Enter adds it")
        )
        self.add_class_button.clicked.connect(self._emit_class_name)
        self.suggest_button = create_button(
            tr("Suggest a pixel (N)"), tr("Active learning: the most informative pixel to label")
        )
        self.undo_button = create_button(tr("Undo"), tr("Ctrl+Z or Backspace"), "/mActionUndo.svg")
        self.spectrum_plot = SpectrumPlot()
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.tabs.addTab(self._create_map_tab(), tr("Map"))
        self.tabs.addTab(self._create_validate_tab(), tr("Validate"))
        body = create_column(
            self._create_input_form(),
            self.hint_label,
            self.demo_reference_label,
            self.warning_label,
            self.sample_button,
            self.resume_button,
            self.class_buttons,
            create_row(self.class_name_edit, self.add_class_button),
            create_row(self.suggest_button, self.undo_button),
            self.spectrum_plot,
            self.tabs,
        )
        body.layout().setStretchFactor(self.spectrum_plot, 100)
        body.layout().addStretch(1)
        return body

    def _create_footer(self) -> QWidget:
        self.status_label = create_label()
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedHeight(8)
        self.cancel_button = create_button(tr("Cancel"))
        self.restart_button = create_button(tr("Restart"))
        self.report_button = create_button(tr("Open the report"), icon_name="/mIconHtml.svg")
        footer = create_column(
            self.status_label,
            create_row(
                self.progress_bar, self.cancel_button, self.restart_button, self.report_button
            ),
        )
        footer.layout().setContentsMargins(6, 0, 6, 2)
        return footer

    def _create_layer_box(
        self, role: LayerRole, layer_filter: QgsMapLayerProxyModel.Filter, empty_text: str
    ) -> QgsMapLayerComboBox:
        box = QgsMapLayerComboBox()
        box.setFilters(layer_filter)
        box.setAllowEmptyLayer(True, empty_text)
        box.setLayer(None)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.setMinimumContentsLength(8)
        box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        # Not layerChanged, which is also emitted when layers are added to or leave the project.
        box.activated.connect(partial(self._emit_layer, role, box))
        return box

    def _create_input_form(self) -> QFormLayout:
        self.scene_box = self._create_layer_box(
            LayerRole.SCENE, _LayerFilter.RasterLayer, tr("Select a scene")
        )
        self.labels_box = self._create_layer_box(
            LayerRole.LABELS, _LayerFilter.PolygonLayer, tr("A new layer")
        )
        self.class_field_label = QLabel(tr("Class field"))
        self.class_field_box = QgsFieldComboBox()
        self.class_field_box.setAllowEmptyFieldName(True)
        self.class_field_box.activated.connect(self._emit_class_field)
        form = QFormLayout()
        form.addRow(tr("Scene"), self.scene_box)
        form.addRow(tr("Labels"), self.labels_box)
        form.addRow(self.class_field_label, self.class_field_box)
        form.setVerticalSpacing(4)
        return form

    def _create_map_tab(self) -> QWidget:
        self.overlay_buttons = {
            OverlayMode.CLASSES: create_button(
                tr("Map"), tr("The preview of the map. M cycles through these three.")
            ),
            OverlayMode.CONFIDENCE: create_button(
                tr("Confidence"),
                tr("Yellow is high confidence; purple is uncertain, or unlike all labels."),
            ),
            OverlayMode.HIDDEN: create_button(tr("Off"), tr("No preview")),
        }
        exclusive_group = QButtonGroup(self.dock)
        for button in self.overlay_buttons.values():
            exclusive_group.addButton(button)
            button.setCheckable(True)
            button.setMinimumWidth(button.fontMetrics().horizontalAdvance(button.text()) + 14)
        self.opacity_slider = QSlider(
            Qt.Orientation.Horizontal, minimum=10, maximum=100, value=DEFAULT_OPACITY_PERCENT
        )
        self.opacity_slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.candidate_area_box = self._create_layer_box(
            LayerRole.CANDIDATE_AREA, _LayerFilter.PolygonLayer, tr("The whole scene")
        )
        self.candidate_area_box.setToolTip(
            tr("Limits suggested pixels to areas where you can determine the class")
        )
        self.classify_button = create_button(
            tr("Make the map"),
            tr("Runs Reduce and classify, and saves the map, its confidence and a report"),
            _RUN_ICON,
        )
        return create_column(
            create_row(QLabel(tr("Show (M)")), *self.overlay_buttons.values()),
            create_row(QLabel(tr("Opacity")), self.opacity_slider),
            create_row(QLabel(tr("Suggest within")), self.candidate_area_box),
            self.classify_button,
        )

    def _create_validate_tab(self) -> QWidget:
        self.validation_points_box = self._create_layer_box(
            LayerRole.VALIDATION_POINTS, _LayerFilter.PointLayer, tr("A new sample of")
        )
        self.point_count_box = QSpinBox(
            minimum=10, maximum=10_000, value=DEFAULT_VALIDATION_POINT_COUNT, suffix=tr(" points")
        )
        self.point_count_box.setToolTip(
            tr("100 points measure the accuracy to about ± 8 percentage points, and 300 to ± 5.")
        )
        self.validate_button = create_button(
            tr("Label the points"), tr("Goes from point to point, with the map hidden")
        )
        self.assess_button = create_button(
            tr("Assess the map"), tr("Runs Assess accuracy"), _RUN_ICON
        )
        return create_column(
            create_row(self.validation_points_box, self.point_count_box),
            self.validate_button,
            self.assess_button,
        )

    def _emit_layer(self, role: LayerRole, box: QgsMapLayerComboBox, *_: object) -> None:
        self.layer_selected.emit(role, box.currentLayer())

    def _emit_class_field(self, *_: object) -> None:
        self.class_field_selected.emit(self.class_field_box.currentField())

    def _emit_class_name(self, *_: object) -> None:
        self.class_name_entered.emit(self.class_name_edit.text())

    def render_layer_inputs(self, inputs: LayerInputs) -> None:
        """Set the layer and field lists from `inputs`.

        This is separate from `render`, which is called so often that it would disturb an open list.
        """
        get_layer = QgsProject.instance().mapLayer
        self.scene_box.setExceptedLayerList(list(map(get_layer, inputs.unusable_raster_ids)))
        self.scene_box.setLayer(get_layer(inputs.scene_id))
        self.labels_box.setLayer(get_layer(inputs.labels_id))
        self.candidate_area_box.setLayer(get_layer(inputs.candidate_area_id))
        self.validation_points_box.setLayer(get_layer(inputs.validation_points_id))
        self.class_field_box.setLayer(get_layer(inputs.labels_id))
        self.class_field_box.setField(inputs.class_field)
        self.class_field_box.setVisible(inputs.is_class_field_visible)
        self.class_field_label.setVisible(inputs.is_class_field_visible)

    def render(self, state: ViewState) -> None:
        """Set the widgets from `state`, without emitting any input signal.

        The values of the slider and the spin box are not set: only the user changes them.
        """
        self.class_buttons.set_classes(state.classes, state.highlighted_class_indices)
        self.spectrum_plot.set_data(
            state.spectra, state.plotted_classes, state.highlighted_class_indices
        )
        with QSignalBlocker(self.tabs):
            self.tabs.setCurrentIndex(state.tab.value)
        self.overlay_buttons[state.checked_overlay_mode].setChecked(True)
        self.progress_bar.setValue(state.progress_percent or 0)
        self._render_texts(state)
        self._render_visibility(state)
        self._render_enabled_flags(state)

    def _render_texts(self, state: ViewState) -> None:
        self.hint_label.setText(state.hint_text)
        self.warning_label.setText(state.warning_text)
        self.status_label.setText(state.status_text)
        self.demo_reference_label.setText(state.demo_reference_text)
        self.suggest_button.setText(state.suggest_button_text)
        self.validate_button.setText(state.validate_button_text)
        self.resume_button.setToolTip(f"<p>{html.escape(state.previous_labels_path)}</p>")

    def _render_visibility(self, state: ViewState) -> None:
        self.warning_label.setVisible(bool(state.warning_text))
        self.demo_reference_label.setVisible(bool(state.demo_reference_text))
        self.sample_button.setVisible(state.is_sample_button_visible)
        self.resume_button.setVisible(bool(state.previous_labels_path))
        self.class_buttons.setVisible(bool(state.classes))
        self.progress_bar.setVisible(state.progress_percent is not None)
        self.cancel_button.setVisible(state.progress_percent is not None)
        self.restart_button.setVisible(state.is_restart_button_visible)
        self.report_button.setVisible(state.is_report_button_visible)
        self.point_count_box.setVisible(state.is_point_count_visible)

    def _render_enabled_flags(self, state: ViewState) -> None:
        self.sample_button.setEnabled(state.can_load_sample)
        self.class_name_edit.setEnabled(state.can_add_class)
        self.add_class_button.setEnabled(state.can_add_class)
        self.suggest_button.setEnabled(state.can_suggest)
        self.undo_button.setEnabled(state.can_undo)
        self.classify_button.setEnabled(state.can_classify)
        self.opacity_slider.setEnabled(state.can_change_opacity)
        self.validate_button.setEnabled(state.can_validate)
        self.assess_button.setEnabled(state.can_assess)
