"""Lesson: the bootstrap estimates variance, but cannot separate bias from noise."""

import numpy as np
from sklearn.linear_model import LinearRegression

from whyfit.analysis.bias_variance import bias_variance
from whyfit.arrays import FloatArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import XYSample, fit_polynomial, make_legendre_features, simulate_polynomial
from whyfit.results.charts import Axis

DEGREES = (1, 5, 9)


def _compute_true_mean(x: FloatArray) -> FloatArray:
    return np.sin(2 * x)


def build_lesson(
    builder: LessonBuilder, noise: float = 0.3, rows: int = 120, rounds: int = 32, seed: int = 0
) -> None:
    rng = np.random.default_rng(seed)
    x, grid = rng.uniform(-3, 3, rows), np.linspace(-2.8, 2.8, 60)
    sample, test_sample = (
        XYSample(inputs, _compute_true_mean(inputs) + noise * rng.normal(size=len(inputs)))
        for inputs in (x, grid)
    )
    builder.add_lead("Resampling one sample can estimate variance. It can't separate bias from noise.")
    builder.add_step(
        f"The truth is sin(2x), with noise of SD {format_decimal(noise)}. Fit {rounds} times on fresh "
        f"samples of {rows} rows, which only a simulation can do. Then fit {rounds} times on {rows} rows "
        "drawn with replacement from one sample."
    )
    simulations = [
        simulate_polynomial(_compute_true_mean, fit_degree, noise, rows, rounds, seed, grid)
        for fit_degree in DEGREES
    ]
    bootstrap_results = [
        bias_variance(
            LinearRegression(),
            make_legendre_features(x, fit_degree),
            sample.y,
            "bootstrap",
            rounds,
            validation=(make_legendre_features(grid, fit_degree), test_sample.y),
            random_state=seed,
            n_jobs=1,
            progress=False,
        )
        for fit_degree in DEGREES
    ]
    builder.add_table(
        {
            "degree": DEGREES,
            "variance, fresh": [result.variance.value for result in simulations],
            "variance, bootstrap": [result.variance.value for result in bootstrap_results],
            "bias², fresh": [result.bias2.value for result in simulations],
            "bias² + noise, bootstrap": [result.bias2_plus_noise.value for result in bootstrap_results],
        },
        f"The noise's variance is {format_decimal(noise**2)}.",
    )
    bootstrap_indices = rng.integers(rows, size=(rounds, rows))
    predictions = np.array(
        [fit_polynomial(sample[row_indices], 5)(grid) for row_indices in bootstrap_indices]
    )
    fit_series = [
        make_series(grid, fit, "bootstrap fits" * (index == 0), style="faint")
        for index, fit in enumerate(predictions[:20])
    ]
    builder.add_chart(
        "Bootstrap fits of degree 5",
        "They scatter around the one sample's fit, and share its luck.",
        "x",
        Axis("y", limits=(-2 - noise, 2 + noise)),
        *fit_series,
        make_series(grid, fit_polynomial(sample, 5)(grid), "fit to the sample", "train"),
        make_series(grid, _compute_true_mean(grid), "truth", "ink", "dashed"),
    )
    unique_fraction = np.mean([len(np.unique(row_indices)) for row_indices in bootstrap_indices]) / rows
    builder.add_check(
        "A bootstrap sample holds about 63% of the rows",
        unique_fraction,
        1 - (1 - 1 / rows) ** rows,
        1.4 / np.sqrt(rows * rounds),
    )

    builder.add_heading("The residual that is always zero")
    y_pred, y = predictions[:5, 30], test_sample.y[30]
    builder.add_step(
        "It is tempting to call noise whatever is left of the loss. Take five fits at one "
        f"input, whose target is {format_decimal(y)}: {', '.join(map(format_decimal, y_pred))}."
    )
    loss, variance = (
        builder.add_mean("loss", (y_pred - y) ** 2),
        builder.add_mean("variance", (y_pred - y_pred.mean()) ** 2),
    )
    builder.add_step(
        f"The mean fit has a squared error of {format_decimal((y_pred.mean() - y) ** 2)}. That square "
        "already holds the noise, so nothing is left, for any numbers at all."
    )
    builder.add_check("loss - (mean fit - y)² - variance", loss - (y_pred.mean() - y) ** 2 - variance, 0)
    builder.add_question("A tool reports the bias on real data. What else is in that number?", "The noise.")
    builder.add_question(
        "Why does `whyfit.bias_variance` use disjoint halves by default?",
        "Halves are independent samples. Bootstrap samples overlap, which "
        "hides much of a flexible model's variance.",
    )
