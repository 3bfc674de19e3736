"""The task Assess accuracy: a class map against independent reference data."""

from __future__ import annotations

import numpy as np

from ...engine.labels import create_no_overlap_error
from ...runtime.errors import BandfoldError
from ...runtime.feedback import Phase
from ...runtime.logger import Logger
from ..inputs import open_class_map, open_label_input
from ..job import Job, TaskResults
from ..postprocessing.merge_table import read_merge_table
from .assessment import Assessment, assess_map
from .assessment_report import (
    create_assessment_page,
    format_accuracy_statement,
    format_assessment_csv,
)
from .parameters import AssessAccuracyParameters


def run_task(job: Job) -> TaskResults:
    """Assess the map of `job`; return its overall accuracy, the interval of that, and kappa."""
    if job.request.scene is None or job.request.reference is None:
        raise BandfoldError("Give a class map as INPUT, and REFERENCE or REFERENCE_RASTER.")
    raster, map_labels = open_class_map(job)
    reference = open_label_input(job, "reference", raster.grid, map_labels.data_region)
    training_labels = open_label_input(job, "training", raster.grid, map_labels.data_region)
    if reference is None or not reference.window.pixel_count:
        raise create_no_overlap_error("reference")

    merge_table = None
    if job.request.merge:
        classes = (*map_labels.legend.classes, *reference.legend.classes)
        merge_table = read_merge_table(job.request.merge, classes)
    assessment = assess_map(
        map_labels,
        reference,
        training=training_labels or raster.training_footprint,
        grid=raster.grid,
        sampling=job.get_parameters(AssessAccuracyParameters).sampling,
        runtime=job.runtime.start_phase(Phase.ASSESSING_ACCURACY),
        merge_table=merge_table,
    )

    _log_assessment(assessment, job.runtime.logger)
    if "table" in job.outputs:
        job.outputs.write_text("table", format_assessment_csv(assessment))
    if "report" in job.outputs:
        job.write_report(create_assessment_page, assessment)
    return _create_results(assessment)


def _log_assessment(assessment: Assessment, logger: Logger) -> None:
    map_only_message = assessment.describe_map_only_classes()
    if map_only_message:
        logger.info(map_only_message)
    reference_only_message = assessment.describe_reference_only_classes()
    if reference_only_message:
        logger.warn(
            f"{reference_only_message} They count as errors; check their spelling or codes."
        )
    logger.info(format_accuracy_statement(assessment))


def _create_results(assessment: Assessment) -> TaskResults:
    if assessment.invalid_reason:
        lower_bound, upper_bound = assessment.accuracy_bounds or (None, None)
        return {
            "accuracy": None,
            "accuracy_low": lower_bound,
            "accuracy_high": upper_bound,
            "kappa": None,
        }
    overall_accuracy = assessment.metrics.overall_accuracy
    kappa = assessment.metrics.weighted_confusion.kappa
    return {
        "accuracy": float(overall_accuracy.value),
        "accuracy_low": float(overall_accuracy.lower_bound),
        "accuracy_high": float(overall_accuracy.upper_bound),
        "kappa": None if np.isnan(kappa) else kappa,
    }
