"""The EXTRA parameter: ancillary rasters, such as a canopy height model."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from osgeo import gdal
from qgis.core import QgsProject, QgsRasterLayer, QgsRasterRange

from bandfold import core
from bandfold.core.cli import main
from bandfold.core.io.rasters.alignment import open_ancillary_raster
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.parameters.inputs import RasterSource
from tools import headless

from helpers import (
    TRANSFORM,
    create_synthetic_scene,
    label_field_centres,
    read_csv_rows,
    read_raster,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    run_algorithm,
)


class HeightDataset:
    """Four classes with two spectra: only height separates the classes of one spectrum."""

    def __init__(self, directory):
        two_class_cube, two_class_map = create_synthetic_scene(class_count=2)
        spectra = np.array(
            [two_class_cube[two_class_map == value].mean(axis=0) for value in (1, 2)]
        )
        _, self.ground_truth = create_synthetic_scene()
        rng = np.random.default_rng(0)
        self.cube = rng.normal(spectra[(self.ground_truth - 1) % 2], 60).astype("i2")
        self.height = rng.normal(np.where(self.ground_truth > 2, 20, 5), 1.5).astype("f4")
        self.training_labels = label_field_centres(self.ground_truth)
        self.scene_path = write_raster(directory / "scene.tif", self.cube)
        self.labels_path = write_raster(directory / "labels.tif", self.training_labels)
        self.height_path = write_raster(directory / "height.tif", self.height)

    def classify_scene(self, **parameters):
        return compute_class_map(self.scene_path, TRAINING_RASTER=self.labels_path, **parameters)

    def compute_accuracy(self, **parameters):
        return np.mean(self.classify_scene(**parameters) == self.ground_truth)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return HeightDataset(tmp_path_factory.mktemp("height_dataset"))


@pytest.mark.parametrize("classifier", range(4))
def test_height_separates_classes_with_equal_spectra(dataset, classifier):
    assert dataset.compute_accuracy(EXTRA=[], CLASSIFIER=classifier, CONTEXT=1) < 0.65
    assert dataset.compute_accuracy(EXTRA=[dataset.height_path], CLASSIFIER=classifier) > 0.95


def test_clustering_uses_ancillary_raster(dataset):
    cluster_map = compute_class_map(
        dataset.scene_path, EXTRA=[dataset.height_path], CLUSTERS=4, DIMENSIONS=1
    )
    class_counts = [
        np.bincount(dataset.ground_truth[cluster_map == value]) for value in range(1, 5)
    ]
    purities = [counts.max() / counts.sum() for counts in class_counts]
    assert min(purities) > 0.95


def test_compare_methods_uses_ancillary_raster(dataset):
    core.compare_methods(
        dataset.cube,
        training=dataset.labels_path,
        extra=dataset.height,
        dimensions=0,
        table="t.csv",
    )
    assert min(float(row["accuracy"]) for row in read_csv_rows("t.csv")) > 0.95


@pytest.fixture
def fine_height_path(dataset):
    """The height at five times the scene's resolution, with an undeclared fill value."""
    height = dataset.height.repeat(5, axis=0).repeat(5, axis=1)
    height[::3, ::2] = -9999
    return write_raster("fine.tif", height, transform=TRANSFORM * rasterio.Affine.scale(0.2))


def test_finer_raster_is_averaged_without_fill_values(dataset, fine_height_path):
    grid = read_scene(RasterSource(path=dataset.scene_path))[0].grid
    raster = open_ancillary_raster(RasterSource(path=fine_height_path), grid)[0]
    actual = raster.read_window(grid.window).reshape(dataset.height.shape)
    np.testing.assert_allclose(actual, dataset.height, rtol=1e-5)


def test_rasters_in_other_crs_and_units_are_combined(dataset, fine_height_path):
    gdal.Warp("degrees.tif", fine_height_path, dstSRS="EPSG:4326", dstNodata=np.nan).FlushCache()
    centimetres_path = write_raster("cm.tif", (100 * dataset.height).astype("i2"))
    assert dataset.compute_accuracy(EXTRA=["degrees.tif", centimetres_path]) > 0.98


def test_ancillary_nodata_falls_back_to_spectra(dataset):
    spectral_map = dataset.classify_scene()
    height = dataset.height.copy()
    height[:, 36:] = 77
    layer = QgsRasterLayer(write_raster("height.tif", height))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(77, 77)])
    QgsProject.instance().addMapLayer(layer)
    class_map = dataset.classify_scene(EXTRA=[layer.id()])
    assert np.mean(class_map[:, 36:] == spectral_map[:, 36:]) > 0.99
    assert np.mean(class_map[:, :36] == dataset.ground_truth[:, :36]) > 0.97


@pytest.fixture(scope="module")
def output_paths(dataset, tmp_path_factory):
    """The outputs of a qgis_process run with the height raster, by parameter name."""
    directory = tmp_path_factory.mktemp("height_run")
    paths = {
        "MODEL": str(directory / "m.bandfold"),
        "CLASSES": str(directory / "c.tif"),
        "REPORT": str(directory / "r.html"),
    }
    headless.run_qgis_process(
        os.environ,
        "reduceandclassify",
        INPUT=dataset.scene_path,
        TRAINING_RASTER=dataset.labels_path,
        EXTRA=dataset.height_path,
        **paths,
    )
    return paths


def test_report_command_includes_ancillary_raster(dataset, output_paths):
    assert f"EXTRA={dataset.height_path}" in Path(output_paths["REPORT"]).read_text("utf-8")


def test_model_with_ancillary_raster_reproduces_class_map(dataset, output_paths):
    arguments = ["apply", dataset.scene_path, "--model", output_paths["MODEL"]]
    arguments += ["--extra", dataset.height_path, "--classes", "applied.tif"]
    assert main(arguments) == 0
    assert (read_raster("applied.tif") == read_raster(output_paths["CLASSES"])).all()


def test_model_without_ancillary_raster_fails(dataset, output_paths):
    assert_algorithm_fails(
        "applymodel",
        "fitted with height.tif as EXTRA",
        INPUT=dataset.scene_path,
        MODEL=output_paths["MODEL"],
        CLASSES="applied.tif",
    )


def test_model_with_other_ancillary_units_warns(dataset, output_paths):
    log = RecordingQgisFeedback()
    run_algorithm(
        "applymodel",
        log,
        INPUT=dataset.scene_path,
        MODEL=output_paths["MODEL"],
        EXTRA=[write_raster("feet.tif", dataset.height * 3.28)],
        CLASSES="applied.tif",
    )
    assert "check the units of EXTRA" in log.warning_text


def assert_ancillary_raster_fails(dataset, path, message):
    assert_algorithm_fails(
        "classify",
        message,
        INPUT=dataset.scene_path,
        TRAINING_RASTER=dataset.labels_path,
        EXTRA=[path],
        CLASSES="classes.tif",
    )


def test_raster_outside_scene_fails(dataset):
    transform = TRANSFORM * rasterio.Affine.translation(900, 0)
    path = write_raster("far.tif", dataset.height, transform=transform)
    assert_ancillary_raster_fails(dataset, path, "far.tif in EXTRA has no data inside the scene")


def test_raster_with_nodata_at_all_training_pixels_fails(dataset):
    path = write_raster("height.tif", np.where(dataset.training_labels, np.nan, dataset.height))
    assert_ancillary_raster_fails(dataset, path, "at any training pixel")


def test_ungeoreferenced_raster_of_other_shape_fails(dataset):
    path = write_raster("height.tif", dataset.height[:9], crs=None, transform=None)
    assert_ancillary_raster_fails(dataset, path, "not on the scene's grid")


def test_raster_with_too_many_bands_fails(dataset):
    path = write_raster("cube.tif", np.zeros((48, 60, 101), "u1"))
    assert_ancillary_raster_fails(dataset, path, "the limit is 100")


def test_raster_at_output_path_fails(dataset):
    path = write_raster("classes.tif", dataset.height)
    assert_ancillary_raster_fails(dataset, path, "would overwrite the input")


def test_missing_raster_fails(dataset):
    assert_ancillary_raster_fails(dataset, "missing.tif", "missing.tif cannot be read")
