"""Lesson: ridge and lasso penalties."""

import numpy as np
from sklearn.linear_model import Lasso, Ridge

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_chart, make_series
from whyfit.lessons.toy_data import XYSample, make_legendre_features, make_train_test_samples
from whyfit.results.charts import Axis, Chart


def build_lesson(
    builder: LessonBuilder,
    penalty: float = 0.1,
    degree: int = 13,
    noise: float = 1.0,
    seed: int = 0,
    data: XYSample | None = None,
) -> None:
    train, test = make_train_test_samples(seed, noise, data)
    X, X_test, X_grid = (
        make_legendre_features(x, degree, train.grid[[0, -1]]) for x in (train.x, test.x, train.grid)
    )
    penalties = sorted({*(10.0**power for power in range(-8, 4)), penalty})
    fits = [Ridge(alpha, solver="svd").fit(X, train.y) for alpha in penalties]
    train_errors, test_errors = (
        np.array([np.mean((fit.predict(features) - sample.y) ** 2) for fit in fits])
        for features, sample in ((X, train), (X_test, test))
    )
    coef_norms, best_index, penalty_index = (
        np.array([np.linalg.norm(fit.coef_) for fit in fits]),
        int(test_errors.argmin()),
        penalties.index(penalty),
    )
    builder.add_lead(
        "A penalty makes large coefficients costly. It gives up some fit to "
        "the training rows, to gain steadiness."
    )
    builder.add_step(
        f"Ridge regression fits degree {degree} to 14 rows by minimizing this:",
        "Σ error² + penalty × Σ w²",
        r"\sum_i \text{error}_i^2 + \text{penalty}\cdot\sum_j w_j^2",
    )
    builder.add_table(
        {
            "penalty": [f"{alpha:g}" for alpha in penalties],
            "size of w": coef_norms,
            "training MSE": train_errors,
            "validation MSE": test_errors,
        }
    )
    builder.add_step(
        f"The validation error is lowest at {penalties[best_index]:g}, with "
        f"{format_decimal(test_errors[best_index])}. The weakest penalty gives "
        f"{format_decimal(test_errors[0])}, and the strongest, which leaves almost a constant, "
        f"{format_decimal(test_errors[-1])}. Too little lets a model overfit, and too much makes it "
        "underfit."
    )

    def build_frame(builder: LessonBuilder, index: int) -> Chart:
        builder.add_sum(f"Σ w² at penalty {penalties[index]:g}", fits[index].coef_ ** 2)
        builder.add_mean("training MSE", (fits[index].predict(X) - train.y) ** 2)
        return make_chart(
            f"Penalty {penalties[index]:g}: validation MSE {format_decimal(test_errors[index], 2)}",
            "The stronger the penalty, the flatter the curve.",
            train.x_name,
            train.y_axis,
            train.to_scatter_series("training rows"),
            make_series(train.grid, fits[index].predict(X_grid), "fit"),
        )

    builder.add_slider("penalty", range(len(penalties)), penalty_index, build_frame)
    builder.add_chart(
        "Error by penalty",
        "Training error always prefers no penalty, so choose one on validation rows.",
        Axis("penalty", log=True),
        Axis("MSE", log=True),
        make_series(
            penalties,
            np.maximum(train_errors, test_errors[best_index] / 100),
            "training",
            "train",
            "line+points",
        ),
        make_series(penalties, test_errors, "validation", style="line+points"),
    )
    builder.add_check(
        "Training error never falls as the penalty grows",
        np.diff(train_errors).min() / train_errors[-1],
        0,
        relation="at least",
    )
    builder.add_check(
        "The coefficients never grow with it",
        (np.diff(coef_norms) / coef_norms[:-1]).max(),
        0,
        relation="at most",
    )

    builder.add_heading("Lasso's exact zeros")
    # The smallest lasso penalty at which every coefficient is zero.
    alpha_max = float(np.abs((X - X.mean(axis=0)).T @ train.y).max() / 14)
    lasso_coefs = [
        Lasso(fraction * alpha_max, max_iter=100_000).fit(X, train.y).coef_ for fraction in (0.1, 1.001)
    ]
    builder.add_step(
        "Lasso charges for |w| instead of w², so even the smallest coefficient has a price. At a penalty "
        f"of {format_decimal(0.1 * alpha_max)}, {(lasso_coefs[0] == 0).sum()} of its {degree} are exactly "
        f"zero; ridge has {(fits[penalty_index].coef_ == 0).sum()}."
    )
    builder.add_table(
        {"term": range(1, degree + 1), "ridge": fits[penalty_index].coef_, "lasso": lasso_coefs[0]}
    )
    builder.add_check(
        f"Above a penalty of {format_decimal(alpha_max)} lasso keeps no term",
        np.count_nonzero(lasso_coefs[1]),
        0,
        0,
    )
    builder.add_question("Can training error choose the penalty?", "No: it never falls as the penalty grows.")
    builder.add_question(
        "Training and validation error are both high. What do you try with the penalty?",
        "Weaken it, and see whether the validation error falls.",
    )
