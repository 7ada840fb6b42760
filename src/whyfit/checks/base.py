"""The declaration of a check, and the typed result that it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from whyfit.errors import BudgetExceededError, describe_exception
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission, Scope, ScopeUnit
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, estimate_required_rows

if TYPE_CHECKING:  # these import scikit-learn, which the checks of a training log do not need
    from whyfit.checks.case import Case
    from whyfit.checks.repairs import Repair
    from whyfit.tuning.trial import EvaluatedFix, PairedComparison


class Subject:
    """What a check examines: a `Case` of predictions, or a training run."""

    @property
    def scope(self) -> Scope:
        """The size of the data that is available to the checks."""
        raise NotImplementedError

    def check_deadline(self) -> None:
        """Raise `BudgetExceededError` if the time budget is used up."""

    def apply_result(self, result: CheckResult) -> Self:
        """Return the subject that the checks after `result` examine."""
        return self


SubjectT = TypeVar("SubjectT", bound=Subject)


@dataclass(frozen=True, eq=False)
class CheckResult:
    """What one check measured. It holds no text and no status: see `diagnosis.resolver` and `reporting`."""

    decision: Decision  # of this check's own test, regardless of the other checks
    evidence: object  # a dataclass or enum member that the check's module defines
    _: KW_ONLY
    columns: tuple[str, ...] = ()
    effect: Estimate | None = None  # in the user's metric; positive if the fault changes the score
    required_row_count: int | None = None  # that would decide an undecided test
    rank: int = 0  # orders the findings of one stage, lowest first
    explains_gap: bool = False  # the fault is why the test rows still differ from the training rows
    leaky_columns: tuple[str, ...] = ()  # near copies of the target that remain among the features
    repaired: Case | None = None  # from `Case.apply_repairs`; the later checks examine it
    fix_name: str = ""  # of the fix that `effect` was measured with
    comparison: PairedComparison | None = None  # the test of that fix, if it is a refitted model
    evaluated_fixes: tuple[EvaluatedFix, ...] = ()  # fixes that the check tested itself
    omissions: tuple[Omission, ...] = ()  # what it left out, besides the `limits` of its declaration
    scope: Scope | None = None  # set by `Check.run`

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """The repairs that lead from the user's evaluation to `repaired`, including earlier checks'."""
        return self.repaired.repairs if self.repaired else ()


def make_undecided_result(
    evidence: object, effect: Estimate, min_effect_size: float, case: Case, **fields: Any
) -> CheckResult:
    """Return an undecided result with the row count at which `effect` could be decided.

    `fields` are further fields of the result.
    """
    row_count = estimate_required_rows(effect, min_effect_size, case.training_row_count)
    return CheckResult(Decision.UNDECIDED, evidence, effect=effect, required_row_count=row_count, **fields)


@dataclass(frozen=True)
class CheckFailure:
    """Evidence of a check that raised an exception."""

    error: str


@dataclass(frozen=True)
class Interruption:
    """Evidence of a check that the budget or the user stopped."""

    stop_reason: str


@dataclass(frozen=True)
class Precondition(Generic[SubjectT]):
    """A condition that a check depends on. If it is not met, it is the evidence of the skipped check."""

    is_met: Callable[[SubjectT], bool]
    requirement: str  # a noun phrase, such as "a dense table"


@dataclass(frozen=True)
class Limit(Generic[SubjectT]):
    """A cap on what a check examines. It is reported in the scope if the subject exceeds it."""

    unit: ScopeUnit
    maximum: int
    get_total: Callable[[SubjectT], int]
    fault_kind: str = ""  # one of the check's `fault_kinds`; empty if it applies to all
    can_hide_fault: bool = True  # if so, the check is inconclusive where it would have been clear


class Stage(IntEnum):
    """When a check runs, and where its finding is listed."""

    EVALUATION = 0
    SHIFT = 1
    MODEL_FIT = 2
    ERROR_ANALYSIS = 3
    TRAINING = 4


@dataclass(frozen=True)
class Explanation:
    """A rule that makes a detected fault the symptom of one of `causes`, if that is found too.

    Rules are applied in ascending `precedence`, and a symptom is not a cause for later rules.
    """

    precedence: int
    causes: tuple[FindingCode, ...]
    applies: Callable[[CheckRun, CheckRun], bool] = lambda cause, symptom: True


@dataclass(frozen=True, kw_only=True)
class CheckDescription:
    """The fixed description of a check, for reports, lessons and the manual."""

    headline: str  # for a first finding; {score} becomes "RMSE of 3.2", and {target} the target's name
    meaning: str
    test: str
    action: str
    lesson: str  # a topic of `whyfit.explain`


@dataclass(frozen=True, kw_only=True, eq=False)
class Check(Generic[SubjectT]):
    """One possible explanation of a score, with its test and all else that is known about it."""

    code: FindingCode
    stage: Stage
    description: CheckDescription
    examine: Callable[[SubjectT], CheckResult]
    preconditions: tuple[Precondition[SubjectT], ...] = ()
    fault_kinds: tuple[str, ...] = ()  # identifiers of the variants that it tests separately
    limits: tuple[Limit[SubjectT], ...] = ()
    covered_by: tuple[FindingCode, ...] = ()  # it is not run if one of these explains the gap
    explained_by: tuple[Explanation, ...] = ()
    unmasks: tuple[FindingCode, ...] = ()  # checks to run again after its repair
    min_training_fraction: float = 0.0  # a detection on a smaller subsample of the rows is inconclusive

    def run(self, subject: SubjectT) -> CheckResult:
        """Return the result of examining `subject`, with its scope.

        An unmet precondition or an exception gives a `NOT_TESTED` result, so the other checks still run.
        """
        try:
            for precondition in self.preconditions:
                if not precondition.is_met(subject):
                    return CheckResult(Decision.NOT_TESTED, precondition)
            result = self.examine(subject)
            is_tested = result.decision != Decision.NOT_TESTED
            return replace(result, scope=self._measure_scope(subject, result) if is_tested else None)
        except BudgetExceededError:
            raise
        except Exception as error:
            return CheckResult(Decision.NOT_TESTED, CheckFailure(describe_exception(error)))

    def _measure_scope(self, subject: SubjectT, result: CheckResult) -> Scope:
        """Return the scope of `subject`, with the omissions of `result` and of each exceeded limit."""
        omissions = (
            Omission(limit.unit, limit.maximum, total, limit.fault_kind, limit.can_hide_fault)
            for limit in self.limits
            if (total := limit.get_total(subject)) > limit.maximum
        )
        scope = subject.scope
        return replace(
            scope, fault_kinds=self.fault_kinds, omissions=(*scope.omissions, *omissions, *result.omissions)
        )


@dataclass(frozen=True, eq=False)
class CheckRun:
    """A check, the subject that it examined, and its result."""

    check: Check[Any]
    subject: Any
    result: CheckResult
