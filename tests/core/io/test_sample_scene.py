"""`io.sample_scene`: the wavelengths of the Indian Pines sample dataset."""

import pytest

from bandfold import core
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource

from helpers import assert_allclose_scaled


def test_sample_scene_has_wavelengths(pines):
    wavelengths = read_scene(RasterSource(path=str(pines / "scene.tif")))[0].wavelengths
    assert len(wavelengths) == 200
    assert wavelengths[[0, 102, 103, 199]].tolist() == [400.02, 1352.68, 1422.34, 2498.96]


@pytest.mark.parametrize("training_source", ["array", "file"])
def test_sample_scene_model_applies_with_and_without_wavelengths(pines, training_source):
    scenes = {"array": core.indian_pines()[0], "file": pines / "scene.tif"}
    expected = core.embed_bands(scenes[training_source], embedding="pca", model="m.bandfold")
    for scene in scenes.values():
        actual = core.apply_model(scene, model="m.bandfold")
        assert_allclose_scaled(actual["features"], expected["features"])
