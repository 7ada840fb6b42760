"""A small boosted model of the residuals on the features, cross-fitted on two halves of the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from whyfit.arrays import BoolArray, FloatArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.corrections import (
    can_recalibrate,
    cross_fit_correction,
    fit_affine_correction,
    fit_recalibration,
)
from whyfit.checks.measurements.sampling import assign_unit_folds, subsample_predictions
from whyfit.checks.measurements.slices import select_associated_columns
from whyfit.data.columns import factorize_column, infer_column_kind, to_float_series
from whyfit.estimators.fingerprint import hash_array
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions

MIN_RESIDUAL_MODEL_ROWS, MAX_RESIDUAL_MODEL_ROWS, MAX_RESIDUAL_MODEL_COLUMNS = 200, 12_000, 40
# The booster is small so that it overfits little.
BOOSTING_ROUNDS, LEARNING_RATE, MAX_LEAF_NODES, MIN_LEAF_FRACTION = 40, 0.15, 6, 0.02
TARGET_ENCODING_PRIOR_ROWS = 10  # shrinks a level's mean residual toward zero
MIN_FRACTION_OF_TOP_IMPORTANCE = 0.25  # a less important column is not reported


@dataclass(frozen=True, eq=False)
class ResidualModelResult:
    """Held-out predictions before and after adding the residual model's out-of-fold output."""

    before: Predictions  # with global bias already removed, since `miscalibrated` reports that
    after: Predictions
    columns: list[str]  # by decreasing importance


def fit_residual_model(case: Case) -> ResidualModelResult:
    """Cross-fit a booster to the residuals of `case.held_out`, and return its effect and its top columns."""
    held_out = subsample_predictions(
        case.held_out.select_distinct_rows(), MAX_RESIDUAL_MODEL_ROWS
    ).pool_folds()
    if case.dataset.task == "regression":
        _, held_out = cross_fit_correction(
            held_out, partial(fit_affine_correction, loss=case.surrogate.loss, fit_slope=True)
        )
    elif can_recalibrate(held_out):
        _, held_out = cross_fit_correction(held_out, fit_recalibration)
    folds = assign_unit_folds(held_out.units if len(np.unique(held_out.units)) > 3 else held_out.rows, 2)
    table = select_non_leaky_features(case, held_out)
    adjustment, importances = np.zeros_like(held_out.residuals), dict.fromkeys(table.columns, 0.0)
    for is_train in (folds == 0, folds == 1):
        features = {
            name: _encode_column(table[name], held_out.residuals[:, 0], is_train)
            for name in select_associated_columns(
                table, held_out.residuals, is_train, MAX_RESIDUAL_MODEL_COLUMNS
            )
        }
        # The trees sample columns by position, so the positions must not depend on the table's order.
        names = [name for _, name in sorted((hash_array(values), name) for name, values in features.items())]
        X = np.column_stack([features[name] for name in names])
        predicted_residuals, gains = _boost_residuals(X.astype(np.float32), held_out, is_train)
        adjustment[~is_train] = predicted_residuals[~is_train]
        for name, gain in zip(names, gains, strict=True):
            importances[name] += gain
    min_importance = MIN_FRACTION_OF_TOP_IMPORTANCE * max(importances.values())
    ranked_names = sorted(importances, key=lambda name: -importances[name])
    return ResidualModelResult(
        held_out,
        add_to_predictions(held_out, adjustment),
        [name for name in ranked_names if importances[name] >= min_importance],
    )


def select_non_leaky_features(case: Case, held_out: Predictions) -> pd.DataFrame:
    """Return the raw columns on the rows of `held_out`, without the columns that leak the target.

    Conditioning on a leaky column conditions on the target, and given the target every model is biased.
    """
    return case.table.iloc[held_out.rows].drop(columns=list(case.leaky_columns)).reset_index(drop=True)


def add_to_predictions(held_out: Predictions, adjustment: FloatArray) -> Predictions:
    """Return `held_out` with `adjustment` added to its predicted means, and probabilities renormalized."""
    dataset, means = held_out.dataset, held_out.predicted_means + adjustment
    if dataset.task == "regression":
        return held_out.with_output(ModelOutput(means[:, 0]))
    means = np.where(adjustment == 0, means, np.clip(means, 1e-3, 1 - 1e-3))
    if len(dataset.classes) == 2:
        means = np.where(np.arange(2) == dataset.scored_classes, means, 1 - means)
    proba = means / means.sum(axis=1, keepdims=True)
    # Softening a hard label always lowers its squared error, so hard labels are corrected to hard labels.
    return held_out.with_output(
        ModelOutput(proba.argmax(axis=1), None if held_out.said.proba is None else proba)
    )


def _encode_column(column: pd.Series, residuals: FloatArray, is_train: BoolArray) -> FloatArray:
    """Return the ranks of a numeric `column`, or the target encoding of a categorical one by `residuals`.

    Target encoding lets a single split separate the levels with high residuals from those with low ones.
    """
    if infer_column_kind(column) != "categorical":
        return np.asarray(to_float_series(column).rank(na_option="top"))
    codes = factorize_column(column)
    sums, counts = (
        np.bincount(codes[is_train], weights, codes.max() + 1) for weights in (residuals[is_train], None)
    )
    shrunk_means = sums / (counts + TARGET_ENCODING_PRIOR_ROWS)
    return np.where(counts >= TARGET_ENCODING_PRIOR_ROWS, shrunk_means, 0)[codes]


def _boost_residuals(
    X: FloatArray, held_out: Predictions, is_train: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Boost trees on the `is_train` rows, and return all rows' predicted residuals and each feature's gain.

    The loop is written out because scikit-learn's boosters do not support multiple outputs.
    """
    weights = held_out.weights[is_train]
    # Center the residuals, since a quantile model is biased by design.
    residuals = held_out.residuals - np.average(held_out.residuals[is_train], axis=0, weights=weights)
    predicted_residuals, gains = np.zeros_like(residuals), np.zeros(X.shape[1])
    for round_index in range(BOOSTING_ROUNDS):
        tree = DecisionTreeRegressor(
            max_leaf_nodes=MAX_LEAF_NODES,
            min_samples_leaf=max(int(MIN_LEAF_FRACTION * is_train.sum()), 10),
            max_features=0.5,
            random_state=round_index,
        ).fit(X[is_train], (residuals - predicted_residuals)[is_train], weights)
        update = tree.predict(X).reshape(residuals.shape)
        predicted_residuals += LEARNING_RATE * update
        gains += tree.feature_importances_ * (update**2).mean()
    return predicted_residuals, gains
