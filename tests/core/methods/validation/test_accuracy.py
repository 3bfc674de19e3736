"""`methods.validation.accuracy`: the metrics of a confusion matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from bandfold.core.methods.validation.accuracy import ConfusionMatrix


@given(seed=st.integers(0, 999), class_count=st.integers(2, 6))
def test_confusion_matrix_metrics_match_sklearn(seed, class_count):
    rng = np.random.default_rng(seed)
    truth = np.arange(200) % class_count
    predicted = np.where(rng.random(200) < 0.6, truth, rng.integers(class_count, size=200))
    confusion = ConfusionMatrix.from_labels(predicted, truth, class_count)
    assert confusion.overall_accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert confusion.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    precision, recall, f1_scores, _ = metrics.precision_recall_fscore_support(truth, predicted)
    np.testing.assert_allclose(confusion.users_accuracy, precision)
    np.testing.assert_allclose(confusion.producers_accuracy, recall)
    np.testing.assert_allclose(confusion.f1_scores, f1_scores)
