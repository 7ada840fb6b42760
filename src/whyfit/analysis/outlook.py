"""The low-cost analyses inside a diagnosis: the gain from more rows, and the variance's part of the loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from whyfit.analysis.bias_variance.accumulator import ResamplingAccumulator
from whyfit.analysis.curves.learning import get_min_train_size, order_rows_for_nesting
from whyfit.analysis.noise_floor import NoiseFloor, estimate_noise_floor
from whyfit.arrays import Estimator, IndexArray
from whyfit.data.cv_design import Split
from whyfit.data.subsets import sample_rows, take_prefix
from whyfit.estimators import get_model_kind
from whyfit.estimators.hyperparameters import ENSEMBLE_KINDS
from whyfit.evaluation.cross_validator import MAX_SCORED_TRAIN_ROWS, CrossValidator, CVResult
from whyfit.execution.job import FitJob
from whyfit.metrics.base import MeanLossMetric
from whyfit.metrics.predictions import Predictions
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES
from whyfit.stats.estimate import Estimate
from whyfit.stats.extrapolation import ObservedLearningCurve, extrapolate_losses
from whyfit.stats.intervals import estimate_mean

MIN_TEST_ROWS = 2_500  # for the curve's slope to exceed its noise
MAX_FOLD_COUNT = 10
SIZE_DIVISORS = (8, 4, 2)  # the curve's smaller points have the training size divided by these
MIN_HALF_SIZE_RATIO = 0.8  # a training set with this fraction of half the rows counts as a half
HALVING_ROUNDS = 2  # pairs of fits on disjoint halves, for the variance
MIN_CURVE_POINTS = 3  # to fit a power law
MIN_UNITS_FOR_HALVING = 4  # sampling units in a training set, for two halves of two


@dataclass(frozen=True)
class Outlook:
    """A short learning curve, its extrapolation to twice the rows, and the variance and noise in the loss."""

    sizes: tuple[int, ...]
    train: tuple[float, ...]
    validation: tuple[Estimate, ...]
    twice: Estimate | None  # the gain from twice the rows, with a 90% interval; None with too few sizes
    twice_share: float  # that gain as a fraction of the loss
    variance_share: Estimate | None = None  # the variance as a fraction of the loss, on half the rows
    noise: NoiseFloor | None = None
    metric: str = ""  # of the curve and the gain, where that is not the `loss` of the diagnosis


@dataclass(frozen=True, eq=False)
class _NestedSubsets:
    """Nested training sets of up to half of `full_size` rows, which are all tested on `test_rows`."""

    ordered_rows: IndexArray  # each training set is a prefix
    test_rows: IndexArray
    full_size: int
    variance_rows: tuple[IndexArray, ...] = ()  # the last fold's test rows, unless they are `test_rows`

    def make_job(self, validator: CrossValidator, model: Estimator, divisor: int) -> FitJob:
        """Return the job that fits `model` on the first `full_size // divisor` rows."""
        rows = np.sort(self.ordered_rows[: self.full_size // divisor])
        train_sample = sample_rows(rows, MAX_SCORED_TRAIN_ROWS, validator.seed)
        extra_rows = self.variance_rows if divisor == 2 else ()
        return validator.make_job(model, rows, self.test_rows, train_sample, *extra_rows)


def estimate_outlook(validator: CrossValidator, model: Estimator) -> Outlook:
    """Return the learning curve of `model` in the user's metric, and the gain from twice the rows."""
    metric, points = validator.metric, _fit_learning_curve(validator, model)
    sizes = np.array([np.mean([len(job.train_rows) for _, job, _ in point.fits]) for point in points])
    test_losses = np.array([metric.compute_excess_loss(point.held_out) for point in points])
    train_losses = np.array([metric.compute_excess_loss(point.in_sample) for point in points])
    gain, gain_fraction = None, 0.0
    if (
        len(points) >= MIN_CURVE_POINTS
        and test_losses[-1] > 0
        and np.isfinite([test_losses, train_losses]).all()
    ):
        curve = ObservedLearningCurve(sizes, test_losses, train_losses)
        future_losses = extrapolate_losses(curve, np.array([2.0]), metric.loss.name == "error_rate")[:, 0]
        fractions, held_out = 1 - future_losses / test_losses[-1], validator.evaluate(model).held_out
        high, value, low = (metric.convert_fraction_to_gain(fraction, held_out) for fraction in fractions)
        gain, gain_fraction = Estimate(value, low, high), float(fractions[1])
    return Outlook(
        sizes=tuple(round(size) for size in sizes),
        train=tuple(metric.score(point.in_sample) for point in points),
        validation=tuple(metric.estimate_score(point.held_out) for point in points),
        twice=gain,
        twice_share=gain_fraction,
        metric=metric.label,
    )


def _select_last_folds(validator: CrossValidator) -> range:
    """Return the last folds that together test `MIN_TEST_ROWS` rows. With time they are the largest."""
    tested_counts = np.cumsum([len(split.test) for split in reversed(validator.splits)])
    fold_count = min(int(tested_counts.searchsorted(MIN_TEST_ROWS)) + 1, MAX_FOLD_COUNT)
    return range(len(validator.splits))[-fold_count:]


def _build_nested_subsets(validator: CrossValidator) -> list[_NestedSubsets]:
    """Return the curve's subsets: those of two disjoint halves if possible, or else those of each fold."""
    splits = [validator.splits[fold] for fold in _select_last_folds(validator)]
    rng, halves = np.random.RandomState(validator.seed), _find_disjoint_halves(splits)
    return [
        _NestedSubsets(
            order_rows_for_nesting(validator, split.train, rng),
            split.test,
            full_size=min(len(fold.train) for fold in splits) if halves else len(split.train),
            variance_rows=(splits[-1].test,) if halves else (),
        )
        for split in halves or splits
    ]


def _find_disjoint_halves(splits: Sequence[Split]) -> list[Split] | None:
    """Return two splits with disjoint half-size training sets that together test all folds, if they exist.

    They do for a k-fold split. Neither trains on the last fold's test rows, which thus give the variance.
    """
    *others, last = splits
    if len(others) < 2:
        return None
    first_folds, second_folds = others[: len(others) // 2], others[len(others) // 2 :]
    first, second = (
        Split(
            reduce(np.intersect1d, (split.train for split in folds), last.train),
            np.unique(np.concatenate([split.test for split in folds])),
        )
        for folds in ([*first_folds, last], second_folds)
    )
    is_large = min(len(first.train), len(second.train)) >= MIN_HALF_SIZE_RATIO * len(last.train) / 2
    return [first, second] if is_large and not np.isin(first.train, second.train).any() else None


def _fit_learning_curve(validator: CrossValidator, model: Estimator) -> list[CVResult]:
    """Return the fits of `model` at each reduced size where all succeed, and then at the full size."""
    all_subsets = _build_nested_subsets(validator)
    full_size = np.mean([subsets.full_size for subsets in all_subsets])
    job_maps = [
        {index: subsets.make_job(validator, model, divisor) for index, subsets in enumerate(all_subsets)}
        for divisor in SIZE_DIVISORS
        if full_size / divisor >= get_min_train_size(validator)
    ]
    points = validator.run_fold_jobs(job_maps, "Measuring the learning curve")
    full_size_points = validator.evaluate_models([model], _select_last_folds(validator))
    return [point for point in points if not point.errors] + full_size_points


def _can_halve(validator: CrossValidator) -> bool:
    """Return whether every training set of `validator` has enough sampling units for two halves."""
    return all(
        len(np.unique(validator.design.get_sampling_units(split.train))) >= MIN_UNITS_FOR_HALVING
        for split in validator.splits
    )


def predict_from_disjoint_halves(
    validator: CrossValidator, model: Estimator
) -> tuple[Predictions, Predictions] | None:
    """Return the predictions for the last fold from fits of `model` on disjoint halves of its training set.

    The result is None if there are too few rows, or a fit fails.
    """
    if not _can_halve(validator):
        return None
    halves = _build_nested_subsets(validator)
    if not (last := halves[-1]).variance_rows:
        used_count = len(take_prefix(validator.design, last.ordered_rows, last.full_size // 2))
        halves = [last, replace(last, ordered_rows=last.ordered_rows[used_count:])]
    job_maps = [{0: half.make_job(validator, model, 2)} for half in halves]
    first, second = validator.run_fold_jobs(job_maps, "Refitting on resamples")
    if first.errors or second.errors:
        return None
    row_set_index = -1 if last.variance_rows else 0
    return first.gather_predictions(row_set_index), second.gather_predictions(row_set_index)


def _estimate_variance_fraction(
    validator: CrossValidator, model: Estimator, loss_name: str
) -> Estimate | None:
    """Return the variance of `model` as a fraction of its loss, from fits on disjoint halves of the rows.

    An ensemble's variance is a sum of many local terms, so one pair suffices, and the learning curve has one.
    With time splits it has none: its half is the latest, and the other would also differ by drift.
    """
    accumulator = ResamplingAccumulator(validator, [model], loss_name, "halves")
    if get_model_kind(model) not in ENSEMBLE_KINDS or validator.design.time is not None:
        accumulator.run_rounds(HALVING_ROUNDS)
    elif halves := predict_from_disjoint_halves(validator, model):
        accumulator.add_round(len(validator.splits) - 1, [half.said for half in halves])
    rowwise = accumulator.compute_rowwise_variance()
    if not (rowwise and rowwise.is_exact and (components := rowwise.estimate_components()).loss.value):
        return None
    return Estimate(
        *(min(value / components.loss.value, 1.0) for value in vars(components.variance).values())
    )


def add_variance_estimate(
    outlook: Outlook, validator: CrossValidator, model: Estimator, alternatives: Sequence[Predictions]
) -> Outlook:
    """Return `outlook` with the variance of `model` and the noise floor, if the loss can be decomposed.

    The lowest loss among `model` and the predictions of `alternatives` bounds the noise.
    """
    surrogate, held_out = validator.surrogate, validator.evaluate(model).held_out
    if (loss := surrogate.loss).name not in DECOMPOSABLE_LOSSES:
        return outlook
    # The model's loss on these rows is evidently attainable on them. An alternative was selected, so its
    # loss gets a margin.
    model_loss = (
        held_out.compute_mean_loss(loss)
        if surrogate.transform == "explained"
        else surrogate.compute_excess_loss(held_out)
    )
    alternative_bounds = [
        estimate_mean(predictions.get_row_losses(loss), predictions.weights, predictions.clusters, 0.9).high
        for predictions in alternatives
    ]
    noise = estimate_noise_floor(validator, loss.name, min(model_loss, *alternative_bounds, np.inf))
    variance_share = (
        _estimate_variance_fraction(validator, model, loss.name) if _can_halve(validator) else None
    )
    outlook = replace(outlook, variance_share=variance_share, noise=noise)
    return _limit_forecast_to_noise(outlook, validator, held_out, model_loss)


def _limit_forecast_to_noise(
    outlook: Outlook, validator: CrossValidator, held_out: Predictions, model_loss: float
) -> Outlook:
    """Return `outlook` with a gain from twice the rows that leaves at least the estimated noise.

    The noise is in the surrogate loss, so it limits only a metric that is a function of that loss.
    """
    metric, gain, noise = validator.metric, outlook.twice, outlook.noise and outlook.noise.estimate
    if not (gain and noise and model_loss and isinstance(metric, MeanLossMetric)):
        return outlook
    if metric.loss.name != validator.surrogate.loss.name:
        return outlook
    fractions = [max(1 - floor / model_loss, 0.0) for floor in (noise.value, noise.low)]
    max_value, max_high = (metric.convert_fraction_to_gain(fraction, held_out) for fraction in fractions)
    return replace(
        outlook,
        twice=Estimate(min(gain.value, max_value), min(gain.low, max_value), min(gain.high, max_high)),
        twice_share=min(outlook.twice_share, fractions[0]),
    )
