"""`methods.classifiers.confidence`: calibration, and the accuracy estimate derived from it."""

import numpy as np
import pytest
from scipy.special import expit

from bandfold import core
from bandfold.core.methods.classifiers.confidence import CalibrationPrior, fit_calibration
from bandfold.core.methods.validation.folds import assign_folds

from helpers import create_synthetic_scene, label_field_centres

CUBE, TRUTH = create_synthetic_scene(noise_std=2500)
CUBE[:5] = 0


@pytest.fixture(scope="module")
def result():
    return core.reduce_and_classify(CUBE, training=label_field_centres(TRUTH))


@pytest.mark.parametrize(
    ("group_count", "expected"),
    [(20_000, (0.5, 2)), (4, (-1, 6))],
    ids=["data dominates", "prior dominates"],
)
def test_calibration_weights_prior_by_group_count(group_count, expected):
    rng = np.random.default_rng(0)
    indices = np.arange(20_000)
    margins = rng.random(len(indices))
    labels = indices % 2
    is_correct = rng.random(len(indices)) < expit(0.5 + 2 * margins)
    predicted = np.where(is_correct, labels, 1 - labels)
    positions = np.column_stack([indices, indices])
    calibration = fit_calibration(
        np.column_stack([predicted, margins]),
        assign_folds(labels, indices % group_count, positions, rng),
        CalibrationPrior(coefficients=(-1, 6), precision=(5, 25)),
    )
    assert calibration.logistic_coefficients == pytest.approx(expected, abs=0.7)


def test_accuracy_estimate_equals_mean_confidence(result):
    assert result["accuracy"] == pytest.approx(np.nanmean(result["confidence"]), abs=1e-5)


def test_accuracy_interval_contains_true_accuracy(result):
    true_accuracy = np.mean((result["classes"] == TRUTH)[5:])
    assert result["accuracy_low"] < true_accuracy < result["accuracy_high"]


def test_accuracy_estimate_is_independent_of_requested_outputs(result):
    actual = core.reduce_and_classify(CUBE, training=label_field_centres(TRUTH), classes="c.tif")
    assert actual["accuracy"] == pytest.approx(result["accuracy"])
