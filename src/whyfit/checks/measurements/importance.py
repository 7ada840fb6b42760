"""Permutation importance on held-out rows, and a refit without the columns that dominate it."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.perturbation import predict_perturbed, predict_with_donors
from whyfit.checks.measurements.sampling import subsample_predictions
from whyfit.checks.measurements.slices import select_associated_columns
from whyfit.checks.repairs import DropColumns
from whyfit.data.cv_design import Split
from whyfit.data.subsets import sample_rows
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.scorers import FittedModelMetric
from whyfit.stats.estimate import Estimate

# Of a wider table, these many are permuted: first those that move the predictions most when groups of columns
# are permuted, and then those most associated with the predictions.
MAX_COLUMNS, MAX_GROUP_TESTED_COLUMNS = 40, 15
# Among 2,000 columns, three partitions into 32 groups rarely put two columns in the same three groups.
PARTITION_COUNT, MAX_GROUP_COUNT, GROUP_TEST_ROWS = 3, 32, 40
MIN_ROWS_PER_CLASS = 30  # that a sample of the test rows keeps, if there are so many
# These many test rows rank the leading columns, at the cost of one or two fits.
MIN_TEST_ROWS, MAX_TEST_ROWS, MAX_SPLITS = 200, 1_000, 3
MAX_PERMUTED_CELLS = 8_000_000  # in all permuted copies of the test rows together, which bounds the memory
# One or two columns dominate if they carry this fraction of the model's gain over the baseline, each has this
# multiple of the next column's importance, and a refit without them still loses the last fraction.
MIN_DOMINANT_FRACTION, MIN_IMPORTANCE_RATIO, MIN_REFIT_LOSS_FRACTION = 0.4, 2.0, 0.3
REFIT_TEST_ROWS = 450  # enough to quote the score without those columns


@dataclass(frozen=True)
class FeatureImportance:
    column: str
    loss: Estimate  # how much the user's metric worsens when the column is permuted
    shuffled: float  # the score with the column permuted
    without: float | None = None  # for a dominant column: the score of a refit without the dominant columns


def compute_importances(case: Case) -> tuple[FeatureImportance, ...]:
    """Return the permutation importances, with the score without the dominant columns if there are any."""
    importances = case.compute_once(compute_permutation_importances)
    can_refit = case.can_refit and not isinstance(case.metric, FittedModelMetric)
    return (
        tuple(_refit_without_dominant(case, list(importances))) if importances and can_refit else importances
    )


def compute_permutation_importances(case: Case) -> tuple[FeatureImportance, ...]:
    """Return the columns' permutation importances, largest first; none without a dense table and a model."""
    if case.dataset.table is None or len(case.dataset.X.shape) != 2 or not case.can_predict:
        return ()
    columns = _select_columns(case)
    if not (predictions := _predict_permuted(case, columns)):
        return ()
    metric = case.surrogate if isinstance(case.metric, FittedModelMetric) else case.metric
    losses = [compute_paired_gain(permuted, predictions[0], metric) for permuted in predictions[1:]]
    importances = [
        FeatureImportance(column, loss, metric.score(case.held_out) - metric.sign * loss.value)
        for column, loss in zip(columns, losses, strict=True)
    ]
    importances.sort(key=lambda importance: np.nan_to_num(-importance.loss.value))
    return tuple(importances)


def select_harmful_columns(importances: tuple[FeatureImportance, ...]) -> list[str]:
    """Return the columns whose permutation improves the score, unless that holds for every column."""
    columns = [importance.column for importance in importances if importance.loss.value < 0]
    return columns if len(columns) < len(importances) else []


def _select_columns(case: Case) -> list[str]:
    """Return the `MAX_COLUMNS` columns of `case` that are most likely to be important."""
    if case.table.shape[1] <= MAX_COLUMNS:
        return list(case.table.columns)
    sample = subsample_predictions(case.held_out, 5 * MAX_TEST_ROWS)
    table = case.table.iloc[sample.rows].reset_index(drop=True)
    associated = select_associated_columns(
        table, sample.predicted_means, np.ones(len(table), bool), MAX_COLUMNS
    )
    return list(dict.fromkeys([*_select_by_group_testing(case), *associated]))[:MAX_COLUMNS]


def _select_by_group_testing(case: Case) -> list[str]:
    """Return the columns whose groups all move the predictions most when they are permuted; [] on failure.

    This finds columns that matter only together, such as a start and an end, in one call of the model.
    """
    rng, split, names = np.random.default_rng(0), case.design.splits[0], np.array(sorted(case.table.columns))
    rows = _sample_test_rows(case, split.test, GROUP_TEST_ROWS, GROUP_TEST_ROWS // 4)[0]
    group_count = min(MAX_GROUP_COUNT, len(names) // PARTITION_COUNT)
    # The variant in which each column is permuted, for each partition.
    variants = np.array(
        [rng.permutation(len(names)) % group_count + index * group_count for index in range(PARTITION_COUNT)]
    )
    source_rows = {}
    for name, column_variants in zip(names.tolist(), variants.T, strict=True):
        source_rows[name] = np.tile(rows, (PARTITION_COUNT * group_count, 1))
        # Each column has donors of its own, or two terms that cancel would still do so.
        source_rows[name][column_variants] = rng.choice(case.held_out.rows, len(rows))
    if (predictions := predict_with_donors(case, Split(split.train, rows), source_rows)) is None:
        return []
    unchanged, *permuted = (variant.predicted_means for variant in predictions)
    changes = np.array([((means - unchanged) ** 2).sum() for means in permuted])[variants].min(axis=0)
    return [
        str(names[index]) for index in np.argsort(-changes)[:MAX_GROUP_TESTED_COLUMNS] if changes[index] > 0
    ]


def _sample_test_rows(
    case: Case, rows: IndexArray, max_rows: int, min_rows_per_class: int
) -> tuple[IndexArray, FloatArray]:
    """Return about `max_rows` of `rows`, and a factor for each one's weight that undoes any oversampling."""
    labels = case.dataset.y[rows] if case.dataset.task == "classification" else np.zeros_like(rows)
    counts = np.bincount(labels)
    proportional = counts * min(max_rows / len(rows), 1)
    min_counts = np.minimum(counts, min(min_rows_per_class, max_rows // len(counts)))
    if (proportional >= min_counts).all():
        return sample_rows(rows, max_rows), np.ones(min(max_rows, len(rows)))
    quotas = np.maximum(np.ceil(proportional), min_counts).astype(int)
    sample = np.concatenate([sample_rows(rows[labels == label], quota) for label, quota in enumerate(quotas)])
    return sample, np.repeat(proportional / np.maximum(quotas, 1), quotas)


def _predict_permuted(case: Case, columns: list[str]) -> list[Predictions]:
    """Return test predictions: unchanged, then with each of `columns` permuted; [] on failure."""
    rng, predictions_by_split, weight_factors = np.random.default_rng(0), [], []
    affordable_rows = MAX_PERMUTED_CELLS // ((len(columns) + 1) * case.table.shape[1])
    for split in case.design.splits[:MAX_SPLITS]:
        max_rows = min(MAX_TEST_ROWS, max(affordable_rows, MIN_TEST_ROWS))
        rows, factors = _sample_test_rows(case, split.test, max_rows, MIN_ROWS_PER_CLASS)
        weight_factors.append(factors)
        # The values come from all test rows, since those of one split may be a single group or row.
        donors = case.table.iloc[rng.choice(case.held_out.rows, len(rows))].reset_index(drop=True)
        perturbations = [{column: donors[column]} for column in columns]
        if (predictions := predict_perturbed(case, Split(split.train, rows), perturbations)) is None:
            return []
        predictions_by_split.append(predictions)
        if sum(len(unchanged) for unchanged, *_ in predictions_by_split) >= MIN_TEST_ROWS:
            break
    variants = [
        Predictions.from_folds(
            case.dataset, case.design, [(index, fold.rows, fold.said) for index, fold in enumerate(folds)]
        )
        for folds in zip(*predictions_by_split, strict=True)
    ]
    return [
        replace(variant, weights=variant.weights * np.concatenate(weight_factors)) for variant in variants
    ]


def _refit_without_dominant(case: Case, importances: list[FeatureImportance]) -> list[FeatureImportance]:
    """Return `importances` with `without` set on the one or two dominant columns, if there are any.

    Only the user knows whether such columns exist at prediction time, so the report gives both scores.
    """
    metric, losses = case.metric, [max(importance.loss.value, 0) for importance in importances]
    score = metric.score(case.held_out)
    skill = metric.sign * (score - metric.score(case.baseline))
    count = next(
        (n for n in (1, 2) if n < len(losses) and losses[n - 1] >= MIN_IMPORTANCE_RATIO * losses[n]), 0
    )
    dominant = importances[:count]
    if (
        not count
        or skill <= 0
        or dominant[-1].loss.low <= 0
        or sum(losses[:count]) < MIN_DOMINANT_FRACTION * skill
    ):
        return importances
    validator = case.apply_repairs(DropColumns(tuple(importance.column for importance in dominant))).study
    fold_count = (
        int(np.cumsum([len(split.test) for split in validator.splits]).searchsorted(REFIT_TEST_ROWS)) + 1
    )
    # One fold can already show that other columns substitute for these.
    for folds in (range(1), range(len(validator.splits))[:fold_count]):
        (refit,) = validator.evaluate_models([case.model], folds, "Refitting without the leading columns")
        if refit.errors:
            return importances
        loss = compute_paired_gain(
            refit.held_out, case.held_out.select_folds(refit.held_out.folds), metric
        ).value
        if loss < MIN_REFIT_LOSS_FRACTION * skill:
            return importances
    return [replace(importance, without=score - metric.sign * loss) for importance in dominant] + importances[
        count:
    ]
