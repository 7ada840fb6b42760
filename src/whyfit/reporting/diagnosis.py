"""From the final state of a diagnosis to its public result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whyfit.arrays import Estimator
from whyfit.checks import load_checks
from whyfit.checks.base import CheckResult, CheckRun, Interruption
from whyfit.data.dataset import Dataset, DataSummary
from whyfit.diagnosis.plan import measure_plan
from whyfit.diagnosis.ranking import MeasuredFix, rank_fixes
from whyfit.diagnosis.resolver import STATUS_BY_DECISION, resolve_statuses
from whyfit.diagnosis.result import Diagnosis, RepairStep
from whyfit.diagnosis.state import DiagnosisState
from whyfit.estimators.composition import get_model_name
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.evaluation.prediction_table import RowCounts
from whyfit.execution.executor import RunSummary
from whyfit.reporting.code_generation.corrections import CorrectionCodeGenerator
from whyfit.reporting.code_generation.refits import RefitCodeGenerator
from whyfit.reporting.code_generation.repairs import write_repairs
from whyfit.reporting.code_generation.script import Script
from whyfit.reporting.fixes import add_fixes_and_plan
from whyfit.reporting.messages import (  # noqa: F401 (the family modules register their evidence)
    data_quality,
    leakage,
    model_fit,
    notes,
    shift,
)
from whyfit.reporting.messages.findings import build_finding, describe_failure, describe_run
from whyfit.reporting.messages.headline import write_headline
from whyfit.reporting.messages.score_notes import build_score_notes
from whyfit.reporting.prediction_charts import build_prediction_charts, compute_confusion_matrix
from whyfit.results.finding import Finding, LabelIssue
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision
from whyfit.tuning.search_space import suggest_search_space

MAX_FLAGGED_ROWS = 200  # that checks add to the review, which bounds the size of a report
MIN_TRAINING_FRACTION_WITHOUT_CAVEAT = 0.5  # the headline mentions a smaller subsample


def announce_detection(run: CheckRun) -> None:
    """Print the fault that `run` detected beside the progress bar."""
    run.subject.study.executor.progress.print_message(
        f"Seen so far, {run.check.code}: {describe_run(run).message}"
    )


def build_refit_diagnosis(
    state: DiagnosisState,
    requested: CrossValidator,
    script: Script,
    user_model: Estimator,
    model_notes: Sequence[str],
) -> Diagnosis:
    """Return the result of a diagnosis with refits. `requested` has the user's splits, before subsampling."""
    case, original, fixes = state.case, state.original, rank_fixes(state)
    plan = measure_plan(state, fixes)
    with requested.executor.suspend_deadline():
        train_score = case.metric.score(case.study.evaluate(case.model).in_sample)
        model_name, run = get_model_name(original.model), requested.executor.summarize_run()
        result = _build_diagnosis(state, fixes, requested.summarize_data(), model_name, requested.scheme, run)
    write_repairs(plan.case.repairs, script)
    generator = RefitCodeGenerator(script, user_model, plan.case.model, state.candidates)
    result = add_fixes_and_plan(result, state, fixes, plan, generator)
    if case.optional_tuner:
        recommended_model = result.best.estimator if result.best else original.model
        with requested.executor.suspend_deadline():
            result = replace(result, search_space=suggest_search_space(case.tuner, recommended_model))
    caveat = f" This is for a subsample of {original.study.max_train_size:,} training rows."
    return replace(
        result,
        headline=write_headline(result)
        + caveat * (state.training_fraction < MIN_TRAINING_FRACTION_WITHOUT_CAVEAT),
        train=train_score,
        notes=(*model_notes, *result.notes, *notes.describe_subsamples(state, requested)),
    )


def build_stored_diagnosis(
    state: DiagnosisState, script: Script, frozen_model: Estimator, seconds: float
) -> Diagnosis:
    """Return the result of a diagnosis of `frozen_model`, or of stored predictions if that is None."""
    case, positive_class = state.original, state.case.metric.positive_class
    positive_label = "" if positive_class is None else str(case.dataset.classes[positive_class])
    fixes = rank_fixes(state)
    result = _build_diagnosis(
        state,
        fixes,
        case.dataset.build_summary(case.design.n_validation, positive_label),
        "your predictions" if frozen_model is None else f"{get_model_name(frozen_model)}, frozen",
        "the rows as they are",
        RunSummary(0, seconds, {}, {}, {}),
    )
    write_repairs(state.case.repairs, script)
    generator = CorrectionCodeGenerator(script, is_frozen=frozen_model is not None)
    result = add_fixes_and_plan(result, state, fixes, measure_plan(state, fixes), generator)
    return replace(result, headline=write_headline(result))


def add_table_totals(result: Diagnosis, score: Estimate, counts: RowCounts) -> Diagnosis:
    """Return the diagnosis `result` of a sample with the `score` and the row `counts` of the whole table."""
    result = replace(
        result,
        data=replace(result.data, rows=counts.with_weight, without_target=0, without_weight=0),
        validation=score,
        notes=(*notes.describe_row_counts(counts, result.data.rows), *result.notes),
    )
    return replace(result, headline=write_headline(result))


def _build_diagnosis(
    state: DiagnosisState,
    fixes: Sequence[MeasuredFix],
    data: DataSummary,
    model_name: str,
    scheme: str,
    run_summary: RunSummary,
) -> Diagnosis:
    """Return the parts of the result that are the same for every source: all but the code and headline."""
    case, metric, tuner = state.case, state.case.metric, state.case.optional_tuner
    # A check that was not reached keeps its placeholder, and the others replace theirs.
    interrupted = CheckResult(Decision.NOT_TESTED, Interruption(state.stop_reason))
    runs = [*(CheckRun(check, case, interrupted) for check in load_checks().values()), *state.runs]
    helpful_fixes = {fix.name for fix in fixes if fix.gain.value > 0} if state.shifted_tuner else None
    resolutions = resolve_statuses(runs, state.training_fraction, helpful_fixes)
    texts = {run: describe_run(run) for run in runs}
    findings = [build_finding(resolution, texts[resolution.run]) for resolution in resolutions] + [
        result
        if isinstance(result, Finding)
        else Finding(name, "skipped", describe_failure(result).message, is_lost=True)
        for name, result in state.user_results
    ]
    flagged_rows = [item for run in state.runs for item in texts[run].review_reasons.items()]
    reasons = dict(flagged_rows[:MAX_FLAGGED_ROWS]) | notes.describe_suspicious_labels(case.held_out)
    steps = tuple(
        RepairStep(run.check.code.value, metric.estimate_score(run.result.repaired.held_out))
        for run in state.runs
        if run.result.repaired
    )
    return Diagnosis(
        headline="",
        data=data,
        model=model_name,
        scheme=scheme,
        metric=metric.label,
        loss=case.surrogate.label,
        higher_is_better=metric.higher_is_better,
        validation=metric.estimate_score(state.original_predictions),
        repaired=steps[-1].score if steps else None,
        repairs=tuple(texts[run].repair_label for run in state.repairing_runs),
        steps=steps,
        train=math.nan,
        baseline=metric.score(case.baseline),
        findings=tuple(sorted(findings, key=lambda f: list(STATUS_BY_DECISION.values()).index(f.status))),
        fixes=(),
        failed_fixes=tuner.errors_by_name if tuner else {},
        outlook=state.outlook,
        review=tuple(LabelIssue(*item) for item in reasons.items()),
        stopped=state.stop_reason,
        left_out=tuple(notes.STAGE_LABELS[stage] for stage in state.unfinished_stages),
        notes=(*(note for run in state.runs for note in texts[run].notes), *notes.describe_scoring(state)),
        score_notes=build_score_notes(state),
        run=run_summary,
        relies_on=state.importances,
        pictures=build_prediction_charts(case),
        confusion=compute_confusion_matrix(case),
        reviewed=_build_review_frame(reasons, state.original.dataset),
    )


def _build_review_frame(reason_by_row: dict[int, str], dataset: Dataset) -> pd.DataFrame:
    """Return the features, target and reason of each row to review, indexed as in the user's input."""
    rows = np.searchsorted(dataset.get_original_indices(np.arange(len(dataset))), list(reason_by_row))
    features = pd.DataFrame(index=range(len(rows))) if dataset.table is None else dataset.table.iloc[rows]
    labels = pd.DataFrame(
        {dataset.target_name: dataset.get_labels(rows), "why": list(reason_by_row.values())}
    )
    frame = pd.concat([features.reset_index(drop=True), labels], axis=1)
    return frame.set_axis(pd.Index(list(reason_by_row), name="row"))
