"""A call leaves the state of its process, and the file system, unchanged."""

import io
import os
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import nbformat
import numpy as np
import psutil
import pytest
from nbclient import NotebookClient
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info

import whyfit
from whyfit.data.input_validation import build_dataset
from whyfit.errors import BudgetExceededError
from whyfit.execution.executor import Executor
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.execution.job import FitJob
from whyfit.execution.joblib_backend import ProcessPool

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X[:, 0] + RNG.normal(size=200)
DATASET = build_dataset(X, Y)[0]


def get_process_state():
    pools = sorted((pool["filepath"], pool["num_threads"]) for pool in threadpool_info())
    return pools, list(warnings.filters), warnings.showwarning, signal.getsignal(signal.SIGINT)


@pytest.fixture
def unchanged_process_state():
    whyfit.learning_curve(Ridge(), X, Y, [50])  # importing a library may add a pool or a filter
    before = get_process_state()
    yield
    assert get_process_state() == before


def make_jobs(model, job_count):
    return [FitJob(model, np.arange(start, 100), (np.arange(100, 200),)) for start in range(job_count)]


class SlowTree(DecisionTreeRegressor):
    def fit(self, X, y):
        time.sleep(0.05)
        return super().fit(X, y)


def test_budget_exceeded_in_threads_keeps_finished_results(unchanged_process_state, monkeypatch):
    monkeypatch.setattr(ProcessPool, "is_ready", lambda worker_count: False)
    executor, batch = Executor(n_jobs=2, budget=0.3), make_jobs(SlowTree(), 40)
    with pytest.raises(BudgetExceededError):
        executor.run_jobs(DATASET, batch)
    assert 1 < sum(result is not None for result in executor.get_cached_results(DATASET, batch)) < 40


def test_concurrent_curves_match_a_serial_call(unchanged_process_state):
    def compute_curve(tree_count):
        return whyfit.learning_curve(RandomForestRegressor(tree_count), X, Y, [50, 100], n_jobs=1).to_frame()

    with ThreadPoolExecutor(3) as threads:
        frames = list(threads.map(compute_curve, (2, 8, 4)))
    assert frames[2].equals(compute_curve(4))


def test_thread_limit_is_restored_when_blocks_exit_out_of_order(unchanged_process_state):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        limits = {first: limit_to_one_thread(), second: limit_to_one_thread()}
        for thread, limit in limits.items():
            thread.submit(limit.__enter__).result()
        assert {pool["num_threads"] for pool in first.submit(threadpool_info).result()} == {1}
        for thread, limit in limits.items():
            thread.submit(limit.__exit__, None, None, None).result()


@pytest.fixture
def default_sigint_handler():
    """Install the default handler, since a process that was started in the background ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_network_that_catches_ctrl_c_is_not_scored(default_sigint_handler, unchanged_process_state):
    class InterruptedNetwork(MLPRegressor):
        def _backprop(self, *arguments):
            if self.n_iter_ == 2:
                signal.raise_signal(signal.SIGINT)
            return super()._backprop(*arguments)

    executor, batch = Executor(n_jobs=1), make_jobs(InterruptedNetwork(), 2)
    with pytest.raises(KeyboardInterrupt):
        executor.run_jobs(DATASET, batch)
    assert executor.get_cached_results(DATASET, batch) == [None, None]


SLOW_SCRIPT = """
import os, sys, time, numpy as np, whyfit
from sklearn.dummy import DummyRegressor
parent_pid, flag = os.getpid(), sys.argv[1]
class Slow(DummyRegressor):
    def fit(self, X, y):
        if os.getpid() != parent_pid:
            open(flag, "w").close()
            time.sleep(60)
        time.sleep(0.3)
        return super().fit(X, y)
X = np.random.default_rng(0).normal(size=(40_000, 10))
whyfit.learning_curve(Slow(), X, X[:, 0], n_jobs=2)
"""


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_sigterm_leaves_no_temporary_file_and_no_worker(tmp_path):
    flag, temporary_directory = tmp_path / "fitting", tmp_path / "temporary"
    temporary_directory.mkdir()
    environment = {
        **os.environ,
        "TMPDIR": str(temporary_directory),
        "JOBLIB_TEMP_FOLDER": str(temporary_directory),
    }
    with subprocess.Popen([sys.executable, "-c", SLOW_SCRIPT, flag], env=environment) as process:
        try:
            assert wait_until(flag.exists) and any(path.is_file() for path in temporary_directory.rglob("*"))
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.terminate()

    def has_exited(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) >= 2 and wait_until(lambda: all(map(has_exited, children)), 20)
    assert not list(temporary_directory.iterdir())


def test_printing_escapes_characters_outside_the_code_page():
    result = whyfit.compare({"λ ≤ 1": Ridge()}, X, Y)
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as stream:
        print(result, flush=True)
    assert "\\u03bb <= 1" in stream.buffer.getvalue().decode("cp1252")
    assert "λ ≤ 1" in str(result)


def test_notebook_without_widgets_shows_only_the_result():
    source = (
        "import sys; sys.modules['ipywidgets'] = None\n"
        "import numpy as np, whyfit\n"
        "X = np.random.default_rng(0).normal(size=(60, 2))\n"
        "whyfit.learning_curve(whyfit.preset('tree', 'regression'), X, X[:, 0], [20, 40])"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    NotebookClient(notebook).execute()
    assert [output.output_type for output in notebook.cells[0].outputs] == ["execute_result"]


def test_concurrent_diagnoses_match_a_serial_call(unchanged_process_state):
    def compute_score(name):
        return whyfit.diagnose(whyfit.preset(name, "regression"), X, Y, cv=2, n_jobs=1).validation

    with ThreadPoolExecutor(3) as threads:
        assert next(threads.map(compute_score, ("linear", "tree", "knn"))) == compute_score("linear")
