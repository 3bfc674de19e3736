"""The inputs of a job, as plain records that QGIS can create before any dependency is imported."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..runtime.errors import BandfoldError
from .common import TaskParameters

# Groups of the field names of `Request`.
RASTER_LIST_INPUTS = ("extra", "more_scenes")  # lists of rasters
AREA_INPUTS = ("mask", "reachable")  # polygons without classes
LABEL_INPUTS = ("training", "reference")  # either vector features or a label raster
TRAINING_INPUTS = ("training", "more_training")
FILE_INPUTS = ("model", "merge")  # paths of files that are not layers

# Attribute fields of vector layers.
LABEL_FIELD = "class"  # filled in by users, on validation points and suggested training points
DESIGN_FIELDS = ("stratum", "weight", "drawn")  # the sampling design of validation points
QUERY_POINT_FIELDS = ("rank", "reason")  # of suggested training points
ALL_FIELDS = "*"  # in place of a class field: read all attributes, and no classes
_ID_FIELDS = ("fid", "id")

PointTransform = Callable[[float, float], tuple[float, float]]
# Returns the QGIS project's transform from a source CRS to a target CRS, or None if the project
# leaves the choice of the coordinate operation to PROJ.
PointTransformFactory = Callable[[str, str], PointTransform | None]


@dataclass(frozen=True)
class RasterSource:
    """A raster file, with the properties of its QGIS layer, which GDAL cannot read."""

    path: str
    crs: str = ""  # overrides the file's CRS
    # The user's additional NoData values, as (minimum, maximum) ranges by band number.
    nodata_ranges: Mapping[int, Sequence[tuple[float, float]]] = field(default_factory=dict)
    # The numbers of the bands whose NoData value in the file is disabled.
    ignored_nodata_bands: frozenset[int] = frozenset()
    open_options: Mapping[str, str] = field(default_factory=dict)
    legend: Mapping[int, tuple[str, str]] = field(default_factory=dict)  # value: (name, colour)
    # The (x, y) offset that the project's datum transformation causes, in the raster's CRS.
    datum_shift: tuple[float, float] = (0, 0)
    # Use the values as GDAL returns them, without a scale from a header or a sidecar file.
    is_legacy_read_mode: bool = False


@dataclass(frozen=True)
class VectorFeatures:
    """Vector features, as GeoJSON-like geometries and, for labels, one class value for each."""

    geometries: Sequence[Mapping[str, Any] | None]
    class_values: Sequence[Any] = ()
    crs: str = ""
    class_colours: Sequence[tuple[Any, str]] = ()  # (class value, colour) from the layer's style
    path: str = ""  # of the source file, if there is one
    layer_source: str = ""  # a QGIS data source that loads exactly these features, if one exists
    class_field: str = ""
    feature_ids: Sequence[int] = ()  # as QGIS shows them; if empty, features are numbered from 0
    attributes: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # by field name
    layer_name: str = ""  # within the file, if one was specified


@dataclass(frozen=True)
class LibraryFile:
    """A spectral library file and the name of its class field."""

    path: str
    field: str = ""
    is_field_optional: bool = False  # `field` is the training layer's, so the library may lack it

    @classmethod
    def from_parameters(
        cls, path: str, *, library_field: str, class_field: str, has_training_layer: bool
    ) -> LibraryFile:
        """Return the library at `path`. An empty `library_field` defaults to `class_field`."""
        return cls(
            path=path,
            field=library_field or class_field,
            is_field_optional=not library_field and has_training_layer,
        )


@dataclass(frozen=True)
class Request:
    """The inputs and parameters of one run, and the path of each requested output.

    The inputs' field names are the API's keywords and, in upper case, the Processing parameters.
    """

    scene: RasterSource | None
    parameters: TaskParameters = field(default_factory=TaskParameters)
    outputs: Mapping[str, Path] = field(default_factory=dict)
    training: VectorFeatures | RasterSource | None = None
    reference: VectorFeatures | RasterSource | None = None
    mask: VectorFeatures | None = None
    model: Path | None = None
    library: LibraryFile | None = None
    extra: Sequence[RasterSource] = ()  # ancillary rasters, such as a DEM
    more_scenes: Sequence[RasterSource] = ()
    more_training: Sequence[VectorFeatures] = ()
    reachable: VectorFeatures | None = None  # the candidate area of active learning
    reprojection: PointTransformFactory | None = None
    merge: Path | None = None  # a reclassification table
    output_layer_names: Mapping[str, str] = field(default_factory=dict)  # within GeoPackages

    @property
    def has_training_data(self) -> bool:
        """Whether the request has any training samples or a spectral library."""
        return bool(self.training or self.more_training or self.library)


def resolve_class_field(field_names: Sequence[str], requested_name: str) -> str:
    """Return the item of `field_names` that matches `requested_name`, ignoring case and padding.

    An empty `requested_name` selects the field called 'class', or else the only field that is not
    an ID. `ALL_FIELDS` is returned unchanged.
    """
    if requested_name in field_names or requested_name == ALL_FIELDS:
        return requested_name
    normalised_name = requested_name.strip().casefold() or LABEL_FIELD
    matching_names = [name for name in field_names if name.strip().casefold() == normalised_name]
    if len(matching_names) == 1:
        return matching_names[0]
    # Suggested training points have LABEL_FIELD, whatever the training layer's field is called.
    has_query_point_fields = {LABEL_FIELD, *QUERY_POINT_FIELDS} <= set(field_names)
    if not matching_names and has_query_point_fields:
        return LABEL_FIELD
    non_id_names = [name for name in field_names if name.casefold() not in _ID_FIELDS]
    if not requested_name and len(non_id_names) == 1:
        return non_id_names[0]
    if requested_name:
        cause = f"The layer has no class field '{requested_name}'"
    else:
        cause = "No class field was chosen"
    valid_names = ", ".join(field_names) or "it has no fields"
    raise BandfoldError(f"{cause}; set CLASS_FIELD to one of: {valid_names}.")
