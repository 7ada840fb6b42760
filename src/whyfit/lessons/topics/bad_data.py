"""Lesson: the effects of a placeholder value, a mistyped target and misaligned targets."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import EIGHT_POINTS, XYSample

CORRUPTED_ROW_INDEX = 3  # into EIGHT_POINTS
PLACEHOLDER = -999.0
TYPO_FACTOR = 100  # an omitted decimal point
MISALIGNMENT_ROW_COUNT = 20_000


def build_lesson(builder: LessonBuilder, share: float = 0.3, seed: int = 0) -> None:
    builder.add_lead("A model believes every cell, so a few wrong ones can decide its fit and its score.")
    _add_placeholder_section(builder)
    _add_mistyped_target_section(builder)
    _add_misalignment_section(builder, share, seed)
    builder.add_question(
        "Why does −999 hurt a line more than a tree?",
        "A line uses its distance from the other values. A tree uses only the order, and splits it off.",
    )
    builder.add_question(
        "A few rows carry nearly all of the loss. Should you delete them?",
        "Look them up first. If they are true, deleting them flatters the score on the cases that cost most.",
    )


def _compute_slope(sample: XYSample) -> float:
    """Return the least-squares slope of `sample`."""
    x, y = sample.x - sample.x.mean(), sample.y - sample.y.mean()
    return float(x @ y / (x @ x))


def _add_placeholder_section(builder: LessonBuilder) -> None:
    is_corrupted = np.arange(8) == CORRUPTED_ROW_INDEX
    clean_rows = EIGHT_POINTS[~is_corrupted]
    variants = {
        "the true value": EIGHT_POINTS,
        format_decimal(PLACEHOLDER): XYSample(
            np.where(is_corrupted, PLACEHOLDER, EIGHT_POINTS.x), EIGHT_POINTS.y
        ),
        "the mean of the rest": XYSample(
            np.where(is_corrupted, clean_rows.x.mean(), EIGHT_POINTS.x), EIGHT_POINTS.y
        ),
    }
    builder.add_step(
        f"Eight rows lie close to y = 2x. The x of row {CORRUPTED_ROW_INDEX + 1} was not recorded, and "
        f"someone wrote {format_decimal(PLACEHOLDER)}. The slope divides by the spread of x, nearly all of "
        "which now comes from that one cell.",
        "slope = Σ(x − x̄)(y − ȳ) / Σ(x − x̄)²",
        r"\text{slope} = \frac{\sum (x - \bar x)(y - \bar y)}{\sum (x - \bar x)^2}",
    )
    true_slope, placeholder_slope, imputed_slope = slopes = [
        _compute_slope(sample) for sample in variants.values()
    ]
    builder.add_table(
        {
            "the cell holds": variants,
            "Σ(x − x̄)(y − ȳ)": [(sample.x - sample.x.mean()) @ sample.y for sample in variants.values()],
            "Σ(x − x̄)²": [8 * sample.x.var() for sample in variants.values()],
            "slope": slopes,
        }
    )
    x = np.array([1.0, 8.0])
    predictions = [
        sample.y.mean() + _compute_slope(sample) * (x - sample.x.mean()) for sample in variants.values()
    ]
    builder.add_chart(
        "One cell flattens the line",
        "It looks like underfitting, but the model is right and the cell is wrong.",
        "x",
        "y",
        clean_rows.to_scatter_series("the other seven rows"),
        make_series(x, predictions[1], f"with {format_decimal(PLACEHOLDER)}", "bad"),
        make_series(x, predictions[2], "blanked, then filled", "good"),
    )
    builder.add_check(
        "The placeholder leaves under 1% of the slope", abs(placeholder_slope), true_slope / 100, 0, "at most"
    )
    builder.add_check(
        "Filling with the mean gives the slope of the other rows", imputed_slope, _compute_slope(clean_rows)
    )


def _add_mistyped_target_section(builder: LessonBuilder) -> None:
    builder.add_heading("A typing error in the target")
    y_mistyped = np.where(np.arange(8) == CORRUPTED_ROW_INDEX, TYPO_FACTOR * EIGHT_POINTS.y, EIGHT_POINTS.y)
    squared_errors = (y_mistyped - 2 * EIGHT_POINTS.x) ** 2
    builder.add_step(
        f"Now the inputs are right, but {format_decimal(EIGHT_POINTS.y[CORRUPTED_ROW_INDEX])} was typed as "
        f"{format_decimal(y_mistyped[CORRUPTED_ROW_INDEX])}. Score the true rule, y = 2x, before and after."
    )
    builder.add_mean("MSE, typed rightly", (EIGHT_POINTS.y - 2 * EIGHT_POINTS.x) ** 2)
    builder.add_mean("MSE, with the slip", squared_errors)
    builder.add_step(
        f"R² goes to {format_decimal(1 - squared_errors.mean() / y_mistyped.var(), 2)}. The score is about "
        "that row, not the model."
    )
    builder.add_check(
        "One row is over 99% of the loss", squared_errors.max() / squared_errors.sum(), 0.99, 0, "at least"
    )


def _add_misalignment_section(builder: LessonBuilder, misaligned_fraction: float, seed: int) -> None:
    builder.add_heading("A stretch that doesn't line up")
    x = np.random.default_rng(seed).normal(size=MISALIGNMENT_ROW_COUNT)
    y, misaligned_count = x.copy(), round(misaligned_fraction * MISALIGNMENT_ROW_COUNT)
    y[:misaligned_count] = np.roll(y[:misaligned_count], 1)
    r2 = np.corrcoef(x, y)[0, 1] ** 2
    builder.add_step(
        f"Let y = x exactly, and slip {format_decimal(100 * misaligned_fraction)}% of the targets down by "
        "one row, as a bad join would. Every value still looks right. But those rows have a stranger's "
        "target, so they pull the slope toward zero, and can't be predicted either.",
        f"R² = (1 − {format_decimal(misaligned_fraction)})² = "
        f"{format_decimal((1 - misaligned_fraction) ** 2)}",
        f"R^2 = (1 - {format_decimal(misaligned_fraction)})^2 = "
        f"{format_decimal((1 - misaligned_fraction) ** 2)}",
    )
    builder.add_check(
        f"A line through {MISALIGNMENT_ROW_COUNT:,} such rows scores that",
        r2,
        (1 - misaligned_fraction) ** 2,
        0.03,
    )
