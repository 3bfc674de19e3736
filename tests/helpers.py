"""Synthetic scenes, file writers and assertions that the tests share. None needs QGIS."""

import csv
import json
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import rasterio

from bandfold import core
from bandfold.core.methods.embedding.pixels import compute_landmark_axes
from bandfold.core.methods.embedding.registry import EMBEDDINGS

CRS = "EPSG:32633"
TRANSFORM = rasterio.Affine(10, 0, 400_000, 0, -10, 5_800_000)
CLASS_NAMES = ("forest", "grass", "soil", "water")


def write_raster(path, cube, tags=None, band_tags=(), **profile):
    """Write the (rows, columns[, bands]) array `cube` as a raster; return its absolute path."""
    cube = np.atleast_3d(cube)
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM} | profile
    row_count, column_count, band_count = cube.shape
    with rasterio.open(
        path,
        "w",
        height=row_count,
        width=column_count,
        count=band_count,
        dtype=cube.dtype,
        **profile,
    ) as target:
        target.write(cube.transpose(2, 0, 1))
        for domain, values in (tags or {}).items():
            target.update_tags(ns=domain, **values)
        for band, (domain, values) in enumerate(band_tags, 1):
            target.update_tags(band, ns=domain, **values)
    return str(Path(path).absolute())


def write_envi(path, cube, more="", wavelengths=None, encoding="utf-8", **entries):
    """Write the (rows, columns, bands) array `cube` as ENVI BSQ; return its absolute path.

    `entries` override header fields, and `more` is appended to the header verbatim.
    """
    row_count, column_count, band_count = cube.shape
    Path(path).write_bytes(cube.transpose(2, 0, 1).tobytes())
    entries = {
        "samples": column_count,
        "lines": row_count,
        "bands": band_count,
        "interleave": "bsq",
        "data_type": {"int16": 2, "float32": 4}[cube.dtype.name],
        "map_info": "{UTM, 1, 1, 400000, 5800000, 10, 10, 33, North, WGS-84}",
    } | entries
    if wavelengths is not None:
        entries["wavelength"] = f"{{{', '.join(map(str, wavelengths))}}}"
    lines = "".join(f"{key.replace('_', ' ')} = {value}\n" for key, value in entries.items())
    Path(path).with_suffix(".hdr").write_text(f"ENVI\n{lines}{more}\n", encoding)
    return str(Path(path).absolute())


def read_raster(path):
    """Return a (rows, columns) array for one band, or else a (rows, columns, bands) array."""
    with rasterio.open(path) as source:
        return source.read(1) if source.count == 1 else source.read().transpose(1, 2, 0)


def read_csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def pixel_to_coordinates(row, column):
    return list(TRANSFORM * (column, row))


def create_rectangle(top, left, rows, columns=None):
    """Return a GeoJSON polygon from pixel coordinates. Without `columns`, it is a square."""
    bottom = top + rows
    right = left + (columns or rows)
    corners = [(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]
    return {
        "type": "Polygon",
        "coordinates": [[pixel_to_coordinates(*corner) for corner in corners]],
    }


def write_geojson(path, features, crs=CRS, field="class"):
    """Write the (geometry, class) pairs `features` as GeoJSON; return its absolute path."""
    collection = {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": crs}},
        "features": [
            {"type": "Feature", "geometry": geometry, "properties": {field: value}}
            for geometry, value in features
        ],
    }
    Path(path).write_text(json.dumps(collection))
    return str(Path(path).absolute())


def create_synthetic_scene(
    rows=48, columns=60, band_count=24, class_count=4, field_size=12, noise_std=60, seed=0
):
    """Return an int16 cube of square fields with smooth spectra, and its one-based class map."""
    rng = np.random.default_rng(seed)
    field_rows, field_columns = np.indices((rows, columns)) // field_size
    truth = (field_rows * 2 + field_columns + field_rows // 2) % class_count
    phases = np.random.default_rng(99).uniform(0, 6, (class_count, 2, 1))
    band_positions = np.linspace(0, 1, band_count)
    spectra = (
        3000
        + 700 * np.sin(5 * band_positions + phases[:, 0])
        + 400 * np.sin(13 * band_positions + phases[:, 1])
    )
    field_grid_shape = (field_rows.max() + 1, field_columns.max() + 1)
    illumination = 1 + 0.02 * rng.normal(size=field_grid_shape)[field_rows, field_columns]
    noise = rng.normal(0, noise_std, (rows, columns, band_count))
    cube = spectra[truth] * illumination[..., None] + noise
    return cube.astype(np.int16), (truth + 1).astype(np.uint8)


def label_field_centres(truth, side=12):
    """Return `truth` in a 4 x 4 square of each field of `side` pixels, and 0 elsewhere."""
    row_offsets, column_offsets = np.indices(truth.shape) % side
    is_centre = (
        (row_offsets >= 4) & (row_offsets < 8) & (column_offsets >= 4) & (column_offsets < 8)
    )
    return np.where(is_centre, truth, 0).astype(truth.dtype)


class SyntheticDataset:
    """A defect-free scene with training data on disk: the baseline for edge-case inputs."""

    def __init__(self, directory):
        self.directory = directory
        self.cube, self.ground_truth = create_synthetic_scene()
        self.training_labels = label_field_centres(self.ground_truth)
        self.wavelengths = np.linspace(450, 910, self.cube.shape[2])
        self.training_features = [
            (create_rectangle(top, left, 4), CLASS_NAMES[self.ground_truth[top, left] - 1])
            for top in range(4, 48, 12)
            for left in range(4, 60, 12)
        ]
        self.scene_path = write_raster(directory / "scene.tif", self.cube)
        self.labels_path = write_raster(directory / "labels.tif", self.training_labels)
        self.polygons_path = write_geojson(directory / "polygons.geojson", self.training_features)

    @cached_property
    def features(self):
        return core.embed_bands(self.scene_path)["features"]

    @cached_property
    def confidence(self):
        """The confidence raster, which unlike the class map depends on every training pixel."""
        return core.reduce_and_classify(self.scene_path, training=self.polygons_path)["confidence"]


def assert_allclose_scaled(actual, expected, tolerance=2e-3):
    """Assert equality within `tolerance` times the largest magnitude in `expected`."""
    scale = np.nanmax(np.abs(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def snapshot_directory(directory="."):
    """Map each path under `directory` to its bytes, or to False if it is not a file."""
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def create_point_cloud(count, seed=0):
    """Return (count, 5) Gaussian points whose standard deviation decreases along the axes."""
    points = np.random.default_rng(seed).normal(size=(count, 5)) * [3, 2, 1.3, 0.7, 0.4]
    return points.astype(np.float32)


def assert_allclose_up_to_sign(ours, theirs, tolerance=1e-3):
    """Assert that each column of `ours` is close to that of `theirs`, or to its negation."""
    signs = np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours * signs, theirs, atol=tolerance * np.abs(theirs).max())


def create_overlapping_classes(classes):
    """Return training pixels of `classes` overlapping classes, their labels, and test pixels."""
    rng = np.random.default_rng(0)
    labels = np.arange(400) % classes
    training_pixels = (rng.normal(size=(classes, 6))[labels] + rng.normal(size=(400, 6))).astype(
        "f4"
    )
    # Duplicate pixels with different labels produce impure leaves in a decision tree.
    training_pixels[:10] = training_pixels[10:20]
    test_pixels = (1.5 * rng.normal(size=(3001, 6))).astype("f4")
    return training_pixels, labels, test_pixels


class RecordedLog:
    """The messages of a run, by level. `text` has both levels, for asserting an absence."""

    info_text = ""
    warning_text = ""
    text = ""

    def record_info(self, message):
        self.info_text += f"{message}\n"
        self.text += f"{message}\n"

    def record_warning(self, message):
        self.warning_text += f"{message}\n"
        self.text += f"{message}\n"


class RecordingFeedback(RecordedLog, core.Feedback):
    """Records the log of a function of `bandfold.core`."""

    def info(self, message):
        self.record_info(message)

    def warn(self, message):
        self.record_warning(message)


@cache
def load_small_indian_pines():
    """Return every fourth band of Indian Pines, its ground truth, and up to 20 labels per class."""
    cube, truth = core.indian_pines()
    labels = np.zeros_like(truth)
    rng = np.random.default_rng(7)
    for value in range(1, 17):
        class_indices = np.flatnonzero(truth == value)
        sample_size = min(20, len(class_indices) // 2)
        labels.flat[rng.choice(class_indices, sample_size, replace=False)] = value
    return cube[..., ::4].astype("f4"), truth, labels


def compute_indian_pines_accuracy(classes):
    """Return the overall accuracy of the map `classes`, excluding the training pixels."""
    _, truth, labels = load_small_indian_pines()
    is_test_pixel = (truth > 0) & (labels == 0)
    return np.mean(classes[:145, :145][is_test_pixel] == truth[is_test_pixel])


def fit_out_of_sample_embedding(landmarks, embedding, count, neighbours, runtime):
    dissimilarities, axes = compute_landmark_axes(landmarks, embedding, count, neighbours, runtime)
    return EMBEDDINGS[embedding].create_extension(landmarks, dissimilarities, axes)
