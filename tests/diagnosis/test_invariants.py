"""Invariance of the findings, and consistency of the text with the numbers."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import whyfit
from whyfit.stats.estimate import format_number

few_examples = settings(max_examples=3, phases=[Phase.generate])
SEEDS, FAULTS = st.integers(0, 10**6), st.sampled_from(["none", "curve", "leak", "copies", "shift"])


def make_data(seed, fault):
    """Return X and y with `fault`. A shift affects the rows from index 180."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(260, 4)), columns=list("abcd"))
    y = (X.a + X.b + (fault == "curve") * X.c**2 + rng.normal(size=260)).to_numpy()
    if fault == "leak":
        X["d"] = y + 0.02 * X.d
    if fault == "copies":
        X.iloc[130:], y = X.iloc[:130].to_numpy(), np.tile(y[:130], 2)
    if fault == "shift":
        X.loc[180:, "a"] *= 10
    return X, y


def diagnose(model, X, y, fault=None, **options):
    if fault == "shift":
        X, y, options["validation"] = X[:180], y[:180], (X[180:], y[180:])
    return whyfit.diagnose(model, X, y, n_jobs=1, **options)


def get_statuses(result, rename_column=str):
    """Return the status and the columns of each finding by code, after applying `rename_column`."""
    return {
        finding.code: (finding.status, {rename_column(name) for name in finding.columns})
        for finding in result.findings
    }


def get_estimates(result):
    return [result.validation.value, result.validation.low, *(fix.gain.low for fix in result.fixes)]


@few_examples
@given(SEEDS, FAULTS.filter(lambda fault: fault != "shift"))
def test_zero_weight_equals_dropping_the_row(seed, fault):
    X, y = make_data(seed, fault)
    weights = np.random.default_rng(seed).integers(4, size=260)
    has_weight = weights > 0
    zeroed = diagnose(Ridge(), X, np.where(has_weight, y, 1e6), sample_weight=weights)
    dropped = diagnose(Ridge(), X[has_weight], y[has_weight], sample_weight=weights[has_weight])
    assert get_statuses(zeroed) == get_statuses(dropped) and get_estimates(zeroed) == get_estimates(dropped)


@few_examples
@given(SEEDS, FAULTS, st.sampled_from(["f1", "average_precision", "brier"]), st.sampled_from([1, 5]))
def test_findings_are_invariant_to_class_names(seed, fault, scoring, n_neighbors):
    X, y = make_data(seed, fault)
    first, second = (
        diagnose(
            KNeighborsClassifier(n_neighbors),
            X,
            np.where(y > 0.7, *names),
            fault,
            scoring=scoring,
            pos_label=names[0],
        )
        for names in (("yes", "no"), ("fraud", "ok"))
    )
    assert get_statuses(first) == get_statuses(second) and first.validation.value == pytest.approx(
        second.validation.value
    )


@few_examples
@given(SEEDS, FAULTS, st.permutations("abcd"))
def test_findings_are_invariant_to_column_names_and_order(seed, fault, order):
    X, y = make_data(seed, fault)
    names = dict(zip("abcd", ["id", "date", "target", "weight"], strict=True))
    original_result = diagnose(KNeighborsRegressor(), X, y, fault)
    renamed_result = diagnose(KNeighborsRegressor(), X[list(order)].rename(columns=names), y, fault)
    assert get_statuses(original_result, names.get) == get_statuses(renamed_result)


@few_examples
@given(SEEDS, FAULTS)
def test_equivalent_scorers_give_the_same_diagnosis(seed, fault):
    def score_negative_mae(model, X, y):
        return -np.abs(model.predict(X) - y).mean()

    scorings = ("mae", make_scorer(mean_absolute_error), score_negative_mae)
    first, *others = (
        diagnose(Ridge(), *make_data(seed, fault), fault, scoring=scoring) for scoring in scorings
    )
    assert all(
        other.headline == first.headline and get_estimates(other) == get_estimates(first) for other in others
    )


@settings(max_examples=8, phases=[Phase.generate])
@given(
    SEEDS,
    FAULTS,
    st.sampled_from(["rmse", "r2", "pinball:0.9", "roc_auc", "recall", "log_loss"]),
    st.booleans(),
)
def test_text_statuses_and_ranking_agree_with_the_numbers(seed, fault, scoring, use_knn):
    X, y = make_data(seed, fault)
    if scoring in ("rmse", "r2", "pinball:0.9"):
        result = diagnose(KNeighborsRegressor(2) if use_knn else Ridge(), X, y, fault, scoring=scoring)
    else:
        result = diagnose(
            KNeighborsClassifier(2) if use_knn else LogisticRegression(), X, y > 0, fault, scoring=scoring
        )
    sign, score = 1 if result.higher_is_better else -1, result.validation.value
    if match := re.search(r"it is (better|worse): ", result.headline):
        assert (sign * (result.repaired.value - score) > 0) == (match[1] == "better")
    if re.search("flattered|too good", result.headline) and len(result.repairs) == 1:
        assert sign * (result.repaired.value - score) < 0
    if match := re.search(r"is (better|worse) than a constant's (\S+\d)", result.headline):
        assert (sign * (score - result.baseline) > 0) == (match[1] == "better") and match[2] == format_number(
            result.baseline
        )
    fix_by_name = {fix.name: fix for fix in result.fixes}
    for finding in result.found:
        assert finding.effect is None or finding.effect.low > 0
        if finding.fix:
            assert (fix_by_name[finding.fix].gain, fix_by_name[finding.fix].status) == (
                finding.effect,
                "confirmed",
            )
    for fix in result.fixes:
        assert (fix.status in ("confirmed", "promising"), fix.status == "worse") == (
            fix.gain.low > 0,
            fix.gain.high < 0,
        )
    # A repair ranks after the fixes that include it, whatever its gain.
    fixes = [fix for fix in result.fixes if not fix.name.startswith("blank bad values")]
    if len(fixes) > 1 and fixes[1].members and 1 - fixes[0].share < 1.015 * (1 - fixes[1].share):
        del fixes[1]  # a single model within 1.5% of the ensemble is ranked before it
    for better, worse in itertools.pairwise(fixes):
        assert better.status != worse.status or better.gain.value >= worse.gain.value


def test_fail_on_applies_to_a_saved_diagnosis(command, tmp_path):
    X, y = make_data(0, "curve")
    diagnose(Ridge(), X, y).save(complete := tmp_path / "complete.json")
    diagnose(Ridge(), X, y, budget=1e-6).save(partial := tmp_path / "partial.json")
    diagnose(Ridge(), *make_data(0, "none")).save(healthy := tmp_path / "healthy.json")
    expected = {
        (complete, "underfit"): 1,
        (complete, "any"): 1,
        (complete, "duplicates"): 0,
        (complete, "label-shift"): 3,
        (healthy, "any"): 0,
        (partial, "any"): 3,
    }
    assert {key: command("show", key[0], "--fail-on", key[1])[0] for key in expected} == expected
