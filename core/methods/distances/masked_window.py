"""The input of every band distance: windows of a scene, with their validity masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

UINT16_MAX = 65535  # 17 * 3855, so the Hausdorff thresholds l / 17 are integers in 16 bits
_QUANTISATION_OFFSET = 0.01  # absorbs float32's rounding error before truncation


@dataclass(frozen=True, kw_only=True)
class MaskedWindow:
    """A window of a scene, as the values of its valid pixels and their mask."""

    values: np.ndarray  # (valid pixels, bands), scaled, in row-major order
    valid_mask: np.ndarray  # (rows, columns); invalid pixels count as outside the image

    def to_image(self, fill: float = 0) -> np.ndarray:
        """Return the (rows, columns, bands) image, with `fill` at invalid pixels."""
        image = np.full((*self.valid_mask.shape, self.values.shape[1]), fill, self.values.dtype)
        image[self.valid_mask] = self.values
        return image


def concatenate_clipped_pixels(windows: Sequence[MaskedWindow]) -> np.ndarray:
    """Return the (pixels, bands) values of all `windows`, clipped to [0, 1] as in all distances."""
    values = np.concatenate([window.values for window in windows])
    return np.clip(values, 0, 1, out=values)


def quantise_to_uint16(values: np.ndarray) -> np.ndarray:
    """Return `values` clipped to [0, 1] and scaled to uint16. Truncation keeps thresholds exact."""
    scaled = np.clip(values, 0, 1)
    scaled *= UINT16_MAX
    scaled += _QUANTISATION_OFFSET
    return scaled.astype(np.uint16)
