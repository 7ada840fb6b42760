"""Heuristics that select the screened candidates for more fits. They affect power, but never validity."""

from collections.abc import Sequence

from whyfit.estimators.hyperparameters import ENSEMBLE_KINDS
from whyfit.metrics.differences import compute_paired_gain
from whyfit.stats.significance import MIN_RELATIVE_EFFECT
from whyfit.tuning.candidate import (
    MAX_MEMBER_FOLDS,
    Candidate,
    CandidateLevel,
    Cause,
    SearchContext,
    combine_candidates,
)
from whyfit.tuning.proposals.feature_transforms import SPLINES_KEY
from whyfit.tuning.trial import PairedComparison, Trial

# Gains are in units of `Trial.relative_gain`.
MIN_SCREENING_GAIN = 0.015  # a third of the minimum effect size, since one fold can understate a gain
MIN_GAIN_FOR_MORE_FOLDS = 0.03  # a final gain this large that is not significant gets more folds
MIN_COMBINATION_GAIN = 0.005  # over every subset of the combination's components
MAX_NEGLIGIBLE_GAIN = 0.001
MIN_CONTENDER_GAIN = -0.02  # with few rows, a candidate that lost this much may still be the best
MIN_UNCONDITIONAL_GAIN = -0.05  # on a fold of 200 rows, two standard errors below a material gain
# The distance of a gain from the threshold of its decision, in half-widths of its interval. The luck of the
# screening moves a gain by about the first, and the draw of the folds by about the second.
MAX_MARGIN_FOR_MORE_TRIALS, MAX_MARGIN_FOR_REPEATS = 0.5, 0.15
MAX_REPEATED_TRIALS = 2  # besides any other that leads for its cause
MIN_RUNNER_UP_MARGIN = 0.06  # over twice the best final gain
MIN_FRACTION_OF_LEADING_GAIN = 0.4  # for a lower-level candidate to be selected with its cause's leader
MIN_DOMINANCE_RATIO = 1.15  # with this multiple of its gain, a lower-level candidate explains a higher one
ELIMINATION_CONFIDENCE = 0.8  # with few rows, a candidate is dropped if it is worse at this confidence level
FEWER_ROUNDS_BONUS = 0.025  # added to the gain of fewer rounds, whose test needs no new fit
MAX_ENSEMBLE_CONTENDERS = 3  # besides the leaders, since each fit of an ensemble is expensive
MAX_REFINED_TRIALS = 2  # the number of leaders whose neighboring values are screened


def rank_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return `trials` by descending gain, without combinations that a subset of their components matches."""
    return [
        trial
        for trial in sorted(trials, key=lambda trial: -trial.relative_gain)
        if not any(
            set(other.candidate.components or [other.candidate]) < set(trial.candidate.components)
            and 1 - trial.relative_gain > (1 - other.relative_gain) * (1 - MIN_COMBINATION_GAIN)
            for other in trials
        )
    ]


def select_best_per_cause(trials: Sequence[Trial]) -> list[Trial]:
    """Return, best first, the leading trial of each cause and level that could win or identify the cause."""
    ranked = sorted(
        rank_trials(trials),
        key=lambda trial: -trial.relative_gain - FEWER_ROUNDS_BONUS * _gains_from_fewer_rounds(trial),
    )
    leaders: list[Trial] = []
    for trial in ranked:
        same_cause = [leader for leader in leaders if leader.cause == trial.cause]
        has_lower_level = all(
            _get_effective_level(trial) < _get_effective_level(other) for other in same_cause
        )
        leading_gain = same_cause[0].relative_gain if same_cause else 0
        has_gain = trial.relative_gain > max(MIN_SCREENING_GAIN, leading_gain * MIN_FRACTION_OF_LEADING_GAIN)
        if has_lower_level and has_gain and (trial.cause or trial is ranked[0]):
            leaders.append(trial)
    return [
        trial
        for trial in leaders
        if not any(
            other.candidate.level < trial.candidate.level
            and other.relative_gain > MIN_DOMINANCE_RATIO * trial.relative_gain
            for other in leaders
        )
    ]


def _gains_from_fewer_rounds(trial: Trial) -> bool:
    """Return whether `trial` improves the score by using only the first rounds of the user's ensemble."""
    return (
        trial.candidate.reuses_fits
        and trial.candidate.level < CandidateLevel.FAMILY
        and trial.relative_gain > MIN_SCREENING_GAIN
    )


def _get_effective_level(trial: Trial) -> CandidateLevel:
    """Return the level of `trial`, with all regularizers on one level: any of them shows overfitting."""
    level = trial.candidate.level
    return max(level, CandidateLevel.CAPACITY) if trial.cause == "overfit" else level


def select_fallback(trials: Sequence[Trial]) -> list[Trial]:
    """Return the best of `trials` if its gain is not negligible, for when no trial leads for any cause."""
    return [trial for trial in rank_trials(trials)[:1] if trial.relative_gain > MAX_NEGLIGIBLE_GAIN]


def is_unconditional(candidate: Candidate, context: SearchContext) -> bool:
    """Return whether `candidate` is tested whatever its rank in the screening, since that costs little.

    Fewer rounds and the members of the averaged ensemble need no new fit. Splines cost a few linear fits.
    """
    return candidate.reuses_fits or (candidate.exclusion_key == SPLINES_KEY and context.has_cheap_fits)


def select_unconditional_trials(
    trials: Sequence[Trial], selected: Sequence[Trial], context: SearchContext
) -> list[Trial]:
    """Return the best unconditional trial of each kind, unless it is `selected` or has clearly lost."""
    has_few_folds = len(context.validator.splits) <= MAX_MEMBER_FOLDS  # further folds need new fits
    min_gain = MIN_UNCONDITIONAL_GAIN if has_few_folds else MIN_SCREENING_GAIN
    best_by_key: dict[str | Candidate, Trial] = {}
    for trial in [*selected, *rank_trials(trials)]:
        if is_unconditional(trial.candidate, context) and trial.relative_gain > min_gain:
            best_by_key.setdefault(trial.candidate.exclusion_key or trial.candidate, trial)
    return [trial for trial in best_by_key.values() if trial not in selected]


def select_contenders(trials: Sequence[Trial], context: SearchContext) -> list[Trial]:
    """Return all `trials` that are not clearly worse than the best, for few rows and so a noisy ranking."""
    ranked = rank_trials(trials)
    close_trials = ranked[:1] + [trial for trial in ranked[1:] if _is_close_to_best(trial, ranked[0])]
    max_close_trials = MAX_ENSEMBLE_CONTENDERS if context.model_kind in ENSEMBLE_KINDS else None
    selected = {*select_best_per_cause(trials), *close_trials[:max_close_trials]}
    return [trial for trial in ranked if trial in selected]


def _is_close_to_best(trial: Trial, best: Trial) -> bool:
    """Return whether `trial` changes the score and is not worse than `best` at `ELIMINATION_CONFIDENCE`."""
    if trial.relative_gain <= MIN_CONTENDER_GAIN or abs(trial.relative_gain) <= MAX_NEGLIGIBLE_GAIN:
        return False
    advantage = compute_paired_gain(
        trial.after.held_out, best.after.held_out, trial.validator.metric, ELIMINATION_CONFIDENCE
    )
    return advantage.low <= 0


def is_close_decision(comparison: PairedComparison, context: SearchContext, max_margin: float) -> bool:
    """Return whether the gain is within `max_margin` half-widths of being just significant and material."""
    gain, metric = comparison.estimate_gain(), comparison.validator.metric
    min_gain = metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, comparison.before)
    # Heavy tails widen an interval far more than they move the gain between draws.
    half_width = min(gain.high - gain.value, 2 * min_gain)
    margin = min(gain.low, gain.value - min_gain)
    if abs(margin) < max_margin * half_width:
        return True
    # Much of an unstable model's interval is the luck of its fits, which more draws average out.
    return margin < 0 and gain.high > min_gain and context.is_unstable


def select_plausible_trials(trials: Sequence[Trial], cause: Cause, context: SearchContext) -> list[Trial]:
    """Return the `trials` of `cause` that have not clearly lost. One fold can't show that if unstable."""
    return [
        trial
        for trial in trials
        if trial.cause == cause and (trial.relative_gain > MIN_UNCONDITIONAL_GAIN or context.is_unstable)
    ]


def select_trials_to_repeat(final_trials: Sequence[Trial]) -> list[Trial]:
    """Return the `final_trials` that could still be the best, or identify a cause."""
    ranked = rank_trials(final_trials)
    min_gain = MIN_FRACTION_OF_LEADING_GAIN * ranked[0].relative_gain
    runners_up = [trial for trial in ranked[1:MAX_REPEATED_TRIALS] if trial.relative_gain > min_gain]
    return list(dict.fromkeys([ranked[0], *runners_up, *select_best_per_cause(final_trials)]))


def propose_refinements(trials: Sequence[Trial]) -> list[Candidate]:
    """Return the grid neighbors of the leading `trials`, and the best compatible pair and triple."""
    neighbors = [
        candidate
        for trial in select_best_per_cause(trials)[:MAX_REFINED_TRIALS]
        for candidate in trial.candidate.get_neighbors()
    ]
    compatible: list[Candidate] = []
    used_keys: set[str | None] = {None}
    for trial in sorted(trials, key=lambda trial: -trial.relative_gain):
        # Two hyperparameters that both regularize add little to each other.
        is_regularizer = trial.cause == "overfit" and trial.candidate.params
        keys = {trial.candidate.exclusion_key, *(["regularization"] if is_regularizer else [])}
        if trial.relative_gain > MIN_SCREENING_GAIN and not keys & used_keys:
            compatible.append(trial.candidate)
            used_keys |= keys
    return neighbors + [combine_candidates(compatible[:size]) for size in (2, 3) if size <= len(compatible)]


def select_runner_up(trials: Sequence[Trial], final_trials: Sequence[Trial]) -> list[Trial]:
    """Return the best eliminated trial if its screening gain far exceeds the gain of all `final_trials`."""
    min_gain = 2 * max((trial.relative_gain for trial in final_trials), default=0) + MIN_RUNNER_UP_MARGIN
    tested = {trial.candidate for trial in final_trials}
    return [
        trial
        for trial in rank_trials(trials)
        if trial.candidate not in tested and trial.relative_gain > min_gain
    ][:1]
