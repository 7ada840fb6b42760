import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from whyfit.stats.outliers import find_plausible_range


@pytest.mark.parametrize("refits", [True, False])
def test_detects_sentinel_value(run_check, make_linear_data, refits):
    X, y = make_linear_data(noise=0.3)
    X.loc[::10, "a"] = -999
    finding = run_check(Ridge(), X, y) if refits else run_check(TrueLinearModel(), X, y, refits=False)
    assert (finding.status, finding.columns) == ("found", ("a",))


class TrueLinearModel(Ridge):
    """Predicts with the true coefficients, as if fitted on data without sentinel values."""

    def predict(self, X):
        return np.asarray(X) @ [2, 1.5, 1, 0.5]


def test_detects_misplaced_decimal_points(run_check, make_linear_data):
    X, y = make_linear_data()
    X["a"] += 10
    X.loc[::75, "a"] *= 100
    assert run_check(Ridge(), X, y).columns == ("a",)


def test_clear_for_informative_heavy_tail(run_check, make_linear_data, rng):
    X, y = make_linear_data()
    X["a"] = rng.lognormal(0, 2, len(y))
    assert run_check(Ridge(), X, y + X["a"]).status == "clear"


def test_skipped_for_sparse_matrix(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), sparse.csr_matrix(X), y).status == "skipped"


def test_detects_sentinel_when_one_class_is_rare(run_check, make_linear_data):
    X, y = make_linear_data(30_000)
    X.loc[::10, "b"] = -999
    finding = run_check(LogisticRegression(), X, y > y.quantile(0.999), scoring="neg_log_loss", cv=3)
    assert (finding.status, finding.columns) == ("found", ("b",))


def test_detects_sentinel_in_column_with_u_shaped_effect(run_check, make_linear_data):
    X, y = make_linear_data()
    y = X["a"] ** 2 + y / 100
    X.loc[::20, "a"] = -999
    finding = run_check(make_pipeline(PolynomialFeatures(), Ridge()), X, y)
    assert (finding.status, finding.columns) == ("found", ("a",))


def test_zero_is_implausible_although_a_few_values_are_below_it(rng):
    values = np.r_[rng.normal(60, 15, 200_000), np.zeros(20_000)]
    low, high = find_plausible_range(values)
    assert values.min() < 0 < low < 15 and high == np.inf


def test_flat_loss_of_a_rare_class_does_not_clear_placeholders(run_check, rng):
    X = rng.normal(size=(5_000, 2))
    y = X[:, 0] + 2 * rng.normal(size=5_000) > 5
    X[rng.random(5_000) < 0.03, 0] = -999
    assert run_check(LogisticRegression(), X, y).status == "inconclusive"
