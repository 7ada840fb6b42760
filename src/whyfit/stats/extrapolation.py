"""Learning curve extrapolation. All values are losses: lower is better, and zero is perfect.

The baseline is the mean of a power law and a damped log-linear trend. For error rates, an ensemble of small
neural networks corrects it from the curve's shape. The networks' weights and the interval widths are in
forecast.json, which benchmarks/forecast.py fits.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from whyfit.arrays import FloatArray

MAX_EXTRAPOLATION_FACTOR = 8  # multiple of the largest measured training size
SLOPE_DAMPING_PER_DOUBLING = 0.9
_CANDIDATE_EXPONENTS = np.geomspace(0.05, 2.5, 30)[:, None]
_FEATURE_LAGS = np.array([0.5, 1, 1.5, 2, 3, 4])  # in doublings before the last training size


@dataclass(frozen=True)
class ObservedLearningCurve:
    """Validation losses by training size, with optional training losses and standard deviations."""

    sizes: FloatArray  # ascending
    losses: FloatArray
    train_losses: FloatArray | None = None
    loss_sds: FloatArray | None = None

    @property
    def last_loss(self) -> float:
        return float(self.losses[-1])

    @cached_property
    def _relative_sizes(self) -> FloatArray:
        return np.asarray(self.sizes / self.sizes[-1])

    @cached_property
    def _power_law(self) -> tuple[float, float, float, float]:
        """The asymptote, scale, exponent and RMSE of the fit loss = asymptote + scale · size^−exponent.

        The coefficients are non-negative, and points are weighted by training size.
        """
        weights = self._relative_sizes / self._relative_sizes.sum()
        x, y = self._relative_sizes**-_CANDIDATE_EXPONENTS, self.losses
        x_centered = x - (x @ weights)[:, None]
        scale = np.maximum((x_centered * y) @ weights / (x_centered**2 @ weights), 0)
        asymptote = y @ weights - scale * (x @ weights)
        scale = np.where(asymptote < 0, (x * y) @ weights / (x**2 @ weights), scale)
        asymptote = np.maximum(asymptote, 0)
        mse = (asymptote[:, None] + scale[:, None] * x - y) ** 2 @ weights
        best_index = int(mse.argmin())
        return (
            float(asymptote[best_index]),
            float(scale[best_index]),
            float(_CANDIDATE_EXPONENTS[best_index, 0]),
            float(np.sqrt(mse[best_index])),
        )

    def _interpolate_lagged(self, values: FloatArray, doublings: FloatArray) -> FloatArray:
        """Return `values` interpolated at `doublings` before the last training size."""
        return np.asarray(np.interp(-doublings, np.log2(self._relative_sizes), values))

    def _predict_components(self, size_factors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the power law's and the damped trend's losses at `size_factors` times the last size."""
        asymptote, scale, exponent, _ = self._power_law
        span = min(2.0, -float(np.log2(self._relative_sizes[0])))
        log_losses = np.log(self.losses + 1e-9 * self.losses.max() + 1e-300)
        slope = min((log_losses[-1] - self._interpolate_lagged(log_losses, np.array([span]))[0]) / span, 0.0)
        damped = self.last_loss * np.exp(
            slope
            * SLOPE_DAMPING_PER_DOUBLING
            * (1 - SLOPE_DAMPING_PER_DOUBLING ** np.log2(size_factors))
            / (1 - SLOPE_DAMPING_PER_DOUBLING)
        )
        # The last residual decays with the size, so that the forecast starts at the last observed loss.
        residual = (self.last_loss - asymptote - scale) / size_factors**2
        return np.maximum(asymptote + scale * size_factors**-exponent + residual, 0), damped

    def predict_baseline(self, size_factors: FloatArray) -> FloatArray:
        """Return the mean of the power law and the damped trend at `size_factors` times the last size."""
        return np.asarray(np.mean(self._predict_components(size_factors), axis=0))

    def compute_uncertainty_scale(self, size_factors: FloatArray) -> FloatArray:
        """Return the scale of the baseline's error. Interval widths are fitted multiples of it."""
        *_, rmse = self._power_law
        change = np.abs(self.predict_baseline(size_factors) - self.last_loss)
        return np.asarray(
            change + 0.04 * self.last_loss * np.log2(size_factors) + rmse + 0.005 * self.last_loss
        )

    @property
    def loss_scale(self) -> float:
        """The unit of the correction networks' inputs and outputs."""
        return self.last_loss + 0.01

    def build_features(self, size_factors: FloatArray) -> FloatArray:
        """Return the correction networks' input, with one row per size factor."""

        def normalize_losses(values: Any) -> Any:
            return np.arcsinh(4 * (values - self.last_loss) / self.loss_scale)

        asymptote, _, _, rmse = self._power_law
        train_losses = (
            np.zeros(4)
            if self.train_losses is None
            else self._interpolate_lagged(self.train_losses, np.array([0, 1, 2, 4]))
        )
        recent_sd = 0.0 if self.loss_sds is None else float(np.mean(self.loss_sds[-2:]))
        curve_features = np.concatenate(
            [
                normalize_losses(self._interpolate_lagged(self.losses, _FEATURE_LAGS)),
                normalize_losses(np.array([self.losses[0], self.losses.min(), asymptote])),
                (self.train_losses is not None)
                * np.r_[
                    1,
                    np.clip(train_losses[0] / self.loss_scale, 0, 2),
                    np.arcsinh(6 * (train_losses[1:] - train_losses[0]) / self.loss_scale),
                ],
                (self.loss_sds is not None) * np.array([1, np.arcsinh(5 * recent_sd / self.loss_scale)]),
                [
                    np.arcsinh(20 * rmse / self.loss_scale),
                    np.log(self.loss_scale) / 2 + 1,
                    2 * self.last_loss,
                ],
                [
                    np.clip(np.log2(self.sizes[-1]), 4, 18) / 3 - 3,
                    min(-np.log2(self._relative_sizes[0]), 6) / 3 - 1,
                ],
            ]
        )
        horizon_features = [
            np.log2(size_factors) - 2,
            *map(normalize_losses, self._predict_components(size_factors)),
        ]
        return np.asarray(
            np.column_stack([np.tile(curve_features, (len(size_factors), 1)), *horizon_features])
        )


def apply_correction_network(layers: list[Any], features: FloatArray) -> FloatArray:
    """Return columns of low, middle and high corrections to the baseline, in units of `loss_scale`."""
    for weights, biases in layers[:-1]:
        features = np.maximum(features @ weights + biases, 0)
    return np.asarray((features @ layers[-1][0] + layers[-1][1]) / 10)


def predict_with_correction(
    curve: ObservedLearningCurve, size_factors: FloatArray, networks: list[Any], interval_scale: float
) -> FloatArray:
    """Return rows of low, value and high error rates: the baseline plus the mean correction of `networks`."""
    features = curve.build_features(size_factors)
    low, middle, high = np.sort(
        np.mean([apply_correction_network(layers, features) for layers in networks], axis=0), axis=1
    ).T
    # The networks were trained on horizons of half a doubling or more, so the correction fades out below.
    fade = np.minimum(2 * np.log2(size_factors), 1)
    corrected_losses = curve.predict_baseline(size_factors) + curve.loss_scale * middle * fade
    offsets = interval_scale * curve.loss_scale * np.array([low - middle, 0 * middle, high - middle])
    return np.asarray(np.clip(corrected_losses + offsets, 0, 1))


def extrapolate_losses(
    curve: ObservedLearningCurve, size_factors: FloatArray, is_error_rate: bool
) -> FloatArray:
    """Return rows of low, value and high losses (90% interval) at `size_factors` times the last size."""
    parameters = _load_forecast_parameters()
    if is_error_rate:
        return predict_with_correction(curve, size_factors, parameters["networks"], parameters["widen"])
    low_multiple, high_multiple = parameters["other_losses"]
    offsets = np.outer([low_multiple, 0, high_multiple], curve.compute_uncertainty_scale(size_factors))
    return np.asarray(np.maximum(curve.predict_baseline(size_factors) + offsets, 0))


@cache
def _load_forecast_parameters() -> dict[str, Any]:
    parameters: dict[str, Any] = json.loads(files("whyfit.stats").joinpath("forecast.json").read_text())
    parameters["networks"] = [
        [tuple(map(np.array, layer)) for layer in layers] for layers in parameters["networks"]
    ]
    return parameters
