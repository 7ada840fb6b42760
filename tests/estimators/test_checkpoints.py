"""Refits of a skorch net leave the user's checkpoints and logs unchanged."""

import io

import numpy as np
import pytest
import torch
from sklearn import clone
from sklearn.dummy import DummyRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from skorch import NeuralNetRegressor
from skorch.callbacks import Checkpoint, LoadInitState, TrainEndCheckpoint
from skorch.dataset import ValidSplit

import whyfit

X = np.random.default_rng(0).normal(size=(90, 3)).astype(np.float32)
Y = X @ np.array([1.0, -2.0, 0.5]) + np.random.default_rng(1).normal(size=90)
DIVERGING_LEARNING_RATE = 1.2  # the first epoch is the best, so `load_best` changes the score


def make_network(**params):
    module = torch.nn.Linear(3, 1)
    for parameter in module.parameters():
        torch.nn.init.zeros_(parameter)
    return NeuralNetRegressor(
        module, max_epochs=4, lr=DIVERGING_LEARNING_RATE, train_split=ValidSplit(3), verbose=0, **params
    )


def compute_score(model):
    comparison = whyfit.compare({"model": model}, X[:60], Y[:60], validation=(X[60:], Y[60:]), n_jobs=1)
    return comparison.to_frame().set_index("name").score["model"]


def compute_reference_score(network):
    network.fit(X[:60], Y[:60, None].astype(np.float32))
    return root_mean_squared_error(Y[60:], network.predict(X[60:]))


@pytest.fixture
def user_directory(protected_directory):
    """The protected working directory, with saved weights in `params.pt`."""
    torch.save({"weight": torch.ones(1, 3), "bias": torch.ones(1)}, "params.pt")
    with protected_directory as directory:
        yield directory


@pytest.fixture(scope="module")
def best_epoch_score(tmp_path_factory):
    checkpoint = Checkpoint(dirname=tmp_path_factory.mktemp("reference"), load_best=True)
    score = compute_reference_score(make_network(callbacks=[checkpoint]))
    assert score < 0.8 * compute_reference_score(make_network())
    return score


def make_checkpoint(**params):
    return Checkpoint(load_best=True, **params)


class ResumeTraining(LoadInitState):
    pass


CALLBACK_PARAMS = {
    "relative path": lambda _: {"callbacks": [make_checkpoint()]},
    "absolute path": lambda directory: {
        "callbacks": [make_checkpoint(f_params=str(directory / "params.pt"))]
    },
    "Path object": lambda directory: {"callbacks": [make_checkpoint(f_params=directory / "params.pt")]},
    "absolute prefix": lambda directory: {"callbacks": [make_checkpoint(fn_prefix=f"{directory}/")]},
    "file object": lambda _: {"callbacks": [make_checkpoint(f_params=io.BytesIO())]},
    "pickle": lambda directory: {"callbacks": [make_checkpoint(f_pickle=str(directory / "net.pkl"))]},
    "new directory": lambda directory: {"callbacks": [make_checkpoint(dirname=str(directory / "new"))]},
    "dirname override": lambda directory: {
        "callbacks": [("best", make_checkpoint())],
        "callbacks__best__dirname": str(directory),
    },
    "callback class": lambda _: {"callbacks": [Checkpoint], "callbacks__Checkpoint__load_best": True},
    "replaced callback": lambda _: {"callbacks__print_log": make_checkpoint()},
    "train end": lambda directory: {
        "callbacks": [make_checkpoint(), TrainEndCheckpoint(fn_prefix=f"{directory}/")]
    },
    "second directory": lambda _: {
        "callbacks": [make_checkpoint(), Checkpoint(monitor=None, dirname="last")]
    },
    "resume": lambda _: {"callbacks": [make_checkpoint(), ResumeTraining(Checkpoint(f_history=None))]},
}


@pytest.mark.parametrize("name", CALLBACK_PARAMS)
def test_checkpoint_is_redirected_and_best_epoch_is_restored(name, user_directory, best_epoch_score):
    network = make_network(**CALLBACK_PARAMS[name](user_directory))
    assert compute_score(network) == pytest.approx(best_epoch_score, rel=1e-5)


WRAPPERS = {
    "pipeline": lambda network: Pipeline([("net", network)]),
    "search": lambda network: GridSearchCV(network, {"max_epochs": [4]}, cv=KFold(2)),
    "callbacks in grid": lambda network: GridSearchCV(
        clone(network).set_params(callbacks=None), {"callbacks": [network.callbacks]}, cv=KFold(2)
    ),
    "network in grid": lambda network: GridSearchCV(
        Pipeline([("net", DummyRegressor())]), {"net": [network]}, cv=KFold(2)
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_nested_checkpoint_is_redirected(name, user_directory, best_epoch_score):
    network = make_network(callbacks=[make_checkpoint(f_params=str(user_directory / "params.pt"))])
    assert compute_score(WRAPPERS[name](network)) == pytest.approx(best_epoch_score, rel=1e-5)


def test_optimization_curve_redirects_checkpoint(user_directory):
    network = make_network(callbacks=[make_checkpoint(f_params=str(user_directory / "params.pt"))])
    assert whyfit.optimization_curve(network, X, Y, cv=KFold(2), n_jobs=1).values == (1, 2, 3, 4)


def test_sinks_receive_no_output():
    lines = []
    compute_score(
        make_network(callbacks=[make_checkpoint(sink=lines.append)], callbacks__print_log__sink=lines.append)
    )
    assert lines == []


def test_diagnosis_creates_no_checkpoint_directory(user_directory):
    network = make_network(callbacks=[make_checkpoint(dirname="checkpoints")]).set_params(lr=1e-3)
    result = whyfit.diagnose(network, X, Y, cv=KFold(2), n_jobs=1)
    assert "Before training" in " ".join(result.findings[0].evidence) and not result.run.failures
