"""The `openproduct` algorithm, on a synthetic product of each sensor."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsRasterLayer

from tools.stand_ins import PRODUCT_WRITERS, SyntheticScene

from helpers import create_synthetic_scene, read_raster, write_raster
from processing_helpers import RecordingQgisFeedback, assert_algorithm_fails, run_algorithm

CUBE, GROUND_TRUTH = create_synthetic_scene()
SCENE = SyntheticScene(CUBE)
RGB_WAVELENGTHS_NM = (640, 550, 470)


@dataclass(frozen=True, kw_only=True)
class OpenedProduct:
    directory: Path
    product_path: Path
    cube_path: str
    expected_nodata_mask: np.ndarray


@pytest.fixture(scope="module", params=PRODUCT_WRITERS)
def opened_product(request, tmp_path_factory):
    """Write one sensor's product, and open it without h5py, which no QGIS installer includes."""
    directory = tmp_path_factory.mktemp("product")
    product_path = PRODUCT_WRITERS[request.param](directory, SCENE)
    log = RecordingQgisFeedback()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(sys.modules, "h5py", None)
        results = run_algorithm("openproduct", log, INPUT=product_path, CUBE="TEMPORARY_OUTPUT")
    nodata_mask = SCENE.nodata_mask
    if "clouds are masked" in log.info_text:
        nodata_mask = nodata_mask | SCENE.cloud_mask
    return OpenedProduct(
        directory=directory,
        product_path=product_path,
        cube_path=results["CUBE"],
        expected_nodata_mask=nodata_mask,
    )


def test_open_product_temporary_output_is_georeferenced_vrt(opened_product):
    assert opened_product.cube_path.endswith(".vrt")
    assert QgsRasterLayer(opened_product.cube_path).crs().authid() == "EPSG:32633"


def test_open_product_style_uses_true_colour_bands(opened_product):
    layer = QgsRasterLayer(opened_product.cube_path)
    for band, expected_nm in zip(layer.renderer().usesBands(), RGB_WAVELENGTHS_NM, strict=False):
        actual_nm = float(layer.bandName(band).split()[2])
        assert abs(actual_nm - expected_nm) < 45


def test_open_product_style_hides_nodata_and_stretches_valid_pixels(opened_product):
    layer = QgsRasterLayer(opened_product.cube_path)
    block = layer.renderer().block(1, layer.extent(), layer.width(), layer.height())
    image = np.frombuffer(bytes(block.data()), np.uint8).reshape(*GROUND_TRUTH.shape, 4)
    nodata_mask = opened_product.expected_nodata_mask
    assert ((image[..., 3] == 0) == nodata_mask).all()
    assert np.ptp(image[~nodata_mask][:, :3], axis=0).tolist() == [255] * 3


@pytest.mark.parametrize("input_kind", ["layer", "product", "directory"])
def test_classify_accepts_product(opened_product, input_kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    inputs = {
        "layer": QgsRasterLayer(opened_product.cube_path),
        "product": opened_product.product_path,
        "directory": opened_product.directory,
    }
    labels = np.where(np.arange(60) % 4 == 0, GROUND_TRUTH, 0).astype("u1")
    labels_path = write_raster("training.tif", labels)
    run_algorithm(
        "classify", INPUT=inputs[input_kind], TRAINING_RASTER=labels_path, CLASSES="classes.tif"
    )
    expected = np.where(opened_product.expected_nodata_mask, 0, GROUND_TRUTH)
    assert (read_raster("classes.tif") == expected).all()


def test_open_product_accepts_directory():
    Path("order").mkdir()
    PRODUCT_WRITERS["desis"](Path("order"), SCENE)
    results = run_algorithm("openproduct", INPUT="order", CUBE="cube.tif", MASK_CLOUDS=False)
    assert (read_raster(results["CUBE"]) == SCENE.to_int16(-32768)).all()


def test_open_product_generic_raster_fails():
    scene_path = write_raster("scene.tif", CUBE)
    assert_algorithm_fails("openproduct", "is not a product of", INPUT=scene_path, CUBE="cube.vrt")


def test_open_product_unsupported_output_format_fails():
    product_path = PRODUCT_WRITERS["neon"](Path.cwd(), SCENE)
    assert_algorithm_fails(
        "openproduct", "must be a .vrt file", INPUT=product_path.parent, CUBE="cube.png"
    )
