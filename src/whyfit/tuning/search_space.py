"""A parameter grid with which an external tuner can go on from the recommended model."""

from collections import defaultdict
from collections.abc import Mapping
from numbers import Real
from typing import Any

from sklearn.kernel_approximation import Nystroem

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_nested_estimators
from whyfit.estimators.pipeline_inspection import get_searched_params
from whyfit.models.features import Splines
from whyfit.tuning.proposals.parameter_grid import HyperparameterGrid
from whyfit.tuning.shortlist import MIN_SCREENING_GAIN
from whyfit.tuning.successive_halving import SuccessiveHalving

MIN_FRACTION_OF_BEST_GAIN = 0.5  # for a value to lie inside the suggested range
MAX_SUGGESTED_PARAMS = 3  # with three values each, a grid search makes 27 fits for each fold
# For the basis expansions that fixes add, which the search itself does not tune.
SPLINE_KNOT_COUNTS, KERNEL_GAMMA_FACTORS = (4, 6, 10), (0.25, 1.0, 4.0)
_TUNED_ROLES = (
    "penalty",
    "capacity",
    "step",
    "rounds",
)  # the others are limits, for which more is never worse


def suggest_search_space(search: SuccessiveHalving, model: Estimator) -> dict[str, list[Any]]:
    """Return a `GridSearchCV` grid for the recommended `model`. It is empty if that has nothing to tune.

    The parameters that helped in `search` come first. The others get the values around their current ones.
    """
    estimators, searched_params = get_nested_estimators(model), get_searched_params(model)
    user_estimators = get_nested_estimators(search.model)
    helpful_space: dict[str, list[Any]] = {}
    for path, values in _find_helpful_ranges(search).items():
        # skorch's parameters, such as `module__width`, have a prefix that names no estimator.
        owner_prefix = max(filter(path.startswith, user_estimators), key=len)
        name, owner_class = path.removeprefix(owner_prefix), type(user_estimators[owner_prefix])
        prefixes = [prefix for prefix, estimator in estimators.items() if type(estimator) is owner_class]
        if owner_prefix in prefixes:
            helpful_space[path] = values
        elif prefixes:  # a fix has wrapped the estimator, or added steps
            helpful_space[prefixes[0] + name] = values
    space = helpful_space | {
        path: values
        for prefix, estimator in estimators.items()
        for path, values in _list_adjacent_values(prefix, estimator, search).items()
        if path not in helpful_space
    }
    paths = [path for path in space if path not in searched_params]
    return {path: space[path] for path in paths[:MAX_SUGGESTED_PARAMS]}


def _list_adjacent_values(
    prefix: str, estimator: Estimator, search: SuccessiveHalving
) -> dict[str, list[Any]]:
    """Return the current and the adjacent grid values of each hyperparameter of `estimator`, by its path."""
    if isinstance(estimator, Splines):
        return {f"{prefix}n_knots": sorted({estimator.n_knots, *SPLINE_KNOT_COUNTS})}
    if isinstance(estimator, Nystroem) and estimator.gamma:
        return {f"{prefix}gamma": [factor * estimator.gamma for factor in KERNEL_GAMMA_FACTORS]}
    adapter = get_adapter(estimator)
    grids = [
        HyperparameterGrid(hyperparameter, prefix, name, name, adapter, search.context)
        for hyperparameter in (adapter.family.hyperparameters if adapter.family else ())
        if hyperparameter.role in _TUNED_ROLES
        and (name := adapter.find_param_name(hyperparameter))
        and adapter.is_active(hyperparameter)
    ]
    return {grid.path: values for grid in grids if len(values := grid.list_adjacent_values()) > 1}


def _find_helpful_ranges(search: SuccessiveHalving) -> Mapping[str, list[float]]:
    """Return values to search for each numeric parameter that improved the score, largest gain first.

    The values are those with at least half of the best value's gain, and one more on each side.
    """
    gains_by_param: dict[str, dict[float, float]] = defaultdict(dict)
    for trial in (*search.screening_trials, *search.final_trials):
        name = trial.candidate.exclusion_key or ""
        if isinstance(value := trial.candidate.params.get(name), Real) and not isinstance(value, bool):
            gains_by_param[name][value] = trial.relative_gain  # type: ignore[index]
    space, current_params = {}, search.model.get_params()
    for name, gains in sorted(gains_by_param.items(), key=lambda item: -max(item[1].values())):
        if (best_gain := max(gains.values())) > MIN_SCREENING_GAIN:
            if isinstance(current_params.get(name), Real):
                gains = {current_params[name]: 0.0} | gains
            values = sorted(gains)
            good_indices = [
                index
                for index, value in enumerate(values)
                if gains[value] >= MIN_FRACTION_OF_BEST_GAIN * best_gain
            ]
            space[name] = values[max(good_indices[0] - 1, 0) : good_indices[-1] + 2]
    return space
