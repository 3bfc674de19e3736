"""The Processing algorithm `bandfold:explorebands`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.reduction.parameters import EXPLORE_BANDS
from .base import BandfoldAlgorithm, ToolboxGroup


class ExploreBands(BandfoldAlgorithm):
    """A report on band quality, band similarity and intrinsic dimension."""

    spec = EXPLORE_BANDS
    toolbox_group = ToolboxGroup.EXPLORE
    title = "Explore bands"
    search_tags = (
        "hyperspectral",
        "bad bands",
        "noise",
        "snr",
        "band quality",
        "misregistration",
        "distance matrix",
        "leveling",
        "hausdorff",
    )
    help_text = """
        Reports noisy and misregistered bands, the similarity between bands, and the intrinsic
        dimension of a scene. Run it first on a scene from an unfamiliar sensor.

        The report lists the bad bands in a format that you can paste into 'Bands to exclude' in the
        other algorithms. The band distance and the embedding affect the plots of band similarity,
        but not which bands are reported as bad.
    """
    basic_options = ("distance", "embedding")

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.reduction.explore_bands import run_task

        return run_task
