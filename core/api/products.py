"""The API functions that open a sensor product and write the sample scene."""

from __future__ import annotations

from typing import Any

from ..parameters.inputs import Request
from ..parameters.layer_uri import split_output_uris
from ..runtime.feedback import Feedback
from ..tasks.job import run_job
from ..tasks.products.load_sample import run_task as run_load_sample
from ..tasks.products.open_product import run_task as run_open_product
from ..tasks.products.parameters import LOAD_SAMPLE, OPEN_PRODUCT
from .arguments import run_with_arguments
from .signatures import FilePath, append_parameter_help


@append_parameter_help(OPEN_PRODUCT)
def open_product(
    scene: FilePath,
    *,
    cube: FilePath,
    mask_clouds: bool = True,
    threads: int = 0,
    feedback: Feedback | None = None,
) -> dict[str, Any]:
    """Convert the sensor product `scene` to the georeferenced raster `cube`.

    `scene` is the product's main file, a sidecar file, its directory or its ZIP archive. Returns
    the path `cube` by name. The other functions also accept a product directly, and mask its
    clouds.
    """
    return run_with_arguments(OPEN_PRODUCT, run_open_product, locals())


def load_sample(
    scene: FilePath, *, training: FilePath, feedback: Feedback | None = None
) -> dict[str, Any]:
    """Write the Indian Pines sample scene to `scene`, and its training polygons to `training`."""
    outputs, layer_names = split_output_uris({"scene": scene, "training": training})
    request = Request(scene=None, outputs=outputs, output_layer_names=layer_names)
    return run_job(LOAD_SAMPLE, run_load_sample, request, feedback)
