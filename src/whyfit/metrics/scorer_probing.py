"""Identification of a scikit-learn scorer by probing, since scorers have no public introspection.

The scorer is applied to synthetic predictions for a sample of the dataset's rows. If a built-in metric gives
the same values, the scorer is that metric. Otherwise the values still reveal its direction, its response type
and the closest loss.
"""

import math
import re
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
from scipy.special import softmax

from whyfit.arrays import IndexArray
from whyfit.data.dataset import Dataset
from whyfit.data.subsets import sample_rows
from whyfit.errors import InputError, describe_exception
from whyfit.metrics import catalog, losses
from whyfit.metrics.base import Metric
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.scorers import (
    FittedModelMetric,
    FittedModelRequiredError,
    FittedModelScorer,
    ReplayEstimator,
    ScorerMetric,
)

PROBE_ROW_COUNT = 300
PROBE_NOISE_LEVELS = (0.03, 0.4, 0.9)  # from nearly perfect to nearly uninformative predictions
EXTREME_ERROR_RANGES = 5  # multiple of the target's range; exposes a scorer that clips its errors
SCORE_RELATIVE_TOLERANCE = 1e-7  # within which two scores count as equal
# The quantiles that are tried for the closest pinball loss.
CANDIDATE_QUANTILES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98])


def infer_metric_from_scorer(
    scorer: Any, dataset: Dataset, fold_size: float, label: str | None = None
) -> Metric:
    """Return the metric that is equivalent to `scorer` on `dataset`.

    `fold_size` is the mean number of test rows per fold, which scales a scorer that sums over rows.
    """
    label = label or _get_scorer_label(scorer)
    rng = np.random.default_rng(0)
    base = Predictions.from_rows(
        replace(dataset, weights=None), rows := _sample_probe_rows(dataset), ModelOutput(dataset.y[rows])
    )
    probes = [_make_noisy_predictions(base, noise, rng) for noise in PROBE_NOISE_LEVELS]
    default_loss = losses.SQUARED_ERROR if dataset.task == "regression" else losses.BRIER_LOSS
    replay = ReplayEstimator(probes[-1])
    try:
        noisy_score = replay.apply_scorer(scorer, weighted=False)
        if joblib.hash(replay.X) != joblib.hash(dataset.get_features(rows)):
            raise FittedModelRequiredError
    except (FittedModelRequiredError, AttributeError, TypeError):
        return FittedModelMetric(
            name=label,
            label=label,
            loss=default_loss,
            higher_is_better=True,
            model_scorer=FittedModelScorer(scorer),
        )
    except Exception as error:
        raise InputError(
            f"The metric {label!r} can't score this target ({describe_exception(error)})."
        ) from error
    if builtin_metric := _match_builtin_metric(scorer, base, probes):
        return builtin_metric

    perfect_score = _score_probe(scorer, base.with_perfect_output())
    is_increasing = not perfect_score < noisy_score  # False for a loss that was not negated
    is_negated = (
        is_increasing and perfect_score <= SCORE_RELATIVE_TOLERANCE * abs(noisy_score) and noisy_score < 0
    )
    doubled_rows_score = _score_probe(scorer, probes[-1][np.tile(np.arange(len(rows)), 2)])
    metric = ScorerMetric(
        name=label,
        label=label,
        loss=default_loss,
        higher_is_better=is_increasing and not is_negated,
        scorer=scorer,
        is_negated=is_negated,
        sum_row_count=fold_size
        if noisy_score and math.isclose(doubled_rows_score, 2 * noisy_score, rel_tol=SCORE_RELATIVE_TOLERANCE)
        else None,
    )
    if dataset.task == "regression":
        return replace(metric, loss=_infer_closest_loss(scorer, 1 if is_increasing else -1, probes[1]))
    if replay.called_methods == {"predict"}:
        return replace(metric, response_type="labels")
    sharpened_output = ModelOutput.from_probabilities(
        softmax(2 * np.log(probes[-1].said.get_probabilities(0)), axis=1)
    )
    ignores_scale = math.isclose(
        _score_probe(scorer, probes[-1].with_output(sharpened_output)), noisy_score, rel_tol=0.01
    )
    return replace(metric, response_type="ranks" if ignores_scale else "probabilities")


def _get_scorer_label(scorer: Any) -> str:
    """Return a display name for `scorer`. `make_scorer` exposes its function's name only in the repr."""
    match = re.match(r"make_scorer\((\w+)", repr(scorer))
    name = match[1] if match else getattr(scorer, "__name__", "")
    return name if name.isidentifier() else "score"


def _sample_probe_rows(dataset: Dataset) -> IndexArray:
    """Return sampled rows that include both extremes of a numeric target, or every class."""
    rows = sample_rows(np.arange(len(dataset)), PROBE_ROW_COUNT)
    if dataset.task == "regression":
        return np.union1d(rows, [dataset.y.argmin(), dataset.y.argmax()])
    class_rows = np.unique(dataset.y, return_index=True)[1]
    # A rare class needs enough rows to have both correct and incorrect predictions.
    return np.concatenate([np.union1d(rows, class_rows), np.repeat(class_rows, 5)])


def _make_noisy_predictions(base: Predictions, noise: float, rng: np.random.Generator) -> Predictions:
    """Return predictions of `base` with `noise` from 0 (perfect) to 1 (uninformative).

    Regression values stay within the target's range, where every scorer is defined.
    """
    if base.dataset.task == "regression":
        return base.with_output(ModelOutput((1 - noise) * base.y_true + noise * rng.permutation(base.y_true)))
    one_hot = base.with_perfect_output().said.get_probabilities(0)
    logits = 3 * (1 - noise) * one_hot + rng.normal(size=one_hot.shape)
    return base.with_output(ModelOutput.from_probabilities(softmax(logits, axis=1)))


def _score_probe(scorer: Any, probe: Predictions) -> float:
    """Return the value of `scorer` on `probe`, or NaN if it raises."""
    try:
        return ReplayEstimator(probe).apply_scorer(scorer, weighted=False)
    except Exception:
        return math.nan


def _match_builtin_metric(scorer: Any, base: Predictions, probes: list[Predictions]) -> Metric | None:
    """Return the built-in metric that equals `scorer`, up to sign, on all `probes`, or None."""
    candidates = list(catalog.iter_applicable_metrics(len(base.dataset.classes)))
    if base.dataset.task == "regression":
        target_range = float(np.ptp(base.y_true))
        below, above = (
            base.with_output(ModelOutput(base.y_true + direction * EXTREME_ERROR_RANGES * target_range))
            for direction in (-1, 1)
        )
        quantile = round(abs(_score_probe(scorer, below)) / (EXTREME_ERROR_RANGES * target_range), 6)
        candidates += [catalog.make_pinball_metric(quantile)] if 0 < quantile < 1 else []
        probes = [
            *probes,
            *(probe for probe in (below, above) if not math.isnan(_score_probe(scorer, probe))),
        ]
    scores = np.array([_score_probe(scorer, probe) for probe in probes])
    for metric in candidates:
        with np.errstate(all="ignore"):
            metric_scores = np.array([metric.score_sample(probe) for probe in probes])
        if any(
            np.allclose(sign * scores, metric_scores, rtol=SCORE_RELATIVE_TOLERANCE, atol=0)
            for sign in (1, -1)
        ):
            return metric
    return None


def _infer_closest_loss(scorer: Any, sign: int, probe: Predictions) -> losses.Loss:
    """Return the pinball loss at the error quantile whose offset `scorer` prefers, or else squared error."""
    errors = probe.y_true - probe.said.value
    scores = [
        sign * _score_probe(scorer, probe.with_output(ModelOutput(probe.said.value + offset)))
        for offset in np.quantile(errors, CANDIDATE_QUANTILES)
    ]
    quantile = float(CANDIDATE_QUANTILES[np.argmax(np.nan_to_num(scores, nan=-np.inf))])
    # The mean of skewed errors differs from their median, so only a quantile beyond both indicates asymmetry.
    quantile_of_mean = float((errors < errors.mean()).mean())
    return (
        losses.SQUARED_ERROR
        if min(quantile_of_mean, 0.5) - 0.15 < quantile < max(quantile_of_mean, 0.5) + 0.15
        else losses.make_pinball_loss(quantile)
    )
