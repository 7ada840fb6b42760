"""Any input gives a complete result or a one-sentence `InputError`."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge

import whyfit

COLUMN_GENERATORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "huge": lambda rng, size: 1e15 + 1e12 * rng.standard_cauchy(size),
    "mostly missing": lambda rng, size: np.where(rng.random(size) < 0.6, np.nan, rng.normal(size=size)),
    "infinite": lambda rng, size: np.where(rng.random(size) < 0.1, np.inf, rng.normal(size=size)),
    "empty": lambda rng, size: np.full(size, np.nan),
    "constant": lambda rng, size: np.ones(size),
    "id": lambda rng, size: np.arange(size),
    "text id": lambda rng, size: [f"r{index}" for index in range(size)],
    "entity": lambda rng, size: rng.integers(size // 4, size=size),
    "boolean": lambda rng, size: rng.random(size) < 0.3,
    "text": lambda rng, size: rng.choice(["<b>", "é", None, "`"], size),
    "category": lambda rng, size: pd.Categorical(rng.choice(list("abc"), size), list("abcd")),
    "nullable": lambda rng, size: pd.array(rng.choice([1, 2, 30, None], size), "Int64"),
    "nullable boolean": lambda rng, size: pd.array(rng.choice([True, False, None], size), "boolean"),
    "date": lambda rng, size: pd.Series(pd.date_range("2020", periods=size, tz="UTC")).where(
        rng.random(size) < 0.9
    ),
    "timedelta": lambda rng, size: pd.to_timedelta(rng.integers(99, size=size), "h"),
}
TARGET_TRANSFORMS = {
    "number": lambda signal: signal,
    "mostly zero": lambda signal: np.maximum(signal - 1.2, 0),
    "text": lambda signal: np.where(signal > 0, "yes", "no"),
    "one rare row": lambda signal: np.r_[2, signal[1:] > 0].astype(int),
    "one positive": lambda signal: signal == signal.max(),
}


def make_unusual_data(seed, row_count, names, target, split):
    """Return X with the columns `names`, a y of the kind `target`, and the option `split` if not None."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: COLUMN_GENERATORS[name](rng, row_count) for name in names})
    codes = pd.factorize(X.iloc[:, 0], sort=True)[0]
    y = TARGET_TRANSFORMS[target](
        (codes - codes.mean()) / (codes.std() or 1) + rng.choice([0.01, 1]) * rng.normal(size=row_count)
    )
    options = {
        "groups": rng.integers(6, size=row_count),
        "time": np.arange(row_count) // 2,
        "sample_weight": rng.integers(3, size=row_count),
    }
    if split == "validation":
        X_val = X[: row_count // 2].apply(
            lambda column: column.sort_values(na_position="first").iloc[: row_count // 4].repeat(2).array
        )
        return X, y, {"validation": (X_val, rng.permutation(y)[: len(X_val)])}
    return X, y, {name: value for name, value in options.items() if name == split}


def assert_result_or_input_error(function_name, seed, row_count, names, target, split, preset):
    X, y, options = make_unusual_data(seed, row_count, names, target, split)
    model = whyfit.preset(preset, "regression" if y.dtype.kind == "f" else "classification")
    original_X = X.copy()
    try:
        result = getattr(whyfit, function_name)(
            {"m": model} if function_name == "compare" else model, X, y, n_jobs=1, **options
        )
    except whyfit.InputError as error:
        assert "\n" not in str(error) and str(error).endswith((".", "?"))
    else:
        saved = json.loads(result.to_json())
        assert saved["data"]["rows"] + saved["data"]["without_weight"] == row_count and str(result)
        assert not [finding for finding in saved.get("findings", ()) if finding["is_lost"]]
    finally:
        pd.testing.assert_frame_equal(X, original_X)


@settings(max_examples=30, phases=[Phase.generate])
@given(
    st.sampled_from(["diagnose", "diagnose", "diagnose", "learning_curve", "bias_variance", "compare"]),
    st.integers(0, 10**6),
    st.sampled_from([10, 13, 45, 130, 260]),
    st.lists(st.sampled_from(list(COLUMN_GENERATORS)), min_size=1, max_size=5, unique=True),
    st.sampled_from(list(TARGET_TRANSFORMS)),
    st.sampled_from([None, None, "groups", "time", "sample_weight", "validation"]),
    st.sampled_from(["linear", "tree", "knn", "svm"]),
)
def test_unusual_table_gives_a_result_or_a_one_sentence_error(
    function_name, seed, row_count, names, target, split, preset
):
    assert_result_or_input_error(function_name, seed, row_count, names, target, split, preset)


X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
Y = X.a + X.b**2


@pytest.mark.parametrize(
    ("model", "table", "y", "options", "message"),
    [
        (Ridge(), X, np.ones(40), {}, "constant"),
        (Ridge(), X[:9], Y[:9], {}, "at least 10"),
        (Ridge(), X, Y[:39], {}, "39 rows"),
        (Ridge(), X, Y[::-1], {}, "different indexes"),
        (Ridge(), X, X, {}, "one column"),
        (Ridge(), X, Y.where(Y < 2, np.inf), {}, "infinite"),
        (Ridge(), X.where(X < 2, np.inf), Y, {}, "infinity"),
        (Ridge(), X.assign(c="text"), Y, {}, "failed on every split"),
        (Ridge(), X, Y, {"scoring": "accuracy"}, "is for classification"),
        (Ridge(), X, Y, {"scoring": "rsme"}, "'rmse'"),
        (Ridge(), X, Y, {"groups": "aa"}, "'a'"),
        (Ridge(), X, Y, {"validation": (X[["a"]], Y)}, "lack these columns: 'b'"),
        (LogisticRegression(), X, np.sign(X.a), {"validation": (X, np.sign(X.a) * 2)}, "no training row has"),
        (LogisticRegression(), X, Y, {}, "too many to be classes"),
        (Ridge, X, Y, {}, "an instance"),
        (KMeans(), X, Y, {}, "clusterer"),
    ],
)
def test_invalid_input_error_names_the_cause(model, table, y, options, message):
    with pytest.raises(whyfit.InputError, match=message):
        whyfit.diagnose(model, table, y, n_jobs=1, **options)
