"""The task `map_quantity`, and the detection of measurements in a class field."""

from copy import deepcopy

import numpy as np
import pytest
import rasterio
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor

from bandfold import core
from bandfold.core.cli import main

from helpers import (
    TRANSFORM,
    RecordingFeedback,
    assert_allclose_scaled,
    create_rectangle,
    create_synthetic_scene,
    pixel_to_coordinates,
    read_raster,
    write_geojson,
    write_raster,
)
from spectral_libraries import compute_reflectance

_RNG = np.random.default_rng(0)
FRACTIONS = _RNG.dirichlet([0.7] * 3, (40, 40))
ILLUMINATION = _RNG.uniform(0.7, 1.2, (40, 40, 1))
CUBE = ILLUMINATION * FRACTIONS @ compute_reflectance(np.arange(450, 2300, 80))[[0, 2, 3]]
CUBE = (CUBE + _RNG.normal(0, 0.003, CUBE.shape)).astype("f4")
# The noise is multiplicative, so low values are more predictable.
BIOMASS = 300 * FRACTIONS[..., 0] ** 2 * _RNG.normal(1, 0.08, (40, 40))
PLOTS = [divmod(index, 40) for index in _RNG.permutation(1600)[:150].tolist()]
IS_PLOT = np.zeros((40, 40), bool)
IS_PLOT[tuple(np.transpose(PLOTS))] = True


@pytest.fixture
def rng():
    """A generator that is independent of the scene's values, and of the test order."""
    return deepcopy(_RNG)


def create_point(row, column):
    return {"type": "Point", "coordinates": pixel_to_coordinates(row + 0.5, column + 0.5)}


def sample_at_plots(values):
    return np.where(IS_PLOT, values, np.nan).astype("f4")


def write_plots(path="plots.geojson", *, plots=PLOTS, values=BIOMASS, extra_features=()):
    features = [(create_point(*plot), values[plot]) for plot in plots]
    return write_geojson(path, [*features, *extra_features], field="biomass")


def compute_rmse(actual, expected):
    return np.sqrt(np.mean(np.square(actual - expected)))


@pytest.fixture(scope="module")
def biomass_result(tmp_path_factory):
    model_path = tmp_path_factory.mktemp("biomass") / "model.bandfold"
    return core.map_quantity(CUBE, training=sample_at_plots(BIOMASS), model=model_path)


@pytest.mark.parametrize(
    "baseline",
    [PLSRegression(3), RandomForestRegressor(30, random_state=0)],
    ids=["pls", "random forest"],
)
def test_prediction_beats_baseline(biomass_result, baseline):
    baseline.fit(CUBE[IS_PLOT], BIOMASS[IS_PLOT])
    baseline_rmse = compute_rmse(baseline.predict(CUBE[~IS_PLOT]).ravel(), BIOMASS[~IS_PLOT])
    assert compute_rmse(biomass_result["quantity"][~IS_PLOT], BIOMASS[~IS_PLOT]) < baseline_rmse


def test_reported_metrics_match_true_error(biomass_result):
    true_rmse = compute_rmse(biomass_result["quantity"], BIOMASS)
    assert biomass_result["rmse"] == pytest.approx(true_rmse, rel=0.3)
    assert biomass_result["r2"] > 0.9


def test_prediction_intervals_have_90_percent_coverage(biomass_result):
    is_covered = np.abs(biomass_result["quantity"] - BIOMASS) <= biomass_result["uncertainty"]
    assert 0.85 < np.mean(is_covered[~IS_PLOT]) < 0.95


def test_prediction_intervals_widen_with_noise(biomass_result):
    half_widths = biomass_result["uncertainty"]
    assert half_widths[BIOMASS > 150].mean() > 2 * half_widths[BIOMASS < 20].mean()


def test_saved_model_reproduces_prediction_and_flags_outlier(biomass_result):
    cube = CUBE.copy()
    cube[0, 0] = 1.1 - CUBE[0, 0]
    result = core.apply_model(cube, model=biomass_result["model"])
    assert_allclose_scaled(result["quantity"][1:], biomass_result["quantity"][1:])
    assert result["uncertainty"][0, 0] > biomass_result["uncertainty"].max()


@pytest.fixture(scope="module")
def raster_trained_prediction(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raster_training")
    scene_path = write_raster(directory / "scene.tif", CUBE)
    values_path = write_raster(directory / "values.tif", sample_at_plots(BIOMASS))
    return core.map_quantity(scene_path, training=values_path)["quantity"]


def test_point_training_excludes_invalid_plots_and_matches_raster(raster_trained_prediction):
    invalid_features = [
        (create_point(1, 1), None),
        (create_point(2, 2), -9999),
        (create_point(-5, 2), 3),
        (None, 4),
    ]
    log = RecordingFeedback()
    result = core.map_quantity(
        write_raster("scene.tif", CUBE),
        training=write_plots(plots=PLOTS[:50], extra_features=invalid_features),
        more_training=write_plots("more.geojson", plots=PLOTS[50:]),
        feedback=log,
    )
    assert_allclose_scaled(result["quantity"], raster_trained_prediction, 0.005)
    assert "-9999: 2 of 54 (feature ids 50, 51)" in log.warning_text
    assert "outside the scene: 1 of 54" in log.warning_text


@pytest.fixture(scope="module")
def command_output_directory(tmp_path_factory):
    """The outputs of `bandfold quantity`, trained on a CSV file with decimal commas."""
    directory = tmp_path_factory.mktemp("quantity_command")
    rows = [[*create_point(*plot)["coordinates"], BIOMASS[plot], "oak"] for plot in PLOTS]
    text = "".join(";".join(map(str, row)).replace(".", ",") + "\n" for row in rows)
    (directory / "plots.csv").write_text(f"x;y;Biomass <t>;tree\n{text}")
    arguments = ["quantity", write_raster(directory / "scene.tif", CUBE)]
    arguments += ["--training", str(directory / "plots.csv"), "--value-field", "biomass <t>"]
    arguments += ["--quantity", str(directory / "quantity.tif")]
    arguments += ["--report", str(directory / "report.html")]
    assert main(arguments) == 0
    return directory


def test_csv_training_matches_raster(command_output_directory, raster_trained_prediction):
    actual = read_raster(command_output_directory / "quantity.tif")
    assert_allclose_scaled(actual, raster_trained_prediction, 0.005)


def test_quantity_band_is_named_after_value_field(command_output_directory):
    with rasterio.open(command_output_directory / "quantity.tif") as dataset:
        assert dataset.descriptions == ("Biomass <t>",)


def test_quantity_report_names_escaped_value_field(command_output_directory):
    report = (command_output_directory / "report.html").read_text("utf-8")
    assert "Biomass &lt;t&gt; has an RMSE" in report
    assert "CLASS_FIELD" not in report


def test_polygon_training_uses_mean_spectrum():
    cover = 100 * FRACTIONS[..., 0] * ILLUMINATION[..., 0]
    features = [
        (create_rectangle(top, left, 2), cover[top : top + 2, left : left + 2].mean())
        for top in range(0, 40, 4)
        for left in range(0, 40, 4)
    ]
    scene_path = write_raster("scene.tif", CUBE)
    result = core.map_quantity(scene_path, training=write_geojson("plots.geojson", features))
    assert result["r2"] > 0.98
    assert np.median(np.abs(result["quantity"] - cover)) < 2


def test_ancillary_height_reduces_error_where_valid(rng):
    height = rng.uniform(5, 30, (40, 40)).astype("f4")
    volume = height * FRACTIONS[..., 0]
    height[30:] = np.nan
    result = core.map_quantity(CUBE, training=sample_at_plots(volume), extra=height)
    errors = np.abs(result["quantity"] - volume)
    assert errors[:30].mean() < errors[30:].mean() / 3
    assert result["uncertainty"][:30].mean() < result["uncertainty"][30:].mean()


def test_map_quantity_unpredictable_values_warn(rng):
    log = RecordingFeedback()
    result = core.map_quantity(CUBE, training=sample_at_plots(rng.random((40, 40))), feedback=log)
    assert result["r2"] < 0.1
    assert "explain little" in log.warning_text


@pytest.mark.parametrize(
    ("plot_options", "value_field", "message"),
    [
        ({"plots": PLOTS[:9]}, "", "Only 9 locations"),
        ({"values": np.ones((40, 40))}, "", "has the value 1"),
        ({}, "mass", "no field 'mass'; set VALUE_FIELD to one of: biomass"),
        (
            {"extra_features": [(create_point(1, 1), "<0.1")]},
            "biomass",
            r"'<0.1' \(feature id 150\)",
        ),
        ({"values": np.full((40, 40), "1,234")}, "biomass", "decimals or thousands"),
        ({"plots": [(-3, -3)]}, "", "outside the scene"),
    ],
)
def test_map_quantity_invalid_measurements_raise(plot_options, value_field, message):
    scene_path = write_raster("scene.tif", CUBE)
    plots_path = write_plots(**plot_options)
    with pytest.raises(core.BandfoldError, match=message):
        core.map_quantity(scene_path, training=plots_path, value_field=value_field)


@pytest.mark.parametrize(
    "values",
    [BIOMASS, BIOMASS.round(2).astype(str), BIOMASS.round(), (100 * FRACTIONS[..., 0]).round()],
    ids=["decimals", "text", "integers", "percentages"],
)
def test_classify_measurements_in_class_field_suggests_regression(values):
    with pytest.raises(core.BandfoldError, match="use Regression"):
        core.classify(write_raster("scene.tif", CUBE), training=write_plots(values=values))


@pytest.mark.parametrize(
    "codes", [np.arange(1, 51), 111 + 9 * np.arange(50)], ids=["consecutive", "sparse"]
)
def test_classify_accepts_many_numeric_class_codes(codes):
    cube, ground_truth = create_synthetic_scene(40, 80, class_count=50, field_size=2)
    labels = np.zeros(ground_truth.shape, int)
    labels[::2] = codes[ground_truth[::2] - 1]
    log = RecordingFeedback()
    result = core.classify(cube, training=labels, classifier="nearest-neighbour", feedback=log)
    assert set(result["classes"].flat) <= set(codes)
    assert "Regression" not in log.text


def test_map_quantity_masked_mosaic_uses_plots_of_all_scenes_inside_mask():
    south_transform = TRANSFORM * rasterio.Affine.translation(0, 20)
    log = RecordingFeedback()
    prediction = core.map_quantity(
        write_raster("north.tif", CUBE[:20]),
        more_scenes=write_raster("south.tif", CUBE[20:], transform=south_transform),
        mask=write_geojson("mask.geojson", [(create_rectangle(0, 0, 40, 36), 1)]),
        training=write_plots(),
        feedback=log,
    )["quantity"]
    assert np.isnan(prediction[:, 36:]).all()
    assert compute_rmse(prediction[20:, :36], BIOMASS[20:, :36]) < 15
    assert f"outside MASK: {IS_PLOT[:, 36:].sum()} of 150" in log.warning_text
