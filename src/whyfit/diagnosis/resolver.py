"""The one function that sets the status of each finding."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from whyfit.checks.base import CheckRun
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Status
from whyfit.stats.significance import Decision

STATUS_BY_DECISION: dict[Decision, Status] = {
    Decision.DETECTED: "found",
    Decision.UNDECIDED: "inconclusive",
    Decision.RULED_OUT: "clear",
    Decision.NOT_TESTED: "skipped",
}


class Caveat(Enum):
    """A reason why a check's decision may not hold for all of the user's data."""

    INCOMPLETE_SCOPE = auto()
    SMALL_SUBSAMPLE = auto()
    FIX_HELPS_AFTER_SHIFT = auto()
    FIX_UNPROVEN_AFTER_SHIFT = auto()


@dataclass(frozen=True, eq=False)
class Resolution:
    """The final status of a check, and the reason if that does not follow from the check's own decision."""

    run: CheckRun
    status: Status
    cause: FindingCode | None = None  # of which the detected fault is a symptom
    caveat: Caveat | None = None


def resolve_statuses(
    runs: Iterable[CheckRun],
    training_fraction: float = 1.0,
    fixes_helping_after_shift: Collection[str] | None = None,
) -> list[Resolution]:
    """Return a resolution for each check in `runs`, from its last run, the most important first.

    `training_fraction` is the fraction of the user's training rows that the model was fitted on. If the fixes
    were tested on shifted validation rows, `fixes_helping_after_shift` names those with a positive gain.
    """
    resolutions = {run.check.code: _resolve_alone(run, training_fraction) for run in runs}
    rules = [(rule, code) for code, entry in resolutions.items() for rule in entry.run.check.explained_by]
    for rule, code in sorted(rules, key=lambda pair: pair[0].precedence):
        for cause in filter(None, map(resolutions.get, rule.causes)):
            symptom = resolutions[code]
            if cause.status == symptom.status == "found" and rule.applies(cause.run, symptom.run):
                resolutions[code] = replace(symptom, status="clear", cause=cause.run.check.code)
    for code, resolution in resolutions.items():
        fix_name = resolution.run.result.fix_name
        if fixes_helping_after_shift is not None and resolution.status == "found" and fix_name:
            resolutions[code] = (
                replace(resolution, caveat=Caveat.FIX_HELPS_AFTER_SHIFT)
                if fix_name in fixes_helping_after_shift
                else replace(resolution, status="inconclusive", caveat=Caveat.FIX_UNPROVEN_AFTER_SHIFT)
            )
    return sorted(resolutions.values(), key=_get_sort_key)


def _resolve_alone(run: CheckRun, training_fraction: float) -> Resolution:
    """Return the status that the decision and the scope of `run` support, regardless of other checks."""
    decision, scope = run.result.decision, run.result.scope
    if decision == Decision.DETECTED and training_fraction < run.check.min_training_fraction:
        return Resolution(run, "inconclusive", caveat=Caveat.SMALL_SUBSAMPLE)
    if decision == Decision.RULED_OUT and scope and any(o.can_hide_fault for o in scope.omissions):
        return Resolution(run, "inconclusive", caveat=Caveat.INCOMPLETE_SCOPE)
    return Resolution(run, STATUS_BY_DECISION[decision])


def _get_sort_key(resolution: Resolution) -> tuple[int, int, int, int]:
    """Return the key that orders findings by status, stage, their own rank, and the order of the checks."""
    check = resolution.run.check
    status_index = list(STATUS_BY_DECISION.values()).index(resolution.status)
    return status_index, check.stage, resolution.run.result.rank, list(FindingCode).index(check.code)
