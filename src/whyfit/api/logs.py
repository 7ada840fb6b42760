"""`whyfit.diagnose_log` and `whyfit.compare_logs`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from whyfit.checks.training.timeline import RunTimeline
from whyfit.diagnosis.logs.examination import examine_log
from whyfit.diagnosis.logs.result import LogComparison, LogDiagnosis, has_diverged
from whyfit.errors import InputError
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.io.logs import read_log
from whyfit.io.logs.pairing import select_series
from whyfit.io.tables import ReadOptions
from whyfit.reporting.logs import build_log_comparison, build_log_diagnosis


def diagnose_log(
    path_or_history: Any,
    *,
    train: str | None = None,
    validation: str | None = None,
    higher_is_better: bool | None = None,
    reading: ReadOptions | None = None,
) -> LogDiagnosis:
    """Diagnose a finished or running training run from its log, without refitting.

    Parameters
    ----------
    path_or_history
        A file, a run's directory, an open stream, a dict of lists, a frame, a Keras history or a fitted
        model.
    train, validation
        The names of the training and validation series, if they cannot be inferred from names or values.
    higher_is_better
        The direction of those series, if it cannot be inferred.
    reading
        The options for a delimited file, such as the command line's `--sep`.

    Returns
    -------
    LogDiagnosis
        The `findings`, the `best_step` and `best_value`, and a summary of each of the `series`.

    Examples
    --------
    >>> epochs = np.arange(40)
    >>> loss = 0.1 + np.exp(-epochs / 6)
    >>> history = {"loss": loss, "val_loss": loss + 0.1 + 0.02 * np.maximum(epochs - 15, 0)}
    >>> diagnose_log(history).found[0].code
    'overfit'
    """
    # BLAS threads only slow down matrices this small, and the values of a diverged run overflow.
    with limit_to_one_thread(), np.errstate(all="ignore"):
        log = read_log(path_or_history, reading)
        if isinstance(path_or_history, str | PathLike):
            log = replace(log, source=str(path_or_history))
        timeline = RunTimeline(log, select_series(log, train, validation, higher_is_better))
        return build_log_diagnosis(examine_log(timeline))


def compare_logs(
    runs: Mapping[str, Any] | Sequence[Any],
    *,
    train: str | None = None,
    validation: str | None = None,
    higher_is_better: bool | None = None,
    reading: ReadOptions | None = None,
) -> LogComparison:
    """Diagnose several training runs, and rank them by their best value.

    Parameters
    ----------
    runs
        A list of the inputs that `diagnose_log` accepts, or a dict of them by name.
    train, validation, higher_is_better, reading
        As in `diagnose_log`. They apply to every run.

    Returns
    -------
    LogComparison
        Its `runs` are the diagnoses, best first. Runs that diverged come last.

    Examples
    --------
    >>> epochs = np.arange(40)
    >>> runs = {name: {"val_loss": floor + np.exp(-epochs / 6)} for name, floor in [("a", 0.5), ("b", 0.2)]}
    >>> compare_logs(runs).runs[0].source
    'b'
    """
    if isinstance(runs, str) or not isinstance(runs, Mapping | Sequence) or len(runs) < 2:
        raise InputError("Give two runs or more, as a list or by name.")
    if not isinstance(runs, Mapping):
        runs = {
            str(run) if isinstance(run, str | PathLike) else f"run {number}": run
            for number, run in enumerate(runs, 1)
        }
    results = [
        replace(
            diagnose_log(
                run, train=train, validation=validation, higher_is_better=higher_is_better, reading=reading
            ),
            source=str(name),
        )
        for name, run in runs.items()
    ]
    if len({result.series[0].higher_is_better for result in results}) > 1:
        raise InputError(
            "Some of these runs are judged by a loss and some by a score; name one series with --validation."
        )
    sign = -1 if results[0].series[0].higher_is_better else 1
    results.sort(
        key=lambda result: (has_diverged(result), np.nan_to_num(sign * result.best_value, nan=np.inf))
    )
    return build_log_comparison(results)
