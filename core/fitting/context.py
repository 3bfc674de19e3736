"""The read-only inputs of every fit: a preprocessed scene and a sample of its pixels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..engine.executor import TileExecutor, Workspace
from ..engine.labels import create_buffer_mask
from ..engine.scene import NoValidPixelError, Scene
from ..methods.sample import Sample
from ..model.bands import ScaledBands
from ..model.graph import ComputationGraph
from ..parameters.common import PreprocessingParameters
from ..runtime.execution import Runtime
from ..runtime.feedback import Phase
from .cache import FitCache
from .sampling import limit_pixel_count, read_sample
from .scene_statistics import compute_scene_statistics


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """What fitting functions read. Those that add steps to a model take a `GraphBuilder`."""

    scene: Scene  # with its automatic corrections
    bands: ScaledBands  # the bands in use, and their scaling
    excluded_bands: Mapping[int, str]  # the reason, by band index
    sample: Sample
    parameters: PreprocessingParameters
    workspace: Workspace
    runtime: Runtime
    cache: FitCache = field(default_factory=FitCache)

    @classmethod
    def from_scene(
        cls,
        scene: Scene,
        *,
        parameters: PreprocessingParameters,
        workspace: Workspace,
        runtime: Runtime,
    ) -> FitContext:
        """Sample and correct `scene`, and determine its usable bands and their scaling."""
        statistics = compute_scene_statistics(
            scene, parameters, runtime.start_phase(Phase.SAMPLING_SCENE)
        )
        scene = statistics.scene
        runtime.logger.info(
            f"Using {len(statistics.bands.indices)} of {scene.band_count} bands, "
            f"{scene.grid.width:,} × {scene.grid.height:,} pixels."
        )
        return cls(
            scene=scene,
            bands=statistics.bands,
            excluded_bands=statistics.excluded_bands,
            sample=statistics.sample,
            parameters=parameters,
            workspace=workspace,
            runtime=runtime,
        )

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The wavelengths in nm of the bands in use, if the scene has any."""
        return self.scene.get_wavelengths(self.bands)

    def create_executor(self) -> TileExecutor:
        """Return an executor on the scene, whose graph has only its input nodes."""
        graph = ComputationGraph(len(self.bands.indices), self.scene.ancillary_band_count)
        return TileExecutor(self.scene, self.bands, graph, self.workspace)

    def read_local_sample(
        self, positions: np.ndarray, *, radius: int, pixel_count: int, runtime: Runtime
    ) -> Sample:
        """Return about `pixel_count` valid pixels within `radius` pixels of `positions`, (n, 2).

        If there are none, return the sample of the whole scene.
        """
        if len(positions) == 0:
            return self.sample
        return self.cache.get_or_replace(
            _read_local_sample, positions, radius, pixel_count, context=self, runtime=runtime
        )


def _read_local_sample(
    positions: np.ndarray, radius: int, pixel_count: int, *, context: FitContext, runtime: Runtime
) -> Sample:
    scene = context.scene
    band_indices = context.bands.indices
    masked_scene = replace(
        scene, mask=create_buffer_mask(positions, radius, scene.grid, scene.mask)
    )
    pixel_count = limit_pixel_count(pixel_count, len(band_indices))
    try:
        stored_sample = read_sample(
            masked_scene,
            band_indices,
            pixel_count,
            context.parameters.seed,
            runtime,
            is_mask_sparse=True,
        )
        sample = stored_sample.to_scaled_sample(
            np.arange(len(band_indices)), scene.create_scaler(context.bands), runtime
        )
    except NoValidPixelError:  # sampling the training pixels reports the cause
        return context.sample
    return replace(sample, lag=context.sample.lag)
