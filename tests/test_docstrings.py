"""Every public function and estimator documents its parameters, and has an example that passes."""

import doctest
import inspect
import re
import sys

import numpy as np
import pandas as pd
import pytest

import whyfit

# Users receive instances of these and do not construct them.
RESULT_TYPES = {"Case", "Diagnosis", "Estimate", "Finding", "InputError"}
CALLABLE_NAMES = sorted(set(whyfit.__all__) - RESULT_TYPES)


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_every_parameter_is_documented(name):
    function = getattr(whyfit, name)
    section = inspect.getdoc(function).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    documented = re.findall(r"\w+", " ".join(line for line in section.splitlines() if line[0] != " "))
    assert sorted(documented) == sorted(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_docstring_example_passes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(whyfit, name)
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(function), {name: function, "np": np, "pd": pd}, name, None, 0
    )
    failure_count, example_count = doctest.DocTestRunner(verbose=False).run(example, out=sys.stdout.write)
    assert example_count and not failure_count
