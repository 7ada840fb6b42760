"""The result of a learning curve, a validation curve or an optimization curve."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import pandas as pd

from whyfit.analysis.parameter_sweep import to_serializable, to_value_series
from whyfit.data.dataset import DataSummary
from whyfit.errors import make_unknown_name_error
from whyfit.execution.executor import RunSummary
from whyfit.results.base import Result
from whyfit.stats.estimate import Estimate, format_count

FRAME_COLUMNS = ("train", "validation", "validation_sd", "low", "high")


@dataclass(frozen=True)
class CurvePoint:
    """The training and validation scores at one point of a curve."""

    train: float | None  # None if the metric is undefined on the training rows
    validation: Estimate
    validation_sd: float | None  # between folds, so None for a single split
    folds: int  # the number of folds that were fitted

    @property
    def row(self) -> list[float]:
        """The values in the order of `FRAME_COLUMNS`, with NaN for a missing one."""
        score = self.validation
        values = (self.train, score.value, self.validation_sd, score.low, score.high)
        return [math.nan if value is None else value for value in values]


@dataclass(frozen=True)
class MetricCurve:
    """A curve in one metric. `best`, `simplest` and `peak` are indices into `points`."""

    name: str
    label: str
    higher_is_better: bool
    points: tuple[CurvePoint | None, ...]  # None where every fit failed
    best: int
    simplest: int | None = None  # the simplest value or earliest step within one standard error of the best
    peak: int | None = None  # the local maximum of the loss in a double descent
    # For a learning curve: the paired gain from each size to the largest, and from there to a perfect score.
    gains: tuple[Estimate | None, ...] = ()
    headroom: float = 0.0

    def __repr__(self) -> str:
        best, point_count = self.points[self.best], format_count(len(self.points), "point")
        return f"{self.label} at {point_count}, at best {best and best.validation}"


@dataclass(frozen=True, repr=False)
class Curve(Result):
    """The scores in one or more metrics at each training size, hyperparameter value or training step."""

    kind: ClassVar[str] = "curve"

    axis: Literal["size", "value", "step"]
    axis_label: str  # for a hyperparameter, its name
    values: tuple[Any, ...]
    tracks: tuple[MetricCurve, ...]  # one for each metric
    model: str
    scheme: str
    data: DataSummary
    run: RunSummary
    notes: tuple[str, ...] = ()
    shape: str = ""  # of an optimization curve, as classified for a training log

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", to_serializable(self.values))  # JSON loads tuples as lists

    @property
    def best(self) -> Any:
        """The size, value or step with the best validation score in the first metric."""
        return self.values[self.tracks[0].best]

    @property
    def simplest(self) -> Any:
        """The simplest value, or the earliest step, within one standard error of the best."""
        index = self.tracks[0].simplest
        return self.best if index is None else self.values[index]

    @property
    def double_descent(self) -> bool:
        """Whether the validation loss in the first metric falls, rises and falls again."""
        return self.tracks[0].peak is not None

    def track(self, metric: str | None = None) -> MetricCurve:
        """Return the curve in `metric`, by default in the first metric."""
        by_name = {metric_curve.name: metric_curve for metric_curve in self.tracks}
        if metric is not None and metric not in by_name:
            raise make_unknown_name_error("metric in this curve named", metric, by_name)
        return self.tracks[0] if metric is None else by_name[metric]

    def to_frame(self, metric: str | None = None) -> pd.DataFrame:
        """Return one row per point, in `metric` or else in all: later metrics' columns get a name suffix."""
        columns: dict[str, Any] = {self.axis: to_value_series(self.values)}
        for index, metric_curve in enumerate(self.tracks if metric is None else [self.track(metric)]):
            rows = [point.row if point else [math.nan] * len(FRAME_COLUMNS) for point in metric_curve.points]
            names = [f"{name}_{metric_curve.name}" if index else name for name in FRAME_COLUMNS]
            columns.update(zip(names, zip(*rows, strict=True), strict=True))
        return pd.DataFrame(columns)
