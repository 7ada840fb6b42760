"""How much a model's predictions change with its training sample and seed, from two fits on disjoint halves.

The learning curve of a diagnosis makes the same fits, so they are rarely an extra cost.
"""

import math

import numpy as np

from whyfit.analysis.outlook import predict_from_disjoint_halves
from whyfit.arrays import Estimator
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.differences import compute_symmetric_paired_gain
from whyfit.stats.estimate import Estimate


def measure_instability(validator: CrossValidator, model: Estimator) -> float:
    """Return the variance of the predictions of `model` as a fraction of its squared error, or 0 if unknown.

    It is 0.5 or more for a model that interpolates noise, and near 0 for a linear model with many rows.
    Both terms are estimated from mean absolute values, so that one outlier does not decide.
    """
    if not (halves := predict_from_disjoint_halves(validator, model)):
        return 0.0
    first, second = halves
    difference, *errors = (
        float(first.weights @ np.abs(values).sum(axis=1))
        for values in (first.predicted_means - second.predicted_means, first.residuals, second.residuals)
    )
    return 2 * (difference / sum(errors)) ** 2 if sum(errors) else 0.0


def widen_interval_for_instability(
    difference: Estimate, row_count: int, validator: CrossValidator, model: Estimator
) -> Estimate:
    """Return `difference` with the error that two fits of `model` have on `row_count` rows added to it.

    `difference` is between the scores of `model` under two different splits. The variance over the test rows
    misses the part of a fit's randomness that its predictions share, which is at most about as large again.
    """
    if not (halves := predict_from_disjoint_halves(validator, model)):
        return difference
    refit_gain = compute_symmetric_paired_gain(*halves, validator.metric)
    margin = np.nan_to_num(refit_gain.high - refit_gain.value) * math.sqrt(len(halves[0]) / row_count)
    return difference.subtract_independent(Estimate(0.0, -margin, margin))
