"""The parameters, inputs and outputs of accuracy assessment and of the comparison of methods."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

from ...parameters import limits
from ...parameters.choices import (
    Classifier,
    ContextMode,
    Distance,
    Embedding,
    EmbeddingTarget,
    Perturbation,
    SamplingDesign,
    SplitStrategy,
)
from ...parameters.common import (
    LabelParameters,
    SampleParameters,
    ScalingParameters,
    SceneParameters,
    SeedParameters,
    TaskParameters,
)
from ...parameters.group import RunSummary, reuse_parameter
from ...parameters.option import define_parameter
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase
from ..classification.parameters import ClassifierParameters
from ..reduction.parameters import ReductionParameters

# Maps a parameter of a single method to its list-valued counterpart in the comparison.
_LIST_PARAMETER_NAMES = {"distance": "distances", "embed": "embed_list"}


@dataclass(frozen=True, kw_only=True)
class SamplePointsParameters(LabelParameters, SeedParameters, TaskParameters):
    """The parameters of `sample_points`."""

    point_count: int = define_parameter(
        default=300,
        label="Number of points",
        help="Points are allocated to the classes in proportion to area. 300 estimate overall "
        "accuracy to about ± 5 percentage points, and four times as many halve that margin. The "
        "log gives the margin for your map.",
        minimum=1,
        maximum=limits.MAX_VALIDATION_POINTS,
        public_name="count",
    )
    minimum: int = define_parameter(
        default=20,
        label="Minimum points per class",
        help="Rare classes get this many points, so that the accuracy of each can be estimated. "
        "With many classes, the sample can exceed the number of points.",
        minimum=1,
        maximum=limits.MAX_MINIMUM_POINTS_PER_CLASS,
    )


@dataclass(frozen=True, kw_only=True)
class AssessAccuracyParameters(LabelParameters, TaskParameters):
    """The parameters of `assess_accuracy`."""

    sampling: SamplingDesign = define_parameter(
        default=SamplingDesign.AUTOMATIC,
        label="Sampling design",
        help="Automatic uses the weights stored in points from Stratified random sampling. It "
        "weights other points by class area without estimating corrected areas, and treats "
        "polygons as chosen by hand. Choose Random only for a simple random sample, or one "
        "stratified by map class.",
    )


@dataclass(frozen=True, kw_only=True)
class CompareMethodsParameters(
    SampleParameters, LabelParameters, SceneParameters, ScalingParameters, TaskParameters
):
    """The parameters of `compare_methods`."""

    distances: tuple[Distance, ...] = define_parameter(
        default=(Distance.PRINCIPAL_LEVELING, Distance.HAUSDORFF, Distance.EUCLIDEAN),
        label="Band distances",
        help="Each is evaluated with each embedding.",
    )
    embeddings: tuple[Embedding, ...] = define_parameter(
        default=(Embedding.KERNEL_PCA, Embedding.PCA, Embedding.MNF),
        label="Embeddings",
        help="The baseline, which is all bands without an embedding, is always included.",
    )
    dimension_list: tuple[int, ...] = define_parameter(
        default=(0, 5, 10, 20, 30),
        label="Numbers of features",
        help="A list, such as 5, 10, 20. The value 0 means each method's automatic number.",
        minimum=0,
        maximum=limits.MAX_DIMENSIONS,
        public_name="dimensions",
    )
    embed_list: tuple[EmbeddingTarget, ...] = define_parameter(
        default=(EmbeddingTarget.BANDS,),
        label="What to embed",
        help="Each is evaluated with each embedding. Embedding pixels is slower than embedding "
        "bands.",
        public_name="embed",
    )
    classifier_list: tuple[Classifier, ...] = define_parameter(
        default=(Classifier.AUTOMATIC,),
        label="Classifiers",
        help="Each is evaluated with each method.",
        public_name="classifier",
    )
    split: SplitStrategy = define_parameter(
        default=SplitStrategy.DISJOINT,
        label="Train/test split",
        help="Disjoint patches trains on some training regions and tests on others (spatial "
        "cross-validation). Collocated trains and tests within the same regions, so its accuracy "
        "is optimistically biased.",
    )
    damage: Perturbation = define_parameter(
        default=Perturbation.NONE,
        label="Simulated noise or misregistration",
        help="Adds increasing noise or shifts in up to 20 contiguous bands, to measure the "
        "robustness of each method.",
    )
    denoise: bool = reuse_parameter(ReductionParameters, "denoise")
    samples: int = define_parameter(
        default=20,
        label="Training pixels per class",
        help="They are sampled again in each repeat, and other labelled pixels form the test set.",
        minimum=1,
        maximum=2000,
    )
    repeats: int = define_parameter(
        default=5,
        label="Repeats",
        help="The number of train/test splits. More repeats resolve smaller differences in "
        "accuracy.",
        minimum=2,
        maximum=100,
    )
    neighbours: int = reuse_parameter(ReductionParameters, "neighbours")
    landmarks: int = reuse_parameter(ReductionParameters, "landmarks")
    gain: float | None = reuse_parameter(ReductionParameters, "gain")
    radius: float = reuse_parameter(ReductionParameters, "radius")
    context: ContextMode = reuse_parameter(ClassifierParameters, "context")

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        methods = [
            ReductionParameters.from_parameters(self, embedding=embedding, embed=embed)
            for embedding, embed in product(self.embeddings, self.embed_list)
        ]
        unused_by_all = set.intersection(*(method.get_unused_names(run) for method in methods))
        unused_names.update(_LIST_PARAMETER_NAMES.get(name, name) for name in unused_by_all)
        return unused_names


SAMPLE_POINTS = TaskSpec(
    name="sample_points",
    parameter_class=SamplePointsParameters,
    inputs=("training",),
    outputs=("points",),
    phases=(Phase.READING, Phase.SAMPLING_POINTS),
    reads_classes=False,
)


ASSESS_ACCURACY = TaskSpec(
    name="assess_accuracy",
    parameter_class=AssessAccuracyParameters,
    inputs=("reference", "training", "merge"),
    outputs=("report", "table"),
    scalar_outputs=("accuracy", "accuracy_low", "accuracy_high", "kappa"),
    phases=(Phase.READING, Phase.ASSESSING_ACCURACY, Phase.REPORTING),
)


COMPARE_METHODS = TaskSpec(
    name="compare_methods",
    parameter_class=CompareMethodsParameters,
    inputs=("training", "more_training", "mask", "extra", "more_scenes"),
    outputs=("report", "table"),
    phases=(Phase.SAMPLING_SCENE, Phase.COMPARING_METHODS, Phase.REPORTING),
)
