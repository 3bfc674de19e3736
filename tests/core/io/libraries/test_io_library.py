"""`read_library`, for every spectral library format."""

import re
from pathlib import Path

import numpy as np
import pytest

from bandfold.core.io.libraries.library import read_library
from bandfold.core.parameters.inputs import LibraryFile
from bandfold.core.runtime.errors import BandfoldError

from spectral_libraries import (
    SPECTRA,
    SPECTRUM_CLASSES,
    SPECTRUM_NAMES,
    WAVELENGTHS,
    write_column_csv,
    write_ecostress_library,
    write_envi_library,
    write_envi_text_library,
    write_geojson_library,
    write_geopackage_library,
    write_row_csv,
)


def load_library(path, field="", *, is_field_optional=False):
    library_file = LibraryFile(path=str(path), field=field, is_field_optional=is_field_optional)
    return read_library(library_file)[0]


def get_class_names(library):
    return [library.legend.names[label] for label in library.labels]


def assert_matches_sample_library(library):
    assert get_class_names(library) == SPECTRUM_CLASSES
    for (wavelengths, values), expected in zip(library.spectra, SPECTRA, strict=True):
        np.testing.assert_allclose(np.sort(wavelengths), WAVELENGTHS)
        np.testing.assert_allclose(values[np.argsort(wavelengths)], expected, rtol=1e-6)


def replace_in_header(pattern, replacement, text):
    header, body = text.split("\n", 1)
    return f"{re.sub(pattern, replacement, header)}\n{body}"


CSV_DIALECT_CONVERTERS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "Excel": lambda text: "\ufeffsep=,\r\n" + text.replace("\n", ",,\r\n") + ",,,\r\n",
    "title and note": lambda text: f"Field spectra, June\n\n{text}\nMeasured at noon\n",
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "NumPy header": lambda text: f"# {text}",
    "R column names": lambda text: replace_in_header(r",(\d)", r",X\1", text),
    "units": lambda text: replace_in_header(r"(\d+)\.0", r"\1 nm", text),
}


@pytest.mark.parametrize(
    "write_library",
    [
        write_row_csv,
        write_column_csv,
        write_envi_library,
        write_envi_text_library,
        write_ecostress_library,
        write_geojson_library,
        write_geopackage_library,
    ],
)
def test_read_library_returns_same_spectra_for_every_format(write_library):
    assert_matches_sample_library(load_library(write_library()))


def test_envi_library_opens_from_csv_sidecar():
    write_envi_library()
    assert_matches_sample_library(load_library("library.csv"))


def test_envi_library_opens_from_header_with_appended_suffix():
    write_envi_library()
    Path("library.hdr").rename("library.sli.HDR")
    assert_matches_sample_library(load_library("library.sli.HDR"))


@pytest.fixture
def envi_library_path():
    """An ENVI library whose header is named library.sli.HDR."""
    path = write_envi_library()
    Path("library.hdr").rename("library.sli.HDR")
    return path


def test_envi_sidecar_without_spectrum_names_is_matched_by_row(envi_library_path):
    Path("library.csv").write_text("class\nold tree\nold tree\nsoil\nwater\n")
    actual = get_class_names(load_library(envi_library_path))
    assert actual == ["old tree", "old tree", "soil", "water"]


def test_envi_library_without_sidecar_uses_spectrum_names_as_classes(envi_library_path):
    Path("library.csv").unlink()
    assert get_class_names(load_library(envi_library_path)) == SPECTRUM_NAMES


@pytest.mark.parametrize(
    ("write_library", "last_row"),
    [
        pytest.param(write_row_csv, "Total" + ",1" * len(WAVELENGTHS), id="total"),
        pytest.param(write_column_csv, "NaN,0.1,0.2,0.3,0.4", id="no wavelength"),
    ],
)
def test_csv_library_ignores_non_spectral_row(write_library, last_row):
    path = write_library()
    with open(path, "a") as file:
        file.write(last_row)
    assert_matches_sample_library(load_library(path))


@pytest.mark.parametrize("write_library", [write_row_csv, write_column_csv])
@pytest.mark.parametrize("dialect", CSV_DIALECT_CONVERTERS)
def test_csv_library_is_read_in_any_dialect(write_library, dialect):
    path = Path(write_library())
    path.write_bytes(CSV_DIALECT_CONVERTERS[dialect](path.read_text()).encode())
    assert_matches_sample_library(load_library(path))


def test_profile_missing_values_and_bad_bands_become_nan():
    profile = {"x": [490, 560, 665, 830], "y": [95, None, 109, -1.23e34], "bbl": [1, 1, 0, 1]}
    _, values = load_library(write_geojson_library(profiles=[profile] * 4)).spectra[0]
    np.testing.assert_equal(values, [95, np.nan, np.nan, np.nan])


def test_csv_library_missing_values_become_nan():
    Path("a.csv").write_text('id,class,400,500,600\n1,a,"1,200",NA,3.5\n2,b,,7\n')
    actual = [values for _, values in load_library("a.csv").spectra]
    np.testing.assert_equal(actual, [[1200, np.nan, 3.5], [np.nan, 7, np.nan]])


def test_geopackage_library_uses_style_colours():
    legend_class = load_library(write_geopackage_library()).legend.classes[1]
    assert legend_class.name == "tree"
    assert legend_class.colour == "#267300"


def test_class_field_is_case_insensitive():
    assert get_class_names(load_library(write_geopackage_library(), "NAME")) == SPECTRUM_NAMES


def test_missing_optional_class_field_falls_back_to_default():
    library = load_library(write_geopackage_library(), "level", is_field_optional=True)
    assert get_class_names(library) == SPECTRUM_CLASSES


def test_missing_required_class_field_error_lists_fields():
    path = write_geopackage_library()
    with pytest.raises(BandfoldError, match=r"in 'level'; set LIBRARY_FIELD .*: fid, name, c"):
        load_library(path, "level")


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("a.csv", "class,400,500\na,0.1,oops\n", "'oops' for 'a' at 500"),
        ("a.csv", "400,0.1,0.2\n500,0.1,0.3\n600,0.2,0.1\n", "no header"),
        ("a.csv", "name,nm,value\na,400,1\na,500,2\nb,400,1\nb,500,3\n", "repeats its wavelengths"),
        ("a.csv", "lon,lat,class\n13.1,52.2,tree\n", "holds no spectra"),
        ("a.csv", "class,400,500\nL\xe4rche,1,2\n", "not in UTF-8"),
        ("a.csv", "", "holds no spectra"),
        ("a.sli", "1234", "no .hdr file"),
        ("a.gpkg", "not a database, whatever its name says", "cannot be read"),
        ("a.geojson", '{"features": [{"properties": {"p": {"x": [4], "y": [1, 2]}}}]}', "fewer"),
        ("a.xlsx", "PK", "LIBRARY takes"),
    ],
)
def test_invalid_library_is_rejected(file_name, text, message):
    Path(file_name).write_text(text, "latin-1")
    with pytest.raises(BandfoldError, match=message):
        load_library(file_name)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"data_type": 5}, "header describes"),
        ({"spectra_names": "{a, b}"}, "2 names for 4 spectra"),
    ],
)
def test_envi_library_inconsistent_with_header_is_rejected(entries, message):
    path = write_envi_library(**entries)
    with pytest.raises(BandfoldError, match=message):
        load_library(path)
