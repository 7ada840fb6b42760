"""Lesson: double descent of minimum-norm least squares on random features."""

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.results.charts import Axis, Rule

INTERPOLATION_THRESHOLD, INPUT_COUNT, SAMPLE_COUNT = 40, 8, 15
SWEEP_SIZES = (5, 10, 20, 30, 36, 40, 44, 55, 80, 160, 400)


def build_lesson(builder: LessonBuilder, noise: float = 0.5, penalty: float = 0.1, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)

    def compute_median_errors(row_count: int, feature_count: int) -> FloatArray:
        """Return the median unpenalized training MSE, unpenalized test MSE and ridge test MSE."""
        errors = []
        for _ in range(SAMPLE_COUNT):
            X = rng.normal(size=(row_count + 200, INPUT_COUNT))
            y = X.sum(axis=1) / INPUT_COUNT**0.5 + noise * rng.normal(size=len(X))
            features = (
                np.tanh(
                    X @ rng.normal(size=(INPUT_COUNT, feature_count)) / INPUT_COUNT**0.5
                    + rng.normal(size=feature_count) / 2
                )
                / feature_count**0.5
            )
            u, singular_values, vt = np.linalg.svd(features[:row_count], full_matrices=False)
            unpenalized, penalized = (
                (
                    features @ (vt.T @ (singular_values / (singular_values**2 + alpha) * (y[:row_count] @ u)))
                    - y
                )
                ** 2
                for alpha in (0, penalty)
            )
            errors.append(
                (unpenalized[:row_count].mean(), unpenalized[row_count:].mean(), penalized[row_count:].mean())
            )
        return np.asarray(np.median(errors, axis=0))

    builder.add_lead(
        "Test error can peak where a model only just fits its rows, and fall "
        "again beyond. It is a possibility, not a law."
    )
    builder.add_step(
        f"Fit least squares on random features of {INTERPOLATION_THRESHOLD} rows. With as many features as "
        "rows there is exactly one perfect fit, however wild. "
        "With more there are many, and we take the one with the smallest weights."
    )
    errors_by_features, errors_by_rows = (
        np.array([compute_median_errors(INTERPOLATION_THRESHOLD, size) for size in SWEEP_SIZES]),
        np.array([compute_median_errors(size, INTERPOLATION_THRESHOLD) for size in SWEEP_SIZES]),
    )
    for name, median_errors, title in (
        ("features", errors_by_features, f"{INTERPOLATION_THRESHOLD} rows"),
        ("rows", errors_by_rows, f"{INTERPOLATION_THRESHOLD} features"),
    ):
        builder.add_heading(f"More {name}, with {title}")
        builder.add_table(
            {
                name: SWEEP_SIZES,
                "training MSE": median_errors[:, 0],
                "test MSE": median_errors[:, 1],
                "test MSE with ridge": median_errors[:, 2],
            },
            f"Medians over {SAMPLE_COUNT} samples.",
            3,
        )
        peak_index = int(median_errors[:, 1].argmax())
        builder.add_step(
            f"The test error is highest at {SWEEP_SIZES[peak_index]} {name}, with "
            f"{format_decimal(median_errors[peak_index, 1], 2)}, and ends at "
            f"{format_decimal(median_errors[-1, 1], 2)}. At that peak, a ridge penalty of "
            f"{format_decimal(penalty)} gives {format_decimal(median_errors[peak_index, 2], 2)}."
        )
        builder.add_chart(
            f"Test error by {name}",
            "The dotted line is where features and rows are equally many.",
            Axis(name, log=True),
            Axis("test MSE", log=True),
            make_series(SWEEP_SIZES, median_errors[:, 1], "no penalty", style="line+points"),
            make_series(SWEEP_SIZES, median_errors[:, 2], "ridge", "good", "line+points"),
            Rule("x", INTERPOLATION_THRESHOLD),
        )
    threshold_index = SWEEP_SIZES.index(INTERPOLATION_THRESHOLD)
    builder.add_check(
        "From the threshold on, the fit is perfect", errors_by_features[threshold_index:, 0].max(), 0
    )
    builder.add_check(
        "The widest model beats the one at the threshold",
        errors_by_features[-1, 1],
        errors_by_features[threshold_index, 1],
        0,
        "at most",
    )
    builder.add_check(
        "Ridge lowers the error at the threshold",
        errors_by_features[threshold_index, 2],
        errors_by_features[threshold_index, 1],
        0,
        "at most",
    )
    builder.add_question(
        "Can more rows make a model worse?",
        "Yes, if they bring an unpenalized model to where it only just fits them.",
    )
    builder.add_question(
        "Should you count on a second descent?",
        "No. Measure the curve; a penalty often removes the peak altogether.",
    )
