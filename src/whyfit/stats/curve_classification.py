"""Classification of a curve over training steps, shared by training logs and optimization curves."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from whyfit.arrays import FloatArray
from whyfit.stats.estimate import Estimate
from whyfit.stats.smoothed_curve import UNMEASURED_CHANGE, CurveChange, SmoothedCurve

TrainingCurveShape = Literal["diverged", "not-learning", "overfit", "still-improving", "plateau", "too-short"]

MIN_PLATEAU_POINTS = 8  # fewer points cannot show that a curve has converged
# A run is unstable above these residual standard deviations, as fractions of its descent or level.
MAX_OSCILLATION_OF_BOTH_CURVES, MAX_OSCILLATION_OF_SINGLE_CURVE, MAX_VALIDATION_OSCILLATION = 0.12, 0.2, 0.3
# Mini-batch losses drift by less than this fraction of their level by chance.
MIN_RELATIVE_TRAIN_LOSS_RISE = 0.05
OSCILLATION_WINDOW_COUNT = 40  # without validation, oscillation is measured on this many window means


@dataclass(frozen=True)
class CurveClassification:
    """The shape of a training curve, and the measurements behind it.

    `best_value` has the metric's natural sign. Changes are positive in the direction that their names give.
    """

    shape: TrainingCurveShape
    best_step: float  # first step with the best value; NaN if no value is finite
    best_value: float
    tied_step_range: tuple[float, float]  # first and last step within noise of the best value
    noise_sd: float = math.nan  # standard deviation of the values around the trend
    # From the best step to the end: what early stopping would have saved.
    degradation: CurveChange = UNMEASURED_CHANGE
    # Over the last quarter of the run, or else at the last epoch boundary.
    recent_improvement: CurveChange = UNMEASURED_CHANGE
    # From training twice as long (90% interval); None if the loss drops only at epoch boundaries.
    expected_gain: Estimate | None = None
    double_descent_step: float | None = None  # the peak between two descents
    divergence_step: float | None = None  # where the run turned NaN or began to rise
    spike_steps: tuple[float, ...] = ()  # where the loss rose sharply and recovered
    is_oscillating: bool = False  # independent of `shape`


def classify_training_history(
    steps: ArrayLike,
    validation: ArrayLike,
    train: ArrayLike | None = None,
    higher_is_better: bool = False,
) -> CurveClassification:
    """Return the classification of `validation` at ascending `steps`.

    NaN means that the metric evaluated to NaN, not that it is missing.
    """
    sign = -1.0 if higher_is_better else 1.0
    return classify_curve(
        SmoothedCurve(steps, validation, sign), None if train is None else SmoothedCurve(steps, train, sign)
    )


def classify_curve(
    curve: SmoothedCurve, train_curve: SmoothedCurve | None, epoch_starts: FloatArray | None = None
) -> CurveClassification:
    """Return the classification of `curve`, the series that the run is monitored by.

    `train_curve` separates overfitting from divergence. In a run without validation, pass the same object as
    both curves. `epoch_starts` are inferred if they are None.
    """
    divergence_step = _find_divergence_step(curve, train_curve)
    best_step_and_value = curve.best_step, curve.sign * curve.best_loss
    if not curve.has_trend:
        shape: TrainingCurveShape = "too-short" if divergence_step is None else "diverged"
        return CurveClassification(
            shape, *best_step_and_value, curve.tied_step_range, divergence_step=divergence_step
        )

    transient_rise = (
        None if curve.rise_from_minimum else curve.measure_rise_from_transient_minimum(train_curve)
    )
    degradation = _clip_degradation(transient_rise or curve.rise_from_minimum, curve)
    if (
        train_curve is curve
        and degradation
        and degradation.magnitude.low < MIN_RELATIVE_TRAIN_LOSS_RISE * abs(curve.best_loss)
    ):
        degradation = replace(degradation, status="maybe")
    epoch_drop = None
    if train_curve is curve and not curve.last_quarter_decrease:
        epoch_drop = curve.measure_epoch_boundary_drop(
            curve.infer_epoch_starts() if epoch_starts is None else epoch_starts
        )
    improvement = epoch_drop or curve.last_quarter_decrease
    has_learned = curve.has_learned or (train_curve.has_learned if train_curve else bool(degradation))
    if divergence_step is not None:
        shape = "diverged"
    elif degradation and has_learned:
        shape = "overfit"
    elif improvement and has_learned:
        shape = "still-improving"
    elif len(curve.steps) < MIN_PLATEAU_POINTS and not _is_constant(curve, has_learned):
        shape = "too-short"
    else:
        shape = "plateau" if has_learned else "not-learning"

    # Mini-batch losses are inherently noisy, so they are averaged down to the evaluation frequency.
    aligned_curves = [curve]
    if train_curve and train_curve.has_trend:
        aligned_curves.append(train_curve.downsample_by_mean(len(curve.steps)))
    tied_step_range = curve.raw_tied_step_range if transient_rise else curve.tied_step_range
    if divergence_step is not None:  # divergence inflates the noise estimate, so every step would tie
        tied_step_range = curve.best_step, curve.best_step
    return CurveClassification(
        shape,
        *best_step_and_value,
        tied_step_range,
        noise_sd=curve.noise_sd,
        degradation=degradation,
        recent_improvement=improvement,
        expected_gain=curve.extrapolate_gain() if shape == "still-improving" and not epoch_drop else None,
        double_descent_step=curve.find_double_descent_peak(),
        divergence_step=divergence_step,
        spike_steps=max((aligned.spike_steps for aligned in aligned_curves), key=len),
        is_oscillating=_is_oscillating(
            [curve.downsample_by_mean(OSCILLATION_WINDOW_COUNT)] if train_curve is curve else aligned_curves
        ),
    )


def _is_oscillating(curves: list[SmoothedCurve]) -> bool:
    """Return whether `curves` oscillate too widely. The first one is the validation curve."""
    oscillations = [curve.relative_oscillation for curve in curves]
    threshold = MAX_OSCILLATION_OF_BOTH_CURVES if len(curves) > 1 else MAX_OSCILLATION_OF_SINGLE_CURVE
    return min(oscillations) > threshold or oscillations[0] > MAX_VALIDATION_OSCILLATION


def _find_divergence_step(curve: SmoothedCurve, train_curve: SmoothedCurve | None) -> float | None:
    """Return the step at which either curve turns permanently NaN or the run starts to diverge, or None."""
    failure_steps = [
        series.failure_step for series in (curve, train_curve) if series and series.failure_step is not None
    ]
    if failure_steps:
        return min(failure_steps)
    if train_curve is not None:
        return train_curve.divergence_step
    return curve.best_step if curve.has_exploded else None


def _clip_degradation(degradation: CurveChange, curve: SmoothedCurve) -> CurveChange:
    """Return `degradation` capped at the last loss minus the best: the most that early stopping can save."""
    max_saving = float(curve.losses[-1]) - curve.best_loss
    magnitude = Estimate(*(min(bound, max_saving) for bound in vars(degradation.magnitude).values()))
    return CurveChange(magnitude, "maybe" if degradation and max_saving <= 0 else degradation.status)


def _is_constant(curve: SmoothedCurve, has_learned: bool) -> bool:
    """Return whether a short curve varies by at most 1%: its last three points if `has_learned`, else all."""
    points = curve.losses[-3:] if has_learned else curve.losses
    return bool(np.ptp(points) <= 0.01 * abs(curve.best_loss))
