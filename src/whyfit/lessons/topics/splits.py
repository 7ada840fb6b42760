"""Lesson: unshuffled folds of sorted rows, and the sampling error of a small holdout."""

import math

import numpy as np

from whyfit.arrays import FloatArray, IndexArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.results.charts import Rule

HOLDOUT_COUNT = 20_000  # enough for their standard deviation to be within 3% of the formula's
OVERESTIMATE_MARGIN = 0.1  # how far a holdout's accuracy exceeds the true accuracy


def build_lesson(builder: LessonBuilder, rows: int = 40, accuracy: float = 0.75, seed: int = 0) -> None:
    builder.add_lead("A score describes the split as well as the model: which rows it tests, and how many.")
    _add_sorted_rows_section(builder)
    _add_small_holdout_section(builder, rows, accuracy, seed)
    builder.add_question(
        "When is it right to leave the rows unshuffled?",
        "When new rows really will lie beyond the old ones, as later dates do.",
    )
    builder.add_question("How many more test rows halve the standard error?", "Four times as many.")


def _predict_nearest_out_of_fold(y: FloatArray, folds: IndexArray) -> FloatArray:
    """Return the out-of-fold nearest-neighbour predictions of `y`, whose only feature is `y` itself."""
    distance = np.where(folds[:, None] == folds, np.inf, np.abs(y[:, None] - y))
    return np.asarray(y[distance.argmin(axis=1)])


def _add_sorted_rows_section(builder: LessonBuilder) -> None:
    y = np.arange(1.0, 13)
    contiguous_folds, interleaved_folds = np.arange(12) // 4, np.arange(12) % 3
    contiguous_pred, interleaved_pred = (
        _predict_nearest_out_of_fold(y, contiguous_folds),
        _predict_nearest_out_of_fold(y, interleaved_folds),
    )
    builder.add_step(
        "Twelve rows are sorted by x, and y = x. The model repeats the target of the nearest training row: "
        "like a tree, it can't reach beyond what it has seen. Make three folds, first as blocks of four, "
        "which is what unshuffled folds are, and then by dealing the rows out in turn."
    )
    builder.add_table(
        {
            "y": y,
            "block": contiguous_folds + 1,
            "predicted from other blocks": contiguous_pred,
            "dealt to fold": interleaved_folds + 1,
            "predicted from other folds": interleaved_pred,
        }
    )
    contiguous_mae = builder.add_mean("MAE in blocks", np.abs(y - contiguous_pred))
    interleaved_mae = builder.add_mean("MAE when dealt", np.abs(y - interleaved_pred))
    builder.add_step(
        f"The same model and rows have {format_decimal(contiguous_mae / interleaved_mae, 2)} times the "
        "error in blocks, since each block is a range that training never saw. Holding out the last fifth "
        "of a sorted table does the same."
    )
    builder.add_check(
        "Blocks of sorted rows score worse than dealt ones", contiguous_mae, interleaved_mae, 0, "at least"
    )


def _add_small_holdout_section(builder: LessonBuilder, row_count: int, accuracy: float, seed: int) -> None:
    builder.add_heading("A holdout too small to mean much")
    standard_error = math.sqrt(accuracy * (1 - accuracy) / row_count)
    builder.add_step(
        f"A model is right on {format_decimal(100 * accuracy)}% of all rows. Test it on {row_count} of them.",
        f"standard error = √({format_decimal(accuracy)} × {format_decimal(1 - accuracy)} / {row_count}) = "
        f"{format_decimal(standard_error)}",
        rf"\mathrm{{SE}} = \sqrt{{{format_decimal(accuracy)} \times {format_decimal(1 - accuracy)} / "
        f"{row_count}}} = {format_decimal(standard_error)}",
    )
    scores = np.random.default_rng(seed).binomial(row_count, accuracy, HOLDOUT_COUNT) / row_count
    overestimate_rate = np.mean(scores.round(9) >= round(accuracy + OVERESTIMATE_MARGIN, 9))
    builder.add_step(
        f"Of {HOLDOUT_COUNT:,} such holdouts, {format_decimal(100 * overestimate_rate, 1)}% score "
        f"{format_decimal(accuracy + OVERESTIMATE_MARGIN)} or more. Try ten, and the chance of meeting one "
        f"is 1 − (1 − {format_decimal(overestimate_rate, 3)})¹⁰ = "
        f"{format_decimal(1 - (1 - overestimate_rate) ** 10, 2)}."
    )
    values, counts = np.unique(scores, return_counts=True)
    builder.add_chart(
        f"One model, on holdouts of {row_count} rows",
        "All of this spread is the luck of the split.",
        "accuracy on the holdout",
        "% of holdouts",
        make_series(values, 100 * counts / HOLDOUT_COUNT, style="line+points"),
        Rule("x", accuracy, "true accuracy"),
    )
    builder.add_check(
        "The holdouts spread by the standard error", scores.std(), standard_error, 0.03 * standard_error
    )
