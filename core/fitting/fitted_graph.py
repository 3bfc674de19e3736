"""The result of a fit, ready to be applied to all tiles."""

from __future__ import annotations

from dataclasses import dataclass

from ..engine.executor import TileExecutor
from ..model.model import TrainingSceneMetadata
from .graph_builder import GraphBuilder
from .transfer import create_training_metadata


@dataclass(frozen=True, kw_only=True)
class FittedGraph:
    """A finished graph and its executor. It holds no sample, which frees that memory for tiles."""

    executor: TileExecutor
    metadata: TrainingSceneMetadata

    @classmethod
    def from_builder(cls, builder: GraphBuilder, *, will_be_saved: bool) -> FittedGraph:
        """Return the graph of `builder`. Only a saved model needs reference spectra."""
        metadata = create_training_metadata(builder.context, with_references=will_be_saved)
        return cls(executor=builder.executor, metadata=metadata)
