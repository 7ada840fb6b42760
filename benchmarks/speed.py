"""Measure speedups: a peer's time divided by whyfit's, for the same work in the same run.

python benchmarks/speed.py [shortcuts] [black-box] [diagnosis] [--scale 1.0]

`--scale` multiplies the row counts.
"""

import argparse
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlxtend.evaluate import bias_variance_decomp
from sklearn import clone, ensemble, linear_model, model_selection, neighbors, neural_network, svm
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from tables import DATA_DIRECTORY
from threadpoolctl import threadpool_limits
from timing import measure_wall_seconds
from xgboost import XGBRegressor

import whyfit

TRAIN_SIZES, BOOTSTRAP_ROUNDS = np.linspace(0.1, 1, 10), 200
FOLDS = model_selection.KFold(5, shuffle=True, random_state=0)
SIZE_CURVE, SWEEP, BOOTSTRAP = ANALYSES = ("size curve", "parameter sweep", "bootstrap")


class Workload(NamedTuple):
    name: str
    model: Any
    data: tuple[Any, Any]
    param_name: str
    param_range: Any
    analyses: tuple[str, ...] = ANALYSES  # those that are timed


def make_linear_data(row_count, column_count, is_binary=False):
    """Return standard normal X and a noisy linear y, which is thresholded at 0 if `is_binary`."""
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, column_count))
    y = X @ rng.normal(size=column_count) / column_count**0.5 + rng.normal(size=row_count)
    return X, (y > 0).astype(int) if is_binary else y


def generate_workloads(scale):
    """Yield a `Workload` for each model family with a fast path, with row counts multiplied by `scale`."""

    def make_data(row_count, column_count, is_binary=False):
        return make_linear_data(int(row_count * scale), column_count, is_binary)

    penalties, tree_counts = np.geomspace(1e-3, 100, 10), range(10, 101, 10)
    X = np.random.default_rng(0).uniform(-3, 3, (int(240 * scale), 1))
    y = np.sin(2 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.3, len(X))
    model = make_pipeline(
        PolynomialFeatures(9, include_bias=False), StandardScaler(), linear_model.Ridge(0.01)
    )
    yield Workload("polynomial ridge", model, (X, y), "ridge__alpha", penalties)
    model = make_pipeline(StandardScaler(), linear_model.Ridge())
    yield Workload("scaler + ridge", model, make_data(100_000, 50), "ridge__alpha", penalties)
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
    yield Workload(
        "scaler + logistic", model, make_data(20_000, 50, True), "logisticregression__C", penalties
    )
    model, alphas = linear_model.Lasso(0.01), np.geomspace(1e-4, 0.3, 10)
    yield Workload("lasso", model, make_data(20_000, 50), "alpha", alphas, (SIZE_CURVE, SWEEP))
    model = neighbors.KNeighborsRegressor()
    yield Workload("k-NN", model, make_data(4_000, 20), "n_neighbors", range(1, 30, 3))
    for name, model, shape, param_name in (
        ("forest", ensemble.RandomForestRegressor(), (500, 10), "n_estimators"),
        ("boosting", ensemble.HistGradientBoostingRegressor(), (4_000, 10), "max_iter"),
        ("LightGBM", LGBMRegressor(n_jobs=1, verbose=-1), (10_000, 20), "n_estimators"),
        ("XGBoost", XGBRegressor(n_jobs=1), (10_000, 10), "n_estimators"),
    ):
        yield Workload(name, model, make_data(*shape), param_name, tree_counts, (SWEEP,))

    X, y = make_data(20_000, 14, True)
    frame = pd.DataFrame(X).rename(columns=str).mask(X > 2.5)
    numeric_columns, text_columns = list(frame.columns[:8]), list(frame.columns[8:])
    frame[text_columns] = np.clip(X[:, 8:] * 1.5, -2, 2).round().astype(int).astype(str)
    preprocessor = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric_columns),
        (OneHotEncoder(handle_unknown="ignore"), text_columns),
    )
    name, model = (
        "ColumnTransformer + logistic",
        make_pipeline(preprocessor, linear_model.LogisticRegression()),
    )
    yield Workload(name, model, (frame, y), "logisticregression__C", penalties, (SIZE_CURVE, SWEEP))


def make_call_pairs(workload):
    """Return the peer's call and whyfit's equivalent call for `workload`, for each of `ANALYSES`."""
    model, (X, y) = workload.model, workload.data
    scoring = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
    options = {"cv": FOLDS, "scoring": scoring, "n_jobs": 1}
    size_options = {"train_sizes": TRAIN_SIZES, "shuffle": True, **options}
    sweep_options = {"param_name": workload.param_name, "param_range": list(workload.param_range), **options}
    train_size, loss = len(y) * 4 // 5, "0-1_loss" if is_classifier(model) else "mse"
    train_set, test_set = (X[:train_size], y[:train_size]), (X[train_size:], y[train_size:])
    return {
        SIZE_CURVE: (
            lambda: model_selection.learning_curve(model, X, y, **size_options),
            lambda: whyfit.learning_curve(model, X, y, **size_options),
        ),
        SWEEP: (
            lambda: model_selection.validation_curve(model, X, y, **sweep_options),
            lambda: whyfit.validation_curve(model, X, y, **sweep_options),
        ),
        BOOTSTRAP: (
            lambda: bias_variance_decomp(clone(model), *train_set, *test_set, loss, BOOTSTRAP_ROUNDS, 0),
            lambda: whyfit.bias_variance(
                model, *train_set, "bootstrap", BOOTSTRAP_ROUNDS, loss, validation=test_set, n_jobs=1
            ),
        ),
    }


def print_row(label, cells):
    print(f"{label:32}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def benchmark_fast_paths(scale):
    print_row("one thread each", ANALYSES)
    for workload in generate_workloads(scale):
        cells, call_pairs = dict.fromkeys(ANALYSES, ""), make_call_pairs(workload)
        for analysis in workload.analyses:
            peer_call, whyfit_call = call_pairs[analysis]
            with threadpool_limits(1):
                seconds = measure_wall_seconds(whyfit_call)
                cells[analysis] = f"{measure_wall_seconds(peer_call) / seconds:.1f} ({seconds * 1000:.0f} ms)"
        print_row(workload.name, cells.values())


def benchmark_black_box_models(scale):
    """Print the speedups without a fast path. Each call runs at least twice, so that its pool is warm."""
    print_row("size curve, all cores", ("over default", "over n_jobs=-1"))
    X, y = make_linear_data(int(4_000 * scale), 12)
    options = {"train_sizes": TRAIN_SIZES, "cv": FOLDS, "shuffle": True, "scoring": "neg_mean_squared_error"}
    network = neural_network.MLPRegressor(max_iter=40)
    for model in (svm.SVR(), ensemble.RandomForestRegressor(15), network, linear_model.HuberRegressor()):
        seconds = measure_wall_seconds(partial(whyfit.learning_curve, model, X, y, **options), min_calls=2)
        peer_call = partial(model_selection.learning_curve, model, X, y, **options)
        peer_times = [
            measure_wall_seconds(partial(peer_call, n_jobs=n_jobs), min_calls=2) for n_jobs in (None, -1)
        ]
        print_row(type(model).__name__, [f"{peer_seconds / seconds:.2f}" for peer_seconds in peer_times])


def benchmark_diagnosis(scale):
    path = DATA_DIRECTORY / "tables" / "california_housing.csv.gz"
    if not path.exists():
        print("no shared data")
        return
    frame = pd.read_csv(path).dropna().sample(int(5_000 * scale), random_state=0).select_dtypes("number")
    X, y = frame.drop(columns="median_house_value"), frame.median_house_value
    print_row("diagnosis, all cores", ("seconds", "plain fits"))
    ridge = make_pipeline(StandardScaler(), linear_model.Ridge())
    for model in (ridge, ensemble.HistGradientBoostingRegressor(), ensemble.RandomForestRegressor(30)):
        with threadpool_limits(1):
            fit_seconds = measure_wall_seconds(lambda model=model: clone(model).fit(X, y))
        seconds = measure_wall_seconds(partial(whyfit.diagnose, model, X, y), budget_seconds=0.1)
        print_row(type(model).__name__, (f"{seconds:.2f}", f"{seconds / fit_seconds:.1f}"))


BENCHMARKS = {
    "shortcuts": benchmark_fast_paths,
    "black-box": benchmark_black_box_models,
    "diagnosis": benchmark_diagnosis,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.benchmarks or BENCHMARKS:
        BENCHMARKS[name](arguments.scale)


if __name__ == "__main__":
    main()
