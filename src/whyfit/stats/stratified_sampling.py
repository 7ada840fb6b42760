"""Subsamples that keep rare classes and extreme losses, with weights that leave every mean unbiased."""

from typing import NamedTuple

import numpy as np

from whyfit.arrays import FloatArray, IndexArray

MIN_STRATUM_FRACTION = 0.02  # of the sample; a smaller stratum is sampled at a higher rate
MAX_ADDED_FRACTION = 0.25  # of the sample, for all small strata together
MAX_OVERSAMPLING = 200  # keeps each weight above the level at which the checks ignore a row
EXTREME_LOSS_RATIO = 50.0  # to the mean loss; normal residuals never reach it
LOSS_STRATUM_BASE = 4  # the losses within one stratum differ by at most this factor


class WeightedSample(NamedTuple):
    indices: IndexArray  # ascending
    weights: FloatArray  # 1 at the base sampling rate, and lower in an oversampled stratum


def add_small_strata(sample: IndexArray, strata: IndexArray) -> WeightedSample:
    """Return the `sample` of indices into `strata`, with more rows of each stratum that is small in it."""
    sizes, rate, rng = np.bincount(strata), len(sample) / len(strata), np.random.default_rng(0)
    quota = len(sample) * min(MIN_STRATUM_FRACTION, MAX_ADDED_FRACTION / np.count_nonzero(sizes))
    is_small = (sizes > 0) & (rate * sizes < quota) & (rate < 1)
    counts = np.ceil(np.minimum(quota, sizes * min(1, MAX_OVERSAMPLING * rate))).astype(int)
    added = [
        rng.choice(np.flatnonzero(strata == stratum), counts[stratum], replace=False)
        for stratum in np.flatnonzero(is_small)
    ]
    indices = np.sort(np.concatenate([sample[~is_small[strata[sample]]], *added]))
    return WeightedSample(
        indices, np.where(is_small, rate * sizes / np.maximum(counts, 1), 1)[strata[indices]]
    )


def assign_loss_strata(losses: FloatArray, min_ratio: float = EXTREME_LOSS_RATIO) -> IndexArray:
    """Return 0 for each loss below `min_ratio` times the mean, and else its order of magnitude from 1 on."""
    losses = np.where(np.isfinite(losses), losses, 0)
    threshold, strata = min_ratio * losses.mean(), np.zeros(len(losses), dtype=np.intp)
    is_extreme = losses > threshold
    strata[is_extreme] = 1 + np.log(losses[is_extreme] / threshold) // np.log(LOSS_STRATUM_BASE)
    return strata
