"""`whyfit.diff`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from whyfit.api.load import load
from whyfit.arrays import Task
from whyfit.data.containers import make_indexable, to_pandas_frame
from whyfit.diagnosis.diff.periods import compare_periods
from whyfit.diagnosis.diff.result import Diff
from whyfit.diagnosis.diff.same_rows import compare_models
from whyfit.diagnosis.result import Diagnosis
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.evaluation.options import Options, document_options
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.execution.warning_capture import capture_warnings
from whyfit.reporting.diff import build_diagnosis_diff, build_model_diff, build_period_diff
from whyfit.stats.estimate import format_count


@document_options
def diff(
    before: Any,
    after: Any,
    target: str | None = None,
    prediction: str | Sequence[str] | None = None,
    id: str | None = None,
    *,
    groups: str | None = None,
    time: str | None = None,
    series: str | None = None,
    gap: int | str | None = None,
    sample_weight: str | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
) -> Diff:
    """Find out why the score changed between two tables of predictions, or two diagnoses.

    Parameters
    ----------
    before, after
        Frames with the target, the prediction and any features. Or two diagnoses, or their saved files.
    target
        The column of true values. If `after` has none yet, the result is the score to expect there.
    prediction
        The column of predictions, or a list with the probability column of each class.
    id
        A column that identifies each row, if both tables hold the same rows and differ in the model.
    groups
        The column whose rows count as one independent unit.
    time
        The column that orders the rows.
    series
        With `time`: the column that names each row's series.
    sample_weight
        The column of weights.

    Returns
    -------
    Diff
        Both scores, the change with its interval, its components, and the findings.

    Examples
    --------
    >>> y = np.arange(300.0) % 17
    >>> old, new = (pd.DataFrame({"y": y, "p": y + scale * np.sin(np.arange(300))}) for scale in (1, 2))
    >>> diff(old, new, target="y", prediction="p").is_worse
    True
    """
    options = Options.from_arguments(locals())
    before, after = (load(value) if isinstance(value, str | PathLike) else value for value in (before, after))
    if isinstance(before, Diagnosis) and isinstance(after, Diagnosis):
        if (before.metric, before.data.target) != (after.metric, after.data.target):
            raise InputError(
                f"One diagnosis has the {before.metric} of {before.data.target!r}, "
                f"and the other the {after.metric} of {after.data.target!r}."
            )
        return build_diagnosis_diff(before, after)
    if target is None or prediction is None:
        raise InputError("Name the columns with target and prediction, or give two diagnoses.")
    columns = [prediction] if isinstance(prediction, str) else list(prediction)
    old, new = (
        _validate_frame(before, "before", [target, *columns], id),
        _validate_frame(after, "after", columns, id),
    )
    if id is None:
        return diff_tables(
            *(PredictionTable.from_frame(frame, target, columns, options) for frame in (old, new))
        )
    paired = _pair_rows(old, new, target, columns, id)
    old_table, new_table = (PredictionTable.from_frame(frame, target, columns, options) for frame in paired)
    unpaired_counts = len(old) - len(old_table), len(new) - len(new_table)
    with capture_warnings(), limit_to_one_thread():
        return build_model_diff(compare_models(old_table, new_table), new_table.row_counts, unpaired_counts)


def diff_tables(before: PredictionTable, after: PredictionTable) -> Diff:
    """Return the `diff` of two tables that hold different rows."""
    with capture_warnings(), limit_to_one_thread():
        return build_period_diff(compare_periods(before, after), before.row_counts, after.row_counts)


def _validate_frame(
    value: Any, argument_name: str, columns: Sequence[str], id_column: str | None
) -> pd.DataFrame:
    """Return `value` as a pandas frame, which must have `columns` and unique values in `id_column`."""
    frame = to_pandas_frame(make_indexable(value, argument_name)) if hasattr(value, "columns") else None
    if frame is None:
        raise InputError(f"{argument_name} must be a frame with named columns, or both must be diagnoses.")
    for name in (*columns, id_column):
        if name is not None and name not in frame:
            raise make_unknown_name_error(f"column in {argument_name} named", name, frame.columns)
    if id_column is not None and (
        count := int((frame[id_column].duplicated() | frame[id_column].isna()).sum())
    ):
        raise InputError(
            f"The id {id_column!r} repeats or is missing in {format_count(count, 'row')} of {argument_name}, "
            "so its rows can't be paired."
        )
    return frame


def _pair_rows(
    old: pd.DataFrame, new: pd.DataFrame, target: str, prediction_columns: list[str], id_column: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of `old` whose id is in `new`, without the id: once with each frame's predictions.

    A row that lacks a prediction in one frame loses it in both.
    """
    indices = pd.Index(new[id_column]).get_indexer(old[id_column])
    if not (indices >= 0).any():
        raise InputError(f"No {id_column!r} is in both tables; leave id out to compare different rows.")
    old = old[indices >= 0].drop(columns=id_column).reset_index(drop=True)
    new = new.iloc[indices[indices >= 0]].reset_index(drop=True)
    if target in new:
        differs = (
            (old[target].astype(object) != new[target].astype(object))
            & old[target].notna()
            & new[target].notna()
        )
        if differs.any():
            raise InputError(
                f"{format_count(int(differs.sum()), 'row')} with the same {id_column!r} differ in their "
                "target, so they are not the same rows."
            )
    old_predicted, new_predicted = old[prediction_columns], new[prediction_columns]
    is_predicted = old_predicted.notna().all(axis=1) & new_predicted.notna().all(axis=1)
    return old.assign(**old_predicted.where(is_predicted)), old.assign(**new_predicted.where(is_predicted))
