"""Optimism: how much better a model scores on the user's evaluation than on a stricter one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyfit.checks.base import CheckResult
from whyfit.checks.case import Case
from whyfit.checks.thresholds import NEGLIGIBLE_FLAW_FRACTION
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CVResult
from whyfit.metrics.base import Metric
from whyfit.metrics.differences import compute_paired_gain, compute_score_gap
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect, keep_if_significant

MIN_PAIRED_ROWS = 5  # that both evaluations test
# The fraction of the required loss increase that the first fold, and then the first two, must show.
EARLY_STOPPING_FRACTIONS = (0, 1 / 2)
MIN_MINORITY_ROWS_TO_STOP = 15  # the loss of a fold with fewer depends on which ones it happens to hold
MIN_FRACTION_IN_REPORTED_SCORES = 0.5  # of that increase, which the two reported scores must show too
DECISIVE_LOSS_RATIO = 2.0  # so large an increase counts even if a single fold causes it
_EPSILON = 1e-300  # keeps a ratio of losses finite


@dataclass(frozen=True, eq=False)
class Optimism:
    """A lenient and a strict evaluation of one model, compared on the rows that both tested."""

    lenient: Predictions
    strict: Predictions
    case: Case  # supplies the metrics and the baseline; for `make_detected_result`, it is the strict case

    @staticmethod
    def from_repair(case: Case, repaired: Case) -> "Optimism":
        """Return the optimism of `case` relative to `repaired`, whose model is fitted now."""
        return Optimism(case.held_out, repaired.held_out, repaired)

    @cached_property
    def paired(self) -> tuple[Predictions, Predictions]:
        """The lenient and strict predictions of the common rows, both with the strict sampling units."""
        row_count = self.case.design.n_rows // self.case.design.n_table_versions
        rows, lenient_indices, strict_indices = np.intersect1d(
            self.lenient.rows % row_count, self.strict.rows % row_count, return_indices=True
        )
        if len(rows) < MIN_PAIRED_ROWS:
            raise InputError("The two evaluations test different rows.")
        strict = self.strict[strict_indices]
        return strict.with_output(self.lenient.said[lenient_indices]), strict

    @cached_property
    def scores(self) -> tuple[float, float]:
        """The lenient and strict scores in the user's metric, each on all of its own rows."""
        return self.case.metric.score(self.lenient), self.case.metric.score(self.strict)

    @cached_property
    def score_estimates(self) -> tuple[Estimate, Estimate]:
        """`scores`, with confidence intervals."""
        return self.case.metric.estimate_score(self.lenient), self.case.metric.estimate_score(self.strict)

    @cached_property
    def loss_ratio(self) -> float:
        """The strict loss divided by the lenient loss.

        One outlying fold is not a leak, so the geometric mean over folds caps a ratio that is not decisive.
        """
        (lenient, strict), loss = self.paired, self.case.surrogate.loss
        overall = strict.compute_mean_loss(loss) / max(lenient.compute_mean_loss(loss), _EPSILON)
        if overall >= DECISIVE_LOSS_RATIO or self.case.surrogate.is_pooled(strict):
            return overall
        fold_ratios = [
            max(strict[fold].compute_mean_loss(loss), _EPSILON)
            / max(lenient[fold].compute_mean_loss(loss), _EPSILON)
            for fold in strict.fold_indices
        ]
        return min(overall, float(np.exp(np.log(fold_ratios).mean())))

    def estimate_effect(self, metric: Metric | None = None) -> Estimate:
        """Return the paired gain of the lenient over the strict evaluation, in `metric` or the user's."""
        metric = metric or self.case.metric
        lenient, strict = self.paired
        # Differences between periods are the finding itself, so they must not widen its interval.
        if self.case.design.time is not None and metric.response_type != "ranks":
            lenient, strict = lenient.pool_folds(), strict.pool_folds()
        return compute_paired_gain(strict, lenient, metric)

    def classify_loss_increase(self, min_loss_ratio: float) -> Decision:
        """Decide whether the strict loss is `min_loss_ratio` times the lenient, and the metric agrees."""
        surrogate, strict = self.case.surrogate, self.paired[1]
        negligible_loss = NEGLIGIBLE_FLAW_FRACTION * self.case.baseline.compute_mean_loss(surrogate.loss)
        min_fraction = max(
            1 - 1 / min_loss_ratio,
            negligible_loss / (strict.compute_mean_loss(surrogate.loss) or negligible_loss or 1),
        )
        loss_decision = classify_effect(
            self.estimate_effect(surrogate),
            surrogate.convert_fraction_to_gain(min_fraction, strict.pool_folds()) or np.inf,
        )
        if loss_decision == Decision.RULED_OUT or not self.is_materially_worse(1):
            return Decision.RULED_OUT
        is_confirmed = (
            loss_decision == Decision.DETECTED
            and self.loss_ratio >= min_loss_ratio
            and self.is_materially_worse(1 + MIN_FRACTION_IN_REPORTED_SCORES * (min_loss_ratio - 1))
            and self.estimate_effect().low > 0
        )
        return Decision.DETECTED if is_confirmed else Decision.UNDECIDED

    def is_materially_worse(self, min_excess_loss_ratio: float) -> bool:
        """Return whether the strict score is worse, with `min_excess_loss_ratio` times the excess loss."""
        metric = self.case.metric
        return metric.sign * (self.scores[0] - self.scores[1]) > 0 and (
            metric.compute_excess_loss(self.strict)
            >= min_excess_loss_ratio * metric.compute_excess_loss(self.lenient)
        )

    def make_detected_result(self, evidence: object, **fields: Any) -> CheckResult:
        """Return a detection that `case` repairs. `fields` are further fields, and may override `effect`."""
        if "effect" not in fields:
            fields["effect"] = keep_if_significant(self.estimate_effect())
        return CheckResult(Decision.DETECTED, evidence, repaired=self.case, **fields)


@dataclass(frozen=True)
class StrictSplitResult:
    """The outcome of refitting on a stricter split."""

    decision: Decision
    optimism: Optimism | None = None  # None if the refit stopped early or failed
    error: str = ""

    @property
    def detected_optimism(self) -> Optimism | None:
        """`optimism` if the stricter split is shown to be worse, or else None."""
        return self.optimism if self.decision == Decision.DETECTED else None

    def make_result(self, evidence: object, **detection_fields: Any) -> CheckResult:
        """Return the check result with this decision. `detection_fields` are set only for a detection."""
        if optimism := self.detected_optimism:
            return optimism.make_detected_result(evidence, **detection_fields)
        return CheckResult(self.decision, evidence)


def evaluate_strict_split(
    case: Case, strict: Case, min_loss_ratio: float, *, early_stopping: bool = True
) -> StrictSplitResult:
    """Refit the model in `strict`, and decide whether its loss is `min_loss_ratio` times that in `case`.

    With `early_stopping`, it stops after one or two folds whose loss increases far too little.
    """
    can_stop = early_stopping and _can_stop_early(strict)
    try:
        for fold_count, fraction in enumerate(EARLY_STOPPING_FRACTIONS if can_stop else (), 1):
            partial = Optimism(
                case.held_out, evaluate_first_splits(strict, fold_count).held_out.pool_folds(), case
            )
            lenient_loss, strict_loss = (
                predictions.compute_mean_loss(case.surrogate.loss) for predictions in partial.paired
            )
            if strict_loss < (1 + fraction * (min_loss_ratio - 1)) * lenient_loss:
                if partial.classify_loss_increase(min_loss_ratio) == Decision.RULED_OUT:
                    return StrictSplitResult(Decision.RULED_OUT)
                if fold_count == len(EARLY_STOPPING_FRACTIONS):
                    return StrictSplitResult(Decision.UNDECIDED)
        optimism = Optimism.from_repair(case, strict)
        return StrictSplitResult(optimism.classify_loss_increase(min_loss_ratio), optimism)
    except InputError as error:
        return StrictSplitResult(Decision.UNDECIDED, error=str(error))


def _can_stop_early(strict: Case) -> bool:
    """Return whether `strict` has folds to save, and its first fold has enough rows to speak for them."""
    splits, dataset = strict.design.splits, strict.dataset
    if len(splits) <= len(EARLY_STOPPING_FRACTIONS):
        return False
    if dataset.task == "regression":
        return True
    class_sizes = np.bincount(dataset.y[splits[0].test])
    return bool(class_sizes.sum() - class_sizes.max() >= MIN_MINORITY_ROWS_TO_STOP)


def evaluate_first_splits(case: Case, split_count: int = 1) -> CVResult:
    """Return the fits of the model of `case` on its first `split_count` splits."""
    return case.study.evaluate_models([case.model], range(split_count), "Checking the split")[0]


def measure_training_cv_optimism(case: Case) -> tuple[float, Estimate]:
    """Return the cross-validated score within the training rows, and its gain over the validation score."""
    held_out = case.study.redraw_folds().evaluate(case.model).held_out
    return case.metric.score(held_out), compute_score_gap(held_out, case.held_out, case.metric)
