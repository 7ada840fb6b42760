"""Options are explicit keyword parameters, and are validated alike at every entry point."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import whyfit
from whyfit.evaluation.options import Options

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X.sum(axis=1)
HISTORY = {"loss": np.linspace(1, 0.1, 20)}
ARGUMENTS_BY_CALL = {
    "diagnose": (Ridge(), X, Y),
    "diagnose_predictions": (Y, Y),
    "diff": ("before.json", "after.json"),
    "learning_curve": (Ridge(), X, Y),
    "validation_curve": (Ridge(), X, Y, "alpha", [1, 2]),
    "optimization_curve": (Ridge(), X, Y),
    "bias_variance": (Ridge(), X, Y),
    "simulate": (Ridge(), np.sin, lambda rng, count: rng.normal(size=count), 0.1),
    "compare": ({"ridge": Ridge()}, X, Y),
    "forecast": ([100, 200, 400], [0.3, 0.25, 0.22]),
    "diagnose_log": (HISTORY,),
    "compare_logs": ([HISTORY, HISTORY],),
}


@pytest.mark.parametrize("name", ARGUMENTS_BY_CALL)
def test_misspelled_option_is_an_error_that_names_it_and_the_call(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) .*'scorring'"):
        getattr(whyfit, name)(*ARGUMENTS_BY_CALL[name], scorring="mae")


@pytest.mark.parametrize("name", ["diagnose", "diagnose_predictions", "diff", "learning_curve", "compare"])
def test_signature_has_the_defaults_of_the_options_class(name):
    parameters = inspect.signature(getattr(whyfit, name)).parameters
    shared = [field for field in fields(Options) if field.name in parameters]
    assert shared and all(parameters[field.name].default == field.default for field in shared)


@pytest.mark.parametrize("model", [Ridge(), FrozenEstimator(Ridge().fit(X, Y))], ids=["refitted", "frozen"])
@pytest.mark.parametrize("option", [{"budget": -5}, {"random_state": -1}, {"n_jobs": 0}, {"checks": [3]}])
def test_invalid_value_is_rejected_for_every_source(model, option):
    with pytest.raises(whyfit.InputError, match=next(iter(option))):
        whyfit.diagnose(model, X, Y, **option)


def test_invalid_user_check_is_rejected_for_stored_predictions():
    with pytest.raises(whyfit.InputError, match="checks must be"):
        whyfit.diagnose_predictions(Y, Y, checks=[3])
