"""The API functions for validation sampling, accuracy assessment and method comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..runtime.feedback import Feedback
from ..tasks.validation.assess_accuracy import run_task as run_assess_accuracy
from ..tasks.validation.compare_methods import run_task as run_compare_methods
from ..tasks.validation.parameters import ASSESS_ACCURACY, COMPARE_METHODS, SAMPLE_POINTS
from ..tasks.validation.sample_points import run_task as run_sample_points
from .arguments import run_with_arguments
from .signatures import (
    ALL_CORRECTIONS,
    ChoiceLike,
    ChoicesLike,
    FilePath,
    IntegersLike,
    RasterLike,
    append_parameter_help,
)


@append_parameter_help(SAMPLE_POINTS)
def sample_points(
    scene: RasterLike,
    *,
    points: FilePath,
    training: RasterLike | None = None,
    count: int = 300,
    minimum: int = 20,
    zero_is_class: bool = False,
    seed: int = 0,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Draw a stratified random sample of the classified map `scene`, excluding `training`.

    Returns the path `points` by name. Fill in the points' field `class`, and pass the file to
    `assess_accuracy` as `reference`.
    """
    return run_with_arguments(SAMPLE_POINTS, run_sample_points, locals())


@append_parameter_help(ASSESS_ACCURACY)
def assess_accuracy(
    scene: RasterLike,
    *,
    reference: RasterLike | None = None,
    class_field: str = "",
    training: RasterLike | None = None,
    merge: FilePath | None = None,
    report: FilePath | None = None,
    table: FilePath | None = None,
    sampling: ChoiceLike = "automatic",
    zero_is_class: bool = False,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Assess the classified map `scene` against `reference`, excluding the pixels of `training`.

    Both are vector files, label rasters or (rows, columns) arrays. Returns each output by name, the
    overall `accuracy` with its confidence interval from `accuracy_low` to `accuracy_high`, and
    `kappa`.
    """
    return run_with_arguments(ASSESS_ACCURACY, run_assess_accuracy, locals())


@append_parameter_help(COMPARE_METHODS)
def compare_methods(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    more_scenes: FilePath | Sequence[FilePath] = (),
    report: FilePath | None = None,
    table: FilePath | None = None,
    distances: ChoicesLike = ("principal-leveling", "hausdorff", "euclidean"),
    embeddings: ChoicesLike = ("kernel-pca", "pca", "mnf"),
    dimensions: IntegersLike = (0, 5, 10, 20, 30),
    embed: ChoicesLike = ("bands",),
    classifier: ChoicesLike = ("automatic",),
    split: ChoiceLike = "disjoint",
    damage: ChoiceLike = "none",
    denoise: bool = True,
    samples: int = 20,
    repeats: int = 5,
    neighbours: int = 12,
    sample_pixels: int = 25000,
    landmarks: int = 2000,
    gain: float | None = None,
    radius: float = 0.0,
    context: ChoiceLike = "automatic",
    zero_is_class: bool = False,
    bands: IntegersLike = (),
    skip: str = "",
    scaling: ChoiceLike = "per-band",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Evaluate several methods of `reduce_and_classify` on the same splits of `training`.

    Returns each output by name. The recommended method is logged.
    """
    return run_with_arguments(COMPARE_METHODS, run_compare_methods, locals())
