"""Validates, clones, fits and queries a whole model, including its pipelines and meta-estimators."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from whyfit.arrays import Estimator, IndexArray, Task
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.data.splits import is_unseeded
from whyfit.errors import InputError, describe_exception
from whyfit.estimators import get_adapter
from whyfit.estimators.base import EstimatorAdapter, get_library_name
from whyfit.estimators.composition import (
    find_search_estimator,
    get_final_estimator,
    get_fitted_final_estimator,
    get_nested_estimators,
    get_search_spaces,
    iter_trainable_estimators,
    replace_estimators,
)
from whyfit.estimators.holdout import HOLDOUT_FRACTION, has_validation_data
from whyfit.estimators.inner_folds import DesignSplitter, has_nested_splitters, ignores_design
from whyfit.estimators.refit_wrapper import RefitWrapper
from whyfit.estimators.routing import (
    accepts_groups,
    fit_with_routing,
    select_final_fit_params,
    supports_routing,
)
from whyfit.estimators.side_effects import disable_fit_outputs, disable_outputs, use_temporary_cache
from whyfit.metrics.model_output import ModelOutput

_FROM_FUNCTION_HINT = "wrap the code that trains it in whyfit.from_function"
_FROZEN_HINT = "diagnose(FrozenEstimator(model), X, y), or --frozen"


def infer_estimator_task(model: Estimator) -> Task | None:
    """Return the task that `model` declares, or None. Raise `InputError` if it is no supported estimator."""
    if isinstance(model, type):
        raise InputError(f"The model must be an instance, such as {model.__name__}(), not the class itself.")
    # Some estimators expose `predict` only once they are fitted, but their class always has it.
    if not (hasattr(model, "fit") and (hasattr(model, "predict") or hasattr(type(model), "predict"))):
        raise InputError(
            f"The model must have fit and predict methods, but is a {type(model).__name__}; "
            f"{_FROM_FUNCTION_HINT}."
        )
    if not hasattr(model, "get_params"):
        raise InputError(
            f"The model can't be copied for refitting, since it has no get_params; {_FROM_FUNCTION_HINT}."
        )
    try:
        estimator_type = get_tags(model).estimator_type
    except AttributeError:
        estimator_type = getattr(model, "_estimator_type", None)
    tasks: dict[str | None, Task] = {"regressor": "regression", "classifier": "classification"}
    if estimator_type is not None and estimator_type not in tasks:
        raise InputError(f"The model must be a regressor or a classifier, but is a {estimator_type}.")
    return tasks.get(estimator_type, "classification" if hasattr(model, "predict_proba") else None)


def prepare_for_refit(
    model: Estimator, fit_params: Mapping[str, Any] | None = None
) -> tuple[Estimator, tuple[str, ...]]:
    """Return the template whose clones are fitted in place of `model`, and notes on that for the user.

    A fitted booster that stopped early keeps its number of rounds. Raises `InputError` if `model` cannot
    be refitted.
    """
    infer_estimator_task(model)
    if isinstance(model, FrozenEstimator):
        return model, ("Your model is frozen, so it is never refitted.",)
    estimators = get_nested_estimators(model)
    notes = _describe_frozen_transformers(estimators.values())
    if is_fitted := _is_fitted(model):
        notes.append("Your model is fitted already, but these scores come from refitting copies of it.")
    try:
        for prefix in reversed(estimators):  # innermost first, since copying a composite copies its members
            estimator = estimators[prefix]
            fitted = (
                get_fitted_final_estimator(model) if estimator is get_final_estimator(model) else estimator
            )
            # A search's best estimator has the selected hyperparameters, which the template must not have.
            source = (
                fitted
                if type(fitted) is type(estimator) and find_search_estimator(model) is None
                else estimator
            )
            if replacement := get_adapter(source).make_refit_template():
                template, note = replacement
                model = replace_estimators(model, {id(estimator): template})
                estimators = get_nested_estimators(model)
                notes.append(note)
        clone(model)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model can't be copied for refitting ({describe_exception(error)}); {_FROM_FUNCTION_HINT}."
        ) from error
    if is_fitted:
        notes.append(f"To judge it as it is, on rows that it has not seen, use {_FROZEN_HINT}.")
    if needs_holdout(model, fit_params if isinstance(fit_params, Mapping) else {}):
        notes.append(
            f"Each fit stops early on {HOLDOUT_FRACTION:.0%} of its own training rows, and on no others."
        )
    return model, tuple(filter(None, notes))


def _is_fitted(model: Estimator) -> bool:
    final_estimator = get_fitted_final_estimator(model)
    try:
        check_is_fitted(model if get_adapter(final_estimator).library in ("", "sklearn") else final_estimator)
    except (NotFittedError, TypeError, AttributeError):
        return False
    return True


def _describe_frozen_transformers(estimators: Iterable[Estimator]) -> list[str]:
    """Return a note for each frozen transformer in `estimators`. A frozen predictor is an `InputError`."""
    frozen_estimators = [estimator for estimator in estimators if isinstance(estimator, FrozenEstimator)]
    for frozen in frozen_estimators:
        if hasattr(frozen, "predict") and not hasattr(frozen, "transform"):
            raise InputError(
                f"The frozen {type(frozen.estimator).__name__} inside the model can't be refitted, and may "
                "have seen these rows; unfreeze it, or judge the fitted whole on new rows with "
                f"{_FROZEN_HINT}."
            )
    return [
        f"Its frozen {type(frozen.estimator).__name__} is not refitted, "
        "which flatters it on rows that it saw."
        for frozen in frozen_estimators
    ]


def needs_holdout(model: Estimator, fit_params: Mapping[str, Any]) -> bool:
    """Return whether an estimator in `model` needs an early-stopping holdout when given `fit_params`."""
    return any(adapter.needs_holdout(params) for adapter, params in _iter_adapters(model, fit_params))


def depends_on_design(model: Estimator, dataset: Dataset, design: CVDesign, n_samples: int) -> bool:
    """Return whether a fit of `model` on `n_samples` rows splits them again, and follows `design` for it."""
    return any(
        adapter.needs_holdout(params)
        or adapter.get_builtin_holdout_fraction(params, n_samples)
        or ignores_design(adapter.estimator, design)
        for adapter, params in _iter_adapters(model, dataset.fit_params)
    )


def _iter_adapters(
    model: Estimator, fit_params: Mapping[str, Any]
) -> Iterator[tuple[EstimatorAdapter, dict[str, Any]]]:
    """Yield the adapter of each estimator that `model` can fit, and the `fit_params` that it receives."""
    final_estimator = get_final_estimator(model) if fit_params else None
    for estimator in iter_trainable_estimators(model):
        adapter = get_adapter(estimator)
        params = select_final_fit_params(model, fit_params) if estimator is final_estimator else {}
        yield adapter, {name: value for name, value in params.items() if adapter.accepts_fit_param(name)}


def clone_for_fit(template: Estimator, seed: int) -> Estimator:
    """Return a single-threaded clone of `template` that writes no files, with `seed` for each unset seed."""
    model = clone(template)
    overrides: dict[str, Any] = {}
    for path, value in model.get_params().items():
        name = path.rpartition("__")[2]
        if name == "random_state" and value is None:
            overrides[path] = seed
        elif name == "n_jobs" and value is not None:
            overrides[path] = 1  # the executor parallelizes across fits
        elif name == "cv" and is_unseeded(value):
            value.random_state = seed  # this splitter is the clone's copy
    for estimator in iter_trainable_estimators(model.set_params(**overrides) if overrides else model):
        get_adapter(estimator).configure_clone(seed)
        disable_outputs(estimator)
    return model


def clone_with_wrappers(
    template: Estimator,
    dataset: Dataset,
    train_indices: IndexArray,
    seed: int,
    design: CVDesign | None = None,
) -> Estimator:
    """Return a clone of `template` for `fit_model`, with a `RefitWrapper` wherever an estimator needs one.

    Its inner holdouts and folds respect `design`, which describes the rows `train_indices`.
    """
    model, y = clone_for_fit(template, seed), dataset.get_labels(train_indices)
    adapters = list(_iter_adapters(model, disable_fit_outputs(model, dataset.fit_params)))
    sampling_pipelines = [adapter.estimator for adapter, _ in adapters if _has_sampler(adapter.estimator)]
    replaces_holdout = design is not None or bool(sampling_pipelines)
    wrapped_ids = set()
    for adapter, fit_params in adapters:
        estimator = adapter.estimator
        if design is not None and ignores_design(estimator, design):
            estimator.cv = DesignSplitter(estimator, design, dataset.task == "classification", seed)
        if (
            has_validation_data(fit_params)
            or adapter.needs_holdout(fit_params)
            or adapter.needs_wrapper(y)
            or (replaces_holdout and adapter.get_builtin_holdout_fraction(fit_params, len(y)))
        ):
            wrapped_ids.add(id(estimator))
    wrappers = {}
    if wrapped_ids or design:
        wrapped_ids |= {*map(id, _iter_metadata_recipients(model, wrapped_ids))}
        holdout_design = design or _group_repeated_rows(train_indices)
        wrappers = {
            id(adapter.estimator): RefitWrapper(
                adapter.estimator, seed, params, holdout_design, replaces_holdout
            )
            for adapter, params in adapters
            if id(adapter.estimator) in wrapped_ids
        }
    has_row_arguments = dataset.weights is not None or dataset.per_row_fit_params
    if sampling_pipelines and (wrappers or design or has_row_arguments or accepts_groups(model)):
        for pipeline in filter(is_standard_pipeline, sampling_pipelines):
            from whyfit.estimators.resampling import ResamplingPipeline

            pipeline.__class__ = ResamplingPipeline  # it overrides only how the same steps are fitted
    return replace_estimators(model, wrappers) if wrappers else model


def _iter_metadata_recipients(model: Estimator, wrapped_ids: Collection[int]) -> Iterator[Estimator]:
    """Yield the estimators in `model` that scikit-learn passes the `ROW_METADATA` of other estimators.

    A stack's final estimator gets its members' arguments, and a search gives all alternatives the same ones.
    """
    for estimator in iter_trainable_estimators(model):
        if isinstance(estimator, StackingClassifier | StackingRegressor):
            if estimator.final_estimator is not None:
                yield get_final_estimator(estimator.final_estimator)
        elif get_search_spaces(estimator):
            searched = list(iter_trainable_estimators(estimator))
            if any(id(member) in wrapped_ids for member in searched):
                yield from (
                    member
                    for member in searched
                    if hasattr(member, "predict") and len(get_nested_estimators(member)) == 1
                )


def _has_sampler(estimator: Estimator) -> bool:
    """Return whether `estimator` is a pipeline with a step that adds or drops training rows."""
    return isinstance(estimator, Pipeline) and any(
        hasattr(step, "fit_resample") for _, step in estimator.steps
    )


def _group_repeated_rows(rows: IndexArray) -> CVDesign | None:
    """Return a design that keeps the copies of a bootstrapped row together, or None if `rows` has none."""
    return CVDesign(len(rows), groups=rows) if len(np.unique(rows)) < len(rows) else None


def fit_model(
    model: Estimator, X: Any, dataset: Dataset, train_indices: IndexArray, groups: IndexArray | None = None
) -> None:
    """Fit `model`, a result of `clone_with_wrappers`, on the rows `train_indices`, whose features are `X`.

    `groups` is passed to an estimator that splits those rows again, and takes that argument.
    """
    y, estimators = dataset.get_labels(train_indices), get_nested_estimators(model).values()
    wrappers = [estimator for estimator in estimators if isinstance(estimator, RefitWrapper)]
    bound_names = {name for wrapper in wrappers for name in wrapper.fit_params}
    fit_params = {
        path: value
        for path, value in disable_fit_outputs(model, dataset.get_fit_params(train_indices)).items()
        if path.rpartition("__")[2] not in bound_names
    }
    if dataset.weights is not None:
        fit_params["sample_weight"] = dataset.weights[train_indices]
    if groups is not None:
        fit_params["groups"] = groups
    elif any(getattr(type(estimator), "requires_groups", False) for estimator in estimators):
        fit_params["groups"] = train_indices  # independent rows are each a group
    sampling_pipelines = list(filter(_has_sampler, estimators))
    if not all(map(is_standard_pipeline, sampling_pipelines)):  # a subclass may fit in any way
        if fit_params.pop("sample_weight", None) is not None:
            warnings.warn("Resampled rows have no weights, so weights count in scoring alone", stacklevel=1)
    elif (wrappers or any(map(_has_design_splitter, estimators))) and _needs_row_ids(
        model, fit_params, len(y)
    ):
        fit_params["row_ids"] = np.arange(len(y))
    if wrappers and get_adapter(get_final_estimator(model)).requires_original_target:
        y = dataset.target_format.format_target(y, X)
    with use_temporary_cache(model):
        fit_with_routing(model, X, y, fit_params)


def _needs_row_ids(model: Estimator, fit_params: Mapping[str, Any], n_samples: int) -> bool:
    """Return whether an estimator in `model` must look up its rows in a design, and can receive them."""
    if any(
        isinstance(estimator, RefitWrapper) and estimator.design and estimator.get_holdout_fraction(n_samples)
        for estimator in iter_trainable_estimators(model)
    ):
        return True
    estimators = get_nested_estimators(model).values()
    if any(map(_has_design_splitter, estimators)) and any(map(_has_sampler, estimators)):
        return True
    return has_nested_splitters(model) and supports_routing(model, fit_params)


def _has_design_splitter(estimator: Estimator) -> bool:
    return isinstance(vars(estimator).get("cv"), DesignSplitter)


def is_standard_pipeline(model: Estimator) -> bool:
    """Return whether `model` is scikit-learn's or imbalanced-learn's pipeline, or whyfit's variant of one.

    These predict by transforming the inputs and calling the last step. Other subclasses may not.
    """
    return isinstance(model, Pipeline) and get_library_name(type(model)) in ("sklearn", "imblearn", "whyfit")


def transform_to_final_step(model: Estimator, X: Any) -> tuple[Estimator, Any]:
    """Return the last step of the fitted pipeline `model`, and `X` transformed by the steps before it."""
    while is_standard_pipeline(model):
        for _, step in model.steps[:-1]:
            if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
                X = step.transform(X)
        model = model[-1]
    return model, X


def get_fitted_adapter(estimator: Estimator) -> EstimatorAdapter:
    """Return the adapter of the fitted `estimator`, or of the estimator inside a `RefitWrapper`."""
    return estimator.adapter if isinstance(estimator, RefitWrapper) else get_adapter(estimator)


def predict_output(model: Estimator, X: Any, dataset: Dataset) -> ModelOutput:
    """Return the predictions of the fitted `model` for `X`, with any probabilities or decision scores."""
    estimator, X = transform_to_final_step(model, X)  # transform once for all prediction methods
    return get_fitted_adapter(estimator).predict(X, dataset)
