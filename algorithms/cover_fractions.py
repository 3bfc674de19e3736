"""The Processing algorithm `bandfold:coverfractions`."""

from collections.abc import Callable
from typing import Any

from ..core.tasks.spectroscopy.parameters import COVER_FRACTIONS
from .base import BandfoldAlgorithm, ToolboxGroup


class CoverFractions(BandfoldAlgorithm):
    """Spectral unmixing into the fractional cover of each class."""

    spec = COVER_FRACTIONS
    toolbox_group = ToolboxGroup.MAP
    title = "Spectral unmixing (cover fractions)"
    search_tags = (
        "abundance",
        "endmember",
        "spectral library",
        "subpixel",
        "fractional cover",
        "mixture analysis",
        "fcls",
    )
    help_text = """
        Estimates the fractional cover (abundance) of each land-cover class in every pixel. Use it
        where pixels are mixed, as most are at 30 m. It needs endmembers (pure spectra) for every
        class in the scene: from a spectral library, from training samples that each contain one
        class, or from both.

        Automatic fits a regression to synthetic mixtures of the endmembers, and handles spectral
        variability within a class. Linear unmixing is the standard fully constrained least squares
        method. With both, the fractions are non-negative and sum to 1.

        The output has one band for each class. The three most abundant are displayed in red, green
        and blue.
    """
    primary_inputs = ("training", "library")
    basic_options = ("fraction_method",)
    input_labels = {"training": "Endmember samples (pure ROIs)"}

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.spectroscopy.cover_fractions import run_task

        return run_task
