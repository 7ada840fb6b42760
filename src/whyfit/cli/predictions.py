"""The commands that diagnose stored predictions: `whyfit predictions` and `whyfit diff`."""

from dataclasses import dataclass, field
from pathlib import Path

from cyclopts import Parameter

import whyfit
from whyfit.cli.output import ANY_FINDING, FailOn, OutputOptions, compute_exit_status, validate_finding_codes
from whyfit.cli.table_options import ColumnOptions

WORSE_SCORE = "worse"  # the value of --fail-on for a significant decline


@Parameter(name="*", group="Columns and metric")
@dataclass(frozen=True, kw_only=True)
class PredictionColumnOptions(ColumnOptions):
    """The options of the commands that read a table of predictions.

    Parameters
    ----------
    target
        The column of true values.
    groups
        The column whose rows vary together, such as a customer's.
    time
        The column that orders the rows in time.
    gap
        With --time: how far ahead the predictions look, less one period: a count of periods, or as 7D.
    positive
        The class that a score or probability is of, and that F1, precision and recall are about.
    """

    prediction: list[str] = field(default_factory=list)
    "The column of values, labels or scores. Repeat it to give each class's probabilities."


def run_predictions(
    file: Path,
    /,
    *,
    columns: PredictionColumnOptions = PredictionColumnOptions(),
    fail_on: FailOn = None,
    output: OutputOptions = OutputOptions(),
) -> int:
    """Find out what is wrong with predictions that were made already.

    Parameters
    ----------
    file
        A table with the targets, the predictions and any inputs; or a directory of Parquet files.
    """
    from whyfit.api.predictions import diagnose_table
    from whyfit.checks import load_checks
    from whyfit.cli.prediction_inputs import load_prediction_tables
    from whyfit.cli.snippets import add_predictions_loader
    from whyfit.execution.isolation import record_interrupts

    validate_finding_codes(fail_on, load_checks())
    with record_interrupts() as check_interrupt, output.guard_outputs(file):
        (table,), notes = load_prediction_tables(columns, [file])
        result = diagnose_table(table)
    output.write_result(add_predictions_loader(result, file, columns, table), notes)
    check_interrupt()  # Ctrl-C gives a partial report, but still the exit status of an interrupt
    return compute_exit_status(fail_on, result.findings, bool(result.stopped))


def run_diff(
    before: Path,
    after: Path,
    /,
    *,
    columns: PredictionColumnOptions = PredictionColumnOptions(),
    id: str | None = None,
    fail_on: list[str] | None = None,
    output: OutputOptions = OutputOptions(),
) -> int:
    """Find out why the score moved between two tables of predictions, or two saved diagnoses.

    Parameters
    ----------
    id
        The column that names each row, where both tables hold the same rows and differ in the model.
    fail_on
        Exit with 1 on this finding, on `any`, or on `worse`: a decline beyond chance. Repeatable.
    """
    from whyfit.checks import load_checks
    from whyfit.cli.prediction_inputs import diff_files

    validate_finding_codes(fail_on, [*load_checks(), WORSE_SCORE])
    with output.guard_outputs(before, after):
        is_saved = before.suffix == after.suffix == ".json"
        result = whyfit.diff(before, after) if is_saved else diff_files(columns, [before, after], id)
    output.write_result(result)
    fails_on_decline = bool({WORSE_SCORE, ANY_FINDING} & set(fail_on or ()))
    return 1 if fails_on_decline and result.is_worse else compute_exit_status(fail_on, result.findings)
