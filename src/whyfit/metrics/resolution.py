"""Resolution of the `scoring` argument to a `Metric`."""

import re
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from whyfit.data.dataset import Dataset
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.metrics import catalog, losses
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.catalog import MEAN_LOSS_METRICS, METRIC_SYNONYMS, METRICS, PER_CLASS_METRICS
from whyfit.metrics.scorer_probing import infer_metric_from_scorer

# These mark scikit-learn's regression scorers that have no built-in equivalent.
_REGRESSION_SCORER_SUBSTRINGS = ("_error", "explained_variance")

# The first parameter of a metric function holds the targets, and that of a scorer the estimator.
_TARGET_PARAMETER_PATTERN = re.compile(r"y$|y_|actual|true|target|label")


def select_default_scoring(objective_metric: str | None, dataset: Dataset) -> str | None:
    """Return `objective_metric` if that name denotes a metric that applies to `dataset`, and else None."""
    with suppress(InputError):
        return objective_metric and resolve_metric(objective_metric, dataset).name
    return None


def resolve_metric(scoring: Any, dataset: Dataset, has_proba: bool = True, fold_size: float = 1.0) -> Metric:
    """Return the metric for `scoring`, or raise `InputError` if it does not apply to `dataset`.

    `scoring` is a built-in name, a scikit-learn scorer or its name, or None for the task's default.
    """
    if scoring is None:
        scoring = "rmse" if dataset.task == "regression" else "brier" if has_proba else "error_rate"
    if isinstance(scoring, Metric):
        return scoring
    if not (isinstance(scoring, str) or callable(scoring)):
        raise InputError(f"scoring must be a metric's name or a scorer, but is {scoring!r}.")
    if callable(scoring) and _is_metric_function(scoring):
        raise InputError(
            "scoring takes a scorer of (estimator, X, y), but got a function of (y_true, y_pred); wrap it in "
            "sklearn.metrics.make_scorer, with greater_is_better=False for a loss."
        )
    metric = (
        _resolve_metric_name(scoring, dataset)
        if isinstance(scoring, str)
        else infer_metric_from_scorer(scoring, dataset, fold_size)
    )
    _validate_metric(metric, dataset, has_proba)
    return metric


def get_surrogate_metric(metric: Metric, has_proba: bool) -> MeanLossMetric:
    """Return the mean loss for screening candidates and examining rows: `metric` itself if it is smooth."""
    if isinstance(metric, MeanLossMetric) and (metric.loss.is_smooth or not has_proba):
        return metric
    if metric.loss.task == "classification":
        return MEAN_LOSS_METRICS["brier" if has_proba else "error_rate"]
    quantile = metric.loss.objective.quantile
    return catalog.make_pinball_metric(quantile) if quantile else MEAN_LOSS_METRICS["rmse"]


def normalize_metric_name(name: str) -> str:
    """Return the canonical lower-case name for the metric name or synonym `name`."""
    return METRIC_SYNONYMS.get(name.lower(), name.lower())


def _is_metric_function(function: Any) -> bool:
    """Return whether `function` has the signature of a metric, and not that of a scorer."""
    try:
        arguments = signature(function).bind("estimator", "X", "y").arguments
    except TypeError:
        return True
    except ValueError:  # a compiled function may have no signature
        return False
    return bool(_TARGET_PARAMETER_PATTERN.match(next(iter(arguments))))


def _resolve_metric_name(requested_name: str, dataset: Dataset) -> Metric:
    name = normalize_metric_name(requested_name)
    if quantile_match := re.fullmatch(r"(?:pinball|quantile)[:_=]?(0?\.\d*[1-9]\d*)", name):
        metric: Metric | None = catalog.make_pinball_metric(float(quantile_match[1]))
    elif power_match := re.fullmatch(r"tweedie[:_=]?(1(?:\.\d+)?|2(?:\.0+)?)", name):
        metric = catalog.make_tweedie_metric(float(power_match[1]))
    elif beta_match := re.fullmatch(r"f(\d+(?:\.\d+)?)", name):
        metric = catalog.bind_positive_class(
            catalog.make_f_beta_metric(float(beta_match[1])), dataset.positive_class
        )
    else:
        metric = (
            catalog.bind_positive_class(METRICS[name], dataset.positive_class)
            if name in PER_CLASS_METRICS
            else METRICS.get(name)
        )
    if metric is None and name not in get_scorer_names():
        raise make_unknown_name_error(
            "metric",
            requested_name,
            [*METRICS, "pinball:0.9", "tweedie:1.5", *METRIC_SYNONYMS, *get_scorer_names()],
        )
    is_regression = any(substring in name for substring in _REGRESSION_SCORER_SUBSTRINGS)
    task = metric.loss.task if metric else "regression" if is_regression else "classification"
    if task != dataset.task:
        raise InputError(f"The metric {requested_name!r} is for {task}, but this task is {dataset.task}.")
    metric = metric or infer_metric_from_scorer(
        get_scorer(name), dataset, 1.0, name.removeprefix("neg_").replace("_", " ")
    )
    is_one_vs_rest = metric.name == "roc_auc" and len(dataset.classes) > 2
    return replace(metric, label="one-vs-rest ROC AUC") if is_one_vs_rest else metric


def _validate_metric(metric: Metric, dataset: Dataset, has_proba: bool) -> None:
    """Raise `InputError` if `metric` is undefined for this target or for a model without probabilities."""
    if metric.response_type == "probabilities" and not has_proba:
        raise InputError(f"The metric {metric.name!r} needs probabilities, which this model doesn't give.")
    min_target = dataset.y.min()
    requirements = {
        losses.POISSON_DEVIANCE: (min_target >= 0, "never negative"),
        losses.make_tweedie_loss(1.5): (min_target >= 0, "never negative"),  # equal for every power
        losses.GAMMA_DEVIANCE: (min_target > 0, "always above 0"),
        losses.SQUARED_LOG_ERROR: (min_target > -1, "always above -1"),
        losses.RELATIVE_ERROR: (dataset.y.all(), "never 0"),
    }
    is_satisfied, requirement = requirements.get(metric.loss, (True, ""))
    if not is_satisfied:
        raise InputError(f"The metric {metric.name!r} needs a target that is {requirement}.")
    if (
        metric.response_type == "ranks"
        and metric.positive_class is None
        and (class_counts := np.bincount(dataset.y)).min() < 2
    ):
        raise InputError(
            f"The class {str(dataset.classes[class_counts.argmin()])!r} has only 1 row, "
            f"yet would count like any other in the {metric.label}; is it a mistyped label?"
        )
