"""Least squares, ridge, lasso and elastic net, solved from the moments of each training set."""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dpocon, dposv
from sklearn import config_context
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, enet_path

from whyfit.arrays import Estimator, FloatArray
from whyfit.execution.fast_paths.base import FastPath, has_defaults_except, is_real_in_range
from whyfit.execution.fast_paths.moments import TrainingMoments, solve_linear_batch
from whyfit.execution.job import FitJob

MAX_CONDITION_NUMBER = 1e7  # above it, the normal equations lose too many digits
MAX_FULL_RANK_CONDITION_NUMBER = 1e11  # LinearRegression drops singular values under 1e-6 of the largest


def _supports_least_squares(estimator: Estimator) -> bool:
    """Return whether `estimator` is a `LinearRegression` or a directly solved `Ridge`, with an intercept."""
    if type(estimator) is LinearRegression:
        return has_defaults_except(estimator, ("n_jobs",))
    return (
        type(estimator) is Ridge
        and is_real_in_range(estimator.alpha, 0, 1e100)
        and estimator.solver in ("auto", "cholesky", "svd")
        and has_defaults_except(estimator, ("alpha", "solver", "random_state", "max_iter"))
    )


def _solve_normal_equations(job: FitJob, moments: TrainingMoments) -> FloatArray | None:
    """Return the ridge or least squares coefficients of `job`, or None if the system is ill-conditioned."""
    alpha = getattr(job.model, "alpha", 0)
    system = moments.scatter[:-1, :-1].copy()
    system.flat[:: len(system) + 1] += alpha
    norms = np.sqrt(system.diagonal())
    system /= norms[:, None] * norms
    cholesky_factor, solution, error_code = dposv(system, moments.scatter[:-1, -1] / norms)
    if error_code:
        return None
    reciprocal_condition = dpocon(cholesky_factor, np.abs(system).sum(axis=0).max())[0]
    rank_limit = 0 if alpha else (norms.max() / norms.min()) ** 2 / MAX_FULL_RANK_CONDITION_NUMBER
    return solution / norms if reciprocal_condition > max(1 / MAX_CONDITION_NUMBER, rank_limit) else None


def _supports_lasso(estimator: Estimator) -> bool:
    """Return whether `estimator` is a `Lasso` or an `ElasticNet` with valid parameters and an L1 penalty."""
    return (
        type(estimator) in (Lasso, ElasticNet)
        and type(estimator.max_iter) is int
        and estimator.max_iter > 0
        and is_real_in_range(estimator.alpha, 1e-300, 1e100)
        and is_real_in_range(estimator.l1_ratio, 1e-300, 1)
        and is_real_in_range(estimator.tol, 0)
        and has_defaults_except(estimator, ("alpha", "l1_ratio", "tol", "max_iter", "random_state"))
    )


def _solve_elastic_net(job: FitJob, moments: TrainingMoments) -> FloatArray | None:
    """Return the coefficients of `job` from scikit-learn's solver, run on the scatter matrix's square root.

    Return None if it does not converge, so that a separate fit issues the warning.
    """
    model, root = job.model, moments.scatter_root
    if len(root) > len(job.train_rows):
        return None
    with config_context(skip_parameter_validation=True):
        _, coefficients, _, (iteration_count,) = enet_path(
            root[:, :-1],
            root[:, -1],
            alphas=[model.alpha * moments.total_weight / len(root)],  # its loss is a mean over the rows
            l1_ratio=model.l1_ratio,
            precompute=False,
            check_input=False,
            return_n_iter=True,
            tol=model.tol,
            max_iter=model.max_iter,
        )
    return coefficients[:, 0] if iteration_count < model.max_iter else None


LEAST_SQUARES = FastPath(
    "least squares", _supports_least_squares, partial(solve_linear_batch, _solve_normal_equations)
)
LASSO = FastPath("lasso", _supports_lasso, partial(solve_linear_batch, _solve_elastic_net))
