"""Backtest the learning curve forecast, cross-validated by data set. With --write, save its parameters.

python benchmarks/forecast.py [--write]

Error rates come from LCDB (Mohr, Viering, Loog and van Rijn; MIT licence). Other losses come from
learning curves that this script measures on public tables.
"""

import argparse
import json
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tables import DATA_DIRECTORY, TABLES, load_leak_free_sample

import whyfit
from whyfit.stats import extrapolation
from whyfit.stats.extrapolation import ObservedLearningCurve, predict_with_correction

QUANTILES = np.array([0.05, 0.5, 0.95])
HIDDEN_SIZES, NETWORK_COUNT, EPOCH_COUNT = (64, 32), 3, 24
MIN_SIZE_FACTOR, MAX_SIZE_FACTOR = 1.3, 8.3  # of the forecast size to the last observed size


def read_lcdb_curves():
    """Yield the data set of each LCDB curve, and its sizes, validation errors, training errors and SDs."""
    points = pd.read_csv(DATA_DIRECTORY / "curves" / "lcdb_curves.csv.gz")
    columns = ["train_size", "val_error_mean", "train_error_mean", "val_error_sd"]
    for (dataset_id, _), curve in points.groupby(["dataset", "curve_id"]):
        yield dataset_id, curve.sort_values("train_size")[columns].fillna(0).to_numpy(float).T


def find_horizon_indices(sizes, last_index):
    """Return the indices of the `sizes` that are within the forecast range of `sizes[last_index]`."""
    size_factors = sizes / sizes[last_index]
    return np.flatnonzero((size_factors > MIN_SIZE_FACTOR) & (size_factors < MAX_SIZE_FACTOR))


def generate_examples(curves, rng):
    """Yield arrays of training examples with the columns: data set, features, scaled residual, loss scale.

    Each prefix of each curve is used twice, with points and optional series removed at random.
    """
    for dataset_id, (sizes, errors, train_errors, sds) in curves:
        for last_index in np.repeat(np.arange(2, len(sizes) - 1), 2):
            stride, max_points = rng.choice([1, 1, 1, 2, 2, 3]), rng.choice([3, 4, 6, 9, 40, 40, 40])
            observed = np.arange(last_index, -1, -stride if last_index >= 2 * stride else -1)[:max_points][
                ::-1
            ]
            optional_series = [
                series[observed] if rng.random() < 0.7 else None for series in (train_errors, sds)
            ]
            curve = ObservedLearningCurve(sizes[observed], errors[observed], *optional_series)
            horizon = rng.permutation(find_horizon_indices(sizes, last_index))[:3]
            if len(horizon):
                size_factors = sizes[horizon] / sizes[last_index]
                residuals = (errors[horizon] - curve.predict_baseline(size_factors)) / curve.loss_scale
                dataset_ids, scales = (
                    np.full(len(horizon), dataset_id),
                    np.full(len(horizon), curve.loss_scale),
                )
                yield np.column_stack([dataset_ids, curve.build_features(size_factors), residuals, scales])


def train_network(X, targets, loss_scales, seed):
    """Return the [weights, biases] of each layer of an MLP, trained with AdamW on the pinball loss."""
    rng = np.random.default_rng(seed)
    X, loss_weights = (
        X.astype(np.float32),
        (loss_scales**0.7 / np.mean(loss_scales**0.7))[:, None] * [1, 2, 1],
    )
    layers = [
        [(rng.normal(size=(fan_in, fan_out)) / fan_in**0.5).astype(np.float32), np.zeros(fan_out, np.float32)]
        for fan_in, fan_out in pairwise([X.shape[1], *HIDDEN_SIZES, len(QUANTILES)])
    ]
    moments = [[np.zeros((2, *parameter.shape), np.float32) for parameter in layer] for layer in layers]
    batches = [
        rows for _ in range(EPOCH_COUNT) for rows in np.array_split(rng.permutation(len(X)), len(X) // 256)
    ]
    for step, rows in enumerate(batches):
        activations = [X[rows]]
        for weights, biases in layers[:-1]:
            activations.append(np.maximum(activations[-1] @ weights + biases, 0))
        y_pred = (activations[-1] @ layers[-1][0] + layers[-1][1]) / 10
        delta = (((y_pred > targets[rows, None]) - QUANTILES) * loss_weights[rows] / len(rows)).astype(
            np.float32
        )
        learning_rate = 4e-3 * min(step / 100, 1 - step / len(batches))
        for layer, layer_moments, inputs in zip(layers[::-1], moments[::-1], activations[::-1], strict=True):
            gradients, delta = (inputs.T @ delta, delta.sum(axis=0)), (delta @ layer[0].T) * (inputs > 0)
            for parameter, (mean, mean_square), gradient in zip(layer, layer_moments, gradients, strict=True):
                mean += 0.1 * (gradient - mean)
                mean_square += 0.01 * (gradient**2 - mean_square)
                parameter -= learning_rate * (mean / (np.sqrt(mean_square) + 1e-8) + 0.05 * parameter)
    return [[parameter.astype(float).round(3) for parameter in layer] for layer in layers]


def train_ensemble(examples):
    """Return `NETWORK_COUNT` networks trained on `examples`, the stacked output of `generate_examples`."""
    return [
        train_network(examples[:, 1:-2], examples[:, -2], examples[:, -1], seed)
        for seed in range(NETWORK_COUNT)
    ]


def backtest_curves(curves, networks, size_factor):
    """Yield a row for each prefix of at least five points whose curve has a point at `size_factor`.

    The row holds the true error, the last observed error, the baseline forecast, and the three quantiles of
    the forecast with and then without training errors and SDs.
    """
    for _, (sizes, errors, train_errors, sds) in curves:
        for last_index in range(4, len(sizes)):
            for index in np.flatnonzero(np.abs(sizes / sizes[last_index] / size_factor - 1) < 0.05)[:1]:
                observed, factors = slice(last_index + 1), sizes[[index]] / sizes[last_index]
                full = ObservedLearningCurve(
                    sizes[observed], errors[observed], train_errors[observed], sds[observed]
                )
                minimal = ObservedLearningCurve(sizes[observed], errors[observed])
                forecasts = [
                    predict_with_correction(curve, factors, networks, 1.0)[:, 0] for curve in (full, minimal)
                ]
                yield np.r_[errors[index], full.last_loss, full.predict_baseline(factors), *forecasts]


def fit_error_rate_parameters():
    """Print the backtest on LCDB, and return the networks and the widening factor of their intervals."""
    curves = list(read_lcdb_curves())
    examples = np.vstack(list(generate_examples(curves, np.random.default_rng(0))))
    folds = np.array_split(np.random.default_rng(0).permutation(np.unique(examples[:, 0])), 5)
    *fold_ensembles, final_ensemble = Parallel(-1)(
        delayed(train_ensemble)(examples[~np.isin(examples[:, 0], fold)]) for fold in [*folds, []]
    )
    widening_factor = None
    for size_factor in (4, 2, 8):
        rows = [
            row
            for fold, networks in zip(folds, fold_ensembles, strict=True)
            for row in backtest_curves([curve for curve in curves if curve[0] in fold], networks, size_factor)
        ]
        y_true, last_observed, baseline, *quantiles = np.array(rows).T
        naive_mae = np.abs(last_observed - y_true).mean()
        print(f"{size_factor}x the rows, {len(y_true):,} cases: last value {100 * naive_mae:.2f} points")
        print(f"  power law blend {naive_mae / np.abs(baseline - y_true).mean():.2f} times better")
        forecasts = {"with train errors and SDs": quantiles[:3], "errors alone": quantiles[3:]}
        for name, (low, median, high) in forecasts.items():
            half_widths = np.where(y_true < median, median - low, high - median)
            required_widening = np.abs(y_true - median) / (half_widths + 1e-9)
            widening_factor = widening_factor or float(np.quantile(required_widening, 0.9).round(3))
            ratio, coverage = (
                naive_mae / np.abs(median - y_true).mean(),
                np.mean(required_widening <= widening_factor),
            )
            print(f"  {name}: {ratio:.2f} times better, 90% intervals cover {coverage:.1%}")
    networks = [
        [[parameter.tolist() for parameter in layer] for layer in network] for network in final_ensemble
    ]
    return {"widen": widening_factor, "networks": networks}


def backtest_table(table_name, preset):
    """Return (table, task, forecast error, last value's error, uncertainty scale) for each forecast.

    The three numbers are relative to the last observed loss.
    """
    X, y, task = load_leak_free_sample(table_name, 6_000)
    sizes = np.unique((len(y) * 0.79 / 2 ** np.arange(0, 7.0)).astype(int))
    model, scoring = whyfit.preset(preset, task), "mse" if task == "regression" else "brier"
    with warnings.catch_warnings(action="ignore"):
        result = whyfit.learning_curve(model, X, y, sizes[sizes >= 20], scoring=scoring, n_jobs=1)
    sizes, losses = result.to_frame().dropna()[["size", "validation"]].to_numpy(float).T
    rows = []
    for last_index in range(2, len(sizes) - 1):
        curve = ObservedLearningCurve(sizes[: last_index + 1], losses[: last_index + 1])
        horizon = find_horizon_indices(sizes, last_index)
        size_factors = sizes[horizon] / sizes[last_index]
        columns = (
            losses[horizon] - curve.predict_baseline(size_factors),
            losses[horizon] - curve.last_loss,
            curve.compute_uncertainty_scale(size_factors),
        )
        rows += [(table_name, task, *row) for row in np.transpose(columns) / curve.last_loss]
    return rows


def fit_other_loss_parameters():
    """Print the backtest on the public tables, and return the 5% and 95% quantiles of its scaled errors."""
    calls = (
        delayed(backtest_table)(name, preset)
        for name in TABLES
        for preset in ("linear", "tree", "forest", "boosting", "knn")
    )
    rows = [row for table_rows in Parallel(-1)(calls) for row in table_rows]
    cases = pd.DataFrame(rows, columns=["table", "task", "error", "naive_error", "uncertainty_scale"])
    scaled_errors = cases.error / cases.uncertainty_scale
    cases["is_covered"] = pd.concat(
        scaled_errors[cases.table == name].between(*scaled_errors[cases.table != name].quantile([0.05, 0.95]))
        for name in cases.table.unique()
    )
    for task, group in cases.groupby("task"):
        ratio, coverage = group.naive_error.abs().mean() / group.error.abs().mean(), group.is_covered.mean()
        print(
            f"{task} tables, {len(group)} cases: {ratio:.2f} times better, 90% intervals cover {coverage:.1%}"
        )
    return {"other_losses": scaled_errors.quantile([0.05, 0.95]).round(3).tolist()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="save the fitted parameters in the package")
    arguments = parser.parse_args()
    parameters = {**fit_error_rate_parameters(), **fit_other_loss_parameters()}
    if arguments.write:
        path = Path(extrapolation.__file__).with_name("forecast.json")
        path.write_text(json.dumps(parameters, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
