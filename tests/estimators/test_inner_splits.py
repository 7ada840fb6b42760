"""Inner holdouts and folds respect groups, time and the gap, precede samplers, and keep every class."""

import numpy as np
import pytest
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import ClusterCentroids, RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter
from skorch import NeuralNetClassifier
from skorch.callbacks import EarlyStopping
from skorch.dataset import Dataset
from skorch.helper import predefined_split
from torch import nn
from xgboost import XGBClassifier, callback

import whyfit
from whyfit.data.cv_design import CVDesign
from whyfit.estimators.holdout import split_holdout
from whyfit.estimators.lightgbm import LightGBMAdapter
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options

RNG = np.random.default_rng(1)
IDS = np.arange(400)
Y = (RNG.random(400) < 0.3).astype(int)
X = np.column_stack([IDS, Y + RNG.normal(size=400)])
KEYS = RNG.integers(50, size=400)  # each row's group or period
GAP = 3
DESIGNS = {"groups": {"groups": KEYS}, "time": {"time": KEYS, "gap": GAP}}
VALIDATION_DATA = {"X_val": X, "y_val": Y}


def get_ids(features):
    return np.asarray(features)[:, 0].astype(int)


class Recorder(ClassifierMixin, BaseEstimator):
    """Records the row ids that each fit trains on, stops early on, and then predicts."""

    fits = None

    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None):
        self.classes_ = np.unique(y)
        self.record_ = {"train": get_ids(X), "X": X, "y": y, "weights": sample_weight, "predicted": []}
        self.record_["holdout"] = None if X_val is None else get_ids(X_val)
        self.fits.append(self.record_)
        return self

    def predict_proba(self, X):
        self.record_["predicted"].append(get_ids(X))
        proba = 1 / (1 + np.exp(-X[:, 1]))
        return np.column_stack([1 - proba, proba])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr(Recorder, "fits", [])
    return Recorder.fits


def fit_last_fold(model, features=X, y=Y, **options):
    validator = build_cross_validator(model, features, y, Options(n_jobs=1, **options))
    result = validator.evaluate_models([model], [len(validator.splits) - 1])[0]
    assert not result.errors
    return validator.splits[-1].train, result


def assert_separated(role, train_ids, test_ids, is_forward=True):
    distances = KEYS[test_ids] - KEYS[train_ids, None]
    assert (distances if role == "time" and is_forward else abs(distances)).min() > GAP * (role == "time")


def search(model, **params):
    return GridSearchCV(model, {}, **{"cv": 2, **params})


def oversample(model):
    return make_sampling_pipeline(RandomOverSampler(), FunctionTransformer(), model)


HOLDOUT_WRAPPERS = {
    "none": lambda model: model,
    "sampler": oversample,
    "search of sampler": lambda model: search(oversample(model)),
    "sampler of search": lambda model: oversample(search(model)),
    "calibrated sampler": lambda model: CalibratedClassifierCV(oversample(model), cv=2),
    "one-vs-rest sampler": lambda model: OneVsRestClassifier(oversample(model)),
    "sampler of pipeline": lambda model: oversample(make_pipeline(FunctionTransformer(), model)),
}


@pytest.mark.parametrize("wrapper", HOLDOUT_WRAPPERS)
@pytest.mark.parametrize("role", [*DESIGNS, None])
def test_validation_data_is_replaced_by_a_holdout_that_precedes_samplers(fits, wrapper, role):
    model = HOLDOUT_WRAPPERS[wrapper](Recorder())
    train_rows, _ = fit_last_fold(model, fit_params=VALIDATION_DATA, **DESIGNS.get(role, {}))
    assert fits
    for fit in fits:
        assert {*fit["holdout"]} <= {*train_rows} - {*fit["train"]}
        if role:
            assert_separated(role, fit["train"], fit["holdout"])
    assert len(fits[-1]["holdout"]) == len({*fits[-1]["holdout"]}) > 10


FOLD_WRAPPERS = {
    "search": (search, True),
    "shuffled search": (lambda model: search(model, cv=KFold(3, shuffle=True)), True),
    "search in pipeline": (lambda model: make_pipeline(FunctionTransformer(), search(model)), True),
    "search after sampler": (lambda model: oversample(search(model)), True),
    "threshold": (lambda model: TunedThresholdClassifierCV(model, cv=2), True),
    "calibrator": (lambda model: CalibratedClassifierCV(model, cv=3, ensemble=False), False),
    "stack": (lambda model: StackingClassifier([("a", model)], LogisticRegression(), cv=3), False),
    "calibrated search": (lambda model: CalibratedClassifierCV(search(model), cv=3), False),
    "searched calibrator": (lambda model: search(CalibratedClassifierCV(model), scoring="accuracy"), False),
}


@pytest.mark.parametrize("wrapper", FOLD_WRAPPERS)
@pytest.mark.parametrize("role", DESIGNS)
def test_inner_folds_respect_the_design(fits, wrapper, role):
    wrap, is_forward = FOLD_WRAPPERS[wrapper]
    train_rows, _ = fit_last_fold(wrap(Recorder()), sample_weight=1.0 + Y, **DESIGNS[role])
    inner_fits = [
        fit for fit in fits if {*fit["train"]} < {*train_rows} and {*fit["predicted"][0]} < {*train_rows}
    ]
    assert len(inner_fits) >= 2
    for fit in inner_fits:
        assert_separated(role, fit["train"], fit["predicted"][0], is_forward)


@pytest.mark.skipif(not has_fit_parameter(HistGradientBoostingClassifier, "X_val"), reason="needs X_val")
@pytest.mark.parametrize("role", DESIGNS)
def test_histogram_boosting_stops_on_a_holdout_of_its_own_size(monkeypatch, role):
    records, fit = [], HistGradientBoostingClassifier.fit

    def record_fit(self, X, y, X_val=None, **params):
        records.append((get_ids(X), get_ids(X_val)))
        return fit(self, X, y, X_val=X_val, **params)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", record_fit)
    model = HistGradientBoostingClassifier(max_iter=3, early_stopping=True, validation_fraction=0.3)
    train_rows, _ = fit_last_fold(make_pipeline(FunctionTransformer(), model), **DESIGNS[role])
    assert_separated(role, *records[0])
    assert len(records[0][1]) / len(train_rows) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("role", [*DESIGNS, "predefined"])
def test_network_validates_on_a_holdout_with_every_class(role):
    batches = {True: [], False: []}

    class Module(nn.Linear):
        def forward(self, inputs):
            batches[self.training].append(get_ids(inputs))
            return super().forward(inputs / 400)

    features, y = X.astype(np.float32), np.sort(Y)
    split = {"train_split": predefined_split(Dataset(features, y))} if role == "predefined" else {}
    params = {"module__in_features": 2, "module__out_features": 2, "max_epochs": 1, "batch_size": 400}
    net = NeuralNetClassifier(
        Module, criterion=nn.CrossEntropyLoss, callbacks=[EarlyStopping()], **params, **split
    )
    train_rows, _ = fit_last_fold(net, features, y, **DESIGNS.get(role, {}))
    train_ids, holdout_ids = batches[True][0], batches[False][0]
    assert {*holdout_ids} <= {*train_rows} - {*train_ids} and {*y[holdout_ids]} == {*y[train_ids]} == {0, 1}
    if role in DESIGNS:
        assert_separated(role, train_ids, holdout_ids)


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_early_stopping_does_not_depend_on_the_class_labels(labels):
    def predict(labels):
        params = {"early_stopping_round": 2, "num_leaves": 3, "class_weight": {labels[1]: 2}, "verbose": -1}
        return fit_last_fold(LGBMClassifier(**params), y=np.array(labels)[Y], groups=KEYS)[
            1
        ].held_out.said.proba

    assert predict(labels) == pytest.approx(predict([0, 1]))


BOOSTER = LGBMClassifier(n_estimators=2, early_stopping_round=1, verbose=-1)


@pytest.mark.parametrize(
    "model",
    [
        StackingClassifier([("a", BOOSTER)], LogisticRegression(), cv=2),
        GridSearchCV(make_pipeline(BOOSTER), {"lgbmclassifier": [BOOSTER, LogisticRegression()]}, cv=2),
        GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression": [BOOSTER]}, cv=2),
    ],
)
def test_booster_beside_other_estimators_gets_a_grouped_holdout(monkeypatch, model):
    records = []

    def record_fit(self, X, y, holdout, fit_params):
        records.append((get_ids(X), get_ids(holdout.X)))
        self.estimator.set_params(early_stopping_round=0).fit(X, y)

    monkeypatch.setattr(LightGBMAdapter, "fit", record_fit)
    _, result = fit_last_fold(model, groups=KEYS)
    assert len(records) >= 2 and not any("FitFailed" in text for text in result.warnings)
    for train_ids, holdout_ids in records:
        assert_separated("groups", train_ids, holdout_ids)


@pytest.mark.parametrize(
    "inner", [LogisticRegressionCV(Cs=1, cv=2), search(AdaBoostClassifier(n_estimators=1))]
)
def test_nested_folds_fit_where_metadata_routing_is_unsupported(inner):
    assert not fit_last_fold(CalibratedClassifierCV(inner, cv=2), groups=KEYS, sample_weight=1.0 + Y)[
        1
    ].errors


def test_groups_follow_resampled_rows_into_a_search(fits):
    fit_last_fold(oversample(search(Recorder(), cv=GroupKFold(2))), groups=KEYS)
    assert_separated("groups", fits[0]["train"], fits[0]["predicted"][0])


def test_holdout_of_panel_has_later_rows_of_other_groups():
    groups, time = np.divmod(np.arange(1600), 40)
    split = split_holdout(CVDesign(1600, groups, time.astype(float), gap_periods=2), 0 * groups, 0.15, 0)
    assert not {*groups[split.train]} & {*groups[split.test]}
    assert time[split.test].min() - time[split.train].max() == 3
    assert len(split.test) >= 80 and len(split.train) > 800


@pytest.mark.parametrize("seed", range(10))
def test_grouped_holdout_leaves_every_class_and_group_whole(seed):
    groups = np.arange(200) // 5
    classes = np.select([groups < 2, np.arange(200) == 100], [1, 2])
    split = split_holdout(CVDesign(200, groups), classes, 0.15, seed)
    assert {*classes[split.train]} == {0, 1, 2} and {*classes[split.test]} == {0, 1}
    assert not {*groups[split.train]} & {*groups[split.test]}


@pytest.mark.parametrize(
    "sampler", [RandomUnderSampler, RandomOverSampler, SMOTE, SMOTEENN, ClusterCentroids]
)
@pytest.mark.parametrize(
    "wrap", [lambda model: model, search, lambda model: VotingClassifier([("a", model)], voting="soft")]
)
def test_resampled_row_has_the_weight_of_the_nearest_row_of_its_class(fits, sampler, wrap):
    weights = 1.0 + IDS
    model = wrap(make_sampling_pipeline(sampler(), Recorder()))
    train_rows, result = fit_last_fold(model, sample_weight=weights)
    fit = fits[-1]
    distances = ((fit["X"][:, None] - X[train_rows]) ** 2).sum(axis=2) + 1e9 * (
        fit["y"][:, None] != Y[train_rows]
    )
    assert len(fit["y"]) != len(train_rows) and not any("scoring alone" in text for text in result.warnings)
    chosen = distances[np.arange(len(distances)), weights[train_rows].searchsorted(fit["weights"])]
    assert chosen == pytest.approx(distances.min(axis=1))


def test_weights_reach_a_pipeline_in_a_voting_ensemble(fits):
    model = VotingClassifier([("a", make_pipeline(FunctionTransformer(), Recorder()))], voting="soft")
    train_rows, _ = fit_last_fold(model, sample_weight=1.0 + IDS)
    assert np.array_equal(fits[0]["weights"], 1.0 + train_rows)


@pytest.mark.parametrize("fit_params", [None, {"eval_set": [(X, Y)] * 3}])
def test_xgboost_callback_can_name_a_validation_set(fit_params):
    named, unnamed = (
        XGBClassifier(n_estimators=20, callbacks=[callback.EarlyStopping(rounds=1, data_name=name)])
        for name in ("validation_1", None)
    )
    actual, expected = (fit_last_fold(model, fit_params=fit_params)[1].held_out for model in (named, unnamed))
    assert np.array_equal(actual.said.proba, expected.said.proba)


@pytest.mark.parametrize("name", ["init_model", "xgb_model", "init_score", "model__base_margin", "baseline"])
def test_initial_models_and_offsets_are_refused(name):
    with pytest.raises(whyfit.InputError, match=f"{name.removeprefix('model__')}', an? (model|offset) that"):
        fit_last_fold(XGBClassifier(), fit_params={name: np.zeros(400)})


def test_group_calibrated_requires_groups_but_refits_supply_them(fits):
    model = whyfit.GroupCalibrated(Recorder())
    with pytest.raises(whyfit.InputError, match="groups="):
        model.fit(X, Y)
    fit_last_fold(model)
    fits.clear()
    fit_last_fold(VotingClassifier([("a", model)], voting="soft"), groups=KEYS)
    assert_separated("groups", fits[0]["train"], fits[0]["predicted"][0])
