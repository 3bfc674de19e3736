"""Binary ENVI spectral libraries, which GDAL cannot open, and EnMAP-Box's attribute CSV."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from ...model.legend import normalise_class_name
from ...runtime.errors import BandfoldError
from .delimited import has_spectra
from .format import (
    NAME_FIELD,
    LibraryContents,
    LibraryFormat,
    SpectrumRecord,
    convert_to_nanometres,
    read_text,
    replace_missing_with_nan,
)
from .text_table import read_text_table

_DATA_SUFFIXES = (".sli", ".slb", ".esl", ".lib", ".spl", "")
_DTYPES_BY_ENVI_CODE = {
    1: "u1",
    2: "i2",
    3: "i4",
    4: "f4",
    5: "f8",
    12: "u2",
    13: "u4",
    14: "i8",
    15: "u8",
}
_HEADER_ENTRY_PATTERN = re.compile(r"^([^=;{}\n]+)=(\s*\{[^}]*\}|.*)", re.MULTILINE)
_MAX_UNSCALED_REFLECTANCE = 2
_IGNORE_VALUE_RELATIVE_TOLERANCE = 1e-7  # the data may be float32


def _find_library_file(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    """Return `path` or its sibling with one of `suffixes`, as in a.hdr or a.sli.HDR."""
    if path.suffix.lower() in suffixes:
        return path
    siblings = {file.name.casefold(): file for file in path.parent.iterdir() if file.is_file()}
    stems = (path.name, path.stem, path.stem.casefold().removesuffix(".sli"), f"{path.stem}.sli")
    for suffix in suffixes:
        for stem in stems:
            sibling = siblings.get(f"{stem}{suffix}".casefold())
            if sibling is not None and sibling != path:
                return sibling
    return None


def _read_header(header_path: Path) -> dict[str, str]:
    """Return the header's entries, with lower-case keys and without braces."""
    entries = _HEADER_ENTRY_PATTERN.findall(read_text(header_path))
    return {" ".join(key.casefold().split()): value.strip("{} \t\n") for key, value in entries}


def _parse_header_list(header: dict[str, str], key: str) -> list[str]:
    return header.get(key, "").replace(",", " ").split()


def _can_read(path: Path) -> bool:
    """Return whether `path` is the data file, the header or the attribute table of a library."""
    if path.suffix.lower() == ".csv":
        return _find_library_file(path, (".sli",)) is not None and not has_spectra(path)
    return path.suffix.lower() in (*_DATA_SUFFIXES, ".hdr")


def _read_spectra(data_path: Path, header: dict[str, str]) -> np.ndarray:
    """Return the (spectra, bands) values; as reflectance if `header` has a scale factor."""
    spectrum_count = int(header["lines"])
    band_count = int(header["samples"])
    byte_order = ">" if header.get("byte order") == "1" else "<"
    dtype = np.dtype(byte_order + _DTYPES_BY_ENVI_CODE[int(header["data type"])])
    offset_bytes = int(header.get("header offset", 0))
    value_count = spectrum_count * band_count
    expected_bytes = value_count * dtype.itemsize
    actual_bytes = data_path.stat().st_size - offset_bytes
    if not expected_bytes <= actual_bytes < 2 * expected_bytes:
        raise BandfoldError(
            f"{data_path.name} holds {actual_bytes:,} bytes and its header describes "
            f"{expected_bytes:,}; copy it again, or correct the header's size and data type."
        )
    stored_values = np.fromfile(data_path, dtype, count=value_count, offset=offset_bytes)
    spectra = replace_missing_with_nan(
        stored_values.reshape(spectrum_count, band_count),
        good_band_flags=_parse_header_list(header, "bbl"),
    )
    ignore_value = header.get("data ignore value")
    if ignore_value:
        is_ignored = np.isclose(
            spectra, float(ignore_value), atol=0, rtol=_IGNORE_VALUE_RELATIVE_TOLERANCE
        )
        spectra[is_ignored] = np.nan
    scale_factor = float(header.get("reflectance scale factor") or 1)
    # Programs that divide by the factor often leave it in the header, so check the values too.
    if scale_factor > 0 and (spectra > _MAX_UNSCALED_REFLECTANCE).any():
        return spectra / scale_factor
    return spectra


def _parse_spectrum_names(header: dict[str, str], spectrum_count: int, file_name: str) -> list[str]:
    names = [name.strip() for name in header.get("spectra names", "").rstrip(", ").split(",")]
    if names == [""]:
        return [f"Spectrum {number}" for number in range(1, spectrum_count + 1)]
    if len(names) != spectrum_count:
        raise BandfoldError(
            f"{file_name} has {len(names)} names for {spectrum_count} spectra; correct 'spectra "
            "names', where a name cannot contain a comma."
        )
    return names


def _normalise_spectrum_name(name: str) -> str:
    # ENVI lists cannot contain commas, so writers replace them with other separators.
    return re.sub(r"[-,;\s]", "", normalise_class_name(name))


def _find_name_column(fields: list[str]) -> int | None:
    keys = [normalise_class_name(field) for field in fields]
    for key in ("spectra names", NAME_FIELD):
        if key in keys:
            return keys.index(key)
    return None


def _read_attribute_rows(table_path: Path, spectrum_names: list[str]) -> list[dict[str, str]]:
    """Return the attributes of each spectrum, joined by name if possible, or else by row order."""
    fields, *rows = read_text_table(table_path).rows
    name_index = _find_name_column(fields)
    attribute_indices = [index for index in range(len(fields)) if index != name_index]
    attribute_rows = []
    for row in rows:
        attribute_rows.append({fields[index]: row[index] for index in attribute_indices})

    if name_index is not None:
        spectrum_keys = [_normalise_spectrum_name(name) for name in spectrum_names]
        row_keys = [_normalise_spectrum_name(row[name_index]) for row in rows]
        # Identical lists are joined by order, which also serves duplicate names.
        if row_keys != spectrum_keys and set(row_keys) & set(spectrum_keys):
            attributes_by_key = dict(zip(row_keys, attribute_rows, strict=True))
            return [attributes_by_key.get(key, {}) for key in spectrum_keys]
    if len(rows) != len(spectrum_names):
        raise BandfoldError(
            f"{table_path.name} has {len(rows)} rows for {len(spectrum_names)} spectra, and none "
            "of their names; give it a column 'spectra names', or move it away."
        )
    return attribute_rows


def _read_library(path: Path) -> LibraryContents:
    header_path = _find_library_file(path, (".hdr",))
    data_path = _find_library_file(path, _DATA_SUFFIXES)
    header = _read_header(header_path) if header_path else {}
    if int(header.get("bands", 1)) != 1:
        raise BandfoldError(f"{path.name} is an image, not a spectral library; give it as INPUT.")
    if header_path is None or data_path is None:
        missing_suffix = ".sli" if header_path else ".hdr"
        raise BandfoldError(
            f"{path.name} has no {missing_suffix} file beside it; an ENVI library needs both."
        )
    spectra = _read_spectra(data_path, header)
    wavelengths = convert_to_nanometres(
        _parse_header_list(header, "wavelength"), header.get("wavelength units", "")
    )
    names = _parse_spectrum_names(header, len(spectra), header_path.name)

    sidecar_files = [header_path, data_path]
    attribute_rows: list[dict[str, str]] = [{}] * len(names)
    table_path = _find_library_file(data_path, (".csv",))
    if table_path is not None:
        sidecar_files.append(table_path)
        if not has_spectra(table_path):
            attribute_rows = _read_attribute_rows(table_path, names)
    records = [
        SpectrumRecord(wavelengths=wavelengths, values=values, attributes={NAME_FIELD: name, **row})
        for values, name, row in zip(spectra, names, attribute_rows, strict=True)
    ]
    return LibraryContents(records=records, sidecar_files=sidecar_files)


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
