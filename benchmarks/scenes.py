"""Synthetic scenes of any size: Indian Pines, mirrored, with added noise. Cached in build/bench."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.features import shapes

from bandfold.core.io.sample_scene import indian_pines
from bandfold.core.model.window import PixelWindow
from tools import ROOT, stand_ins

CACHE_DIRECTORY = ROOT / "build" / "bench"

_TRANSFORM = rasterio.Affine(20, 0, 400_000, 0, -20, 4_500_000)
_LIBRARY_CLASSES = (2, 5, 6, 8, 11, 14)  # class values of Indian Pines
# With 16 classes, these give about 2,500 training pixels.
_SQUARES_PER_CLASS = 10
_SQUARE_SIDE_PIXELS = 4
_SQUARE_STRIDE_PIXELS = 2
_WRITE_TILE_SHAPE = (256, 256)
_WRITE_STRIP_PIXELS = 65_536


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The paths of a scene and its training data."""

    path: Path
    labels_path: Path  # the training pixels, as a raster
    polygons_path: Path  # the same pixels as polygons, which Orfeo ToolBox requires


def _compute_mirrored_indices(start: int, stop: int, size: int) -> np.ndarray:
    """Return the indices from `start` to `stop`, reflected into the range from 0 to `size`."""
    indices = np.arange(start, stop) % (2 * size)
    return np.minimum(indices, 2 * size - 1 - indices)


def _extend_by_mirroring(image: np.ndarray, window: PixelWindow) -> np.ndarray:
    """Return `window` of the plane that mirror images of `image` tile."""
    rows = _compute_mirrored_indices(window.top, window.bottom, image.shape[0])
    columns = _compute_mirrored_indices(window.left, window.right, image.shape[1])
    return image[np.ix_(rows, columns)]


def _sample_training_squares(truth: np.ndarray) -> np.ndarray:
    """Return labels in small squares all over the scene, so that training can skip no tile."""
    rng = np.random.default_rng(0)
    training = np.zeros_like(truth)
    side = _SQUARE_SIDE_PIXELS
    stride = _SQUARE_STRIDE_PIXELS
    windows = np.lib.stride_tricks.sliding_window_view(truth, (side, side))[::stride, ::stride]
    for class_value in range(1, truth.max() + 1):
        pixel_counts = (windows == class_value).sum(axis=(2, 3))
        purest_windows = rng.permutation(np.argwhere(pixel_counts == pixel_counts.max()))
        for top, left in stride * purest_windows[:_SQUARES_PER_CLASS]:
            square = np.s_[top : top + side, left : left + side]
            training[square] = np.where(truth[square] == class_value, class_value, training[square])
    return training


def _add_training_data(scene_path: Path, stem: str, grid_profile: dict[str, Any]) -> Scene:
    """Return the scene at `scene_path`. Write its training files, named `stem`, if absent."""
    scene = Scene(
        path=scene_path,
        labels_path=CACHE_DIRECTORY / f"{stem}-labels.tif",
        polygons_path=CACHE_DIRECTORY / f"{stem}.geojson",
    )
    if scene.polygons_path.exists():
        return scene
    _, truth = indian_pines()
    extent = PixelWindow(top=0, bottom=grid_profile["height"], left=0, right=grid_profile["width"])
    training = _sample_training_squares(_extend_by_mirroring(truth, extent))
    with rasterio.open(
        scene.labels_path, "w", driver="GTiff", count=1, dtype="uint8", **grid_profile
    ) as dataset:
        dataset.write(training, 1)
    polygons = shapes(training, mask=training > 0, transform=grid_profile["transform"])
    features = [
        {"type": "Feature", "properties": {"class": int(class_value)}, "geometry": geometry}
        for geometry, class_value in polygons
    ]
    crs = {"type": "name", "properties": {"name": grid_profile["crs"]}}
    scene.polygons_path.write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    )
    return scene


def _write_cube(path: Path, profile: dict[str, Any]) -> None:
    """Write Indian Pines at the size of the rasterio `profile`, with independent Gaussian noise."""
    cube, _ = indian_pines()
    squared_differences = np.square(np.diff(cube.astype(float), axis=1))
    noise_scales = np.sqrt(np.median(squared_differences, axis=(0, 1))) / 4
    if profile["count"] != cube.shape[2]:
        resample_bands = partial(
            np.interp, np.linspace(0, 1, profile["count"]), np.linspace(0, 1, cube.shape[2])
        )
        cube = np.apply_along_axis(resample_bands, 2, cube).astype(np.float32)
        noise_scales = resample_bands(noise_scales)
    if profile.get("tiled"):
        tile_shape = _WRITE_TILE_SHAPE
    else:
        tile_shape = (max(_WRITE_STRIP_PIXELS // profile["width"], 1), profile["width"])

    rng = np.random.default_rng(0)
    extent = PixelWindow(top=0, bottom=profile["height"], left=0, right=profile["width"])
    with rasterio.open(path, "w", **profile) as dataset:
        for window in extent.split_into_tiles(*tile_shape):
            tile = _extend_by_mirroring(cube, window)
            tile = tile + rng.standard_normal(tile.shape, np.float32) * noise_scales.astype(
                np.float32
            )
            dataset.write(
                np.rint(tile).astype(np.int16).transpose(2, 0, 1), window=window.rasterio_ranges
            )


def get_scene(
    name: str, row_count: int, column_count: int, band_count: int = 200, **creation_options: Any
) -> Scene:
    """Return the cached scene `name`, which the first call writes with `creation_options`.

    A `band_count` other than 200 is interpolated before the noise is added.
    """
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    suffix = ".img" if creation_options.get("driver") == "ENVI" else ".tif"
    grid_profile = {
        "height": row_count,
        "width": column_count,
        "crs": "EPSG:32616",
        "transform": _TRANSFORM,
    }
    scene_path = CACHE_DIRECTORY / f"{name}{suffix}"
    scene = _add_training_data(scene_path, f"{row_count}x{column_count}", grid_profile)
    completion_marker = CACHE_DIRECTORY / f"{name}.done"
    if not completion_marker.exists():
        profile = {"driver": "GTiff", "count": band_count, "dtype": "int16", **grid_profile}
        _write_cube(scene_path, profile | creation_options)
        completion_marker.touch()
    return scene


def get_small_scene() -> Scene:
    """Return a scene of Indian Pines' size."""
    return get_scene("small", 145, 145)


def get_million_pixel_scene() -> Scene:
    return get_scene("million", 1000, 1000)


def get_ten_million_pixel_scene() -> Scene:
    return get_scene("ten-million", 3162, 3163)


def convert_scene(scene: Scene, suffix: str, **creation_options: Any) -> Scene:
    """Return a cached copy of `scene` in another format, whose file has `suffix`."""
    path = scene.path.with_suffix(suffix)
    if not path.exists():
        temporary_path = CACHE_DIRECTORY / f"copy{suffix}"
        rasterio.shutil.copy(scene.path, temporary_path, **creation_options)
        temporary_path.rename(path)
    return replace(scene, path=path)


def convert_to_product(scene: Scene, sensor: str) -> Scene:
    """Return a cached copy of `scene` as a product of `sensor`, in its own directory."""
    product_directory = CACHE_DIRECTORY / f"{scene.path.stem}-{sensor}"
    completion_marker = product_directory.with_suffix(".done")  # contains the main file's name
    with rasterio.open(scene.path) as dataset:
        grid_profile = {
            "height": dataset.height,
            "width": dataset.width,
            "crs": f"EPSG:{stand_ins.EPSG_CODE}",
            "transform": stand_ins.TRANSFORM,
        }
        if not completion_marker.exists():
            product_directory.mkdir(exist_ok=True)
            synthetic_scene = stand_ins.SyntheticScene(dataset.read().transpose(1, 2, 0))
            main_path = stand_ins.PRODUCT_WRITERS[sensor](product_directory, synthetic_scene)
            completion_marker.write_text(main_path.name)
    main_path = product_directory / completion_marker.read_text()
    return _add_training_data(main_path, f"{scene.path.stem}-product", grid_profile)


def write_library(path: Path, spectra_per_class: int) -> tuple[np.ndarray, np.ndarray]:
    """Write a CSV spectral library of six classes; return its (n, bands) spectra and n labels."""
    cube, truth = indian_pines()
    rng = np.random.default_rng(0)
    spectra = np.vstack(
        [rng.permutation(cube[truth == value])[:spectra_per_class] for value in _LIBRARY_CLASSES]
    )
    labels = np.repeat(range(len(_LIBRARY_CLASSES)), spectra_per_class)
    header_line = ",".join(["class", *map(str, range(1, cube.shape[2] + 1))])
    table = np.column_stack([labels, spectra])
    np.savetxt(path, table, fmt="%d", delimiter=",", header=header_line, comments="")
    return spectra.astype(float), labels


def get_scenes_by_layout() -> dict[str, Scene]:
    """Return a scene of a million pixels in each common file layout."""
    get_square_scene = partial(get_scene, row_count=1000, column_count=1000)
    return {
        "GeoTIFF, striped, by pixel": get_million_pixel_scene(),
        "GeoTIFF, striped, by band": get_square_scene("by-band", interleave="band"),
        "GeoTIFF, striped, Deflate": get_square_scene("deflate", compress="deflate", zlevel=1),
        "GeoTIFF, tiled": get_square_scene("tiled", tiled=True),
        "GeoTIFF, tiled, Deflate": get_square_scene(
            "tiled-deflate", tiled=True, compress="deflate", zlevel=1
        ),
        "ENVI, BSQ": get_square_scene("BSQ", driver="ENVI", interleave="BSQ"),
        "ENVI, BIL": get_square_scene("BIL", driver="ENVI", interleave="BIL"),
        "ENVI, BIP": get_square_scene("BIP", driver="ENVI", interleave="BIP"),
        "VRT of the striped GeoTIFF": convert_scene(
            get_million_pixel_scene(), ".vrt", driver="VRT"
        ),
        "GeoTIFF, 10,000 rows of 100": get_scene("tall", 10_000, 100),
        "GeoTIFF, 100 rows of 10,000": get_scene("wide", 100, 10_000),
    }
