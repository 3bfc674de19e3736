"""Large matrix products: through BLAS, and by a kernel whose result is independent of tiling."""

from __future__ import annotations

import numpy as np

from .simd import (
    HALF_LANE_COUNT,
    allocate_aligned_zeros,
    broadcast_half_vector,
    jit_kernel,
    load_half_vector,
    round_up_to_multiple,
    store_vector,
)

ROW_BLOCK_SIZE = 6  # rows per register block: with AVX2, their sums take 12 of the 16 registers
_ROWS_PER_CACHE_BLOCK = 8 * ROW_BLOCK_SIZE  # these stay in the cache during the loop over panels


@jit_kernel
def _multiply_with_blas(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left @ right


def _to_blas_operand(matrix: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `matrix` as `dtype`, contiguous in either Fortran or C order."""
    if matrix.dtype == dtype and matrix.flags.forc:
        return matrix
    return np.ascontiguousarray(matrix, dtype)


def multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, for two-dimensional arrays.

    Debian's QGIS loads GSL, whose unoptimised CBLAS then serves NumPy's `@` at a fraction of the
    speed. numba calls the Fortran BLAS, which GSL does not replace.
    """
    dtype = np.result_type(left, right)
    left = _to_blas_operand(left, dtype)
    right = _to_blas_operand(right, dtype)
    return _multiply_with_blas(left, right)


def pack_weight_panels(
    weights: np.ndarray, offset: np.ndarray | float = 0, column_multiple: int = HALF_LANE_COUNT
) -> np.ndarray:
    """Return the (features, outputs) `weights` and the `offset`, packed for `multiply_packed`.

    The result is float32, (panels, features + 1, HALF_LANE_COUNT). A panel holds consecutive
    columns, with `offset` as the last row. Columns are zero-padded to a multiple of
    `column_multiple`.
    """
    row_count = len(weights) + 1
    output_count = weights.shape[1]
    padded_column_count = round_up_to_multiple(output_count, column_multiple)
    augmented_weights = np.zeros((row_count, padded_column_count), np.float32)
    augmented_weights[:-1, :output_count] = weights
    augmented_weights[-1, :output_count] = offset
    panel_count = padded_column_count // HALF_LANE_COUNT
    panels = allocate_aligned_zeros((panel_count, row_count, HALF_LANE_COUNT), np.float32)
    panels[:] = augmented_weights.reshape(row_count, -1, HALF_LANE_COUNT).swapaxes(0, 1)
    return panels


def allocate_padded_output(row_count: int, column_count: int) -> np.ndarray:
    """Return an uninitialised output for `multiply_packed`, which writes beyond `row_count`."""
    return np.empty((row_count + ROW_BLOCK_SIZE + HALF_LANE_COUNT, column_count), np.float32)


@jit_kernel
def multiply_packed(pixels: np.ndarray, panels: np.ndarray, out: np.ndarray, start: int) -> None:
    """Write `pixels @ weights + offset` to `out`, from row `start` on.

    `pixels` is (pixels, features), and `panels` comes from `pack_weight_panels`. The last panel
    may overrun into the next row of `out`, so it is written first and the overrun is overwritten.
    """
    feature_count = panels.shape[1] - 1
    last_row = len(pixels) - 1
    for block_start in range(0, len(pixels), _ROWS_PER_CACHE_BLOCK):
        for panel in range(len(panels) - 1, -1, -1):
            block_stop = min(block_start + _ROWS_PER_CACHE_BLOCK, len(pixels))
            for row in range(block_start, block_stop, ROW_BLOCK_SIZE):
                # A register block, unrolled over ROW_BLOCK_SIZE rows; those past the end repeat
                # the last. Unsigned indices avoid numba's check for negative ones.
                row_0 = np.uint64(row)
                row_1 = np.uint64(min(row + 1, last_row))
                row_2 = np.uint64(min(row + 2, last_row))
                row_3 = np.uint64(min(row + 3, last_row))
                row_4 = np.uint64(min(row + 4, last_row))
                row_5 = np.uint64(min(row + 5, last_row))
                sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = broadcast_half_vector(np.float32(0))
                for feature in range(np.uint64(feature_count)):
                    weights = load_half_vector(panels, (panel, feature, 0))
                    sum_0 = sum_0 + weights * pixels[row_0, feature]
                    sum_1 = sum_1 + weights * pixels[row_1, feature]
                    sum_2 = sum_2 + weights * pixels[row_2, feature]
                    sum_3 = sum_3 + weights * pixels[row_3, feature]
                    sum_4 = sum_4 + weights * pixels[row_4, feature]
                    sum_5 = sum_5 + weights * pixels[row_5, feature]
                offset = load_half_vector(panels, (panel, feature_count, 0))
                out_row = start + row
                out_column = panel * HALF_LANE_COUNT
                store_vector(out, (out_row, out_column), sum_0 + offset)
                store_vector(out, (out_row + 1, out_column), sum_1 + offset)
                store_vector(out, (out_row + 2, out_column), sum_2 + offset)
                store_vector(out, (out_row + 3, out_column), sum_3 + offset)
                store_vector(out, (out_row + 4, out_column), sum_4 + offset)
                store_vector(out, (out_row + 5, out_column), sum_5 + offset)


def to_contiguous_float32(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` as writeable, C-ordered float32: the one array type that kernels compile."""
    return np.require(pixels, np.float32, ["C", "W"])


def apply_affine(
    pixels: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0
) -> np.ndarray:
    """Return `pixels @ weights + offset` as (pixels, outputs) float32, for the steps of a graph.

    In BLAS, a row's rounding depends on its index in the matrix. Here a pixel's result is the
    same in any tile, so threads and a cluster give identical maps.
    """
    if pixels.shape[1] != len(weights):
        raise ValueError(
            f"weights must have one row per feature of pixels ({pixels.shape[1]}), "
            f"got {len(weights)}."
        )
    out = allocate_padded_output(len(pixels), weights.shape[1])
    multiply_packed(to_contiguous_float32(pixels), pack_weight_panels(weights, offset), out, 0)
    return out[: len(pixels)]
