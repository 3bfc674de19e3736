"""The names that each step and its fields have in a saved model. Never change one of these strings.

The Python classes and fields can be renamed freely, but a class must keep the order of its fields.
"""

from __future__ import annotations

from ..model.step import Affine
from ..model.stored_names import StoredStep
from .classifiers.ancillary import ClassifierFallback, Standardisation
from .classifiers.base import ClassAndMargin
from .classifiers.confidence import ClassProbabilities, ConfidenceCalibration
from .classifiers.ensemble import KernelRidgeEnsemble
from .classifiers.forest import RandomForest
from .classifiers.format_1 import LegacyConfidence, LegacyKernelEnsemble
from .classifiers.maximum_likelihood import GaussianClassifier
from .classifiers.nearest_neighbour import NearestNeighbour
from .classifiers.novelty import NoveltyScore
from .classifiers.spectral_angle import SpectralAngleMapper, UnitNormalisation
from .classifiers.svm import SupportVectorMachine
from .embedding.diffusion import DiffusionMapExtension
from .embedding.isomap import IsomapExtension
from .embedding.kernel_pca import NystroemExtension
from .embedding.laplacian import LaplacianEigenmapExtension
from .embedding.lle import LocallyLinearExtension
from .embedding.pixels import PatchFeatures
from .gaussian_process import PredictionInterval
from .regression import ClippedWeightedSum, KernelRegression, MissingDataFallback, SimplexProjection
from .spatial_context import SpatialContext
from .spectral_shape import ShapeFeatures
from .unmixing import LinearUnmixing

STORED_STEPS = (
    StoredStep(kind="affine", step_type=Affine, field_names=("weights", "offset")),
    StoredStep(
        kind="context", step_type=SpatialContext, field_names=("widths", "channels", "guides")
    ),
    StoredStep(kind="patches", step_type=PatchFeatures, field_names=("side", "channels")),
    StoredStep(
        kind="kernel-placement",
        step_type=NystroemExtension,
        field_names=("points", "width", "radius", "gain", "weights", "offset"),
    ),
    StoredStep(
        kind="geodesic-placement",
        step_type=IsomapExtension,
        field_names=(
            "points",
            "width",
            "radius",
            "gain",
            "neighbours",
            "geodesics",
            "weights",
            "offset",
        ),
    ),
    StoredStep(
        kind="laplacian-placement",
        step_type=LaplacianEigenmapExtension,
        field_names=(
            "points",
            "width",
            "radius",
            "gain",
            "neighbours",
            "coordinates",
            "stretch",
            "heat_width",
        ),
    ),
    StoredStep(
        kind="reconstruction-placement",
        step_type=LocallyLinearExtension,
        field_names=("points", "width", "radius", "gain", "neighbours", "coordinates", "among"),
    ),
    StoredStep(
        kind="diffusion-placement",
        step_type=DiffusionMapExtension,
        field_names=("points", "width", "radius", "gain", "weights"),
    ),
    StoredStep(
        kind="kernel-blend",
        step_type=LegacyKernelEnsemble,
        field_names=("classes", "centres", "ends", "widths", "weights", "labels"),
    ),
    StoredStep(
        kind="support-vectors",
        step_type=SupportVectorMachine,
        field_names=("classes", "vectors", "ends", "weights", "intercepts", "width"),
    ),
    StoredStep(
        kind="nearest-point",
        step_type=NearestNeighbour,
        field_names=("classes", "points", "labels"),
    ),
    StoredStep(
        kind="forest",
        step_type=RandomForest,
        field_names=(
            "classes",
            "features",
            "roots",
            "nodes",
            "thresholds",
            "starts",
            "labels",
            "shares",
        ),
    ),
    StoredStep(
        kind="confidence", step_type=LegacyConfidence, field_names=("logistic", "known", "reach")
    ),
    StoredStep(
        kind="novelty",
        step_type=NoveltyScore,
        field_names=("whitening", "known", "factors", "trust"),
    ),
    StoredStep(kind="calibration", step_type=ConfidenceCalibration, field_names=("logistic",)),
    StoredStep(
        kind="kernel-regression",
        step_type=KernelRegression,
        field_names=("scales", "centres", "weights", "offset", "width", "power"),
    ),
    StoredStep(kind="nearest-shares", step_type=SimplexProjection, field_names=("classes",)),
    StoredStep(
        kind="unmixing", step_type=LinearUnmixing, field_names=("endmembers", "spans", "labels")
    ),
    StoredStep(
        kind="bounded-sum", step_type=ClippedWeightedSum, field_names=("weights", "low", "high")
    ),
    StoredStep(
        kind="half-width", step_type=PredictionInterval, field_names=("usual", "blind", "factor")
    ),
    StoredStep(kind="unless-gap", step_type=MissingDataFallback, field_names=("values", "bands")),
    StoredStep(
        kind="shape",
        step_type=ShapeFeatures,
        field_names=("lows", "spans", "weights", "offset", "shift", "shaped"),
    ),
    StoredStep(
        kind="view-blend",
        step_type=KernelRidgeEnsemble,
        field_names=(
            "classes",
            "centres",
            "ends",
            "widths",
            "weights",
            "shares",
            "own_shares",
            "slopes",
            "intercepts",
            "residuals",
            "stands_out",
        ),
    ),
    StoredStep(kind="standardised", step_type=Standardisation, field_names=("means", "factors")),
    StoredStep(kind="fallback", step_type=ClassifierFallback, field_names=("classes", "bands")),
    StoredStep(kind="unit-spectra", step_type=UnitNormalisation, field_names=("lows", "spans")),
    StoredStep(
        kind="spectral-angle",
        step_type=SpectralAngleMapper,
        field_names=("classes", "references", "starts"),
    ),
    StoredStep(
        kind="gaussians",
        step_type=GaussianClassifier,
        field_names=("classes", "means", "whitenings", "log_determinants"),
    ),
    StoredStep(kind="winner", step_type=ClassAndMargin, field_names=("classes",)),
    StoredStep(
        kind="probabilities", step_type=ClassProbabilities, field_names=("classes", "logistic")
    ),
)
