"""Public calculators that the lessons use: gradient check, stable learning rate and ensemble variance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.errors import InputError

MAX_DENSE_HESSIAN_COLUMNS = 500  # above this, Lanczos iteration avoids forming the Hessian


@dataclass(frozen=True)
class GradientCheck:
    """An analytic gradient and its central differences, per coordinate. Truthy when they agree."""

    analytic: tuple[float, ...]
    numeric: tuple[float, ...]
    allowed: tuple[float, ...]  # maximum absolute difference that still passes

    @property
    def wrong(self) -> tuple[int, ...]:
        """The indices, in the flattened point, of the coordinates that disagree."""
        entries = enumerate(zip(self.analytic, self.numeric, self.allowed, strict=True))
        return tuple(
            index for index, (analytic, numeric, allowed) in entries if not abs(analytic - numeric) <= allowed
        )

    def __bool__(self) -> bool:
        return not self.wrong

    def __str__(self) -> str:
        if not self.wrong:
            return f"The gradient agrees with central differences, to within {max(self.allowed):.1e}."
        index = self.wrong[0]
        return (
            f"The gradient disagrees with central differences in {len(self.wrong)} of {len(self.numeric)} "
            f"coordinates. At position {index} it gives {self.analytic[index]:.8g}, "
            f"and they give {self.numeric[index]:.8g}."
        )


def check_gradient(
    function: Callable[[Any], Any], gradient: Callable[[Any], Any], at: Any, *, tolerance: float = 1e-6
) -> GradientCheck:
    """Compare a gradient with central differences, coordinate by coordinate.

    The truncation and rounding error of the differences is estimated and added to the tolerance, so a correct
    gradient passes even where it is zero.

    Parameters
    ----------
    function, gradient
        Both take a point. The first returns a number, and the second its derivatives.
    at
        The point to check. Avoid non-differentiable points, such as 0 for |x|.
    tolerance
        The maximum relative difference that passes.

    Returns
    -------
    GradientCheck
        Truthy if every coordinate agrees. Its `wrong` lists the indices of those that do not.

    Examples
    --------
    >>> bool(check_gradient(lambda w: (w**2).sum(), lambda w: 2 * w, [1.0, -2.0]))
    True
    >>> bool(check_gradient(lambda w: (w**2).sum(), lambda w: w, [1.0, -2.0]))
    False
    """
    point = _to_finite_array(at, "at")
    analytic = np.asarray(gradient(point.copy()[()]), dtype=float).ravel()
    if analytic.size != point.size:
        raise InputError(f"The gradient has {analytic.size} entries, but the point has {point.size}.")
    center_value = np.asarray(function(point.copy()[()]))
    if center_value.size != 1:
        raise InputError(f"The function must give one number, but gives shape {center_value.shape}.")
    epsilon = float(np.finfo(center_value.dtype if center_value.dtype.kind == "f" else float).eps)

    def evaluate_perturbed(index: int, offset: float) -> float:
        perturbed = point.copy()
        perturbed.flat[index] += offset
        try:
            with np.errstate(all="ignore"):
                return float(np.asarray(function(perturbed[()])).item())
        except (ValueError, ArithmeticError):  # a large `offset` can leave the function's domain
            return math.nan

    numeric, tolerances = [], []
    for index, value in enumerate(point.flat):
        # The best step size depends on the function's unknown scale, so try several and keep the one with the
        # smallest estimated error.
        scales = {max(abs(value), 1.0) * scale for scale in (1e3, 1.0, 1e-3)} | {abs(value) or 1.0}
        errors_and_slopes = []
        for step in (epsilon ** (1 / 3) * scale for scale in scales):
            far_left, left, right, far_right = stencil = [
                evaluate_perturbed(index, multiple * step) for multiple in (-2, -1, 1, 2)
            ]
            slope, coarse_slope = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
            rounding_error = 4 * epsilon * max(map(abs, stencil)) / step
            if all(map(math.isfinite, stencil)):
                errors_and_slopes.append((abs(coarse_slope - slope) + rounding_error, slope))
        if not errors_and_slopes:
            raise InputError(
                f"The function is not finite on both sides of coordinate {index}; try another point."
            )
        error, slope = min(errors_and_slopes)
        numeric.append(float(slope))
        tolerances.append(float(tolerance * abs(slope) + error + epsilon * abs(center_value.item())))
    return GradientCheck(tuple(analytic.tolist()), tuple(numeric), tuple(tolerances))


def largest_stable_rate(
    X: Any, *, fit_intercept: bool = False, l2: float = 0.0, momentum: float = 0.0
) -> float:
    """Return the learning rate above which gradient descent on mean((Xw − y)²) + l2·|w|² diverges.

    The rate is 2(1 + momentum) divided by the largest eigenvalue of the Hessian, and does not depend on y. A
    loss with a factor of ½ allows twice the rate.

    Parameters
    ----------
    X
        The feature matrix, with one row per example.
    fit_intercept
        Whether the model also has an intercept.
    l2
        The weight of the L2 penalty.
    momentum
        The momentum coefficient: the fraction of each update that carries over to the next.

    Returns
    -------
    float
        The learning rate, or `math.inf` if the loss has no curvature.

    Examples
    --------
    >>> largest_stable_rate([[1.0], [3.0]])  # the curvature is 2 × mean(x²) = 10
    0.2
    """
    _validate_range("l2", l2, 0, math.inf)
    _validate_range("momentum", momentum, 0, 1)
    if hasattr(X, "tocsr"):
        X = X.tocsr().astype(float)
        _to_finite_array(np.append(X.data, 0), "X")
    else:
        X = _to_finite_array(X, "X")
        X = X.reshape(-1, 1) if X.ndim == 1 else X
    if X.ndim != 2 or not all(X.shape):
        raise InputError(f"X must be a table with one row per example, but has shape {X.shape}.")
    row_count, column_count = X.shape
    weight_count = column_count + fit_intercept

    def multiply_by_hessian(weights: FloatArray) -> FloatArray:
        y_pred = X @ weights[:column_count] + weights[column_count:].sum(axis=0)
        gradients = [
            X.T @ y_pred / row_count + l2 * weights[:column_count],
            y_pred.mean(axis=0, keepdims=True),
        ]
        return np.asarray(2 * np.concatenate(gradients)[:weight_count])

    if weight_count <= MAX_DENSE_HESSIAN_COLUMNS and not hasattr(X, "tocsr"):
        curvature = np.linalg.eigvalsh(multiply_by_hessian(np.eye(weight_count)))[-1]
    else:
        curvature = _compute_largest_eigenvalue(multiply_by_hessian, weight_count)
    return 2 * (1 + momentum) / float(curvature) if curvature > 0 else math.inf


def variance_of_average(variance: float, correlation: float, members: float) -> float:
    """Return the variance of the mean of several predictions: v(ρ + (1 − ρ)/B).

    Parameters
    ----------
    variance
        v, the variance of each prediction.
    correlation
        ρ, the correlation between any two predictions.
    members
        B, the number of predictions. `math.inf` gives the lower bound for any ensemble size.

    Returns
    -------
    float
        The variance of the mean.

    Examples
    --------
    >>> variance_of_average(4.0, correlation=0.5, members=2)
    3.0
    """
    _validate_range("variance", variance, 0, math.inf)
    _validate_range("members", members, 1, math.inf)
    # An equicorrelation matrix is positive semidefinite only down to -1 / (members - 1).
    _validate_range("correlation", correlation, -1 / max(members - 1, 1), 1)
    return max(variance * (correlation + (1 - correlation) / members), 0.0)


def _compute_largest_eigenvalue(matvec: Callable[[FloatArray], FloatArray], dimension: int) -> float:
    """Return the largest eigenvalue of the symmetric matrix whose product with a vector is `matvec`."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    start_vector = np.random.default_rng(0).normal(size=dimension)
    if dimension == 1 or not matvec(start_vector).any():  # `eigsh` rejects both cases
        return float(matvec(start_vector)[0] / start_vector[0])
    return float(eigsh(LinearOperator((dimension, dimension), matvec, dtype=float), 1, v0=start_vector)[0][0])


def _to_finite_array(values: Any, name: str) -> FloatArray:
    """Return `values` as a non-empty array of finite floats, or raise `InputError` naming `name`."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold only numbers.") from None
    if not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must hold at least one number, and none that is missing or infinite.")
    return array


def _validate_range(name: str, value: object, low: float, high: float) -> None:
    """Raise `InputError` unless the parameter `name` is a number from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:z.4g} to {high:g}, but is {value!r}.")
