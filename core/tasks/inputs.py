"""Opening the inputs of a job: its scene, its labels and its workspace."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..engine.cluster import connect_to_cluster
from ..engine.disk_space import DiskSpaceEstimator
from ..engine.executor import Workspace
from ..engine.grid import Grid
from ..engine.labels import Labels, create_no_overlap_error
from ..engine.region import Region
from ..engine.scene import NoValidPixelError, Scene
from ..fitting.context import FitContext
from ..fitting.mosaicking import mosaic_scenes
from ..fitting.training import require_two_classes
from ..io.label_merging import merge_labels
from ..io.labels import ClassRaster, open_labels, open_mask
from ..io.rasters.alignment import open_ancillary_raster
from ..io.rasters.files import read_raster_shapes, resolve_data_path
from ..io.rasters.scene import read_scene
from ..io.rasters.temporary_copies import create_unpacker
from ..parameters.common import LabelParameters, PreprocessingParameters, SchedulerParameters
from ..parameters.inputs import RasterSource, VectorFeatures
from ..parameters.limits import MAX_ANCILLARY_BANDS
from ..runtime.errors import BandfoldError
from ..runtime.execution import Runtime
from ..runtime.feedback import Phase
from .job import Job


def log_reader_messages(scene: Scene, runtime: Runtime) -> None:
    """Log the messages and warnings that the reader attached to `scene`."""
    for message in scene.info_messages:
        runtime.logger.info(message)
    for warning in scene.warnings:
        runtime.logger.warn(warning)


def open_scene(job: Job, is_legacy_read_mode: bool = False) -> Scene:
    """Return the mosaic of INPUT and MORE_SCENES, with MASK and the ancillary rasters of EXTRA.

    With `is_legacy_read_mode`, INPUT is read exactly as GDAL returns it.
    """
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS)
    if job.request.scene is None:
        raise BandfoldError("No scene was given; choose a raster as INPUT.")
    first_source = replace(job.request.scene, is_legacy_read_mode=is_legacy_read_mode)
    unpacker = create_unpacker(job.outputs.output_directory, job.exit_stack, runtime)

    def read_source(source: RasterSource) -> Scene:
        if job.get_parameters(SchedulerParameters).scheduler:
            scene, files = read_scene(_make_path_absolute(source))
        else:
            scene, files = read_scene(source, unpacker)
        job.register_input_files(files)
        log_reader_messages(scene, runtime)
        return scene

    scene = read_source(first_source)
    additional_sources = _get_additional_sources(job)
    if additional_sources:
        scenes = [scene]
        for source in additional_sources:
            scenes.append(job.apply_datum_transform(read_source(source), scene.grid))
        scenes = _disambiguate_names(scenes, [first_source, *additional_sources])
        scene = mosaic_scenes(scenes, job.get_parameters(PreprocessingParameters), runtime)
    scene = _attach_ancillary_rasters(job, scene)
    scene = _attach_mask(job, scene, runtime)
    _check_minimum_disk_space(job, scene)
    return scene


def _attach_ancillary_rasters(job: Job, scene: Scene) -> Scene:
    for source in job.request.extra:
        transformed_source = job.apply_datum_transform(_make_path_absolute(source), scene.grid)
        raster, files = open_ancillary_raster(transformed_source, scene.grid)
        job.register_input_files(files)
        scene = replace(scene, ancillary_rasters=(*scene.ancillary_rasters, raster))
    if scene.ancillary_band_count > MAX_ANCILLARY_BANDS:
        raise BandfoldError(
            f"EXTRA has {scene.ancillary_band_count:,} bands and the limit is "
            f"{MAX_ANCILLARY_BANDS}; it is for rasters such as height, and spectra go in INPUT."
        )
    return scene


def _attach_mask(job: Job, scene: Scene, runtime: Runtime) -> Scene:
    if job.request.mask is None:
        return scene
    source = job.apply_datum_transform(job.request.mask, scene.grid)
    mask = open_mask(source, scene.grid, runtime)
    if not mask.window.pixel_count:
        raise NoValidPixelError(has_mask=True)
    return replace(scene, mask=mask)


def _disambiguate_names(scenes: Sequence[Scene], sources: Sequence[RasterSource]) -> list[Scene]:
    """Name scenes whose file names are equal by their paths below the common directory."""
    paths = [Path(os.path.abspath(source.path)) for source in sources]
    renamed_scenes = []
    for scene, path in zip(scenes, paths, strict=True):
        same_name_paths = [
            other_path
            for other, other_path in zip(scenes, paths, strict=True)
            if other.name == scene.name
        ]
        if len(same_name_paths) > 1:
            common_parts = os.path.commonprefix(
                [other_path.parts for other_path in same_name_paths]
            )
            scene = replace(scene, name=Path(*path.parts[len(common_parts) :]).as_posix())
        renamed_scenes.append(scene)
    return renamed_scenes


def _check_minimum_disk_space(job: Job, scene: Scene) -> None:
    """Fail before sampling, which is slow on a large scene. Each pass checks its exact needs."""
    estimator = DiskSpaceEstimator(job.outputs.paths)
    min_band_count = 1
    scratch_bytes_per_pixel = 0
    estimator.register_output("features", min_band_count)
    estimator.check_disk_space(
        scene, job.outputs.output_directory, scratch_bytes_per_pixel, job.runtime
    )


def _get_additional_sources(job: Job) -> list[RasterSource]:
    """Return MORE_SCENES without duplicates or INPUT, which the dialog's Select All includes."""
    sources_by_path: dict[str, RasterSource] = {}
    for source in (job.request.scene, *job.request.more_scenes):
        if source:
            sources_by_path.setdefault(_make_path_absolute(source).path, source)
    return list(sources_by_path.values())[1:]


def _make_path_absolute(source: RasterSource) -> RasterSource:
    """Return `source` with an absolute path, since a worker's working directory can differ."""
    path = resolve_data_path(source.path)
    return replace(source, path=os.path.abspath(path) if os.path.exists(path) else path)


def open_class_map(job: Job) -> tuple[ClassRaster, Labels]:
    """Open INPUT as a class map, and return the raster and its labels."""
    if job.request.scene is None:
        raise BandfoldError("No map was given; choose a raster of classes as INPUT.")
    raster = ClassRaster(job.request.scene, grid=None, zero_is_class=True)
    labels = raster.read_labels(job.runtime.start_phase(Phase.READING))
    job.register_input_files(labels.file_paths)
    if not labels.legend:
        raise BandfoldError("The map has no valid pixel; check the file and its no-data value.")
    return raster, labels


def open_label_input(
    job: Job, role: str, grid: Grid, extent: Region | None = None
) -> Labels | None:
    """Return the labels of `role`, "training" or "reference", on `grid`; None if it is not set.

    `extent` is the region in which the labels are needed.
    """
    source = getattr(job.request, role)
    if source is None:
        return None
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS, role)
    source = job.apply_datum_transform(source, grid)
    zero_is_class = job.get_parameters(LabelParameters).zero_is_class
    labels = open_labels(
        source, role, grid, zero_is_class=zero_is_class, runtime=runtime, extent=extent
    )
    job.register_input_files(labels.file_paths)
    return labels


def get_additional_training(job: Job) -> list[VectorFeatures]:
    """Return MORE_TRAINING without TRAINING itself, which the dialog's Select All includes."""
    training = job.request.training
    layers = list(job.request.more_training)
    if isinstance(training, VectorFeatures) and training.layer_source:
        return [layer for layer in layers if layer.layer_source != training.layer_source]
    return layers


def _open_merged_training(job: Job, scene: Scene) -> Labels | None:
    additional_layers = get_additional_training(job)
    if not additional_layers:
        return open_label_input(job, "training", scene.grid, scene.region)
    vector_layers = [
        job.apply_datum_transform(layer, scene.grid)
        for layer in (job.request.training, *additional_layers)
        if isinstance(layer, VectorFeatures)
    ]
    raster_labels = None
    if isinstance(job.request.training, RasterSource):
        raster_labels = open_label_input(job, "training", scene.grid, scene.region)
    first_layer = raster_labels or vector_layers.pop(0)
    runtime = job.runtime.start_phase(Phase.OPENING_INPUTS, "training")
    labels = merge_labels(first_layer, vector_layers, scene.grid, runtime)
    return labels.restrict_to_region(scene.region)


def open_training_labels(job: Job, scene: Scene) -> Labels | None:
    """Return the labels of TRAINING and MORE_TRAINING, or None if neither is set.

    Labels that miss `scene`, or have one class and no LIBRARY, are rejected before any long step.
    """
    labels = _open_merged_training(job, scene)
    if labels is not None:
        if not (labels.window.pixel_count and labels.legend):
            raise create_no_overlap_error("training")
        if job.request.library is None:
            require_two_classes(labels.legend)
    return labels


def open_workspace(job: Job) -> Workspace:
    """Return a workspace in the first output's directory, with the cluster of SCHEDULER if set."""
    cluster = None
    address = job.get_parameters(SchedulerParameters).scheduler
    if address and job.request.scene:
        sources = [
            _make_path_absolute(source)
            for source in (job.request.scene, *job.request.more_scenes, *job.request.extra)
        ]
        path_list = " or ".join(source.path for source in sources)
        read_shapes = partial(read_raster_shapes, sources)
        cluster = job.exit_stack.enter_context(
            connect_to_cluster(address, path_list, read_shapes, job.runtime.without_progress())
        )
    return Workspace(
        scratch_directory=job.outputs.output_directory,
        exit_stack=job.exit_stack,
        cluster=cluster,
        disk_space_estimator=DiskSpaceEstimator(job.outputs.paths),
    )


def create_fit_context(job: Job, scene: Scene) -> FitContext:
    """Sample and preprocess `scene` with the job's parameters."""
    return FitContext.from_scene(
        scene,
        parameters=job.get_parameters(PreprocessingParameters),
        workspace=open_workspace(job),
        runtime=job.runtime,
    )
