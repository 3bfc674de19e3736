"""Speed of the compiled kernels, against the fastest library implementations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import rasterio
from scipy import ndimage
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.manifold import Isomap
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from bandfold import core
from bandfold.core.kernels.pairwise import compute_positive_median, compute_squared_distances
from bandfold.core.methods.classifiers.base import ClassifierStep
from bandfold.core.methods.classifiers.forest import RandomForest
from bandfold.core.methods.classifiers.spectral_angle import SpectralAngleMapper, UnitNormalisation
from bandfold.core.methods.classifiers.svm import SupportVectorMachine
from bandfold.core.methods.distances.masked_window import MaskedWindow, quantise_to_uint16
from bandfold.core.methods.distances.registry import DISTANCES
from bandfold.core.methods.embedding.pixels import compute_landmark_axes
from bandfold.core.methods.embedding.proximity import Landmarks
from bandfold.core.methods.embedding.registry import EMBEDDINGS
from bandfold.core.model.columns import CLASS_COLUMN
from bandfold.core.model.step import Step
from bandfold.core.parameters.choices import Distance, Embedding
from bandfold.core.runtime.execution import Runtime

from . import scenes
from .timing import (
    Timer,
    Timing,
    measure_medians,
    print_comparison,
    print_comparison_header,
    print_header,
    print_row,
    time_call,
)

_BAND_PAIR_COUNT = 2000  # on which DIPlib is timed
_GREY_LEVEL_COUNT = 17
_CHUNK_PIXELS = 5000
_BASELINE_CHUNK_PIXELS = (_CHUNK_PIXELS, 50_000)  # the baseline gets the faster of the two
_BASELINE_PIXEL_COUNT = 100_000
_FEATURE_COUNT = 15
_LANDMARK_COUNT = 2000
_COMPONENT_COUNT = 30
_NEIGHBOUR_COUNT = 12
_REFERENCE_SPECTRUM_COUNT = 16


def _compute_hausdorff_with_scipy(cube: np.ndarray) -> np.ndarray:
    """Return the (bands, bands) Hausdorff distances of a (rows, columns, bands) cube in [0, 1]."""
    levels = np.minimum(cube * _GREY_LEVEL_COUNT, _GREY_LEVEL_COUNT - 1)
    levels = levels.astype(np.intp).reshape(-1, cube.shape[2]).T
    pixel_count = levels.shape[1]
    flat_indices = (levels * pixel_count + np.arange(pixel_count)).astype(np.int32)
    directed_distances = []
    for band in levels.reshape(-1, *cube.shape[:2]):
        distance_maps = np.zeros((_GREY_LEVEL_COUNT, *band.shape), np.float32)
        for level in range(1, _GREY_LEVEL_COUNT):
            distance_maps[level] = ndimage.distance_transform_edt(band < min(level, band.max()))
        directed_distances.append(distance_maps.take(flat_indices).max(axis=1))
    return np.maximum(directed_distances, np.transpose(directed_distances))


def _create_diplib_timer(cube: np.ndarray) -> Timer:
    """Return a timer of DIPlib's leveling of all band pairs, extrapolated from a sample."""
    import diplib

    diplib.SetNumberOfThreads(1)
    band_count = cube.shape[2]
    images = [diplib.Image(quantise_to_uint16(cube[..., band])) for band in range(band_count)]
    pairs = np.random.default_rng(0).permutation(np.argwhere(~np.eye(band_count, dtype=bool)))

    def level_pairs() -> None:
        for reference, marker in pairs[:_BAND_PAIR_COUNT]:
            diplib.Leveling(images[reference], images[marker], 2)

    return partial(time_call, level_pairs, scale=len(pairs) / _BAND_PAIR_COUNT)


def benchmark_distances(repeat_count: int) -> None:
    """Time the band distances on Indian Pines, on one thread and on two."""
    cube, _ = core.indian_pines()
    low, high = np.percentile(cube, [0.5, 99.5], axis=(0, 1))
    cube = np.clip((cube - low) / (high - low), 0, 1).astype(np.float32, order="C")
    window = MaskedWindow(
        values=cube.reshape(-1, cube.shape[2]), valid_mask=np.ones(cube.shape[:2], bool)
    )
    diplib_name = f"DIPlib's Leveling, from {_BAND_PAIR_COUNT:,} pairs"
    diplib_timer = _create_diplib_timer(cube)
    scipy_timer = partial(time_call, partial(_compute_hausdorff_with_scipy, cube))

    def create_timer(distance: Distance, thread_count: int) -> Timer:
        runtime = Runtime.from_feedback(thread_count=thread_count)
        return partial(time_call, partial(DISTANCES[distance], [window], runtime))

    scaling_rows = []
    print_comparison_header()
    for distance, baseline_name, baseline_timer, target_speedup in (
        (Distance.PRINCIPAL_LEVELING, diplib_name, diplib_timer, 25),
        (Distance.TOTAL_LEVELING, diplib_name, diplib_timer, 10),
        (Distance.HAUSDORFF, "SciPy's distance transforms", scipy_timer, 10),
    ):
        serial_timer = create_timer(distance, thread_count=1)
        parallel_timer = create_timer(distance, thread_count=2)
        parallel_timer()  # compiles the kernels
        serial, parallel, baseline = measure_medians(
            repeat_count, serial_timer, parallel_timer, baseline_timer
        )
        task = f"{distance}, Indian Pines"
        print_comparison(task, serial, baseline_name, baseline, target_speedup=target_speedup)
        speedup = f"{serial.seconds / parallel.seconds:.2f}×"
        scaling_rows.append((distance, serial, parallel, speedup, "1.7×"))
    print_header("Distance", "One thread", "Two threads", "Speed-up", "Target")
    for cells in scaling_rows:
        print_row(*cells)


def _time_prediction(
    predict: Callable[[np.ndarray], np.ndarray],
    pixels: np.ndarray,
    *,
    chunk_size: int = _CHUNK_PIXELS,
    thread_count: int = 1,
    blas_thread_count: int = 1,
) -> Timing:
    """Return the time per million `pixels`, predicted in chunks as the tile executor does."""
    chunks = np.array_split(pixels, len(pixels) // chunk_size)

    def predict_chunks() -> list[np.ndarray]:
        return list(Runtime.from_feedback(thread_count=thread_count).map(predict, chunks))

    with threadpool_limits(blas_thread_count):
        return time_call(predict_chunks, scale=1e6 / len(pixels))


def _measure_prediction(
    step: Step,
    baseline_predict: Callable[[np.ndarray], np.ndarray],
    pixels: np.ndarray,
    core_count: int,
    repeat_count: int,
) -> tuple[Timing, Timing]:
    """Return the timings of `step` and of the baseline at its best chunk size."""
    timer = partial(_time_prediction, step, pixels, thread_count=core_count)
    baseline_timers = [
        partial(
            _time_prediction,
            baseline_predict,
            pixels[:_BASELINE_PIXEL_COUNT],
            chunk_size=chunk_size,
            blas_thread_count=core_count,
        )
        for chunk_size in _BASELINE_CHUNK_PIXELS
    ]
    timing, *baselines = measure_medians(repeat_count, timer, *baseline_timers)
    return timing, min(baselines, key=lambda baseline: baseline.seconds)


def _fit_out_of_sample_extension(landmarks: Landmarks, embedding: Embedding) -> Step:
    dissimilarities, axes = compute_landmark_axes(
        landmarks, embedding, _COMPONENT_COUNT, _NEIGHBOUR_COUNT, Runtime.from_feedback()
    )
    return EMBEDDINGS[embedding].create_extension(landmarks, dissimilarities, axes)


def benchmark_prediction(repeat_count: int) -> None:
    """Time the prediction of a million pixels of 15 features. scikit-learn gets a tenth of them."""
    scene = scenes.get_million_pixel_scene()
    pixels = core.embed_bands(scene.path)["features"].reshape(-1, _FEATURE_COUNT)
    with rasterio.open(scene.labels_path) as dataset:
        labels = dataset.read(1).ravel()
    training_features = pixels[labels > 0]
    training_classes = labels[labels > 0] - 1
    points = np.random.default_rng(0).permutation(pixels)[:_LANDMARK_COUNT]
    bandwidth = 4 * compute_positive_median(compute_squared_distances(points, points))
    landmarks = Landmarks(points=points, bandwidth=bandwidth, radius=1, gain=0)

    svm = SVC(C=100, gamma=float(1 / training_features.var(axis=0).sum()))
    svm.fit(training_features, training_classes)
    forest = RandomForestClassifier(n_estimators=100, random_state=0)
    forest.fit(training_features, training_classes)
    kernel_pca = KernelPCA(_COMPONENT_COUNT, kernel="rbf", gamma=1 / bandwidth).fit(points)
    isomap = Isomap(n_neighbors=_NEIGHBOUR_COUNT, n_components=_COMPONENT_COUNT).fit(points)
    kernel_pca_step = _fit_out_of_sample_extension(landmarks, Embedding.KERNEL_PCA)
    isomap_step = _fit_out_of_sample_extension(landmarks, Embedding.ISOMAP)

    agreements = {}
    print_comparison_header()
    for task, step, baseline_predict, two_core_target in (
        ("Pixel kernel PCA", kernel_pca_step, kernel_pca.transform, 10),
        ("Pixel Isomap", isomap_step, isomap.transform, 10),
        ("SVM prediction", SupportVectorMachine.from_sklearn(svm), svm.predict, 25),
        ("Forest prediction", RandomForest.from_sklearn(forest), forest.predict, 3),
    ):
        if isinstance(step, ClassifierStep):
            sample = pixels[:_BASELINE_PIXEL_COUNT]
            agreements[task] = np.mean(step(sample)[:, CLASS_COLUMN] == baseline_predict(sample))
        # On two cores, scikit-learn uses its own parallelism: BLAS threads and n_jobs.
        for core_count, label, target in ((2, "two cores", two_core_target), (1, "one core", None)):
            forest.set_params(n_jobs=core_count)
            timing, baseline = _measure_prediction(
                step, baseline_predict, pixels, core_count, repeat_count
            )
            print_comparison(
                f"{task}, {label}", timing, "scikit-learn", baseline, target_speedup=target
            )
    print_header("Task", "Labels equal to scikit-learn's")
    for task, agreement in agreements.items():
        print_row(task, f"{agreement:.3%}")


def time_spectral_angles(repeat_count: int) -> list[Timing]:
    """Return Bandfold's and Spectral Python's times for 16 spectra and 10⁶ pixels in memory."""
    import spectral

    with rasterio.open(scenes.get_million_pixel_scene().path) as dataset:
        cube = np.ascontiguousarray(dataset.read(out_dtype="float32").transpose(1, 2, 0))
    band_count = cube.shape[2]
    pixels = cube.reshape(-1, band_count)
    normalise = UnitNormalisation(
        band_offsets=np.zeros(band_count), band_ranges=np.ones(band_count)
    )
    references = normalise(pixels[:: len(pixels) // _REFERENCE_SPECTRUM_COUNT])
    mapper = SpectralAngleMapper(
        class_count=_REFERENCE_SPECTRUM_COUNT,
        reference_spectra=references.T,
        class_start_indices=np.arange(_REFERENCE_SPECTRUM_COUNT),
    )

    def predict(chunk: np.ndarray) -> np.ndarray:
        return mapper(normalise(chunk))[:, CLASS_COLUMN]

    def predict_with_baseline() -> np.ndarray:
        return spectral.spectral_angles(cube, references).argmin(axis=2)

    timer = partial(_time_prediction, predict, pixels, thread_count=2)
    timer()  # compiles the kernels
    return measure_medians(repeat_count, timer, partial(time_call, predict_with_baseline))
