"""Gaussian maximum likelihood with equal priors, regularised for classes of very few pixels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
from scipy.linalg import solve_triangular

from ...kernels.algebra import apply_affine
from ...model.step import declare_array
from ...parameters.common import SeedParameters
from ...parameters.limits import MAX_COVARIANCE_VALUES
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ..embedding.linear import compute_scatter_matrix
from ..validation.folds import TrainingPixels
from .base import (
    ClassifierStep,
    FeatureView,
    FittedClassifier,
    compute_decisions,
    fit_with_grid_search,
)


@dataclass(frozen=True, kw_only=True)
class Shrinkage:
    """The regularisation of each class's covariance toward the pooled one (after Friedman 1989).

    With d features, the pooled covariance W, γ = `spherical_fraction` and ν = `pooled_weight` d,
    a class of n pixels whose centred outer products sum to S has the covariance

        (S + ν ((1 - γ) W + γ (trace(W) / d) I)) / (n - 1 + ν)
    """

    pooled_weight: float  # in pixels per feature
    spherical_fraction: float


_SPHERICAL_FRACTIONS = (1e-4, 1e-2, 0.3)
_POOLED_WEIGHTS = (1, 0.01, 100)
_SHRINKAGE_GRID = [
    Shrinkage(pooled_weight=pooled_weight, spherical_fraction=spherical_fraction)
    for spherical_fraction, pooled_weight in product(_SPHERICAL_FRACTIONS, _POOLED_WEIGHTS)
]


@dataclass(frozen=True, eq=False)
class GaussianClassifier(ClassifierStep):
    """Quadratic discriminant analysis. With log-likelihoods ℓ, a score is -log(1 + max(ℓ) - ℓₖ).

    The logarithm compresses the scores, because the far tails of a Gaussian overstate the odds.
    """

    means: Annotated[np.ndarray, declare_array("classes inputs")]
    whitening_matrices: Annotated[np.ndarray, declare_array("classes inputs inputs")]
    log_determinants: Annotated[np.ndarray, declare_array("classes")]  # of the covariances

    def check_fields(self) -> None:
        self.check_class_axis()

    @classmethod
    def from_samples(
        cls, features: np.ndarray, labels: np.ndarray, shrinkage: Shrinkage
    ) -> GaussianClassifier:
        """Return the classifier of (pixels, d) `features` and their class indices `labels`."""
        class_sizes = np.bincount(labels)
        class_count = len(class_sizes)
        feature_count = features.shape[1]
        identity = np.eye(feature_count)
        means = np.eye(class_count)[labels].T @ features / class_sizes[:, None]
        residuals = features - means[labels]

        pooled_covariance = compute_scatter_matrix(residuals)
        spherical_covariance = (pooled_covariance.diagonal().mean() or 1) * identity
        fraction = shrinkage.spherical_fraction
        prior_covariance = (1 - fraction) * pooled_covariance + fraction * spherical_covariance
        prior_weight = shrinkage.pooled_weight * feature_count

        whitening_matrices = []
        log_determinants = []
        for label, class_size in enumerate(class_sizes):
            class_scatter = class_size * compute_scatter_matrix(residuals[labels == label])
            cholesky_factor = np.linalg.cholesky(
                (class_scatter + prior_weight * prior_covariance) / (class_size - 1 + prior_weight)
            )
            whitening = solve_triangular(cholesky_factor, identity, lower=True).T.astype(np.float32)
            whitening_matrices.append(whitening)
            log_determinants.append(2 * np.log(cholesky_factor.diagonal()).sum())
        return cls(
            class_count=class_count,
            means=means,
            whitening_matrices=np.array(whitening_matrices),
            log_determinants=np.array(log_determinants),
        )

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        deviances = np.empty((len(pixels), self.class_count), np.float32)  # -2 ℓ, up to a constant
        for label in range(self.class_count):
            whitened = apply_affine(pixels - self.means[label], self.whitening_matrices[label])
            deviances[:, label] = np.einsum("ij,ij->i", whitened, whitened)
        deviances += self.log_determinants
        min_deviances = deviances.min(axis=1, keepdims=True)
        return compute_decisions(-np.log1p((deviances - min_deviances) / 2))


def fit(
    views: Mapping[str, FeatureView],
    training_pixels: TrainingPixels,
    parameters: SeedParameters,
    validate: bool,
    runtime: Runtime,
) -> FittedClassifier:
    """Return the classifier with the best view and shrinkage; see `fit_with_grid_search`."""
    class_count = training_pixels.class_count
    feature_count = max(view.values.shape[1] for view in views.values())
    covariance_value_count = class_count * feature_count**2
    if covariance_value_count > MAX_COVARIANCE_VALUES:
        raise BandfoldError(
            f"Maximum likelihood cannot hold {class_count} classes in {feature_count:,} bands: "
            f"their covariance matrices have {covariance_value_count:,} values, and the limit is "
            f"{MAX_COVARIANCE_VALUES:,}. Use Reduce and classify, which makes fewer features first."
        )

    def fit_step(
        features: np.ndarray, subset: TrainingPixels, shrinkage: Shrinkage
    ) -> ClassifierStep:
        return GaussianClassifier.from_samples(features, subset.labels, shrinkage)

    return fit_with_grid_search(
        fit_step, _SHRINKAGE_GRID, views, training_pixels, validate=validate, runtime=runtime
    )
