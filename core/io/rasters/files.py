"""Opening rasters with GDAL, and rejecting datasets that are not local images."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, MemoryFile

from ...engine.io_errors import GDAL_ERRORS
from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from ..safe_xml import Element, parse_xml
from .envi import check_data_length, check_header_keys, compute_data_byte_count, is_gzipped

CONTAINER_DRIVERS = ("netCDF", "HDF5", "HDF5Image", "HDF4", "HDF4Image")
CONTAINER_LOCK = threading.RLock()  # the HDF and netCDF libraries are not thread-safe
_WEB_DRIVERS = ("WMS", "WMTS", "WCS", "OGCAPI", "HTTP")
_WEB_PATH = re.compile(r"(https?|ftp|s3|gs|az)://|/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs)", re.I)
_URL_QUERY_OR_CREDENTIALS = re.compile(r"\?.*|(?<=//)[^/]*@")
_ENVI_DATA_SUFFIXES = ("", ".bsq", ".bil", ".bip", ".img", ".dat", ".raw", ".bin")
_GZIP_SIGNATURE = b"\x1f\x8b"


warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
# Older releases of affine support only the `*` operator, which the newest release deprecates.
warnings.filterwarnings("ignore", "Use `@` matmul", PendingDeprecationWarning)


def create_web_layer_error(name: str) -> BandfoldError:
    """Return the error for the raster `name`, which is not a local file."""
    return BandfoldError(
        f"{name} is a web layer or has no file behind it; export the area that you need to a "
        "GeoTIFF and use that."
    )


def resolve_data_path(path: str) -> str:
    """Return the data file's path if `path` is an ENVI header, else `path`. Reject URLs."""
    if _WEB_PATH.search(path):
        raise create_web_layer_error(_URL_QUERY_OR_CREDENTIALS.sub("", path))
    header_path = Path(path)
    if header_path.suffix.lower() != ".hdr" or not header_path.is_file():
        return path
    stem = header_path.stem.casefold()
    siblings = sorted(
        sibling
        for sibling in header_path.parent.iterdir()
        if stem in (sibling.name.casefold(), sibling.stem.casefold()) and sibling.is_file()
    )
    data_paths = [
        sibling for sibling in siblings if sibling.name[len(stem) :].lower() in _ENVI_DATA_SUFFIXES
    ]
    if not data_paths:
        data_paths = [sibling for sibling in siblings if _is_envi_data_file(sibling)]
    if len(data_paths) != 1:
        names = " and ".join(data_path.name for data_path in data_paths) or "none"
        raise BandfoldError(
            f"{header_path.name} is only a header, and the data files beside it are: {names}; "
            "pick the data file itself."
        )
    return str(data_paths[0])


def _is_envi_data_file(path: Path) -> bool:
    """Return whether the content of `path` is plausible for its ENVI header.

    Cameras use arbitrary suffixes, and GDAL opens even a log file next to a header as data.
    """
    with suppress(BandfoldError), open_dataset(RasterSource(path=str(path))) as dataset:
        if is_gzipped(dataset):
            with path.open("rb") as file:
                return file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE
        if dataset.driver == "ENVI":
            return 2 * path.stat().st_size >= compute_data_byte_count(dataset)
    return False


def _open_with_supported_dtype(source: RasterSource) -> Any:
    """Open `source`, converting Float16 to Float32: rasterio 1.4 and numba lack that type."""
    with suppress(KeyError):  # rasterio's error for an unknown data type
        dataset = rasterio.open(source.path, **source.open_options)
        if "float16" not in dataset.dtypes:
            return dataset
        dataset.close()
    return rasterio.open(f"vrt://{source.path}?ot=Float32")


@contextmanager
def open_dataset(
    source: RasterSource, driver: str = "", use_direct_io: bool = False
) -> Iterator[Any]:
    """Yield the rasterio dataset of `source`, and translate GDAL errors to `BandfoldError`.

    `CONTAINER_LOCK` is held if `driver` is a container driver or is empty (unknown).
    `use_direct_io` bypasses GDAL's block cache.
    """
    options = {"CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO", "GTIFF_REPORT_COMPD_CS": "NO"}
    if use_direct_io:
        option_name = "GTIFF_DIRECT_IO" if driver == "GTiff" else "GDAL_ONE_BIG_READ"
        options[option_name] = "YES"
    is_lock_required = driver in CONTAINER_DRIVERS or not driver
    try:
        with (
            CONTAINER_LOCK if is_lock_required else nullcontext(),
            rasterio.Env(**options),
            _open_with_supported_dtype(source) as dataset,
        ):
            yield dataset
    except (*GDAL_ERRORS, UnicodeDecodeError) as error:
        detail = str(error.__cause__ or error).strip().rstrip(".")
        raise BandfoldError(
            f"{Path(source.path).name} cannot be read as a raster; check that it is there, "
            f"complete and undamaged ({detail})."
        ) from error


class _PixelReader(DatasetReader):
    """A dataset whose `read` skips two Python loops over the bands, one of them quadratic."""

    mask_flag_enums = ()  # only a masked read needs them

    @property
    def indexes(self) -> range:
        return range(1, self.count + 1)


@contextmanager
def open_dataset_for_pixels(
    source: RasterSource, driver: str, use_direct_io: bool
) -> Iterator[Any]:
    """Yield a dataset as `open_dataset` does, for repeated window reads without `masked=True`."""
    open_options = dict(source.open_options)
    if driver == "GTiff":
        open_options["GEOREF_SOURCES"] = "NONE"  # halves the time to open the file
    with open_dataset(
        replace(source, open_options=open_options), driver, use_direct_io=use_direct_io
    ) as dataset:
        dataset.__class__ = _PixelReader
        yield dataset


def check_raster_supported(dataset: Any) -> None:
    """Raise `BandfoldError` for a web layer, a container, complex values or invalid ENVI."""
    name = Path(dataset.name).name
    if dataset.driver in _WEB_DRIVERS:
        raise create_web_layer_error(name)
    if not dataset.count:
        subdataset_tags = dataset.tags(ns="SUBDATASETS")
        subdataset_names = [value for key, value in subdataset_tags.items() if "NAME" in key]
        raise BandfoldError(
            f"{name} is a container, not an image; pick one of its subdatasets: "
            f"{', '.join(subdataset_names) or 'it has none'}"
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise BandfoldError(f"{name} holds complex numbers; convert them to amplitude first.")
    if dataset.driver == "ENVI":
        check_header_keys(dataset)
        if not is_gzipped(dataset) and os.path.isfile(dataset.name):
            check_data_length(dataset, os.path.getsize(dataset.name))


def read_vrt_description(dataset: Any) -> Element:
    """Return `dataset` as VRT XML, which includes metadata that rasterio does not expose.

    Bytes that are not valid UTF-8 become U+FFFD.
    """
    with MemoryFile(ext="vrt") as vrt_file:
        rasterio.shutil.copy(dataset, vrt_file.name, driver="VRT")
        return parse_xml(vrt_file.read().decode(errors="replace"))


def get_block_end_offset(dataset: Any, band_number: int, block_row: int, block_column: int) -> int:
    """Return the byte offset of the end of a GeoTIFF block; 0 if it was never written."""
    block_id = f"{block_column}_{block_row}"
    offset = int(dataset.get_tag_item(f"BLOCK_OFFSET_{block_id}", "TIFF", band_number) or 0)
    byte_count = int(dataset.get_tag_item(f"BLOCK_SIZE_{block_id}", "TIFF", band_number) or 0)
    return offset + byte_count if offset and byte_count else 0


def is_complete_tiff(dataset: Any) -> bool:
    """Return whether `dataset` is a local GeoTIFF long enough for all its uncompressed values.

    Direct I/O does not detect a truncated file, whereas cached reads do.
    """
    if dataset.driver != "GTiff" or not os.path.isfile(dataset.name):
        return False
    file_bytes = os.path.getsize(dataset.name)
    block_height, block_width = dataset.block_shapes[0]
    last_block = ((dataset.height - 1) // block_height, (dataset.width - 1) // block_width)
    end_offsets = [
        get_block_end_offset(dataset, band_number, block_row, block_column)
        for band_number in dataset.indexes
        for block_row, block_column in ((0, 0), last_block)
    ]
    return file_bytes >= max(compute_data_byte_count(dataset), *end_offsets)


def read_raster_shapes(sources: Sequence[RasterSource]) -> list[tuple[int, ...]]:
    """Return (bands, rows, columns) for each of `sources`, omitting those that cannot be opened."""
    shapes = []
    for source in sources:
        with suppress(BandfoldError), open_dataset(source) as dataset:
            shapes.append((dataset.count, *dataset.shape))
    return shapes
