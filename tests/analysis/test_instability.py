"""A fit's instability is measured, whatever the kind of model, and the noise limits a forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whyfit.analysis.instability import measure_instability
from whyfit.analysis.outlook import add_variance_estimate, estimate_outlook
from whyfit.checks.case import Case
from whyfit.checks.measurements.optimism import evaluate_strict_split
from whyfit.checks.measurements.refit_error import discount_refit_error
from whyfit.checks.repairs import Resplit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (DecisionTreeRegressor(), 0.5),
        (KNeighborsRegressor(1), 0.5),
        (KNeighborsRegressor(4), 0.2),
        (Ridge(), 0),
    ],
)
def test_instability_on_noise_has_its_closed_form(model, expected):
    """The mean of k noisy targets has the variance 1 / k, and the squared error 1 + 1 / k."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3_000, 3)), rng.normal(size=3_000)
    validator = build_cross_validator(model, X, y, Options(n_jobs=1))
    assert measure_instability(validator, model) == pytest.approx(expected, abs=0.07)


def decide_forward_split(model, X, y, seed):
    """Return the decisions on a split by row order, without and with the error of a refit."""
    case = Case(RefitSource(build_cross_validator(model, X, y, Options(n_jobs=1, random_state=seed)), model))
    forward = case.apply_repairs(Resplit(case.study.redraw_folds(time=np.arange(len(y), dtype=float)).design))
    test = evaluate_strict_split(case, forward, 1.2, early_stopping=False)
    return test.decision, discount_refit_error(test, case).decision


def test_luck_of_an_unstable_fit_is_no_effect_of_the_split():
    X, y = load_breast_cancer(return_X_y=True)
    plain, discounted = zip(
        *(decide_forward_split(DecisionTreeClassifier(), X, y, seed) for seed in range(6)), strict=True
    )
    assert Decision.DETECTED in plain and Decision.DETECTED not in discounted


def test_real_effect_of_the_split_exceeds_the_luck_of_an_unstable_fit():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(600), rng.normal(size=600)], np.sin(np.arange(600) / 25) + rng.normal(0, 0.3, 600)
    assert decide_forward_split(DecisionTreeRegressor(), X, y, 0)[1] == Decision.DETECTED


@pytest.mark.parametrize("scoring", ["rmse", "r2"])
def test_forecast_leaves_the_estimated_noise(scoring):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.integers(30, size=400)})
    y, model = rng.normal(size=30)[X["level"]] + rng.normal(size=400), RandomForestRegressor(5)
    validator = build_cross_validator(model, X, y, Options(n_jobs=1, scoring=scoring))
    outlook, held_out = estimate_outlook(validator, model), validator.evaluate(model).held_out
    optimistic = replace(outlook, twice=Estimate(0.3, 0.2, 0.4), twice_share=0.5)
    outlook = add_variance_estimate(optimistic, validator, model, [])
    score, noise = validator.metric.score(held_out), outlook.noise.estimate
    for gain, floor in ((outlook.twice.value, noise.value), (outlook.twice.high, noise.low)):
        if scoring == "rmse":
            assert score - gain == pytest.approx(floor**0.5)
        else:
            assert score + gain == pytest.approx(1 - floor / y.var(), abs=0.02)
