"""The FTRL-Proximal update (McMahan and others, 2013), as loops that both Python and numba run.

Each coordinate stores two numbers: `z`, its summed gradients minus a proximal term for its past weights,
and `root`, the square root of its summed squared gradients. The weight is computed from these on demand.
"""

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

from whyfit.arrays import Array


def compute_weight(z: Any, root: Any, alpha: float, beta: float, l1: float, l2: float) -> Any:
    """Return the weight for `z` and `root`: exactly 0 while |z| <= l1. Branch-free, so it accepts arrays."""
    return ((z > l1) * (l1 - z) - (z < -l1) * (z + l1) + 0.0) / ((beta + root) / alpha + l2)


def run_epoch(
    csr: tuple[Any, Any, Any],
    labels: Any,
    z: Any,
    root: Any,
    n_classes: int,
    hyperparameters: tuple[float, float, float, float],
    fit_intercept: bool,
) -> float:
    """Predict each CSR row, then update `z` and `root` on it. Return the summed log loss of the predictions.

    The last column of `z` and `root` is the intercept, which is not penalized.
    """
    indptr, columns, values = csr
    alpha, beta, l1, l2 = hyperparameters
    n_outputs, intercept = z.shape[0], z.shape[1] - 1
    class_offset = n_classes - n_outputs  # in the binary case, class 0 has a fixed score of 0
    scores = [0.0] * n_classes
    loss = 0.0
    for row in range(len(labels)):
        start, end = indptr[row], indptr[row + 1]
        for k in range(n_outputs):
            score = compute_weight(z[k, intercept], root[k, intercept], alpha, beta, 0.0, 0.0)
            for index in range(start, end):
                score += values[index] * compute_weight(
                    z[k, columns[index]], root[k, columns[index]], alpha, beta, l1, l2
                )
            scores[class_offset + k] = score
        max_score, total = max(scores), 0.0
        for score in scores:
            total += math.exp(score - max_score)
        loss += math.log(total) + max_score - scores[labels[row]]
        for k in range(n_outputs):
            error = math.exp(scores[class_offset + k] - max_score) / total - (labels[row] == class_offset + k)
            for index in range(start, end + fit_intercept):
                i, x, penalized = (
                    (columns[index], values[index], 1.0) if index < end else (intercept, 1.0, 0.0)
                )
                gradient, old_root = error * x, root[k, i]
                weight = compute_weight(z[k, i], old_root, alpha, beta, l1 * penalized, l2 * penalized)
                root[k, i] = new_root = math.sqrt(old_root * old_root + gradient * gradient)
                z[k, i] += gradient - (new_root - old_root) / alpha * weight
    return loss


def run_epoch_interpreted(
    csr: tuple[Array, Array, Array], labels: Array, z: Array, root: Array, *args: Any
) -> float:
    """Call `run_epoch` on memory views, whose Python floats are much faster than NumPy scalars."""
    return run_epoch((csr[0].data, csr[1].data, csr[2].data), labels.data, z.data, root.data, *args)


@cache
def get_compiled_epoch_runner() -> Callable[..., float]:
    """Return `run_epoch` compiled by numba, or `run_epoch_interpreted` if numba is not installed."""
    if find_spec("numba") is None:
        return run_epoch_interpreted
    from numba import njit
    from numba.extending import register_jitable

    register_jitable(compute_weight)
    compiled: Callable[..., float] = njit(run_epoch, cache=True, nogil=True, error_model="numpy")
    return compiled
