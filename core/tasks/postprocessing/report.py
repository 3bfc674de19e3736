"""The post-processing report: the merged classes, and the effect of the minimum mapping unit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...io.outputs.accumulators import ChangeAccumulator
from ...model.legend import LegendClass
from ...reporting.page import (
    CaptionedImage,
    ColourLegend,
    Gallery,
    Page,
    Section,
    Table,
    format_number,
    format_percent,
)
from .merging import MergedLegend

_AREA_TOLERANCE = 1e-9  # relative; the rounding error of a class that lost all of its area


@dataclass(frozen=True, kw_only=True)
class PostprocessingResult:
    """The data of the summary and the report."""

    original_classes: Sequence[LegendClass]
    merged_legend: MergedLegend
    changes: ChangeAccumulator
    removed_clump_count: int | None  # None without a minimum mapping unit
    polygon_counts: np.ndarray | None  # by class index; None without POLYGONS


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def format_postprocessing_summary(result: PostprocessingResult) -> str:
    """Return up to three sentences on the classes, the sieve and the polygons."""
    changes = result.changes
    class_count = len(result.merged_legend.legend)
    total_area = changes.areas_before.sum()
    classes_text = _format_count(class_count, "class", "classes")
    if len(result.original_classes) > class_count:
        classes_text += f", merged from {len(result.original_classes)},"
    area_text = f"{format_number(total_area)} {changes.pixel_areas.unit}"
    summary = f"The map shows {classes_text} over {area_text}."
    if result.removed_clump_count is not None:
        clumps_text = _format_count(result.removed_clump_count, "small clump", "small clumps")
        changed_percent = format_percent(changes.lost_areas.sum() / total_area)
        summary += f" The sieve removed {clumps_text}, which changed {changed_percent} of the area."
    if result.polygon_counts is not None:
        polygons_text = _format_count(result.polygon_counts.sum(), "polygon", "polygons")
        summary += f" The map has {polygons_text}."
    return summary


def _create_map_section(result: PostprocessingResult) -> Section:
    from ...reporting.plots import encode_class_png

    classes = result.merged_legend.legend.classes
    changes = result.changes
    after_png = encode_class_png(changes.thumbnail_after.to_class_indices(), classes)
    after_caption = "The post-processed map."
    layout_note = ""
    if changes.thumbnail_before.is_packed:
        layout_note = " Distant parts of the map are shown side by side."
    if result.removed_clump_count is None:
        image = CaptionedImage(
            png_base64=after_png,
            caption=after_caption + layout_note,
            legend=classes,
            is_pixelated=True,
        )
        return Section(heading="Map", parts=[image])
    before_png = encode_class_png(changes.thumbnail_before.to_class_indices(), classes)
    before_caption = f"Before sieving.{layout_note}"
    images = [
        CaptionedImage(png_base64=before_png, caption=before_caption, is_pixelated=True),
        CaptionedImage(png_base64=after_png, caption=after_caption, is_pixelated=True),
    ]
    return Section(heading="Map", parts=[Gallery(images=images), ColourLegend(classes=classes)])


def _format_member_names(result: PostprocessingResult, parent_index: int) -> str:
    member_indices = np.flatnonzero(result.merged_legend.parent_indices == parent_index)
    return "; ".join(result.original_classes[index].name for index in member_indices.tolist())


def _compute_areas_after(changes: ChangeAccumulator) -> np.ndarray:
    is_all_lost = np.isclose(changes.areas_before, changes.lost_areas, rtol=_AREA_TOLERANCE, atol=0)
    retained_areas = np.where(is_all_lost, 0, changes.areas_before - changes.lost_areas)
    return retained_areas + changes.gained_areas


def _create_class_section(result: PostprocessingResult) -> Section:
    legend = result.merged_legend.legend
    unit = result.changes.pixel_areas.unit
    areas_before = result.changes.areas_before
    areas_after = _compute_areas_after(result.changes)
    columns: dict[str, Iterable[object]] = {"Class": legend.classes}
    if legend.classes != tuple(result.original_classes):
        columns["Merged from"] = [
            _format_member_names(result, parent_index) for parent_index in range(len(legend))
        ]
    text_column_count = len(columns)
    columns["Value"] = legend.values
    columns[f"Area ({unit})"] = map(format_number, areas_after)
    columns["Proportion"] = map(format_percent, areas_after / areas_after.sum())
    note = "Areas are pixel counts of the map, and are not adjusted for classification errors."
    if result.removed_clump_count is not None:
        columns[f"Before sieving ({unit})"] = map(format_number, areas_before)
        columns["Change"] = [f"{change:+.1%}" for change in areas_after / areas_before - 1]
        note += (
            " A minimum mapping unit reduces the area of fragmented and narrow classes, and "
            "increases that of compact ones. Therefore assess the accuracy of the post-processed "
            "map, not that of the input."
        )
    if result.polygon_counts is not None:
        columns["Polygons"] = [f"{count:,}" for count in result.polygon_counts]
    rows = list(zip(*columns.values(), strict=True))
    table = Table(header=list(columns), rows=rows, text_column_count=text_column_count)
    return Section(heading="Classes", parts=[note, table])


def create_postprocessing_page(result: PostprocessingResult) -> Page:
    """Return the report of `finish_map`."""
    return Page(
        title="Post-processed classification",
        summary=format_postprocessing_summary(result),
        sections=[_create_map_section(result), _create_class_section(result)],
    )
