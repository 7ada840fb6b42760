"""Timers that report the fastest of several calls."""

from time import perf_counter, process_time

MAX_CALLS = 20


def measure_wall_seconds(function, budget_seconds=1.0, min_calls=1):
    """Return the shortest wall time of `function()`, which is repeated until `budget_seconds` are used."""
    durations = []
    while len(durations) < min_calls or (sum(durations) < budget_seconds and len(durations) < MAX_CALLS):
        start_time = perf_counter()
        function()
        durations.append(perf_counter() - start_time)
    return min(durations)


def measure_cpu_seconds(function, *arguments, repeat=1):
    """Return the shortest processor time of `repeat` calls of `function(*arguments)`."""
    durations = []
    for _ in range(repeat):
        start_time = process_time()
        function(*arguments)
        durations.append(process_time() - start_time)
    return min(durations)
