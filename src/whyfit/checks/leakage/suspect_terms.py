"""Which terms of a formula for the target were probably computed from the target."""

from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from whyfit.arrays import Array, BoolArray, FloatArray
from whyfit.checks.leakage.leaky_features import LeakProbe
from whyfit.data.columns import infer_column_kind
from whyfit.stats.formula_fit import take_logarithms, whiten_columns
from whyfit.stats.formula_search import UNIT_WEIGHT_TOLERANCE, Formula

MAX_EXACT_ERROR = 1e-6  # a formula with less error holds to the last digit, so no term was rounded afterwards
MAX_RECORDED_DIGITS = 9  # a measurement has fewer significant digits, and a quotient has 16
# An unrounded result is distinct in this fraction of the rows, and a recorded input in at most the second.
MIN_COMPUTED_DISTINCT_FRACTION, MAX_RECORDED_DISTINCT_FRACTION = 0.9, 0.75
MIN_FRACTION_OF_TARGET_LEVELS = (
    0.5  # an exact result has about as many distinct values as its inputs, or more
)
MIN_PART_FRACTION = 0.98  # of the rows, in which each part of a total has the total's sign
MAX_NONLINEAR_FRACTION = 0.01  # of the variance of terms that are still plain multiples of their columns
# A term computed from the target has all of the target's dependence on other columns; an input has none.
MIN_INHERITED_FRACTION = 0.75
MIN_EXPLAINED_FRACTION = 0.1  # of the formula's variance, for the other columns to show that dependence
MAX_CONTEXT_COLUMNS, MIN_ROWS_PER_CONTEXT_COLUMN = 12, 60  # the other columns, by association with the target
MAX_SHARE_OF_OFFSET = 0.2  # under this total, the terms share an offset that is much larger than the target
RISING_TERM_LOG_ODDS = 3.0  # a prior of 20 to 1 that in `end - start` it is the end that is known last


class SuspectReason(Enum):
    """Why some terms of a formula, and not the others, are taken to be computed from the target."""

    ONLY_ONE_NOT_ALLOWED = auto()
    LATEST_DATE = auto()
    UNROUNDED = auto()
    PARTS_OF_TOTAL = auto()
    MANY_VALUES = auto()
    FOLLOWS_TARGET = auto()
    END_OF_RANGE = auto()
    INHERITS_DEPENDENCE = auto()
    CARRIES_RESIDUAL = auto()


def sum_marginal_shares(formula: Formula) -> float:
    """Return the sum of the squared rank correlations of the terms of `formula` with their total."""
    terms = formula.fit.terms
    return float((pd.DataFrame(terms).rank().corrwith(pd.Series(terms.sum(axis=1)).rank()) ** 2).sum())


def select_suspects(
    probe: LeakProbe, formula: Formula, columns: tuple[str, ...], is_eligible: BoolArray
) -> tuple[BoolArray, SuspectReason]:
    """Return a mask of the `is_eligible` terms of `formula` to drop, by the first rule that applies.

    The equation holds whichever term was computed from the others, so each rule is circumstantial.
    """
    terms, rows, indices = formula.fit.terms, formula.rows, np.arange(len(columns))
    if is_eligible.sum() == 1:
        return is_eligible, SuspectReason.ONLY_ONE_NOT_ALLOWED
    values = probe.numbers.loc[rows, list(columns)]
    if all(infer_column_kind(probe.table[name]) == "date" for name in columns):
        return indices == np.where(is_eligible, values.median(), -np.inf).argmax(), SuspectReason.LATEST_DATE
    is_unrounded = _find_unrounded_terms(formula, values)
    if is_unrounded.sum() == 1 and is_eligible[is_unrounded].all():
        return is_unrounded, SuspectReason.UNROUNDED
    if _are_parts_of_total(values.to_numpy(), terms):
        return is_eligible, SuspectReason.PARTS_OF_TOTAL
    is_varied = values.nunique().to_numpy() > MIN_FRACTION_OF_TARGET_LEVELS * len(np.unique(probe.y[rows]))
    if formula.fit.relative_error < MAX_EXACT_ERROR and is_varied.sum() == 1 and is_eligible[is_varied].all():
        return is_varied, SuspectReason.MANY_VALUES
    if sum_marginal_shares(formula) < MAX_SHARE_OF_OFFSET:
        best, reason = _select_by_target(terms, values.to_numpy(), probe.y[rows], is_eligible)
    else:
        best, reason = _select_by_context(terms, _build_context(probe, columns, rows), is_eligible)
    return indices == best, reason


def _find_unrounded_terms(formula: Formula, values: pd.DataFrame) -> BoolArray:
    """Return a mask of the columns of `values` that have the precision of a calculated result."""
    if _is_rounded(formula.fit.index):
        # Rounded results from an unrounded term mean that the term was solved for.
        is_unrounded = np.array([not _is_rounded(column) for column in values.to_numpy().T])
        if is_unrounded.any():
            return is_unrounded
    distinct_fractions = values.nunique().to_numpy() / len(values)
    is_conclusive = (
        formula.fit.relative_error < MAX_EXACT_ERROR
        and distinct_fractions.max() > MIN_COMPUTED_DISTINCT_FRACTION
    )
    return np.asarray(is_conclusive & (distinct_fractions > MAX_RECORDED_DISTINCT_FRACTION))


def _is_rounded(values: FloatArray) -> bool:
    """Return whether most of the nonzero `values` have at most `MAX_RECORDED_DIGITS` significant digits."""
    magnitudes = np.abs(values[values != 0])
    digits = magnitudes * 10 ** (MAX_RECORDED_DIGITS - 1 - np.floor(np.log10(magnitudes)))
    return bool((np.abs(digits - digits.round()) < 1e-3).sum() > len(digits) / 2)


def _are_parts_of_total(values: FloatArray, terms: FloatArray) -> bool:
    """Return whether `terms` weight the columns of `values` equally, and those have the sign of their sum."""
    centered, centered_terms = values - values.mean(axis=0), terms - terms.mean(axis=0)
    slopes = (centered * centered_terms).sum(axis=0) / (centered**2).sum(axis=0)
    return bool(
        (centered_terms - centered * slopes).var(axis=0).sum()
        < MAX_NONLINEAR_FRACTION * terms.var(axis=0).sum()
        and np.ptp(slopes) < 2 * UNIT_WEIGHT_TOLERANCE * abs(slopes.mean())
        and (values * values.sum(axis=1, keepdims=True) >= 0).mean(axis=0).min() > MIN_PART_FRACTION
    )


def _select_by_target(
    terms: FloatArray, values: FloatArray, y: Array, is_eligible: BoolArray
) -> tuple[int, SuspectReason]:
    """Return the index of the suspect among `terms` that share an offset. `values` are their raw columns."""
    total = terms.sum(axis=1)
    # The offset is independent of the target, so this is each term's evidence against being only the offset.
    log_odds = len(total) / 2 * np.corrcoef(terms.T, total)[-1, :-1] ** 2
    slopes = ((values - values.mean(axis=0)) * (terms - terms.mean(axis=0))).sum(axis=0)
    is_rising = slopes * np.corrcoef(total, rankdata(y))[0, 1] > 0
    best = int(np.where(is_eligible, log_odds + RISING_TERM_LOG_ODDS * is_rising, -np.inf).argmax())
    return best, SuspectReason.FOLLOWS_TARGET if best == log_odds.argmax() else SuspectReason.END_OF_RANGE


def _select_by_context(
    terms: FloatArray, context: FloatArray, is_eligible: BoolArray
) -> tuple[int, SuspectReason]:
    """Return the index of the suspect among `terms`, by their relation to the whitened `context`."""
    terms = terms - terms.mean(axis=0)
    total = terms.sum(axis=1)
    explained = context @ (context.T @ total) / len(total)
    if explained.var() > (MIN_EXPLAINED_FRACTION + context.shape[1] / len(total)) * total.var():
        inherited = np.where(is_eligible, terms.T @ explained / (explained @ explained), -np.inf)
        if inherited.max() > MIN_INHERITED_FRACTION:
            return int(inherited.argmax()), SuspectReason.INHERITS_DEPENDENCE
    residual_shares = np.where(is_eligible, terms.T @ (total - explained), -np.inf)
    return int(residual_shares.argmax()), SuspectReason.CARRIES_RESIDUAL


def _build_context(probe: LeakProbe, columns: tuple[str, ...], rows: BoolArray) -> FloatArray:
    """Return whitened regressors for `rows`, from the strongest columns of `probe` other than `columns`."""
    max_count = min(MAX_CONTEXT_COLUMNS, int(rows.sum()) // MIN_ROWS_PER_CONTEXT_COLUMN + 1)
    names = [name for name in probe.table if name not in columns][:max_count]
    numbers = probe.numbers[[name for name in names if name in probe.numbers]]
    values = numbers.fillna(numbers.median()).to_numpy()
    encoded = [probe.encode_column(name, np.flatnonzero(rows)) for name in names]
    return whiten_columns(
        np.hstack([np.ones((len(rows), 1)), values, take_logarithms(values), *encoded])[rows]
    )
