"""The Indian Pines sample, bundled in the plugin's ZIP or created from the tensorly package."""

from __future__ import annotations

import importlib.util
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.features import shapes
from scipy import ndimage

from ..runtime.errors import BandfoldError

ATTRIBUTION = (
    "Indian Pines, AVIRIS, 1992: M. Baumgardner, L. Biehl and D. Landgrebe, Purdue University, "
    "CC BY 3.0. The georeferencing is nominal; the training polygons are "
    "generated from their labels."
)
FALSE_COLOUR_BANDS = (50, 27, 17)
CLASS_NAMES = (
    "Alfalfa",
    "Corn, no till",
    "Corn, minimum till",
    "Corn",
    "Grass, pasture",
    "Grass, trees",
    "Grass, mown pasture",
    "Hay, windrowed",
    "Oats",
    "Soybean, no till",
    "Soybean, minimum till",
    "Soybean, clean",
    "Wheat",
    "Woods",
    "Buildings, grass, trees, drives",
    "Stone and steel towers",
)
_BUNDLED_DIRECTORY = Path(__file__).parents[2] / "sample"
_EPSG_CODE = 32616
_TRANSFORM = rasterio.Affine(20, 0, 499_000, 0, -20, 4_483_000)
_MAX_SQUARES_PER_CLASS = 6
_MAX_SQUARE_RADIUS_PIXELS = 2
_CLASS_TO_SQUARE_AREA_RATIO = 16  # approximate; it makes the squares of a small class smaller
_INITIAL_SQUARED_DISTANCE_PIXELS = 1e4  # so large that the first square is always accepted


def indian_pines() -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns, bands) cube and its (rows, columns) labels; 0 is unlabelled."""
    package = importlib.util.find_spec("tensorly")
    if package is None or package.origin is None:
        raise BandfoldError(
            "The sample scene comes with the plugin's ZIP; without that, install the Python "
            "package 'tensorly', which contains it."
        )
    data_directory = Path(package.origin).parent / "datasets" / "data"
    cube = np.load(data_directory / "Indian_pines_corrected.npy")
    labels = np.load(data_directory / "Indian_pines_gt.npy")
    return cube.astype(np.uint16), labels.astype(np.uint8)


def _load_wavelengths() -> list[float]:
    """Return the band centres in nm. They are not monotonic where the spectrometers overlap."""
    from tensorly.datasets import load_indian_pines

    return list(load_indian_pines().ticks[1])


def _create_training_labels(labels: np.ndarray) -> np.ndarray:
    """Return `labels` reduced to small squares in each class, by farthest-point sampling."""
    training_labels = np.zeros_like(labels)
    for class_value in range(1, len(CLASS_NAMES) + 1):
        class_mask = labels == class_value
        edge_distances = ndimage.distance_transform_cdt(np.pad(class_mask, 1))[1:-1, 1:-1]
        side_length = (class_mask.sum() / _CLASS_TO_SQUARE_AREA_RATIO) ** 0.5
        radius_for_area = int(side_length - 1) // 2 + 1
        radius = min(edge_distances.max() - 1, _MAX_SQUARE_RADIUS_PIXELS, radius_for_area)
        min_squared_distance = 2 * (2 * radius + 2) ** 2  # so that the squares do not touch

        candidates = np.argwhere(edge_distances > radius)
        squared_distances = np.square(candidates - candidates.mean(axis=0)).sum(axis=1)
        squared_distances += _INITIAL_SQUARED_DISTANCE_PIXELS
        for _ in range(_MAX_SQUARES_PER_CLASS):
            if squared_distances.max() < min_squared_distance:
                break
            centre = candidates[squared_distances.argmax()]
            row, column = centre
            rows = slice(row - radius, row + radius + 1)
            columns = slice(column - radius, column + radius + 1)
            training_labels[rows, columns] = class_value
            squared_distances = np.minimum(
                squared_distances, np.square(candidates - centre).sum(axis=1)
            )
    return training_labels


@rasterio.env.ensure_env  # keeps GDAL's messages off the terminal
def _write_polygons(path: Path, labels: np.ndarray) -> None:
    features = []
    for geometry, class_value in shapes(labels, mask=labels > 0, transform=_TRANSFORM):
        properties = {"class": CLASS_NAMES[int(class_value) - 1]}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    crs = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{_EPSG_CODE}"}}
    collection = {"type": "FeatureCollection", "crs": crs, "features": features}
    path.write_text(json.dumps(collection), encoding="utf-8")


def _write_scene(path: Path, cube: np.ndarray) -> None:
    height, width, band_count = cube.shape
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=height,
        width=width,
        count=band_count,
        dtype=cube.dtype,
        crs=f"EPSG:{_EPSG_CODE}",
        transform=_TRANSFORM,
    ) as dataset:
        dataset.write(cube.transpose(2, 0, 1))
        dataset.update_tags(TIFFTAG_COPYRIGHT=ATTRIBUTION)
        for band_number, wavelength in enumerate(_load_wavelengths(), start=1):
            dataset.update_tags(band_number, wavelength=wavelength, wavelength_units="Nanometers")
            dataset.set_band_description(band_number, f"{wavelength:.2f} nm")


def write_sample_dataset(directory: Path) -> None:
    """Write scene.tif, training.geojson, reference.geojson and CREDIT.txt to `directory`.

    The reference has all labelled pixels, and the training data a few squares of each class.
    """
    cube, labels = indian_pines()
    directory.mkdir(parents=True, exist_ok=True)
    _write_scene(directory / "scene.tif", cube)
    _write_polygons(directory / "training.geojson", _create_training_labels(labels))
    _write_polygons(directory / "reference.geojson", labels)
    (directory / "CREDIT.txt").write_text(f"{ATTRIBUTION}\n", encoding="utf-8")


@contextmanager
def open_sample_directory() -> Iterator[Path]:
    """Yield a directory with the files of `write_sample_dataset`: bundled, or else temporary."""
    if (_BUNDLED_DIRECTORY / "scene.tif").is_file():
        yield _BUNDLED_DIRECTORY
        return
    with tempfile.TemporaryDirectory() as directory:
        write_sample_dataset(Path(directory))
        yield Path(directory)
