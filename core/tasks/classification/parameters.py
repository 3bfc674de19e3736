"""The parameters, inputs and outputs of classification and of applying a saved model."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters import limits
from ...parameters.choices import Classifier, ContextMode
from ...parameters.common import (
    CompressionParameters,
    CorrectionParameters,
    LabelParameters,
    ScalingParameters,
    SceneParameters,
    SchedulerParameters,
    SeedParameters,
    TaskParameters,
)
from ...parameters.group import ParameterGroup, RunSummary
from ...parameters.option import define_parameter
from ...parameters.task_spec import TaskSpec
from ...runtime.feedback import Phase
from ..active_learning.parameters import QueryParameters
from ..reduction.parameters import ReductionParameters, SmoothingParameters

_CLASSIFICATION_INPUTS = (
    "training",
    "more_training",
    "library",
    "mask",
    "extra",
    "more_scenes",
    "reachable",
)


@dataclass(frozen=True, kw_only=True)
class ClassifierParameters(SmoothingParameters, SeedParameters):
    """The classifier, and its use of spatial context."""

    classifier: Classifier = define_parameter(
        default=Classifier.AUTOMATIC,
        label="Classifier",
        help="Automatic is an ensemble of kernel ridge classifiers on each pixel's spectrum and "
        "spatial context, weighted by cross-validation on your training samples. Choose another "
        "to match an existing workflow. Spectral angle (SAM) compares the original spectra, and "
        "uses neither features nor context.",
    )
    context: ContextMode = define_parameter(
        default=ContextMode.AUTOMATIC,
        label="Spatial context",
        help="Whether a pixel's neighbourhood is used. It raises accuracy on farmland and can "
        "lower it in cities; Automatic cross-validates both on your training samples. "
        "Unsupervised classification uses it only if this is On.",
    )


@dataclass(frozen=True, kw_only=True)
class ConfidenceParameters(ParameterGroup):
    """The confidence below which a pixel is unclassified."""

    min_confidence: float | None = define_parameter(
        default=None,
        label="Minimum confidence (0 to 1)",
        help="Pixels with a lower confidence are mapped as Unclassified. If empty, no threshold "
        "is applied, except that a saved model applies the one that it was saved with.",
        minimum=0,
        maximum=1,
        value_type=float,
        is_reported_if_unset=False,
    )


@dataclass(frozen=True, kw_only=True)
class ClassificationParameters(
    ClassifierParameters, ConfidenceParameters, LabelParameters, QueryParameters
):
    """Supervised classification, or clustering if there is no training data."""

    clusters: int = define_parameter(
        default=10,
        label="Number of clusters (unsupervised classification)",
        help="The number of k-means clusters. It applies only if no training data is given.",
        minimum=2,
        maximum=limits.MAX_CLASSES,
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if run.has_training_data:
            unused_names.add("clusters")
            uses_context = self.context is not ContextMode.OFF
        else:
            unused_names.add("classifier")
            uses_context = self.context is ContextMode.ON
        if not uses_context:
            unused_names.update(("strength", "passes"))
        return unused_names


@dataclass(frozen=True, kw_only=True)
class ClassifyParameters(
    ClassificationParameters,
    SceneParameters,
    ScalingParameters,
    SchedulerParameters,
    TaskParameters,
):
    """The parameters of `classify`."""


@dataclass(frozen=True, kw_only=True)
class ReduceAndClassifyParameters(
    ReductionParameters,
    ClassificationParameters,
    SceneParameters,
    ScalingParameters,
    SchedulerParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `reduce_and_classify`."""


@dataclass(frozen=True, kw_only=True)
class ApplyModelParameters(
    ConfidenceParameters,
    CorrectionParameters,
    SchedulerParameters,
    CompressionParameters,
    TaskParameters,
):
    """The parameters of `apply_model`."""


REDUCE_AND_CLASSIFY = TaskSpec(
    name="reduce_and_classify",
    parameter_class=ReduceAndClassifyParameters,
    inputs=_CLASSIFICATION_INPUTS,
    outputs=(
        "classes",
        "features",
        "confidence",
        "probabilities",
        "places",
        "report",
        "table",
        "model",
    ),
    scalar_outputs=("accuracy", "accuracy_low", "accuracy_high"),
    phases=(
        Phase.SAMPLING_SCENE,
        Phase.COMPARING_BANDS,
        Phase.READING,
        Phase.TRAINING,
        Phase.WRITING_OUTPUTS,
        Phase.REPORTING,
    ),
)


CLASSIFY = TaskSpec(
    name="classify",
    parameter_class=ClassifyParameters,
    inputs=_CLASSIFICATION_INPUTS,
    outputs=("classes", "confidence", "probabilities", "places", "report", "table", "model"),
    scalar_outputs=("accuracy", "accuracy_low", "accuracy_high"),
    phases=(
        Phase.SAMPLING_SCENE,
        Phase.READING,
        Phase.TRAINING,
        Phase.WRITING_OUTPUTS,
        Phase.REPORTING,
    ),
)


APPLY_MODEL = TaskSpec(
    name="apply_model",
    parameter_class=ApplyModelParameters,
    inputs=("model", "mask", "extra"),
    outputs=(
        "classes",
        "features",
        "confidence",
        "probabilities",
        "fractions",
        "quantity",
        "uncertainty",
    ),
    phases=(Phase.SAMPLING_SCENE, Phase.WRITING_OUTPUTS),
)
