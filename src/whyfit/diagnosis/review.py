"""Rows whose labels should be reviewed. They are a list to inspect, never an estimate of label noise."""

import numpy as np

from whyfit.metrics.predictions import Predictions
from whyfit.stats.trend import compute_robust_sd

MAX_REVIEWED_ROWS = 10
MAX_LABEL_PROBABILITY = 0.1
MAX_FRACTION_OF_CLASS_PRIOR = 1 / 3  # a rare class has a low probability in every row
MIN_ROBUST_Z_SCORE = 5.0


def find_suspicious_labels(held_out: Predictions) -> dict[int, float]:
    """Return the rows that disagree most with their predictions, worst first, by index in the user's input.

    The value is the residual's robust z-score in regression, and the label's probability in classification.
    """
    held_out = held_out.select_distinct_rows()
    proba, y_true = held_out.said.proba, held_out.y_true
    if held_out.dataset.task == "regression":
        residuals = y_true - held_out.said.value
        residuals = residuals - np.median(residuals)  # a quantile model is biased on purpose
        values = residuals / (compute_robust_sd(residuals) or residuals.std() or 1)
        order, is_suspicious = np.argsort(-np.abs(values)), np.abs(values) > MIN_ROBUST_Z_SCORE
    elif proba is not None:
        values, priors = proba[np.arange(len(y_true)), y_true], (np.bincount(y_true) / len(y_true))[y_true]
        order = np.argsort(values / priors)
        is_suspicious = values < np.minimum(MAX_LABEL_PROBABILITY, priors * MAX_FRACTION_OF_CLASS_PRIOR)
    else:
        return {}
    rows = held_out.dataset.get_original_indices(held_out.rows)
    return {int(rows[index]): values[index] for index in order[:MAX_REVIEWED_ROWS] if is_suspicious[index]}
