"""The task `finish_map` as a whole: values, metadata, sparse maps, errors and cancellation."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely

from bandfold import core
from bandfold.core.runtime.errors import Cancelled
from bandfold.core.runtime.feedback import Phase

from class_maps import SIEVED_TWO_CLUMP_MAP, TWO_CLUMP_MAP, read_polygons
from helpers import TRANSFORM, RecordingFeedback, snapshot_directory, write_raster

OUTPUTS = {"classes": "classes.tif", "polygons": "polygons.gpkg", "report": "report.html"}
DISTANT_WINDOWS = [((0, 12), (0, 12)), ((19_988, 20_000), (19_000, 19_012))]


@pytest.mark.parametrize(
    ("dtype", "values", "expected_dtype", "expected_nodata"),
    [
        ("u1", (0, 7, 254), "uint8", 255),
        ("u1", (0, 7, 255), "uint16", 65535),
        ("f4", (311, 112, 523), "uint16", 0),
        ("i2", (-1, 5, 6), "int32", 0),
    ],
)
def test_finish_map_keeps_class_values(dtype, values, expected_dtype, expected_nodata):
    class_values = np.array(values, dtype)
    path = write_raster("map.tif", class_values[TWO_CLUMP_MAP - 1])
    core.finish_map(path, min_area=500, classes="classes.tif", report="report.html")
    with rasterio.open("classes.tif") as dataset:
        assert dataset.dtypes[0] == expected_dtype
        assert dataset.nodata == expected_nodata
        np.testing.assert_array_equal(dataset.read(1), class_values[SIEVED_TWO_CLUMP_MAP - 1])


def test_finish_map_merges_before_sieving():
    class_map = np.ones((8, 8), "u1")
    class_map[2:4, 2:4] = 2
    class_map[2:4, 4:6] = 3
    Path("merge.csv").write_text("3,2\n")
    result = core.finish_map(write_raster("map.tif", class_map), merge="merge.csv", min_area=600)
    np.testing.assert_array_equal(result["classes"], np.minimum(class_map, 2))


def read_legend_tag(path):
    with rasterio.open(path) as dataset:
        return json.loads(dataset.tags()["BANDFOLD_CLASSES"])


@pytest.fixture
def merged_farm_outputs(farm):
    """Classify the farm into map.tif, and write OUTPUTS with forest and grass merged."""
    core.reduce_and_classify(farm.scene_path, training=farm.polygons_path, classes="map.tif")
    Path("merge.csv").write_text("forest,<green>,#00AA00\ngrass,<green>\n")
    core.finish_map("map.tif", merge="merge.csv", min_area=300, **OUTPUTS)


def test_finish_map_keeps_names_and_colours(merged_farm_outputs):
    expected = [[1, "<green>", "#00aa00"], *read_legend_tag("map.tif")[2:]]
    assert read_legend_tag("classes.tif") == expected


def test_finish_map_polygon_fields_match_legend(merged_farm_outputs):
    _, fields = read_polygons("polygons.gpkg")
    actual = set(zip(fields["value"], fields["class"], fields["colour"], strict=True))
    assert actual == {tuple(entry) for entry in read_legend_tag("classes.tif")}


def test_finish_map_report_lists_merged_classes(merged_farm_outputs):
    report = Path("report.html").read_text("utf-8")
    assert '&lt;green&gt;</td><td class="text">forest; grass' in report


def test_finish_map_keeps_training_footprint(farm, merged_farm_outputs):
    feedback = RecordingFeedback()
    core.assess_accuracy(
        "classes.tif", reference=farm.polygons_path, merge="merge.csv", feedback=feedback
    )
    assert "trained on all of this reference" in feedback.warning_text


@pytest.fixture
def sparse_map_outputs():
    """Write OUTPUTS for a large map that has data only in DISTANT_WINDOWS."""
    with rasterio.open(
        "map.tif",
        "w",
        driver="GTiff",
        width=20_000,
        height=20_000,
        count=1,
        dtype="uint8",
        nodata=0,
        crs="EPSG:32633",
        transform=TRANSFORM,
        tiled=True,
        sparse_ok=True,
    ) as dataset:
        for window in DISTANT_WINDOWS:
            dataset.write(TWO_CLUMP_MAP, 1, window=window)
    core.finish_map("map.tif", min_area=500, **OUTPUTS)


def test_finish_map_sparse_input_gives_sparse_raster(sparse_map_outputs):
    assert Path("classes.tif").stat().st_size < 200_000
    with rasterio.open("classes.tif") as dataset:
        for window in DISTANT_WINDOWS:
            np.testing.assert_array_equal(dataset.read(1, window=window), SIEVED_TWO_CLUMP_MAP)


def test_finish_map_sparse_input_polygonizes_each_part(sparse_map_outputs):
    polygons, fields = read_polygons("polygons.gpkg")
    assert sorted(fields["pixels"]) == [9, 9, 135, 135]
    assert shapely.total_bounds(polygons).tolist() == [400_000, 5_600_000, 590_120, 5_800_000]


def test_finish_map_excessive_min_area_leaves_no_files():
    path = write_raster("map.tif", TWO_CLUMP_MAP)
    expected = snapshot_directory()
    with pytest.raises(core.BandfoldError, match="whole map covers only about 14,400"):
        core.finish_map(path, min_area=20_000, **OUTPUTS)
    assert snapshot_directory() == expected


def test_finish_map_cancel_while_polygonizing_leaves_no_files():
    class CancellingFeedback(RecordingFeedback):
        phase = ""

        def progress(self, fraction, phase):
            self.phase = phase

        def cancelled(self):
            return self.phase.startswith(Phase.POLYGONIZING.label)

    path = write_raster("map.tif", TWO_CLUMP_MAP)
    expected = snapshot_directory()
    with pytest.raises(Cancelled):
        core.finish_map(path, min_area=500, feedback=CancellingFeedback(), **OUTPUTS)
    assert snapshot_directory() == expected
