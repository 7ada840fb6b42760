"""The dependence structure of the rows, and the train-test splits that respect it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whyfit.arrays import FloatArray, IndexArray

# Time is divided into this many blocks, which are treated as independent: enough for a t interval, and each
# longer than most autocorrelation.
TIME_BLOCK_COUNT = 30


@dataclass(frozen=True, eq=False)
class Split:
    """The row indices of one training set and its test set."""

    train: IndexArray
    test: IndexArray


@dataclass(frozen=True, eq=False)
class CVDesign:
    """The groups and the time order of a dataset's rows, and the splits that follow from them.

    Validation rows, if the user passed any, come after the training rows.
    """

    n_rows: int
    groups: IndexArray | None = None  # each row's entity code; future rows belong to new entities
    time: FloatArray | None = None  # in the user's units, or in seconds; future rows are later
    n_validation: int = 0
    splits: tuple[Split, ...] = ()
    validation_column_order: tuple[int, ...] = ()  # empty if it is the order of X's columns
    n_table_versions: int = 1  # concatenated copies of the table, if each split has a separate one
    excluded_rows: tuple[int, ...] = ()  # removed by a repair, and left out of redrawn splits too
    series: IndexArray | None = None  # with `time`: each row's series code; future rows are of these series
    series_names: tuple[str, ...] = ()
    # The interval left out between the training rows and the test rows, in periods or in seconds.
    gap_periods: int = 0
    gap_seconds: float = 0.0

    @property
    def is_independent(self) -> bool:
        return self.groups is None and self.time is None

    @property
    def training_rows(self) -> IndexArray:
        return np.arange(self.n_rows // self.n_table_versions - self.n_validation)

    @property
    def validation_rows(self) -> IndexArray:
        return np.arange(self.n_rows - self.n_validation, self.n_rows)

    @property
    def tests_validation_rows(self) -> bool:
        """Whether a split tests on validation rows. A repair can replace them with training rows."""
        return any(split.test.max() >= self.n_rows - self.n_validation for split in self.splits)

    @property
    def predicts_later_rows(self) -> bool:
        """Whether every split tests on rows after its training rows, in `time` or in the row order."""
        return self.time is not None or all(split.train.max() < split.test.min() for split in self.splits)

    @cached_property
    def time_ranks(self) -> IndexArray:
        """Each row's dense rank in time, from 0. Without `time`, the row's index."""
        return np.arange(self.n_rows) if self.time is None else np.unique(self.time, return_inverse=True)[1]

    def get_sampling_units(self, rows: IndexArray) -> IndexArray:
        """Return the independent sampling unit of each of `rows`: its group, its time block, or the row."""
        if self.groups is not None:
            return self.groups[rows]
        if self.time is not None:
            ranks = self.time_ranks[rows] - self.time_ranks[rows].min()
            return np.asarray(ranks * TIME_BLOCK_COUNT // (ranks.max() + 1))
        return rows % (self.n_rows // self.n_table_versions)

    def apply_gap(self, split: Split) -> Split:
        """Return `split` without the training rows that fall within the gap before its first test row."""
        if self.time is None or not (self.gap_periods or self.gap_seconds) or not len(split.test):
            return split
        is_before_gap = self.time_ranks[split.train] < self.time_ranks[split.test].min() - self.gap_periods
        is_before_gap &= self.time[split.train] < self.time[split.test].min() - self.gap_seconds
        return Split(split.train[is_before_gap], split.test)

    def select_rows(self, rows: IndexArray) -> "CVDesign":
        """Return the design reindexed to `rows`, which must be sorted and include every row of the splits."""
        return replace(
            self,
            n_rows=len(rows),
            groups=None if self.groups is None else self.groups[rows],
            time=None if self.time is None else self.time[rows],
            series=None if self.series is None else self.series[rows],
            n_validation=int((rows >= self.n_rows - self.n_validation).sum()),
            splits=tuple(
                Split(rows.searchsorted(split.train), rows.searchsorted(split.test)) for split in self.splits
            ),
        )
