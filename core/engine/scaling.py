"""Conversion of stored values to scaled spectra, with the detection of NoData and fill values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.interleave import to_pixel_interleaved
from ..kernels.simd import jit_kernel
from ..methods.stripes import StripeCorrection

MIN_HYPERSPECTRAL_BAND_COUNT = 10

# The keys of `ScaledSpectra.status_masks`.
NODATA_STATUS = "nodata"  # at least half of the pixel's bands are NoData
FILL_STATUS = "fill"  # the pixel is undeclared fill
IMPUTED_STATUS = "imputed"  # the pixel is valid, and its NoData bands were imputed

_MAX_DATA_MAGNITUDE = 1e30  # a larger stored value can only be an undeclared NoData value
_MAX_SCALED_MAGNITUDE = 1e6  # keeps every later square finite in float32
_CONVENTIONAL_FILL_VALUE = -9999


@dataclass(frozen=True)
class NoDataRanges:
    """For each band, the closed ranges of stored values that are NoData, padded with NaN."""

    lows: np.ndarray  # (ranges, bands)
    highs: np.ndarray  # (ranges, bands)

    def select_bands(self, band_indices: np.ndarray) -> NoDataRanges:
        """Return the ranges of the bands at `band_indices`."""
        return NoDataRanges(lows=self.lows[:, band_indices], highs=self.highs[:, band_indices])

    def with_values(self, band_indices: np.ndarray, values: np.ndarray) -> NoDataRanges:
        """Return the ranges plus the NaN-padded (n, bands) NoData `values` of `band_indices`."""
        new_bounds = np.full((len(values), self.lows.shape[1]), np.nan)
        new_bounds[:, band_indices] = values
        return NoDataRanges(
            lows=np.vstack([self.lows, new_bounds]), highs=np.vstack([self.highs, new_bounds])
        )

    def compute_nodata_mask(self, stored_values: np.ndarray) -> np.ndarray | None:
        """Return the NoData mask of the (pixels, bands) `stored_values`.

        NaN and huge values are always NoData. Return None if the minimum and the maximum alone
        show that no value is NoData.
        """
        if not len(self.lows) and stored_values.dtype.kind != "f":
            return None
        min_value = float(stored_values.min())
        max_value = float(stored_values.max())
        nodata_mask = None
        if not -_MAX_DATA_MAGNITUDE < min_value <= max_value < _MAX_DATA_MAGNITUDE:
            nodata_mask = ~(np.abs(stored_values) < _MAX_DATA_MAGNITUDE)  # true for NaN too
            min_value = float(np.fmin.reduce(stored_values, axis=None))
            max_value = float(np.fmax.reduce(stored_values, axis=None))
        for lows, highs in zip(self.lows, self.highs, strict=True):
            is_candidate_band = (lows <= max_value) & (highs >= min_value)
            if not is_candidate_band.any():
                continue
            lowest_bound = lows[is_candidate_band].min()
            if lowest_bound == highs[is_candidate_band].max():  # one value, so one comparison
                is_in_range = stored_values == stored_values.dtype.type(lowest_bound)
                if not is_candidate_band.all():
                    is_in_range &= is_candidate_band
            else:
                is_in_range = (stored_values >= lows) & (stored_values <= highs)
            nodata_mask = is_in_range if nodata_mask is None else nodata_mask | is_in_range
        return nodata_mask


@dataclass(frozen=True, kw_only=True)
class FillRule:
    """Which pixels are undeclared fill, of those with one value in all bands."""

    is_black_fill: bool  # the value is 0
    is_constant_fill: bool  # it is -9999 or, in hyperspectral data, any other value


ANY_FILL = FillRule(is_black_fill=True, is_constant_fill=True)
NO_FILL = FillRule(is_black_fill=False, is_constant_fill=False)


def detect_undeclared_fill(
    stored_values: np.ndarray, nodata_mask: np.ndarray | None, rule: FillRule
) -> np.ndarray:
    """Return the (pixels,) mask of the (pixels, bands) `stored_values` that `rule` takes as fill.

    The values in `nodata_mask`, which has the same shape, are ignored.
    """
    is_fill = np.zeros(len(stored_values), bool)
    if rule == NO_FILL:
        return is_fill
    # Three bands rule out most pixels cheaply.
    middle_band = stored_values.shape[1] // 2
    first_values = stored_values[:, 0]
    is_candidate = first_values == stored_values[:, middle_band]
    is_candidate &= first_values == stored_values[:, -1]
    if nodata_mask is not None:
        is_candidate |= nodata_mask[:, 0] | nodata_mask[:, middle_band] | nodata_mask[:, -1]
    if is_candidate.any():
        candidates = stored_values[is_candidate]
        if nodata_mask is None:
            candidate_nodata_mask = np.zeros(candidates.shape, bool)
        else:
            candidate_nodata_mask = nodata_mask[is_candidate]
        is_fill[is_candidate] = _apply_fill_rule(candidates, candidate_nodata_mask, rule)
    return is_fill


def _apply_fill_rule(
    stored_values: np.ndarray, nodata_mask: np.ndarray, rule: FillRule
) -> np.ndarray:
    first_valid_values = stored_values[np.arange(len(stored_values)), nodata_mask.argmin(axis=1)]
    valid_band_counts = stored_values.shape[1] - np.count_nonzero(nodata_mask, axis=1)
    is_hyperspectral = valid_band_counts >= MIN_HYPERSPECTRAL_BAND_COUNT
    is_wider_than_byte = stored_values.itemsize > 1
    is_conventional_value = first_valid_values.astype(float) == _CONVENTIONAL_FILL_VALUE
    is_fill_if_zero = rule.is_black_fill & (is_hyperspectral | is_wider_than_byte)
    is_fill_if_nonzero = rule.is_constant_fill & (is_hyperspectral | is_conventional_value)
    is_constant = ((stored_values == first_valid_values[:, None]) | nodata_mask).all(axis=1)
    is_constant &= valid_band_counts > 0
    return is_constant & np.where(first_valid_values == 0, is_fill_if_zero, is_fill_if_nonzero)


def _impute_from_nearest_band(spectra: np.ndarray, nodata_mask: np.ndarray) -> np.ndarray:
    """Return `spectra` with each NoData value from the nearest valid band; the lower in a tie."""
    band_indices = np.arange(nodata_mask.shape[1], dtype=np.int16)
    sentinel = np.int16(2 * len(band_indices))  # further away than any band
    previous_valid = np.maximum.accumulate(np.where(nodata_mask, -sentinel, band_indices), axis=1)
    next_valid = np.where(nodata_mask, sentinel, band_indices)
    next_valid = np.minimum.accumulate(next_valid[:, ::-1], axis=1)[:, ::-1]
    is_previous_nearer = band_indices - previous_valid <= next_valid - band_indices
    nearest_valid = np.where(is_previous_nearer, previous_valid, next_valid)
    return np.take_along_axis(spectra, nearest_valid, axis=1)


@jit_kernel
def _scale_and_clip(stored_values: Any, zero_points: Any, factors: Any, spectra: Any) -> None:
    """Write the clipped `(stored_values - zero_points) * factors` to the float32 `spectra`."""
    limit = np.float32(_MAX_SCALED_MAGNITUDE)
    for pixel in range(len(stored_values)):
        for band in range(stored_values.shape[1]):
            value = np.float32((stored_values[pixel, band] - zero_points[band]) * factors[band])
            value = limit if value > limit else value
            spectra[pixel, band] = -limit if value < -limit else value


@dataclass(frozen=True, kw_only=True)
class ScaledSpectra:
    """The result of a `SpectrumScaler`."""

    spectra: np.ndarray  # (valid pixels, bands), float32
    valid_mask: np.ndarray  # (pixels,)
    status_masks: dict[str, np.ndarray]  # (pixels,) each; a status that no pixel has may be absent


@dataclass(frozen=True)
class SpectrumScaler:
    """A function from stored values to scaled spectra, which drops NoData and fill pixels."""

    nodata_ranges: NoDataRanges
    zero_points: np.ndarray  # (bands,): the stored value that is scaled to 0
    scale_factors: np.ndarray  # (bands,)
    fill_rule: FillRule
    stripes: StripeCorrection | None = None  # applies to scaled spectra

    def __call__(
        self, stored_values: np.ndarray, columns: np.ndarray | None = None
    ) -> ScaledSpectra:
        """Return the scaled spectra of the (pixels, bands) `stored_values`.

        They are destriped if `columns`, the (pixels,) scene column of each pixel, is given.
        """
        stored_values = to_pixel_interleaved(stored_values)
        nodata_mask = self.nodata_ranges.compute_nodata_mask(stored_values)
        # `valid_mask` and `status_masks` cover all pixels, whereas invalid pixels are removed from
        # `stored_values` and `nodata_mask` as they are detected.
        valid_mask = np.ones(len(stored_values), bool)
        status_masks = {}
        if nodata_mask is not None:
            nodata_counts = np.count_nonzero(nodata_mask, axis=1)
            status_masks[NODATA_STATUS] = 2 * nodata_counts >= stored_values.shape[1]
            valid_mask = ~status_masks[NODATA_STATUS]
            if not valid_mask.all():
                stored_values = stored_values[valid_mask]
                nodata_mask = nodata_mask[valid_mask]

        is_fill = detect_undeclared_fill(stored_values, nodata_mask, self.fill_rule)
        if is_fill.any():
            stored_values = stored_values[~is_fill]
            if nodata_mask is not None:
                nodata_mask = nodata_mask[~is_fill]
            fill_mask = np.zeros_like(valid_mask)
            fill_mask[valid_mask] = is_fill
            status_masks[FILL_STATUS] = fill_mask
            valid_mask &= ~fill_mask

        spectra = self._scale_values(stored_values)
        if self.stripes and columns is not None:
            spectra *= self.stripes.gains[columns[valid_mask]]
            spectra += self.stripes.offsets[columns[valid_mask]]

        if nodata_mask is not None:
            is_incomplete = nodata_counts[valid_mask] > 0
            if is_incomplete.any():
                status_masks[IMPUTED_STATUS] = valid_mask & (nodata_counts > 0)
                spectra[is_incomplete] = _impute_from_nearest_band(
                    spectra[is_incomplete], nodata_mask[is_incomplete]
                )
        return ScaledSpectra(spectra=spectra, valid_mask=valid_mask, status_masks=status_masks)

    def _scale_values(self, stored_values: np.ndarray) -> np.ndarray:
        # float64 where float32 would round the stored values before the subtraction.
        working_dtype = np.result_type(stored_values.dtype, np.float32)
        zero_points = self.zero_points.astype(working_dtype)
        scale_factors = self.scale_factors.astype(working_dtype)
        spectra = np.empty(stored_values.shape, np.float32)
        _scale_and_clip(stored_values, zero_points, scale_factors, spectra)
        return spectra
