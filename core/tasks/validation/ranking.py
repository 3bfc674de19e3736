"""The results of a comparison of methods, their ranking, and the recommendation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ...parameters.choices import Classifier, Distance, Embedding, EmbeddingTarget, Perturbation
from ..classification.parameters import ReduceAndClassifyParameters

# The first level is the clean scene, and the last is the strongest.
PERTURBATION_LEVELS: dict[Perturbation, tuple[float, ...]] = {
    Perturbation.NONE: (0,),
    Perturbation.NOISE: (0, 0.5, 1, 2),  # in each band's standard deviations
    Perturbation.SHIFTS: (0, 1, 2, 4),  # in pixels
}

_MIN_ACCURACY_DIFFERENCE = 0.005
_MIN_CRITICAL_T = 3  # in standard errors
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, kw_only=True)
class CandidateMethod:
    """A dimensionality reduction to evaluate. Without an embedding, the baseline of all bands."""

    embedding: Embedding | None = None
    distance: Distance | None = None
    embed: EmbeddingTarget = EmbeddingTarget.BANDS

    def __str__(self) -> str:
        if self.embedding is None:
            return "All bands"
        name = f"{self.embedding}"
        if self.embed is not EmbeddingTarget.BANDS:
            name += f" of {self.embed.label.lower()}"
        if self.distance:
            name += f", {self.distance}"
        return name


@dataclass(frozen=True, kw_only=True)
class MethodResult:
    """One method's accuracies, at one number of features and one perturbation level."""

    candidate: CandidateMethod
    classifier: Classifier
    requested_dimensions: int  # 0 is automatic
    perturbation_level: float
    feature_count: int  # as used, averaged over the repeats
    accuracies: np.ndarray  # (repeats,)

    @property
    def method_key(self) -> tuple[CandidateMethod, Classifier]:
        """The identity of the method, at any dimensions and any perturbation level."""
        return self.candidate, self.classifier

    @property
    def variant_key(self) -> tuple[CandidateMethod, Classifier, int]:
        """The identity of the method and its dimensions, at any perturbation level."""
        return self.candidate, self.classifier, self.requested_dimensions

    @property
    def mean_accuracy(self) -> float:
        """The mean over the repeats."""
        return float(self.accuracies.mean())

    @property
    def accuracy_std(self) -> float:
        """The sample standard deviation over the repeats."""
        return float(self.accuracies.std(ddof=1))


def select_best_per_method(
    results: list[MethodResult], perturbation_level: float
) -> list[MethodResult]:
    """Return each method's best result at `perturbation_level`, in descending order of accuracy."""
    best_by_method: dict[tuple[CandidateMethod, Classifier], MethodResult] = {}
    for result in sorted(results, key=lambda result: -result.mean_accuracy):
        if result.perturbation_level == perturbation_level:
            best_by_method.setdefault(result.method_key, result)
    return list(best_by_method.values())


def format_recommendation(results: list[MethodResult], perturbation: Perturbation) -> str:
    """Return a text that names the best method or those that tie, or advises the defaults.

    The methods are ranked at the strongest level of `perturbation`.
    """
    ranking = _rank_methods(results, perturbation)
    default_result = _find_default_result(results, ranking[0].perturbation_level)
    improvements = _find_improvements(ranking, default_result) if default_result else []
    best_result = improvements[0] if improvements else ranking[0]
    other_results = [result for result in ranking if result is not best_result]
    tied_results = [
        result for result in other_results if not _is_significantly_better(best_result, result)
    ]

    has_several_classifiers = len({result.classifier for result in results}) > 1
    best_name = _format_method_name(best_result, include_classifier=has_several_classifiers)
    best_accuracy = f"{best_result.mean_accuracy:.1%}"
    if perturbation is not Perturbation.NONE:
        best_accuracy += f" under the strongest {perturbation.label.lower()}"
    highest_mean_sentence = f"The highest mean is {best_accuracy}, for {best_name}."

    if default_result and not improvements:
        text = (
            "No method beats the default one beyond chance, so keep the defaults. They reach "
            f"{default_result.mean_accuracy:.1%}."
        )
        return text if best_result is default_result else f"{text} {highest_mean_sentence}"
    if not default_result and len(tied_results) == len(other_results):
        return (
            f"The differences are within the noise, so keep the defaults. {highest_mean_sentence}"
        )

    comparison = ""
    if default_result:
        comparison = f", against {default_result.mean_accuracy:.1%} for the defaults"
    elif best_result.candidate.embedding:
        baseline = next(result for result in other_results if not result.candidate.embedding)
        comparison = f", against {baseline.mean_accuracy:.1%} for all bands"
    if not tied_results:
        return f"Use {best_name}: it reaches {best_accuracy}{comparison}."
    tied_names = "; ".join(
        _format_method_name(result, include_classifier=has_several_classifiers)
        for result in (best_result, *tied_results)
    )
    return (
        f"No single method is the best. These differ by no more than the noise: {tied_names}. "
        f"The first reaches {best_accuracy}{comparison}."
    )


def _rank_methods(results: list[MethodResult], perturbation: Perturbation) -> list[MethodResult]:
    """Rank the methods at the strongest level, each at its best dimensions on the clean scene."""
    best_clean_results = select_best_per_method(results, perturbation_level=0)
    best_variant_keys = {result.variant_key for result in best_clean_results}
    variant_results = [result for result in results if result.variant_key in best_variant_keys]
    return select_best_per_method(variant_results, PERTURBATION_LEVELS[perturbation][-1])


def _find_default_result(
    results: list[MethodResult], perturbation_level: float
) -> MethodResult | None:
    """Return the result for the defaults of Reduce and classify, if those were evaluated."""
    defaults = ReduceAndClassifyParameters()
    candidate = CandidateMethod(
        embedding=defaults.embedding, distance=defaults.distance, embed=defaults.embed
    )
    default_key = (candidate, defaults.classifier, defaults.dimensions)
    for result in results:
        if result.variant_key == default_key and result.perturbation_level == perturbation_level:
            return result
    return None


def _find_improvements(
    ranking: list[MethodResult], default_result: MethodResult
) -> list[MethodResult]:
    """Return those of `ranking` that are significantly better than `default_result`.

    The best of many methods leads by chance alone, so the test has a Bonferroni correction.
    """
    degrees_of_freedom = len(ranking[0].accuracies) - 1
    t_quantile = stdtrit(degrees_of_freedom, 1 - _SIGNIFICANCE_LEVEL / len(ranking))
    critical_t = max(t_quantile, _MIN_CRITICAL_T)
    return [
        result for result in ranking if _is_significantly_better(result, default_result, critical_t)
    ]


def _is_significantly_better(
    result: MethodResult, other: MethodResult, critical_t: float = _MIN_CRITICAL_T
) -> bool:
    """Return whether `result` is more accurate than `other`, by their paired differences.

    The mean difference must exceed one standard deviation, which more repeats cannot shrink, and
    `critical_t` standard errors, which is the stricter bound with few repeats.
    """
    differences = result.accuracies - other.accuracies
    threshold = differences.std(ddof=1) * max(1, critical_t / len(differences) ** 0.5)
    return bool(differences.mean() > max(threshold, _MIN_ACCURACY_DIFFERENCE))


def _format_method_name(result: MethodResult, *, include_classifier: bool) -> str:
    name = str(result.candidate)
    if result.candidate.embedding:
        name += f" with {result.feature_count} features"
    if include_classifier:
        name += f" ({result.classifier})"
    return name
