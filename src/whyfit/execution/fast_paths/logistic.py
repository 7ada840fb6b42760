"""Logistic regression by Newton's method, warm-started from the previous job's coefficients and Hessian.

A better solver than the user's would diagnose a different model. So a job is solved only if its Hessian shows
that scikit-learn's L-BFGS converges too, and that all points within its tolerance give similar predictions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from whyfit.arrays import Array, Estimator, FloatArray, IndexArray
from whyfit.execution.fast_paths.base import (
    FastPath,
    FastPathBatch,
    IndexedPredictions,
    has_defaults_except,
    is_real_in_range,
    to_finite_matrix,
)
from whyfit.metrics.model_output import ModelOutput

MAX_COEFFICIENT_COUNT = 300
MAX_NEWTON_STEPS = 25
LBFGS_ITERATIONS_PER_ROOT_CONDITION = 2.0  # an upper bound, per unit of the condition number's square root
MAX_STOPPING_ERROR = 1e-4  # twice the log loss between the optimum and where L-BFGS may stop
ZERO_EIGENVALUE_TOLERANCE = 1e-6  # relative to the largest; below it, single precision shows only rounding
MAX_EIGENVALUE = 100  # above it, the features are unscaled, and the first steps of L-BFGS overshoot
MIN_LOGIT = -80  # below it, single precision overflows
SCALE_TOLERANCE = 0.1  # scalers this close share eigenvalues, which is well within the margins above
MAX_CONSECUTIVE_DECLINES = 5  # after which the remaining jobs are unlikely to be solved


def _get_alpha(model: Estimator) -> float:
    """Return the L2 penalty strength of `model`, or NaN if `C` is invalid or is set together with `alpha`.

    From scikit-learn 1.10, `alpha = 1 / C` replaces `C`.
    """
    alpha: float = getattr(model, "alpha", 1.0)
    if model.C == "deprecated":
        return alpha
    return float(1 / model.C) if alpha == 1 and is_real_in_range(model.C, 1e-300) else np.nan


def _supports_estimator(estimator: Estimator) -> bool:
    """Return whether `estimator` is a `LogisticRegression` with an L2 penalty and the default solver."""
    return (
        type(estimator) is LogisticRegression
        and type(estimator.max_iter) is int
        and is_real_in_range(_get_alpha(estimator), 1e-12, 1e6)
        and is_real_in_range(estimator.tol, 1e-5, 1e-4)
        and has_defaults_except(estimator, ("C", "alpha", "tol", "max_iter", "random_state"))
    )


@dataclass(frozen=True, eq=False)
class _TrainingSet:
    """The distinct rows of one job's training set, in single precision."""

    X: Array  # a column of ones, then the features, standardized over the whole dataset
    targets: Array  # one indicator column for each logit
    normalized_weights: Array  # a column that sums to 1
    total_weight: float
    to_solver_units: FloatArray  # maps a row of `X` to the row that scikit-learn's solver would receive


class _Hessian:
    """The Hessian of the mean log loss on `train_set` at the predicted `proba`, without the penalty."""

    def __init__(self, train_set: _TrainingSet, proba: Array) -> None:
        column_count, logit_count = train_set.X.shape[1], proba.shape[1]
        blocks = np.empty((column_count, logit_count, column_count, logit_count))
        for i in range(logit_count):
            for j in range(i + 1):
                curvature = proba[:, i] * (1 - proba[:, i] if i == j else proba[:, j])
                scaled = train_set.X * np.sqrt(curvature * train_set.normalized_weights[:, 0])[:, None]
                blocks[:, i, :, j] = blocks[:, j, :, i] = (scaled.T @ scaled) * (1 if i == j else -1)
        self.matrix = blocks.reshape(column_count * logit_count, -1)
        # Directions that change no prediction, as between a full set of dummies and the intercept, are
        # ignored. They are counted in standardized units: in the solver's, a tiny column would look like one.
        eigenvalues = np.linalg.eigvalsh(self.matrix)
        self._nullity = int((eigenvalues <= ZERO_EIGENVALUE_TOLERANCE * eigenvalues[-1]).sum())
        self._cached: tuple[Array, Array] | None = None

    def compute_eigenvalues(self, transform: Array) -> Array:
        """Return the nonzero eigenvalues in the units that `transform` maps to.

        The scalers of successive training sets hardly differ, so the last result is reused for a similar one.
        """
        tolerance = SCALE_TOLERANCE * transform.diagonal()
        if self._cached is None or (abs(transform - self._cached[0]) > tolerance).any():
            eigenvalues = np.linalg.eigvalsh(transform @ self.matrix @ transform.T)
            self._cached = transform, eigenvalues[self._nullity :]
        return self._cached[1]


class _NewtonSolver:
    """Newton's method, with the coefficients and the Hessian carried over from one fit to the next."""

    def __init__(self, column_count: int, logit_count: int) -> None:
        self.coefficients = np.zeros((column_count, logit_count))
        self.hessian: _Hessian | None = None

    def fit(self, train_set: _TrainingSet, model: Estimator) -> bool:
        """Optimize the coefficients of `model`, and return whether they converged and L-BFGS would agree."""
        logit_count, row_transform = self.coefficients.shape[1], train_set.to_solver_units
        transform = np.kron(row_transform, np.eye(logit_count)) if logit_count > 1 else row_transform
        penalty = _get_alpha(model) / train_set.total_weight
        ridge = penalty / transform.diagonal() ** 2
        ridge[:logit_count] = 0  # the intercepts
        previous_norm, inverse = np.inf, None
        for _ in range(MAX_NEWTON_STEPS):
            proba = _to_probabilities(train_set.X @ self.coefficients.astype(np.float32))
            residuals = (proba - train_set.targets) * train_set.normalized_weights
            gradient = (train_set.X.T @ residuals).ravel() + ridge * self.coefficients.ravel()
            gradient_norm = float(np.abs(transform @ gradient).max())
            if not gradient_norm < 4 * previous_norm:
                return False
            if self.hessian is None or gradient_norm > max(0.35 * previous_norm, model.tol / 2):
                self.hessian, inverse = _Hessian(train_set, proba), None
            if inverse is None:
                if not _would_lbfgs_agree(self.hessian.compute_eigenvalues(transform), penalty, model):
                    return False
                inverse = np.linalg.inv(self.hessian.matrix + np.diag(ridge + 1e-6))
            self.coefficients = self.coefficients - (inverse @ gradient).reshape(self.coefficients.shape)
            if gradient_norm < model.tol:
                return True
            previous_norm = gradient_norm
        return False


def _to_probabilities(logits: Array) -> Array:
    """Return the softmax of each row of `logits`, or the sigmoid if there is only one column."""
    if logits.shape[1] > 1:
        return np.asarray(softmax(logits, axis=1))
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, MIN_LOGIT))))  # faster than expit


def _to_model_output(logits: Array) -> ModelOutput:
    """Return the predicted classes and the probabilities of all classes for `logits`."""
    proba = _to_probabilities(logits)
    if proba.shape[1] == 1:
        return ModelOutput((proba[:, 0] > 0.5).astype(np.intp), np.hstack([1 - proba, proba]))
    return ModelOutput(proba.argmax(axis=1), proba)


def _would_lbfgs_agree(eigenvalues: FloatArray, penalty: float, model: Estimator) -> bool:
    """Return whether L-BFGS would stop near the optimum within `max_iter`, given Hessian `eigenvalues`."""
    if not len(eigenvalues) or not 0 < eigenvalues[0] <= eigenvalues[-1] < MAX_EIGENVALUE:
        return False
    penalized = eigenvalues + penalty
    iteration_count = LBFGS_ITERATIONS_PER_ROOT_CONDITION * np.sqrt(penalized[-1] / penalized[0]) + 15
    stopping_error = model.tol**2 * (eigenvalues / penalized**2).sum()
    return bool(iteration_count <= model.max_iter and stopping_error < MAX_STOPPING_ERROR)


def _solve_batch(batch: FastPathBatch) -> IndexedPredictions:
    """Yield the index and predictions of each job in `batch` on which Newton's method and L-BFGS agree."""
    X, class_count = batch.dataset.X, len(batch.dataset.classes)
    logit_count = 1 if class_count == 2 else class_count
    if not class_count or len(X.shape) != 2 or (X.shape[1] + 1) * logit_count > MAX_COEFFICIENT_COUNT:
        return
    is_nearly_dense = sparse.issparse(X) and X.shape[0] * X.shape[1] < 10 * X.nnz
    if (X := to_finite_matrix(X.toarray() if is_nearly_dense else X)) is None:
        return
    sample = X[:: 1 + len(X) // 2_000].astype(float)
    center, scale = sample.mean(axis=0), np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1.0)
    standardized = np.ones((len(X), X.shape[1] + 1), dtype=np.float32)
    for start in range(0, len(X), 2_000):
        standardized[start : start + 2_000, 1:] = (X[start : start + 2_000] - center) / scale
    shape = standardized.shape[1], logit_count
    solver, decline_count = _NewtonSolver(*shape), 0
    train_rows = train_set = None
    for index, job in batch.jobs.items():
        if job.train_rows is not train_rows:
            train_rows = job.train_rows
            train_set = _build_training_set(batch, standardized, train_rows, center, scale)
        if train_set is None:
            continue
        is_cold_start = solver.hessian is None
        if not solver.fit(train_set, job.model):
            solver = _NewtonSolver(*shape)
            if is_cold_start or not solver.fit(train_set, job.model):
                solver, decline_count = _NewtonSolver(*shape), decline_count + 1
                if decline_count > MAX_CONSECUTIVE_DECLINES:
                    return
                continue
        decline_count = 0
        if 8 * sum(map(len, job.predict_rows)) < len(X):
            logit_sets = [standardized[rows] @ solver.coefficients for rows in job.predict_rows]
        else:  # one product over all rows is faster than selecting many
            all_logits = standardized @ solver.coefficients.astype(np.float32)
            logit_sets = [all_logits.take(rows, axis=0).astype(float) for rows in job.predict_rows]
        yield index, tuple(map(_to_model_output, logit_sets))


def _build_training_set(
    batch: FastPathBatch, standardized: Array, train_rows: IndexArray, center: FloatArray, scale: FloatArray
) -> _TrainingSet | None:
    """Return the training set of `train_rows`, or None if its solution could depend on the solver.

    `center` and `scale` are those that produced `standardized` from the raw features.
    """
    dataset, class_count = batch.dataset, len(batch.dataset.classes)
    counts = np.bincount(train_rows, minlength=len(standardized))
    rows = np.flatnonzero(counts)
    y, weights = dataset.y[rows], counts[rows] * dataset.get_weights(rows)
    # With few rows per coefficient the classes may be separable.
    if np.bincount(y, weights > 0, class_count).min() < 5 or len(rows) < 5 * standardized.shape[1]:
        return None
    X = standardized.take(rows, axis=0)
    solver_center, solver_scale = -center / scale, 1 / scale
    if batch.is_scaled:
        frequencies = (counts[rows] / len(train_rows)).astype(np.float32)
        solver_center = (frequencies @ X)[1:].astype(float)
        mean_squares = (frequencies @ np.square(X))[1:]
        is_constant = mean_squares - solver_center**2 <= 1e-3 * mean_squares
        if is_constant.any() and np.ptp(X[:, 1:][:, is_constant], axis=0).any():
            return None
        solver_scale = np.sqrt(np.where(is_constant, 1, mean_squares - solver_center**2))
    transform = np.diag(np.append(1, 1 / solver_scale))
    transform[1:, 0] = -solver_center / solver_scale
    return _TrainingSet(
        X,
        targets=(y[:, None] == (1 if class_count == 2 else np.arange(class_count))).astype(np.float32),
        normalized_weights=(weights / weights.sum()).astype(np.float32)[:, None],
        total_weight=float(weights.sum()),
        to_solver_units=transform,
    )


FAST_PATH = FastPath("logistic", _supports_estimator, _solve_batch)
