"""The scan for a range of rows whose targets are unrelated to their features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import norm

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.checks.leakage.target_profile import TargetProfile
from whyfit.data.dataset import Dataset
from whyfit.metrics.predictions import Predictions
from whyfit.stats import segments
from whyfit.stats.segments import MAX_CORRELATION_RATIO

MIN_EXCESS_LOSS_REDUCTION = 0.1  # the fraction by which correcting the labels must lower the excess loss
MIN_SCANNED_ROWS = 2 * segments.MIN_SEGMENT_ROWS
MAX_RARE_CLASS_FRACTION = (
    0.1  # the rows of a rarer class carry nearly all the evidence, and are scanned alone
)
# Their predictions' mean z-score, times this, is about the correlation that balanced classes would have.
RARE_CLASS_SCALE = 0.5
MAX_STANDARDIZED_DIFFERENCE = 0.35  # between the segment's targets or predictions and the other rows'
MAX_TARGET_AUTOCORRELATION = 0.95  # above it the targets are sorted, or so smooth that an offset is harmless
ROW_OFFSETS = (1, -1, 2, -2, 3, -3)  # by which a join or a paste typically shifts the targets
MIN_OFFSET_Z_SCORE = 3.3  # p = 0.003 for the best of those offsets, in a range that is suspect already
# Predictions that correlate with the targets by this z-score reveal any material range. Weaker ones are
# compared with a linear model of a few columns, which are significant at this level among all columns.
SUFFICIENT_Z_SCORE, MAX_SMALL_MODEL_COLUMNS, COLUMN_SIGNIFICANCE_LEVEL = 25, 10, 0.2
MIN_SMALL_MODEL_CORRELATION_RATIO = 1.15  # to the user's model's, which allows for its in-sample fit


@dataclass(frozen=True)
class MisalignedTargets:
    """From `first_row` to `last_row` of the user's input, the targets are unrelated to the predictions."""

    first_row: int
    last_row: int
    correlation: float
    other_rows_correlation: float
    offset: int | None  # each target matches the row this many rows earlier; None if no offset does
    uses_small_model: bool = False  # the predictions are those of a few columns, and not the user's model's


@dataclass(frozen=True, eq=False)
class MisalignedRange:
    """The rows of the dataset in `mask` have `fault` or, if it is not significant, may have it."""

    fault: MisalignedTargets
    mask: BoolArray
    is_significant: bool
    is_material: bool  # by the scanned correlations, whatever the user's model makes of it


def list_scanned_predictions(case: Case) -> list[Predictions]:
    """Return the held-out predictions that are long enough to scan, each in the order of the user's rows.

    With validation rows, the training rows have the predictions that the checks for a shift use.
    """
    samples = [case.held_out]
    if case.can_refit and case.design.tests_validation_rows and (periods := case.optional_periods):
        samples.append(periods.reference)
    distinct = [sample.select_distinct_rows() for sample in samples]
    table_row_count = case.design.n_rows // case.design.n_table_versions
    return [
        sample[np.unique(sample.rows % table_row_count, return_index=True)[1]]
        for sample in distinct
        if len(sample) >= MIN_SCANNED_ROWS
    ]


def find_misaligned_range(case: Case, held_out: Predictions) -> MisalignedRange | None:
    """Return a range of `held_out` that is misaligned, or else one that may be. None if there is neither."""
    y_true = _standardize_ranks(case.dataset.get_target_matrix(held_out.rows))
    if _compute_correlation(y_true[1:], y_true[:-1]) > MAX_TARGET_AUTOCORRELATION:
        return None
    scan = _Scan(case, held_out.rows, y_true, _standardize_ranks(held_out.predicted_means))
    result = scan.find_range()
    if result and result.fault.offset is None and case.can_refit and case.study.is_subsampled:
        # A subsample lacks the adjacent rows that would show an offset.
        rows = np.setdiff1d(case.design.training_rows, case.design.excluded_rows)
        small_model_scan = _fit_small_model(case, rows.astype(np.intp))
    elif scan.correlation * np.sqrt(len(held_out)) < SUFFICIENT_Z_SCORE:
        small_model_scan = _fit_small_model(case, held_out.rows)
        if (
            small_model_scan
            and small_model_scan.correlation < MIN_SMALL_MODEL_CORRELATION_RATIO * scan.correlation
        ):
            return result
    else:
        return result
    if small_model_scan is None:
        return result
    # The better predictions locate a range more exactly, and can refute one that the others could not.
    results = [small_model_scan.find_range(), result]
    is_better = small_model_scan.correlation >= scan.correlation
    significant = (entry for entry in results if entry and entry.is_significant)
    return next(significant, results[0] if is_better else result)


def realign_targets(case: Case, mask: BoolArray, offset: int) -> Dataset:
    """Return the dataset of `case` with the targets of the rows in `mask` moved up by `offset` rows."""
    y = case.dataset.y.copy()
    y[mask] = np.roll(y[mask], -offset)
    return replace(case.dataset, y=y)


@dataclass(frozen=True, eq=False)
class _Scan:
    """The standardized ranks of the targets and of the predictions of `rows`, which are in order."""

    case: Case
    rows: IndexArray
    y_true: FloatArray
    y_pred: FloatArray
    uses_small_model: bool = False

    @property
    def correlation(self) -> float:
        return _compute_correlation(self.y_true, self.y_pred)

    def find_range(self) -> MisalignedRange | None:
        """Return the range that is significantly unrelated, or else one that is not refuted, or None."""
        products, edges, null_sd = self._compute_products()
        is_short = null_sd < 1 and len(products) <= segments.MAX_SHORT_LENGTH
        scan = segments.find_lowest_short_segment if is_short else segments.find_lowest_mean_segment
        unrefuted = segments.find_unrefuted_segment(products, null_sd, MIN_EXCESS_LOSS_REDUCTION)
        for segment, is_significant in ((scan(products), True), (unrefuted, False)):
            rows = segment and slice(edges[segment.start], edges[segment.stop])
            if rows and (result := self._examine_segment(rows, is_significant, unrefuted is not None)):
                return result
        return None

    def _compute_products(self) -> tuple[FloatArray, IndexArray, float]:
        """Return products of targets and predictions, the indices that bound each, and their null SD."""
        if len(self.case.dataset.classes) == 2:
            y = self.case.dataset.y[self.rows]
            rare = np.flatnonzero(y == np.bincount(y, minlength=2).argmin())
            if 0 < len(rare) < MAX_RARE_CLASS_FRACTION * len(y):
                products = RARE_CLASS_SCALE * (np.sign(self.y_true[rare]) * self.y_pred[rare]).mean(axis=1)
                # A range ends halfway to the nearest rows of the rare class that are outside it.
                return products, np.r_[0, (rare[:-1] + rare[1:] + 1) // 2, len(y)], RARE_CLASS_SCALE
        return (self.y_true * self.y_pred).mean(axis=1), np.arange(len(self.rows) + 1), 1.0

    def _examine_segment(
        self, segment: slice, is_significant: bool, is_material: bool
    ) -> MisalignedRange | None:
        """Return the range for `segment`, or None if something else explains its low correlation."""
        case, y_true, y_pred = self.case, self.y_true, self.y_pred
        inside = np.zeros(len(self.rows), dtype=bool)
        inside[segment] = True
        correlation, other_correlation = (
            _compute_correlation(y_true[mask], y_pred[mask]) for mask in (inside, ~inside)
        )
        # A range of sorted or homogeneous rows has a low correlation too, but its distribution differs.
        has_same_distribution = all(
            np.abs(values[inside].mean(axis=0) - values[~inside].mean(axis=0)).max()
            < MAX_STANDARDIZED_DIFFERENCE
            and values[inside].std() > 1 - MAX_STANDARDIZED_DIFFERENCE
            for values in (y_true, y_pred)
        )
        # A significantly negative correlation is another relation, and not the lack of one.
        is_related = (
            abs(correlation) if is_significant else correlation
        ) > MAX_CORRELATION_RATIO * other_correlation
        if is_related or not has_same_distribution:
            return None
        correlation_by_offset = {
            offset: _compute_correlation(np.roll(y_true[inside], -offset, axis=0), y_pred[inside])
            for offset in ROW_OFFSETS
        }
        offset = max(ROW_OFFSETS, key=correlation_by_offset.__getitem__)
        is_shifted = correlation_by_offset[offset] > (1 - MAX_CORRELATION_RATIO) * other_correlation
        if not is_significant:  # the offset is a second test, which the choice of the segment does not bias
            is_shifted &= bool(correlation_by_offset[offset] * np.sqrt(inside.sum()) > MIN_OFFSET_Z_SCORE)
        # With a time column, such a range is drift, which has a separate check, unless an offset explains it.
        if case.design.time is not None and not is_shifted:
            return None
        table_row_count = case.design.n_rows // case.design.n_table_versions
        bounds = self.rows[segment][[0, -1]] % table_row_count
        rows = np.arange(len(case.dataset)) % table_row_count
        first_row, last_row = case.dataset.get_original_indices(bounds).tolist()
        fault = MisalignedTargets(
            first_row,
            last_row,
            correlation,
            other_correlation,
            offset if is_shifted else None,
            self.uses_small_model,
        )
        mask = (rows >= bounds[0]) & (rows <= bounds[1])
        return MisalignedRange(fault, mask, is_significant or is_shifted, is_material)


def _fit_small_model(case: Case, rows: IndexArray) -> _Scan | None:
    """Return the scan of `rows` with a linear model of the significant columns, or None if there are none.

    The fit ignores the row order, so its being in-sample favours no range.
    """
    if case.dataset.table is None:
        return None
    profile = TargetProfile.from_case(case, rows, frozenset())
    z_scores = np.abs(profile.correlations).max(axis=1) * np.sqrt(len(rows))
    indices = np.argsort(-z_scores)[:MAX_SMALL_MODEL_COLUMNS]
    indices = indices[2 * norm.sf(z_scores[indices]) * len(z_scores) < COLUMN_SIGNIFICANCE_LEVEL]
    if not len(indices):
        return None
    X = np.nan_to_num(_standardize_ranks(np.column_stack([profile.get_column(index) for index in indices])))
    y_true = _standardize_ranks(case.dataset.get_target_matrix(rows))
    y_pred = _standardize_ranks(X @ np.linalg.lstsq(X, y_true, rcond=None)[0])
    return _Scan(case, rows, y_true, y_pred, uses_small_model=True)


def _standardize_ranks(values: FloatArray) -> FloatArray:
    """Return the ranks of each column of `values` as z-scores, which are robust to outliers."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    return np.asarray((ranks - np.nanmean(ranks, axis=0)) / np.maximum(np.nanstd(ranks, axis=0), 1e-9))


def _compute_correlation(y_true: FloatArray, y_pred: FloatArray) -> float:
    """Return the Pearson correlation of `y_true` and `y_pred`, pooled over their columns."""
    y_true, y_pred = y_true - y_true.mean(axis=0), y_pred - y_pred.mean(axis=0)
    return float((y_true * y_pred).sum() / (np.linalg.norm(y_true) * np.linalg.norm(y_pred) or 1))
