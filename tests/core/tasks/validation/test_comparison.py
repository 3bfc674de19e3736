"""Train-test splits and trial accuracies in `tasks.validation.comparison`."""

import numpy as np
import pytest

from bandfold import core
from bandfold.core.methods.validation.folds import assign_folds
from bandfold.core.tasks.validation import comparison
from bandfold.core.tasks.validation.comparison import create_train_test_split
from bandfold.core.tasks.validation.parameters import CompareMethodsParameters

from helpers import create_synthetic_scene, label_field_centres, read_csv_rows


@pytest.mark.parametrize(
    ("split_kind", "shares_groups"), [("disjoint", False), ("collocated", True)]
)
def test_train_test_split_shares_groups_only_if_collocated(split_kind, shares_groups):
    _, ground_truth = create_synthetic_scene()
    labels = label_field_centres(ground_truth)
    positions = np.argwhere(labels)
    field_ids = positions // 12 @ [5, 1]
    samples = assign_folds(labels[labels > 0] - 1, field_ids, positions, np.random.default_rng(0))
    split = create_train_test_split(samples, CompareMethodsParameters(split=split_kind), 0)
    assert not split.test_mask[split.train_indices].any()
    train_group_ids = set(samples.group_ids[split.train_indices])
    test_group_ids = set(samples.group_ids[split.test_mask])
    assert bool(train_group_ids & test_group_ids) == shares_groups


@pytest.mark.parametrize("options", [{}, {"classifier": "svm", "context": "on"}])
def test_trial_accuracy_matches_reduce_and_classify(monkeypatch, options):
    cube, ground_truth = create_synthetic_scene(noise_std=2500)
    labels = label_field_centres(ground_truth)
    recorded_splits = []

    def record_split(samples, *arguments):
        split = create_train_test_split(samples, *arguments)
        train_pixels = tuple(samples.positions[split.train_indices].T)
        test_pixels = tuple(samples.positions[split.test_mask].T)
        recorded_splits.append((train_pixels, test_pixels))
        return split

    monkeypatch.setattr(comparison, "create_train_test_split", record_split)
    trial_options = {"distances": 0, "embeddings": 0, "dimensions": 0, "repeats": 2, "samples": 100}
    core.compare_methods(cube, training=labels, table="table.csv", **trial_options, **options)
    actual = float(read_csv_rows("table.csv")[-1]["accuracy"])

    accuracies = []
    for train_pixels, test_pixels in recorded_splits:
        training_labels = np.zeros_like(labels)
        training_labels[train_pixels] = labels[train_pixels]
        class_map = core.reduce_and_classify(cube, training=training_labels, **options)["classes"]
        accuracies.append(np.mean(class_map[test_pixels] == labels[test_pixels]))
    # Only the inner cross-validation folds differ.
    assert actual == pytest.approx(np.mean(accuracies), abs=0.02)
    # Without spatial context, the accuracy at this noise level is below 0.7.
    assert np.mean(accuracies) > 0.8
