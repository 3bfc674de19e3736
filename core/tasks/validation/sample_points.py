"""The task Stratified random sampling: validation points on a class map, for the user to label."""

from __future__ import annotations

from ...engine.labels import create_no_overlap_error
from ...io.outputs.points import check_points_writable, write_points
from ...io.outputs.styles import create_validation_point_style
from ...model.legend import UNCLASSIFIED
from ...parameters.inputs import DESIGN_FIELDS, LABEL_FIELD
from ...runtime.feedback import Phase
from ..inputs import open_class_map, open_label_input
from ..job import Job, TaskResults
from .parameters import SamplePointsParameters
from .sampling_design import ASSUMED_ACCURACY, ValidationSample, sample_stratified_points


def run_task(job: Job) -> TaskResults:
    """Sample the map of `job`, and write the points with their sampling design."""
    parameters = job.get_parameters(SamplePointsParameters)
    raster, map_labels = open_class_map(job)
    check_points_writable(job.outputs, "points", DESIGN_FIELDS, raster.grid)
    training = open_label_input(job, "training", raster.grid, map_labels.data_region)
    if training and not training.window.pixel_count:
        raise create_no_overlap_error("training")

    sample = sample_stratified_points(
        map_labels,
        training,
        raster.grid,
        point_count=parameters.point_count,
        min_points_per_class=parameters.minimum,
        seed=parameters.seed,
        runtime=job.runtime.start_phase(Phase.SAMPLING_POINTS),
    )
    class_names = [name for name in map_labels.legend.names if name != UNCLASSIFIED]
    style = create_validation_point_style(LABEL_FIELD, class_names, DESIGN_FIELDS)
    attributes = sample.design.to_attributes()
    write_points(job.outputs, "points", raster.grid, sample.positions, attributes, style)

    job.runtime.logger.info(_describe_sample(sample, parameters))
    training_reminder = ", and the same TRAINING" if training else ""
    job.runtime.logger.info(
        "Hide the map. Give every point its true class in the field 'class', from the ground or "
        f"from finer imagery: {'; '.join(class_names)}. Then run Assess accuracy with the points "
        f"as REFERENCE{training_reminder}."
    )
    return {}


def _describe_sample(sample: ValidationSample, parameters: SamplePointsParameters) -> str:
    point_count = len(sample.positions)
    stratum_count = len(set(sample.design.stratum))
    explanation = ""
    if point_count > parameters.point_count:
        explanation = (
            f", more than COUNT so that each class has its MINIMUM of {parameters.minimum}"
        )
    elif point_count < parameters.point_count:
        explanation = ", which is every pixel that can be sampled"
    return (
        f"Drew {point_count:,} points in {stratum_count} classes{explanation}. If the overall "
        f"accuracy is about {ASSUMED_ACCURACY:.0%}, they estimate it to "
        f"± {100 * sample.margin_of_error:.1f} percentage points."
    )
