"""Reduce and classify, and the algorithms for its separate steps: outputs and parameters."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import processing
import pytest
import rasterio
from qgis.core import QgsProject

from bandfold import core
from bandfold.core.engine import scene, scheduling
from bandfold.core.parameters.choices import Distance, Embedding

from helpers import (
    CLASS_NAMES,
    assert_allclose_scaled,
    create_rectangle,
    create_synthetic_scene,
    label_field_centres,
    read_csv_rows,
    read_raster,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    compute_features,
    run_algorithm,
)

OUTPUTS = {
    "CLASSES": "new directory/карта.tif",
    "FEATURES": "TEMPORARY_OUTPUT",
    "CONFIDENCE": "TEMPORARY_OUTPUT",
}


@dataclass(frozen=True, kw_only=True)
class CompletedRun:
    result: dict
    output_paths: dict
    renderers_by_type: dict
    progress_values: list


@pytest.fixture(scope="module")
def default_run(farm, tmp_path_factory):
    """A run with default settings that loads its outputs into the project."""
    log = RecordingQgisFeedback()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("default_run"))
        result = processing.runAndLoadResults(
            "bandfold:reduceandclassify",
            {"INPUT": farm.scene_path, "TRAINING": farm.polygons_path, **OUTPUTS},
            feedback=log,
        )
        output_paths = {name: Path(result[name]).absolute() for name in OUTPUTS}
    # The project is cleared after each test, which deletes its layers and their renderers.
    renderers = [layer.renderer().clone() for layer in QgsProject.instance().mapLayers().values()]
    return CompletedRun(
        result=result,
        output_paths=output_paths,
        renderers_by_type={renderer.type(): renderer for renderer in renderers},
        progress_values=log.progress_values,
    )


def test_class_map_matches_ground_truth(farm, default_run):
    assert (read_raster(default_run.output_paths["CLASSES"]) == farm.ground_truth).all()


def test_accuracy_is_within_its_interval(default_run):
    result = default_run.result
    assert result["ACCURACY_LOW"] < 0.95 < result["ACCURACY"] <= result["ACCURACY_HIGH"]


def test_progress_is_monotonic(default_run):
    progress_values = default_run.progress_values
    assert len(progress_values) > 20
    assert progress_values[:20] == sorted(progress_values[:20])


def test_output_layer_renderer_types(default_run):
    expected = {"paletted", "multibandcolor", "singlebandpseudocolor"}
    assert set(default_run.renderers_by_type) == expected


def test_class_map_legend_has_class_names(default_run):
    renderer = default_run.renderers_by_type["paletted"]
    assert tuple(entry.label for entry in renderer.classes()) == CLASS_NAMES


def test_feature_layer_has_percentile_stretch(farm, default_run):
    stretch = default_run.renderers_by_type["multibandcolor"].redContrastEnhancement()
    assert_allclose_scaled(
        [stretch.minimumValue(), stretch.maximumValue()],
        np.percentile(farm.features[..., 0], [2, 98]),
    )


@pytest.mark.parametrize("output_name", OUTPUTS)
def test_output_has_scene_grid(farm, default_run, output_name):
    with (
        rasterio.open(farm.scene_path) as source,
        rasterio.open(default_run.output_paths[output_name]) as output,
    ):
        assert output.shape == source.shape
        assert output.transform == source.transform
        assert output.crs == source.crs


@pytest.mark.parametrize("output_name", OUTPUTS)
def test_output_is_tiled_and_compressed(default_run, output_name):
    with rasterio.open(default_run.output_paths[output_name]) as output:
        assert output.profile["tiled"] or output.block_shapes[0][1] % 16 == 0
        assert output.compression


@pytest.mark.parametrize("output_name", OUTPUTS)
def test_output_has_settings_tag(default_run, output_name):
    with rasterio.open(default_run.output_paths[output_name]) as output:
        assert json.loads(output.tags()["BANDFOLD_SETTINGS"])["distance"] == 0


def test_feature_bands_are_named_after_embedding(default_run):
    with rasterio.open(default_run.output_paths["FEATURES"]) as output:
        assert output.descriptions == tuple(f"Kernel PCA {number}" for number in range(1, 16))


@pytest.mark.parametrize("distance", Distance, ids=str)
def test_distance_yields_features_and_symmetric_matrix(farm, distance):
    features = compute_features(
        farm.scene_path, DISTANCE=distance.position, DENOISE=False, DIMENSIONS=3, MATRIX="m.csv"
    )
    rows = read_csv_rows("m.csv")
    band_numbers = [str(number) for number in range(1, 25)]
    assert [row["band"] for row in rows] == band_numbers
    assert list(rows[0])[1:] == band_numbers
    assert float(rows[0]["20"]) == float(rows[19]["1"]) > 0
    assert features.shape == (48, 60, 3)
    assert features.std() > 0


@pytest.mark.parametrize("embedding", Embedding, ids=str)
@pytest.mark.parametrize("embed", [0, 1, 2], ids=["bands", "pixels", "proximity"])
@pytest.mark.parametrize("denoise", [True, False])
def test_embedding_separates_classes(farm, embedding, embed, denoise):
    log = RecordingQgisFeedback()
    class_map = compute_class_map(
        farm.scene_path,
        log,
        TRAINING=farm.polygons_path,
        EMBEDDING=embedding.position,
        EMBED=embed,
        DENOISE=denoise,
        LANDMARKS=200,
        GAIN=1,
    )
    assert np.mean(class_map == farm.ground_truth) > 0.95
    if embedding.is_linear:
        assert "do not apply" in log.info_text
    else:
        assert "do not apply" not in log.text
    if embed == 2 and not embedding.is_linear:
        assert "map units" in log.info_text
    else:
        assert "map units" not in log.text


@pytest.mark.parametrize(
    ("scaling", "percentiles", "axis"),
    [(0, [0.5, 99.5], (0, 1)), (1, [0, 100], None)],
    ids=["per-band", "shared"],
)
def test_feature_is_weighted_sum_of_scaled_bands(farm, scaling, percentiles, axis):
    low, high = np.percentile(farm.cube, percentiles, axis=axis)
    scaled_cube = (farm.cube - low) / (high - low)
    bands = np.clip(scaled_cube, 0, 1).reshape(-1, 24).T
    weights = np.linalg.svd(bands - bands.mean(axis=0), full_matrices=False)[0][:, 0]
    expected = scaled_cube @ weights * np.sign(weights[np.abs(weights).argmax()])
    actual = compute_features(
        farm.scene_path, DISTANCE=3, EMBEDDING=2, DENOISE=False, DIMENSIONS=1, SCALING=scaling
    )
    assert_allclose_scaled(actual, expected, tolerance=1e-4)


def test_distance_with_few_bands_does_not_change_features(farm):
    log = RecordingQgisFeedback()
    scene_path = write_raster("eight_bands.tif", farm.cube[..., ::3])
    actual = compute_features(scene_path, log, DISTANCE=5)
    assert_allclose_scaled(actual, compute_features(scene_path, DISTANCE=0))
    assert "cannot change the features" in log.info_text


def test_bands_skip_and_mask_select_subset(farm):
    subset_path = write_raster("subset.tif", farm.cube[6:30, 12:50, [0, 1, 5, 8, 9]])
    expected = compute_features(subset_path)
    mask_path = write_geojson("mask.geojson", [(create_rectangle(6, 12, 24, 38), "")])
    actual = compute_features(
        farm.scene_path, BANDS=[1, 2, 3, 4, 5, 6, 9, 10], SKIP="3-5", MASK=mask_path
    )
    assert_allclose_scaled(actual[6:30, 12:50], expected)
    assert np.count_nonzero(~np.isnan(actual[..., 0])) == 24 * 38


def test_skip_list_applies_all_values(farm):
    """qgis_process passes a repeated parameter as a list."""
    log = RecordingQgisFeedback()
    compute_features(farm.scene_path, log, SKIP=["1-3", "10"])
    assert "Using 20 of 24 bands" in log.info_text


@pytest.mark.parametrize("context", [0, 1, 2], ids=["automatic", "off", "on"])
def test_separate_steps_match_reduce_and_classify(context):
    cube, ground_truth = create_synthetic_scene(noise_std=1500)
    scene_path = write_raster("noisy.tif", cube)
    parameters = {
        "TRAINING_RASTER": write_raster("labels.tif", label_field_centres(ground_truth)),
        "CLASSIFIER": 1,
        "CONTEXT": context,
    }
    expected = compute_class_map(scene_path, **parameters)
    run_algorithm("embedbands", INPUT=scene_path, FEATURES="features.tif")
    run_algorithm("classify", INPUT="features.tif", CLASSES="chained.tif", **parameters)
    assert (read_raster("chained.tif") == expected).all()
    if context == 2:
        run_algorithm("spatialcontext", INPUT="features.tif", FEATURES="context.tif")
        run_algorithm("classify", INPUT="context.tif", CLASSES="chained.tif", **parameters)
        assert (read_raster("chained.tif") == expected).all()


@pytest.mark.parametrize("algorithm", ["embedbands", "embedpixels", "spatialcontext"])
def test_step_is_idempotent(farm, algorithm):
    log = RecordingQgisFeedback()
    run_algorithm(algorithm, INPUT=farm.scene_path, FEATURES="once.tif")
    run_algorithm(algorithm, log, INPUT="once.tif", FEATURES="twice.tif")
    assert (read_raster("once.tif") == read_raster("twice.tif")).all()
    assert "is not repeated" in log.info_text


@pytest.fixture(
    scope="module",
    params=[{}, {"embed": 2, "gain": 5, "patch": 3, "landmarks": 150, "classifier": 2}],
    ids=["default", "patches"],
)
def single_thread_run(request):
    """Return the cube, the keyword arguments, and the result with the default tile size."""
    cube, ground_truth = create_synthetic_scene(130, 150, noise_std=1200)
    cube[40:60, 70:140] = 0
    arguments = {"training": label_field_centres(ground_truth), **request.param}
    return cube, arguments, core.reduce_and_classify(cube, threads=1, **arguments)


@pytest.mark.parametrize(
    ("tile_shape", "tile_bytes", "thread_count"), [((32, 48), 30_000, 3), ((61, 17), 200_000, 2)]
)
def test_result_is_independent_of_tiles_and_threads(
    monkeypatch, single_thread_run, tile_shape, tile_bytes, thread_count
):
    cube, arguments, expected = single_thread_run
    monkeypatch.setattr(scheduling, "MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr(scheduling, "DEFAULT_TILE_SHAPE", tile_shape)
    monkeypatch.setattr(scene, "_TILE_BYTES", tile_bytes)
    actual = core.reduce_and_classify(cube, threads=thread_count, **arguments)
    assert_allclose_scaled(actual["features"], expected["features"])
    assert_allclose_scaled(actual["confidence"], expected["confidence"], tolerance=0.02)
    assert np.mean(actual["classes"] != expected["classes"]) < 1e-3


def test_large_scene_is_classified_with_overviews():
    cube, ground_truth = create_synthetic_scene(1030, 1100, band_count=5, field_size=100)
    class_map = compute_class_map(
        write_raster("large.tif", cube, tiled=True, compress="lzw"),
        TRAINING_RASTER=write_raster("labels.tif", label_field_centres(ground_truth, 100)),
    )
    assert np.mean(class_map == ground_truth) > 0.99
    with rasterio.open("classes.tif") as output:
        assert output.overviews(1) == [4]
    with rasterio.open("classes.tif", overview_level=0) as overview:
        assert (overview.read(1) == class_map[::4, ::4]).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"BANDS": [0]}, "BANDS=1 BANDS=3"),
        ({"BANDS": [1, 99]}, "the scene has 24 bands"),
        ({"DISTANCE": 10}, "principal-leveling"),
        ({"DIMENSIONS": "many"}, "an integer from 0 to 500"),
        ({"LANDMARKS": 10_001}, "to 10,000"),
        ({"MIN_CONFIDENCE": 80}, "from 0 to 1"),
        ({"SKIP": "900-950nm"}, "has no wavelengths"),
        ({"EMBED": 1, "DENOISE": False, "PATCH": 10}, "from 1 to 9"),
        ({"CLASS_FIELD": "class"}, "no TRAINING layer"),
        ({"TRAINING": "missing.shp"}, "TRAINING cannot be loaded"),
    ],
)
def test_invalid_parameter_fails(farm, parameters, message):
    assert_algorithm_fails(
        "reduceandclassify", message, INPUT=farm.scene_path, CLASSES="c.tif", **parameters
    )


def test_training_with_training_raster_fails(farm):
    assert_algorithm_fails(
        "reduceandclassify",
        "keep one",
        INPUT=farm.scene_path,
        TRAINING=farm.polygons_path,
        TRAINING_RASTER=farm.labels_path,
        CLASSES="c.tif",
    )
