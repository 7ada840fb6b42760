"""Conversion of a classifier's stored predictions to one column for each class, for generated code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.data.dataset import Dataset
from whyfit.metrics.user_predictions import parse_model_output, to_prediction_frame


def to_class_scores(predicted: Any, classes: Sequence[Any], positive_index: int) -> FloatArray:
    """Return `predicted` with a column of probabilities, or else of scores, for each of `classes`.

    `predicted` is in any form that `diagnose_predictions` takes. A single column belongs to the class at
    `positive_index`. A row with a missing prediction is NaN.
    """
    frame = to_prediction_frame(predicted)
    is_complete = frame.notna().all(axis=1).to_numpy()
    dataset = Dataset(None, np.empty(0), np.asarray(classes), positive_class=positive_index)
    scores = np.full((len(frame), len(classes)), np.nan)
    scores[is_complete] = parse_model_output(frame[is_complete], dataset).get_ranking_scores(len(classes))
    return scores
