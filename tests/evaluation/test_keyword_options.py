"""The keyword options that the public calls share."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import whyfit
from whyfit.evaluation.options import Options

X = np.random.default_rng(0).normal(size=(40, 2))
ARGUMENTS_BY_CALL = {
    "learning_curve": (Ridge(), X, X[:, 0]),
    "validation_curve": (Ridge(), X, X[:, 0], "alpha", [1]),
    "optimization_curve": (Ridge(), X, X[:, 0]),
    "bias_variance": (Ridge(), X, X[:, 0]),
    "compare": ({"ridge": Ridge()}, X, X[:, 0]),
    "simulate": (Ridge(), np.square, lambda rng, n: rng.normal(size=n), 0.1),
}


@pytest.mark.parametrize("name", ARGUMENTS_BY_CALL)
def test_misspelled_option_raises_an_error_that_names_it_and_the_call(name):
    with pytest.raises(TypeError, match=rf"{name}\(\).*'scorring'"):
        getattr(whyfit, name)(*ARGUMENTS_BY_CALL[name], scorring="mae")


@pytest.mark.parametrize("name", ARGUMENTS_BY_CALL)
@pytest.mark.parametrize(("option", "value"), [("n_jobs", 0), ("random_state", -1), ("random_state", None)])
def test_invalid_option_raises_input_error(name, option, value):
    with pytest.raises(whyfit.InputError, match=f"{option} must be"):
        getattr(whyfit, name)(*ARGUMENTS_BY_CALL[name], **{option: value})


@pytest.mark.parametrize("name", sorted(ARGUMENTS_BY_CALL.keys() - {"simulate"}))
def test_signature_has_every_option_but_the_budget_with_its_default(name):
    parameters = inspect.signature(getattr(whyfit, name)).parameters
    expected = {field.name: field.default for field in fields(Options) if field.name != "budget"}
    assert {option: parameters[option].default for option in expected} == expected
