"""The report section on a mosaic's scenes: radiometric gains and leave-one-scene-out accuracy."""

from __future__ import annotations

from collections.abc import Sequence

from ...reporting.page import MetricCards, Section, Table, format_percent
from .leave_one_scene_out import MAX_SCENE_FOLD_COUNT, SceneScore

_NO_ACCURACY_MESSAGE = (
    "No scene can be held out: that takes training data of the same classes in two scenes or more."
)
_GAIN_EXPLANATION = (
    "Each scene was divided by its radiometric gain; 1 means that it was left unchanged."
)


def _compute_overall_accuracy(scores: Sequence[SceneScore]) -> float | None:
    """Return the accuracy over the evaluated pixels of all `scores`; None if there are none."""
    evaluated_count = sum(score.evaluated_count for score in scores)
    if evaluated_count == 0:
        return None
    return sum(score.correct_count for score in scores) / evaluated_count


def format_scene_accuracy(scores: Sequence[SceneScore]) -> str:
    """Return the log line on the leave-one-scene-out accuracy of `scores`."""
    accuracy = _compute_overall_accuracy(scores)
    if accuracy is None:
        return _NO_ACCURACY_MESSAGE
    return f"Accuracy with each scene held out: {accuracy:.1%}."


def create_scenes_section(scores: Sequence[SceneScore]) -> Section:
    """Return a section with the overall accuracy of `scores`, and a table row for each."""
    table = Table(
        header=["Scene", "Radiometric gain", "Training pixels", "Evaluated", "Accuracy, held out"],
        rows=[_format_scene_row(score) for score in scores],
    )
    accuracy = _compute_overall_accuracy(scores)
    if accuracy is None:
        text = f"{_NO_ACCURACY_MESSAGE} {_GAIN_EXPLANATION}"
        return Section(heading="Scenes", parts=[text, table])
    card = (
        format_percent(accuracy),
        "Accuracy with each scene held out",
        "Each scene was mapped from the training data of the others. This is what to expect in a "
        "scene without training data.",
    )
    text = f"Pixels of a class that no other scene has cannot be evaluated. {_GAIN_EXPLANATION}"
    labelled_scene_count = sum(score.training_pixel_count > 0 for score in scores)
    if labelled_scene_count > MAX_SCENE_FOLD_COUNT:
        text = f"The scenes were held out in {MAX_SCENE_FOLD_COUNT} groups. {text}"
    return Section(heading="Scenes", parts=[MetricCards(cards=[card]), text, table])


def _format_scene_row(score: SceneScore) -> list[str]:
    accuracy = _compute_overall_accuracy([score])
    return [
        score.name,
        f"{score.gain:.3g}",
        f"{score.training_pixel_count:,}",
        f"{score.evaluated_count:,}",
        "–" if accuracy is None else format_percent(accuracy),
    ]
