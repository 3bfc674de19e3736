"""The task Compare methods: a benchmark on the user's scene and labels."""

from __future__ import annotations

from ...runtime.errors import BandfoldError
from ..inputs import create_fit_context, open_scene, open_training_labels
from ..job import Job, TaskResults
from .comparison import evaluate_methods
from .parameters import CompareMethodsParameters
from .ranking import format_recommendation


def run_task(job: Job) -> TaskResults:
    """Evaluate the methods that `job` selects, log a recommendation, and write the outputs."""
    # Imported here because matplotlib loads slowly.
    from .comparison_report import create_comparison_page, format_comparison_csv

    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    if labels is None:
        raise BandfoldError(
            "Methods can only be compared on labels; give TRAINING or TRAINING_RASTER."
        )
    parameters = job.get_parameters(CompareMethodsParameters)
    results = evaluate_methods(create_fit_context(job, scene), labels, parameters)
    recommendation = format_recommendation(results, parameters.damage)
    job.runtime.logger.info(recommendation)
    if "table" in job.outputs:
        job.outputs.write_text("table", format_comparison_csv(results))
    if "report" in job.outputs:
        job.write_report(create_comparison_page, results, recommendation, parameters)
    return {}
