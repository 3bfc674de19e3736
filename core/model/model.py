"""A fitted model: its computation graph, and the metadata needed to apply it to a scene."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..parameters.choices import Correction
from .bands import AncillaryBand, Provenance, ScaledBands
from .graph import POSITION, ComputationGraph, Node, find_plan_inputs
from .legend import Legend
from .references import ReferenceSpectra

# Node names. They are stored in model files.
SCORES = "scores"
DECISION = "decision"
NOVELTY = "novelty"
CONFIDENCE = "confidence"
PROBABILITIES = "probabilities"

_DIGEST_HEX_DIGITS = 16


@dataclass(frozen=True)
class TrainingSceneMetadata:
    """Metadata of the scene that a model was fitted on."""

    band_count: int
    wavelengths: np.ndarray | None  # in nanometres, of the bands in use
    provenance: Provenance
    shape: tuple[int, int]
    transform: tuple[float, ...]
    crs: str
    ancillary_bands: tuple[AncillaryBand, ...] = ()
    # If None, no radiometric gain is estimated for another scene.
    reference_spectra: ReferenceSpectra | None = None
    # Format 1 read a scene as GDAL returns it, and matched each band to the nearest one.
    is_legacy_read_mode: bool = False
    corrections: tuple[Correction, ...] = ()  # those that were enabled


@dataclass(frozen=True, kw_only=True)
class RasterOutput:
    """A graph node that is written as a float raster, with one band per feature."""

    node_name: str
    band_names: tuple[str, ...]
    colours: tuple[str, ...] = ()  # one per band if the bands are classes, otherwise empty

    @classmethod
    def from_legend(cls, node_name: str, legend: Legend) -> RasterOutput:
        """Return the output of `node_name` with one band per class, in the order of `legend`."""
        return cls(
            node_name=node_name,
            band_names=tuple(legend.names),
            colours=tuple(legend_class.colour for legend_class in legend.classes),
        )


@dataclass(frozen=True)
class Model:
    """The result of a fit. If it has a legend, the graph's DECISION node is the class map."""

    graph: ComputationGraph
    bands: ScaledBands
    training_scene: TrainingSceneMetadata
    parameters: Mapping[str, Any]
    raster_outputs: Mapping[str, RasterOutput]  # by output name
    step_names: tuple[str, ...] = ()  # the steps that produced the features
    legend: Legend | None = None
    min_confidence: float = 0.0

    @property
    def output_names(self) -> list[str]:
        """The names of the rasters that the model can produce."""
        if self.legend:
            return ["classes", *self.raster_outputs]
        return list(self.raster_outputs)

    @property
    def nodes(self) -> list[Node]:
        """The nodes that the outputs depend on, without the candidates that the fit rejected."""
        output_node_names = [output.node_name for output in self.raster_outputs.values()]
        if self.legend:
            output_node_names.append(DECISION)
        return self.graph.create_plan(output_node_names)

    @property
    def uses_position(self) -> bool:
        """Whether pixel positions are an input, which ties the model to the training grid."""
        return POSITION in find_plan_inputs(self.nodes, output_names=())

    @property
    def provenance(self) -> Provenance:
        """The provenance of the features. Rasters with equal digests have comparable values."""
        scene_provenance = self.training_scene.provenance
        plan = self.graph.create_plan([self.raster_outputs["features"].node_name])
        if not plan:
            return scene_provenance
        digest = hashlib.sha256(scene_provenance.digest.encode() + self.bands.lows.tobytes())
        for node in plan:
            for field in fields(node.step):
                digest.update(np.ascontiguousarray(getattr(node.step, field.name)).data)
        return Provenance(
            step_names=self.step_names,
            digest=digest.hexdigest()[:_DIGEST_HEX_DIGITS],
            lag=scene_provenance.lag,
        )


CONFIDENCE_OUTPUT = RasterOutput(node_name=CONFIDENCE, band_names=("Confidence",))
