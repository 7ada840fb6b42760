"""The commands that report findings on one model or run: `whyfit diagnose`, `demo`, `log` and `show`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import whyfit
from whyfit.cli.file_options import FileOptions
from whyfit.cli.output import FailOn, OutputOptions, compute_exit_status, validate_finding_codes
from whyfit.cli.table_options import ModelName, TableOptions
from whyfit.errors import InputError

DEMO_LOADER = """from sklearn import datasets, tree

model = tree.DecisionTreeRegressor()
X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)"""


def run_diagnose(
    file: Path,
    /,
    *,
    table: TableOptions = TableOptions(),
    model: ModelName = "boosting",
    allow: list[str] | None = None,
    prepare: str | None = None,
    frozen: bool = False,
    fail_on: FailOn = None,
    budget: float | None = None,
    output: OutputOptions = OutputOptions(),
) -> int:
    """Find out why a model scores as it does, and test what would help.

    Parameters
    ----------
    file
        CSV, TSV, Parquet or Excel, compressed or not.
    allow
        A column that looks like a leak but really is known at prediction time. Repeatable.
    prepare
        What you ran on the whole table before splitting it, as file.py:function.
    frozen
        Evaluate a fitted model as it is, without refitting it.
    budget
        Stop after this many seconds, and list what was left out.
    """
    from sklearn.frozen import FrozenEstimator

    from whyfit.checks import load_checks
    from whyfit.cli.snippets import add_table_loader
    from whyfit.execution.isolation import record_interrupts
    from whyfit.io.tables import find_column
    from whyfit.models.loading import is_user_source, load_function

    validate_finding_codes(fail_on, load_checks())
    with record_interrupts() as check_interrupt, table.open_inputs(file, output, model) as inputs:
        allowed = [find_column(name, list(inputs.X.columns)) for name in allow or ()]
        if frozen and (not is_user_source(model) or table.set):
            raise InputError("--frozen needs a fitted model of your own as --model, and takes no --set.")
        result = whyfit.diagnose(
            FrozenEstimator(inputs.models[0]) if frozen else inputs.models[0],
            inputs.X,
            inputs.y,
            budget,
            allow=allowed,
            prepare=None if prepare is None else load_function(prepare),
            **inputs.keywords,
        )
    output.write_result(add_table_loader(result, file, model, table, inputs, prepare, frozen), inputs.notes)
    check_interrupt()  # Ctrl-C gives a partial report, but still the exit status of an interrupt
    return compute_exit_status(fail_on, result.findings, bool(result.stopped))


def run_demo(*, seed: int = 0, n_jobs: int = -1, output: OutputOptions = OutputOptions()) -> None:
    """Diagnose an unpruned tree on the diabetes data that ships with scikit-learn.

    Parameters
    ----------
    seed
        The same seed gives the same answer.
    n_jobs
        Cores to use; -1 is all.
    """
    from sklearn import datasets, tree

    from whyfit.cli.snippets import prepend_to_snippets

    with output.guard_outputs():
        X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        result = whyfit.diagnose(
            tree.DecisionTreeRegressor(), X, y.rename("progression"), random_state=seed, n_jobs=n_jobs
        )
    output.write_result(prepend_to_snippets(result, DEMO_LOADER), ("Read scikit-learn's diabetes data.",))


def run_log(
    path: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *more: Path,
    train: str | None = None,
    validation: str | None = None,
    higher_is_better: Annotated[bool | None, Parameter(negative="--lower-is-better")] = None,
    fail_on: FailOn = None,
    file_options: FileOptions = FileOptions(),
    output: OutputOptions = OutputOptions(),
) -> int:
    """Diagnose a training run from its log.

    Parameters
    ----------
    path
        A log file, a run's console output, or a run's directory; - is standard input.
    more
        Other runs to compare it with.
    train
        The name of the training series.
    validation
        The name of the validation series.
    higher_is_better
        The direction in which the series improves, if neither its name nor its values show it.
    """
    from whyfit.checks import TRAINING_PACKAGES, load_checks
    from whyfit.io.logs import find_log_path

    validate_finding_codes(fail_on, load_checks(TRAINING_PACKAGES))
    with output.guard_outputs(*map(find_log_path, (path, *more))):
        logs = {str(run): sys.stdin.buffer if str(run) == "-" else run for run in (path, *more)}
        result = (whyfit.compare_logs if more else whyfit.diagnose_log)(
            logs if more else logs[str(path)],  # type: ignore[arg-type]
            train=train,
            validation=validation,
            higher_is_better=higher_is_better,
            reading=file_options.to_read_options(),
        )
    output.write_result(result)
    return compute_exit_status(fail_on, result.findings)


def run_show(file: Path, /, *, fail_on: FailOn = None, output: OutputOptions = OutputOptions()) -> int:
    """Show a saved result again, without refitting.

    Parameters
    ----------
    file
        JSON that --json or save() wrote.
    """
    with output.guard_outputs(file):
        result = whyfit.load(file)
    findings = getattr(result, "findings", ())
    if fail_on and not findings:
        raise InputError(f"{file} holds a {result.kind}, which has no findings to fail on.")
    validate_finding_codes(fail_on, [finding.code for finding in findings])
    output.write_result(result)
    return compute_exit_status(fail_on, findings, bool(getattr(result, "stopped", "")))
