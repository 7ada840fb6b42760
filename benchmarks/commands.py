"""Measure each command's wall time from a cold start, on a small and a large table, against a peer script.

python benchmarks/commands.py [commands] [lessons] [files] [ftrl]
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import measure_wall_seconds

import whyfit
from whyfit.io.tables import read_table
from whyfit.lessons import TOPICS

# The script that a user would write instead: read the table, and call scikit-learn on all cores.
PEER_SETUP = """
import sys, numpy, pandas, whyfit
from sklearn.model_selection import ShuffleSplit, cross_validate, learning_curve, validation_curve
X = pandas.read_csv(sys.argv[1]); y = X.pop("y"); model = whyfit.preset(sys.argv[2], "regression")
"""
PEER_CALL_BY_COMMAND = {
    "diagnose": "cross_validate(model, X, y, n_jobs=-1)",
    "curve size": "learning_curve(model, X, y, train_sizes=numpy.geomspace(1 / 24, 1, 8), n_jobs=-1)",
    "curve param": "validation_curve(model, X, y, param_name='model__' + sys.argv[3], "
    "param_range=range(10, 101, 10), n_jobs=-1)",
    "compare": "cross_validate(model, X, y, n_jobs=-1)",
    "bias-variance": "cross_validate(model, X, y, cv=ShuffleSplit(40, train_size=0.4, test_size=0.2), "
    "n_jobs=-1)",
}


def time_python(*arguments):
    """Return the wall seconds of a new Python process with `arguments`."""
    command = [sys.executable, *map(str, arguments)]
    return measure_wall_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 1.5)


time_whyfit = partial(time_python, "-m", "whyfit")


def write_table(path, row_count):
    """Write a CSV file with nine features and the target `y` to `path`, and return `path`."""
    rng = np.random.default_rng(row_count)
    table = pd.DataFrame(rng.normal(size=(row_count, 7)).round(4)).add_prefix("x")
    table["count"] = rng.integers(100, size=row_count)
    table["colour"] = rng.choice(["red", "green", "blue"], row_count)
    table["y"] = table.x0 * table.x1 + table.x2 + rng.normal(size=row_count)
    table.to_csv(path, index=False)
    return path


def benchmark_commands(directory):
    print(f"--help {time_whyfit('--help'):.2f} s, demo {time_whyfit('demo'):.2f} s")
    print(f"forecast {time_whyfit('forecast', '--sizes', '10,20,40', '--errors', '.4,.3,.25'):.2f} s")
    for row_count in (700, 70_000):
        path = write_table(directory / "table.csv", row_count)
        for preset, parameter in (("linear", "alpha"), ("boosting", "max_iter")):
            for command, peer_call in PEER_CALL_BY_COMMAND.items():
                sweep = ("--param", parameter, "--values", *range(10, 101, 10)) if "param" in command else ()
                seconds = time_whyfit(*command.split(), path, "--target", "y", "--model", preset, *sweep)
                ratio = time_python("-c", PEER_SETUP + peer_call, path, preset, parameter) / seconds
                print(
                    f"{row_count:>7,} rows, {preset:9}{command:15}{seconds:6.1f} s; "
                    f"the peer takes {ratio:.2f} times that",
                    flush=True,
                )


def benchmark_lessons(directory):
    import_seconds = time_python("-c", "import sklearn")
    ratios = {topic: round(time_whyfit("explain", topic) / import_seconds, 1) for topic in TOPICS}
    print(f"lessons, as multiples of importing scikit-learn ({import_seconds:.2f} s):", ratios)


def benchmark_csv_reader(directory):
    path = write_table(directory / "million.csv", 10**6)
    seconds = measure_wall_seconds(lambda: read_table(path, "y"), 2)
    pandas_seconds = measure_wall_seconds(lambda: pd.read_csv(path), 2)
    print(f"a million rows: {seconds:.2f} s, {seconds / pandas_seconds:.1f} times pandas.read_csv")


def benchmark_ftrl(directory):
    from river import linear_model, optim

    rng, row_count, river_row_count = np.random.default_rng(0), 10**6, 50_000
    X = whyfit.HashedCrosses(singles=True).fit_transform(rng.integers(50, size=(row_count, 5)))
    y = rng.random(row_count) < 0.3
    river_rows = [
        dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X[:river_row_count]
    ]

    def fit_river():
        model = linear_model.LogisticRegression(optim.FTRLProximal())
        for row, label in zip(river_rows, y.tolist(), strict=False):
            model.learn_one(row, label)

    seconds = measure_wall_seconds(lambda: whyfit.FTRLClassifier().fit(X, y), 6)
    river_seconds = measure_wall_seconds(fit_river) * row_count / river_row_count
    print(f"FTRL, a million rows: {seconds:.2f} s, {river_seconds / seconds:.0f} times river's rate")


BENCHMARKS = {
    "commands": benchmark_commands,
    "lessons": benchmark_lessons,
    "files": benchmark_csv_reader,
    "ftrl": benchmark_ftrl,
}

if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](Path(directory))
