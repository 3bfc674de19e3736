"""Point outputs for the user to label. A layer that contains labels is never overwritten."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from ...engine.grid import Grid
from ...parameters.inputs import LABEL_FIELD
from .staging import StagedOutputs
from .vector_checks import check_vector_writable
from .vectors import write_features


def check_points_writable(
    outputs: StagedOutputs, name: str, field_names: Collection[str], grid: Grid
) -> None:
    """Raise, before any long computation, the errors that `write_points` would raise.

    `field_names` are the fields of the output `name` that Bandfold fills in.
    """
    grid.check_not_raw_swath()
    check_vector_writable(outputs, name, grid.crs, point_fields=field_names)


def write_points(
    outputs: StagedOutputs,
    name: str,
    grid: Grid,
    positions: np.ndarray,
    fields: Mapping[str, np.ndarray],
    style: str,
) -> None:
    """Stage the output `name`: a point at the centre of each of the (n, 2) rows and columns.

    An empty label field precedes the (n,) arrays of `fields`. `style` is QML text.
    """
    # The user may have saved labels during the run.
    check_vector_writable(outputs, name, grid.crs, point_fields=fields)
    rows = zip(*(column.tolist() for column in fields.values()), strict=True)
    centres = grid.compute_pixel_centres(positions).tolist()
    features = [
        {
            "type": "Feature",
            "properties": {LABEL_FIELD: None, **dict(zip(fields, row, strict=True))},
            "geometry": {"type": "Point", "coordinates": centre},
        }
        for centre, row in zip(centres, rows, strict=True)
    ]
    write_features(outputs, name, {"type": "FeatureCollection", "features": features}, grid.crs)
    outputs.write_style(name, style)
