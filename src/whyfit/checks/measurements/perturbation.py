"""The model's predictions for test rows whose columns were perturbed."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import IndexArray
from whyfit.checks.case import Case
from whyfit.data import containers
from whyfit.data.cv_design import Split
from whyfit.metrics.predictions import Predictions

# Replacement values by column name, in the order of the test rows.
ColumnPerturbation = Mapping[str, pd.Series]


def predict_perturbed(
    case: Case, split: Split, perturbations: Sequence[ColumnPerturbation]
) -> list[Predictions] | None:
    """Return the predictions for `split.test`, first unperturbed and then under each of `perturbations`.

    All variants are stacked into one call of the model. The result is None if that call raises.
    """
    table = case.table.iloc[split.test].reset_index(drop=True)
    variants: list[ColumnPerturbation] = [{}, *perturbations]
    stacked_columns = {
        list(table.columns).index(name): pd.concat(
            [variant.get(name, table[name]) for variant in variants], ignore_index=True
        )
        for name in {name for variant in variants for name in variant}
    }
    return _predict_stacked(case, split, len(variants), stacked_columns)


def predict_with_donors(
    case: Case, split: Split, source_rows: Mapping[str, IndexArray]
) -> list[Predictions] | None:
    """Return the predictions for `split.test`, first unperturbed and then with cells from other rows.

    `source_rows` holds for each column the dataset's rows that supply its values, with the shape
    (variants, test rows). The result is None if the model raises.
    """
    stacked_columns = {
        case.table.columns.get_loc(name): case.table[name]
        .take(np.append(split.test, rows))
        .reset_index(drop=True)
        for name, rows in source_rows.items()
    }
    return _predict_stacked(case, split, 1 + max(map(len, source_rows.values())), stacked_columns)


def _predict_stacked(
    case: Case, split: Split, variant_count: int, stacked_columns: Mapping[int, pd.Series]
) -> list[Predictions] | None:
    """Return the predictions for each of `variant_count` copies of `split.test`, with `stacked_columns`."""
    row_count = len(split.test)
    stacked_rows = np.tile(np.arange(row_count), variant_count)
    output = case.source.predict_transformed(split, partial(_stack_variants, stacked_rows, stacked_columns))
    if output is None:
        return None
    return [
        Predictions.from_folds(
            case.dataset, case.design, [(0, split.test, output[start : start + row_count])]
        )
        for start in range(0, len(stacked_rows), row_count)
    ]


def _stack_variants(rows: IndexArray, columns: Mapping[int, pd.Series], X: Any) -> Any:
    """Return the `rows` of `X`, with the values of `columns` substituted by column index."""
    stacked = containers.take_rows(X, rows)
    return containers.replace_columns(
        stacked.reset_index(drop=True) if isinstance(X, pd.DataFrame) else stacked, columns
    )
