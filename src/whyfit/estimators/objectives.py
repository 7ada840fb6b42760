"""The metric that a regressor's training objective minimizes, through its pipelines and meta-estimators."""

from collections.abc import Iterable, Iterator

from sklearn import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_search_spaces, get_wrapped_estimator

# The parameters that select an objective or set its level, in any supported library.
_OBJECTIVE_PARAMS = (
    *("objective", "loss", "loss_function", "criterion"),
    *("alpha", "quantile", "quantile_alpha", "power", "tweedie_variance_power"),
)


def find_common_objective_metric(models: Iterable[Estimator]) -> str | None:
    """Return the name of the metric that all `models` minimize, or None if they differ or it is the MSE."""
    names = set(map(_find_objective_metric, models))
    return names.pop() if len(names) == 1 else None


def _find_objective_metric(model: Estimator) -> str | None:
    if isinstance(model, VotingRegressor):
        return find_common_objective_metric(member for _, member in model.estimators if member != "drop")
    if isinstance(model, StackingRegressor):
        return None if model.final_estimator is None else _find_objective_metric(model.final_estimator)
    if (wrapped := get_wrapped_estimator(model)) is None:
        return get_adapter(model).get_objective_metric()
    if "best_estimator_" in vars(model):
        return _find_objective_metric(model.best_estimator_)
    name = find_common_objective_metric([*_iter_searched_objectives(model, wrapped[1])] or [wrapped[1]])
    # A monotonic transform of the target preserves its quantiles, but no mean.
    is_quantile = name is not None and name.startswith(("mae", "pinball"))
    return None if isinstance(model, TransformedTargetRegressor) and not is_quantile else name


def _iter_searched_objectives(search: Estimator, estimator: Estimator) -> Iterator[Estimator]:
    """Yield a clone of `estimator` for each value in the spaces of `search` that can change its objective."""
    for space in get_search_spaces(search):
        for path, values in space.items():
            for value in values if isinstance(values, list | tuple) else ():
                if path.rpartition("__")[2] in _OBJECTIVE_PARAMS or hasattr(value, "predict"):
                    try:
                        yield clone(estimator).set_params(**{path: value})
                    except (ValueError, RuntimeError):  # `path` is a parameter of another searched estimator
                        continue
