import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline


def test_found_and_names_the_biased_slice(run_check, make_linear_data, rng):
    X, y = make_linear_data()
    site = rng.choice(list("pqrstu"), len(y))
    model = make_pipeline(make_column_transformer(("passthrough", list(X))), Ridge())
    finding = run_check(model, X.assign(site=site), y + 3 * (site == "r"), refits=False)
    assert (finding.status, finding.columns) == ("found", ("site",)) and "too low" in finding.message
    assert finding.result.evidence.slice.conditions == (("site", "=", "r"),)


def test_clear_when_a_slice_has_only_higher_variance(run_check, make_linear_data, rng):
    X, y = make_linear_data(2_000)
    finding = run_check(Ridge(), X, y + 3 * (X.a > 1) * rng.normal(size=2_000))
    assert finding.status == "clear" and "noisier" in finding.message


def test_a_slice_is_not_tested_on_the_rows_that_selected_it(run_check, rng):
    for _ in range(3):
        X = pd.DataFrame(rng.normal(size=(240, 60))).add_prefix("c")
        model = make_pipeline(make_column_transformer(("passthrough", ["c0"])), Ridge())
        assert run_check(model, X, X.c0 + rng.normal(size=240)).status != "found"


def test_skipped_with_few_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(100)).status == "skipped"


def test_found_in_an_infrequent_level_of_a_large_table(run_check, make_linear_data, rng):
    X, y = make_linear_data(100_000)
    store = rng.integers(300, size=len(y))
    store[(store == 7) & (rng.random(len(y)) < 0.7)] = 8
    model = make_pipeline(make_column_transformer(("passthrough", list(X))), Ridge())
    finding = run_check(model, X.assign(store=store.astype(str)), y + 12 * (store == 7), refits=False)
    assert finding.status == "found" and finding.result.evidence.slice.conditions == (("store", "=", "7"),)
    assert finding.result.evidence.row_fraction == pytest.approx(np.mean(store == 7), rel=0.2)


def test_clear_on_a_large_and_wide_table(run_check, rng):
    X = rng.normal(size=(13_000, 110))
    assert run_check(Ridge(), X, X[:, 0] + rng.normal(size=len(X)), refits=False, cv=2).status == "clear"


def test_found_in_a_sparse_column_that_is_neither_dense_nor_correlated_with_the_target(run_check, rng):
    X = (rng.random((3_000, 200)) < np.r_[np.full(199, 0.2), 0.04]).astype(float)
    y = (X[:, :60] - 0.2).sum(axis=1) * (1 - X[:, 199]) + 0.5 * rng.normal(size=3_000)
    finding = run_check(Ridge(), sparse.csr_array(X), y, refits=False, cv=2)
    assert finding.status != "clear" and "x199" in finding.columns
