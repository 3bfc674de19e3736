"""Atomic outputs: files are written under temporary names, and renamed once all are complete."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ...engine.io_errors import translate_write_errors
from ...parameters.outputs import OUTPUTS
from ...runtime.errors import BandfoldError
from . import geopackage
from .styles import STYLE_MARKER

_MAX_OVERVIEW_FILE_COUNT = 8  # more than the largest raster has
_MAX_NAME_PREFIX_LENGTH = 40  # so that a temporary name fits the file system's limit
_RESERVED_LAYER_NAME = re.compile(
    rf"(gpkg|rtree_|sqlite_).*|{geopackage.STYLE_TABLE}|.*\|.*", re.IGNORECASE
)
_NON_LAYER_SUFFIXES = (
    *(".qml", ".qmd", ".qgs", ".qgz", ".tfw", ".prj", ".bandfold"),
    *(".html", ".htm", ".csv", ".txt", ".log", ".pdf", ".py"),
)


def _create_temporary_path(path: Path, suffix: str) -> Path:
    prefix = path.name[:_MAX_NAME_PREFIX_LENGTH]
    return path.with_name(f"{prefix}.{secrets.token_hex(4)}.{suffix}")


def _is_same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return os.path.normcase(first.resolve()) == os.path.normcase(second.resolve())


class StagedOutputs:
    """A job's output files, by output name.

    Call `prepare`, write to the staged paths, and then call `commit` or `discard`.
    """

    def __init__(self, paths: Mapping[str, Path], layer_names: Mapping[str, str]) -> None:
        self.paths = {name: Path(os.path.abspath(path)) for name, path in paths.items()}
        self.layer_names = dict(layer_names)  # by output, where the file alone does not identify it
        self.log_messages: list[str] = []  # which the job logs when the task has finished
        self._input_files: list[Path] = []
        self._staged_paths: dict[Path, Path] = {}  # by final path
        self._stale_sidecars: list[Path] = []  # which `commit` deletes
        self._created_directories: list[Path] = []  # parents first

    def __contains__(self, name: str) -> bool:
        return name in self.paths

    @property
    def output_directory(self) -> Path:
        """The directory of the first output, which also holds temporary files."""
        return next(iter(self.paths.values())).parent

    def get_layer_name(self, name: str) -> str:
        """Return the layer name of the vector output `name`."""
        return self.layer_names.get(name, name)

    def _list_geopackage_outputs(self) -> list[str]:
        return [name for name, path in self.paths.items() if path.suffix.lower() == ".gpkg"]

    def protect_input_files(self, files: Iterable[Path]) -> None:
        """Refuse any output that would replace one of the input `files`.

        An output into a GeoPackage replaces one vector layer only, which `protect_input_layer`
        checks.
        """
        geopackage_outputs = self._list_geopackage_outputs()
        for file in files:
            self._input_files.append(file)
            for name, path in self.paths.items():
                if name not in geopackage_outputs and _is_same_file(path, file):
                    raise _create_overwrite_error(name.upper(), file.name)

    def protect_input_layer(self, file: Path, layer_name: str) -> None:
        """Refuse any output that would replace the input layer `layer_name` of `file`.

        If `layer_name` is empty, the input may be any layer that `file` has.
        """
        self.protect_input_files([file])
        for name in self._list_geopackage_outputs():
            if not _is_same_file(self.paths[name], file):
                continue
            output_layer = self.get_layer_name(name)
            if layer_name:
                is_conflict = layer_name.casefold() == output_layer.casefold()
            else:
                status = geopackage.read_layer_status(file, output_layer)
                is_conflict = name not in self.layer_names or bool(status.data_type)
            if is_conflict:
                raise _create_overwrite_error(name.upper(), f"layer in {file.name}")

    def _check_layer_name(self, name: str) -> None:
        if name not in self.layer_names:
            return
        if name not in self._list_geopackage_outputs():
            raise BandfoldError(
                f"Only a GeoPackage takes a layer name; make {name.upper()} a .gpkg file."
            )
        if _RESERVED_LAYER_NAME.fullmatch(self.layer_names[name]):
            raise BandfoldError(
                f"The layer name '{self.layer_names[name]}' of {name.upper()} is reserved or "
                "contains '|'; choose another."
            )

    def prepare(self) -> None:
        """Create the directories and staged files, so that an unwritable output fails early."""
        earlier_names: list[str] = []
        for name, path in self.paths.items():
            suffixes = OUTPUTS[name].suffixes
            if path.suffix.lower() not in suffixes:
                raise BandfoldError(
                    f"{name.upper()} must be a {suffixes[0]} file, not {path.name}."
                )
            self._check_layer_name(name)
            for earlier_name in earlier_names:
                if _is_same_file(path, self.paths[earlier_name]):
                    raise BandfoldError(
                        f"{earlier_name.upper()} and {name.upper()} are the same file; give each "
                        "its own name."
                    )
            earlier_names.append(name)
            self._create_staged_file(name)

    def _create_staged_file(self, name: str) -> None:
        path = self.paths[name]
        try:
            missing_directories = [parent for parent in path.parents if not parent.exists()]
            self._created_directories += reversed(missing_directories)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._register_staged_path(path).touch()
            _check_replaceable(path)
        except OSError as error:
            raise BandfoldError(
                f"{name.upper()} cannot be written to {path} ({error.strerror or error}); "
                "choose another location, or close the file where it is open."
            ) from error

    def _register_staged_path(self, path: Path) -> Path:
        if path not in self._staged_paths:
            self._staged_paths[path] = _create_temporary_path(path, "partial")
        return self._staged_paths[path]

    def get_staged_path(self, name: str) -> Path:
        """Return the temporary path to which the output `name` is written."""
        return self._register_staged_path(self.paths[name])

    def discard_output(self, name: str) -> None:
        """Remove the output `name`, which will not be written, and delete its staged file."""
        path = self.paths.pop(name)
        self._staged_paths.pop(path).unlink()

    def get_staged_sidecar_path(self, name: str, suffix: str) -> Path:
        """Return the temporary path of the file named as the output `name` plus `suffix`."""
        return self._register_staged_path(Path(f"{self.paths[name]}{suffix}"))

    def write_text(self, name: str, text: str) -> None:
        """Stage `text`, in UTF-8, as the output `name`."""
        self._stage_text(self.paths[name], text)

    def _stage_text(self, path: Path, text: str) -> None:
        staged_path = self._register_staged_path(path)
        with translate_write_errors(staged_path):
            staged_path.write_bytes(text.encode())

    def write_style(self, name: str, style: str, aux_xml: str = "") -> None:
        """Stage the QML text `style` of the output `name`, and its .aux.xml if there is one.

        The sidecar files of an earlier layer at that path are deleted on commit.
        """
        path = self.paths[name]
        layer_name = self.get_layer_name(name)
        if geopackage.read_layer_status(path, layer_name).has_other_layers:
            self.layer_names[name] = layer_name
        if name in self.layer_names:  # a .qml file would apply to every layer of the GeoPackage
            geopackage.store_style(self.get_staged_path(name), layer_name=layer_name, style=style)
            return
        overview_suffixes = [".ovr" * level for level in range(1, _MAX_OVERVIEW_FILE_COUNT + 1)]
        for suffix in (".aux.xml", ".msk", *overview_suffixes):
            self._stale_sidecars.append(Path(f"{path}{suffix}"))
        if aux_xml:
            self._stage_text(Path(f"{path}.aux.xml"), aux_xml)
        self._stage_style_file(path, style)

    def _stage_style_file(self, path: Path, style: str) -> None:
        default_path = path.with_suffix(".qml")
        fallback_path = Path(f"{path}.qml")
        if fallback_path.is_file() and STYLE_MARKER.encode() in fallback_path.read_bytes():
            self._stale_sidecars.append(fallback_path)
        if self._is_style_path_available(path, default_path, style):
            self._stage_text(default_path, style)
        elif not fallback_path.exists() or fallback_path in self._stale_sidecars:
            self._stage_text(fallback_path, style)
            self.log_messages.append(
                f"{default_path.name} belongs to another layer, so the style of {path.name} is in "
                f"{fallback_path.name}."
            )

    def _is_style_path_available(self, path: Path, style_path: Path, style: str) -> bool:
        """QGIS finds a style by the stem alone, so it may belong to an input or another layer."""
        if style_path in self._staged_paths:
            return False
        if any(_is_same_file(style_path, file.with_suffix(".qml")) for file in self._input_files):
            return False
        is_stem_unique = not _has_layer_with_same_stem(path)
        if not style_path.exists():
            return is_stem_unique
        existing_style = style_path.read_bytes()
        is_same_layer_type = (b"<rasterrenderer" in existing_style) == ("<rasterrenderer" in style)
        is_written_by_bandfold = STYLE_MARKER.encode() in existing_style
        return is_same_layer_type and (is_written_by_bandfold or (is_stem_unique and path.exists()))

    def commit(self, check_cancelled: Callable[[], None]) -> None:
        """Move all staged files to their final paths; if one move fails, restore every file.

        `check_cancelled` is called after the slow flush to disk, and may raise to abort.
        """
        self._flush_staged_files()
        backup_paths = []
        paths_to_replace = dict.fromkeys([*self._stale_sidecars, *self._staged_paths])
        # The transactions are inside `rollback`, so that their failure undoes the renames.
        with ExitStack() as rollback:
            with ExitStack() as transactions:
                for name, path in self.paths.items():
                    if geopackage.is_existing_geopackage(path):
                        del paths_to_replace[path]
                        transaction = geopackage.replace_layer(
                            path,
                            staged_path=self.get_staged_path(name),
                            layer_name=self.get_layer_name(name),
                        )
                        transactions.enter_context(transaction)
                check_cancelled()
                for path in paths_to_replace:
                    backup_paths += self._replace_file(path, rollback)
            rollback.pop_all()
        self._created_directories.clear()
        for backup_path in backup_paths:
            with suppress(OSError):
                backup_path.unlink()

    def _flush_staged_files(self) -> None:
        """Some file systems report a full disk only at this point."""
        for staged_path in self._staged_paths.values():
            with translate_write_errors(staged_path), staged_path.open("r+b") as file:
                os.fsync(file.fileno())

    def _replace_file(self, path: Path, rollback: ExitStack) -> list[Path]:
        """Move the staged file, if any, to `path`; return the backup of the previous file."""
        backup_paths = []
        if path.exists() and any(_is_same_file(path, file) for file in self._input_files):
            raise _create_overwrite_error("A side file of an output", path.name)
        try:
            _check_replaceable(path)
            if os.path.lexists(path):
                backup_path = _create_temporary_path(path, "previous")
                path.replace(backup_path)
                rollback.callback(backup_path.replace, path)
                backup_paths.append(backup_path)
            if path in self._staged_paths:
                self._staged_paths[path].replace(path)
                rollback.callback(path.unlink)
        except OSError as error:
            raise BandfoldError(
                f"{path} cannot be replaced ({error.strerror or error}), so no output was "
                "changed; close the file where it is open, or choose another name."
            ) from error
        return backup_paths

    def discard(self) -> None:
        """Delete the files that were not committed, and the directories created for them."""
        for staged_path in self._staged_paths.values():
            with suppress(OSError):
                staged_path.unlink()
        for directory in reversed(self._created_directories):
            with suppress(OSError):
                directory.rmdir()


def _has_layer_with_same_stem(path: Path) -> bool:
    return any(
        sibling.stem == path.stem
        and sibling.suffix.lower() not in _NON_LAYER_SUFFIXES
        and sibling.is_file()
        and not _is_same_file(sibling, path)
        for sibling in path.parent.iterdir()
    )


def _create_overwrite_error(output_label: str, input_label: str) -> BandfoldError:
    return BandfoldError(
        f"{output_label} would overwrite the input {input_label}; choose another name."
    )


def _check_replaceable(path: Path) -> None:
    if geopackage.is_existing_geopackage(path):
        # It is not opened here, since closing it would release the POSIX locks that QGIS holds.
        if not os.access(path, os.W_OK):
            raise PermissionError("it is read-only")
    elif path.exists():
        path.open("r+b").close()  # fails for a directory, and for a read-only file
        path.replace(path)  # Windows refuses this while another program has the file open
