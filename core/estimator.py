"""The band embedding as a scikit-learn transformer."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .engine.executor import Workspace
from .engine.resources import process_resource_limits
from .fitting.context import FitContext
from .io.rasters.arrays import create_raster_source
from .io.rasters.scene import read_scene
from .parameters.choices import Choice
from .parameters.common import PreprocessingParameters
from .runtime.errors import BandfoldError
from .runtime.execution import Runtime
from .tasks.reduction.band_features import fit_band_embedding, get_band_distances
from .tasks.reduction.parameters import EmbedBandsParameters

_DEFAULTS = EmbedBandsParameters()


class BandEmbedding(TransformerMixin, BaseEstimator):
    """Dimensionality reduction by an embedding of the bands, with the parameters of `embed_bands`.

    `fit` requires a (rows, columns, bands) image, because band distances compare spatial structure.
    `transform` accepts any array whose last axis is the bands. After fitting, `bands_` holds the
    indices of the bands in use, and `distances_` their distance matrix (None for PCA, MNF and ICA).
    """

    def __init__(
        self,
        distance: Choice | str | int = _DEFAULTS.distance.key,
        embedding: Choice | str | int = _DEFAULTS.embedding.key,
        dimensions: int = _DEFAULTS.dimensions,
        denoise: bool = _DEFAULTS.denoise,
        neighbours: int = _DEFAULTS.neighbours,
        sample_pixels: int = _DEFAULTS.sample_pixels,
        scaling: Choice | str | int = _DEFAULTS.scaling.key,
        seed: int = _DEFAULTS.seed,
    ) -> None:
        self.distance = distance
        self.embedding = embedding
        self.dimensions = dimensions
        self.denoise = denoise
        self.neighbours = neighbours
        self.sample_pixels = sample_pixels
        self.scaling = scaling
        self.seed = seed

    def fit(self, image: np.ndarray, y: object = None) -> BandEmbedding:
        """Fit on a (rows, columns, bands) image, with NaN for NoData. `y` is ignored."""
        if np.ndim(image) != 3:
            raise BandfoldError(
                f"fit needs an image of shape (rows, columns, bands), got shape {np.shape(image)}."
            )
        parameters = EmbedBandsParameters(**self.get_params())
        with process_resource_limits(), ExitStack() as exit_stack:
            scratch_directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
            scene, _ = read_scene(create_raster_source(image, scratch_directory / "array.tif"))
            context = FitContext.from_scene(
                scene,
                parameters=PreprocessingParameters.from_parameters(parameters),
                workspace=Workspace(scratch_directory=scratch_directory, exit_stack=exit_stack),
                runtime=Runtime.from_feedback(),
            )
            band_embedding = fit_band_embedding(context, parameters)
            self.distances_: Any = None
            if not parameters.embedding.is_linear:
                self.distances_ = get_band_distances(context, parameters)
        self.n_features_in_ = context.scene.band_count
        self.bands_ = context.bands.indices
        self._scaler = context.scene.create_scaler(context.bands)
        self._affine = band_embedding.select_leading_features(parameters.dimensions)
        return self

    def _get_column_indices(self, pixels: np.ndarray) -> np.ndarray | None:
        """Return each pixel's column index for destriping, or None if that does not apply.

        Destriping requires complete rows with the width of the fitted image.
        """
        stripes = self._scaler.stripes
        if not stripes or pixels.ndim != 3 or pixels.shape[1] != len(stripes.gains):
            return None
        return np.tile(np.arange(pixels.shape[1]), len(pixels))

    def transform(self, pixels: ArrayLike) -> np.ndarray:
        """Return the (..., features) float32 features of (..., bands) `pixels`; NaN for NoData."""
        check_is_fitted(self)
        masked_pixels: np.ma.MaskedArray = np.ma.asarray(pixels)
        if masked_pixels.shape[-1:] != (self.n_features_in_,):
            raise BandfoldError(
                f"The last axis must hold the {self.n_features_in_} bands that were fitted, "
                f"but pixels has shape {masked_pixels.shape}."
            )
        spectra: Any = masked_pixels.reshape(-1, self.n_features_in_)[:, self.bands_]
        spectra = spectra.astype(np.result_type(spectra.dtype, np.float32)).filled(np.nan)
        features = np.full((len(spectra), self._affine.output_count), np.nan, np.float32)
        if len(spectra):
            scaled = self._scaler(spectra, self._get_column_indices(masked_pixels))
            features[scaled.valid_mask] = self._affine(scaled.spectra)
        return features.reshape(*masked_pixels.shape[:-1], self._affine.output_count)
