"""Properties that hold for every supported model."""

import warnings
from copy import deepcopy

import joblib
import numpy as np
import pytest
import torch
from model_zoo import MODEL_CASES
from sklearn.base import is_classifier
from sklearn.model_selection import ShuffleSplit

import whyfit
from whyfit.data.containers import make_indexable, take_rows
from whyfit.estimators.fitting import prepare_for_refit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.reporting.code_generation.estimators import SourceWriter
from whyfit.tuning.candidate import SearchContext
from whyfit.tuning.proposals import propose_candidates

ONE_SPLIT = ShuffleSplit(1, test_size=0.4, random_state=0)
parametrize_models = pytest.mark.parametrize("name", MODEL_CASES)


def compute_reference_loss(entry, train, test):
    """Return the mean squared error or Brier score of a direct fit, without whyfit's refit code."""
    X, y = make_indexable(entry.X), np.ravel(entry.y)
    tables = take_rows(X, train), take_rows(X, test)
    if X.shape[1:] == (len(y),):
        tables = [table[:, train] for table in tables]
    with warnings.catch_warnings(action="ignore"):
        model = entry.fit(deepcopy(entry.model), tables[0], take_rows(entry.y, train), train)
    if is_classifier(model):
        classes = model.classes_ if y[0] in list(model.classes_) else np.unique(y)
        errors = model.predict_proba(tables[1]) - (y[test, None] == classes)
        losses = (errors**2).sum(axis=1) / (2 if errors.shape[1] == 2 else 1)
    else:
        losses = (np.ravel(model.predict(tables[1])) - y[test]) ** 2
    weights = entry.options.get("sample_weight")
    return np.average(losses, weights=None if weights is None else weights[test])


def stack_predictions(cv_result):
    """Return the out-of-fold predictions of `cv_result`, with any probabilities."""
    output = cv_result.held_out.said
    return output.value if output.proba is None else np.column_stack([output.value, output.proba])


@parametrize_models
def test_score_matches_direct_fit_and_every_candidate_is_reproducible(name):
    entry = MODEL_CASES[name]
    model, notes = prepare_for_refit(entry.model)
    assert not any("fitted already" in note for note in notes)
    scoring = "brier" if is_classifier(model) else "mse"
    validator = build_cross_validator(
        model, entry.X, entry.y, Options(cv=ONE_SPLIT, scoring=scoring, n_jobs=1, **entry.options)
    )
    baseline = validator.evaluate(model)
    assert not baseline.errors
    assert not any("scoring alone" in text or "overflow" in text for text in baseline.warnings)
    torch.manual_seed(0)  # otherwise the direct fit would start from different weights on every run
    expected = compute_reference_loss(entry, validator.splits[0].train, validator.splits[0].test)
    assert validator.metric.score(baseline.held_out) == pytest.approx(expected, rel=entry.tolerance)

    candidates = propose_candidates(SearchContext(validator, model), {})
    assert len({candidate.name for candidate in candidates}) == len(candidates) > 0
    for candidate in candidates:
        candidate_model = candidate.build_model(model)
        cv_result = validator.evaluate(candidate_model)
        assert not cv_result.errors, candidate.name
        assert not np.array_equal(stack_predictions(cv_result), stack_predictions(baseline)), candidate.name
        namespace = {"model": entry.model}
        writer = SourceWriter(namespace.copy())
        definition = f"fixed = {writer.write_value(candidate_model)}"
        exec("\n".join([*writer.format_imports(), definition]), namespace)
        rebuilt = validator.evaluate(prepare_for_refit(namespace["fixed"])[0])
        assert np.array_equal(stack_predictions(rebuilt), stack_predictions(cv_result)), candidate.name


@parametrize_models
def test_diagnosis_succeeds_silently_and_leaves_inputs_unchanged(name, capfd):
    entry = MODEL_CASES[name]
    original_state = repr(entry.model), joblib.hash(entry.X)
    result = whyfit.diagnose(entry.model, entry.X, entry.y, cv=ONE_SPLIT, n_jobs=1, **entry.options)
    assert not result.failed_fixes
    # SMOTE itself rejects the smallest sizes of the learning curve.
    assert not [reason for reason in result.run.failures if not (name == "smote" and "n_neighbors" in reason)]
    assert not [finding.message for finding in result.findings if "raised" in finding.message]
    assert original_state == (repr(entry.model), joblib.hash(entry.X))
    assert capfd.readouterr() == ("", "")
