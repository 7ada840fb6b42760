"""A candidate is never tested on rows that took part in selecting it."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import RepeatedKFold

from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.tuning.candidate import Candidate, CandidateLevel, SearchContext
from whyfit.tuning.successive_halving import SuccessiveHalving


class RandomRegressor(RegressorMixin, BaseEstimator):
    """Predicts noise that depends only on `seed`, so all seeds have the same expected loss."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.random.default_rng(self.seed).normal(size=2_000)[X[:, 0]]


def search_equivalent_candidates(n_rows, data_seed, **options):
    """Return a search in which 29 seeds of `RandomRegressor` were screened, and all then confirmed."""
    X, y = np.arange(n_rows)[:, None], np.random.default_rng(10**6 + data_seed).normal(size=n_rows)
    validator = build_cross_validator(RandomRegressor(), X, y, Options(n_jobs=1, **options))
    candidates = [
        Candidate(str(seed), lambda _, seed=seed: RandomRegressor(seed), CandidateLevel.FAMILY)
        for seed in range(1, 30)
    ]
    search = SuccessiveHalving.from_context(SearchContext(validator, RandomRegressor()))
    search = search.screen_candidates(candidates, "")
    return search.confirm_trials(search.screening_trials, "")


def compute_mse(predictions):
    return np.mean((predictions.y_true - predictions.said.value) ** 2)


def test_best_of_equivalent_candidates_is_scored_without_selection_bias():
    retained_bias_fractions = []
    for data_seed in range(5):
        search = search_equivalent_candidates(200, data_seed)
        losses = [compute_mse(trial.after.held_out) for trial in search.final_trials]
        reported_loss = compute_mse(search.compare_best_trial(search.final_trials).after)
        retained_bias_fractions.append((np.mean(losses) - reported_loss) / (np.mean(losses) - min(losses)))
    assert np.mean(retained_bias_fractions) < 0.5


def test_screening_rows_are_excluded_from_the_final_test_under_repeated_folds():
    search = search_equivalent_candidates(1_200, 0, cv=RepeatedKFold(n_splits=5, n_repeats=2, random_state=0))
    test_rows = search.compare_best_trial(search.final_trials).before.rows
    assert len(test_rows) and not np.isin(test_rows, search.screening_trials[0].before.held_out.rows).any()
