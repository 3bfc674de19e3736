"""`fitting.black_border`: a black border is NoData, but water with zero values is valid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandfold import core
from bandfold.core.fitting import black_border

from helpers import RecordingFeedback, create_synthetic_scene, read_raster, write_raster

SHAPE = (96, 120)
ROWS, COLUMNS = np.indices(SHAPE)


def create_cube(band_count=3):
    return create_synthetic_scene(*SHAPE, band_count=band_count)[0] / 20


def add_lake(cube, row, column, seed=0):
    """Darken an irregular area until its values clip at 0, band by band."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 3)
    distances = np.hypot(ROWS - row, COLUMNS - column) + 3 * noise / noise.std()
    attenuation = np.linspace(0.5, 1.5, cube.shape[2]) * 60
    return (cube - (34 - distances[..., None]).clip(0) * attenuation).clip(0)


def create_rotated_border(degrees):
    angle = np.radians(degrees)
    rotated_rows = (ROWS - 48) * np.cos(angle) + (COLUMNS - 60) * np.sin(angle)
    rotated_columns = (COLUMNS - 60) * np.cos(angle) - (ROWS - 48) * np.sin(angle)
    return (np.abs(rotated_rows) > 40) | (np.abs(rotated_columns) > 50)


def find_no_data(cube, dtype="uint8", **settings):
    result = core.embed_bands(cube.astype(dtype), embedding="pca", dimensions=1, **settings)
    return np.isnan(result["features"][..., 0])


BORDERS = {
    "rotated": create_rotated_border(12),
    "frame": create_rotated_border(0),
    "missing tile": (ROWS < 40) & (COLUMNS > 70),
    "notch": (ROWS < 40) & (np.abs(COLUMNS - 60) < 25),
    "flight line": np.abs(COLUMNS - 60 - 5 * np.sin(ROWS / 7)) > 45,
    "circle": np.hypot(ROWS - 48, COLUMNS - 60) > 50,
}


@pytest.mark.parametrize("name", BORDERS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_black_border_is_no_data(name, dtype):
    cube = create_cube()
    cube[BORDERS[name]] = 0
    np.testing.assert_array_equal(find_no_data(cube, dtype), BORDERS[name])


@given(st.integers(0, 95), st.sampled_from([0, 60, 119]), st.integers(0, 99))
def test_black_lake_is_data_anywhere(row, column, seed):
    cube = add_lake(create_cube(), row, column, seed)
    assert (cube == 0).all(axis=2).mean() > 0.03
    assert not find_no_data(cube).any()


@pytest.mark.parametrize(("dtype", "band_count"), [("uint16", 3), ("float32", 24), ("uint8", 24)])
def test_black_lake_is_data_in_any_data_type(dtype, band_count):
    assert not find_no_data(add_lake(create_cube(band_count), 48, 0), dtype).any()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("column", [34, 60])
def test_black_lake_beside_border_is_data(dtype, column):
    border = BORDERS["rotated"]
    cube = add_lake(create_cube(), 48, column)
    cube[border] = 0
    is_no_data = find_no_data(cube, dtype)
    assert is_no_data[ndimage.binary_erosion(border, iterations=3)].all()
    assert not is_no_data[~ndimage.binary_dilation(border, iterations=3)].any()


def test_zeroed_cloud_beside_black_lake_is_no_data():
    cube = add_lake(create_cube(24), 48, 30)
    is_cloud = np.hypot(ROWS - 40, COLUMNS - 95) < 14
    cube[is_cloud] = 0
    np.testing.assert_array_equal(find_no_data(cube, "uint16"), is_cloud)


def test_black_border_is_exact_from_coarse_overview(monkeypatch):
    monkeypatch.setattr(black_border, "_MAX_OVERVIEW_PIXELS", 1500)
    cube = create_cube()
    cube[BORDERS["rotated"]] = 0
    np.testing.assert_array_equal(find_no_data(cube), BORDERS["rotated"])


def test_black_border_is_found_after_jpeg_compression():
    border = (ROWS + 2 * COLUMNS) < 110
    cube = create_cube()
    cube[border] = 0
    cube = read_raster(
        write_raster("lossy.tif", cube.astype("uint8"), compress="JPEG", jpeg_quality=90)
    )
    np.testing.assert_array_equal(find_no_data(cube), (cube == 0).all(axis=2))


def test_black_border_size_is_logged():
    cube = create_cube()
    cube[:24] = 0
    log = RecordingFeedback()
    find_no_data(cube, feedback=log)
    assert "Black border. Black pixels on 25.0% of the scene" in log.info_text


@pytest.mark.parametrize("visible_gain", [0.5, 1])
def test_lake_with_zero_infrared_is_data(visible_gain):
    cube = 20 * create_cube(24)
    cube[30:60, 40:80, :6] *= visible_gain
    cube[30:60, 40:80, 6:] = 0
    log = RecordingFeedback()
    assert not find_no_data(cube, "uint16", feedback=log).any()
    assert "Automatic correction" not in log.text


def test_sea_with_zero_infrared_keeps_all_bands():
    cube = 20 * create_cube(24)
    cube[:, 40:, :6] *= 0.5
    cube[:, 40:, 6:] = 0
    log = RecordingFeedback()
    assert not find_no_data(cube, "uint16", feedback=log).any()
    assert "Using 24 of 24 bands" in log.info_text


def test_zeros_beyond_one_detector_footprint_are_no_data():
    cube = 20 * create_cube(24)
    cube[:, -6:, 6:] = 0
    np.testing.assert_array_equal(find_no_data(cube, "uint16"), COLUMNS >= 114)
