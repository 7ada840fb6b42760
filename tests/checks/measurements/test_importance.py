import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from whyfit.checks.case import Case
from whyfit.checks.measurements.importance import compute_permutation_importances
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource


def build_case(model, X, y, **options):
    return Case(RefitSource(build_cross_validator(model, X, y, Options(n_jobs=1, cv=2, **options)), model))


def test_finds_a_pair_that_is_not_associated_with_the_predictions_alone(rng):
    y, offset = rng.normal(size=600), rng.normal(0, 200, 600)
    X = pd.DataFrame(0.4 * y[:, None] + rng.normal(size=(600, 80))).add_prefix("proxy")
    importances = compute_permutation_importances(
        build_case(Ridge(), X.assign(low=offset, high=offset + y), y)
    )
    assert {importance.column for importance in importances[:2]} == {"low", "high"}


def test_measures_a_column_that_determines_a_rare_class(rng):
    y = np.arange(40_000) % 2_000 == 0
    X = pd.DataFrame({"noise": rng.normal(size=len(y)), "flag": 100.0 * y})
    first, _ = compute_permutation_importances(build_case(LogisticRegression(), X, y, scoring="roc_auc"))
    assert first.column == "flag" and first.loss.value == pytest.approx(0.5, abs=0.2)
