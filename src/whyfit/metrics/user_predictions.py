"""Parsing of user-supplied predictions: values, labels, scores, or one probability per class."""

import re
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import Array, FloatArray, Task
from whyfit.data import containers
from whyfit.data.columns import infer_column_kind
from whyfit.data.dataset import Dataset
from whyfit.data.input_validation import infer_task
from whyfit.errors import InputError
from whyfit.metrics.model_output import ModelOutput

PROBABILITY_SUM_TOLERANCE = 0.02  # allows for probabilities that were saved with two decimals
PROBABILITY_RANGE_TOLERANCE = 1e-6  # rounding error outside [0, 1]
MAX_INVERTED_SCORE_Z = -4.0  # a rank correlation this negative means that the scores are for the other class


def to_prediction_frame(predicted: Any) -> pd.DataFrame:
    """Return `predicted` as a frame with at least one column, or raise `InputError`."""
    table = containers.to_pandas_frame(containers.make_indexable(predicted, "the predictions"))
    if table is None or not table.shape[1]:
        raise InputError("The predictions must be one column, or a column of probabilities for each class.")
    return table


def infer_task_from_predictions(y: pd.Series, predicted: pd.DataFrame) -> Task:
    """Return the task. A target of a few integers is classes, unless other values are predicted for it."""
    if predicted.shape[1] > 1 or infer_column_kind(predicted.iloc[:, 0].dropna()) == "categorical":
        return "classification"
    task = infer_task(y)
    is_numeric_multiclass = infer_column_kind(y.dropna()) == "numeric" and y.nunique() > 2
    return "regression" if is_numeric_multiclass and not predicted.iloc[:, 0].dropna().isin(y).all() else task


def parse_model_output(
    predicted: pd.DataFrame, dataset: Dataset, *, is_positive_class_explicit: bool = True
) -> ModelOutput:
    """Return the `ModelOutput` that the columns of `predicted` represent for `dataset`.

    If `is_positive_class_explicit` is False, a single score column that correlates negatively with the
    assumed positive class raises `InputError`.
    """
    if dataset.task == "regression":
        return ModelOutput(_to_finite_floats(predicted)[:, 0])
    if predicted.shape[1] > 1:
        return _parse_class_columns(predicted, dataset.classes)
    column = predicted.iloc[:, 0]
    codes, distinct_values = pd.factorize(column)
    code_by_label = {_normalize_label(label): code for code, label in enumerate(dataset.classes.tolist())}
    if len(distinct_values) <= 2 * len(code_by_label) and all(
        _normalize_label(value) in code_by_label for value in distinct_values
    ):
        return ModelOutput(
            np.array([code_by_label[_normalize_label(value)] for value in distinct_values])[codes]
        )
    if infer_column_kind(column) == "categorical" or len(code_by_label) > 2:
        unknown_labels = [
            value for value in distinct_values[:1000].tolist() if _normalize_label(value) not in code_by_label
        ]
        if infer_column_kind(column) == "categorical" or len(distinct_values) <= 2 * len(code_by_label):
            raise InputError(
                f"{len(unknown_labels):,} of the predicted labels are no class of the target; "
                f"the first is in row {int(column.isin(unknown_labels).to_numpy().argmax()):,}."
            )
        raise InputError(
            f"With {len(code_by_label)} classes, give the predicted label "
            "or a probability column for each class."
        )
    return _parse_binary_scores(_to_finite_floats(predicted)[:, 0], dataset, is_positive_class_explicit)


def _normalize_label(label: object) -> str:
    """Return a key that is equal for 1, 1.0, True and "1", and ignores case and surrounding whitespace."""
    text = str(label).strip().casefold()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))


def _to_finite_floats(predicted: pd.DataFrame) -> FloatArray:
    try:
        values = predicted.to_numpy(float)
    except (TypeError, ValueError):
        raise InputError("The predictions hold text, where numbers are needed.") from None
    if not np.isfinite(values).all():
        raise InputError(f"The predictions are infinite in {np.isinf(values).any(axis=1).sum():,} rows.")
    return np.asarray(values)


def _parse_binary_scores(
    scores: FloatArray, dataset: Dataset, is_positive_class_explicit: bool
) -> ModelOutput:
    """Return the output for positive-class `scores`: probabilities if within [0, 1], else decision values."""
    positive_class = int(dataset.scored_classes[0])
    if not is_positive_class_explicit and np.ptp(scores):
        z_score = np.corrcoef(pd.Series(scores).rank(), dataset.y == positive_class)[0, 1] * np.sqrt(
            len(scores)
        )
        if z_score < MAX_INVERTED_SCORE_Z:
            raise InputError(
                f"The predictions are lower for {str(dataset.classes[positive_class])!r}, "
                "the class that they are taken to be of; "
                f"if they are of {str(dataset.classes[1 - positive_class])!r}, "
                "name it with pos_label (--positive)."
            )
    if scores.min() >= -PROBABILITY_RANGE_TOLERANCE and scores.max() <= 1 + PROBABILITY_RANGE_TOLERANCE:
        proba = np.clip(scores, 0, 1)[:, None]
        return ModelOutput.from_probabilities(np.where(np.arange(2) == positive_class, proba, 1 - proba))
    return ModelOutput(
        np.where(scores > 0, positive_class, 1 - positive_class),
        decision=scores if positive_class else -scores,
    )


def _parse_class_columns(predicted: pd.DataFrame, classes: Array) -> ModelOutput:
    """Return the output for one column per class, of probabilities, percentages or logits."""
    if predicted.shape[1] != len(classes):
        raise InputError(
            f"There are {predicted.shape[1]} columns of predictions for the target's {len(classes)} classes."
        )
    values = _to_finite_floats(predicted)[:, _match_columns_to_classes(list(predicted.columns), classes)]
    if values.min() < -PROBABILITY_RANGE_TOLERANCE:  # logits or margins
        return ModelOutput(
            values.argmax(axis=1), decision=values if len(classes) > 2 else values[:, 1] - values[:, 0]
        )
    row_sums = values.sum(axis=1, keepdims=True)
    expected_sum = 100 if np.median(row_sums) > 50 else 1
    if (has_invalid_sum := np.abs(row_sums / expected_sum - 1) > PROBABILITY_SUM_TOLERANCE).any():
        raise InputError(
            f"The probabilities don't sum to 1 in {has_invalid_sum.sum():,} rows, "
            f"first in row {int(has_invalid_sum.argmax()):,}; "
            "if they are scores of one class against the rest, divide each row by its sum."
        )
    return ModelOutput.from_probabilities(np.maximum(values, 0) / row_sums)


def _match_columns_to_classes(names: list[str], classes: Array) -> list[int]:
    """Return each class's column index: that of the name which ends with its label, as `p_yes` does.

    Default and numeric column names keep their order. Any other mismatch raises `InputError`.
    """
    if names == [f"x{index}" for index in range(len(names))]:
        return list(range(len(names)))
    matches_by_class = [
        [
            index
            for index, name in enumerate(names)
            if re.search(
                rf"(^|[\W_]|(?<=[a-z])(?=\d)){re.escape(_normalize_label(label))}\W*$", _normalize_label(name)
            )
        ]
        for label in classes
    ]
    order = [min(matches, key=lambda index: len(names[index])) for matches in matches_by_class if matches]
    if len(set(order)) == len(classes):
        return order
    if all(name.isdigit() for name in names):
        return list(range(len(names)))
    raise InputError(
        f"Can't tell which of the columns {names} is which class; "
        f"end each name with its class, as in 'p_{classes[0]}'."
    )
