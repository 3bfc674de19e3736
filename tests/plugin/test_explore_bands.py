"""The `explorebands` algorithm: noisy, shifted and constant bands, and the intrinsic dimension."""

from pathlib import Path

import numpy as np
import pytest

from bandfold import core

from helpers import read_csv_rows, write_raster
from processing_helpers import RecordingQgisFeedback, compute_features, run_algorithm

# The defects that are injected into Indian Pines, by band index.
NOISY_BANDS = range(20, 26)
BAND_SHIFTS = {45: (0, 2), 125: (-2, 0)} | dict.fromkeys(range(165, 175), (2, 2))
CONSTANT_BAND = 9
INJECTED_STATUSES = {
    **dict.fromkeys(NOISY_BANDS, "noisy"),
    **dict.fromkeys(BAND_SHIFTS, "shifted"),
    CONSTANT_BAND: "constant",
}


@pytest.fixture(scope="module")
def defective_scene_path(tmp_path_factory):
    cube = core.indian_pines()[0].astype("f4")
    noise = np.random.default_rng(0).normal(size=(145, 145, len(NOISY_BANDS)))
    cube[..., NOISY_BANDS] += noise * cube[..., NOISY_BANDS].std(axis=(0, 1))
    for band, shift in BAND_SHIFTS.items():
        cube[..., band] = np.roll(cube[..., band], shift, (0, 1))
    cube[..., CONSTANT_BAND] = 1
    band_tags = [(None, {"wavelength": 400 + 10 * band}) for band in range(200)]
    return write_raster(tmp_path_factory.mktemp("scene") / "scene.tif", cube, band_tags=band_tags)


@pytest.fixture(scope="module")
def results(defective_scene_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exploration")
    return run_algorithm(
        "explorebands",
        INPUT=defective_scene_path,
        DISTANCE=3,
        REPORT=directory / "report.html",
        TABLE=directory / "table.csv",
        MATRIX=directory / "matrix.csv",
    )


def test_explore_bands_table_columns(results):
    column_names = list(read_csv_rows(results["TABLE"])[0])
    assert column_names == ["band", "wavelength", "status", "snr", "shift_x", "shift_y"]


def test_explore_bands_flags_only_injected_defects(results):
    core.explore_bands(core.indian_pines()[0].astype("f4"), distance="euclidean", table="clean.csv")
    clean_statuses = [row["status"] for row in read_csv_rows("clean.csv")]
    expected = [INJECTED_STATUSES.get(band, status) for band, status in enumerate(clean_statuses)]
    actual = [row["status"] for row in read_csv_rows(results["TABLE"])]
    assert actual == expected
    assert {band for band, status in enumerate(actual) if status == "shifted"} == set(BAND_SHIFTS)


def test_explore_bands_measures_shifts(results):
    rows = read_csv_rows(results["TABLE"])
    for band, expected_shift in BAND_SHIFTS.items():
        actual_shift = (float(rows[band]["shift_y"]), float(rows[band]["shift_x"]))
        assert actual_shift == pytest.approx(expected_shift, abs=0.3)


def test_explore_bands_estimates_dimension(results):
    assert 9 <= results["DIMENSION"] <= 18


def test_explore_bands_report_lists_bad_bands(results):
    assert results["BAD_BANDS"] in Path(results["REPORT"]).read_text("utf-8")


def test_explore_bands_bad_bands_are_valid_skip_value(defective_scene_path, results):
    log = RecordingQgisFeedback()
    compute_features(defective_scene_path, log, DISTANCE=3, SKIP=results["BAD_BANDS"])
    good_band_count = sum(row["status"] == "ok" for row in read_csv_rows(results["TABLE"]))
    assert f"Using {good_band_count} of 200" in log.info_text


@pytest.mark.parametrize("embedding", [4, 6])
def test_explore_bands_non_default_embedding(farm, embedding):
    results = run_algorithm(
        "explorebands", INPUT=farm.scene_path, EMBEDDING=embedding, REPORT="report.html"
    )
    assert 3 <= results["DIMENSION"] <= 5
    assert Path("report.html").read_text("utf-8").count("<img") == 10
