"""The task that exposes a sensor product as a VRT or a GeoTIFF, for QGIS and other programs."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from ...engine.scene import Scene
from ...io.outputs.styles import create_composite_style
from ...io.outputs.thumbnail import compute_stretch_ranges, select_composite_bands
from ...io.products.discovery import find_product
from ...io.products.geotiff_export import write_product_geotiff
from ...io.products.product import BandSource, BandStack, Product
from ...io.products.registry import SENSORS
from ...io.products.scenes import remove_cloud_mask, translate_read_errors
from ...io.products.vrt import format_vrt
from ...io.rasters.files import open_dataset
from ...io.rasters.scene import create_product_scene
from ...io.rasters.temporary_copies import create_unpacker
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from ...runtime.feedback import Phase
from ..inputs import log_reader_messages
from ..job import Job, TaskResults
from .parameters import OpenProductParameters

_STRETCH_SAMPLE_SIDE_PIXELS = 150  # of the overview that the contrast stretch is computed from
_RGB_BAND_COUNT = 3
_NO_ALPHA_BAND = -1


def run_task(job: Job) -> TaskResults:
    """Write the product of `job` as the CUBE output, with a true-colour style.

    A VRT refers to the product's own files if GDAL can read them in place, and otherwise to a
    GeoTIFF copy beside it.
    """
    product = _open_input_product(job)
    outputs = job.outputs
    scene = create_product_scene(product, RasterSource(path=""))
    output_path = outputs.paths["cube"]
    log_reader_messages(scene, job.runtime)
    runtime = job.runtime.start_phase(Phase.READING)
    is_vrt = output_path.suffix.lower() == ".vrt"
    is_zipped = product.files[0].suffix.lower() == ".zip"

    if is_vrt and isinstance(product.pixel_source, BandStack) and not is_zipped:
        band_stack = product.pixel_source
        dataset_name = format_vrt(product, band_stack)  # GDAL opens the XML text itself
        runtime.logger.info(
            f"{output_path.name} reads the product's own files, so leave them where they are."
        )
    else:
        if is_vrt:
            geotiff_path = outputs.get_staged_sidecar_path("cube", ".tif")
        else:
            geotiff_path = outputs.get_staged_path("cube")
        write_product_geotiff(product, scene, geotiff_path, runtime)
        band_stack = _create_band_stack(f"{output_path}.tif", scene)
        dataset_name = str(geotiff_path)
        if is_vrt:
            runtime.logger.info(
                f"The pixels had to be copied; keep {output_path.name}.tif with {output_path.name}."
            )

    if is_vrt:
        outputs.write_text("cube", format_vrt(product, band_stack, output_path.parent))
    style = runtime.call(
        _create_true_colour_style, product, dataset_name, has_mask=bool(band_stack.cloud_sources)
    )
    outputs.write_style("cube", style)
    return {}


def _open_input_product(job: Job) -> Product:
    input_path = job.request.scene.path if job.request.scene else ""
    if not os.path.exists(input_path):
        raise BandfoldError(f"There is no file or folder '{input_path}'; check the path of INPUT.")
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS)
    unpacker = create_unpacker(job.outputs.output_directory, job.exit_stack, runtime)
    product = find_product(input_path, unpacker)
    if product is None:
        sensor_names = ", ".join(sensor.name for sensor in SENSORS)
        raise BandfoldError(
            f"{Path(input_path).name} is not a product of {sensor_names}; give a product's files "
            "under their original names. Other rasters can be used directly."
        )
    job.register_input_files(product.files)
    if job.get_parameters(OpenProductParameters).mask_clouds:
        return product
    return remove_cloud_mask(product)


def _create_band_stack(geotiff_path: str, scene: Scene) -> BandStack:
    """Return the bands of the copy of `scene` at `geotiff_path`."""
    band_sources = [
        BandSource(path=geotiff_path, band_number=band_number)
        for band_number in range(1, scene.band_count + 1)
    ]
    return BandStack(
        band_sources=band_sources, dtype=scene.layout.dtype, block_shape=scene.layout.block_shape
    )


def _create_true_colour_style(product: Product, dataset_name: str, *, has_mask: bool) -> str:
    """Return a QGIS style for `product`, stretched over the pixels of the GDAL `dataset_name`."""
    good_numbers = [number for number, band in enumerate(product.bands, start=1) if band.is_good]
    wavelengths = np.array([product.bands[number - 1].wavelength for number in good_numbers])
    rgb_indices = select_composite_bands(len(good_numbers), wavelengths, is_feature_raster=False)
    rgb_numbers = [good_numbers[index] for index in rgb_indices]
    with (
        translate_read_errors(product.files[0].name),
        open_dataset(RasterSource(path=dataset_name)) as dataset,
    ):
        overview_shape = [min(side, _STRETCH_SAMPLE_SIDE_PIXELS) for side in dataset.shape]
        stored_values = dataset.read(
            rgb_numbers, out_shape=(_RGB_BAND_COUNT, *overview_shape), masked=True
        )

    rgb_bands = [product.bands[number - 1] for number in rgb_numbers]
    scales = [band.scale for band in rgb_bands]
    offsets = [band.offset for band in rgb_bands]
    values = stored_values.transpose(1, 2, 0) * scales + offsets
    valid_values = np.ma.compress_rows(values.reshape(-1, _RGB_BAND_COUNT))
    # QGIS presents a raster's mask as one more band.
    alpha_band = len(product.bands) + 1 if has_mask else _NO_ALPHA_BAND
    return create_composite_style(compute_stretch_ranges(valid_values), rgb_numbers, alpha_band)
