"""The public calculators, against closed forms and simulated gradient descent."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import rosen, rosen_der

from whyfit import InputError, check_gradient, largest_stable_rate, variance_of_average


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=4), st.sampled_from([1e-9, 1.0, 1e9]))
def test_correct_gradient_passes_at_any_scale(point, scale):
    assert check_gradient(lambda w: scale * rosen(w), lambda w: scale * rosen_der(w), point)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_slightly_incorrect_coordinate_is_reported(scale):
    check = check_gradient(
        lambda w: scale * rosen(w), lambda w: scale * rosen_der(w) * [1, 1.0001, 1], [0.5, -1.0, 2.0]
    )
    assert not check
    assert check.wrong == (1,)
    assert "position 1" in str(check)


@pytest.mark.parametrize(
    ("function", "gradient", "point"),
    [
        (rosen, rosen_der, [1.0, 1.0]),
        (np.log, lambda x: 1 / x, 1e-8),
        (math.log, lambda x: 1 / x, 1e-3),
        (math.sin, math.cos, 1e4),
        (lambda x: 1e8 + x**2, lambda x: 2 * x, 0.5),
        (lambda w: (w.astype("float32") ** 3).sum(), lambda w: 3 * w**2, [[1.0, 2.0], [3.0, 0.5]]),
    ],
)
def test_ill_conditioned_functions_pass_only_with_the_correct_gradient(function, gradient, point):
    assert check_gradient(function, gradient, point)
    assert not check_gradient(function, lambda w: 1.01 * gradient(w) + 1e-3, point)
    assert not check_gradient(function, lambda w: gradient(w) * np.nan, point)


def test_stable_rate_matches_the_closed_form():
    assert largest_stable_rate(range(1, 9)) == pytest.approx(0.039216, abs=5e-7)
    assert largest_stable_rate(range(1, 9), fit_intercept=True) == pytest.approx(0.0380, abs=5e-5)


@pytest.mark.parametrize(("l2", "momentum"), [(0, 0), (2, 0), (0.5, 0.8)])
def test_descent_converges_just_below_the_limit_and_not_above(l2, momentum):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, 1, (30, 3)), rng.normal(size=30)
    limit = largest_stable_rate(X, fit_intercept=True, l2=l2, momentum=momentum)
    design = np.column_stack([X, np.ones(30)])

    def measure_final_update(rate):
        w = velocity = np.zeros(4)
        for _ in range(800):
            velocity = momentum * velocity - 2 * rate * (
                design.T @ (design @ w - y) / 30 + l2 * w * [1, 1, 1, 0]
            )
            w = w + velocity
        return np.abs(velocity).max()

    assert measure_final_update(0.99 * limit) < 1e-5 < 1 < measure_final_update(1.01 * limit)


@pytest.mark.parametrize("column_count", [1, 2, 600])
def test_sparse_and_wide_tables_match_the_singular_value(column_count):
    X = sparse.random_array((40, column_count), density=0.3, rng=0)
    expected = 40 / np.linalg.norm(np.column_stack([X.toarray(), np.ones(40)]), 2) ** 2
    assert largest_stable_rate(X, fit_intercept=True) == pytest.approx(expected)
    assert largest_stable_rate(X.toarray(), fit_intercept=True) == pytest.approx(expected)
    assert largest_stable_rate(X) == pytest.approx(40 / np.linalg.norm(X.toarray(), 2) ** 2)
    assert largest_stable_rate(0 * X) == math.inf


@given(st.floats(0, 10), st.floats(0, 1), st.integers(1, 30))
def test_the_variance_of_an_average_is_the_mean_of_the_covariance_matrix(variance, correlation, members):
    covariance = variance * np.where(np.eye(members), 1, correlation)
    assert variance_of_average(variance, correlation, members) == pytest.approx(covariance.mean())


def test_correlation_bounds_the_ensemble_variance_from_below():
    assert variance_of_average(0.25, 0.6, 20) == pytest.approx(0.155)
    assert variance_of_average(0.25, 0.6, math.inf) == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: variance_of_average(1, -0.5, 20), "correlation must be a number from -0.05263 to 1"),
        (lambda: variance_of_average(-1, 0, 2), "variance must be"),
        (lambda: largest_stable_rate([1, np.nan]), "missing or infinite"),
        (lambda: largest_stable_rate(["a"]), "only numbers"),
        (lambda: check_gradient(rosen, lambda w: 0.0, [1, 2]), "has 1 entries"),
        (lambda: check_gradient(lambda w: w, lambda w: w, [1, 2]), "one number"),
        (lambda: check_gradient(np.sqrt, lambda x: 1.0, 0), "not finite"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
