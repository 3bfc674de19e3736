"""Fully constrained least squares: abundances that are non-negative and sum to 1.

An active-set method on the endmembers' Gram matrix. The cost of an iteration is independent of the
band count, and the Cholesky factor L of the active endmembers grows by one row.

The functions share these arrays, of which the last four are ordered by slot in the active set:

- `gram`: the (endmembers, endmembers) Gram matrix.
- `products`: the dot products of one pixel with each endmember.
- `active`: the indices of the active endmembers, in the first `active_count` slots.
- `abundances`: the current feasible solution.
- `cholesky`: L, with the reciprocals of its diagonal.
- `forward`: the forward substitutions L⁻¹ `products[active]` (row 0) and L⁻¹ 1 (row 1).
"""

from __future__ import annotations

import numpy as np

from .simd import jit_inline, jit_kernel

_GRADIENT_TOLERANCE = 1e-11  # relative to the Gram matrix's mean diagonal, which is 1
_MIN_SQUARED_PIVOT = 1e-14
_MAX_ITERATIONS_PER_ENDMEMBER = 10  # only rounding errors could make the method cycle


@jit_inline
def _extend_cholesky(
    gram: np.ndarray,
    products: np.ndarray,
    active: np.ndarray,
    slot: int,
    cholesky: np.ndarray,
    forward: np.ndarray,
) -> bool:
    """Compute row `slot` of `cholesky` and column `slot` of `forward`.

    Return False if the endmember `active[slot]` is linearly dependent on those before it.
    """
    endmember = active[slot]
    squared_pivot = gram[endmember, endmember]
    product_residual = products[endmember]
    ones_residual = 1.0
    for column in range(slot):
        entry = gram[endmember, active[column]]
        for inner in range(column):
            entry -= cholesky[slot, inner] * cholesky[column, inner]
        entry *= cholesky[column, column]
        cholesky[slot, column] = entry
        squared_pivot -= entry * entry
        product_residual -= entry * forward[0, column]
        ones_residual -= entry * forward[1, column]
    if not squared_pivot > _MIN_SQUARED_PIVOT:  # also true for NaN
        return False
    inverse_pivot = 1 / np.sqrt(squared_pivot)
    cholesky[slot, slot] = inverse_pivot
    forward[0, slot] = product_residual * inverse_pivot
    forward[1, slot] = ones_residual * inverse_pivot
    return True


@jit_inline
def _solve_sum_to_one(
    cholesky: np.ndarray, forward: np.ndarray, active_count: int, out: np.ndarray
) -> None:
    """Write the active set's least-squares abundances to `out`: of any sign, and with sum 1."""
    unconstrained_sum = 0.0
    ones_squared_norm = 0.0
    for row in range(active_count):
        unconstrained_sum += forward[0, row] * forward[1, row]
        ones_squared_norm += forward[1, row] * forward[1, row]
    lagrange_multiplier = (1 - unconstrained_sum) / ones_squared_norm
    for row in range(active_count - 1, -1, -1):  # back substitution
        value = forward[0, row] + lagrange_multiplier * forward[1, row]
        for later_row in range(row + 1, active_count):
            value -= cholesky[later_row, row] * out[later_row]
        out[row] = value * cholesky[row, row]


@jit_inline
def _find_nearest_endmember(gram: np.ndarray, products: np.ndarray) -> int:
    nearest_endmember = 0
    min_cost = gram[0, 0] - 2 * products[0]  # the squared distance, up to a constant
    for endmember in range(1, len(gram)):
        if gram[endmember, endmember] - 2 * products[endmember] < min_cost:
            nearest_endmember = endmember
            min_cost = gram[endmember, endmember] - 2 * products[endmember]
    return nearest_endmember


@jit_inline
def _find_entering_endmember(
    gram: np.ndarray,
    products: np.ndarray,
    active: np.ndarray,
    active_count: int,
    abundances: np.ndarray,
    gradient: np.ndarray,
) -> int:
    """Return the endmember of steepest descent, or -1 at the optimum. Overwrite `gradient`."""
    for endmember in range(len(gradient)):
        gradient[endmember] = -products[endmember]
    for slot in range(active_count):
        row = active[slot]
        abundance = abundances[slot]
        for endmember in range(len(gradient)):
            gradient[endmember] += abundance * gram[row, endmember]
    entering_endmember = -1
    # All active endmembers have the same gradient.
    min_gradient = gradient[active[0]] - _GRADIENT_TOLERANCE
    for endmember in range(len(gradient)):
        if gradient[endmember] < min_gradient:
            entering_endmember = endmember
            min_gradient = gradient[endmember]
    return entering_endmember


@jit_inline
def _step_towards_target(abundances: np.ndarray, target: np.ndarray, active_count: int) -> int:
    """Move `abundances` towards `target` until one is 0; return its slot, or -1 for a full step."""
    blocking_slot = -1
    step_length = 1.0
    for slot in range(active_count):
        if target[slot] < 0 and abundances[slot] < step_length * (abundances[slot] - target[slot]):
            blocking_slot = slot
            step_length = abundances[slot] / (abundances[slot] - target[slot])
    for slot in range(active_count):
        change = step_length * (target[slot] - abundances[slot])
        abundances[slot] = max(abundances[slot] + change, 0.0)
    return blocking_slot


@jit_kernel
def _unmix_pixels(
    gram: np.ndarray, pixel_products: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    endmember_count = len(gram)
    active = np.zeros(endmember_count + 1, np.uint32)
    cholesky = np.zeros((endmember_count + 1, endmember_count + 1))
    forward = np.zeros((2, endmember_count + 1))
    gradient = np.zeros(endmember_count)
    abundances = np.zeros(endmember_count + 1)
    target = np.zeros(endmember_count + 1)
    for pixel in range(len(pixel_products)):
        products = pixel_products[pixel]
        active[0] = _find_nearest_endmember(gram, products)
        _extend_cholesky(gram, products, active, 0, cholesky, forward)
        active_count = 1
        abundances[0] = 1.0
        for _ in range(_MAX_ITERATIONS_PER_ENDMEMBER * endmember_count):
            entering_endmember = _find_entering_endmember(
                gram, products, active, active_count, abundances, gradient
            )
            if entering_endmember < 0 or active_count == endmember_count:
                break
            active[active_count] = entering_endmember
            abundances[active_count] = 0.0
            if not _extend_cholesky(gram, products, active, active_count, cholesky, forward):
                break
            active_count += 1
            while active_count > 0:
                _solve_sum_to_one(cholesky, forward, active_count, target)
                blocking_slot = _step_towards_target(abundances, target, active_count)
                if blocking_slot < 0:
                    break
                # Remove the blocking endmember, and refactorise the rows after it.
                active_count -= 1
                for slot in range(blocking_slot, active_count):
                    active[slot] = active[slot + 1]
                    abundances[slot] = abundances[slot + 1]
                    _extend_cholesky(gram, products, active, slot, cholesky, forward)
        for slot in range(active_count):
            out[pixel, labels[active[slot]]] += abundances[slot]


def solve_simplex_least_squares(
    gram: np.ndarray, products: np.ndarray, labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return the abundances a that minimise |a E - x|, summed by class, for each pixel x.

    E is the (endmembers, bands) matrix, and `labels` the class index of each endmember. `gram` is
    E Eᵀ, with a mean diagonal of about 1, and `products` is x Eᵀ, (pixels, endmembers); both are
    float64. The result is (pixels, `class_count`) float32.
    """
    out = np.zeros((len(products), class_count), np.float32)
    # Since abundances sum to 1, adding a constant to `gram` leaves the minimiser unchanged. It
    # makes the matrix positive definite.
    _unmix_pixels(gram + 1, np.ascontiguousarray(products), labels, out)
    return out
