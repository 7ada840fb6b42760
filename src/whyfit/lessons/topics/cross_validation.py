"""Lesson: k-fold cross-validation, selection bias and nested cross-validation."""

import numpy as np

from whyfit.arrays import FloatArray, IndexArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.lessons.toy_data import XYSample, fit_polynomial, make_train_test_samples
from whyfit.results.charts import Axis

DEGREES = range(8)


def _compute_fold_errors(sample: XYSample, folds: IndexArray, degree: int) -> FloatArray:
    """Return the held-out MSE of a polynomial of `degree` on each fold. `folds` holds each row's fold."""
    return np.array(
        [
            sample[folds == fold].compute_mse(fit_polynomial(sample[folds != fold], degree))
            for fold in np.unique(folds)
        ]
    )


def build_lesson(
    builder: LessonBuilder, degree: int = 3, noise: float = 1.0, seed: int = 0, data: XYSample | None = None
) -> None:
    train, test = make_train_test_samples(seed, noise, data)
    folds = np.random.default_rng(seed).permutation(14) % 7
    test_indices_by_fold = [np.flatnonzero(folds == fold) for fold in range(7)]
    builder.add_lead("Cross-validation tests every row once, with a model that never saw it.")
    builder.add_step(
        f"Deal 14 rows into 7 folds. Fit degree {degree} on six folds, and test on the seventh, in turn. "
        "Copies of a row must share a fold, and so must the rows of one entity, such as a patient. "
        "Otherwise the model has seen them after all."
    )
    errors = _compute_fold_errors(train, folds, degree)
    builder.add_table(
        {
            "fold": range(1, 8),
            "rows tested": [", ".join(map(str, indices + 1)) for indices in test_indices_by_fold],
            "MSE": errors,
        }
    )
    score = builder.add_mean("cross-validated MSE", errors)
    builder.add_check(
        "Each row is tested once",
        (np.bincount(np.concatenate(test_indices_by_fold), minlength=14) == 1).sum(),
        14,
        0,
    )
    row_errors = [
        (fit_polynomial(train[folds != folds[i]], degree)(train.x[i]) - train.y[i]) ** 2 for i in range(14)
    ]
    builder.add_check("The mean over folds is the mean over rows", score, np.mean(row_errors))

    builder.add_heading("Choosing, without the test set")
    errors_by_degree = np.array([_compute_fold_errors(train, folds, candidate) for candidate in DEGREES])
    cv_errors, test_errors = (
        errors_by_degree.mean(axis=1),
        [test.compute_mse(fit_polynomial(train, candidate)) for candidate in DEGREES],
    )
    best_degree = int(cv_errors.argmin())
    builder.add_table(
        {"degree": DEGREES, "cross-validated": cv_errors, "on the test set": test_errors},
        "The choice uses the cross-validated column alone. The test set is other rows, kept for a last look.",
    )
    builder.add_chart(
        "Two views of each degree",
        "With 14 rows the estimate is rough, and rougher where a fit must reach beyond its rows.",
        "degree",
        Axis("MSE", log=True),
        make_series(DEGREES, cv_errors, "cross-validated", style="line+points"),
        make_series(DEGREES, test_errors, "test set", "good", "line+points"),
    )

    builder.add_heading("The winner's score is flattered")
    selected_degrees = [
        min(
            DEGREES,
            key=lambda candidate: _compute_fold_errors(
                train[folds != fold], folds[folds != fold], candidate
            ).mean(),
        )
        for fold in range(7)
    ]
    builder.add_step(
        f"Degree {best_degree} wins with {format_decimal(cv_errors[best_degree])}, partly by luck on these "
        "very rows. Nested cross-validation repeats the whole choice inside each fold."
    )
    builder.add_table(
        {
            "fold": range(1, 8),
            "degree chosen without it": selected_degrees,
            "MSE on it": errors_by_degree[selected_degrees, range(7)],
        }
    )
    nested_error = builder.add_mean("nested MSE", errors_by_degree[selected_degrees, range(7)])
    builder.add_step(
        f"That is {'higher than' if nested_error > cv_errors[best_degree] else 'no higher than'} the "
        "winner's own score. On average it is higher, and it is the one to report."
    )
    builder.add_check(
        "Choosing each fold's degree with hindsight flatters further",
        errors_by_degree.min(axis=0).mean(),
        min(nested_error, cv_errors[best_degree]),
        relation="at most",
    )
    builder.add_question(
        "Why not choose the degree on the test set?",
        "Its score would then be flattered by the choice, and nothing would be left to measure that.",
    )
    builder.add_question(
        "One patient has ten rows. Where do they go?",
        "All into one fold, if the model will meet new patients.",
    )
