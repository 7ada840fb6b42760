"""Measure the time and the peak memory, summed over all processes, of a diagnosis of large tables.

python benchmarks/large.py [WORD ...] [--model linear]
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil


def make_dense_data(row_count, column_count):
    """Return X, y and the size of X in bytes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    return X, X[:, :5].sum(axis=1) + X[:, 0] * X[:, 1] + rng.normal(size=row_count), X.nbytes


def make_sparse_data(row_count, column_count):
    """Return a CSR matrix X with up to 30 entries per row, y, and the size of X in bytes."""
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    indices = (column_count * rng.random(row_count * 30) ** 3).astype(np.int32)
    X = csr_matrix((np.ones(len(indices)), indices, np.arange(row_count + 1) * 30), (row_count, column_count))
    X.sum_duplicates()
    return X, X @ rng.normal(size=column_count) + 3 * rng.normal(size=row_count), 12 * X.nnz


def load_flights():
    """Return X, y and the size of X in bytes."""
    from tables import load_table

    X, y, _ = load_table("flights.csv.gz")
    return X, y, X.memory_usage(deep=True).sum()


LOADER_BY_CASE = {
    "200,000 x 50": lambda: make_dense_data(200_000, 50),
    "2,000,000 x 50": lambda: make_dense_data(2_000_000, 50),
    "10,000 x 2,000": lambda: make_dense_data(10_000, 2_000),
    "200,000 x 100,000 sparse": lambda: make_sparse_data(200_000, 100_000),
    "flights": load_flights,
}


def diagnose_case(case, preset):
    """Diagnose `case` in this process, and print the time, the findings and the memory target."""
    import whyfit

    X, y, table_bytes = LOADER_BY_CASE[case]()
    model = whyfit.preset(preset, "regression")
    result = whyfit.diagnose(model[-1] if "sparse" in case else model, X, y)
    codes = [finding.code for finding in result.found]
    print(f"{result.run.seconds:6.1f} s, {codes}, allowed {4 * table_bytes / 1e9 + 1:.2f} GB", end="")


def measure_peak_memory(process):
    """Wait for `process`, and return the peak proportional set size in bytes of it and its descendants."""
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            members = [parent, *parent.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in members))
        time.sleep(0.1)
    return peak_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="cases whose names contain one of these")
    parser.add_argument("--model", default="linear")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        diagnose_case(arguments.words[0], arguments.model)
        return
    for case in (case for case in LOADER_BY_CASE if any(word in case for word in arguments.words)):
        print(f"{case:26}", end="", flush=True)
        child = subprocess.Popen([sys.executable, __file__, case, "--model", arguments.model, "--child"])
        print(f", peak {measure_peak_memory(child) / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
