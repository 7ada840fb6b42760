"""Bias-variance decomposition of the mean loss of many fits.

The mean loss is the loss of the central prediction plus a variance term. Each loss has an encoding in which
the central prediction is an arithmetic mean, so running sums suffice. The exception is absolute error, whose
central prediction is the median.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from whyfit.arrays import Array, FloatArray

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class DecomposableLoss:
    """A loss, and the encoding of predictions in which their central prediction is computed."""

    label: str
    central_prediction: str  # display name of the statistic that combines the fits
    # Takes values, or one column per class.
    encode_predictions: Callable[[FloatArray], FloatArray]
    # Takes the target and encoded predictions, with any leading axes.
    compute_losses: Callable[[Array, FloatArray], FloatArray]
    is_bregman: bool = True  # the variance term is non-negative and independent of the target
    uses_median: bool = False  # the central prediction is a median, so running sums do not suffice


def _select_true_class(y: Array, by_class: FloatArray) -> FloatArray:
    """Return each row's entry of `by_class` for its true class `y`."""
    return by_class[..., np.arange(len(y)), y]


def _compute_clipped_log(values: FloatArray) -> FloatArray:
    return np.log(np.maximum(values, _EPSILON))


def _compute_brier_losses(y: Array, proba: FloatArray) -> FloatArray:
    errors = proba - np.eye(proba.shape[-1])[y]
    return np.asarray((errors**2).sum(axis=-1) / (2 if proba.shape[-1] == 2 else 1))


def _compute_log_losses(y: Array, log_proba: FloatArray) -> FloatArray:
    return np.asarray(np.log(np.exp(log_proba).sum(axis=-1)) - _select_true_class(y, log_proba))


def _compute_poisson_deviances(y: Array, log_means: FloatArray) -> FloatArray:
    return np.asarray(2 * (xlogy(y, y) - y * log_means - y + np.exp(log_means)))


def _compute_majority_vote_errors(y: Array, votes: FloatArray) -> FloatArray:
    """Return the expected 0-1 loss of each row's majority vote, with ties broken uniformly at random."""
    by_class = np.ascontiguousarray(np.moveaxis(votes, -1, 0))  # reducing over a short last axis is slow
    max_votes = by_class.max(axis=0)
    return np.asarray(1 - (_select_true_class(y, votes) == max_votes) / (by_class == max_votes).sum(axis=0))


DECOMPOSABLE_LOSSES = {
    "mse": DecomposableLoss("MSE", "mean", np.asarray, lambda y, y_pred: (y_pred - y) ** 2),
    "brier": DecomposableLoss("Brier score", "mean", np.asarray, _compute_brier_losses),
    "log_loss": DecomposableLoss(
        "log loss", "normalized geometric mean", _compute_clipped_log, _compute_log_losses
    ),
    "poisson": DecomposableLoss(
        "Poisson deviance", "geometric mean", _compute_clipped_log, _compute_poisson_deviances
    ),
    "error_rate": DecomposableLoss(
        "error rate", "majority vote", np.asarray, _compute_majority_vote_errors, is_bregman=False
    ),
    "mae": DecomposableLoss(
        "MAE", "median", np.asarray, lambda y, y_pred: np.abs(y_pred - y), is_bregman=False, uses_median=True
    ),
}


class DecompositionAccumulator:
    """Running sums over fits that all predicted the same rows."""

    def __init__(self, loss: DecomposableLoss, y: Array) -> None:
        self.loss, self.y = loss, y
        self.fit_count = 0
        self._loss_sum: FloatArray | float = 0.0
        self._encoded_sum: FloatArray | float = 0.0
        self._stored_predictions: list[FloatArray] = []

    def add_fits(self, predictions: FloatArray) -> FloatArray:
        """Accumulate `predictions`, with fits along the first axis, and return their losses."""
        encoded = self.loss.encode_predictions(predictions)
        losses = self.loss.compute_losses(self.y, encoded)
        self.fit_count += len(predictions)
        self._loss_sum = self._loss_sum + losses.sum(axis=0)
        self._encoded_sum = self._encoded_sum + encoded.sum(axis=0)
        if self.loss.uses_median:
            self._stored_predictions.append(encoded)
        return losses

    def compute_loss_and_variance(self) -> tuple[FloatArray, FloatArray]:
        """Return each row's mean loss over the fits, and the part of it that is due to their variance."""
        mean_loss = np.asarray(self._loss_sum / self.fit_count)
        central = (
            np.median(np.concatenate(self._stored_predictions), axis=0)
            if self._stored_predictions
            else self._encoded_sum / self.fit_count
        )
        variance = mean_loss - self.loss.compute_losses(self.y, np.asarray(central))
        if not self.loss.is_bregman:
            return mean_loss, variance
        # Bessel's correction: the central prediction of a few fits has variance itself.
        return mean_loss, np.maximum(variance, 0) * self.fit_count / (self.fit_count - 1)


def compute_pair_variance(
    loss: DecomposableLoss, y: Array, pair_predictions: FloatArray, losses: FloatArray
) -> FloatArray:
    """Return each row's variance, estimated from two independent fits and their `losses`.

    For squared error it is (a − b)² / 2.
    """
    central = loss.encode_predictions(pair_predictions).mean(axis=0)
    return np.asarray(2 * np.maximum(losses.mean(axis=0) - loss.compute_losses(y, central), 0))
