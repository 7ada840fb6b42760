"""Queries on the parameters of scikit-learn's pipelines and meta-estimators, for the model search."""

import numpy as np

from whyfit.arrays import Array, Estimator
from whyfit.estimators.composition import (
    get_final_estimator,
    get_nested_estimators,
    get_search_spaces,
    iter_layers,
)
from whyfit.estimators.fitting import clone_for_fit

ITERATION_LIMIT_PARAM = "max_iter"


def get_searched_params(model: Estimator) -> set[str]:
    """Return the full names of the parameters that a hyperparameter search within `model` sets."""
    return {
        f"{prefix}estimator__{name}"
        for prefix, layer in iter_layers(model)
        for space in get_search_spaces(layer)
        for name in space
    }


def find_selected_columns(model: Estimator) -> set[str] | None:
    """Return the columns that a `ColumnTransformer` in `model` keeps, or None if it may keep any column."""
    for transformer in model.get_params().values():
        selectors = [
            columns for _, step, columns in getattr(transformer, "transformers", ()) if step != "drop"
        ]
        are_explicit = all(isinstance(columns, list | str) for columns in selectors)
        if selectors and are_explicit and transformer.remainder == "drop":
            return {
                column if isinstance(column, str) else f"x{column}"
                for columns in selectors
                for column in ([columns] if isinstance(columns, str) else columns)
            }
    return None


def has_text_vectorizer(model: Estimator) -> bool:
    """Return whether any estimator within `model` converts text to features."""
    return any(hasattr(estimator, "analyzer") for estimator in get_nested_estimators(model).values())


def transform_target(model: Estimator, y: Array, seed: int) -> Array:
    """Return `y` as the final estimator of `model` receives it, after each `TransformedTargetRegressor`."""
    for _, layer in iter_layers(model):
        if hasattr(layer, "inverse_func") and hasattr(layer, "regressor"):
            transform = (
                clone_for_fit(layer.transformer, seed).fit_transform if layer.transformer else layer.func
            )
            y = np.asarray(transform(y.reshape(-1, 1))) if transform else y
    return y


def get_balanced_class_weight_params(model: Estimator) -> dict[str, str]:
    """Return the final estimator's parameters for balanced class weights, unless it has weights already.

    The result is also empty if the final estimator doesn't support class weights.
    """
    params = get_final_estimator(model).get_params()
    return {"class_weight": "balanced"} if params.get("class_weight", "unsupported") is None else {}


def get_logistic_penalty_params(estimator: Estimator, strength: float) -> dict[str, float]:
    """Return the parameter that gives a `LogisticRegression` this L2 `strength`: `alpha`, or else `C`."""
    return {"alpha": strength} if hasattr(estimator, "alpha") else {"C": 1 / strength}
