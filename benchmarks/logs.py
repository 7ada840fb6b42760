"""Measure the accuracy of the first finding on generated training logs, and the cost of a million steps.

python benchmarks/logs.py [--runs 200] [--seed N]
"""

import argparse
import re
import secrets
import time
import timeit
import tracemalloc
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import whyfit

# A code's index is part of its random seed.
LOG_CODES = ("overfit", "still-improving", "plateau", "diverged", "unstable", "not-learning", "restarted")
NUMBER_PATTERN = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
LINE_TEMPLATES = {
    "a plain loop": "step {} loss: {:.4f} val_loss: {:.4f}\n",
    "XGBoost": "[{}]\tvalidation_0-rmse:{:.5f}\tvalidation_1-rmse:{:.5f}\n",
    "a logger": "2024-05-01 12:00:03,120 - INFO - Step [{}/1000000], Train Loss: {}, Val Loss: {}\n",
}


def generate_log(code, rng):
    """Return the columns of a log that should give the finding `code`.

    It has 15 to 2,000 points, a random scale, and AR(1) noise with an SD of 0.2% to 2% of the loss decrease.
    """
    min_length = 30 if code in ("unstable", "restarted") else 15
    length = int(np.exp(rng.uniform(np.log(min_length), np.log(2_000))))
    progress, steps = np.linspace(0, 1, length), np.arange(length)
    decay_rate = rng.uniform(0.7, 2) if code == "still-improving" else rng.uniform(9, 25)
    asymptote, generalization_gap = rng.uniform(0.1, 1), rng.uniform(0, 0.2)
    if code == "restarted":
        restart_index = int(length * rng.uniform(0.3, 0.7))
        steps = np.r_[np.arange(restart_index), np.arange(length - restart_index)]
        progress = steps / restart_index
    train = asymptote + np.exp(-decay_rate * progress) * (code != "not-learning")
    validation = train + generalization_gap
    if code == "plateau" and rng.random() < 0.5:
        train = train - 0.5 * asymptote * progress  # the training loss often keeps decreasing
    if code == "overfit":
        onset, increase, exponent = rng.uniform(0.25, 0.6), rng.uniform(0.15, 0.8), rng.uniform(0.8, 2)
        validation = validation + increase * (np.maximum(progress - onset, 0) / (1 - onset)) ** exponent
        train = train - 0.8 * asymptote * progress
    if code == "diverged":
        since_onset = np.maximum(progress - rng.uniform(0.3, 0.8), 0)
        becomes_nan = rng.random() < 0.5
        excess = (
            np.where(since_onset > 0, np.nan, 0)
            if becomes_nan
            else np.expm1(rng.uniform(4, 30) * since_onset)
        )
        train, validation = train + excess, validation + excess
    if code == "unstable":
        spikes, height = np.zeros(length), rng.uniform(0.7, 3)
        spikes[rng.choice(np.arange(length // 5, length - 2, 3), rng.integers(3, 7), replace=False)] = height
        train, validation = train + spikes, validation + spikes
    autocorrelation, noise_sd = rng.choice([0, 0, 0.5, 0.8]), np.exp(rng.uniform(np.log(0.002), np.log(0.02)))
    innovations = rng.normal(size=(2, length))
    noise = noise_sd * lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)
    scale = 10 ** rng.uniform(-3, 4)
    return {
        "epoch": steps,
        "loss": scale * (train + noise[0] / 2),
        "val_loss": scale * (validation + noise[1]),
    }


def print_accuracy(run_count, seed):
    accuracies = []
    for index, code in enumerate(LOG_CODES):
        rng = np.random.default_rng([seed, index])
        counts = Counter(
            whyfit.diagnose_log(generate_log(code, rng)).findings[0].code for _ in range(run_count)
        )
        accuracies.append(counts[code] / run_count)
        print(f"{code:18}{accuracies[-1]:8.1%}   {dict(counts)}")
    print(f"correct first finding: {np.mean(accuracies):.1%}")


def time_call(function, argument):
    """Return the shortest processor time of three calls of `function(argument)`, with the GC disabled."""
    return min(timeit.repeat(lambda: function(argument), timer=time.process_time, number=1, repeat=3))


def benchmark_large_logs(directory):
    progress = np.linspace(0, 1, 10**6)
    losses = 0.3 + np.exp(-10 * progress) + 0.02 * np.random.default_rng(0).normal(size=(2, len(progress)))
    frame = pd.DataFrame({"step": np.arange(len(progress)), "loss": losses[0], "val_loss": losses[1] + 0.1})
    frame.to_csv(path := directory / "log.csv", index=False)
    seconds, html = time_call(whyfit.diagnose_log, path), whyfit.diagnose_log(path).to_html()
    print(
        f"a million rows: {seconds:.2f} s, "
        f"{seconds / time_call(pd.read_csv, path):.1f} times pandas.read_csv; "
        f"page {len(html) // 1000} kB"
    )
    for name, template in LINE_TEMPLATES.items():
        for line_count in (10**5, 10**6):
            text = "".join(template.format(*row) for row in frame[:line_count].itertuples(index=False))
            (path := directory / "run.log").write_text(text, encoding="utf-8")
            seconds = time_call(whyfit.diagnose_log, path)
            tracemalloc.start()
            whyfit.diagnose_log(path)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            ratio = seconds / time_call(NUMBER_PATTERN.findall, text)
            print(
                f"{line_count:,} lines of {name}: {seconds:.2f} s, {ratio:.2f} times re.findall; "
                f"{peak_bytes / len(text):.1f} bytes of memory per byte of the file"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each finding; 0 runs only the timings")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random by default")
    arguments = parser.parse_args()
    print("seed", arguments.seed)
    if arguments.runs:
        print_accuracy(arguments.runs, arguments.seed)
    with TemporaryDirectory() as directory:
        benchmark_large_logs(Path(directory))


if __name__ == "__main__":
    main()
