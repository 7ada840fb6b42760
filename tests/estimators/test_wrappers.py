"""Routing of fit parameters, pairwise inputs, text inputs, and unsupported models."""

import numpy as np
import pandas as pd
import pytest
from model_zoo import ROW_COUNT, WEIGHTS, X_ARRAY, X_FRAME, Y_BINARY, Y_CONTINUOUS
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from torch import nn

import whyfit

FOLDS = KFold(3)


def get_validation_scores(curve):
    return [point.validation.value for point in curve.tracks[0].points]


@pytest.mark.parametrize("step", ["ridge", "standardscaler"])
def test_fast_paths_and_cached_steps_respect_fit_params(step):
    params = {f"{step}__sample_weight": WEIGHTS**3}
    curve = whyfit.validation_curve(
        make_pipeline(StandardScaler(), Ridge()),
        X_ARRAY,
        Y_CONTINUOUS,
        "alpha",
        [1, 300],
        cv=FOLDS,
        scoring="mse",
        fit_params=params,
    )
    expected = [
        -cross_val_score(
            make_pipeline(StandardScaler(), Ridge(alpha)),
            X_ARRAY,
            Y_CONTINUOUS,
            cv=FOLDS,
            scoring="neg_mean_squared_error",
            params=params,
        ).mean()
        for alpha in (1, 300)
    ]
    assert get_validation_scores(curve) == pytest.approx(expected)


def test_metadata_routing_gives_equal_scores_without_failures():
    options = {"sample_weight": WEIGHTS, "groups": np.arange(ROW_COUNT) % 20, "cv": 2, "n_jobs": 1}
    unrouted = whyfit.diagnose(
        make_pipeline(StandardScaler(), LogisticRegression()), X_FRAME, Y_BINARY, **options
    )
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, LogisticRegression().set_fit_request(sample_weight=True))
        routed = whyfit.diagnose(model, X_FRAME, Y_BINARY, **options)
        search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
        assert not whyfit.compare({"search": search}, X_FRAME, Y_CONTINUOUS, **options).run.failures
    assert routed.validation.value == pytest.approx(unrouted.validation.value) and not routed.run.failures


def test_precomputed_kernel_supports_validation_set_and_missing_target():
    kernel, y = (
        rbf_kernel(X_ARRAY, X_ARRAY[:200], gamma=0.3),
        np.where(np.arange(ROW_COUNT) == 7, np.nan, Y_CONTINUOUS),
    )
    precomputed, direct = (
        whyfit.diagnose(model, X[:200], y[:200], validation=(X[200:], y[200:]), n_jobs=1)
        for model, X in ((SVR(kernel="precomputed"), kernel), (SVR(gamma=0.3), X_ARRAY))
    )
    assert precomputed.validation.value == pytest.approx(direct.validation.value, rel=1e-3)
    assert not precomputed.run.failures


def test_small_vocabulary_is_reported_as_underfit(shared):
    table = pd.read_csv(shared / "tables" / "sms_spam.csv.gz")
    (label, text) = sorted(table, key=lambda name: table[name].nunique())
    model = make_pipeline(TfidfVectorizer(max_features=100), LogisticRegression())
    result = whyfit.diagnose(model, table[text], table[label], scoring="f1", n_jobs=1)
    assert result.findings[0].code == "underfit" and "max_features" in result.findings[0].fix
    assert result.findings[0].effect.value > 0.04


@pytest.mark.parametrize(
    ("model", "X", "options", "message"),
    [
        (nn.Linear(4, 1), X_ARRAY, {}, "from_function"),
        (
            CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(X_ARRAY, Y_BINARY))),
            X_ARRAY,
            {},
            "frozen LogisticRegression inside",
        ),
        (LogisticRegression(), X_FRAME.assign(tags=[["a"]] * ROW_COUNT), {}, "'tags' has lists"),
        (
            whyfit.preset("tree", "classification"),
            X_FRAME.assign(tags=[{}] * ROW_COUNT),
            {},
            "'tags' has lists",
        ),
        (LogisticRegression(), X_ARRAY, {"fit_params": {"verbos": 0}}, "'verbos'"),
        (SVR(kernel="precomputed"), X_ARRAY, {}, "a column for each of the 300"),
    ],
)
def test_unsupported_input_raises_single_line_error(model, X, options, message):
    with pytest.raises(whyfit.InputError, match=message) as error:
        whyfit.diagnose(model, X, Y_BINARY, **options)
    assert "\n" not in str(error.value)


def test_function_model_accepts_list_valued_column():
    def train(X, y):
        coefficients = np.polyfit(X.tags.map(len), y, 1)
        return lambda X: np.polyval(coefficients, X.tags.map(len))

    X = X_FRAME.assign(tags=[["a"] * (1 + flag) for flag in Y_BINARY])
    result = whyfit.diagnose(whyfit.from_function(train, "regression"), X, Y_CONTINUOUS, cv=2, n_jobs=1)
    assert not result.run.failures and not [f for f in result.findings if "raised" in f.message]
