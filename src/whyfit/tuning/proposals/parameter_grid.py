"""The grid of values for one hyperparameter of one estimator, adapted to the data and the current value."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from whyfit.estimators import EstimatorAdapter
from whyfit.estimators.hyperparameters import Hyperparameter, HyperparameterRole
from whyfit.execution.preprocessing import split_pipeline
from whyfit.tuning.candidate import (
    ADD_CAPACITY,
    REDUCE_VARIANCE,
    Candidate,
    CandidateEffect,
    CandidateLevel,
    SearchContext,
    make_parameter_candidate,
)

_OPTIMIZE: CandidateEffect = (CandidateLevel.OPTIMIZATION, "not-converged", None)
# The effects of more of each role, and of less.
_EFFECTS_BY_ROLE: dict[HyperparameterRole, tuple[CandidateEffect, CandidateEffect]] = {
    "limit": (_OPTIMIZE, _OPTIMIZE),
    "epochs": (_OPTIMIZE, _OPTIMIZE),
    "tolerance": (_OPTIMIZE, _OPTIMIZE),
    # Fewer rounds lower the training loss only if the later rounds diverge.
    "rounds": (_OPTIMIZE, (CandidateLevel.CAPACITY, "not-converged", "overfit")),
    "step": ((CandidateLevel.OPTIMIZATION, "not-converged", "overfit"),) * 2,
    "penalty": (
        (CandidateLevel.PENALTY, "overfit", "overfit"),
        (CandidateLevel.PENALTY, "over-regularized", "over-regularized"),
    ),
    "capacity": (ADD_CAPACITY, REDUCE_VARIANCE),
    "members": (REDUCE_VARIANCE, REDUCE_VARIANCE),
}
# A value within this factor of the current one would give about the same fit.
DEFAULT_MIN_VALUE_RATIO = 1.4
_MIN_VALUE_RATIO_BY_ROLE = {"members": 4.0, "tolerance": 50.0}
MAX_INITIAL_ROUNDS = 100  # the first candidates aim at no more than this, or than twice the current rounds
MIN_BASE_EPOCHS = 5  # a multiple of fewer epochs would still be too few
MIN_BINDING_LEAF_FRACTION = 0.25  # of a shallow tree's mean leaf size; a lower minimum rarely has an effect
MAX_POLYNOMIAL_TERMS = 600
TYPICAL_BOOSTING_LEARNING_RATE = 0.1


@dataclass(frozen=True, eq=False)
class HyperparameterGrid:
    """One hyperparameter of one estimator, with its grid values above and below the current value."""

    hyperparameter: Hyperparameter
    prefix: str  # of the estimator's parameters within the model
    name: str  # the alias under which the hyperparameter is set
    label: str  # for the candidates' display names
    adapter: EstimatorAdapter
    context: SearchContext

    @property
    def path(self) -> str:
        """The full name that the model's `set_params` takes."""
        return self.prefix + self.name

    @cached_property
    def _params(self) -> dict[str, Any]:
        return self.adapter.get_effective_params()

    def propose_initial_candidates(self) -> Iterator[Candidate]:
        """Yield, above and below the current value, candidates for the grid values closest to the default."""
        hyperparameter, current = self.hyperparameter, self.current_value
        if current is None:
            return
        ratio = _MIN_VALUE_RATIO_BY_ROLE.get(hyperparameter.role, DEFAULT_MIN_VALUE_RATIO)
        values, max_effective = self._compute_values(current), self._compute_max_effective_value(current)
        default = min(hyperparameter.default * self._unit, 1e30)
        if hyperparameter.role == "rounds" and hyperparameter.unit == "one":
            default = min(default, max(MAX_INITIAL_ROUNDS, 2 * current))
        larger = [value for value in values if min(value, max_effective) > current * ratio]
        smaller = [value for value in values if value < min(current, max_effective) / ratio]
        # Early stopping has already rejected fewer rounds.
        stops_early = hyperparameter.role == "rounds" and self.context.uses_early_stopping(self.adapter)
        for direction, count in (
            (larger, hyperparameter.n_larger),
            (smaller, 0 if stops_early else hyperparameter.n_smaller),
        ):
            selected = sorted(
                direction, key=lambda value: abs(math.log((min(value, 1e30) + 1e-30) / (default + 1e-30)))
            )[:count]
            yield from (self._make_candidate(value, current, direction, selected) for value in selected)

    def list_adjacent_values(self) -> list[Any]:
        """Return the estimator's own value between the next grid values below and above it."""
        if (current := self.current_value) is None:
            return []
        values = self._compute_values(current)
        smaller = [value for value in values if value < current / DEFAULT_MIN_VALUE_RATIO][-1:]
        larger = [value for value in values if value > current * DEFAULT_MIN_VALUE_RATIO][:1]
        user_value = self._params.get(self.name)
        user_values = [user_value] if isinstance(user_value, int | float | str | None) else []  # JSON types
        return [*map(self._to_param_value, smaller), *user_values, *map(self._to_param_value, larger)]

    def is_increased_by(self, candidate: Candidate) -> bool:
        """Return whether `candidate` sets this hyperparameter above the estimator's value."""
        return bool(candidate.params[self.path] > self._params[self.name])

    def can_increase_learning_rate(self) -> bool:
        """Return whether a higher learning rate can stand in for more rounds, at a third of the cost."""
        if self.context.uses_early_stopping(self.adapter) or self.context.has_inner_search:
            return False
        rates = (
            self._params.get(str(self.adapter.find_param_name(hyperparameter)))
            for hyperparameter in self._family_hyperparameters
            if hyperparameter.role == "step"
        )
        return any(rate is not None and rate <= TYPICAL_BOOSTING_LEARNING_RATE for rate in rates)

    @property
    def _family_hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return self.adapter.family.hyperparameters if self.adapter.family else ()

    @cached_property
    def current_value(self) -> float | None:
        """The current value on the scale of the grid, or None if it is not comparable with the grid."""
        hyperparameter = self.hyperparameter
        value = self.context.derived_params.get(self.path, self._params.get(self.name))
        if hyperparameter.unit == "current":
            return float(value) if isinstance(value, Real) and float(value) > 0 else None
        if hyperparameter.unit == "kernel" and not isinstance(value, Real):
            return self._unit if value == "scale" else 1 / self.context.features.n_features
        if value is None:
            return hyperparameter.default if hyperparameter.if_none == "default" else hyperparameter.if_none
        if hyperparameter.quantity == "layer_sizes":
            return float(min(value, default=0) if hasattr(value, "__len__") else value)
        if not isinstance(value, Real):
            return None
        number = float(value)
        if hyperparameter.role == "capacity" and hyperparameter.unit == "one" and 0 < number < 1:
            return number * self.context.n_train if hyperparameter.quantity == "row_count" else None
        return math.inf if number < 0 or (number == 0 and hyperparameter.quantity == "depth") else number

    @cached_property
    def _unit(self) -> float:
        """The value of which the declared grid values are multiples."""
        if self.hyperparameter.unit == "current":
            return float(self._params[self.name])
        if self.hyperparameter.unit == "kernel":
            return 1 / (self.context.features.n_features * (self.context.features.variance or 1))
        return self.context.target_std if self.hyperparameter.unit == "target" else 1

    def _compute_values(self, current: float) -> list[float]:
        """Return the ascending grid values in the parameter's units, limited to those that suit the data."""
        hyperparameter, X = self.hyperparameter, self.context.dataset.X
        is_count = hyperparameter.role in ("rounds", "capacity")
        if hyperparameter.unit == "current" and is_count and isinstance(self._params[self.name], Integral):
            return self._compute_integer_multiples()
        values = [
            value if hyperparameter.unit == "one" else float(f"{value * self._unit:.2g}")
            for value in hyperparameter.grid
        ]
        n_columns = int(math.prod(X.shape[1:]))
        if hyperparameter.quantity == "polynomial_degree":
            return [
                degree
                for degree in values
                if degree <= 1 or math.comb(n_columns + int(degree), n_columns) <= MAX_POLYNOMIAL_TERMS
            ]
        if hyperparameter.quantity == "column_count" and len(X.shape) > 1:
            return sorted({min(value, n_columns) for value in values})
        if hyperparameter.is_inverse and hyperparameter.role == "capacity":  # a number of rows
            max_rows, min_rows = max(self.context.n_train / 3, 2), self._compute_min_binding_leaf_size()
            return [value for value in values if value <= max_rows and max(value, current) >= min_rows]
        max_value = self.adapter.get_max_multiple(hyperparameter) * self._unit
        return [value for value in values if value <= max_value]

    def _compute_integer_multiples(self) -> list[float]:
        """Return the grid's multiples of the current count, rounded to distinct integers."""
        is_rounds = self.hyperparameter.role == "rounds"
        minimum = 1 if is_rounds else 2  # a single leaf or unit is a degenerate model
        base_for_increase = max(self._unit, MIN_BASE_EPOCHS) if is_rounds else self._unit
        return sorted(
            {
                max(round(factor * (base_for_increase if factor > 1 else self._unit)), minimum)
                for factor in self.hyperparameter.grid
            }
        )

    def _compute_min_binding_leaf_size(self) -> float:
        """Return the minimum leaf size below which it rarely constrains the trees; 0 for other models."""
        if self.adapter.family is None or self.adapter.family.kind not in ("tree", "boosting"):
            return 0
        n_rows = self.context.n_train
        limits = (
            self._params.get(hyperparameter.name)
            for hyperparameter in self._family_hyperparameters
            if hyperparameter.quantity == "leaf_count"
        )
        max_leaves = min(
            [self.adapter.compute_max_leaves(n_rows), *(limit for limit in limits if limit and limit > 0)]
        )
        return MIN_BINDING_LEAF_FRACTION * n_rows / float(max_leaves)

    def _compute_max_effective_value(self, current: float) -> float:
        """Return the value above which this limit no longer changes the fit, or inf if there is none."""
        if self.hyperparameter.quantity == "leaf_count":
            return self.adapter.compute_max_leaves(self.context.n_train)
        if self.hyperparameter.quantity == "vocabulary_size" and self.context.features.n_features < current:
            return self.context.features.n_features
        return math.inf

    def _make_candidate(
        self, value: float, current: float, direction: list[float], tried: list[float]
    ) -> Candidate:
        """Return the candidate for the grid `value`.

        Its neighbors are the adjacent values that are not yet `tried` in `direction`, the grid values on its
        side of `current`.
        """
        derived_params, param_value = self.context.derived_params, self._to_param_value(value)
        # Derived parameters are held at their values, so that only this one changes.
        params = {**derived_params, self.path: param_value}
        effect_of_more, effect_of_less = _EFFECTS_BY_ROLE[self.hyperparameter.role]
        index = direction.index(value)
        neighbors = [other for other in direction[max(index - 1, 0) : index + 2] if other not in tried]
        return make_parameter_candidate(
            f"{self.label}={param_value!r}",
            params,
            effect_of_more if (value > current) != self.hyperparameter.is_inverse else effect_of_less,
            exclusion_key=self.path,
            # In a combination, a change of a derived parameter must be applied after those that hold it.
            application_order=-1 if derived_params and self.path not in derived_params else 0,
            reuses_fits=value < current and len(params) == 1 and self._can_truncate_fits(),
            get_neighbors=lambda: [
                self._make_candidate(other, current, direction, tried + neighbors) for other in neighbors
            ],
        )

    def _can_truncate_fits(self) -> bool:
        """Return whether this is a number of rounds, and fewer can be read from the current model's fits."""
        return (
            self.adapter.estimator is split_pipeline(self.context.model)[1]
            and self.name == self.adapter.rounds_param
            and self.adapter.get_prefix_key() is not None
        )

    def _to_param_value(self, value: float) -> Any:
        """Convert a grid `value` to the form that the estimator's parameter takes."""
        if self.hyperparameter.quantity == "layer_sizes":
            return (int(value),)
        return self.adapter.unlimited_value if value == math.inf else value
