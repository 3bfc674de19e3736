"""Finding a sensor product from one of its files, its directory or its ZIP archive."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ..rasters.temporary_copies import Unpacker, check_disk_space_for_copy, copy_stream
from ..safe_xml import ParseError
from .product import Product, SensorReader, UnsupportedLevelError
from .registry import SENSORS

_MAX_LISTED_PRODUCTS = 5
_MACOS_METADATA_PREFIX = "._"  # macOS adds such a hidden file for each file in an archive


def find_product(input_path: str, unpack: Unpacker | None) -> Product | None:
    """Return the product at `input_path`, a file, directory or ZIP archive; None if there is none.

    `unpack` extracts an archive. Raise `BandfoldError` if the product is incomplete or has an
    unsupported processing level.
    """
    path = Path(os.path.abspath(input_path))
    if os.path.isdir(input_path):
        return _read_single_product(_list_candidate_files(path), path)
    if not os.path.isfile(input_path):
        return None
    if path.suffix.lower() == ".zip":
        return _read_zipped_product(path, unpack)
    return _read_single_product([path], path)


def _match_sensors(file_name: str) -> list[SensorReader]:
    return [
        sensor
        for sensor in SENSORS
        if re.fullmatch(sensor.file_name_pattern, file_name, re.IGNORECASE)
    ]


def _read_product(sensor: SensorReader, main_path: Path) -> Product:
    try:
        return sensor.read(main_path)
    except (LookupError, ValueError, ArithmeticError, ParseError) as error:
        raise BandfoldError(
            f"{main_path.name} is not as {sensor.name} products are delivered ({error}); download "
            "the whole product again, and leave its files as they are."
        ) from error


def _read_single_product(candidate_paths: Sequence[Path], input_path: Path) -> Product | None:
    """Return the product that `candidate_paths` belong to, if any; raise if there are several."""
    sensors_by_main_path = {}
    errors = []
    for path in candidate_paths:
        for sensor in _match_sensors(path.name):
            try:
                main_path = sensor.find_main_file(path)
            except BandfoldError as error:  # an unrelated file must not hide a complete product
                errors.append(error)
                continue
            if main_path is not None:
                sensors_by_main_path[main_path] = sensor
    products = []
    for main_path, sensor in sensors_by_main_path.items():
        try:
            products.append(_read_product(sensor, main_path))
        except UnsupportedLevelError as error:  # such as radiance downloaded with the reflectance
            errors.append(error)
    if len(products) > 1:
        raise _create_multiple_products_error(products, input_path)
    if products:
        return products[0]
    if errors:
        raise errors[0]
    return None


def _create_multiple_products_error(products: Sequence[Product], input_path: Path) -> BandfoldError:
    names = [product.files[0].name for product in products[:_MAX_LISTED_PRODUCTS]]
    if len(products) > _MAX_LISTED_PRODUCTS:
        names.append("…")
    remedy = "unpack it and pick one of them" if input_path.is_file() else "pick one of them"
    return BandfoldError(
        f"{input_path.name} holds {len(products)} products; {remedy}: {', '.join(names)}"
    )


def _list_candidate_files(directory: Path) -> list[Path]:
    """Return the files that match a sensor, from the shallowest of three levels that has any."""
    for pattern in ("*", "*/*", "*/*/*"):
        paths = sorted(directory.glob(pattern))
        candidate_paths = [path for path in paths if _match_sensors(path.name) and path.is_file()]
        if candidate_paths:
            return candidate_paths
    return []


def _extract_members(archive: zipfile.ZipFile, directory: Path, runtime: Runtime) -> str:
    """Extract the product files directly into `directory`, ignoring their paths in `archive`."""
    members = _list_product_members(archive)
    total_bytes = sum(archive.getinfo(member_path).file_size for member_path, _ in members)
    check_disk_space_for_copy(Path(str(archive.filename)).name, total_bytes, directory)
    for member_path, file_name in members:
        with archive.open(member_path) as source, (directory / file_name).open("wb") as target:
            copy_stream(source, target, runtime)
    return str(directory)


def _list_product_members(archive: zipfile.ZipFile) -> list[tuple[str, str]]:
    """Return (member path, file name) for each member of `archive` that matches a sensor."""
    members = []
    for member_path in archive.namelist():
        file_name = PureWindowsPath(member_path).name
        if _match_sensors(file_name) and not file_name.startswith(_MACOS_METADATA_PREFIX):
            members.append((member_path, file_name))
    return members


def _read_zipped_product(zip_path: Path, unpack: Unpacker | None) -> Product | None:
    """Extract the product first: each seek in a compressed member decompresses much of it."""
    try:
        with zipfile.ZipFile(zip_path) as archive:
            file_names = [file_name for _, file_name in _list_product_members(archive)]
            if not file_names:
                return None
            has_duplicate_names = len(set(file_names)) < len(file_names)
            if unpack is None or has_duplicate_names:
                raise BandfoldError(f"Unpack {zip_path.name}, and give the product's directory.")
            directory = Path(unpack(partial(_extract_members, archive)))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BandfoldError(
            f"{zip_path.name} cannot be unpacked ({error}); unpack it yourself, or download it "
            "again."
        ) from error
    product = _read_single_product(_list_candidate_files(directory), zip_path)
    if product is None:
        return None
    return replace(product, files=[zip_path])
