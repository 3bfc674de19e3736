"""Reading vector files outside QGIS. Inside QGIS, its own data providers read the layers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ...parameters.inputs import RasterSource, VectorFeatures, resolve_class_field
from ...parameters.layer_uri import format_layer_uri, split_layer_uri
from ...runtime.errors import BandfoldError
from ..rasters.files import open_dataset, resolve_data_path
from ..tables import TABLE_SUFFIXES
from .point_tables import create_no_coordinates_error, read_point_table

_VECTOR_SUFFIXES = (".shp", ".geojson", ".json", ".kml", ".gml", ".fgb", *TABLE_SUFFIXES)
_RASTER_OR_VECTOR_SUFFIXES = (".gpkg", ".sqlite", ".gdb")


def is_vector_file(path: str) -> bool:
    """Return whether `path`, which may name a layer, contains features rather than a raster."""
    file_path, _ = split_layer_uri(path)
    suffix = Path(file_path).suffix.lower()
    if suffix not in _RASTER_OR_VECTOR_SUFFIXES:
        return suffix in _VECTOR_SUFFIXES
    try:
        with open_dataset(RasterSource(path=resolve_data_path(path))) as dataset:
            return dataset.count == 0
    except BandfoldError:
        return True


def _select_layer(path: str, requested_name: str, layer_names: list[str]) -> str | None:
    """Return `requested_name`, or else the only one of `layer_names`; None if there is none."""
    if requested_name:
        return requested_name
    if len(layer_names) > 1:
        raise BandfoldError(
            f"{Path(path).name} has several layers ({', '.join(layer_names)}); name one, as in "
            f"'{format_layer_uri(path, layer_names[0])}'."
        )
    return layer_names[0] if layer_names else None


def read_vector_features(source: str, class_field: str | None) -> VectorFeatures:
    """Return the features of `source`, a path with an optional `|layername=NAME`.

    An empty `class_field` is detected. If it is None, neither classes nor attributes are read.
    """
    path, layer_name = split_layer_uri(source)
    point_features = read_point_table(path, class_field)
    if point_features is not None:
        return point_features
    try:
        import pyogrio
        import shapely
        from pyogrio.errors import DataLayerError, DataSourceError
    except ImportError as error:
        raise BandfoldError(
            "Reading vector files needs the Python packages 'pyogrio' and 'shapely'; install them."
        ) from error
    try:
        layers = pyogrio.list_layers(resolve_data_path(path))
        spatial_layer_names = [name for name, geometry_type in layers if geometry_type]
        metadata, feature_ids, wkb_geometries, columns = pyogrio.raw.read(
            path,
            layer=_select_layer(path, layer_name, spatial_layer_names),
            force_2d=True,
            return_fids=True,
        )
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        raise BandfoldError(
            f"{Path(path).name} cannot be read as a vector file; check it, and save text in "
            f"UTF-8 ({error})."
        ) from error
    if wkb_geometries is None:
        raise create_no_coordinates_error(Path(path).name)

    class_values: Sequence[object] = ()
    attributes = {}
    if class_field is not None:
        for field, column in zip(metadata["fields"], columns, strict=True):
            attributes[field] = column.tolist()
        class_field = resolve_class_field(list(attributes), class_field)
        class_values = attributes.get(class_field, ())
    shapes = shapely.from_wkb(wkb_geometries, on_invalid="fix")  # closes unclosed rings
    return VectorFeatures(
        geometries=[None if shape is None else shape.__geo_interface__ for shape in shapes],
        class_values=class_values,
        crs=metadata["crs"] or "",
        path=path,
        layer_source=source,
        class_field=class_field or "",
        feature_ids=feature_ids.tolist(),
        attributes=attributes,
        layer_name=layer_name,
    )
