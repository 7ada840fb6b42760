"""skorch networks, and models made by `from_function`."""

import numpy as np
import pytest
import torch
from model_zoo import (
    X_FLOAT32,
    X_FRAME,
    Y_BINARY,
    Y_CONTINUOUS,
    Y_MULTICLASS,
    Y_TEXT,
    DenseNetwork,
    train_native_lightgbm,
    train_torch_model,
)
from sklearn import clone
from sklearn.model_selection import KFold
from skorch import NeuralNetClassifier, NeuralNetRegressor
from skorch.callbacks import Checkpoint, EarlyStopping, LRScheduler
from skorch.dataset import Dataset
from skorch.helper import predefined_split
from torch import nn

import whyfit
from whyfit.estimators import get_adapter

FOLDS = KFold(2)
TARGET_COLUMN = Y_CONTINUOUS.astype(np.float32)[:, None]


def make_classifier(**params):
    return NeuralNetClassifier(DenseNetwork, criterion=nn.CrossEntropyLoss, **{"verbose": 0, **params})


def compute_score(model, X, y, **options):
    return (
        whyfit.compare({"model": model}, X, y, cv=FOLDS, n_jobs=1, **options)
        .to_frame()
        .set_index("name")
        .score["model"]
    )


def test_undertrained_network_is_reported_with_initial_loss_and_memorization_test():
    result = whyfit.diagnose(
        make_classifier(max_epochs=2, lr=1e-3), X_FLOAT32, Y_MULTICLASS, cv=FOLDS, n_jobs=1
    )
    finding = result.findings[0]
    assert (finding.code, finding.status) == ("not-converged", "found") and not result.run.failures
    assert "Before training" in finding.evidence[1] and "check the scale" not in finding.evidence[1]
    assert "memorize" in finding.evidence[2]
    assert len({fix.name for fix in result.fixes}) == len(result.fixes)


def test_initial_loss_far_above_baseline_is_reported():
    result = whyfit.diagnose(
        make_classifier(max_epochs=1, lr=1e-7), X_FLOAT32 * 300, Y_MULTICLASS, cv=FOLDS, n_jobs=1
    )
    (finding,) = [finding for finding in result.findings if finding.code == "not-converged"]
    assert any("check the scale" in line for line in finding.evidence)


def test_network_hyperparameters_resolve_aliases_and_module_arguments():
    adapter = get_adapter(make_classifier(optimizer__lr=0.1))
    assert {adapter.find_param_name(hyperparameter) for hyperparameter in adapter.family.hyperparameters} == {
        *("optimizer__lr", "max_epochs", "batch_size", "optimizer__weight_decay"),
        *("module__dropout", "module__hidden"),
    }


def test_epoch_curve_uses_one_fit_per_fold_and_matches_shorter_fits():
    decay = LRScheduler("StepLR", step_size=2, gamma=0.5)
    net = make_classifier(max_epochs=6, lr=0.3, iterator_train__shuffle=True, callbacks=[decay])
    curve = whyfit.optimization_curve(net, X_FLOAT32, Y_TEXT, cv=FOLDS, n_jobs=1)
    assert curve.values == (1, 2, 3, 4, 5, 6) and sum(curve.run.jobs.values()) == 2
    shorter_fit_score = compute_score(clone(net).set_params(max_epochs=4), X_FLOAT32, Y_TEXT)
    assert curve.tracks[0].points[3].validation.value == pytest.approx(shorter_fit_score)


def test_float64_target_is_converted_to_output_dtype_and_shape():
    net = NeuralNetRegressor(DenseNetwork, module__outputs=1, max_epochs=5, lr=0.1, verbose=0)
    assert compute_score(net, X_FLOAT32, Y_CONTINUOUS) == pytest.approx(
        compute_score(net, X_FLOAT32, TARGET_COLUMN), rel=1e-5
    )


def test_refit_leaves_files_rng_thread_count_and_predefined_split_untouched(tmp_path):
    class UnreadableDataset(Dataset):
        def __getitem__(self, index):
            raise AssertionError

    callbacks = [EarlyStopping(), Checkpoint(dirname=tmp_path, load_best=True)]
    net = make_classifier(
        max_epochs=2,
        callbacks=callbacks,
        train_split=predefined_split(UnreadableDataset(X_FLOAT32, Y_MULTICLASS)),
    )
    original_state = torch.get_rng_state(), torch.get_num_threads()
    assert compute_score(net, X_FLOAT32, Y_MULTICLASS) == compute_score(net, X_FLOAT32, Y_MULTICLASS)
    assert not list(tmp_path.iterdir())
    assert (
        torch.equal(original_state[0], torch.get_rng_state()) and original_state[1] == torch.get_num_threads()
    )


def test_module_trained_in_place_is_rejected():
    net = NeuralNetRegressor(nn.Linear(4, 1), max_epochs=1, verbose=0).fit(X_FLOAT32, TARGET_COLUMN)
    with pytest.raises(whyfit.InputError, match=r"trained in place.*FrozenEstimator"):
        whyfit.diagnose(net, X_FLOAT32, TARGET_COLUMN)


def test_function_roles_determine_finding_and_fix_snippet_runs():
    model = whyfit.from_function(
        train_torch_model, "regression", {"lr": "step", "decay": "penalty"}, decay=5.0
    )
    result = whyfit.diagnose(model, X_FLOAT32, TARGET_COLUMN, cv=FOLDS, n_jobs=1)
    assert (result.findings[0].code, result.model) == ("over-regularized", "train_torch_model")
    namespace = {"model": model}
    exec(next(fix for fix in result.fixes if fix.name == result.findings[0].fix).snippet, namespace)
    assert compute_score(namespace["fixed"], X_FLOAT32, TARGET_COLUMN) < 0.7 * result.validation.value


def test_function_with_epochs_role_supports_optimization_curve():
    model = whyfit.from_function(train_native_lightgbm, "classification", {"rounds": "epochs"}, rounds=6)
    curve = whyfit.optimization_curve(model, X_FRAME, Y_BINARY, cv=FOLDS, n_jobs=1)
    shorter_fit_score = compute_score(clone(model).set_params(rounds=3), X_FRAME, Y_BINARY)
    assert curve.tracks[0].points[curve.values.index(3)].validation.value == pytest.approx(shorter_fit_score)


@pytest.mark.parametrize(
    ("arguments", "params", "message"),
    [
        ((train_torch_model, "regresion"), {}, "did you mean 'regression'"),
        ((train_torch_model, "regression", {"lr": "rate"}), {}, "no role 'rate'"),
        ((train_torch_model, "regression", {"size": "capacity"}), {}, "give it a number"),
        ((train_torch_model, "regression"), {"epoch": 3}, "did you mean 'epochs'"),
    ],
)
def test_from_function_rejects_invalid_arguments(arguments, params, message):
    with pytest.raises(whyfit.InputError, match=message):
        whyfit.from_function(*arguments, **params)


def test_logits_are_rejected_as_probabilities():
    model = whyfit.from_function(lambda X, y: lambda X: 3 * X[:, 0], "classification")
    with pytest.raises(whyfit.InputError, match="not labels or logits"):
        whyfit.diagnose(model, X_FLOAT32, Y_BINARY)
