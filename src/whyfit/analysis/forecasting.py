"""Extrapolating a learning curve to more rows."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray
from whyfit.errors import InputError
from whyfit.results.base import Result
from whyfit.stats.estimate import Estimate, format_number
from whyfit.stats.extrapolation import MAX_EXTRAPOLATION_FACTOR, ObservedLearningCurve, extrapolate_losses

_PATH_FACTORS = np.geomspace(1, MAX_EXTRAPOLATION_FACTOR, 25)


@dataclass(frozen=True)
class RowsNeeded:
    """The number of rows that reaches a score, with its interval. None means more than `reach`."""

    low: int | None
    value: int | None
    high: int | None
    reach: int  # the largest size that the forecast covers

    @property
    def within_reach(self) -> bool:
        return self.value is not None

    def __repr__(self) -> str:
        if self.value is None:
            best_case = f", though with luck {self.low:,} would do" if self.low else ""
            return f"not within reach of {self.reach:,} rows{best_case}"
        if self.low == self.high:
            return f"already reached with {self.value:,} rows"
        high = f"{self.high:,}" if self.high else f"more than {self.reach:,}"
        return f"about {self.value:,} rows ({self.low:,} to {high})"


@dataclass(frozen=True, repr=False)
class Forecast(Result):
    """The result of `forecast`. Its intervals are at 90%."""

    kind: ClassVar[str] = "forecast"

    metric: str
    higher_is_better: bool
    sizes: tuple[int, ...]  # the measured training sizes
    scores: tuple[float, ...]
    at: tuple[int, ...]  # the training sizes that `expected` is for
    expected: tuple[Estimate, ...]
    path: tuple[Estimate, ...]  # the forecast at `path_sizes`
    goal: float | None = None
    notes: tuple[str, ...] = ()
    target: str = ""  # the target's name, if whyfit measured the curve

    @property
    def path_sizes(self) -> FloatArray:
        """Logarithmically spaced sizes from the largest measured one to the limit of the forecast."""
        return self.sizes[-1] * _PATH_FACTORS

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each forecast size, with the expected score and its interval."""
        rows = [(size, *vars(score).values()) for size, score in zip(self.at, self.expected, strict=True)]
        return pd.DataFrame(rows, columns=["size", "value", "low", "high"])

    def rows_needed(self, target: float) -> RowsNeeded:
        """Return the number of training rows at which the score is expected to reach `target`."""
        if not isinstance(target, Real) or not math.isfinite(target):
            raise InputError(f"The target score must be a number, but is {target!r}.")
        sign, max_size = (-1 if self.higher_is_better else 1), self.sizes[-1] * MAX_EXTRAPOLATION_FACTOR
        if sign * self.scores[-1] <= sign * target:
            misses = [index for index, score in enumerate(self.scores) if sign * score > sign * target]
            return RowsNeeded(*[self.sizes[misses[-1] + 1 if misses else 0]] * 3, max_size)

        def find_crossing_size(losses: FloatArray) -> int | None:
            """Return the size at which `losses`, one for each of `path_sizes`, first reach the target."""
            minima = np.minimum.accumulate(np.r_[sign * self.scores[-1], losses[1:]])
            if minima[-1] > sign * target:
                return None
            end = int(np.argmax(minima <= sign * target))
            size = np.interp(-sign * target, -minima[end - 1 : end + 1], self.path_sizes[end - 1 : end + 1])
            return min(max(int(float(f"{size:.3g}")), self.sizes[-1] + 1), max_size)

        paths = np.sort([[sign * value for value in vars(score).values()] for score in self.path]).T
        low, value, high = map(find_crossing_size, paths)
        return RowsNeeded(low, value, high, max_size)


def compute_forecast(
    table: pd.DataFrame, forecast_sizes: Any, metric_name: str | None, label: str, higher_is_better: bool
) -> tuple[Forecast, bool]:
    """Return the forecast of a learning curve at `forecast_sizes`, and whether the curve's loss rises again.

    `table` is indexed by ascending size, and has a column `errors` and perhaps `train_errors` and `sds`.
    `metric_name` is None for a metric that is not built in.
    """
    is_error_rate = metric_name in ("error_rate", "accuracy")
    if (higher_is_better or is_error_rate) and table["errors"].max() > 1:
        raise InputError(
            f"The {label} can't be above 1, but is {table['errors'].max():g}; divide percentages by 100, "
            "or name another metric with scoring."
        )
    losses = 1 - table if higher_is_better else table
    if losses["errors"].min() < 0:
        raise InputError(f"The {label} can't be negative; give it in its natural sign.")
    power = 2 if metric_name == "rmse" else 1
    observed = ObservedLearningCurve(
        table.index.to_numpy(),
        losses["errors"].to_numpy() ** power,
        losses["train_errors"].to_numpy() ** power if "train_errors" in table else None,
        table["sds"].to_numpy() if "sds" in table else None,
    )

    def extrapolate_scores(size_factors: FloatArray) -> tuple[Estimate, ...]:
        """Return the expected score at each of `size_factors` times the largest size."""
        bands = extrapolate_losses(observed, size_factors, is_error_rate)
        if not is_error_rate:
            # Under a steep curve the interval would reach zero. Its heuristic floor is the expected decrease
            # applied twice, and then 1 / rows, the rate of a loss that is all variance. Higher floors left
            # real curves outside the interval in backtests.
            floor = bands[1] * np.minimum(bands[1] / (observed.last_loss or 1), 1) / size_factors
            bands[0] = np.maximum(bands[0], floor)
        bands **= 1 / power
        low, value, high = 1 - bands[::-1] if higher_is_better else bands
        return tuple(Estimate(*map(float, values)) for values in zip(value, low, high, strict=True))

    sizes = _resolve_forecast_sizes(forecast_sizes, observed.sizes[-1])
    forecast = Forecast(
        metric=label,
        higher_is_better=higher_is_better,
        sizes=tuple(round(size) for size in observed.sizes),
        scores=tuple(table["errors"].tolist()),
        at=tuple(round(size) for size in sizes),
        expected=extrapolate_scores(sizes / observed.sizes[-1]),
        path=extrapolate_scores(_PATH_FACTORS),
    )
    return forecast, bool(observed.losses[-1] > 1.05 * observed.losses.min())


def _resolve_forecast_sizes(requested: Any, last_size: float) -> FloatArray:
    """Return `requested` as an array of row counts, by default 2, 4 and 8 times `last_size`."""
    try:
        sizes = np.asarray(last_size * np.array([2, 4, 8]) if requested is None else requested, float).ravel()
    except (TypeError, ValueError):
        raise InputError("at must be a number of rows, or a list of them.") from None
    # Measured sizes are often rounded, so a size slightly over the limit is accepted.
    max_size = 1.03 * MAX_EXTRAPOLATION_FACTOR * last_size
    if not len(sizes) or not ((sizes >= last_size) & (sizes <= max_size)).all():
        raise InputError(
            f"A forecast runs from the largest size, {format_number(last_size)} rows, to "
            f"{MAX_EXTRAPOLATION_FACTOR} times that; beyond, the score is unknown."
        )
    return sizes
