"""`target-leak`: a column, a formula of a few, or a missingness pattern nearly determines the target.

No test can prove that a column is unavailable at prediction time, so the finding asks the user.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.dominant_feature import find_questionable_feature
from whyfit.checks.leakage.leak_sample import MIN_RARE_CLASS_ROWS, LeakSample, draw_leak_sample
from whyfit.checks.leakage.leak_selection import (
    MAX_ERROR_FOR_JOINT_TEST,
    MAX_LEAKY_FEATURES,
    holds_at_prevalence,
    select_leaks,
)
from whyfit.checks.leakage.leaky_features import LeakProbe, LeakyFeature
from whyfit.checks.leakage.leaky_formulas import MAX_PAIRED_COLUMNS, LeakyFormula, find_leaky_formula
from whyfit.checks.leakage.lookahead import explains_innovations, find_lookahead_columns
from whyfit.checks.leakage.near_perfect_score import (
    compute_relative_model_error,
    explain_near_perfect_score,
    get_leading_columns,
)
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.measurements.series_index import compute_min_lag, infer_series_index
from whyfit.checks.preconditions import HAS_REFITS, HAS_TABLE, require_rows
from whyfit.checks.repairs import DropColumns
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.errors import InputError
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.formula_search import MAX_ELIMINATED_COLUMNS, MAX_TERMS, MIN_ROWS_PER_COLUMN
from whyfit.stats.significance import Decision

# A model with a larger relative error exploits no formula, so its importances are not worth measuring here.
MAX_MODEL_ERROR_FOR_IMPORTANCES = 0.25


@dataclass(frozen=True, eq=False)
class TargetLeakEvidence:
    """The leaky features, strongest first, and the columns that look ahead. With neither, nothing leaks."""

    features: tuple[LeakyFeature, ...] = ()
    rare_class: str | None = None  # the label of the one class that the first feature determines
    lookahead_columns: tuple[str, ...] = ()
    min_lag: int = 1  # the most recent target that is known at prediction time, in rows of a series
    suspects: tuple[str, ...] = ()  # the columns to drop, which leave out the legitimate terms of a formula
    optimism: Optimism | None = None  # relative to a refit without the leaky columns, if that succeeded


@dataclass(frozen=True)
class AmbiguousFormula:
    """A formula that determines the target, and whose terms may just as well be its legitimate causes."""

    formula: LeakyFormula


def check_target_leak(case: Case) -> CheckResult:
    """Return whether some features of `case` nearly determine the target, and the model uses them."""
    sample, series_index = draw_leak_sample(case), case.compute_once(infer_series_index)
    min_lag = compute_min_lag(case.design, series_index) if series_index else 1
    lookahead = find_lookahead_columns(case, series_index, min_lag) if series_index else []
    evidence = TargetLeakEvidence(
        lookahead_columns=tuple(name for name in lookahead or () if name not in case.allowed_columns),
        min_lag=min_lag,
    )
    suspects, ambiguous_formula = set(evidence.lookahead_columns), None
    first_probe = LeakProbe(sample)
    # A rare class of several is too small a part of the whole target to show in it.
    for class_index in (None, *(sample.rare_classes if len(case.dataset.classes) > 2 else ())):
        # One leak can mask another, so the search is repeated without the suspects.
        for _ in range(MAX_LEAKY_FEATURES):
            is_first = class_index is None and not suspects
            probe = first_probe if is_first else LeakProbe(sample, class_index, suspects)
            leaks, formula = _search_leaks(case, sample, probe)
            if not leaks:
                ambiguous_formula = ambiguous_formula or formula
                break
            if not evidence.features and class_index is not None:
                evidence = replace(evidence, rare_class=str(case.dataset.classes[class_index]))
            evidence = replace(evidence, features=(*evidence.features, *leaks))
            suspects.update(name for leak in leaks for name in leak.suspects)

    if suspects:
        suspects.update(
            set(filter(first_probe.has_single_class_missingness, sample.table)) - case.allowed_columns
        )
        evidence = replace(evidence, suspects=tuple(name for name in sample.table if name in suspects))
        result = _test_removal(case, evidence)
    elif ambiguous_formula:
        columns = tuple(name for name in ambiguous_formula.columns if name not in case.allowed_columns)
        result = CheckResult(Decision.UNDECIDED, AmbiguousFormula(ambiguous_formula), columns=columns)
    else:
        result = _examine_score(case, sample, first_probe) or CheckResult(Decision.RULED_OUT, evidence)
    return replace(result, omissions=_list_omissions(case, sample, has_lookahead_test=lookahead is not None))


def _examine_score(case: Case, sample: LeakSample, probe: LeakProbe) -> CheckResult | None:
    """Return a result that names the columns behind a suspicious score, or None for an ordinary score."""
    if evidence := find_questionable_feature(case, probe, partial(_is_candidate, case, sample, probe)):
        return CheckResult(Decision.UNDECIDED, evidence, columns=evidence.feature.columns)
    return explain_near_perfect_score(case, probe, partial(_repeats_past_targets, case))


def _is_candidate(case: Case, sample: LeakSample, probe: LeakProbe, feature: LeakyFeature) -> bool:
    """Return whether the one-column `feature` is neither allowed, a lag, nor flattered by oversampling."""
    (name,) = feature.columns
    rare_classes = sample.rare_classes if sample.target.shape[1] == 1 else [probe.class_index]
    return (
        name not in case.allowed_columns
        and not _repeats_past_targets(case, feature.columns)
        and all(
            holds_at_prevalence(case, name, class_index)
            for class_index in rare_classes
            if class_index is not None and feature.kind == "values" and name in case.table
        )
    )


def _repeats_past_targets(case: Case, columns: tuple[str, ...]) -> bool:
    """Return whether `columns` only repeat past targets, which predict a series well without leaking."""
    series_index = case.compute_once(infer_series_index)
    return (
        series_index is not None
        and all(name in case.table for name in columns)
        and not explains_innovations(case, series_index, columns)
    )


def _search_leaks(
    case: Case, sample: LeakSample, probe: LeakProbe
) -> tuple[list[LeakyFeature], LeakyFormula | None]:
    """Return the leaks among the columns of `probe`, and any formula for its target."""
    features, formula = probe.strong_features, None
    if probe.class_index is None:
        # With an allowed near copy of the target, a column that explains its noise would make a formula.
        near_copies = {
            feature.columns[0] for feature in features if feature.relative_error < MAX_ERROR_FOR_JOINT_TEST
        }
        formula = find_leaky_formula(
            probe, case.allowed_columns & near_copies, case.allowed_columns, _get_preferred_terms(case, probe)
        )
    if formula and _repeats_past_targets(case, formula.columns):
        formula = None
    candidates = [feature for feature in features if _is_candidate(case, sample, probe, feature)]
    return select_leaks(probe, candidates, formula), formula


def _get_preferred_terms(case: Case, probe: LeakProbe) -> list[str]:
    """Return the columns that a strong model relies on, if `probe` has too many to eliminate them all."""
    is_wide = probe.numbers.shape[1] > min(MAX_ELIMINATED_COLUMNS, len(probe.y) // MIN_ROWS_PER_COLUMN)
    is_strong = is_wide and compute_relative_model_error(case) < MAX_MODEL_ERROR_FOR_IMPORTANCES
    return get_leading_columns(case, probe)[: 2 * MAX_TERMS] if is_strong else []


def _list_omissions(case: Case, sample: LeakSample, has_lookahead_test: bool) -> tuple[Omission, ...]:
    """Return what the check left out of `case`."""
    class_counts = np.empty(0) if sample.is_regression else np.bincount(case.dataset.y)
    class_count = int((class_counts >= MIN_RARE_CLASS_ROWS).sum())
    omissions = (
        # A column that nearly determines the target does so in any sample that has rows of each class.
        Omission("rows", len(sample.rows), len(case.dataset), can_hide_fault=False),
        # The sparse columns are screened on all rows, by their values and by their presence.
        Omission(
            "columns",
            sample.table.shape[1],
            case.table.shape[1] if case.dataset.table is not None else case.scope.column_count,
            can_hide_fault=False,
        ),
        # A formula that the model exploits is among its important columns, which are always searched.
        Omission("columns", MAX_PAIRED_COLUMNS, sample.numbers.shape[1], "formula", can_hide_fault=False),
        # A few rows of one class cannot flatter a score that two larger classes determine.
        Omission("classes", class_count, int((class_counts > 0).sum()), can_hide_fault=class_count < 2),
        Omission(
            "rows", len(case.dataset) if has_lookahead_test else 0, len(case.dataset), "lookahead-window"
        ),
    )
    return tuple(omission for omission in omissions if omission.examined < omission.total)


def _test_removal(case: Case, evidence: TargetLeakEvidence) -> CheckResult:
    """Return the result of refitting the model of `case` without the suspects in `evidence`."""
    suspects = evidence.suspects
    terms = (name for feature in evidence.features for name in feature.columns)
    columns = tuple(dict.fromkeys((*suspects, *terms)))
    try:
        optimism = Optimism.from_repair(case, case.apply_repairs(DropColumns(suspects)))
        is_optimistic = optimism.classify_loss_increase(1 + MIN_RELATIVE_EFFECT) == Decision.DETECTED
    except InputError:
        return CheckResult(Decision.UNDECIDED, evidence, columns=columns, leaky_columns=suspects)
    lenient, strict = optimism.paired
    if np.array_equal(
        lenient.get_row_losses(case.surrogate.loss), strict.get_row_losses(case.surrogate.loss)
    ):
        return CheckResult(Decision.RULED_OUT, evidence, columns=columns, leaky_columns=suspects)
    # Even if this model gains little from the leak, a better one would learn it, so it is still reported.
    return optimism.make_detected_result(
        replace(evidence, optimism=optimism),
        columns=columns,
        effect=optimism.estimate_effect() if is_optimistic else None,
        rank=-1,
    )


CHECK = Check(
    code=FindingCode.TARGET_LEAK,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} may rest on a column that gives the target away",
        meaning="A column, or a formula of a few, nearly determines the target.",
        test="A small model on it alone has far less error than one on all the other columns.",
        action="Drop it, unless it is known when you predict.",
        lesson="playbook",
    ),
    examine=check_target_leak,
    preconditions=(
        HAS_REFITS,
        HAS_TABLE,
        require_rows(40),
        Precondition(lambda case: case.table.shape[1] > 1, "two columns"),
    ),
    fault_kinds=("single-column", "missingness", "formula", "lookahead-window", "near-perfect-score"),
    # A model that is given the target has no use for related rows, so those checks run again without it.
    unmasks=(FindingCode.GROUP_LEAK, FindingCode.DUPLICATES),
)
