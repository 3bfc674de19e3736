"""Raster dependencies: no output may overwrite a file that an input refers to."""

import os
import shutil
from pathlib import Path

import pytest
import rasterio
import rasterio.shutil
from rasterio.vrt import WarpedVRT

from bandfold import core

from helpers import snapshot_directory, write_raster


def write_vrt(path, source_name, band_count=1, extra_xml=""):
    is_relative = ":" not in source_name
    bands = "".join(
        f'<VRTRasterBand dataType="Int16" band="{number}"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{is_relative:d}">{source_name}</SourceFilename>'
        f"<SourceBand>{number}</SourceBand></SimpleSource></VRTRasterBand>"
        for number in range(1, band_count + 1)
    )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(
        f'<VRTDataset rasterXSize="60" rasterYSize="48">{bands}{extra_xml}</VRTDataset>'
    )
    return path


def write_nested_vrt(source_name, band_count=1):
    write_vrt("inner.vrt", source_name, band_count)
    write_vrt("sub/middle.xml", "../inner.vrt", band_count)
    return write_vrt("outer.vrt", "sub/middle.xml", band_count)


def assert_overwrite_rejected(scene, classes="source.tif", **arguments):
    expected = snapshot_directory()
    with pytest.raises(core.BandfoldError, match="would overwrite the input source"):
        core.classify(scene, classes=classes, **arguments)
    assert snapshot_directory() == expected


def test_scene_behind_nested_vrts_is_protected(farm):
    write_raster("source.tif", farm.cube)
    assert_overwrite_rejected(write_nested_vrt("source.tif", band_count=3))


@pytest.mark.parametrize("role", ["training", "extra"])
def test_other_input_behind_nested_vrts_is_protected(farm, role):
    write_raster("source.tif", farm.training_labels)
    assert_overwrite_rejected(farm.scene_path, **{role: write_nested_vrt("source.tif")})


def test_source_behind_connection_string_is_protected(farm):
    path = write_raster("source.tif", farm.cube)
    assert_overwrite_rejected(write_nested_vrt(f"GTIFF_DIR:1:{path}", band_count=3))


def test_source_behind_warped_vrt_is_protected(farm):
    dataset = rasterio.open(write_raster("source.tif", farm.cube))
    with dataset, WarpedVRT(dataset) as warped:
        rasterio.shutil.copy(warped, "warped.vrt", driver="VRT")
    assert_overwrite_rejected(write_nested_vrt("warped.vrt", band_count=3))


def test_mask_band_source_is_protected(farm):
    write_raster("source.tif", farm.ground_truth)
    shutil.copy(farm.scene_path, "cube.tif")
    mask_xml = (
        '<MaskBand><VRTRasterBand dataType="Byte"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">source.tif</SourceFilename>'
        "</SimpleSource></VRTRasterBand></MaskBand>"
    )
    write_vrt("masked.vrt", "cube.tif", band_count=3, extra_xml=mask_xml)
    assert_overwrite_rejected(write_vrt("outer.vrt", "masked.vrt", band_count=3))


@pytest.mark.skipif(os.name == "nt", reason="Links need an administrator on Windows")
@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_source_behind_links_is_protected(farm, create_link):
    create_link(write_raster("source.tif", farm.cube), "source_link.tif")
    Path("links").mkdir()
    os.symlink(Path(write_nested_vrt("source_link.tif", band_count=3)).absolute(), "links/a.vrt")
    assert_overwrite_rejected("links/a.vrt")


def test_input_named_like_sidecar_is_protected(farm):
    assert_overwrite_rejected(write_raster("source.tif.ovr", farm.cube))


def test_unrelated_output_beside_nested_vrts_is_replaced(farm):
    write_raster("source.tif", farm.cube)
    scene = write_nested_vrt("source.tif", band_count=3)
    for cluster_count in (2, 3):
        core.classify(scene, clusters=cluster_count, classes="outer.tif")
    with rasterio.open("outer.tif") as dataset:
        assert dataset.read().max() == 3
