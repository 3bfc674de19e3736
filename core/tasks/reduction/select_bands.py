"""The Select bands task: the most informative subset of a scene's original bands."""

from __future__ import annotations

import numpy as np

from ...fitting.graph_builder import GraphBuilder
from ...runtime.feedback import Phase
from ..inputs import create_fit_context, open_scene, open_training_labels
from ..job import Job, TaskResults
from .band_selection import compute_band_selection
from .band_subset import write_band_subset
from .parameters import SelectBandsParameters
from .selection_report import create_selection_page, format_selection_csv, format_selection_summary


def run_task(job: Job) -> TaskResults:
    """Select the bands, and write the requested TABLE, FEATURES and REPORT."""
    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    parameters = job.get_parameters(SelectBandsParameters)
    builder = GraphBuilder(create_fit_context(job, scene))
    selection = compute_band_selection(builder, labels, parameters)
    job.runtime.logger.info(
        f"{format_selection_summary(selection)} The best first: {selection.selected_bands_text}"
    )
    if "table" in job.outputs:
        job.outputs.write_text("table", format_selection_csv(selection))
    if "features" in job.outputs:
        band_indices = np.sort(selection.selected_band_numbers) - 1
        runtime = job.runtime.start_phase(Phase.WRITING_OUTPUTS)
        write_band_subset(builder.executor, band_indices, job.outputs, parameters.codec, runtime)
    if "report" in job.outputs:
        job.write_report(create_selection_page, selection)
    return {"selected": selection.selected_bands_text}
