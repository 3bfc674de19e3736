"""`RasterWriter`: the TIFF variant and the compression of raster outputs."""

from pathlib import Path

import numpy as np
import pytest
import rasterio

from bandfold import core
from bandfold.core.engine.grid import Grid
from bandfold.core.engine.region import Region
from bandfold.core.io.outputs.rasters import RasterSpec, RasterWriter
from bandfold.core.model.window import PixelWindow

from helpers import TRANSFORM, assert_allclose_scaled, read_raster

BIGTIFF_SIGNATURE = b"II+\0"


def test_raster_writer_uses_bigtiff_above_four_gigabytes():
    writer = RasterWriter(
        path=Path("big.tif"),
        overview_paths=[],
        grid=Grid(height=9000, width=9000, transform=TRANSFORM, crs=None),
        spec=RasterSpec(dtype="float32", nodata=np.nan, band_names=["a"] * 15, tags={}),
        region=Region([PixelWindow(top=0, bottom=9000, left=0, right=9000)]),
    )
    writer.abort()
    with open("big.tif", "rb") as file:
        assert file.read(4) == BIGTIFF_SIGNATURE


@pytest.mark.parametrize(
    ("codec", "expected_compression"), [(None, "DEFLATE"), ("zstandard", "ZSTD"), ("none", None)]
)
def test_feature_raster_uses_selected_codec(farm, codec, expected_compression):
    core.embed_bands(farm.cube, features="fitted.tif", model="m.bandfold", codec=codec)
    core.apply_model(farm.cube, features="applied.tif", model="m.bandfold", codec=codec)
    for path in ("fitted.tif", "applied.tif"):
        with rasterio.open(path) as dataset:
            assert dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION") == expected_compression
        assert_allclose_scaled(read_raster(path), farm.features)
