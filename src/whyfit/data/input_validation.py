"""Validation of the caller's arguments, and their conversion to a `Dataset` and a `CVDesign`."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray, Task
from whyfit.data import containers
from whyfit.data.columns import infer_column_kind, to_epoch_seconds, to_float_series
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.data.fit_params import select_per_row_params, validate_fit_params
from whyfit.data.related_rows import label_implied_groups
from whyfit.errors import InputError, MissingClassesError, make_unknown_name_error

MIN_ROWS = 10
MAX_CLASSES = 1_000
MIN_VALIDATION_BLOCKS = (
    10  # of rows whose groups are unknown; fewer would leave hardly any degrees of freedom
)
# The strings that these arguments accept besides a column name.
IMPLIED_COLUMNS_BY_ROLE = {"time": ("row-order",), "groups": ("copies", "clusters")}


def build_dataset(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    validation: Any = None,
    allow_unseen_classes: bool = False,
) -> tuple[Dataset, CVDesign]:
    """Validate the arguments, and return the dataset and its design, which has no splits yet.

    Rows with a missing target or a zero weight are dropped. `groups`, `time`, `series` and `sample_weight`
    are each a value per row, or the name of a column of `X`. With `allow_unseen_classes`, the validation rows
    may have classes that the training rows lack.
    """
    X = containers.make_indexable(X)
    if 0 in X.shape[1:]:
        raise InputError("X has no columns to predict from.")
    if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
        raise InputError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}; rename one.")
    target = to_aligned_series(y, X, "y")
    n_input_rows = len(target)
    roles = {"groups": groups, "time": time, "series": series, "sample_weight": sample_weight}
    column_names = {role: name for role, name in roles.items() if isinstance(name, str)}
    columns = {
        role: to_aligned_series(values, X, role)
        for role, values in roles.items()
        if values is not None and role not in column_names
    }
    if validation is not None:
        X, target, columns = _append_validation_rows(
            X, target, columns, validation, roles.keys() - column_names.keys()
        )
    columns |= {role: _resolve_column(name, X, target, role) for role, name in column_names.items()}

    has_target = target.notna().to_numpy()
    weights = _convert_weights(columns["sample_weight"], has_target) if "sample_weight" in columns else None
    rows = np.flatnonzero(has_target if weights is None else has_target & (weights > 0))
    n_validation = int((rows >= n_input_rows).sum())
    n_train, required = len(rows) - n_validation, "a target" if weights is None else "a target and a weight"
    if n_train < MIN_ROWS:
        raise InputError(f"Only {n_train} rows have {required}; at least {MIN_ROWS} are needed.")
    if validation is not None and n_validation < 2:
        raise InputError(
            f"Only {n_validation} of the validation rows have {required}; at least 2 are needed."
        )

    uses_all_rows = len(rows) == len(target)
    target_name = target.name if isinstance(target.name, str) and target.name else "y"
    n_class_rows = len(rows) if allow_unseen_classes else n_train  # the first rows must have every class
    y, classes = _encode_target(target.iloc[rows].infer_objects(), task, target_name, n_class_rows)
    fit_params = {} if fit_params is None else fit_params
    validate_fit_params(fit_params)
    per_row_params = select_per_row_params(fit_params, n_input_rows)
    dataset = Dataset(
        X=X if uses_all_rows else containers.take_rows(X, rows),
        y=y,
        classes=classes,
        weights=None if weights is None else weights[rows],
        original_indices=None if uses_all_rows else rows,
        positive_class=_select_positive_class(pos_label, classes, y[:n_class_rows]),
        n_missing_target=int((~has_target).sum()),
        n_zero_weight=int(has_target.sum()) - len(rows),
        target_name=target_name,
        fit_params={name: value for name, value in fit_params.items() if name not in per_row_params},
        per_row_fit_params={
            name: containers.take_rows(values, rows[:n_train]) for name, values in per_row_params.items()
        },
    )

    # A column that was passed for the training rows only is shorter than the dataset.
    columns = {role: column.iloc[rows[rows < len(column)]] for role, column in columns.items()}
    if _is_implied_groups(groups, dataset):
        columns["groups"] = pd.Series(label_implied_groups(dataset, groups))
    if time is None and (series is not None or gap is not None):
        raise InputError("series and gap describe rows in time, so they need time too.")
    design = CVDesign(
        len(rows),
        groups=_encode_groups(columns["groups"], len(rows)) if "groups" in columns else None,
        time=_convert_times(columns["time"], len(rows)) if "time" in columns else None,
        n_validation=n_validation,
        validation_column_order=_find_column_order(X, validation[0]) if validation else (),
    )
    if series is not None:
        design = _add_series(design, columns["series"])
    return dataset, design if gap is None else _add_gap(design, gap, columns["time"])


def _find_column_order(X: Any, X_validation: Any) -> tuple[int, ...]:
    """Return the index in `X` of each column of `X_validation` if only their order differs, or else ()."""
    expected, actual = (list(getattr(table, "columns", ())) for table in (X, X_validation))
    return tuple(map(expected.index, actual)) if expected != actual and set(expected) == set(actual) else ()


def _add_series(design: CVDesign, series: pd.Series) -> CVDesign:
    """Return `design` with the codes and the names of `series`, which must have a value for every row."""
    if len(series) < design.n_rows:
        raise InputError("The validation rows need their series too: name a column, or let them bring it.")
    _validate_role_column(series, "series", allow_constant=True)
    codes, names = pd.factorize(series)
    return replace(design, series=codes, series_names=tuple(map(str, names)))


def _add_gap(design: CVDesign, gap: int | str, time: pd.Series) -> CVDesign:
    """Return `design` with `gap`: a number of periods, or a duration such as "7D" if `time` holds dates."""
    if isinstance(gap, Integral) and not isinstance(gap, bool) and gap >= 0:
        return replace(design, gap_periods=int(gap))
    try:
        duration = pd.Timedelta(gap) if isinstance(gap, str | timedelta) and not str(gap).isdigit() else None
    except ValueError:
        duration = None
    if duration is None or not duration >= pd.Timedelta(0):
        raise InputError(f"gap must be a number of periods, or a span such as '7D', but is {gap!r}.")
    if to_epoch_seconds(time) is None:
        raise InputError(f"A gap of {gap!r} needs dates as time; for numbers, give a count of periods.")
    return replace(design, gap_seconds=duration.total_seconds())


def _append_validation_rows(
    X: Any, target: pd.Series, columns: dict[str, pd.Series], validation: Any, allowed_roles: set[str]
) -> tuple[Any, pd.Series, dict[str, pd.Series]]:
    """Return `X`, `target` and `columns` with the rows of `validation` appended.

    The optional third item of `validation` holds sample weights, or values for any of `allowed_roles`.
    """
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise InputError(
            "validation must be a pair (X, y), or (X, y, a dict of sample_weight, groups and time)."
        )
    X_validation = containers.make_indexable(validation[0], "the validation X")
    metadata = validation[2] if len(validation) == 3 else {}
    for role, values in (metadata if isinstance(metadata, Mapping) else {"sample_weight": metadata}).items():
        if role not in allowed_roles:
            raise make_unknown_name_error(
                "value that validation rows can bring named", role, sorted(allowed_roles)
            )
        if role not in columns and role != "sample_weight":
            raise InputError(f"The validation rows bring {role}, so give {role} for the training rows too.")
        train_values = columns.get(role, pd.Series(np.ones(len(target))))
        validation_values = to_aligned_series(values, X_validation, f"the validation {role}")
        columns = columns | {role: pd.concat([train_values, validation_values], ignore_index=True)}
    target = pd.concat(
        [target, to_aligned_series(validation[1], X_validation, "the validation y")], ignore_index=True
    )
    return containers.concatenate_rows(X, X_validation), target, columns


def infer_task(target: pd.Series) -> Task:
    """Return "classification" if `target` is text, binary, or up to 10 consecutive integers from 0 or 1.

    Any other target gives "regression".
    """
    values = target.dropna()
    if infer_column_kind(values) == "categorical":
        return "classification"
    levels = np.unique(to_float_series(values))
    are_class_codes = 2 < len(levels) <= 10 and levels[0] in (0, 1) and bool((np.diff(levels) == 1).all())
    return "classification" if len(levels) == 2 or are_class_codes else "regression"


def _is_implied_groups(groups: Any, dataset: Dataset) -> bool:
    """Return whether the option `groups` is a name that is not that of a column of `dataset`."""
    return isinstance(groups, str) and (dataset.table is None or groups not in dataset.table)


def _resolve_column(name: str, X: Any, target: pd.Series, role: str) -> pd.Series:
    """Return the column `name` of `X`, or compute it if it is one of the implied columns for `role`."""
    table = containers.to_pandas_frame(X)
    if table is not None and name in table:
        return table[name]
    if name not in (implied_names := IMPLIED_COLUMNS_BY_ROLE.get(role, ())):
        raise make_unknown_name_error(
            f"column for {role} named", name, [*(() if table is None else table), *implied_names]
        )
    return pd.Series(np.arange(len(target)))  # the row order, or a placeholder for the implied groups


def to_aligned_series(values: Any, X: Any, name: str) -> pd.Series:
    """Return `values` as a series with a default index, after checking that it has one per row of `X`.

    Errors refer to the argument as `name`.
    """
    if (wrapped := containers.wrap_non_pandas(values)) is not None:
        values = (
            wrapped.to_pandas().to_numpy() if isinstance(X, pd.DataFrame | pd.Series) else wrapped.to_pandas()
        )
    values = containers.make_indexable(values, name)
    if values.ndim > 2 or (values.ndim == 2 and values.shape[1] != 1):
        raise InputError(f"{name} must be one column, but has shape {values.shape}; take one at a time.")
    if len(values) != X.shape[0]:
        raise InputError(f"{name} has {len(values):,} rows, but its table has {X.shape[0]:,}.")
    if isinstance(values, np.ndarray):
        return pd.Series(values.ravel())
    if isinstance(X, pd.DataFrame | pd.Series) and not values.index.equals(X.index):
        raise InputError(
            f"{name} and its table have different indexes, so their rows may not match; "
            "align them, or pass a plain array to pair rows by position."
        )
    return (values.iloc[:, 0] if values.ndim == 2 else values).reset_index(drop=True)


def _encode_target(target: pd.Series, task: Task | None, name: str, n_train: int) -> tuple[Array, Array]:
    """Return `Dataset.y` and `Dataset.classes` for `target`, whose first `n_train` rows are trained on."""
    if task not in (None, "regression", "classification"):
        raise make_unknown_name_error("task", task, ["regression", "classification"])
    if target.iloc[:n_train].nunique() < 2:
        if target.nunique() > 1:
            raise MissingClassesError(
                f"The target {name!r} has one value in the training rows, and others only in the validation "
                "rows; were the rows sorted when they were split?"
            )
        raise InputError(f"The target {name!r} is constant, so there is nothing to predict.")
    if (task or infer_task(target)) == "regression":
        try:
            values = to_float_series(target).to_numpy()
        except (TypeError, ValueError):
            raise InputError(f"Regression needs numbers, but the target {name!r} holds text.") from None
        if not np.isfinite(values).all():
            raise InputError(f"The target {name!r} is infinite in {np.isinf(values).sum():,} rows.")
        return values, np.empty(0)

    labels = pd.Series(np.asarray(target)).infer_objects()
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype("int64")
    elif labels.dtype.kind not in "iub":
        labels = labels.astype(str)  # scikit-learn accepts neither fractions nor mixed types as classes
    codes, unique_labels = pd.factorize(labels, sort=True)
    classes = np.asarray(unique_labels)
    if len(classes) > MAX_CLASSES or len(classes) > max(len(codes) / 2, 2):
        raise InputError(
            f"The target {name!r} has {len(classes):,} different values in {len(codes):,} rows, "
            f"too many to be classes (at most {MAX_CLASSES:,}, and two rows a class on average)."
        )
    if unseen_classes := classes[np.setdiff1d(codes[n_train:], codes[:n_train])].tolist():
        raise MissingClassesError(
            "The validation rows hold classes that no training row has: "
            f"{unseen_classes[:5]}; were the rows sorted when they were split?"
        )
    counts = np.bincount(codes[:n_train])
    if (counts > 1).sum() < 2:
        raise InputError(
            f"The class {str(classes[counts.argmin()])!r} of {name!r} has only 1 row, "
            "too few to learn from and test."
        )
    return codes, classes


def _select_positive_class(pos_label: Any, classes: Array, y: Array) -> int | None:
    """Return the index of `pos_label` in `classes`.

    Without `pos_label`, a binary target gives the class 1 or else the rarer class, and any other gives None.
    """
    labels, folded_labels = classes.tolist(), [str(label).casefold() for label in classes]
    if pos_label is not None:
        if not labels:
            raise InputError("pos_label names a class, but this task is regression.")
        if pos_label in labels:
            return int(labels.index(pos_label))
        if str(pos_label).casefold() in folded_labels:  # a command-line argument is always a string
            return folded_labels.index(str(pos_label).casefold())
        raise make_unknown_name_error("class", pos_label, labels)
    if len(labels) != 2:
        return None
    if 1 in labels or "1" in labels:
        return int(labels.index(1 if 1 in labels else "1"))
    return int(2 * y.sum() <= len(y))


def _validate_role_column(values: pd.Series, role: str, allow_constant: bool = False) -> None:
    """Raise `InputError` if the `values` for `role` are missing anywhere, or constant where not allowed."""
    if values.isna().any():
        raise InputError(f"{role} is missing in {values.isna().sum():,} rows; every row needs a value.")
    if not allow_constant and (values == values.iloc[0]).all():
        raise InputError(f"{role} has the same value in every row, so it can't be split on.")


def _encode_groups(groups: pd.Series, n_rows: int) -> IndexArray:
    """Return `n_rows` group codes. Validation rows beyond the end of `groups` get new groups.

    If the training rows are ordered by group, the validation rows presumably are too. They are then divided
    into blocks of the same length, since counting them as independent would make every interval too narrow.
    """
    _validate_role_column(groups, "groups")
    codes = pd.factorize(groups)[0]
    validation_count, run_count = n_rows - len(codes), int(np.count_nonzero(np.diff(codes))) + 1
    block_length = max(min(len(codes) // run_count, validation_count // MIN_VALIDATION_BLOCKS), 1)
    return np.concatenate([codes, codes.max() + 1 + np.arange(validation_count) // block_length])


def _convert_times(time: pd.Series, n_rows: int) -> FloatArray:
    """Return `n_rows` numeric times. Validation rows beyond the end of `time` follow at its mean spacing."""
    _validate_role_column(time, "time")
    if isinstance(time.dtype, pd.CategoricalDtype) and time.cat.ordered:
        time = time.cat.codes
    numeric_time = to_float_series(time) if infer_column_kind(time) == "numeric" else to_epoch_seconds(time)
    if numeric_time is None:
        raise InputError("time must hold numbers, dates, or text such as 2024-01-31.")
    values = numeric_time.to_numpy(float)
    spacing = np.ptp(values) / len(values)
    return np.concatenate([values, values.max() + spacing * np.arange(1, n_rows - len(values) + 1)])


def _convert_weights(sample_weight: pd.Series, has_target: BoolArray) -> FloatArray:
    """Return a validated weight for each row. Validation rows without one get the mean positive weight."""
    weights = pd.to_numeric(sample_weight, errors="coerce").to_numpy(dtype=float)
    used_weights = weights[has_target[: len(weights)]]
    if not np.isfinite(used_weights).all() or (used_weights < 0).any() or not used_weights.any():
        raise InputError("sample_weight must hold finite numbers, none negative and not all zero.")
    return np.concatenate(
        [weights, np.full(len(has_target) - len(weights), used_weights[used_weights > 0].mean())]
    )
