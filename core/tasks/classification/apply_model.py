"""The Apply model task: a saved model's rasters for its training scene or for another scene."""

from __future__ import annotations

from dataclasses import replace

from ...engine.executor import TileExecutor
from ...fitting.transfer import adapt_scene_to_model
from ...io.outputs.accumulators import ConfidenceAccumulator
from ...io.outputs.sinks import write_rasters
from ...methods.steps import STORED_STEPS
from ...methods.validation.accuracy_estimate import MIN_REPORTED_NOVEL_FRACTION
from ...model.file import load_model
from ...model.model import NOVELTY, Model
from ...runtime.errors import BandfoldError
from ...runtime.feedback import Phase
from ...runtime.logger import Logger
from ..inputs import open_scene, open_workspace
from ..job import Job, TaskResults
from .parameters import ApplyModelParameters

_OUTPUT_NAMES_BY_MODEL_TYPE = {
    "classification": {"classes", "features", "confidence", "probabilities"},
    "unmixing": {"fractions"},
    "regression": {"quantity", "uncertainty"},
}


def run_task(job: Job) -> TaskResults:
    """Load MODEL, adapt the scene to it, and write the requested rasters."""
    if job.request.model is None:
        raise BandfoldError("No model was given; choose a .bandfold file as MODEL.")
    parameters = job.get_parameters(ApplyModelParameters)
    model = load_model(job.request.model, STORED_STEPS)
    _discard_unsupported_outputs(job, model)
    scene = open_scene(job, model.training_scene.is_legacy_read_mode)
    workspace = open_workspace(job)
    scene, bands = adapt_scene_to_model(
        model, scene, parameters.corrections, job.runtime.start_phase(Phase.SAMPLING_SCENE)
    )
    executor = TileExecutor(scene, bands, model.graph, workspace)
    min_confidence = parameters.min_confidence
    if min_confidence is not None:
        model_parameters = {**model.parameters, "min_confidence": min_confidence}
        model = replace(model, min_confidence=min_confidence, parameters=model_parameters)

    accumulator = ConfidenceAccumulator(scene.region) if NOVELTY in model.graph.nodes else None
    tile_consumers = [accumulator] if accumulator else []
    write_rasters(
        model,
        executor,
        job.outputs,
        collect_statistics=False,
        runtime=job.runtime.start_phase(Phase.WRITING_OUTPUTS),
        tile_consumers=tile_consumers,
        codec=parameters.codec,
    )
    if accumulator:
        _log_novel_fraction(accumulator, job.runtime.logger)
    return {}


def _log_novel_fraction(accumulator: ConfidenceAccumulator, logger: Logger) -> None:
    region_count = 0  # the novel fraction does not depend on it
    novel_fraction = accumulator.estimate_accuracy(region_count).novel_fraction
    if novel_fraction >= MIN_REPORTED_NOVEL_FRACTION:
        logger.info(
            f"{novel_fraction:.0%} of the map is unlike all training data of the model (outliers)."
        )


def _discard_unsupported_outputs(job: Job, model: Model) -> None:
    """Discard the requested outputs that `model` cannot write; raise if that leaves none."""
    unsupported_names = [name for name in job.outputs.paths if name not in model.output_names]
    supported_text = " and ".join(name.upper() for name in model.output_names)
    cause = f"This model makes only {supported_text}"
    if len(unsupported_names) == len(job.outputs.paths):
        raise BandfoldError(f"{cause}; ask for that instead.")
    # The dialog requests the usual outputs of every model type, so other types' get no warning.
    same_type_names: set[str] = set()
    for output_names in _OUTPUT_NAMES_BY_MODEL_TYPE.values():
        if not output_names.isdisjoint(model.output_names):
            same_type_names |= output_names
    for name in unsupported_names:
        if name in same_type_names:
            job.runtime.logger.warn(f"{cause}, so {name.upper()} is not written.")
        job.outputs.discard_output(name)
