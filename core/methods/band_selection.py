"""Band selection by log-determinant criteria: signal against noise, and class separability."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from ..runtime.execution import Runtime
from .embedding.linear import compute_scatter_matrix, fit_mnf, fit_pca
from .sample import Sample

MIN_SIGNAL_VARIANCE = 2  # of an MNF component, whose noise variance is 1
LOW_SIGNAL_WEIGHT = 0.1  # of the signal criterion; the class criterion has weight 1
_HIGH_SIGNAL_WEIGHT = 1.5
_RIDGE = 1e-7  # of a band's variance, so that a duplicate band adds no information
_MNF_COMPONENT_COUNT = 25  # in which classes may differ
_PCA_COMPONENT_COUNT = 5  # for classes that vary from pixel to pixel as noise does
_MIN_WITHIN_CLASS_VARIANCE = 1e-3  # as a fraction of the scene's variance
_MAX_EXCHANGE_ROUNDS = 5
_MIN_SEPARABILITY_RATIO = 1.2  # for the selection with the low signal weight to be preferred
_NO_CLUSTER = -1


@dataclass(frozen=True, kw_only=True)
class BandCriterion:
    """The total (bands, bands) covariance, and its uninformative part.

    The information in a set of bands is log det(total) - log det(noise), over their submatrices.
    """

    total_covariance: np.ndarray
    noise_covariance: np.ndarray
    min_variance_ratio: float = 1.0  # of total to noise, above which a direction is significant
    weight: float = 1.0

    def compute_gains(self, selected_bands: Sequence[int]) -> np.ndarray:
        """Return the weighted information that each band would add to `selected_bands`."""
        total_variances = _compute_residual_variances(self.total_covariance, selected_bands)
        noise_variances = _compute_residual_variances(self.noise_covariance, selected_bands)
        return self.weight * np.log(total_variances / noise_variances)

    def _compute_variance_ratios(self, bands: Sequence[int]) -> np.ndarray:
        """Return the generalised eigenvalues of total and noise, descending and at least 1."""
        block = np.ix_(bands, bands)
        ratios = linalg.eigvalsh(self.total_covariance[block], self.noise_covariance[block])
        return ratios[::-1].clip(1)

    def compute_information(
        self, bands: Sequence[int], direction_count: int | None = None
    ) -> float:
        """Return the information in the best `direction_count` directions of `bands`, or in all."""
        return float(np.log(self._compute_variance_ratios(bands)[:direction_count]).sum())

    def compute_retained_fractions(self, ranked_bands: Sequence[int]) -> np.ndarray:
        """Return the fraction of all bands' information in each prefix of `ranked_bands`.

        Only as many directions count as are significant in all bands together.
        """
        ratios = self._compute_variance_ratios(range(len(self.total_covariance)))
        direction_count = max(int(np.sum(ratios > self.min_variance_ratio)), 1)
        retained_information = [
            self.compute_information(ranked_bands[:band_count], direction_count)
            for band_count in range(1, len(ranked_bands) + 1)
        ]
        total_information = np.log(ratios[:direction_count]).sum()
        return np.array(retained_information) / (total_information or np.nan)


def _compute_residual_variances(covariance: np.ndarray, predictors: Sequence[int]) -> np.ndarray:
    """Return each band's variance after regression on the bands `predictors`."""
    rows = covariance[list(predictors)]
    explained_variances = (rows * np.linalg.solve(rows[:, list(predictors)], rows)).sum(axis=0)
    return np.maximum(covariance.diagonal() - explained_variances, 1e-300)


def create_signal_criterion(sample: Sample) -> BandCriterion:
    """Return the criterion of the scene against the noise between neighbouring pixels."""
    total = compute_scatter_matrix(sample.spectra, sample.spectra.mean(axis=0, dtype=float))
    noise = compute_scatter_matrix(sample.compute_differences(sample.spectra)) / 2
    ridge = _RIDGE * np.diag(total.diagonal() + 1e-3 * total.diagonal().mean() + 1e-30)
    return BandCriterion(
        total_covariance=total + ridge,
        noise_covariance=noise + ridge,
        min_variance_ratio=MIN_SIGNAL_VARIANCE,
    )


def create_class_criterion(
    sample: Sample, signal: BandCriterion, spectra: np.ndarray, labels: np.ndarray
) -> BandCriterion:
    """Return Wilks' criterion for the (pixels, bands) training `spectra`, with equal class weights.

    A few training pixels appear to differ in every band. They are therefore used only within the
    leading components of `sample`, and all other variance counts as within-class variance.
    """
    mnf, _ = fit_mnf(sample.spectra, sample.compute_differences(sample.spectra))
    pca, _ = fit_pca(sample.spectra)
    axes = np.hstack([mnf.weights[:, :_MNF_COMPONENT_COUNT], pca.weights[:, :_PCA_COMPONENT_COUNT]])
    cholesky_factor = linalg.cholesky(signal.total_covariance)
    whitened_axes = cholesky_factor @ axes
    basis = linalg.orth(whitened_axes / np.linalg.norm(whitened_axes, axis=0), rcond=1e-4)
    loadings = cholesky_factor.T @ basis  # of uncorrelated features with a variance of 1
    features = spectra @ linalg.solve_triangular(cholesky_factor, basis)

    class_features = [features[labels == label] for label in np.unique(labels)]
    class_means = np.array([members.mean(axis=0) for members in class_features])
    between_scatter = compute_scatter_matrix(class_means, class_means.mean(axis=0))
    within_scatter = np.mean(
        [compute_scatter_matrix(members, members.mean(axis=0)) for members in class_features],
        axis=0,
    )
    # One pseudo-observation with the scene's variance regularises a very small training set.
    identity = np.eye(len(within_scatter))
    within_scatter += identity * (1 / len(labels) + _MIN_WITHIN_CLASS_VARIANCE)
    within_covariance = (
        signal.total_covariance + loadings @ (within_scatter - identity) @ loadings.T
    )
    return BandCriterion(
        total_covariance=within_covariance + loadings @ between_scatter @ loadings.T,
        noise_covariance=within_covariance,
    )


def cluster_bands(distances: np.ndarray, usable: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return each band's Ward cluster, from 0, given the (bands, bands) `distances`.

    The bands that `usable` does not select get -1.
    """
    cluster_ids = np.full(len(distances), _NO_CLUSTER)
    tree = hierarchy.linkage(squareform(distances[np.ix_(usable, usable)], checks=False), "ward")
    cluster_ids[usable] = hierarchy.cut_tree(tree, cluster_count).ravel()
    return cluster_ids


def _find_best_band(
    criteria: Sequence[BandCriterion], selected_bands: list[int], is_allowed: np.ndarray
) -> int:
    gains = sum(criterion.compute_gains(selected_bands) for criterion in criteria)
    allowed_gains = np.where(is_allowed, gains, -np.inf)
    allowed_gains[selected_bands] = -np.inf
    return int(allowed_gains.argmax())


def select_bands_greedily(
    criteria: Sequence[BandCriterion],
    cluster_ids: np.ndarray,
    band_count: int,
    runtime: Runtime,
    initial_bands: Sequence[int] = (),
) -> list[int]:
    """Return `band_count` bands, by forward selection and then exchanges that improve `criteria`.

    At most one band is selected from each cluster of the (bands,) `cluster_ids`, and none from -1.
    """

    def find_next_band(fixed_bands: list[int]) -> int:
        runtime.report_progress()
        is_allowed = ~np.isin(cluster_ids, [_NO_CLUSTER, *cluster_ids[fixed_bands]])
        return _find_best_band(criteria, fixed_bands, is_allowed)

    selected_bands = list(initial_bands)
    while len(selected_bands) < band_count:
        selected_bands.append(find_next_band(selected_bands))
    for _ in range(_MAX_EXCHANGE_ROUNDS):
        previous_bands = set(selected_bands)
        for _ in range(band_count):
            del selected_bands[0]
            selected_bands.append(find_next_band(selected_bands))
        if set(selected_bands) == previous_bands:
            break
    return selected_bands


def select_discriminative_bands(
    signal_criterion: BandCriterion,
    class_criterion: BandCriterion,
    cluster_ids: np.ndarray,
    band_count: int,
    runtime: Runtime,
) -> list[int]:
    """Return `band_count` bands that retain the signal and separate the classes.

    The separability of bands selected on few training pixels is optimistically biased. The signal
    therefore has a high weight, unless a low weight separates the classes much better.
    """
    signal_bands = select_bands_greedily([signal_criterion], cluster_ids, band_count, runtime)
    balanced_criteria = [replace(signal_criterion, weight=_HIGH_SIGNAL_WEIGHT), class_criterion]
    balanced_bands = select_bands_greedily(
        balanced_criteria, cluster_ids, band_count, runtime, initial_bands=signal_bands
    )
    separating_criteria = [replace(signal_criterion, weight=LOW_SIGNAL_WEIGHT), class_criterion]
    separating_bands = select_bands_greedily(separating_criteria, cluster_ids, band_count, runtime)
    separability = class_criterion.compute_information(separating_bands)
    if separability > _MIN_SEPARABILITY_RATIO * class_criterion.compute_information(balanced_bands):
        return separating_bands
    return balanced_bands


def rank_bands(
    criteria: Sequence[BandCriterion], selected_bands: Sequence[int], band_count: int
) -> list[int]:
    """Return `band_count` bands in order of information gain, with `selected_bands` first."""
    ranked_bands: list[int] = []
    is_allowed = np.isin(np.arange(len(criteria[0].total_covariance)), selected_bands)
    while len(ranked_bands) < band_count:
        if len(ranked_bands) == len(selected_bands):
            is_allowed[:] = True
        ranked_bands.append(_find_best_band(criteria, ranked_bands, is_allowed))
    return ranked_bands
