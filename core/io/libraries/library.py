"""Reading a spectral library from a file or a directory, and assigning classes to its spectra."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...model.legend import Legend, encode_class_values, normalise_class_name, sanitise_text
from ...parameters.inputs import LibraryFile
from ...parameters.limits import MAX_LIBRARY_BYTES, MAX_LIBRARY_SPECTRA
from ...runtime.errors import BandfoldError
from ..tables import REPLACEMENT_CHARACTER
from . import ecostress
from .format import NAME_FIELD, LibraryContents, SpectrumRecord, create_no_spectra_error
from .registry import FORMATS

# The exceptions that the readers raise for a malformed file.
_MALFORMED_FILE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    OverflowError,
    sqlite3.Error,
)
_FRACTIONAL_NUMBER_PATTERN = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_ID_FIELDS = ("fid", "id")
_SPECTRUM_NAME_FIELDS = (NAME_FIELD, "spectra names")


@dataclass(frozen=True, kw_only=True)
class SpectralLibrary:
    """The labelled spectra of a library, before they are resampled to a scene's bands."""

    name: str
    class_field: str
    legend: Legend
    labels: np.ndarray  # (spectra,) class indices
    spectrum_names: Sequence[str]
    # For each spectrum, its wavelengths in nm (None if unknown) and its values (NaN if missing).
    spectra: Sequence[tuple[np.ndarray | None, np.ndarray]]
    unlabelled_count: int = 0  # of the spectra that were omitted because they have no class


def _check_record_shape(record: SpectrumRecord) -> None:
    if record.values.ndim != 1:
        raise ValueError(f"a spectrum has {record.values.ndim} dimensions instead of 1")
    if record.wavelengths is not None and len(record.wavelengths) != len(record.values):
        raise ValueError("a spectrum has more or fewer values than wavelengths")


def _read_with_matching_format(path: Path) -> LibraryContents:
    for library_format in FORMATS:
        if library_format.can_read(path):
            return library_format.read(path)
    return LibraryContents(records=())


def _read_file(path: Path) -> LibraryContents:
    if path.stat().st_size > MAX_LIBRARY_BYTES:
        raise BandfoldError(
            f"{path.name} is larger than {MAX_LIBRARY_BYTES // 10**6} MB, which is the limit for "
            "a library; keep only the spectra that you need."
        )
    try:
        contents = _read_with_matching_format(path)
        for record in contents.records:
            _check_record_shape(record)
    except _MALFORMED_FILE_ERRORS as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise BandfoldError(
            f"{path.name} cannot be read as a spectral library; check that it is one, and "
            f"complete ({detail})."
        ) from error
    return contents


def read_library_contents(path: Path) -> LibraryContents:
    """Return all spectra in `path`, a library file or a directory of ECOSTRESS files."""
    if not path.exists():
        raise BandfoldError(f"The library {path} does not exist; check its path.")
    if path.is_dir():
        files = [file for file in sorted(path.glob("*.txt")) if ecostress.FORMAT.can_read(file)]
        records = [record for file in files for record in _read_file(file).records]
        contents = LibraryContents(records=records, sidecar_files=files)
    else:
        contents = _read_file(path)
    if not contents.records:
        raise create_no_spectra_error(path)
    if len(contents.records) > MAX_LIBRARY_SPECTRA:
        raise BandfoldError(
            f"{path.name} has {len(contents.records):,} spectra and the limit is "
            f"{MAX_LIBRARY_SPECTRA:,}; keep only those that you need."
        )
    return contents


def _find_candidate_fields(records: Sequence[SpectrumRecord], requested_field: str) -> list[str]:
    """Return the non-empty fields that may hold classes.

    A field with fractional numbers, such as a coordinate, is excluded unless it also contains
    text or is `requested_field`.
    """
    non_empty_fields = []
    fractional_fields = set()
    text_fields = set()
    for record in records:
        for field, value in record.attributes.items():
            text = sanitise_text(value)
            if text:
                non_empty_fields.append(field)
            if _FRACTIONAL_NUMBER_PATTERN.fullmatch(text):
                fractional_fields.add(field)
            if text[:1].isalpha():
                text_fields.add(field)
    excluded_fields = fractional_fields - text_fields - {requested_field}
    return [field for field in dict.fromkeys(non_empty_fields) if field not in excluded_fields]


def _find_default_class_field(fields_by_key: dict[str, str]) -> str | None:
    """Return the field 'class', the only field besides ids and names, or else the name field."""
    if "class" in fields_by_key:
        return fields_by_key["class"]
    keys = [key for key in fields_by_key if key not in _ID_FIELDS + _SPECTRUM_NAME_FIELDS]
    if not keys:
        keys = [key for key in fields_by_key if key in _SPECTRUM_NAME_FIELDS]
    return fields_by_key[keys[0]] if len(keys) == 1 else None


def _select_class_field(source: LibraryFile, fields: list[str]) -> str:
    if source.field in fields:
        return source.field
    fields_by_key = {normalise_class_name(field): field for field in fields}
    requested_key = normalise_class_name(source.field)
    if requested_key in fields_by_key:
        return fields_by_key[requested_key]
    if not source.field or source.is_field_optional:
        default_field = _find_default_class_field(fields_by_key)
        if default_field is not None:
            return default_field
    file_name = Path(source.path).name
    if not fields:
        raise BandfoldError(f"{file_name} does not name its spectra; add a column 'class'.")
    problem = f"has no classes in '{source.field}'" if source.field else "has several fields"
    raise BandfoldError(f"{file_name} {problem}; set LIBRARY_FIELD to one of: {', '.join(fields)}.")


def _format_spectrum_name(record: SpectrumRecord, spectrum_number: int) -> str:
    default_name = f"spectrum {spectrum_number}"
    for field, value in record.attributes.items():
        if normalise_class_name(field) in _SPECTRUM_NAME_FIELDS:
            return sanitise_text(value) or default_name
    return default_name


def read_library(source: LibraryFile) -> tuple[SpectralLibrary, list[Path]]:
    """Return the spectra of `source` that have a class, and the paths of the library's files."""
    path = Path(source.path.partition("|")[0])  # QGIS appends options to a layer's source
    contents = read_library_contents(path)
    records = contents.records
    class_field = _select_class_field(source, _find_candidate_fields(records, source.field))
    class_values = [record.attributes.get(class_field) for record in records]
    for value in class_values:
        if REPLACEMENT_CHARACTER in str(value):
            raise BandfoldError(
                f"{path.name} is not in UTF-8, so the class '{value}' cannot be read; save its "
                "text in UTF-8."
            )
    class_colours = contents.colours_by_field.get(class_field, ())
    legend, labels = encode_class_values(class_values, class_colours)
    indices = [index for index, label in enumerate(labels) if label >= 0]
    library = SpectralLibrary(
        name=path.name,
        class_field=class_field,
        legend=legend,
        labels=np.array([labels[index] for index in indices]),
        spectrum_names=[_format_spectrum_name(records[index], index + 1) for index in indices],
        spectra=[(records[index].wavelengths, records[index].values) for index in indices],
        unlabelled_count=len(records) - len(indices),
    )
    return library, [path, *contents.sidecar_files]
