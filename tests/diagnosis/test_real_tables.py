"""The checks of the evaluation, on public tables with known leaks and on tables without any."""

import pytest
from tables import load_table

import whyfit
from whyfit.checks import load_checks
from whyfit.checks.base import Stage
from whyfit.checks.case import Case
from whyfit.diagnosis.pipeline import run_checks
from whyfit.diagnosis.resolver import resolve_statuses
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource

SMALL_SIZE_BY_PRESET = {"boosting": {"max_iter": 30, "learning_rate": 0.3}, "forest": {"n_estimators": 20}}


@pytest.mark.parametrize(
    ("name", "preset", "dropped_columns", "expected"),
    [
        ("titanic3.csv", "boosting", (), {"target-leak": ("boat", "body")}),
        ("titanic_seaborn.csv", "boosting", (), {"target-leak": ("alive",)}),
        (
            "bike_hour.csv.gz",
            "boosting",
            (),
            {"target-leak": ("casual", "registered"), "time-leak": ("dteday",)},
        ),
        ("parkinsons_updrs.csv.gz", "boosting", ("motor_UPDRS",), {"group-leak": ("subject#",)}),
        ("chickweight.csv", "boosting", (), {"group-leak": ("chick",)}),
        ("winequality_white.csv", "forest", (), {"duplicates": ()}),
        ("elec2.csv.gz", "boosting", (), {"time-leak": ()}),
        ("abalone.csv", "boosting", (), {}),
        ("breast_cancer.csv", "boosting", (), {}),
        ("penguins.csv", "boosting", (), {}),
    ],
)
def test_known_leaks_are_found_with_default_options(shared, name, preset, dropped_columns, expected):
    X, y, task = load_table(name, dropped_columns)
    model = whyfit.preset(preset, task)
    model[-1].set_params(**SMALL_SIZE_BY_PRESET[preset])
    case = Case(RefitSource(build_cross_validator(model, X, y, Options(n_jobs=1)), model))
    checks = [check for check in load_checks().values() if check.stage == Stage.EVALUATION]
    found = [entry.run for entry in resolve_statuses(run_checks(checks, case)) if entry.status == "found"]
    assert {run.check.code: run.result.columns for run in found} == expected
