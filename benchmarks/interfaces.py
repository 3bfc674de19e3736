"""Speed of every algorithm, method and file format, through qgis_process, Python and the CLI."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bandfold import core
from bandfold.core import cli
from bandfold.core.parameters.choices import Classifier, Distance, Embedding
from tools import headless, stand_ins

from . import scenes
from .timing import Timing, print_header, print_row, time_call, time_commands

INTERFACES = ("qgis_process", "Python", "command")
_LOSSLESS_JPEG_2000 = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}


@dataclass(frozen=True, kw_only=True)
class _TaskCall:
    task_name: str  # a function of bandfold.core
    input_path: Path
    arguments: Mapping[str, object]


def time_qgis_process(
    environment: Mapping[str, str], task_name: str, input_path: Path, **arguments: object
) -> Timing:
    """Time a task in qgis_process. `task_name` and `arguments` are those of the Python API."""
    parameters = {name.upper(): value for name, value in arguments.items()}
    command = headless.build_command(task_name.replace("_", ""), INPUT=input_path, **parameters)
    return time_commands(environment, command)


def time_each_interface(
    environment: Mapping[str, str], task_name: str, input_path: Path, **arguments: object
) -> list[Timing]:
    """Time one run of a task in each of `INTERFACES`. Python's time excludes the start-up."""
    python_timing = time_call(partial(getattr(core, task_name), input_path, **arguments))
    subcommand = next(name for name, (spec, _) in cli.COMMANDS.items() if spec.name == task_name)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]
    cli_timing = time_commands(
        environment, [sys.executable, "-m", "bandfold.core.cli", subcommand, input_path, *options]
    )
    qgis_timing = time_qgis_process(environment, task_name, input_path, **arguments)
    return [qgis_timing, python_timing, Timing(seconds=cli_timing.seconds)]


def _prepare_task_calls(output_directory: Path, scene: scenes.Scene) -> list[_TaskCall]:
    """Return a call of each task with its default outputs. Later calls read earlier outputs."""
    directory = output_directory / scene.path.stem
    directory.mkdir()
    map_path = directory / "map.tif"
    model_path = directory / "m.bandfold"
    raster_path = directory / "raster.tif"
    confidence_path = directory / "confidence.tif"
    library_path = directory / "library.csv"
    scenes.write_library(library_path, spectra_per_class=12)
    product_path = scenes.convert_to_product(scene, "emit").path

    report = {"report": directory / "report.html"}
    features = {"features": raster_path}
    supervised = report | {"training": scene.polygons_path}
    maps = {"classes": map_path, "confidence": confidence_path}
    regression = {"value_field": "class", "quantity": raster_path, "uncertainty": confidence_path}

    def create_call(task_name: str, input_path: Path, **arguments: object) -> _TaskCall:
        return _TaskCall(task_name=task_name, input_path=input_path, arguments=arguments)

    return [
        create_call("open_product", product_path, cube=raster_path),
        create_call("explore_bands", scene.path, **report),
        create_call("select_bands", scene.path, **supervised, **features),
        create_call(
            "reduce_and_classify", scene.path, **supervised, **features, **maps, model=model_path
        ),
        create_call("apply_model", scene.path, **maps, model=model_path),
        create_call("classify", scene.path, **supervised, **maps),
        create_call(
            "cover_fractions", scene.path, **report, library=library_path, fractions=raster_path
        ),
        create_call("map_quantity", scene.path, **supervised, **regression),
        create_call("embed_bands", scene.path, **features),
        create_call("embed_pixels", scene.path, **features),
        create_call("spatial_context", scene.path, **features),
        create_call("compare_methods", scene.path, **supervised),
        create_call("sample_points", map_path, points=directory / "points.gpkg"),
        create_call("assess_accuracy", map_path, **report, reference=scene.polygons_path),
        create_call("finish_map", map_path, **report, classes=raster_path, min_area=10_000),
    ]


def _print_header_by_size(title: str, interfaces: tuple[str, ...]) -> None:
    small_columns = [f"145 × 145: {interface}" for interface in interfaces]
    large_columns = [f"large: {interface}" for interface in interfaces]
    print_header(title, *small_columns, *large_columns)


def benchmark_algorithms(environment: Mapping[str, str], output_directory: Path) -> None:
    """Time each algorithm in each interface, on a small scene and on a million pixels."""
    _print_header_by_size("Algorithm", INTERFACES)
    small_calls = _prepare_task_calls(output_directory, scenes.get_small_scene())
    large_calls = _prepare_task_calls(output_directory, scenes.get_million_pixel_scene())
    for small_call, large_call in zip(small_calls, large_calls, strict=True):
        task_name = small_call.task_name
        run_task = getattr(core, task_name)
        run_task(small_call.input_path, **small_call.arguments)  # compiles the kernels
        timings = []
        for call in (small_call, large_call):
            timings += time_each_interface(
                environment, task_name, call.input_path, **call.arguments
            )
        print_row(task_name, *timings)


def benchmark_choices(environment: Mapping[str, str], output_directory: Path) -> None:
    """Time Reduce and classify with one parameter changed from its default."""
    choice_types = {"distance": Distance, "embedding": Embedding, "classifier": Classifier}
    cases: dict[str, dict[str, Any]] = {}
    for parameter_name, choice_type in choice_types.items():
        for choice in list(choice_type)[1:]:
            cases[f"{parameter_name}: {choice.label}"] = {parameter_name: choice.position}
    cases["embed: spatial pixels"] = {"embed": 2}
    cases["places"] = {"places": output_directory / "places.gpkg"}

    _print_header_by_size("Choice", ("qgis_process",))
    for case_name, overrides in cases.items():
        arguments: dict[str, Any] = {"classes": output_directory / "classes.tif", **overrides}
        small_scene = scenes.get_small_scene()
        # A warm-up run compiles the kernels.
        core.reduce_and_classify(small_scene.path, training=small_scene.polygons_path, **arguments)
        timings = [
            time_qgis_process(
                environment,
                "reduce_and_classify",
                scene.path,
                training=scene.polygons_path,
                **arguments,
            )
            for scene in (small_scene, scenes.get_million_pixel_scene())
        ]
        print_row(case_name, *timings)


def _time_reduce_and_classify(
    environment: Mapping[str, str], output_directory: Path, scene: scenes.Scene
) -> list[Timing]:
    # A warm-up run loads the scene into the operating system's file cache.
    core.embed_bands(scene.path, features=output_directory / "features.tif", embedding="pca")
    return time_each_interface(
        environment,
        "reduce_and_classify",
        scene.path,
        training=scene.polygons_path,
        classes=output_directory / "classes.tif",
    )


def benchmark_layouts(environment: Mapping[str, str], output_directory: Path) -> None:
    """Time Reduce and classify on each file layout."""
    print_header("Reduce and classify, 1 million pixels", *INTERFACES)
    for layout, scene in scenes.get_scenes_by_layout().items():
        print_row(layout, *_time_reduce_and_classify(environment, output_directory, scene))


def benchmark_readers(environment: Mapping[str, str], output_directory: Path) -> None:
    """Time Reduce and classify on each sensor's product, on JPEG 2000 and on 2,000 bands.

    The large scenes have a million pixels, or 250,000 with 2,000 bands.
    """
    geotiff_scenes = (scenes.get_small_scene(), scenes.get_million_pixel_scene())
    cases = {}
    for sensor in stand_ins.PRODUCT_WRITERS:
        cases[sensor] = [scenes.convert_to_product(scene, sensor) for scene in geotiff_scenes]
    cases["JPEG 2000"] = [
        scenes.convert_scene(scene, ".jp2", **_LOSSLESS_JPEG_2000) for scene in geotiff_scenes
    ]
    cases["2,000 bands"] = [
        scenes.get_scene(f"fine-{side}", side, side, band_count=2000) for side in (145, 500)
    ]
    _print_header_by_size("Reduce and classify", INTERFACES)
    for case_name, case_scenes in cases.items():
        timings = []
        for scene in case_scenes:
            timings += _time_reduce_and_classify(environment, output_directory, scene)
        print_row(case_name, *timings)
