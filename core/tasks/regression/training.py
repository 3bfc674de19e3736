"""Fitting an ensemble of Gaussian process regressions to the measured values of field plots.

A plot is a point, a polygon or one pixel of a raster of values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...engine.label_status import format_id_list
from ...engine.labels import create_no_overlap_error
from ...engine.tile import NodeValues
from ...fitting.graph_builder import GraphBuilder, NodeReference
from ...methods.gaussian_process import (
    FittedGaussianProcess,
    assign_spatial_blocks,
    fit_ensemble_weights,
    fit_gaussian_process,
    fit_prediction_intervals,
)
from ...methods.regression import EXPONENTIAL_POWER, GAUSSIAN_POWER, ClippedWeightedSum
from ...model.bands import ScaledBands
from ...model.graph import ANCILLARY, SPECTRA, Node
from ...runtime.errors import BandfoldError
from ...runtime.execution import Runtime
from ...runtime.feedback import Phase
from .predictors import (
    add_missing_data_fallback,
    evaluate_last_node,
    fit_ancillary_view,
    fit_pca_view,
    read_inputs_at_pixels,
)

MAX_PLOT_COUNT = 2000
NO_FEATURE_ID = -1  # of a plot that is a raster's pixel

_MIN_PLOT_COUNT = 10  # fewer cannot calibrate a 90% interval
_MAX_PCA_PIXEL_COUNT = 10_000  # of the scene sample
_WHITENING_POWERS = (0, 0.5)
_KERNEL_POWERS = (EXPONENTIAL_POWER, GAUSSIAN_POWER)
_ANCILLARY_WEIGHTS = (0.3, 1.5)  # relative to the spectral features
_MAX_CONCURRENT_FIT_COUNT = 2  # each fit holds several (plots, plots) matrices


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The measured value of each plot, and a sample of its pixels."""

    name: str  # of the measured variable
    values: np.ndarray  # (plots,)
    feature_ids: np.ndarray  # (plots,): the vector feature's id, or NO_FEATURE_ID
    plot_indices: np.ndarray  # (pixels,): the plot that each pixel belongs to
    positions: np.ndarray  # (pixels, 2): row and column


@dataclass(frozen=True, kw_only=True)
class Plots:
    """The training samples of a regression: plots, with the means over their pixels."""

    values: np.ndarray  # (plots,): as measured
    feature_ids: np.ndarray  # (plots,)
    positions: np.ndarray  # (plots, 2): mean row and column
    node_values: NodeValues  # (plots, bands) means of SPECTRA, and of ANCILLARY if there is any

    def select_subset(self, mask: np.ndarray) -> Plots:
        """Return the plots at which the (plots,) `mask` is true."""
        return Plots(
            values=self.values[mask],
            feature_ids=self.feature_ids[mask],
            positions=self.positions[mask],
            node_values={name: values[mask] for name, values in self.node_values.items()},
        )


@dataclass(frozen=True, kw_only=True)
class RegressionResult:
    """The output nodes of a fitted regression, and its spatial cross-validation."""

    name: str  # of the measured variable
    prediction_node_name: str
    uncertainty_node_name: str  # the half-width of the 90% prediction interval
    plots: Plots
    held_out_predictions: np.ndarray  # (plots,)
    block_count: int  # of the cross-validation

    @property
    def prediction_errors(self) -> np.ndarray:
        """The (plots,) held-out predictions minus the measured values."""
        return self.held_out_predictions - self.plots.values

    @property
    def rmse(self) -> float:
        """The root-mean-square error, in the unit of the measurements."""
        return float(np.sqrt(np.mean(np.square(self.prediction_errors))))

    @property
    def r2(self) -> float:
        """The coefficient of determination, 1 - RMSE² / variance of the measured values."""
        return float(1 - self.rmse**2 / self.plots.values.var())


@dataclass(frozen=True, kw_only=True)
class _MemberSpec:
    """The inputs and the kernel of one candidate member of the ensemble."""

    spectral_view: list[Node]
    ancillary_weight: float
    kernel_power: int


@dataclass(frozen=True, kw_only=True)
class _Ensemble:
    prediction: NodeReference
    uncertainty: NodeReference
    held_out_predictions: np.ndarray  # (plots,)


def fit_regression(builder: GraphBuilder, measurements: Measurements) -> RegressionResult:
    """Add to `builder` an ensemble of Gaussian processes that predicts `measurements`.

    Its members use different PCA views of the spectra. With ancillary data, a second ensemble
    uses that too, and the first applies only where it is missing.
    """
    context = builder.context
    plots = _read_plot_means(builder, measurements)
    ensemble_count = 2 if ANCILLARY in plots.node_values else 1
    runtimes = context.runtime.start_phase(Phase.FITTING).split(ensemble_count)
    sample_spectra = context.sample.spectra
    stride = len(sample_spectra) // _MAX_PCA_PIXEL_COUNT + 1
    spectra = np.vstack([sample_spectra[::stride], plots.node_values[SPECTRA]])
    views = _fit_spectral_views(spectra, context.bands, runtimes[0])

    ensemble = _add_ensemble(builder, views, plots, ancillary_view=None, runtime=runtimes[0])
    prediction = ensemble.prediction
    uncertainty = ensemble.uncertainty
    held_out_predictions = ensemble.held_out_predictions
    if ANCILLARY in plots.node_values:
        has_ancillary = ~np.isnan(plots.node_values[ANCILLARY][:, 0])
        ancillary_plots = plots.select_subset(has_ancillary)
        _check_plots(ancillary_plots, location="where EXTRA has data")
        ancillary_ensemble = _add_ensemble(
            builder,
            views,
            ancillary_plots,
            ancillary_view=fit_ancillary_view(ancillary_plots.node_values[ANCILLARY]),
            runtime=runtimes[1],
        )
        held_out_predictions[has_ancillary] = ancillary_ensemble.held_out_predictions
        prediction = add_missing_data_fallback(
            builder, primary=ancillary_ensemble.prediction, fallback=prediction
        )
        uncertainty = add_missing_data_fallback(
            builder, primary=ancillary_ensemble.uncertainty, fallback=uncertainty
        )
    return RegressionResult(
        name=measurements.name,
        prediction_node_name=prediction.name,
        uncertainty_node_name=uncertainty.name,
        plots=plots,
        held_out_predictions=held_out_predictions,
        block_count=int(assign_spatial_blocks(plots.positions).max()) + 1,
    )


def _read_plot_means(builder: GraphBuilder, measurements: Measurements) -> Plots:
    """Return the plots that have at least one valid pixel, and warn of the others."""
    pixel_values = read_inputs_at_pixels(builder, measurements.positions)
    plots = Plots(
        values=measurements.values,
        feature_ids=measurements.feature_ids,
        positions=_average_by_plot(measurements.positions, measurements),
        node_values={
            name: _average_by_plot(values, measurements).astype(np.float32)
            for name, values in pixel_values.items()
        },
    )
    has_data = ~np.isnan(plots.node_values[SPECTRA][:, 0])
    if not has_data.any():
        raise create_no_overlap_error("training")
    excluded_ids = plots.feature_ids[~has_data & (plots.feature_ids >= 0)]
    if len(excluded_ids):
        builder.context.runtime.logger.warn(
            f"Plots left out because they lie over NoData or outside MASK: {len(excluded_ids):,} "
            f"of {len(plots.values):,} (feature ids {format_id_list(excluded_ids)})."
        )
    valid_plots = plots.select_subset(has_data)
    _check_plots(valid_plots, location="on the scene's valid pixels")
    return valid_plots


def _average_by_plot(pixel_values: np.ndarray, measurements: Measurements) -> np.ndarray:
    """Return the (plots, n) means of the (pixels, n) `pixel_values`, ignoring pixels with a NaN.

    A plot without any other pixel gets NaN.
    """
    plot_count = len(measurements.values)
    is_valid = ~np.isnan(pixel_values).any(axis=1)
    plot_indices = measurements.plot_indices[is_valid]
    sums = np.zeros((plot_count, pixel_values.shape[1]))
    np.add.at(sums, plot_indices, pixel_values[is_valid])
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(plot_indices, minlength=plot_count)[:, None]


def _check_plots(plots: Plots, *, location: str) -> None:
    """Raise if `plots` are too few or all have one value. `location` is a phrase for the error."""
    if len(plots.values) < _MIN_PLOT_COUNT or _count_locations(plots) < _MIN_PLOT_COUNT:
        raise BandfoldError(
            f"Only {_count_locations(plots)} locations with a value lie {location}; regression "
            f"needs at least {_MIN_PLOT_COUNT}, and 50 or more to be of use."
        )
    if not np.ptp(plots.values):
        raise BandfoldError(
            f"Every plot {location} has the value {plots.values[0]:g}; check VALUE_FIELD."
        )


def _count_locations(plots: Plots) -> int:
    return len(np.unique(plots.positions, axis=0))


def _fit_spectral_views(
    spectra: np.ndarray, bands: ScaledBands, runtime: Runtime
) -> list[list[Node]]:
    """Return the nodes of each PCA view. The first view is neither normalised nor whitened."""
    views: list[list[Node]] = []
    for is_unit_length, whitening_power in product((False, True), _WHITENING_POWERS):
        view = runtime.call(
            fit_pca_view,
            f"view {len(views)}",
            spectra,
            bands,
            is_unit_length=is_unit_length,
            whitening_power=whitening_power,
        )
        views.append(view)
    return views


def _add_ensemble(
    builder: GraphBuilder,
    spectral_views: Sequence[list[Node]],
    plots: Plots,
    *,
    ancillary_view: Node | None,
    runtime: Runtime,
) -> _Ensemble:
    """Add a weighted sum of Gaussian processes, and its normalised conformal interval."""
    block_indices = assign_spatial_blocks(plots.positions)
    name = "quantity with extra" if ancillary_view else "quantity"
    ancillary_weights = _ANCILLARY_WEIGHTS if ancillary_view else (0,)
    specs = [
        _MemberSpec(spectral_view=view, ancillary_weight=weight, kernel_power=power)
        for view, weight, power in product(spectral_views, ancillary_weights, _KERNEL_POWERS)
    ]

    def fit_member(spec: _MemberSpec) -> FittedGaussianProcess:
        feature_arrays = [evaluate_last_node(spec.spectral_view, plots.node_values)]
        feature_scales = np.ones(feature_arrays[0].shape[1])
        if ancillary_view:
            ancillary_features = evaluate_last_node([ancillary_view], plots.node_values)
            feature_arrays.append(ancillary_features)
            ancillary_scales = np.full(ancillary_features.shape[1], spec.ancillary_weight)
            feature_scales = np.append(feature_scales, ancillary_scales)
        features = np.hstack(feature_arrays)
        return fit_gaussian_process(
            features, feature_scales, plots.values, block_indices, spec.kernel_power
        )

    processes = list(runtime.map(fit_member, specs, in_flight=_MAX_CONCURRENT_FIT_COUNT))
    weights = fit_ensemble_weights(processes, plots.values)
    members = []
    for index in np.flatnonzero(weights).tolist():
        inputs = [builder.add_nodes(specs[index].spectral_view)]
        if ancillary_view:
            inputs.append(builder.add_nodes([ancillary_view]))
        members.append(builder.add_node(f"{name} {index}", processes[index].step, *inputs))

    lower_bound = plots.values.min(keepdims=True)
    upper_bound = plots.values.max(keepdims=True)
    weighted_sum = ClippedWeightedSum(
        weights=weights[weights > 0], lower_bound=lower_bound, upper_bound=upper_bound
    )
    prediction = builder.add_node(name, weighted_sum, *members)
    member_predictions = [process.held_out_predictions for process in processes]
    held_out_predictions = (weights @ member_predictions).clip(lower_bound, upper_bound)

    error_view = spectral_views[0]
    error_regression, interval_step = fit_prediction_intervals(
        evaluate_last_node(error_view, plots.node_values),
        plots.values,
        held_out_predictions,
        block_indices,
    )
    errors = builder.add_node(f"errors of {name}", error_regression, builder.add_nodes(error_view))
    return _Ensemble(
        prediction=prediction,
        uncertainty=builder.add_node(f"uncertainty of {name}", interval_step, errors),
        held_out_predictions=held_out_predictions,
    )
