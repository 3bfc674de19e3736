"""The Processing parameter definitions for a task's inputs, options and outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..core.parameters.choices import Choice
from ..core.parameters.inputs import RASTER_LIST_INPUTS
from ..core.parameters.option import Option
from ..core.parameters.outputs import OUTPUTS, SCALAR_OUTPUTS, OutputKind, OutputSpec
from ..core.tasks.regression.parameters import MAP_QUANTITY
from .layers import has_value, to_value_list
from .translation import tr


@dataclass(frozen=True, kw_only=True)
class ParameterText:
    """The label and the help text of a parameter, before translation."""

    label: str
    help: str


_LAYER_LIST_TEXTS = {
    "extra": ParameterText(
        label="Ancillary data (DEM, CHM)",
        help="Non-spectral rasters, on any grid. Where they have NoData values, only the spectra "
        "are used. A saved model matches them by file name, and otherwise by their order.",
    ),
    "more_scenes": ParameterText(
        label="Additional scenes",
        help="Further flight lines or plots from the same sensor, adjacent or not. All are fitted "
        "and mapped as one mosaic, on the first scene's grid. Where they overlap, the first scene "
        "with valid data is used.",
    ),
    "more_training": ParameterText(
        label="Additional training samples",
        help="Further layers with the same class field, and suggested training points that you "
        "have labelled.",
    ),
}
_AREA_TEXTS = {
    "mask": ParameterText(
        label="Mask (area of interest)",
        help="Only the pixels inside these polygons are used and mapped.",
    ),
    "reachable": ParameterText(
        label="Candidate area for suggested training points",
        help="Points are suggested only inside these polygons. Use the area where you can "
        "determine the true class, such as near roads or within high-resolution imagery.",
    ),
}
_MORE_MEASUREMENTS_TEXT = ParameterText(
    label="Additional plots", help="Further layers with the same field of measured values."
)
_PRODUCT_FILE_PATTERNS = "*.nc *.he5 *.h5 *.xml *.XML *.tif *.TIF *.txt *.TXT *.hdr *.zip *.ZIP"
_LIBRARY_FILE_PATTERNS = "*.sli *.gpkg *.geojson *.csv *.txt"
_DISPLAYED_DECIMAL_COUNT = 2


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


class _RasterParameter(QgsProcessingParameterRasterLayer):
    """A raster whose path `core` validates. QGIS's check would write a statistics sidecar file."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _is_path(value) or super().checkValueIsAcceptable(value, context)


class _RasterListParameter(QgsProcessingParameterMultipleLayers):
    """A list of rasters whose paths `core` validates, as for `_RasterParameter`."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        has_only_paths = all(isinstance(item, str) for item in to_value_list(value))
        return has_only_paths or super().checkValueIsAcceptable(value, context)


class _FileOrDirectoryParameter(QgsProcessingParameterFile):
    """A file parameter that also accepts a directory, which its file filter would reject."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _is_path(value) or super().checkValueIsAcceptable(value, context)


class _CubeDestination(QgsProcessingParameterRasterDestination):
    """The destination of CUBE: the only raster output that can be a VRT, which is its default."""

    def clone(self) -> _CubeDestination:
        copy = _CubeDestination(self.name())
        copy.fromVariantMap(self.toVariantMap())
        return copy

    def defaultFileExtension(self) -> str:
        return "vrt"

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["vrt", "tif"]

    def createFileFilter(self) -> str:
        return f"{tr('VRT files')} (*.vrt);;{tr('GeoTIFF files')} (*.tif)"

    def isSupportedOutputValue(self, value: Any, context: Any) -> tuple[bool, str]:
        return True, ""  # `core` validates the extension


def _configure_parameter(parameter: Any, help_text: str, *, is_advanced: bool = False) -> Any:
    """Translate the label of `parameter`, set its help text and its advanced flag; return it."""
    parameter.setDescription(tr(parameter.description()))
    parameter.setHelp(tr(help_text))
    if is_advanced:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


def create_scene_parameter(text: ParameterText) -> Any:
    """Return the parameter INPUT, for a raster layer."""
    return _configure_parameter(_RasterParameter("INPUT", text.label), text.help)


def create_product_parameter(text: ParameterText) -> Any:
    """Return the parameter INPUT, for a sensor product that QGIS may not recognise as a raster."""
    file_filter = f"{tr('Sensor products')} ({_PRODUCT_FILE_PATTERNS});;{tr('All files')} (*.*)"
    parameter = _FileOrDirectoryParameter("INPUT", text.label, fileFilter=file_filter)
    return _configure_parameter(parameter, text.help)


def create_input_parameters(input_name: str, *, label: str, has_class_field: bool) -> list[Any]:
    """Return the parameters for the `Request` field `input_name`.

    `label` and `has_class_field` apply to training and reference data only.
    """
    if input_name == "model":
        return [_create_model_parameter()]
    if input_name == "library":
        return _create_library_parameters()
    if input_name == "merge":
        return [_create_merge_table_parameter()]
    if input_name in _LAYER_LIST_TEXTS:
        return [_create_layer_list_parameter(input_name, _LAYER_LIST_TEXTS[input_name])]
    if input_name in _AREA_TEXTS:
        return [_create_area_parameter(input_name)]

    name = input_name.upper()
    parameters = [_create_samples_parameter(name, label)]
    if has_class_field:
        parameters.append(_create_class_field_parameter(name))
    raster_help = "A single band of class values, on any grid. Both 0 and NoData mean unlabelled."
    parameters.append(_create_samples_raster_parameter(name, label, raster_help))
    return parameters


def create_measurement_parameters(input_name: str) -> list[Any]:
    """Return the parameters for `input_name`, one of `TRAINING_INPUTS`, in a regression."""
    if input_name == "more_training":
        return [_create_layer_list_parameter(input_name, _MORE_MEASUREMENTS_TEXT)]
    label = "Measured plots"
    option = MAP_QUANTITY.options["value_field"]
    value_field = QgsProcessingParameterField(
        "VALUE_FIELD", option.label, parentLayerParameterName="TRAINING", optional=True
    )
    raster_help = "A single band of values, on any grid. NoData means not measured; 0 is a value."
    return [
        _create_samples_parameter("TRAINING", label),
        _configure_parameter(value_field, option.help),
        _create_samples_raster_parameter("TRAINING", label, raster_help),
    ]


def _create_model_parameter() -> Any:
    parameter = QgsProcessingParameterFile(
        "MODEL", "Saved model", fileFilter=OUTPUTS["model"].file_filter
    )
    return _configure_parameter(parameter, "A .bandfold file: another algorithm's Model output.")


def _create_library_parameters() -> list[Any]:
    file_filter = f"{tr('Spectral libraries')} ({_LIBRARY_FILE_PATTERNS});;{tr('All files')} (*.*)"
    library = _FileOrDirectoryParameter(
        "LIBRARY", "Spectral library", optional=True, fileFilter=file_filter
    )
    library_help = (
        "Reference spectra, instead of training samples or in addition to them: ENVI .sli, "
        "EnMAP-Box's GeoPackage or GeoJSON, CSV, ENVI text, or an ECOSTRESS text file or "
        "directory. The spectra are resampled to the scene's bands and converted to its units."
    )
    class_field = QgsProcessingParameterString(
        "LIBRARY_FIELD", "Library's class field", optional=True
    )
    class_field_help = (
        "If empty, the first of these that exists is used: the class field of the training "
        "samples, the field called 'class', the only field, or the names of the spectra."
    )
    return [
        _configure_parameter(library, library_help),
        _configure_parameter(class_field, class_field_help),
    ]


def _create_merge_table_parameter() -> Any:
    file_filter = f"{tr('Tables')} (*.csv *.tsv *.txt)"
    parameter = QgsProcessingParameterFile(
        "MERGE", "Reclassification table", fileFilter=file_filter, optional=True
    )
    help_text = (
        "A CSV table with a class in its first column, and the class to merge it into in the "
        "second. Classes that are not listed are unchanged."
    )
    return _configure_parameter(parameter, help_text)


def _create_layer_list_parameter(input_name: str, text: ParameterText) -> Any:
    if input_name in RASTER_LIST_INPUTS:
        parameter = _RasterListParameter(
            input_name.upper(), text.label, QgsProcessing.SourceType.TypeRaster, optional=True
        )
    else:
        parameter = QgsProcessingParameterMultipleLayers(
            input_name.upper(), text.label, QgsProcessing.SourceType.TypeVector, optional=True
        )
    return _configure_parameter(parameter, text.help)


def _create_area_parameter(input_name: str) -> Any:
    text = _AREA_TEXTS[input_name]
    parameter = QgsProcessingParameterFeatureSource(
        input_name.upper(), text.label, [QgsProcessing.SourceType.TypeVectorPolygon], optional=True
    )
    return _configure_parameter(parameter, text.help, is_advanced=True)


def _create_samples_parameter(name: str, label: str) -> Any:
    parameter = QgsProcessingParameterFeatureSource(
        name, label, [QgsProcessing.SourceType.TypeVector], optional=True
    )
    help_text = "Polygons, points or lines in any CRS, or a table with the columns lon and lat."
    return _configure_parameter(parameter, help_text)


def _create_samples_raster_parameter(name: str, label: str, help_text: str) -> Any:
    parameter = _RasterParameter(f"{name}_RASTER", f"{label}, as a raster instead", optional=True)
    return _configure_parameter(parameter, help_text, is_advanced=True)


def _create_class_field_parameter(layer_parameter_name: str) -> Any:
    parameter = QgsProcessingParameterField(
        "CLASS_FIELD", "Class field", parentLayerParameterName=layer_parameter_name, optional=True
    )
    help_text = (
        "A field of class names or integers. If empty, the field called 'class' is used, or the "
        "only field."
    )
    return _configure_parameter(parameter, help_text)


def create_option_parameter(option: Option, *, is_advanced: bool) -> Any:
    """Return a parameter of the type that matches `option`."""
    name = option.public_name.upper()
    if name == "BANDS":
        parameter = QgsProcessingParameterBand(
            name, option.label, parentLayerParameterName="INPUT", optional=True, allowMultiple=True
        )
    elif issubclass(option.value_type, Choice):
        parameter = _create_enum_parameter(name, option)
    elif option.value_type is bool:
        parameter = QgsProcessingParameterBoolean(name, option.label, defaultValue=option.default)
    elif option.value_type is str or option.is_list:
        default_text = ", ".join(map(str, option.default))
        parameter = QgsProcessingParameterString(
            name, option.label, defaultValue=default_text or None, optional=True
        )
    else:
        parameter = _create_number_parameter(name, option)
    return _configure_parameter(parameter, option.help, is_advanced=is_advanced)


def _create_enum_parameter(name: str, option: Option) -> Any:
    if option.is_list:
        default_value = [choice.position for choice in option.default]
    else:
        default_value = option.default.position
    return QgsProcessingParameterEnum(
        name,
        option.label,
        options=[tr(choice.label) for choice in option.value_type],
        allowMultiple=option.is_list,
        defaultValue=default_value,
        optional=option.allows_empty,
    )


def _create_number_parameter(name: str, option: Option) -> Any:
    number_types = QgsProcessingParameterNumber.Type
    parameter = QgsProcessingParameterNumber(
        name,
        option.label,
        type=number_types.Integer if option.value_type is int else number_types.Double,
        defaultValue=option.default,
        optional=option.default is None,
        minValue=option.minimum,
    )
    if math.isfinite(option.maximum):
        parameter.setMaximum(option.maximum)
    if option.value_type is float:
        parameter.setMetadata({"widget_wrapper": {"decimals": _DISPLAYED_DECIMAL_COUNT}})
    return parameter


def read_option_value(algorithm: Any, parameters: Any, option: Option, context: Any) -> Any:
    """Return the value of `option` for `core` to validate, or None for the default.

    Plain Python values are returned unconverted, because QGIS would convert an invalid one to 0.
    """
    name = option.public_name.upper()
    value = parameters.get(name)
    if option.allows_empty and value == "":
        return ()
    if not has_value(value):
        return None
    if option.value_type is bool:
        return algorithm.parameterAsBoolean(parameters, name, context)
    if isinstance(value, str | int | float | list):
        return value
    return algorithm.parameterAsString(parameters, name, context) or None


def create_output_parameter(
    output_name: str, output: OutputSpec, *, is_required: bool, is_created_by_default: bool
) -> Any:
    """Return the destination parameter for `output`."""
    keywords: dict[str, Any] = {
        "optional": not is_required,
        "createByDefault": is_required or is_created_by_default,
    }
    parameter_class: Any
    if ".vrt" in output.suffixes:
        parameter_class = _CubeDestination
    elif output.kind is OutputKind.RASTER:
        parameter_class = QgsProcessingParameterRasterDestination
    elif output.kind is OutputKind.VECTOR:
        parameter_class = QgsProcessingParameterFeatureSink  # only a sink offers Save to GeoPackage
    else:
        parameter_class = QgsProcessingParameterFileDestination
        keywords["fileFilter"] = output.file_filter
    parameter = parameter_class(output_name.upper(), output.label, **keywords)
    return _configure_parameter(parameter, output.help)


def create_scalar_output(output_name: str) -> Any:
    """Return the definition of a scalar result, which the model designer can connect."""
    output = SCALAR_OUTPUTS[output_name]
    output_class = QgsProcessingOutputString if output.is_text else QgsProcessingOutputNumber
    return output_class(output_name.upper(), tr(output.label))
