"""Estimate the speedup on a cluster from job durations that are measured on one core.

Each job of a batch is assigned to the least loaded worker. All work other than refits is serial.
"""

import heapq
from time import perf_counter
from unittest.mock import patch

from distributed import Client, LocalCluster
from speed import make_linear_data
from timing import measure_wall_seconds

import whyfit
from whyfit.execution.executor import Executor

WORKER_COUNTS = (2, 10, 100)


def measure_job_durations(function):
    """Return the seconds of each job of each batch that `function()` runs, and the seconds of the call."""
    batches, stream_results = [], Executor._stream_results

    def stream_timed_results(executor, dataset, jobs):
        batches.append([])
        start_time = perf_counter()
        for result in stream_results(executor, dataset, jobs):
            batches[-1].append(perf_counter() - start_time)
            yield result
            start_time = perf_counter()

    start_time = perf_counter()
    with patch.object(Executor, "_stream_results", stream_timed_results):
        function()
    return batches, perf_counter() - start_time


def simulate_makespan(durations, worker_count, dispatch_seconds):
    """Return the seconds until the last job ends, if the scheduler sends one every `dispatch_seconds`."""
    finish_times = [0.0] * worker_count
    for position, duration in enumerate(durations, 1):
        heapq.heapreplace(finish_times, max(finish_times[0], position * dispatch_seconds) + duration)
    return max(finish_times)


def measure_dispatch_seconds():
    """Return the round-trip time of an empty task on a local Dask cluster."""
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        return measure_wall_seconds(lambda: client.submit(int, pure=False).result())


def main():
    dispatch_seconds = measure_dispatch_seconds()
    print(f"a task's round trip: {1000 * dispatch_seconds:.1f} ms")
    X, y = make_linear_data(10_000, 20)
    model = whyfit.preset("boosting", "regression")
    functions = {
        "diagnose": lambda: whyfit.diagnose(model, X, y, n_jobs=1),
        "learning_curve": lambda: whyfit.learning_curve(model, X, y, n_jobs=1),
        "bias_variance, 100 rounds": lambda: whyfit.bias_variance(model, X, y, rounds=100, n_jobs=1),
    }
    for name, function in functions.items():
        batches, total_seconds = measure_job_durations(function)
        serial_seconds = total_seconds - sum(map(sum, batches))
        speedups = []
        for worker_count in WORKER_COUNTS:
            parallel_seconds = sum(
                simulate_makespan(batch, worker_count, dispatch_seconds) for batch in batches
            )
            speedups.append(f"{total_seconds / (serial_seconds + parallel_seconds):.1f}x on {worker_count}")
        print(f"{name}: {total_seconds:.0f} s on one core;", ", ".join(speedups))


if __name__ == "__main__":
    main()
