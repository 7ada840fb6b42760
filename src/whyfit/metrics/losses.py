"""Row losses, each with its optimal constant prediction and the training objective that matches it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import xlogy

from whyfit.arrays import Array, FloatArray, Task
from whyfit.metrics.model_output import ModelOutput

EPSILON = float(np.finfo(float).eps)  # where scikit-learn clips too


@dataclass(frozen=True)
class TrainingObjective:
    """The objective that minimizes a loss. The kinds `log` and `relative` need a transformed target."""

    kind: Literal["squared", "absolute", "quantile", "poisson", "gamma", "log", "relative", "probability"]
    quantile: float | None = None  # set only for the kind `quantile`


@dataclass(frozen=True)
class Loss:
    """A per-row loss. It is 0 for a perfect prediction, and its weighted mean is a score."""

    name: str
    objective: TrainingObjective
    compute_row_losses: Callable[[Array, ModelOutput], FloatArray] = field(compare=False)
    is_smooth: bool = True  # False for the 0-1 loss, whose discrete steps give tests little power

    @property
    def task(self) -> Task:
        return "classification" if self.objective.kind == "probability" else "regression"

    def fit_constant(self, y_true: Array, weights: FloatArray, n_classes: int = 0) -> ModelOutput:
        """Return the constant prediction that minimizes this loss, as an output of one row."""
        match self.objective.kind:
            case "probability":
                class_fractions = np.bincount(y_true, weights, n_classes) / weights.sum()
                # Class fractions differ between folds, and must not act as a ranking when folds are pooled.
                tied_decision = np.zeros(1 if n_classes == 2 else (1, n_classes))
                return ModelOutput(
                    class_fractions.argmax(keepdims=True), class_fractions[None], tied_decision
                )
            case "absolute" | "quantile":
                value = _compute_weighted_quantile(y_true, self.objective.quantile or 0.5, weights)
            case "relative":
                value = _compute_weighted_quantile(y_true, 0.5, weights / np.maximum(np.abs(y_true), EPSILON))
            case "log":
                value = np.expm1(np.average(np.log1p(y_true), weights=weights))
            case _:
                value = float(np.average(y_true, weights=weights))
        return ModelOutput(np.array([value]))

    def compute_residuals(self, y_true: FloatArray, y_pred: FloatArray) -> FloatArray:
        """Return regression residuals on a scale where their mean is 0 for optimal predictions."""
        match self.objective.kind:
            case "absolute" | "quantile" | "relative":
                return np.asarray((self.objective.quantile or 0.5) - (y_true < y_pred))
            case "log":
                return np.asarray(np.log1p(y_true) - np.log1p(np.maximum(y_pred, min(y_true.min(), 0))))
            case _:
                return np.asarray(y_true - y_pred)

    def compute_optimal_offset(self, errors: FloatArray, weights: FloatArray) -> float:
        """Return the constant to add to regression predictions with these `errors` to minimize the loss."""
        if self.objective.kind in ("absolute", "quantile", "relative"):
            return _compute_weighted_quantile(errors, self.objective.quantile or 0.5, weights)
        return float(np.average(errors, weights=weights))


def _compute_weighted_quantile(values: FloatArray, quantile: float, weights: FloatArray) -> float:
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))


def _compute_poisson_deviances(y_true: Array, output: ModelOutput) -> FloatArray:
    mean = np.maximum(output.value, EPSILON)
    return np.asarray(2 * (xlogy(y_true, y_true / mean) - y_true + mean))


def _compute_gamma_deviances(y_true: Array, output: ModelOutput) -> FloatArray:
    ratio = y_true / np.maximum(output.value, EPSILON * y_true)
    return np.asarray(2 * (ratio - np.log(ratio) - 1))


def _compute_squared_log_errors(y_true: Array, output: ModelOutput) -> FloatArray:
    return np.asarray((np.log1p(y_true) - np.log1p(np.maximum(output.value, min(y_true.min(), 0)))) ** 2)


def _compute_relative_errors(y_true: Array, output: ModelOutput) -> FloatArray:
    return np.asarray(np.abs(y_true - output.value) / np.maximum(np.abs(y_true), EPSILON))


def _compute_zero_one_losses(y_true: Array, output: ModelOutput) -> FloatArray:
    return np.asarray(y_true != output.value, dtype=float)


def _compute_brier_losses(y_true: Array, output: ModelOutput) -> FloatArray:
    """Return Brier losses, halved for two classes as in scikit-learn. A label counts as probability 1."""
    if output.proba is None:
        return _compute_zero_one_losses(y_true, output) * (
            1 if max(y_true.max(), output.value.max()) < 2 else 2
        )
    errors = output.proba.copy()
    errors[np.arange(len(y_true)), y_true] -= 1
    return np.asarray(np.einsum("ij,ij->i", errors, errors) / (2 if errors.shape[1] == 2 else 1))


def _compute_log_losses(y_true: Array, output: ModelOutput) -> FloatArray:
    true_class_proba = (
        1 - _compute_zero_one_losses(y_true, output)
        if output.proba is None
        else output.proba[np.arange(len(y_true)), y_true]
    )
    return np.asarray(-np.log(np.maximum(true_class_proba, EPSILON)))


def make_pinball_loss(quantile: float) -> Loss:
    """Return the loss that the conditional `quantile` of the target minimizes."""

    def compute_row_losses(y_true: Array, output: ModelOutput) -> FloatArray:
        residuals = y_true - output.value
        return np.asarray(np.maximum(quantile * residuals, (quantile - 1) * residuals))

    return Loss("pinball", TrainingObjective("quantile", quantile), compute_row_losses)


def make_tweedie_loss(power: float) -> Loss:
    """Return the Tweedie deviance for a `power` strictly between 1 (Poisson) and 2 (gamma)."""

    def compute_row_losses(y_true: Array, output: ModelOutput) -> FloatArray:
        mean, low, high = np.maximum(output.value, EPSILON), 1 - power, 2 - power
        return np.asarray(2 * (y_true**high / (low * high) - y_true * mean**low / low + mean**high / high))

    # The Poisson objective also estimates a positive mean, and more estimators support it.
    return Loss("tweedie", TrainingObjective("poisson"), compute_row_losses)


SQUARED_ERROR = Loss("mse", TrainingObjective("squared"), lambda y_true, output: (y_true - output.value) ** 2)
ABSOLUTE_ERROR = Loss(
    "mae", TrainingObjective("absolute"), lambda y_true, output: np.abs(y_true - output.value)
)
RELATIVE_ERROR = Loss("mape", TrainingObjective("relative"), _compute_relative_errors)
SQUARED_LOG_ERROR = Loss("msle", TrainingObjective("log"), _compute_squared_log_errors)
POISSON_DEVIANCE = Loss("poisson", TrainingObjective("poisson"), _compute_poisson_deviances)
GAMMA_DEVIANCE = Loss("gamma", TrainingObjective("gamma"), _compute_gamma_deviances)
PRECOMPUTED_LOSS = Loss("given", TrainingObjective("squared"), lambda y_true, output: output.value)
BRIER_LOSS = Loss("brier", TrainingObjective("probability"), _compute_brier_losses)
LOG_LOSS = Loss("log_loss", TrainingObjective("probability"), _compute_log_losses)
ZERO_ONE_LOSS = Loss(
    "error_rate", TrainingObjective("probability"), _compute_zero_one_losses, is_smooth=False
)
