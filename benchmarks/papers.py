"""`make papers`: the experiments of both papers (docs/papers.md), on Indian Pines."""

from __future__ import annotations

import base64
import csv
import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bandfold import core
from bandfold.core.model.legend import get_default_colour
from bandfold.core.parameters.choices import Distance
from bandfold.core.reporting.plots import NEAR_BLACK, create_plot
from tools import ROOT

from .accuracy import sample_training_labels
from .timing import print_header, print_row

Table = list[dict[str, str]]  # the CSV rows that compare_methods writes

_BAND_PAPER_SETTINGS = {
    "distances": [
        "principal-leveling",
        "total-leveling",
        "hausdorff",
        "euclidean",
        "kullback-leibler",
        "bhattacharyya",
    ],
    "embeddings": ["kernel-pca", "isomap"],
    "classifier": "svm",
    "split": "collocated",
    "denoise": False,
}
_PIXEL_PAPER_SETTINGS = {"classifier": "nearest-neighbour", "denoise": False, "samples": 50}
_FEATURE_COUNTS = [2, 5, 10, 15, 20, 30]
_SPLITS = ("collocated", "disjoint")
_GAINS_AND_RADII = [(0, 3), *product((1, 10, 100), (3, 6, 12, 24))]  # of the spatial kernel
_SEED_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class _Perturbation:
    figure_name: str
    title: str
    x_label: str
    settings: dict[str, str]


_PERTURBATIONS = (
    _Perturbation(
        figure_name="noise",
        title="noise, scaled per band",
        x_label="Noise (standard deviations)",
        settings={"damage": "noise"},
    ),
    _Perturbation(
        figure_name="noise-shared",
        title="noise, shared scaling",
        x_label="Noise (standard deviations)",
        settings={"damage": "noise", "scaling": "shared"},
    ),
    _Perturbation(
        figure_name="shifts",
        title="shifts",
        x_label="Shift (pixels)",
        settings={"damage": "shifts"},
    ),
)


@dataclass(frozen=True, kw_only=True)
class _Accuracy:
    """An overall accuracy over several repeats, in per cent."""

    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.standard_error:.1f}"


def _compare_methods(settings: dict[str, Any]) -> Table:
    cube, labels = core.indian_pines()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        core.compare_methods(
            cube, training=labels, table=path, context="off", threads=1, **settings
        )
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))


def _measure_accuracy(split: str, settings: dict[str, Any]) -> float:
    """Return the mean overall accuracy of Reduce and classify with `settings`, in per cent."""
    cube, labels = core.indian_pines()
    accuracies = []
    for seed in range(_SEED_COUNT):
        training = sample_training_labels(split, labels, seed)
        result = core.reduce_and_classify(cube, training=training, threads=1, **settings)
        test_mask = (labels > 0) & (training == 0)
        accuracies.append(np.mean((result["classes"] == labels)[test_mask]))
    return 100 * float(np.mean(accuracies))


def _extract_curves(table: Table, x_column: str) -> dict[str, dict[float, _Accuracy]]:
    """Return the accuracies by method and by the value in `x_column`."""
    curves: dict[str, dict[float, _Accuracy]] = defaultdict(dict)
    for record in table:
        standard_error = float(record["spread"]) / int(record["repeats"]) ** 0.5
        curves[record["method"]][float(record[x_column])] = _Accuracy(
            mean=100 * float(record["accuracy"]), standard_error=100 * standard_error
        )
    return curves


def _write_figure(
    name: str, tables_by_title: Mapping[str, Table], *, x_column: str, x_label: str
) -> None:
    """Write docs/images/papers-`name`.png with one panel per table, and print its values."""
    with create_plot(10, 3.6, len(tables_by_title)) as plot:
        for axes, (title, table) in zip(plot.axes, tables_by_title.items(), strict=True):
            curves = _extract_curves(table, x_column)
            x_values = sorted(list(curves.values())[-1])
            print_header(title, *(f"{x:g}" for x in x_values))
            for index, (method, curve) in enumerate(curves.items()):
                # A method that does not depend on x has one value, at x = 0.
                constant = curve.get(0, _Accuracy(mean=0, standard_error=0))
                accuracies = [curve.get(x, constant) for x in x_values]
                print_row(method, *accuracies)
                if index == 0:  # the baseline
                    style = {"color": NEAR_BLACK, "linestyle": "--"}
                else:
                    style = {"color": get_default_colour(index - 1)}
                means = [accuracy.mean for accuracy in accuracies]
                axes.plot(x_values, means, label=method.split(", ")[-1], **style)
            axes.set(title=title, xlabel=x_label, ylabel="Accuracy (%)")
        plot.axes[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
    path = ROOT / "docs" / "images" / f"papers-{name}.png"
    path.write_bytes(base64.b64decode(plot.png_base64))


def _split_by_embedding(table: Table, title_suffix: str = "") -> dict[str, Table]:
    """Return a table for each embedding, by title. Rows without an embedding are in both."""
    tables_by_title = {}
    for embedding in ("Kernel PCA", "Isomap"):
        records = [record for record in table if record["embedding"] in ("", embedding)]
        tables_by_title[embedding + title_suffix] = records
    return tables_by_title


def _submit_kernel_sweep(pool: Executor) -> dict[tuple[int, int, str], Future[Table]]:
    """Return a future for each gain, radius and split."""
    settings = _PIXEL_PAPER_SETTINGS | {
        "embeddings": "kernel-pca",
        "embed": 2,
        "dimensions": 30,
        "repeats": 10,
    }
    futures = {}
    for (gain, radius), split in product(_GAINS_AND_RADII, _SPLITS):
        overrides = {"gain": gain, "radius": radius, "split": split}
        futures[gain, radius, split] = pool.submit(_compare_methods, settings | overrides)
    return futures


def _print_kernel_sweep(futures: Mapping[tuple[int, int, str], Future[Table]]) -> None:
    print_header("Gain", "Radius (pixels)", *_SPLITS)
    for gain, radius in _GAINS_AND_RADII:
        cells = []
        for split in _SPLITS:
            table = futures[gain, radius, split].result()
            cells.append(f"{100 * float(table[-1]['accuracy']):.1f}")
        print_row(gain, radius if gain else "", *cells)


def _submit_distance_comparison(pool: Executor) -> dict[str, list[Future[float]]]:
    """Return futures of each distance's accuracy, trained on single pixels and on squares."""
    settings_by_name = {distance.label: {"distance": distance.key} for distance in Distance}
    settings_by_name["None (MNF)"] = {"embedding": "mnf"}
    futures = {}
    for name, settings in settings_by_name.items():
        futures[name] = [
            pool.submit(_measure_accuracy, split, settings) for split in ("pixels", "patches")
        ]
    return futures


def main() -> None:
    start = time.monotonic()
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    dimension_settings = _BAND_PAPER_SETTINGS | {"dimensions": _FEATURE_COUNTS, "repeats": 25}
    perturbation_settings = _BAND_PAPER_SETTINGS | {"dimensions": 0, "repeats": 20}
    proximity_settings = _PIXEL_PAPER_SETTINGS | {
        "embeddings": ["pca", "kernel-pca"],
        "embed": [1, 2],
        "dimensions": _FEATURE_COUNTS,
        "repeats": 10,
    }
    # Processes, because scikit-learn's small fits hold the GIL too long for threads.
    with ProcessPoolExecutor(max_workers=2) as pool:
        dimension_future = pool.submit(_compare_methods, dimension_settings)
        perturbation_futures = [
            pool.submit(_compare_methods, perturbation_settings | perturbation.settings)
            for perturbation in _PERTURBATIONS
        ]
        proximity_futures = {
            split: pool.submit(_compare_methods, proximity_settings | {"split": split})
            for split in _SPLITS
        }
        sweep_futures = _submit_kernel_sweep(pool)
        distance_futures = _submit_distance_comparison(pool)

    tables = _split_by_embedding(dimension_future.result())
    _write_figure("dimensions", tables, x_column="dimensions", x_label="Features")
    for perturbation, future in zip(_PERTURBATIONS, perturbation_futures, strict=True):
        tables = _split_by_embedding(future.result(), f": {perturbation.title}")
        _write_figure(
            perturbation.figure_name, tables, x_column="damage", x_label=perturbation.x_label
        )
    tables = {split.title(): future.result() for split, future in proximity_futures.items()}
    _write_figure("proximity", tables, x_column="dimensions", x_label="Features")
    _print_kernel_sweep(sweep_futures)
    print_header("Distance, with all other defaults", "20 pixels per class", "5 squares per class")
    for name, futures in distance_futures.items():
        print_row(name, *(f"{future.result():.1f}" for future in futures))
    print(f"\nTotal time: {(time.monotonic() - start) / 60:.0f} min.")


if __name__ == "__main__":
    main()
