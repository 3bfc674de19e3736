"""`methods.embedding.pixels`: landmark selection and patch features."""

import numpy as np

from bandfold.core.methods.embedding.pixels import PatchFeatures, select_landmarks

from helpers import create_point_cloud


def test_select_landmarks_includes_rare_cluster():
    candidates = np.vstack([create_point_cloud(3000), np.full((2, 5), 30, np.float32)])
    assert select_landmarks(candidates, 3000, 50).max() >= 3000


def test_patch_features_replace_missing_neighbours_with_centre():
    image = np.arange(6, dtype="f4").reshape(2, 3, 1)
    patches = PatchFeatures(patch_size=3, channel_count=1).transform_window(
        image, image[..., 0] != 5, np.s_[:, :]
    )
    assert patches[0, 1].tolist() == [1, 1, 1, 0, 1, 2, 3, 4, 1]
