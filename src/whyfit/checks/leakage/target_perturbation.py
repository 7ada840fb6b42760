"""Reruns of the user's `prepare` function with replaced targets, which prove what depends on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray, IndexArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.repairs import DropColumns
from whyfit.data import containers
from whyfit.data.columns import to_epoch_seconds
from whyfit.data.preparation import Preparation
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.evaluation.preparation import prepare_split_tables, stack_split_tables
from whyfit.evaluation.sources import PredictionSource, RefitSource

CUTOFF_QUANTILES = (0.3, 0.45, 0.6, 0.75, 0.9)  # of time; the targets are replaced from each cutoff onward
UNNAMED_COLUMNS = ""  # stands for all columns of a matrix that has no column names


@dataclass(frozen=True, eq=False)
class PrepareEachSplit:
    """Run `prepare` for each split with the test targets replaced, as `compare(prepare=...)` does."""

    validator: CrossValidator  # from `stack_split_tables`

    def apply_to_source(self, source: RefitSource) -> PredictionSource:
        return replace(source, evaluation=self.validator)


@dataclass(frozen=True, eq=False)
class TargetPerturbationResult:
    """Which prepared columns depend on the test rows' targets, and what the score gains from that."""

    target_dependent_columns: list[str]
    nondeterministic_columns: list[str]  # these differ between identical runs, and so prove nothing
    optimism: Optimism | None = None  # None if there is no dependence, or it cannot be removed


class TargetPerturbationTest:
    """Reruns `preparation` with some targets replaced, and compares its output with the table of `case`."""

    def __init__(self, case: Case, preparation: Preparation) -> None:
        self.case, self.preparation = case, preparation
        self.source_rows = case.dataset.get_original_indices(np.arange(len(case.dataset)))
        self.rng = np.random.default_rng(case.study.seed)

    def find_target_dependence(self) -> TargetPerturbationResult:
        """Return the columns that change with the test rows' targets, and a refit without that dependence."""
        case, no_rows = self.case, self.source_rows[:0]
        nondeterministic = self._find_changed_columns(self._rerun_with_targets(no_rows, no_rows))
        if case.design.time is not None:
            lookahead = self._find_lookahead_columns(case.design.time_ranks)
            dependent = [name for name in lookahead if name not in nondeterministic]
            if not dependent or case.dataset.table is None:
                return TargetPerturbationResult(dependent, nondeterministic)
            repaired = case.apply_repairs(DropColumns(tuple(dependent)))
            return TargetPerturbationResult(dependent, nondeterministic, Optimism.from_repair(case, repaired))
        tables = prepare_split_tables(case.study, self.preparation)
        changed = dict.fromkeys(name for table in tables for name in self._find_changed_columns(table))
        if not changed and (other_splits := case.design.splits[len(tables) :]):
            # One more rerun covers the test rows of all the remaining splits.
            rows = np.unique(np.concatenate([split.test for split in other_splits]))
            table = self._rerun_with_targets(rows, self.rng.choice(len(case.dataset), len(rows)))
            tables, changed = [], dict.fromkeys(self._find_changed_columns(table))
        dependent = [name for name in changed if name not in nondeterministic]
        # A lag feature legitimately uses earlier targets, so a leak has to look ahead in every time order.
        for time_ranks in self._list_time_orders() if dependent else ():
            lookahead = self._find_lookahead_columns(time_ranks)
            dependent = [name for name in dependent if name in lookahead]
        optimism = self._refit_per_split(tables) if dependent and tables else None
        return TargetPerturbationResult(dependent, nondeterministic, optimism)

    def _rerun_with_targets(self, rows: IndexArray, donor_rows: IndexArray) -> Any:
        """Return the features that `prepare` gives when `rows` have the targets of `donor_rows`."""
        X = self.preparation.rerun_with_targets(self.source_rows[rows], self.source_rows[donor_rows])
        return containers.take_rows(X, self.source_rows)

    def _find_changed_columns(self, X: Any, rows: BoolArray | slice = slice(None)) -> list[str]:
        """Return the case's columns that are missing from `X`, or have other values there in `rows`."""
        dataset, table = self.case.dataset, containers.to_pandas_frame(X)
        if dataset.table is None or table is None:
            is_equal = dataset.X.shape == X.shape and abs(dataset.X[rows] - X[rows]).max() < 1e-9
            return [] if is_equal else [UNNAMED_COLUMNS]
        return [
            name
            for name, column in dataset.table.items()
            if name not in table or not _is_same_column(column[rows], table[name][rows])
        ]

    def _list_time_orders(self) -> list[IndexArray]:
        """Return the rows' ranks in each possible time order: the row order, and each raw date column."""
        table = containers.to_pandas_frame(self.preparation.X)
        columns = () if table is None else table.items()
        dates = (to_epoch_seconds(column.iloc[self.source_rows]) for _, column in columns)
        return [
            np.arange(len(self.source_rows)),
            *(pd.factorize(seconds, sort=True)[0] for seconds in dates if seconds is not None),
        ]

    def _find_lookahead_columns(self, time_ranks: IndexArray) -> list[str]:
        """Return the columns that change at or before a cutoff when the targets from it onward change."""
        names = []
        for cutoff in np.unique(np.quantile(time_ranks, CUTOFF_QUANTILES, method="higher")):
            later, earlier = np.flatnonzero(time_ranks >= cutoff), np.flatnonzero(time_ranks < cutoff)
            if len(earlier):
                X = self._rerun_with_targets(later, self.rng.choice(earlier, len(later)))
                names += self._find_changed_columns(X, time_ranks <= cutoff)
        return list(dict.fromkeys(names))

    def _refit_per_split(self, tables: list[Any]) -> Optimism:
        """Return the optimism of the case relative to a refit in which split i uses `tables[i]`."""
        dataset, design = self.case.dataset, self.case.design
        validator = stack_split_tables(self.case.study, tables, self.preparation)
        repaired = self.case.apply_repairs(PrepareEachSplit(validator))
        rows = repaired.held_out.rows % len(dataset)
        strict = replace(repaired.held_out, dataset=dataset, rows=rows, units=design.get_sampling_units(rows))
        return Optimism(self.case.held_out, strict, repaired)


def _is_same_column(expected: pd.Series, actual: pd.Series) -> bool:
    """Return whether two columns are equal: numbers within rounding error, and all else as text."""
    if expected.dtype.kind in "iuf" and actual.dtype.kind in "iuf":
        return np.allclose(
            expected.to_numpy(float, na_value=np.nan),
            actual.to_numpy(float, na_value=np.nan),
            rtol=1e-7,
            atol=1e-9 * np.nan_to_num(expected.std()),
            equal_nan=True,
        )
    return bool(expected.astype(str).equals(actual.astype(str)))
