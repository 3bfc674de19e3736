"""The task `cover_fractions`, with both of its methods."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from bandfold import core
from bandfold.core.cli import main

from helpers import (
    RecordingFeedback,
    assert_allclose_scaled,
    create_rectangle,
    read_raster,
    write_envi,
    write_geojson,
    write_raster,
)
from spectral_libraries import compute_reflectance, write_geopackage_library, write_row_csv

WAVELENGTHS = np.arange(455, 2300, 45.0)
ENDMEMBERS = compute_reflectance(WAVELENGTHS)[[2, 0, 3]]  # soil, tree and water


def create_mixed_scene():
    """Return reflectance × 10,000, and its fractions. The first 4 rows are pure pixels."""
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet([0.5] * 3, (20, 24))
    fractions[:4] = np.eye(3)[np.arange(24) // 8]
    cube = 10_000 * fractions @ ENDMEMBERS + rng.normal(0, 15, (20, 24, len(WAVELENGTHS)))
    return cube.astype("f4"), fractions


CUBE, TRUE_FRACTIONS = create_mixed_scene()
LABELS = np.pad(TRUE_FRACTIONS[:4].argmax(axis=2) + 1, ((0, 16), (0, 0))).astype("u1")


@pytest.fixture
def scene_path():
    return write_envi("scene.bsq", CUBE, wavelengths=WAVELENGTHS)


@pytest.fixture(scope="module", params=["automatic", "linear-unmixing"])
def pure_pixel_run(request, tmp_path_factory):
    """A run trained on LABELS, on a cube with NoData at (10, 10)."""
    cube = CUBE.copy()
    cube[10, 10] = np.nan
    model_path = tmp_path_factory.mktemp("fractions") / "model.bandfold"
    result = core.cover_fractions(cube, training=LABELS, method=request.param, model=model_path)
    return SimpleNamespace(cube=cube, model_path=model_path, fractions=result["fractions"])


def test_fractions_are_nan_only_at_nodata(pure_pixel_run):
    assert np.isnan(pure_pixel_run.fractions[10, 10]).all()
    assert np.isnan(pure_pixel_run.fractions).sum() == 3


def test_fractions_are_non_negative_and_sum_to_one(pure_pixel_run):
    assert np.nanmin(pure_pixel_run.fractions) >= 0
    assert np.nanmax(np.abs(pure_pixel_run.fractions.sum(axis=2) - 1)) < 1e-5


def test_fractions_match_ground_truth(pure_pixel_run):
    assert np.nanmean(np.abs(pure_pixel_run.fractions - TRUE_FRACTIONS)) < 0.025


def test_saved_model_reproduces_fractions(pure_pixel_run):
    log = RecordingFeedback()
    result = core.apply_model(pure_pixel_run.cube, model=pure_pixel_run.model_path, feedback=log)
    assert set(result) == {"fractions"}
    assert "not written" not in log.text
    assert_allclose_scaled(result["fractions"], pure_pixel_run.fractions)


@pytest.fixture(scope="module")
def command_output_directory(tmp_path_factory):
    """The outputs of `bandfold fractions`, with a library in other units than the scene."""
    directory = tmp_path_factory.mktemp("fractions_command")
    arguments = ["fractions", write_envi(directory / "scene.bsq", CUBE, wavelengths=WAVELENGTHS)]
    arguments += ["--library", write_geopackage_library(str(directory / "library.gpkg"))]
    arguments += ["--class-field", "cover"]
    arguments += ["--fractions", str(directory / "fractions.tif")]
    arguments += ["--report", str(directory / "report.html")]
    assert main(arguments) == 0
    return directory


def test_fractions_command_converts_library_units(command_output_directory):
    actual = read_raster(command_output_directory / "fractions.tif")
    assert np.abs(actual - TRUE_FRACTIONS).mean() < 0.03


def test_fractions_raster_has_band_names_and_settings(command_output_directory):
    with rasterio.open(command_output_directory / "fractions.tif") as dataset:
        assert dataset.descriptions == ("soil", "tree", "water")
        assert json.loads(dataset.tags()["BANDFOLD_SETTINGS"])["algorithm"] == "coverfractions"


def test_fractions_report_has_mean_cover_and_library_field(command_output_directory):
    report = (command_output_directory / "report.html").read_text("utf-8")
    tree_fractions = read_raster(command_output_directory / "fractions.tif")[..., 1]
    assert f"{tree_fractions.mean():.1%}" in report
    assert "LIBRARY_FIELD=cover" in report


def test_fractions_style_shows_trees_in_green(command_output_directory):
    assert 'greenBand="2"' in (command_output_directory / "fractions.qml").read_text()


def test_library_supplies_classes_missing_from_training(scene_path):
    features = [(create_rectangle(0, 8, 4), "Tree")]
    result = core.cover_fractions(
        scene_path,
        training=write_geojson("training.geojson", features, field="kind"),
        class_field="kind",
        library=write_row_csv("library.csv", ENDMEMBERS, WAVELENGTHS, ["soil", "tree", "water"]),
        method=1,
    )
    assert np.abs(result["fractions"] - TRUE_FRACTIONS[..., [1, 0, 2]]).mean() < 0.01


def test_ancillary_height_separates_classes_with_equal_spectra():
    water_to_soil = 10_000 * TRUE_FRACTIONS[..., 2:] * (ENDMEMBERS[0] - ENDMEMBERS[2])
    cube = CUBE + water_to_soil.astype("f4")
    height = (12 * TRUE_FRACTIONS[..., 2]).astype("f4")
    height[15:] = np.nan
    fractions = core.cover_fractions(cube, training=LABELS, extra=height)["fractions"]
    errors = np.abs(fractions - TRUE_FRACTIONS)
    assert errors[4:15].mean() < 0.03
    # Where the height is missing, only the trees are separable.
    assert errors[15:, :, 1].mean() < 0.03
    assert errors[15:].mean() > 0.03


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "give a LIBRARY"),
        ({"library": "one_class.csv"}, "only one class"),
        ({"library": "one_class.csv", "extra": "height.tif"}, "no values for EXTRA"),
        ({"training": LABELS, "extra": "height.tif", "method": 1}, "spectra only"),
        ({"library": "many_classes.csv"}, "Automatic takes 50"),
    ],
)
def test_cover_fractions_invalid_inputs_raise(scene_path, inputs, message):
    write_raster("height.tif", CUBE[..., 0])
    write_row_csv("one_class.csv", classes=["a"] * 4)
    write_row_csv("many_classes.csv", ENDMEMBERS[np.arange(60) % 3], WAVELENGTHS, range(60))
    with pytest.raises(core.BandfoldError, match=message):
        core.cover_fractions(scene_path, **inputs)
