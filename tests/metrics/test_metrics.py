"""Metrics against scikit-learn's own, and their influence values against numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import KFold

import whyfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.metrics.scorers import ScorerMetric

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(240, 3)).round(1), RNG.uniform(0.2, 2, 240)
LATENT = X[:, 0] + RNG.normal(size=240)
TARGETS = {
    "regression": np.exp(LATENT / 2),
    "binary": (LATENT > 0.6).astype(int),
    "multiclass": np.digitize(LATENT, [-0.5, 0.7]),
}
FOLDS = KFold(3, shuffle=True, random_state=0)


def make_loss_scorer(function, **params):
    return make_scorer(function, greater_is_better=False, **params)


EQUIVALENT_SCORERS = [
    ("regression", "rmse", get_scorer("neg_root_mean_squared_error")),
    ("regression", "r2", make_scorer(metrics.r2_score)),
    ("regression", "mae", make_loss_scorer(metrics.mean_absolute_error)),
    ("regression", "mape", get_scorer("neg_mean_absolute_percentage_error")),
    ("regression", "rmsle", get_scorer("neg_root_mean_squared_log_error")),
    ("regression", "poisson", get_scorer("neg_mean_poisson_deviance")),
    ("regression", "gamma", get_scorer("neg_mean_gamma_deviance")),
    ("regression", "pinball:0.8", make_loss_scorer(metrics.mean_pinball_loss, alpha=0.8)),
    ("binary", "brier", get_scorer("neg_brier_score")),
    ("binary", "auc", get_scorer("roc_auc")),
    ("binary", "ap", get_scorer("average_precision")),
    ("binary", "f2", make_scorer(metrics.fbeta_score, beta=2)),
    ("binary", "precision", get_scorer("precision")),
    ("binary", "recall", get_scorer("recall")),
    ("binary", "jaccard", get_scorer("jaccard")),
    ("multiclass", "log_loss", get_scorer("neg_log_loss")),
    ("multiclass", "accuracy", get_scorer("accuracy")),
    ("multiclass", "f1", get_scorer("f1_macro")),
    ("multiclass", "balanced_accuracy", get_scorer("balanced_accuracy")),
    ("multiclass", "roc_auc", get_scorer("roc_auc_ovr")),
]


def cross_validate(target, scoring, **options):
    model = PoissonRegressor(alpha=0.01) if target == "regression" else LogisticRegression()
    validator = build_cross_validator(
        model, X, TARGETS[target], Options(cv=FOLDS, scoring=scoring, shortcuts=False, **options)
    )
    return model, validator.metric, validator.evaluate(model).held_out


@pytest.mark.parametrize(("target", "name", "scorer"), EQUIVALENT_SCORERS)
def test_metric_name_and_scorer_both_match_scikit_learn(target, name, scorer):
    model, metric, held_out = cross_validate(target, name, sample_weight=WEIGHTS)
    y = TARGETS[target]
    expected_scores = [
        scorer(model.fit(X[train], y[train], WEIGHTS[train]), X[test], y[test], sample_weight=WEIGHTS[test])
        for train, test in FOLDS.split(X)
    ]
    assert metric.sign * metric.score(held_out) == pytest.approx(np.mean(expected_scores))
    assert cross_validate(target, scorer)[1].estimate_score(held_out) == metric.estimate_score(held_out)


@pytest.mark.parametrize(("target", "name"), [scorer_case[:2] for scorer_case in EQUIVALENT_SCORERS])
def test_influence_is_the_derivative_with_respect_to_row_weight(target, name):
    _, metric, held_out = cross_validate(target, name, sample_weight=WEIGHTS)
    step, rows = 1e-6, range(0, 240, 7)
    perturbed = (
        replace(held_out, weights=held_out.weights * (1 + step * (np.arange(240) == row))) for row in rows
    )
    numerical = [(metric.score_sample(sample) - metric.score_sample(held_out)) / step for sample in perturbed]
    np.testing.assert_allclose(metric.compute_influence(held_out)[rows], numerical, atol=1e-7)


def test_clipping_scorer_is_not_mistaken_for_a_builtin_metric():
    def compute_clipped_mse(y_true, y_pred):
        return np.mean((y_true - np.clip(y_pred, -9, 99)) ** 2)

    _, metric, _ = cross_validate("regression", make_loss_scorer(compute_clipped_mse))
    assert isinstance(metric, ScorerMetric) and not metric.higher_is_better


def test_summed_cost_and_its_jackknife_match_the_closed_form():
    def compute_total_cost(y_true, y_pred):
        return np.sum(5 * (y_true > y_pred) + (y_true < y_pred))

    _, metric, held_out = cross_validate("binary", make_loss_scorer(compute_total_cost))
    costs = 5 * (held_out.y_true > held_out.said.value) + (held_out.y_true < held_out.said.value)
    actual = metric.estimate_score(held_out)
    assert actual.value == pytest.approx(costs.sum() / 3)
    assert 0.8 < (actual.high - actual.low) / (2 * 1.96 * 80 * costs.std() / 240**0.5) < 2


def test_asymmetric_scorer_gets_a_quantile_objective():
    def compute_asymmetric_loss(y_true, y_pred):
        return np.mean(np.where(y_true > y_pred, 9, 1) * np.abs(y_true - y_pred))

    assert (
        cross_validate("regression", make_loss_scorer(compute_asymmetric_loss))[1].loss.objective.quantile
        == 0.9
    )


def test_pos_label_selects_the_positive_class():
    labels = np.where(TARGETS["binary"], "yes", "no")
    curve = whyfit.learning_curve(
        LogisticRegression(), X, labels, [160], cv=FOLDS, scoring="recall", pos_label="no"
    )
    assert curve.data.positive == "no" and curve.to_frame().validation[0] > 0.8
    with pytest.raises(whyfit.InputError, match="no class 'maybe'"):
        whyfit.compare({"m": LogisticRegression()}, X, labels, pos_label="maybe")
