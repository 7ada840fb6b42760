"""The repair that applies an inverse transform, and the choice of those that are worth a refit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.perturbation import predict_perturbed
from whyfit.checks.measurements.sampling import subsample_stratified
from whyfit.checks.measurements.slices import rank_associated_columns
from whyfit.checks.shift.inverse_transforms import InverseTransform, propose_inverse_transforms
from whyfit.data.column_corrections import compute_corrected_columns
from whyfit.data.cv_design import Split
from whyfit.evaluation.sources import PredictionSource
from whyfit.results.finding import Omission

MAX_REFITTED_COLUMNS = 6  # each of their inverse transforms costs a refit
# The screen predicts one copy of a sample of the test rows for each inverse transform, in a single call.
SCREENING_SAMPLE_ROWS, MAX_SCREENING_ROWS, MAX_SCREENING_CELLS = 400, 80_000, 25_000_000


@dataclass(frozen=True, eq=False)
class CorrectColumns:
    """Apply `inverse` to the dataset's rows in `is_current`, with the other rows as the reference."""

    inverse: InverseTransform
    is_current: BoolArray

    def apply_to_source(self, source: PredictionSource) -> PredictionSource:
        dataset = source.evaluation.problem
        return source.replace_dataset(
            dataset.replace_columns(self.compute_columns(pd.DataFrame(dataset.table)))
        )

    def compute_columns(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """Return the columns of `table` that `inverse` changes, on all rows."""
        table = table[list(self.inverse.columns)]
        reference = table[~self.is_current]
        corrected = compute_corrected_columns(table[self.is_current], reference, **self.inverse.corrections)
        is_recoding = self.inverse.kind == "recoding"
        return {
            name: pd.concat([reference[name].astype(object if is_recoding else float), column])
            .sort_index()
            .astype(table[name].dtype if is_recoding else float)
            for name, column in corrected.items()
        }


def select_corrections(
    case: Case, is_current: BoolArray
) -> tuple[list[CorrectColumns], tuple[Omission, ...]]:
    """Return the corrections to test by refitting, the simplest first, and any that went unexamined."""
    pair, repairs = case.periods, list[CorrectColumns]()
    repairs_by_column: dict[str, list[CorrectColumns]] = {}
    for inverse in propose_inverse_transforms(pair, case.table, is_current):
        repair = CorrectColumns(inverse, is_current)
        is_joint = len(inverse.columns) > 1
        (repairs if is_joint else repairs_by_column.setdefault(inverse.columns[0], [])).append(repair)
    names, omissions = list(repairs_by_column), list[Omission]()
    # Without a gap there is no score to restore, so the most shifted columns suffice.
    if len(names) > MAX_REFITTED_COLUMNS and not pair.is_gap_ruled_out:
        y_pred = np.concatenate([sample.predicted_means for sample in pair.samples])
        names = rank_associated_columns(pair.features[names], y_pred, ~pair.is_current)
        names.sort(key=lambda name: not any(each.inverse.is_unambiguous for each in repairs_by_column[name]))
        screened = _screen_columns(case, [repair for name in names for repair in repairs_by_column[name]])
        if (examined_count := max(len(screened), MAX_REFITTED_COLUMNS)) < len(names):
            omissions.append(Omission("columns", examined_count, len(names), "inverse-transform"))
        names = list(dict.fromkeys([*screened, *names]))
    repairs += [repair for name in names[:MAX_REFITTED_COLUMNS] for repair in repairs_by_column[name]]
    return repairs, tuple(omissions)


def _screen_columns(case: Case, repairs: Sequence[CorrectColumns]) -> list[str]:
    """Return the columns of the first `repairs` that fit into one prediction, by ascending corrected loss."""
    sample = subsample_stratified(case.held_out.select_distinct_rows(), SCREENING_SAMPLE_ROWS)
    max_rows = min(MAX_SCREENING_ROWS, MAX_SCREENING_CELLS // case.table.shape[1])
    repairs = repairs[: max_rows // len(sample)]
    perturbations = [
        {name: column.iloc[sample.rows] for name, column in repair.compute_columns(case.table).items()}
        for repair in repairs
    ]
    variants = predict_perturbed(case, Split(case.design.splits[0].train, sample.rows), perturbations) or []
    losses = [
        sample.with_output(variant.said).compute_mean_loss(case.surrogate.loss) for variant in variants[1:]
    ]
    return list(dict.fromkeys(repairs[index].inverse.columns[0] for index in np.argsort(losses)))
