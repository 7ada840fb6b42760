"""Ranking the tested fixes. Each status follows from the interval that is reported with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from whyfit.arrays import Estimator
from whyfit.checks.base import CheckRun
from whyfit.checks.case import Case
from whyfit.diagnosis.result import RECOMMENDED_STATUSES, FixStatus
from whyfit.diagnosis.state import DiagnosisState
from whyfit.metrics.differences import compute_paired_gain, compute_relative_loss_reduction
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import compute_bonferroni_level
from whyfit.tuning.successive_halving import SuccessiveHalving
from whyfit.tuning.trial import (
    EvaluatedFix,
    PairedComparison,
    is_better_than_chance,
    widen_interval_for_refit,
)

# An ensemble is expensive to serve, so it comes first only if the next fix leaves this multiple of its loss.
MIN_LOSS_RATIO_FOR_ENSEMBLE = 1.015


@dataclass(frozen=True, eq=False)
class MeasuredFix:
    """A tested fix with its gains."""

    name: str
    test: PairedComparison | EvaluatedFix
    gain: Estimate  # in the user's metric
    surrogate_gain: Estimate
    relative_gain: float  # the fraction of the excess loss that it removes
    is_unbiased: bool  # it was tested on rows that took no part in selecting it
    unshifted_gain: Estimate | None = None  # within the training rows, if `gain` is on shifted rows
    model: Estimator = None  # None for a correction of predictions
    finding_code: FindingCode | None = None  # of the check that evaluated it itself
    is_repair: bool = False  # the repaired model has it already
    is_at_chance: bool = False  # it gains, but is not shown to beat a constant

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters that it sets, if it changes nothing else."""
        return self.test.best_trial.candidate.params if isinstance(self.test, PairedComparison) else {}

    @property
    def is_recommended(self) -> bool:
        return self.status in RECOMMENDED_STATUSES and not self.is_at_chance

    @property
    def status(self) -> FixStatus:
        if self.gain.low > 0:
            return "confirmed" if self.is_unbiased else "promising"
        return "worse" if self.gain.high < 0 else "inconclusive"


def rank_fixes(state: DiagnosisState) -> list[MeasuredFix]:
    """Return every fix that the diagnosis tested, ordered by status and then by gain in the user's metric."""
    case, results = state.case, [run.result for run in state.runs]
    fixes = [_measure_fix_of_run(fix, run, case) for run in state.runs for fix in run.result.evaluated_fixes]
    fixes += [_measure_evaluated_fix(state.ensemble, case)] if state.ensemble else []
    if case.optional_tuner:
        comparisons = [*state.standalone_comparisons, *filter(None, (r.comparison for r in results))]
        fixes += _measure_trials(case.tuner, comparisons, case)
    if state.shifted_tuner:
        gain_by_name = {fix.name: fix.gain for fix in fixes}
        shifted_fixes = _measure_trials(state.shifted_tuner, [], case)
        fixes = [replace(fix, unshifted_gain=gain_by_name.get(fix.name)) for fix in shifted_fixes]
    # Every other fix includes a fix that is a repair, and has its gain on top of that one's.
    fixes.sort(
        key=lambda fix: (
            get_args(FixStatus).index(fix.status),
            fix.is_repair,
            np.nan_to_num(-fix.gain.value, nan=np.inf),
        )
    )
    if (
        len(fixes) > 1
        and fixes[0].test is state.ensemble
        and fixes[1].status == "confirmed"
        and not fixes[1].is_repair
        and 1 - fixes[1].relative_gain < MIN_LOSS_RATIO_FOR_ENSEMBLE * (1 - fixes[0].relative_gain)
    ):
        fixes[:2] = fixes[1], fixes[0]
    return fixes


def _measure_trials(
    tuner: SuccessiveHalving, comparisons: Sequence[PairedComparison], case: Case
) -> list[MeasuredFix]:
    """Return a fix for each candidate of `tuner` and of `comparisons`, which are free of selection bias."""
    winners = [tuner.compare_best_trial(tuner.final_trials)] if tuner.final_trials else []
    # A finding's comparison replaces the winner's, so that the fix repeats the finding's numbers.
    unbiased = {comparison.best_trial.candidate: comparison for comparison in (*winners, *comparisons)}
    fixes = [_measure_comparison(comparison, case, is_unbiased=True) for comparison in unbiased.values()]
    # If the winner of the screening failed its test, the others are corrected for multiple comparisons.
    has_winner_failed = any(winner.best_trial.relative_gain <= 0 for winner in winners)
    final_trials = {trial.candidate: trial for trial in tuner.final_trials}
    for trial in tuner.screening_trials:
        if trial.candidate not in unbiased and trial.candidate not in tuner.errors:
            needs_correction = has_winner_failed and trial.candidate not in final_trials
            level = compute_bonferroni_level(len(tuner.screening_trials)) if needs_correction else 0.95
            comparison = PairedComparison.from_trial(
                final_trials.get(trial.candidate, trial), tuner.validator
            )
            fixes.append(_measure_comparison(comparison, case, is_unbiased=False, level=level))
    return fixes


def _measure_comparison(
    comparison: PairedComparison, case: Case, *, is_unbiased: bool, level: float = 0.95
) -> MeasuredFix:
    """Return the fix that `comparison` tested, with intervals at the confidence `level`."""
    gain = comparison.estimate_gain(level=level)
    return MeasuredFix(
        comparison.best_trial.candidate.name,
        comparison,
        gain,
        gain if case.surrogate == case.metric else comparison.estimate_gain(case.surrogate, level),
        compute_relative_loss_reduction(comparison.before, comparison.after, case.metric),
        is_unbiased,
        model=comparison.best_trial.model,
        is_at_chance=gain.low > 0
        and not is_better_than_chance(comparison.before, comparison.after, comparison.best_trial.validator),
    )


def _measure_fix_of_run(fix: EvaluatedFix, run: CheckRun, case: Case) -> MeasuredFix:
    """Return the gains of `fix`, which `run` tested. If it is the repair of `run`, it has the later ones."""
    is_repair = fix.model is not None and run.result.repaired is not None
    return replace(
        _measure_evaluated_fix(fix, case),
        model=case.model if is_repair else fix.model,
        finding_code=run.check.code,
        is_repair=is_repair,
    )


def _measure_evaluated_fix(fix: EvaluatedFix, case: Case) -> MeasuredFix:
    """Return the gains of `fix`, which a check or the ensemble selection tested."""
    gain = compute_paired_gain(fix.before, fix.after, case.metric)
    is_at_chance = False
    if fix.member_weights:
        gain = widen_interval_for_refit(gain, case.study)
        is_at_chance = gain.low > 0 and not is_better_than_chance(fix.before, fix.after, case.study)
    return MeasuredFix(
        fix.name,
        fix,
        gain,
        gain if case.surrogate == case.metric else compute_paired_gain(fix.before, fix.after, case.surrogate),
        compute_relative_loss_reduction(fix.before, fix.after, case.metric),
        is_unbiased=True,
        model=fix.model,
        is_at_chance=is_at_chance,
    )
