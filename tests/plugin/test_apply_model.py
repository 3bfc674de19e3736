"""The `applymodel` algorithm: saved models on compatible and incompatible inputs."""

import io
from pathlib import Path

import numpy as np
import pytest
import rasterio

from bandfold import core
from bandfold.core.model import file as model_file

from helpers import TRANSFORM, create_synthetic_scene, read_raster, write_raster
from processing_helpers import RecordingQgisFeedback, assert_algorithm_fails, run_algorithm
from saved_models import (
    FORMAT_1_DIRECTORY,
    MODEL_PARAMETERS,
    read_archive_members,
    serialise_array,
    write_model_archive,
)


def write_scene_with_wavelengths(path, cube, wavelengths):
    band_tags = [(None, {"wavelength": wavelength}) for wavelength in wavelengths]
    return write_raster(path, cube, band_tags=band_tags)


def create_two_class_scene():
    """Return a cube and its classes. With two of the four classes, its band statistics differ."""
    return create_synthetic_scene(12, 24, seed=5)


def assert_apply_model_fails(cause, scene_path, model_path):
    assert_algorithm_fails(
        "applymodel", cause, INPUT=scene_path, MODEL=model_path, CLASSES="rejected.tif"
    )


@pytest.fixture(scope="module")
def model_path(farm, tmp_path_factory):
    """Return the path of a classification model of a scene with wavelengths."""
    directory = tmp_path_factory.mktemp("model")
    results = run_algorithm(
        "reduceandclassify",
        INPUT=write_scene_with_wavelengths(directory / "scene.tif", farm.cube, farm.wavelengths),
        TRAINING=farm.polygons_path,
        CLASSES=directory / "classes.tif",
        MODEL=directory / "model.bandfold",
    )
    return results["MODEL"]


@pytest.fixture(scope="module")
def band_embedding(farm, tmp_path_factory):
    """Return the results FEATURES and MODEL of `embedbands`."""
    directory = tmp_path_factory.mktemp("embedding")
    return run_algorithm(
        "embedbands",
        INPUT=farm.scene_path,
        FEATURES=directory / "features.tif",
        MODEL=directory / "bands.bandfold",
    )


@pytest.fixture(scope="module")
def feature_classifier_path(farm, band_embedding, tmp_path_factory):
    """Return the path of a model that classifies the features of `band_embedding`."""
    directory = tmp_path_factory.mktemp("classifier")
    results = run_algorithm(
        "classify",
        INPUT=band_embedding["FEATURES"],
        TRAINING=farm.polygons_path,
        CLASSES=directory / "classes.tif",
        MODEL=directory / "classes.bandfold",
    )
    return results["MODEL"]


@pytest.fixture
def other_scene_path():
    return write_raster("other.tif", create_synthetic_scene(seed=3)[0])


@pytest.fixture
def forest_members():
    """Return the archive members of a random forest model in format 1."""
    return read_archive_members(FORMAT_1_DIRECTORY / "forest.bandfold")


@pytest.fixture
def nodes_member_name(forest_members):
    return next(name for name in forest_members if "nodes" in name)


@pytest.mark.parametrize("kind", MODEL_PARAMETERS)
def test_apply_model_training_scene_reproduces_rasters(farm, kind):
    parameters = {"training": farm.polygons_path, "landmarks": 100} | MODEL_PARAMETERS[kind]
    expected = core.reduce_and_classify(farm.scene_path, model="model.bandfold", **parameters)
    run_algorithm(
        "applymodel",
        INPUT=farm.scene_path,
        MODEL="model.bandfold",
        CLASSES="classes.tif",
        FEATURES="features.tif",
        CONFIDENCE="confidence.tif",
    )
    for name in ("classes", "features", "confidence"):
        np.testing.assert_array_equal(read_raster(f"{name}.tif"), expected[name])


def test_apply_model_reordered_bands_matched_by_wavelength(farm, model_path):
    cube, ground_truth = create_two_class_scene()
    reordered_cube = np.dstack([cube[..., ::-1], cube[..., :1]])
    wavelengths_um = [*(farm.wavelengths[::-1] + 2) / 1000, 2.2]
    scene_path = write_scene_with_wavelengths("other.tif", reordered_cube, wavelengths_um)
    log = RecordingQgisFeedback()
    run_algorithm(
        "applymodel", log, INPUT=scene_path, MODEL=model_path, CLASSES="other classes.tif"
    )
    assert (read_raster("other classes.tif") == ground_truth).all()
    assert "may be poor" not in log.text
    assert "times that of" not in log.text
    assert "radiometric gain" not in log.text


def test_apply_model_scaled_scene_corrects_gain(model_path):
    cube, ground_truth = create_two_class_scene()
    scene_path = write_raster("bright.tif", cube * 2)
    log = RecordingQgisFeedback()
    run_algorithm("applymodel", log, INPUT=scene_path, MODEL=model_path, CLASSES="classes.tif")
    assert "times that of" in log.info_text
    assert (read_raster("classes.tif") == ground_truth).all()


def test_apply_model_missing_wavelengths_fails(farm, model_path):
    scene_path = write_scene_with_wavelengths(
        "scene.tif", farm.cube[..., :20], farm.wavelengths[:20]
    )
    assert_apply_model_fails("4 from 850 to 910 nm", scene_path, model_path)


def test_apply_model_band_count_mismatch_fails(farm, model_path):
    scene_path = write_raster("scene.tif", farm.cube[..., :20])
    assert_apply_model_fails("fitted on 24 bands and the scene has 20", scene_path, model_path)


def test_apply_model_empty_band_fails(farm, model_path):
    cube = farm.cube.astype("f4")
    cube[..., 2] = np.nan
    assert_apply_model_fails("3, which are empty", write_raster("scene.tif", cube), model_path)


def test_apply_model_bad_band_fails(farm, model_path):
    scene_path = write_raster("scene.tif", farm.cube, tags={"ENVI": {"bbl": "0" + ",1" * 23}})
    assert_apply_model_fails("1, which it flags as bad", scene_path, model_path)


@pytest.mark.parametrize("scale_factor", [1 / 10_000, 100.0])
def test_apply_model_different_units_fails(farm, model_path, scale_factor):
    scene_path = write_raster("scene.tif", farm.cube * scale_factor)
    assert_apply_model_fails("other units", scene_path, model_path)


def test_apply_model_scene_model_on_feature_raster_fails(band_embedding, model_path):
    assert_apply_model_fails("INPUT is a feature raster", band_embedding["FEATURES"], model_path)


def test_apply_model_spatial_model_on_other_extent_fails(farm):
    run_algorithm(
        "embedpixels",
        INPUT=farm.scene_path,
        LANDMARKS=50,
        FEATURES="features.tif",
        MODEL="model.bandfold",
    )
    transform = TRANSFORM * rasterio.Affine.translation(500, 0)
    scene_path = write_raster("translated.tif", farm.cube, transform=transform)
    assert_algorithm_fails(
        "applymodel",
        "only to the ground",
        INPUT=scene_path,
        MODEL="model.bandfold",
        FEATURES="rejected.tif",
    )


def test_apply_model_unsupported_output_warns(band_embedding, other_scene_path):
    log = RecordingQgisFeedback()
    run_algorithm(
        "applymodel",
        log,
        INPUT=other_scene_path,
        MODEL=band_embedding["MODEL"],
        FEATURES="features.tif",
        CLASSES="classes.tif",
    )
    assert "CLASSES is not written" in log.warning_text
    assert not Path("classes.tif").exists()


def test_apply_model_no_supported_output_fails(band_embedding, other_scene_path):
    assert_apply_model_fails("makes only FEATURES", other_scene_path, band_embedding["MODEL"])


def test_apply_model_chains_embedding_and_classifier(
    farm, band_embedding, feature_classifier_path, other_scene_path
):
    run_algorithm(
        "applymodel", INPUT=other_scene_path, MODEL=band_embedding["MODEL"], FEATURES="features.tif"
    )
    run_algorithm(
        "applymodel", INPUT="features.tif", MODEL=feature_classifier_path, CLASSES="classes.tif"
    )
    assert (read_raster("classes.tif") == farm.ground_truth).all()


def test_apply_model_features_of_other_embedding_fails(feature_classifier_path, other_scene_path):
    run_algorithm("embedbands", INPUT=other_scene_path, FEATURES="features.tif")
    assert_apply_model_fails("those same features", "features.tif", feature_classifier_path)


def test_apply_model_newer_format_fails(farm, forest_members):
    document = forest_members["model.json"].replace(b'"version": 1', b'"version": 4')
    archive_path = write_model_archive(forest_members | {"model.json": document})
    assert_apply_model_fails("newer Bandfold", farm.scene_path, archive_path)


def test_apply_model_unknown_format_fails(farm, forest_members):
    archive_path = write_model_archive(forest_members | {"model.json": b'{"format": "other"}'})
    assert_apply_model_fails("not a Bandfold model", farm.scene_path, archive_path)


def test_apply_model_object_array_fails(farm, forest_members, nodes_member_name):
    forest_members[nodes_member_name] = serialise_array(np.array([{"a": 1}]))
    archive_path = write_model_archive(forest_members)
    assert_apply_model_fails("must hold 32-bit numbers", farm.scene_path, archive_path)


def test_apply_model_cyclic_tree_fails(farm, forest_members, nodes_member_name):
    nodes = np.load(io.BytesIO(forest_members[nodes_member_name]))
    child_index = nodes[0, 1]
    nodes[child_index, 1:] = 0
    forest_members[nodes_member_name] = serialise_array(nodes)
    cause = "The children of a tree node must follow it"
    assert_apply_model_fails(cause, farm.scene_path, write_model_archive(forest_members))


def test_apply_model_non_archive_file_fails(farm):
    raster_path = write_raster("raster.bandfold", farm.ground_truth)
    assert_apply_model_fails("not a Bandfold model", farm.scene_path, raster_path)


def test_apply_model_missing_file_fails(farm):
    assert_apply_model_fails("does not exist", farm.scene_path, "missing.bandfold")


def test_apply_model_oversized_file_fails(farm, forest_members, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 2_000_000)
    archive_path = write_model_archive(forest_members | {"padding": bytes(3_000_000)})
    assert_apply_model_fails("more than 2 MB", farm.scene_path, archive_path)
