"""`fitting.mosaicking`: several scenes as one raster, and sparse grids with distant scenes."""

import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from rasterio import Affine, warp
from rasterio.features import rasterize

from bandfold import core
from bandfold.core.cli import main

from helpers import (
    CRS,
    TRANSFORM,
    RecordingFeedback,
    create_rectangle,
    create_synthetic_scene,
    label_field_centres,
    pixel_to_coordinates,
    read_raster,
    write_geojson,
    write_raster,
)

CUBE, TRUTH = create_synthetic_scene()
SECOND_CUBE = create_synthetic_scene(seed=1)[0]
SPARSE_GRID_SIZE = 100_000
DISTANT_OFFSET = 99_900


def create_transform(row, column):
    return TRANSFORM * Affine.translation(column, row)


def write_scene(path, cube, row, column, **profile):
    """Write `cube` with its top left corner at (`row`, `column`) of the first scene's grid."""
    return write_raster(path, cube, transform=create_transform(row, column), **profile)


def create_training_squares(row_offset=0, column_offset=0):
    return [
        (create_rectangle(row_offset + top, column_offset + left, 4), int(TRUTH[top, left]))
        for top in range(4, 48, 12)
        for left in range(4, 60, 12)
    ]


def create_wavelength_tags(wavelengths):
    return [(None, {"wavelength": str(wavelength)}) for wavelength in wavelengths]


def classify_mosaic(*more_scenes, first_scene=None, **settings):
    settings.setdefault("training", write_geojson("training.geojson", create_training_squares()))
    return core.reduce_and_classify(
        first_scene or write_raster("first.tif", CUBE),
        more_scenes=list(more_scenes),
        classes="classes.tif",
        **settings,
    )


def read_window(path, top, left, shape=TRUTH.shape):
    with rasterio.open(path) as raster:
        return raster.read(1, window=((top, top + shape[0]), (left, left + shape[1])))


def compute_accuracy(top, left, truth=TRUTH):
    return np.mean(read_window("classes.tif", top, left, truth.shape) == truth)


def parse_gains(log):
    return [float(gain) for gain in re.findall(r"([\d.e+-]+) times that of", log.text)]


def test_mosaic_overlapping_halves_match_whole_scene():
    classify_mosaic(features="whole.tif")
    west = write_raster("w.tif", CUBE[:, :40])
    east = write_scene("e.tif", CUBE[:, 25:], 0, 25)
    classify_mosaic(west, east, first_scene=east, features="joined.tif")
    with rasterio.open("joined.tif") as joined:
        assert joined.transform == TRANSFORM
    np.testing.assert_allclose(read_raster("joined.tif"), read_raster("whole.tif"), atol=1e-3)


def test_mosaic_overlap_uses_first_valid_scene_with_per_scene_nodata_and_scale():
    first_cube = CUBE.copy()
    first_cube[:12, :12] = -1
    second_cube = (np.roll(CUBE, 12, 1) * 2 + 100).astype("u2")
    second_scene = write_raster("second.tif", second_cube, nodata=65535)
    with rasterio.open(second_scene, "r+") as raster:
        raster.scales = [0.5] * 24
        raster.offsets = [-50] * 24
    classify_mosaic(
        second_scene,
        first_scene=write_raster("first.tif", first_cube, nodata=-1),
        training=np.where(first_cube[..., 0] > 0, label_field_centres(TRUTH), 0),
    )
    expected = TRUTH.copy()
    expected[:12, :12] = np.roll(TRUTH, 12, 1)[:12, :12]
    assert np.mean(read_raster("classes.tif") == expected) > 0.99


@pytest.mark.parametrize(("left", "shift"), [(48, -48), (500, 0)], ids=["overlapping", "disjoint"])
@pytest.mark.parametrize("gain", [0.7, 1, 1.3, 1e-4])
def test_mosaic_corrects_radiometric_gain(left, shift, gain):
    cube = (np.roll(SECOND_CUBE, shift, 1) * gain).astype("f4")
    log = RecordingFeedback()
    classify_mosaic(write_scene("b.tif", cube, 0, left), feedback=log)
    assert (parse_gains(log) or [1]) == [pytest.approx(gain, rel=0.04)]
    assert compute_accuracy(0, left, np.roll(TRUTH, shift, 1)) > 0.99


@pytest.mark.parametrize("size", [12, 48])
def test_mosaic_dark_single_class_scene_has_no_gain_correction(size):
    cube = create_synthetic_scene(size, size, field_size=size, seed=3)[0] * 0.6
    log = RecordingFeedback()
    classify_mosaic(write_scene("plot.tif", cube.astype("i2"), 0, 200), feedback=log)
    assert not parse_gains(log)


def test_mosaic_rescales_small_scene_in_different_units():
    cube = (SECOND_CUBE[:12, :24] / 10_000).astype("f4")
    classify_mosaic(write_scene("plot.tif", cube, 0, 200))
    assert compute_accuracy(0, 200, TRUTH[:12, :24]) > 0.99


def test_mosaic_does_not_destripe_clean_scene():
    cube = create_synthetic_scene(120, 96, seed=2)[0]
    log = RecordingFeedback()
    classify_mosaic(write_scene("b.tif", cube, 100, 7), model="m.bandfold", feedback=log)
    assert "Automatic correction of b.tif: Destriping" not in log.text


def test_mosaic_destripes_striped_scene():
    cube, truth = create_synthetic_scene(120, 96, seed=2)
    striped = (cube * np.random.default_rng(0).normal(1, 0.05, (96, 24))).astype("i2")
    log = RecordingFeedback()
    classify_mosaic(write_scene("b.tif", striped, 100, 7), model="m.bandfold", feedback=log)
    assert "Automatic correction of b.tif: Destriping" in log.info_text
    assert compute_accuracy(100, 7, truth) > 0.99


def write_upsampled_scene(transform):
    cube = SECOND_CUBE.repeat(2, 0).repeat(2, 1)
    return write_raster("b.tif", cube, transform=transform * Affine.scale(0.5))


def write_transposed_scene(transform):
    cube = SECOND_CUBE.transpose(1, 0, 2)
    return write_raster("b.tif", cube, transform=transform * Affine(0, 1, 0, 1, 0, 0))


def write_reprojected_scene(transform):
    crs = "EPSG:32632"
    bounds = rasterio.transform.array_bounds(48, 60, transform)
    target_transform, width, height = warp.calculate_default_transform(CRS, crs, 180, 144, *bounds)
    bands = np.zeros((24, height, width), "i2")
    warp.reproject(
        SECOND_CUBE.transpose(2, 0, 1),
        bands,
        transform,
        src_crs=CRS,
        dst_transform=target_transform,
        dst_crs=crs,
    )
    return write_raster("b.tif", bands.transpose(1, 2, 0), transform=target_transform, crs=crs)


@pytest.mark.parametrize(
    "write_second_scene", [write_upsampled_scene, write_transposed_scene, write_reprojected_scene]
)
def test_mosaic_aligns_scene_on_different_grid(write_second_scene):
    classify_mosaic(write_second_scene(create_transform(70, 300)))
    assert compute_accuracy(70, 300) > 0.99
    assert np.count_nonzero(read_raster("classes.tif")) == 2 * TRUTH.size


def test_mosaic_matches_bands_by_wavelength():
    wavelengths = np.linspace(450, 910, 24)
    first_scene = write_raster("a.tif", CUBE, band_tags=create_wavelength_tags(wavelengths))
    reversed_tags = create_wavelength_tags(wavelengths[:1:-1] + 1)
    second_scene = write_scene("b.tif", SECOND_CUBE[..., :1:-1], 0, 90, band_tags=reversed_tags)
    log = RecordingFeedback()
    classify_mosaic(second_scene, first_scene=first_scene, feedback=log)
    assert "b.tif lacks or has no data in, left out of all scenes: 1-2" in log.info_text
    assert compute_accuracy(0, 90) > 0.99


@pytest.mark.parametrize(
    ("cube", "profile", "message"),
    [
        (SECOND_CUBE[..., :20], {}, "b.tif has 20 bands and first.tif has 24"),
        (SECOND_CUBE, {"transform": None, "crs": None}, "b.tif has no geotransform"),
        (SECOND_CUBE, {"transform": create_transform(900_000, 900_000)}, "too far apart"),
    ],
)
def test_mosaic_incompatible_scene_raises(cube, profile, message):
    with pytest.raises(core.BandfoldError, match=message):
        classify_mosaic(write_raster("b.tif", cube, **profile))
    assert not Path("classes.tif").exists()


def test_mosaic_writes_nodata_blocks_between_nearby_scenes():
    classify_mosaic(write_scene("b.tif", SECOND_CUBE, 0, 900), features="features.tif")
    assert np.isnan(read_raster("features.tif")[:, 60:900]).all()
    with rasterio.open("classes.tif") as classes:  # some programs cannot read a sparse GeoTIFF
        assert classes.get_tag_item("BLOCK_OFFSET_1_0", "TIFF", 1)


def test_sparse_diagonal_mask_retains_all_pixels():
    cube = np.tile(CUBE[..., :3], (40, 32, 1))
    ring = [
        pixel_to_coordinates(*corner)
        for corner in ((0, 0.2), (0, 9.2), (1900, 1909.2), (1900, 1900.2), (0, 0.2))
    ]
    geometries = [{"type": "Polygon", "coordinates": [ring]}, create_rectangle(1500, 255, 2)]
    mask = write_geojson("mask.geojson", [(geometry, 1) for geometry in geometries])
    result = core.embed_bands(write_raster("a.tif", cube), mask=mask, embedding="pca", dimensions=1)
    expected = rasterize(geometries, cube.shape[:2], transform=TRANSFORM) > 0
    assert (np.isfinite(result["features"][..., 0]) == expected).all()


def test_mosaic_skips_empty_scene():
    log = RecordingFeedback()
    classify_mosaic(write_scene("b.tif", np.zeros_like(CUBE), 0, 90), feedback=log)
    assert "b.tif has no valid pixel" in log.warning_text
    assert compute_accuracy(0, 0) > 0.99


def test_mosaic_report_shows_held_out_accuracy_of_mislabelled_scene():
    first_cube = CUBE.copy()
    first_cube[-12:, -24:] = 0  # two training squares are then read from the second scene
    mislabelled_squares = [
        (geometry, value % 4 + 1) for geometry, value in create_training_squares(0, 900)[:4]
    ]
    classify_mosaic(
        write_raster("b.tif", CUBE),
        write_scene("c&.tif", SECOND_CUBE, 0, 900),
        first_scene=write_raster("first.tif", first_cube),
        training=write_geojson("all.geojson", create_training_squares() + mislabelled_squares),
        report="report.html",
    )
    text = " ".join(re.sub("<[^>]*>", " ", Path("report.html").read_text("utf-8")).split())
    assert "Accuracy with each scene held out" in text
    assert "first.tif 1 288 288" in text
    assert "b.tif 1 32 32 100" in text
    assert "c&amp;.tif 1 64 64 0" in text
    assert text.count("MORE_SCENES=") == 2


def test_mosaic_command_line_accepts_more_scenes():
    scene = write_raster("a.tif", CUBE)
    labels = write_raster("t.tif", label_field_centres(TRUTH))
    more_scenes = [write_scene(f"{left}.tif", SECOND_CUBE, 0, left) for left in (100, 200)]
    arguments = ["map", scene, "--training", labels, "--more-scenes", *more_scenes]
    assert main([*arguments, "--classes", "classes.tif"]) == 0
    assert compute_accuracy(0, 100) > 0.99
    assert compute_accuracy(0, 200) > 0.99


def format_vrt_source(path, *, offset=0, source_shape=TRUTH.shape, target_shape=TRUTH.shape):
    """Return a VRT source at row and column `offset`, with BAND as a band number placeholder."""
    return (
        f"<ComplexSource><SourceFilename>{path}</SourceFilename><SourceBand>BAND</SourceBand>"
        f'<SrcRect xOff="0" yOff="0" xSize="{source_shape[1]}" ySize="{source_shape[0]}"/>'
        f'<DstRect xOff="{offset}" yOff="{offset}" '
        f'xSize="{target_shape[1]}" ySize="{target_shape[0]}"/>'
        "<NODATA>0</NODATA></ComplexSource>"
    )


def write_vrt(path, size, sources):
    """Write a VRT of `size` × `size` pixels, from the results of `format_vrt_source`."""
    sources_xml = "".join(sources)
    bands_xml = "".join(
        f'<VRTRasterBand dataType="{CUBE.dtype.name.title()}"><NoDataValue>0</NoDataValue>'
        f"{sources_xml.replace('BAND', str(band + 1))}</VRTRasterBand>"
        for band in range(CUBE.shape[2])
    )
    Path(path).write_text(
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{str(TRANSFORM.to_gdal())[1:-1]}</GeoTransform>{bands_xml}</VRTDataset>",
        "utf-8",
    )
    return path


def write_sparse_inputs(kind):
    """Return the arguments for two small scenes in opposite corners of the sparse grid."""
    first_scene = write_raster("a.tif", CUBE, nodata=0)
    second_scene = write_scene("b.tif", SECOND_CUBE, DISTANT_OFFSET, DISTANT_OFFSET, nodata=0)
    if kind == "scenes":
        return {"scene": first_scene, "more_scenes": [second_scene]}
    sources = [
        format_vrt_source(first_scene),
        format_vrt_source(second_scene, offset=DISTANT_OFFSET),
    ]
    if kind == "vrt":
        return {"scene": write_vrt("all.vrt", SPARSE_GRID_SIZE, sources)}
    # One pixel is scaled to the whole grid, so that only the mask limits the region to process.
    transform = TRANSFORM * Affine.scale(SPARSE_GRID_SIZE)
    background = format_vrt_source(
        write_raster("sea.tif", CUBE[:1, :1], transform=transform, nodata=0),
        source_shape=(1, 1),
        target_shape=(SPARSE_GRID_SIZE, SPARSE_GRID_SIZE),
    )
    footprints = [(create_rectangle(offset, offset, 48, 60), 1) for offset in (0, DISTANT_OFFSET)]
    return {
        "scene": write_vrt("all.vrt", SPARSE_GRID_SIZE, [background, *sources]),
        "mask": write_geojson("m.geojson", footprints),
    }


@pytest.fixture(scope="module", params=["scenes", "vrt", "mask"])
def sparse_run(request, tmp_path_factory):
    """Classify the sparse grid, assess the result and sample points from it."""
    directory = tmp_path_factory.mktemp("sparse")
    first_squares = create_training_squares()
    second_squares = create_training_squares(DISTANT_OFFSET, DISTANT_OFFSET)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        inputs = write_sparse_inputs(request.param)
        start_time = time.process_time()
        core.reduce_and_classify(
            **inputs,
            training=write_geojson("t.geojson", first_squares[:10] + second_squares[10:]),
            features="out/features.tif",
            confidence="out/confidence.tif",
            classes="classes.tif",
            report="report.html",
        )
        reference = write_geojson("r.geojson", first_squares[10:] + second_squares[:10])
        accuracy = core.assess_accuracy("classes.tif", reference=reference)["accuracy"]
        labels = write_raster("t.tif", TRUTH)
        core.sample_points("classes.tif", training=labels, points="points.geojson")
        cpu_seconds = time.process_time() - start_time
    return SimpleNamespace(directory=directory, accuracy=accuracy, cpu_seconds=cpu_seconds)


def test_sparse_grid_time_and_disk_usage_are_bounded(sparse_run):
    assert sparse_run.cpu_seconds < 60
    assert sum(path.stat().st_size for path in sparse_run.directory.rglob("*")) < 30e6


def test_sparse_grid_classifies_both_scenes(sparse_run, monkeypatch):
    monkeypatch.chdir(sparse_run.directory)
    assert sparse_run.accuracy == 1
    assert compute_accuracy(0, 0) > 0.99
    assert compute_accuracy(DISTANT_OFFSET, DISTANT_OFFSET) > 0.99


def test_sparse_grid_is_nodata_between_scenes(sparse_run):
    assert not read_window(sparse_run.directory / "classes.tif", 50_000, 50_000).any()
    assert np.isnan(read_window(sparse_run.directory / "out/features.tif", 50_000, 50_000)).all()


@pytest.mark.parametrize(("level", "factor"), [(0, 4), (1, 16), (2, 64)])
def test_sparse_grid_overview_matches_decimated_classes(sparse_run, level, factor):
    path = sparse_run.directory / "classes.tif"
    with rasterio.open(path, overview_level=level) as overview:
        actual = overview.read(1, window=((0, 48 // factor + 1), (0, 60 // factor + 1)))
    assert (actual == read_window(path, 0, 0, (49, 61))[::factor, ::factor]).all()


def test_sparse_grid_overwrite_removes_stale_overviews(sparse_run):
    shutil.copytree(sparse_run.directory, ".", dirs_exist_ok=True)
    classify_mosaic()
    assert not list(Path().glob("*.ovr"))


@pytest.mark.parametrize(
    ("run_task", "arguments"),
    [
        (core.reduce_and_classify, {"training": "t.tif", "classes": "out/classes.tif"}),
        (core.embed_bands, {}),
    ],
)
def test_output_exceeding_free_disk_space_raises_before_writing(run_task, arguments):
    size = int(shutil.disk_usage(".").free ** 0.5)
    source = format_vrt_source(write_raster("a.tif", CUBE), target_shape=(size, size))
    scene = write_vrt("large.vrt", size, [source])
    write_raster("t.tif", TRUTH)
    with pytest.raises(core.BandfoldError, match=r"needs at least [\d,.]+ GB .* is free"):
        run_task(scene, features="out/result.tif", **arguments)
    assert not Path("out").exists()
