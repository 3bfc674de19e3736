"""Coverage of the 95% confidence intervals of an accuracy assessment.

It classifies a scene and keeps the pixels that have ground truth. It then draws, labels and
assesses many stratified random samples of that map.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import rasterio

from bandfold import core
from bandfold.core.engine.grid import Grid
from bandfold.core.io.labels import ClassRaster, open_labels
from bandfold.core.io.rasters.arrays import create_raster_source
from bandfold.core.parameters.choices import SamplingDesign
from bandfold.core.parameters.inputs import DESIGN_FIELDS, VectorFeatures
from bandfold.core.runtime.execution import Runtime
from bandfold.core.tasks.validation.accuracy_metrics import AccuracyMetrics
from bandfold.core.tasks.validation.assessment import assess_map
from bandfold.core.tasks.validation.parameters import SamplePointsParameters
from bandfold.core.tasks.validation.sampling_design import (
    ValidationSample,
    sample_stratified_points,
)

from .accuracy import sample_pixels_per_class

_TRAINING_PIXELS_PER_CLASS = 10
_BOUND_TOLERANCE = 1e-6


def classify_scene(scene: str | np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return Bandfold's map from a few pixels of each class, with 0 where `truth` is 0."""
    training = sample_pixels_per_class(truth, _TRAINING_PIXELS_PER_CLASS, np.random.default_rng(0))
    return np.where(truth > 0, core.reduce_and_classify(scene, training=training)["classes"], 0)


def _label_sample(sample: ValidationSample, truth: np.ndarray, grid: Grid) -> VectorFeatures:
    """Return the points of `sample`, with their classes in `truth` and their design fields."""
    design = sample.design
    design_columns = (design.stratum, design.weight, design.stratum_sample_size)
    centres = grid.compute_pixel_centres(sample.positions).tolist()
    return VectorFeatures(
        geometries=[{"type": "Point", "coordinates": centre} for centre in centres],
        class_values=truth[tuple(sample.positions.T)].tolist(),
        attributes={
            name: column.tolist()
            for name, column in zip(DESIGN_FIELDS, design_columns, strict=True)
        },
    )


def _stack_estimates(metrics: AccuracyMetrics, class_count: int) -> np.ndarray:
    """Return the (3, 1 + classes) value, lower and upper bound of the accuracy and each area."""
    accuracy = metrics.overall_accuracy
    areas = metrics.estimated_areas
    if areas is None:
        raise ValueError(f"A reference of type {metrics.reference_type} gives no area estimates.")
    accuracy_column = np.array([accuracy.value, accuracy.lower_bound, accuracy.upper_bound])
    area_columns = np.array([areas.value, areas.lower_bound, areas.upper_bound])
    return np.column_stack([accuracy_column, area_columns[:, :class_count]])


def _print_coverage(
    estimates: np.ndarray, class_map: np.ndarray, truth: np.ndarray, class_values: list[int]
) -> None:
    """Print the coverage of the (samples, 3, 1 + classes) `estimates`."""
    valid_mask = class_map > 0
    names = ["Accuracy"]
    true_values = [np.mean((class_map == truth)[valid_mask])]
    error_counts = [(class_map != truth)[valid_mask].sum()]
    for class_value in class_values:
        class_mask = (truth == class_value) & valid_mask
        names.append(f"Area of class {class_value}")
        true_values.append(class_mask.sum())
        error_counts.append(np.sum(class_mask & (class_map != class_value)))

    expected = np.array(true_values)
    values, lower_bounds, upper_bounds = np.transpose(estimates, (1, 0, 2))
    is_covered = (lower_bounds <= expected + _BOUND_TOLERANCE) & (
        expected - _BOUND_TOLERANCE <= upper_bounds
    )
    coverages = is_covered.mean(axis=0)
    mean_values = values.mean(axis=0)
    mean_widths = (upper_bounds - lower_bounds).mean(axis=0)
    print("| Quantity | True | Mean estimate | Mean width | Misclassified pixels | Coverage |")
    print("|---|---|---|---|---|---|")
    for index, name in enumerate(names):
        print(
            f"| {name} | {expected[index]:.4g} | {mean_values[index]:.4g} "
            f"| {mean_widths[index]:.3g} | {error_counts[index]} | {coverages[index]:.1%} |"
        )


def simulate_assessments(
    class_map: np.ndarray, truth: np.ndarray, sample_count: int, point_count: int, map_path: Path
) -> None:
    """Assess `sample_count` samples of `point_count` points, and print the intervals' coverage.

    `class_map` and `truth` are (rows, columns). The map is written to `map_path`.
    """
    runtime = Runtime.from_feedback(thread_count=1)
    raster = ClassRaster(create_raster_source(class_map, map_path), grid=None, zero_is_class=False)
    map_labels = raster.read_labels(runtime)
    grid = raster.grid
    class_values = list(map_labels.legend.values)
    min_points_per_class = SamplePointsParameters().minimum
    estimates = []
    for seed in range(sample_count):
        sample = sample_stratified_points(
            map_labels,
            training=None,
            grid=grid,
            point_count=point_count,
            min_points_per_class=min_points_per_class,
            seed=seed,
            runtime=runtime,
        )
        points = _label_sample(sample, truth, grid)
        reference = open_labels(points, "reference", grid, zero_is_class=False, runtime=runtime)
        assessment = assess_map(
            map_labels,
            reference,
            training=None,
            grid=grid,
            sampling=SamplingDesign.AUTOMATIC,
            runtime=runtime,
        )
        estimates.append(_stack_estimates(assessment.metrics, len(class_values)))
    print(f"{sample_count} samples of {len(sample.positions)} points\n")
    _print_coverage(np.array(estimates), class_map, truth, class_values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", nargs="?", help="default: Indian Pines")
    parser.add_argument("labels", nargs="?", help="a raster on the scene's grid; 0 = unlabelled")
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--count", type=int, default=SamplePointsParameters().point_count)
    arguments = parser.parse_args()
    if bool(arguments.scene) != bool(arguments.labels):
        parser.error("give both a scene and its labels")
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    if arguments.scene:
        scene = arguments.scene
        with rasterio.open(arguments.labels) as dataset:
            truth = dataset.read(1)
    else:
        scene, truth = core.indian_pines()
    class_map = classify_scene(scene, truth)
    with tempfile.TemporaryDirectory() as directory:
        map_path = Path(directory, "map.tif")
        simulate_assessments(class_map, truth, arguments.samples, arguments.count, map_path)


if __name__ == "__main__":
    main()
