"""The features of Reduce and classify: a band embedding, and optionally a pixel embedding."""

from __future__ import annotations

from collections.abc import Callable

from ...fitting.graph_builder import GraphBuilder
from ...fitting.training import TrainingSet
from ...parameters.choices import Embedding, EmbeddingTarget
from .band_features import FeatureNode, add_band_embedding, get_input_features
from .parameters import BandEmbeddingParameters, ReductionParameters
from .pixel_features import add_pixel_embedding


def add_reduced_features(
    builder: GraphBuilder,
    parameters: ReductionParameters,
    sample_training: Callable[[], TrainingSet] | None = None,
) -> FeatureNode:
    """Add the features that `parameters` describe to the graph.

    `sample_training` returns the training set. It is called only to tune a pixel embedding.
    """
    if parameters.embed is EmbeddingTarget.BANDS or parameters.embedding.is_linear:
        return add_band_embedding(builder, parameters)
    if parameters.denoise:
        band_parameters = BandEmbeddingParameters.from_parameters(
            parameters, embedding=Embedding.KERNEL_PCA, dimensions=0
        )
        source = add_band_embedding(builder, band_parameters)
    else:
        source = get_input_features(builder)
    return add_pixel_embedding(
        builder,
        source,
        parameters,
        uses_proximity=parameters.embed is EmbeddingTarget.SPATIAL_PIXELS,
        sample_training=sample_training,
    )
