"""A directed acyclic graph of fitted steps. Each node computes named features from earlier ones.

A plan is the list of the nodes that some outputs depend on, in evaluation order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .step import Affine, Step

# The names of the graph's inputs. They are stored in model files.
SPECTRA = "spectra"  # the scaled bands
POSITION = "position"  # row and column
ANCILLARY = "extra"  # the bands of non-spectral rasters, in physical units; NaN for NoData


@dataclass(frozen=True, kw_only=True)
class Node:
    """A named step, which is applied to the concatenated features of `input_names`."""

    name: str
    input_names: tuple[str, ...]
    step: Step


class ComputationGraph:
    """Nodes in topological order, on the inputs SPECTRA, POSITION and, optionally, ANCILLARY."""

    def __init__(self, band_count: int, ancillary_band_count: int = 0) -> None:
        self.nodes: dict[str, Node] = {}
        self.feature_counts = {SPECTRA: band_count, POSITION: 2}
        if ancillary_band_count:
            self.feature_counts[ANCILLARY] = ancillary_band_count

    def add_node(self, name: str, step: Step, *input_names: str) -> str:
        """Add node `name`, which applies `step` to the concatenated `input_names`.

        Return `name`. Raise `ValueError` if it is in use, or if the inputs do not match `step`.
        """
        if name in self.feature_counts:
            raise ValueError(f"Node name {name!r} is already in use.")
        feature_count = self._count_features(input_names)
        if feature_count != step.input_count:
            raise ValueError(
                f"Node {name!r} expects {step.input_count} input features, "
                f"got {feature_count} from {input_names}."
            )
        if step.halo and (len(input_names) != 1 or POSITION in input_names):
            raise ValueError(
                f"Node {name!r} has halo={step.halo} and requires exactly one input "
                f"other than {POSITION!r}, got {input_names}."
            )
        self.nodes[name] = Node(name=name, input_names=input_names, step=step)
        self.feature_counts[name] = step.output_count
        return name

    def add_fused_affine(self, name: str, affine: Affine, input_name: str) -> str:
        """Add node `name` as `add_node` does; if `input_name` is affine too, compose the two."""
        parent = self.nodes.get(input_name)
        if parent and isinstance(parent.step, Affine):
            return self.add_node(name, parent.step.compose(affine), *parent.input_names)
        return self.add_node(name, affine, input_name)

    def create_plan(
        self, output_names: Iterable[str], cached_names: Collection[str] = ()
    ) -> list[Node]:
        """Return the nodes to evaluate for `output_names`, in order, given `cached_names`."""
        required_names = set(output_names)
        reversed_plan = []
        for node in reversed(self.nodes.values()):
            if node.name in required_names and node.name not in cached_names:
                required_names.update(node.input_names)
                reversed_plan.append(node)
        return reversed_plan[::-1]

    def find_first_stage_nodes(
        self, output_names: Sequence[str], cached_names: Collection[str]
    ) -> list[str]:
        """Return the nodes that need a stage of their own before `output_names`, if any.

        A stage reads either the scene or `cached_names`, never both, and a step with a halo reads
        only cached nodes.
        """
        plan = self.create_plan(output_names, cached_names)
        cached_names = set(cached_names)
        input_names = find_plan_inputs(plan, output_names) - {POSITION}
        reads_scene = bool(input_names - cached_names)
        reads_cache = bool(input_names & cached_names)
        # Start with the halo nodes whose input is not cached.
        deferred_names = {
            node.name for node in plan if node.step.halo and node.input_names[0] not in cached_names
        }
        if not deferred_names and not (reads_scene and reads_cache):
            return []

        if reads_scene:
            deferred_names |= cached_names
        for node in plan:
            if deferred_names.intersection(node.input_names):
                deferred_names.add(node.name)

        required_names = list(output_names)
        for node in plan:
            if node.name in deferred_names:
                required_names.extend(node.input_names)
        excluded_names = deferred_names | cached_names | {POSITION}
        first_stage_names = [
            name for name in dict.fromkeys(required_names) if name not in excluded_names
        ]
        return self._minimise_buffered_features(first_stage_names, plan)

    def _minimise_buffered_features(self, names: list[str], plan: Sequence[Node]) -> list[str]:
        """Return `names` with a node replaced by its inputs wherever they add fewer features."""
        halo_input_names = {node.input_names[0] for node in plan if node.step.halo}
        computed_names = {node.name for node in plan}
        for node in reversed(plan):
            if node.name not in names or node.name in halo_input_names or node.step.halo:
                continue
            if not computed_names.issuperset(node.input_names):
                continue
            added_names = [name for name in dict.fromkeys(node.input_names) if name not in names]
            if self._count_features(added_names) < self.feature_counts[node.name]:
                names = [name for name in names if name != node.name] + added_names
        return names

    def _count_features(self, names: Iterable[str]) -> int:
        return sum(self.feature_counts[name] for name in names)

    def evaluate_node(self, name: str, spectra: np.ndarray) -> np.ndarray:
        """Return the (n, features) values of node `name` for the (n, bands) scaled `spectra`.

        The node must depend only on each pixel's spectrum.
        """
        node_values = {SPECTRA: spectra}
        evaluate_plan(self.create_plan([name]), node_values)
        return node_values[name]


def find_plan_inputs(plan: Sequence[Node], output_names: Iterable[str]) -> set[str]:
    """Return the names that `plan` reads or `output_names` lists, and `plan` does not compute."""
    required_names = set(output_names)
    for node in plan:
        required_names.update(node.input_names)
    return required_names - {node.name for node in plan}


def evaluate_plan(plan: Sequence[Node], node_values: dict[str, np.ndarray]) -> None:
    """Add the (pixels, features) values of each node of `plan` to `node_values`, in place."""
    for node in plan:
        inputs = [node_values[name] for name in node.input_names]
        node_values[node.name] = node.step.transform_inputs(inputs)
