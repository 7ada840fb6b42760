"""Standard output, output files and the exit status are correct regardless of the model's behavior."""

import json
import os
import re
import shlex
import signal
import stat
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder

import whyfit
from whyfit.errors import describe_exception
from whyfit.execution.warning_capture import capture_warnings
from whyfit.reporting import terminal
from whyfit.results.blocks import Callout, Page
from whyfit.results.files import write_text

FORECAST_ARGUMENTS = ("forecast", "--sizes", "20,40,80", "--errors", "0.4,0.3,0.25")
PRINTING_MODEL_SOURCE = """
import atexit, os, subprocess, sys
from sklearn.svm import SVR

class Noisy(SVR):
    def fit(self, X, y):
        print("by print")
        print("past the redirection", file=sys.__stdout__)
        os.write(1, b"by descriptor")
        subprocess.run(["echo", "by a child process"])
        return super().fit(X, y)

atexit.register(print, "at exit")
model = Noisy(verbose=True)
"""
INTERRUPTING_MODEL_SOURCE = """
import itertools, signal
from sklearn.linear_model import Ridge

class Model(Ridge):
    fit_counter = itertools.count()

    def fit(self, X, y):
        if next(self.fit_counter) == 3:
            signal.raise_signal(signal.SIGINT)
        return super().fit(X, y)
"""
EXITING_MODEL_SOURCE = """
import sys
from sklearn.linear_model import Ridge

class Model(Ridge):
    def {method}(self, *arguments, **options):
        sys.exit(0)
"""


@pytest.fixture
def table_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "y"])
    frame.to_csv("t.csv", index=False)
    return ("t.csv", "--target", "y", "--n-jobs", "1")


def run_subprocess(*arguments, stdout=subprocess.PIPE):
    argv = [sys.executable, "-m", "whyfit", *arguments]
    return subprocess.run(argv, stdout=stdout, stderr=subprocess.PIPE, text=True)


def test_model_output_does_not_reach_json_on_stdout(table_arguments, tmp_path):
    (tmp_path / "noisy.py").write_text(PRINTING_MODEL_SOURCE)
    process = run_subprocess(
        "compare", *table_arguments, "--model", "noisy.py:model", "--cv", "2", "--json", "-"
    )
    assert json.loads(process.stdout)["kind"] == "comparison"
    for expected_text in ("by print", "past the redirection", "by descriptor", "by a child process"):
        assert expected_text in process.stderr


@pytest.mark.parametrize("method", ["fit", "predict", "get_params", "__sklearn_tags__"])
def test_sys_exit_in_a_model_gives_status_2(command, table_arguments, tmp_path, method):
    (tmp_path / "exits.py").write_text(EXITING_MODEL_SOURCE.format(method=method))
    status, stdout, error = command(
        "diagnose", *table_arguments, "--model", "exits.py:Model", "--fail-on", "any"
    )
    assert (status, stdout) == (2, "") and re.search("sys.exit|SystemExit", error)


def test_ctrl_c_prints_a_partial_report_and_exits_with_130(command, table_arguments, tmp_path):
    (tmp_path / "interrupting.py").write_text(INTERRUPTING_MODEL_SOURCE)
    arguments = ("diagnose", *table_arguments, "--model", "interrupting.py:Model", "--json", "-")
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in a background job
    try:
        status, stdout, _ = command(*arguments)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert status == 130 and json.loads(stdout)["stopped"]


def test_spent_budget_prints_a_partial_report_and_exits_with_0(command, table_arguments):
    status, stdout, _ = command(
        "diagnose", *table_arguments, "--model", "linear", "--budget", "1e-6", "--json", "-"
    )
    assert status == 0 and json.loads(stdout)["stopped"]


@pytest.mark.parametrize("arguments", [["--help"], [*FORECAST_ARGUMENTS, "--json", "-"]])
def test_closed_pipe_exits_with_141_and_no_message(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = run_subprocess(*arguments, stdout=writer)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_full_disk_prints_one_line(command):
    with open("/dev/full", "w") as full_device:
        process = run_subprocess("--help", stdout=full_device)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1) and "No space left" in process.stderr
    status, stdout, error = command(*FORECAST_ARGUMENTS, "--json", "/dev/full")
    assert status == 2 and "No space left" in error and "640 rows" in stdout


@pytest.mark.parametrize("mode", [0o400, 0o600, 0o664])
def test_overwriting_a_file_keeps_its_mode_and_symlink(tmp_path, mode):
    (tmp_path / "old").write_text("old")
    (tmp_path / "old").chmod(mode)
    (tmp_path / "link").symlink_to("old")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "old").read_text() == "new" and stat.S_IMODE((tmp_path / "old").stat().st_mode) == mode
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "old"]


def test_json_is_written_to_a_named_pipe(command, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert command(*FORECAST_ARGUMENTS, "--json", fifo)[0] == 0
        assert json.load(reader)["kind"] == "forecast" and fifo.is_fifo()


@pytest.mark.parametrize("width", [30, 60, 100])
def test_suggested_options_are_never_wrapped(width):
    options = f"--drop={shlex.quote('a long-winded  name ' * 7)} --drop=-x"
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        terminal.print_page(
            Page("", [Callout("1", "text", f"{'Some advice. ' * 6}Drop them: `{options}`")]), console
        )
    (long_line,) = [line for line in capture.get().splitlines() if len(line) > width]
    assert long_line.strip() == f"`{options}`"


def raise_value_error(message):
    raise ValueError(message)


def raise_templated_error(value):
    raise ValueError(f"bad customer {value} in this row")


FAILING_CALLS = [
    lambda value: raise_value_error(value),
    raise_templated_error,
    lambda value: {}[value],
    lambda value: float(f"{value}x"),
    lambda value: open(str(value)),  # noqa: SIM115
    lambda value: OneHotEncoder().fit([[type(value)(0)]]).transform([[value]]),
    lambda value: LabelEncoder().fit([value * 2]).transform([value]),
    lambda value: pd.to_datetime([f"{value}x"], format="mixed"),
    lambda value: pd.Series([f"{value}x"], dtype=object).mean(),
]


@pytest.mark.parametrize("value", ["ann.lee@example.org", "Maud O'Quill", "zanzibar", "Łódź 77", 52341.75])
@pytest.mark.parametrize("failing_call", FAILING_CALLS)
def test_data_values_are_redacted_from_exceptions(failing_call, value):
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(failing_call, value).exception()
    tokens = re.findall(r"\w{2,}", str(value))
    assert tokens[0] in str(error)
    assert not set(tokens) & set(re.findall(r"\w+", describe_exception(error)))


@pytest.mark.parametrize(
    ("failing_call", "expected_text"),
    [
        (lambda: Ridge(alpha=-1).fit([[1]], [1]), "'alpha' parameter of Ridge must be a float"),
        (lambda: Ridge().fit([[np.nan]], [1]), "Input X contains NaN"),
        (lambda: Ridge().fit([["a b"]], [1]), "could not convert string to float"),
        (lambda: KNeighborsRegressor().fit([[1]], [1]).predict([[1]]), "n_neighbors = 5, n_samples_fit = 1"),
        (lambda: Ridge().fit([[1]], [1]).predict([[1, 2]]), "X has 2 features"),
        (lambda: 1 / 0, "division by zero"),
        (lambda: __import__("absent_library"), "No module named 'absent_library'"),
    ],
)
def test_redacted_exception_keeps_its_cause(failing_call, expected_text):
    with pytest.raises(Exception) as caught:
        failing_call()
    assert expected_text in describe_exception(caught.value)


def test_data_values_are_redacted_from_warnings():
    with capture_warnings() as caught:
        warnings.warn(f"odd customer {'rabiznaz'[::-1]} was skipped", stacklevel=1)
    assert caught == ["UserWarning: odd customer … was skipped"]


def test_failed_fit_leaks_no_cell_into_the_report():
    X = pd.DataFrame({"mail": ["a@example.org", "b@example.org"] * 20 + ["rare@example.org"]})
    y = np.random.default_rng(0).normal(size=len(X))
    result = whyfit.learning_curve(make_pipeline(OneHotEncoder(), Ridge()), X, y, [20, 30], n_jobs=1)
    assert "Found unknown categories" in str(result)
    assert "example" not in result.to_json() + str(result)
