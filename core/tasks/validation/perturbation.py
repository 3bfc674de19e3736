"""Simulated noise or misregistration in contiguous bands, applied as the scene is read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from ...engine.scaling import detect_undeclared_fill
from ...engine.scene import Scene, WindowData, WindowReader
from ...fitting.context import FitContext
from ...methods.sample import compute_random_keys
from ...model.window import PixelWindow
from ...parameters.choices import Perturbation

MAX_PERTURBED_BAND_COUNT = 20

_SHIFT_DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0))  # rows and columns
_RANDOM_STREAM_ID = 1  # separates these draws from those of the repeat's train/test split
_SEED_LIMIT = 2**31
_MIN_TAIL_PROBABILITY = 1e-9  # keeps the normal quantiles finite


def create_perturbed_scene(
    context: FitContext, perturbation: Perturbation, level: float, repeat_index: int
) -> Scene:
    """Return the scene of `context`, with `perturbation` in a random range of contiguous bands.

    `level` is in each band's standard deviations for noise, and in pixels for a shift. The bands,
    the direction and the noise are drawn anew for each `repeat_index`.
    """
    scene = context.scene
    bands = context.bands
    rng = np.random.default_rng([context.parameters.seed, repeat_index, _RANDOM_STREAM_ID])
    perturbed_count = min(MAX_PERTURBED_BAND_COUNT, len(bands.indices) // 2)
    first_column = rng.integers(len(bands.indices) - perturbed_count + 1)
    columns = first_column + np.arange(perturbed_count)  # among the bands in use

    noise_deviations = np.zeros(scene.band_count)
    shift = np.zeros(2, int)
    if perturbation is Perturbation.NOISE:
        scaled_deviations = context.sample.spectra[:, columns].std(axis=0)
        stored_deviations = scaled_deviations / scene.create_scaler(bands).scale_factors[columns]
        noise_deviations[bands.indices[columns]] = level * stored_deviations
    else:
        direction = _SHIFT_DIRECTIONS[rng.integers(len(_SHIFT_DIRECTIONS))]
        shift = int(level) * np.array(direction)
    source = _PerturbedSource(
        scene=scene,
        perturbed_band_indices=bands.indices[columns],
        noise_deviations=noise_deviations,
        shift=shift,
        seed=int(rng.integers(_SEED_LIMIT)),
    )
    return replace(scene, open_bands=source.open_bands, stripes=None)


@dataclass(frozen=True, kw_only=True)
class _PerturbedSource:
    """A replacement for `Scene.open_bands` that perturbs the stored values of `scene`."""

    scene: Scene
    perturbed_band_indices: np.ndarray  # among the file's bands
    noise_deviations: np.ndarray  # (file bands,), in stored units
    shift: np.ndarray  # (2,): rows and columns
    seed: int

    @contextmanager
    def open_bands(self, band_indices: np.ndarray) -> Iterator[WindowReader]:
        with self.scene.open_bands(band_indices) as read_source:
            yield partial(self._read_window, read_source, band_indices)

    def _read_window(
        self, read_source: WindowReader, band_indices: np.ndarray, window: PixelWindow
    ) -> WindowData:
        padded_window = window.pad(int(np.abs(self.shift).max())).intersect(self.scene.grid.window)
        values, valid_mask = read_source(padded_window)
        has_data = self._compute_data_mask(values, valid_mask, band_indices)

        positions = np.argwhere(np.ones(window.shape, bool)) + [window.top, window.left]
        pixel_indices = _compute_flat_indices(positions, padded_window)
        shifted_indices = _compute_flat_indices(positions + self.shift, padded_window)
        result = values[pixel_indices].astype(np.result_type(values, np.float32))
        is_perturbable = np.broadcast_to(
            has_data[pixel_indices] & has_data[shifted_indices], result.shape
        )
        for column in np.flatnonzero(np.isin(band_indices, self.perturbed_band_indices)):
            noise = self._compute_noise(positions, int(band_indices[column]))
            np.copyto(
                result[:, column],
                values[shifted_indices, column] + noise,
                where=is_perturbable[:, column],
            )
        return result, valid_mask[pixel_indices]

    def _compute_data_mask(
        self, values: np.ndarray, valid_mask: np.ndarray, band_indices: np.ndarray
    ) -> np.ndarray:
        """Return where the (pixels, bands) `values` are data, as a mask that broadcasts to them."""
        nodata_ranges = self.scene.nodata_ranges.select_bands(band_indices)
        nodata_mask = nodata_ranges.compute_nodata_mask(values)
        is_fill = detect_undeclared_fill(values, nodata_mask, self.scene.fill_rule)
        has_data = (valid_mask & ~is_fill)[:, None]
        return has_data if nodata_mask is None else has_data & ~nodata_mask

    def _compute_noise(self, positions: np.ndarray, band_index: int) -> np.ndarray:
        """Return Gaussian noise that depends on the pixel's position, and not on the window."""
        probabilities = compute_random_keys(positions, self.seed + band_index)
        probabilities = probabilities.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)
        return self.noise_deviations[band_index] * ndtri(probabilities)


def _compute_flat_indices(positions: np.ndarray, window: PixelWindow) -> np.ndarray:
    """Return the row-major indices in `window` of (n, 2) `positions`, clipped to its edges."""
    rows, columns = (positions - [window.top, window.left]).T
    return np.ravel_multi_index((rows, columns), window.shape, mode="clip")
