"""The .bandfold file: a ZIP of one JSON document and NumPy arrays. See docs/models.md.

This module handles the archive. `document.py` converts between its document and a `Model`.
"""

from __future__ import annotations

import json
import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..parameters.limits import MAX_MODEL_BYTES
from ..runtime.errors import BandfoldError
from ..runtime.version import VERSION
from .document import deserialise_model, serialise_model
from .migration import migrate_document
from .model import Model
from .stored_names import StoredStep

FORMAT_NAME = "bandfold-model"
FORMAT_VERSION = 3

_DOCUMENT_MEMBER_NAME = "model.json"
_MAX_DOCUMENT_BYTES = 10_000_000
_NPY_VERSION = (1, 0)
_ARRAY_ITEM_BYTES = 4
_SUPPORTED_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# What zipfile, json, NumPy and the validation raise for a corrupt or foreign file.
_CORRUPT_FILE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    EOFError,
    OSError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def save_model(model: Model, path: Path, stored_steps: Sequence[StoredStep]) -> None:
    """Write `model` to `path`, with the names that `stored_steps` gives each type of step."""
    with zipfile.ZipFile(path, "w") as archive:

        def write_array(member_name: str, array: np.ndarray) -> None:
            with archive.open(zipfile.ZipInfo(member_name), "w") as member:
                np.lib.format.write_array(member, array, _NPY_VERSION, allow_pickle=False)

        header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "bandfold": VERSION}
        document = header | serialise_model(model, stored_steps, write_array)
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_MEMBER_NAME), json.dumps(document, indent=1))


def load_model(path: Path, stored_steps: Sequence[StoredStep]) -> Model:
    """Return the validated model at `path`, whose steps may be of the types in `stored_steps`.

    Raise `BandfoldError` if the file is missing, corrupt, foreign or of a newer format.
    """
    if not path.is_file():
        raise BandfoldError(f"The model {path} does not exist; select a .bandfold file.")
    try:
        _check_size(path, path.stat().st_size)
        with zipfile.ZipFile(path) as archive:
            _check_members(path, archive)
            document = migrate_document(_read_document(path, archive))
            return deserialise_model(document, stored_steps, _ArrayReader(archive).read_array)
    except _CORRUPT_FILE_ERRORS as error:
        cause = str(error).removesuffix(".")
        raise BandfoldError(
            f"{path.name} is damaged or is not a Bandfold model; save the model again ({cause})."
        ) from error


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_MODEL_BYTES:
        raise BandfoldError(
            f"{path.name} holds more than {MAX_MODEL_BYTES // 10**6:,} MB, the limit for a "
            "Bandfold model; select a .bandfold file."
        )


def _check_members(path: Path, archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    _check_size(path, sum(member.file_size for member in members))
    for member in members:
        if member.compress_type not in _SUPPORTED_COMPRESSION_TYPES:
            raise ValueError(
                f"Member {member.filename!r} must be stored or deflated, "
                f"got compression type {member.compress_type}."
            )


def _read_document(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    with archive.open(_DOCUMENT_MEMBER_NAME) as member:
        document = json.loads(member.read(_MAX_DOCUMENT_BYTES))
    if document["format"] != FORMAT_NAME:
        raise ValueError(f"The format must be {FORMAT_NAME!r}, got {document['format']!r}.")
    version = document["version"]
    if not version >= 1:  # also rejects NaN
        raise ValueError(f"The format version must be at least 1, got {version}.")
    if version > FORMAT_VERSION:
        raise BandfoldError(
            f"{path.name} was saved by a newer Bandfold (format {version}); "
            "update the plugin to use it."
        )
    return document


class _ArrayReader:
    """A reader that returns each array only once, so that a small file cannot exhaust memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._unread_names = set(archive.namelist())

    def read_array(self, member_name: str) -> np.ndarray:
        """Return the array `member_name`. `np.load` would allocate any size in the header."""
        self._unread_names.remove(member_name)
        with self._archive.open(member_name) as member:
            version = np.lib.format.read_magic(member)
            if version != _NPY_VERSION:
                raise ValueError(
                    f"Array {member_name!r} must have .npy version {_NPY_VERSION}, got {version}."
                )
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.kind not in "fiu" or dtype.itemsize != _ARRAY_ITEM_BYTES or is_fortran_order:
                raise ValueError(
                    f"Array {member_name!r} must hold 32-bit numbers in C order, "
                    f"got dtype={dtype} and fortran_order={is_fortran_order}."
                )
            content = member.read(self._archive.getinfo(member_name).file_size)
            return np.frombuffer(content, dtype).reshape(shape)
