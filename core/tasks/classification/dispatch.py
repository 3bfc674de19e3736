"""The choice between supervised classification and clustering."""

from __future__ import annotations

from ...engine.labels import Labels
from ...fitting.graph_builder import GraphBuilder
from ...fitting.library import LibrarySpectra
from ..reduction.band_features import FeatureNode
from .classification_fit import ClassificationFit
from .clustering import add_clustering_nodes
from .parameters import ClassificationParameters
from .supervised import add_classifier_nodes


def add_classification(
    builder: GraphBuilder,
    features: FeatureNode,
    parameters: ClassificationParameters,
    *,
    labels: Labels | None,
    library: LibrarySpectra | None,
    writes_features: bool,
) -> ClassificationFit:
    """Add `parameters.classifier` on `features`, or k-means without `labels` and `library`.

    If `writes_features` is true, `features` are cached in the same pass as the classifier's inputs.
    """
    if labels is None and library is None:
        return add_clustering_nodes(builder, features, parameters, writes_features=writes_features)
    return add_classifier_nodes(
        builder,
        features,
        parameters,
        labels=labels,
        library=library,
        writes_features=writes_features,
    )
