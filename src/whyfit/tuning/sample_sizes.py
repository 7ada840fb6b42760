"""The number of rows that each stage of a diagnosis uses. Timings affect it only under a time budget."""

from dataclasses import replace

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from whyfit.arrays import Estimator
from whyfit.data.related_rows import label_related_rows
from whyfit.data.subsets import MIN_TEST_ROWS
from whyfit.estimators import get_model_kind
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.tuning.candidate import SearchContext

# Limits on the training rows, for kinds of model whose fit or prediction time grows too fast to use all.
_MAX_SCORING_ROWS_BY_KIND = {
    "kernel": 20_000,
    "neighbours": 50_000,
    "forest": 50_000,
    "network": 50_000,
    "boosting": 150_000,
}
_SCREENING_ROWS_BY_KIND = {"kernel": 6_000, "forest": 8_000, "network": 8_000}
DEFAULT_SCREENING_ROWS = 20_000
MAX_CONFIRMATION_ROWS = 300_000
# Limits on the cells of the encoded training matrix in each stage.
MAX_SCORING_CELLS = 25_000_000
MAX_SCREENING_CELLS = 9_000_000
MAX_CONFIRMATION_CELLS = 12_000_000
MAX_ADDED_COLUMNS = 420  # by a candidate such as interactions; these must fit in memory too
BASE_CELL_ALLOWANCE = 5_000_000  # fits in 1 GB, including every copy that two processes make
FITS_PER_DIAGNOSIS = 60  # approximately
MIN_TRAIN_ROWS = 1_000  # however short the budget is
# A test sample grows, by at most this factor, until it has this many rows of the rarest class. Sampling that
# class at a higher rate instead would bias the score.
MAX_TEST_GROWTH, MIN_CLASS_TEST_ROWS = 4, 30


def subsample_for_scoring(validator: CrossValidator, model: Estimator) -> CrossValidator:
    """Return `validator` limited to the rows on which `model` can be scored within memory and the budget."""
    n_rows = _compute_max_rows(validator, model, MAX_SCORING_CELLS)
    n_rows = min(_MAX_SCORING_ROWS_BY_KIND.get(str(get_model_kind(model)), n_rows), n_rows)
    has_budget = validator.executor.remaining_seconds is not None
    if validator.design.time is None and validator.max_train_size > (
        MIN_TRAIN_ROWS if has_budget else n_rows
    ):
        # Separating related rows would hide their leak, and give a score other than the user's own.
        related_rows = label_related_rows(validator.problem, search_neighbors=not has_budget)
        validator = replace(validator, related_rows=related_rows)
    validator = _subsample(validator, n_rows, n_rows // 2)
    return _subsample_for_budget(validator, model).drop_unused_rows() if has_budget else validator


def subsample_for_screening(validator: CrossValidator, model: Estimator) -> CrossValidator:
    """Return `validator` limited to the rows on which all candidate changes to `model` are screened."""
    kind = get_model_kind(model)
    n_rows = min(
        _SCREENING_ROWS_BY_KIND.get(str(kind), DEFAULT_SCREENING_ROWS),
        _compute_max_rows(validator, model, MAX_SCREENING_CELLS, allow_added_columns=True),
    )
    if kind == "boosting" and validator.max_train_size > DEFAULT_SCREENING_ROWS:
        # A booster has about 12 candidates, each of which then costs half a full fit.
        n_rows = min(n_rows, max(validator.max_train_size // 4, DEFAULT_SCREENING_ROWS // 2))
    return _subsample(validator, n_rows, max(n_rows // 4, MIN_TEST_ROWS))


def subsample_for_confirmation(validator: CrossValidator, model: Estimator) -> CrossValidator:
    """Return `validator` limited to the rows on which the best candidate changes to `model` are tested."""
    n_rows = min(
        MAX_CONFIRMATION_ROWS,
        _compute_max_rows(validator, model, MAX_CONFIRMATION_CELLS, allow_added_columns=True),
    )
    return _subsample(validator, n_rows, max(n_rows // 4, MIN_TEST_ROWS))


def _subsample(validator: CrossValidator, train_count: int, test_count: int) -> CrossValidator:
    """Return `validator` with about `train_count` and `test_count` rows, or more to test a rare class."""
    if validator.problem.task == "classification":
        class_sizes = np.bincount(validator.problem.y)
        required_count = MIN_CLASS_TEST_ROWS * class_sizes.sum() / class_sizes[class_sizes > 0].min()
        test_count = int(np.clip(required_count, test_count, MAX_TEST_GROWTH * test_count))
    return validator.subsample_splits(train_count, test_count)


def _compute_max_rows(
    validator: CrossValidator, model: Estimator, max_cells: int, allow_added_columns: bool = False
) -> int:
    """Return how many encoded rows fit in `max_cells`, and in a small multiple of the table's memory."""
    X = validator.problem.X
    cells_per_row = X.nnz / X.shape[0] if sparse.issparse(X) else np.prod(X.shape[1:])
    max_cells = min(max_cells, int(BASE_CELL_ALLOWANCE + cells_per_row * X.shape[0] / 2))
    if (
        X.shape[0] > DEFAULT_SCREENING_ROWS
        and not (features := SearchContext(validator, model).features).is_sparse
    ):
        cells_per_row = max(cells_per_row, features.n_features)
    cells_per_row += min(cells_per_row**2, MAX_ADDED_COLUMNS) if allow_added_columns else 0
    return max(int(max_cells / max(cells_per_row, 1)), MIN_TEST_ROWS)


def _subsample_for_budget(validator: CrossValidator, model: Estimator) -> CrossValidator:
    """Return the largest subsample, growing by factors of 4, at which a whole diagnosis fits the budget."""
    executor = validator.executor
    max_seconds = (
        (executor.remaining_seconds or 0) * min(effective_n_jobs(executor.n_jobs), 2) / FITS_PER_DIAGNOSIS
    )
    n_rows, previous_seconds = MIN_TRAIN_ROWS, 0.0
    while n_rows < validator.max_train_size:
        subsample = _subsample(validator, n_rows, max(n_rows // 4, 200))
        with executor.suspend_deadline():
            (_, _, fit_result), *_ = subsample.evaluate_models([model], [0], "Timing a fit")[0].fits
        seconds = fit_result.fit_seconds + fit_result.predict_seconds
        growth = min(4, validator.max_train_size / n_rows)
        # Small fits are mostly overhead, so extrapolate the increase in time and not the time itself.
        next_seconds = (
            seconds + (seconds - previous_seconds) * 4 / 3 * (growth - 1) if previous_seconds else 2 * seconds
        )
        if next_seconds > max(max_seconds, 1.5 * seconds):
            return subsample
        n_rows, previous_seconds = n_rows * 4, seconds
    return validator
