import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES, DecompositionAccumulator


def make_sine_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (row_count, 1))
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.3, row_count)


@given(st.integers(0, 10**6), st.integers(2, 9), st.sampled_from(["mse", "brier", "log_loss", "poisson"]))
def test_variance_of_a_bregman_loss_does_not_depend_on_the_target(seed, fit_count, loss):
    """This makes loss = the central prediction's loss + variance an identity."""
    rng = np.random.default_rng(seed)
    is_classification = loss in ("brier", "log_loss")
    fits = (
        rng.dirichlet(np.ones(3), (fit_count, 5))
        if is_classification
        else rng.exponential(size=(fit_count, 5))
    )
    variances = []
    for y in rng.integers(3, size=(2, 5)):
        accumulator = DecompositionAccumulator(DECOMPOSABLE_LOSSES[loss], y)
        accumulator.add_fits(fits)
        variances.append(accumulator.compute_loss_and_variance()[1])
    np.testing.assert_allclose(*variances, atol=1e-10)
    if loss == "mse":
        np.testing.assert_allclose(variances[0], fits.var(axis=0, ddof=1))


@given(
    st.integers(0, 10**6),
    st.sampled_from(list(DECOMPOSABLE_LOSSES)),
    st.sampled_from(["halves", "bootstrap"]),
)
def test_components_add_up_overall_and_per_row(seed, loss, method):
    X, y = make_sine_data(60, seed)
    is_classification = loss in ("brier", "log_loss", "error_rate")
    model, y = (
        (LogisticRegression(), np.where(y > 0, "up", "down"))
        if is_classification
        else (KNeighborsRegressor(), np.exp(y))
    )
    result = whyfit.bias_variance(model, X, y, method, 4, loss, n_jobs=1)
    assert result.loss.value == pytest.approx(result.variance.value + result.bias2_plus_noise.value)
    assert result.per_row().loss.mean() == pytest.approx(result.loss.value)


def test_error_rate_and_absolute_error_are_measured_from_the_vote_and_the_median():
    votes = DecompositionAccumulator(DECOMPOSABLE_LOSSES["error_rate"], np.array([0, 1]))
    votes.add_fits(np.eye(2)[[[0, 0], [0, 0], [1, 1]]])
    np.testing.assert_allclose(votes.compute_loss_and_variance(), [[1 / 3, 2 / 3], [1 / 3, -1 / 3]])
    absolute_errors = DecompositionAccumulator(DECOMPOSABLE_LOSSES["mae"], np.array([0.0]))
    absolute_errors.add_fits(np.array([[1.0], [2.0], [9.0]]))
    np.testing.assert_allclose(absolute_errors.compute_loss_and_variance(), [[4], [2]])


def test_unpruned_tree_has_the_noise_as_variance_and_noise_is_not_reported_as_bias():
    result = whyfit.bias_variance(DecisionTreeRegressor(), *make_sine_data(1_000))
    assert result.variance.value == pytest.approx(0.09, rel=0.15)
    assert result.noise.low < 0.09 < result.noise.high and result.bias2.value < 0.02
    X = np.random.default_rng(0).normal(size=(300, 8))
    wide = whyfit.bias_variance(LinearRegression(), X, X[:, 0] + make_sine_data(300)[1])
    assert wide.bias2 is None and wide.noise is None and wide.noise_floor.upper > 0.5


def test_noise_is_estimated_from_replicates_but_not_from_duplicates():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(150, 6)), 3, axis=0)
    repeats = whyfit.bias_variance(LinearRegression(), X, X[:, 0] + 0.5 * rng.normal(size=450))
    assert repeats.noise.low < 0.25 < repeats.noise.high
    copies = whyfit.bias_variance(LinearRegression(), X, X[:, 0] + np.repeat(rng.normal(size=150), 3))
    assert copies.noise is None


def test_fitted_warm_start_forest_has_variance_and_is_not_modified():
    X, y = make_sine_data(200)
    forest = RandomForestRegressor(8, warm_start=True).fit(X, y)
    before = forest.predict(X)
    result = whyfit.bias_variance(forest, X, y, rounds=5)
    ensemble = result.ensemble
    assert np.array_equal(forest.predict(X), before)
    assert 0.02 < ensemble.variance_floor < result.variance.value < ensemble.member_variance
    assert whyfit.variance_of_average(ensemble.member_variance, ensemble.correlation, 8) == pytest.approx(
        result.variance.value
    )


def test_simulating_a_mean_gives_its_closed_form():
    """The mean of n targets has variance Var(y) / n, and its bias² is the variance of the true function."""
    result = whyfit.simulate(
        DummyRegressor(), lambda X: 2 * X, lambda rng, n: rng.normal(size=n), lambda X: np.abs(X), 10, 600
    )
    for estimate, truth in ((result.variance, 5 / 10), (result.bias2, 4), (result.noise, 1)):
        assert estimate.low < truth < estimate.high
    assert result.loss.value == pytest.approx(result.measured.value, rel=0.03)
    np.testing.assert_allclose(result.along_x().noise, result.along_x().x ** 2)


def test_parameter_sweep_shows_the_bias_variance_tradeoff():
    truth, sample_x = lambda X: np.sin(2 * X), lambda rng, n: rng.uniform(-3, 3, n)
    frame = whyfit.simulate(
        KNeighborsRegressor(), truth, sample_x, 0.3, 100, 30, param_name="n_neighbors", param_range=[1, 6, 50]
    ).to_frame()
    assert frame.loss.idxmin() == 1 and frame.bias2.idxmax() == 2 and frame.variance.idxmax() == 0


def test_repeated_inputs_in_a_real_table_give_a_noise_estimate(shared):
    table = pd.read_csv(shared / "tables" / "mcycle.csv")
    pooled = table.groupby("times").accel.agg(["var", "size"]).dropna()
    noise = whyfit.bias_variance(KNeighborsRegressor(), table[["times"]], table.accel).noise
    assert noise.low < np.average(pooled["var"], weights=pooled["size"] - 1) < noise.high
