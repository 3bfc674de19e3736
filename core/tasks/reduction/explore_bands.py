"""The Explore bands task: a report on a scene's bad bands and its intrinsic dimension."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...engine.executor import TileExecutor
from ...fitting.graph_builder import GraphBuilder
from ...io.outputs.thumbnail import Thumbnail
from ...methods.embedding.isomap import compute_residual_variance
from ...parameters.choices import Embedding
from ...reporting.tables import format_matrix_csv
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from ..inputs import create_fit_context, open_scene
from ..job import Job, TaskResults
from .band_features import get_band_axes
from .exploration import compute_band_diagnostics
from .parameters import ExploreBandsParameters

_ISOMAP_AXIS_COUNT = 20  # for the curve of residual variances


def run_task(job: Job) -> TaskResults:
    """Compute the band diagnostics, and write the requested MATRIX, TABLE and REPORT."""
    from .exploration_report import (  # matplotlib loads slowly
        create_exploration_page,
        format_band_csv,
    )

    parameters = job.get_parameters(ExploreBandsParameters)
    builder = GraphBuilder(create_fit_context(job, open_scene(job)))
    diagnostics = compute_band_diagnostics(builder, parameters)
    dimension = diagnostics.intrinsic_dimension
    bad_bands = diagnostics.bad_band_ranges
    bad_bands_text = f"Bad bands, for SKIP: {bad_bands}" if bad_bands else "No band is bad."
    job.runtime.logger.info(f"The scene has about {dimension} dimensions. {bad_bands_text}")
    if "matrix" in job.outputs:
        matrix_csv = format_matrix_csv(diagnostics.band_numbers, diagnostics.distance_matrix)
        job.outputs.write_text("matrix", matrix_csv)
    if "table" in job.outputs:
        job.outputs.write_text("table", format_band_csv(diagnostics.band_rows))
    if "report" in job.outputs:
        feature_thumbnails = _compute_thumbnail(
            builder.executor,
            diagnostics.thumbnail_node_name,
            job.runtime.start_phase(Phase.READING),
        )
        isomap_axes = get_band_axes(
            replace(builder.context, runtime=job.runtime.without_logging()),
            replace(parameters, embedding=Embedding.ISOMAP),
        )
        residuals = compute_residual_variance(isomap_axes, _ISOMAP_AXIS_COUNT)
        job.write_report(create_exploration_page, diagnostics, residuals, feature_thumbnails)
    return {"dimension": dimension, "bad_bands": bad_bands}


def _compute_thumbnail(executor: TileExecutor, node_name: str, runtime: Runtime) -> np.ndarray:
    """Return a (rows, columns, features) thumbnail of the node `node_name`."""
    thumbnail = Thumbnail(executor.scene.region, executor.graph.feature_counts[node_name])
    for tile in executor.compute_tiles([node_name], runtime):
        thumbnail.add(tile.window, tile.node_values[node_name])
    return thumbnail.image
