"""The API function for post-classification processing."""

from __future__ import annotations

from typing import Any

from ..runtime.feedback import Feedback
from ..tasks.postprocessing.finish_map import run_task as run_finish_map
from ..tasks.postprocessing.parameters import FINISH_MAP
from .arguments import run_with_arguments
from .signatures import FilePath, RasterLike, append_parameter_help


@append_parameter_help(FINISH_MAP)
def finish_map(
    scene: RasterLike,
    *,
    merge: FilePath | None = None,
    classes: FilePath | None = None,
    polygons: FilePath | None = None,
    report: FilePath | None = None,
    min_area: float = 0.0,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Reclassify, sieve and polygonize the classified map `scene`.

    `merge` is a CSV table of class and parent class. Returns each output by name.
    """
    return run_with_arguments(FINISH_MAP, run_finish_map, locals())
