"""The checks that prevent a vector output from overwriting the user's data."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from rasterio.crs import CRS

from ...model.legend import sanitise_text
from ...parameters.inputs import DESIGN_FIELDS, LABEL_FIELD, QUERY_POINT_FIELDS
from ...runtime.errors import BandfoldError
from .geopackage import is_existing_geopackage, read_layer_status
from .staging import StagedOutputs
from .vectors import get_epsg_code, read_field_names, read_field_values


def check_vector_writable(
    outputs: StagedOutputs, name: str, crs: CRS | None, *, point_fields: Collection[str] = ()
) -> None:
    """Raise `BandfoldError` if the output `name` cannot store `crs`, or would destroy data.

    `point_fields` is given for points to label, and lists the fields that Bandfold fills in. Such
    an output replaces only a layer that has no values in any other field.
    """
    path = outputs.paths[name]
    if path.suffix.lower() == ".geojson":
        if crs and not get_epsg_code(crs):
            raise BandfoldError(f"GeoJSON cannot hold this CRS; make {name.upper()} a .gpkg file.")
        if path.is_file() and path.stat().st_size:
            _check_no_user_values(path, name, layer_name=None, point_fields=point_fields)
        return
    # SQLite would apply a leftover log to a new file, and an open layer may have unsaved labels.
    has_write_ahead_log = Path(f"{path}-wal").exists()
    layer_name = outputs.get_layer_name(name)
    status = read_layer_status(path, layer_name)
    is_replacing_points = bool(status.data_type and point_fields)
    if has_write_ahead_log and (is_replacing_points or not is_existing_geopackage(path)):
        raise BandfoldError(
            f"{path.name} is open in QGIS or another program; close it, or choose another name."
        )
    if not status.data_type:
        return
    advice = f"name another layer with Save to GeoPackage, or as {path.name}|layername=NAME."
    if status.data_type != "features":
        raise BandfoldError(
            f"In {path.name}, '{layer_name}' is not a vector layer ({status.data_type}); {advice}"
        )
    _check_no_user_values(path, name, layer_name=layer_name, point_fields=point_fields)
    is_selected_by_user = name in outputs.layer_names or not status.has_other_layers
    if not (is_selected_by_user or status.is_written_by_bandfold):
        raise BandfoldError(
            f"{path.name} has a layer '{layer_name}' that Bandfold did not write; {advice}"
        )


def _is_point_output(field_names: Collection[str]) -> bool:
    """Return whether `field_names` include those of validation points or of query points."""
    return any(
        {LABEL_FIELD, *point_fields}.issubset(field_names)
        for point_fields in (DESIGN_FIELDS, QUERY_POINT_FIELDS)
    )


def _check_no_user_values(
    path: Path, name: str, *, layer_name: str | None, point_fields: Collection[str]
) -> None:
    field_names = read_field_names(path, layer_name)
    if point_fields:
        if LABEL_FIELD not in field_names:
            raise BandfoldError(
                f"{path.name} holds other data, which would be lost; give {name.upper()} another "
                "name."
            )
        user_fields = [field for field in field_names if field not in point_fields]
    elif _is_point_output(field_names):
        user_fields = [LABEL_FIELD]
    else:
        return
    values_by_field = read_field_values(path, layer_name)
    for field in user_fields:
        value_count = sum(bool(sanitise_text(value)) for value in values_by_field[field])
        if value_count:
            raise BandfoldError(
                f"{path.name} has answers in its field '{field}' ({value_count:,}), and is not "
                f"overwritten; give {name.upper()} another name."
            )
