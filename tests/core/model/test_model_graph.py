"""`ComputationGraph`."""

import numpy as np
import pytest

from bandfold.core.methods.spatial_context import fit_spatial_context
from bandfold.core.model.graph import SPECTRA, ComputationGraph
from bandfold.core.model.step import Affine


@pytest.mark.parametrize(
    ("output_names", "expected"),
    [
        (["smoothed", "guides", "combined"], {"four_bands", "two_bands"}),
        (["smoothed", "one_band"], {"four_bands", "one_band"}),
    ],
)
def test_first_stage_selects_node_or_input_with_fewer_features(output_names, expected):
    graph = ComputationGraph(20)
    graph.add_node("four_bands", Affine.select_columns(20, np.s_[:4]), SPECTRA)
    graph.add_node("two_bands", Affine.select_columns(20, np.s_[4:6]), SPECTRA)
    graph.add_node("smoothed", fit_spatial_context(np.ones((9, 4)), 4, 1, 2), "four_bands")
    graph.add_node("guides", Affine.select_columns(4, np.s_[:2]), "four_bands")
    graph.add_node("combined", Affine.from_weights(np.ones((6, 5))), "four_bands", "two_bands")
    graph.add_node("one_band", Affine.select_columns(2, np.s_[:1]), "two_bands")
    assert set(graph.find_first_stage_nodes(output_names, ())) == expected
