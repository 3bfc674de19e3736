"""The declarations of all tasks. Like each task's `parameters.py`, it needs no library."""

from .classification.parameters import APPLY_MODEL, CLASSIFY, REDUCE_AND_CLASSIFY
from .postprocessing.parameters import FINISH_MAP
from .products.parameters import LOAD_SAMPLE, OPEN_PRODUCT
from .reduction.parameters import (
    EMBED_BANDS,
    EMBED_PIXELS,
    EXPLORE_BANDS,
    SELECT_BANDS,
    SPATIAL_CONTEXT,
)
from .regression.parameters import MAP_QUANTITY
from .spectroscopy.parameters import COVER_FRACTIONS
from .validation.parameters import ASSESS_ACCURACY, COMPARE_METHODS, SAMPLE_POINTS

TASKS = (
    LOAD_SAMPLE,
    OPEN_PRODUCT,
    EXPLORE_BANDS,
    SELECT_BANDS,
    EMBED_BANDS,
    EMBED_PIXELS,
    SPATIAL_CONTEXT,
    REDUCE_AND_CLASSIFY,
    CLASSIFY,
    COVER_FRACTIONS,
    MAP_QUANTITY,
    APPLY_MODEL,
    COMPARE_METHODS,
    SAMPLE_POINTS,
    ASSESS_ACCURACY,
    FINISH_MAP,
)
