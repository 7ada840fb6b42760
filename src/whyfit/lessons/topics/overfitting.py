"""Lesson: training and validation error as functions of polynomial degree."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_chart, make_series
from whyfit.lessons.toy_data import XYSample, fit_polynomial, make_train_test_samples
from whyfit.results.charts import Axis, Chart


def build_lesson(
    builder: LessonBuilder, degree: int = 13, noise: float = 1.0, seed: int = 0, data: XYSample | None = None
) -> None:
    train, test = make_train_test_samples(seed, noise, data)
    degrees = range(14)
    fits = [fit_polynomial(train, fit_degree) for fit_degree in degrees]
    train_errors, test_errors = (
        np.array([sample.compute_mse(fit) for fit in fits]) for sample in (train, test)
    )
    best_degree = int(test_errors.argmin())
    builder.add_lead(
        "More capacity never fits the training rows worse. Whether it fits "
        "new rows better is a separate question."
    )
    builder.add_step(
        f"Fit polynomials of every degree to 14 rows, and score each on {len(test.x):,} others, "
        "the validation rows."
    )
    is_near_best = test_errors < 1.5 * test_errors[best_degree]
    labels = [
        "near the best" if is_near_best[fit_degree] else "underfit" if fit_degree < best_degree else "overfit"
        for fit_degree in degrees
    ]
    builder.add_table(
        {
            "degree": degrees,
            "training MSE": train_errors,
            "validation MSE": test_errors,
            "gap": test_errors - train_errors,
            "verdict": [*labels[:best_degree], "best", *labels[best_degree + 1 :]],
        }
    )
    underfit_degrees = sorted(
        (fit_degree for fit_degree in range(best_degree) if not is_near_best[fit_degree]),
        key=lambda fit_degree: abs(test_errors - train_errors)[fit_degree],
    )
    builder.add_step(
        "Degree 13 has 14 parameters, so it passes through all 14 rows; its validation error is "
        f"{format_decimal(test_errors[13])}, against {format_decimal(test_errors[best_degree])} at degree "
        f"{best_degree}. "
        + (
            f"Degree {underfit_degrees[0]} is underfit although its gap is only "
            f"{format_decimal(test_errors[underfit_degrees[0]] - train_errors[underfit_degrees[0]])}. "
            if underfit_degrees
            else ""
        )
        + "The gap decides nothing: what shows overfitting is that a simpler model does better on new rows."
    )

    def build_frame(builder: LessonBuilder, fit_degree: int) -> Chart:
        builder.add_mean(f"training MSE at degree {fit_degree}", (fits[fit_degree](train.x) - train.y) ** 2)
        return make_chart(
            f"Degree {fit_degree}: training MSE {format_decimal(train_errors[fit_degree], 2)}, validation "
            f"MSE {format_decimal(test_errors[fit_degree], 2)}",
            "Too low a degree misses the shape. Too high a one chases every dot, and swings between them.",
            train.x_name,
            train.y_axis,
            train.to_scatter_series("training rows"),
            make_series(train.grid, fits[fit_degree](train.grid), "fit"),
        )

    builder.add_slider("degree", degrees, degree, build_frame)
    builder.add_chart(
        "Error by degree",
        "Training error only falls; it is drawn no lower than a hundredth of the best validation error.",
        "degree",
        Axis("MSE", log=True),
        make_series(
            degrees,
            np.maximum(train_errors, test_errors[best_degree] / 100),
            "training",
            "train",
            "line+points",
        ),
        make_series(degrees, test_errors, "validation", style="line+points"),
    )
    builder.add_check(
        "Degree 13 passes through every training row", train_errors[13] / train_errors[0], 0, 1e-6
    )
    builder.add_check(
        "No added degree raises the training error",
        np.diff(train_errors).max() / train_errors[0],
        0,
        1e-6,
        "at most",
    )
    builder.add_question(
        "A model scores the same in training and in validation. Is it healthy?",
        "Not necessarily. An underfit model has a small gap too.",
    )
    builder.add_question(
        "A forest is perfect on its training rows. Is it overfit?",
        "Only if holding it back does better on new rows.",
    )
