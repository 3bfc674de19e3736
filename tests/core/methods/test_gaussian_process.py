"""Spatial cross-validation in `methods.gaussian_process`."""

import numpy as np

from bandfold.core.methods.gaussian_process import assign_spatial_blocks, fit_gaussian_process
from bandfold.core.methods.regression import EXPONENTIAL_POWER, compute_kernel_matrix

from helpers import assert_allclose_scaled


def test_held_out_predictions_match_refit_without_block():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 3)).astype("f4")
    values = np.sin(features[:, 0].astype(float)) + rng.normal(0, 0.1, 40)
    block_ids = np.arange(40) % 4
    process = fit_gaussian_process(features, np.ones(3), values, block_ids, EXPONENTIAL_POWER)

    kernel = compute_kernel_matrix(features, features, process.step.bandwidth, 1)
    centred_values = values - values.mean()
    fitted_weights = process.step.weights[:, 0]
    penalty = np.median((centred_values - kernel @ fitted_weights) / fitted_weights)
    is_training = block_ids > 0
    training_kernel = kernel[is_training][:, is_training] + penalty * np.eye(30)
    refitted_weights = np.linalg.solve(training_kernel, centred_values[is_training])
    expected = kernel[~is_training][:, is_training] @ refitted_weights + values.mean()
    assert_allclose_scaled(process.held_out_predictions[~is_training], expected)


def test_spatial_blocks_keep_each_site_in_one_block():
    rng = np.random.default_rng(0)
    site_ids = np.arange(120) % 12
    positions = rng.uniform(0, 1000, (12, 2))[site_ids] + rng.normal(size=(120, 2))
    block_ids = assign_spatial_blocks(positions)
    assert block_ids.max() >= 9
    assert all(len(set(block_ids[site_ids == site_id])) == 1 for site_id in range(12))
