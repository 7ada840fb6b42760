"""Typical models of each supported library, each with data and a reference way to fit it without whyfit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import pairwise_distances, rbf_kernel
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from skorch import NeuralNetBinaryClassifier, NeuralNetClassifier, NeuralNetRegressor
from torch import nn
from xgboost import XGBClassifier, XGBRegressor

from whyfit import from_function

ROW_COUNT = 300
RNG = np.random.default_rng(0)
X_ARRAY = RNG.normal(size=(ROW_COUNT, 4))
X_FRAME = pd.DataFrame(X_ARRAY, columns=list("abcd"))
SHOPS = RNG.choice(["north", "south", "east"], ROW_COUNT)
X_WITH_TEXT, X_WITH_CATEGORY = X_FRAME.assign(shop=SHOPS), X_FRAME.assign(shop=pd.Categorical(SHOPS))
Y_CONTINUOUS = 2 * X_ARRAY[:, 0] + np.sin(2 * X_ARRAY[:, 1]) + (SHOPS == "east") + RNG.normal(size=ROW_COUNT)
Y_BINARY, Y_IMBALANCED = (Y_CONTINUOUS > 0).astype(int), (Y_CONTINUOUS > 2.8).astype(int)
Y_MULTICLASS = np.digitize(Y_CONTINUOUS, [-1, 1.5])
Y_TEXT = np.array(["low", "mid", "high"])[Y_MULTICLASS]
WEIGHTS = np.where(Y_BINARY == 1, 5.0, 1.0) * RNG.uniform(0.5, 1.5, ROW_COUNT)
X_FLOAT32 = X_ARRAY.astype(np.float32)
VOCABULARY = ["".join(RNG.choice(list("abcdefgh"), 5)) for _ in range(80)]
DOCUMENTS = [" ".join(RNG.choice(VOCABULARY[20 * label : 60 + 20 * label], 6)) for label in Y_BINARY]


@dataclass(frozen=True)
class ModelCase:
    model: object
    X: object
    y: object
    options: dict = field(default_factory=dict)
    fit: Callable = lambda model, X, y, rows: model.fit(X, y)  # `rows` are the indices of X
    # Relative; it is larger where `fit` cannot reproduce the early stopping holdout or the initial weights.
    tolerance: float = 1e-6


def make_weighted_fields(name="sample_weight"):
    """Return the `options` and `fit` fields of a case that passes `WEIGHTS` as the fit parameter `name`."""
    return {
        "options": {"sample_weight": WEIGHTS},
        "fit": lambda model, X, y, rows: model.fit(X, y, **{name: WEIGHTS[rows]}),
    }


def fit_with_eval_set(model, X, y, rows, **fit_params):
    """Return `model` fitted with the last 15% of the rows as its `eval_set`."""
    train_size = len(y) * 85 // 100
    indexer = X.iloc if hasattr(X, "iloc") else X
    return model.fit(
        indexer[:train_size], y[:train_size], eval_set=[(indexer[train_size:], y[train_size:])], **fit_params
    )


def fit_with_encoded_labels(model, X, y, rows):
    return model.fit(X, np.unique(y, return_inverse=True)[1])


class DenseNetwork(nn.Module):
    def __init__(self, outputs=3, hidden=8, dropout=0.1):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(4, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
        )

    def forward(self, X):
        return self.layers(X.flatten(1))


def train_torch_model(X, y, lr=0.1, epochs=20, decay=0.0):
    net = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=lr, weight_decay=decay)
    for _ in range(epochs):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(torch.from_numpy(X)), torch.from_numpy(y)).backward()
        optimizer.step()
    return lambda X: net(torch.from_numpy(X))


def train_native_lightgbm(X, y, rounds=10, rate=0.2, leaves=4):
    params = {"objective": "binary", "eta": rate, "num_leaves": leaves, "verbose": -1, "num_threads": 1}
    return lightgbm.train(params, lightgbm.Dataset(X, y), rounds).predict


def train_formula_ols(X, y):
    return smf.ols("amount ~ a + b + C(shop)", pd.concat([X, y], axis=1)).fit().predict


def train_logit(X, y):
    fitted = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    return lambda X: fitted.predict(sm.add_constant(X))


def add_one_hot_encoder(model):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough"), model)


def make_classifiers():
    return [("linear", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0))]


def make_regressors():
    return [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=2, random_state=0))]


def fit_with_routed_weights(model, X, y, rows):
    with config_context(enable_metadata_routing=True):
        model.estimator.set_fit_request(sample_weight=True)
        return model.fit(X, y, sample_weight=WEIGHTS[rows])


LIGHTGBM_PARAMS = {"n_estimators": 10, "verbose": -1, "n_jobs": 1}
XGBOOST_PARAMS = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1}
CATBOOST_PARAMS = {
    "depth": 3,
    "verbose": 0,
    "allow_writing_files": False,
    "thread_count": 1,
    "border_count": 16,
}
SKORCH_PARAMS = {"max_epochs": 2, "lr": 0.03, "batch_size": 64, "optimizer": torch.optim.Adam, "verbose": 0}
STOCHASTIC_TOLERANCE = 0.25

MODEL_CASES = {
    "lightgbm, native categories": ModelCase(LGBMRegressor(**LIGHTGBM_PARAMS), X_WITH_CATEGORY, Y_CONTINUOUS),
    "lightgbm, aliases": ModelCase(
        LGBMRegressor(lambda_l2=30, min_data_in_leaf=5, num_iterations=10, num_threads=2, verbosity=-1),
        X_FRAME,
        Y_CONTINUOUS,
    ),
    "lightgbm, text labels and weights": ModelCase(
        LGBMClassifier(**LIGHTGBM_PARAMS), X_FRAME, Y_TEXT, **make_weighted_fields()
    ),
    "lightgbm, early stopping": ModelCase(
        LGBMClassifier(n_estimators=200, learning_rate=0.3, early_stopping_rounds=3, verbose=-1, n_jobs=1),
        X_WITH_CATEGORY,
        Y_BINARY,
        fit=fit_with_eval_set,
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "lightgbm, a callback in a pipeline": ModelCase(
        make_pipeline(
            StandardScaler(), LGBMRegressor(n_estimators=200, learning_rate=0.3, verbose=-1, n_jobs=1)
        ),
        X_ARRAY,
        Y_CONTINUOUS,
        {"fit_params": {"lgbmregressor__callbacks": [lightgbm.early_stopping(3, verbose=False)]}},
        lambda model, X, y, rows: fit_with_eval_set(
            model[-1], X, y, rows, callbacks=[lightgbm.early_stopping(3)]
        ),
        STOCHASTIC_TOLERANCE,
    ),
    "lightgbm, fit_params": ModelCase(
        LGBMRegressor(**LIGHTGBM_PARAMS),
        X_FRAME.assign(shop=pd.factorize(SHOPS)[0]),
        Y_CONTINUOUS,
        {"fit_params": {"categorical_feature": ["shop"], "sample_weight": WEIGHTS}},
        lambda model, X, y, rows: model.fit(X, y, categorical_feature=["shop"], sample_weight=WEIGHTS[rows]),
    ),
    "xgboost, native categories": ModelCase(
        XGBRegressor(**XGBOOST_PARAMS, enable_categorical=True), X_WITH_CATEGORY, Y_CONTINUOUS
    ),
    "xgboost, text labels": ModelCase(
        add_one_hot_encoder(XGBClassifier(**XGBOOST_PARAMS)), X_WITH_TEXT, Y_TEXT, fit=fit_with_encoded_labels
    ),
    "xgboost, aliases": ModelCase(
        XGBRegressor(**XGBOOST_PARAMS, min_split_loss=20, eta=0.2, nthread=2), X_FRAME, Y_CONTINUOUS
    ),
    "xgboost, early stopping": ModelCase(
        XGBClassifier(n_estimators=200, max_depth=2, early_stopping_rounds=3, n_jobs=1),
        X_FRAME,
        Y_IMBALANCED,
        fit=partial(fit_with_eval_set, verbose=False),
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "xgboost, linear": ModelCase(
        XGBRegressor(booster="gblinear", n_estimators=3, n_jobs=1), X_FRAME, Y_CONTINUOUS
    ),
    "catboost, categories": ModelCase(
        CatBoostClassifier(iterations=8, cat_features=["shop"], class_weights=[1, 2], **CATBOOST_PARAMS),
        X_WITH_TEXT,
        Y_BINARY,
    ),
    "catboost, aliases and text labels": ModelCase(
        CatBoostClassifier(num_trees=8, eta=0.3, **CATBOOST_PARAMS), X_FRAME, Y_TEXT
    ),
    "catboost, weights by class": ModelCase(
        CatBoostClassifier(iterations=8, class_weights={1: 2, 0: 1}, **CATBOOST_PARAMS), X_FRAME, Y_BINARY
    ),
    "catboost, best model": ModelCase(
        CatBoostRegressor(
            iterations=20, learning_rate=0.5, use_best_model=True, cat_features=["shop"], **CATBOOST_PARAMS
        ),
        X_WITH_TEXT,
        Y_CONTINUOUS,
        fit=fit_with_eval_set,
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "stacking, regression": ModelCase(StackingRegressor(make_regressors(), cv=2), X_FRAME, Y_CONTINUOUS),
    "stacking, classes": ModelCase(
        StackingClassifier(make_classifiers(), cv=2), X_FRAME, Y_BINARY, **make_weighted_fields()
    ),
    "voting, weights": ModelCase(
        VotingClassifier(make_classifiers(), voting="soft"), X_FRAME, Y_TEXT, **make_weighted_fields()
    ),
    "voting of pipelines": ModelCase(
        VotingRegressor([(name, add_one_hot_encoder(model)) for name, model in make_regressors()]),
        X_WITH_TEXT,
        Y_CONTINUOUS,
    ),
    "one-vs-rest, weights": ModelCase(
        OneVsRestClassifier(LogisticRegression()),
        X_FRAME,
        Y_MULTICLASS,
        {"sample_weight": WEIGHTS},
        fit_with_routed_weights,
    ),
    "a threshold, weights": ModelCase(
        FixedThresholdClassifier(LogisticRegression(), threshold=0.3),
        X_FRAME,
        Y_BINARY,
        {"sample_weight": WEIGHTS},
        fit_with_routed_weights,
    ),
    "a tuned threshold": ModelCase(
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=5), X_FRAME, Y_IMBALANCED
    ),
    "calibrated, weights": ModelCase(
        CalibratedClassifierCV(LogisticRegression(), cv=2), X_FRAME, Y_BINARY, **make_weighted_fields()
    ),
    "a search": ModelCase(
        GridSearchCV(XGBRegressor(**XGBOOST_PARAMS), {"max_depth": [1, 2]}, cv=2), X_FRAME, Y_CONTINUOUS
    ),
    "a transformed target, weights": ModelCase(
        TransformedTargetRegressor(Ridge(), transformer=StandardScaler()),
        X_FRAME,
        Y_CONTINUOUS,
        **make_weighted_fields(),
    ),
    "weights for a step": ModelCase(
        make_pipeline(StandardScaler(), Ridge(300)),
        X_FRAME,
        Y_CONTINUOUS,
        {"fit_params": {"standardscaler__sample_weight": WEIGHTS}},
        make_weighted_fields("standardscaler__sample_weight")["fit"],
    ),
    "a frozen step": ModelCase(
        make_pipeline(FrozenEstimator(PCA(3).fit(X_ARRAY)), Ridge()), X_ARRAY, Y_CONTINUOUS
    ),
    "a precomputed kernel": ModelCase(SVR(kernel="precomputed"), rbf_kernel(X_ARRAY), Y_CONTINUOUS),
    "precomputed distances": ModelCase(
        KNeighborsClassifier(metric="precomputed"), pairwise_distances(X_ARRAY), Y_BINARY
    ),
    "smote": ModelCase(
        make_sampling_pipeline(SMOTE(random_state=0), LogisticRegression()), X_FRAME, Y_IMBALANCED
    ),
    "a balanced forest": ModelCase(BalancedRandomForestClassifier(4, random_state=0), X_FRAME, Y_IMBALANCED),
    "tf-idf": ModelCase(
        make_pipeline(TfidfVectorizer(max_features=10), LogisticRegression()), DOCUMENTS, Y_BINARY
    ),
    "naive Bayes": ModelCase(
        make_pipeline(CountVectorizer(), MultinomialNB()), pd.Series(DOCUMENTS), Y_BINARY
    ),
    "skorch, images": ModelCase(
        NeuralNetClassifier(DenseNetwork, criterion=nn.CrossEntropyLoss, **SKORCH_PARAMS),
        X_FLOAT32.reshape(-1, 1, 2, 2),
        Y_MULTICLASS,
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "skorch, regression": ModelCase(
        make_pipeline(StandardScaler(), NeuralNetRegressor(DenseNetwork, module__outputs=1, **SKORCH_PARAMS)),
        X_FLOAT32,
        Y_CONTINUOUS.astype(np.float32)[:, None],
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "skorch, a module instance": ModelCase(
        NeuralNetBinaryClassifier(nn.Linear(4, 1), **SKORCH_PARAMS),
        X_FLOAT32,
        Y_BINARY.astype(np.float32),
        tolerance=1e-4,
    ),
    "a PyTorch loop": ModelCase(
        from_function(
            train_torch_model, "regression", {"lr": "step", "epochs": "epochs", "decay": "penalty"}, lr=0.05
        ),
        X_FLOAT32,
        Y_CONTINUOUS.astype(np.float32)[:, None],
        tolerance=STOCHASTIC_TOLERANCE,
    ),
    "lightgbm.train": ModelCase(
        from_function(
            train_native_lightgbm,
            "classification",
            {"rounds": "epochs", "rate": "step", "leaves": "capacity"},
        ),
        X_WITH_CATEGORY,
        Y_BINARY,
    ),
    "a statsmodels formula": ModelCase(
        from_function(train_formula_ols, "regression"), X_WITH_TEXT, pd.Series(Y_CONTINUOUS, name="amount")
    ),
    "a statsmodels logit": ModelCase(from_function(train_logit, "classification"), X_FRAME, Y_BINARY),
}
