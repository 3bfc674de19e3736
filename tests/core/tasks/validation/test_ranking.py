"""The recommendation of `tasks.validation.ranking`."""

import numpy as np

from bandfold.core.parameters.choices import Classifier, Distance, Embedding, Perturbation
from bandfold.core.tasks.validation.ranking import (
    CandidateMethod,
    MethodResult,
    format_recommendation,
)

ALTERNATIVES = [
    CandidateMethod(embedding=Embedding.KERNEL_PCA, distance=distance)
    for distance in list(Distance)[:5]
]


def recommend_method(accuracies_by_candidate):
    results = [
        MethodResult(
            candidate=candidate,
            classifier=Classifier.AUTOMATIC,
            requested_dimensions=0,
            perturbation_level=0,
            feature_count=15,
            accuracies=np.array(accuracies),
        )
        for candidate, accuracies in accuracies_by_candidate.items()
    ]
    return format_recommendation(results, Perturbation.NONE)


def simulate_recommendation(rng, margin):
    """Recommend from noisy accuracies, in which the last of ALTERNATIVES leads by `margin`."""
    means = [0.5, 0.8, 0.8, 0.8, 0.8, 0.8 + margin]
    pairs = zip([CandidateMethod(), *ALTERNATIVES], means, strict=True)
    return recommend_method({candidate: rng.normal(mean, 0.02, 5) for candidate, mean in pairs})


def test_recommendation_keeps_defaults_unless_lead_is_significant():
    rng = np.random.default_rng(0)
    without_lead = [simulate_recommendation(rng, margin=0) for _ in range(300)]
    with_lead = [simulate_recommendation(rng, margin=0.1) for _ in range(100)]
    assert sum("keep the defaults" in text for text in without_lead) >= 0.95 * 300
    assert sum(text.startswith(f"Use {ALTERNATIVES[-1]}") for text in with_lead) >= 95


def test_recommendation_lists_tied_methods():
    isomap = CandidateMethod(embedding=Embedding.ISOMAP, distance=Distance.HAUSDORFF)
    recommendation = recommend_method(
        {
            CandidateMethod(): [0.50, 0.52, 0.48, 0.51, 0.49],
            isomap: [0.861, 0.74, 0.86, 0.74, 0.805],
            CandidateMethod(embedding=Embedding.MNF): [0.80, 0.80, 0.80, 0.80, 0.80],
        }
    )
    assert recommendation.startswith("No single method is the best")
    assert "Isomap" in recommendation
    assert "MNF" in recommendation
