"""Colouring a classified tile, as RGBA bytes that the panel can paint without NumPy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps

from ..model.legend import Legend
from .feature_cache import PreviewTile
from .geometry import Point, SceneGeometry

_MAX_COLOUR_INDEX = 255
# The same colour ramp as in the style of a confidence layer.
_CONFIDENCE_COLOURS = colormaps["viridis"](np.arange(_MAX_COLOUR_INDEX + 1), bytes=True)


@dataclass(frozen=True, kw_only=True)
class RenderedTile:
    """A tile's classes and confidence as RGBA8888 images, transparent at NoData pixels."""

    tile: PreviewTile
    corners: list[Point]  # clockwise from the top left
    class_image: bytes
    confidence_image: bytes


def render_tile(
    tile: PreviewTile,
    geometry: SceneGeometry,
    legend: Legend,
    *,
    valid_mask: np.ndarray,
    class_indices: np.ndarray,
    confidence: np.ndarray,
) -> RenderedTile:
    """Return the images of `tile`.

    `class_indices` and `confidence` (from 0 to 1) have one entry for each true element of the
    (rows, columns) `valid_mask`.
    """
    class_colours = np.array([legend_class.rgba for legend_class in legend.classes], np.uint8)
    return RenderedTile(
        tile=tile,
        corners=geometry.compute_corners(tile.scene_window),
        class_image=_apply_palette(class_colours, class_indices, valid_mask),
        confidence_image=_apply_palette(
            _CONFIDENCE_COLOURS, _MAX_COLOUR_INDEX * confidence, valid_mask
        ),
    )


def _apply_palette(palette: np.ndarray, indices: np.ndarray, valid_mask: np.ndarray) -> bytes:
    image = np.zeros(valid_mask.shape, np.uint32)
    image[valid_mask] = palette.view(np.uint32).ravel()[indices.astype(np.intp)]
    return image.tobytes()
