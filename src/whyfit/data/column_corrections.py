"""Corrections of columns that were preprocessed differently from those of a reference table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray
from whyfit.data.containers import make_indexable, replace_columns, to_pandas_frame

SNAP_TOLERANCE = 0.01  # relative; covers the error of an estimated factor


def correct_columns(X: Any, reference: Any, **corrections: Any) -> Any:
    """Return a copy of the table `X` after the `corrections` that `compute_corrected_columns` takes.

    The table keeps its container type. An array's columns are named x0, x1 and so on.
    """
    X = make_indexable(X)
    table, reference_table = (pd.DataFrame(to_pandas_frame(make_indexable(each))) for each in (X, reference))
    columns = compute_corrected_columns(table, reference_table, **corrections)
    return replace_columns(X, {table.columns.get_loc(name): column for name, column in columns.items()})


def compute_corrected_columns(
    table: pd.DataFrame,
    reference: pd.DataFrame,
    *,
    sources: Mapping[str, str] = {},
    scales_and_offsets: Mapping[str, tuple[float, float]] = {},
    levels: Mapping[str, Mapping[Any, Any]] = {},
    quantile_matched: Sequence[str] = (),
) -> dict[str, pd.Series]:
    """Return the corrected columns of `table` by name.

    Parameters
    ----------
    sources
        For a column, the column of `table` that holds its values.
    scales_and_offsets
        For a column, the map to invert: its value in `table` is scale * the correct value + offset.
    levels
        For a column, the correct level of each level that is coded differently.
    quantile_matched
        The columns whose values are replaced by those of the same rank in `reference`.
    """
    columns = {name: to_floats(table[source]) for name, source in sources.items()}
    for name, (scale, offset) in scales_and_offsets.items():
        columns[name] = snap_to_reference(
            (to_floats(table[name]) - offset) / scale, to_floats(reference[name])
        )
    for name in quantile_matched:
        columns[name] = _match_quantiles(to_floats(table[name]), to_floats(reference[name]))
    return {name: pd.Series(values, table.index) for name, values in columns.items()} | {
        name: _recode_levels(table[name], mapping) for name, mapping in levels.items()
    }


def to_floats(column: pd.Series) -> FloatArray:
    """Return the numeric `column` as a float array, with NaN where it is missing."""
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def snap_to_reference(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return `values` with each one that is within 1% of a value of `reference` replaced by that value.

    Otherwise rounding error in a tied value would count as a shift of all its rows.
    """
    unique_values = np.unique(reference[np.isfinite(reference)])
    nearest = unique_values[((unique_values[1:] + unique_values[:-1]) / 2).searchsorted(values)]
    return np.where(np.isclose(values, nearest, rtol=SNAP_TOLERANCE), nearest, values)


def _match_quantiles(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the quantile of `reference` at the rank of each of `values`. NaN stays NaN."""
    reference = np.sort(reference[np.isfinite(reference)])
    ranks = pd.Series(values).rank(pct=True).to_numpy() - 0.5 / len(values)
    return np.asarray(np.interp(ranks, np.linspace(0, 1, len(reference)), reference))


def _recode_levels(column: pd.Series, mapping: Mapping[Any, Any]) -> pd.Series:
    """Return `column` with each key of `mapping` replaced by its value."""
    recoded = column.astype(object).map(lambda level: mapping.get(level, level), na_action="ignore")
    return recoded.astype("category") if isinstance(column.dtype, pd.CategoricalDtype) else recoded
