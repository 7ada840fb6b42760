"""`whyfit.bias_variance`: the part of the loss that is due to the sampling of the training set."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from whyfit.analysis.batching import make_all_fits_failed_error, validate_integer
from whyfit.analysis.bias_variance.accumulator import ResamplingAccumulator, RowwiseVariance
from whyfit.analysis.bias_variance.ensemble import is_averaging_ensemble, summarize_ensemble
from whyfit.analysis.decomposition import (
    BiasVariance,
    DecompositionSweep,
    LossComponents,
    ResamplingMethod,
    RowDecomposition,
    find_lowest_loss_index,
)
from whyfit.analysis.noise_floor import QUADRATIC_LOSSES, NoiseFloor, estimate_noise_floor
from whyfit.analysis.parameter_sweep import build_parameter_sweep
from whyfit.arrays import Estimator, Task
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.estimators.composition import get_model_name
from whyfit.estimators.fitting import prepare_for_refit
from whyfit.evaluation.cross_validator import CrossValidator, build_cross_validator
from whyfit.evaluation.options import Options, document_options
from whyfit.metrics.base import MeanLossMetric
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES
from whyfit.stats.estimate import Estimate

DEFAULT_ROUNDS = {"halves": 20, "bootstrap": 50}
MAX_ROUNDS = 100_000
_LOSS_ALIASES = {
    "squared": "mse",
    "squared_error": "mse",
    "absolute": "mae",
    "absolute_error": "mae",
    "log": "log_loss",
    "0-1_loss": "error_rate",
}


@document_options
def bias_variance(
    model: Estimator,
    X: Any,
    y: Any,
    method: ResamplingMethod = "halves",
    rounds: int | None = None,
    loss: str | None = None,
    *,
    noise: float | None = None,
    param_name: str | None = None,
    param_range: Iterable[Any] | None = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
) -> BiasVariance:
    """Decompose the validation loss of `model` into its variance, and its squared bias plus noise.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted.
    X, y
        A frame, an array or a sparse matrix, and one target for each row.
    method
        "halves" fits pairs of models on disjoint halves of the rows. "bootstrap" resamples the rows, which
        underestimates the variance of flexible models.
    rounds
        The number of pairs of halves (20 by default), or of bootstrap samples (50).
    loss
        "mse", "mae", "poisson", "brier", "log_loss" or "error_rate". By default the loss behind the metric.
    noise
        The irreducible loss, if you know it: for squared error, the variance of the noise.
    param_name, param_range
        A hyperparameter and its values, to decompose the loss at each.

    Returns
    -------
    BiasVariance
        `loss`, `variance` and `bias2_plus_noise`, each with a 95% interval. `bias2` and `noise` are set if
        the noise is given or can be estimated.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = bias_variance(Ridge(), X, y)
    >>> result.variance.value < 0.05 * result.loss.value
    True
    """
    options = Options.from_arguments(locals())
    if method not in DEFAULT_ROUNDS:
        raise make_unknown_name_error("method", method, DEFAULT_ROUNDS)
    rounds = validate_integer("rounds", DEFAULT_ROUNDS[method] if rounds is None else rounds, 2, MAX_ROUNDS)
    if noise is not None and not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise InputError(f"noise must be a loss of 0 or more, but is {noise!r}.")
    model, notes = prepare_for_refit(model, fit_params)
    validator = build_cross_validator(model, X, y, options)
    if loss is None and options.scoring is None and validator.metric.loss.name not in DECOMPOSABLE_LOSSES:
        loss = "mse"  # the model's own objective, such as the pinball loss, has no decomposition
    loss_name = _resolve_loss_name(validator, model, loss)
    is_quadratic = loss_name in QUADRATIC_LOSSES
    sweep = build_parameter_sweep(model, param_name, param_range, validator)
    accumulator = ResamplingAccumulator(validator, sweep.models, loss_name, method)
    accumulator.run_rounds(rounds, sweep.param_path is None and is_quadratic and is_averaging_ensemble(model))

    by_row = [accumulator.compute_rowwise_variance(index) for index in range(len(sweep.models))]
    by_model = [rowwise.estimate_components() if rowwise else None for rowwise in by_row]
    best_index = find_lowest_loss_index(by_model)
    if (best_by_row := by_row[best_index]) is None:
        raise make_all_fits_failed_error(validator.executor)
    bounds = best_by_row.estimate_components(level=0.9)  # whose upper ends are one-sided bounds at 95%
    upper_bound = min(bounds.loss.high, bounds.bias2_plus_noise.high if is_quadratic else math.inf)
    divergence, member_variances = accumulator.divergence, accumulator.member_variances
    if noise is None:
        floor = _cap_noise_estimate(
            estimate_noise_floor(validator, loss_name, upper_bound),
            min(components.bias2_plus_noise.value for components in by_model if components),
        )
    else:
        floor = NoiseFloor(
            divergence.label, upper_bound, Estimate(*[float(noise)] * 3), "the value that you gave"
        )
    by_model = [components and _separate_bias(components, floor.estimate) for components in by_model]
    best = by_model[best_index] or bounds
    return BiasVariance(
        **vars(best),
        loss_name=divergence.label,
        model=get_model_name(model),
        rounds=rounds,
        n_train=round(np.mean(accumulator.train_sizes)),
        sweep=DecompositionSweep(param_name, sweep.values, tuple(by_model), best_index)
        if param_name
        else None,
        run=validator.executor.summarize_run(),
        method=method,
        centre=divergence.central_prediction,
        exact=divergence.is_bregman,
        noise_floor=floor,
        ensemble=summarize_ensemble(best, member_variances) if member_variances else None,
        rows=_average_by_row(best_by_row),
        scheme=validator.scheme,
        data=validator.summarize_data(),
        notes=notes,
    )


def _resolve_loss_name(validator: CrossValidator, model: Estimator, loss: str | None) -> str:
    """Return the name of the loss to decompose: `loss`, or else the loss behind the validator's metric.

    That is squared error for RMSE and R², and error rate for accuracy.
    """
    scoring = _LOSS_ALIASES.get(loss, loss) if isinstance(loss, str) else loss or validator.metric
    metric = validator.resolve_scoring(scoring, hasattr(model, "predict_proba"))
    if not isinstance(metric, MeanLossMetric) or metric.loss.name not in DECOMPOSABLE_LOSSES:
        raise InputError(
            f"{metric.label} has no bias and variance; choose a loss from {', '.join(DECOMPOSABLE_LOSSES)}."
        )
    if loss is not None and metric.name not in (metric.loss.name, "accuracy"):
        raise InputError(
            f"{metric.label} doesn't split into parts that add up; use loss={metric.loss.name!r}."
        )
    return metric.loss.name


def _cap_noise_estimate(floor: NoiseFloor, bias2_plus_noise: float) -> NoiseFloor:
    """Return `floor` with its estimate at most `bias2_plus_noise`, since bias² can't be negative."""
    if floor.estimate is None or floor.estimate.value <= bias2_plus_noise:
        return floor
    value = max(bias2_plus_noise, 0.0)
    return replace(floor, estimate=Estimate(value, min(floor.estimate.low, value), floor.estimate.high))


def _separate_bias(components: LossComponents, noise: Estimate | None) -> LossComponents:
    """Return `components` with `bias2` and `noise` set, if there is a `noise` estimate to subtract."""
    if noise is None:
        return components
    total = components.bias2_plus_noise
    value = total.value - noise.value
    low = value - math.hypot(total.value - total.low, noise.high - noise.value)
    high = value + math.hypot(total.high - total.value, noise.value - noise.low)
    return replace(components, bias2=Estimate(value, max(low, min(value, 0)), high), noise=noise)


def _average_by_row(rowwise: RowwiseVariance) -> RowDecomposition:
    """Return the loss and the variance of each distinct row, averaged over the splits that test it."""
    rows, inverse, counts = np.unique(rowwise.rows, return_inverse=True, return_counts=True)
    means = (np.bincount(inverse, values) / counts for values in (rowwise.loss, rowwise.variance))
    arrays = (rowwise.validator.problem.get_original_indices(rows), *means)
    return RowDecomposition(*(tuple(array.tolist()) for array in arrays))
