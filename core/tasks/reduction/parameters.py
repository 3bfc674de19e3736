"""The parameters, inputs and outputs of dimensionality reduction and band selection."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters import limits
from ...parameters.choices import (
    BandSelectionMethod,
    Distance,
    Embedding,
    EmbeddingTarget,
)
from ...parameters.common import (
    CompressionParameters,
    LabelParameters,
    SampleParameters,
    ScalingParameters,
    SceneParameters,
    SchedulerParameters,
    TaskParameters,
)
from ...parameters.group import ParameterGroup, RunSummary
from ...parameters.option import define_parameter
from ...parameters.outputs import OutputText
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase

_GRAPH_EMBEDDINGS = (Embedding.ISOMAP, Embedding.LAPLACIAN_EIGENMAPS, Embedding.LLE)


@dataclass(frozen=True, kw_only=True)
class BandDistanceParameters(SampleParameters):
    """All that determines the matrix of distances between bands."""

    distance: Distance = define_parameter(
        default=Distance.PRINCIPAL_LEVELING,
        label="Band distance",
        help="The dissimilarity between two bands, from which the embedding is computed. With the "
        "other defaults it has little effect on accuracy. The levelings and Hausdorff compare the "
        "shapes of objects in the two bands; Euclidean and Manhattan compare pixel values; "
        "Kullback–Leibler, Bhattacharyya and Chi-squared compare histograms.",
    )


@dataclass(frozen=True, kw_only=True)
class EmbeddingParameters(ParameterGroup):
    """The embedding method, for bands or for pixels."""

    embedding: Embedding = define_parameter(
        default=Embedding.KERNEL_PCA,
        label="Embedding",
        help="The dimensionality reduction method. Kernel PCA suits most scenes. Isomap, LLE and "
        "Laplacian eigenmaps use a nearest-neighbour graph of the bands or pixels. PCA, MNF and "
        "ICA are the standard linear transforms, and use no band distance.",
    )
    neighbours: int = define_parameter(
        default=12,
        label="Neighbours in the graph",
        help="The number of nearest neighbours of each band or pixel, for Isomap, Laplacian "
        "eigenmaps and LLE.",
        minimum=1,
        maximum=limits.MAX_NEIGHBOURS,
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if self.embedding not in _GRAPH_EMBEDDINGS:
            unused_names.add("neighbours")
        return unused_names


@dataclass(frozen=True, kw_only=True)
class BandAxesParameters(BandDistanceParameters, EmbeddingParameters):
    """All that determines the eigenvectors of the bands' embedding."""


@dataclass(frozen=True, kw_only=True)
class FeatureParameters(EmbeddingParameters):
    """The number and the order of the features that an embedding gives."""

    dimensions: int = define_parameter(
        default=0,
        label="Number of features (0 = automatic)",
        help="Features are the components that the dimensionality reduction outputs. Automatic is "
        "15 for a band embedding, and 30 for a pixel embedding.",
        minimum=0,
        maximum=limits.MAX_DIMENSIONS,
    )
    denoise: bool = define_parameter(
        default=True,
        label="Order features by signal-to-noise ratio",
        help="Rotates the features as MNF does, and discards the noisiest. Disable it only to "
        "reproduce the published methods exactly.",
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if self.embedding.is_linear:
            unused_names.add("denoise")
        return unused_names


@dataclass(frozen=True, kw_only=True)
class BandEmbeddingParameters(BandAxesParameters, FeatureParameters):
    """All that determines the features of a band embedding."""


@dataclass(frozen=True, kw_only=True)
class PixelEmbeddingParameters(FeatureParameters):
    """The landmarks and the kernel of a pixel embedding."""

    landmarks: int = define_parameter(
        default=2000,
        label="Landmark pixels",
        help="The pixel embedding is fitted on this many pixels, and extended from them to all "
        "others.",
        minimum=3,
        maximum=limits.MAX_LANDMARKS,
    )
    patch: int = define_parameter(
        default=1,
        label="Window size in pixels",
        help="A pixel embedding compares square windows of this width instead of single pixels.",
        minimum=1,
        maximum=limits.MAX_PATCH_SIZE,
    )
    gain: float | None = define_parameter(
        default=None,
        label="Proximity gain",
        help="The weight of spatial proximity in the kernel; 0 disables it. If empty, it is tuned "
        "on the training samples, or is 1 if there are none.",
        minimum=0,
        maximum=10_000,
        value_type=float,
    )
    radius: float = define_parameter(
        default=0.0,
        label="Proximity radius in pixels (0 = automatic)",
        help="The bandwidth of the spatial kernel. Automatic is tuned on the training samples, or "
        "is four times the spacing of the landmark pixels if there are none.",
        minimum=0,
        maximum=1_000_000,
    )


@dataclass(frozen=True, kw_only=True)
class ReductionParameters(BandEmbeddingParameters, PixelEmbeddingParameters):
    """A band embedding, a pixel embedding, or the second applied to the first."""

    embed: EmbeddingTarget = define_parameter(
        default=EmbeddingTarget.BANDS,
        label="What to embed",
        help="Bands is the fastest. Pixels adds a non-linear embedding of the pixels (manifold "
        "learning). With spatial proximity, spectrally similar pixels count as more similar if "
        "they are also near each other.",
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if self.embedding.is_linear:
            unused_names.add("embed")
        if self.embedding.is_linear or self.embed is EmbeddingTarget.BANDS:
            unused_names.update(("landmarks", "patch"))
        if self.embedding.is_linear or self.embed is not EmbeddingTarget.SPATIAL_PIXELS:
            unused_names.update(("gain", "radius"))
        # A pixel embedding takes band features as its input only in order to denoise it.
        uses_band_features = self.embed is EmbeddingTarget.BANDS or self.denoise
        if self.embedding.is_linear or not uses_band_features:
            unused_names.add("distance")
        return unused_names


@dataclass(frozen=True, kw_only=True)
class SmoothingParameters(ParameterGroup):
    """The edge-preserving filter that gives the spatial context."""

    strength: float = define_parameter(
        default=4.0,
        label="Smoothing strength",
        help="The strength of the edge-preserving filter that computes the spatial context. "
        "Higher values smooth across stronger edges.",
        minimum=0.01,
        maximum=1000,
    )
    passes: int = define_parameter(
        default=9,
        label="Smoothing passes",
        help="The number of iterations of the spatial context filter. More passes give a larger "
        "radius: nine give 46 pixels.",
        minimum=2,
        maximum=limits.MAX_CONTEXT_PASSES,
    )


@dataclass(frozen=True, kw_only=True)
class EmbedBandsParameters(
    BandEmbeddingParameters,
    SceneParameters,
    ScalingParameters,
    SchedulerParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `embed_bands`."""


@dataclass(frozen=True, kw_only=True)
class EmbedPixelsParameters(
    PixelEmbeddingParameters,
    LabelParameters,
    SceneParameters,
    ScalingParameters,
    SchedulerParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `embed_pixels`."""

    proximity: bool = define_parameter(
        default=True,
        label="Use spatial proximity",
        help="Spectrally similar pixels count as more similar if they are also near each other. "
        "The result then depends on location, so a saved model cannot be applied to another area.",
    )


@dataclass(frozen=True, kw_only=True)
class SpatialContextParameters(
    SmoothingParameters,
    SceneParameters,
    ScalingParameters,
    SchedulerParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `spatial_context`."""


@dataclass(frozen=True, kw_only=True)
class ExploreBandsParameters(
    BandAxesParameters, SceneParameters, ScalingParameters, TaskParameters
):
    """The parameters of `explore_bands`."""


@dataclass(frozen=True, kw_only=True)
class SelectBandsParameters(
    BandDistanceParameters,
    LabelParameters,
    SceneParameters,
    ScalingParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `select_bands`."""

    band_count: int = define_parameter(
        default=10,
        label="Number of bands",
        help="The number of bands to select. The report shows the gain from each additional band.",
        minimum=1,
        maximum=limits.MAX_SELECTED_BANDS,
        public_name="count",
    )
    band_method: BandSelectionMethod = define_parameter(
        default=BandSelectionMethod.AUTOMATIC,
        label="Method",
        help="Automatic selects the bands that retain the most of the scene's signal and of the "
        "separability of your classes. Band distance clusters similar bands, and selects one from "
        "each cluster.",
        public_name="method",
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if self.band_method is not BandSelectionMethod.BAND_DISTANCE:
            unused_names.add("distance")
        return unused_names


EMBED_BANDS = TaskSpec(
    name="embed_bands",
    parameter_class=EmbedBandsParameters,
    inputs=("mask",),
    outputs=("features", "matrix", "model"),
    phases=(Phase.SAMPLING_SCENE, Phase.COMPARING_BANDS, Phase.WRITING_OUTPUTS),
)


EMBED_PIXELS = TaskSpec(
    name="embed_pixels",
    parameter_class=EmbedPixelsParameters,
    inputs=("training", "more_training", "mask", "more_scenes"),
    outputs=("features", "model"),
    phases=(Phase.SAMPLING_SCENE, Phase.READING, Phase.EMBEDDING_PIXELS, Phase.WRITING_OUTPUTS),
)


SPATIAL_CONTEXT = TaskSpec(
    name="spatial_context",
    parameter_class=SpatialContextParameters,
    inputs=("mask",),
    outputs=("features",),
    phases=(Phase.SAMPLING_SCENE, Phase.WRITING_OUTPUTS),
)


EXPLORE_BANDS = TaskSpec(
    name="explore_bands",
    parameter_class=ExploreBandsParameters,
    inputs=("mask",),
    outputs=("report", "matrix", "table"),
    scalar_outputs=("dimension", "bad_bands"),
    phases=(Phase.SAMPLING_SCENE, Phase.COMPARING_BANDS, Phase.INSPECTING_BANDS, Phase.REPORTING),
)


SELECT_BANDS = TaskSpec(
    name="select_bands",
    parameter_class=SelectBandsParameters,
    inputs=("training", "mask", "more_scenes"),
    outputs=("report", "table", "features"),
    scalar_outputs=("selected",),
    phases=(Phase.SAMPLING_SCENE, Phase.SELECTING_BANDS, Phase.WRITING_OUTPUTS, Phase.REPORTING),
    primary_file_outputs=("report", "table"),
    output_texts={
        "features": OutputText(
            label="Selected bands",
            help="A raster of only the selected bands, with their wavelengths.",
        ),
    },
)
