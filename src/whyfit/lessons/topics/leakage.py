"""Lesson: leakage through target encoding and through feature selection before the split."""

import numpy as np

from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.results.charts import Axis

LEVEL_SIZES = np.array([2, 4, 8, 16, 32])
ENCODED_ROW_COUNT = 32_000
SELECTION_ROW_COUNT, FEATURE_COUNT, SELECTED_COUNT = 100, 2_000, 20


def build_lesson(builder: LessonBuilder, seed: int = 0) -> None:
    builder.add_lead("A step that reads the targets is part of the model, and must not see the tested rows.")
    rng = np.random.default_rng(seed)
    _add_target_encoding_section(builder)
    _add_level_size_section(builder, rng)
    _add_leave_one_out_section(builder)
    _add_feature_selection_section(builder, rng)
    builder.add_question(
        "Gaps are filled with the median of the row's class. What goes wrong?",
        "The filled value spells out the class, and a new row has no class to fill it from.",
    )
    builder.add_question(
        "Does a scaler fitted on all the rows leak in the same way?",
        "No: it never reads a target. Change the tested rows' targets, and its output stays the same.",
    )
    builder.add_question(
        "Where do encoding, filling, selection and tuning belong?",
        "In the pipeline, so that each fold fits them on its own training rows.",
    )


def _add_target_encoding_section(builder: LessonBuilder) -> None:
    pairs = np.array([[1.0, 1], [1, 0], [0, 1], [0, 0]])
    y, group_mean, other_target = pairs.ravel(), pairs.mean(axis=1).repeat(2), pairs[:, ::-1].ravel()
    builder.add_step(
        "Four towns have two rows each, and the target is a coin toss: every pair of tosses appears once. "
        "Replace the town by its mean target, and take that as the prediction."
    )
    builder.add_table(
        {"town": list("AABBCCDD"), "y": y, "mean of both rows": group_mean, "the other row": other_target}
    )
    leaky_mse = builder.add_mean("MSE with the row's own target", (y - group_mean) ** 2)
    out_of_sample_mse = builder.add_mean("MSE without it", (y - other_target) ** 2)
    builder.add_step(
        f"Always saying 0.5 loses {format_decimal(y.var())}. The column seems to beat that with "
        f"{format_decimal(leaky_mse)}, and really loses {format_decimal(out_of_sample_mse)}. No later split "
        "undoes this, since each row carries its answer in its own cell."
    )
    builder.add_check("With two rows a town, the leak hides half of the variance", leaky_mse, y.var() / 2)


def _add_level_size_section(builder: LessonBuilder, rng: np.random.Generator) -> None:
    y = rng.integers(2, size=ENCODED_ROW_COUNT)
    r2_scores = np.array([y.reshape(-1, size).mean(axis=1).var() / y.var() for size in LEVEL_SIZES])
    builder.add_step(
        "In a level of m rows, a row's own target is 1/m of the mean. That much of pure noise is explained.",
        "R² ≈ 1 / m",
        r"R^2 \approx 1/m",
    )
    builder.add_chart(
        "Skill at predicting coin tosses",
        "The smaller the levels, the larger the leak.",
        Axis("rows in each level", log=True),
        "R² of the encoded column",
        make_series(LEVEL_SIZES, 1 / LEVEL_SIZES, "1 / m", "muted", "dashed"),
        make_series(LEVEL_SIZES, r2_scores, f"{ENCODED_ROW_COUNT:,} tosses", style="points"),
    )
    builder.add_check("Levels of four rows explain a quarter of the noise", r2_scores[1], 1 / 4, 0.02)


def _add_leave_one_out_section(builder: LessonBuilder) -> None:
    builder.add_heading("Leaving the row out is no cure")
    y = np.array([1.0, 0, 1, 0, 0])
    other_row_count = len(y) - 1
    encoded = (y.sum() - y) / other_row_count
    recovered = y.sum() - other_row_count * encoded
    builder.add_step(
        f"One town has {len(y)} rows, whose targets add up to {format_decimal(y.sum())}. Give each the mean "
        f"of the other {other_row_count}. The lower value now marks the higher target, and a tree needs one "
        "split to find that."
    )
    builder.add_table(
        {
            "y": y,
            "mean of the others": encoded,
            f"{format_decimal(y.sum())} − {other_row_count} × that": recovered,
        }
    )
    builder.add_check("Every target can be read back from the column", np.abs(recovered - y).max(), 0)


def _add_feature_selection_section(builder: LessonBuilder, rng: np.random.Generator) -> None:
    builder.add_heading("Choosing columns is fitting too")
    X, y = rng.normal(size=(SELECTION_ROW_COUNT, FEATURE_COUNT)), rng.choice([-1, 1], SELECTION_ROW_COUNT)
    folds = np.arange(SELECTION_ROW_COUNT) % 5

    def compute_cv_accuracy(select_on_all_rows: bool) -> float:
        is_correct = []
        for fold in range(5):
            is_train, is_test = folds != fold, folds == fold
            weights = y[is_train] @ X[is_train]
            selected = np.argsort(np.abs(y @ X if select_on_all_rows else weights))[-SELECTED_COUNT:]
            is_correct.append(np.sign(X[is_test][:, selected] @ weights[selected]) == y[is_test])
        return float(np.mean(is_correct))

    leaky_accuracy, nested_accuracy = (
        compute_cv_accuracy(select_on_all_rows=True),
        compute_cv_accuracy(select_on_all_rows=False),
    )
    builder.add_step(
        f"Take {SELECTION_ROW_COUNT} coin tosses and {FEATURE_COUNT:,} columns of noise. Keep the "
        f"{SELECTED_COUNT} columns that follow the target best, let them vote, and cross-validate. Nothing "
        "can truly do better than 0.5."
    )
    builder.add_table(
        {
            "columns chosen on": ("all the rows", "each fold's training rows"),
            "accuracy": (leaky_accuracy, nested_accuracy),
        }
    )
    builder.add_check(
        "Choosing on all the rows flatters the score", leaky_accuracy, nested_accuracy, 0, "at least"
    )
    builder.add_check("Choosing inside the folds scores as a coin does", nested_accuracy, 0.5, 0.2)
