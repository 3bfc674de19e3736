"""The parameter groups that tasks of several packages share."""

from __future__ import annotations

from dataclasses import dataclass

from .choices import Codec, Correction, Scaling
from .group import ParameterGroup, RunSummary
from .option import define_parameter


@dataclass(frozen=True, kw_only=True)
class TaskParameters(ParameterGroup):
    """The parameters that every task has."""

    threads: int = define_parameter(
        default=0,
        label="Threads (0 = all cores)",
        help="The number of worker threads. At most eight are used.",
        is_reported=False,
        affects_result=False,
    )


@dataclass(frozen=True, kw_only=True)
class SeedParameters(ParameterGroup):
    """The seed of all random number generators."""

    seed: int = define_parameter(
        default=0,
        label="Random seed",
        help="The same seed gives the same result.",
        minimum=0,
        maximum=2_147_483_647,
    )


@dataclass(frozen=True, kw_only=True)
class CorrectionParameters(ParameterGroup):
    """The automatic corrections that may run on a scene."""

    corrections: tuple[Correction, ...] = define_parameter(
        default=tuple(Correction),
        label="Automatic corrections",
        help="A correction runs only if its defect is clearly detected, and the log and the "
        "report give its magnitude. Deselect one to disable it, or write 'none' to disable all. A "
        "correction that was disabled for a saved model stays disabled.",
        allows_empty=True,
    )


@dataclass(frozen=True, kw_only=True)
class SceneParameters(CorrectionParameters, SeedParameters):
    """The bands of a scene that a task uses, and how the scene is sampled and corrected."""

    bands: tuple[int, ...] = define_parameter(
        default=(),
        label="Bands to use",
        help="If none is selected, all bands are used. In qgis_process, repeat the parameter: "
        "BANDS=1 BANDS=3.",
        minimum=1,
        value_type=int,
        is_reported_if_unset=False,
    )
    skip: str = define_parameter(
        default="",
        label="Bands to exclude (such as 1-3, 1340-1450nm)",
        help="Ranges of band numbers or wavelengths. Explore bands lists the bad bands in this "
        "form. Flagged, constant and empty bands are always excluded.",
        is_range_list=True,
        is_reported_if_unset=False,
    )


@dataclass(frozen=True, kw_only=True)
class ScalingParameters(ParameterGroup):
    """How bands are scaled to a common range."""

    scaling: Scaling = define_parameter(
        default=Scaling.PER_BAND,
        label="Scaling",
        help="Per band stretches each band to the same range. Shared applies one stretch to all "
        "bands, which preserves their relative magnitudes.",
    )


@dataclass(frozen=True, kw_only=True)
class SampleParameters(ParameterGroup):
    """The size of the sample on which band distances are computed."""

    sample_pixels: int = define_parameter(
        default=25_000,
        label="Sample size for band distances, in pixels (0 = all)",
        help="A larger scene is sampled in evenly distributed windows; for the Hausdorff "
        "distances it is read in full. Run time is proportional to this number. Above 500 bands, "
        "the default is reduced.",
    )


@dataclass(frozen=True, kw_only=True)
class PreprocessingParameters(SceneParameters, ScalingParameters, SampleParameters):
    """All that determines a scene's usable bands, their scaling and the sample of its pixels."""


@dataclass(frozen=True, kw_only=True)
class LabelParameters(ParameterGroup):
    """How a label raster is read."""

    zero_is_class: bool = define_parameter(
        default=False,
        label="In label rasters, 0 is a class",
        help="By default, both 0 and NoData mean unlabelled.",
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if not run.has_label_raster:
            unused_names.add("zero_is_class")
        return unused_names


@dataclass(frozen=True, kw_only=True)
class SchedulerParameters(ParameterGroup):
    """Where tiles are computed."""

    scheduler: str = define_parameter(
        default="",
        label="Dask scheduler address",
        help="The address of a cluster that you trust, such as tcp://127.0.0.1:8786, on which the "
        "tiles are computed. If empty, they are computed on this computer.",
        is_reported=False,
        affects_result=False,
    )


@dataclass(frozen=True, kw_only=True)
class CompressionParameters(ParameterGroup):
    """How the feature raster is compressed."""

    codec: Codec = define_parameter(
        default=Codec.DEFLATE,
        label="Compression of the features",
        help="All programs read Deflate. Zstandard is faster to write, but some builds of QGIS "
        "cannot open it. None is the fastest, and gives files about 10% larger.",
        affects_result=False,
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if "features" not in run.output_names:
            unused_names.add("codec")
        return unused_names
