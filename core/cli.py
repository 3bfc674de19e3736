"""The `bandfold` command. Exit codes: 1 for an error, 2 for invalid usage, 130 if cancelled."""

from __future__ import annotations

import argparse
import gc
import io
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .parameters.choices import Choice
from .parameters.option import Option
from .parameters.task_spec import TaskSpec
from .runtime.errors import BandfoldError, Cancelled
from .runtime.feedback import Feedback
from .runtime.version import VERSION
from .tasks import registry

if TYPE_CHECKING:
    from .terminal import TerminalFeedback

_EXIT_SUCCESS = 0
_EXIT_ERROR = 1
_EXIT_CANCELLED = 130

# The task and the summary of each subcommand.
COMMANDS = {
    "open": (registry.OPEN_PRODUCT, "Convert a sensor product to a georeferenced raster."),
    "explore": (registry.EXPLORE_BANDS, "Detect bad bands and estimate the intrinsic dimension."),
    "select": (registry.SELECT_BANDS, "Select the most informative bands."),
    "map": (registry.REDUCE_AND_CLASSIFY, "Reduce a scene's dimensionality and classify it."),
    "classify": (registry.CLASSIFY, "Classify a scene or a feature raster."),
    "fractions": (registry.COVER_FRACTIONS, "Estimate cover fractions by spectral unmixing."),
    "quantity": (registry.MAP_QUANTITY, "Predict a variable, such as biomass, by regression."),
    "apply": (registry.APPLY_MODEL, "Apply a saved model to a scene."),
    "embed-bands": (registry.EMBED_BANDS, "Reduce the bands to a few features (PCA, MNF, others)."),
    "embed-pixels": (registry.EMBED_PIXELS, "Embed the pixels by manifold learning."),
    "context": (registry.SPATIAL_CONTEXT, "Smooth features with an edge-preserving filter."),
    "compare": (registry.COMPARE_METHODS, "Evaluate several methods on the same splits."),
    "sample": (registry.SAMPLE_POINTS, "Draw a stratified random sample of validation points."),
    "assess": (registry.ASSESS_ACCURACY, "Assess the accuracy of a classified map."),
    "finish": (registry.FINISH_MAP, "Reclassify, sieve and polygonize a classified map."),
}
_SCENE_HELP_BY_METAVAR = {
    "PRODUCT": "a sensor product: its main file, a sidecar file, its directory or its ZIP archive",
    "SCENE": "a raster with at least two bands, or a sensor product",
    "MAP": "a classified raster",
}
_INPUT_HELP = {
    "training": "a raster of labels or values, or a vector file of polygons, points or lines",
    "reference": "labelled validation points, another vector file, or a label raster",
    "more_training": "additional vector files with the same class field, such as labelled "
    "suggested training points",
    "reachable": "a vector file of polygons, within which training points are suggested",
    "mask": "a vector file of polygons; only this area of interest is processed",
    "extra": "an ancillary raster, such as a DEM or a CHM, on any grid; may be repeated",
    "more_scenes": "additional flight lines or plots from the same sensor, processed as one mosaic",
    "merge": "a reclassification table: a CSV file of class and parent class",
    "library": "a spectral library: ENVI .sli, GeoPackage, GeoJSON, CSV, ECOSTRESS or ENVI text",
    "model": "a .bandfold file, saved by 'bandfold map --model'",
}
_REQUIRED_INPUTS = ("model", "reference")
_REQUIRED_OUTPUTS = ("points", "cube")


class _StoreOnceAction(argparse.Action):
    """Stores a path, and rejects a second one, which would silently replace the first.

    A repeated --training is appended to --more-training, if the subcommand has that option.
    """

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) in (None, values):
            setattr(namespace, self.dest, values)
        elif self.dest == "training" and hasattr(namespace, "more_training"):
            namespace.more_training = [*(namespace.more_training or ()), values]
        else:
            parser.error(f"{option_string} is given twice, but takes one file.")


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _escape_help(text: str) -> str:
    """Escape `text` for argparse, which applies %-formatting to help strings."""
    return text.replace("%", "%%")


def _get_scene_metavar(spec: TaskSpec) -> str:
    if "cube" in spec.outputs:
        return "PRODUCT"
    if "mask" in spec.inputs:
        return "SCENE"
    return "MAP"


def _add_input_arguments(parser: argparse.ArgumentParser, spec: TaskSpec) -> None:
    metavar = _get_scene_metavar(spec)
    parser.add_argument("scene", metavar=metavar, help=_SCENE_HELP_BY_METAVAR[metavar])
    for input_name in spec.inputs:
        keywords: dict[str, Any]
        if input_name in ("more_scenes", "more_training"):
            keywords = {"action": "extend", "nargs": "+"}
        elif input_name == "extra":
            keywords = {"action": "append"}
        else:
            keywords = {"action": _StoreOnceAction}
        parser.add_argument(
            _format_flag(input_name),
            metavar="FILE",
            required=input_name in _REQUIRED_INPUTS,
            help=_INPUT_HELP[input_name],
            **keywords,
        )
    if any(map(spec.has_classes, spec.inputs)):
        parser.add_argument("--class-field", metavar="NAME", help="the vector file's class field")
    if "library" in spec.inputs:
        parser.add_argument("--library-field", metavar="NAME", help="the library's class field")


def _add_output_arguments(parser: argparse.ArgumentParser, spec: TaskSpec) -> None:
    group = parser.add_argument_group("outputs")
    for output_name in spec.outputs:
        output = spec.get_output(output_name)
        is_main_map = spec is registry.REDUCE_AND_CLASSIFY and output_name == "classes"
        group.add_argument(
            _format_flag(output_name),
            action=_StoreOnceAction,
            metavar=f"OUT{output.suffixes[0]}",
            required=output_name in _REQUIRED_OUTPUTS or is_main_map,
            help=_escape_help(output.help),
        )


def _format_option_help(option: Option) -> str:
    if option.public_name == "bands":  # the dialog's text describes the syntax of qgis_process
        return "Band numbers to use, such as 1,3,5. Default: all."
    if option.default in (None, "", ()):
        return option.format_help()
    defaults = option.default if option.is_list else [option.default]
    default_texts = [value.key if isinstance(value, Choice) else str(value) for value in defaults]
    return f"{option.format_help()} Default: {','.join(default_texts)}."


def _add_option_arguments(parser: argparse.ArgumentParser, spec: TaskSpec) -> None:
    group = parser.add_argument_group("settings")
    for option in spec.options.values():
        keywords: dict[str, Any] = {}
        if option.value_type is bool:
            keywords["action"] = argparse.BooleanOptionalAction
        elif issubclass(option.value_type, Choice):
            keywords["metavar"] = "NAME"
        if option.is_list or option.is_range_list:
            keywords["action"] = "append"
        help_text = _escape_help(_format_option_help(option))
        group.add_argument(_format_flag(option.public_name), help=help_text, **keywords)


def _create_parser() -> argparse.ArgumentParser:
    """Return the parser. Each subcommand sets `spec` to its task, and `demo` sets it to None."""
    parser = argparse.ArgumentParser(
        prog="bandfold", description="Classification and analysis of hyperspectral scenes."
    )
    parser.add_argument("--version", action="version", version=f"bandfold {VERSION}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    for command_name, (spec, summary) in COMMANDS.items():
        task_parser = subparsers.add_parser(command_name, help=summary, description=summary)
        task_parser.set_defaults(spec=spec)
        _add_input_arguments(task_parser, spec)
        _add_output_arguments(task_parser, spec)
        _add_option_arguments(task_parser, spec)

    sample_parser = subparsers.add_parser(
        "load-sample", help="Write the sample scene and its training polygons."
    )
    sample_parser.add_argument("scene", metavar="OUT.tif")
    sample_parser.add_argument(
        "--training", metavar="OUT.gpkg", required=True, action=_StoreOnceAction
    )
    sample_parser.set_defaults(spec=registry.LOAD_SAMPLE)

    demo_parser = subparsers.add_parser(
        "demo", help="Classify the sample scene and assess the map's accuracy."
    )
    demo_parser.add_argument(
        "output_directory",
        nargs="?",
        default="bandfold-demo",
        type=Path,
        help="default: bandfold-demo",
    )
    demo_parser.set_defaults(spec=None)
    return parser


def _run_demo(output_directory: Path, feedback: Feedback) -> None:
    from .api import assess_accuracy, reduce_and_classify
    from .io.sample_scene import write_sample_dataset

    sample_directory = output_directory / "sample"
    write_sample_dataset(sample_directory)
    training_path = sample_directory / "training.geojson"
    classes_path = output_directory / "classes.tif"
    reduce_and_classify(
        sample_directory / "scene.tif",
        training=training_path,
        classes=classes_path,
        features=output_directory / "features.tif",
        report=output_directory / "report.html",
        feedback=feedback,
    )
    assessment = assess_accuracy(
        classes_path, reference=sample_directory / "reference.geojson", training=training_path
    )
    print(
        f"Wrote {classes_path}. Overall accuracy, excluding the training pixels: "
        f"{assessment['accuracy']:.1%}"
    )


def _check_has_primary_output(spec: TaskSpec, arguments: Mapping[str, Any]) -> None:
    """Raise BandfoldError if the API would return arrays, which the command cannot output."""
    if spec.raster_outputs and not any(arguments[name] for name in spec.primary_outputs):
        flags = " or ".join(map(_format_flag, spec.primary_outputs))
        raise BandfoldError(f"No output was chosen; give {flags}.")


def _print_results(results: Mapping[str, Any], feedback: TerminalFeedback) -> None:
    feedback.close()
    for name, value in results.items():
        if value is not None:  # None is a scalar result that could not be estimated
            print(f"{name}: {value}")


def _import_api_without_garbage_collection() -> None:
    """Import the libraries, whose objects are permanent; scanning them would take about 0.2 s."""
    gc.disable()
    from . import api  # noqa: F401

    gc.freeze()
    gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default `sys.argv[1:]`, and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe defaults to the code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = vars(_create_parser().parse_args(argv))
    # These imports are slow, so they follow parsing, which handles --help.
    if argv is None:  # the process belongs to the command
        _import_api_without_garbage_collection()
    from . import api
    from .terminal import TerminalFeedback

    spec = arguments.pop("spec")
    feedback = TerminalFeedback()
    previous_handlers = {}
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[signal_number] = signal.signal(signal_number, feedback.handle_signal)
    try:
        if spec is None:
            _run_demo(arguments["output_directory"], feedback)
        else:
            _check_has_primary_output(spec, arguments)
            api_function = getattr(api, spec.name)
            _print_results(api_function(**arguments, feedback=feedback), feedback)
    except (BandfoldError, OSError) as error:
        feedback.close()
        print(f"bandfold: {error}", file=sys.stderr)
        return _EXIT_CANCELLED if isinstance(error, Cancelled) else _EXIT_ERROR
    finally:
        feedback.close()
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    return _EXIT_SUCCESS


if __name__ == "__main__":
    sys.exit(main())
