"""The declarations of all output files and scalar results, for dialogs, the command and writers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import partial


class OutputKind(Enum):
    """The type of an output in QGIS."""

    RASTER = "raster"
    VECTOR = "vector"
    FILE = "file"


@dataclass(frozen=True, kw_only=True)
class OutputSpec:
    """The declaration of a file that a job can write."""

    kind: OutputKind
    suffixes: tuple[str, ...]  # the valid file name extensions, the default first
    label: str
    help: str
    file_type: str = ""  # the format's name in the file dialog, for `OutputKind.FILE`
    is_single_band: bool = False  # if so, the API returns a (rows, columns) array
    is_fraction: bool = False  # if so, its values and its display range are from 0 to 1

    @property
    def file_filter(self) -> str:
        """The name filter for Qt's file dialogs."""
        return f"{self.file_type} (*{self.suffixes[0]})"


@dataclass(frozen=True, kw_only=True)
class OutputText:
    """A task's replacement for the label and the help text of an output."""

    label: str
    help: str


@dataclass(frozen=True, kw_only=True)
class ScalarOutputSpec:
    """The declaration of a number or a string that a job returns."""

    label: str
    is_text: bool = False


_define_raster = partial(OutputSpec, kind=OutputKind.RASTER, suffixes=(".tif", ".tiff"))
_define_vector = partial(OutputSpec, kind=OutputKind.VECTOR, suffixes=(".gpkg", ".geojson"))
_define_csv = partial(OutputSpec, kind=OutputKind.FILE, suffixes=(".csv",), file_type="CSV files")

# The order of the layers is their stacking order in a project, from the bottom up.
OUTPUTS = {
    "scene": _define_raster(
        label="Sample scene", help="Indian Pines: 145 × 145 pixels in 200 bands."
    ),
    "cube": OutputSpec(
        kind=OutputKind.RASTER,
        suffixes=(".vrt", ".tif", ".tiff"),
        label="Cube",
        help="The product as one raster. A .vrt file references the product's pixels where "
        "possible, and otherwise a copy in the same directory. A .tif file is always a "
        "self-contained copy.",
    ),
    "features": _define_raster(
        label="Features",
        help="A raster with one band for each feature (component). The first three are displayed.",
    ),
    "probabilities": _define_raster(
        label="Class probabilities",
        help="One band for each class, named after it. A pixel's probabilities sum to 1.",
        is_fraction=True,
    ),
    "confidence": _define_raster(
        label="Confidence",
        help="The estimated probability, from 0 to 1, that each pixel is classified correctly.",
        is_single_band=True,
        is_fraction=True,
    ),
    "fractions": _define_raster(
        label="Cover fractions",
        help="One band for each class, named after it, with its abundance from 0 to 1.",
        is_fraction=True,
    ),
    "uncertainty": _define_raster(
        label="Uncertainty",
        help="The half-width of the 90% prediction interval around the predicted value.",
        is_single_band=True,
    ),
    "quantity": _define_raster(
        label="Predicted value",
        help="The prediction for every pixel, in the unit of the measurements.",
        is_single_band=True,
    ),
    "training": _define_vector(
        label="Sample training", help="Training polygons of 16 classes, in the field 'class'."
    ),
    "classes": _define_raster(
        label="Classified map",
        help="The class of every pixel, with class names and colours.",
        is_single_band=True,
    ),
    "polygons": _define_vector(
        label="Polygons",
        help="One polygon for each clump of the post-processed map, with its class name, colour "
        "and area.",
    ),
    "points": _define_vector(
        label="Validation points",
        help="Points with an empty field 'class', in which you enter the reference class.",
    ),
    "places": _define_vector(
        label="Suggested training points (active learning)",
        help="The points whose labels would be the most informative, the best first. Fill in their "
        "field 'class', and pass them to the next run as Additional training samples.",
    ),
    "report": OutputSpec(
        kind=OutputKind.FILE,
        suffixes=(".html", ".htm"),
        label="Report",
        help="A self-contained HTML file.",
        file_type="HTML files",
    ),
    "table": _define_csv(label="Table", help="The report's numbers, as CSV."),
    "matrix": _define_csv(
        label="Distance matrix", help="The distance between each pair of bands, as CSV."
    ),
    "model": OutputSpec(
        kind=OutputKind.FILE,
        suffixes=(".bandfold",),
        label="Model",
        help="The fitted model, which Apply a saved model applies to other scenes.",
        file_type="Bandfold models",
    ),
}
SCALAR_OUTPUTS = {
    "accuracy": ScalarOutputSpec(label="Overall accuracy"),
    "accuracy_low": ScalarOutputSpec(label="Overall accuracy, lower bound"),
    "accuracy_high": ScalarOutputSpec(label="Overall accuracy, upper bound"),
    "rmse": ScalarOutputSpec(label="Root mean squared error"),
    "r2": ScalarOutputSpec(label="Coefficient of determination (R²)"),
    "kappa": ScalarOutputSpec(label="Kappa"),
    "dimension": ScalarOutputSpec(label="Intrinsic dimension"),
    "selected": ScalarOutputSpec(label="Selected bands, the best first", is_text=True),
    "bad_bands": ScalarOutputSpec(label="Bad bands, for SKIP", is_text=True),
}
