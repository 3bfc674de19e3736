"""Evaluating a model over a scene, and writing the requested rasters tile by tile."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ...engine.areas import PixelAreas
from ...engine.executor import TileExecutor
from ...engine.footprint import TrainingFootprint
from ...engine.scene import Scene
from ...engine.tile import Tile
from ...model.columns import CLASS_COLUMN, DECISION_COLUMN_COUNT
from ...model.legend import LegendClass
from ...model.model import CONFIDENCE, DECISION, Model
from ...model.step import Affine
from ...parameters.choices import Codec
from ...parameters.outputs import OUTPUTS
from ...runtime.execution import Runtime
from . import styles
from .class_map import ClassMapWriter, create_unclassified_class
from .rasters import RasterSpec, RasterWriter, open_raster_writer
from .staging import StagedOutputs
from .thumbnail import RGB_BAND_COUNT, Thumbnail

_CLASS_INDEX_NODE = "class of the map"
_SAMPLING_STRIDE_PIXELS = 4  # of the rows and columns from which the commonest classes are found


@dataclass(frozen=True, kw_only=True)
class MapStatistics:
    """The statistics of a class map, for a report."""

    classes: list[LegendClass]  # the model's, then Unclassified if there is a confidence threshold
    thumbnail: np.ndarray  # (rows, columns) class indices; -1 is NoData
    class_areas: np.ndarray  # (classes,)
    area_unit: str


class TileConsumer(Protocol):
    """A receiver of some nodes' values in every tile."""

    @property
    def node_names(self) -> Sequence[str]:
        """The nodes that each tile must contain."""

    def add(self, tile: Tile) -> None:
        """Process `tile`."""


WriterFactory = Callable[[str, RasterSpec], RasterWriter]  # takes the output's name
ClassWriterFactory = Callable[[list[LegendClass]], ClassMapWriter]


class _FloatSink:
    """A consumer that writes one of the model's `raster_outputs` as float32, with a style."""

    def __init__(self, name: str, model: Model, scene: Scene, open_writer: WriterFactory) -> None:
        raster_output = model.raster_outputs[name]
        band_names = raster_output.band_names
        self.output_name = name
        self.node_names = [raster_output.node_name]
        self._class_colours = raster_output.colours
        tags = model.provenance.to_tags() if name == "features" else {}
        spec = RasterSpec(dtype="float32", nodata=np.nan, band_names=band_names, tags=tags)
        self._writer = open_writer(name, spec)
        self._thumbnail: Thumbnail | None = None  # for the contrast stretch
        if not OUTPUTS[name].is_fraction:
            self._thumbnail = Thumbnail(scene.region, min(len(band_names), RGB_BAND_COUNT))
        self._band_sums = np.zeros(len(band_names))

    def add(self, tile: Tile) -> None:
        values = tile.node_values[self.node_names[0]]
        self._writer.write(tile.window, values)
        if self._thumbnail:
            self._thumbnail.add(tile.window, values[..., :RGB_BAND_COUNT])
        elif self._class_colours:
            sample = values[::_SAMPLING_STRIDE_PIXELS, ::_SAMPLING_STRIDE_PIXELS]
            self._band_sums += np.nansum(sample, axis=(0, 1))

    def finalize(self, outputs: StagedOutputs) -> None:
        self._writer.finalize()
        outputs.write_style(self.output_name, self._create_style())

    def _create_style(self) -> str:
        if self._thumbnail:
            stretch_ranges = self._thumbnail.compute_stretch_ranges()
            if OUTPUTS[self.output_name].is_single_band:
                low, high = stretch_ranges[0]
                return styles.create_ramp_style(low, high)
            return styles.create_composite_style(stretch_ranges)
        if len(self._class_colours) >= RGB_BAND_COUNT:
            return styles.create_class_fractions_style(self._band_sums, self._class_colours)
        return styles.create_fraction_style()


class _ClassSink:
    """A consumer that writes the class map, collects its statistics, or does both."""

    def __init__(
        self,
        model: Model,
        scene: Scene,
        open_writer: ClassWriterFactory | None,
        *,
        collect_statistics: bool,
    ) -> None:
        self._min_confidence = model.min_confidence
        self.node_names = [_CLASS_INDEX_NODE]
        self._classes = list(model.legend.classes if model.legend else ())
        if self._min_confidence:
            self.node_names.append(CONFIDENCE)
            self._classes.append(create_unclassified_class(self._classes))
        self._writer = open_writer(self._classes) if open_writer else None
        self._pixel_areas = PixelAreas(scene.grid) if collect_statistics else None
        self._thumbnail = Thumbnail(scene.region, band_count=1)
        self._class_areas = np.zeros(len(self._classes))

    def add(self, tile: Tile) -> None:
        predictions = tile.node_values[_CLASS_INDEX_NODE]
        class_indices = np.where(tile.valid_mask[..., None], predictions, -1).astype(np.intp)
        if self._min_confidence:
            unclassified_index = len(self._classes) - 1
            class_indices[tile.node_values[CONFIDENCE] < self._min_confidence] = unclassified_index
        if self._writer:
            self._writer.write(tile.window, class_indices[..., 0])
        if self._pixel_areas:
            self._thumbnail.add(tile.window, class_indices)
            self._class_areas += self._pixel_areas.compute_class_areas(
                tile.window, class_indices[..., 0], len(self._classes)
            )

    def finalize(self, outputs: StagedOutputs) -> None:
        if self._writer:
            self._writer.finalize()

    def get_statistics(self) -> MapStatistics | None:
        if not self._pixel_areas:
            return None
        return MapStatistics(
            classes=self._classes,
            thumbnail=self._thumbnail.to_class_indices(),
            class_areas=self._class_areas,
            area_unit=self._pixel_areas.unit,
        )


def _check_disk_space(model: Model, executor: TileExecutor, runtime: Runtime) -> None:
    estimator = executor.workspace.disk_space_estimator
    for name, raster_output in model.raster_outputs.items():
        if not OUTPUTS[name].is_fraction:  # values near 0 and 1 may compress to almost nothing
            estimator.register_output(name, len(raster_output.band_names))
    executor.check_disk_space(0, runtime)


def _distribute_tiles(
    executor: TileExecutor, consumers: Sequence[TileConsumer], runtime: Runtime
) -> None:
    node_names = [name for consumer in consumers for name in consumer.node_names]
    if not node_names:
        return
    for tile in executor.compute_tiles(node_names, runtime):
        for consumer in consumers:
            consumer.add(tile)


def write_rasters(
    model: Model,
    executor: TileExecutor,
    outputs: StagedOutputs,
    collect_statistics: bool,
    runtime: Runtime,
    training_footprint: TrainingFootprint | None = None,
    tile_consumers: Sequence[TileConsumer] = (),
    codec: Codec = Codec.DEFLATE,
) -> MapStatistics | None:
    """Stage the rasters of `model` that are among `outputs`, in one pass over the scene.

    Return the class map's statistics if `collect_statistics` is true. `training_footprint` is
    stored in the class map's tags, `tile_consumers` receive every tile too, and `codec` applies to
    FEATURES only.
    """
    scene = executor.scene
    _check_disk_space(model, executor, runtime)
    settings_tags = {"BANDFOLD_SETTINGS": json.dumps(model.parameters)}
    class_sink = None
    with ExitStack() as exit_stack:

        def open_float_writer(name: str, spec: RasterSpec) -> RasterWriter:
            tags = {**settings_tags, **spec.tags}
            spec = replace(spec, tags=tags, thread_count=runtime.thread_count)
            if name == "features":
                spec = replace(spec, codec=codec)
            return open_raster_writer(outputs, name, scene.grid, spec, scene.region, exit_stack)

        def open_class_writer(classes: list[LegendClass]) -> ClassMapWriter:
            tags = dict(settings_tags)
            if training_footprint:
                tags |= training_footprint.to_tags(scene.grid)
            return ClassMapWriter(outputs, classes, scene.grid, scene.region, tags, exit_stack)

        sinks: list[_FloatSink | _ClassSink] = [
            _FloatSink(name, model, scene, open_float_writer)
            for name in model.raster_outputs
            if name in outputs
        ]
        if model.legend and ("classes" in outputs or collect_statistics):
            # The margin column is not needed, so the workers do not send it.
            select_class = Affine.select_columns(DECISION_COLUMN_COUNT, [CLASS_COLUMN])
            executor.graph.add_node(_CLASS_INDEX_NODE, select_class, DECISION)
            open_writer = open_class_writer if "classes" in outputs else None
            class_sink = _ClassSink(
                model, scene, open_writer, collect_statistics=collect_statistics
            )
            sinks.append(class_sink)
        _distribute_tiles(executor, [*sinks, *tile_consumers], runtime)
        for sink in sinks:
            sink.finalize(outputs)
    return class_sink.get_statistics() if class_sink else None
