"""Declarations of hyperparameters: what each one controls, and which values to try."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

HyperparameterRole = Literal[
    "limit", "epochs", "rounds", "step", "tolerance", "penalty", "capacity", "members"
]
Quantity = Literal[
    "other",
    "depth",  # zero or a negative value means unlimited
    "leaf_count",
    "row_count",  # a value in (0, 1) is a fraction of the training rows
    "vocabulary_size",
    "polynomial_degree",
    "column_count",
    "layer_sizes",
]
ModelKind = Literal[
    "linear", "tree", "forest", "boosting", "neighbours", "kernel", "network", "transformer", "function"
]
ENSEMBLE_KINDS: tuple[ModelKind, ...] = ("forest", "boosting")
TREE_BASED_KINDS: tuple[ModelKind, ...] = ("tree", *ENSEMBLE_KINDS)


@dataclass(frozen=True)
class Hyperparameter:
    """A numeric hyperparameter and its search grid.

    Three roles count iterations. A `limit` is raised only when a fit reaches it, and `epochs` is always
    raised. `rounds` is also lowered, since too many can overfit.
    """

    name: str
    role: HyperparameterRole
    default: float
    grid: tuple[float, ...]  # ascending; inf means unlimited
    n_larger: int = 1  # the number of larger grid values in the first round of the search
    n_smaller: int = 1
    is_inverse: bool = False  # a larger value means less of its role
    unit: Literal["one", "target", "kernel", "current"] = "one"  # grid values are multiples of this
    quantity: Quantity = "other"
    # The meaning of the value None: a number, the declared default, or None for "do not tune".
    if_none: float | Literal["default"] | None = "default"


class ParamChoice(NamedTuple):
    """Categorical parameter values that change the features available to the model."""

    params: Mapping[str, Any]
    exclusion_group: str  # at most one choice of a group is applied


@dataclass(frozen=True)
class EstimatorFamily:
    """The kind and the hyperparameters that a set of estimator classes have in common."""

    kind: ModelKind
    hyperparameters: tuple[Hyperparameter, ...]
    early_stopping_params: Mapping[str, Any] = field(default_factory=dict)  # those that enable it


def define_boosting_params(
    rounds_param: str, *others: Hyperparameter, default_rounds: int = 100, default_learning_rate: float = 0.1
) -> tuple[Hyperparameter, ...]:
    """Return a booster's number of rounds and learning rate, followed by `others`."""
    return (
        Hyperparameter(rounds_param, "rounds", default_rounds, (10, 30, 100, 300, 1000)),
        Hyperparameter("learning_rate", "step", default_learning_rate, (0.01, 0.03, 0.1, 0.3)),
        *others,
    )


def define_max_depth(name: str, default: float) -> Hyperparameter:
    """Return the hyperparameter for the maximum depth of a boosted tree."""
    return Hyperparameter(name, "capacity", default, (1, 2, 3, 6, 10), quantity="depth")


def define_max_leaves(name: str) -> Hyperparameter:
    """Return the hyperparameter for the maximum number of leaves of a boosted tree."""
    return Hyperparameter(name, "capacity", 31, (3, 8, 31, 63, 127), quantity="leaf_count")


def define_min_leaf_size(name: str, default: float) -> Hyperparameter:
    """Return the hyperparameter for the minimum number of rows in a leaf."""
    return Hyperparameter(name, "capacity", default, (1, 5, 20, 60), is_inverse=True, quantity="row_count")


def define_l2_penalty(name: str, default: float) -> Hyperparameter:
    """Return the hyperparameter for a booster's L2 penalty on leaf values."""
    return Hyperparameter(name, "penalty", default, (0.0, 30.0, 300.0))


def define_optional_penalty(name: str) -> Hyperparameter:
    """Return a penalty that is zero by default, and that the search only resets to zero."""
    return Hyperparameter(name, "penalty", 0, (0.0,), n_larger=0)


def define_epochs(name: str) -> Hyperparameter:
    """Return the hyperparameter for a number of epochs, searched at multiples of the current value."""
    return Hyperparameter(name, "rounds", 1, (0.1, 0.3, 4, 12), unit="current")


def define_learning_rate(name: str) -> Hyperparameter:
    """Return the hyperparameter for a learning rate, searched at multiples of the current value.

    A good rate depends on the optimizer and on the scale of the inputs, so no absolute grid applies.
    """
    grid = (0.001, 0.01, 0.1, 10, 100, 1000)
    return Hyperparameter(name, "step", 1, grid, n_larger=2, n_smaller=2, unit="current")


def define_layer_width(name: str) -> Hyperparameter:
    """Return the hyperparameter for a layer's width, searched at multiples of the current value."""
    return Hyperparameter(name, "capacity", 1, (1 / 16, 1 / 4, 4, 16), unit="current")


UNLIMITED_DEPTH = Hyperparameter("max_depth", "capacity", inf, (inf,), n_smaller=0, quantity="depth")
