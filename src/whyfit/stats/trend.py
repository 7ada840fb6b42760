"""The posterior distribution of the smooth trend of a noisy curve.

A slow wave can be curvature of the trend or autocorrelated noise. Selecting one explanation would understate
the uncertainty, so smoothing splines are averaged over smoothing penalties and AR(1) noise models, each
weighted by its marginal likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import median_filter

from whyfit.arrays import FloatArray

MAX_TREND_POINTS = 80  # longer curves are reduced to this many window medians
POSTERIOR_DRAW_COUNT = 2000
# Prior weight of each lag-1 autocorrelation of the noise.
WEAK_AUTOCORRELATION_PRIOR = {0.0: 4.0, 0.3: 2.0, 0.5: 1.5}
AUTOCORRELATION_PRIOR = {**WEAK_AUTOCORRELATION_PRIOR, 0.7: 1.5, 0.8: 1.0, 0.9: 1.0, 0.95: 0.5}


@dataclass(frozen=True)
class TrendPosterior:
    """Posterior draws of a curve's trend, evaluated at `steps`."""

    steps: FloatArray
    observed: FloatArray  # the curve at `steps`, with isolated spikes clipped
    draws: FloatArray  # one row per posterior draw
    smoothed: FloatArray  # the pointwise median of `draws`

    def interpolate_draws(self, run_fraction: float) -> FloatArray:
        """Return the value of every draw at `run_fraction` of the way from the first step to the last."""
        step = self.steps[0] + run_fraction * (self.steps[-1] - self.steps[0])
        fractional_index = float(np.interp(step, self.steps, np.arange(len(self.steps))))
        left_index = min(int(fractional_index), len(self.steps) - 2)
        return self.draws[:, left_index] + (fractional_index - left_index) * (
            self.draws[:, left_index + 1] - self.draws[:, left_index]
        )


def compute_robust_sd(values: FloatArray) -> float:
    """Return the median absolute deviation of `values`, scaled to estimate a normal standard deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def estimate_jitter(values: FloatArray) -> float:
    """Return the point-to-point noise of `values`, from second differences so that the slope cancels."""
    return compute_robust_sd(np.diff(values, 2)) / 6**0.5


def compute_running_median(values: FloatArray, width: int) -> FloatArray:
    """Return the median filter of `values` over an odd `width`. A monotonic curve is unchanged."""
    return np.asarray(median_filter(values, size=width | 1, mode="nearest"))


def fit_trend(steps: FloatArray, losses: FloatArray) -> TrendPosterior:
    """Return the trend posterior of `losses` at `steps`, which are at least four and strictly increasing."""
    if len(steps) > MAX_TREND_POINTS:
        steps, losses = (
            np.array([np.median(window) for window in np.array_split(series, MAX_TREND_POINTS)])
            for series in (steps, losses)
        )
    losses = _clip_initial_losses(losses)
    min_loss, loss_scale = losses.min(), float(np.median(losses) - losses.min() or np.ptp(losses))
    if not loss_scale:
        return TrendPosterior(
            steps, losses, np.broadcast_to(losses, (POSTERIOR_DRAW_COUNT, len(losses))), losses
        )
    # The height of a divergence is irrelevant, and its square would dominate the fit.
    normalized, noise_scales = _clip_spikes_and_scale_noise(np.minimum((losses - min_loss) / loss_scale, 1e4))
    # Curvature is highest at the start, so the spline uses a logarithmic time axis.
    log_time = np.log((steps - steps[0]) / (steps[-1] - steps[0]) + 0.05)
    log_time += 1e-6 * np.arange(len(log_time))  # keeps nearly equal steps distinct
    draws = _sample_trend_posterior(log_time, normalized, noise_scales, AUTOCORRELATION_PRIOR)
    if _misses_descent(np.median(draws, axis=0), normalized):
        draws = _sample_trend_posterior(log_time, normalized, noise_scales, WEAK_AUTOCORRELATION_PRIOR)
    draws = min_loss + loss_scale * draws
    return TrendPosterior(steps, min_loss + loss_scale * normalized, draws, np.median(draws, axis=0))


def _clip_initial_losses(losses: FloatArray) -> FloatArray:
    """Return `losses` with the first two clipped, since no spline fits a huge initial loss."""
    losses = losses.copy()
    for index in (1, 0):
        losses[index] = min(losses[index], losses[index + 1] + 2 * (np.ptp(losses[index + 1 :]) or np.inf))
    return losses


def _misses_descent(trend: FloatArray, values: FloatArray) -> bool:
    """Return whether `trend` attributes a clear descent in the first half of `values` to noise.

    Strongly autocorrelated noise can absorb a whole descent, however far above the jitter it is.
    """
    early = slice(len(values) // 2)
    height, residual = (float(np.median(series[early])) for series in (values, values - trend))
    return height > 10 * estimate_jitter(values) and residual > height / 3


def _clip_spikes_and_scale_noise(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `values` with isolated spikes clipped, and each point's noise relative to the typical noise."""
    point_count = len(values)
    curvature = np.abs(np.diff(values, 2)) / np.sqrt(6)
    typical_noise = max(
        1.4826 * float(np.median(curvature[len(curvature) // 3 :])), 0.2 * float(curvature[-3:].mean()), 1e-4
    )
    running_median = compute_running_median(values, 5)
    if point_count > 12:
        running_median[-1] = np.median(values[-3:])
        values = np.minimum(values, running_median + 4 * typical_noise)
    local_noise = np.pad(
        median_filter(curvature, size=max(point_count // 8, 5) | 1, mode="reflect"), 1, mode="edge"
    )
    # The initial steep descent is downweighted, since it says little about the end of the run.
    height = np.where(
        np.arange(point_count) < np.argmin(running_median), running_median - running_median.min(), 0
    )
    return values, np.clip(
        np.hypot(np.maximum(local_noise, typical_noise), 0.03 * height) / typical_noise, 1, 1e3
    )


def _sample_trend_posterior(
    log_time: FloatArray,
    values: FloatArray,
    noise_scales: FloatArray,
    autocorrelation_prior: dict[float, float],
) -> FloatArray:
    """Return `POSTERIOR_DRAW_COUNT` spline fits of `values`, averaged over penalties and autocorrelations."""
    point_count = len(values)
    slopes = np.diff(np.eye(point_count), axis=0) / np.diff(log_time)[:, None]
    second_differences = np.diff(slopes, axis=0) / np.sqrt(log_time[2:] - log_time[:-2])[:, None]
    linear_basis = np.column_stack([np.ones(point_count), log_time])

    fits, log_evidence = [], []
    for autocorrelation, prior_weight in autocorrelation_prior.items():
        whitening = (np.eye(point_count) - autocorrelation * np.eye(point_count, k=-1)) / np.sqrt(
            1 - autocorrelation**2
        )
        whitening[0, 0] = 1
        whitening /= noise_scales
        precision = whitening.T @ whitening
        # In this basis the noise is white, and smoothing shrinks each coordinate independently.
        roughness, basis = eigh(second_differences.T @ second_differences, precision)
        roughness = np.r_[0, 0, np.maximum(roughness[2:], 1e-12 * roughness[-1])]
        coordinates = basis.T @ precision @ values
        penalties = np.geomspace(10 / roughness[2], 1 / roughness[min(point_count - 1, 24)], 25)
        shrinkage = 1 / (1 + penalties[:, None] * roughness)
        residual_squares = (1 - shrinkage) @ coordinates**2 + 1e-12
        fits.append((basis, coordinates, shrinkage, residual_squares))
        log_evidence.append(
            np.log(prior_weight)
            + np.log(np.diag(whitening)).sum()
            - np.linalg.slogdet(linear_basis.T @ precision @ linear_basis)[1] / 2
            + np.log(1 - shrinkage[:, 2:]).sum(axis=1) / 2
            - (point_count - 2) * np.log(residual_squares) / 2
        )

    rng = np.random.default_rng(0)
    weights = np.exp(np.array(log_evidence) - np.max(log_evidence))
    draw_counts = rng.multinomial(POSTERIOR_DRAW_COUNT, weights.ravel() / weights.sum()).reshape(
        weights.shape
    )
    draws = []
    for (basis, coordinates, shrinkage, residual_squares), penalty_draw_counts in zip(
        fits, draw_counts, strict=True
    ):
        draw_shrinkage = np.repeat(shrinkage, penalty_draw_counts, axis=0)
        variance = np.repeat(residual_squares, penalty_draw_counts) / rng.chisquare(
            point_count - 2, penalty_draw_counts.sum()
        )
        noise = np.sqrt(draw_shrinkage * variance[:, None]) * rng.standard_normal(draw_shrinkage.shape)
        draws.append((draw_shrinkage * coordinates + noise) @ basis.T)
    return np.concatenate(draws)
