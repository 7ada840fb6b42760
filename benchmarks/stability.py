"""Measure how often the first finding survives another seed, shuffled rows and reversed columns.

python benchmarks/stability.py [--families linear forest boosting] [--start 0] [--every 1] [--jobs 1]
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from holdout_tables import MODEL_FACTORIES, build_pipeline, list_table_names, load_holdout_table
from joblib import Parallel, delayed

import whyfit

# Each maps a table's features to the row order, the column order and the seed of a diagnosis.
VARIANTS = {
    "original": lambda X: (X.index, X.columns, 0),
    "seed": lambda X: (X.index, X.columns, 1),
    "rows": lambda X: (np.random.default_rng(0).permutation(X.index), X.columns, 0),
    "columns": lambda X: (X.index, X.columns[::-1], 0),
}


def find_first_code(table_name, family, variant):
    """Return the code of the first finding on a variant of the table, or "none"."""
    table = load_holdout_table(table_name)
    rows, columns, seed = VARIANTS[variant](table.X)
    X, y = table.X.loc[rows, columns].reset_index(drop=True), table.y.loc[rows].reset_index(drop=True)
    with warnings.catch_warnings(action="ignore"):
        result = whyfit.diagnose(build_pipeline(family, table.task, X), X, y, random_state=seed, n_jobs=1)
    return result.found[0].code if result.found else "none"


def main():
    changes = [variant for variant in VARIANTS if variant != "original"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=MODEL_FACTORIES, default=list(MODEL_FACTORIES))
    parser.add_argument("--changes", nargs="+", choices=changes, default=changes)
    parser.add_argument("--start", type=int, default=0, help="the index of the first table")
    parser.add_argument("--every", type=int, default=1, help="the stride over the tables")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    table_names = list_table_names()[options.start :: options.every]
    runs = list(itertools.product(table_names, options.families, ["original", *options.changes]))
    codes = pd.Series(
        Parallel(options.jobs)(delayed(find_first_code)(*run) for run in runs),
        pd.MultiIndex.from_tuples(runs, names=["table", "family", "variant"]),
    ).unstack()
    agrees = codes[options.changes].eq(codes["original"], axis=0)
    print(codes[~agrees.all(axis=1)].to_string(), end="\n\n")
    print(agrees.groupby("family").mean().round(2).to_string(), end="\n\n")
    for change, count in agrees.sum().items():
        print(f"{change}: the first finding agrees in {count} of {len(agrees)} runs")


if __name__ == "__main__":
    main()
