"""Calibration curves: predicted probabilities against observed frequencies."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.stats import rankdata

from whyfit.metrics.predictions import Predictions
from whyfit.results.charts import PALETTE, Axis, Chart, Series

MAX_BIN_COUNT = 10


@dataclass(frozen=True)
class CalibrationCurve:
    """Calibration in quantile bins: of the positive class if there are two, or else of the top class."""

    error: float  # the expected calibration error: the weighted mean of |said - seen|
    said: tuple[float, ...]  # the mean predicted probability in each bin
    seen: tuple[float, ...]  # the observed frequency in each bin


def compute_calibration_curve(predictions: Predictions) -> CalibrationCurve | None:
    """Return the calibration curve of `predictions`, or None if they have no probabilities."""
    proba, y_true, weights = predictions.said.proba, predictions.y_true, predictions.weights
    if proba is None:
        return None
    if proba.shape[1] == 2:
        confidence = predictions.predicted_means[:, 0]
        outcomes = y_true == predictions.dataset.scored_classes[0]
    else:
        confidence, outcomes = proba.max(axis=1), proba.argmax(axis=1) == y_true
    bin_count = min(MAX_BIN_COUNT, max(len(y_true) // 40, 2))
    bins = (rankdata(confidence) * bin_count / (len(y_true) + 1)).astype(int)  # ties share a bin
    bin_weights = np.bincount(bins, weights)
    is_used = bin_weights > 0
    predicted, observed = (
        np.bincount(bins, weights * values)[is_used] / bin_weights[is_used]
        for values in (confidence, outcomes)
    )
    error = float(np.average(np.abs(predicted - observed), weights=bin_weights[is_used]))
    return CalibrationCurve(error, tuple(predicted.tolist()), tuple(observed.tolist()))


def make_reliability_chart(curves: Mapping[str, CalibrationCurve | None]) -> Chart:
    """Return a reliability diagram with one line for each model in `curves` that has a curve."""
    lines = [
        Series(curve.said, curve.seen, name, color, "line+points")
        for (name, curve), color in zip(curves.items(), cycle(PALETTE))
        if curve
    ]
    return Chart(
        "Do the probabilities come true?",
        "Points on the diagonal are right; below it, the model claims more than happens.",
        Axis("predicted probability", limits=(-0.02, 1.02)),
        Axis("share that came true", limits=(-0.02, 1.02)),
        [Series((0, 1), (0, 1), color="muted", style="dashed"), *lines],
    )
