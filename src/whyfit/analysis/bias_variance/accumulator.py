"""Refitting on resampled training sets, and accumulating the loss and the variance of the predictions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from whyfit.analysis.batching import run_in_batches
from whyfit.analysis.bias_variance.ensemble import compute_member_variance
from whyfit.analysis.bias_variance.resampling import TrainingSetSampler
from whyfit.analysis.decomposition import LossComponents, ResamplingMethod
from whyfit.arrays import Estimator, FloatArray, IndexArray
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.job import FitJob
from whyfit.metrics.model_output import ModelOutput
from whyfit.stats import intervals
from whyfit.stats.decomposition import DECOMPOSABLE_LOSSES, DecompositionAccumulator, compute_pair_variance
from whyfit.stats.estimate import Estimate


@dataclass
class _FoldTotals:
    """The running totals of one model's fits on one fold's test rows."""

    accumulator: DecompositionAccumulator
    normalized_weights: FloatArray
    pair_variance_sum: FloatArray | float = 0.0  # for each row, over the pairs of fits
    pair_means: list[tuple[float, float]] = field(default_factory=list)  # each pair's loss and variance


@dataclass(frozen=True, eq=False)
class RowwiseVariance:
    """A model's loss and variance for each test row of each fold."""

    validator: CrossValidator
    is_exact: bool
    rows: IndexArray
    folds: IndexArray
    loss: FloatArray
    variance: FloatArray
    pair_deviations: FloatArray  # the mean loss and variance of each pair of fits, minus those of its fold

    def estimate_components(self, level: float = 0.95) -> LossComponents:
        """Return the mean loss, the variance and their difference, with intervals at `level`."""
        loss, loss_se, loss_dof = self._estimate_mean(self.loss, self.pair_deviations[:, 0])
        remainder = self._estimate_mean(self.loss - self.variance, self.pair_deviations @ [1, -1])
        value, se, dof = self._estimate_mean(self.variance, self.pair_deviations[:, 1])
        if self.is_exact and value > 0:
            # All rounds resample one dataset, whose realized noise scales the variance as it does the loss.
            relative_se = math.hypot(se / value, loss_se / loss if loss else 0.0)
            log = intervals.make_t_interval(0.0, relative_se, dof, level)
            variance = Estimate(value, value * math.exp(log.low), value * math.exp(min(log.high, 10)))
        else:
            variance = intervals.make_t_interval(value, se, dof, level)
        return LossComponents(
            loss=_make_nonnegative_interval(loss, loss_se, loss_dof, level),
            variance=variance,
            bias2_plus_noise=_make_nonnegative_interval(*remainder, level),
            bias2=None,
            noise=None,
        )

    def _estimate_mean(self, row_values: FloatArray, pair_values: FloatArray) -> tuple[float, float, float]:
        """Return the mean of `row_values`, its standard error, and that error's degrees of freedom.

        The error covers the sampling of the test rows and, through `pair_values`, that of the rounds.
        """
        weights = self.validator.problem.get_weights(self.rows)
        units = self.validator.design.get_sampling_units(self.rows)
        error = intervals.compute_standard_error(
            intervals.compute_mean_influence(row_values, weights),
            intervals.ClusterCodes(self.rows, units, self.folds),
            intervals.GAIN_VARIANCE_INFLATION,
        )
        if (dof := len(pair_values) - len(np.unique(self.folds))) > 0:
            error += intervals.StandardError(
                math.sqrt(pair_values @ pair_values / dof / len(pair_values)), dof
            )
        return float(np.average(row_values, weights=weights)), error.value, error.degrees_of_freedom


def _make_nonnegative_interval(value: float, se: float, degrees_of_freedom: float, level: float) -> Estimate:
    """Return an interval for a mean loss. Losses are skewed, so it is symmetric in the square root."""
    if value <= se:
        high = intervals.make_t_interval(value, se, degrees_of_freedom, level).high
        return Estimate(value, min(value, 0.0), max(high, 0.0))
    root = intervals.make_t_interval(math.sqrt(value), se / (2 * math.sqrt(value)), degrees_of_freedom, level)
    return Estimate(value, min(max(root.low, 0) ** 2, value), max(root.high**2, value))


class ResamplingAccumulator:
    """Refits all `models` on the same resampled training sets, spread over the validator's folds."""

    def __init__(
        self, validator: CrossValidator, models: Sequence[Estimator], loss_name: str, method: ResamplingMethod
    ) -> None:
        self.validator, self.models, self.loss_name, self.method = validator, models, loss_name, method
        self.divergence = DECOMPOSABLE_LOSSES[loss_name]
        self.train_sizes: list[int] = []
        self.member_variances: list[tuple[int, float]] = []
        self._totals: list[dict[int, _FoldTotals]] = [{} for _ in models]  # by model, then by fold

    def run_rounds(self, round_count: int, inspect_members: bool = False) -> None:
        """Fit and accumulate `round_count` rounds. `inspect_members` also measures an ensemble's members."""
        fold_jobs = self._generate_jobs(round_count, inspect_members)
        for fold, _, results in run_in_batches(self.validator, fold_jobs, "Refitting on resamples"):
            self.member_variances += [result.inspection for result in results if result.inspection]
            for model_index in range(len(self.models)):
                model_results = results[model_index :: len(self.models)]
                outputs = [result.predictions[0] for result in model_results if not result.error]
                if len(outputs) == 2 or (outputs and self.method == "bootstrap"):
                    self.add_round(fold, outputs, model_index)

    def _generate_jobs(self, round_count: int, inspect_members: bool) -> Iterator[tuple[int, list[FitJob]]]:
        """Yield a fold and all models' jobs on two training sets: two halves, or two bootstrap samples."""
        validator, uses_halves = self.validator, self.method == "halves"
        rng = np.random.default_rng(validator.seed)
        # The central prediction is computed per fold, which takes several fits unless one pair suffices.
        min_rounds_per_fold = 1 if uses_halves and self.divergence.is_bregman else 4
        # With time splits, the last folds have the most training rows.
        folds = range(len(validator.splits))[-max(round_count // min_rounds_per_fold, 1) :]
        for fold, rounds in zip(folds, np.array_split(np.arange(round_count), len(folds)), strict=True):
            split = validator.splits[fold]
            sampler = TrainingSetSampler(validator, split.train, rng)
            for start in range(0, len(rounds), 1 if uses_halves else 2):
                train_sets = (
                    sampler.draw_halves()
                    if uses_halves
                    else [sampler.draw_bootstrap() for _ in rounds[start : start + 2]]
                )
                self.train_sizes += map(len, train_sets)
                inspector = compute_member_variance if inspect_members and start == 0 else None
                jobs = [
                    validator.make_job(model, rows, split.test, inspector=inspector)
                    for rows in train_sets
                    for model in self.models
                ]
                yield fold, jobs

    def _to_array(self, output: ModelOutput) -> FloatArray:
        """Return `output` in the form that the loss takes: values, probabilities or one-hot classes."""
        if self.validator.problem.task == "regression":
            return output.value
        output = ModelOutput(output.value) if self.loss_name == "error_rate" else output
        return output.get_probabilities(len(self.validator.problem.classes))

    def add_round(self, fold: int, outputs: Sequence[ModelOutput], model_index: int = 0) -> None:
        """Accumulate `outputs`, the predictions of one or two fits of a model for the test rows of `fold`."""
        fits = np.array([self._to_array(output) for output in outputs])
        if fold not in self._totals[model_index]:
            dataset, test_rows = self.validator.problem, self.validator.splits[fold].test
            weights = dataset.get_weights(test_rows)
            self._totals[model_index][fold] = _FoldTotals(
                DecompositionAccumulator(self.divergence, dataset.y[test_rows]),
                weights / (weights.sum() or 1),
            )
        totals = self._totals[model_index][fold]
        losses, weights = totals.accumulator.add_fits(fits), totals.normalized_weights
        if len(fits) == 2:
            variance = compute_pair_variance(self.divergence, totals.accumulator.y, fits, losses)
            variance = variance * self.divergence.is_bregman  # for other losses a pair gives no variance
            totals.pair_variance_sum = totals.pair_variance_sum + variance
            totals.pair_means.append((float((losses @ weights).sum()) / 2, float(variance @ weights)))

    def compute_rowwise_variance(self, model_index: int = 0) -> RowwiseVariance | None:
        """Return a model's loss and variance per test row, or None if no pair of its fits succeeded."""
        fold_arrays = []
        for fold, totals in self._totals[model_index].items():
            if totals.pair_means:
                loss, variance = totals.accumulator.compute_loss_and_variance()
                # Halves of different rounds overlap, so only those of one round show the full variance.
                if self.method == "halves" and self.divergence.is_bregman:
                    variance = np.asarray(totals.pair_variance_sum) / len(totals.pair_means)
                rows, means = self.validator.splits[fold].test, np.array(totals.pair_means)
                fold_arrays.append(
                    (rows, np.full(len(rows), fold), loss, variance, means - means.mean(axis=0))
                )
        arrays = map(np.concatenate, zip(*fold_arrays, strict=True))
        return RowwiseVariance(self.validator, self.divergence.is_bregman, *arrays) if fold_arrays else None
