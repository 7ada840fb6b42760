"""Traverses and edits composite models: pipelines, meta-estimators and searches."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from inspect import signature
from typing import Any

from sklearn import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from whyfit.arrays import Estimator
from whyfit.errors import InputError, make_unknown_name_error

PipelineSteps = list[tuple[str, Estimator]]


def get_wrapped_estimator(model: Estimator) -> tuple[str, Estimator] | None:
    """Return the name and value of a pipeline's last step or a meta-estimator's estimator, or None."""
    if isinstance(model, Pipeline):
        return tuple(model.steps[-1])
    for name in ("estimator", "regressor", "classifier"):
        # A forest has an `estimator` attribute too, but it is an internal template and no parameter.
        if hasattr(vars(model).get(name), "fit") and name in model.get_params(deep=False):
            return name, getattr(model, name)
    return None


def iter_layers(model: Estimator, prefix: str = "") -> Iterator[tuple[str, Estimator]]:
    """Yield (`set_params` prefix, estimator) for `model` and each estimator it wraps, outermost first."""
    yield prefix, model
    if (wrapped := get_wrapped_estimator(model)) is not None:
        yield from iter_layers(wrapped[1], f"{prefix}{wrapped[0]}__")


def get_final_estimator(model: Estimator) -> Estimator:
    """Return the innermost estimator of `model`, which makes the predictions."""
    return [*iter_layers(model)][-1][1]


def get_nested_estimators(model: Estimator) -> dict[str, Estimator]:
    """Return `model` and all estimators in it by `set_params` prefix, except those inside a frozen one."""
    estimators = {"": model} | {
        f"{name}__": value for name, value in model.get_params().items() if _is_estimator(value)
    }
    frozen_prefixes = [prefix for prefix, value in estimators.items() if isinstance(value, FrozenEstimator)]
    return {
        prefix: estimator
        for prefix, estimator in estimators.items()
        if not any(prefix.startswith(outer) and prefix != outer for outer in frozen_prefixes)
    }


def iter_trainable_estimators(model: Estimator) -> Iterator[Estimator]:
    """Yield `model`, its nested estimators, and the estimators that are values in its search spaces."""
    for estimator in get_nested_estimators(model).values():
        yield estimator
        for alternative in _iter_estimators_in(get_search_spaces(estimator)):
            yield from iter_trainable_estimators(alternative)


def get_search_spaces(estimator: Estimator) -> list[dict[str, Any]]:
    """Return the parameter grids or distributions of `estimator`. The list is empty if it is no search."""
    spaces = vars(estimator).get("param_grid") or vars(estimator).get("param_distributions")
    return [
        space
        for space in (spaces if isinstance(spaces, list | tuple) else [spaces])
        if isinstance(space, dict)
    ]


def _iter_estimators_in(value: object) -> Iterator[Estimator]:
    """Yield `value` if it is an estimator, or else the estimators in its nested dicts, lists and tuples."""
    if _is_estimator(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_estimators_in(item)


def _is_estimator(value: object) -> bool:
    return hasattr(value, "get_params") and hasattr(value, "fit") and not isinstance(value, type)


def replace_estimators(model: Estimator, replacements_by_id: Mapping[int, Estimator]) -> Estimator:
    """Return a deep copy of `model` in which the objects with the given ids are replaced, at any depth."""
    return deepcopy(model, dict(replacements_by_id))  # `deepcopy` treats its memo's entries as copied


def get_fitted_final_estimator(model: Estimator) -> Estimator:
    """Return the fitted final estimator of `model`, following the clones that meta-estimators fit."""
    while (wrapped := get_wrapped_estimator(model)) is not None:
        attributes = vars(model)
        clones = [
            attributes.get("best_estimator_"),
            attributes.get(f"{wrapped[0]}_"),
            *(calibrated.estimator for calibrated in attributes.get("calibrated_classifiers_", ())),
        ]
        model = next((fitted for fitted in clones if fitted is not None), wrapped[1])
    return model


def has_resampler(model: Estimator) -> bool:
    """Return whether a preprocessing step adds or drops training rows, as in imbalanced-learn."""
    return any(hasattr(step, "fit_resample") for _, step in get_preprocessing_steps(model))


def find_search_estimator(model: Estimator) -> Estimator | None:
    """Return the outermost hyperparameter search among the layers of `model`, or None."""
    return next(
        (
            layer
            for _, layer in iter_layers(model)
            if hasattr(layer, "refit") and hasattr(layer, "error_score")
        ),
        None,
    )


def get_preprocessing_steps(model: Estimator) -> PipelineSteps:
    """Return every pipeline step that the inputs pass through before the final estimator."""
    return [
        step for _, layer in iter_layers(model) if isinstance(layer, Pipeline) for step in layer.steps[:-1]
    ]


def edit_pipeline_steps(model: Estimator, edit: Callable[[PipelineSteps], PipelineSteps]) -> Estimator:
    """Return a clone of `model` with `edit` applied to the steps of its innermost pipeline.

    A model without a pipeline is treated as a single step named "model".
    """
    model = clone(model)
    pipelines = [layer for _, layer in iter_layers(model) if isinstance(layer, Pipeline)]
    if not pipelines:
        return build_pipeline(edit([("model", model)]))
    pipelines[-1].steps = _deduplicate_step_names(edit(list(pipelines[-1].steps)))
    return model


def build_pipeline(steps: PipelineSteps, pipeline_class: type = Pipeline) -> Estimator:
    """Return a pipeline of `steps` with unique names, or the estimator itself if there is only one."""
    return steps[0][1] if len(steps) == 1 else pipeline_class(_deduplicate_step_names(steps))


def _deduplicate_step_names(steps: PipelineSteps) -> PipelineSteps:
    """Return `steps` with unique names. Later steps keep their names, which a search may refer to."""
    steps_by_name: dict[str, Estimator] = {}
    for name, step in reversed(steps):
        while name in steps_by_name:
            name += "2"
        steps_by_name[name] = step
    return list(steps_by_name.items())[::-1]


def get_model_name(model: Estimator) -> str:
    """Return the class name of the final estimator, or the name of a `from_function` training function."""
    estimator = get_final_estimator(model)
    return str(getattr(vars(estimator).get("train"), "__name__", type(estimator).__name__))


def resolve_param_path(model: Estimator, name: str) -> str:
    """Return the full `set_params` path of the parameter `name`, such as `ridge__alpha` for `alpha`.

    Raises `InputError` if `name` is unknown or ambiguous.
    """
    params = model.get_params()
    prefix, final_estimator = [*iter_layers(model)][-1]
    # CatBoost lists only the parameters that were set, and skorch none of its module's or optimizer's.
    constructor_params = signature(type(final_estimator)).parameters
    is_component_param = "__" in name and name.partition("__")[0] in getattr(final_estimator, "prefixes_", ())
    if prefix + name in params or name in constructor_params or is_component_param:
        return prefix + name
    if name in params or name.removeprefix(prefix) in constructor_params:
        return name
    matches = [path for path in params if path.endswith(f"__{name}")]
    if len(matches) == 1:
        return str(matches[0])
    if matches:
        raise InputError(f"The parameter {name!r} could be any of {', '.join(matches)}; give its full name.")
    raise make_unknown_name_error(
        "parameter", name, dict.fromkeys([*final_estimator.get_params(deep=False), *params])
    )


def shorten_param_path(model: Estimator, path: str) -> str:
    """Return `path` without the prefix of the final estimator: the inverse of `resolve_param_path`."""
    return path.removeprefix([*iter_layers(model)][-1][0])
