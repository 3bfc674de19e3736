"""The records that library readers return, and the conversions that they share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...model.bands import get_nanometres_per_unit
from ...runtime.errors import BandfoldError
from ..tables import TEXT_ENCODING

NAME_FIELD = "name"  # the attribute that holds the name of a spectrum

_FILL_VALUE = -9999
_MIN_FILL_MAGNITUDE = 1e30  # for fill values such as -1.23e34
_MAX_MICROMETRE_WAVELENGTH = 100
_NANOMETRES_PER_MICROMETRE = 1e3
_NANOMETRES_PER_CENTIMETRE = 1e7

ClassColours = Sequence[tuple[object, str]]  # pairs of a class value and its #rrggbb colour


@dataclass(frozen=True, kw_only=True)
class SpectrumRecord:
    """One spectrum of a library, with its attributes."""

    wavelengths: np.ndarray | None  # (bands,) in nm, in the file's order; None if unknown
    values: np.ndarray  # (bands,); NaN where missing
    attributes: Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class LibraryContents:
    """The spectra of a library, the other files that were read, and the class colours."""

    records: Sequence[SpectrumRecord]
    sidecar_files: Sequence[Path] = ()
    colours_by_field: Mapping[str, ClassColours] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LibraryFormat:
    """The detector and the reader of one file format."""

    can_read: Callable[[Path], bool]
    read: Callable[[Path], LibraryContents]


def read_text(path: Path, max_length: int = -1) -> str:
    """Return the first `max_length` characters of a UTF-8 file; all of them by default."""
    with path.open(encoding=TEXT_ENCODING, errors="replace") as file:
        return file.read(max_length)


def convert_to_nanometres(axis_values: ArrayLike, unit: str) -> np.ndarray | None:
    """Return the (bands,) wavelengths in nm, or None if `axis_values` are empty or band numbers.

    `unit` is a unit of length, or names wavenumbers in 1/cm. If it is not recognised, values
    with a median under 100 are micrometres.
    """
    axis = np.array(axis_values, float)
    unit = unit.strip().casefold()
    if len(axis) == 0 or unit.startswith(("index", "band")):
        return None
    nanometres_per_unit = get_nanometres_per_unit(unit)
    if not nanometres_per_unit and axis[0] in (0, 1) and (np.diff(axis) == 1).all():
        return None
    if not (np.isfinite(axis) & (axis > 0)).all():
        raise ValueError("a wavelength is missing, or not above 0")
    if "wavenumber" in unit or "cm-1" in unit:
        return _NANOMETRES_PER_CENTIMETRE / axis
    if nanometres_per_unit:
        return axis * nanometres_per_unit
    if np.median(axis) < _MAX_MICROMETRE_WAVELENGTH:
        return axis * _NANOMETRES_PER_MICROMETRE
    return axis


def replace_missing_with_nan(
    values: ArrayLike, good_band_flags: Sequence[float | str] | None = None
) -> np.ndarray:
    """Return a float64 copy of the (..., bands) `values`, with NaN for fill values and bad bands.

    `good_band_flags` is a bad band list as in ENVI, with 0 for each bad band.
    """
    with np.errstate(invalid="ignore"):
        spectra = np.array(values, float)
    spectra[~(np.abs(spectra) < _MIN_FILL_MAGNITUDE) | (spectra == _FILL_VALUE)] = np.nan
    if good_band_flags is not None and len(good_band_flags):
        spectra[..., np.array(good_band_flags, float) == 0] = np.nan
    return spectra


def create_no_spectra_error(path: Path) -> BandfoldError:
    """Return the error for a file in which no reader finds spectra."""
    return BandfoldError(
        f"{path.name} holds no spectra that can be found. LIBRARY takes an ENVI .sli file, "
        "EnMAP-Box's GeoPackage or GeoJSON, ECOSTRESS or ENVI text, or a CSV file with the "
        "wavelengths in its header or its first column."
    )
