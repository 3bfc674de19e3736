"""The parts of an HTML report, number formatting, and rendering through `template.html`.

The template selects a part's layout by the name of its class.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..methods.validation.accuracy import ConfusionMatrix, divide_or_nan
from ..model.legend import LegendClass
from ..runtime.version import VERSION

_MAX_CONFUSED_PAIR_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class CaptionedImage:
    """An image with a caption, and optionally a legend of classes."""

    png_base64: str
    caption: str
    legend: Sequence[LegendClass] = ()
    is_pixelated: bool = False


@dataclass(frozen=True, kw_only=True)
class Gallery:
    """A grid of small images."""

    images: Sequence[CaptionedImage]


@dataclass(frozen=True, kw_only=True)
class CodeBlock:
    """Preformatted text for the reader to copy."""

    text: str


@dataclass(frozen=True, kw_only=True)
class BlockQuote:
    """A paragraph for the reader to quote."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ColourLegend:
    """A legend of class colours, shared by the preceding images."""

    classes: Sequence[LegendClass]


@dataclass(frozen=True, kw_only=True)
class ClassSpectrumPlot:
    """A class's mean spectrum and its range, as SVG paths in a 100 × 100 view box."""

    legend_class: LegendClass
    mean_path: str
    range_path: str


@dataclass(frozen=True, kw_only=True)
class SpectrumPlots:
    """One plot per class, on common axes, each with the overall mean spectrum."""

    class_plots: Sequence[ClassSpectrumPlot]
    overall_mean_path: str


@dataclass(frozen=True, kw_only=True)
class MetricCards:
    """Headline metrics, each as (formatted value, name, explanation)."""

    cards: Sequence[tuple[str, str, str]]


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table with one header row."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # each cell is text or a `LegendClass`
    text_column_count: int = 1  # left-aligned; the remaining columns are numeric


@dataclass(frozen=True, kw_only=True)
class ConfusionTable:
    """A shaded confusion matrix."""

    classes: Sequence[LegendClass]
    confusion: ConfusionMatrix
    column_proportions: np.ndarray  # (classes, classes), normalised by column; sets the shading


@dataclass(frozen=True, kw_only=True)
class Section:
    """A heading and its content."""

    heading: str
    parts: Sequence[object]  # strings, which become paragraphs, and the types above


@dataclass
class Page:
    """A report: a title, a one-sentence summary, and sections."""

    title: str
    summary: str
    sections: list[Section] = field(default_factory=list)
    appendix_sections: Sequence[Section] = ()  # rendered after the run record


def format_percent(proportion: float, margin: float | None = None) -> str:
    """Return `proportion` as a percentage, ± `margin` in percentage points, or a dash for NaN.

    Both arguments are on a scale from 0 to 1.
    """
    if math.isnan(proportion):
        return "–"
    if margin is None:
        return f"{proportion:.1%}"
    return f"{proportion:.1%} ± {100 * margin:.1f}"


def format_number(value: float) -> str:
    """Return `value` to three significant digits or, from a magnitude of 100, as an integer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def create_confusion_section(
    classes: Sequence[LegendClass],
    confusion: ConfusionMatrix,
    sample_description: str,
    weighted_confusion: ConfusionMatrix | None = None,
    unit: str = "pixels",
) -> Section:
    """Return a section with the `confusion` matrix and its most confused pairs of classes.

    `sample_description` is a sentence on what was counted, and `unit` the plural noun for it. If
    the samples represent unequal areas, `weighted_confusion` supplies the proportions.
    """
    weighted_confusion = weighted_confusion or confusion
    proportions = divide_or_nan(weighted_confusion.counts, weighted_confusion.counts.sum(axis=0))
    parts: list[object] = [
        f"{sample_description} Rows are the mapped classes and columns are the labelled classes; "
        "the diagonal holds the correct classifications. Shading is the column proportion.",
        ConfusionTable(classes=classes, confusion=confusion, column_proportions=proportions),
    ]
    confused_pairs = weighted_confusion.find_most_confused_pairs(_MAX_CONFUSED_PAIR_COUNT)
    rows = []
    for reference_index, mapped_index in confused_pairs:
        count_text = f"{confusion.counts[mapped_index, reference_index]:,}"
        proportion_text = format_percent(proportions[mapped_index, reference_index])
        rows.append([classes[reference_index], classes[mapped_index], count_text, proportion_text])
    if rows:
        header = ["Labelled as", "Mapped as", unit.capitalize(), "Proportion of the labelled class"]
        parts.append("These classes are confused most often:")
        parts.append(Table(header=header, rows=rows, text_column_count=2))
    return Section(heading="Confusion matrix", parts=parts)


def render_page(page: Page, subject: str, warnings: Sequence[str]) -> str:
    """Return `page` as self-contained HTML, with all text escaped. `subject` is the subtitle."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["type_name"] = lambda part: type(part).__name__
    template = environment.get_template("template.html")
    return template.render(page=page, subject=subject, warnings=warnings, version=VERSION)
