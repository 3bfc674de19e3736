"""The panel's state, and the pure function that derives what the widgets show. No Qt or QGIS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..core.preview.spectra import PlotSpectra

Translator = Callable[[str], str]

DEFAULT_OPACITY_PERCENT = 80
DEFAULT_VALIDATION_POINT_COUNT = 100


class PanelMode(Enum):
    """What a click on the canvas, and a class's key or button, does."""

    IDLE = auto()  # another map tool is active
    DIGITISING = auto()  # a click or a drag adds a label of the current class
    ACTIVE_LEARNING = auto()  # a class's key labels the suggested pixel
    VALIDATING = auto()  # a class's key labels the current validation point


class PanelTab(Enum):
    """The panel's tabs. Each value is the tab's index."""

    MAP = 0
    VALIDATE = 1


class OverlayMode(Enum):
    """Which image of the preview the canvas shows, in the order of the buttons."""

    CLASSES = auto()
    CONFIDENCE = auto()
    HIDDEN = auto()


@dataclass(frozen=True, kw_only=True)
class LabelClass:
    """A class as the panel shows it."""

    value: Any  # in the layer's class field, whose type may be any that QGIS supports
    name: str
    colour: str  # #rrggbb
    label_count: int = 0


@dataclass(frozen=True, kw_only=True)
class LayerInputs:
    """What the layer and field lists show. An empty id means no layer."""

    scene_id: str
    labels_id: str
    candidate_area_id: str
    validation_points_id: str
    unusable_raster_ids: tuple[str, ...]
    class_field: str
    is_class_field_visible: bool


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The progress of a computation."""

    description: str
    fraction: float


@dataclass(frozen=True, kw_only=True)
class PreviewStatus:
    """What the preview session has reported so far."""

    is_running: bool = False
    is_scene_open: bool = False  # so that pixels can be labelled
    has_features: bool = False  # the first preparation has finished
    preparation: Progress | None = None
    labels_version: int = 0  # the newest that was submitted
    rendered_version: int = 0
    converged_version: int = 0
    warnings: tuple[str, ...] = ()
    error_message: str = ""

    @property
    def is_converged(self) -> bool:
        """Whether the preview equals the map of Reduce and classify for the newest labels."""
        return self.converged_version == self.labels_version


@dataclass(frozen=True, kw_only=True)
class LabelLayerStatus:
    """The training layer. The defaults describe a panel that has none."""

    classes: tuple[LabelClass, ...] = ()
    error_message: str = ""
    has_unsaved_edits: bool = False
    is_temporary: bool = False
    can_undo: bool = False


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The result of the last algorithm that the panel ran."""

    headline: str = ""
    report_path: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class QueryStatus:
    """The current suggestion of active learning."""

    has_point: bool = False
    is_exhausted: bool = False  # no candidate is left
    reason: str = ""
    class_probabilities: tuple[tuple[int, float], ...] = ()  # class index and probability


@dataclass(frozen=True, kw_only=True)
class ValidationStatus:
    """The progress in labelling a validation sample."""

    classes: tuple[LabelClass, ...] = ()  # their counts are of validation points
    point_count: int = 0
    remaining_count: int = 0


@dataclass(frozen=True, kw_only=True)
class PanelState:
    """Everything that determines the panel's appearance, apart from the `LayerInputs`."""

    mode: PanelMode = PanelMode.IDLE

    # Set by the user's actions.
    tab: PanelTab = PanelTab.MAP
    overlay_mode: OverlayMode = OverlayMode.CLASSES
    opacity_percent: int = DEFAULT_OPACITY_PERCENT
    validation_point_count: int = DEFAULT_VALIDATION_POINT_COUNT
    current_class_index: int | None = None
    error_message: str = ""  # of the last action

    # Reported by the project and the controller's components.
    has_scene: bool = False
    has_validation_points: bool = False
    has_preview_tiles: bool = False
    previous_labels_path: str = ""
    demo_reference_text: str = ""
    labels: LabelLayerStatus = LabelLayerStatus()
    preview: PreviewStatus = PreviewStatus()
    query: QueryStatus = QueryStatus()  # in ACTIVE_LEARNING mode
    validation: ValidationStatus = ValidationStatus()  # in VALIDATING mode
    run_progress: Progress | None = None  # None unless an algorithm is running
    run_summary: RunSummary = RunSummary()
    spectra: PlotSpectra | None = None

    @property
    def is_annotating(self) -> bool:
        """Whether the panel leads the user from point to point."""
        return self.mode in (PanelMode.ACTIVE_LEARNING, PanelMode.VALIDATING)

    @property
    def classes(self) -> tuple[LabelClass, ...]:
        """The classes on the buttons."""
        if self.mode is PanelMode.VALIDATING:
            return self.validation.classes
        return self.labels.classes

    @property
    def labelled_class_count(self) -> int:
        """How many of `classes` have at least one label."""
        return sum(label_class.label_count > 0 for label_class in self.classes)

    @property
    def digitised_class(self) -> LabelClass | None:
        """The class of the label that a click would add, in DIGITISING mode."""
        if self.mode is not PanelMode.DIGITISING or self.current_class_index is None:
            return None
        return self.classes[self.current_class_index]


@dataclass(frozen=True, kw_only=True)
class ViewState:
    """The properties of the widgets, the canvas overlay and the map tool."""

    hint_text: str
    warning_text: str  # empty hides the label
    demo_reference_text: str  # empty hides the label
    status_text: str
    progress_percent: int | None  # None hides the progress bar and Cancel
    suggest_button_text: str
    validate_button_text: str
    previous_labels_path: str  # empty hides the button that resumes them

    classes: tuple[LabelClass, ...]
    highlighted_class_indices: tuple[int, ...]
    plotted_classes: tuple[LabelClass, ...]
    spectra: PlotSpectra | None
    tab: PanelTab
    checked_overlay_mode: OverlayMode

    is_sample_button_visible: bool
    is_restart_button_visible: bool
    is_report_button_visible: bool
    is_point_count_visible: bool
    can_load_sample: bool
    can_add_class: bool
    can_suggest: bool
    can_undo: bool
    can_classify: bool
    can_change_opacity: bool
    can_validate: bool
    can_assess: bool

    overlay_mode: OverlayMode
    overlay_opacity: float
    has_label_markers: bool
    digitising_colour: str | None  # None leaves the map tool's colour unchanged


def build_view_state(state: PanelState, tr: Translator = str) -> ViewState:
    """Return what the panel shows in `state`. `tr` translates each text."""
    is_validating = state.mode is PanelMode.VALIDATING
    is_run_active = state.run_progress is not None
    status_text, progress_fraction = _build_status(state, tr)
    # The map and the training labels would bias the labels of validation points.
    overlay_mode = OverlayMode.HIDDEN if is_validating else state.overlay_mode
    # Blending with the scene would change the colours that encode the confidence.
    opacity = 1.0 if overlay_mode is OverlayMode.CONFIDENCE else state.opacity_percent / 100
    digitised_class = state.digitised_class
    return ViewState(
        hint_text=_build_hint(state, tr),
        warning_text=_select_warning(state, tr),
        demo_reference_text=state.demo_reference_text,
        status_text=status_text,
        progress_percent=None if progress_fraction is None else round(100 * progress_fraction),
        suggest_button_text=tr("Skip (N)") if state.is_annotating else tr("Suggest a pixel (N)"),
        validate_button_text=tr("Stop") if is_validating else tr("Label the points"),
        previous_labels_path=state.previous_labels_path,
        classes=state.classes,
        highlighted_class_indices=_select_highlighted_classes(state),
        plotted_classes=state.labels.classes,
        spectra=state.spectra,
        tab=state.tab,
        checked_overlay_mode=state.overlay_mode,
        is_sample_button_visible=not state.has_scene and not state.is_annotating,
        is_restart_button_visible=(
            state.has_scene and not state.preview.is_running and not is_run_active
        ),
        is_report_button_visible=bool(state.run_summary.report_path) and not is_run_active,
        is_point_count_visible=not state.has_validation_points,
        can_load_sample=not is_run_active,
        can_add_class=state.has_scene or state.is_annotating,
        can_suggest=state.preview.is_running or state.is_annotating,
        can_undo=is_validating or state.labels.can_undo,
        can_classify=state.has_scene and not is_run_active and state.labelled_class_count > 1,
        can_change_opacity=state.overlay_mode is OverlayMode.CLASSES,
        can_validate=not is_run_active,
        can_assess=state.has_validation_points and not is_run_active,
        overlay_mode=overlay_mode,
        overlay_opacity=opacity,
        has_label_markers=not is_validating,
        digitising_colour=None if digitised_class is None else digitised_class.colour,
    )


def _select_highlighted_classes(state: PanelState) -> tuple[int, ...]:
    """Return class indices: none while validating, since a prediction would bias the label."""
    if state.mode is PanelMode.ACTIVE_LEARNING:
        return tuple(class_index for class_index, _ in state.query.class_probabilities)
    if state.mode is PanelMode.DIGITISING and state.current_class_index is not None:
        return (state.current_class_index,)
    return ()


def _build_hint(state: PanelState, tr: Translator) -> str:
    """Return the instruction for the user's next step."""
    if state.mode is PanelMode.ACTIVE_LEARNING:
        return _build_query_hint(state, tr)
    if state.mode is PanelMode.VALIDATING:
        return _build_validation_hint(state.validation, tr)
    if state.run_summary.headline:
        return state.run_summary.headline
    if state.tab is PanelTab.VALIDATE:
        return tr(
            "For an unbiased accuracy assessment, label a random sample of points, from field "
            "data or higher-resolution imagery."
        )
    if not state.has_scene:
        return tr(
            "Select a hyperspectral scene, and label a few pixels. The preview is updated after "
            "each click."
        )
    if not state.classes:
        return tr("Name a first class below, and click it on the scene, or press Suggest a pixel.")
    if state.has_preview_tiles and state.overlay_mode is OverlayMode.CONFIDENCE:
        return tr(
            "Yellow is high confidence. Dark areas are uncertain, or unlike all training "
            "samples: label there, or press Suggest a pixel."
        )
    return _build_digitising_hint(state, tr)


def _build_digitising_hint(state: PanelState, tr: Translator) -> str:
    label_class = state.digitised_class
    if label_class is None:
        return tr("Select a class to label it on the scene, or press Suggest a pixel.")
    instruction = tr("Click {} on the scene, or drag around it. A right click removes a label.")
    instruction = instruction.format(label_class.name)
    if not label_class.label_count:
        return instruction
    if state.labelled_class_count == 1:
        return tr("Now add a second class. The map appears once two classes have labels.")
    return f"{instruction} {tr('Suggest a pixel finds the most informative one.')}"


def _build_query_hint(state: PanelState, tr: Translator) -> str:
    query = state.query
    if query.is_exhausted:
        return tr("No pixel is left to suggest; check Suggest within. Press Esc to stop.")
    if not query.has_point:
        return tr("Searching for the most informative pixel…")
    explanation = tr(query.reason)
    predictions = [
        f"{state.classes[class_index].name} {probability:.0%}"
        for class_index, probability in query.class_probabilities
    ]
    if predictions:
        explanation += ": " + " · ".join(predictions)
    keys = tr("Press its key, + for a new class, N to skip or Esc to stop.")
    return f"{tr('Which class is this pixel?')} {explanation}.\n{keys}"


def _build_validation_hint(validation: ValidationStatus, tr: Translator) -> str:
    point_count = validation.point_count
    if not validation.remaining_count:
        return tr("All {:,} points are labelled. Now assess the map.").format(point_count)
    return tr(
        "Point {:,} of {:,}. What is its reference class? The map is hidden until you stop.\n"
        "Press its key, + for a new class, N to skip or Esc to stop."
    ).format(point_count - validation.remaining_count + 1, point_count)


def _select_warning(state: PanelState, tr: Translator) -> str:
    """Return the most urgent warning, or an empty string."""
    warnings = [
        state.error_message,
        state.preview.error_message,
        state.labels.error_message,
        *state.run_summary.warnings[:1],
        *state.preview.warnings[:1],
    ]
    if state.labels.has_unsaved_edits:
        warnings.append(
            tr("This layer has unsaved edits, so new labels are unsaved too; save the layer.")
        )
    elif state.labels.is_temporary:
        warnings.append(
            tr("This layer is temporary. Export it, or its labels are lost when QGIS closes.")
        )
    return next((warning for warning in warnings if warning), "")


def _build_status(state: PanelState, tr: Translator) -> tuple[str, float | None]:
    """Return the status text, and the progress bar's fraction or None to hide the bar."""
    if state.run_progress is not None:
        return f"{state.run_progress.description}…", state.run_progress.fraction
    preview = state.preview
    preparation = preview.preparation
    if preparation is not None and not preview.has_features:
        text = f"{tr(preparation.description or 'Preparing')}…"
        if preview.is_scene_open:
            text += f" {tr('You can label meanwhile.')}"
        return text, preparation.fraction
    if not preview.is_running or not state.has_preview_tiles or state.mode is PanelMode.VALIDATING:
        return "", None
    if preview.is_converged:
        return tr("The preview is up to date."), None
    text = tr("Refining the preview")
    if preparation is not None:
        text += f" ({preparation.fraction:.0%})"
    return f"{text}…", None
