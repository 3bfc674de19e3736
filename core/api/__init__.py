"""The algorithms as Python functions, which accept files or arrays.

Each signature repeats its task's `TaskSpec`, so that editors can complete the keywords.
tests/core/test_api.py checks that the two agree.
"""

from .mapping import apply_model, classify, cover_fractions, map_quantity, reduce_and_classify
from .postprocessing import finish_map
from .products import load_sample, open_product
from .reduction import embed_bands, embed_pixels, explore_bands, select_bands, spatial_context
from .validation import assess_accuracy, compare_methods, sample_points

__all__ = [
    "apply_model",
    "assess_accuracy",
    "classify",
    "compare_methods",
    "cover_fractions",
    "embed_bands",
    "embed_pixels",
    "explore_bands",
    "finish_map",
    "load_sample",
    "map_quantity",
    "open_product",
    "reduce_and_classify",
    "sample_points",
    "select_bands",
    "spatial_context",
]
