"""Measure how often the log of a real training run gives the finding that the run was configured to have.

python benchmarks/trained_logs.py [--runs 3] [--seed N] [--log-directory PATH] [--only keras ...]

It needs torch, keras, lightning, transformers, accelerate and skorch beside the `dev` extra. A run is correct
only if its log file, its console output and its fitted model all give that finding first.
"""

import argparse
import secrets
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from logs import LOG_CODES
from trainers.data import make_regression_sets

import whyfit

# A library's index is part of its random seed.
MODULE_BY_LIBRARY = {
    **dict.fromkeys(("keras", "lightning", "trainer", "skorch"), "networks"),
    **dict.fromkeys(("xgboost", "lightgbm", "catboost"), "boosters"),
}
APPENDING_LIBRARIES = ("keras", "lightning")  # the others overwrite their log file on a restart


def run_training(library, code, seed, directory):
    """Return the logs of a run with the fault `code`, by source. A run that is already on disk is reused."""
    console_path, logs = directory.with_suffix(".out"), {}
    logs["console"] = console_path
    if code != "restarted" or library in APPENDING_LIBRARIES:
        logs["file"] = directory
    if console_path.exists():
        return logs
    module = import_module(f"trainers.{MODULE_BY_LIBRARY[library]}")
    rng = np.random.default_rng([seed, LOG_CODES.index(code), list(MODULE_BY_LIBRARY).index(library)])
    config = module.sample_config(code, rng)
    train_set, validation_set = make_regression_sets(config.train_size, config.noise_sd, rng)
    directory.mkdir(parents=True, exist_ok=True)
    with console_path.open("w", newline="") as stream, redirect_stdout(stream), redirect_stderr(stream):
        for attempt in range(2 if code == "restarted" else 1):
            model = module.TRAINERS[library](config, train_set, validation_set, directory, seed + 2 * attempt)
    return logs | ({"model": model} if model is not None and code != "restarted" else {})


def find_first_code(log):
    """Return the code of the first finding for `log`, "nothing" if it has none, or "rejected"."""
    try:
        found = whyfit.diagnose_log(log).found
    except whyfit.InputError:
        return "rejected"
    return found[0].code if found else "nothing"


def print_accuracy(libraries, seeds, log_directory):
    correct_counts, run_counts = Counter(), Counter()
    for library in libraries:
        for code in LOG_CODES:
            for seed in seeds:
                logs = run_training(library, code, seed, log_directory / f"{library}-{code}-{seed}")
                code_by_source = {source: find_first_code(log) for source, log in logs.items()}
                run_counts.update((library, code, "all"))
                if set(code_by_source.values()) == {code}:
                    correct_counts.update((library, code, "all"))
                else:
                    print(f"missed {library}-{code}-{seed}: {code_by_source}", flush=True)
    for group in (*libraries, *LOG_CODES, "all"):
        correct_count, run_count = correct_counts[group], run_counts[group]
        print(f"{group:18}{correct_count:4} of {run_count:<4}{correct_count / run_count:8.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="for each library and finding")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random by default")
    parser.add_argument("--log-directory", type=Path, help="where to keep the logs; temporary by default")
    parser.add_argument("--only", nargs="+", choices=MODULE_BY_LIBRARY, default=list(MODULE_BY_LIBRARY))
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    with TemporaryDirectory() as temporary_directory:
        print_accuracy(arguments.only, seeds, arguments.log_directory or Path(temporary_directory))


if __name__ == "__main__":
    main()
