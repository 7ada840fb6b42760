"""A change of score, attributed to causes whose sizes sum to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from whyfit.checks.base import CheckRun
from whyfit.checks.measurements.slices import DataSlice
from whyfit.metrics.base import Metric
from whyfit.stats.estimate import Estimate


class ChangeCause(Enum):
    UNATTRIBUTED = auto()
    BROKEN_COLUMN = auto()
    COVARIATE_SHIFT = auto()
    LABEL_SHIFT = auto()
    CONCEPT_DRIFT = auto()
    REMAINDER = auto()
    NEW_MODEL = auto()
    OTHER_ROWS = auto()


@dataclass(frozen=True, eq=False)
class Attribution:
    """The part of a change that a cause, or the rows of a slice, account for."""

    cause: ChangeCause | DataSlice
    size: Estimate  # in the metric's units and natural sign
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ScoreChange:
    """The typed result of comparing two tables of predictions."""

    metric: Metric
    before: Estimate
    after: Estimate
    change: Estimate
    attributions: Sequence[Attribution]
    runs: Sequence[CheckRun]
    checked_row_counts: tuple[int, int]  # of each table
    is_expected: bool = False  # the later rows have no targets


def compute_remainder(change: Estimate, attributions: Sequence[Attribution]) -> Estimate:
    """Return `change` minus the sum of the sizes of `attributions`."""
    sizes = [attribution.size for attribution in attributions]
    total = Estimate(*(sum(getattr(size, name) for size in sizes) for name in ("value", "low", "high")))
    return change.subtract_independent(total)
