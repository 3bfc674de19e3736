"""The records that describe a sensor product, and the functions that all readers share."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...engine.grid import Grid
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from ..rasters.files import open_dataset
from .cubes import CubeStack


@dataclass(frozen=True, kw_only=True)
class ProductBand:
    """The metadata of one band. Physical value = stored value * `scale` + `offset`."""

    wavelength: float  # nanometres
    fwhm: float | None  # full width at half maximum, in nanometres
    is_good: bool = True
    scale: float = 1.0
    offset: float = 0.0

    @property
    def name(self) -> str:
        """The band description that a layer displays."""
        suffix = "" if self.is_good else " (bad)"
        return f"{self.wavelength:.2f} nm{suffix}"

    def to_tags(self) -> dict[str, str]:
        """Return the band's tags, with the keys that ENVI and EnMAP-Box use."""
        tags = {
            "wavelength": f"{self.wavelength:.7g}",
            "wavelength_units": "Nanometers",
            "bbl": str(int(self.is_good)),
        }
        if self.fwhm:
            tags["fwhm"] = f"{self.fwhm:.6g}"
        return tags


@dataclass(frozen=True, kw_only=True)
class BandSource:
    """One band of a raster that GDAL opens."""

    path: str
    band_number: int = 1


@dataclass(frozen=True, kw_only=True)
class BandStack:
    """Bands that GDAL can read in place, so that a VRT can reference them."""

    band_sources: Sequence[BandSource]
    dtype: np.dtype
    block_shape: tuple[int, int]
    cloud_sources: Sequence[BandSource] = ()  # a value of 1 marks cloud


@dataclass(frozen=True, kw_only=True)
class Product:
    """A product's map grid, band metadata and pixel storage."""

    title: str  # such as "EnMAP L2A reflectance"
    files: Sequence[Path]  # the main file is first
    grid: Grid
    bands: Sequence[ProductBand]
    nodata: float
    pixel_source: BandStack | CubeStack
    missing_cloud_file: str = ""  # the name of the cloud mask file, if it is missing


@dataclass(frozen=True, kw_only=True)
class SensorReader:
    """The functions that identify and read the products of one sensor."""

    name: str
    # A case-insensitive regular expression for the full name of any file of a product.
    file_name_pattern: str
    # Maps such a file to the product's main file, or to None if it is not from this sensor.
    find_main_file: Callable[[Path], Path | None]
    read: Callable[[Path], Product]  # takes the main file


def find_sibling_file(path: Path, pattern: str) -> Path | None:
    """Return the first file in the directory of `path` that matches `pattern`, ignoring case."""
    name_regex = re.compile(pattern, re.IGNORECASE)
    matches = (sibling for sibling in path.parent.iterdir() if name_regex.fullmatch(sibling.name))
    return min(matches, default=None)


def create_missing_file_error(path: Path, missing_name: str) -> BandfoldError:
    """Return the error for the product file `path`, which requires the file `missing_name`."""
    return BandfoldError(
        f"{path.name} is only a part of its product; put {missing_name} beside it."
    )


class UnsupportedLevelError(BandfoldError):
    """A product of a supported sensor, at a processing level that its reader does not support."""

    def __init__(self, path: Path, *, actual: str, expected: str) -> None:
        super().__init__(f"{path.name} is {actual}, which Bandfold does not open; give {expected}.")


def read_band_stack(path: Path | str) -> tuple[Grid, BandStack]:
    """Return the grid of the raster at `path`, and a stack of all its bands."""
    with open_dataset(RasterSource(path=str(path))) as dataset:
        grid = Grid(
            height=dataset.height, width=dataset.width, transform=dataset.transform, crs=dataset.crs
        )
        band_stack = BandStack(
            band_sources=[
                BandSource(path=str(path), band_number=number) for number in dataset.indexes
            ],
            dtype=np.dtype(dataset.dtypes[0]),
            block_shape=dataset.block_shapes[0],
        )
        return grid, band_stack
