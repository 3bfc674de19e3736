"""The files that GDAL reads for a dataset, through any depth of VRTs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...parameters.inputs import RasterSource
from ...runtime.errors import BandfoldError
from ..safe_xml import ParseError, parse_xml
from .files import open_dataset, resolve_data_path

_HEADER_BYTE_COUNT = 1024  # GDAL identifies a VRT by this prefix, whatever its suffix
_VRT_ROOT_TAGS = (b"<VRTDataset", b"<OGRVRTDataSource")
_SOURCE_TAGS = ("sourcefilename", "sourcedataset", "srcdatasource")
# Closing any descriptor of a database releases the POSIX locks that QGIS holds on it.
_DATABASE_SUFFIXES = (".gpkg", ".sqlite")


def list_source_files(dataset_names: Iterable[str | Path]) -> list[Path]:
    """Return `dataset_names` (paths or GDAL connection strings) and all that they refer to."""
    pending_names = [os.fspath(name) for name in dataset_names]
    paths_by_real_path: dict[str, Path] = {}
    while pending_names:
        name = pending_names.pop(0)
        real_path = os.path.realpath(name)
        if real_path in paths_by_real_path:
            continue
        paths_by_real_path[real_path] = Path(name)
        if not os.path.exists(name):
            pending_names += _list_gdal_files(name)
        elif _is_vrt(Path(name)):
            pending_names += _list_gdal_files(name)
            pending_names += _list_vrt_sources(Path(real_path))
    return list(paths_by_real_path.values())


def _is_vrt(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() in _DATABASE_SUFFIXES:
        return False
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTE_COUNT)
    return any(tag in header for tag in _VRT_ROOT_TAGS)


def _list_gdal_files(name: str) -> list[str]:
    # `resolve_data_path` rejects a URL. The reader of an input reports why it does not open.
    with (
        suppress(BandfoldError),
        open_dataset(RasterSource(path=resolve_data_path(name))) as dataset,
    ):
        return dataset.files
    return []


def _list_vrt_sources(path: Path) -> list[str]:
    """Parse the sources of a VRT: GDAL's file list omits those of mask bands and vector VRTs."""
    try:
        root = parse_xml(path.read_text("utf-8", errors="replace"))
    except ParseError:
        return []
    names = set()
    for element in root.iter():
        if element.tag.lower() in _SOURCE_TAGS and element.text:
            attributes = {key.lower(): value for key, value in element.attrib.items()}
            names.add(element.text)
            if attributes.get("relativetovrt", "0") != "0":
                names.add(os.path.join(path.parent, element.text))
    return sorted(names)
