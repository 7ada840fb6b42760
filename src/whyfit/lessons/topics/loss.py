"""Lesson: absolute and squared error, and the constant that minimizes each."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS, XYSample
from whyfit.results.charts import Rule


def build_lesson(
    builder: LessonBuilder,
    intercept: float = 0.5,
    slope: float = 1.8,
    outlier: float = 60.0,
    guess: float = 10.0,
    data: XYSample = EIGHT_POINTS,
) -> None:
    builder.add_lead(
        "A loss turns all the errors into one number, and the choice of loss decides what counts as best."
    )
    y_pred = intercept + slope * data.x
    errors = y_pred - data.y
    builder.add_step(
        f"Take the line {format_decimal(intercept)} + {format_decimal(slope)}x, and write down each row's "
        "error: predicted minus seen."
    )
    builder.add_table(
        {
            data.x_name: data.x,
            f"{data.y_name}, seen": data.y,
            "predicted": y_pred,
            "error": errors,
            "|error|": np.abs(errors),
            "error²": errors**2,
        }
    )
    signed_sum = builder.add_sum("sum of errors", errors)
    builder.add_step(
        f"Their sizes add up to {format_decimal(np.abs(errors).sum())}, so "
        + (
            f"{format_decimal(np.abs(errors).sum() - abs(signed_sum))} has cancelled."
            if errors.min() < 0 < errors.max()
            else "nothing has cancelled here."
        )
        + " Signed errors can sum to zero for a useless model, so a loss drops the sign."
    )
    builder.add_step(
        "The mean absolute error (MAE) takes each error's size, and the mean squared error (MSE) its square."
    )
    builder.add_mean("MAE", np.abs(errors))
    builder.add_mean("MSE", errors**2)
    builder.add_check(
        "Predicting the mean makes the signed errors cancel",
        (data.y.mean() - data.y).mean() / data.y.std(),
        0,
    )

    builder.add_heading("The best constant")
    y = np.append(data.y, outlier)
    mean, median = y.mean(), np.median(y)
    constants = np.array([guess, mean, median])
    mse, mae = (np.mean(np.abs(y - constants[:, None]) ** power, axis=1) for power in (2, 1))
    builder.add_step(
        f"Add one more target, {format_decimal(outlier)}, and predict the same number c for every row. The "
        f"mean moves by {format_decimal(mean - data.y.mean())}, and the median by "
        f"{format_decimal(median - np.median(data.y))}."
    )
    builder.add_table({"c is": ("a guess", "the mean", "the median"), "c": constants, "MSE": mse, "MAE": mae})
    c = np.linspace(min(constants) - y.std() / 2, max(constants) + y.std() / 2, 401)
    curves = [np.mean(np.abs(y - c[:, None]) ** power, axis=1) for power in (2, 1)]
    builder.add_chart(
        "Two losses, two best constants",
        "Each curve is lowest at the dotted line of its colour.",
        "the constant c",
        "loss",
        make_series(c, np.sqrt(curves[0]), "root of MSE"),
        make_series(c, curves[1], "MAE", "train"),
        Rule("x", float(mean), "mean", "validation"),
        Rule("x", float(median), "median", "train"),
    )
    builder.add_check(
        "No constant tried has a lower MSE than the mean", mse[1], curves[0].min(), relation="at most"
    )
    builder.add_check(
        "No constant tried has a lower MAE than the median", mae[2], curves[1].min(), relation="at most"
    )
    builder.add_question(
        "Why not just add the errors up?", "Errors of opposite sign cancel, however large they are."
    )
    builder.add_question(
        "Which loss would you fit if a few targets are typing mistakes?",
        "Absolute error: it picks the median, which one wild value hardly moves.",
    )
