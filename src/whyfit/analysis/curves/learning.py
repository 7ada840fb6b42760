"""The learning curve: the score as a function of the number of training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whyfit.analysis.curves.result import Curve, CurvePoint, MetricCurve
from whyfit.analysis.curves.scoring import CurveScorer
from whyfit.arrays import Estimator, IndexArray
from whyfit.data.subsets import make_nested_order
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.job import FitJob
from whyfit.metrics.base import MeanLossMetric
from whyfit.metrics.differences import compute_paired_gain, compute_symmetric_paired_gain
from whyfit.stats.estimate import Estimate

DEFAULT_SIZE_COUNT = 8
DEFAULT_SIZE_RATIO = 24  # the largest default size over the smallest
MIN_EQUAL_SIZE_RATIO = 0.9  # training sets this close in size are all cut to the smallest


def compute_learning_curve(
    scorer: CurveScorer, train_sizes: Sequence[float] | None, shuffle: bool = True
) -> Curve:
    """Return the learning curve of the scorer's model, on nested subsets of each fold's training rows."""
    sizes = _resolve_train_sizes(scorer.validator, train_sizes)
    scorer.run_jobs(_generate_jobs(scorer.validator, scorer.model, sizes, shuffle), "Fitting each size")
    metric_curves = tuple(_build_curve_with_gains(scorer, name, sizes) for name in scorer.metrics)
    return scorer.build_curve(axis="size", axis_label="training rows", values=sizes, tracks=metric_curves)


def get_min_train_size(validator: CrossValidator) -> int:
    """Return the smallest default training size of a learning curve: 10 rows, and two for each class."""
    return max(10, 2 * len(validator.problem.classes))


def _resolve_train_sizes(validator: CrossValidator, train_sizes: Sequence[float] | None) -> list[int]:
    """Return `train_sizes` as distinct ascending row counts, or the default sizes for None."""
    shortest, longest = min(len(split.train) for split in validator.splits), validator.max_train_size
    max_size = shortest if shortest >= MIN_EQUAL_SIZE_RATIO * longest else longest
    if train_sizes is None:
        min_size = min(
            max(max_size / DEFAULT_SIZE_RATIO, get_min_train_size(validator)), max_size / 2, shortest
        )
        return sorted({max(round(size), 1) for size in np.geomspace(min_size, max_size, DEFAULT_SIZE_COUNT)})
    sizes = np.asarray(list(train_sizes) if np.iterable(train_sizes) else ())
    if sizes.ndim != 1 or len(sizes) == 0 or sizes.dtype.kind not in "iuf":
        raise InputError(f"train_sizes must be a list of row counts or of fractions, but is {train_sizes!r}.")
    if sizes.dtype.kind == "f" and ((sizes > 0) & (sizes <= 1)).all():
        sizes = np.maximum((sizes * max_size).astype(int), 1)
    elif not ((sizes >= 1) & (sizes <= longest) & (sizes == np.floor(sizes))).all():
        raise InputError(
            f"train_sizes must be fractions above 0 and up to 1, or whole numbers up to {longest:,} "
            f"(the largest training set), but run from {sizes.min():g} to {sizes.max():g}."
        )
    return sorted({int(size) for size in sizes})


def _generate_jobs(
    validator: CrossValidator, model: Estimator, sizes: list[int], shuffle: bool
) -> Iterator[tuple[int, list[FitJob]]]:
    """Yield each fold and its jobs, one for each of `sizes` that its training set can supply.

    A subset has exactly its size, so its last group may be incomplete. With time, its rows are in order.
    """
    # One legacy generator, used fold after fold, selects the same rows as scikit-learn's learning_curve.
    rng, time = np.random.RandomState(validator.seed) if shuffle else None, validator.design.time
    for fold, split in enumerate(validator.splits):
        ordered_rows = order_rows_for_nesting(validator, split.train, rng)
        subsets = [ordered_rows[:size] for size in sizes if size <= len(ordered_rows)]
        if time is not None:
            subsets = [rows[np.lexsort((rows, time[rows]))] for rows in subsets]
        yield fold, [validator.make_job(model, rows, split.test, rows) for rows in subsets]


def order_rows_for_nesting(
    validator: CrossValidator, rows: IndexArray, rng: np.random.RandomState | None
) -> IndexArray:
    """Return `rows` in the order in which they join a growing training set, shuffled if there is an `rng`.

    That is latest first with time, group by group with groups, and stratified for classes.
    """
    dataset, design = validator.problem, validator.design
    if rng is not None and design.is_independent:
        rows = rng.permutation(rows)
    elif rng is not None or design.time is not None:
        rows = make_nested_order(dataset, design, rows, 0 if rng is None else rng.randint(2**31))
    elif design.groups is not None:
        rows = rows[np.argsort(design.groups[rows], kind="stable")]
    if dataset.task == "regression":
        return rows
    y = dataset.y[rows]
    rank = pd.Series(y).groupby(y).cumcount().to_numpy()
    # The first rows include every class. Independent rows also keep the class proportions at every size.
    return rows[np.argsort(rank / np.bincount(y)[y] if design.is_independent else rank > 0, kind="stable")]


def _build_curve_with_gains(scorer: CurveScorer, metric_name: str, sizes: Sequence[int]) -> MetricCurve:
    """Return the learning curve in `metric_name`, with the paired gain from each size to the largest."""
    metric, points = scorer.metrics[metric_name], scorer.compute_points(metric_name, len(sizes))
    _adjust_for_dropped_folds(scorer, metric_name, points)
    last = max(index for index, point in enumerate(points) if point)
    folds, final_predictions = scorer.test_outputs[last].keys(), scorer.gather_predictions(last)
    # Only the gain from half the rows is tested for significance.
    half = max((index for index in range(last) if 2 * sizes[index] <= sizes[last]), default=None)
    gains = tuple(
        (compute_paired_gain if index == half else compute_symmetric_paired_gain)(
            scorer.gather_predictions(index, folds), final_predictions, metric
        )
        if folds <= scorer.test_outputs[index].keys()
        else None
        for index in range(last)
    )
    headroom = metric.convert_fraction_to_gain(1.0, final_predictions)
    return replace(scorer.build_metric_curve(metric_name, points), gains=gains, headroom=headroom)


def _adjust_for_dropped_folds(scorer: CurveScorer, metric_name: str, points: list[CurvePoint | None]) -> None:
    """Replace each of `points` that lacks some folds with the previous point plus the other folds' change."""
    metric = scorer.metrics[metric_name]
    perfect_score = float(metric.higher_is_better)
    for index in range(1, len(points)):
        previous, point = points[index - 1 : index + 1]
        if not previous or not point or point.folds == len(scorer.validator.splits):
            continue
        # The previous point's score: over all its folds, and over the folds that remain.
        overall = previous.validation.value
        matched = float(
            scorer.fold_scores[metric_name, index - 1][1, list(scorer.test_outputs[index])].mean()
        )
        if not np.isnan(matched):
            # Losses are adjusted by a factor, which keeps them positive, and other scores by a difference.
            is_proportional = isinstance(metric, MeanLossMetric) and perfect_score not in (matched, overall)
            factor = (overall - perfect_score) / (matched - perfect_score) if is_proportional else 1.0
            adjusted = (overall + (value - matched) * factor for value in vars(point.validation).values())
            points[index] = replace(point, validation=Estimate(*adjusted))
