"""The `comparemethods` algorithm: its grid of methods, perturbations and recommendation."""

from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from bandfold.core.methods.distances.registry import DISTANCES

from helpers import create_synthetic_scene, read_csv_rows, write_raster
from processing_helpers import RecordingQgisFeedback, run_algorithm

# Values of DAMAGE.
NOISE = 1
MISREGISTRATION = 2


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The outputs of one run of `comparemethods`."""

    log: RecordingQgisFeedback
    report: str
    table_rows: list[dict[str, str]]
    call_counts: dict[str, int]  # by distance key, for the distances that were computed


@pytest.fixture(scope="module")
def comparison(farm, tmp_path_factory):
    directory = tmp_path_factory.mktemp("comparison")
    log = RecordingQgisFeedback()
    spies = {distance: Mock(wraps=function) for distance, function in DISTANCES.items()}
    with pytest.MonkeyPatch.context() as monkeypatch:
        for distance, spy in spies.items():
            monkeypatch.setitem(DISTANCES, distance, spy)
        run_algorithm(
            "comparemethods",
            log,
            INPUT=farm.scene_path,
            TRAINING=farm.polygons_path,
            DISTANCES=[0, 3],
            EMBEDDINGS=[0, 6],
            DIMENSIONS="3, 5",
            EMBED=[0, 2],
            CLASSIFIER=[0, 2],
            LANDMARKS=100,
            REPEATS=2,
            REPORT=directory / "report.html",
            TABLE=directory / "table.csv",
        )
    return Comparison(
        log=log,
        report=(directory / "report.html").read_text("utf-8"),
        table_rows=read_csv_rows(directory / "table.csv"),
        call_counts={distance.key: spy.call_count for distance, spy in spies.items() if spy.called},
    )


def compare_with_perturbation(perturbation, *, field_size):
    """Write report.html and table.csv for a noisy scene with DAMAGE set to `perturbation`."""
    cube, ground_truth = create_synthetic_scene(field_size=field_size, noise_std=700)
    is_labelled = np.random.default_rng(0).random(ground_truth.shape) < 0.3
    run_algorithm(
        "comparemethods",
        INPUT=write_raster("scene.tif", cube),
        TRAINING_RASTER=write_raster("labels.tif", np.where(is_labelled, ground_truth, 0)),
        EMBEDDINGS=[6],
        DIMENSIONS="1",
        CLASSIFIER=2,
        CONTEXT=1,
        SPLIT=1,
        DAMAGE=perturbation,
        REPEATS=3,
        REPORT="report.html",
        TABLE="table.csv",
    )


def assert_baseline_accuracy_decreases(table_path):
    rows = read_csv_rows(table_path)
    accuracies = [float(row["accuracy"]) for row in rows if row["method"] == "All bands"]
    assert len(accuracies) == 4
    assert min(accuracies[1:]) < accuracies[0] - 0.03


def test_compare_methods_computes_each_distance_matrix_once(comparison):
    assert comparison.call_counts == {"euclidean": 1, "principal-leveling": 1}


def test_compare_methods_table_covers_every_combination(comparison):
    rows = comparison.table_rows
    assert len(rows) == 2 * (1 + 2 * 5)
    assert rows[0]["method"] == "All bands"
    assert min(float(row["accuracy"]) for row in rows) > 0.9


def test_compare_methods_equal_accuracies_reports_no_difference(comparison):
    assert "within the noise" in comparison.log.info_text
    assert "within the noise" in comparison.report


def test_compare_methods_noise_lowers_accuracy():
    compare_with_perturbation(NOISE, field_size=12)
    assert_baseline_accuracy_decreases("table.csv")


def test_compare_methods_misregistration_lowers_accuracy_and_names_best_method():
    compare_with_perturbation(MISREGISTRATION, field_size=2)
    assert_baseline_accuracy_decreases("table.csv")
    assert "Use All bands" in Path("report.html").read_text("utf-8")
