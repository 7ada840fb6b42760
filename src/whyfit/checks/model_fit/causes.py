"""Attributing a poor fit to its cause: that of the smallest change which recovers most of the best gain."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.checks.base import CheckResult, Interruption, make_undecided_result
from whyfit.checks.case import Case
from whyfit.checks.precedence import MIN_COMPARABLE_GAIN_FRACTION
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.significance import Decision, classify_effect
from whyfit.tuning.candidate import CandidateLevel
from whyfit.tuning.proposals.data_transforms import get_candidate_columns
from whyfit.tuning.trial import PairedComparison, Trial, is_better_than_chance

MIN_FRACTION_OF_BEST_GAIN = 0.5  # a change that gains less is not preferred for being small
# More capacity and longer training gain more with more rows. A subsample can hide that if it is below both
# of these sizes, as under a short budget. Otherwise it has the rows that the candidates' capacity can use.
MIN_SCREENING_ROWS, MIN_SCREENING_FRACTION = 5_000, 0.1
_CAUSES_THAT_GROW_WITH_ROWS = (FindingCode.UNDERFIT, FindingCode.NOT_CONVERGED)


@dataclass(frozen=True)
class AlternativeCause:
    """Another cause that fits the evidence about as well, and the candidate that supports it."""

    code: FindingCode
    candidate_name: str


@dataclass(frozen=True)
class FitCauseEvidence:
    """What the best candidate for one cause of a poor fit showed."""

    candidate_name: str = ""
    main_cause: FindingCode | None = None  # another detected cause, which explains this candidate's gain
    is_unconfirmed: bool = False  # it helped, but not in a test that could confirm the cause
    train_scores: tuple[float, ...] = ()  # of a detection: without and with the candidate
    is_at_chance: bool = False  # it helped, but is not shown to beat a constant
    alternative: AlternativeCause | None = None


def classify_comparison(comparison: PairedComparison, case: Case) -> Decision:
    """Return whether the fix in `comparison` improves the user's metric significantly and materially.

    A metric of hard labels also gains from a shifted threshold, so for those the loss must improve too.
    """
    decision = classify_effect(comparison.estimate_gain(), case.compute_min_effect_size(comparison.before))
    only_shifts_threshold = (
        decision == Decision.DETECTED
        and case.metric.response_type == "labels"
        and case.surrogate.loss.is_smooth
        and comparison.best_trial.cause
        and comparison.estimate_gain(case.surrogate).value <= 0
    )
    if only_shifts_threshold:
        return Decision.RULED_OUT
    return Decision.UNDECIDED if decision == Decision.DETECTED and _is_at_chance(comparison) else decision


def _is_at_chance(comparison: PairedComparison) -> bool:
    """Return whether the fix in `comparison` is no better than chance, so that its gain shows no cause."""
    # These causes claim that the data has structure, and so need significant evidence of it.
    is_strict = comparison.best_trial.cause in (FindingCode.UNDERFIT, FindingCode.OVER_REGULARIZED)
    return not is_better_than_chance(
        comparison.before, comparison.after, comparison.best_trial.validator, is_strict
    )


def find_fit_causes(case: Case) -> dict[FindingCode, PairedComparison]:
    """Return the detected causes of a poor fit, the main one first, each with its confirming comparison."""
    trials = [trial for trial in case.tuner.final_trials if trial.cause]
    min_gain = MIN_FRACTION_OF_BEST_GAIN * max((trial.relative_gain for trial in trials), default=0.0)
    causes: dict[FindingCode, PairedComparison] = {}
    for trial in sorted(
        trials,
        key=lambda trial: (trial.relative_gain < min_gain, trial.candidate.level, -trial.relative_gain),
    ):
        code = FindingCode(str(trial.cause))
        comparison = None if code in causes else _confirm_cause(case, trial)
        if comparison and all(_is_separate_cause(main, comparison, case) for main in causes.values()):
            causes[code] = comparison
    return causes


def check_fit_cause(case: Case, code: FindingCode) -> CheckResult:
    """Test whether the tuner's trials show that `code` is a cause of the model's error."""
    return replace(_decide_fit_cause(case, code), omissions=_list_omissions(case, code))


def _list_omissions(case: Case, code: FindingCode) -> tuple[Omission, ...]:
    """Return the rows that the screening did not train on, and the candidates for `code` that failed."""
    tuner = case.tuner
    row_count = tuner.screening_folds.validator.max_train_size
    total_rows = max([case.study.max_train_size, *(o.total for o in case.omissions if o.unit == "rows")])
    is_too_small = row_count < min(MIN_SCREENING_ROWS, MIN_SCREENING_FRACTION * total_rows)
    failed, fitted = (
        {c for c in candidates if code in (c.cause_if_train_loss_falls, c.cause_if_train_loss_rises)}
        for candidates in (tuner.errors, [trial.candidate for trial in tuner.screening_trials])
    )
    omissions = (
        Omission("rows", row_count, total_rows, "", is_too_small and code in _CAUSES_THAT_GROW_WITH_ROWS),
        Omission("candidates", len(fitted - failed), len(fitted | failed)),
    )
    return tuple(omission for omission in omissions if omission.examined < omission.total)


def _decide_fit_cause(case: Case, code: FindingCode) -> CheckResult:
    """Return the result for `code` from the trials that were fitted."""
    tuner, causes = case.tuner, case.compute_once(find_fit_causes)
    alternative = case.compute_once(_find_alternative_cause)
    if code in causes:
        rank = list(causes).index(code)
        return _make_detection(case, causes[code], rank, None if rank else alternative)
    if alternative and alternative.code == code:
        main_code, main = next(iter(causes.items()))
        main_cause = AlternativeCause(main_code, main.best_trial.candidate.name)
        return CheckResult(
            Decision.UNDECIDED, FitCauseEvidence(alternative.candidate_name, alternative=main_cause)
        )
    if tuner.stop_reason:  # a detection stands after an interruption, but nothing can be ruled out
        return CheckResult(Decision.NOT_TESTED, Interruption(tuner.stop_reason))
    if not any(
        code in (trial.candidate.cause_if_train_loss_falls, trial.cause) for trial in tuner.screening_trials
    ):
        return CheckResult(Decision.NOT_TESTED, FitCauseEvidence())
    if trials := [trial for trial in tuner.final_trials if trial.cause == code]:
        comparison = tuner.compare_best_trial(trials)
    elif trials := [trial for trial in tuner.screening_trials if trial.cause == code]:
        # No candidate for this cause reached the final round, so the screening has to rule it out.
        comparison = PairedComparison.from_trial(
            max(trials, key=lambda trial: trial.relative_gain), case.study
        )
    else:
        return CheckResult(Decision.RULED_OUT, FitCauseEvidence())
    name = comparison.best_trial.candidate.name
    gain, min_effect_size = comparison.estimate_gain(), case.compute_min_effect_size(comparison.before)
    if classify_comparison(comparison, case) == Decision.RULED_OUT:
        effect = gain if gain.high < min_effect_size else None
        return CheckResult(Decision.RULED_OUT, FitCauseEvidence(name), effect=effect)
    if gain.low > 0 and _is_at_chance(comparison):
        return CheckResult(Decision.UNDECIDED, FitCauseEvidence(name, is_at_chance=True))
    if causes and gain.value >= min_effect_size:
        return CheckResult(Decision.RULED_OUT, FitCauseEvidence(name, main_cause=next(iter(causes))))
    if classify_effect(gain, min_effect_size) == Decision.DETECTED:
        return CheckResult(Decision.UNDECIDED, FitCauseEvidence(name, is_unconfirmed=True))
    fix_name = name if gain.value >= min_effect_size else ""
    return make_undecided_result(FitCauseEvidence(name), gain, min_effect_size, case, fix_name=fix_name)


def _confirm_cause(case: Case, trial: Trial) -> PairedComparison | None:
    """Return a comparison that detects the cause of `trial`, or None.

    The final trials with that cause and at most the same level are tested first, and then those of any level.
    """
    trials = [other for other in case.tuner.final_trials if other.cause == trial.cause]
    comparisons = (
        case.tuner.compare_best_trial([other for other in trials if other.candidate.level <= max_level])
        for max_level in dict.fromkeys((trial.candidate.level, CandidateLevel.FAMILY))
    )
    return next(
        (
            comparison
            for comparison in comparisons
            if classify_comparison(comparison, case) == Decision.DETECTED
        ),
        None,
    )


def _find_alternative_cause(case: Case) -> AlternativeCause | None:
    """Return a cause that is confirmed about as well as the main one, and that the main one can't explain.

    A smaller change explains a larger one's gain, unless one adds capacity and the other removes it.
    """
    causes = case.compute_once(find_fit_causes)
    if not causes:
        return None
    main = next(iter(causes.values())).best_trial
    for trial in sorted(case.tuner.final_trials, key=lambda trial: -trial.relative_gain):
        if (
            trial.cause
            and trial.cause not in causes
            and (
                trial.candidate.level == main.candidate.level
                or FindingCode.OVERFIT in (trial.cause, main.cause)
            )
            and trial.relative_gain >= MIN_COMPARABLE_GAIN_FRACTION * main.relative_gain
            and (comparison := _confirm_cause(case, trial))
        ):
            return AlternativeCause(FindingCode(trial.cause), comparison.best_trial.candidate.name)
    return None


def _is_separate_cause(main: PairedComparison, other: PairedComparison, case: Case) -> bool:
    """Return whether the fix of `other` is a smaller change than that of `main`, or clearly beats it."""
    if FindingCode.OVERFIT in (main.best_trial.cause, other.best_trial.cause):
        return False
    if other.best_trial.candidate.level <= main.best_trial.candidate.level:
        return other.best_trial.candidate.level < main.best_trial.candidate.level
    increment = PairedComparison(
        other.best_trial, *_select_common_rows(main.after, other.after), main.validator
    )
    return classify_comparison(increment, case) == Decision.DETECTED


def _select_common_rows(first: Predictions, second: Predictions) -> tuple[Predictions, Predictions]:
    """Return the entries of `first` and `second` for their common rows. One may lack the screening rows."""
    return first[np.isin(first.rows, second.rows)], second[np.isin(second.rows, first.rows)]


def _make_detection(
    case: Case, comparison: PairedComparison, rank: int, alternative: AlternativeCause | None
) -> CheckResult:
    """Return the result for a cause that `comparison` has confirmed."""
    trial = comparison.best_trial
    train_scores = tuple(case.metric.score(cv_result.in_sample) for cv_result in (trial.before, trial.after))
    return CheckResult(
        Decision.DETECTED,
        FitCauseEvidence(trial.candidate.name, train_scores=train_scores, alternative=alternative),
        columns=get_candidate_columns(trial.candidate),
        effect=comparison.estimate_gain(),
        fix_name=trial.candidate.name,
        comparison=comparison,
        rank=rank,
    )
