"""`whyfit.forecast`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit.analysis.curves import Curve
from whyfit.analysis.forecasting import Forecast, compute_forecast
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.metrics.catalog import METRICS
from whyfit.metrics.resolution import normalize_metric_name
from whyfit.reporting.messages.analysis import RISING_CURVE_NOTE

MIN_SIZE_COUNT = 3  # to fit a power law


def forecast(
    sizes: Sequence[float] | Curve,
    errors: Sequence[float] | None = None,
    at: float | Sequence[float] | None = None,
    train_errors: Sequence[float] | None = None,
    sds: Sequence[float] | None = None,
    scoring: str = "error_rate",
    *,
    goal: float | None = None,
) -> Forecast:
    """Extrapolate a learning curve to the score at up to 8 times its largest size.

    Parameters
    ----------
    sizes
        Numbers of training rows, or else a result of `learning_curve`.
    errors
        The validation score at each size.
    at
        The numbers of rows to forecast at, by default 2, 4 and 8 times the largest size.
    train_errors, sds
        The training score, and the standard deviation between repeats, at each size. They improve the
        forecast of an error rate.
    scoring
        The metric that `errors` are in.
    goal
        A score to reach, which adds `rows_needed(goal)` to the report.

    Returns
    -------
    Forecast
        The expected score at each size in `at`, with a 90% interval.

    Examples
    --------
    >>> result = forecast([250, 500, 1000, 2000], [0.21, 0.17, 0.145, 0.128])
    >>> result.to_frame()["size"].tolist()
    [4000, 8000, 16000]
    """
    if isinstance(sizes, Curve):
        if sizes.axis != "size":
            raise InputError("A forecast needs a learning curve, over the number of rows.")
        curve, frame = sizes.track(), sizes.to_frame().dropna(subset="validation")
        frame = frame.dropna(axis="columns")
        table = _build_table(
            frame["size"], frame["validation"], frame.get("train"), frame.get("validation_sd")
        )
        # A saved curve identifies its metric only by label, since `curve.name` can be the user's own.
        name = next((name for name, metric in METRICS.items() if metric.label == curve.label), None)
        result, is_rising = compute_forecast(table, at, name, curve.label, curve.higher_is_better)
        result = replace(result, target=sizes.data.target)
    elif (name := normalize_metric_name(scoring)) in METRICS:
        table, metric = _build_table(sizes, errors, train_errors, sds), METRICS[name]
        result, is_rising = compute_forecast(table, at, name, metric.label, metric.higher_is_better)
    else:
        raise make_unknown_name_error("metric", scoring, METRICS)
    return replace(result, goal=goal, notes=(RISING_CURVE_NOTE,) if is_rising else ())


def _build_table(sizes: Any, errors: Any, train_errors: Any, sds: Any) -> pd.DataFrame:
    """Validate the curve's arrays, and return them as a frame by ascending size, with repeats averaged."""
    if errors is None:
        raise InputError("Give errors, one for each size.")
    arguments = {"sizes": sizes, "errors": errors, "train_errors": train_errors, "sds": sds}
    try:
        columns = {
            name: np.asarray(values, float).ravel()
            for name, values in arguments.items()
            if values is not None
        }
    except (TypeError, ValueError):
        raise InputError("sizes and errors must be lists of numbers.") from None
    for name, values in columns.items():
        if len(values) != len(columns["sizes"]) or not np.isfinite(values).all():
            raise InputError(
                f"{name} must hold one finite number for each of the {len(columns['sizes'])} sizes."
            )
    table = pd.DataFrame(columns).groupby("sizes").mean()
    if len(table) < MIN_SIZE_COUNT or table.index[0] < 1:
        raise InputError(
            f"A forecast needs at least {MIN_SIZE_COUNT} different sizes, each a number of rows."
        )
    return table
