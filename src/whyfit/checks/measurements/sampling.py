"""Seeded subsamples and partitions of stored predictions, and of the rows to predict."""

from dataclasses import replace

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.data.cv_design import Split
from whyfit.data.subsets import sample_rows
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.base import Metric
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.scorers import respects_weights
from whyfit.stats.stratified_sampling import (
    EXTREME_LOSS_RATIO,
    WeightedSample,
    add_small_strata,
    assign_loss_strata,
)


def subsample_predictions(predictions: Predictions, max_rows: int) -> Predictions:
    """Return `predictions` on a seeded random subsample of at most `max_rows` rows."""
    return predictions[sample_rows(np.arange(len(predictions)), max_rows)]


def subsample_stratified(
    predictions: Predictions,
    max_rows: int,
    metric: Metric | None = None,
    min_loss_ratio: float = EXTREME_LOSS_RATIO,
) -> Predictions:
    """Return about `max_rows` of `predictions`, reweighted, with rare classes or extreme errors oversampled.

    A squared error is extreme from `min_loss_ratio` times the mean. If the sample is to be scored by a
    `metric` that ignores weights, it is uniform.
    """
    dataset = predictions.dataset
    if len(predictions) <= max_rows or (metric and not respects_weights(metric, dataset)):
        return subsample_predictions(predictions, max_rows)
    strata = (
        assign_loss_strata(predictions.weights * predictions.residuals[:, 0] ** 2, min_loss_ratio)
        if dataset.task == "regression"
        else predictions.y_true
    )
    indices, weights = add_small_strata(sample_rows(np.arange(len(predictions)), max_rows), strata)
    return replace(predictions[indices], weights=predictions.weights[indices] * weights)


def assign_unit_folds(units: IndexArray, n_folds: int) -> IndexArray:
    """Return a seeded random fold index for each row, such that rows with equal `units` share a fold."""
    unique_units, unit_codes = np.unique(units, return_inverse=True)
    return np.random.default_rng(0).permutation(len(unique_units))[unit_codes] % n_folds


def list_reference_test_rows(
    validator: CrossValidator, reference_rows: IndexArray, splits: tuple[Split, ...]
) -> list[IndexArray]:
    """Return the test rows of each of `splits`, and its share of the rows that a subsample left unused.

    The unused rows hold most of a rare class.
    """
    design, unused = validator.design, reference_rows[:0]
    if validator.is_subsampled and design.is_independent and design.n_table_versions == 1:
        unused = np.setdiff1d(design.training_rows, np.append(reference_rows, design.excluded_rows))
    return [np.append(split.test, unused[fold :: len(splits)]) for fold, split in enumerate(splits)]


def sample_by_class(validator: CrossValidator, rows: IndexArray, max_rows: int) -> WeightedSample:
    """Return about `max_rows` of `rows` in ascending order, with rare classes oversampled."""
    dataset, rows = validator.problem, np.sort(rows)
    is_stratified = dataset.task == "classification" and respects_weights(validator.metric, dataset)
    indices, weights = add_small_strata(
        sample_rows(np.arange(len(rows)), max_rows),
        dataset.y[rows] if is_stratified else np.zeros_like(rows),
    )
    return WeightedSample(rows[indices], weights)


def apply_sampling_weights(predictions: Predictions, sample: WeightedSample) -> Predictions:
    """Return `predictions` with each weight multiplied by that of its row in `sample`."""
    weights = sample.weights[sample.indices.searchsorted(predictions.rows)]
    return replace(predictions, weights=predictions.weights * weights)
