"""Cross-validation in which each split has its own run of `prepare`, which cannot see the test targets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whyfit.data import containers
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.data.preparation import Preparation
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator

# Each split costs a run of `prepare` and a copy of the table. More splits than this are used only to reach
# the number of test rows, and fewer if their tables together would exceed the number of cells.
TYPICAL_SPLIT_COUNT, MIN_TEST_ROWS, MAX_CELLS = 10, 200, 30_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedCrossValidator(CrossValidator):
    """Has one version of the table for each split. A version is leak-free only for its own split."""

    preparation: Preparation
    prepared_dataset: Dataset  # `problem` before any later repair of its columns


def apply_design(validator: CrossValidator, design: CVDesign) -> CrossValidator:
    """Return `validator` on the splits of `design`. A per-split `prepare` is rerun for them."""
    if not isinstance(validator, PreparedCrossValidator):
        return replace(validator, design=design)
    rows = np.arange(design.n_rows // design.n_table_versions)
    splits = tuple(Split(split.train % len(rows), split.test % len(rows)) for split in design.splits)
    design = replace(
        replace(design, splits=splits).select_rows(rows),
        n_table_versions=1,
        excluded_rows=tuple(row for row in design.excluded_rows if row < len(rows)),
    )
    unstacked = replace(validator, problem=validator.problem.select_rows(rows), design=design)
    preparation = validator.preparation
    stacked = stack_split_tables(unstacked, prepare_split_tables(unstacked, preparation), preparation)
    table, prepared_table = validator.problem.table, validator.prepared_dataset.table
    if table is None or prepared_table is None:
        return stacked
    tiled_rows = np.tile(rows, stacked.design.n_table_versions)
    repaired_columns = {
        str(name): column.iloc[tiled_rows].reset_index(drop=True)
        for name, column in table.items()
        if not column.equals(prepared_table[name])
    }
    return replace(stacked, problem=stacked.problem.replace_columns(repaired_columns))


def prepare_split_tables(validator: CrossValidator, preparation: Preparation) -> list[Any]:
    """Return a prepared table for each of the first splits, made with its test targets replaced.

    The replacements are drawn from the training rows, since a permutation would preserve the targets' mean.
    """
    X, rng = validator.problem.X, np.random.default_rng(validator.seed)
    source_rows = validator.problem.get_original_indices(np.arange(len(validator.problem)))
    test_row_counts = np.cumsum([len(split.test) for split in validator.splits])
    required_count = max(TYPICAL_SPLIT_COUNT, int(test_row_counts.searchsorted(MIN_TEST_ROWS)) + 1)
    affordable_count = MAX_CELLS // max(X.nnz if sparse.issparse(X) else int(np.prod(X.shape)), 1)
    tables, time = [], validator.design.time
    for split in validator.splits[: max(min(required_count, affordable_count), 1)]:
        # The rows after a chronological test set are not known yet either.
        rows = split.test if time is None else np.flatnonzero(time >= time[split.test].min())
        donor_rows = rng.choice(split.train, len(rows))
        table = preparation.rerun_with_targets(source_rows[rows], source_rows[donor_rows])
        tables.append(containers.take_rows(table, source_rows))
    return tables


def reject_lag_columns(validator: CrossValidator, first_table: Any) -> None:
    """Raise `InputError` if `first_table`, prepared for the first split in time, may have lags of the target.

    A lag changes only after the training rows. It is legitimate, and the replaced targets would corrupt it.
    """
    original, rerun = validator.problem.table, containers.to_pandas_frame(first_table)
    if original is None or rerun is None:
        raise InputError("With time, prepare must return a dense table; use a Pipeline.")
    train = validator.splits[0].train
    for name in original.columns.intersection(rerun.columns):
        before, after = (table[name].reset_index(drop=True) for table in (original, rerun))
        if not before.equals(after) and before.iloc[train].equals(after.iloc[train]):
            raise InputError(
                f"With time, prepare can't compute {name!r} from earlier targets; add that column to X."
            )


def stack_split_tables(
    validator: CrossValidator, tables: Sequence[Any], preparation: Preparation
) -> PreparedCrossValidator:
    """Return `validator` on the concatenated `tables` of `preparation`, with split i indexing `tables[i]`."""
    dataset, design = validator.problem, validator.design
    if isinstance(dataset.X, pd.DataFrame):
        tables = [_align_columns(table, dataset.X.columns) for table in tables]
    tiled_rows = np.tile(np.arange(len(dataset)), len(tables))
    stacked_design = replace(
        design,
        splits=tuple(
            Split(split.train + index * len(dataset), split.test + index * len(dataset))
            for index, split in enumerate(design.splits[: len(tables)])
        ),
        n_rows=len(tiled_rows),
        groups=None if design.groups is None else design.groups[tiled_rows],
        time=None if design.time is None else design.time[tiled_rows],
        series=None if design.series is None else design.series[tiled_rows],
        n_validation=0,
        n_table_versions=len(tables),
    )
    stacked = replace(dataset.select_rows(tiled_rows), X=reduce(containers.concatenate_rows, tables))
    values = {field.name: getattr(validator, field.name) for field in fields(CrossValidator)}
    values |= {"problem": stacked, "design": stacked_design}
    return PreparedCrossValidator(**values, preparation=preparation, prepared_dataset=stacked)


def _align_columns(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Return `table` with exactly the columns `names`, after a feature selection chose other columns.

    Newly selected columns take the names of the deselected ones, and any name left over is filled with zeros.
    """
    if table.columns.equals(names):
        return table
    new_names = zip(
        table.columns.difference(names, sort=False), names.difference(table.columns, sort=False), strict=False
    )
    return table.rename(columns=dict(new_names)).reindex(columns=names, fill_value=0)
