"""The API functions for band analysis, band selection and dimensionality reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..runtime.feedback import Feedback
from ..tasks.reduction.embed_bands import run_task as run_embed_bands
from ..tasks.reduction.embed_pixels import run_task as run_embed_pixels
from ..tasks.reduction.explore_bands import run_task as run_explore_bands
from ..tasks.reduction.parameters import (
    EMBED_BANDS,
    EMBED_PIXELS,
    EXPLORE_BANDS,
    SELECT_BANDS,
    SPATIAL_CONTEXT,
)
from ..tasks.reduction.select_bands import run_task as run_select_bands
from ..tasks.reduction.spatial_context import run_task as run_spatial_context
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


@append_parameter_help(EXPLORE_BANDS)
def explore_bands(
    scene: RasterLike,
    *,
    mask: FilePath | None = None,
    report: FilePath | None = None,
    matrix: FilePath | None = None,
    table: FilePath | None = None,
    distance: ChoiceLike = "principal-leveling",
    embedding: ChoiceLike = "kernel-pca",
    neighbours: int = 12,
    sample_pixels: int = 25000,
    bands: IntegersLike = (),
    skip: str = "",
    scaling: ChoiceLike = "per-band",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Detect the bad bands of `scene`, and estimate its intrinsic dimension.

    Returns each output by name, `dimension`, and `bad_bands` in the format of `skip`.
    """
    return run_with_arguments(EXPLORE_BANDS, run_explore_bands, locals())


@append_parameter_help(SELECT_BANDS)
def select_bands(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    mask: FilePath | None = None,
    more_scenes: FilePath | Sequence[FilePath] = (),
    report: FilePath | None = None,
    table: FilePath | None = None,
    features: FilePath | None = None,
    count: int = 10,
    method: ChoiceLike = "automatic",
    distance: ChoiceLike = "principal-leveling",
    sample_pixels: int = 25000,
    zero_is_class: bool = False,
    bands: IntegersLike = (),
    skip: str = "",
    scaling: ChoiceLike = "per-band",
    corrections: ChoicesLike = ALL_CORRECTIONS,
    seed: int = 0,
    codec: ChoiceLike = "deflate",
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Select the `count` most informative bands, for the classes of `training` if it is given.

    Returns each output by name, and `selected`: a string of the band numbers, the best first.
    """
    return run_with_arguments(SELECT_BANDS, run_select_bands, locals())


@append_parameter_help(EMBED_BANDS)
def embed_bands(
    scene: RasterLike,
    *,
    mask: FilePath | None = None,
    features: FilePath | None = None,
    matrix: FilePath | None = None,
    model: FilePath | None = None,
    distance: ChoiceLike = "principal-leveling",
    embedding: ChoiceLike = "kernel-pca",
    dimensions: int = 0,
    denoise: bool = True,
    neighbours: int = 12,
    sample_pixels: int = 25000,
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
    """Reduce the bands of `scene` to a few features, each a linear combination of bands.

    Returns each output by name. Without a path, `features` is a (rows, columns, features) array.
    """
    return run_with_arguments(EMBED_BANDS, run_embed_bands, locals())


@append_parameter_help(EMBED_PIXELS)
def embed_pixels(
    scene: RasterLike,
    *,
    training: RasterLike | None = None,
    class_field: str = "",
    more_training: FilePath | Sequence[FilePath] = (),
    mask: FilePath | None = None,
    more_scenes: FilePath | Sequence[FilePath] = (),
    features: FilePath | None = None,
    model: FilePath | None = None,
    embedding: ChoiceLike = "kernel-pca",
    dimensions: int = 0,
    proximity: bool = True,
    denoise: bool = True,
    neighbours: int = 12,
    landmarks: int = 2000,
    patch: int = 1,
    gain: float | None = None,
    radius: float = 0.0,
    zero_is_class: bool = False,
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
    """Compute a non-linear embedding of the pixels of `scene` (manifold learning).

    `training` is used only to tune the kernel.

    Returns each output by name. Without a path, `features` is a (rows, columns, features) array.
    """
    return run_with_arguments(EMBED_PIXELS, run_embed_pixels, locals())


@append_parameter_help(SPATIAL_CONTEXT)
def spatial_context(
    scene: RasterLike,
    *,
    mask: FilePath | None = None,
    features: FilePath | None = None,
    strength: float = 4.0,
    passes: int = 9,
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
    """Smooth the features of `scene` with an edge-preserving filter.

    Returns `features`: its path or, if none is given, a (rows, columns, features) array.
    """
    return run_with_arguments(SPATIAL_CONTEXT, run_spatial_context, locals())
