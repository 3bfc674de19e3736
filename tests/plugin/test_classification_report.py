"""The HTML report and the CSV table of `reduceandclassify`."""

import html
import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from qgis.core import QgsRasterLayer

from tools import headless

from helpers import (
    CLASS_NAMES,
    read_csv_rows,
    read_raster,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    compute_class_map,
    run_algorithm,
)

SPECIAL_CLASS_NAMES = [
    '<script>alert("x")</script>',
    "=HYPERLINK(1)",
    "$a^$ & {{ 7*7 }} 水",
    "]]>\x01;@SUM(A1)",
]
PRINTABLE_CLASS_NAMES = SPECIAL_CLASS_NAMES[:3]


def read_report(path):
    return Path(path).read_text("utf-8")


def classify_with_report(directory, scene_path, log=None, **parameters):
    """Write classes.tif, report.html and table.csv to `directory`, and return the results."""
    return run_algorithm(
        "reduceandclassify",
        log,
        INPUT=scene_path,
        CLASSES=directory / "classes.tif",
        REPORT=directory / "report.html",
        TABLE=directory / "table.csv",
        **parameters,
    )


@pytest.fixture(scope="module")
def mislabelled_run(farm, tmp_path_factory):
    """Classify with one forest polygon labelled as water; return the results and the LOG."""
    directory = tmp_path_factory.mktemp("mislabelled")
    first_geometry, _ = farm.training_features[0]
    features = [(first_geometry, "water"), *farm.training_features[1:]]
    log = RecordingQgisFeedback()
    results = classify_with_report(
        directory,
        farm.scene_path,
        log,
        TRAINING=write_geojson(directory / "my training.geojson", features),
        DISTANCE=3,
        DENOISE=False,
        SKIP="1, 3",
    )
    return results | {"LOG": log}


@pytest.fixture(scope="module")
def special_name_results(farm, tmp_path_factory):
    """Classify and assess with `SPECIAL_CLASS_NAMES`; return the results of each algorithm."""
    directory = tmp_path_factory.mktemp("names")
    features = [
        (geometry, SPECIAL_CLASS_NAMES[CLASS_NAMES.index(name)])
        for geometry, name in farm.training_features
    ]
    training_path = write_geojson(directory / "training.geojson", features)
    scene_path = write_raster(directory / "<b>$(x).tif", farm.cube)
    classification = classify_with_report(directory, scene_path, TRAINING=training_path)
    assessment = run_algorithm(
        "assessaccuracy",
        INPUT=classification["CLASSES"],
        REFERENCE=training_path,
        REPORT=directory / "assessment.html",
        TABLE=directory / "assessment.csv",
    )
    return {"classification": classification, "assessment": assessment}


@pytest.fixture(scope="module")
def duplicate_class_report(farm, tmp_path_factory):
    """Return the report of a run in which some forest polygons are labelled as wood."""
    directory = tmp_path_factory.mktemp("duplicate")
    features = [
        (geometry, "wood" if name == "forest" and index % 2 else name)
        for index, (geometry, name) in enumerate(farm.training_features)
    ]
    training_path = write_geojson(directory / "training.geojson", features)
    results = classify_with_report(directory, farm.scene_path, TRAINING=training_path, CONTEXT=1)
    return read_report(results["REPORT"])


def test_report_lists_mislabelled_polygon(mislabelled_run):
    section = read_report(mislabelled_run["REPORT"]).split("Training regions to check")[1]
    words = re.sub("<[^>]+>", " ", section).split()
    first_row = words[words.index("Misclassified") + 1 :][:5]
    assert first_row == ["water", "forest", "400055,", "5799945", "0"]


def test_log_lists_mislabelled_polygon(mislabelled_run):
    assert "by id: 0 (water, mapped as forest)" in mislabelled_run["LOG"].info_text


def test_table_lists_class_areas(mislabelled_run):
    rows = read_csv_rows(mislabelled_run["TABLE"])
    assert [row["class"] for row in rows] == list(CLASS_NAMES)
    assert sum(float(row["area_ha"]) for row in rows) == pytest.approx(28.8)


def test_report_has_no_external_resources(mislabelled_run):
    assert not re.search(r'(src|href)="(?!data:)', read_report(mislabelled_run["REPORT"]))


def test_report_command_reproduces_class_map(mislabelled_run):
    classes_path = mislabelled_run["CLASSES"]
    expected = read_raster(classes_path)
    command = re.search("<pre>(.*)</pre>", read_report(mislabelled_run["REPORT"]))[1]
    arguments = shlex.split(html.unescape(command))[1:]
    os.remove(classes_path)
    subprocess.run([headless.QGIS_PROCESS, *arguments], check=True, capture_output=True)
    assert (read_raster(classes_path) == expected).all()


@pytest.mark.parametrize("run_name", ["classification", "assessment"])
def test_report_escapes_html_in_names(special_name_results, run_name):
    report = read_report(special_name_results[run_name]["REPORT"])
    assert "<script" not in report
    assert "<b>$" not in report
    assert all(name in html.unescape(report) for name in PRINTABLE_CLASS_NAMES)


@pytest.mark.parametrize("run_name", ["classification", "assessment"])
def test_table_escapes_formulas_in_names(special_name_results, run_name):
    rows = read_csv_rows(special_name_results[run_name]["TABLE"])
    assert {"'=HYPERLINK(1)", "]]>;'@SUM(A1)"} < {row["class"] for row in rows}


def test_style_preserves_special_names(special_name_results):
    layer = QgsRasterLayer(special_name_results["classification"]["CLASSES"])
    assert set(PRINTABLE_CLASS_NAMES) < {entry.label for entry in layer.renderer().classes()}


def test_aux_xml_preserves_special_names(special_name_results):
    classes_path = special_name_results["classification"]["CLASSES"]
    categories = ElementTree.parse(f"{classes_path}.aux.xml").iter("Category")
    assert set(PRINTABLE_CLASS_NAMES) < {category.text for category in categories}


def test_report_lists_inseparable_classes(duplicate_class_report):
    section = duplicate_class_report.split("cannot be told apart")[1].split("<h2>")[0]
    listed_names = {name for name in (*CLASS_NAMES, "wood") if f"{name}<" in section}
    assert listed_names == {"forest", "wood"}


def test_report_plots_spectrum_per_class(duplicate_class_report):
    assert duplicate_class_report.split('class="spectra"')[1].count("<svg") == 5


def test_report_confusion_matrix_has_row_and_column_per_class(duplicate_class_report):
    matrix_html = duplicate_class_report.split('class="matrix')[1].split("</table>")[0]
    assert matrix_html.count("wood") == 2


def test_report_supervised_run_lists_only_used_parameters(duplicate_class_report):
    unused_names = {
        "CLUSTERS",
        "LANDMARKS",
        "GAIN",
        "NEIGHBOURS",
        "PASSES",
        "ZERO_IS_CLASS",
        "SKIP",
    }
    listed_names = set(re.findall(r">([A-Z_]+)</td>", duplicate_class_report))
    assert {"DISTANCE", "CLASSIFIER", "CONTEXT"} < listed_names
    assert not listed_names & unused_names


def test_report_unsupervised_run_lists_only_used_parameters(farm):
    compute_class_map(farm.scene_path, EMBEDDING=6, REPORT="report.html")
    report = read_report("report.html")
    assert ">CLUSTERS<" in report
    assert ">DISTANCE<" not in report
