"""How each numeric column relates to the target, on each scale on which a step may have used the target."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.data.subsets import sample_rows

MAX_CHUNK_CELLS = 2_000_000  # converted to floats at a time, which bounds the memory
MAX_LOG, MAX_LOG_SD = 30, 3  # the natural logarithm of a real quantity stays below these
SAMPLE_ROWS = 3_000  # for the correlations between columns, and for the order of neighbouring values


@dataclass(frozen=True, eq=False)
class TargetProfile:
    """The moments of the numeric columns in `rows`, except the constant and the ignored ones.

    An encoding may have been computed on one scale of the target while the model is given another. So each
    column of `targets` is one candidate: a transform of a numeric target, or the indicator of a class.
    """

    case: Case
    rows: IndexArray
    ignored_columns: frozenset[str]
    names: list[str]
    means: FloatArray
    sds: FloatArray
    targets: FloatArray  # the first column is the target as given, or the class's index
    correlations: FloatArray  # by column and candidate target

    @staticmethod
    def from_case(case: Case, rows: IndexArray, ignored_columns: frozenset[str]) -> "TargetProfile":
        """Return the profile of the `rows` of `case`, from one pass over its table."""
        targets = _stack_candidate_targets(case, rows)
        standardized = targets - targets.mean(axis=0)
        standardized /= np.maximum(standardized.std(axis=0), 1e-300)
        names = [
            name
            for name, dtype in case.table.dtypes.items()
            if dtype.kind in "biuf" and name not in ignored_columns
        ]
        moments = [np.empty((0, 2 + targets.shape[1]))]
        for values in _iter_filled_chunks(case.table, names, rows):
            means = values.mean(axis=0)
            sds = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 0)
            covariances = (values - means).T @ standardized / len(rows)
            moments.append(np.column_stack([means, sds, covariances / np.where(sds, sds, 1)[:, None]]))
        stacked = np.vstack(moments)
        names, stacked = [names[index] for index in np.flatnonzero(stacked[:, 1])], stacked[stacked[:, 1] > 0]
        return TargetProfile(
            case, rows, ignored_columns, names, stacked[:, 0], stacked[:, 1], targets, stacked[:, 2:]
        )

    def get_column(self, index: int) -> FloatArray:
        """Return the values of the column at `index` in `rows`, with NaN where they are not finite."""
        values = self.case.table[self.names[index]].to_numpy(float, na_value=np.nan)[self.rows]
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def mean_distances(self) -> FloatArray:
        """By column and candidate target, the distance between their means, in the target's SDs."""
        sds = np.maximum(self.targets.std(axis=0), 1e-300)
        return np.asarray(np.abs(self.means[:, None] - self.targets.mean(axis=0)) / sds)

    @cached_property
    def unexplained_fraction(self) -> float:
        """The model's loss as a fraction of the baseline's."""
        loss = self.case.surrogate.loss
        return self.case.held_out.compute_mean_loss(loss) / (self.case.baseline.compute_mean_loss(loss) or 1)

    @cached_property
    def ranks(self) -> FloatArray:
        """The ranks of the target as given, from 0 to 1."""
        return np.asarray((rankdata(self.targets[:, 0]) - 0.5) / len(self.rows))

    @cached_property
    def normal_scores(self) -> FloatArray:
        return np.asarray(ndtri(self.ranks))

    @cached_property
    def sample(self) -> tuple[IndexArray, FloatArray]:
        """A shuffled sample of indices into `rows`, and the columns there with missing values filled."""
        indices = np.random.default_rng(0).permutation(sample_rows(np.arange(len(self.rows)), SAMPLE_ROWS))
        chunks = _iter_filled_chunks(self.case.table, self.names, self.rows[indices])
        return indices, np.hstack([np.empty((len(indices), 0)), *chunks])


def _iter_filled_chunks(table: pd.DataFrame, names: list[str], rows: IndexArray) -> Iterator[FloatArray]:
    """Yield the `rows` of a few of the columns `names` at a time, with their means for missing values."""
    width = max(MAX_CHUNK_CELLS // len(table), 1)
    for start in range(0, len(names), width):
        chunk = table[names[start : start + width]].take(rows)
        values = np.asfortranarray(chunk.to_numpy(float, na_value=np.nan))  # for fast moments of a column
        if not (is_finite := np.isfinite(values)).all():
            means = np.where(is_finite, values, 0).sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
            values = np.where(is_finite, values, means)
        yield values


def _stack_candidate_targets(case: Case, rows: IndexArray) -> FloatArray:
    """Return the target of `rows`, and then its common transforms or the indicator of each class."""
    y = case.dataset.y[rows].astype(float)
    if class_count := len(case.dataset.classes):
        return np.column_stack([y, 1 - y] if class_count == 2 else [y, y[:, None] == np.arange(class_count)])
    candidates = [y]
    for logs in (y, y * np.log(10)):
        if np.abs(logs).max() < MAX_LOG and logs.std() < MAX_LOG_SD:
            candidates += [np.exp(logs), np.expm1(logs)] if logs is y else [np.exp(logs)]
    if y.min() >= 0:
        candidates += [y**2, np.log1p(y)]
    if y.min() > 0:
        candidates.append(np.log(y))
    return np.array(candidates).T  # column-major, in which the moments of a column are fast
