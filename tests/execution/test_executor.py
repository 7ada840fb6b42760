import gc
import os
import threading
import time
import warnings
import weakref

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

import whyfit
from whyfit.data.input_validation import build_dataset
from whyfit.errors import BudgetExceededError
from whyfit.execution.executor import Executor
from whyfit.execution.job import FitJob
from whyfit.execution.joblib_backend import ProcessPool
from whyfit.execution.preprocessing import TransformerCache

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X[:, 0] + RNG.normal(size=200)
DATASET = build_dataset(X, Y)[0]


def make_slow_model(fault=None):
    """Return a slow regressor whose class is local, so that it is pickled by value and needs no import."""
    parent_pid = os.getpid()

    class SlowRegressor(RegressorMixin, BaseEstimator):
        def __init__(self, extra=None):
            self.extra = extra

        def fit(self, X, y):
            time.sleep(0.03)
            if fault == "die" and os.getpid() != parent_pid:
                os._exit(1)
            warnings.warn(f"fitted {'here' if os.getpid() == parent_pid else 'elsewhere'}", stacklevel=1)
            self.mean_ = np.nan if fault == "nan" else y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

        def __sklearn_clone__(self):
            return type(self)(self.extra)

    return SlowRegressor(threading.Lock() if fault == "lock" else None)


def make_jobs(model, job_count=12):
    return [FitJob(model, np.arange(start, 100), (np.arange(100, 200),)) for start in range(job_count)]


@pytest.fixture
def process_pool():
    ProcessPool.start_workers(2, "sklearn")
    deadline = time.monotonic() + 120
    while not ProcessPool.is_ready(2):
        assert time.monotonic() < deadline, "the worker processes did not start"
        time.sleep(0.05)


def test_duplicate_jobs_are_fitted_once():
    executor = Executor(n_jobs=1)
    for _ in range(2):
        executor.run_jobs(DATASET, make_jobs(ExtraTreeRegressor(), 3) + make_jobs(ExtraTreeRegressor(), 3))
    assert executor.summarize_run().jobs == {"plain": 3}


def test_worker_processes_return_the_serial_results_and_their_warnings(process_pool):
    executor = Executor(n_jobs=2)
    means = [
        result.predictions[0].value[0] for result in executor.run_jobs(DATASET, make_jobs(make_slow_model()))
    ]
    assert means == [Y[start:100].mean() for start in range(12)]
    assert set(executor.summarize_run().warnings) == {
        "UserWarning: fitted here",
        "UserWarning: fitted elsewhere",
    }


def test_unseeded_model_gives_the_same_result_for_any_n_jobs(process_pool):
    frames = [
        whyfit.learning_curve(RandomForestRegressor(8), X, Y, n_jobs=n_jobs).to_frame() for n_jobs in (1, 2)
    ]
    assert frames[0].equals(frames[1])


def test_unpicklable_model_is_fitted_in_the_calling_process(process_pool):
    executor = Executor(n_jobs=2)
    executor.run_jobs(DATASET, make_jobs(make_slow_model("lock")))
    assert executor.summarize_run().warnings == {"UserWarning: fitted here": 12}


def test_worker_crash_raises_input_error(process_pool):
    with pytest.raises(whyfit.InputError, match="worker process died"):
        Executor(n_jobs=2).run_jobs(DATASET, make_jobs(make_slow_model("die")))


def make_recording_scaler(log_path):
    """Return a scaler that appends its process id to `log_path` on every fit."""

    class RecordingScaler(StandardScaler):
        def fit(self, X, y=None):
            with log_path.open("a") as log:
                print(os.getpid(), file=log)
            return super().fit(X, y)

    return RecordingScaler()


def test_transformer_cache_survives_the_end_of_another_run(tmp_path):
    executor, scaler = Executor(n_jobs=1), make_recording_scaler(tmp_path / "fits")
    for depth in (1, 2):
        executor.run_jobs(DATASET, make_jobs(make_pipeline(scaler, ExtraTreeRegressor(max_depth=depth)), 1))
        Executor(n_jobs=1)
        gc.collect()
    assert len((tmp_path / "fits").read_text().split()) == 1


def test_transformer_cache_is_released_after_the_call(monkeypatch):
    caches, transform_inputs = weakref.WeakSet(), TransformerCache.transform_inputs

    def record_cache(cache, *arguments):
        caches.add(cache)
        return transform_inputs(cache, *arguments)

    monkeypatch.setattr(TransformerCache, "transform_inputs", record_cache)
    executor = Executor(n_jobs=1)
    executor.run_jobs(DATASET, make_jobs(make_pipeline(StandardScaler(), ExtraTreeRegressor()), 1))
    assert len(caches) == 1
    curve = whyfit.learning_curve(make_pipeline(StandardScaler(), ExtraTreeRegressor()), X, Y, n_jobs=1)
    del executor
    gc.collect()
    assert curve.run.jobs and not caches


def test_each_worker_process_fits_a_shared_transformer_once(process_pool, tmp_path):
    scaler, model = make_recording_scaler(tmp_path / "fits"), make_slow_model()
    batch = [make_jobs(make_pipeline(scaler, type(model)(extra)), 1)[0] for extra in range(16)]
    Executor(n_jobs=2).run_jobs(DATASET, batch)
    process_ids = (tmp_path / "fits").read_text().split()
    assert 1 < len(process_ids) == len(set(process_ids))


def test_nan_prediction_is_counted_as_a_failure():
    executor = Executor(n_jobs=1)
    executor.run_jobs(DATASET, make_jobs(make_slow_model("nan"), 2))
    assert executor.summarize_run().failures == {"ValueError: the model predicted NaN or infinity": 2}


def test_exceeded_budget_stops_the_batch_and_caches_finished_jobs():
    executor, batch = Executor(n_jobs=1, budget=0.5), make_jobs(make_slow_model(), 60)
    with pytest.raises(BudgetExceededError):
        executor.run_jobs(DATASET, batch)
    assert 0 < sum(result is not None for result in executor.get_cached_results(DATASET, batch)) < 60
