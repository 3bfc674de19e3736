"""`build_view_state`, and the import structure of the panel."""

import ast
import subprocess
import sys
from dataclasses import replace
from graphlib import TopologicalSorter

import pytest

from bandfold.panel.state import (
    LabelClass,
    LabelLayerStatus,
    OverlayMode,
    PanelMode,
    PanelState,
    PanelTab,
    PreviewStatus,
    Progress,
    QueryStatus,
    RunSummary,
    ValidationStatus,
    build_view_state,
)
from tools import ROOT

FOREST = LabelClass(value="forest", name="forest", colour="#006400", label_count=2)
WATER = LabelClass(value="water", name="water", colour="#0000ff", label_count=1)
CONVERGED_PREVIEW = PreviewStatus(is_running=True, is_scene_open=True, has_features=True)
DIGITISING_STATE = PanelState(
    mode=PanelMode.DIGITISING,
    has_scene=True,
    has_preview_tiles=True,
    current_class_index=1,
    labels=LabelLayerStatus(classes=(FOREST, WATER)),
    preview=CONVERGED_PREVIEW,
)


def build_with(**changes):
    return build_view_state(replace(DIGITISING_STATE, **changes))


def test_view_state_without_scene_offers_only_sample():
    view_state = build_view_state(PanelState())
    assert view_state.is_sample_button_visible
    assert not view_state.can_add_class
    assert not view_state.can_suggest
    assert not view_state.can_classify


@pytest.mark.parametrize(
    "changes, expected",
    [
        ({}, "Click water on the scene"),
        ({"has_scene": False}, "Select a hyperspectral scene"),
        ({"labels": LabelLayerStatus(), "current_class_index": None}, "Name a first class"),
        ({"labels": LabelLayerStatus(classes=(FOREST,)), "current_class_index": 0}, "second class"),
        ({"mode": PanelMode.IDLE}, "Select a class"),
        ({"overlay_mode": OverlayMode.CONFIDENCE}, "high confidence"),
        ({"tab": PanelTab.VALIDATE}, "accuracy assessment"),
        ({"run_summary": RunSummary(headline="Finished.")}, "Finished."),
        ({"mode": PanelMode.ACTIVE_LEARNING}, "Searching"),
        ({"mode": PanelMode.ACTIVE_LEARNING, "query": QueryStatus(is_exhausted=True)}, "No pixel"),
        ({"mode": PanelMode.VALIDATING, "validation": ValidationStatus(point_count=9)}, "All 9"),
    ],
)
def test_hint_names_next_step(changes, expected):
    assert expected in build_with(**changes).hint_text


def test_digitising_highlights_current_class():
    view_state = build_with()
    assert view_state.highlighted_class_indices == (1,)
    assert view_state.digitising_colour == WATER.colour


def test_active_learning_shows_probable_classes():
    query = QueryStatus(has_point=True, reason="Reason", class_probabilities=((1, 0.6), (0, 0.4)))
    view_state = build_with(mode=PanelMode.ACTIVE_LEARNING, query=query)
    assert "Reason: water 60% · forest 40%." in view_state.hint_text
    assert view_state.highlighted_class_indices == (1, 0)
    assert view_state.suggest_button_text == "Skip (N)"


def test_validation_hides_predictions_and_training_labels():
    validation = ValidationStatus(classes=(WATER,), point_count=10, remaining_count=8)
    view_state = build_with(mode=PanelMode.VALIDATING, validation=validation)
    assert view_state.hint_text.startswith("Point 3 of 10.")
    assert view_state.classes == (WATER,)
    assert view_state.highlighted_class_indices == ()
    assert view_state.overlay_mode is OverlayMode.HIDDEN
    assert view_state.checked_overlay_mode is OverlayMode.CLASSES
    assert not view_state.has_label_markers


def test_classify_requires_two_labelled_classes():
    assert build_with().can_classify
    classes = (FOREST, replace(WATER, label_count=0))
    assert not build_with(labels=LabelLayerStatus(classes=classes)).can_classify


def test_running_algorithm_shows_progress_and_disables_others():
    view_state = build_with(run_progress=Progress(description="Classifying", fraction=0.25))
    assert view_state.status_text == "Classifying…"
    assert view_state.progress_percent == 25
    assert not view_state.can_classify
    assert not view_state.can_validate


def test_status_shows_whether_preview_has_converged():
    assert build_with().status_text == "The preview is up to date."
    preparation = Progress(description="Reading", fraction=0.5)
    preview = replace(CONVERGED_PREVIEW, labels_version=1, preparation=preparation)
    view_state = build_with(preview=preview)
    assert view_state.status_text == "Refining the preview (50%)…"
    assert view_state.progress_percent is None


def test_confidence_overlay_is_opaque():
    assert build_with(opacity_percent=30).overlay_opacity == 0.3
    assert build_with(opacity_percent=30, overlay_mode=OverlayMode.CONFIDENCE).overlay_opacity == 1


def test_warning_prefers_errors_to_notices():
    labels = replace(DIGITISING_STATE.labels, has_unsaved_edits=True)
    preview = replace(CONVERGED_PREVIEW, warnings=("Warning",))
    assert "unsaved edits" in build_with(labels=labels).warning_text
    assert build_with(labels=labels, preview=preview).warning_text == "Warning"
    assert build_with(preview=preview, error_message="Error").warning_text == "Error"


def test_view_state_translates_texts():
    view_state = build_view_state(DIGITISING_STATE, tr=str.upper)
    assert view_state.suggest_button_text == "SUGGEST A PIXEL (N)"


def test_state_module_imports_without_qt_or_numpy():
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["qgis", "PyQt5", "PyQt6", "numpy"]))
        import bandfold.panel.state
    """
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_panel_imports_without_numpy():
    script = """if True:
        import sys
        import qgis.core, qgis.gui  # QGIS itself imports NumPy, if shapely is installed
        sys.modules["numpy"] = None
        import bandfold.panel.launcher
    """
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_panel_modules_have_no_import_cycle():
    imports = {}
    for path in (ROOT / "panel").glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        imports[path.stem] = {
            node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 1
        }
    assert set(TopologicalSorter(imports).static_order()) == set(imports)
