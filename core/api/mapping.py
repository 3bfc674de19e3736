"""The API functions for classification, spectral unmixing, regression and saved models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..runtime.feedback import Feedback
from ..tasks.classification.apply_model import run_task as run_apply_model
from ..tasks.classification.classify import run_task as run_classify
from ..tasks.classification.parameters import APPLY_MODEL, CLASSIFY, REDUCE_AND_CLASSIFY
from ..tasks.classification.reduce_and_classify import run_task as run_reduce_and_classify
from ..tasks.regression.map_quantity import run_task as run_map_quantity
from ..tasks.regression.parameters import MAP_QUANTITY
from ..tasks.spectroscopy.cover_fractions import run_task as run_cover_fractions
from ..tasks.spectroscopy.parameters import COVER_FRACTIONS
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


@append_parameter_help(REDUCE_AND_CLASSIFY)
def reduce_and_classify(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    library: FilePath | None = None,
    library_field: str = "",
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    more_scenes: FilePath | Sequence[FilePath] = (),
    reachable: FilePath | None = None,
    classes: FilePath | None = None,
    features: FilePath | None = None,
    confidence: FilePath | None = None,
    probabilities: FilePath | None = None,
    places: FilePath | None = None,
    report: FilePath | None = None,
    table: FilePath | None = None,
    model: FilePath | None = None,
    distance: ChoiceLike = "principal-leveling",
    embedding: ChoiceLike = "kernel-pca",
    dimensions: int = 0,
    denoise: bool = True,
    neighbours: int = 12,
    sample_pixels: int = 25000,
    embed: ChoiceLike = "bands",
    classifier: ChoiceLike = "automatic",
    context: ChoiceLike = "automatic",
    clusters: int = 10,
    min_confidence: float | None = None,
    zero_is_class: bool = False,
    strength: float = 4.0,
    passes: int = 9,
    count: int = 20,
    landmarks: int = 2000,
    patch: int = 1,
    gain: float | None = None,
    radius: float = 0.0,
    bands: IntegersLike = (),
    skip: str = "",
    scaling: ChoiceLike = "per-band",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    scheduler: str = "",
    codec: ChoiceLike = "deflate",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Reduce the dimensionality of `scene` and classify it, or cluster it without training data.

    `training` is a vector file with `class_field`, a label raster, or a (rows, columns) array with
    0 for unlabelled pixels. `mask` is a vector file of the area of interest, and `extra` a list of
    ancillary rasters, such as a DEM. `more_scenes` lists further flight lines or plots, which are
    fitted and classified with `scene` as one mosaic. `more_training` lists further vector files,
    such as a labelled `places` output. `reachable` is a vector file of the polygons within which
    `places` are suggested.

    Returns each output by name and, with training data, the estimated overall `accuracy` with its
    interval from `accuracy_low` to `accuracy_high`. If no raster output is given a path, all are
    returned as arrays.
    """
    return run_with_arguments(REDUCE_AND_CLASSIFY, run_reduce_and_classify, locals())


@append_parameter_help(CLASSIFY)
def classify(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    library: FilePath | None = None,
    library_field: str = "",
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    more_scenes: FilePath | Sequence[FilePath] = (),
    reachable: FilePath | None = None,
    classes: FilePath | None = None,
    confidence: FilePath | None = None,
    probabilities: FilePath | None = None,
    places: FilePath | None = None,
    report: FilePath | None = None,
    table: FilePath | None = None,
    model: FilePath | None = None,
    classifier: ChoiceLike = "automatic",
    context: ChoiceLike = "automatic",
    clusters: int = 10,
    min_confidence: float | None = None,
    zero_is_class: bool = False,
    strength: float = 4.0,
    passes: int = 9,
    count: int = 20,
    bands: IntegersLike = (),
    skip: str = "",
    scaling: ChoiceLike = "per-band",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    scheduler: str = "",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Classify a scene or a feature raster, without a separate dimensionality reduction.

    `training` is a vector file with `class_field`, a label raster, or a (rows, columns) array with
    0 for unlabelled pixels.

    Returns each output by name and, with training data, the estimated overall `accuracy` with its
    interval from `accuracy_low` to `accuracy_high`. If no raster output is given a path, all are
    returned as arrays.
    """
    return run_with_arguments(CLASSIFY, run_classify, locals())


@append_parameter_help(COVER_FRACTIONS)
def cover_fractions(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    library: FilePath | None = None,
    library_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    more_scenes: FilePath | Sequence[FilePath] = (),
    fractions: FilePath | None = None,
    report: FilePath | None = None,
    model: FilePath | None = None,
    method: ChoiceLike = "automatic",
    zero_is_class: bool = False,
    bands: IntegersLike = (),
    skip: str = "",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    scheduler: str = "",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Estimate each class's fractional cover in every pixel, by spectral unmixing.

    The endmembers come from a spectral `library`, from pure `training` samples, or from both.

    Returns each output by name. Without a path, `fractions` is a (rows, columns, classes) array,
    with the classes sorted by value or by name. If both sources are given, the classes that are
    only in the library come last.
    """
    return run_with_arguments(COVER_FRACTIONS, run_cover_fractions, locals())


@append_parameter_help(MAP_QUANTITY)
def map_quantity(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    value_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    more_scenes: FilePath | Sequence[FilePath] = (),
    quantity: FilePath | None = None,
    uncertainty: FilePath | None = None,
    report: FilePath | None = None,
    model: FilePath | None = None,
    bands: IntegersLike = (),
    skip: str = "",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    scheduler: str = "",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Predict a continuous variable, such as biomass, with the half-width of its 90% interval.

    `training` is a vector file with `value_field`, a raster, or a (rows, columns) array with NaN
    where nothing was measured.

    Returns each output by name, and `rmse` and `r2` from spatial cross-validation. If neither
    raster output is given a path, both are returned as arrays.
    """
    return run_with_arguments(MAP_QUANTITY, run_map_quantity, locals())


@append_parameter_help(APPLY_MODEL)
def apply_model(
    scene: RasterLike,
    *,
    model: FilePath | None = None,
    mask: FilePath | None = None,
    extra: RasterLike | Sequence[RasterLike] = (),
    classes: FilePath | None = None,
    features: FilePath | None = None,
    confidence: FilePath | None = None,
    probabilities: FilePath | None = None,
    fractions: FilePath | None = None,
    quantity: FilePath | None = None,
    uncertainty: FilePath | None = None,
    min_confidence: float | None = None,
    corrections: ChoicesLike = ALL_CORRECTIONS,
    scheduler: str = "",
    codec: ChoiceLike = "deflate",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Apply the .bandfold file `model` to `scene`, without retraining.

    Returns the rasters that the model computes, by name. If none is given a path, all are returned
    as arrays.
    """
    return run_with_arguments(APPLY_MODEL, run_apply_model, locals())
