"""Bandfold's public Python API, which does not depend on QGIS. See docs/python.md.

Names are imported lazily, so that QGIS can list the algorithms before their dependencies are
installed.
"""

from typing import TYPE_CHECKING, Any

from .runtime.errors import BandfoldError
from .runtime.feedback import Feedback
from .runtime.version import VERSION

if TYPE_CHECKING:
    from .api import (
        apply_model,
        assess_accuracy,
        classify,
        compare_methods,
        cover_fractions,
        embed_bands,
        embed_pixels,
        explore_bands,
        finish_map,
        load_sample,
        map_quantity,
        open_product,
        reduce_and_classify,
        sample_points,
        select_bands,
        spatial_context,
    )
    from .estimator import BandEmbedding
    from .io.sample_scene import indian_pines

__all__ = [
    "VERSION",
    "BandEmbedding",
    "BandfoldError",
    "Feedback",
    "apply_model",
    "assess_accuracy",
    "classify",
    "compare_methods",
    "cover_fractions",
    "embed_bands",
    "embed_pixels",
    "explore_bands",
    "finish_map",
    "indian_pines",
    "load_sample",
    "map_quantity",
    "open_product",
    "reduce_and_classify",
    "sample_points",
    "select_bands",
    "spatial_context",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "BandEmbedding":
        from .estimator import BandEmbedding

        return BandEmbedding
    if name == "indian_pines":
        from .io.sample_scene import indian_pines

        return indian_pines
    from . import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
