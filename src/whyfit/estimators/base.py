"""The adapter interface that each supported library implements."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from inspect import Parameter, signature
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from whyfit.arrays import Array, Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.fingerprint import compute_fingerprint, get_default_params, get_shallow_params
from whyfit.estimators.holdout import EarlyStoppingHoldout, has_validation_data, replace_validation_data
from whyfit.estimators.hyperparameters import EstimatorFamily, Hyperparameter, ParamChoice
from whyfit.metrics.losses import TrainingObjective
from whyfit.metrics.model_output import ModelOutput

# A booster discards the few rounds after its best one even if early stopping never ended the fit.
MIN_FRACTION_OF_ROUNDS_FOR_FULL_FIT = 0.95
MAX_ABS_PREDICTION = 1e100  # above this, a squared error and its variance overflow
_COLUMN_SPECIFIC_PARAMS = (
    *("transformers", "categorical_feature", "categorical_features", "cat_features", "feature_weights"),
    *("monotone_constraints", "monotonic_cst", "interaction_constraints", "interaction_cst", "feature_types"),
)


class EstimatorAdapter:
    """Gives uniform access to one estimator: its hyperparameters, and how to clone, fit and query it.

    This class relies only on scikit-learn's estimator interface, so it supports any estimator. One subclass
    per library adds the rest, and no other package asks which library a model comes from. Estimators are
    recognized by module and class name, so no optional library is imported.
    """

    library: ClassVar[str] = ""  # the name of its top-level module
    # Each key lists class names, separated by spaces. Subclasses inherit their base class's family.
    families: ClassVar[Mapping[str, EstimatorFamily]] = {}
    param_aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # alternative names, by precedence
    unlimited_value: ClassVar[int | None] = None  # the value that removes a limit such as `max_depth`
    epochs_param: ClassVar[str | None] = None  # set if `add_epoch_callback` is supported
    untrained_params: ClassVar[Mapping[str, Any] | None] = None  # with these, `fit` keeps the initial weights
    # Classes whose `predict` is the argmax of `predict_proba`, without the suffix "Classifier".
    argmax_class_prefixes: ClassVar[tuple[str, ...]] = ()
    objective_names: ClassVar[Mapping[str, str]] = {}  # values of `objective`, by `TrainingObjective.kind`
    quantile_param: ClassVar[str] = "alpha"  # the parameter for the level of the quantile objective
    requires_encoded_labels: ClassVar[bool] = False  # `RefitWrapper` passes the classes as 0, 1, ...
    uses_global_rng: ClassVar[bool] = False  # `RefitWrapper` seeds the process-wide generators
    requires_original_target: ClassVar[bool] = False  # `y` keeps the user's container, dtype and shape
    has_fixed_inputs: ClassVar[bool] = False  # it was written for the user's columns, and accepts no others

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.decoded_classes: Array | None = None  # the original labels, if it was fitted on encoded ones

    @property
    def class_name(self) -> str:
        return type(self.estimator).__name__

    @cached_property
    def family(self) -> EstimatorFamily | None:
        """The family of the estimator's class, or of its nearest base class that has one."""
        by_name = {name: family for names, family in self.families.items() for name in names.split()}
        return next((by_name[name] for name in get_base_class_names(self.estimator) if name in by_name), None)

    def find_param_name(self, hyperparameter: Hyperparameter) -> str | None:
        """Return the name or alias that sets `hyperparameter`, or None if the estimator lacks it."""
        name = self.resolve_alias(hyperparameter.name)
        # Some estimators list only the parameters that were set explicitly.
        is_listed = name in self.estimator.get_params(deep=False)
        return name if is_listed or name in get_default_params(self.estimator.__class__) else None

    def resolve_alias(self, name: str) -> str:
        """Return the alias that overrides the parameter `name` in this estimator, or else `name`."""
        aliases = self.param_aliases.get(name, ())
        params = self.estimator.get_params(deep=False) if aliases else {}
        return next((alias for alias in aliases if params.get(alias) is not None), name)

    def get_effective_params(self) -> dict[str, Any]:
        """Return the estimator's parameters, including tunable defaults that `get_params` omits."""
        return dict(self.estimator.get_params(deep=False))

    def is_active(self, hyperparameter: Hyperparameter) -> bool:
        """Return whether `hyperparameter` has any effect, given the estimator's other parameters."""
        return True

    def get_max_multiple(self, hyperparameter: Hyperparameter) -> float:
        """Return the largest multiple of `hyperparameter.unit` at which the fit time is acceptable."""
        return np.inf

    @property
    def early_stopping_params(self) -> Mapping[str, Any]:
        """The parameter values that enable built-in early stopping. Empty if there is none."""
        return self.family.early_stopping_params if self.family else {}

    def get_param_choices(self) -> Sequence[ParamChoice]:
        """Return the alternative values of categorical parameters to try."""
        return ()

    def compute_max_leaves(self, n_samples: int) -> float:
        """Return the number of leaves that the depth and leaf size allow a tree on `n_samples` rows."""
        return np.inf

    def make_refit_template(self) -> tuple[Estimator, str] | None:
        """Return an estimator to refit instead of this one and a note for the user, or None to keep it.

        Raises `InputError` if the estimator cannot be refitted.
        """
        return None

    def configure_clone(self, seed: int) -> None:
        """Make a new clone silent, single-threaded and reproducible, and disable its file output."""

    @property
    def disabled_output_params(self) -> Mapping[str, Any]:
        """The constructor and `fit` parameters that write output, each with the value that disables it."""
        return {}

    def accepts_fit_param(self, name: str) -> bool:
        """Return whether the estimator's `fit` uses the argument `name`."""
        return accepts_argument(self.estimator.fit, name)

    def needs_holdout(self, fit_params: Mapping[str, Any]) -> bool:
        """Return whether a fit with `fit_params` stops early on rows that the caller must provide."""
        return has_validation_data(fit_params)

    def get_builtin_holdout_fraction(self, fit_params: Mapping[str, Any], n_samples: int) -> float:
        """Return the fraction of rows that it would hold out itself, or 0 if `fit` cannot replace those."""
        return 0.0

    def needs_wrapper(self, labels: Array) -> bool:
        """Return whether a fit on `labels` needs a `RefitWrapper` even without a holdout."""
        return False

    def fit(
        self, X: Any, y: Any, holdout: EarlyStoppingHoldout | None, fit_params: Mapping[str, Any]
    ) -> None:
        """Fit the estimator for `RefitWrapper`. `holdout` replaces any evaluation set in `fit_params`."""
        self.estimator.fit(X, y, **replace_validation_data(fit_params, holdout))

    @property
    def derived_param_names(self) -> tuple[str, ...]:
        """The parameters that the library derives from others, so that changing one changes two."""
        return ()

    def get_derived_params(self) -> dict[str, Any]:
        """Return the values that the fitted estimator chose for `derived_param_names`."""
        return {}

    def has_column_specific_params(self, fit_params: Mapping[str, Any]) -> bool:
        """Return whether a parameter or one of `fit_params` names columns, or has an entry per column."""
        values = map({**self.get_effective_params(), **fit_params}.get, _COLUMN_SPECIFIC_PARAMS)
        return any(np.iterable(value) and not isinstance(value, str) for value in values)

    @property
    def needs_positive_inputs(self) -> bool:
        return self._has_input_tag("positive_only")

    @property
    def is_pairwise(self) -> bool:
        """Whether its inputs are kernel values or distances, with one column per training row."""
        return self._has_input_tag("pairwise")

    @property
    def uses_accelerator(self) -> bool:
        """Whether it runs on a device such as a GPU, where concurrent fits would compete for memory."""
        return False

    @property
    def releases_gil(self) -> bool:
        """Whether several fits can run in parallel threads."""
        return False

    def get_objective_metric(self) -> str | None:
        """Return the name of the metric that this regressor minimizes, or None for the MSE or any other."""
        return None

    def get_objective_params(self, objective: TrainingObjective) -> dict[str, Any] | None:
        """Return the parameters that make the estimator minimize `objective`, or None if it cannot."""
        if objective.kind not in self.objective_names:
            return None
        quantile = {self.quantile_param: objective.quantile} if objective.quantile else {}
        return {self.resolve_alias("objective"): self.objective_names[objective.kind], **quantile}

    def predict(self, X: Any, dataset: Dataset, **options: Any) -> ModelOutput:
        """Return the fitted estimator's predictions for `X`, with any probabilities or decision scores."""
        estimator = self.estimator
        if dataset.task == "regression":
            return self._make_output(estimator.predict(X, **options), dataset)
        if self._is_library_class(*self.argmax_class_prefixes):  # `predict` would repeat the same work
            return self._make_output(estimator.predict_proba(X, **options), dataset)
        labels = np.asarray(estimator.predict(X, **options)).reshape(X.shape[0])
        labels = labels if self.decoded_classes is None else self.decoded_classes[labels.astype(int)]
        codes = pd.Index(dataset.classes).get_indexer(labels)
        if (codes < 0).any():
            raise ValueError("the model predicted a label that is not among the target's classes")
        if hasattr(estimator, "predict_proba"):
            return ModelOutput(codes, self._make_output(estimator.predict_proba(X, **options), dataset).proba)
        has_all_classes = len(getattr(estimator, "classes_", dataset.classes)) == len(dataset.classes)
        if hasattr(estimator, "decision_function") and has_all_classes:
            return ModelOutput(codes, decision=_require_finite(estimator.decision_function(X)))
        return ModelOutput(codes)

    @property
    def rounds_param(self) -> str | None:
        """The parameter that counts the ensemble's members, if it can predict from the first few."""
        return None

    def add_epoch_callback(self, callback: Callable[[], None]) -> None:
        """Make the next fit call `callback` after each epoch. Requires `epochs_param`."""
        raise NotImplementedError

    def get_prefix_key(self) -> Hashable | None:
        """Return a key shared by ensembles of which the smaller is an exact prefix of the larger, or None."""
        return None

    def uses_early_stopping(self, n_samples: int) -> bool:
        """Return whether a fit on `n_samples` rows chooses its number of rounds by early stopping."""
        return self.needs_holdout({})

    def count_fitted_rounds(self) -> int:
        """Return the number of boosting rounds, trees or epochs in the fitted estimator."""
        raise NotImplementedError

    def has_reached_max_rounds(self) -> bool:
        """Return whether the fitted estimator ran its planned rounds, and was not stopped early."""
        for hyperparameter in self.family.hyperparameters if self.family else ():
            if hyperparameter.role == "rounds":
                planned_rounds = self._get_param(hyperparameter.name) or hyperparameter.default
                return self.count_fitted_rounds() >= MIN_FRACTION_OF_ROUNDS_FOR_FULL_FIT * planned_rounds
        return False

    def predict_at_rounds(
        self, X: Any, dataset: Dataset, round_counts: Sequence[int]
    ) -> Iterator[ModelOutput]:
        """Yield the predictions after each of the ascending `round_counts`, capped at the fitted rounds."""
        fitted_rounds = self.count_fitted_rounds()
        return self._predict_staged(X, dataset, [min(count, fitted_rounds) for count in round_counts])

    def _predict_staged(self, X: Any, dataset: Dataset, round_counts: Sequence[int]) -> Iterator[ModelOutput]:
        """Yield the predictions after each of `round_counts`, none of which exceeds the fitted rounds."""
        raise NotImplementedError

    def _get_param(self, name: str) -> Any:
        """Return the value of the parameter `name` or of its overriding alias, or None if it is unset."""
        return self.get_effective_params().get(self.resolve_alias(name))

    def _has_input_tag(self, name: str) -> bool:
        try:
            return bool(getattr(get_tags(self.estimator).input_tags, name))
        except AttributeError:  # the estimator does not subclass scikit-learn's base classes
            return False

    def _is_library_class(self, *prefixes: str) -> bool:
        """Return whether the class is the library's `<prefix>Regressor` or `<prefix>Classifier` itself.

        A subclass does not count, because it could behave differently.
        """
        prefix = self.class_name.removesuffix("Regressor").removesuffix("Classifier")
        return prefix in prefixes and get_library_name(type(self.estimator)) == self.library

    def _fingerprint_without_rounds(self, incompatible_params: Collection[str]) -> Hashable | None:
        """Return a fingerprint of all parameters but `rounds_param`.

        Return None if one of `incompatible_params` is set: with those, a short ensemble is no prefix of a
        long one.
        """
        params = get_shallow_params(self.estimator)
        round_count = params.pop(str(self.rounds_param))
        if type(round_count) is not int or round_count < 1 or any(map(params.get, incompatible_params)):
            return None
        return self.estimator.__class__, compute_fingerprint(params)

    def _make_output(self, predictions: Any, dataset: Dataset) -> ModelOutput:
        """Return the output for predicted values, or for one probability column per fitted class."""
        predictions = _require_finite(predictions)
        if dataset.task == "regression":
            return ModelOutput(predictions.reshape(len(predictions)))
        fitted_classes = (
            getattr(self.estimator, "classes_", dataset.classes)
            if self.decoded_classes is None
            else self.decoded_classes
        )
        proba = np.zeros((len(predictions), len(dataset.classes)))
        proba[:, pd.Index(dataset.classes).get_indexer(fitted_classes)] = predictions[
            :, : len(fitted_classes)
        ]
        return ModelOutput.from_probabilities(proba)


def accepts_argument(function: Any, name: str) -> bool:
    """Return whether `function` takes the keyword `name`. For `sample_weight`, `**kwargs` is not enough."""
    return name in signature(function).parameters or (has_var_keywords(function) and name != "sample_weight")


def has_var_keywords(function: Any) -> bool:
    """Return whether `function` has a `**kwargs` parameter."""
    return any(
        parameter.kind is Parameter.VAR_KEYWORD for parameter in signature(function).parameters.values()
    )


def format_early_stopping_note(rounds: int, planned_rounds: int) -> str:
    """Return the note that clones are fitted with the `rounds` at which the user's model stopped."""
    return f"Early stopping left it at {rounds:,} of {planned_rounds:,} rounds, so each copy gets {rounds:,}."


def get_library_name(cls: type) -> str:
    """Return the name of the top-level module that defines `cls`."""
    return cls.__module__.partition(".")[0]


def get_base_class_names(instance: object) -> list[str]:
    """Return the names of the class of `instance` and of its bases, in method resolution order."""
    return [base.__name__ for base in type(instance).__mro__]


def _require_finite(values: Any) -> Any:
    """Return `values` as floats. Raise `ValueError` for NaN, or a magnitude beyond `MAX_ABS_PREDICTION`."""
    values = np.asarray(values, dtype=float)
    if not (np.abs(values) < MAX_ABS_PREDICTION).all():
        raise ValueError("the model predicted NaN or infinity")
    return values
