"""Post-hoc corrections of stored predictions. They are cross-fitted, and need no refit of the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from whyfit.arrays import FloatArray
from whyfit.checks.measurements.sampling import assign_unit_folds, subsample_stratified
from whyfit.metrics.base import Metric
from whyfit.metrics.losses import Loss
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.scorers import respects_weights
from whyfit.stats.intervals import MIN_UNITS_FOR_INTERVAL

CROSS_FIT_FOLD_COUNT = 5
MAX_FIT_ROWS = 20_000  # stratified by class; a correction has few parameters, so more rows add nothing
MAX_RECALIBRATED_CLASSES = 30  # the number of coefficients is quadratic in the number of classes
# The candidate decision thresholds, as quantiles of the scores.
THRESHOLD_QUANTILES: FloatArray = np.r_[0.003, 0.01, np.linspace(0.02, 0.98, 25), 0.99, 0.997]
# Those are too coarse for a class below this frequency, so the quantiles of its own scores are added.
RARE_CLASS_FREQUENCY, RARE_CLASS_QUANTILES = 0.02, np.linspace(0.05, 0.95, 13)
LOG_EPSILON = 1e-6  # added to a probability to keep its logarithm finite


@dataclass(frozen=True, eq=False)
class PredictionCorrection:
    """A fitted map from a model's predictions to corrected ones."""

    name: str
    apply: Callable[[Predictions], ModelOutput]
    code: str  # `apply` as Python source that computes `fixed` from `predicted`
    value: float = 0.0  # the fitted parameter, if there is only one


CorrectionFitter = Callable[[Predictions], PredictionCorrection]


def cross_fit_correction(
    held_out: Predictions, fit_correction: CorrectionFitter
) -> tuple[PredictionCorrection, Predictions]:
    """Return the correction fitted on all of `held_out`, and the out-of-fold corrected predictions."""
    has_enough_units = len(np.unique(held_out.units)) >= MIN_UNITS_FOR_INTERVAL
    folds = assign_unit_folds(held_out.units if has_enough_units else held_out.rows, CROSS_FIT_FOLD_COUNT)
    outputs = [
        fit_correction(held_out[folds != fold]).apply(held_out[folds == fold]) for fold in np.unique(folds)
    ]
    original_order = np.argsort(np.argsort(folds, kind="stable"))
    return (
        fit_correction(held_out),
        held_out.with_output(ModelOutput.from_parts(outputs)[original_order]),
    )


def can_recalibrate(held_out: Predictions) -> bool:
    """Return whether `held_out` has probabilities, and enough rows of each class to cross-fit."""
    n_classes = len(held_out.dataset.classes)
    return (
        held_out.said.proba is not None
        and n_classes <= MAX_RECALIBRATED_CLASSES
        and np.bincount(held_out.y_true, minlength=n_classes).min() >= CROSS_FIT_FOLD_COUNT
    )


def fit_recalibration(held_out: Predictions) -> PredictionCorrection:
    """Fit a logistic regression on the probabilities and their logarithms, much as in beta calibration."""

    def build_features(predictions: Predictions) -> FloatArray:
        proba = predictions.said.get_probabilities(len(predictions.dataset.classes))
        return np.hstack([np.log(proba + LOG_EPSILON), 4 * proba])  # 4 gives both about the same range

    sample = subsample_stratified(held_out, MAX_FIT_ROWS)
    model = LogisticRegression(solver="newton-cholesky").fit(
        build_features(sample), sample.y_true, sample.weights / sample.weights.mean()
    )
    coef, intercept = model.coef_.T.round(4), model.intercept_.round(4)
    if len(intercept) == 1:  # softmax needs a logit for the first of two classes too
        coef, intercept = np.hstack([0 * coef, coef]), np.r_[0, intercept]
    return PredictionCorrection(
        "recalibrated",
        lambda predictions: ModelOutput.from_probabilities(
            softmax(build_features(predictions) @ coef + intercept, axis=1)
        ),
        "import numpy as np\nfrom scipy.special import softmax\n\n"
        f"# `predicted` has a column of probabilities for each of {held_out.dataset.classes.tolist()!r}.\n"
        f"inputs = np.hstack([np.log(np.asarray(predicted) + {LOG_EPSILON}), 4 * np.asarray(predicted)])\n"
        f"fixed = softmax(inputs @ {coef.tolist()} + {intercept.tolist()}, axis=1)",
    )


def fit_threshold(held_out: Predictions, metric: Metric) -> PredictionCorrection:
    """Fit the decision threshold on the positive class's score that optimizes `metric` on `held_out`."""
    positive, pooled = int(held_out.dataset.scored_classes[0]), held_out.pool_folds()
    if respects_weights(metric, held_out.dataset):
        pooled = subsample_stratified(pooled, MAX_FIT_ROWS)

    def apply_threshold(predictions: Predictions, threshold: float) -> ModelOutput:
        is_positive = predictions.said.get_ranking_scores(2)[:, positive] >= threshold
        return ModelOutput(np.where(is_positive, positive, 1 - positive), predictions.said.proba)

    candidates = _list_thresholds(held_out, positive)
    scores = np.nan_to_num(
        [
            metric.sign * metric.score_sample(pooled.with_output(apply_threshold(pooled, threshold)))
            for threshold in candidates
        ],
        nan=-np.inf,
    )
    # The metric is a noisy step function of the threshold, so each score is smoothed with its neighbors.
    best = float(candidates[np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid").argmax()])
    labels = held_out.dataset.classes.tolist()
    return PredictionCorrection(
        f"threshold {best:g}",
        lambda predictions: apply_threshold(predictions, best),
        f"import numpy as np\n\n# `predicted` is the score of the class {labels[positive]!r}.\n"
        f"fixed = np.where(np.asarray(predicted) >= {best!r}, "
        f"{labels[positive]!r}, {labels[1 - positive]!r})",
        best,
    )


def _list_thresholds(held_out: Predictions, positive_class: int) -> FloatArray:
    """Return the ascending candidate thresholds on the score of `positive_class`, rounded for display."""
    scores, counts = held_out.said.get_ranking_scores(2)[:, positive_class], np.bincount(held_out.y_true)
    candidates = [float(f"{quantile:.3g}") for quantile in np.quantile(scores, THRESHOLD_QUANTILES)]
    if 0 < counts.min() < RARE_CLASS_FREQUENCY * counts.sum():
        quantiles = np.quantile(scores[held_out.y_true == counts.argmin()], RARE_CLASS_QUANTILES)
        candidates += [float(f"{quantile:.5g}") for quantile in quantiles]
    return np.unique(candidates)


def fit_affine_correction(held_out: Predictions, loss: Loss, fit_slope: bool) -> PredictionCorrection:
    """Fit the offset of regression predictions that minimizes `loss`, after a slope if `fit_slope`."""
    y_pred, weights = held_out.said.value, held_out.weights
    slope = (
        float(f"{np.polyfit(y_pred, held_out.y_true, 1, w=np.sqrt(weights))[0]:.6g}")
        if fit_slope and np.ptp(y_pred)
        else 1.0
    )
    offset = float(f"{loss.compute_optimal_offset(held_out.y_true - slope * y_pred, weights):.6g}")
    return PredictionCorrection(
        "a scale and an offset" if fit_slope else "an offset",
        lambda predictions: ModelOutput(slope * predictions.said.value + offset),
        f"fixed = {f'{slope!r} * ' if fit_slope else ''}predicted "
        f"{'-' if offset < 0 else '+'} {abs(offset)!r}",
    )
