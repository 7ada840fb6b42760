"""A polars frame keeps its schema on the way to the model, and every transformer accepts it."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import whyfit
from whyfit.data.input_validation import build_dataset

Y = np.arange(30.0)
FRAME = pl.DataFrame(
    {
        "opened": [date(2020, 3, 1 + index) for index in range(30)],
        "visits": pl.Series([None if index == 4 else index % 7 for index in range(30)], dtype=pl.Int16),
        "grade": pl.Series(["c", "a"] * 15, dtype=pl.Enum(["c", "b", "a"])),
        "city": pl.Series(["x"] * 20 + ["y"] * 10, dtype=pl.Categorical),
        "price": np.sqrt(Y + 1),
    }
)


def append_validation(X_validation):
    return build_dataset(FRAME[:20], Y[:20], validation=(X_validation, Y[20:]))[0].X


def test_validation_rows_keep_the_schema_in_any_column_order():
    actual = append_validation(FRAME[20:, ::-1])
    assert actual.schema == FRAME.schema and actual.equals(FRAME)


def test_only_a_column_with_another_dtype_is_promoted():
    actual = append_validation(FRAME[20:].with_columns(pl.col("visits") + 0.5))
    assert actual["visits"][20] == 6.5 and actual.drop("visits").schema == FRAME.drop("visits").schema


def test_missing_validation_column_is_named():
    with pytest.raises(whyfit.InputError, match="'grade'"):
        append_validation(FRAME[20:].drop("grade"))


def test_blanked_columns_keep_their_dtypes():
    actual = whyfit.BlankValues(dict.fromkeys(["opened", "grade", "city"])).fit_transform(FRAME)
    assert actual.schema == FRAME.schema and actual["opened"].n_unique() == actual["grade"].n_unique() == 1


@pytest.mark.parametrize(
    ("transformer", "X"),
    [
        (whyfit.HashedCrosses(["grade", "city"], 64), FRAME),
        (whyfit.Arithmetic(["visits", "price"]), FRAME),
        (whyfit.TableEncoder(), FRAME),
        (whyfit.Splines(), FRAME[["price"]]),
        (whyfit.Interactions(), FRAME[["price"]]),
    ],
)
def test_transformer_gives_the_result_for_pandas(transformer, X):
    actual, expected = (
        sparse.csr_matrix(transformer.fit_transform(table, Y)).toarray() for table in (X, X.to_pandas())
    )
    assert np.array_equal(actual, expected)
