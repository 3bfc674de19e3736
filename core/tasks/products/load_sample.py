"""The task that copies the bundled sample scene and its training polygons."""

from __future__ import annotations

import json
import shutil

import rasterio

from ...engine.io_errors import translate_write_errors
from ...io.outputs.styles import create_composite_style, create_polygon_style
from ...io.outputs.thumbnail import compute_stretch_ranges
from ...io.outputs.vector_checks import check_vector_writable
from ...io.outputs.vectors import write_features
from ...io.sample_scene import ATTRIBUTION, CLASS_NAMES, FALSE_COLOUR_BANDS, open_sample_directory
from ...model.legend import encode_class_values
from ..job import Job, TaskResults

_CLASS_FIELD = "class"
_OUTLINE_COLOUR = "#ffffff"


def run_task(job: Job) -> TaskResults:
    """Write the sample scene and its training polygons, where requested, with their QGIS styles."""
    outputs = job.outputs
    with open_sample_directory() as sample_directory:
        scene_path = sample_directory / "scene.tif"
        if "scene" in outputs:
            staged_path = outputs.get_staged_path("scene")
            with translate_write_errors(staged_path):
                shutil.copyfile(scene_path, staged_path)
        with rasterio.open(scene_path) as dataset:
            composite = dataset.read(FALSE_COLOUR_BANDS).transpose(1, 2, 0)
            stretch_ranges = compute_stretch_ranges(composite)
            if "training" in outputs:
                polygons = json.loads((sample_directory / "training.geojson").read_text("utf-8"))
                check_vector_writable(outputs, "training", dataset.crs)
                write_features(outputs, "training", polygons, dataset.crs)

    if "scene" in outputs:
        outputs.write_style("scene", create_composite_style(stretch_ranges, FALSE_COLOUR_BANDS))
    if "training" in outputs:
        legend, _ = encode_class_values(CLASS_NAMES)
        style = create_polygon_style(_CLASS_FIELD, legend.classes, _OUTLINE_COLOUR)
        outputs.write_style("training", style)
    job.runtime.logger.info(ATTRIBUTION)
    job.runtime.logger.info(
        f"Next, run Reduce and classify on these two layers; the class field is '{_CLASS_FIELD}'."
    )
    return {}
