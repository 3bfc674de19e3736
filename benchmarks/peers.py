"""Baselines: the classification workflows of other GIS software, implemented with scikit-learn."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.linalg import eigh
from sklearn.base import ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

_COMPONENT_COUNT = 15
_MAX_GRID_SEARCH_PIXELS = 2000
_MIN_STANDARD_DEVIATION = 1e-12
_NOISE_REGULARISATION = 1e-9  # relative to the mean noise variance
_MAJORITY_WINDOW_SHAPE = (5, 5)


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """A feature extraction followed by a classifier."""

    # Takes the (rows, columns, bands) cube and its (n, bands) valid pixels; returns (n, features).
    extract_features: Callable[[np.ndarray, np.ndarray], np.ndarray]
    fit_classifier: Callable[[np.ndarray, np.ndarray], ClassifierMixin]  # takes features and labels


def fit_grid_search_svm(features: np.ndarray, labels: np.ndarray, job_count: int = 1) -> SVC:
    """Return an RBF SVM fitted to (n, features) `features`, tuned as EnMAP-Box does by default.

    C and gamma range from 0.001 to 1,000, and are selected by three-fold macro F1.
    """
    candidates = np.logspace(-3, 3, 7)
    search = GridSearchCV(
        SVC(), {"C": candidates, "gamma": candidates}, scoring="f1_macro", cv=3, n_jobs=job_count
    )
    search_mask = np.random.default_rng(0).permutation(len(labels)) < _MAX_GRID_SEARCH_PIXELS
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about classes of one or two pixels
        search.fit(features[search_mask], labels[search_mask])
    return search.best_estimator_.fit(features, labels)


def _fit_random_forest(features: np.ndarray, labels: np.ndarray) -> RandomForestClassifier:
    return RandomForestClassifier(random_state=0).fit(features, labels)


def _standardise_bands(cube: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return (pixels - pixels.mean(axis=0)) / np.maximum(pixels.std(axis=0), _MIN_STANDARD_DEVIATION)


def _compute_pca(cube: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return PCA(min(_COMPONENT_COUNT, pixels.shape[1]), svd_solver="full").fit_transform(pixels)


def _compute_mnf(cube: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the minimum noise fraction components, with noise from horizontal differences."""
    differences = (cube[:, 1:] - cube[:, :-1]).reshape(-1, cube.shape[2])
    noise_covariance = np.cov(differences[np.isfinite(differences).all(axis=1)], rowvar=False)
    ridge = _NOISE_REGULARISATION * noise_covariance.diagonal().mean()
    noise_covariance[np.diag_indices_from(noise_covariance)] += ridge
    _, eigenvectors = eigh(np.cov(pixels, rowvar=False), noise_covariance)
    return pixels @ eigenvectors[:, ::-1][:, :_COMPONENT_COUNT]


BASELINES = {
    "SVM": Baseline(extract_features=_standardise_bands, fit_classifier=fit_grid_search_svm),
    "Forest": Baseline(extract_features=_standardise_bands, fit_classifier=_fit_random_forest),
    "PCA + SVM": Baseline(extract_features=_compute_pca, fit_classifier=fit_grid_search_svm),
    "MNF + SVM": Baseline(extract_features=_compute_mnf, fit_classifier=fit_grid_search_svm),
}


def apply_majority_filter(class_map: np.ndarray) -> np.ndarray:
    """Return the most frequent class in each 5 × 5 window of `class_map`, as ENVI does.

    The centre pixel's class wins a tie, and 0 is NoData.
    """
    best_votes = np.zeros(class_map.shape)
    filtered = np.zeros_like(class_map)
    for class_value in np.unique(class_map[class_map > 0]):
        indicator = (class_map == class_value).astype(float)
        votes = 2 * ndimage.convolve(indicator, np.ones(_MAJORITY_WINDOW_SHAPE)) + indicator
        filtered[votes > best_votes] = class_value
        best_votes = np.maximum(best_votes, votes)
    return np.where(class_map > 0, filtered, 0)


def classify_with_baseline(name: str, cube: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return the (rows, columns) class map of the baseline `name`.

    `cube` is (rows, columns, bands) with NaN as NoData; `training` is 0 where unlabelled.
    """
    baseline = BASELINES[name]
    valid_mask = np.isfinite(cube).all(axis=2)
    features = baseline.extract_features(cube, cube[valid_mask])
    features = features / features.var(axis=0).mean() ** 0.5
    labels = training[valid_mask]
    classifier = baseline.fit_classifier(features[labels > 0], labels[labels > 0])
    class_map = np.zeros_like(training)
    class_map[valid_mask] = classifier.predict(features)
    return class_map
