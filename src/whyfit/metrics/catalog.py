"""The built-in metrics, by name."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from whyfit.metrics import losses
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.classification import (
    RankingMetric,
    TverskyMetric,
    compute_average_precision,
    compute_roc_auc,
)

_CLASS_SCORE_FIELDS: dict[str, Any] = {
    "loss": losses.BRIER_LOSS,
    "higher_is_better": True,
    "is_fraction": True,
}
_ZERO_ONE_FIELDS: dict[str, Any] = {
    "loss": losses.ZERO_ONE_LOSS,
    "response_type": "labels",
    "is_fraction": True,
}


def make_f_beta_metric(beta: float) -> TverskyMetric:
    """Return the F-score that weights recall `beta` times as much as precision."""
    false_negative_weight = beta**2 / (1 + beta**2)
    return _make_tversky_metric(f"f{beta:g}", f"F{beta:g}", false_negative_weight, 1 - false_negative_weight)


def make_pinball_metric(quantile: float) -> MeanLossMetric:
    """Return the mean pinball loss at `quantile`."""
    return MeanLossMetric(
        name=f"pinball:{quantile:g}",
        label=f"pinball loss at {quantile:g}",
        loss=losses.make_pinball_loss(quantile),
    )


def make_tweedie_metric(power: float) -> MeanLossMetric:
    """Return the mean Tweedie deviance for a `power` from 1 (Poisson) to 2 (gamma)."""
    if power in (1, 2):
        return MEAN_LOSS_METRICS["poisson" if power == 1 else "gamma"]
    return MeanLossMetric(
        name=f"tweedie:{power:g}",
        label=f"Tweedie deviance at power {power:g}",
        loss=losses.make_tweedie_loss(power),
    )


def _make_tversky_metric(
    name: str, label: str, false_negative_weight: float, false_positive_weight: float
) -> TverskyMetric:
    return TverskyMetric(
        name=name,
        label=label,
        false_negative_weight=false_negative_weight,
        false_positive_weight=false_positive_weight,
        response_type="labels",
        **_CLASS_SCORE_FIELDS,
    )


MEAN_LOSS_METRICS = {
    metric.name: metric
    for metric in (
        MeanLossMetric(name="mse", label="MSE", loss=losses.SQUARED_ERROR),
        MeanLossMetric(name="rmse", label="RMSE", loss=losses.SQUARED_ERROR, transform="root"),
        MeanLossMetric(
            name="r2", label="R²", loss=losses.SQUARED_ERROR, transform="explained", higher_is_better=True
        ),
        MeanLossMetric(name="mae", label="MAE", loss=losses.ABSOLUTE_ERROR),
        MeanLossMetric(name="mape", label="MAPE", loss=losses.RELATIVE_ERROR),
        MeanLossMetric(name="msle", label="MSLE", loss=losses.SQUARED_LOG_ERROR),
        MeanLossMetric(name="rmsle", label="RMSLE", loss=losses.SQUARED_LOG_ERROR, transform="root"),
        MeanLossMetric(name="poisson", label="Poisson deviance", loss=losses.POISSON_DEVIANCE),
        MeanLossMetric(name="gamma", label="gamma deviance", loss=losses.GAMMA_DEVIANCE),
        MeanLossMetric(
            name="brier", label="Brier score", loss=losses.BRIER_LOSS, response_type="probabilities"
        ),
        MeanLossMetric(
            name="log_loss", label="log loss", loss=losses.LOG_LOSS, response_type="probabilities"
        ),
        MeanLossMetric(name="error_rate", label="error rate", **_ZERO_ONE_FIELDS),
        MeanLossMetric(
            name="accuracy",
            label="accuracy",
            transform="complement",
            higher_is_better=True,
            **_ZERO_ONE_FIELDS,
        ),
    )
}
# These score the positive class, or are macro-averaged if there is none.
PER_CLASS_METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        make_f_beta_metric(1),
        make_f_beta_metric(2),
        make_f_beta_metric(0.5),
        _make_tversky_metric("precision", "precision", false_negative_weight=0, false_positive_weight=1),
        _make_tversky_metric("recall", "recall", false_negative_weight=1, false_positive_weight=0),
        _make_tversky_metric("jaccard", "Jaccard index", false_negative_weight=1, false_positive_weight=1),
        RankingMetric(
            name="average_precision",
            label="average precision",
            compute_area=compute_average_precision,
            response_type="ranks",
            **_CLASS_SCORE_FIELDS,
        ),
    )
}
CLASS_SYMMETRIC_METRICS: dict[str, Metric] = {
    "roc_auc": RankingMetric(
        name="roc_auc",
        label="ROC AUC",
        compute_area=compute_roc_auc,
        response_type="ranks",
        **_CLASS_SCORE_FIELDS,
    ),
    "balanced_accuracy": replace(
        _make_tversky_metric("balanced_accuracy", "balanced accuracy", 1, 0), true_classes_only=True
    ),
}
METRICS: dict[str, Metric] = {**MEAN_LOSS_METRICS, **PER_CLASS_METRICS, **CLASS_SYMMETRIC_METRICS}
# Alternative names, including those of scikit-learn's scorers.
METRIC_SYNONYMS = {
    "auc": "roc_auc",
    "ap": "average_precision",
    "pr_auc": "average_precision",
    "logloss": "log_loss",
    "mcc": "matthews_corrcoef",
    "medae": "neg_median_absolute_error",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_squared_log_error": "msle",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_poisson_deviance": "poisson",
    "neg_mean_gamma_deviance": "gamma",
    "neg_brier_score": "brier",
    "neg_log_loss": "log_loss",
}


def bind_positive_class(metric: Metric, positive_class: int | None) -> Metric:
    """Return the per-class `metric` for `positive_class`, or its macro average if that is None."""
    if positive_class is None:
        return replace(metric, name=f"{metric.name}_macro", label=f"macro {metric.label}")
    return replace(metric, positive_class=positive_class)


def iter_applicable_metrics(n_classes: int) -> Iterator[Metric]:
    """Yield every built-in metric for a target with `n_classes` classes, where 0 means regression."""
    yield from (
        metric
        for metric in MEAN_LOSS_METRICS.values()
        if (metric.loss.task == "classification") == bool(n_classes)
    )
    if n_classes:
        positive_classes = [1, 0, None] if n_classes == 2 else [None]
        yield from CLASS_SYMMETRIC_METRICS.values()
        yield from (
            bind_positive_class(metric, positive_class)
            for metric in PER_CLASS_METRICS.values()
            for positive_class in positive_classes
        )
