"""Reading HDF5 files through h5py, which pip installs, or GDAL, which QGIS installers include."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.errors import BandfoldError
from ..rasters.files import CONTAINER_LOCK

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True, kw_only=True)
class ArrayInfo:
    """The storage layout of an HDF5 array."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunk_shape: tuple[int, ...] | None  # None if contiguous, or not reported by an older GDAL


class HdfFile:
    """An open HDF5 file. Paths are relative to the root group, whose path is the empty string."""

    def list_members(self, group_path: str) -> list[str]:
        """Return the names of the groups and arrays in `group_path`."""
        raise NotImplementedError

    def read_attribute(self, path: str, name: str) -> Any:
        """Return the attribute `name` of `path` in the library's type; None if it is absent."""
        raise NotImplementedError

    def get_array_info(self, path: str) -> ArrayInfo:
        """Return the layout of the numeric array at `path`."""
        raise NotImplementedError

    def read(self, path: str, slices: Sequence[slice] = ()) -> np.ndarray:
        """Return the array at `path`, or its `slices`: one per axis, with a start and a stop."""
        raise NotImplementedError

    def close(self) -> None:
        """Close the file."""
        raise NotImplementedError

    def has_path(self, path: str) -> bool:
        """Return whether a group or an array exists at `path`."""
        parent_path, _, name = path.rpartition("/")
        if parent_path and not self.has_path(parent_path):
            return False
        return name in self.list_members(parent_path)

    def read_numeric_attribute(self, path: str, name: str) -> np.ndarray:
        """Return the attribute `name` of `path` as a 1-D float array, even if it is a scalar."""
        return self._read_required_attribute(path, name).astype(float)

    def read_text(self, path: str, name: str = "") -> str:
        """Return the string attribute `name` of `path` or, without `name`, the string dataset."""
        values = self._read_required_attribute(path, name) if name else self.read(path).ravel()
        value = values[0]
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def _read_required_attribute(self, path: str, name: str) -> np.ndarray:
        value = self.read_attribute(path, name)
        if value is None:
            raise KeyError(f"it has no {name}")
        return np.ravel(value)


class _H5pyFile(HdfFile):
    def __init__(self, path: Path) -> None:
        import h5py

        self._file = h5py.File(path, "r")

    def list_members(self, group_path: str) -> list[str]:
        node = self._file[f"/{group_path}"]
        return [] if hasattr(node, "shape") else list(node)

    def read_attribute(self, path: str, name: str) -> Any:
        return self._file[f"/{path}"].attrs.get(name)

    def get_array_info(self, path: str) -> ArrayInfo:
        array = self._file[path]
        return ArrayInfo(
            shape=array.shape, dtype=np.dtype(array.dtype.name), chunk_shape=array.chunks
        )

    def read(self, path: str, slices: Sequence[slice] = ()) -> np.ndarray:
        return np.asarray(self._file[path][tuple(slices)])

    def close(self) -> None:
        self._file.close()


class _GdalFile(HdfFile):
    """The GDAL back end. On failure GDAL raises or returns None, as the host application sets."""

    def __init__(self, path: Path) -> None:
        from osgeo import gdal

        if gdal.GetDriverByName("HDF5") is None:
            raise _create_missing_library_error(path)
        self._gdal = gdal
        # Without the prefix, the netCDF driver would open .nc files, and flip them vertically.
        dataset = gdal.OpenEx(f"HDF5:{path}", gdal.OF_MULTIDIM_RASTER)
        self._nodes_by_path = {"": self._check_result(dataset).GetRootGroup()}

    def _check_result(self, result: Any) -> Any:
        if result is None:
            raise OSError(self._gdal.GetLastErrorMsg())
        return result

    def _open_node(self, path: str) -> Any:
        if path not in self._nodes_by_path:
            parent_path, _, name = path.rpartition("/")
            if name not in self.list_members(parent_path):
                raise KeyError(f"it has no {path}")
            parent = self._open_node(parent_path)
            is_group = name in (parent.GetGroupNames() or ())
            node = parent.OpenGroup(name) if is_group else parent.OpenMDArray(name)
            self._nodes_by_path[path] = self._check_result(node)
        return self._nodes_by_path[path]

    def list_members(self, group_path: str) -> list[str]:
        node = self._open_node(group_path)
        if isinstance(node, self._gdal.MDArray):
            return []
        return [*(node.GetGroupNames() or ()), *(node.GetMDArrayNames() or ())]

    def read_attribute(self, path: str, name: str) -> Any:
        for attribute in self._open_node(path).GetAttributes():
            if attribute.GetName() == name:
                return attribute.Read()
        return None

    def get_array_info(self, path: str) -> ArrayInfo:
        array = self._open_node(path)
        type_name = self._gdal.GetDataTypeName(array.GetDataType().GetNumericDataType())
        chunk_shape = tuple(array.GetBlockSize())
        return ArrayInfo(
            shape=tuple(axis.GetSize() for axis in array.GetDimensions()),
            dtype=np.dtype("uint8" if type_name == "Byte" else type_name.lower()),
            chunk_shape=chunk_shape if all(chunk_shape) else None,
        )

    def read(self, path: str, slices: Sequence[slice] = ()) -> np.ndarray:
        array = self._open_node(path)
        if array.GetDataType().GetClass() == self._gdal.GEDTC_STRING:
            return np.array(self._check_result(array.Read()))
        array_info = self.get_array_info(path)
        starts = [int(axis.start) for axis in slices] or [0] * len(array_info.shape)
        counts = [int(axis.stop - axis.start) for axis in slices] or list(array_info.shape)
        buffer = self._check_result(array.Read(starts, counts))
        return np.frombuffer(buffer, array_info.dtype).reshape(counts)

    def close(self) -> None:
        self._nodes_by_path.clear()


def _create_missing_library_error(path: Path) -> BandfoldError:
    return BandfoldError(
        f"{path.name} is an HDF5 file, and nothing here reads those; install the Python package "
        "h5py or, in OSGeo4W Setup, gdal-hdf5."
    )


def is_hdf(path: Path) -> bool:
    """Return whether `path` is an HDF5 file, which includes netCDF-4."""
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


@contextmanager
def open_hdf(path: Path) -> Iterator[HdfFile]:
    """Yield the open file under `CONTAINER_LOCK`; translate library errors to `BandfoldError`."""
    file_class: type[_H5pyFile | _GdalFile]
    if find_spec("h5py"):
        file_class = _H5pyFile
    elif find_spec("osgeo"):
        file_class = _GdalFile
    else:
        raise _create_missing_library_error(path)
    try:
        with CONTAINER_LOCK, closing(file_class(path)) as file:
            yield file
    except (OSError, RuntimeError) as error:
        raise BandfoldError(
            f"{path.name} is truncated or damaged; copy or download it again ({error})."
        ) from error
