"""Scoring the fits along a curve, and assembling the curve from those scores."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit.analysis.batching import make_all_fits_failed_error, run_in_batches
from whyfit.analysis.curves.result import Curve, CurvePoint, MetricCurve
from whyfit.arrays import Estimator, FloatArray, IndexArray
from whyfit.errors import InputError
from whyfit.estimators.composition import get_model_name
from whyfit.estimators.fitting import prepare_for_refit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.execution.job import FitJob
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.scorers import FittedModelMetric


class CurveScorer:
    """Collects each fold's scores and test predictions at each point of a curve of `model`.

    `options.scoring` may be one metric, a list of metrics, or a mapping from names to metrics.
    """

    def __init__(self, model: Estimator, X: Any, y: Any, options: Options) -> None:
        self.model, self._notes = prepare_for_refit(model, options.fit_params)
        requested = (
            options.scoring if isinstance(options.scoring, Mapping | list | tuple) else [options.scoring]
        )
        scorings = list(requested.values() if isinstance(requested, Mapping) else requested)
        if not scorings:
            raise InputError("scoring is empty; give at least one metric.")
        self.validator = build_cross_validator(self.model, X, y, replace(options, scoring=scorings[0]))
        metrics = [self.validator.metric]
        for scoring in scorings[1:]:
            metric = self.validator.resolve_scoring(scoring, hasattr(self.model, "predict_proba"))
            if isinstance(metric, FittedModelMetric):
                metric = replace(metric, pseudo_value_column=len(self.validator.scorers))
                self.validator = replace(
                    self.validator, scorers=(*self.validator.scorers, metric.model_scorer)
                )
            metrics.append(metric)
        self.metrics = {
            name if isinstance(name, str) else metric.name: metric
            for name, metric in zip(requested, metrics, strict=True)
        }
        self.test_outputs: dict[int, dict[int, ModelOutput]] = defaultdict(dict)  # by point, then by fold
        # By metric name and point: a row of training scores and one of validation scores, by fold.
        self.fold_scores: dict[tuple[str, int], FloatArray] = defaultdict(
            partial(np.full, (2, len(self.validator.splits)), np.nan)
        )
        # By folds, then by point. They cache influence values, which a point's interval and gain both need.
        self._predictions: dict[tuple[int, ...], dict[int, Predictions]] = defaultdict(dict)
        self._recent_predictions = deque[Predictions](maxlen=2)

    def run_jobs(self, fold_jobs: Iterable[tuple[int, Sequence[FitJob]]], progress_label: str) -> None:
        """Run and score each fold's jobs, one per point in order. They predict test, then train rows."""
        for fold, jobs, results in run_in_batches(self.validator, fold_jobs, progress_label):
            for index, (job, result) in enumerate(zip(jobs, results, strict=True)):
                if not result.error:
                    self.add_fit(index, fold, job.predict_rows[1], *result.predictions)

    def add_fit(
        self,
        index: int,
        fold: int,
        train_rows: IndexArray,
        test_output: ModelOutput,
        train_output: ModelOutput,
    ) -> None:
        """Score the fit of `fold` at point `index` in every metric, and store its test predictions."""
        self.test_outputs[index][fold] = test_output
        train = self._make_predictions(train_rows, train_output)
        test = self._make_predictions(self.validator.splits[fold].test, test_output)
        for name, metric in self.metrics.items():
            self.fold_scores[name, index][:, fold] = metric.score_sample(train), metric.score_sample(test)

    def _make_predictions(self, rows: IndexArray, output: ModelOutput) -> Predictions:
        """Return `output` as predictions for `rows`, reusing the previous point's targets and weights."""
        cached = next((recent for recent in self._recent_predictions if recent.rows is rows), None)
        self._recent_predictions.append(
            cached.with_output(output)
            if cached
            else Predictions.from_rows(self.validator.problem, rows, output)
        )
        return self._recent_predictions[-1]

    def gather_predictions(self, index: int, folds: Iterable[int] | None = None) -> Predictions:
        """Return the test predictions at point `index` on `folds`, by default on all that were fitted."""
        outputs = self.test_outputs[index]
        folds = tuple(folds or outputs)
        cached = self._predictions[folds]
        if not cached:
            fold_outputs = [(fold, self.validator.splits[fold].test, outputs[fold]) for fold in folds]
            cached[index] = Predictions.from_folds(
                self.validator.problem, self.validator.design, fold_outputs
            )
        elif index not in cached:
            output = ModelOutput.from_parts([outputs[fold] for fold in folds])
            cached[index] = next(iter(cached.values())).with_output(output)
        return cached[index]

    def compute_points(self, metric_name: str, point_count: int) -> list[CurvePoint | None]:
        """Return the `point_count` points of the curve in `metric_name`, with None where every fit failed."""
        if not any(self.test_outputs.values()):
            raise make_all_fits_failed_error(self.validator.executor)
        return [
            self._compute_point(metric_name, index) if self.test_outputs[index] else None
            for index in range(point_count)
        ]

    def _compute_point(self, metric_name: str, index: int) -> CurvePoint:
        """Return the scores in `metric_name` at point `index`, aggregated over the fitted folds."""
        train_scores, test_scores = (row[~np.isnan(row)] for row in self.fold_scores[metric_name, index])
        validation = self.metrics[metric_name].estimate_score(self.gather_predictions(index))
        if math.isnan(validation.value):
            raise InputError(f"The metric {metric_name!r} is undefined on the rows that were tested.")
        return CurvePoint(
            train=float(train_scores.mean()) if len(train_scores) else None,
            validation=validation,
            validation_sd=float(test_scores.std(ddof=1)) if len(test_scores) > 1 else None,
            folds=len(self.test_outputs[index]),
        )

    def build_metric_curve(
        self, metric_name: str, points: Sequence[CurvePoint | None], simplicity: Sequence[float] | None = None
    ) -> MetricCurve:
        """Return `points` as a curve, with the best point and any double descent marked.

        Given each point's `simplicity`, the simplest within one standard error of the best is marked too.
        """
        metric = self.metrics[metric_name]
        # A hyperparameter value that failed on some folds may have failed on the hard ones.
        min_folds = 0 if simplicity is None else max(point.folds for point in points if point)
        candidates = {
            index: point for index, point in enumerate(points) if point and point.folds >= min_folds
        }
        scores = {index: metric.sign * point.validation.value for index, point in candidates.items()}
        best, simplest = max(scores, key=scores.__getitem__), None
        if simplicity is not None:
            threshold = scores[best] - _compute_standard_error(candidates[best])
            simplest = max(
                (index for index in scores if scores[index] >= threshold), key=simplicity.__getitem__
            )
        fold_scores = np.array([self.fold_scores[metric_name, index][1] for index in range(len(points))])
        peak = _find_double_descent_peak(1 - fold_scores if metric.higher_is_better else fold_scores)
        return MetricCurve(
            metric_name, metric.label, metric.higher_is_better, tuple(points), best, simplest, peak
        )

    def build_curve(self, **fields: Any) -> Curve:
        """Return a `Curve` with `fields`, and with the descriptions of the model, the data and the run."""
        return Curve(
            model=get_model_name(self.model),
            scheme=self.validator.scheme,
            data=self.validator.summarize_data(*self.metrics.values()),
            run=self.validator.executor.summarize_run(),
            notes=self._notes,
            **fields,
        )


def _find_double_descent_peak(losses: FloatArray) -> int | None:
    """Return the index of the highest loss between two descents, if nearly all folds show its rise and fall.

    `losses` has a row for each point and a column for each fold.
    """
    losses = np.nan_to_num(losses, nan=np.inf)
    medians = np.median(losses, axis=1)

    def is_clearly_above(peak: int, valley: int) -> bool:
        # Near a peak the folds vary widely, so a high peak needs fewer of them to agree.
        agreement = float((losses[peak] > losses[valley]).mean())
        min_ratio = 1.1 if agreement > 0.85 and losses.shape[1] >= 4 else 1.3
        return bool(agreement > 0.7 and np.inf > medians[peak] > min_ratio * medians[valley])

    for peak in 2 + np.argsort(-medians[2:-1]):
        before, after = int(medians[:peak].argmin()), peak + int(medians[peak:].argmin())
        has_first_descent = before and medians[0] > 1.05 * medians[before]
        if has_first_descent and is_clearly_above(peak, before) and is_clearly_above(peak, after):
            return int(peak)
    return None


def _compute_standard_error(point: CurvePoint) -> float:
    """Return the standard error of the score at `point`: over the folds, or over a single split's rows."""
    if point.validation_sd is None:
        return (point.validation.high - point.validation.low) / (2 * 1.96)
    return point.validation_sd / math.sqrt(point.folds)
