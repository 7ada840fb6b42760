"""Formulas of a few columns that determine the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from whyfit.arrays import FloatArray
from whyfit.checks.leakage.leaky_features import LeakProbe, LeakyFeature
from whyfit.checks.leakage.suspect_terms import SuspectReason, select_suspects, sum_marginal_shares
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.stats.formula_fit import is_cut_by_threshold
from whyfit.stats.formula_search import find_formula

# All pairs of this many columns take about a second. Beyond it, the model's importances supply the terms.
MAX_PAIRED_COLUMNS = 3_000
MAX_CLASSES = 30  # more are not bands of a number
# Of the second largest class. Two columns, or three to four, can separate fewer rows by chance.
MIN_ROWS_PER_CLASS, MIN_ROWS_FOR_LONG_FORMULA = 15, 100
# Independent causes explain shares of a formula that add up to 1. Terms under this total cancel.
MAX_CANCELLING_SHARE = 0.6
MAX_CONTEXT_COLUMNS = 5  # so few are chosen reliably among thousands, on a few hundred rows


@dataclass(frozen=True)
class LeakyFormula(LeakyFeature):
    computed_terms: tuple[str, ...]  # those of `columns` that were probably computed from the target
    reason: SuspectReason
    has_cancelling_terms: bool  # as a start and an end do, each of which says little about the duration
    context_error: float  # the relative error of a few other columns for the ranks of the formula's value

    @property
    def suspects(self) -> tuple[str, ...]:
        return self.computed_terms


def find_leaky_formula(
    probe: LeakProbe,
    excluded_columns: frozenset[str],
    allowed_columns: frozenset[str],
    preferred: Sequence[str],
) -> LeakyFormula | None:
    """Return a few columns whose formula is the target of `probe`, or None.

    `excluded_columns` are no terms. `allowed_columns` can be terms, but no suspects. The search for longer
    formulas in a wide table starts from the `preferred` columns.
    """
    names = [name for name in probe.numbers if name not in excluded_columns]
    names = [name for index, name in enumerate(names) if index < MAX_PAIRED_COLUMNS or name in preferred]
    level_counts = np.sort(np.unique(probe.y, return_counts=True)[1])
    is_discrete = not probe.is_regression or len(level_counts) <= MAX_DISCRETE_LEVELS
    if min(len(names), len(level_counts)) < 2 or (
        is_discrete and (len(level_counts) > MAX_CLASSES or level_counts[-2] < MIN_ROWS_PER_CLASS)
    ):
        return None
    X, y = probe.numbers[names].to_numpy(), probe.y.astype(float)
    formula = find_formula(X, y, is_discrete, [names.index(name) for name in preferred if name in names])
    if formula is None:
        return None
    columns = tuple(names[index] for index in formula.columns)
    has_cancelling_terms = sum_marginal_shares(formula) < MAX_CANCELLING_SHARE
    if allowed_columns.issuperset(columns):
        return None
    if not probe.is_regression and not formula.is_sum:
        is_supported = (
            len(columns) == 2 or has_cancelling_terms or level_counts[-2] >= MIN_ROWS_FOR_LONG_FORMULA
        )
        if not (is_supported and is_cut_by_threshold(formula.fit.index, y[formula.rows])):
            return None
    is_eligible = np.array([name not in allowed_columns for name in columns])
    is_suspect, reason = select_suspects(probe, formula, columns, is_eligible)
    return LeakyFormula(
        columns,
        "sum" if formula.is_sum else "formula",
        formula.fit.relative_error,
        tuple(name for name, is_selected in zip(columns, is_suspect, strict=True) if is_selected),
        reason,
        has_cancelling_terms,
        _compute_context_error(probe.numbers.drop(columns=list(columns))[formula.rows], formula.fit.index),
    )


def _compute_context_error(numbers: pd.DataFrame, index: FloatArray) -> float:
    """Return the relative error, on half the rows, of the `numbers` that correlate most with `index`."""
    ranks = numbers.rank(pct=True).fillna(0.5).to_numpy()
    X, target = ranks - ranks.mean(axis=0), (rankdata(index) - 0.5) / len(index) - 0.5
    X = X[:, np.argsort(-np.abs(target[::2] @ X[::2]))[:MAX_CONTEXT_COLUMNS]]
    residuals = target[1::2] - X[1::2] @ np.linalg.lstsq(X[::2], target[::2])[0]
    return float((residuals**2).sum() / (target[1::2] ** 2).sum())
