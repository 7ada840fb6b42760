"""Lesson: naive and seasonal baselines, and leakage through a rolling window."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series

PRICES = np.array([10.0, 11, 13, 12, 14, 17, 16, 18, 21])
QUARTERLY_SALES = np.array([10.0, 20, 30, 15, 11, 22, 31, 16])
DAY_COUNT, PLOTTED_DAY_COUNT, LAG_COUNT = 2_000, 60, 3


def build_lesson(builder: LessonBuilder, seed: int = 0) -> None:
    builder.add_lead("On ordered rows, the forecast to beat is the last value, not the mean.")
    today, yesterday = PRICES[1:], PRICES[:-1]
    builder.add_step("Here is a price on eight days. The naive forecast repeats the day before.")
    builder.add_table({"price": today, "the day before": yesterday, "error": yesterday - today})
    naive_mse = builder.add_mean("MSE of the last value", (today - yesterday) ** 2)
    constant_mse = builder.add_mean(
        f"MSE of the mean, {format_decimal(today.mean())}", (today - today.mean()) ** 2
    )
    builder.add_step(
        "R² compares a forecast with the mean, so it gives credit for knowing roughly where the series is.",
        f"R² = 1 − {format_decimal(naive_mse)} / {format_decimal(constant_mse)} = "
        f"{format_decimal(1 - naive_mse / constant_mse)}",
        f"R^2 = 1 - {format_decimal(naive_mse)} / {format_decimal(constant_mse)} = "
        f"{format_decimal(1 - naive_mse / constant_mse)}",
    )
    _add_random_walk_section(builder, seed)

    builder.add_heading("Last season's value")
    builder.add_step(
        f"Sales by quarter are {', '.join(map(format_decimal, QUARTERLY_SALES))}. Forecast the second year. "
        "With a season, the baseline to beat is the same quarter a year before."
    )
    naive_mae = builder.add_mean("MAE of the last value", np.abs(QUARTERLY_SALES[4:] - QUARTERLY_SALES[3:-1]))
    seasonal_mae = builder.add_mean(
        "MAE of last year's value", np.abs(QUARTERLY_SALES[4:] - QUARTERLY_SALES[:4])
    )
    builder.add_check("Last year's value beats the last value here", seasonal_mae, naive_mae, 0, "at most")

    builder.add_heading("A window that holds its own row")
    first, second, third = PRICES[:3]
    rolling_mean = PRICES[:3].mean()
    builder.add_step(
        "If a forecast beats these by far, look at its rolling means. Unless it is shifted, the mean of "
        f"{format_decimal(first)}, {format_decimal(second)} and {format_decimal(third)} sits in the row "
        f"whose target is {format_decimal(third)}. With two honest lags it gives that away: 3 × "
        f"{format_decimal(rolling_mean)} − {format_decimal(second)} − {format_decimal(first)} = "
        f"{format_decimal(third)}."
    )
    builder.add_check("The window and two lags give the target", 3 * rolling_mean - second - first, third)
    builder.add_question(
        "A forecast of a price has an R² of 0.95. Is it good?",
        "That can't be told until you have scored the last value on the same rows.",
    )
    builder.add_question(
        "How do you make a model show what it adds?",
        "Predict the change since the last value. Zero is then the naive forecast.",
    )


def _add_random_walk_section(builder: LessonBuilder, seed: int) -> None:
    builder.add_heading("A high score with nothing learned")
    walk = np.random.default_rng(seed).normal(size=DAY_COUNT + LAG_COUNT).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(walk, LAG_COUNT + 1)
    lags, y, train_size = windows[:, :-1], windows[:, -1], DAY_COUNT // 2
    weights = np.linalg.lstsq(lags[:train_size], y[:train_size])[0]
    y_true, y_pred, y_naive = y[train_size:], lags[train_size:] @ weights, lags[train_size:, -1]
    errors = np.array([np.mean((y_true - forecast) ** 2) for forecast in (y_pred, y_naive)])
    builder.add_step(
        f"A random walk takes steps that nothing can predict. Fit a line to its last {LAG_COUNT} values on "
        f"{train_size:,} days, and test on the next {train_size:,}. The weights, oldest first, are "
        f"{', '.join(format_decimal(weight, 3) for weight in weights)}: it has learned to repeat the last "
        "value."
    )
    builder.add_table(
        {"forecast": ("the model", "the last value"), "MSE": errors, "R²": 1 - errors / y_true.var()}
    )
    days = np.arange(PLOTTED_DAY_COUNT)
    builder.add_chart(
        "A forecast that follows the series",
        "It looks close, but takes every turn a day late.",
        "day",
        "value",
        make_series(days, y_true[days], "actual", "ink"),
        make_series(days, y_pred[days], "forecast"),
    )
    builder.add_check(
        "The model gains under 2% on the last value", errors[0], 0.98 * errors[1], 0, "at least"
    )
