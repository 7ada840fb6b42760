"""`whyfit.diagnose_predictions`."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from whyfit.arrays import Estimator, Task
from whyfit.checks.case import Case
from whyfit.diagnosis.result import Diagnosis
from whyfit.diagnosis.stages import STAGES_WITHOUT_REFITS, run_stages
from whyfit.diagnosis.state import DiagnosisState, UserCheck
from whyfit.errors import InputError
from whyfit.evaluation.options import Options, document_options
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.execution.warning_capture import capture_warnings
from whyfit.reporting.code_generation.script import Script
from whyfit.reporting.diagnosis import add_table_totals, build_stored_diagnosis
from whyfit.results.finding import Omission

MAX_CHECKED_ROWS = 50_000  # many times the rows that a material fault needs to be significant


@document_options
def diagnose_predictions(
    y: Any,
    predicted: Any,
    X: Any = None,
    *,
    checks: Sequence[UserCheck] = (),
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    sample_weight: Any = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
) -> Diagnosis:
    """Find out what is wrong with predictions that were made already. Nothing is refitted.

    Parameters
    ----------
    y
        The true value or class of each row.
    predicted
        Values, labels, scores or probabilities of the positive class, or a column of probabilities for each
        class: named after the classes, or in their sorted order.
    X
        The features, if you have them. With them, slices, bad values and residual signal are examined.
    checks
        Functions of your own, each from a `Case` to a `Finding`.
    groups
        A value for each row, or a column name. The rows of a group count as one independent unit.
    time
        A value for each row, or a column name. The later rows are compared with the earlier ones.
    gap
        With `time`: the forecast horizon minus one period, as a number of periods or a duration such as "7D".

    Returns
    -------
    Diagnosis
        The headline, the findings, and the tested corrections of the predictions.

    Examples
    --------
    >>> y = np.arange(200.0) % 17
    >>> diagnose_predictions(y, y + 3 + np.sin(np.arange(200))).fixes[0].status
    'confirmed'
    """
    options = Options.from_arguments(locals())
    validate_user_checks(checks)
    return diagnose_table(
        PredictionTable.from_arrays(y, predicted, X, options), checks, options.sample_weight
    )


def diagnose_table(
    table: PredictionTable, checks: Sequence[UserCheck] = (), sample_weight: Any = None
) -> Diagnosis:
    """Return the diagnosis of `table`, with the score of all its rows and the findings of a sample.

    `sample_weight` is the argument that the generated code refers to, by default the table's weights.
    """
    start_time = perf_counter()
    # With time, an oversampled row would lack the rows before it.
    draw_sample = table.draw_unweighted_sample if "time" in table.roles else table.draw_weighted_sample
    selection = draw_sample(MAX_CHECKED_ROWS)
    sample, can_hide_fault = table.build_source(*selection), table.can_sample_hide_fault(selection)
    omission = Omission("rows", len(sample.held_out), table.row_counts.with_weight, "", can_hide_fault)
    case = Case(sample, omissions=(omission,) if omission.examined < omission.total else ())
    weights = table.roles.get("sample_weight") if sample_weight is None else sample_weight
    options = Options(sample_weight=weights, scoring=table.options.scoring, pos_label=table.options.pos_label)
    script = Script(case, options, len(table))
    result = diagnose_without_refits(case, script, checks, start_time)
    return add_table_totals(result, table.estimate_score(sample), table.row_counts)


def diagnose_without_refits(
    case: Case, script: Script, checks: Sequence[UserCheck], start_time: float, frozen_model: Estimator = None
) -> Diagnosis:
    """Return the diagnosis of `case`, whose predictions are stored or come from `frozen_model`."""
    with capture_warnings(), limit_to_one_thread():
        state = run_stages(DiagnosisState(case, case, user_checks=checks), STAGES_WITHOUT_REFITS)
        return build_stored_diagnosis(state, script, frozen_model, perf_counter() - start_time)


def validate_user_checks(checks: Sequence[UserCheck]) -> None:
    """Raise `InputError` unless `checks` is a sequence of functions."""
    if not isinstance(checks, Sequence) or not all(map(callable, checks)):
        raise InputError("checks must be a list of functions, each from a Case to a Finding.")
