"""Two-sample tests of equal distributions, and correction for multiple testing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp

from whyfit.arrays import BoolArray, FloatArray

MAX_CHI2_LEVELS = 30  # rarer levels are pooled
MAX_DISCRETE_VALUE_COUNT = 10  # a numeric column with no more distinct values is treated as categorical
MIN_EXPECTED_CELL_COUNT = 3  # per level in the smaller sample, for the χ² approximation to hold


def compute_ks_distance(first: FloatArray, second: FloatArray) -> float:
    """Return the Kolmogorov-Smirnov statistic: the largest difference between the two empirical CDFs."""
    # SciPy's test spends most of its time on the p-value, and this is called for every pair of columns.
    first, second = np.sort(first), np.sort(second)
    pooled = np.concatenate([first, second])
    return float(
        np.abs(
            first.searchsorted(pooled, "right") / len(first)
            - second.searchsorted(pooled, "right") / len(second)
        ).max()
    )


def compare_distributions(column: pd.Series, is_second_sample: BoolArray) -> tuple[float, float]:
    """Return the distance (0 to 1) between the two samples in `column`, and its p-value.

    Numeric columns use the Kolmogorov-Smirnov test. Others use the total variation distance and the χ² test.
    """
    sample_sizes = np.array([(~is_second_sample).sum(), is_second_sample.sum()])
    if sample_sizes.min() < 2:
        return 0.0, 1.0
    if column.dtype.kind in "iuf" and column.iloc[:1_000].nunique() > MAX_DISCRETE_VALUE_COUNT:
        values = column.to_numpy(float, na_value=-np.inf)
        test = ks_2samp(values[~is_second_sample], values[is_second_sample], method="asymp")
        return float(test.statistic), float(test.pvalue)
    codes = pd.factorize(column.astype(str), use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    frequent_codes = np.argsort(-counts)[:MAX_CHI2_LEVELS]
    frequent_codes = frequent_codes[
        counts[frequent_codes] * sample_sizes.min() / sample_sizes.sum() >= MIN_EXPECTED_CELL_COUNT
    ]
    codes = np.where(np.isin(codes, frequent_codes), codes, -1) + 1
    contingency = np.array(
        [
            np.bincount(codes[sample_mask], minlength=len(counts) + 1)
            for sample_mask in (~is_second_sample, is_second_sample)
        ]
    )
    contingency = contingency[:, contingency.any(axis=0)]
    total_variation = float(
        np.abs(contingency[0] / sample_sizes[0] - contingency[1] / sample_sizes[1]).sum() / 2
    )
    return total_variation, float(chi2_contingency(contingency, correction=False).pvalue)


def select_holm_rejections(p_values: Mapping[str, float], alpha: float) -> list[str]:
    """Return the keys of `p_values` that Holm's procedure rejects at the family-wise error rate `alpha`."""
    ordered = sorted(p_values, key=p_values.__getitem__)
    passes = [p_values[name] * (len(ordered) - rank) <= alpha for rank, name in enumerate(ordered)]
    return ordered if all(passes) else ordered[: passes.index(False)]
