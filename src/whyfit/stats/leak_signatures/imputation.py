"""The signature of imputation by class: a value that is central in one class and frequent only there."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

from whyfit.arrays import FloatArray, IndexArray

MIN_IMPUTED_ROWS, MIN_DISTINCT_VALUES = 5, 6
MEDIAN_RANK_TOLERANCE = 0.12  # a median has a rank this close to 0.5 among the other values
MEAN_TOLERANCE_SDS = 0.03  # an imputed mean is this close to the mean of the other values
MAX_P_VALUE = 2e-3


def find_class_imputed_values(column: FloatArray, rows_by_class: Sequence[IndexArray]) -> list[float]:
    """Return the values of `column` that were imputed with the mean or median of a class, or [] if none were.

    `rows_by_class` has the row indices of each class.
    """
    ordered = np.sort(column[np.isfinite(column)])
    if not (ordered[MIN_IMPUTED_ROWS - 1 :] == ordered[: 1 - MIN_IMPUTED_ROWS]).any():
        return []
    imputed, central_modes = [], []
    for rows in rows_by_class:
        class_values = column[rows][np.isfinite(column[rows])]
        values, counts = np.unique(class_values, return_counts=True)
        if len(values) < 2 or counts.max() < 2:
            continue
        mode = float(values[counts.argmax()])
        if _is_imputed_mode(values, counts, ordered):
            imputed.append(mode)
        else:
            central_modes.append((mode, class_values))
    # The other classes were imputed too, even if their value is too common or too rare to be detected.
    return imputed and sorted(
        {
            *imputed,
            *(mode for mode, values in central_modes if abs(mode - np.median(values)) <= ordered.std() / 2),
        }
    )


def _is_imputed_mode(values: FloatArray, counts: IndexArray, ordered: FloatArray) -> bool:
    """Return whether the mode of a class with `counts` of `values` is its imputed mean or median.

    `ordered` has the sorted values of all classes.
    """
    index = counts.argmax()
    mode, mode_count = values[index], counts[index]
    values, counts = np.delete(values, index), np.delete(counts, index)
    start, stop = ordered.searchsorted(mode), ordered.searchsorted(mode, "right")
    class_size = counts.sum() + mode_count
    if (
        mode_count < max(MIN_IMPUTED_ROWS, 2 * counts.max() + 1)
        or len(values) < MIN_DISTINCT_VALUES
        # A natural mode, such as 40 working hours a week, is frequent in every class.
        or (stop - start - mode_count) / max(len(ordered) - class_size, 1) > mode_count / class_size / 2
    ):
        return False
    mean = np.average(values, weights=counts)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=counts))
    if (
        abs(counts[:index].sum() / counts.sum() - 0.5) >= MEDIAN_RANK_TOLERANCE
        and abs(mean - mode) >= MEAN_TOLERANCE_SDS * sd
    ):
        return False
    # The classes may differ in this column anyway, so the nearest other values give the expected fraction.
    distances = np.abs(np.r_[ordered[:start], ordered[stop:]] - mode)
    nearest_count = min(max(len(distances) // 10, 20), len(distances))
    radius = np.partition(distances, nearest_count - 1)[nearest_count - 1]
    expected_fraction = (counts[np.abs(values - mode) <= radius].sum() + 1) / (
        (distances <= radius).sum() + 2
    )
    return bool(binom.sf(mode_count - 1, stop - start, expected_fraction) < MAX_P_VALUE)
