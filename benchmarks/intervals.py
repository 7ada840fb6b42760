"""Measure the coverage of the 95% intervals of learning curves and bias-variance decompositions.

python benchmarks/intervals.py [--runs 200]

The true value of each estimand is measured by plain refits on many independent samples.
"""

import argparse
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit

ROW_COUNT, NOISE_SD, REFIT_COUNT = 300, 0.3, 600
MODELS = {"ridge": Ridge(), "k-NN": KNeighborsRegressor(), "tree": DecisionTreeRegressor()}


class Decomposition(NamedTuple):
    squared_bias: float
    variance: float


def sample_features(rng, row_count):
    return rng.uniform(-3, 3, (row_count, 1))


def compute_signal(X):
    return np.sin(2 * X[:, 0])


def sample_data(rng, row_count):
    X = sample_features(rng, row_count)
    return X, compute_signal(X) + NOISE_SD * rng.normal(size=row_count)


def compute_true_decomposition(model, train_size):
    """Return the squared bias and the variance of `model` over `REFIT_COUNT` independent training sets."""
    rng = np.random.default_rng(0)
    X = sample_features(rng, 4_000)
    y_pred = np.array(
        [clone(model).fit(*sample_data(rng, train_size)).predict(X) for _ in range(REFIT_COUNT)]
    )
    squared_bias = np.mean((y_pred.mean(axis=0) - compute_signal(X)) ** 2)
    return Decomposition(squared_bias, y_pred.var(axis=0, ddof=1).mean())


def check_coverage(model, half_size_truth, full_size_truth, seed):
    """Return whether each interval covers its true value on one sample, by the name of the estimand.

    The truths are the decompositions at half of a fold's training size and at all of it.
    """
    X, y = sample_data(np.random.default_rng([1, seed]), ROW_COUNT)
    options = {"random_state": seed, "n_jobs": 1}
    estimated = whyfit.bias_variance(model, X, y, **options)
    simulated = whyfit.simulate(
        model, compute_signal, sample_features, NOISE_SD, ROW_COUNT * 4 // 5, 40, **options
    )
    curve = whyfit.learning_curve(model, X, y, [1.0], scoring="mse", **options)
    estimate_and_truth = {
        "curve": (curve.track().points[0].validation, sum(full_size_truth) + NOISE_SD**2),
        "variance": (estimated.variance, half_size_truth.variance),
        "bias² + noise": (estimated.bias2_plus_noise, half_size_truth.squared_bias + NOISE_SD**2),
        "noise": (estimated.noise, NOISE_SD**2),
        "simulated variance": (simulated.variance, full_size_truth.variance),
        "simulated bias²": (
            simulated.bias2,
            full_size_truth.squared_bias - full_size_truth.variance / REFIT_COUNT,
        ),
    }
    is_covered = {
        name: estimate.low <= max(true_value, 0) <= estimate.high
        for name, (estimate, true_value) in estimate_and_truth.items()
        if estimate
    }
    return {**is_covered, "noise bound": estimated.noise_floor.upper >= NOISE_SD**2}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each model")
    run_count = parser.parse_args().runs
    for model_name, model in MODELS.items():
        truths = [
            compute_true_decomposition(model, size) for size in (ROW_COUNT * 2 // 5, ROW_COUNT * 4 // 5)
        ]
        runs = Parallel(-1)(delayed(check_coverage)(model, *truths, seed) for seed in range(run_count))
        rates = (
            f"{name} {np.mean([run[name] for run in runs if name in run]):.0%}" for name in max(runs, key=len)
        )
        print(f"{model_name:6}", ", ".join(rates), flush=True)


if __name__ == "__main__":
    main()
