"""Charts of the predictions against the targets, aggregated so that no single row can be read off."""

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from whyfit.checks.case import Case
from whyfit.metrics.predictions import Predictions
from whyfit.reporting.messages.model_fit import build_period_score_charts
from whyfit.results.charts import Axis, Chart, Series

MAX_BINS, MIN_ROWS_PER_BIN = 12, 15
MAX_CONFUSION_CLASSES = 8  # a larger matrix does not fit on a phone
THRESHOLDS = np.linspace(0, 1, 41)


def build_prediction_charts(case: Case) -> tuple[Chart, ...]:
    """Return the charts of the held-out predictions that suit the task, and of the score over time."""
    held_out, charts = case.held_out.select_distinct_rows(), []
    if case.dataset.task == "regression" and len(held_out) >= 2 * MIN_ROWS_PER_BIN:
        charts.append(_build_binned_target_chart(held_out))
    if len(case.dataset.classes) == 2 and held_out.said.proba is not None:
        charts.append(_build_threshold_chart(held_out))
    if case.design.time is not None:
        charts += build_period_score_charts(case.metric, case.design.time_ranks, {"the model": held_out})
    return tuple(charts)


def compute_confusion_matrix(case: Case) -> tuple[tuple[int, ...], ...]:
    """Return the row counts by true and predicted class; empty for regression and for many classes."""
    held_out, class_count = case.held_out.select_distinct_rows(), len(case.dataset.classes)
    if not 0 < class_count <= MAX_CONFUSION_CLASSES:
        return ()
    counts = confusion_matrix(held_out.y_true, held_out.said.value, labels=range(class_count))
    return tuple(map(tuple, counts.tolist()))


def _build_binned_target_chart(held_out: Predictions) -> Chart:
    """Return the chart of the targets' mean and spread in quantile bins of the prediction."""
    frame = pd.DataFrame({"y_pred": held_out.said.value, "y_true": held_out.y_true})
    bin_count = min(len(held_out) // MIN_ROWS_PER_BIN, MAX_BINS)
    bins = frame.groupby(pd.qcut(frame["y_pred"].rank(method="first"), bin_count, labels=False))
    y_pred, y_true = bins["y_pred"].mean().tolist(), bins["y_true"]
    low, high = (y_true.quantile(quantile).tolist() for quantile in (0.1, 0.9))
    marks = [
        Series(y_pred, y_pred, "no bias", "muted", "dashed"),
        Series(y_pred, y_true.mean().tolist(), "true mean", "validation", "line+points", low, high),
    ]
    caption = "Rows are binned by their prediction. The band holds the middle 80% of each bin's true values."
    return Chart("Predicted against true", caption, Axis("predicted"), Axis("true"), marks)


def _build_threshold_chart(held_out: Predictions) -> Chart:
    """Return the chart of false negatives and false positives at each decision threshold."""
    positive_class = held_out.dataset.scored_classes[0]
    is_below = held_out.said.get_probabilities(2)[:, positive_class] < THRESHOLDS[:, None]
    is_positive, percentages = (
        held_out.y_true == positive_class,
        100 * held_out.weights / held_out.weights.sum(),
    )
    marks = [
        Series(THRESHOLDS.tolist(), (is_below @ (percentages * is_positive)).tolist(), "missed", "bad"),
        Series(THRESHOLDS.tolist(), (~is_below @ (percentages * ~is_positive)).tolist(), "false alarms"),
    ]
    caption = (
        "Multiply each line by what that error costs you, and take the threshold where their sum is lowest."
    )
    x_axis = Axis(f"threshold for the class {held_out.dataset.classes[positive_class]}")
    return Chart("The errors at each threshold", caption, x_axis, Axis("in 100 rows"), marks)
