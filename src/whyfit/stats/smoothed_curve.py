"""Measurements of one series over training steps: trend, noise, and significant changes.

Effect sizes are relative to the curve's level and descent, so nothing depends on units. The fractions are
heuristics, and benchmarks/logs.py and benchmarks/trained_logs.py measure their error rates.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from whyfit.arrays import FloatArray
from whyfit.stats.estimate import Estimate
from whyfit.stats.trend import (
    TrendPosterior,
    compute_robust_sd,
    compute_running_median,
    estimate_jitter,
    fit_trend,
)

ChangeStatus = Literal["yes", "maybe", "no"]  # "no" rules out a change of the minimum effect size

MIN_TREND_POINTS = 4  # fewer points cannot separate a trend from noise
MAX_SHORT_CURVE_POINTS = 10  # up to here the noise estimate is unreliable, so monotonicity is used too
MAX_CURVE_POINTS = 20_000  # longer series are reduced to window means
MIN_CHANGE_PROBABILITY = 0.97  # posterior probability at which a change is significant
MIN_CHANGE_TO_JITTER_RATIO = 25  # beyond the range of even strongly autocorrelated noise
MAX_INITIAL_DROP_RATIO = 2  # caps the total descent, relative to the level or the later descent


@dataclass(frozen=True)
class CurveChange:
    """A change of a curve, in its units. Truthy if the change is significant and large enough."""

    magnitude: Estimate
    status: ChangeStatus

    def __bool__(self) -> bool:
        return self.status == "yes"


UNMEASURED_CHANGE = CurveChange(Estimate(math.nan, math.nan, math.nan), "no")


class SmoothedCurve:
    """One series with its fitted trend. Values are multiplied by `sign`, so that lower is better."""

    def __init__(self, steps: ArrayLike, values: ArrayLike, sign: float = 1.0) -> None:
        all_steps, losses = np.asarray(steps, float), sign * np.asarray(values, float)
        is_finite = np.isfinite(losses)
        end_index = len(is_finite) - int(np.argmax(is_finite[::-1])) if is_finite.any() else 0
        self.failure_step = float(all_steps[end_index]) if end_index < len(all_steps) else None
        start_index = int(np.argmax(is_finite)) if end_index else 0
        self.recovered_nan_steps = all_steps[start_index:end_index][~is_finite[start_index:end_index]]
        if not is_finite.all():
            all_steps, losses = all_steps[is_finite], losses[is_finite]
        self.best_loss = float(losses.min()) if end_index else math.nan
        self.best_step = float(all_steps[np.argmin(losses)]) if end_index else math.nan
        # Values at the same step are averaged, and so is each window of a very long run.
        window_starts = np.arange(0, len(all_steps), 1 + len(all_steps) // MAX_CURVE_POINTS)
        window_starts = window_starts[np.diff(all_steps[window_starts], prepend=-np.inf) > 0]
        self.steps: FloatArray = all_steps[window_starts]
        self.losses: FloatArray = (
            np.clip(_compute_window_means(losses, window_starts), -1e100, 1e100) if end_index else losses
        )
        # A mean would hide a spike.
        self.window_maxima = (
            np.minimum(np.maximum.reduceat(losses, window_starts), 1e100)
            if len(all_steps) > MAX_CURVE_POINTS
            else self.losses
        )
        self.sign = sign
        self.has_trend = len(self.steps) >= MIN_TREND_POINTS

    def downsample_by_mean(self, point_count: int) -> "SmoothedCurve":
        """Return this curve as `point_count` window means, or itself if it has under twice as many points."""
        if len(self.steps) < 2 * point_count:
            return self
        window_starts = np.linspace(0, len(self.steps), point_count, endpoint=False).astype(int)
        return SmoothedCurve(
            self.steps[window_starts],
            self.sign * _compute_window_means(self.losses, window_starts),
            self.sign,
        )

    @cached_property
    def trend(self) -> TrendPosterior:
        return fit_trend(self.steps, self.losses)

    @cached_property
    def _trend_minimum_index(self) -> int:
        return int(np.argmin(self.trend.smoothed))

    @cached_property
    def _smoothed_losses(self) -> FloatArray:
        return np.interp(self.steps, self.trend.steps, self.trend.smoothed)

    @cached_property
    def noise_sd(self) -> float:
        """The robust standard deviation of the losses around the trend, after the first quarter."""
        residuals = (self.losses - self._smoothed_losses)[len(self.steps) // 4 :]
        return max(compute_robust_sd(residuals), float(np.quantile(np.abs(residuals), 0.68)))

    @cached_property
    def _min_level(self) -> float:
        """The minimum of the trend, but not below the best observed loss."""
        return max(float(self.trend.smoothed.min()), self.best_loss)

    @cached_property
    def _total_descent(self) -> float:
        """The decrease from the start to `_min_level`, capped so that a huge first loss sets no scale."""
        initial_loss = max(float(self.losses[:3].max()), float(self.trend.observed[0]), self._min_level)
        return min(
            initial_loss - self._min_level,
            MAX_INITIAL_DROP_RATIO * max(self._later_descent, abs(self._min_level)) or math.inf,
        )

    @cached_property
    def _later_descent(self) -> float:
        """The descent without the first point and the first tenth of the run, which are often very steep."""
        start_step = self.steps[0] + (self.steps[-1] - self.steps[0]) / 10
        return max(
            float(np.interp(start_step, self.trend.steps[1:], self.trend.observed[1:])) - self._min_level, 0
        )

    @cached_property
    def _headroom(self) -> float:
        """The distance to a perfect value: 0 for a loss, and 1 for a score that stays below 1."""
        if self.sign < 0:
            return 1 + self._min_level if self.best_loss >= -1 else math.inf
        return self._min_level if self.best_loss >= 0 else math.inf

    def _compute_min_effect(self, level_fraction: float, descent_fraction: float) -> float:
        """Return the smallest change to report, from fractions of the curve's level and its later descent."""
        level = min(
            abs(self._min_level) if self.best_loss >= 0 or self.sign < 0 else math.inf, self._headroom
        )
        extent = max(self._total_descent, float(np.ptp(self.trend.observed[1:])))
        return max(
            level_fraction * min(level, 10 * extent),
            descent_fraction * self._later_descent,
            1e-3 * min(extent, level or extent),
        )

    def _has_monotonic_tail(self, direction: int) -> bool:
        """Return whether a short curve ends strictly rising (`direction` 1) or falling (-1).

        A few points give a poor noise estimate, but are seldom monotonic by chance.
        """
        differences = np.diff(self.losses[-4 if len(self.steps) < 7 else -5 :])
        return len(self.steps) <= MAX_SHORT_CURVE_POINTS and bool((direction * differences > 0).all())

    def _summarize_change(
        self, draws: FloatArray, min_effect: float, max_observed: float, direction: int
    ) -> CurveChange:
        """Return the change that the posterior `draws` describe, with its status against `min_effect`.

        `max_observed` is the largest change that the points allow, since a spline overshoots after a sudden
        drop.
        """
        low, value, high = np.quantile(draws, [0.025, 0.5, 0.975]).tolist()
        probability = float(np.mean(draws > 0))
        if self._has_monotonic_tail(direction):
            steps, losses = self.steps, self.losses
            start_loss = (
                losses.min() if direction > 0 else np.interp(steps[-1] - np.ptp(steps) / 4, steps, losses)
            )
            value, probability = abs(float(losses[-1] - start_loss)), 1.0
            low, high = min(max(low, value / 2), value), max(min(high, 2 * value), value)
        if min(value, max_observed) > min_effect and probability >= MIN_CHANGE_PROBABILITY:
            return CurveChange(Estimate(value, low, high), "yes")
        return CurveChange(
            Estimate(value, low, high), "maybe" if min(high, max_observed) > min_effect else "no"
        )

    @cached_property
    def rise_from_minimum(self) -> CurveChange:
        """The increase of the trend from its minimum to the last step."""
        draws, observed = self.trend.draws, self.trend.observed
        max_observed = float(np.max(observed[-max(len(observed) // 10, 1) :]) - observed.min())
        return self._summarize_change(
            draws[:, -1] - draws[:, self._trend_minimum_index],
            self._compute_min_effect(0.02, 0.02),
            max_observed,
            1,
        )

    def measure_rise_from_transient_minimum(self, train_curve: "SmoothedCurve | None") -> CurveChange | None:
        """Return the lasting rise after a minimum too brief for the trend to follow, or None."""
        late_losses = self.losses[-max(len(self.losses) // 3, 3) :]
        min_loss = float(self.losses.min())
        level = min(abs(min_loss), 1 + min_loss if min_loss >= -1 and self.sign < 0 else math.inf)
        noise_sd = (
            min(self.noise_sd, compute_robust_sd(np.diff(late_losses)))
            if len(late_losses) > 4
            else self.noise_sd
        )
        # A smaller rise suffices in a short run whose training loss has halved since the minimum.
        is_memorizing = False
        if (
            train_curve is not None
            and len(self.steps) <= 20
            and train_curve.sign > 0
            and len(train_curve.steps) > 1
        ):
            train_loss_at_best, last_train_loss = np.interp(
                [self.best_step, self.steps[-1]], train_curve.steps, train_curve.losses
            )
            is_memorizing = last_train_loss <= train_loss_at_best / 2
        min_rise = max(
            (3 if is_memorizing else 6) * noise_sd, 0.15 * level, self._compute_min_effect(0.02, 0.02)
        )
        if late_losses.min() <= min_loss + min_rise:
            return None
        rise = float(late_losses.mean()) - min_loss
        return CurveChange(Estimate(rise, max(rise - 2.5 * noise_sd, 0), rise + noise_sd), "yes")

    @cached_property
    def last_quarter_decrease(self) -> CurveChange:
        """The decrease of the trend over the last quarter of the run.

        A decrease that is small relative to the whole descent still counts if it removes much of the
        remaining loss, or if it decays so slowly that further training would gain as much again.
        """
        observed = self.trend.observed
        max_observed = float(np.ptp(observed[-max(len(observed) // 4, 2) - 1 :]))
        draws = self.trend.interpolate_draws(0.75) - self.trend.interpolate_draws(1)
        min_effect = min(self._compute_min_effect(0.01, 0.03), self._compute_min_effect(0.15, 0.001))
        if np.median(self._extrapolated_gain_draws[0]) > self._compute_min_effect(0.015, 0.01):
            min_effect = min(min_effect, self._compute_min_effect(0.01, 0.01))
        return self._summarize_change(
            draws,
            self._compute_min_effect(0.01, 0) if self._has_monotonic_tail(-1) else min_effect,
            max_observed,
            -1,
        )

    def measure_epoch_boundary_drop(self, epoch_starts: FloatArray) -> CurveChange | None:
        """Return the drop at the last epoch boundary, if the loss is a step function of the epoch."""
        epochs = np.split(self.losses, np.searchsorted(self.steps, epoch_starts))
        epochs = epochs[:-1] if len(epochs[-1]) < MIN_TREND_POINTS else epochs
        if len(epochs) < 2 or min(map(len, epochs[-3:])) < MIN_TREND_POINTS:
            return None
        for previous_epoch, next_epoch in pairwise(epochs[-3:]):
            width = max(len(previous_epoch) // 4, MIN_TREND_POINTS)
            before, after = previous_epoch[-width:], next_epoch[:width]
            drop = float(np.median(before) - np.median(after))
            standard_error = compute_robust_sd(np.diff(previous_epoch)) * math.sqrt(
                1 / width + 1 / len(after)
            )
            within_epoch_change = abs(
                np.median(previous_epoch[len(previous_epoch) // 2 :][:width]) - np.median(before)
            )
            if drop <= max(3 * standard_error, 2 * within_epoch_change, self._compute_min_effect(0.05, 0.01)):
                return None
        return CurveChange(Estimate(drop, drop - 2 * standard_error, drop + 2 * standard_error), "yes")

    def infer_epoch_starts(self) -> FloatArray:
        """Return likely epoch starts for a log without epochs, or an empty array.

        The steepest drop in the second half is tried as the end of the second, third and fourth epoch.
        """
        midpoint, width = len(self.steps) // 2, max(len(self.steps) // 50, 2)
        cumulative_losses = np.cumsum(np.r_[0, self.losses[midpoint:]])
        drops = (
            2 * cumulative_losses[width:-width]
            - cumulative_losses[: -2 * width]
            - cumulative_losses[2 * width :]
        )
        if not len(drops):
            return np.empty(0)
        drop_offset = self.steps[midpoint + width + int(drops.argmax())] - self.steps[0]
        candidates = (
            self.steps[0] + np.arange(1, 8) * drop_offset / epoch_count for epoch_count in (2, 3, 4)
        )
        in_range = (starts[starts <= self.steps[-1]] for starts in candidates)
        return next(filter(self.measure_epoch_boundary_drop, in_range), np.empty(0))

    @cached_property
    def has_learned(self) -> bool:
        """Whether the loss fell significantly, and by more than 3% of its level."""
        if not self.has_trend:
            return len(self.steps) > 1 and self.losses[0] - self.best_loss > 0.03 * abs(self.best_loss)
        min_descent = 0.03 * min(abs(self._min_level), self._headroom)
        if self._total_descent <= min_descent:
            return False
        descent_draws = self.trend.draws[:, 0] - self.trend.draws[:, self._trend_minimum_index]
        # The whole descent can happen within the first few points, which the trend smooths away.
        is_sudden = self.losses[0] - float(np.median(self._smoothed_losses)) > 4 * self.noise_sd
        is_significant = np.mean(descent_draws > 0) > 0.99 and np.median(descent_draws) > min_descent
        return bool(is_sudden or is_significant or self.last_quarter_decrease)

    @cached_property
    def has_exploded(self) -> bool:
        """Whether the last loss is far above the first, and beyond the range of the earlier spikes."""
        if len(self.steps) < 2:
            return False
        initial_loss, best_index = float(self.losses[0]), int(np.argmin(self.losses))
        loss_scale = max(initial_loss - self.best_loss, abs(initial_loss), self._measure_recovered_spike())
        earlier_high = float(np.quantile(self.losses[: best_index + 1], 0.99))
        return bool(
            self.losses[-1]
            > max(initial_loss + 4 * loss_scale, earlier_high + 2 * (earlier_high - self.best_loss))
        )

    def _measure_recovered_spike(self) -> float:
        """Return the height of the largest spike that the loss recovered from."""
        suffix_minima = np.minimum.accumulate(self.losses[::-1])[::-1]
        return float(np.max(self.losses - suffix_minima)) if suffix_minima[-2] < self.losses[0] else 0.0

    @cached_property
    def divergence_step(self) -> float | None:
        """The step from which the loss rises and stays high, or None."""
        if self.has_exploded:
            return self.best_step
        if not self.has_trend:
            return None
        filtered = compute_running_median(self.trend.observed, 3)
        after_descent = filtered[np.argmax(filtered <= self._min_level + 0.25 * self._total_descent) :]
        # A cyclical schedule also raises the loss, but the curve has recovered from such rises before.
        recovered_rise = float(_compute_prominences(after_descent).max())
        min_rise = max(
            0.1 * min(abs(self._min_level), self._headroom), 0.05 * self._total_descent, 1.5 * recovered_rise
        )
        if (
            self.rise_from_minimum
            and self.rise_from_minimum.magnitude.value > min_rise
            and self.rise_from_minimum.magnitude.low > min_rise / 3
        ):
            return float(
                self.steps[np.argmin(np.abs(self.steps - self.trend.steps[self._trend_minimum_index]))]
            )
        # The trend cannot follow a sudden jump, so the observed points are tested too.
        lasting_rise = float(filtered[-max(len(filtered) // 10, MIN_TREND_POINTS) :].min() - filtered.min())
        exceeds_jitter = len(filtered) > MAX_SHORT_CURVE_POINTS and lasting_rise > max(
            min_rise, MIN_CHANGE_TO_JITTER_RATIO * estimate_jitter(self.trend.observed)
        )
        return (
            float(self.steps[np.searchsorted(self.steps, self.trend.steps[filtered.argmin()])])
            if exceeds_jitter
            else None
        )

    @cached_property
    def tied_step_range(self) -> tuple[float, float]:
        """The first and last step at which both the trend and the loss are within noise of the best."""
        if not self.has_trend:
            return self.best_step, self.best_step
        tolerance = 2 * self.noise_sd
        is_near_best = (self._smoothed_losses <= self._smoothed_losses.min() + tolerance) & (
            self.losses <= self._min_level + 2 * tolerance
        )
        steps = np.r_[self.steps[is_near_best | (self.losses <= self.best_loss)], self.best_step]
        return float(steps.min()), float(steps.max())

    @property
    def raw_tied_step_range(self) -> tuple[float, float]:
        """The first and last step at which the loss is within noise of the best, ignoring the trend."""
        steps = self.steps[self.losses <= self.losses.min() + 2 * self.noise_sd]
        return float(steps.min()), float(steps.max())

    @cached_property
    def _extrapolated_gain_draws(self) -> tuple[FloatArray, FloatArray]:
        """Draws of the gain from twice the steps, under exponential and power-law decay of the slope."""
        last_decrease = np.maximum(self.trend.interpolate_draws(0.75) - self.trend.interpolate_draws(1), 0)
        previous_decrease = np.maximum(
            self.trend.interpolate_draws(0.5) - self.trend.interpolate_draws(0.75), 1e-300
        )
        decay = np.clip(np.minimum(last_decrease, previous_decrease) / previous_decrease, 0.05, 1)[:, None]
        quarters = np.arange(1, 5)
        return (
            last_decrease * (decay**quarters).sum(axis=1),
            last_decrease * (decay ** (np.log(1 + quarters / 3.5) / np.log(1.4))).sum(axis=1),
        )

    def extrapolate_gain(self) -> Estimate:
        """Return the expected gain from training twice as long, with a 90% interval."""
        exponential_gains, power_law_gains = self._extrapolated_gain_draws
        # Runs converge early more often than they accelerate.
        return Estimate(
            min(float(np.median((exponential_gains + power_law_gains) / 2)), 0.8 * self._headroom),
            min(float(0.6 * np.quantile(exponential_gains, 0.1)), 0.5 * self._headroom),
            min(float(1.1 * np.quantile(power_law_gains, 0.9)), self._headroom),
        )

    def find_double_descent_peak(self) -> float | None:
        """Return the step of the peak between two descents, or None."""
        filtered = compute_running_median(self.trend.observed, 5)
        # Smooth points are used directly, since the trend cannot follow a sharp drop.
        exceeds_jitter = _compute_prominences(filtered).max() > MIN_CHANGE_TO_JITTER_RATIO * estimate_jitter(
            self.trend.observed
        )
        curve = filtered if exceeds_jitter else self.trend.smoothed
        prominences = _compute_prominences(curve)
        peak_index = int(np.argmax(prominences))
        if prominences[peak_index] <= max(
            self._compute_min_effect(0.03, 0.05), 0 if exceeds_jitter else 2 * self.noise_sd
        ):
            return None
        minimum_indices = int(np.argmin(curve[:peak_index])), peak_index + int(np.argmin(curve[peak_index:]))
        draws = self.trend.draws
        is_significant = exceeds_jitter or all(
            np.mean(draws[:, peak_index] > draws[:, minimum_index]) > 0.99
            for minimum_index in minimum_indices
        )
        has_first_descent = self.losses[0] - curve[minimum_indices[0]] > prominences[peak_index] / 2
        # A spike reaches its height within one step.
        is_gradual = np.diff(curve[minimum_indices[0] : peak_index + 1]).max() < prominences[peak_index] / 2
        if not (is_significant and has_first_descent and is_gradual):
            return None
        return float(self.steps[np.searchsorted(self.steps, self.trend.steps[peak_index])])

    @cached_property
    def spike_steps(self) -> tuple[float, ...]:
        """The first 100 steps at which the loss jumped above its running median, or to NaN, and recovered."""
        point_count = len(self.steps)
        width = min(max(point_count // 5, 7), 501)
        after_warm_up = slice(max(point_count // 10, 2), None)
        baseline = compute_running_median(self.window_maxima, width)[after_warm_up]
        excess = self.window_maxima[after_warm_up] - baseline
        min_height = np.clip(
            0.75 * np.abs(baseline),
            0.05 * self._total_descent,
            0.3 * max(self._total_descent, abs(self._min_level)),
        )
        noise_sd = max(
            compute_robust_sd(excess),
            compute_robust_sd(np.diff(self.window_maxima[after_warm_up])) / math.sqrt(2),
        )
        # Noise often shrinks with the loss, so each window is also compared with its local noise.
        local_noise_sd = 1.4826 * median_filter(np.abs(excess), size=max(width, 31) | 1, mode="reflect")
        # The threshold grows with the length of the run, as the maximum of its noise does.
        is_spike = excess > np.maximum(
            min_height, (1 + 1.2 * math.log(point_count)) * np.maximum(noise_sd, local_noise_sd)
        )
        is_spike_start = is_spike & ~np.r_[False, is_spike[:-1]]
        steps = np.r_[self.steps[after_warm_up][is_spike_start], self.recovered_nan_steps]
        return tuple(np.sort(steps)[:100].tolist())

    @cached_property
    def relative_oscillation(self) -> float:
        """The residual standard deviation in the second half, as a fraction of the descent or level."""
        residuals = np.abs(self.losses - self._smoothed_losses)[len(self.steps) // 2 :]
        scale = max(self._total_descent, abs(self._min_level))
        return float(np.quantile(residuals, 0.75)) / 1.15 / scale if scale and len(residuals) >= 5 else 0.0


def _compute_prominences(curve: FloatArray) -> FloatArray:
    """Return each point's height above the higher of the minima on its two sides."""
    bases = np.maximum(np.minimum.accumulate(curve), np.minimum.accumulate(curve[::-1])[::-1])
    return np.asarray(curve - bases)


def _compute_window_means(values: FloatArray, window_starts: np.ndarray) -> FloatArray:
    """Return the mean of `values` from each index in `window_starts` up to the next."""
    return np.asarray(np.add.reduceat(values, window_starts) / np.diff(window_starts, append=len(values)))
