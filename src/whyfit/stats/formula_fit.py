"""How well a formula of a few columns determines a target, up to a monotonic transform of the target.

The formula's value is its *index*. Its *relative error* is the fraction of the variance of the target's ranks
that an isotonic regression on the index leaves, so it depends neither on the target's scale nor on outliers.
"""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from whyfit.arrays import BoolArray, FloatArray

MAX_KNOTS, MIN_ROWS_PER_KNOT = 9, 60  # of a linear spline, which is fitted and scored on the same rows
# Rows this far out are not fitted: a spline could match one of them exactly, and ignore all the others.
TAIL_FRACTION = 0.01
OUTLIER_FRACTION = 0.03  # of the rows, which may contradict a formula, as corrected or mistyped values do
MAX_EXPONENT = 50  # a larger target is not a logarithm
# Above this relative error of a linear index, splines or a logistic regression do not make it exact.
MAX_ERROR_TO_REFINE = 0.3
# A class's mean distance from the boundary, in its SDs. It is 1 to 1.73 if a threshold truncates the class,
# and over 2.2 for a cluster that is nearly separable from the next.
MAX_TRUNCATED_DISTANCE = 1.9
MIN_EXACT_DISTANCE = 30  # a class so narrow is no cluster: the index reproduces its label


@dataclass(frozen=True, eq=False)
class FormulaFit:
    relative_error: float
    index: FloatArray
    terms: FloatArray  # one column for each input column; their sum is the index, or its logarithm


def take_logarithms(X: FloatArray) -> FloatArray:
    """Return the logarithm of the magnitudes in `X`. A zero counts as its column's smallest magnitude."""
    magnitudes = np.abs(X)
    floor = np.where(magnitudes > 0, magnitudes, np.inf).min(axis=0)
    return np.asarray(np.log(np.maximum(magnitudes, np.where(np.isfinite(floor), floor, 1))))


def build_spline_basis(values: FloatArray) -> FloatArray:
    """Return a linear spline basis of `values` with knots at quantiles, and their logarithm if positive."""
    knot_count = min(MAX_KNOTS, len(values) // MIN_ROWS_PER_KNOT)
    knots = np.unique(np.quantile(values, np.linspace(0, 1, knot_count + 2)[1:-1]))
    logarithms = [np.log(values)] if values.min() > 0 else []
    return np.column_stack([values, np.maximum(values[:, None] - knots, 0), *logarithms])


def build_target_basis(y: FloatArray, is_discrete: bool) -> FloatArray:
    """Return columns that span the transforms of `y`: an indicator for each level, or else a spline."""
    if is_discrete:
        return np.asarray(y[:, None] == np.unique(y), dtype=float)
    # These invert a square root and a logarithm exactly.
    inverses = [y**2, np.exp(y)] if np.abs(y).max() < MAX_EXPONENT else [y**2]
    return np.column_stack([build_spline_basis(y), *inverses])


def compute_whitening(X: FloatArray) -> FloatArray:
    """Return the matrix that maps the centered `X` to uncorrelated columns of unit variance."""
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    standardized = (X - X.mean(axis=0)) / scale
    variances, directions = np.linalg.eigh(standardized.T @ standardized / len(X))
    is_independent = variances > 1e-12
    return np.asarray(directions[:, is_independent] / np.sqrt(variances[is_independent]) / scale[:, None])


def whiten_columns(X: FloatArray) -> FloatArray:
    """Return uncorrelated columns of unit variance that span the centered columns of `X`."""
    return np.asarray((X - X.mean(axis=0)) @ compute_whitening(X))


def select_interior_rows(y: FloatArray, is_discrete: bool) -> BoolArray:
    """Return a mask of the rows to fit. For a continuous `y` it excludes the tails, and so a cap or floor."""
    low, high = np.quantile(y, [TAIL_FRACTION, 1 - TAIL_FRACTION])
    is_interior = (low < y) & (y < high)
    return np.ones(len(y), bool) if is_discrete or len(np.unique(y[is_interior])) < 2 else is_interior


def compute_index_error(index: FloatArray, y: FloatArray, is_discrete: bool) -> float:
    """Return the relative error of `index`. For a discrete `y`, it is the mean over the class boundaries."""
    _, codes, counts = np.unique(index, return_inverse=True, return_counts=True)
    if is_discrete:
        positions = _order_levels(index, y)
        targets = [(positions > boundary).astype(float) for boundary in range(int(positions.max()))]
    else:
        targets = [rankdata(y)] if np.ptp(y) else []
    errors = []
    for target in targets:
        is_increasing = bool(codes @ (target - target.mean()) >= 0)
        fit = isotonic_regression(
            np.bincount(codes, target) / counts, weights=counts, increasing=is_increasing
        )
        errors.append(((target - fit.x[codes]) ** 2).mean() / target.var())
    return float(np.mean(errors)) if errors else 1.0


def fit_closed_forms(X: FloatArray, y: FloatArray, is_discrete: bool) -> list[FormulaFit]:
    """Return the fits of the sum, the difference, the product and the ratio of the two columns of `X`.

    A fitted product loses the signs of its factors, and classes locate fitted weights only roughly.
    """
    (first, second), logarithms = X.T, take_logarithms(X)
    ratio = np.divide(first, second, out=np.zeros(len(X)), where=second != 0)
    return [
        FormulaFit(compute_index_error(index, y, is_discrete), index, terms)
        for index, terms in (
            (first + second, X),
            (first - second, X * [1, -1]),
            (first * second, logarithms),
            (ratio, logarithms * [1, -1]),
        )
    ]


def fit_formula(X: FloatArray, y: FloatArray, is_discrete: bool) -> FormulaFit:
    """Return the best formula of all columns of the finite `X`: a sum, a product, or an additive model."""
    if X.shape[1] == 1:
        return FormulaFit(compute_index_error(X[:, 0], y, is_discrete), X[:, 0], X)
    fits = fit_closed_forms(X, y, is_discrete) if X.shape[1] == 2 else []
    fits += [
        _fit_additive_model(list(view.T[:, :, None]), y, is_discrete) for view in (X, take_logarithms(X))
    ]
    if not is_discrete and 0 < min(fit.relative_error for fit in fits) < MAX_ERROR_TO_REFINE:
        fits.append(_fit_additive_model([build_spline_basis(column) for column in X.T], y, is_discrete))
    return min(fits, key=attrgetter("relative_error"))


def is_cut_by_threshold(index: FloatArray, y: FloatArray) -> bool:
    """Return whether the classes `y` end abruptly along `index`, unlike clusters, which thin out."""
    return not MAX_TRUNCATED_DISTANCE < compute_boundary_distance(index, y) < MIN_EXACT_DISTANCE


def compute_boundary_distance(index: FloatArray, y: FloatArray) -> float:
    """Return the median distance of the classes `y` from their boundaries along `index`, in their SDs."""
    positions = _order_levels(index, y)
    counts, sorted_index, distances = np.bincount(positions.astype(np.intp)), np.sort(index), []
    for lower, row_count in enumerate(np.cumsum(counts)[:-1]):
        boundary = sorted_index[row_count - 1 : row_count + 1].mean()
        # Most rows of a much larger class are far from the boundary either way.
        values = index[positions == (lower if counts[lower] < counts[lower + 1] else lower + 1)]
        distances.append(abs(values.mean() - boundary) / max(values.std(), 1e-300))
    return float(np.median(distances))


def _order_levels(index: FloatArray, y: FloatArray) -> FloatArray:
    """Return for each row the position of its level of `y`, with the levels sorted by their mean `index`."""
    codes = np.unique(y, return_inverse=True)[1]
    return np.asarray(rankdata(np.bincount(codes, rankdata(index)) / np.bincount(codes), "ordinal") - 1.0)[
        codes
    ]


def _fit_additive_model(bases: list[FloatArray], y: FloatArray, is_discrete: bool) -> FormulaFit:
    """Return the sum of one function from each of `bases` that correlates most with a transform of `y`.

    That is the solution of alternating conditional expectations (Breiman and Friedman, 1985).
    """
    X, Y = np.hstack(bases), build_target_basis(y, is_discrete)
    is_fitted = select_interior_rows(y, is_discrete)
    weights, residuals = _fit_canonical_weights(X, Y, is_fitted)
    error = compute_index_error(X @ weights, y, is_discrete)
    if 0 < error < MAX_ERROR_TO_REFINE and is_discrete:
        weights = _fit_logistic_weights(X, _order_levels(X @ weights, y))
        error = compute_index_error(X @ weights, y, is_discrete)
    elif 0 < error < MAX_ERROR_TO_REFINE:
        is_inlier = residuals <= np.quantile(residuals[is_fitted], 1 - OUTLIER_FRACTION)
        weights, _ = _fit_canonical_weights(X, Y, is_fitted & is_inlier)
        # Outliers are judged by rank here, since the spline of the target does not extend to its tails.
        index_ranks, ranks = rankdata(X @ weights), rankdata(y)
        distances = min((np.abs(index_ranks - other) for other in (ranks, len(y) + 1 - ranks)), key=np.sum)
        is_inlier = distances <= np.quantile(distances, 1 - OUTLIER_FRACTION)
        error = compute_index_error(index_ranks[is_inlier], y[is_inlier], is_discrete)
    starts = np.cumsum([0, *(basis.shape[1] for basis in bases[:-1])])
    return FormulaFit(error, X @ weights, np.add.reduceat(X * weights, starts, axis=1))


def _fit_canonical_weights(X: FloatArray, Y: FloatArray, mask: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the first canonical weights of `X` on the `mask` rows, and every row's absolute residual."""
    x_whitening, y_whitening = compute_whitening(X[mask]), compute_whitening(Y[mask])
    if not x_whitening.size or not y_whitening.size:
        return np.zeros(X.shape[1]), np.zeros(len(X))
    U, V = (X - X[mask].mean(axis=0)) @ x_whitening, (Y - Y[mask].mean(axis=0)) @ y_whitening
    left, _, right = np.linalg.svd(U[mask].T @ V[mask], full_matrices=False)
    return x_whitening @ left[:, 0], np.abs(U @ left[:, 0] - V @ right[0])


def _fit_logistic_weights(X: FloatArray, positions: FloatArray) -> FloatArray:
    """Return the weights of `X` that separate the ordered levels `positions` at their most even boundary."""
    is_upper = min(
        (positions > boundary for boundary in range(int(positions.max()))),
        key=lambda mask: abs(mask.mean() - 0.5),
    )
    whitening = compute_whitening(X)
    model = LogisticRegression(C=1e3, max_iter=500).fit((X - X.mean(axis=0)) @ whitening, is_upper)
    return np.asarray(whitening @ model.coef_[0])
