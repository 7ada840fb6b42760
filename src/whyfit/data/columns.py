"""Type inference and conversion for the columns of a pandas frame."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from whyfit.arrays import IndexArray

ColumnKind = Literal["numeric", "categorical", "date"]
MAX_INSPECTED_ROWS = 2_000  # enough to infer a column's type


def infer_column_kind(column: pd.Series) -> ColumnKind:
    """Return whether `column` is numeric, a date or categorical. Booleans are categorical."""
    if types.is_bool_dtype(column):
        return "categorical"
    if types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column):
        return "numeric"
    cell_type = types.infer_dtype(column) if column.dtype == object else ""
    if types.is_datetime64_any_dtype(column) or cell_type in ("date", "datetime"):
        return "date"
    return (
        "numeric" if cell_type in ("integer", "floating", "mixed-integer-float", "decimal") else "categorical"
    )


def get_columns_of_kind(frame: pd.DataFrame, kind: ColumnKind) -> tuple[str, ...]:
    """Return the names of the columns of `frame` whose inferred kind is `kind`."""
    return tuple(
        name
        for name, dtype in frame.dtypes.items()
        if kind == ("numeric" if dtype.kind in "iuf" else infer_column_kind(frame[name]))
    )


def is_free_text(column: pd.Series) -> bool:
    """Return whether `column` holds mostly distinct sentences, which are useless as category levels."""
    if column.dtype.kind != "O" or infer_column_kind(column.iloc[:MAX_INSPECTED_ROWS]) != "categorical":
        return False
    cells = column.iloc[:MAX_INSPECTED_ROWS].dropna().astype(str)
    return bool(cells.nunique() > len(cells) / 2 and cells.str.count(" ").mean() > 1)


def select_numeric_columns(table: pd.DataFrame, max_columns: int | None = None) -> pd.DataFrame:
    """Return the first `max_columns` numeric or Boolean columns as floats, with NaN where not finite."""
    names = [name for name, dtype in table.dtypes.items() if dtype.kind in "biuf"][:max_columns]
    values = table[names].to_numpy(float, na_value=np.nan)
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), table.index, names)


def iter_numeric_columns(
    table: pd.DataFrame, max_columns: int | None = None
) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name and float values of the first `max_columns` numeric or Boolean columns.

    Values that are not finite become NaN. Unlike `select_numeric_columns`, this never copies the whole table.
    """
    for name in [name for name, dtype in table.dtypes.items() if dtype.kind in "biuf"][:max_columns]:
        values = table[name].to_numpy(float, na_value=np.nan)
        yield (
            name,
            pd.Series(np.where(np.isfinite(values), values, np.nan), table.index, name=name, copy=False),
        )


def to_float_series(column: pd.Series) -> pd.Series:
    """Convert a numeric or date `column` to floats, with NaN where missing. Times become seconds."""
    if infer_column_kind(column) == "date":
        # An epoch in nanoseconds would overflow on a placeholder such as 9999-12-31.
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    return pd.to_numeric(column).astype("float64")


def factorize_column(column: pd.Series) -> IndexArray:
    """Return an integer code from 0 for each cell of `column`. Missing cells share one code."""
    try:
        return np.asarray(pd.factorize(column, use_na_sentinel=False)[0])
    except TypeError:  # unhashable cells, such as lists
        return factorize_column(column.astype(str))


def is_integer_valued(column: pd.Series) -> bool:
    """Return whether no value of the numeric `column` has a fractional part."""
    # The first rows usually decide, which avoids converting the whole column. Slicing the array is cheaper
    # than slicing the series, which matters among thousands of columns.
    cells = column.array
    samples = (rows.to_numpy(float, na_value=np.nan) for rows in (cells[:MAX_INSPECTED_ROWS], cells))
    return not any((values > np.floor(values)).any() for values in samples)


def is_identifier(column: pd.Series) -> bool:
    """Return whether `column` holds integers or text that are unique for each row."""
    head = column.iloc[:MAX_INSPECTED_ROWS]
    if column.dtype.kind == "f" and not is_integer_valued(head):
        return False
    return all(factorize_column(cells).max() + 1 == len(cells) for cells in (head, column))


def is_continuous(column: pd.Series) -> bool:
    """Return whether `column` is numeric, has over 20 distinct values, and is not an identifier."""
    if column.dtype.kind not in "iuf":
        return False
    sample = column.iloc[:: 1 + len(column) // MAX_INSPECTED_ROWS].to_numpy(float, na_value=np.nan)
    return len(pd.unique(sample[np.isfinite(sample)])) > 20 and not is_identifier(column)


def to_epoch_seconds(column: pd.Series) -> pd.Series | None:
    """Convert dates, or ISO 8601 text, to seconds since 1970. Return None for any other `column`."""
    kind = infer_column_kind(column)
    if kind == "date":
        return to_float_series(column)
    if kind == "numeric" or not column.dropna().iloc[:20].astype(str).str.match(r"\d{4}-\d").all():
        return None
    try:
        return to_float_series(pd.to_datetime(column.astype(object), format="ISO8601", utc=True))
    except (TypeError, ValueError):
        return None
