"""Building a model's computation graph node by node, and evaluating nodes for the next fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.labels import Labels
from ..methods.sample import Sample
from ..model.graph import SPECTRA, Node
from ..model.step import Affine, Step
from ..runtime.execution import Runtime
from .context import FitContext
from .training import TrainingSet, sample_training_pixels


@dataclass(frozen=True, kw_only=True)
class NodeReference:
    """A node of a builder's graph, with the nodes that it is computed from."""

    name: str
    feature_count: int
    ancestry: tuple[Node, ...]  # in evaluation order, ending with itself; empty for an input


class GraphBuilder:
    """The only mutable state of a fit: the graph so far, and the executor that evaluates it."""

    def __init__(self, context: FitContext) -> None:
        self.context = context
        self.executor = context.create_executor()
        self.graph = self.executor.graph
        self._training: tuple[Labels, TrainingSet] | None = None

    @property
    def spectra(self) -> NodeReference:
        """The input node of the scaled bands."""
        return self.get_node(SPECTRA)

    def get_node(self, name: str) -> NodeReference:
        """Return a reference to the existing node `name`."""
        return NodeReference(
            name=name,
            feature_count=self.graph.feature_counts[name],
            ancestry=tuple(self.graph.create_plan([name])),
        )

    def add_node(self, name: str, step: Step, *inputs: NodeReference) -> NodeReference:
        """Add the node `name`, which applies `step` to the concatenated features of `inputs`."""
        self.graph.add_node(name, step, *(node.name for node in inputs))
        return self.get_node(name)

    def add_nodes(self, nodes: Sequence[Node]) -> NodeReference:
        """Add those of `nodes` that the graph lacks, and return a reference to the last one."""
        for node in nodes:
            if node.name not in self.graph.nodes:
                self.graph.add_node(node.name, node.step, *node.input_names)
        return self.get_node(nodes[-1].name)

    def add_affine_node(self, name: str, affine: Affine, source: NodeReference) -> NodeReference:
        """As `add_node`. If `source` is affine too, the two are composed into one product."""
        self.graph.add_fused_affine(name, affine, source.name)
        return self.get_node(name)

    def select_columns(self, name: str, columns: Any, *inputs: NodeReference) -> NodeReference:
        """Add the node `name` with the `columns` (indices, slice or mask) of `inputs`."""
        feature_count = sum(node.feature_count for node in inputs)
        return self.add_node(name, Affine.select_columns(feature_count, columns), *inputs)

    def cache_in_memory(self, nodes: Iterable[NodeReference], runtime: Runtime) -> None:
        """Compute `nodes` for the whole scene in one pass and cache them, if they fit in memory."""
        self.executor.cache_in_memory([node.name for node in nodes], runtime)

    def evaluate_at_pixels(
        self, node: NodeReference, positions: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        """Return the (n, features) values of `node` at `positions`, (n, 2) rows and columns."""
        return self.executor.evaluate_at_pixels([node.name], positions, runtime)[node.name]

    def evaluate_on_sample(
        self, node: NodeReference, runtime: Runtime, sample: Sample | None = None
    ) -> np.ndarray:
        """Return the (pixels, features) values of `node` on `sample`, by default the context's."""
        sample = sample or self.context.sample
        if all(isinstance(ancestor.step, Affine) for ancestor in node.ancestry):
            return self.graph.evaluate_node(node.name, sample.spectra)
        self.cache_in_memory([node], runtime)
        return self.evaluate_at_pixels(node, sample.positions, runtime)

    def sample_training(self, labels: Labels) -> TrainingSet:
        """Return the training pixels of `labels`, which are sampled only once.

        After `cache_in_memory` this reads no pixel, since the cache has the validity mask.
        """
        if self._training is None or self._training[0] is not labels:
            training = sample_training_pixels(
                labels,
                self.executor.read_valid_mask,
                self.context.parameters.seed,
                self.context.runtime.without_progress(),
            )
            self._training = (labels, training)
        return self._training[1]
