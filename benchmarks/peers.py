"""Compare a diagnosis on the holdout tables with FLAML's best model, and with the cost of skore's checks.

    pip install flaml skore
    python benchmarks/peers.py [flaml] [skore] [--every 1] [--jobs 1]

All run on one core, with default histogram boosting after imputing, scaling and one-hot encoding.
"""

import argparse
import warnings
from time import process_time

import numpy as np
import pandas as pd
from fixes import compute_test_loss, fit_and_score
from holdout_tables import build_pipeline, list_table_names, load_holdout_table, read_reference_losses
from joblib import Parallel, delayed
from sklearn import clone
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import whyfit

FLAML_BUDGET_FACTORS = (1, 2)  # multiples of the diagnosis' run time


def compute_flaml_loss(model, table, budget_seconds):
    """Return the test loss of FLAML's best model within `budget_seconds`, after `model`'s preprocessing."""
    from flaml import AutoML

    preprocessor, search = clone(model[0]).fit(table.X), AutoML()
    is_regression = table.task == "regression"
    search.fit(
        preprocessor.transform(table.X),
        table.y.to_numpy(),
        task="regression" if is_regression else "classification",
        metric="mse" if is_regression else "log_loss",
        time_budget=budget_seconds,
        n_jobs=1,
        seed=0,
        verbose=0,
    )
    return compute_test_loss(search, preprocessor.transform(table.X_test), table)


def measure_skore_seconds(model, table):
    """Return the processor seconds that skore's checks take on five folds."""
    import skore

    start_time = process_time()
    with skore.configuration(show_progress=False):
        skore.evaluate(make_pipeline(*model), table.X, table.y, splitter=5).checks.summarize()
    return process_time() - start_time


def compare_on_table(table_name, reference_loss, peers):
    """Return a record of test losses as multiples of `reference_loss`, and of costs in plain fits."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    table = load_holdout_table(table_name)
    model = build_pipeline("boosting", table.task, table.X)
    original_loss, fit_seconds = min(fit_and_score(model, table) for _ in range(2))
    start_time = process_time()
    fix = whyfit.diagnose(model, table.X, table.y, n_jobs=1).best
    diagnosis_seconds = process_time() - start_time
    fixed_loss = fit_and_score(fix.estimator, table)[0] if fix else original_loss
    record = {
        "table": table_name,
        "fits": diagnosis_seconds / fit_seconds,
        "original": original_loss / reference_loss,
        "whyfit": fixed_loss / reference_loss,
    }
    for factor in FLAML_BUDGET_FACTORS if "flaml" in peers else ():
        flaml_loss = compute_flaml_loss(model, table, factor * diagnosis_seconds)
        record[f"FLAML, {factor} × the time"] = flaml_loss / reference_loss
    if "skore" in peers:
        record["skore's fits"] = measure_skore_seconds(model, table) / fit_seconds
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=["flaml", "skore"])
    parser.add_argument("--every", type=int, default=1, help="use only every n-th table")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    reference_losses = read_reference_losses()
    calls = (
        delayed(compare_on_table)(name, reference_losses[name], arguments.peers)
        for name in list_table_names()[:: arguments.every]
    )
    runs = pd.DataFrame(Parallel(arguments.jobs)(calls)).set_index("table")
    print(runs.round(3).to_string())
    for name, values in runs.items():
        if "fits" in name:
            print(f"{name}: median {values.median():.0f}")
        else:
            print(f"{name}: {np.exp(np.log(values).mean()) - 1:.1%} above the reference")


if __name__ == "__main__":
    main()
