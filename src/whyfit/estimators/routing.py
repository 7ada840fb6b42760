"""Routes the arguments of `fit` to the nested estimators that accept them.

The user addresses `fit_params` to their own model, but a candidate may wrap or replace its final estimator.
So each argument is routed again for every model, and is dropped where no estimator accepts it.
"""

import warnings
from collections.abc import Iterator, Mapping
from inspect import signature
from typing import Any

from sklearn import config_context, ensemble, get_config, model_selection, multiclass
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.base import has_var_keywords
from whyfit.estimators.composition import get_model_name, get_nested_estimators, iter_layers
from whyfit.estimators.inner_folds import has_nested_splitters
from whyfit.estimators.refit_wrapper import ROW_METADATA, RefitWrapper

# These forward `sample_weight` to their members directly, and other arguments only by metadata routing.
_WEIGHT_FORWARDING_ENSEMBLES = (
    *(ensemble.VotingClassifier, ensemble.VotingRegressor),
    *(ensemble.StackingClassifier, ensemble.StackingRegressor),
    *(ensemble.BaggingClassifier, ensemble.BaggingRegressor),
)
# These forward no argument without metadata routing.
_ROUTING_ONLY_META_ESTIMATORS = (
    *(model_selection.FixedThresholdClassifier, model_selection.TunedThresholdClassifierCV),
    *(multiclass.OneVsRestClassifier, multiclass.OneVsOneClassifier, multiclass.OutputCodeClassifier),
)


def accepts_groups(model: Estimator) -> bool:
    """Return whether an estimator in `model` splits its training rows again, and uses `groups` for it."""
    return any(_consumes_argument(estimator, "groups") for estimator in get_nested_estimators(model).values())


def select_final_fit_params(model: Estimator, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `fit_params` that are not addressed to a preprocessing step, without their prefixes."""
    prefixes = _get_preprocessing_prefixes(model) if fit_params else ()
    return {
        path.rpartition("__")[2]: value for path, value in fit_params.items() if not path.startswith(prefixes)
    }


def find_unused_fit_params(model: Estimator, fit_params: Mapping[str, Any]) -> list[str]:
    """Return the names in `fit_params` that no estimator in `model` accepts."""
    if get_config()["enable_metadata_routing"]:
        requested = get_routing_for_object(model).consumes("fit", fit_params)
        fit_params = {name: value for name, value in fit_params.items() if name not in requested}
    estimators = get_nested_estimators(model).values()
    return [
        name
        for name in select_final_fit_params(model, fit_params)
        if not any(_consumes_argument(estimator, name) for estimator in estimators)
    ]


def fit_with_routing(model: Estimator, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
    """Fit the clone `model`, passing each of `fit_params` to the nested estimator that accepts it."""
    if not fit_params:
        model.fit(X, y)
        return
    final_params = select_final_fit_params(model, fit_params)
    uses_routing = get_config()["enable_metadata_routing"] or _needs_routing(model, final_params)
    with config_context(enable_metadata_routing=uses_routing):
        if uses_routing:
            arguments = _request_metadata(model, final_params)
        else:
            prefixes = _get_preprocessing_prefixes(model)
            arguments = _add_step_prefixes(model, final_params) | {
                path: value for path, value in fit_params.items() if path.startswith(prefixes)
            }
        if "sample_weight" in final_params and not any(name.endswith("sample_weight") for name in arguments):
            warnings.warn(
                f"{get_model_name(model)} takes no sample weights, so they count in scoring alone",
                stacklevel=1,
            )
        model.fit(X, y, **arguments)


def _needs_routing(model: Estimator, fit_params: Mapping[str, Any]) -> bool:
    """Return whether one of `fit_params` can reach its consumer in `model` only by metadata routing."""
    layers = [layer for _, layer in iter_layers(model)]
    ensembles = [layer for layer in layers if isinstance(layer, _WEIGHT_FORWARDING_ENSEMBLES)]
    if any(isinstance(layer, _ROUTING_ONLY_META_ESTIMATORS) for layer in layers) or (
        ensembles and fit_params.keys() != {"sample_weight"}
    ):
        return True
    has_pipeline_member = any(
        type(member) is Pipeline for layer in ensembles for _, member in getattr(layer, "estimators", ())
    )
    has_nested_folds = "row_ids" in fit_params and has_nested_splitters(model)
    return (has_pipeline_member or has_nested_folds) and supports_routing(model, fit_params)


def supports_routing(model: Estimator, fit_params: Mapping[str, Any]) -> bool:
    """Return whether `model` is known to fit under metadata routing with `fit_params`."""
    for estimator in get_nested_estimators(model).values():
        if isinstance(estimator, ensemble.AdaBoostClassifier | ensemble.AdaBoostRegressor):
            return False
        has_scorer = {"cv", "scoring"} <= vars(estimator).keys()
        # Each scorer must request the weights. That is ensured only for a search's default or named one.
        is_plain_search = hasattr(estimator, "error_score") and vars(estimator).get("scoring") in (
            None,
            *get_scorer_names(),
        )
        if "sample_weight" in fit_params and has_scorer and not is_plain_search:
            return False
    return True


def _consumes_argument(estimator: Estimator, name: str) -> bool:
    """Return whether `estimator.fit` uses the argument `name` itself, instead of only forwarding it."""
    if name == "groups":
        return "Group" in type(getattr(estimator, "cv", None)).__name__ or has_fit_parameter(estimator, name)
    if isinstance(estimator, RefitWrapper):
        return name in ROW_METADATA or _consumes_argument(estimator.estimator, name)
    if name == "sample_weight" and isinstance(estimator, _WEIGHT_FORWARDING_ENSEMBLES):
        return all(
            _consumes_argument(member, name)
            for _, member in getattr(estimator, "estimators", ())
            if member != "drop"
        )
    if name in ROW_METADATA or len(get_nested_estimators(estimator)) > 1:
        return bool(has_fit_parameter(estimator, name))
    return get_adapter(estimator).accepts_fit_param(name)


def _iter_fit_prefixes(model: Estimator) -> Iterator[tuple[str, Estimator]]:
    """Yield each layer of `model` with the prefix that addresses its `fit`. Only pipelines add to it."""
    prefix = ""
    for _, layer in iter_layers(model):
        yield prefix, layer
        if isinstance(layer, Pipeline):
            prefix += f"{layer.steps[-1][0]}__"


def _get_preprocessing_prefixes(model: Estimator) -> tuple[str, ...]:
    """Return the prefixes that address a `fit` argument to a preprocessing step of `model`."""
    return tuple(
        f"{prefix}{name}__"
        for prefix, layer in _iter_fit_prefixes(model)
        if isinstance(layer, Pipeline)
        for name, _ in layer.steps[:-1]
    )


def _add_step_prefixes(model: Estimator, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fit_params`, each addressed to the outermost layer that consumes it.

    An argument is dropped if no layer consumes it, or if an outer layer cannot forward it.
    """
    arguments = {}
    for name, value in fit_params.items():
        for prefix, layer in _iter_fit_prefixes(model):
            if _consumes_argument(layer, name):
                arguments[prefix + name] = value
                break
            if not has_var_keywords(layer.fit):
                break
    return arguments


def _request_metadata(model: Estimator, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Set the missing metadata requests in `model`, and return the `fit_params` that it then consumes.

    Where the user set no request, predictors request an argument for `fit`, and transformers do not.
    """
    for estimator in get_nested_estimators(model).values():
        scoring = vars(estimator).get("scoring") if "cv" in vars(estimator) else None
        if "sample_weight" in fit_params and scoring in get_scorer_names():
            # A scorer without a request makes routing raise.
            estimator.scoring = get_scorer(scoring).set_score_request(sample_weight=True)
        for method in ("fit", "score"):
            if set_request := getattr(estimator, f"set_{method}_request", None):
                # A meta-estimator that also consumes an argument does not expose its own requests.
                requests = getattr(getattr(get_routing_for_object(estimator), method, None), "requests", {})
                unset_names = [
                    name
                    for name in fit_params
                    if name in signature(set_request).parameters and requests.get(name) is None
                ]
                is_predictor_fit = hasattr(estimator, "predict") and method == "fit"
                set_request(
                    **{name: is_predictor_fit and _consumes_argument(estimator, name) for name in unset_names}
                )
    consumed = get_routing_for_object(model).consumes("fit", fit_params)
    return {
        name: value
        for name, value in fit_params.items()
        if name in consumed or (name == "groups" and accepts_groups(model))
    }
