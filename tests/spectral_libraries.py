"""A sample spectral library of four spectra, with a writer for each supported format."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from helpers import write_envi

WAVELENGTHS = np.arange(400, 2400, 50.0)
SPECTRUM_NAMES = ["oak 1", "oak 2", "sand", "lake"]
SPECTRUM_CLASSES = ["tree", "tree", "soil", "water"]


def compute_reflectance(wavelengths):
    """Return the (4, n) spectra of `SPECTRUM_NAMES` at n `wavelengths` in nanometres."""
    wavelengths_um = np.asarray(wavelengths, float) / 1000
    red_edge = 0.45 / (1 + np.exp(-(wavelengths_um - 0.72) / 0.04))
    leaf = 0.04 + red_edge * np.exp(-((wavelengths_um - 0.8) ** 2))
    sand = 0.1 + 0.25 * np.sin(0.8 * wavelengths_um)
    lake = 0.01 + 0.08 * np.exp(-3 * (wavelengths_um - 0.4))
    return np.array([leaf, 0.9 * leaf + 0.01, sand, lake]).round(5)


SPECTRA = compute_reflectance(WAVELENGTHS)


def _write_delimited_text(path, rows, delimiter=",", header_lines=()):
    lines = [*header_lines, *(delimiter.join(map(str, row)) for row in rows)]
    Path(path).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return str(path)


def write_row_csv(
    path="rows.csv", spectra=SPECTRA, wavelengths=WAVELENGTHS, classes=SPECTRUM_CLASSES
):
    """Write a CSV file with one spectrum per row."""
    rows = [[class_name, *values] for class_name, values in zip(classes, spectra, strict=True)]
    return _write_delimited_text(path, [["Class", *wavelengths], *rows])


def write_column_csv(path="columns.csv"):
    """Write a CSV file with one spectrum per column, and wavelengths in micrometres."""
    rows = np.vstack([WAVELENGTHS / 1000, SPECTRA]).T
    return _write_delimited_text(path, [["wavelength", *SPECTRUM_CLASSES], *rows])


def write_envi_library(path="library.sli", **entries):
    """Write an ENVI library with the header `entries`, and a CSV sidecar in reverse order."""
    entries = {
        "file_type": "ENVI Spectral Library",
        "wavelength_units": "Micrometers",
        "reflectance_scale_factor": 10000,
        "spectra_names": "{\n " + ",\n ".join(SPECTRUM_NAMES) + "}",
    } | entries
    cube = (SPECTRA * 10000).astype("f4")[..., None]
    write_envi(path, cube, wavelengths=WAVELENGTHS / 1000, **entries)
    rows = list(zip(SPECTRUM_NAMES, SPECTRUM_CLASSES, strict=True))
    sidecar_path = Path(path).with_suffix(".csv")
    _write_delimited_text(sidecar_path, [["spectra names", "cover"], *reversed(rows)])
    return path


def write_envi_text_library(path="plot.txt"):
    """Write an ENVI ASCII plot file with four mean spectra and one maximum spectrum."""
    header_lines = ["ENVI ASCII Plot File [today]", "Column 1: Wavelength"]
    for column_number, class_name in enumerate(SPECTRUM_CLASSES, 2):
        header_lines.append(f"Column {column_number}: Mean: {class_name}~~{column_number}")
    header_lines.append("Column 6: Max: x~~1")
    rows = np.vstack([WAVELENGTHS / 1000, SPECTRA, SPECTRA[0]]).T
    return _write_delimited_text(path, rows, "  ", header_lines)


def write_ecostress_library(path="ecostress"):
    """Write a directory with one file per spectrum, in percent and by descending wavelength."""
    Path(path).mkdir()
    Path(path, "0.ancillary.txt").write_text("Name: oak 1\nChemistry: none\n")
    for index, values in enumerate(SPECTRA):
        header_lines = [
            f"Name: {SPECTRUM_NAMES[index]}",
            "Type: any",
            f"Class: {SPECTRUM_CLASSES[index]}",
            "X Units: Wavelength (micrometers)",
            "Y Units:Reflectance (percent)",
            f"Number of X Values: {len(values)}",
            "",
        ]
        rows = np.column_stack([WAVELENGTHS / 1000, values * 100])[::-1]
        _write_delimited_text(Path(path, f"{index}.spectrum.txt"), rows, "\t ", header_lines)
    return path


def _create_profiles():
    return [{"x": WAVELENGTHS.tolist(), "y": values.tolist(), "xUnit": "nm"} for values in SPECTRA]


def write_geojson_library(path="library.geojson", profiles=None):
    """Write an EnMAP-Box library as GeoJSON. `profiles` replaces the four default spectra."""
    records = zip(SPECTRUM_NAMES, SPECTRUM_CLASSES, profiles or _create_profiles(), strict=True)
    features = [
        {
            "type": "Feature",
            "geometry": None,
            "properties": {"name": name, "cover": class_name, "profiles": profile},
        }
        for name, class_name, profile in records
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_geopackage_library(path="library.gpkg"):
    """Write an EnMAP-Box library as a GeoPackage, with a style that colours the class "tree"."""
    style_xml = (
        '<renderer-v2 attr="cover"><categories><category symbol="0" value="tree"/></categories>'
        '<symbols><symbol name="0"><Option value="38,115,0,255" name="color"/></symbol></symbols>'
    )
    blobs = [json.dumps(profile).encode() for profile in _create_profiles()]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            """CREATE TABLE gpkg_contents (table_name, data_type);
            INSERT INTO gpkg_contents VALUES ('a', 'features'), ('layer_styles', 'attributes');
            CREATE TABLE a (fid INTEGER PRIMARY KEY, name, cover, profiles BLOB, Landsat BLOB);
            CREATE TABLE layer_styles (f_table_name, styleQML, useAsDefault);"""
        )
        rows = zip(SPECTRUM_NAMES, SPECTRUM_CLASSES, blobs, strict=True)
        database.executemany("INSERT INTO a VALUES (NULL, ?, ?, ?, NULL)", rows)
        database.execute("INSERT INTO layer_styles VALUES ('a', ?, 1)", [style_xml])
    return path
