"""The JIT decorators, explicit SIMD vectors for numba kernels, and their memory layouts.

A vector holds `LANE_COUNT` numbers (its lanes) in registers, and a half vector `HALF_LANE_COUNT`.
LLVM lowers both to the processor's vector instructions, so the kernels do not depend on the
auto-vectoriser's heuristics. Nothing here checks bounds: callers pad their arrays to whole vectors.

The body of an `@intrinsic` runs at compile time. It receives the numba types of the arguments, and
returns a signature and a function that generates LLVM IR, or None to reject those types.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

LANE_COUNT = 32
HALF_LANE_COUNT = LANE_COUNT // 2  # for matrix products, which keep many accumulators in registers
LOG2_E = math.log2(math.e)
# 2 ** -60 is negligible relative to 1, and keeps products out of the slow subnormal range.
MIN_EXPONENT = -60.0

_CACHE_LINE_BYTES = 64
_FLOAT32_MANTISSA_BITS = 23
# 1.5 * 2 ** 23. Adding it to a float32 leaves the nearest integer in the low mantissa bits.
_ROUNDING_OFFSET = 12582912.0

# Emits the instructions of a binary operation: (IR builder, left, right) -> result.
_BinaryEmitter = Callable[[Any, Any, Any], Any]


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` as a numba kernel: compiled on first use, cached on disk, GIL released."""
    # The cache is keyed by file and name, and the plugin can be imported under several names.
    function.__qualname__ = f"{function.__module__}.{function.__qualname__}"
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # no writable cache directory: compile in every process
        return numba.njit(nogil=True, error_model="numpy")(function)


# The decorator for functions that numba inlines into the calling kernel.
jit_inline: Any = numba.njit(inline="always", error_model="numpy")


def round_up_to_multiple(count: int, multiple: int = LANE_COUNT) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def pad_with_zeros(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return a float32 copy of the matrix `values`, zero-padded below and right to `shape`."""
    padded = np.zeros(shape, np.float32)
    padded[: len(values), : values.shape[1]] = values
    return padded


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that are aligned to a cache line, so that no vector load is split across two."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def pack_lane_blocks(values: np.ndarray) -> np.ndarray:
    """Return the (rows, bands) `values` as (blocks, rows, LANE_COUNT), with one band per lane.

    The unused lanes of the last block repeat the last band.
    """
    row_count, band_count = values.shape
    block_count = round_up_to_multiple(band_count) // LANE_COUNT
    blocks = allocate_aligned_zeros((block_count, row_count, LANE_COUNT), values.dtype)
    for index, block in enumerate(blocks):
        block_bands = values[:, index * LANE_COUNT : (index + 1) * LANE_COUNT]
        used_lane_count = block_bands.shape[1]
        block[:, :used_lane_count] = block_bands
        block[:, used_lane_count:] = block_bands[:, -1:]
    return blocks


@jit_inline
def copy_rows_to_lanes(points: np.ndarray, first_row: int, block: np.ndarray) -> None:
    """Transpose up to LANE_COUNT rows of `points`, from `first_row` on, into `block`.

    `block` is (features, LANE_COUNT). Its unused lanes keep their previous values.
    """
    for lane in range(min(LANE_COUNT, len(points) - first_row)):
        for feature in range(points.shape[1]):
            block[feature, lane] = points[first_row + lane, feature]


@jit_inline
def copy_lanes_to_rows(block: np.ndarray, first_row: int, points: np.ndarray) -> None:
    """Transpose the (features, LANE_COUNT) `block` into `points`, from `first_row` on."""
    for lane in range(min(LANE_COUNT, len(points) - first_row)):
        for feature in range(points.shape[1]):
            points[first_row + lane, feature] = block[feature, lane]


class SimdVectorType(types.Type):
    """The numba type of a vector of `lane_count` numbers of one `dtype`."""

    def __init__(self, dtype: Any, lane_count: int = LANE_COUNT) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(name=f"{__name__}.SimdVector({dtype}, {lane_count})")


@register_model(SimdVectorType)
class _SimdVectorModel(models.PrimitiveModel):
    """The data model that represents a `SimdVectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: SimdVectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _emit_vector_pointer(
    context: Any, builder: Any, signature: Any, args: Any, vector_type: SimdVectorType
) -> Any:
    """Emit the address of `args[0][args[1]]`, in a C-ordered array, as a `vector_type` pointer."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    offset = context.get_constant(types.intp, 0)
    for axis, index_type in enumerate(index_types):
        index = context.cast(builder, builder.extract_value(args[1], axis), index_type, types.intp)
        axis_length = builder.extract_value(array.shape, axis)
        offset = builder.add(builder.mul(offset, axis_length), index)
    element_pointer = builder.gep(array.data, [offset])
    return builder.bitcast(element_pointer, context.get_value_type(vector_type).as_pointer())


def _define_load(lane_count: int) -> Any:
    @intrinsic
    def load(typing_context: Any, array_type: Any, index_type: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _emit_vector_pointer(context, builder, signature, args, signature.return_type)
            return builder.load(pointer, align=1)

        if array_type.layout != "C":
            return None
        vector_type = SimdVectorType(array_type.dtype, lane_count)
        return vector_type(array_type, index_type), generate_code

    return load


# (array, index tuple) -> the vector that starts at `array[index]` and runs along the last axis.
load_vector = _define_load(LANE_COUNT)
load_half_vector = _define_load(HALF_LANE_COUNT)


@intrinsic
def store_vector(typing_context: Any, array_type: Any, index_type: Any, vector_type: Any) -> Any:
    """Write a vector or a half vector along the last axis, starting at `array[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_vector_pointer(context, builder, signature, args, vector_type)
        builder.store(args[2], pointer, align=1)
        return context.get_dummy_value()

    if array_type.layout == "C" and array_type.dtype == vector_type.dtype:
        return types.none(array_type, index_type, vector_type), generate_code
    return None


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: SimdVectorType
) -> Any:
    """Emit a `vector_type` with the scalar `value` in every lane. A vector is returned as it is."""
    if isinstance(value_type, SimdVectorType):
        return value
    undefined_vector = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    vector = builder.insert_element(undefined_vector, scalar, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), vector_type.lane_count)(None)
    return builder.shuffle_vector(vector, undefined_vector, zero_indices)


def _define_broadcast(lane_count: int) -> Any:
    @intrinsic
    def broadcast(typing_context: Any, scalar_type: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _emit_broadcast(context, builder, args[0], scalar_type, signature.return_type)

        return SimdVectorType(scalar_type, lane_count)(scalar_type), generate_code

    return broadcast


# scalar -> the vector with that scalar in every lane.
broadcast_vector = _define_broadcast(LANE_COUNT)
broadcast_half_vector = _define_broadcast(HALF_LANE_COUNT)


@intrinsic
def broadcast_masked(typing_context: Any, bitmask_type: Any, scalar_type: Any) -> Any:
    """Return a vector with a scalar in the lanes whose bit is set in a uint32, and 0 elsewhere."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _emit_broadcast(context, builder, args[1], scalar_type, signature.return_type)
        lane_mask = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), LANE_COUNT))
        zero_vector = vector.type(None)
        return builder.select(lane_mask, vector, zero_vector)

    return SimdVectorType(scalar_type)(types.uint32, scalar_type), generate_code


@intrinsic
def to_float32(typing_context: Any, vector_type: Any) -> Any:
    """Convert a vector of unsigned integers to float32."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(args[0], context.get_value_type(signature.return_type))

    return SimdVectorType(types.float32)(vector_type), generate_code


def _emit_less(builder: Any, left: Any, right: Any) -> Any:
    """Emit the lane mask of `left < right`. Integers compare as unsigned, and NaN as false."""
    if isinstance(left.type.element, ir.IntType):
        return builder.icmp_unsigned("<", left, right)
    return builder.fcmp_ordered("<", left, right)


def _emit_bitmask(builder: Any, lane_mask: Any) -> Any:
    return builder.bitcast(lane_mask, ir.IntType(LANE_COUNT))


def _emit_any(builder: Any, lane_mask: Any) -> Any:
    return builder.icmp_unsigned("!=", _emit_bitmask(builder, lane_mask), ir.IntType(LANE_COUNT)(0))


def _emit_sum(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_emit_less(builder, left, right), left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_emit_less(builder, right, left), left, right)


def _emit_any_less(builder: Any, left: Any, right: Any) -> Any:
    return _emit_any(builder, _emit_less(builder, left, right))


def _emit_any_unequal(builder: Any, left: Any, right: Any) -> Any:
    return _emit_any(builder, builder.icmp_unsigned("!=", left, right))


def _emit_greater_bitmask(builder: Any, left: Any, right: Any) -> Any:
    return _emit_bitmask(builder, _emit_less(builder, right, left))


def _emit_add_to_exponent(builder: Any, vector: Any, offset_exponent: Any) -> Any:
    """Emit `vector * 2 ** n`, where `offset_exponent` is the float32 `n + _ROUNDING_OFFSET`."""
    integer_type = ir.VectorType(ir.IntType(32), LANE_COUNT)
    shifts = integer_type([_FLOAT32_MANTISSA_BITS] * LANE_COUNT)
    exponent_bits = builder.shl(builder.bitcast(offset_exponent, integer_type), shifts)
    scaled_bits = builder.add(builder.bitcast(vector, integer_type), exponent_bits)
    return builder.bitcast(scaled_bits, vector.type)


def _define_binary_operation(emit: _BinaryEmitter, return_type: Any = None) -> Any:
    """Return an intrinsic of a vector and either a vector or a scalar, which is broadcast.

    `return_type` defaults to the type of the left operand.
    """

    @intrinsic
    def apply_operation(typing_context: Any, left_type: Any, right_type: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            right_vector = _emit_broadcast(context, builder, args[1], right_type, left_type)
            return emit(builder, args[0], right_vector)

        return (return_type or left_type)(left_type, right_type), generate_code

    return apply_operation


def _define_reduction(emit: _BinaryEmitter) -> Any:
    """Return an intrinsic that reduces a vector to a scalar by repeatedly combining its halves."""

    @intrinsic
    def reduce_vector(typing_context: Any, vector_type: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = args[0]
            index_type = ir.IntType(32)
            while vector.type.count > 1:
                half_count = vector.type.count // 2
                indices_type = ir.VectorType(index_type, half_count)
                lower_indices = indices_type(list(range(half_count)))
                upper_indices = indices_type(list(range(half_count, 2 * half_count)))
                lower_half = builder.shuffle_vector(vector, vector, lower_indices)
                upper_half = builder.shuffle_vector(vector, vector, upper_indices)
                vector = emit(builder, lower_half, upper_half)
            return builder.extract_element(vector, index_type(0))

        return vector_type.dtype(vector_type), generate_code

    return reduce_vector


reduce_sum = _define_reduction(_emit_sum)
reduce_min = _define_reduction(_emit_minimum)
maximum = _define_binary_operation(_emit_maximum)
minimum = _define_binary_operation(_emit_minimum)
is_any_less = _define_binary_operation(_emit_any_less, return_type=types.boolean)
is_any_unequal = _define_binary_operation(_emit_any_unequal, return_type=types.boolean)
# Bit i of the result is set if left[i] > right[i].
compute_greater_bitmask = _define_binary_operation(_emit_greater_bitmask, return_type=types.uint32)
_add_to_exponent = _define_binary_operation(_emit_add_to_exponent)


def _overload_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    """Implement `python_operator` as the LLVM `instruction`, where the left operand is a vector."""

    def emit_instruction(builder: Any, left: Any, right: Any) -> Any:
        # "contract" lets LLVM fuse a multiplication and an addition.
        return getattr(builder, instruction)(left, right, flags=["contract"])

    apply_operation = _define_binary_operation(emit_instruction)

    # No annotations: numba requires the signature to equal that of the returned lambda.
    @overload(python_operator)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if not isinstance(left, SimdVectorType):
            return None
        return lambda left, right: apply_operation(left, right)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@numba.njit
def exp2(exponent: Any) -> Any:
    """Return 2 ** `exponent` for a float32 vector, to seven significant digits.

    `exponent` must be at most 127, and is clamped to MIN_EXPONENT from below.
    """
    exponent = maximum(exponent, MIN_EXPONENT)
    offset_integer = exponent + _ROUNDING_OFFSET
    fraction = exponent - (offset_integer - _ROUNDING_OFFSET)
    # A polynomial of degree 5 for 2 ** fraction on [-0.5, 0.5], by Horner's method.
    polynomial = (fraction * 1.3266970e-3 + 9.6754597e-3) * fraction + 5.5507426e-2
    polynomial = (polynomial * fraction + 0.24022122) * fraction + 0.69314695
    polynomial = polynomial * fraction + 1.0000001
    return _add_to_exponent(polynomial, offset_integer)


@intrinsic
def sqrt(typing_context: Any, vector_type: Any) -> Any:
    """Return the square root of each lane of a float32 vector."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{LANE_COUNT}f32"
        function = builder.module.globals.get(name)
        if function is None:
            function_type = ir.FunctionType(args[0].type, [args[0].type])
            function = ir.Function(builder.module, function_type, name)
        return builder.call(function, args)

    return vector_type(vector_type), generate_code
