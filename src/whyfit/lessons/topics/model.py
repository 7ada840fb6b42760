"""Lesson: a model as a family of functions with fitted parameters."""

import numpy as np
from numpy.polynomial import Polynomial

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS, XYSample
from whyfit.results.charts import PALETTE


def build_lesson(builder: LessonBuilder, data: XYSample = EIGHT_POINTS) -> None:
    builder.add_lead(
        "You choose a family of functions. Fitting then picks one member, by setting its parameters."
    )
    builder.add_step(
        "A parabola has three parameters. With the values 1, 2 and -0.1, predicting is one matrix product.",
        "f(x) = 1 + 2x - 0.1x²",
        r"f(x) = 1 + 2x - 0.1x^2",
    )
    x = np.arange(1.0, 5)
    y_pred = builder.add_matrix_product(
        ("1, x, x²", "parameters", "f(x)"), np.vander(x, 3, increasing=True), np.array([[1], [2], [-0.1]])
    )
    builder.add_check("The product is the formula, at x = 4", y_pred[-1, 0], 1 + 2 * 4 - 0.1 * 4**2)

    builder.add_heading("Three families on the same rows")
    fits = {
        name: Polynomial.fit(data.x, data.y, degree).convert()
        for degree, name in enumerate(("constant", "line", "parabola"))
    }
    builder.add_table(
        {
            data.x_name: data.x,
            f"{data.y_name}, seen": data.y,
            **{name: fit(data.x) for name, fit in fits.items()},
        }
    )
    intercept, slope = np.pad(fits["line"].coef, (0, 1))[:2]
    errors = {name: data.compute_mse(fit) for name, fit in fits.items()}
    builder.add_step(
        f"The best line is {format_decimal(intercept)} + {format_decimal(slope)}x. The mean squared errors "
        "are "
        + ", ".join(f"{format_decimal(error)} for the {name}" for name, error in errors.items())
        + ". Each family holds the one before it, so on these rows it can't do worse."
    )
    builder.add_chart(
        "The best member of each family",
        "No fitting can bend a line: that takes another family.",
        data.x_name,
        data.y_name,
        data.to_scatter_series(),
        *[
            make_series(data.grid, fit(data.grid), name, color)
            for (name, fit), color in zip(fits.items(), PALETTE, strict=False)
        ],
    )
    builder.add_check(
        "The slope is covariance over variance", slope, np.cov(data.x, data.y)[0, 1] / data.x.var(ddof=1)
    )
    builder.add_check(
        "The parabola fits no worse than the line", errors["parabola"], errors["line"], relation="at most"
    )
    builder.add_question(
        "Which is chosen, and which is fitted: the family or the parameters?",
        "You choose the family; the data sets the parameters.",
    )
    builder.add_question(
        "Does the lowest error on these rows make the parabola the best model?",
        "No. A larger family always fits its own rows at least as well. Only new rows can tell.",
    )
