"""The cause of a poor fit does not depend on the luck of the screening or of the folds."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import whyfit
from whyfit.checks.base import CheckRun
from whyfit.checks.case import Case
from whyfit.checks.model_fit import overfit, underfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.reporting.messages.findings import describe_run
from whyfit.results.finding import Omission
from whyfit.stats.significance import Decision
from whyfit.tuning.candidate import Candidate, CandidateLevel, SearchContext
from whyfit.tuning.successive_halving import SuccessiveHalving

ROW_COUNT = 1_500
RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.normal(size=(2, ROW_COUNT))
X, Y = np.arange(ROW_COUNT)[:, None], SIGNAL + NOISE


class TableRegressor(RegressorMixin, BaseEstimator):
    """Predicts `values[row]`, whatever it was trained on."""

    def __init__(self, values):
        self.values = values

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.values[X[:, 0]]


def make_candidate(name, values, cause="underfit", **fields):
    return Candidate(name, lambda _: TableRegressor(values), CandidateLevel.CAPACITY, cause, cause, **fields)


def run_search(candidates, model=None, X=X, y=Y, **options):
    """Return the case of `model`, by default a weak one, after a search among `candidates`."""
    model = TableRegressor(0.3 * SIGNAL) if model is None else model
    validator = build_cross_validator(model, X, y, Options(n_jobs=1, **options))
    search = SuccessiveHalving.from_context(SearchContext(validator, model)).run_rounds(candidates)
    return Case(RefitSource(validator, model), optional_tuner=search)


def test_steady_fix_shows_the_cause_if_the_leader_has_one_extreme_error():
    erratic = np.where(X[:, 0] == 7, 22, SIGNAL)
    for seed in range(4):
        candidates = [
            make_candidate("erratic", erratic),
            make_candidate("steady", 0.55 * SIGNAL, reuses_fits=True),
        ]
        assert underfit.CHECK.run(run_search(candidates, random_state=seed)).decision == Decision.DETECTED


@pytest.mark.parametrize(("is_unconditional", "expected_rows"), [(True, ROW_COUNT), (False, 1_200)])
def test_screening_rows_are_tested_only_if_they_did_not_select_the_fix(is_unconditional, expected_rows):
    case = run_search([make_candidate("better", SIGNAL, reuses_fits=is_unconditional)])
    assert len(underfit.CHECK.run(case).comparison.before) == expected_rows


@pytest.mark.parametrize(("gain_fraction", "expected_folds"), [(0.05, 15), (0.3, 5)])
def test_folds_are_repeated_only_for_a_close_decision(gain_fraction, expected_folds):
    orthonormal = np.linalg.qr(np.random.default_rng(1).normal(size=(4_000, 3)))[0] * 4_000**0.5
    y = orthonormal @ [1, (gain_fraction / (1 - gain_fraction)) ** 0.5, 1]
    model = make_pipeline(make_column_transformer(("passthrough", [0])), LinearRegression())
    candidate = Candidate("both columns", lambda _: LinearRegression(), CandidateLevel.CAPACITY, "underfit")
    case = run_search([candidate], model, orthonormal[:, :2], y)
    assert len(case.tuner.final_folds.folds) == expected_folds


def test_two_causes_with_equal_evidence_are_both_named():
    case = run_search([make_candidate("larger", SIGNAL), make_candidate("smaller", 0.9 * SIGNAL, "overfit")])
    runs = [CheckRun(check, case, check.run(case)) for check in (underfit.CHECK, overfit.CHECK)]
    main, alternative = sorted(runs, key=lambda run: run.result.decision)
    assert (main.result.decision, alternative.result.decision) == (Decision.DETECTED, Decision.UNDECIDED)
    assert (
        alternative.check.code in describe_run(main).message and "diagnose again" in describe_run(main).advice
    )
    assert main.check.code in describe_run(alternative).message


def test_cause_with_a_much_smaller_gain_is_no_alternative():
    case = run_search([make_candidate("larger", SIGNAL), make_candidate("smaller", 0.45 * SIGNAL, "overfit")])
    assert overfit.CHECK.run(case).decision == Decision.RULED_OUT


def test_fix_that_only_returns_to_chance_is_no_evidence_of_overfitting():
    candidate = make_candidate("smaller", -0.2 * SIGNAL, "overfit")
    assert overfit.CHECK.run(run_search([candidate], TableRegressor(-SIGNAL))).decision != Decision.DETECTED


def test_fix_that_is_no_better_than_chance_is_not_recommended():
    features, y = np.random.default_rng(1).normal(size=(300, 3)), NOISE[:300]
    result = whyfit.diagnose(KNeighborsRegressor(1), features, y, n_jobs=1)
    assert any(fix.gain.low > 0 for fix in result.fixes) and result.best is None


def test_failed_candidate_is_an_omission_that_can_hide_the_fault():
    failing = Candidate("failing", lambda _: SVC(), CandidateLevel.FAMILY, "underfit")
    scope = underfit.CHECK.run(run_search([failing, make_candidate("same", 0.3001 * SIGNAL)])).scope
    assert scope.omissions == (Omission("candidates", 1, 2),)


def test_small_subsample_can_hide_underfitting_but_not_overfitting():
    candidates = [
        make_candidate(cause, 0.3 * SIGNAL + 1e-4 * len(cause), cause) for cause in ("underfit", "overfit")
    ]
    case = run_search(candidates)
    case = Case(
        case.source, omissions=(Omission("rows", 1_200, 10**6, "", False),), optional_tuner=case.tuner
    )
    can_hide = [
        any(omission.can_hide_fault for omission in check.run(case).scope.omissions)
        for check in (underfit.CHECK, overfit.CHECK)
    ]
    assert can_hide == [True, False]
