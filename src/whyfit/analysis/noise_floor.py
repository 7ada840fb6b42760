"""The irreducible loss: the part that no model of these features can avoid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyfit.arrays import IndexArray
from whyfit.data.columns import factorize_column
from whyfit.data.dataset import Dataset
from whyfit.data.implied_groups import is_discrete, label_equal_rows
from whyfit.data.subsets import sample_rows
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES
from whyfit.stats.estimate import Estimate, format_count
from whyfit.stats.noise import estimate_noise_from_neighbors, estimate_noise_from_replicates

QUADRATIC_LOSSES = ("mse", "brier")
# With more dimensions or fewer rows, nearest neighbors are too far apart to count as replicates.
MAX_NEIGHBOR_DIMENSIONS, MIN_ROWS_PER_DIMENSION = 2, 50
MAX_NEIGHBOR_ROWS = 20_000  # whose neighbors are searched
MIN_ROWS_PER_DISTINCT_INPUT = 3  # with a discrete target, equal rows must be this common to be replicates


@dataclass(frozen=True)
class NoiseFloor:
    """An upper bound on the irreducible loss and, where the data allows it, an estimate."""

    loss: str  # the label of the loss that the numbers are in
    upper: float  # holds with 95% confidence, and can't show that the floor is reached
    estimate: Estimate | None
    source: str  # what the estimate is based on, or why there is none


def estimate_noise_floor(validator: CrossValidator, loss_name: str, upper_bound: float) -> NoiseFloor:
    """Return the noise floor of the validator's dataset in `loss_name`, capped at `upper_bound`.

    It has an estimate only for a quadratic loss: squared error or the Brier score.
    """
    estimate, source = None, "it can be estimated only in squared error or the Brier score"
    if loss_name in QUADRATIC_LOSSES:
        estimate, source = _estimate_noise_variance(validator) or (
            None,
            "too few inputs repeat, and neighbouring rows are too far apart to stand in for repeats",
        )
    if estimate and estimate.low > upper_bound:
        estimate, source = None, f"{source} scatter more than the model errs, so they are not typical"
    elif estimate:
        estimate = Estimate(min(estimate.value, upper_bound), estimate.low, min(estimate.high, upper_bound))
    return NoiseFloor(DECOMPOSABLE_LOSSES[loss_name].label, upper_bound, estimate, source)


def _estimate_noise_variance(validator: CrossValidator) -> tuple[Estimate, str] | None:
    """Return the noise variance from replicated inputs or nearest neighbors, and a label for those rows."""
    dataset, design = validator.problem, validator.design
    if (table := dataset.table) is None:
        return None
    inputs = label_equal_rows((factorize_column(column) for _, column in table.items()), len(table))
    targets = pd.factorize(dataset.y)[0]
    is_duplicate = pd.Series(inputs * (targets.max() + 1) + targets).duplicated().to_numpy()
    has_discrete_target = is_discrete(dataset.y)
    has_few_inputs = len(inputs) >= MIN_ROWS_PER_DISTINCT_INPUT * (inputs.max() + 1)
    expects_duplicates = has_discrete_target and has_few_inputs
    # A duplicated row would look like a replicate without noise.
    rows = np.flatnonzero(~is_duplicate | expects_duplicates)
    if design.groups is not None:  # rows of one group are no independent replicates either
        rows = rows[~pd.Series(inputs[rows] * len(inputs) + design.groups[rows]).duplicated().to_numpy()]
    replicated_count = int((np.bincount(inputs[rows])[inputs[rows]] > 1).sum())
    estimate = None
    if has_few_inputs or not has_discrete_target:
        estimate = estimate_noise_from_replicates(
            inputs[rows], dataset.get_target_matrix(rows), dataset.get_weights(rows)
        )
    # Replicates represent the table if most rows have one. Otherwise nearest neighbors do that better.
    if (
        (estimate is None or replicated_count < len(rows) / 2)
        and design.is_independent
        and not expects_duplicates
        and (neighbor_estimate := _estimate_from_neighbors(dataset, table, rows))
    ):
        return neighbor_estimate, "neighbouring rows"
    return (estimate, f"{format_count(replicated_count, 'row')} with repeated inputs") if estimate else None


def _estimate_from_neighbors(dataset: Dataset, table: pd.DataFrame, rows: IndexArray) -> Estimate | None:
    """Return the noise variance from nearest neighbors among `rows`, if `table` has few, numeric columns."""
    max_dimensions = min(MAX_NEIGHBOR_DIMENSIONS, len(rows) / MIN_ROWS_PER_DIMENSION)
    if table.shape[1] > max_dimensions or any(dtype.kind not in "iuf" for dtype in table.dtypes):
        return None
    rows = sample_rows(rows, MAX_NEIGHBOR_ROWS)
    X = table.to_numpy(dtype=float, na_value=np.nan)[rows]
    if not np.isfinite(X).all() or not np.ptp(X, axis=0).all():
        return None
    return estimate_noise_from_neighbors(X, dataset.get_target_matrix(rows), dataset.get_weights(rows))
