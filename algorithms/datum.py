"""Point transforms that follow the datum transformations configured in the QGIS project."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsCoordinateTransform, QgsCsException

from ..core.parameters.inputs import PointTransform, PointTransformFactory


def create_transform_factory(context: Any) -> PointTransformFactory | None:
    """Return a factory of the project's transforms, or None if it configures no operation.

    Call this on the main thread, which owns the project.
    """
    transform_context = context.transformContext()
    if not transform_context.coordinateOperations():
        return None
    project_crs = context.project().crs() if context.project() else QgsCoordinateReferenceSystem()

    def create_transform(source: str, target: str) -> PointTransform | None:
        source_crs = QgsCoordinateReferenceSystem(source)
        target_crs = QgsCoordinateReferenceSystem(target)
        if source_crs == target_crs or not (source_crs.isValid() and target_crs.isValid()):
            return None
        # An operation for the pair itself takes precedence over one through the project's CRS.
        for crs_sequence in ([source_crs, target_crs], [source_crs, project_crs, target_crs]):
            crs_pairs = [(start, end) for start, end in pairwise(crs_sequence) if start != end]
            if any(transform_context.hasTransform(start, end) for start, end in crs_pairs):
                transforms = [
                    QgsCoordinateTransform(start, end, transform_context)
                    for start, end in crs_pairs
                ]
                return _compose_transforms(transforms)
        return None

    return create_transform


def _compose_transforms(transforms: list[Any]) -> PointTransform:
    """Return a function that applies `transforms` in order, and gives infinity if one fails."""

    def transform_point(x: float, y: float) -> tuple[float, float]:
        try:
            for transform in transforms:
                point = transform.transform(x, y)
                x = point.x()
                y = point.y()
        except QgsCsException:
            return math.inf, math.inf
        return x, y

    return transform_point
