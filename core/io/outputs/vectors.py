"""Vector file access, through `osgeo` (which QGIS ships) or otherwise through pyogrio."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from rasterio.crs import CRS

from ...engine.io_errors import translate_write_errors
from ...runtime.errors import BandfoldError
from .geopackage import LAYER_DESCRIPTION
from .staging import StagedOutputs

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
_LAYER_OPTIONS = {".gpkg": {"DESCRIPTION": LAYER_DESCRIPTION}, ".geojson": {}}
FieldValues = dict[str, list[Any]]


class _OsgeoBackend:
    """Vector access through GDAL's Python bindings."""

    def __init__(self) -> None:
        from osgeo import gdal

        self._gdal = gdal

    @contextmanager
    def _open_dataset(self, path: Path) -> Iterator[Any]:
        # Before GDAL 3.7, exceptions can only be enabled globally, which would affect all of QGIS.
        enable_exceptions = getattr(self._gdal, "ExceptionMgr", nullcontext)
        with enable_exceptions():
            dataset = self._gdal.OpenEx(str(path), self._gdal.OF_VECTOR)
            if dataset is None:
                raise RuntimeError(self._gdal.GetLastErrorMsg())
            yield dataset

    def convert_file(
        self, source_path: Path, target_path: Path, layer_name: str, crs_text: str
    ) -> None:
        with self._open_dataset(source_path) as dataset:
            driver = _DRIVERS[target_path.suffix]
            options = ["-f", driver, "-nln", layer_name, "-a_srs", crs_text or "None"]
            for key, value in _LAYER_OPTIONS[target_path.suffix].items():
                options += ["-lco", f"{key}={value}"]
            if self._gdal.VectorTranslate(str(target_path), dataset, options=options) is None:
                raise RuntimeError(self._gdal.GetLastErrorMsg())

    def read_fields(self, path: Path, layer_name: str | None, *, with_values: bool) -> FieldValues:
        with self._open_dataset(path) as dataset:
            layer = dataset.GetLayer(layer_name or 0)
            rows = [feature.items() for feature in layer] if with_values else []
            return {field.name: [row[field.name] for row in rows] for field in layer.schema}


class _PyogrioBackend:
    """Vector access through pyogrio, for installations without QGIS."""

    def __init__(self) -> None:
        import pyogrio

        self._pyogrio = pyogrio

    def convert_file(
        self, source_path: Path, target_path: Path, layer_name: str, crs_text: str
    ) -> None:
        metadata, _, geometries, columns = self._pyogrio.raw.read(source_path)
        self._pyogrio.raw.write(
            str(target_path),
            geometries,
            columns,
            metadata["fields"],
            layer=layer_name,
            driver=_DRIVERS[target_path.suffix],
            geometry_type=metadata["geometry_type"],
            crs=crs_text or None,
            layer_options=_LAYER_OPTIONS[target_path.suffix],
        )

    def read_fields(self, path: Path, layer_name: str | None, *, with_values: bool) -> FieldValues:
        metadata, _, _, columns = self._pyogrio.raw.read(
            path, layer=layer_name, read_geometry=False, max_features=None if with_values else 1
        )
        named_columns = zip(metadata["fields"], columns, strict=True)
        return {name: column.tolist() if with_values else [] for name, column in named_columns}


def _load_backend() -> _OsgeoBackend | _PyogrioBackend:
    try:
        return _OsgeoBackend()
    except ImportError:
        try:
            return _PyogrioBackend()
        except ImportError as error:
            raise BandfoldError(
                "Writing vector files needs the Python package 'pyogrio'; install it."
            ) from error


def read_field_names(path: Path, layer_name: str | None) -> list[str]:
    """Return the fields of `layer_name` or of the first layer; none if `path` is unreadable."""
    try:
        return list(_load_backend().read_fields(path, layer_name, with_values=False))
    except (RuntimeError, UnicodeDecodeError):  # both libraries' errors are RuntimeErrors
        return []


def read_field_values(path: Path, layer_name: str | None) -> FieldValues:
    """Return the values of `layer_name` or of the first layer, by field."""
    return _load_backend().read_fields(path, layer_name, with_values=True)


def get_epsg_code(crs: CRS | None) -> int | None:
    """Return the EPSG code that matches `crs` exactly, if there is one."""
    return crs.to_epsg(confidence_threshold=100) if crs else None


def _format_crs(crs: CRS | None) -> str:
    """Return `crs` as an EPSG code if it has one, otherwise as WKT; empty if there is no CRS."""
    if not crs:
        return ""
    epsg_code = get_epsg_code(crs)
    return f"EPSG:{epsg_code}" if epsg_code else crs.to_wkt()


def write_features(
    outputs: StagedOutputs, name: str, collection: Mapping[str, Any], crs: CRS | None
) -> None:
    """Stage the GeoJSON-like `collection`, whose coordinates are in `crs`, as the output `name`.

    The suffix of the output's path selects the format.
    """
    path = outputs.paths[name]
    staged_path = outputs.get_staged_path(name)
    # GDAL relies on the suffix, which a staged file lacks, so it writes to a temporary directory.
    with (
        translate_write_errors(staged_path),
        tempfile.TemporaryDirectory(suffix=".partial", dir=path.parent) as temporary_directory,
    ):
        source_path = Path(temporary_directory, "source.json")
        target_path = Path(temporary_directory, f"target{path.suffix.lower()}")
        source_path.write_text(json.dumps(collection), encoding="utf-8")
        crs_text = _format_crs(crs)
        layer_name = outputs.get_layer_name(name)
        try:
            _load_backend().convert_file(source_path, target_path, layer_name, crs_text)
        except RuntimeError as error:
            raise OSError(str(error)) from error
        shutil.copyfile(target_path, staged_path)
