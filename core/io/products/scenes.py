"""Creating a `Scene` from a product, with the product's name, log messages and read errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from ...engine.scaling import NoDataRanges
from ...engine.scene import Scene, StorageLayout, WindowReader
from ...model.bands import Provenance
from ...runtime.errors import BandfoldError
from .cubes import CubeStack
from .product import Product

_MAX_CHUNK_BYTES = 50_000_000
ReaderFactory = Callable[[np.ndarray], AbstractContextManager[WindowReader]]


def has_oversized_chunks(product: Product) -> bool:
    """Return whether the window of one chunk, over all bands, is too large for a tile."""
    pixel_source = product.pixel_source
    if not isinstance(pixel_source, CubeStack):
        return False
    chunk_height, chunk_width, _ = pixel_source.chunk_shape
    window_bytes = chunk_height * chunk_width * len(product.bands) * pixel_source.dtype.itemsize
    return window_bytes > _MAX_CHUNK_BYTES


def _has_cloud_mask(product: Product) -> bool:
    if isinstance(product.pixel_source, CubeStack):
        return product.pixel_source.cloud_cube is not None
    return bool(product.pixel_source.cloud_sources)


def remove_cloud_mask(product: Product) -> Product:
    """Return a copy of `product` in which cloudy pixels are valid."""
    pixel_source = product.pixel_source
    if isinstance(pixel_source, CubeStack):
        pixel_source = replace(pixel_source, cloud_cube=None)
    else:
        pixel_source = replace(pixel_source, cloud_sources=())
    return replace(product, pixel_source=pixel_source, missing_cloud_file="")


def _open_cube_stack(
    cube_stack: CubeStack, band_indices: np.ndarray
) -> AbstractContextManager[WindowReader]:
    return nullcontext(partial(cube_stack.read, band_indices))


def create_cube_scene(product: Product, cube_stack: CubeStack) -> Scene:
    """Return an unnamed scene of `product` that reads `cube_stack` through the HDF5 library."""
    bands = product.bands
    nodata_values = np.full((1, len(bands)), float(product.nodata))
    # Parsed from the tags, so that they equal the wavelengths of a GeoTIFF copy.
    wavelengths = np.array([float(band.to_tags()["wavelength"]) for band in bands])
    return Scene(
        name="",
        grid=product.grid,
        layout=StorageLayout(
            dtype=cube_stack.dtype,
            block_shape=cube_stack.chunk_shape[:2],
            is_raw=False,
            is_pixel_interleaved=False,
        ),
        open_bands=partial(_open_cube_stack, cube_stack),
        spectral_band_mask=np.ones(len(bands), bool),
        bad_band_mask=np.array([not band.is_good for band in bands]),
        wavelengths=wavelengths,
        scales=np.array([band.scale for band in bands], float),
        offsets=np.array([band.offset for band in bands], float),
        nodata_ranges=NoDataRanges(lows=nodata_values, highs=nodata_values),
        provenance=Provenance(),
    )


@contextmanager
def translate_read_errors(product_name: str) -> Iterator[None]:
    """Re-raise read errors with `product_name`, because a product's in-memory VRT has no name."""
    try:
        yield
    except (BandfoldError, LookupError, ValueError) as error:
        cause = error.__cause__ or error
        raise BandfoldError(
            f"The product {product_name} is truncated or damaged; copy or download it again "
            f"({cause.__cause__ or cause})."
        ) from error


@contextmanager
def _open_with_error_translation(
    product_name: str, open_bands: ReaderFactory, band_indices: np.ndarray
) -> Iterator[WindowReader]:
    with translate_read_errors(product_name), open_bands(band_indices) as read_window:
        yield read_window


def attach_product_metadata(scene: Scene, product: Product) -> Scene:
    """Return `scene` with the name and the log messages of `product`."""
    name = product.files[0].name
    warnings: tuple[str, ...] = ()
    if product.missing_cloud_file:
        warnings = (
            f"Clouds are not masked; for that, put {product.missing_cloud_file} beside the "
            "product.",
        )
    return replace(
        scene,
        name=name,
        open_bands=partial(_open_with_error_translation, name, scene.open_bands),
        info_messages=(_format_summary(product),),
        warnings=warnings,
    )


def _format_summary(product: Product) -> str:
    wavelengths = [band.wavelength for band in product.bands]
    bad_band_count = sum(not band.is_good for band in product.bands)
    summary = (
        f"{product.files[0].name} is {product.title}: {len(product.bands)} bands from "
        f"{min(wavelengths):.0f} to {max(wavelengths):.0f} nm"
    )
    if bad_band_count:
        summary += f", {bad_band_count} of them flagged as bad"
    summary += "."
    if _has_cloud_mask(product):
        summary += " Its clouds are masked."
    return summary
