"""Band quality: each band's signal-to-noise ratio, and its misregistration against other bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..runtime.execution import Runtime
from .distances.masked_window import MaskedWindow
from .embedding.linear import compute_scatter_matrix
from .sample import Sample

MIN_SNR = 5
MIN_SHIFT_PIXELS = 0.75
_MAX_SNR = 1e6
_REGRESSION_BAND_THRESHOLD = 20  # noise is estimated by regression above this band count
_MIN_PIXELS_PER_BAND = 3  # in a regression on the bands
_REGISTRATION_PIXEL_COUNT = 25_000
_MAX_OFFSET_PIXELS = 10
_MIN_PEAK_DEVIATIONS = 7  # standard deviations of a phase correlation of pure noise
_MIN_OFFSET_PIXELS = 0.6  # smaller offsets are noise, and would accumulate from band to band
_RIDGE = 1e-9


@dataclass(frozen=True, kw_only=True)
class BandQuality:
    """Each band's signal-to-noise ratio and shift."""

    snr: np.ndarray  # (bands,)
    shifts: np.ndarray  # (bands, 2): pixels down and right; 0 for a registered band

    @property
    def statuses(self) -> np.ndarray:
        """Each band's status: "ok", "noisy" or "shifted"."""
        noise_statuses = np.where(self.snr < MIN_SNR, "noisy", "ok")
        return np.where(self.shifts.any(axis=1), "shifted", noise_statuses)


def _add_ridge(covariance: np.ndarray) -> np.ndarray:
    return covariance + _RIDGE * np.diag(covariance.diagonal() + covariance.diagonal().mean())


def estimate_snr(sample: Sample) -> np.ndarray:
    """Return each band's ratio of signal variance to noise variance.

    The noise is the residual of a regression on all other bands. With few bands or pixels, it is
    estimated from the differences between neighbouring pixels.
    """
    pixel_count, band_count = sample.spectra.shape
    covariance = compute_scatter_matrix(sample.spectra, sample.spectra.mean(axis=0, dtype=float))
    if band_count > _REGRESSION_BAND_THRESHOLD and pixel_count > _MIN_PIXELS_PER_BAND * band_count:
        precisions = np.linalg.inv(_add_ridge(covariance)).diagonal()
        noise_variances = pixel_count / (pixel_count - band_count) / precisions
    else:
        difference_scatter = compute_scatter_matrix(sample.compute_differences(sample.spectra))
        noise_variances = difference_scatter.diagonal() / 2
    return np.clip(covariance.diagonal() / np.maximum(noise_variances, 1e-30) - 1, 0, _MAX_SNR)


def _create_hann_taper(row_count: int, column_count: int) -> np.ndarray:
    return np.outer(np.hanning(row_count + 2)[1:-1], np.hanning(column_count + 2)[1:-1])


class _PhaseCorrelator:
    """Phase correlation between two bands, summed over several windows of a scene."""

    def __init__(self, windows: Sequence[MaskedWindow]) -> None:
        self._windows = windows
        self._shape = tuple(np.max([window.valid_mask.shape for window in windows], axis=0))
        self._tapers = [_create_hann_taper(*window.valid_mask.shape) for window in windows]

    def compute_fft(self, band: int) -> np.ndarray:
        """Return the Fourier transform of `band` in each window, centred and tapered."""
        images = np.zeros((len(self._windows), *self._shape), np.float32)
        for image, window, taper in zip(images, self._windows, self._tapers, strict=True):
            is_valid = window.valid_mask
            centred = window.values[:, band] - window.values[:, band].mean()
            image[: is_valid.shape[0], : is_valid.shape[1]][is_valid] = centred * taper[is_valid]
        return fft.rfft2(images)

    def estimate_offset(
        self, moving_fft: np.ndarray, reference_fft: np.ndarray | None
    ) -> np.ndarray | None:
        """Return the (down, right) offset from the reference image, in pixels.

        Return None if there is no reference, or if the correlation peak is not significant.
        """
        if reference_fft is None:
            return None
        cross_power = moving_fft * reference_fft.conj()
        correlation = fft.irfft2(
            (cross_power / np.maximum(np.abs(cross_power), 1e-20)).sum(axis=0), self._shape
        )
        radii = [min(_MAX_OFFSET_PIXELS, (size - 1) // 3) for size in self._shape]
        search_offsets = [np.arange(-radius, radius + 1) for radius in radii]
        search_area = correlation[np.ix_(*search_offsets)]
        peak = np.array(np.unravel_index(np.abs(search_area).argmax(), search_area.shape)) - radii
        correlation *= np.sign(correlation[tuple(peak)])  # contrast can reverse between bands
        noise_deviation = np.sqrt(len(cross_power) / correlation.size)
        if correlation[tuple(peak)] <= _MIN_PEAK_DEVIATIONS * noise_deviation:
            return None
        return peak + self._estimate_subpixel_offset(correlation, peak)

    def _estimate_subpixel_offset(self, correlation: np.ndarray, peak: np.ndarray) -> list[float]:
        """Apply Foroosh's rule: the peak's larger side lobe is towards the true offset."""
        peak_height = correlation[tuple(peak)]
        fractions: list[float] = []
        for unit_step in np.eye(2, dtype=int):
            before = correlation[tuple((peak - unit_step) % self._shape)]
            after = correlation[tuple((peak + unit_step) % self._shape)]
            blur = max(min(before, after), 0)  # the symmetric part indicates no offset
            side_lobe = max(before, after, 0) - blur
            fraction = 0
            if side_lobe:
                fraction = np.sign(after - before) * side_lobe / (side_lobe + peak_height - blur)
            fractions.append(fraction)
        return fractions


def _zero_small_offsets(offsets: np.ndarray) -> np.ndarray:
    return np.where(np.abs(offsets) < _MIN_OFFSET_PIXELS, 0, offsets)


def _estimate_shifts(windows: Sequence[MaskedWindow], runtime: Runtime) -> np.ndarray:
    """Return the unconfirmed (bands, 2) shifts, relative to the median band.

    Each band is compared with the anchor, which is the last band whose shift is known. This
    detects a whole run of shifted bands.
    """
    correlator = _PhaseCorrelator(windows)
    band_count = windows[0].values.shape[1]
    shifts = np.full((band_count, 2), np.nan)
    anchor_shift = np.zeros(2)
    anchor_fft = None
    previous_fft = None
    for band, band_fft in enumerate(runtime.map(correlator.compute_fft, range(band_count))):
        offset = correlator.estimate_offset(band_fft, anchor_fft)
        if offset is None:
            offset = correlator.estimate_offset(band_fft, previous_fft)
            if offset is not None:
                # No anchor matches: assume that the previous band is not shifted against it.
                shifts[band - 1] = anchor_shift
        if offset is not None:
            shifts[band] = anchor_shift + _zero_small_offsets(offset)
        previous_fft = band_fft
        if not np.isnan(shifts[band, 0]):
            shifts[band] = _zero_small_offsets(shifts[band])
            anchor_shift = shifts[band]
            anchor_fft = band_fft
    if anchor_fft is None:
        return np.zeros_like(shifts)
    return np.nan_to_num(shifts - np.nanmedian(shifts, axis=0))


def _undo_shifts(window: MaskedWindow, bands: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the (pixels, len(bands)) registered values; NaN where the source is not valid."""
    from scipy.ndimage import map_coordinates

    registered_bands = []
    for band in bands:
        band_window = MaskedWindow(values=window.values[:, [band]], valid_mask=window.valid_mask)
        image = band_window.to_image(np.nan)[..., 0]
        coordinates = np.nonzero(window.valid_mask) + shifts[band][:, None]
        registered_bands.append(map_coordinates(image, coordinates, order=1, cval=np.nan))
    return np.transpose(registered_bands)


def _confirm_shifts(windows: Sequence[MaskedWindow], shifts: np.ndarray) -> np.ndarray:
    """Return `shifts`, with 0 unless undoing the shift halves the band's squared residual.

    The residual is that of a regression on the unshifted bands.
    """
    suspect_bands = np.flatnonzero(np.abs(shifts).max(axis=1) >= MIN_SHIFT_PIXELS)
    confirmed_shifts = np.zeros_like(shifts)
    if not 0 < len(suspect_bands) < len(shifts):
        return confirmed_shifts
    values = np.concatenate([window.values for window in windows]).astype(float)
    registered = np.concatenate([_undo_shifts(window, suspect_bands, shifts) for window in windows])
    is_valid = ~np.isnan(registered).any(axis=1)
    predictors = np.delete(values, suspect_bands, axis=1)[is_valid]
    required_pixel_count = _MIN_PIXELS_PER_BAND * predictors.shape[1]
    band_stride = max(-(-required_pixel_count // max(len(predictors), 1)), 1)
    design = np.column_stack([predictors[:, ::band_stride], np.ones(len(predictors))])
    targets = np.hstack([values[is_valid][:, suspect_bands], registered[is_valid]])
    fitted = design @ np.linalg.solve(_add_ridge(design.T @ design + 1e-12), design.T @ targets)
    original_errors, registered_errors = np.split(np.square(targets - fitted).sum(axis=0), 2)
    shifted_bands = suspect_bands[registered_errors < original_errors / 2]
    confirmed_shifts[shifted_bands] = shifts[shifted_bands]
    return confirmed_shifts


def measure_band_quality(sample: Sample, runtime: Runtime) -> BandQuality:
    """Measure each band's signal-to-noise ratio and shift in `sample`."""
    windows = sample.create_masked_windows(_REGISTRATION_PIXEL_COUNT)
    snr = runtime.call(estimate_snr, sample)
    unconfirmed_shifts = _estimate_shifts(windows, runtime)
    return BandQuality(snr=snr, shifts=runtime.call(_confirm_shifts, windows, unconfirmed_shifts))
