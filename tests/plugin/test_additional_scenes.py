"""The MORE_SCENES parameter, which adds scenes to INPUT as a mosaic."""

import numpy as np
import pytest
from qgis.core import QgsRasterLayer, QgsRasterRange
from rasterio import Affine

from helpers import TRANSFORM, read_csv_rows, read_raster, write_raster
from processing_helpers import assert_algorithm_fails, compute_class_map, run_algorithm

EAST_TRANSFORM = TRANSFORM * Affine.translation(100, 0)


@pytest.fixture
def mosaic_parameters(farm):
    """Return the inputs of a mosaic whose training samples all lie in the additional scene."""
    return {
        "INPUT": write_raster("east.tif", farm.cube, transform=EAST_TRANSFORM),
        "MORE_SCENES": [farm.scene_path],
        "TRAINING": farm.polygons_path,
    }


def test_additional_scene_layer_keeps_user_nodata(farm):
    cube = farm.cube.copy()
    cube[:5] = np.arange(24) % 2 + 7
    layer = QgsRasterLayer(write_raster("east.tif", cube, transform=EAST_TRANSFORM))
    for band in range(1, 25):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(7, 8)])
    classes = compute_class_map(farm.scene_path, MORE_SCENES=[layer], TRAINING=farm.polygons_path)
    assert classes.shape == (48, 160)
    assert not classes[:5, 100:].any()
    assert np.mean(classes[5:, 100:] == farm.ground_truth[5:]) > 0.99


def test_classify_trains_on_additional_scene(farm, mosaic_parameters):
    run_algorithm("classify", **mosaic_parameters, CLASSES="classes.tif")
    assert np.mean(read_raster("classes.tif")[:, 100:] == farm.ground_truth) > 0.99


def test_embed_pixels_trains_on_additional_scene(farm, mosaic_parameters):
    run_algorithm("embedpixels", **mosaic_parameters, FEATURES="features.tif", LANDMARKS=200)
    assert np.isfinite(read_raster("features.tif")[..., 0]).sum() == 2 * farm.ground_truth.size


def test_compare_methods_trains_on_additional_scene(mosaic_parameters):
    run_algorithm(
        "comparemethods",
        **mosaic_parameters,
        REPORT="report.html",
        TABLE="table.csv",
        DISTANCES=[0],
        EMBEDDINGS=[0],
        REPEATS=2,
    )
    assert len(read_csv_rows("table.csv")) > 1


def test_output_onto_additional_scene_fails(farm):
    east_path = write_raster("east.tif", farm.cube, transform=EAST_TRANSFORM)
    assert_algorithm_fails(
        "classify",
        "would overwrite",
        INPUT=farm.scene_path,
        MORE_SCENES=[east_path],
        CLASSES=east_path,
    )
