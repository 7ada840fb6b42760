"""Standard errors and confidence intervals of statistics on cross-validated rows.

A statistic is represented by its influence values: one per prediction, summing to the statistic's error to
first order. The sums over independent units then give the variance of any statistic.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from whyfit.arrays import FloatArray, IndexArray
from whyfit.stats.estimate import Estimate

# A row that is tested in one fold is trained on in the others, so errors are correlated across folds and the
# naive variance is too small: somewhat for a score, and more for the difference of two similar models.
# benchmarks/interval_coverage.py measures the coverage that these factors give.
SCORE_VARIANCE_INFLATION, GAIN_VARIANCE_INFLATION = 1.2, 1.3
MIN_UNITS_FOR_INTERVAL = 3  # one or two groups or periods allow only an interval within them
# With fewer units their variance can be small by chance, so the row-level variance is a lower bound.
MIN_UNITS_WITHOUT_ROW_FLOOR = 30
MIN_DEGREES_OF_FREEDOM = 4.0  # lower bound under heavy tails, or with only two folds


@dataclass(frozen=True, eq=False)
class ClusterCodes:
    """The dependence structure of predictions. Each array has one code per prediction."""

    rows: IndexArray  # a row that is tested repeatedly is still one observation
    units: IndexArray  # the independent sampling units: rows, groups or time blocks
    folds: IndexArray  # predictions of one fold come from one fit
    has_repeats: bool = False  # some rows were predicted by several fits

    @cached_property
    def unit_and_fold_counts(self) -> tuple[int, int]:
        """The numbers of distinct units and folds, cached because many statistics share these codes."""
        return _count_distinct(self.units), _count_distinct(self.folds)

    @cached_property
    def unit_fold_pairs(self) -> IndexArray:
        """A code for each distinct pair of a unit and a fold."""
        return np.unique(self.units * (self.folds.max() + 1) + self.folds, return_inverse=True)[1]


def _count_distinct(codes: IndexArray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


@dataclass(frozen=True)
class StandardError:
    """A standard error and its degrees of freedom."""

    value: float
    degrees_of_freedom: float

    def __add__(self, other: "StandardError") -> "StandardError":
        """Return the error of the sum or difference of two independent statistics (Welch-Satterthwaite)."""
        combined = math.hypot(self.value, other.value)
        if not combined:
            return self
        return StandardError(
            combined,
            1 / sum((term.value / combined) ** 4 / term.degrees_of_freedom for term in (self, other)),
        )

    def make_interval(self, center: float, level: float = 0.95) -> Estimate:
        """Return Student's t interval around `center` at confidence `level`."""
        return make_t_interval(center, self.value, self.degrees_of_freedom, level)


def compute_mean_influence(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the influence value of each element of `values` on their weighted mean."""
    normalized_weights = weights / weights.sum()
    return np.asarray(normalized_weights * (values - normalized_weights @ values))


def compute_standard_error(
    influence: FloatArray,
    clusters: ClusterCodes,
    variance_inflation: float = SCORE_VARIANCE_INFLATION,
    error_floor: float = 0.0,
) -> StandardError:
    """Return the cluster-robust standard error over units, plus any excess variance between folds.

    The excess measures the instability of the fits. `error_floor` is the error that remains when every
    influence value is zero by chance, as with a count of misclassifications.
    """
    scale = max(float(np.abs(influence).max()), error_floor) or 1.0  # keeps fourth powers in range
    influence = influence / scale
    unit_count, fold_count = clusters.unit_and_fold_counts
    unit_error = _compute_cluster_error(influence, clusters.units, unit_count)
    if unit_count < MIN_UNITS_WITHOUT_ROW_FLOOR:
        row_error = _compute_cluster_error(influence, clusters.rows, _count_distinct(clusters.rows))
        degrees_of_freedom = (
            row_error.degrees_of_freedom
            if unit_count < MIN_UNITS_FOR_INTERVAL
            else unit_error.degrees_of_freedom
        )
        unit_error = StandardError(max(unit_error.value, row_error.value), degrees_of_freedom)
    fold_error = _compute_cluster_error(influence, clusters.folds, fold_count)
    sampling_error = unit_error
    if clusters.has_repeats:  # folds that share rows differ less by sampling (two-way clustering)
        pairs = clusters.unit_fold_pairs
        sampling_error = _compute_cluster_error(influence, pairs, pairs.max() + 1)
    excess_fold_error = math.sqrt(max(fold_error.value**2 - sampling_error.value**2, 0))
    inflation = math.sqrt(variance_inflation) if fold_count > 1 else 1.0
    total = StandardError(
        math.hypot(unit_error.value * inflation, error_floor / scale), unit_error.degrees_of_freedom
    )
    total += StandardError(excess_fold_error, max(fold_count - 1, MIN_DEGREES_OF_FREEDOM))
    return StandardError(scale * total.value, min(total.degrees_of_freedom, unit_error.degrees_of_freedom))


def _compute_cluster_error(
    influence: FloatArray, cluster_codes: IndexArray, cluster_count: int
) -> StandardError:
    """Return the standard error from the sums of `influence` within `cluster_count` clusters.

    The degrees of freedom shrink with the kurtosis, that is, when a few sums dominate.
    """
    squares = (influence if cluster_count == len(influence) else np.bincount(cluster_codes, influence)) ** 2
    total = float(squares.sum())
    if cluster_count < 2 or not total:
        return StandardError(0.0, max(cluster_count - 1, 1))
    kurtosis = cluster_count * float(squares @ squares) / total**2
    degrees_of_freedom = max(2 * cluster_count / max(kurtosis - 1, 2), MIN_DEGREES_OF_FREEDOM)
    return StandardError(
        math.sqrt(total * cluster_count / (cluster_count - 1)), min(degrees_of_freedom, cluster_count - 1)
    )


def make_t_interval(
    center: float, standard_error: float, degrees_of_freedom: float, level: float = 0.95
) -> Estimate:
    """Return Student's t interval around `center` at confidence `level`."""
    half_width = float(stdtrit(degrees_of_freedom, 0.5 + level / 2)) * standard_error
    return Estimate(float(center), float(center - half_width), float(center + half_width))


def estimate_mean(
    values: FloatArray, weights: FloatArray, clusters: ClusterCodes, level: float = 0.95
) -> Estimate:
    """Return the weighted mean of `values` with its cluster-robust interval."""
    error = compute_standard_error(compute_mean_influence(values, weights), clusters)
    return error.make_interval(float(np.average(values, weights=weights)), level)


def compute_bonferroni_level(interval_count: int, level: float = 0.95) -> float:
    """Return the per-interval confidence at which `interval_count` intervals jointly have `level`."""
    return 1 - (1 - level) / max(interval_count, 1)
