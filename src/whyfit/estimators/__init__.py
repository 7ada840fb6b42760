"""All knowledge of each library's estimators. Other packages reach it through an `EstimatorAdapter`."""

from whyfit.arrays import Estimator
from whyfit.estimators.base import EstimatorAdapter, get_library_name
from whyfit.estimators.catboost import CatBoostAdapter
from whyfit.estimators.composition import iter_layers
from whyfit.estimators.function import FunctionAdapter, FunctionModel
from whyfit.estimators.hyperparameters import EstimatorFamily, ModelKind
from whyfit.estimators.lightgbm import LightGBMAdapter
from whyfit.estimators.scikit_learn import ScikitLearnAdapter
from whyfit.estimators.skorch import SkorchAdapter
from whyfit.estimators.xgboost import XGBoostAdapter

__all__ = ["EstimatorAdapter", "get_adapter", "get_model_family", "get_model_kind", "has_class_keyed_params"]

# The other libraries subclass scikit-learn's base classes, so its adapter comes last.
ADAPTER_CLASSES = (LightGBMAdapter, XGBoostAdapter, CatBoostAdapter, SkorchAdapter, ScikitLearnAdapter)


def get_adapter(estimator: Estimator) -> EstimatorAdapter:
    """Return the adapter for the library of `estimator`, or the generic adapter for an unknown library."""
    if isinstance(estimator, FunctionModel):
        return FunctionAdapter(estimator)
    libraries = {get_library_name(base) for base in type(estimator).__mro__}
    return next((cls for cls in ADAPTER_CLASSES if cls.library in libraries), EstimatorAdapter)(estimator)


def get_model_family(model: Estimator) -> EstimatorFamily | None:
    """Return the family of the outermost layer of `model` that has one, or None."""
    return next(filter(None, (get_adapter(layer).family for _, layer in iter_layers(model))), None)


def get_model_kind(model: Estimator) -> ModelKind | None:
    """Return the kind of `model`, such as "linear" or "boosting", or None if it is unknown."""
    return family.kind if (family := get_model_family(model)) else None


def has_class_keyed_params(model: Estimator) -> bool:
    """Return whether a parameter of `model` is a dict keyed by class label, which label encoding breaks."""
    return any(
        isinstance(value, dict) and name.endswith(("class_weight", "class_weights", "sampling_strategy"))
        for name, value in model.get_params().items()
    )
