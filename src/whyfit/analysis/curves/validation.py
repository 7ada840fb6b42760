"""`whyfit.validation_curve`: the score as a function of one hyperparameter."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from whyfit.analysis.curves.result import Curve
from whyfit.analysis.curves.scoring import CurveScorer
from whyfit.analysis.parameter_sweep import build_parameter_sweep, is_all_numeric
from whyfit.arrays import Estimator, Task
from whyfit.errors import InputError
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_nested_estimators, shorten_param_path
from whyfit.evaluation.options import Options, document_options


@document_options
def validation_curve(
    model: Estimator,
    X: Any,
    y: Any,
    param_name: str,
    param_range: Iterable[Any],
    *,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    gap: int | str | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    pos_label: Any = None,
    task: Task | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
) -> Curve:
    """Compute the scores of `model` at each value of one hyperparameter, to find the best value.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted.
    X, y
        A frame, an array or a sparse matrix, and one target for each row.
    param_name
        The hyperparameter. A short name such as `alpha` is found inside a pipeline.
    param_range
        The values to try.

    Returns
    -------
    Curve
        The training and validation scores at each value, in each metric if `scoring` is a list. `best` is the
        best value, and `simplest` the simplest within one standard error of it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> validation_curve(Ridge(), X, y, "alpha", [0.01, 1, 100]).best
    0.01
    """
    scorer = CurveScorer(model, X, y, Options.from_arguments(locals()))
    model, validator = scorer.model, scorer.validator
    path, values, variants = build_parameter_sweep(model, param_name, param_range, validator)
    if path is None:
        raise InputError("A validation curve needs param_name and param_range.")
    fold_jobs = (
        (fold, [validator.make_job(variant, split.train, split.test, split.train) for variant in variants])
        for fold, split in enumerate(validator.splits)
    )
    scorer.run_jobs(fold_jobs, f"Fitting each {param_name}")
    declared_simplicity, metric_curves = _get_declared_simplicity(model, path, values), []
    for name, metric in scorer.metrics.items():
        points = scorer.compute_points(name, len(values))
        # Without a declaration, the simpler model is the one with the worse training score.
        train_losses = [-metric.sign * (point.train or 0.0) if point else 0.0 for point in points]
        curve = scorer.build_metric_curve(name, points, declared_simplicity or train_losses)
        metric_curves.append(curve if is_all_numeric(values) else replace(curve, peak=None))  # unordered
    return scorer.build_curve(
        axis="value", axis_label=shorten_param_path(model, path), values=values, tracks=tuple(metric_curves)
    )


def _get_declared_simplicity(model: Estimator, path: str, values: Sequence[Any]) -> list[float] | None:
    """Return a number for each of `values` that is larger for a simpler model, if `path` is declared."""
    adapters = {prefix: get_adapter(estimator) for prefix, estimator in get_nested_estimators(model).items()}
    hyperparameter = {
        prefix + name: declared
        for prefix, adapter in adapters.items()
        for declared in (adapter.family.hyperparameters if adapter.family else ())
        for name in (declared.name, adapter.resolve_alias(declared.name))
    }.get(path)
    numbers = [math.inf if value in (None, "inf") else value for value in values]
    if hyperparameter is None or not is_all_numeric(numbers) or min(numbers) < 0:
        return None
    is_larger_simpler = (hyperparameter.role in ("penalty", "tolerance")) != hyperparameter.is_inverse
    return [number if is_larger_simpler else -number for number in numbers]
