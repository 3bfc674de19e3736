"""The Manifold learning task: a feature raster from an embedding of the pixels."""

from __future__ import annotations

from functools import partial

from ...engine.labels import Labels
from ...fitting.graph_builder import GraphBuilder
from ...methods.embedding.pixels import DEFAULT_PIXEL_FEATURE_COUNT
from ...runtime.feedback import Phase
from ..inputs import create_fit_context, open_scene, open_training_labels
from ..job import Job, TaskResults
from ..model_outputs import finish_graph
from .band_features import (
    SNR_ORDERING_STEP,
    FeatureNode,
    add_band_embedding,
    add_snr_ordering,
    get_input_features,
)
from .outputs import write_feature_outputs
from .parameters import BandEmbeddingParameters, EmbedPixelsParameters
from .pixel_features import add_pixel_embedding


def _add_features(
    builder: GraphBuilder, labels: Labels | None, parameters: EmbedPixelsParameters
) -> FeatureNode:
    if parameters.embedding.is_linear:
        dimensions = parameters.dimensions or DEFAULT_PIXEL_FEATURE_COUNT
        return add_band_embedding(
            builder, BandEmbeddingParameters.from_parameters(parameters, dimensions=dimensions)
        )
    source = get_input_features(builder)
    if parameters.denoise and not source.step_names:
        # This task has no band distance for a band embedding, so it denoises with MNF alone.
        runtime = builder.context.runtime.start_phase(Phase.ORDERING_FEATURES)
        source = FeatureNode(
            node=add_snr_ordering(builder, source, runtime), step_names=(SNR_ORDERING_STEP,)
        )
    return add_pixel_embedding(
        builder,
        source,
        parameters,
        uses_proximity=parameters.proximity,
        sample_training=partial(builder.sample_training, labels) if labels else None,
    )


def run_task(job: Job) -> TaskResults:
    """Fit a pixel embedding on the scene, and write the requested outputs."""
    scene = open_scene(job)
    labels = open_training_labels(job, scene)
    builder = GraphBuilder(create_fit_context(job, scene))
    features = _add_features(builder, labels, job.get_parameters(EmbedPixelsParameters))
    fitted_graph = finish_graph(job, builder)
    del builder  # releases the sample's memory for the output pass
    write_feature_outputs(job, fitted_graph, features)
    return {}
