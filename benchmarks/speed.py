"""`make bench`: each speed target against its baseline, as Markdown.

Requires Orfeo ToolBox (Debian: otb-bin).
"""

from __future__ import annotations

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import rasterio
from joblib import parallel_backend

from bandfold import core
from bandfold.core.parameters.choices import Distance
from tools import ROOT, headless

from . import finishing, interfaces, kernels, products, resources, scenes
from .peers import fit_grid_search_svm
from .timing import (
    Timer,
    Timing,
    measure_medians,
    print_comparison,
    print_comparison_header,
    print_header,
    print_row,
    time_call,
    time_commands,
)

_SVM_SAMPLE_PIXELS = 50_000
_SVM_CHUNK_COUNT = 20
_STANDARDISATION_STRIDE = 20
_FIRST_RELEASE_COMMIT = "d654a88"
_SPECTRAL_PYTHON_SCRIPT = """
import sys, numpy, rasterio, spectral
cube = numpy.moveaxis(rasterio.open(sys.argv[1]).read(out_dtype="float32"), 0, 2)
labels = rasterio.open(sys.argv[2]).read(1)
means = numpy.array([cube[labels == value].mean(axis=0) for value in range(1, labels.max() + 1)])
spectral.spectral_angles(cube, means).argmin(axis=2)
"""


class BenchmarkSession:
    """The output directory and the QGIS profiles of a run, and timers that use them."""

    def __init__(self, output_directory: Path, repeat_count: int) -> None:
        self.output_directory = output_directory
        self.repeat_count = repeat_count
        self.environment = headless.create_profile(output_directory / "profile")

    @cached_property
    def _first_release_environment(self) -> dict[str, str]:
        """The environment of a QGIS profile with release 0.1.0, checked out from git."""
        checkout = scenes.CACHE_DIRECTORY / _FIRST_RELEASE_COMMIT
        if not checkout.exists():
            subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, checkout], check=True)
            subprocess.run(
                ["git", "checkout", "--quiet", _FIRST_RELEASE_COMMIT], cwd=checkout, check=True
            )
        return headless.create_profile(self.output_directory / "first-profile", checkout)

    def create_qgis_timer(self, algorithm: str, **parameters: object) -> Timer:
        """Return a timer of `algorithm` in qgis_process."""
        command = headless.build_command(algorithm, **parameters)
        return partial(time_commands, self.environment, command)

    def create_embedding_timer(self, scene: scenes.Scene) -> Timer:
        """Return a timer of Dimensionality reduction in qgis_process."""
        features_path = self.output_directory / "features.tif"
        return self.create_qgis_timer("embedbands", INPUT=scene.path, FEATURES=features_path)

    def create_classification_timer(
        self, scene: scenes.Scene, *, use_first_release: bool = False
    ) -> Timer:
        """Return a timer of Reduce and classify in qgis_process."""
        command = headless.build_command(
            "reduceandclassify",
            INPUT=scene.path,
            TRAINING=scene.polygons_path,
            CLASSES=self.output_directory / "classes.tif",
        )
        environment = self._first_release_environment if use_first_release else self.environment
        return partial(time_commands, environment, command)

    def create_orfeo_timer(
        self, scene: scenes.Scene, method: str, *, classify: bool = False
    ) -> Timer:
        """Return a timer of Orfeo ToolBox's reduction `method`, and its forest if `classify`."""
        features_path = self.output_directory / "otb.tif"
        model_path = self.output_directory / "otb.model"
        classes_path = self.output_directory / "otb-classes.tif"
        reduction_options = {"in": scene.path, "out": features_path, "method": method, "nbcomp": 15}
        commands = [_build_orfeo_command("DimensionalityReduction", reduction_options)]
        if classify:
            training_options = {
                "io.il": features_path,
                "io.vd": scene.polygons_path,
                "sample.vfn": "class",
                "sample.vtr": 0,
                "sample.bm": 0,
                "classifier": "rf",
                "io.out": model_path,
            }
            commands.append(_build_orfeo_command("TrainImagesClassifier", training_options))
            options: dict[str, object] = {
                "in": features_path,
                "model": model_path,
                "out": classes_path,
            }
            # The output's data type follows its path.
            commands.append([*_build_orfeo_command("ImageClassifier", options), "uint8"])
        # A minimal environment, so that Orfeo ToolBox does not load this environment's GDAL.
        return partial(time_commands, {"PATH": os.defpath}, *commands)


def _build_orfeo_command(application: str, options: dict[str, object]) -> list[object]:
    command: list[object] = [shutil.which(f"otbcli_{application}")]
    for name, value in options.items():
        command += [f"-{name}", value]
    return command


def _benchmark_classification(session: BenchmarkSession) -> None:
    """Compare Reduce and classify with Orfeo ToolBox and with release 0.1.0."""
    if not shutil.which("otbcli_ImageClassifier"):
        raise SystemExit("Install Orfeo ToolBox (Debian: otb-bin): it is the baseline.")
    for use_first_release in (False, True):
        warm_up = session.create_classification_timer(
            scenes.get_small_scene(), use_first_release=use_first_release
        )
        warm_up()  # compiles the kernels
    print_comparison_header()
    large_scene = scenes.get_ten_million_pixel_scene()
    for size, scene, orfeo_target, release_target in (
        ("1 million", scenes.get_million_pixel_scene(), 3, 1.3),
        ("10 million", large_scene, 8, 1.6),
    ):
        timing, orfeo, release = measure_medians(
            session.repeat_count,
            session.create_classification_timer(scene),
            session.create_orfeo_timer(scene, "pca", classify=True),
            session.create_classification_timer(scene, use_first_release=True),
        )
        task = f"Reduce and classify, {size}"
        print_comparison(task, timing, "OTB's PCA and forest", orfeo, target_speedup=orfeo_target)
        print_comparison(task, timing, "Bandfold 0.1.0", release, target_speedup=release_target)
    print_header("Reduce and classify, 10 million", "Temporary disk")
    temporary_bytes = resources.measure_temporary_disk_bytes(
        session.create_classification_timer(large_scene), session.output_directory
    )
    print_row("", f"{temporary_bytes / 1e7:.1f} bytes per pixel")


def _time_svm_on_all_bands(scene: scenes.Scene) -> Timing:
    """Time a grid-search SVM on all cores, without reading. Prediction is extrapolated."""
    with rasterio.open(scene.path) as dataset, rasterio.open(scene.labels_path) as label_dataset:
        pixels = dataset.read().reshape(dataset.count, -1).T
        labels = label_dataset.read(1).ravel()
    means = pixels[::_STANDARDISATION_STRIDE].mean(axis=0)
    deviations = pixels[::_STANDARDISATION_STRIDE].std(axis=0)
    with parallel_backend("threading"):
        start = time.perf_counter()
        training_features = (pixels[labels > 0] - means) / deviations
        svm = fit_grid_search_svm(training_features, labels[labels > 0], job_count=-1)
        fit_seconds = time.perf_counter() - start
    chunks = np.array_split((pixels[:_SVM_SAMPLE_PIXELS] - means) / deviations, _SVM_CHUNK_COUNT)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        prediction = time_call(
            lambda: list(pool.map(svm.predict, chunks)), scale=len(pixels) / _SVM_SAMPLE_PIXELS
        )
    return Timing(seconds=fit_seconds + prediction.seconds)


def _benchmark_whole_scenes(session: BenchmarkSession) -> None:
    """Compare the reduction with Orfeo ToolBox, and the classification with scikit-learn."""
    scene = scenes.get_million_pixel_scene()
    large_scene = scenes.get_ten_million_pixel_scene()
    warm_up = session.create_classification_timer(scenes.get_small_scene())
    warm_up()  # compiles the kernels
    embedding, classification, pca, napca, svm = measure_medians(
        session.repeat_count,
        session.create_embedding_timer(scene),
        session.create_classification_timer(scene),
        session.create_orfeo_timer(scene, "pca"),
        session.create_orfeo_timer(scene, "napca"),
        partial(_time_svm_on_all_bands, scene),
    )
    print_comparison_header()
    task = "embedbands, 1 million"
    print_comparison(task, embedding, "OTB's PCA", pca, target_speedup=1.5)
    print_comparison(task, embedding, "OTB's noise-adjusted PCA", napca, target_speedup=10)
    task = "Reduce and classify, 1 million"
    print_comparison(task, classification, "scikit-learn's grid-search SVM", svm, target_speedup=8)
    embedding, pca = measure_medians(
        session.repeat_count,
        session.create_embedding_timer(large_scene),
        session.create_orfeo_timer(large_scene, "pca"),
    )
    print_comparison("embedbands, 10 million", embedding, "OTB's PCA", pca, target_speedup=5)


def _benchmark_spectral_angle(session: BenchmarkSession) -> None:
    """Compare with Spectral Python: whole processes from a file to a map, then the angles alone."""
    scene = scenes.get_million_pixel_scene()
    command: list[object] = [sys.executable, "-m", "bandfold.core.cli", "classify", scene.path]
    command += ["--training", scene.labels_path, "--classifier", "spectral-angle"]
    command += ["--classes", session.output_directory / "classes.tif"]
    baseline_command = [
        sys.executable,
        "-c",
        _SPECTRAL_PYTHON_SCRIPT,
        scene.path,
        scene.labels_path,
    ]
    timer = partial(time_commands, session.environment, command)
    baseline_timer = partial(time_commands, session.environment, baseline_command)
    timer()  # compiles the kernels
    print_comparison_header()
    timing, baseline = measure_medians(session.repeat_count, timer, baseline_timer)
    task = "Spectral angle, from a file"
    print_comparison(task, timing, "Spectral Python", baseline, target_speedup=3)
    timing, baseline = kernels.time_spectral_angles(session.repeat_count)
    print_comparison("The angles alone", timing, "Spectral Python", baseline, target_speedup=3)


def _benchmark_start_up(session: BenchmarkSession) -> None:
    """Compare the times on a small scene with that of a qgis_process run that does nothing."""
    scene = scenes.get_small_scene()
    cube, _ = core.indian_pines()
    report_path = session.output_directory / "report.html"
    idle, classification, embedding, exploration, leveling_fit, chi_squared_fit = measure_medians(
        2 * session.repeat_count + 1,
        session.create_qgis_timer("native:raisewarning", MESSAGE="idle"),
        session.create_classification_timer(scene),
        session.create_embedding_timer(scene),
        session.create_qgis_timer("explorebands", INPUT=scene.path, REPORT=report_path),
        partial(time_call, partial(core.BandEmbedding("principal-leveling").fit, cube)),
        partial(time_call, partial(core.BandEmbedding("chi-squared").fit, cube)),
    )
    leveling_seconds = leveling_fit.seconds - chi_squared_fit.seconds
    print_header("Check", "Measured", "Limit")
    print_row(
        "Reduce and classify, Indian Pines",
        classification,
        f"{3 * idle.seconds + leveling_seconds:.3g} s "
        f"(3 × {idle.seconds:.2f} idle + {leveling_seconds:.2f} leveling)",
    )
    print_row(
        "explorebands, Indian Pines", exploration, f"{embedding.seconds + 5:.3g} s (embedbands + 5)"
    )


def _correlate_sampled_distances(cube: np.ndarray, distance: Distance, pixel_count: int) -> float:
    """Return the correlation of the band distances from `pixel_count` pixels and from all."""
    exact = core.BandEmbedding(distance, sample_pixels=0).fit(cube).distances_
    sampled = core.BandEmbedding(distance, sample_pixels=pixel_count).fit(cube).distances_
    upper_triangle = np.triu_indices(cube.shape[2], 1)
    return np.corrcoef(exact[upper_triangle], sampled[upper_triangle])[0, 1]


def _benchmark_sampling() -> None:
    """Measure how well a sample's distance matrix approximates the whole scene's."""
    with rasterio.open(scenes.get_scene("medium", 500, 500).path) as dataset:
        synthetic_cube = dataset.read().transpose(1, 2, 0)
    real_cube, _ = core.indian_pines()
    print_header(
        "Distance", "25,000 of 250,000 pixels, synthetic scene", "6,000 of 21,025, Indian Pines"
    )
    for distance in Distance:
        synthetic_correlation = _correlate_sampled_distances(synthetic_cube, distance, 25_000)
        real_correlation = _correlate_sampled_distances(real_cube, distance, 6000)
        print_row(distance, f"{synthetic_correlation:.4f}", f"{real_correlation:.4f}")


def _adapt_to_session(
    benchmark: Callable[[dict[str, str], Path], None],
) -> Callable[[BenchmarkSession], None]:
    return lambda session: benchmark(session.environment, session.output_directory)


# The keys are the values of --only, in the default order.
_BENCHMARKS: dict[str, Callable[[BenchmarkSession], None]] = {
    "distances": lambda session: kernels.benchmark_distances(session.repeat_count),
    "prediction": lambda session: kernels.benchmark_prediction(session.repeat_count),
    "main_jobs": _benchmark_classification,
    "whole_scenes": _benchmark_whole_scenes,
    "spectral_angle": _benchmark_spectral_angle,
    "start_up": _benchmark_start_up,
    "cluster": _adapt_to_session(resources.benchmark_cluster),
    "sampling": lambda _: _benchmark_sampling(),
    "algorithms": _adapt_to_session(interfaces.benchmark_algorithms),
    "layouts": _adapt_to_session(interfaces.benchmark_layouts),
    "readers": _adapt_to_session(interfaces.benchmark_readers),
    "choices": _adapt_to_session(interfaces.benchmark_choices),
    "opening": lambda _: products.benchmark_opening(),
    "finishing": _adapt_to_session(finishing.benchmark_postprocessing),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(_BENCHMARKS), default=list(_BENCHMARKS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("bandfold").setLevel(logging.ERROR)
    scenes.CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scenes.CACHE_DIRECTORY) as directory:
        session = BenchmarkSession(Path(directory), arguments.repeats)
        for name in arguments.only:
            print(f"\n## {name}")
            _BENCHMARKS[name](session)


if __name__ == "__main__":
    main()
