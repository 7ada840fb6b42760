import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

import whyfit

FOLDS = KFold(5, shuffle=True, random_state=0)
SIZES = 100 * 2 ** np.arange(6)


def test_comparison_matches_cross_val_score_and_has_a_baseline_and_nested_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    y = X[:, 0] + rng.normal(size=150)
    search = GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 3]}, cv=3)
    result = whyfit.compare(
        {"ridge": Ridge(), "search": search, "broken": Ridge(-1)}, X, y, cv=FOLDS, scoring="r2"
    )
    frame = result.to_frame().set_index("name")
    assert list(frame.index) == ["ridge", "search", "constant"] and "broken" in result.failed
    for name, model in (("ridge", Ridge()), ("search", search)):
        assert frame.score[name] == pytest.approx(cross_val_score(model, X, y, cv=FOLDS).mean())
    assert frame.flattered["search"] == pytest.approx(search.fit(X, y).best_score_)
    assert frame.difference_high["constant"] < 0 < frame.size_bytes["ridge"] < frame.size_bytes["search"]


def test_comparison_reports_the_calibration_error_of_each_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 1))
    X, y = x + 0.1 * rng.normal(size=(2_000, 8)), x[:, 0] + rng.logistic(size=2_000) > 0
    errors = (
        whyfit.compare({"bayes": GaussianNB(), "logistic": LogisticRegression()}, X, y)
        .to_frame()
        .set_index("name")
        .calibration_error
    )
    assert errors["logistic"] < 0.04 and errors["bayes"] > 0.12


@pytest.mark.parametrize(
    ("scoring", "to_score"),
    [
        ("error_rate", lambda error: error),
        ("accuracy", lambda error: 1 - error),
        ("rmse", np.sqrt),
        ("mse", lambda error: 1e6 * error),
    ],
)
def test_a_power_law_is_forecast_inside_its_interval(scoring, to_score):
    def compute_score(row_count):
        return to_score(0.1 + 2 / np.sqrt(row_count))

    result = whyfit.forecast(SIZES[::-1], compute_score(SIZES[::-1]), scoring=scoring)
    frame = result.to_frame()
    assert list(frame["size"]) == [6_400, 12_800, 25_600]
    assert ((frame.low < compute_score(frame["size"])) & (compute_score(frame["size"]) < frame.high)).all()
    needed = result.rows_needed(compute_score(8_000))
    assert needed.low < 8_000 < (needed.high or np.inf) and needed.within_reach
    assert "not within reach" in str(result.rows_needed(to_score(0.01)))
    assert result.rows_needed(compute_score(799)).value == 800


@pytest.mark.parametrize(
    ("arguments", "message_pattern"),
    [
        ((SIZES, 1 / SIZES, [10**6]), "8 times"),
        (([10, 20], [0.3, 0.2]), "at least 3"),
        (([10, 20, 40], [30, 20, 15]), "percentages"),
        (([10, 20, 40], [0.3, np.nan, 0.1]), "finite"),
    ],
)
def test_forecast_rejects_invalid_arguments(arguments, message_pattern):
    with pytest.raises(whyfit.InputError, match=message_pattern):
        whyfit.forecast(*arguments)
