"""The results of a candidate and of the unchanged model on the same folds, and their paired comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from whyfit.arrays import Estimator, FloatArray
from whyfit.evaluation.cross_validator import CrossValidator, CVResult
from whyfit.metrics.base import Metric
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import compute_bonferroni_level
from whyfit.tuning.candidate import Candidate, Cause

# Caps the unchanged model's loss. Against a model that diverged, every candidate would have a gain near 1.
MAX_LOSS_RATIO_TO_CONSTANT = 3
MAX_LOSS_RATIO_ABOVE_CHANCE = 0.99  # to the constant's loss; a nearly constant model gets closer by luck
# The user refits a fix on all the rows, where its gain is slightly different. Each end of the interval moves
# outward by this fraction of its magnitude, times the capped fraction of rows that a fold didn't train on.
REFIT_INTERVAL_INFLATION, MAX_UNUSED_ROW_FRACTION = 0.25, 0.4


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's `model` (`after`) and the unchanged model (`before`), fitted on the same folds."""

    candidate: Candidate
    model: Estimator
    before: CVResult
    after: CVResult
    screening_trial: "Trial | None" = None  # set on later trials, since only the first fold is timed

    @property
    def validator(self) -> CrossValidator:
        return self.before.validator

    @cached_property
    def selection_metrics(self) -> tuple[Metric, ...]:
        """The metrics that rank trials. A metric of labels is noisy, so it is averaged with the surrogate."""
        metric, surrogate = self.validator.metric, self.validator.surrogate
        return (
            (metric, surrogate)
            if metric.response_type == "labels" and surrogate.loss.is_smooth
            else (metric,)
        )

    @cached_property
    def relative_gain(self) -> float:
        """The fraction of the unchanged model's distance to a perfect score that the candidate removes."""
        gains = []
        for metric in self.selection_metrics:
            cap = MAX_LOSS_RATIO_TO_CONSTANT * metric.compute_excess_loss(self.validator.baseline_predictions)
            before = float(np.fmin(metric.compute_excess_loss(self.before.held_out), cap or np.inf))
            gains.append(1 - metric.compute_excess_loss(self.after.held_out) / before if before else 0.0)
        return float(np.nan_to_num(np.mean(gains)))

    @cached_property
    def relative_row_losses(self) -> FloatArray:
        """Each row's first-order contribution to the excess loss, relative to the unchanged model's total."""
        after, losses = self.after.held_out, []
        weights = after.weights / after.weights.sum()
        for metric in self.selection_metrics:
            linearized, perfect_score = metric.linearize_score(after), metric.get_perfect_score(after)
            row_losses = -metric.sign * (linearized.influence + (linearized.value - perfect_score) * weights)
            losses.append(row_losses / (abs(perfect_score - metric.score(self.before.held_out)) or 1))
        return np.asarray(np.nan_to_num(np.mean(losses, axis=0)))

    @cached_property
    def cause(self) -> Cause | None:
        """The cause of error that a gain from this trial indicates, given the change in training loss."""
        before, after = (
            result.in_sample.compute_mean_loss(self.validator.surrogate.loss)
            for result in (self.before, self.after)
        )
        return (
            self.candidate.cause_if_train_loss_falls
            if after < before or after == 0
            else self.candidate.cause_if_train_loss_rises
        )

    @property
    def comparable_output(self) -> ModelOutput:
        """The held-out output with the fields of the unchanged model's, so that trials can be stacked."""
        output, reference = self.after.held_out.said, self.before.held_out.said
        n_classes = len(self.validator.problem.classes)
        if reference.proba is not None:
            return ModelOutput(
                output.value, output.get_probabilities(n_classes), pseudo_values=output.pseudo_values
            )
        if reference.decision is not None:
            scores = output.get_ranking_scores(n_classes)
            return ModelOutput(
                output.value,
                decision=scores if n_classes > 2 else scores[:, 1],
                pseudo_values=output.pseudo_values,
            )
        return output

    @property
    def time_ratios(self) -> tuple[float, float]:
        """The fit time and the prediction time, as multiples of the unchanged model's."""
        trial = self.screening_trial or self
        before = trial.validator.get_cached_result(trial.before.fits[0][1].model).fit_and_predict_seconds
        fit_ratio, predict_ratio = trial.after.fit_and_predict_seconds / np.maximum(before, 1e-12)
        return float(fit_ratio), float(predict_ratio)


@dataclass(frozen=True, eq=False)
class EvaluatedFix:
    """A fix that was evaluated outside the search without extra fits, on rows that didn't select it."""

    name: str
    before: Predictions
    after: Predictions
    model: Estimator = None  # the fixed estimator, if there is one to refit
    code: str = ""  # without a `model`, the Python source that corrects the predictions
    time_ratios: tuple[float, float] = (1.0, 1.0)  # fit and prediction, as multiples of the unchanged model's
    note: str = ""
    member_weights: Mapping[str, float] = field(default_factory=dict)  # of an ensemble, by member name
    final_predictions: Predictions | None = None  # with the parameters that were selected on all rows


@dataclass(frozen=True, eq=False)
class PairedComparison:
    """Predictions for the same rows without (`before`) and with (`after`) a candidate change."""

    best_trial: Trial
    before: Predictions
    after: Predictions
    validator: CrossValidator  # not subsampled for the search, as the user will refit the model
    selection_count: int = 1  # if these rows selected `best_trial`: among how many; intervals allow for it

    @staticmethod
    def from_trial(trial: Trial, validator: CrossValidator) -> "PairedComparison":
        """Return the comparison on all rows of `trial`. It is optimistic if those rows selected the trial."""
        return PairedComparison(trial, trial.before.held_out, trial.after.held_out, validator)

    def estimate_gain(self, metric: Metric | None = None, level: float = 0.95) -> Estimate:
        """Return the gain in `metric` (by default the user's) to expect from a refit on all the rows."""
        level = level if self.selection_count == 1 else compute_bonferroni_level(self.selection_count, level)
        gain = compute_paired_gain(self.before, self.after, metric or self.validator.metric, level)
        return widen_interval_for_refit(gain, self.validator)


def is_better_than_chance(
    before: Predictions, after: Predictions, validator: CrossValidator, is_strict: bool = False
) -> bool:
    """Return whether a fix that improves `before` to `after` predicts better than a constant does.

    A gain from below chance can be mere regression to it. So the fix has to beat the constant significantly,
    or unless `is_strict`, at least have a lower smooth loss.
    """
    metric, surrogate, constant = validator.metric, validator.surrogate, validator.baseline_predictions
    rows, first_indices = np.unique(constant.rows, return_index=True)
    # Repeated or subsampled folds have the rows in another order, or rows that `constant` lacks.
    indices = first_indices[np.minimum(rows.searchsorted(after.rows), len(rows) - 1)]
    chance = after.with_output(constant.said[indices])
    if metric.sign * (metric.score(before) - metric.score(chance)) >= 0:
        return True
    loss = surrogate.loss
    max_loss = MAX_LOSS_RATIO_ABOVE_CHANCE * chance.compute_mean_loss(loss)
    if loss.is_smooth and not is_strict and after.compute_mean_loss(loss) < max_loss:
        return True
    return any(compute_paired_gain(chance, after, each).low > 0 for each in (metric, surrogate))


def widen_interval_for_refit(gain: Estimate, validator: CrossValidator) -> Estimate:
    """Return `gain`, measured on the folds of `validator`, with an interval that covers a fit on all rows."""
    unused_fraction = 1 - validator.max_train_size / len(validator.design.training_rows)
    margin = REFIT_INTERVAL_INFLATION * min(unused_fraction, MAX_UNUSED_ROW_FRACTION)
    return Estimate(gain.value, gain.low - margin * abs(gain.low), gain.high + margin * abs(gain.high))
