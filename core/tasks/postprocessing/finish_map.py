"""The task `finish_map`: reclassify, sieve and polygonize a class map."""

from __future__ import annotations

import numpy as np

from ...engine.labels import Labels
from ...io.outputs.accumulators import ChangeAccumulator
from ...io.outputs.class_map import ClassMapWriter
from ...model.legend import Legend, format_name_list
from ...runtime.errors import BandfoldError
from ...runtime.feedback import Phase
from ..inputs import open_class_map, open_workspace
from ..job import Job, TaskResults
from .merge_table import read_merge_table
from .merging import MergedLegend
from .parameters import FinishMapParameters
from .polygon_writer import PolygonWriter
from .polygonize import Polygonizer
from .report import PostprocessingResult, create_postprocessing_page, format_postprocessing_summary
from .sieve_pass import GroundAreas, SieveResult, iter_sieved_strips, sieve_map


def _merge_legend(job: Job, legend: Legend) -> MergedLegend:
    """Apply the table MERGE to `legend`, if there is one."""
    if not job.request.merge:
        return MergedLegend(legend=legend, parent_indices=np.arange(len(legend)))
    logger = job.runtime.logger
    table = read_merge_table(job.request.merge, legend.classes)
    for warning in table.collect_warnings(legend.classes):
        logger.warn(warning)
    names_without_parent = [entry.name for entry in legend.classes if not table.get_parent(entry)]
    if len(names_without_parent) == len(legend):
        raise BandfoldError(
            f"The first column of {table.file_name} names none of the map's classes, which are "
            f"{format_name_list(names_without_parent)}; check the spelling, swap its columns, or "
            "leave MERGE out if the map is merged already."
        )
    unlisted_names = [name for name in names_without_parent if not table.has_name(name)]
    if unlisted_names:
        logger.info(
            f"Classes that {table.file_name} leaves unchanged: {format_name_list(unlisted_names)}."
        )
    return table.merge_legend(legend)


def _apply_min_area(job: Job, class_map: Labels, ground_areas: GroundAreas) -> SieveResult | None:
    """Sieve `class_map`, unless MIN_AREA is 0."""
    min_area = job.get_parameters(FinishMapParameters).min_area
    if not min_area:
        return None
    logger = job.runtime.logger
    pixel_area = ground_areas.centre_pixel_area
    if not ground_areas.is_metric:
        logger.warn(
            "The map has no CRS that gives square metres, so MIN_AREA is taken in its own units, "
            f"in which a pixel's area is {pixel_area:g}."
        )
    if min_area <= pixel_area:
        logger.warn(
            f"MIN_AREA is {min_area:g}, and one pixel already covers {pixel_area:g}; it is an "
            "area, not a count of pixels or hectares."
        )
    workspace = open_workspace(job)
    runtime = job.runtime.start_phase(Phase.POSTPROCESSING)
    sieve_result = sieve_map(class_map, ground_areas, min_area, workspace, runtime)
    if sieve_result.isolated_count:
        logger.warn(
            "Clumps that remain below MIN_AREA, because only NoData borders them: "
            f"{sieve_result.isolated_count:,}."
        )
    return sieve_result


def _write_strips(
    job: Job,
    class_map: Labels,
    sieve_result: SieveResult | None,
    ground_areas: GroundAreas,
    *,
    raster_writer: ClassMapWriter | None,
    polygon_writer: PolygonWriter | None,
) -> ChangeAccumulator:
    """Pass the sieved map to the writers, finalize them, and return what the sieve changed."""
    changes = ChangeAccumulator(class_map.region, len(class_map.legend), ground_areas.pixel_areas)
    phase = Phase.POLYGONIZING if polygon_writer else Phase.WRITING_OUTPUTS
    runtime = job.runtime.start_phase(phase)
    polygonizer = None
    if polygon_writer:
        polygonizer = Polygonizer(is_anticlockwise=polygon_writer.preserves_orientation)
    for strip, before, after in iter_sieved_strips(class_map, sieve_result, runtime):
        changes.add(strip, before, after)
        if raster_writer:
            raster_writer.write(strip, after)
        if polygon_writer and polygonizer:
            pixel_areas = ground_areas.compute_pixel_areas(strip)
            for batch in polygonizer.add_strip(strip, after, pixel_areas):
                polygon_writer.write(batch, runtime)
    if raster_writer:
        raster_writer.finalize()
    if polygon_writer and polygonizer:
        polygon_writer.write(polygonizer.flush(), runtime)
        polygon_writer.finalize()
        if polygonizer.split_count:
            runtime.logger.warn(
                "Clumps with very many vertices were split along rows, into several polygons "
                "each. A larger MIN_AREA gives simpler polygons."
            )
    return changes


def run_task(job: Job) -> TaskResults:
    """Reclassify and sieve the input map, and stage the requested outputs.

    Reclassification comes first, since small clumps of sibling classes may form a large one.
    """
    raster, input_map = open_class_map(job)
    grid = raster.grid
    merged_legend = _merge_legend(job, input_map.legend)
    ground_areas = GroundAreas(grid)
    class_map = merged_legend.reclassify_labels(input_map) if job.request.merge else input_map
    classes = merged_legend.legend.classes

    # The writers are opened before the sieve runs, so that an unwritable output fails early.
    polygon_writer = None
    if "polygons" in job.outputs:
        area_field = "area_m2" if ground_areas.is_metric else "area"
        polygon_writer = PolygonWriter(job.outputs, classes, grid, area_field, job.exit_stack)
    raster_writer = None
    if "classes" in job.outputs:
        tags = raster.training_footprint.to_tags(grid) if raster.training_footprint else {}
        raster_writer = ClassMapWriter(
            job.outputs, classes, grid, input_map.region, tags, job.exit_stack
        )

    sieve_result = _apply_min_area(job, class_map, ground_areas)
    changes = _write_strips(
        job,
        class_map,
        sieve_result,
        ground_areas,
        raster_writer=raster_writer,
        polygon_writer=polygon_writer,
    )
    result = PostprocessingResult(
        original_classes=input_map.legend.classes,
        merged_legend=merged_legend,
        changes=changes,
        removed_clump_count=sieve_result.changed_count if sieve_result else None,
        polygon_counts=polygon_writer.polygon_counts if polygon_writer else None,
    )
    job.runtime.logger.info(format_postprocessing_summary(result))
    if "report" in job.outputs:
        job.write_report(create_postprocessing_page, result)
    return {}
