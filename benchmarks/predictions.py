"""Measure the peak memory for a large Parquet data set, and the cost of `diff` in fits of boosting.

python benchmarks/predictions.py [--millions 20]
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds

from whyfit import diff


def make_prediction_table(seed, row_count, drift=0.0):
    """Return 20 features, `y` and `predicted`. `drift` shifts x3, and makes `y` depend on x4."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((row_count, 20), np.float32)).add_prefix("x")
    y_pred = 2 * X["x0"] + X["x1"] * X["x2"]
    X["x3"] += drift
    return X.assign(y=y_pred + drift * X["x4"] + rng.normal(size=row_count), predicted=y_pred)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=20)
    millions = parser.parse_args().millions
    with TemporaryDirectory() as directory:
        for index in range(millions * 4):
            make_prediction_table(index, 250_000).to_parquet(
                Path(directory, f"{index}.parquet"), compression=None
            )
        command = ["predictions", directory, "--target", "y", "--prediction", "predicted"]
        subprocess.run([sys.executable, "-m", "whyfit", *command], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{millions} million rows: {usage.ru_maxrss / 1e6:.2f} GB, {usage.ru_utime + usage.ru_stime:.0f} s")

    before, booster = make_prediction_table(0, 200_000), HistGradientBoostingRegressor(early_stopping=False)
    with threadpool_limits(1):
        fit_seconds = measure_cpu_seconds(booster.fit, before.iloc[:, :20], before["y"])
        for drift in (0.0, 0.7):
            after = make_prediction_table(1, 200_000, drift)
            diff_seconds = measure_cpu_seconds(diff, before, after, "y", "predicted")
            print(f"drift {drift}: {diff_seconds / fit_seconds:.2f} fits")


if __name__ == "__main__":
    main()
