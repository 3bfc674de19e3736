"""Resampling a scene to the slightly shifted wavelengths of a model or another scene."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ..engine.scaling import NO_FILL, NoDataRanges, detect_undeclared_fill
from ..engine.scene import Scene, WindowData, WindowReader
from ..methods.embedding.linear import fit_mnf
from ..methods.resampling import compute_deinterpolation_weights, compute_spline_weights
from ..methods.sample import Sample
from ..model.bands import ScaledBands
from ..model.references import ReferenceSpectra
from ..model.window import PixelWindow

BAND_SHIFT_TOLERANCE = 0.02  # of the band spacing; a smaller shift is ignored

_CHUNK_PIXEL_COUNT = 2048
_MEAN_PIXEL_COUNT = 20_000
_MIN_SIGNIFICANT_WEIGHT = 0.1
_SUPPORT_RADIUS_TOLERANCES = 4  # the spline weights of more distant bands are negligible
_REFERENCE_PIXEL_COUNT = 4000
_REFERENCE_FEATURE_COUNT = 15
_MAX_RELATIVE_BIAS = 0.5  # of a band's mean; above it, the bias is subtracted, not divided out
_TIE_BREAK_NM = 1e-6


@dataclass(frozen=True, kw_only=True)
class SpectralResampler:
    """An affine map from a scene's stored values to physical values at `target_wavelengths`."""

    source_scene: Scene
    source_band_indices: np.ndarray
    target_wavelengths: np.ndarray  # nm
    source_mean: np.ndarray  # (source bands,)
    weights: np.ndarray  # (source bands, target bands), applied after subtracting `source_mean`
    target_mean: np.ndarray  # (target bands,)

    @classmethod
    def fit(
        cls,
        scene: Scene,
        band_indices: np.ndarray,
        stored_values: np.ndarray,
        target_wavelengths: np.ndarray,
        references: ReferenceSpectra | None,
    ) -> SpectralResampler:
        """Fit to `stored_values`, a (pixels, bands) sample of `band_indices` in `scene`.

        No interpolation restores an absorption line between two bands, and classifiers are
        sensitive to a bias that all pixels share. With `references`, that bias is removed too.
        """
        source_wavelengths = np.asarray(scene.wavelengths)[band_indices]
        subsample = stored_values[:: len(stored_values) // _MEAN_PIXEL_COUNT + 1]
        mean = np.nanmean(_to_physical_values(scene, band_indices, subsample), axis=0, dtype=float)
        weights = compute_spline_weights(source_wavelengths, target_wavelengths)
        bias = np.zeros(len(target_wavelengths))
        if references:
            candidates = (
                weights,
                compute_deinterpolation_weights(source_wavelengths, target_wavelengths),
            )
            biases = [
                references.estimate_resampling_bias(mean @ candidate) for candidate in candidates
            ]
            best_index = np.argmin([np.median(np.abs(band_biases)) for band_biases in biases])
            weights = candidates[best_index]
            bias = biases[best_index]
        resampled_mean = mean @ weights
        is_scalable = np.abs(bias) < _MAX_RELATIVE_BIAS * np.abs(resampled_mean)
        relative_bias = np.divide(
            bias, resampled_mean, out=np.zeros(len(resampled_mean)), where=is_scalable
        )
        return cls(
            source_scene=scene,
            source_band_indices=band_indices,
            target_wavelengths=target_wavelengths,
            source_mean=mean.astype(np.float32),
            weights=(weights * (1 - relative_bias)).astype(np.float32),
            target_mean=(resampled_mean - bias).astype(np.float32),
        )

    def __call__(self, stored_values: np.ndarray) -> np.ndarray:
        """Return (pixels, target bands) float32; NaN where NoData has a significant weight."""
        spectra = np.empty((len(stored_values), len(self.target_wavelengths)), np.float32)
        dependencies = (np.abs(self.weights) > _MIN_SIGNIFICANT_WEIGHT).astype(np.float32)
        for start in range(0, len(stored_values), _CHUNK_PIXEL_COUNT):
            chunk = np.s_[start : start + _CHUNK_PIXEL_COUNT]
            centred = (
                _to_physical_values(
                    self.source_scene, self.source_band_indices, stored_values[chunk]
                )
                - self.source_mean
            )
            nodata_mask = np.isnan(centred)
            centred[nodata_mask] = 0
            spectra[chunk] = centred @ self.weights + self.target_mean
            incomplete_rows = np.flatnonzero(nodata_mask.any(axis=1))
            depends_on_nodata = nodata_mask[incomplete_rows] @ dependencies > 0
            spectra[start + incomplete_rows] += np.where(depends_on_nodata, np.nan, 0)
        return spectra

    def create_resampled_scene(self) -> Scene:
        """Return a view of `source_scene` whose bands are `target_wavelengths`."""
        band_count = len(self.target_wavelengths)
        return replace(
            self.source_scene,
            layout=replace(self.source_scene.layout, dtype=np.dtype(np.float32)),
            open_bands=self._open_bands,
            spectral_band_mask=np.ones(band_count, bool),
            bad_band_mask=np.zeros(band_count, bool),
            wavelengths=self.target_wavelengths,
            scales=np.ones(band_count),
            offsets=np.zeros(band_count),
            nodata_ranges=NoDataRanges(
                lows=np.empty((0, band_count)), highs=np.empty((0, band_count))
            ),
            fill_rule=NO_FILL,
        )

    @contextmanager
    def _open_bands(self, bands: np.ndarray) -> Iterator[WindowReader]:
        with self.source_scene.open_bands(self.source_band_indices) as read_window:

            def read_resampled(window: PixelWindow) -> WindowData:
                stored_values, is_unmasked = read_window(window)
                spectra = self(stored_values)
                if not np.array_equal(bands, np.arange(len(self.target_wavelengths))):
                    spectra = spectra[:, bands]
                return spectra, is_unmasked

            yield read_resampled


def fit_reference_spectra(sample: Sample, bands: ScaledBands) -> ReferenceSpectra:
    """Return reference spectra of `sample` in MNF space, to estimate another scene's gain."""
    rng = np.random.default_rng(0)
    spectra = sample.spectra
    subsample = spectra[rng.permutation(len(spectra))[:_REFERENCE_PIXEL_COUNT]]
    first_indices, second_indices = sample.neighbour_pairs
    stride = len(first_indices) // _REFERENCE_PIXEL_COUNT + 1
    mnf, _ = fit_mnf(
        subsample, spectra[first_indices[::stride]] - spectra[second_indices[::stride]]
    )
    weights = mnf.truncate_outputs(_REFERENCE_FEATURE_COUNT).weights
    return ReferenceSpectra.fit(
        weights / (bands.highs - bands.lows)[:, None], bands.unscale_spectra(subsample)
    )


def find_support_bands(distances: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Return the indices of the source bands that contribute to any target band.

    `distances` is (target bands, source bands) and `tolerances` is (target bands,), both in nm.
    """
    return np.flatnonzero((_SUPPORT_RADIUS_TOLERANCES * tolerances > distances.T).any(axis=1))


def find_nearest_bands(distances: np.ndarray, target_indices: np.ndarray) -> np.ndarray:
    """Return each target band's nearest source band, from their (target, source) `distances` in nm.

    Where detectors overlap, two bands can share a wavelength. The tie goes to the one whose index
    equals the target's entry in `target_indices`.
    """
    is_other_index = np.arange(distances.shape[1]) != target_indices[:, None]
    return (distances + _TIE_BREAK_NM * is_other_index).argmin(axis=1)


def _to_physical_values(scene: Scene, bands: np.ndarray, stored_values: np.ndarray) -> np.ndarray:
    """Apply the scales and offsets of `bands`. Return float32, with NaN for NoData and fill."""
    with np.errstate(over="ignore"):
        values = stored_values.astype(np.float32) * scene.scales[bands].astype(np.float32)
    values += scene.offsets[bands].astype(np.float32)
    nodata_mask = scene.nodata_ranges.select_bands(bands).compute_nodata_mask(stored_values)
    if nodata_mask is not None:
        values[nodata_mask] = np.nan
    values[detect_undeclared_fill(stored_values, nodata_mask, scene.fill_rule)] = np.nan
    return values
