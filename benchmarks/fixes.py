"""Measure the test loss of each diagnosis' first fix, and the cost of the diagnosis in plain fits.

    python benchmarks/fixes.py [--families boosting forest linear] [--every 1] [--jobs 1]
    python benchmarks/fixes.py --large

Costs are ratios of processor time within one process, on one core.
"""

import argparse
import warnings
from time import process_time

import numpy as np
import pandas as pd
from holdout_tables import (
    MODEL_FACTORIES,
    build_pipeline,
    list_table_names,
    load_holdout_table,
    read_reference_losses,
)
from joblib import Parallel, delayed
from sklearn import clone
from sklearn.pipeline import make_pipeline
from tables import load_table
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds

import whyfit

MIN_REDUCIBLE_FRACTION = 0.08  # of the original loss that the reference removes, for a fix to be expected


def compute_test_loss(fitted, X_test, table):
    """Return the MSE or the Brier score of `fitted` on `X_test` and the test targets of `table`."""
    if table.task == "regression":
        return np.mean((fitted.predict(X_test) - table.y_test) ** 2)
    errors = fitted.predict_proba(X_test) - (table.y_test.to_numpy()[:, None] == fitted.classes_)
    return (errors**2).sum(axis=1).mean() / (2 if table.task == "binary" else 1)


def fit_and_score(model, table):
    """Return the test loss of a clone of `model` fitted on `table`, and the processor seconds of the fit."""
    start_time = process_time()
    fitted = clone(model).fit(table.X, table.y)
    fit_seconds = process_time() - start_time
    return compute_test_loss(fitted, table.X_test, table), fit_seconds


def evaluate_first_fix(table_name, family, reference_loss):
    """Return a record of the test loss before and after the first fix, as multiples of `reference_loss`."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)  # as a decorator it could not be pickled for the workers
    table = load_holdout_table(table_name)
    model = build_pipeline(family, table.task, table.X)
    original_loss, fit_seconds = min(fit_and_score(model, table) for _ in range(2))
    start_time = process_time()
    diagnosis = whyfit.diagnose(model, table.X, table.y, n_jobs=1)
    diagnosis_seconds = process_time() - start_time
    fix = diagnosis.best
    fixed_loss = fit_and_score(fix.estimator, table)[0] if fix else original_loss
    return {
        "table": table_name,
        "family": family,
        "before": original_loss / reference_loss,
        "after": fixed_loss / reference_loss,
        "fits": diagnosis_seconds / fit_seconds,
        "status": fix and fix.status,
        "fix": fix and fix.name[:60],
    }


@threadpool_limits.wrap(1)
def measure_large_table_cost(file_name):
    """Return the cost in plain fits of diagnosing 300 LightGBM trees on all rows of a table, shuffled."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    warnings.simplefilter("ignore")
    X, y, _ = load_table(file_name)
    order = np.random.RandomState(0).permutation(len(y))
    X, y = X.iloc[order].reset_index(drop=True), y.iloc[order].reset_index(drop=True)
    booster = (LGBMRegressor if y.nunique() > 2 else LGBMClassifier)(n_estimators=300, n_jobs=1, verbose=-1)
    model = make_pipeline(build_pipeline("linear", "regression", X)[0], booster)
    fit_seconds = measure_cpu_seconds(lambda: clone(model).fit(X, y), repeat=2)
    return measure_cpu_seconds(lambda: whyfit.diagnose(model, X, y, n_jobs=1)) / fit_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=list(MODEL_FACTORIES))
    parser.add_argument("--every", type=int, default=1, help="use only every n-th table")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--large", action="store_true", help="measure only the cost on two large tables")
    arguments = parser.parse_args()
    if arguments.large:
        for file_name in ("adult.csv.gz", "diamonds.csv.gz"):
            print(f"{file_name}: {measure_large_table_cost(file_name):.0f} fits")
        return
    reference_losses = read_reference_losses()
    calls = [
        delayed(evaluate_first_fix)(name, family, reference_losses[name])
        for name in list_table_names()[:: arguments.every]
        for family in arguments.families
    ]
    runs = pd.DataFrame(Parallel(arguments.jobs)(calls))
    print(runs.round(3).to_string())
    for family, group in [("all", runs), *runs.groupby("family")]:
        before, after = np.exp(np.log(group[["before", "after"]]).mean()) - 1
        print(
            f"{family}: {before:.1%} above the reference, then {after:.1%}; "
            f"median {group.fits.median():.0f} fits"
        )
    improvable, confirmed = (
        runs[runs.before > 1 / (1 - MIN_REDUCIBLE_FRACTION)],
        runs[runs.status == "confirmed"],
    )
    print(
        f"improvable, with a confirmed fix: {(improvable.status == 'confirmed').sum()} of {len(improvable)}"
    )
    print(
        f"confirmed, with lower test loss: {(confirmed.after < confirmed.before).sum()} of {len(confirmed)}"
    )


if __name__ == "__main__":
    main()
