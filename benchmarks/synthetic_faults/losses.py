"""Losses from plain scikit-learn refits, which verify a fault independently of whyfit."""

import warnings

import numpy as np
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_score

from synthetic_faults.options import convert_score_to_loss, get_scoring

TEST_ROW_COUNT = 4_000


def compute_cv_loss(model, X, y, cv=None, groups=None):
    """Return the cross-validated loss of `model` in the selected metric, or MSE or the Brier score."""
    default_scoring = "neg_brier_score" if is_classifier(model) else "neg_mean_squared_error"
    scoring, cv = get_scoring(model) or default_scoring, cv or KFold(3, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        scores = cross_val_score(model, X, y, groups=groups, cv=cv, scoring=scoring)
    return convert_score_to_loss(scoring, scores.mean())


def compute_test_loss(model, train_set, test_set, reference_model=None):
    """Return the loss on `test_set` of `model` fitted on `train_set`. Each set is a pair (X, y).

    The metric is the one selected for `reference_model`, which defaults to `model`. Without a selected metric
    it is MSE, the Brier score, or the error rate for a classifier without probabilities.
    """
    reference_model = model if reference_model is None else reference_model
    X, y = test_set
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(model).fit(*train_set)
        if scoring := get_scoring(reference_model):
            return convert_score_to_loss(scoring, get_scorer(scoring)(fitted, X, y))
        if not is_classifier(model):
            return float(np.mean((fitted.predict(X) - y) ** 2))
        if not hasattr(reference_model, "predict_proba"):
            return float(np.mean(fitted.predict(X) != y))
        errors = fitted.predict_proba(X) - (np.asarray(y)[:, None] == fitted.classes_)
    return float(np.mean((errors**2).sum(axis=1))) / (2 if errors.shape[1] == 2 else 1)
