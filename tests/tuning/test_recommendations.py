"""The search space suits the recommended model, and names never make one model replace another."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.tuning.candidate import SearchContext
from whyfit.tuning.ensemble_selection import select_ensemble
from whyfit.tuning.proposals import propose_candidates
from whyfit.tuning.successive_halving import SuccessiveHalving

X, Y = make_friedman1(300, n_features=5, noise=1.0, random_state=0)


@pytest.mark.parametrize(
    ("model", "y"),
    [(Ridge(300), Y), (KNeighborsRegressor(1), Y), (Ridge(), X @ np.arange(5) + np.sin(np.arange(300)))],
)
def test_search_space_applies_to_the_recommended_model(model, y):
    result = whyfit.diagnose(model, X, y, n_jobs=1)
    recommended = result.best.estimator if result.best else model
    assert result.search_space and set(result.search_space) <= set(recommended.get_params())
    for end in (0, -1):
        grid = {name: [values[end]] for name, values in result.search_space.items()}
        GridSearchCV(recommended, grid, cv=2, error_score="raise", refit=False).fit(X, y)


@pytest.mark.parametrize("name", ["your model", "boosted trees", "weights", "木"])
def test_candidate_named_like_a_member_replaces_no_model(name, monkeypatch):
    monkeypatch.setattr(SearchContext, "can_afford_extra_members", False)  # as on a large table
    model, candidate = DecisionTreeRegressor(max_depth=2), KNeighborsRegressor()
    context = SearchContext(build_cross_validator(model, X, Y, Options(n_jobs=1)), model)
    candidates = [
        proposal
        for proposal in propose_candidates(context, {name: candidate})
        if proposal.name in (name, "boosted trees")
    ]
    search = SuccessiveHalving.from_context(context).screen_candidates(candidates, "")
    fix = select_ensemble(search.confirm_trials(search.screening_trials, ""))
    assert np.array_equal(fix.before.said.value, context.validator.evaluate(model).held_out.said.value)
    member_classes = {type(member) for member in fix.model.fit(X, Y).estimators_}
    assert {KNeighborsRegressor, HistGradientBoostingRegressor} <= member_classes
