"""The public result of a diagnosis. The field names are the saved format."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pandas as pd

from whyfit.analysis.outlook import Outlook
from whyfit.checks.measurements.importance import FeatureImportance
from whyfit.data.dataset import DataSummary
from whyfit.errors import InputError
from whyfit.execution.executor import RunSummary
from whyfit.results.base import UNSAVED, Result
from whyfit.results.charts import Chart
from whyfit.results.finding import Finding, LabelIssue, RepairHint
from whyfit.stats.estimate import Estimate

FixStatus = Literal["confirmed", "promising", "inconclusive", "worse"]  # best first
RECOMMENDED_STATUSES = ("confirmed", "promising")


@dataclass(frozen=True)
class Fix:
    """A change that was tested. A gain is positive if it helps, whatever the direction of the metric."""

    name: str
    status: FixStatus
    gain: Estimate  # in the user's metric
    loss_gain: Estimate  # in the diagnosis' `loss`, which helped to shortlist it
    fit_cost: float  # as a multiple of the time that the user's model takes
    predict_cost: float
    tested_rows: int
    snippet: str
    share: float  # the fraction of the excess loss that it removes
    note: str = ""
    repair: RepairHint | None = None  # if it only sets parameters
    members: Mapping[str, float] = field(default_factory=dict)  # of an ensemble, with their weights
    gain_at_home: Estimate | None = None  # within the training rows, if `gain` is on shifted rows
    score: Estimate | None = None  # measured after the repairs, for the best fix and those of findings
    estimator: Any = field(default=None, repr=False, compare=False, metadata=UNSAVED)  # unfitted
    is_at_chance: bool = False  # it gains, but is not shown to beat a constant

    @property
    def is_recommended(self) -> bool:
        """Whether the gain is significant, and the fixed model is better than chance."""
        return self.status in RECOMMENDED_STATUSES and not self.is_at_chance

    def __repr__(self) -> str:
        return f"{self.name} ({self.status}): gains {self.gain}"


@dataclass(frozen=True)
class Plan:
    """The repairs and the best fix, as code, with the score that was measured by applying them."""

    code: str  # uses the arguments that were diagnosed, assigns to `fixed`, and scores it
    snippet: str  # the same, but constructs `fixed` without those arguments where possible
    score: float  # in the user's metric
    estimate: Estimate | None = None  # `score` with its interval
    tested_rows: int = 0  # the distinct held-out rows that it was measured on
    repairs: tuple[str, ...] = ()  # the codes of the findings whose repairs it applies, in order
    fix: str = ""  # the name of the fix that follows them, if there is one besides the repairs


@dataclass(frozen=True)
class RepairStep:
    """The score after the repair of the finding `code`, and all repairs before it."""

    code: str
    score: Estimate


@dataclass(frozen=True)
class ScoreNote:
    """A circumstance that explains the score which the user saw, and is no finding."""

    kind: Literal["folds", "row-order", "inversion", "warning"]
    message: str
    other_score: float | None = None  # that `message` compares with the diagnosis' `validation`
    is_in_headline: bool = False  # otherwise a report shows it right under the headline


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """The result of `diagnose` and `diagnose_predictions`.

    Start with `headline`, the findings that were `found`, and the `plan`. Printing it gives the short
    report, and `to_html` the full one.
    """

    kind: ClassVar[str] = "diagnosis"

    headline: str
    data: DataSummary
    model: str
    scheme: str
    metric: str
    loss: str  # the label of the smooth surrogate of the metric, which may be the metric itself
    higher_is_better: bool
    validation: Estimate  # the score of the user's evaluation
    repaired: Estimate | None  # the score of the repaired evaluation
    repairs: tuple[str, ...]
    train: float  # this field and all below are on the repaired evaluation
    baseline: float
    findings: tuple[Finding, ...]  # most important first
    fixes: tuple[Fix, ...]  # best first
    failed_fixes: Mapping[str, str]
    outlook: Outlook | None
    review: tuple[LabelIssue, ...]  # rows whose labels should be reviewed
    stopped: str  # why the diagnosis is partial; empty if it is complete
    left_out: tuple[str, ...]  # the stages that it did not finish
    notes: tuple[str, ...]
    run: RunSummary
    steps: tuple[RepairStep, ...] = ()  # one for each of the `repairs`
    relies_on: tuple[FeatureImportance, ...] = ()  # most important first
    # A `GridSearchCV` grid for `best`, or else the model. `Any` keeps integers from loading as floats.
    search_space: Mapping[str, list[Any]] = field(default_factory=dict)
    plan: Plan | None = None  # None if there is nothing to repair or to fix
    pictures: tuple[Chart, ...] = ()  # of the predictions against the targets
    confusion: tuple[tuple[int, ...], ...] = ()  # a row for each true class, a column for each predicted one
    reviewed: Any = field(default=None, repr=False, compare=False, metadata=UNSAVED)  # the rows of `review`
    score_notes: tuple[ScoreNote, ...] = ()

    @property
    def carried_by(self) -> tuple[FeatureImportance, ...]:
        """The one or two columns that account for most of the model's skill, if any do."""
        return tuple(importance for importance in self.relies_on if importance.without is not None)

    @property
    def best(self) -> Fix | None:
        """The fix with the best result, if it is recommended. A finding names the smallest fix that helps."""
        return self.fixes[0] if self.fixes and self.fixes[0].is_recommended else None

    @property
    def found(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.status == "found")

    @property
    def outlook_metric(self) -> str:
        """The label of the metric that `outlook` is measured in."""
        return (self.outlook and self.outlook.metric) or self.loss

    def review_rows(self) -> pd.DataFrame:
        """Return the rows whose labels should be reviewed, worst first: features, target and reason."""
        if self.reviewed is None:
            raise InputError(
                "A saved result holds no rows; look its `review` positions up in your own table."
            )
        return self.reviewed.copy()

    def to_frame(self) -> pd.DataFrame:
        """Return the fixes, best first, and then the forecast for twice the rows."""
        rows: list[tuple[Any, ...]] = [
            (
                fix.name,
                fix.status,
                fix.gain.value,
                fix.gain.low,
                fix.gain.high,
                fix.fit_cost,
                fix.predict_cost,
            )
            for fix in self.fixes
        ]
        if self.outlook and (gain := self.outlook.twice) and self.metric == self.outlook_metric:
            rows.append(("twice the rows", "forecast", gain.value, gain.low, gain.high, math.nan, math.nan))
        return pd.DataFrame(
            rows, columns=["name", "status", "gain", "low", "high", "fit_cost", "predict_cost"]
        )
