"""How residuals and predictions depend on each feature, in the reference rows and in the current rows."""

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray
from whyfit.checks import thresholds
from whyfit.checks.case import Case
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair, discretize_column
from whyfit.checks.measurements.slices import select_associated_columns
from whyfit.metrics.differences import compute_mean_gap
from whyfit.stats.association import compute_explained_variance
from whyfit.stats.intervals import compute_bonferroni_level

MAX_CONTROL_COLUMNS = 100  # that a column's use is adjusted for: those most associated with the predictions
MIN_LEVEL_FRACTION = 0.01  # a level with fewer of the rows is too rare to test
MAX_TESTED_COLUMNS = 4  # those with the largest change in screening
MIN_FRACTION_OF_LARGEST_CHANGE = 0.5  # that another column needs to be reported beside the first
MIN_Z_SCORE = 3.3  # rarely reached by chance among a hundred basis functions
MAX_COLUMNS_AT_MIN_Z_SCORE = 30  # the best of more columns needs a higher z-score
MIN_EXPLAINED_PREDICTION_VARIANCE = 0.002  # the fraction that a used column explains beyond the others
INTERCEPT = ""  # stands for the mean residual, which belongs to no column


def find_residual_shift_columns(case: Case) -> list[str]:
    """Return the columns whose covariance with the residuals has changed, the largest change first.

    Residuals show concept drift far sooner than the loss does. `INTERCEPT` is listed if their mean moved.
    """
    pair = case.periods
    residuals = np.concatenate([pair.reference.residuals, pair.current.residuals])
    residuals = np.clip(residuals, *np.quantile(residuals, [0.01, 0.99], axis=0))

    def build_basis(name: str) -> FloatArray:
        return np.ones((len(residuals), 1)) if name == INTERCEPT else _build_basis(pair.features[name])

    signs = np.where(pair.is_current, 1 / pair.is_current.sum(), -1 / (~pair.is_current).sum())
    contrast = (signs * pair.sampling_weights)[:, None] * residuals
    changes = {
        name: np.abs(basis.T @ contrast)
        for name in (INTERCEPT, *pair.features.columns)
        if (basis := build_basis(name)).shape[1]
    }
    level = compute_bonferroni_level(
        sum(change.size for change in changes.values()), 1 - thresholds.SIGNIFICANCE_LEVEL
    )

    def is_significant(name: str) -> bool:
        """Return whether the interval of the largest change for column `name` excludes zero."""
        function, output = np.unravel_index(changes[name].argmax(), changes[name].shape)
        products = build_basis(name)[:, function] * residuals[:, output]
        gap = compute_mean_gap(pair.reference, pair.current, products, level)
        return gap.low > 0 or gap.high < 0

    names = sorted(changes, key=lambda name: -changes[name].max())[:MAX_TESTED_COLUMNS]
    min_change = MIN_FRACTION_OF_LARGEST_CHANGE * changes[names[0]].max()
    return [name for name in names if changes[name].max() >= min_change and is_significant(name)]


def find_fit_change_columns(pair: ReferenceCurrentPair) -> list[str]:
    """Return the one column along which the quality of fit changed most, or none if that is insignificant."""
    y_true = pair.current.dataset.get_target_matrix(pair.rows)
    y_pred = np.concatenate([pair.reference.predicted_means, pair.current.predicted_means])
    # Where predictions become uninformative, their covariance with the targets shows it before the loss does.
    covariance = ((y_true - y_true.mean(axis=0)) * (y_pred - y_pred.mean(axis=0))).sum(axis=1)
    fit = pd.DataFrame({"rank": pd.Series(pair.losses).rank(), "loss": pair.losses, "covariance": covariance})
    winsorized = fit.clip(fit.quantile(0.01), fit.quantile(0.99), axis=1).to_numpy()
    z_scores = {}
    for name, column in pair.features.items():
        basis = _build_basis(column)
        (current, current_variance), (reference, reference_variance) = (
            _fit_slopes(basis[mask], winsorized[mask]) for mask in (pair.is_current, ~pair.is_current)
        )
        standard_error = np.sqrt(current_variance + reference_variance + 1e-300)
        z_scores[str(name)] = np.max(np.abs(current - reference) / standard_error, initial=0)
    min_z_score = np.sqrt(MIN_Z_SCORE**2 + 2 * np.log(max(len(z_scores) / MAX_COLUMNS_AT_MIN_Z_SCORE, 1)))
    best = sorted(z_scores, key=lambda name: -z_scores[name])[:1]
    return [name for name in best if z_scores[name] > min_z_score]


def _fit_slopes(X: FloatArray, Y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the slope of each column of `Y` on each of `X`, and its heteroscedasticity-robust variance."""
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    squares = np.maximum((X**2).sum(axis=0), 1e-9)[:, None]
    return X.T @ Y / squares, np.maximum((X**2).T @ Y**2 / squares, Y.var(axis=0)) / squares


def _build_basis(column: pd.Series) -> np.ndarray:
    """Return standardized indicators of the frequent levels of `column`, and a trend and step if ordered."""
    levels = discretize_column(column)
    indicators = levels[:, None] == np.flatnonzero(np.bincount(levels) > MIN_LEVEL_FRACTION * len(levels))
    is_ordered = column.dtype.kind in "iuf" and column.nunique() > 2
    basis = np.column_stack(
        [indicators, levels, levels >= np.median(levels)] if is_ordered else [indicators]
    ).astype(np.float32)
    basis = basis[:, basis.var(axis=0) > MIN_LEVEL_FRACTION]
    return np.asarray((basis - basis.mean(axis=0)) / basis.std(axis=0))


def is_feature_used(pair: ReferenceCurrentPair, name: str) -> bool:
    """Return whether the reference predictions depend on column `name`, beyond a linear fit on the others."""
    table, y_pred = pair.features[~pair.is_current], pair.reference.predicted_means
    controls = pair.reference.get_or_compute(
        ("control columns", pair.ignored_columns),
        lambda: select_associated_columns(
            table.select_dtypes("number"), y_pred, np.ones(len(table), dtype=bool), MAX_CONTROL_COLUMNS
        ),
    )
    ranks = table[[control for control in controls if control != name]].rank(pct=True).fillna(0.5)
    X = np.column_stack([np.ones(len(table)), ranks])
    residuals = y_pred - X @ np.linalg.lstsq(X, y_pred)[0]
    fraction, z_score = compute_explained_variance(discretize_column(table[name]), residuals)
    return bool(
        z_score > MIN_Z_SCORE
        and fraction * residuals.var(axis=0).sum()
        > MIN_EXPLAINED_PREDICTION_VARIANCE * y_pred.var(axis=0).sum()
    )
