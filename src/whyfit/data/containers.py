"""Operations on the user's table that preserve its container: a frame, an array or a sparse matrix."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from whyfit.arrays import IndexArray
from whyfit.errors import InputError


def wrap_non_pandas(X: Any) -> Any:
    """Return an eager narwhals wrapper if `X` is a non-pandas frame or series, and otherwise None."""
    if isinstance(X, pd.DataFrame | pd.Series | np.ndarray | list) or sparse.issparse(X):
        return None
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    return None if wrapped is X else wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped


def make_indexable(X: Any, name: str = "X") -> Any:
    """Return `X` in the closest container that supports row indexing. Errors refer to it as `name`."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    if (frame := wrap_non_pandas(X)) is not None:
        return frame.to_native()
    if sparse.issparse(X):
        return X.tocsr()
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length.") from error
    if array.ndim == 0:
        raise InputError(f"{name} must be a table with one row per example, but is a {type(X).__name__}.")
    # NumPy would convert the numbers in a list of mixed-type rows to strings.
    return np.asarray(X, dtype=object) if array.dtype.kind == "U" and array is not X else array


def take_rows(X: Any, rows: IndexArray) -> Any:
    """Return a copy of the `rows` of `X`, in the same type of container."""
    if (frame := wrap_non_pandas(X)) is not None:
        return frame[rows].to_native()
    return X.take(rows) if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def take_columns(X: Any, columns: IndexArray) -> Any:
    """Return the `columns` of `X` as an array or a sparse matrix, without column names."""
    return (X if sparse.issparse(X) else np.asarray(X))[:, columns]


def find_nested_columns(X: Any) -> list[Any]:
    """Return the names of the columns of a pandas frame whose cells hold lists, dicts or arrays."""
    if not isinstance(X, pd.DataFrame):
        return []
    return [
        name
        for name, column in X.items()
        if column.dtype == object
        and pd.api.types.infer_dtype(column).startswith("mixed")
        and not all(map(pd.api.types.is_hashable, column))
    ]


def to_pandas_frame(X: Any) -> pd.DataFrame | None:
    """Return `X` as a pandas frame with string column names, or None if it is sparse or has over 2 axes."""
    if (wrapped := wrap_non_pandas(X)) is not None:
        X = wrapped.to_pandas()
    if isinstance(X, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(X).reset_index(drop=True)
        return _stringify_nested_cells(frame.set_axis([str(name) for name in frame.columns], axis=1))
    if sparse.issparse(X) or X.ndim > 2:
        return None
    frame = pd.DataFrame(X, columns=[f"x{index}" for index in range(int(np.prod(X.shape[1:])))], copy=False)
    return _stringify_nested_cells(frame) if X.dtype == object else frame


def _stringify_nested_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with list and dict cells as strings, so that its rows can be grouped and compared."""
    texts = {name: frame[name].map(str, na_action="ignore") for name in find_nested_columns(frame)}
    return (frame.assign(**texts) if texts else frame).infer_objects()


def replace_columns(X: Any, columns: Mapping[int, pd.Series]) -> Any:
    """Return a copy of the dense table `X` with new values for `columns`, which are keyed by index."""
    if (frame := wrap_non_pandas(X)) is not None:
        replacements = (_convert_like(column, frame[:, index]) for index, column in columns.items())
        return frame.with_columns(*replacements).to_native()
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for index, column in columns.items():
            X.isetitem(index, column.set_axis(X.index))
        return X
    promoted_dtype = np.result_type(X.dtype, *(np.asarray(column).dtype for column in columns.values()))
    # Floats keep their precision, since neural networks require float32.
    X = np.array(X, dtype=X.dtype if X.dtype.kind == promoted_dtype.kind == "f" else promoted_dtype)
    for index, column in columns.items():
        X.reshape(len(X), -1)[:, index] = column
    return X


def _convert_like(values: pd.Series, original: Any) -> Any:
    """Return `values` as a narwhals series that can replace `original`, if possible with the same dtype."""
    if not original.dtype.is_float() and (source := original.to_pandas()).dtype == values.dtype:
        # pandas has no dtype for dates or enums, so values that `original` has are taken from there.
        distinct = source.reset_index(drop=True).drop_duplicates()
        if ((indices := pd.Index(distinct).get_indexer(values)) >= 0).all():
            return original[distinct.index.to_numpy()[indices]]
    return _from_pandas(values.to_frame(original.name), original.implementation)[:, 0]


def _from_pandas(table: pd.DataFrame, backend: Any) -> Any:
    return nw.from_arrow(nw.from_native(table, eager_only=True).to_arrow(), backend=backend)


def _concatenate_non_pandas(frame: Any, other: Any) -> Any:
    """Return the rows of two narwhals frames or series. A column keeps its dtype if that is equal in both."""
    if isinstance(frame, nw.Series):
        return _concatenate_non_pandas(frame.to_frame(), other.alias(frame.name).to_frame())[:, 0]
    _require_columns(frame, other)
    schema, other_schema = frame.collect_schema(), other.collect_schema()
    equal_names = [name for name in schema if schema[name] == other_schema[name]]
    columns = [*nw.concat([frame.select(equal_names), other.select(equal_names)]).iter_columns()]
    if differing_names := [name for name in schema if name not in equal_names]:
        # pandas promotes each column to a dtype that holds the values of both tables.
        promoted = concatenate_rows(*(table.select(differing_names).to_pandas() for table in (frame, other)))
        columns += _from_pandas(promoted, frame.implementation).iter_columns()
    return columns[0].to_frame().with_columns(*columns[1:]).select(frame.columns)


def _require_columns(X: Any, X_validation: Any) -> None:
    """Raise `InputError` if the frame `X_validation` lacks a column of the frame `X`."""
    if missing := [name for name in X.columns if name not in X_validation.columns]:
        raise InputError(f"The validation rows lack these columns: {', '.join(map(repr, missing))}.")


def concatenate_rows(X: Any, X_validation: Any) -> Any:
    """Return the rows of `X` followed by those of `X_validation`, in the container of `X`."""
    if type(X) is not type(X_validation) and not (sparse.issparse(X) and sparse.issparse(X_validation)):
        raise InputError(
            f"The validation rows are a {type(X_validation).__name__}, but X is a {type(X).__name__}."
        )
    if (frame := wrap_non_pandas(X)) is not None:
        return _concatenate_non_pandas(frame, wrap_non_pandas(X_validation)).to_native()
    if isinstance(X, pd.DataFrame):
        _require_columns(X, X_validation)
        X_validation = X_validation[list(X.columns)]
    if X.shape[1:] != X_validation.shape[1:]:
        raise InputError(
            f"The validation rows have shape {X_validation.shape}, which doesn't match X's {X.shape}."
        )
    if isinstance(X, pd.DataFrame):
        # `concat` drops the categorical dtype of a column whose categories differ between the tables.
        categorical_dtypes = dict.fromkeys(X.select_dtypes("category"), "category")
        return pd.concat([X, X_validation], ignore_index=True).astype(categorical_dtypes)
    if isinstance(X, pd.Series):
        return pd.concat([X, X_validation], ignore_index=True)
    return (
        sparse.vstack([X, X_validation], format="csr")
        if sparse.issparse(X)
        else np.concatenate([X, X_validation])
    )
