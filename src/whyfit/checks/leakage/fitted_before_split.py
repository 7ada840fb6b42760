"""`fitted-before-split`: encoding, imputation, feature selection or tuning used the test rows' targets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

import numpy as np

from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.preparation_traces import find_imputation_repair, find_selection_trace
from whyfit.checks.leakage.target_encodings import Suspicion, find_encoded_columns, find_suspect_columns
from whyfit.checks.leakage.target_perturbation import UNNAMED_COLUMNS, TargetPerturbationTest
from whyfit.checks.leakage.target_profile import TargetProfile
from whyfit.checks.measurements.optimism import Optimism, evaluate_strict_split, measure_training_cv_optimism
from whyfit.checks.preconditions import HAS_REFITS, require_rows
from whyfit.checks.repairs import DropColumns, Repair
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.data.preparation import Preparation
from whyfit.errors import InputError
from whyfit.metrics.base import Metric
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect

MIN_LOSS_RATIO = 1 + MIN_RELATIVE_EFFECT  # of the loss without the test rows' targets to the user's loss
# Dropping an encoding also removes the harm that it does on new rows, which understates its optimism. So only
# a gain below this fraction of the loss rules that out.
MAX_HARMLESS_ENCODING_GAIN = MIN_RELATIVE_EFFECT / 5

StepKind = Literal["preparation", "encoding", "imputation", "selection"]


@dataclass(frozen=True, eq=False)
class LeakyStep:
    """A step computed `columns` from the test rows' targets. They are empty for a matrix without names."""

    kind: StepKind
    columns: tuple[str, ...]
    optimism: Optimism | None  # None if the step could not be undone


@dataclass(frozen=True, eq=False)
class PossibleStep:
    """The score relies on `columns`, and only the user's code can show whether a leaky step made them."""

    columns: tuple[str, ...]
    optimism: Optimism  # relative to a refit without them
    suspicions: Mapping[str, Suspicion]  # by column; empty if the step would be a selection


@dataclass(frozen=True)
class PreparationRerun:
    """Reruns of `prepare` with other targets found no dependence on them, or could not test for it."""

    nondeterministic_columns: Sequence[str] = ()
    error: str | None = None


@dataclass(frozen=True)
class TrainingSelection:
    """Features were selected on the training rows only, within which cross-validation gives `cv_score`."""

    column_count: int
    cv_score: float


@dataclass(frozen=True, eq=False)
class SearchScore:
    """The best score that a fitted search reports, and its score under nested cross-validation."""

    metric: Metric
    reported: float
    nested: Estimate


@dataclass(frozen=True, eq=False)
class FittedBeforeSplitEvidence:
    """The evidence of the most important test, or None if no test found any."""

    primary: object
    consistent_search: SearchScore | None  # of a search whose reported score is not optimistic


def check_fitted_before_split(case: Case) -> CheckResult:
    """Return whether a preparation step or a hyperparameter search used the targets of the test rows."""
    results = [] if case.preparation is None else [_check_preparation(case, case.preparation)]
    # Reruns can clear the user's function, but not the table that it was given.
    if case.dataset.table is not None and not (results and results[0].decision == Decision.DETECTED):
        # Dropping a column overstates a leak that the reruns have measured and found immaterial.
        cleared = results[0].columns if results and results[0].decision == Decision.RULED_OUT else ()
        for result in _iter_trace_results(case, case.allowed_columns.union(cleared)):
            results.append(result)
            if result.decision == Decision.DETECTED:
                break
    consistent_search = None
    if case.search_score is not None:
        search = SearchScore(*case.search_score, case.search_score[0].estimate_score(case.held_out))
        results.append(_check_search_score(case, search))
        consistent_search = search if results[-1].decision == Decision.RULED_OUT else None
    primary = min(results, key=attrgetter("decision"), default=CheckResult(Decision.RULED_OUT, None))
    evidence = FittedBeforeSplitEvidence(primary.evidence, consistent_search)
    return replace(primary, evidence=evidence, omissions=_list_omissions(case))


def _list_omissions(case: Case) -> tuple[Omission, ...]:
    """Return the parts of the table in which no trace could be looked for, unless `prepare` was rerun."""
    dataset = case.dataset
    if case.preparation is not None:
        return ()
    if dataset.table is None:
        return (Omission("columns", 0, case.scope.column_count),)
    # Under a time budget the dataset can be a subsample, in which no level of an encoding is whole.
    last_row = int(dataset.get_original_indices(np.array([len(dataset) - 1]))[0])
    row_count = last_row + 1 - dataset.n_missing_target - dataset.n_zero_weight
    return (Omission("rows", len(dataset), row_count),) if row_count > len(dataset) else ()


def _classify_step(kind: StepKind, columns: tuple[str, ...], optimism: Optimism) -> CheckResult:
    """Return whether the score gains materially from a step that computed `columns` from the test targets."""
    evidence = LeakyStep(kind, columns, optimism)
    decision = optimism.classify_loss_increase(MIN_LOSS_RATIO)
    # A signature or a rerun has proved the step, so its effect need not be significant too. It must be
    # material in the user's metric, and either material in the loss or significant in that metric.
    if decision == Decision.DETECTED or (
        optimism.is_materially_worse(MIN_LOSS_RATIO)
        and (optimism.loss_ratio >= MIN_LOSS_RATIO or optimism.estimate_effect().low > 0)
    ):
        return optimism.make_detected_result(evidence, columns=columns, rank=-2)
    if kind == "encoding":
        surrogate = optimism.case.surrogate
        harmless_gain = surrogate.convert_fraction_to_gain(MAX_HARMLESS_ENCODING_GAIN, optimism.strict)
        if optimism.estimate_effect(surrogate).high > harmless_gain:
            decision = Decision.UNDECIDED
    return CheckResult(decision, evidence, columns=columns)


def _test_repair(case: Case, kind: StepKind, columns: tuple[str, ...], repair: Repair) -> CheckResult:
    """Return the result for a leaky step of `kind` in `columns`, by refitting `case` after `repair`."""
    return _classify_step(kind, columns, Optimism.from_repair(case, case.apply_repairs(repair)))


def _check_preparation(case: Case, preparation: Preparation) -> CheckResult:
    """Return whether the output of `preparation` depends on the test targets, by rerunning it with others."""
    try:
        rerun = TargetPerturbationTest(case, preparation).find_target_dependence()
    except InputError as error:
        return CheckResult(Decision.UNDECIDED, PreparationRerun(error=str(error)))
    if not rerun.target_dependent_columns:
        decision = Decision.UNDECIDED if rerun.nondeterministic_columns else Decision.RULED_OUT
        return CheckResult(decision, PreparationRerun(rerun.nondeterministic_columns))
    columns = tuple(name for name in rerun.target_dependent_columns if name != UNNAMED_COLUMNS)
    if rerun.optimism is None:
        return CheckResult(Decision.UNDECIDED, LeakyStep("preparation", columns, None))
    return _classify_step("preparation", columns, rerun.optimism)


def _iter_trace_results(case: Case, ignored_columns: frozenset[str]) -> Iterator[CheckResult]:
    """Yield a result for each kind of step that left a trace in the table of `case`, the proofs first."""
    profile = TargetProfile.from_case(case, np.arange(len(case.dataset)), ignored_columns)
    if encoded := find_encoded_columns(profile):
        yield _test_repair(case, "encoding", encoded, DropColumns(encoded))
    if repair := find_imputation_repair(profile):
        yield _test_repair(case, "imputation", tuple(repair.transformer.replacements), repair)
    trace = find_selection_trace(profile)
    if trace and trace.is_significant:
        yield (
            _check_training_selection(case, trace.columns)
            if trace.is_training_only
            else _test_repair(case, "selection", trace.columns, DropColumns(trace.columns))
        )
    if case.preparation is not None:  # the user's code has settled what a weaker trace would ask
        return
    if trace and not (trace.is_significant or trace.is_training_only):
        yield from _test_reliance(case, trace.columns, {})
    # With a time order, means of earlier targets are legitimate features that have the same traces.
    if case.design.time is None:
        suspicions = {
            name: kind for name, kind in find_suspect_columns(profile).items() if name not in encoded
        }
        yield from _test_reliance(case, tuple(suspicions), suspicions) if suspicions else ()


def _test_reliance(
    case: Case, columns: tuple[str, ...], suspicions: Mapping[str, Suspicion]
) -> Iterator[CheckResult]:
    """Yield an undecided result if the score of `case` is materially worse without the suspect `columns`."""
    optimism = evaluate_strict_split(case, case.apply_repairs(DropColumns(columns)), MIN_LOSS_RATIO).optimism
    if optimism and optimism.loss_ratio >= MIN_LOSS_RATIO and optimism.is_materially_worse(MIN_LOSS_RATIO):
        yield CheckResult(Decision.UNDECIDED, PossibleStep(columns, optimism, suspicions), columns=columns)


def _check_training_selection(case: Case, columns: tuple[str, ...]) -> CheckResult:
    """Return whether selecting `columns` on the training rows explains a worse score on validation rows."""
    cv_score, effect = measure_training_cv_optimism(case)
    evidence = TrainingSelection(len(columns), cv_score)
    if effect.low > 0:
        return CheckResult(Decision.DETECTED, evidence, columns=columns, effect=effect, explains_gap=True)
    return CheckResult(Decision.RULED_OUT, evidence)


def _check_search_score(case: Case, search: SearchScore) -> CheckResult:
    """Return whether the score that `search` reports is materially better than its nested score."""
    metric, nested = search.metric, search.nested
    effect = Estimate(
        metric.sign * (search.reported - nested.value),
        *sorted(metric.sign * (search.reported - bound) for bound in (nested.low, nested.high)),
    )
    if classify_effect(effect, case.compute_min_effect_size(case.held_out, metric)) != Decision.DETECTED:
        return CheckResult(Decision.RULED_OUT, search)
    return CheckResult(Decision.DETECTED, search, effect=effect if metric == case.metric else None)


CHECK = Check(
    code=FindingCode.FITTED_BEFORE_SPLIT,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is flattered by a step that saw the targets before the split",
        meaning="Encoding, filling, selection or tuning saw the targets of the tested rows.",
        test="The score gets worse when that step sees only training rows.",
        action="Move the step into the pipeline.",
        lesson="leakage",
    ),
    examine=check_fitted_before_split,
    preconditions=(
        HAS_REFITS,
        require_rows(40),
        Precondition(
            lambda case: any(
                value is not None for value in (case.dataset.table, case.preparation, case.search_score)
            ),
            "a dense table",
        ),
    ),
    fault_kinds=(
        "preparation",
        "mean-encoding",
        "quantile-encoding",
        "leave-one-out-encoding",
        "imputation",
        "selection",
        "search",
    ),
)
