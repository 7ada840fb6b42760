"""The public form of the fixes and the plan of a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyfit.diagnosis.plan import MeasuredPlan, predict_with_fix
from whyfit.diagnosis.ranking import MeasuredFix
from whyfit.diagnosis.result import Diagnosis, Fix, Plan
from whyfit.diagnosis.state import DiagnosisState
from whyfit.reporting.code_generation.corrections import CorrectionCodeGenerator
from whyfit.reporting.code_generation.hints import format_parameter_hint
from whyfit.reporting.code_generation.refits import RefitCodeGenerator
from whyfit.reporting.messages import notes
from whyfit.stats.estimate import Estimate
from whyfit.tuning.trial import PairedComparison

CodeGenerator = RefitCodeGenerator | CorrectionCodeGenerator


def add_fixes_and_plan(
    result: Diagnosis,
    state: DiagnosisState,
    fixes: Sequence[MeasuredFix],
    plan: MeasuredPlan,
    generator: CodeGenerator,
) -> Diagnosis:
    """Return `result` with the ranked `fixes`, and with `plan` unless there is no repair and no fix."""
    metric, cited_names = state.case.metric, {finding.fix for finding in result.found}
    predictions_by_fix = {
        fix: plan.predictions if fix is plan.fix else predict_with_fix(state, plan.case, fix)
        for fix in fixes
        if fix is plan.fix or fix.name in cited_names
    }
    scores = {
        fix: metric.estimate_score(held_out) for fix, held_out in predictions_by_fix.items() if held_out
    }
    result = replace(result, fixes=tuple(_build_fix(fix, scores.get(fix), generator) for fix in fixes))
    if plan.fix is None and not state.case.repairs:
        return result
    score, shift_run = metric.estimate_score(plan.predictions), state.shift_run
    runs = [run for run in state.repairing_runs if run is not shift_run or plan.case is state.case]
    public_plan = Plan(
        generator.generate_code(plan.fix),
        result.fixes[0].snippet if plan.fix else generator.generate_snippet(None),
        score.value,
        estimate=score,
        tested_rows=len(np.unique(plan.predictions.rows)),
        repairs=tuple(run.check.code.value for run in runs),
        fix=plan.fix.name if plan.fix and not plan.fix.is_repair else "",
    )
    return replace(result, plan=public_plan)


def _build_fix(fix: MeasuredFix, score: Estimate | None, generator: CodeGenerator) -> Fix:
    """Return the public form of `fix`, with its code and its note."""
    test = fix.test
    fit_cost, predict_cost = (test.best_trial if isinstance(test, PairedComparison) else test).time_ratios
    return Fix(
        fix.name,
        fix.status,
        fix.gain,
        fix.surrogate_gain,
        fit_cost=0.0 if fix.model is None else fit_cost,
        predict_cost=predict_cost,
        tested_rows=len(np.unique(test.before.rows)),
        snippet=generator.generate_snippet(fix),
        share=fix.relative_gain,
        note=notes.describe_fix(fix),
        repair=format_parameter_hint(test.best_trial) if isinstance(test, PairedComparison) else None,
        members={} if isinstance(test, PairedComparison) else test.member_weights,
        gain_at_home=fix.unshifted_gain,
        score=score,
        is_at_chance=fix.is_at_chance,
        estimator=generator.build_estimator(fix),
    )
