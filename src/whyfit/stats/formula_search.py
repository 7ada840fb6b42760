"""The search for a few columns whose sum, difference, product or ratio determines a target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit.arrays import BoolArray, FloatArray
from whyfit.stats.formula_fit import (
    FormulaFit,
    build_target_basis,
    compute_index_error,
    fit_closed_forms,
    fit_formula,
    select_interior_rows,
    take_logarithms,
    whiten_columns,
)

MAX_TERMS = 4
MAX_ELIMINATED_COLUMNS = 60  # at which backward elimination starts; each step inverts their Gram matrix
MIN_ROWS_PER_COLUMN = 3  # in that elimination
MIN_COMPLETE_ROWS = 30  # with fewer, some formula among thousands can order the rows by chance
PAIRS_PER_VIEW = 3  # the best pairs of raw columns, and of their logarithms, that are fitted
PAIR_BLOCK_SIZE = 500  # columns that are paired with all others at once, which bounds the memory
# An exact closed form orders all pairs of rows correctly. So many pairs tell that from a strong predictor.
COMPARED_ROW_PAIRS, MIN_CONCORDANCE = 300, 0.95
# A value is extreme this many central ranges outside the central range: 13 SDs in a normal column.
MAX_CENTRAL_RANGES, CENTRAL_QUANTILES, QUANTILE_ROWS = 3, (0.03, 0.97), 500
MAX_SUM_ERROR = 0.02  # of a plain sum, which may lack a small term such as a fee
UNIT_WEIGHT_TOLERANCE = 0.3  # a formula whose coefficients are all this close to ±1 is a plain sum
# The relative error of a formula of two columns, and of more, by whether the target is discrete. For a pair,
# both limits allow noise of 5 to 10% of the target's SD. More terms fit legitimate features more often.
MAX_FORMULA_ERRORS = {False: (0.01, 0.002), True: (0.05, 0.02)}
# A term is redundant unless the error without it is this many times larger, beyond the error that a few
# misordered rows cause.
MIN_ERROR_RATIO_PER_TERM, ERROR_TOLERANCES = 3.0, {False: 1e-5, True: 0.02}
# Candidate columns are fitted as a formula if a linear index of them has less error than this, and each of
# them alone has this multiple of it.
MAX_SCREENING_ERROR, MIN_SCREENING_ERROR_RATIO = 0.4, 2.0


class Formula(NamedTuple):
    columns: tuple[int, ...]
    rows: BoolArray  # in which all of `columns` have a usable value
    fit: FormulaFit  # on those rows
    is_sum: bool = False  # the columns add up to the untransformed target, with weights of about ±1


def find_formula(
    X: FloatArray, y: FloatArray, is_discrete: bool, preferred_columns: Sequence[int] = ()
) -> Formula | None:
    """Return two to `MAX_TERMS` columns of `X` that nearly determine `y`, or None.

    `X` may hold NaN, and its columns are sorted by their association with `y`. Every pair is screened. Longer
    formulas are searched among `preferred_columns`, the best pairs, and the first columns.
    """
    unmasked, X = X, _mask_extreme_values(X)
    is_fitted = select_interior_rows(y, is_discrete)
    basis = whiten_columns(build_target_basis(y[is_fitted], is_discrete))
    views = [_standardize_columns(view[is_fitted]) for view in (X, take_logarithms(X))]
    raw_pairs, log_pairs = (_screen_pairs(view, basis) for view in views)
    pairs = raw_pairs + log_pairs
    if np.isnan(X).sum() > np.isnan(unmasked).sum():
        # Long-tailed terms cancel only with their extreme values, which are masked in different rows.
        pairs += _screen_pairs(_standardize_columns(unmasked[is_fitted]), basis)
    ordered = dict.fromkeys(
        [*preferred_columns, *(index for pair in pairs for index in pair), *range(X.shape[1])]
    )
    shortlist = np.array(list(ordered)[: min(MAX_ELIMINATED_COLUMNS, len(basis) // MIN_ROWS_PER_COLUMN)])
    if formula := _find_sum(unmasked[:, shortlist], y):
        return formula._replace(columns=tuple(int(shortlist[index]) for index in formula.columns))

    def is_promising(columns: tuple[int, ...]) -> bool:
        """Return whether a cheap index of `columns` has little error, and much less than any one of them."""
        values = X[:, columns][is_fitted]
        rows = np.isfinite(values).all(axis=1)
        if rows.sum() < MIN_COMPLETE_ROWS:
            return False
        values, target = values[rows], y[is_fitted][rows]
        errors = [
            _compute_screening_error(view[:, columns][rows], basis[rows], target, is_discrete)
            for view in views
        ]
        if columns in closed_form_pairs:
            errors += [fit.relative_error for fit in fit_closed_forms(values, target, is_discrete)]
        return min(errors) < MAX_SCREENING_ERROR and all(
            MIN_SCREENING_ERROR_RATIO * min(errors) < compute_index_error(column, target, is_discrete)
            for column in values.T
        )

    # Logarithms misrepresent a product that can be zero or negative.
    closed_form_pairs = [pair for pair in log_pairs if (X[:, pair] <= 0).any()]
    closed_form_pairs += [
        tuple(sorted(shortlist[list(pair)].tolist()))
        for pair in _screen_closed_forms(X[:, shortlist], y, is_discrete)
    ]
    longer = [
        tuple(sorted(shortlist[_eliminate_columns(view[:, shortlist], basis)].tolist()))
        for view in views
        if _compute_screening_error(view[:, shortlist], basis, y[is_fitted], is_discrete)
        < MAX_SCREENING_ERROR
    ]
    for candidates in (pairs + closed_form_pairs, longer):
        promising = filter(is_promising, dict.fromkeys(candidates))
        formulas = [
            formula for columns in promising if (formula := _fit_minimal_formula(X, y, is_discrete, columns))
        ]
        if formulas:
            return min(formulas, key=lambda formula: formula.fit.relative_error)
    return None


def _mask_extreme_values(X: FloatArray) -> FloatArray:
    """Return `X` with NaN for values so far out, such as a sentinel, that they would decide a regression."""
    sample = np.sort(X[:: 1 + len(X) // QUANTILE_ROWS], axis=0)  # NaN sorts last
    last_indices = np.isfinite(sample).sum(axis=0) - 1
    low, high = np.take_along_axis(
        sample, np.outer(CENTRAL_QUANTILES, last_indices).round().astype(int), axis=0
    )
    margin = np.where(high > low, MAX_CENTRAL_RANGES * (high - low), np.inf)
    return np.where((low - margin > X) | (high + margin < X), np.nan, X)


def _standardize_columns(X: FloatArray) -> FloatArray:
    """Return `X` with zero mean and unit variance in each column, and with 0 in place of NaN."""
    is_present = np.isfinite(X)
    means = np.where(is_present, X, 0).sum(axis=0) / np.maximum(is_present.sum(axis=0), 1)
    centered = np.where(is_present, X - means, 0)
    return np.asarray(centered / np.where(np.ptp(centered, axis=0) > 0, centered.std(axis=0), np.inf))


def _screen_pairs(X: FloatArray, basis: FloatArray) -> list[tuple[int, ...]]:
    """Return the pairs of the standardized `X` that explain most of `basis` beyond their better column."""
    correlations = X.T @ basis / len(X)
    explained, best = (correlations**2).sum(axis=1), []
    for start in range(0, X.shape[1] - 1, PAIR_BLOCK_SIZE):
        block, rest = slice(start, start + PAIR_BLOCK_SIZE), slice(start, None)
        gram, first, second = X[:, block].T @ X[:, rest] / len(X), explained[block, None], explained[rest]
        joint = first + second - 2 * gram * (correlations[block] @ correlations[rest].T)
        gains = np.triu(joint / np.maximum(1 - gram**2, 1e-13) - np.maximum(first, second), 1)
        best += [
            (gains[row, other], start + row, start + other) for row, other in enumerate(gains.argmax(axis=1))
        ]
    return [
        (int(first), int(second)) for gain, first, second in sorted(best)[::-1][:PAIRS_PER_VIEW] if gain > 0
    ]


def _screen_closed_forms(X: FloatArray, y: FloatArray, is_discrete: bool) -> list[tuple[int, ...]]:
    """Return the pairs of `X` whose sum, difference, product or ratio orders pairs of rows as `y` does.

    Unlike a linear screen, this is not diluted by missing values, zeros, or a skewed quantity behind classes.
    """
    rng, (_, codes, counts) = np.random.default_rng(0), np.unique(y, return_inverse=True, return_counts=True)
    probabilities = 1 / (counts[codes] * len(counts)) if is_discrete else None  # equal for each class
    rows = rng.choice(len(y), (2, COMPARED_ROW_PAIRS), p=probabilities)
    rows = rows[:, y[rows[0]] != y[rows[1]]]
    directions, (first, second) = np.sign(y[rows[0]] - y[rows[1]]), np.triu_indices(X.shape[1], 1)

    def compute_concordance(values: FloatArray) -> FloatArray:
        """Return each column's absolute Kendall correlation with `y`, or 0 if too few rows have values."""
        signs = np.sign(values[0] - values[1])
        counts = np.isfinite(signs).sum(axis=0)
        return np.asarray(np.abs(directions @ np.nan_to_num(signs)) / np.maximum(counts, MIN_COMPLETE_ROWS))

    values = X[rows]
    with np.errstate(all="ignore"):
        joint = np.max(
            [
                compute_concordance(operation(values[..., first], values[..., second]))
                for operation in (np.add, np.subtract, np.multiply, np.divide)
            ],
            axis=0,
        )
    single = compute_concordance(values)
    joint[joint <= np.maximum(single[first], single[second])] = 0
    best = np.argsort(-joint, kind="stable")[:PAIRS_PER_VIEW]
    return [(int(first[index]), int(second[index])) for index in best if joint[index] > MIN_CONCORDANCE]


def _solve_canonical_weights(gram: FloatArray, correlations: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the first canonical weights of some columns, and the variance that each column alone adds."""
    inverse = np.linalg.inv(gram + 1e-11 * np.eye(len(gram)))
    coefficients = inverse @ correlations
    weights = coefficients @ np.linalg.eigh(correlations.T @ coefficients)[1][:, -1]
    return weights, weights**2 / np.diag(inverse)


def _compute_screening_error(X: FloatArray, basis: FloatArray, y: FloatArray, is_discrete: bool) -> float:
    """Return the relative error of the linear index of `X` that correlates most with `basis`."""
    X = X - X.mean(axis=0)
    weights, _ = _solve_canonical_weights(X.T @ X / len(X), X.T @ basis / len(X))
    return compute_index_error(X @ weights, y, is_discrete)


def _eliminate_columns(X: FloatArray, basis: FloatArray) -> list[int]:
    """Return the `MAX_TERMS` columns of the standardized `X` that backward elimination keeps for `basis`.

    Forward selection would miss terms that cancel.
    """
    gram, correlations, active = X.T @ X / len(X), X.T @ basis / len(X), list(range(X.shape[1]))
    while len(active) > MAX_TERMS:
        del active[
            int(_solve_canonical_weights(gram[np.ix_(active, active)], correlations[active])[1].argmin())
        ]
    return active


def _find_sum(X: FloatArray, y: FloatArray) -> Formula | None:
    """Return a few columns of `X` that add up to `y` with weights of about ±1, or None."""
    standardized, target = _standardize_columns(X), _standardize_columns(y[:, None])

    def solve_weights(columns: list[int]) -> tuple[FloatArray, FloatArray, float]:
        terms = standardized[:, columns]
        weights, gains = _solve_canonical_weights(terms.T @ terms / len(y), terms.T @ target / len(y))
        return weights, gains, float(((terms @ weights - target[:, 0]) ** 2).mean())

    if solve_weights(list(range(X.shape[1])))[2] > MAX_SUM_ERROR:
        return None
    active = _eliminate_columns(standardized, target)
    while len(active) >= 2:
        weights, gains, error = solve_weights(active)
        if gains.min() > 0.5 * error + 1e-7:
            weights = weights * y.std() / np.nanstd(X[:, active], axis=0)
            rows = np.asarray(np.isfinite(X[:, active]).all(axis=1))
            terms = X[:, active][rows] * weights
            is_sum = error < MAX_SUM_ERROR and (np.abs(np.abs(weights) - 1) < UNIT_WEIGHT_TOLERANCE).all()
            return (
                Formula(tuple(active), rows, FormulaFit(error, terms.sum(axis=1), terms), is_sum=True)
                if is_sum
                else None
            )
        del active[int(gains.argmin())]
    return None


def _fit_minimal_formula(
    X: FloatArray, y: FloatArray, is_discrete: bool, columns: tuple[int, ...]
) -> Formula | None:
    """Return the formula of `columns` without its redundant terms, or None if its error is too large."""

    def fit_columns(subset: tuple[int, ...]) -> Formula:
        rows = np.asarray(np.isfinite(X[:, subset]).all(axis=1))
        return Formula(subset, rows, fit_formula(X[:, subset][rows], y[rows], is_discrete))

    max_pair_error, max_error = MAX_FORMULA_ERRORS[is_discrete]
    formula = fit_columns(columns)
    while len(formula.columns) > 1 and (error := formula.fit.relative_error) < max_pair_error:
        subsets = (
            tuple(index for index in formula.columns if index != removed) for removed in formula.columns
        )
        smaller = min(map(fit_columns, subsets), key=lambda other: other.fit.relative_error)
        if smaller.fit.relative_error > MIN_ERROR_RATIO_PER_TERM * error + ERROR_TOLERANCES[is_discrete]:
            return formula if len(formula.columns) == 2 or error < max_error else None
        formula = smaller
    return None
