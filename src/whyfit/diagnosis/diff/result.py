"""The public result of `diff`. The field names are the saved format."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from whyfit.results.base import Result
from whyfit.results.finding import Finding
from whyfit.stats.estimate import Estimate


@dataclass(frozen=True, repr=False)
class DiffComponent(Estimate):
    """The part of the change that one cause accounts for, in the metric's units and natural sign."""

    name: str = ""
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Diff(Result):
    """The result of `diff`: both scores, their difference, and its causes."""

    kind: ClassVar[str] = "diff"

    headline: str
    metric: str
    higher_is_better: bool
    before: Estimate
    after: Estimate
    change: Estimate  # `after` minus `before`
    parts: tuple[DiffComponent, ...]  # they sum to `change`
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    is_expected: bool = False  # the later rows have no targets, so `after` assumes no concept drift
    gone: tuple[Finding, ...] = ()  # between two diagnoses: the faults found only in the first

    @property
    def found(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.status == "found")

    @property
    def is_worse(self) -> bool:
        """Whether the score declined significantly."""
        return self.change.high < 0 if self.higher_is_better else self.change.low > 0

    @property
    def is_better(self) -> bool:
        """Whether the score improved significantly."""
        return self.change.low > 0 if self.higher_is_better else self.change.high < 0

    def to_frame(self) -> pd.DataFrame:
        """Return the components of the change."""
        rows = [(part.name, part.value, part.low, part.high, part.columns) for part in self.parts]
        return pd.DataFrame(rows, columns=["part", "value", "low", "high", "columns"])
