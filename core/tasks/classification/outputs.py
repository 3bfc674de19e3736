"""Writing a classification's outputs: rasters, query points, model, table and report."""

from __future__ import annotations

from dataclasses import replace

from ...engine.executor import TileExecutor
from ...engine.labels import Labels
from ...fitting.fitted_graph import FittedGraph
from ...io.outputs.accumulators import ConfidenceAccumulator
from ...io.outputs.sinks import MapStatistics, TileConsumer, write_rasters
from ...io.outputs.thumbnail import read_scene_thumbnail, select_composite_bands
from ...methods.validation.accuracy_estimate import NO_ESTIMATE_MESSAGE, AccuracyEstimate
from ...model.model import CONFIDENCE_OUTPUT, PROBABILITIES, Model, RasterOutput
from ...parameters.common import CompressionParameters
from ...runtime.feedback import Phase
from ...runtime.logger import Logger
from ..active_learning.query_points import QueryPointSelector
from ..job import Job, TaskResults
from ..model_outputs import create_model, write_model
from ..reduction.band_features import FeatureNode
from .classification_fit import ClassificationFit
from .cross_validation import CrossValidationResult
from .leave_one_scene_out import SceneScore, score_scenes
from .parameters import ClassificationParameters, ClassifierParameters
from .report import MapSummary, create_classification_page, format_class_csv
from .report_figures import FigureData
from .scenes_report import format_scene_accuracy
from .training_report import format_misclassified_groups


def write_outputs(
    job: Job,
    fitted_graph: FittedGraph,
    classification: ClassificationFit,
    *,
    features: FeatureNode | None,
    candidate_area: Labels | None,
) -> TaskResults:
    """Write the requested outputs in one pass over the scene, and return the estimated accuracy.

    `features` is the node for FEATURES, if the task has that output. `candidate_area` limits the
    query points. A clustering has no accuracy, so its result is empty.
    """
    model = _create_classification_model(job, fitted_graph, classification, features)
    executor = fitted_graph.executor
    outputs = job.outputs
    if "probabilities" in outputs and "probabilities" not in model.raster_outputs:
        job.runtime.logger.info("Clusters have no probabilities, so PROBABILITIES is not written.")
        outputs.discard_output("probabilities")
    runtime = job.runtime.start_phase(Phase.WRITING_OUTPUTS)

    tile_consumers: list[TileConsumer] = []
    training_footprint = None
    accumulator = None
    if classification.validation is not None:
        training_footprint = classification.validation.training_set.footprint
        accumulator = ConfidenceAccumulator(executor.scene.region)
        tile_consumers.append(accumulator)
    query_selector = None
    if "places" in outputs:
        query_selector = QueryPointSelector(
            job,
            strategy=classification.query_strategy,
            class_names=classification.legend.names,
            training_footprint=training_footprint,
            candidate_area=candidate_area,
        )
        tile_consumers.append(query_selector)

    needs_statistics = "report" in outputs or "table" in outputs
    codec = job.get_parameters(CompressionParameters).codec
    statistics = write_rasters(
        model,
        executor,
        outputs,
        collect_statistics=needs_statistics,
        runtime=runtime,
        training_footprint=training_footprint,
        tile_consumers=tile_consumers,
        codec=codec,
    )
    if query_selector is not None:
        query_selector.write_query_points(executor.scene.grid)
    write_model(job, model)
    return _summarise_map(job, executor, classification, statistics, accumulator)


def _create_classification_model(
    job: Job,
    fitted_graph: FittedGraph,
    classification: ClassificationFit,
    features: FeatureNode | None,
) -> Model:
    rasters = {}
    if features is not None:
        rasters["features"] = features.to_raster()
    rasters["confidence"] = CONFIDENCE_OUTPUT
    if classification.validation is not None:
        rasters["probabilities"] = RasterOutput.from_legend(PROBABILITIES, classification.legend)
    model = create_model(
        job, fitted_graph, rasters, step_names=features.step_names if features else ()
    )
    min_confidence = job.get_parameters(ClassificationParameters).min_confidence
    return replace(model, legend=classification.legend, min_confidence=min_confidence or 0.0)


def _summarise_map(
    job: Job,
    executor: TileExecutor,
    classification: ClassificationFit,
    statistics: MapStatistics | None,
    accumulator: ConfidenceAccumulator | None,
) -> TaskResults:
    """Log the map's accuracy, write TABLE and REPORT, and return the task's results."""
    validation = classification.validation
    estimate = None
    novelty_thumbnail = None
    results: TaskResults = {}
    if accumulator is not None and validation is not None:
        first_estimate = accumulator.estimate_accuracy(validation.effective_group_count)
        validation = validation.flag_hard_labels(first_estimate)
        if validation.can_estimate_accuracy:
            # Estimated again, since hard labels lower the effective group count.
            estimate = accumulator.estimate_accuracy(validation.effective_group_count)
        novelty_thumbnail = accumulator.thumbnail.image
        _log_accuracy(validation, estimate, job.runtime.logger)
        results = {
            "accuracy": estimate.accuracy if estimate else None,
            "accuracy_low": estimate.lower_bound if estimate else None,
            "accuracy_high": estimate.upper_bound if estimate else None,
        }
    if statistics is None:
        return results

    summary = MapSummary(
        classes=statistics.classes,
        class_thumbnail=statistics.thumbnail,
        areas=statistics.class_areas,
        area_unit=statistics.area_unit,
        validation=validation,
        accuracy_estimate=estimate,
        novelty_thumbnail=novelty_thumbnail,
    )
    if "table" in job.outputs:
        job.outputs.write_text("table", format_class_csv(summary))
    if "report" in job.outputs:
        scene_scores = _score_mosaic_scenes(job, executor, classification)
        figure_data = _read_figure_data(job, executor, classification)
        job.write_report(create_classification_page, summary, figure_data, scene_scores)
    return results


def _log_accuracy(
    validation: CrossValidationResult, estimate: AccuracyEstimate | None, logger: Logger
) -> None:
    lines = [*validation.format_log_lines(), format_misclassified_groups(validation)]
    if estimate is None:
        lines.append(NO_ESTIMATE_MESSAGE)
    else:
        lines.extend([estimate.summary_message, estimate.novelty_message])
    for line in lines:
        if line:
            logger.info(line)


def _score_mosaic_scenes(
    job: Job, executor: TileExecutor, classification: ClassificationFit
) -> list[SceneScore]:
    """Log and return the leave-one-scene-out scores; none unless the scene is a labelled mosaic."""
    if classification.refit_inputs is None or classification.validation is None:
        return []
    runtime = job.runtime.without_progress()
    scores = score_scenes(
        executor,
        classification.refit_inputs,
        classification.validation.training_set.training_pixels,
        job.get_parameters(ClassifierParameters),
        runtime,
    )
    runtime.logger.info(format_scene_accuracy(scores))
    return scores


def _read_figure_data(
    job: Job, executor: TileExecutor, classification: ClassificationFit
) -> FigureData:
    scene = executor.scene
    band_indices = executor.bands.indices
    runtime = job.runtime.without_progress()
    is_feature_raster = bool(scene.provenance.step_names)
    composite_band_indices = band_indices[
        select_composite_bands(
            len(band_indices), executor.wavelengths, is_feature_raster=is_feature_raster
        )
    ]
    seed = job.get_parameters(ClassifierParameters).seed
    class_spectra = classification.compute_class_spectra(executor, seed, runtime)
    return FigureData(
        grid=scene.grid,
        thumbnail=read_scene_thumbnail(scene, composite_band_indices, runtime),
        composite_band_numbers=composite_band_indices + 1,
        class_spectra=class_spectra,
        band_numbers=band_indices + 1,
        wavelengths=executor.wavelengths,
    )
