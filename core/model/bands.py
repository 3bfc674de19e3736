"""The bands that a model uses, and the parsing and formatting of band ranges."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..parameters.limits import MAX_NOISE_LAG
from ..runtime.errors import BandfoldError

DECIMAL_PATTERN = r"(\d+\.?\d*|\.\d+)"

_NANOMETRES_BY_UNIT_PREFIX = {
    "nm": 1,
    "nanomet": 1,
    "um": 1e3,
    "μm": 1e3,
    "micro": 1e3,
    "mm": 1e6,
    "millimet": 1e6,
}
# The groups are the start, its unit, the end and its unit. Only the start is required.
_RANGE_PATTERN = re.compile(rf"{DECIMAL_PATTERN}(nm|[uμ]m)?(?:-{DECIMAL_PATTERN}(nm|[uμ]m)?)?")
_WAVELENGTH_TOLERANCE_NM = 1e-6
_MIN_BAND_SPACING_NM = 2


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The steps that produced a feature raster, and a digest of their fitted arrays."""

    step_names: tuple[str, ...] = ()
    digest: str = ""
    lag: int = 1  # the source scene's noise lag, which cannot be estimated from the features

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Provenance:
        """Return the provenance in a raster's `tags`; it is empty unless Bandfold wrote them."""
        valid_lags = {str(lag): lag for lag in range(1, MAX_NOISE_LAG + 1)}
        return cls(
            step_names=tuple(tags.get("BANDFOLD_STEPS", "").split()),
            digest=tags.get("BANDFOLD_DIGEST", ""),
            lag=valid_lags.get(tags.get("BANDFOLD_LAG", ""), 1),
        )

    def to_tags(self) -> dict[str, str]:
        """Return the tags of a feature raster with this provenance."""
        return {
            "BANDFOLD_STEPS": " ".join(self.step_names),
            "BANDFOLD_DIGEST": self.digest,
            "BANDFOLD_LAG": str(self.lag),
        }


@dataclass(frozen=True, kw_only=True)
class AncillaryBand:
    """A band of ancillary data (EXTRA): its file name, and its 1st and 99th percentiles."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class ScaledBands:
    """The bands in use, and for each the physical values that are scaled to 0 and 1."""

    indices: np.ndarray  # zero-based, in the file
    lows: np.ndarray
    highs: np.ndarray

    def select_bands(self, selection: np.ndarray | slice) -> ScaledBands:
        """Return the bands in `selection`: a mask, indices or a slice of the bands in use."""
        return ScaledBands(
            indices=self.indices[selection], lows=self.lows[selection], highs=self.highs[selection]
        )

    def scale_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return the (..., bands) `spectra`, given in physical units, as scaled float32 values."""
        return ((spectra - self.lows) / (self.highs - self.lows)).astype(np.float32)

    def unscale_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return the scaled (..., bands) `spectra` in physical units."""
        return self.lows + spectra * (self.highs - self.lows)


def get_nanometres_per_unit(unit: str) -> float | None:
    """Return the length of `unit` in nanometres, or None if the unit is unknown."""
    normalised_unit = unit.strip().casefold()
    for prefix, nanometres in _NANOMETRES_BY_UNIT_PREFIX.items():
        if normalised_unit.startswith(prefix):
            return nanometres
    return None


def parse_excluded_bands(text: str, band_count: int, wavelengths: np.ndarray | None) -> np.ndarray:
    """Return the (band_count,) mask of the bands that `text`, the value of SKIP, lists.

    `text` has ranges of band numbers or of wavelengths, such as "1-3, 1340-1450nm". `wavelengths`
    are the band centres in nanometres.
    """
    is_excluded = np.zeros(band_count, bool)
    for range_text in _split_ranges(text):
        match = _RANGE_PATTERN.fullmatch(range_text)
        if not match:
            raise BandfoldError(f"SKIP has '{range_text}'; write ranges such as 1-3, 1340-1450nm.")
        start_text, start_unit, end_text, end_unit = match.groups()
        start = float(start_text)
        end = float(end_text or start_text)
        if start_unit or end_unit:
            start *= get_nanometres_per_unit(start_unit or end_unit) or 1
            end *= get_nanometres_per_unit(end_unit or start_unit) or 1
            is_excluded |= _select_wavelength_range(start, end, wavelengths, range_text)
        else:
            is_excluded |= _select_number_range(start, end, band_count, range_text)
    return is_excluded


def _split_ranges(text: str) -> list[str]:
    """Return the ranges in `text`, with plain hyphens and no space before a unit."""
    text = re.sub(r"\s*[-‐-―−]\s*", "-", text.casefold())
    text = re.sub(r"\s+(?=[nuμ]m)", "", text)
    return text.replace(",", " ").replace(";", " ").split()


def _select_number_range(start: float, end: float, band_count: int, range_text: str) -> np.ndarray:
    if not (1 <= start <= end <= band_count and start.is_integer() and end.is_integer()):
        raise BandfoldError(
            f"SKIP has '{range_text}', but the bands run from 1 up to {band_count}; for "
            "wavelengths add the unit, as in 1340-1450nm."
        )
    band_numbers = np.arange(1, band_count + 1)
    return (band_numbers >= start) & (band_numbers <= end)


def _select_wavelength_range(
    start_nm: float, end_nm: float, wavelengths: np.ndarray | None, range_text: str
) -> np.ndarray:
    """Return the mask of the bands in the range; a single wavelength selects the nearest band."""
    if wavelengths is None:
        raise BandfoldError(
            f"SKIP has '{range_text}', but the scene has no wavelengths; use band numbers."
        )
    if start_nm < end_nm:
        is_above_start = wavelengths > start_nm - _WAVELENGTH_TOLERANCE_NM
        return is_above_start & (wavelengths < end_nm + _WAVELENGTH_TOLERANCE_NM)
    distances = np.abs(wavelengths - start_nm)
    max_distance = compute_band_spacings(wavelengths)[distances.argmin()] / 2
    if start_nm > end_nm or distances.min() > max_distance:
        raise BandfoldError(
            f"SKIP has '{range_text}', which names no band; write ranges from low to high, with a "
            "point for decimals, as in 1.34-1.45um."
        )
    return distances == distances.min()


def compute_band_spacings(wavelengths: np.ndarray) -> np.ndarray:
    """Return the distance from each of `wavelengths` to the nearest different one, in nanometres.

    The result is at least `_MIN_BAND_SPACING_NM`.
    """
    distances = np.abs(wavelengths - wavelengths[:, None])
    spacings = np.where(distances > 0, distances, np.inf).min(axis=1)
    return np.where(
        np.isfinite(spacings), np.maximum(spacings, _MIN_BAND_SPACING_NM), _MIN_BAND_SPACING_NM
    )


def format_band_ranges(band_numbers: Sequence[int] | np.ndarray) -> str:
    """Return `band_numbers` in the syntax of SKIP, such as "1-3, 7"."""
    sorted_numbers = np.unique(band_numbers)
    run_starts = np.flatnonzero(np.diff(sorted_numbers) > 1) + 1
    range_texts = []
    for run in np.split(sorted_numbers, run_starts):
        if len(run) > 1:
            range_texts.append(f"{run[0]}-{run[-1]}")
        elif len(run) == 1:
            range_texts.append(f"{run[0]}")
    return ", ".join(range_texts)
