"""The Dask backend, with a real scheduler and two worker processes, on loopback."""

import json
import os
import threading
import time
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.ensemble import BaggingRegressor
from sklearn.tree import ExtraTreeRegressor

import whyfit
from whyfit.data.input_validation import build_dataset
from whyfit.execution.executor import Executor
from whyfit.execution.job import FitJob

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = X[:, 0] + RNG.normal(size=300)


@pytest.fixture(scope="module")
def scheduler_address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address


def test_cluster_option_gives_the_local_result(scheduler_address, command, tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    arguments = ("curve", "size", tmp_path / "t.csv", "--target", "y", "--model", "tree", "--json", "-")
    local, remote = (
        json.loads(command(*arguments, *extra_options)[1])["tracks"]
        for extra_options in ((), ("--cluster", scheduler_address))
    )
    assert local == remote


def count_scheduler_tasks(client):
    def count_tasks(dask_scheduler):
        return dask_scheduler.n_tasks

    return client.run_on_scheduler(count_tasks)


@pytest.mark.parametrize("use_joblib_backend", [False, True])
def test_single_job_submits_nothing_to_an_active_client(scheduler_address, use_joblib_backend):
    model = BaggingRegressor(ExtraTreeRegressor(), n_estimators=2)
    with (
        Client(scheduler_address) as client,
        parallel_config(backend="dask") if use_joblib_backend else nullcontext(),
    ):
        initial_count = count_scheduler_tasks(client)
        whyfit.diagnose(model, X, Y, cv=2, n_jobs=1)
        assert count_scheduler_tasks(client) == initial_count


@pytest.mark.parametrize("n_jobs", ["-1", "1"])
def test_cluster_option_submits_fits_for_any_n_jobs(scheduler_address, command, tmp_path, n_jobs):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    options = ("--target", "y", "--model", "tree", "--cluster", scheduler_address, f"--n-jobs={n_jobs}")
    with Client(scheduler_address, set_as_default=False) as client:
        initial_count = count_scheduler_tasks(client)
        command("curve", "size", tmp_path / "t.csv", *options)
        assert count_scheduler_tasks(client) > initial_count


def test_unpicklable_model_is_fitted_in_the_calling_process(scheduler_address):
    lock = threading.Lock()

    class UnpicklableTree(ExtraTreeRegressor):
        def fit(self, X, y):
            with lock:
                return super().fit(X, y)

    with Client(scheduler_address):
        assert whyfit.learning_curve(UnpicklableTree(), X, Y, [50, 100]).run.jobs == {"plain": 10}


def test_worker_killed_during_a_batch_does_not_change_the_result(scheduler_address, tmp_path):
    parent_pid = os.getpid()

    class CrashingTree(ExtraTreeRegressor):
        def fit(self, X, y):
            if os.getpid() != parent_pid:
                time.sleep(0.01)
                (tmp_path / f"{os.getpid()}-{time.time_ns()}").touch()
                if len(list(tmp_path.iterdir())) > 8 and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch(exist_ok=False)
                    os._exit(1)
            return super().fit(X, y)

    local = whyfit.learning_curve(CrashingTree(), X, Y, n_jobs=1).to_frame()
    with Client(scheduler_address):
        remote = whyfit.learning_curve(CrashingTree(), X, Y).to_frame()
    assert (tmp_path / "killed").exists() and remote.equals(local)


def test_restarting_all_workers_between_batches_does_not_change_the_result(scheduler_address):
    dataset = build_dataset(X, Y)[0]
    first, second = ([FitJob(ExtraTreeRegressor(), np.arange(n), (np.arange(200, 300),))] for n in (100, 150))
    with Client(scheduler_address) as client:
        executor = Executor()
        executor.run_jobs(dataset, first)
        client.wait_for_workers(2)
        client.restart_workers(list(client.nthreads()))
        (remote,) = executor.run_jobs(dataset, second)
    (local,) = Executor(n_jobs=1).run_jobs(dataset, second)
    assert np.array_equal(remote.predictions[0].value, local.predictions[0].value)
