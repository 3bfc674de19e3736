"""`RawRowReader`, which reads uncompressed rows without GDAL."""

import os

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from bandfold.core import BandfoldError
from bandfold.core.io.rasters.raw import RawRowReader
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.kernels.interleave import to_pixel_interleaved
from bandfold.core.model.window import PixelWindow
from bandfold.core.parameters.inputs import RasterSource

CUBE = np.random.default_rng(0).integers(1, 100, (6, 23, 17)).astype("int16")  # bands first
WINDOWS = [
    PixelWindow(top=0, bottom=23, left=0, right=17),
    PixelWindow(top=4, bottom=9, left=0, right=17),
    PixelWindow(top=20, bottom=23, left=3, right=17),
    PixelWindow(top=7, bottom=8, left=5, right=6),
]


def create_dataset(path, dtype="int16", **options):
    count, height, width = CUBE.shape
    return rasterio.open(path, "w", count=count, height=height, width=width, dtype=dtype, **options)


def write_cube(path, dtype="int16", **options):
    with create_dataset(path, dtype, **options) as dataset:
        dataset.write(CUBE.astype(dtype))
    return path


def assert_windows_match_cube(path):
    scene, _ = read_scene(RasterSource(path=str(path)))
    for band_indices in (np.arange(6), np.array([4, 1, 2])):
        with scene.open_bands(band_indices) as read_window:
            for window in WINDOWS:
                window_values = CUBE[(band_indices, *window.to_slices(scene.grid.window))]
                expected = window_values.reshape(len(band_indices), -1).T
                np.testing.assert_array_equal(read_window(window)[0], expected)


def uses_raw_reader(path):
    scene, _ = read_scene(RasterSource(path=str(path)))
    with rasterio.open(path) as dataset:
        return scene.layout.is_raw and RawRowReader.from_dataset(dataset) is not None


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {"driver": "GTiff"},
        {"driver": "GTiff", "blockysize": 5, "endianness": "big", "bigtiff": "yes"},
        {"driver": "ENVI", "interleave": "bil"},
        {"driver": "ENVI", "interleave": "bip"},
    ],
)
def test_raw_reader_reads_uncompressed_rows(tmp_path, dtype, options):
    path = write_cube(tmp_path / "scene.dat", dtype, **options)
    assert_windows_match_cube(path)
    assert uses_raw_reader(path)


@pytest.mark.parametrize(
    "options",
    [
        {"driver": "GTiff", "interleave": "band"},
        {"driver": "GTiff", "compress": "deflate"},
        {"driver": "GTiff", "tiled": True, "blockxsize": 16, "blockysize": 16},
        {"driver": "GTiff", "nbits": 12},
        {"driver": "ENVI", "interleave": "bsq"},
    ],
)
def test_unsupported_layout_falls_back_to_gdal(tmp_path, options):
    path = write_cube(tmp_path / "scene.dat", "uint16", **options)
    assert_windows_match_cube(path)
    assert not uses_raw_reader(path)


def test_unordered_strips_fall_back_to_gdal(tmp_path):
    path = tmp_path / "scene.tif"
    create_dataset(path, blockysize=1, sparse_ok=True).close()
    for top, bottom in ((0, 5), (10, 23), (5, 10)):
        with rasterio.open(path, "r+") as dataset:
            dataset.write(CUBE[:, top:bottom], window=((top, bottom), (0, 17)))
    assert_windows_match_cube(path)
    assert not uses_raw_reader(path)


@pytest.mark.parametrize("interleave", ["bil", "bip"])
def test_raw_reader_prefers_envi_header_to_stale_aux_file(tmp_path, interleave):
    path = write_cube(tmp_path / "scene.dat", driver="ENVI", interleave=interleave)
    path.write_bytes(bytes(7) + np.fromfile(path, "<i2").astype(">i2").tobytes())
    header_path = path.with_suffix(".hdr")
    header_text = header_path.read_text().replace("byte order = 0", "byte order = 1")
    header_path.write_text(header_text.replace("header offset = 0", "header offset = 7"))
    path.with_suffix(".dat.aux.xml").write_text(
        '<PAMDataset><Metadata domain="ENVI"><MDI key="byte_order">0</MDI>'
        '<MDI key="header_offset">0</MDI></Metadata></PAMDataset>'
    )
    assert_windows_match_cube(path)
    assert uses_raw_reader(path)


def test_raw_reader_rejects_file_truncated_after_opening(tmp_path):
    path = write_cube(tmp_path / "scene.tif")
    scene, _ = read_scene(RasterSource(path=str(path)))
    os.truncate(path, 2000)
    with (
        pytest.raises(BandfoldError, match="truncated"),
        scene.open_bands(np.arange(6)) as read_window,
    ):
        read_window(scene.grid.window)


@pytest.mark.parametrize("select_bands", [False, True])
@given(st.integers(1, 150), st.integers(1, 9), st.sampled_from("CF"), st.sampled_from("Bhfd"))
def test_to_pixel_interleaved_matches_numpy(select_bands, pixel_count, band_count, order, dtype):
    rng = np.random.default_rng(pixel_count)
    values = np.array(rng.integers(0, 99, (pixel_count + 1, band_count)), dtype, order=order)[1:]
    if select_bands:
        band_indices = rng.integers(0, band_count, 4)
        actual = to_pixel_interleaved(values, band_indices)
        expected = values[:, band_indices]
    else:
        actual = to_pixel_interleaved(values)
        expected = values
    assert actual.flags.c_contiguous
    assert actual.dtype == values.dtype
    np.testing.assert_array_equal(actual, expected)
