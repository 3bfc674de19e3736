"""`Step`, the base class of fitted transforms of pixel features, and the affine transform."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, get_type_hints

import numpy as np

from ..kernels.algebra import apply_affine


def declare_array(shape: str, dtype: str = "float32") -> tuple[list[str], np.dtype]:
    """Return the `Annotated` metadata of a step's array field.

    `shape` has the axis names, separated by spaces. Within a step, axes with the same name must
    have the same size.
    """
    return shape.split(), np.dtype(dtype)


@cache
def _get_field_types(step_type: type) -> dict[str, Any]:
    return get_type_hints(step_type, include_extras=True)


def _convert_scalar_field(label: str, value: Any, field_type: type[int] | type[float]) -> float:
    number = field_type(value)
    if not math.isfinite(number) or number < 0:
        raise ValueError(f"{label} must be finite and at least 0, got {number}.")
    return number


def _convert_array_field(
    label: str, value: Any, field_type: Any, axis_sizes: dict[str, int]
) -> np.ndarray:
    """Return `value` as the array that `field_type` declares, and add its axes to `axis_sizes`."""
    array = np.asarray(value)
    axis_names, dtype = field_type.__metadata__[0]
    if array.dtype.kind not in "iu" + dtype.kind:
        raise ValueError(f"{label} must be convertible to {dtype}, got dtype {array.dtype}.")
    if array.ndim != len(axis_names):
        raise ValueError(f"{label} must have the axes {axis_names}, got shape {array.shape}.")
    array = np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
    if not np.isfinite(array).all():
        raise ValueError(f"{label} must be finite, got NaN or infinity.")
    for axis_name, size in zip(axis_names, array.shape, strict=True):
        if size == 0:
            raise ValueError(f"Axis {axis_name!r} of {label} must have a size above 0, got 0.")
        expected_size = axis_sizes.setdefault(axis_name, size)
        if size != expected_size:
            raise ValueError(
                f"Axis {axis_name!r} of {label} must have size {expected_size}, got {size}."
            )
    return array


@dataclass(frozen=True, eq=False)
class Step:
    """A fitted transform, whose fields are non-negative numbers and arrays (see `declare_array`).

    The fields are validated on construction, because compiled kernels check no bounds and a model
    file is untrusted input.
    """

    def __post_init__(self) -> None:
        axis_sizes: dict[str, int] = {}
        step_type: type = type(self)
        for field_name, field_type in _get_field_types(step_type).items():
            label = f"{step_type.__name__}.{field_name}"
            value = getattr(self, field_name)
            if field_type in (int, float):
                value = _convert_scalar_field(label, value, field_type)
            else:
                value = _convert_array_field(label, value, field_type, axis_sizes)
            object.__setattr__(self, field_name, value)
        object.__setattr__(self, "_axis_sizes", axis_sizes)
        self.check_fields()

    def get_axis_size(self, name: str) -> int:
        """Return the size of the array axes that are declared as `name`."""
        return vars(self)["_axis_sizes"][name]

    def check_fields(self) -> None:
        """Raise `ValueError` for invalid field values that the declared shapes do not exclude."""

    @property
    def input_count(self) -> int:
        """The number of input features per pixel."""
        return self.get_axis_size("inputs")

    @property
    def output_count(self) -> int:
        """The number of output features per pixel."""
        return self.get_axis_size("outputs")

    @property
    def halo(self) -> int:
        """The radius, in pixels, of the neighbourhood that an output pixel depends on.

        A step implements `__call__` if it is 0, and `transform_strips` otherwise.
        """
        return 0

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (n, outputs) float32 transform of the (n, inputs) `pixels`."""
        raise NotImplementedError

    def transform_inputs(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return the transform of the (n, features) `inputs`, concatenated along the features."""
        return self(inputs[0] if len(inputs) == 1 else np.hstack(inputs))

    def transform_strips(
        self,
        image: np.ndarray,
        valid_mask: np.ndarray,
        output_slices: tuple[slice, slice],
        strip_height: int,
    ) -> Iterator[np.ndarray]:
        """Yield the transform of `image[output_slices]`, in strips of `strip_height` rows.

        `image` is (height, width, inputs) and includes the halo, `valid_mask` is (height, width),
        and each strip is (rows, columns, outputs).
        """
        raise NotImplementedError

    def transform_window(
        self, image: np.ndarray, valid_mask: np.ndarray, output_slices: tuple[slice, slice]
    ) -> np.ndarray:
        """Return the result of `transform_strips` as a single strip."""
        return next(self.transform_strips(image, valid_mask, output_slices, len(valid_mask)))


@dataclass(frozen=True, eq=False)
class Affine(Step):
    """The affine transform `pixels @ weights + offset`."""

    weights: Annotated[np.ndarray, declare_array("inputs outputs")]
    offset: Annotated[np.ndarray, declare_array("outputs")]

    @classmethod
    def from_weights(cls, weights: np.ndarray) -> Affine:
        """Return the linear transform with the (inputs, outputs) `weights`."""
        return cls(weights=weights, offset=np.zeros(weights.shape[1]))

    @classmethod
    def select_columns(cls, input_count: int, columns: Any) -> Affine:
        """Return the transform that selects `columns` (indices, slice or mask) of its input."""
        return cls.from_weights(np.eye(input_count)[:, columns])

    @classmethod
    def concatenate(cls, *transforms: Affine) -> Affine:
        """Return the transform that concatenates the outputs of `transforms` of the same input."""
        return cls(
            weights=np.hstack([transform.weights for transform in transforms]),
            offset=np.concatenate([transform.offset for transform in transforms]),
        )

    @cached_property
    def _selected_slice(self) -> slice | None:
        """The slice of input columns that is equivalent to the transform, if there is one."""
        start = int(self.weights[:, 0].argmax())
        selection = np.eye(self.input_count, self.output_count, k=-start)
        is_selection = np.array_equal(self.weights, selection) and not self.offset.any()
        is_within_input = selection[:, -1].any()
        if is_selection and is_within_input:
            return slice(start, start + self.output_count)
        return None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self._selected_slice and pixels.dtype == np.float32:
            return pixels[:, self._selected_slice]
        return apply_affine(pixels, self.weights, self.offset)

    def compose(self, other: Affine) -> Affine:
        """Return the transform that applies this one and then `other`."""
        other_weights = other.weights.astype(float)
        return Affine(
            weights=self.weights @ other_weights,
            offset=self.offset @ other_weights + other.offset,
        )

    def scale_outputs(self, factor: float) -> Affine:
        """Return the transform with its outputs multiplied by `factor`."""
        return Affine(weights=self.weights * factor, offset=self.offset * factor)

    def truncate_outputs(self, count: int) -> Affine:
        """Return the transform with only its first `count` outputs."""
        return Affine(weights=self.weights[:, :count], offset=self.offset[:count])
