"""Runs every algorithm, classifier, distance and embedding, and records a digest of each output.

`tools/compare_outputs.py` starts this script with the `bandfold` package of some commit on the
path, so it uses the public interface only. Usage: record_outputs.py DIGESTS.json
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import rasterio
import shapely

from bandfold import core

CLASSIFIER_COUNT = 6
DISTANCE_COUNT = 10
EMBEDDING_COUNT = 9
TRANSFORM = rasterio.Affine(20, 0, 500_000, 0, -20, 4_480_000)
# The name of a case, the name of a function in `bandfold.core`, and that function's arguments.
Case = tuple[str, str, dict[str, Any]]


def write_raster(path: str, values: np.ndarray, column_offset: int = 0) -> None:
    """Write (rows, columns[, bands]) `values`, with a wavelength for each band of a cube."""
    cube = np.atleast_3d(values).transpose(2, 0, 1)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        count=len(cube),
        height=cube.shape[1],
        width=cube.shape[2],
        dtype=cube.dtype,
        crs="EPSG:32616",
        transform=TRANSFORM * rasterio.Affine.translation(column_offset, 0),
    ) as dataset:
        dataset.write(cube)
        for index in range(len(cube) if values.ndim == 3 else 0):
            dataset.update_tags(index + 1, wavelength=str(400 + 50 * index))


def write_inputs() -> None:
    """Write the inputs of all cases into the working directory."""
    full_cube, labels = core.indian_pines()
    cube = full_cube[..., ::5]
    rng = np.random.default_rng(0)
    is_trained = np.kron(rng.random((49, 49)) < 0.06, np.ones((3, 3), bool))[:145, :145]
    write_raster("scene.tif", cube)
    write_raster("labels.tif", labels)
    write_raster("training.tif", labels * is_trained)
    write_raster("height.tif", (labels + rng.normal(0, 2, labels.shape)).astype("float32"))
    measured = np.where(rng.random(labels.shape) < 0.005, cube[..., 10], np.nan)
    write_raster("measured.tif", measured.astype("float32"))
    write_raster("west.tif", cube[:, :90])
    write_raster("east.tif", (0.8 * cube[:, 60:]).astype("float32"), column_offset=60)
    striped = (cube * rng.normal(1, 0.02, cube.shape[1:])).astype("uint16")
    striped[:9] = 0
    striped[rng.random(cube.shape) < 0.0005] = 65535
    write_raster("faulty.tif", striped)
    write_raster("large.tif", np.pad(cube, ((0, 300), (0, 300), (0, 0)), "symmetric"))
    lines = ["class," + ",".join(str(400 + 50 * index) for index in range(cube.shape[2]))]
    for value in (2, 6, 8, 14):
        for spectrum in cube[labels == value][::60][:5]:
            lines.append(f"cover {value}," + ",".join(map(str, spectrum / 10_000)))
    Path("library.csv").write_text("\n".join(lines), "utf-8")
    Path("merge.csv").write_text("2,Corn\n3,Corn\n10,Soy\n11,Soy\n", "utf-8")


def name_outputs(case_name: str, *file_names: str) -> dict[str, str]:
    """Return the path argument for each of `file_names`, whose stems are output names."""
    return {Path(file_name).stem: f"{case_name}/{file_name}" for file_name in file_names}


def iterate_classification_cases() -> Iterator[Case]:
    """Yield the main job in each configuration, and then its saved model on another scene."""
    variants: dict[str, dict[str, Any]] = {
        "context-off": {"context": "off"},
        "context-on": {"context": "on", "min_confidence": 0.5},
        "clusters": {"training": None},
        "clusters-context": {"training": None, "context": "on", "extra": "height.tif"},
        "library": {"training": None, "library": "library.csv"},
        "library-and-training": {"library": "library.csv"},
        "ancillary": {"extra": "height.tif"},
        "ancillary-svm": {"extra": "height.tif", "classifier": "svm"},
        "mosaic": {"scene": "west.tif", "more_scenes": ["east.tif"]},
        "faulty": {"scene": "faulty.tif", "seed": 3},
        "large": {"scene": "large.tif", "distance": "hausdorff"},
        "pca": {"embedding": "pca", "dimensions": 8, "scaling": "shared", "skip": "1-2"},
        "pixels": {"embed": "pixels", "landmarks": 300},
        "spatial-pixels": {"embed": "spatial-pixels", "landmarks": 300, "patch": 3},
    }
    variants |= {f"classifier-{index}": {"classifier": index} for index in range(CLASSIFIER_COUNT)}
    rasters = ("classes.tif", "features.tif", "confidence.tif")
    for name, arguments in variants.items():
        outputs = name_outputs(
            name, *rasters, "probabilities.tif", "places.gpkg", "table.csv", "model.bandfold"
        )
        inputs: dict[str, Any] = {"scene": "scene.tif", "training": "training.tif"}
        yield name, "reduce_and_classify", inputs | outputs | arguments
        inputs = {"scene": "faulty.tif", "model": outputs["model"], "extra": arguments.get("extra")}
        yield f"{name}-applied", "apply_model", inputs | name_outputs(f"{name}-applied", *rasters)


def iterate_embedding_cases() -> Iterator[Case]:
    """Yield each band distance, and each embedding of bands and of pixels."""
    scene = {"scene": "scene.tif"}
    for index in range(DISTANCE_COUNT):
        outputs = name_outputs(f"distance-{index}", "features.tif", "matrix.csv")
        yield f"distance-{index}", "embed_bands", scene | outputs | {"distance": index}
    for index in range(EMBEDDING_COUNT):
        for function_name, arguments in (
            ("embed_bands", {"denoise": False}),
            ("embed_pixels", {"landmarks": 300, "training": "training.tif"}),
        ):
            name = f"{function_name}-{index}"
            outputs = name_outputs(name, "features.tif")
            yield name, function_name, scene | outputs | arguments | {"embedding": index}


def iterate_other_cases() -> Iterator[Case]:
    """Yield the remaining algorithms. Some read the outputs of earlier cases."""
    training = {"training": "training.tif"}
    class_map = {"scene": "classifier-0/classes.tif"}
    features = {"scene": "distance-0/features.tif"}
    comparison = {"distances": 3, "dimensions": [0, 5], "repeats": 2}
    cases: list[tuple[str, dict[str, Any], tuple[str, ...]]] = [
        ("classify", training, ("classes.tif", "confidence.tif")),
        ("classify", training | features, ("classes.tif", "confidence.tif")),
        ("spatial_context", features, ("features.tif",)),
        ("cover_fractions", {"library": "library.csv"}, ("fractions.tif",)),
        ("cover_fractions", {"library": "library.csv", "method": 1}, ("fractions.tif",)),
        ("cover_fractions", training | {"extra": "height.tif"}, ("fractions.tif",)),
        ("map_quantity", {"training": "measured.tif"}, ("quantity.tif", "uncertainty.tif")),
        ("map_quantity", {"training": "measured.tif", "extra": "height.tif"}, ("quantity.tif",)),
        ("explore_bands", {}, ("table.csv", "matrix.csv")),
        ("select_bands", training, ("table.csv", "features.tif")),
        ("select_bands", {"method": 1}, ("table.csv",)),
        ("compare_methods", training | comparison, ("table.csv",)),
        ("compare_methods", training | comparison | {"damage": 1, "embeddings": 7}, ("table.csv",)),
        (
            "compare_methods",
            training | comparison | {"embed": [1, 2], "embeddings": [0, 1], "landmarks": 200},
            ("table.csv",),
        ),
        ("sample_points", class_map | training, ("points.gpkg",)),
        ("assess_accuracy", class_map | {"reference": "labels.tif"}, ("table.csv",)),
        (
            "finish_map",
            class_map | {"merge": "merge.csv", "min_area": 2000},
            ("classes.tif", "polygons.gpkg"),
        ),
        ("finish_map", class_map, ("polygons.geojson",)),
    ]
    for index, (function_name, arguments, file_names) in enumerate(cases):
        name = f"{function_name}-case-{index}"
        outputs = name_outputs(name, *file_names)
        yield name, function_name, {"scene": "scene.tif"} | arguments | outputs
    yield "sample", "load_sample", name_outputs("sample", "scene.tif", "training.gpkg")


def read_vector_content(path: Path) -> bytes:
    """Return the features in a form that ignores the order of polygons and of their vertices."""
    metadata, _, geometries, columns = pyogrio.raw.read(path)
    shapes = shapely.normalize(shapely.from_wkb(geometries))
    rows = [repr(row) for row in zip(shapely.to_wkt(shapes), *columns, strict=True)]
    if metadata["geometry_type"] == "Polygon":
        rows.sort()
    return repr([list(metadata["fields"]), metadata["crs"], rows]).encode()


def compute_digest(value: Any) -> str:
    """Return the digest of an output file's content, or the text of a returned number."""
    path = Path(str(value))
    if path.suffix == ".tif":
        with rasterio.open(path) as dataset:
            tags = dataset.tags()
            parameters = sorted(json.loads(tags.pop("BANDFOLD_SETTINGS", "{}")).items())
            description = (
                dataset.transform,
                dataset.nodata,
                dataset.descriptions,
                tags,
                parameters,
            )
            content = dataset.read().tobytes() + repr(description).encode()
    elif path.suffix in (".gpkg", ".geojson"):
        content = read_vector_content(path)
    elif path.suffix == ".csv":
        content = path.read_bytes()
    else:  # a model is compared by the rasters that it gives
        return str(value)
    return hashlib.sha256(content).hexdigest()


def record_outputs() -> dict[str, str]:
    """Run all cases in the working directory, and return the digests by case and output."""
    write_inputs()
    digests = {}
    for cases in (iterate_classification_cases(), iterate_embedding_cases(), iterate_other_cases()):
        for name, function_name, arguments in cases:
            results = getattr(core, function_name)(**arguments)
            for output_name, value in results.items():
                digests[f"{name}: {output_name}"] = compute_digest(value)
    return digests


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    digest_path = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        digest_path.write_text(json.dumps(record_outputs(), indent=1), "utf-8")
