import json
import pickle
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import Ridge

import whyfit

MODEL_SOURCE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

print("this must not reach the JSON")
selector = make_column_transformer((FunctionTransformer(lambda X: X), ["a", "b", "late"]))
model = make_pipeline(selector, Ridge(1e4))
"""


@pytest.fixture
def table_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    frame["y"] = frame.a + rng.normal(size=200)
    frame.assign(late=frame.y * 2, kind=rng.choice(["u", "v"], 200), y=frame.y.mask(frame.index < 3)).to_csv(
        "t.csv", index=False
    )
    return ("t.csv", "--target", "y", "--n-jobs", "1")


def run_for_json(command, *arguments):
    status, stdout, stderr = command(*arguments, "--json", "-")
    assert status == 0, stderr
    return json.loads(stdout, parse_constant=pytest.fail)


def test_fail_on_exits_with_1_until_the_leak_is_allowed_or_dropped(command, table_arguments):
    arguments = ("diagnose", *table_arguments, "--model", "linear", "--fail-on", "target-leak")
    status, stdout, _ = command(*arguments)
    assert status == 1 and "--drop late" in stdout and "3 rows without a target" in " ".join(stdout.split())
    assert len(stdout.splitlines()) <= 24
    assert command(*arguments, "--allow", "LATE")[0] == 0
    data = run_for_json(command, *arguments, "--drop", "late")["data"]
    assert (data["rows"], data["numeric"], data["categorical"]) == (197, ["a", "b"], ["kind"])


def test_user_model_tolerates_a_dropped_column_and_its_snippet_is_self_contained(
    command, table_arguments, tmp_path
):
    (tmp_path / "mine.py").write_text(MODEL_SOURCE)
    saved = run_for_json(command, "diagnose", *table_arguments, "--model", "mine.py:model", "--drop", "late")
    assert saved["findings"][0]["code"] == "over-regularized"
    namespace = {}
    exec(saved["fixes"][0]["snippet"], namespace)
    assert namespace["fixed"][-1].alpha < 1e3


def test_skops_file_loads_and_pickle_requires_trust_flag(command, table_arguments, tmp_path):
    frame = pd.read_csv("t.csv").dropna()
    skops.io.dump(whyfit.preset("tree", "regression").fit(frame.drop(columns="y"), frame.y), "m.skops")
    assert (
        run_for_json(command, "curve", "size", *table_arguments, "--model", "m.skops")["model"]
        == "DecisionTreeRegressor"
    )
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(Ridge()))
    arguments = ("curve", "size", *table_arguments, "--drop", "kind", "--model", "m.pkl")
    assert "--trust-pickle" in command(*arguments)[2]
    assert run_for_json(command, *arguments, "--trust-pickle")["model"] == "Ridge"


def test_each_analysis_has_a_command(command, table_arguments, tmp_path):
    tree_arguments = (*table_arguments, "--model", "tree")
    assert run_for_json(
        command, "curve", "param", *tree_arguments, "--param", "max_depth", "--values", "1,3,None"
    )["values"] == [1, 3, None]
    assert run_for_json(command, "curve", "steps", *table_arguments, "--model", "mlp", "--steps", "3")[
        "values"
    ] == [1, 2, 3]
    assert (
        run_for_json(command, "bias-variance", *tree_arguments, "--rounds", "3", "--set", "max_depth=2")[
            "rounds"
        ]
        == 3
    )
    entries = run_for_json(
        command,
        "compare",
        *tree_arguments,
        "--model",
        "linear",
        "--validation",
        "t.csv",
        "--set",
        "max_depth=1",
    )["entries"]
    assert [entry["name"] for entry in entries] == ["linear", "tree", "constant"]
    assert command("curve", "size", *tree_arguments, "--sizes", "20,40,80", "--json", "c.json")[0] == 0
    (tmp_path / "e.csv").write_text("Size;Error\n20;0,4\n40;0,3\n80;0,25\n")
    for source in (["c.json"], ["e.csv"], ["--sizes", "20,40,80", "--errors", "0.4", "0.3", "0.25"]):
        assert run_for_json(command, "forecast", *source)["at"] == [160, 320, 640]
    assert run_for_json(command, "forecast", *tree_arguments)["metric"] == "RMSE"


@pytest.mark.parametrize(
    ("extra_arguments", "expected_text"),
    [
        (["--model", "forrest"], "'forest'"),
        (["--model", "nowhere.py:model"], "nowhere.py"),
        (["--set", "max_dept=2"], "'max_depth'"),
        (["--drop", "lat"], "'late'"),
        (["--fail-on", "overfitt"], "'overfit'"),
        (["--html", "no/such/directory.html"], "Can't write"),
        (["--json", "t.csv"], "already a file"),
        (["--validation", "absent.csv"], "absent.csv"),
        (["--budget", "0"], "positive"),
        (["--cv", "many"], "--cv"),
    ],
)
def test_invalid_argument_prints_one_line_and_exits_with_2(
    command, table_arguments, extra_arguments, expected_text
):
    status, stdout, stderr = command("diagnose", *table_arguments, *extra_arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1) and expected_text in stderr


def test_demo_output_fits_one_screen(command):
    status, stdout, _ = command("demo", "--n-jobs", "1")
    assert status == 0 and stdout.startswith("Your model overfits") and len(stdout.splitlines()) <= 24


def test_help_imports_no_numerical_library():
    script = (
        "import sys, whyfit.cli; whyfit.cli.run_cli(['diagnose', '--help']); assert not "
        "{'pandas', 'sklearn', 'numpy'} & sys.modules.keys()"
    )
    assert (
        b"--target" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )


@pytest.mark.parametrize(
    ("name", "expected_help"),
    [
        ("diagnose", ["The column to predict.", "Keep rows that share", "The column of sample weights."]),
        (
            "predictions",
            ["The column of true values.", "rows vary together", "The column of sample weights."],
        ),
    ],
)
def test_shared_options_have_each_commands_help(command, monkeypatch, name, expected_help):
    monkeypatch.setenv("COLUMNS", "200")
    status, stdout, _ = command(name, "--help")
    assert status == 0 and [text for text in expected_help if text not in stdout] == []


def test_type_stub_lists_every_public_name():
    stub = Path(whyfit.__file__).with_suffix(".pyi").read_text()
    module_by_name = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", stub)}
    assert sorted(module_by_name) == whyfit.__all__
    assert all(
        getattr(import_module(module), name) is getattr(whyfit, name)
        for name, module in module_by_name.items()
    )
