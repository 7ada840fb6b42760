import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, StratifiedKFold

from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options


def score_baseline(y, **options):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    validator = build_cross_validator(LogisticRegression(), X, y, Options(n_jobs=1, **options))
    return validator.metric.score(validator.baseline_predictions)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("cv", [LeaveOneOut(), StratifiedKFold(8)])
def test_small_folds_do_not_lower_the_chance_level(class_count, cv):
    y = np.arange(12 * class_count) % class_count
    assert score_baseline(y, cv=cv, scoring="accuracy") == pytest.approx(1 / class_count)
    assert score_baseline(y, cv=cv, scoring="log_loss") == pytest.approx(np.log(class_count))


def test_chance_level_of_a_scorer_that_needs_the_fitted_model():
    def score_hits(model, X, y):
        return 10 * model.score(X, y) + len(model.classes_)

    assert score_baseline(np.arange(20) % 2, cv=LeaveOneOut(), scoring=score_hits) == pytest.approx(7)


def test_baseline_for_later_rows_does_not_know_their_classes():
    y_train, y_validation = np.arange(100) % 5 == 0, np.arange(50) % 5 > 0
    validation = (np.zeros((50, 2)), y_validation)
    assert score_baseline(y_train, validation=validation, scoring="accuracy") == pytest.approx(0.2)
