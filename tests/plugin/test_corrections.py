"""The CORRECTIONS parameter, and the automatic corrections in the log and the report."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from bandfold import core
from bandfold.core.cli import main
from bandfold.core.parameters.choices import Correction
from tools import headless

from helpers import create_synthetic_scene, read_raster, write_raster
from processing_helpers import RecordingQgisFeedback, run_algorithm
from saved_models import read_archive_members

SCENE_CORRECTIONS = {"Destriping", "Invalid values", "Black border"}


@pytest.fixture
def faulty_scene():
    """Write a scene with stripes of 3%, saturated values and a black border; return its path."""
    column_gains = np.random.default_rng(0).normal(1, 0.03, (96, 24))
    cube = create_synthetic_scene(96, 96)[0] * column_gains
    cube[20:90:3, 50, 7] = 65535
    cube[:8] = 0
    return write_raster("scene.tif", cube.astype("uint16"))


def parse_corrections(text):
    return set(re.findall(r"Automatic correction of [\w.]+: ([\w ]+)\.", text))


def run_with_log(algorithm, **parameters):
    """Run `algorithm` with the output classes.tif, and return its log."""
    log = RecordingQgisFeedback()
    run_algorithm(algorithm, log, CLASSES="classes.tif", **parameters)
    return log


def assert_states_correction_magnitudes(text):
    stripe_percent = float(re.search(r"columns of ([\d.]+)%", text)[1])
    assert stripe_percent == pytest.approx(3, abs=0.5)
    assert "768 of 9,216 sampled" in text
    assert "0.28% of the sampled pixels" in text


def test_corrections_faulty_scene_reports_magnitudes(faulty_scene):
    log = run_with_log("classify", INPUT=faulty_scene, REPORT="report.html")
    assert parse_corrections(log.text) == SCENE_CORRECTIONS
    assert_states_correction_magnitudes(log.info_text)
    assert_states_correction_magnitudes(Path("report.html").read_text("utf-8"))


def test_corrections_clean_scene_applies_none(farm):
    log = run_with_log("classify", INPUT=farm.scene_path, REPORT="report.html")
    assert not parse_corrections(log.text)
    assert "None ran." in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize("disabled", [Correction.DESTRIPING, Correction.INVALID_VALUES])
def test_corrections_one_disabled_applies_others(faulty_scene, disabled):
    positions = [correction.position for correction in Correction if correction is not disabled]
    log = run_with_log("classify", INPUT=faulty_scene, CORRECTIONS=positions)
    assert parse_corrections(log.text) == SCENE_CORRECTIONS - {disabled.label}


@pytest.mark.parametrize("value", [[], "", "none"])
def test_corrections_all_disabled_applies_none(faulty_scene, value):
    log = run_with_log("classify", INPUT=faulty_scene, CORRECTIONS=value, REPORT="report.html")
    assert not parse_corrections(log.text)
    assert read_raster("classes.tif").all()
    assert "CORRECTIONS=none" in Path("report.html").read_text("utf-8")


def test_corrections_qgis_process_accepts_none(faulty_scene):
    headless.run_qgis_process(
        os.environ, "classify", INPUT=faulty_scene, CORRECTIONS="none", CLASSES="classes.tif"
    )
    assert read_raster("classes.tif").all()


def test_corrections_cli_accepts_repeated_option(faulty_scene):
    arguments = ["--corrections", "black-border", "--corrections", "destriping"]
    assert main(["classify", faulty_scene, "--classes", "classes.tif", *arguments]) == 0
    assert not read_raster("classes.tif")[:8].any()


def test_corrections_saved_model_keeps_selection(faulty_scene):
    run_with_log("classify", INPUT=faulty_scene, CORRECTIONS=[1], MODEL="model.bandfold")
    expected = read_raster("classes.tif")
    document = json.loads(read_archive_members("model.bandfold")["model.json"])
    assert document["version"] == 3
    assert document["corrections"] == ["invalid-values"]

    log = run_with_log("applymodel", INPUT=faulty_scene, MODEL="model.bandfold")
    assert parse_corrections(log.text) == {"Invalid values"}
    np.testing.assert_array_equal(read_raster("classes.tif"), expected)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [({}, {"Radiometric normalisation"}), ({"CORRECTIONS": [0, 1, 2]}, set())],
    ids=["default", "disabled"],
)
def test_corrections_apply_model_normalises_gain_unless_disabled(farm, parameters, expected):
    core.classify(farm.scene_path, training=farm.labels_path, model="model.bandfold")
    scene_path = write_raster("dim.tif", farm.cube * 0.7)
    log = run_with_log("applymodel", INPUT=scene_path, MODEL="model.bandfold", **parameters)
    assert parse_corrections(log.text) == expected
